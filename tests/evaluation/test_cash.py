"""Interest takes no skill, so every score of skill counts what was made beyond cash."""

from math import sqrt

import backtrader as bt
import numpy as np
import pytest
from records import equity_rows, make_record
from scipy import stats
from small_studies import rows_of, run
from synthetic import ar1_returns, bars_from_returns, random_walk

import foretest
from foretest.evaluation.backtests.metrics import returns_over_cash
from foretest.evaluation.backtests.sharpe import deflated_sharpe, sharpe_intervals
from foretest.evaluation.score import score

BARS = random_walk(500)


class Weights(bt.Strategy):
    """Takes the weights in turn, each for five bars."""

    params = (("cycle", (1, 0, -0.5, 0.3, 1.8, 0)),)

    def next(self):
        if len(self) % 5 == 0:
            self.order_target_percent(target=self.p.cycle[len(self) // 5 % len(self.p.cycle)])


def run_at(cash_rate, bars=BARS, rule=None, **more):
    broker = {"cash_rate": cash_rate, "margin_rate": 0.1, "max_leverage": 2}
    return run(
        bars, {}, strategies={"it": {"rule": Weights, **(rule or {})}}, broker=broker, **more
    )


def less_the_rate(curve, rate):
    return (curve.pct_change() - rate * curve.index.diff().days / 365).dropna()


def curve_of(result, strategy):
    return rows_of(result.equity, strategy=strategy).set_index("time")["equity"]


@pytest.mark.parametrize("rate", [0.08, -0.02])
@pytest.mark.parametrize("benchmark", [None, "INDEX"])
def test_the_scores_are_those_of_returns_less_the_cash_rate(rate, benchmark):
    index = bars_from_returns(ar1_returns(500, 0) + ar1_returns(500, 0, seed=1))
    bars = {"A": BARS, "INDEX": index} if benchmark else BARS
    result = run_at(rate, bars, benchmark=benchmark)
    curve, year = curve_of(result, "it"), result.market.bars_per_year
    reference = index["close"][curve.index] if benchmark else curve_of(result, "buy_and_hold")
    own, market = less_the_rate(curve, rate), less_the_rate(reference, rate)
    line, depth = stats.linregress(market, own), (1 - curve / curve.cummax()).max()
    low, high = sharpe_intervals([own.to_numpy()], year, 0)[0]
    expected = {
        "sharpe": own.mean() / own.std() * sqrt(year),
        "sharpe_low": low,
        "sharpe_high": high,
        "sortino": own.mean() / sqrt((own.clip(upper=0) ** 2).mean()) * sqrt(year),
        "calmar": ((1 + own).prod() ** (year / len(own)) - 1) / depth,
        "alpha": line.intercept * year,
        "beta": line.slope,
        "deflated_sharpe": deflated_sharpe(own.to_numpy(), 0),
    }
    scores = result.scores.backtests.set_index("strategy")
    assert scores.loc["it", list(expected)].to_dict() == pytest.approx(expected)
    assert scores.loc["benchmark" if benchmark else "buy_and_hold", "sharpe"] == pytest.approx(
        market.mean() / market.std() * sqrt(year)
    )


@pytest.mark.parametrize("rate", [0.08, -0.02])
def test_never_trading_makes_exactly_nothing(rate):
    result = run_at(rate, rule={"cycle": (0,)})
    assert not returns_over_cash(rows_of(result.equity, strategy="it")).any()
    scores = rows_of(result.scores.backtests, strategy="it").iloc[0]
    assert scores["total_return"] * rate > 0
    assert scores["alpha"] == 0 and np.isnan(scores["sharpe"])


class Follower(bt.Strategy):
    def next(self):
        self.order_target_percent(target=float(self.data.close[0] > self.data.close[-1]))


def test_replayed_at_the_break_even_cost_it_earns_what_cash_does():
    def replayed(commission_bps):
        broker = {"cash_rate": 0.1, "commission_bps": commission_bps, "slippage_bps": 0}
        bars = bars_from_returns(ar1_returns(600, 0.3))
        return run(bars, {}, strategies={"it": {"rule": Follower}}, broker=broker)

    break_even = rows_of(replayed(1).scores.backtests, strategy="it")["break_even_bps"].item()
    curve = curve_of(replayed(break_even), "it")
    in_cash = np.prod(1 + 0.1 * curve.index.diff().days[1:].to_numpy() / 365)
    assert in_cash > 1.15
    assert curve.iloc[-1] / curve.iloc[0] == pytest.approx(in_cash, abs=0.003)


def test_timing_that_earns_less_than_cash_is_no_edge():
    returns = ar1_returns(2000, 0.3, volatility=5e-4)
    bars = bars_from_returns(returns)

    def verdict(rate):
        rows = equity_rows(bars, "f", "it", 0, returns > 0, cash_rate=rate)
        return score(make_record({"A": bars}, 0, equity=[rows], cash_rate=rate), 0).backtests.iloc[
            0
        ]

    assert verdict(0.0)["verdict"] == "edge"
    assert verdict(0.1)["verdict"] == "no_evidence"
    assert "no better than cash" in verdict(0.1)["reason"]


def test_in_a_comparison_the_same_trades_score_alike_whatever_their_cash_earned():
    runs = [run_at(rate) for rate in (0.0, 0.08, -0.02)]
    scores = foretest.compare(runs, save=False).scores.backtests.set_index("strategy")
    alone = runs[1].scores.backtests.set_index("strategy")
    for column, tolerance in (("sharpe", 0.005), ("alpha", 0.001)):
        found = scores.loc[["study-1/it", "study-2/it", "study-3/it"], column]
        assert found.tolist() == pytest.approx([alone.loc["it", column]] * 3, abs=tolerance)
    held = [table.loc["buy_and_hold", "sharpe"] for table in (scores, alone)]
    assert held[0] == pytest.approx(held[1], abs=0.005)
