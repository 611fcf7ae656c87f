"""Symbols whose bars end, or only pause. Daily bars here start on 6 January."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from replays import FREE, ohlc, rows, run, script
from synthetic import bars_from_returns

import foretest
from foretest.core.market.panel import Panel
from foretest.core.market.silences import silences
from foretest.strategies.rules import BuyAndHold, Proportional, Threshold, TopK

UP, DOWN = 0.01, -0.01
NO_INTEREST = FREE | {"margin_rate": 0}


def flat(price, count, **terms):
    return ohlc(*[(price, price * 1.01, price * 0.99, price)] * count, **{"freq": "D"} | terms)


def ended():
    """GONE's last bar is on the 8th, so that its end is plain on the 23rd."""
    return {"A": flat(100, 25), "GONE": flat(10, 3)}


def halted(price, **terms):
    """GONE comes back on the 27th."""
    bars = ended()
    return bars | {"GONE": pd.concat([bars["GONE"], flat(price, 4, start="2020-01-27", **terms)])}


def fills_of(result):
    return rows(result.fills, "symbol", "time", "size", "price", "reason")


@pytest.mark.parametrize("rule", [Threshold, Proportional, TopK, BuyAndHold])
def test_the_payout_goes_to_the_other_symbols(rule):
    result = run(rule, ended(), {"A": UP, "GONE": UP}, delisting_return=-0.3)
    assert fills_of(result)[2:] == [
        ("GONE", 23, -5000, 7, "delisting"),
        ("A", 24, 350, 100, "signal"),
    ]
    assert rows(result.equity[-1:], "equity", "cash") == [(85_000, 0)]
    assert rows(result.trades, "pnl", "is_open")[1] == (-15_000, False)
    assert result.positions[1].target == 0
    assert result.notes == (
        "It held GONE when the bars ended, and was paid out at the last close -30%. The payouts "
        "add up to 50.0% of equity. With data.delisting_return at 0, its final equity would be "
        "about 17.6% higher.",
    )


def test_a_payout_is_no_trade_and_costs_nothing():
    result = run(script(lambda self: self.buy("GONE", size=10)), ended(), broker={})
    assert rows(result.fills, "price", "fee", "slippage")[1] == (10, 0, 0)
    assert np.count_nonzero(result.equity["traded"]) == 1


@pytest.mark.parametrize(("assumed", "equity"), [(0, 100_000), (-0.3, 115_000), (0.2, 90_000)])
def test_a_short_owes_what_a_holder_is_paid(assumed, equity):
    result = run(Threshold, ended(), {"A": 0, "GONE": DOWN}, short=True, delisting_return=assumed)
    assert rows(result.equity[-1:], "equity", "gross_exposure") == [(equity, 0)]


def test_a_plain_strategy_hears_of_it_and_its_orders_end():
    class Holder(bt.Strategy):
        heard = []  # noqa: RUF012

        def next(self):
            gone = self.datas[1]
            if len(self) in (1, 20):
                self.heard.append(gone.is_member)
                self.buy_bracket(gone, 100, exectype=bt.Order.Market, stopprice=5, limitprice=20)

        def notify_trade(self, trade):
            self.heard.append((trade.isclosed, trade.pnl, self.getposition(trade.data).size))

    result = run(Holder, ended(), delisting_return=-0.5)
    assert Holder.heard == [True, (False, 0, 100), (True, -500, 0), False]
    assert rows(result.orders, "status", "reason")[1::2][:2] == [
        ("cancelled", "the symbol's bars had ended"),
        ("refused", "the symbol's bars had ended"),
    ]
    assert result.pending.empty


def without(bars, start, end):
    return bars.drop(bars[start:end].index)


@pytest.mark.parametrize(
    ("quiet", "busy"),
    [
        (without(flat(10, 60, freq="B"), "2020-01-22", "2020-02-02"), flat(1, 80)),
        (flat(10, 400, freq="bh", start="2020-01-06 09:00"), flat(1, 1700, freq="h")),
        (flat(10, 200).iloc[[0, 6, 9, 25, 26, 70, 100, 190]], flat(1, 200)),
        (
            without(flat(10, 80), "2020-01-20", "2020-03-02"),
            without(flat(1, 80), "2020-01-20", "2020-03-01"),
        ),
    ],
    ids=["a long holiday", "nights and weekends", "seldom traded", "all were closed"],
)
def test_an_ordinary_silence_is_no_delisting(quiet, busy):
    result = run(BuyAndHold, {"QUIET": quiet, "BUSY": busy}, delisting_return=-1)
    assert set(result.fills["reason"]) == {"signal"}
    assert result.equity["equity"].min() == pytest.approx(100_000)


def closes(values):
    return ohlc(*values, freq="D", volume=np.nan)


@pytest.mark.parametrize(
    "gone",
    [closes([9, 11] + [10] * 23), ohlc(9, (9, 11, 9, 11), *[10] * 23, freq="D", volume=1e6)],
    ids=["closes alone", "no volume"],
)
def test_bars_that_only_repeat_the_last_close_hide_no_delisting(gone):
    gone = gone.assign(volume=gone["volume"] * (np.arange(25) < 3))
    result = run(BuyAndHold, ended() | {"GONE": gone}, delisting_return=-0.3)
    assert rows(result.fills.query("reason == 'delisting'"), "time", "price") == [(23, 7)]


@pytest.mark.parametrize(
    "quiet",
    [
        closes([1] * 200),
        closes(np.repeat(10 + np.arange(5) / 10, [2, 8, 20, 50, 120]).tolist()),
        closes([9, 11] + [10] * 198).assign(volume=5.0),
        closes([9, 11] + [10] * 198).assign(high=11 + np.arange(200) % 2),
    ],
    ids=["cash", "seldom priced", "traded at one price", "a peg with a range"],
)
def test_a_price_that_stands_still_need_be_no_delisting(quiet):
    result = run(BuyAndHold, {"QUIET": quiet, "BUSY": flat(1, 200)}, delisting_return=-1)
    assert set(result.fills["reason"]) == {"signal"}


@pytest.mark.parametrize("assumed", [0, -0.3, -1])
@pytest.mark.parametrize("price", [4, 15])
def test_a_halt_spares_no_loss_and_costs_no_gain(assumed, price):
    result = run(BuyAndHold, halted(price), delisting_return=assumed, broker=NO_INTEREST)
    assert [each for each in fills_of(result) if each[1] == 27] == [
        ("GONE", 27, 5000, 10 * (1 + assumed), "relisting"),
        ("GONE", 27, -5000, price, "settlement"),
    ]
    assert rows(result.equity[-1:], "equity", "cash") == [(50_000 + 5000 * price, 0)]
    assert [each.weight for each in result.positions] == pytest.approx([0.5, 0.5])
    assert result.trades["pnl"].sum() == pytest.approx(5000 * (price - 10))
    assert result.notes[0].startswith("GONE had been paid out as delisted, but traded again")


def test_a_settlement_is_as_hard_to_get_as_any_sale():
    bars = halted(4, volume=1000)
    bars["GONE"].loc["2020-01-08", "volume"] = 1000
    bars["GONE"].loc["2020-01-28":, ["open", "high", "low", "close"]] /= 2
    broker = FREE | {"max_volume_share": 0.1}
    result = run(script(lambda self: self.buy("GONE", size=250)), bars, broker=broker)
    assert rows(result.fills, "size", "price")[3:] == [(-100, 4), (-100, 2), (-50, 2)]


def test_a_rule_repays_a_payout_that_it_had_spent():
    views = {"A": UP, "GONE": [2 * UP] * 3 + [DOWN] * 4}
    result = run(TopK, halted(4), views, k=1, broker=NO_INTEREST)
    assert rows(result.equity[-1:], "equity", "cash") == [(40_000, 0)]


def ragged(rng, count, days):
    """Martingales, each with a halt that hides its moves. Half of them end."""
    bars = {}
    for number in range(count):
        returns = rng.normal(-(0.03**2) / 2, 0.03, days)
        frame = bars_from_returns(returns, freq="D", seed=int(rng.integers(1e9)))
        start = rng.integers(3, days)
        bars[f"S{number}"] = frame.drop(frame.index[start : start + (days if number % 2 else 25)])
    return bars


@pytest.mark.parametrize("rule", [Threshold, TopK, BuyAndHold])
def test_cutting_the_data_at_any_bar_changes_no_earlier_fill(rule):
    rng = np.random.default_rng(3)
    bars = ragged(rng, 6, 60)
    views = {name: rng.choice([UP, UP, UP, DOWN], len(frame)) for name, frame in bars.items()}
    full = run(rule, bars, views, delisting_return=-0.3)
    assert {"delisting", "relisting"} <= set(full.fills["reason"])
    for cut in full.equity["time"][15::3]:
        past = {name: frame[:cut] for name, frame in bars.items()}
        known = {name: views[name][: len(past[name])] for name in past}
        earlier = run(rule, past, known, delisting_return=-0.3)
        pd.testing.assert_frame_equal(earlier.fills, full.fills[full.fills["time"] <= cut])
        assert len(earlier.orders) == (full.orders["time"] <= cut).sum()


def test_a_silence_is_known_from_the_bars_so_far():
    bars = ragged(np.random.default_rng(3), 6, 60)
    for name in ("S0", "S3"):
        close = bars[name]["close"].reindex(flat(1, 60, start="2000-01-03").index).ffill()
        bars[name] = closes(close.tolist()).set_axis(close.index)
    panel = Panel.of(bars)
    whole = silences(panel)
    assert {0, 3} <= {each.symbol for each in whole}
    for size, time in enumerate(panel.calendar, 1):
        known = [each._replace(stop=min(each.stop, size)) for each in whole if each.start < size]
        assert silences(panel.until(time)) == known


def test_a_study_passes_the_setting_on_and_saves_it(tmp_path):
    files = {"A": flat(100, 200), "GONE": flat(10, 150)}

    def study(assumed):
        data = {"files": files, "delisting_return": assumed}
        return {"data": data, "walk_forward": {"train": 100}, "strategies": {"b": "buy_and_hold"}}

    def total_return(config, **terms):
        return foretest.run(config, jobs=1, **terms).scores.backtests["total_return"].iloc[0]

    assert total_return(study(0), save=False) == pytest.approx(0, abs=1e-3)
    assert total_return(study(-0.5), out=tmp_path / "run") == pytest.approx(-0.25, abs=1e-3)
    assert total_return(tmp_path / "run/config.yaml", save=False) == pytest.approx(-0.25, abs=1e-3)
