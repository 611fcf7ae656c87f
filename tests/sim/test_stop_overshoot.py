"""A stop fills where the market first trades past it, which is seldom at the stop itself."""

import backtrader as bt
import numpy as np
import pytest
from replays import FREE, fills, ohlc, run, run_stock, script
from synthetic import martingale

from foretest.sim.engine.bars import Bars
from foretest.sim.native.records import Memory
from foretest.strategies.rules import Threshold

ESTIMATED = FREE | {"stop_overshoot_bps": None}


def stop_overshoot(opening, high, low, close):
    overshoots, prices = np.empty(len(close)), {"high": high, "low": low, "close": close}
    bars = Bars(Memory.new(), size=len(close), open=opening, **prices, overshoots=overshoots)
    bars.flaws = np.zeros(len(close))
    bars.estimate_overshoots()
    return overshoots


def overshoot_of(bars):
    return stop_overshoot(*bars[["open", "high", "low", "close"]].to_numpy().T)


@pytest.mark.parametrize("trades", [10, 30, 300])
def test_the_estimate_is_the_mean_overshoot_of_the_trades_inside_the_bars(trades):
    steps = np.random.default_rng(0).normal(0, 0.012 / np.sqrt(trades), (8000, trades))
    paths = np.exp(np.cumsum(np.c_[np.zeros(len(steps)), steps], axis=1))
    stopped = paths[paths.min(axis=1) <= 0.995]
    first_past = stopped[np.arange(len(stopped)), (stopped <= 0.995).argmax(axis=1)]
    estimate = stop_overshoot(paths[:, 0], paths.max(axis=1), paths.min(axis=1), paths[:, -1])
    assert estimate.mean() == pytest.approx(np.mean(1 - first_past / 0.995), rel=0.1)


def test_the_estimate_for_a_bar_reads_only_earlier_bars():
    bars, other = (martingale(300, seed=seed, trades=10) for seed in (0, 1))
    other.iloc[:200] = bars.iloc[:200]
    is_same = overshoot_of(bars) == overshoot_of(other)
    assert is_same[:201].all() and not is_same[201:].any()


def test_flat_bars_among_the_others_do_not_sway_it():
    bars = martingale(5000, trades=30)
    padded = bars.copy()
    padded.iloc[::2, :3] = bars[["close"] * 3].to_numpy()[::2]
    assert overshoot_of(padded).mean() == pytest.approx(overshoot_of(bars).mean(), rel=0.1)


def test_on_a_martingale_a_stop_gains_nothing_by_the_close():
    bars = martingale(12_000, trades=30)
    sides = np.random.default_rng(0).choice([-0.01, 0.01], len(bars))

    def gain_bps(broker):
        rule = {"short": True, "stop_loss": 0.002, "reenter_after": 0}
        table = run(Threshold, bars, sides, broker=broker, **rule).fills
        stops = table[table["reason"] == "stop_loss"].join(bars["close"], on="time")
        return 1e4 * np.mean(np.sign(stops["size"]) * (stops["close"] / stops["price"] - 1))

    assert gain_bps(FREE) > 10
    assert abs(gain_bps(ESTIMATED)) < 3  # its standard error is 1.1


def test_at_zero_stops_fill_as_in_stock_backtrader():
    class Breakouts(bt.Strategy):
        def next(self):
            if not self.broker.get_orders_open():
                order, side = (self.sell, -1) if self.position else (self.buy, 1)
                order(size=100, exectype=bt.Order.Stop, price=self.data.close[0] + 0.2 * side)

    bars = martingale(300, trades=10)
    stock = run_stock(Breakouts, {"A": bars}).broker.getvalue()
    at_zero, estimated = (run(Breakouts, bars, broker=each).equity for each in (FREE, ESTIMATED))
    assert at_zero["equity"].iloc[-1] == pytest.approx(stock)
    assert estimated["equity"].iloc[-1] < stock - 100


@pytest.mark.parametrize(
    ("side", "bar", "price"),
    [
        (-1, (100, 101, 90, 95), 98 * 0.995),
        (1, (100, 110, 99, 105), 102 * 1.005),
        (-1, (100, 101, 97.9, 99), 97.9),
        (1, (100, 102.1, 99, 101), 102.1),
        (-1, (96, 101, 90, 95), 96),
    ],
    ids=["sale", "purchase", "not below the low", "not above the high", "gapped at the open"],
)
def test_the_setting_fixes_the_overshoot(side, bar, price):
    def place(self):
        order = self.buy if side > 0 else self.sell
        order(size=10, exectype=bt.Order.Stop, price=100 + 2 * side)

    result = run(script(place), ohlc(100, bar), broker=FREE | {"stop_overshoot_bps": 50})
    assert fills(result) == [(7, 10 * side, pytest.approx(price))]


@pytest.mark.parametrize(("limit", "expected"), [(103, [(7, 10, 102.51)]), (102.2, [])])
def test_a_stop_limit_is_left_behind_if_the_market_jumps_past_its_limit(limit, expected):
    def place(self):
        self.buy(size=10, exectype=bt.Order.StopLimit, price=102, plimit=limit)

    bars = ohlc(100, (100, 110, 99, 105))
    assert fills(run(script(place), bars, broker=FREE | {"stop_overshoot_bps": 50})) == expected
