"""No good verdict rests on payouts, carry or interest that no price shows, and real skill stays."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from markets import market
from small_studies import rows_of, run
from synthetic import ar1_returns, bars_from_returns, random_walk

from foretest.core.labels import HOLDING
from foretest.evaluation.backtests.curves import equity_curves
from foretest.evaluation.doubts.holding import Carry, Delistings, Interest

PRICES = ["open", "high", "low", "close"]
FREE = {"commission_bps": 0, "slippage_bps": 0}
SORTED = {"sorted": {"rule": "quantile", "short": True, "schedule": 5}}


def ranked(bars, formula, **data):
    """The rows of the factor and of its long-short portfolio."""
    scores = run(
        forecasters={"f": {"model": "factor", "formula": formula}},
        data={"files": bars, **data},
        walk_forward={"train": 50, "test": 2000},
        strategies=SORTED,
    ).scores
    return [
        rows_of(each, forecaster="f").iloc[0] for each in (scores.forecasters, scores.backtests)
    ]


def with_takeovers(bars, every):
    """A bid lifts the price by 40%, on heavy volume. It then hardly moves for 30 bars, and ends."""
    rng = np.random.default_rng(0)
    for name in list(bars)[::every]:
        bid = rng.integers(60, len(bars[name]) - 60)
        own = bars[name][: bid + 30].copy()
        calm = bars_from_returns(rng.normal(0, 0.002, 30))[PRICES].to_numpy() / 100
        own.loc[own.index[bid:], PRICES] = 1.4 * own["close"].iloc[bid - 1] * calm
        own.loc[own.index[bid], "volume"] *= 20
        bars[name] = own
    return bars


def test_a_premium_for_the_risk_of_failing_is_no_skill():
    bars, rng = market(40, 500), np.random.default_rng(0)
    for number, (name, own) in enumerate(bars.items()):
        risk = 0.003 * (number % 2)
        own[PRICES] = own[PRICES].mul((1 - risk) ** -np.arange(500.0), axis=0)
        own["risk"] = risk + 1e-6 * own["noise"]
        bars[name] = own[: 10 + rng.geometric(risk or 1e-9)]
    for row in ranked(bars, "risk"):
        assert row["reason"].startswith(f"Its gain rests on {Delistings.rests_on}")
    stated = ranked(bars, "risk", delisting_return=0)
    assert [row["verdict"] for row in stated] == ["better", "edge"]


def test_takeovers_leave_a_real_factor_its_verdicts():
    found = ranked(with_takeovers(market(40, 500, planted=0.06), every=2), "value")
    assert [row["verdict"] for row in found] == ["better", "edge"]


def test_a_bid_that_no_volume_bears_out_does_not_make_a_takeover_worthless():
    bars = with_takeovers(market(40, 500, planted=0.1), every=2)
    likes_the_bids = "value + where(std(returns, 10) < 0.004, 9, 0)"
    forecaster, _ = ranked({s: b.drop(columns="volume") for s, b in bars.items()}, likes_the_bids)
    assert forecaster["verdict"] == "better"


def test_a_loss_stated_for_failures_is_no_gift_to_shorts_of_takeovers():
    calm = {name: own.assign(**own[PRICES] ** 0.5) for name, own in market(60, 500).items()}
    bars = with_takeovers(calm, every=2)
    shorts_the_bids = "where(std(returns, 10) < 0.004, -1, 0) + 0.01 * noise"
    _, backtest = ranked(bars, shorts_the_bids, delisting_return=-0.3)
    assert backtest["reason"].startswith(f"Its gain rests on {Delistings.rests_on}")


class SellsOnPadding(bt.Strategy):
    def next(self):
        if len(self) == 1:
            self.buy(self.data1, size=100)
        elif len(self) == 42:
            self.close(self.data1)


FALLEN, BID_FOR, QUIET = np.geomspace(100, 50, 40), np.r_[[100] * 20, [130] * 20], [100] * 40


@pytest.mark.parametrize(
    ("path", "stated", "held", "sold"),
    [
        (FALLEN, None, 1, 1),
        (QUIET, None, 1, 1),
        (BID_FOR, None, 0, 0),
        (FALLEN, -0.3, 0, 0.3),
        (QUIET, -0.3, -0.3, 0),
        (BID_FOR, -0.3, -0.3, 0),
    ],
)
def test_the_share_of_a_last_close_that_is_in_doubt(path, stated, held, sold):
    live = random_walk(70)
    close = np.asarray(path) + np.arange(40) % 2 / 100
    gone = pd.DataFrame({"close": close}, live.index[:40]).reindex(live.index).ffill()
    result = run(
        forecasters={},
        data={"files": {"A": live, "GONE": gone}, "delisting_return": stated},
        walk_forward=None,
        strategies={"sells": {"rule": SellsOnPadding}},
        broker=FREE,
    )
    for curve in equity_curves(result):
        size = rows_of(result.fills, strategy=curve.pair.strategy, symbol="GONE")["size"][0]
        in_money = Delistings(result).returns(curve) @ curve.equity[:-1]
        share = held if curve.pair == HOLDING else sold
        assert in_money == pytest.approx(share * size * close[-1])


def on_pairs(name, gaps, coefficient=0.0, model="drift", **more):
    """The row of a rule on currencies that fall by those yearly gaps in their interest."""
    bars = {
        name.format(base): bars_from_returns(
            ar1_returns(1000, coefficient, volatility=0.005, seed=seed) - gap / 261,
            gap=3e-4,
            seed=seed,
        ).assign(gap=-gap / 261)
        for seed, (base, gap) in enumerate(zip(["CHF", "EUR", "TRY"], gaps, strict=True))
    }
    strategies = {"swing": {"rule": "threshold", "short": True}}
    scores = run(bars, {"f": model}, strategies=strategies, broker=FREE, **more).scores
    return rows_of(scores.backtests, forecaster="f").iloc[0]


def test_the_fall_of_a_currency_that_pays_more_interest_is_no_edge():
    gaps = -0.2, 0.0, 0.4
    assert on_pairs("{}ABC", gaps)["verdict"] == "edge"
    assert Carry.rests_on in on_pairs("{}_usd", gaps)["reason"]
    paid = on_pairs("{}USD", gaps, instruments={"*": {"funding": "gap"}})
    assert paid["verdict"] == "no_evidence" and "rests on" not in paid["reason"]


def test_real_timing_of_currencies_keeps_its_edge():
    model = {"model": "factor", "formula": "returns"}
    assert on_pairs("{}USD", (-0.2, 0.0, 0.4), 0.25, model)["verdict"] == "edge"


def on_the_basis(yearly, cash_rate):
    """Long a share and short its future, which lags it by so much a year."""
    future = bars_from_returns(ar1_returns(600, 0), gap=0.002)
    lead = yearly * (future.index - future.index[0]).days / 365
    share = future.assign(**future[PRICES].mul(np.exp(lead), axis=0))
    scores = run(
        {"SHARE": share.assign(side=1), "FUTURE": future.assign(side=-1)},
        {"f": {"model": "factor", "formula": "side"}},
        instruments={"FUTURE": {"margin_share": 0.1}},
        strategies={"pair": {"rule": "top_k", "k": 1, "short": True, "schedule": 5}},
        broker=FREE | {"cash_rate": cash_rate},
    ).scores
    return rows_of(scores.backtests, forecaster="f").iloc[0]


def test_a_share_hedged_with_its_future_must_earn_more_than_interest():
    assert Interest.rests_on in on_the_basis(0.04, cash_rate=0)["reason"]
    assert on_the_basis(0.04, cash_rate=0.04)["p_value"] > 0.05
    assert on_the_basis(0.04, cash_rate=0.02)["verdict"] == "edge"
    assert on_the_basis(0.1, cash_rate=0)["verdict"] == "edge"
