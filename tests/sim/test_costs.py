"""Each cost and limit of the broker, against answers worked out by hand."""

import backtrader as bt
import numpy as np
import pytest
from replays import FREE, fills, ohlc, rows, run, script

from foretest.core.errors import DataError
from foretest.sim.settings import BrokerSettings
from foretest.strategies.rules import Threshold

UP, DOWN = 0.01, -0.01


def trade(strategy, bars, views=None, **broker):
    settings = {"short": True} if strategy is Threshold else {}
    return run(strategy, bars, views, broker=FREE | broker, **settings)


def equity(result):
    return pytest.approx(result.equity["equity"].tolist())


def test_default_costs_are_not_zero():
    assert BrokerSettings().commission_bps > 0
    assert BrokerSettings().slippage_bps > 0


@pytest.mark.parametrize(
    ("broker", "fees"),
    [
        ({"commission_bps": 10}, [5, 6]),
        ({"commission_per_share": 0.02}, [2, 2]),
        ({"commission_bps": 10, "commission_per_share": 0.02}, [7, 8]),
        ({"commission_bps": 10, "min_commission": 5.5}, [5.5, 6]),
    ],
)
def test_commission(broker, fees):
    strategy = script(lambda self: self.buy(size=100), lambda self: self.close())
    result = trade(strategy, ohlc(50, 50, 60), **broker)
    assert result.fills["fee"].tolist() == pytest.approx(fees)
    assert equity(result) == [100_000, 100_000 - fees[0], 101_000 - sum(fees)]


def test_slippage_is_charged_on_both_sides_even_on_a_flat_bar():
    strategy = script(lambda self: self.buy(size=100), lambda self: self.close())
    result = trade(strategy, ohlc(50, 50, 60), slippage_bps=100)
    assert rows(result.fills, "price", "slippage") == [(50.5, 50), (59.4, 60)]
    assert rows(result.equity, "traded", "costs") == [(0, 0), (5050, 50), (5940, 60)]


def test_slippage_stops_at_a_limit_but_not_at_a_stop():
    def orders(self):
        self.buy(size=1, exectype=bt.Order.Limit, price=100.5)
        self.sell(size=1, exectype=bt.Order.Stop, price=95)

    result = trade(script(orders), ohlc(100, (100, 101, 95, 96)), slippage_bps=100)
    assert result.fills["price"].tolist() == pytest.approx([100.5, 94.05])


def test_a_full_target_leaves_just_enough_for_its_costs():
    result = trade(Threshold, ohlc(100, 100), UP, cash=1010, min_commission=10)
    assert fills(result) == [(7, 10, 100)]
    assert result.equity["cash"].iloc[-1] == 0


def test_the_borrow_fee_follows_market_value_and_calendar_days():
    bars = ohlc(100, 100, 150, 150, start="2020-01-08")  # Wednesday to Monday
    result = trade(Threshold, bars, DOWN, borrow_rate=0.365)
    assert result.equity["financing"].tolist() == pytest.approx([0, 0, 100, 3 * 150])


def test_borrowed_cash_pays_interest():
    strategy = script(lambda self: self.order_target_percent(target=2))
    result = trade(strategy, ohlc(100, 100, 100, 100), max_leverage=2, margin_rate=0.365)
    assert fills(result) == [(7, 2000, 100)]
    assert equity(result) == [100_000, 100_000, 99_900, 99_799.9]


def test_borrowing_never_costs_less_than_cash_earns():
    broker = FREE | {"max_leverage": 2, "margin_rate": 0.05, "cash_rate": 0.365}
    result = run(script(lambda self: self.buy(size=1500)), ohlc(100, 100, 100), broker=broker)
    assert result.equity["financing"][2] == pytest.approx(0.001 * -result.equity["cash"][1])
    assert result.equity["cash"][1] < 0


def test_idle_cash_earns_interest_but_the_proceeds_of_a_short_do_not():
    idle = trade(Threshold, ohlc(100, 100, 100), 0, cash_rate=0.365)
    short = trade(Threshold, ohlc(100, 100, 100), DOWN, cash_rate=0.365)
    assert equity(idle) == equity(short).expected == pytest.approx([100_000, 100_100, 100_200.1])


def test_interest_earned_is_also_shown_apart_from_fees():
    result = trade(Threshold, ohlc(100, 100, 100), DOWN, cash_rate=0.365, borrow_rate=0.73)
    assert rows(result.equity, "financing", "interest") == [(0, 0), (-100, 100), (100.1, 100.1)]


def test_interest_within_a_day_is_pro_rata():
    result = trade(Threshold, ohlc(100, 100, freq="6h"), 0, cash_rate=0.365)
    assert equity(result) == [100_000, 100_025]


@pytest.mark.parametrize(("lot", "size"), [(1, 333), (100, 300), (0.25, 333.25)])
def test_whole_lots_round_towards_zero(lot, size):
    result = trade(Threshold, ohlc(300, 300, 300, 300), [UP, DOWN, 0, 0], lot_size=lot)
    assert fills(result) == [(7, size, 300), (8, -2 * size, 300), (9, size, 300)]


def test_a_lot_too_dear_is_refused_and_tried_again():
    result = trade(Threshold, ohlc(2000, 2000, 500), UP, lot_size=100)
    assert rows(result.orders, "status", "reason") == [
        ("refused", "rounded down to whole lots of broker.lot_size"),
        ("filled", ""),
    ]
    assert fills(result) == [(8, 200, 500)]


def test_an_odd_lot_is_cut():
    result = trade(script(lambda self: self.buy(size=250)), ohlc(10, 10), lot_size=100)
    assert fills(result) == [(7, 200, 10)]
    assert result.orders["status"].tolist() == ["cut"]


def test_the_volume_cap_uses_the_previous_bar_and_the_rest_waits():
    bars = ohlc(*[100] * 6, volume=[3000, 0, np.nan, 5000, 1e9, 1e9])
    result = trade(Threshold, bars, UP, max_volume_share=0.1)
    assert fills(result) == [(7, 300, 100), (10, 500, 100), (13, 200, 100)]
    assert rows(result.orders, "status", "reason") == [
        ("cut", "held back by broker.max_volume_share")
    ]


def test_orders_share_a_bars_volume_and_report_partial_fills():
    strategy = script(lambda self: [self.buy(size=70), self.buy(size=70)])
    result = trade(strategy, ohlc(10, 10, 10, volume=1000), max_volume_share=0.1)
    assert fills(result) == [(7, 70, 10), (7, 30, 10), (8, 40, 10)]
    assert strategy.news[4:] == ["Completed", "Partial", "Completed"]


def test_a_volume_cap_needs_volume():
    with pytest.raises(DataError, match="A has no volume"):
        trade(Threshold, ohlc(1, 1, volume=np.nan), UP, max_volume_share=0.1)


@pytest.mark.parametrize(("leverage", "size"), [(1, 1000), (0.5, 500), (2, 2000), (5, 3000)])
def test_the_leverage_limit_cuts_a_target_but_never_enlarges_one(leverage, size):
    strategy = script(lambda self: self.order_target_percent(target=3))
    result = trade(strategy, ohlc(100, 100), max_leverage=leverage)
    assert fills(result) == [(7, size, 100)]
    assert result.orders["status"].tolist() == ["filled" if size == 3000 else "cut"]


def test_ruin_closes_everything_at_the_next_open_and_ends_trading():
    bars = ohlc(100, 100, 210, 220, 50, 10)
    result = trade(Threshold, bars, [DOWN] * 3 + [UP] * 3, maintenance=0)
    assert rows(result.fills, "time", "size", "price", "reason") == [
        (7, -1000, 100, "signal"),
        (9, 1000, 220, "ruin"),
    ]
    assert equity(result) == [100_000, 100_000, -10_000, -20_000, -20_000, -20_000]
    assert "ruined on 2020-01-08" in result.notes[0]
    assert result.positions[0].target == 0


def test_ruin_can_be_set_above_zero_and_cancels_resting_orders():
    def enter(self):
        self.buy(size=1000)
        self.sell(size=5, exectype=bt.Order.Limit, price=150)

    result = trade(script(enter), ohlc(100, 100, 50, 60, 200), ruin_level=0.5)
    assert fills(result) == [(7, 1000, 100), (9, -1000, 60)]
    assert result.orders["reason"][1] == "the account was ruined on 2020-01-08"
