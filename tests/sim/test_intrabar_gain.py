"""What a backtest owes to the opens, highs and lows of its bars."""

import backtrader as bt
import numpy as np
import pytest
from coin_tosses import Entries
from replays import ohlc, run, script
from synthetic import martingale

from foretest.strategies.rules import Threshold

BARS = martingale(200, trades=30)
SIDES = np.random.default_rng(0).choice([-0.01, 0.01], len(BARS))


def gains(*actions, bars):
    return run(script(*actions), bars, broker={}).equity["intrabar_gain"].tolist()


@pytest.mark.parametrize(
    ("strategy", "settings"),
    [
        (Threshold, {"short": True, "stop_loss": 0.004, "take_profit": 0.006}),
        (Threshold, {"trailing_stop": 0.01, "reenter_after": 0}),
        (Entries, {}),
        (Entries, {"kind": "Stop", "offset": 0.003}),
    ],
)
def test_without_it_each_bar_earns_what_the_market_orders_of_its_open_left_held(strategy, settings):
    result = run(strategy, BARS, SIDES, broker={}, **settings)
    table, fills = result.equity.set_index("time"), result.fills

    def per_bar(rows):
        return rows.groupby("time")["size"].sum().reindex(BARS.index, fill_value=0)

    overnight = per_bar(fills).cumsum().shift(fill_value=0)
    by_day = overnight + per_bar(fills[fills["reason"].isin(["signal", "market"])])
    earned = overnight * (BARS["open"] - BARS["close"].shift())
    earned += by_day * (BARS["close"] - BARS["open"]) - table["costs"] - table["financing"]
    assert np.count_nonzero(table["intrabar_gain"]) > 30
    np.testing.assert_allclose(table["equity"].diff() - table["intrabar_gain"], earned, atol=1e-6)


def test_a_bracket_that_ends_inside_its_entry_bar_owes_it_everything():
    def bracket(self):
        self.buy_bracket(size=10, exectype=bt.Order.Stop, price=101, stopprice=90, limitprice=104)

    assert gains(bracket, bars=ohlc(100, (100, 105, 99, 100))) == pytest.approx([0, 30])


def test_a_market_order_that_a_limit_wakes_counts_with_it():
    def scout(self):
        limit = self.buy(size=1, exectype=bt.Order.Limit, price=95, transmit=False)
        self.buy(size=99, parent=limit)

    assert gains(scout, bars=ohlc(100, (100, 101, 90, 100))) == pytest.approx([0, 500])


def test_so_does_one_that_a_limit_could_have_cancelled():
    def unless_dear(self):
        self.buy(size=100, oco=self.sell(size=1, exectype=bt.Order.Limit, price=100))

    assert gains(unless_dear, bars=ohlc(100, (95, 99, 94, 99))) == pytest.approx([0, 400])


def test_of_a_rebalance_only_what_the_open_added_counts():
    def aim(weight):
        return lambda self: self.order_target_percent(target=weight)

    bars = ohlc(100, (100, 101, 99, 100), (80, 101, 79, 100))
    # 60% is 600 units at the last close, and 675 of the 90,000 that are left at the open.
    found = run(script(aim(0.5), aim(0.6)), bars).equity["intrabar_gain"]
    assert found.tolist() == pytest.approx([0, 0, 75 * 20])


def test_market_orders_that_open_close_or_reverse_a_position_owe_nothing():
    assert not run(Threshold, BARS, SIDES, short=True, broker={}).equity["intrabar_gain"].any()


def test_a_limit_owes_the_funding_that_a_trade_at_the_close_would_have_missed():
    bars = ohlc((100, 101, 99, 100), (100, 102, 97, 101)).assign(f=-0.01)
    buy = script(lambda self: self.buy(size=10, price=98, exectype=bt.Order.Limit))
    table = run(buy, bars, instruments={"A": {"funding": "f"}}).equity
    assert table["intrabar_gain"][1] == pytest.approx(10 * (101 - 98) + 10.1)
    assert table["intrabar_gain"][1] == pytest.approx(table["equity"].diff()[1])
