"""`target_volatility` aims at the whole portfolio, and `volatility_from` says what is coming."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
import small_studies
from replays import FREE, run
from small_studies import rows_of
from synthetic import bars_from_returns

import foretest
from foretest.core.errors import ConfigError
from foretest.sim.engine.risk import HALF_LIFE, Risk, Wish, Wishes
from foretest.sim.native.records import Memory
from foretest.sim.venue.risks import new_sizer
from foretest.strategies.rules import BuyAndHold, Proportional, Quantile, Threshold, TopK
from foretest.study.run import IncompleteRunError

BARS, SYMBOLS = 500, 24
ROOMY = FREE | {"max_leverage": 10}


def market(correlation, seed=0):
    random = np.random.default_rng(seed)
    common, own = random.standard_normal((BARS, 1)), random.standard_normal((BARS, SYMBOLS))
    shocks = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own
    returns = shocks * np.linspace(0.008, 0.03, SYMBOLS)
    bars = {f"S{n:02}": bars_from_returns(returns[:, n]) for n in range(SYMBOLS)}
    return bars, {symbol: random.normal(0, 1e-3, len(frame)) for symbol, frame in bars.items()}


def realised(backtest, since=40):
    return backtest.equity["equity"].pct_change()[since:].std() * 261**0.5


@pytest.mark.parametrize("correlation", [0, 0.6])
@pytest.mark.parametrize(
    ("rule", "settings"),
    [
        (BuyAndHold, {"schedule": "monthly"}),
        (Threshold, {"schedule": "weekly"}),
        (Proportional, {"short": True, "schedule": 2}),
        (TopK, {"k": 5, "schedule": "weekly"}),
        (Quantile, {"share": 0.2, "short": True, "schedule": "weekly"}),
    ],
)
def test_a_wide_portfolio_realises_its_target(rule, settings, correlation):
    backtest = run(rule, *market(correlation), target_volatility=0.1, broker=ROOMY, **settings)
    assert realised(backtest) == pytest.approx(0.1, rel=0.15)


def combined_risk(risks, shocks):
    wishes = Wishes(memory := Memory.new())
    for risk, own in zip(risks, shocks.T, strict=True):
        wishes.append(Wish(memory, None, Risk(memory, shocks=own), risk, volatility=1))
    return new_sizer(memory).combined_risk(wishes, len(shocks) - 1)


def test_the_combined_risk_is_that_of_the_weighted_correlation_matrix():
    random = np.random.default_rng(1)
    shocks, risks = random.standard_normal((100, 4)) @ random.random((4, 4)), random.normal(size=4)
    fade = 0.5 ** (np.arange(100)[::-1] / HALF_LIFE)
    products = sum(each * np.outer(row, row) for each, row in zip(fade, shocks, strict=True))
    correlations = products / np.sqrt(np.outer(np.diag(products), np.diag(products)))
    assert combined_risk(risks, shocks) == pytest.approx(np.sqrt(risks @ correlations @ risks))
    assert combined_risk(risks, shocks[:5]) == pytest.approx(np.abs(risks).sum())


def targets(backtest):
    return np.array([each.target for each in backtest.positions])


def test_a_portfolio_that_lacks_leverage_keeps_its_shape():
    bars, _ = market(0)
    free, tight = (
        targets(run(BuyAndHold, bars, target_volatility=0.1, schedule="monthly", broker=broker))
        for broker in (ROOMY, FREE)
    )
    assert free.sum() > 1.5 and free[0] > 2 * free[-1]
    assert tight == pytest.approx(free / free.sum())


def test_a_pinned_price_does_not_take_over_the_portfolio():
    bars, _ = market(0.3)
    bars["S00"] = bars_from_returns([1e-5, -1e-5] * (BARS // 2))
    backtest = run(BuyAndHold, bars, target_volatility=0.1, schedule="monthly")
    assert targets(backtest)[0] < 0.2
    assert realised(backtest) == pytest.approx(0.1, rel=0.2)


def test_symbols_that_are_stopped_out_leave_their_risk_to_the_others():
    bars = {"A": bars_from_returns([0.01, -0.01] * 50)}
    bars["B"] = bars_from_returns([0.01, -0.01] * 25 + [-0.2] + [0.01, -0.01] * 24 + [0.01])
    settings = {"target_volatility": 0.1, "stop_loss": 0.1}
    both = run(Threshold, bars, {"A": 0.01, "B": 0.01}, **settings)
    alone = run(Threshold, bars["A"], 0.01, **settings)
    assert both.positions[1].size == 0
    assert both.positions[0].target == pytest.approx(alone.positions[0].target)


def test_a_rule_that_varies_its_size_goes_on_doing_so_around_the_target():
    bars = bars_from_returns(np.random.default_rng(2).normal(0, 0.02, 1500))
    views = np.resize([0.0005, 0.001], len(bars))
    backtest = run(Proportional, bars, views, target_volatility=0.1)
    held = backtest.equity["exposure"][100:].to_numpy()
    assert max(held[::2].mean(), held[1::2].mean()) / held.mean() == pytest.approx(4 / 3, rel=0.01)
    assert realised(backtest) == pytest.approx(0.1, rel=0.1)


def test_a_halt_is_not_taken_for_calm():
    moves = [0.02, -0.02]
    bars = bars_from_returns(moves * 300 + [0.0] * 60 + moves)
    halt = bars.index[600:660]
    bars.loc[halt, ["open", "high", "low"]], bars.loc[halt, "volume"] = bars["close"].iloc[599], 0
    before, after = (
        run(Threshold, each, 0.01, target_volatility=0.1) for each in (bars[:600], bars)
    )
    assert targets(after) == pytest.approx(targets(before), rel=0.06)


CALM, WILD = 0.005, 0.03


class KnowsMondays(foretest.Forecaster):
    """Each Monday is wild, which no trailing measure can tell."""

    def predict(self, bars, origins):
        is_friday = bars.index[origins].day_of_week == 4
        return foretest.Forecast(volatility=np.where(is_friday, WILD, CALM))


class Peeks(foretest.Forecaster):
    def predict(self, bars, origins):
        coming = np.log(bars["close"]).diff().shift(-1).fillna(0).to_numpy()[origins]
        return foretest.Forecast(volatility=np.where(coming < 0, WILD, CALM))


def wild_mondays():
    calendar = bars_from_returns(np.zeros(900)).index
    scale = np.where(calendar.day_of_week == 0, WILD, CALM)
    return bars_from_returns(np.random.default_rng(3).normal(0, scale))


def sized(source="risk", **more):
    return {"rule": "buy_and_hold", "target_volatility": 0.05, "volatility_from": source} | more


def test_sizing_by_a_forecast_evens_out_what_the_trailing_volatility_cannot():
    strategies = {"steady": sized(None, grid={"volatility_from": [None, "risk"]})}
    result = small_studies.run(wild_mondays(), {"risk": KnowsMondays}, strategies=strategies)

    def by_weekday(source):
        equity = rows_of(result.equity, strategy=f"steady[volatility_from={source}]")
        returns = equity.set_index("time")["equity"].pct_change()
        return returns.groupby(returns.index.day_of_week).std().to_numpy() * 261**0.5

    assert by_weekday("risk") == pytest.approx(0.05, rel=0.2)
    assert by_weekday("null")[0] > 4 * by_weekday("null")[1]


def test_a_plain_strategy_reads_it_as_a_line():
    class HoldsWhenCalm(bt.Strategy):
        def next(self):
            self.order_target_percent(target=float(self.data.volatility[0] == CALM))

    strategies = {"calm": {"rule": HoldsWhenCalm, "volatility_from": "risk"}}
    result = small_studies.run(wild_mondays(), {"risk": KnowsMondays}, strategies=strategies)
    equity = rows_of(result.equity, strategy="calm")
    equity = equity[equity["time"] > equity["time"].min()].set_index("time")
    assert ((equity["exposure"] < 0.5) == (pd.DatetimeIndex(equity.index).day_of_week == 0)).all()


@pytest.mark.parametrize(
    ("model", "problem"), [(Peeks, "which failed"), ("drift", "which gave no volatility")]
)
def test_a_strategy_falls_with_its_source(model, problem):
    forecasters = {"risk": {"model": model}, "other": {"model": "drift"}}
    strategies = {"steady": sized(), "plain": {"rule": "threshold"}}
    with pytest.raises(IncompleteRunError, match=f'steady: .*"risk", {problem}') as caught:
        small_studies.run(wild_mondays(), forecasters, strategies=strategies)
    assert set(caught.value.result.equity["strategy"]) == {"plain", "buy_and_hold"}


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (sized("rsik"), 'no forecaster "rsik" to size by. Did you mean "risk"'),
        (sized("many"), r'"many" is a grid. Name one, such as "many\[horizon=1\]"'),
        (sized(target_volatility=None), "Set target_volatility too"),
        (sized(search={"volatility_from": ["risk"]}), "Put it in a grid"),
    ],
)
def test_a_mistake_is_refused_before_any_fit(strategy, message):
    forecasters = {"risk": KnowsMondays, "many": {"model": "drift", "grid": {"horizon": [1, 2]}}}
    with pytest.raises(ConfigError, match=message):
        small_studies.run(None, forecasters, strategies={"steady": strategy})
