"""Indicators have backtrader's values, and neither they nor the feeds show the future."""

import math
from array import array
from math import isnan

import backtrader as bt
import numpy as np
import pytest
from replays import fills, forecasts_of, ohlc, run, run_stock, script
from synthetic import random_walk

from foretest.core.errors import ConfigError, LookAheadError, RunError
from foretest.sim.bt.shortcuts import exact_sums

BARS = random_walk(130)

ARGUMENTS = {"ApplyN": {"func": max, "period": 3}, "DV2": {"period": 20}}
BUILDING_BLOCKS = {
    *("PeriodN", "OperationN", "BaseApplyN", "ReduceN", "FindFirstIndex", "FindLastIndex"),
    *("ExponentialSmoothingDynamic", "MovingAverageBase", "OscillatorMixIn", "Oscillator"),
}
BAR_BY_BAR = {"HeikinAshi", "haDelta"}
"""Either switches all of stock backtrader to a mode in which DemarkPivotPoint is wrong."""
STANDALONE = {
    name: kind
    for name, kind in bt.Indicator._indcol.items()
    if kind.__module__.startswith("backtrader.indicators.")
    and kind._mindatas == 1
    and name not in {*BUILDING_BLOCKS, "Ichimoku"}
}


def watcher(build):
    """A strategy that keeps the current value of each line, bar after bar."""

    class Watcher(bt.Strategy):
        seen = []  # noqa: RUF012

        def __init__(self):
            self.watched = [line for each in build(self) for line in each.lines]

        def next(self):
            self.seen.append([line[0] for line in self.watched])

    return Watcher


@pytest.mark.parametrize(("first", "bar_by_bar"), [(0, False), (120, False), (120, True)])
def test_backtraders_own_indicators_keep_their_values(first, bar_by_bar):
    def build(strategy):
        return [
            kind(**ARGUMENTS.get(name, {}))
            for name, kind in STANDALONE.items()
            if (name in BAR_BY_BAR) == bar_by_bar
        ]

    ours, stock = watcher(build), watcher(build)
    result = run(ours, BARS, starts={"A": BARS.index[first]})
    run_stock(stock, {"A": BARS})

    assert not result.read_raw_arrays
    assert len(STANDALONE) > 100
    assert len(ours.seen) == min(len(stock.seen), 130 - first) >= 10
    np.testing.assert_allclose(ours.seen, stock.seen[-len(ours.seen) :], rtol=1e-9, atol=1e-9)


def test_ichimoku_keeps_its_values_but_for_the_line_that_is_the_future():
    ours, stock = (watcher(lambda strategy: [bt.ind.Ichimoku()]) for _ in range(2))
    run(ours, BARS)
    run_stock(stock, {"A": BARS})
    ours, stock = np.array(ours.seen), np.array(stock.seen)
    np.testing.assert_allclose(ours[:, :4], stock[:, :4])
    assert stock[0, 4] == BARS["close"].iloc[77 + 26]
    assert np.isnan(ours[:, 4]).all()


@pytest.mark.parametrize("way", ["apply", "reduce", "subclass"])
def test_a_function_that_an_indicator_calls_is_shown_no_later_bar(way):
    shown, latest = [], []

    def last(window):
        shown.append(window[-1])
        return window[-1]

    class Last(bt.ind.OperationN):
        lines, func = ("last",), staticmethod(last)

    class Keeps(bt.Strategy):
        def __init__(self):
            {
                "apply": lambda: bt.ind.ApplyN(func=last, period=2),
                "reduce": lambda: bt.ind.ReduceN(self.data, lambda *pair: last(pair), period=2),
                "subclass": lambda: Last(period=2),
            }[way]()

        def next(self):
            latest.append(shown[-1])

    run(Keeps, ohlc(1, 2, 3, 4))
    assert latest == [2, 3, 4]


def test_a_negative_size_gets_no_later_bar():
    got = []
    run(script(lambda self: got.extend(self.data.close.get(ago=-2, size=-2))), ohlc(1, 2, 3, 4))
    assert got == []


def test_an_indicator_advances_only_on_its_own_symbols_bars():
    class Count(bt.Indicator):
        lines = ("count",)
        total = 0

        def next(self):
            self.total += 1
            self.lines.count[0] = self.total

    bars = {"A": ohlc(*[1] * 8, freq="D"), "B": ohlc(2, 4, 6, 8, 10, 12)}
    strategy = watcher(lambda self: [Count(self.data1), bt.ind.SMA(self.data1, period=2)])
    run(strategy, bars)
    assert strategy.seen == [[2, 3], [3, 5], [4, 7], [5, 9], [5, 9], [5, 9], [6, 11]]


def test_a_spread_is_aligned_by_date_and_starts_with_the_later_symbol():
    bars = {"A": ohlc(10, 20, 30, 40, 50), "B": ohlc(1, 2, 3, start="2020-01-08")}
    strategy = watcher(lambda self: [bt.ind.EMA(self.data0 - self.data1, period=2)])
    run(strategy, bars)
    np.testing.assert_allclose(strategy.seen, [[33.5], [33.5 / 3 + 47 * 2 / 3]])


def test_an_average_of_the_forecast_starts_at_the_first_forecast():
    bars = {"A": ohlc(*[100] * 6)}
    forecasts = forecasts_of(bars, {"A": [0, 0, 0, 0.02, 0.04, 0.06]})[3:]
    strategy = watcher(lambda self: [bt.ind.EMA(self.data.forecast, period=2)])
    run(strategy, bars, forecasts, starts={"A": bars["A"].index[3]})
    np.testing.assert_allclose(strategy.seen, [[103], [105]])


def test_extra_columns_and_forecasts_are_lines():
    bars = ohlc(100, 200).assign(sentiment=[0.5, 0.7])
    strategy = watcher(
        lambda self: [self.data.sentiment, self.data.forecast, self.data.expected_return]
    )
    run(strategy, bars, [0.01, -0.02])
    np.testing.assert_allclose(strategy.seen, [[0.5, 101, 0.01], [0.7, 196, -0.02]])


def test_a_forecast_cannot_be_read_without_a_forecaster():
    with pytest.raises(ConfigError, match=r"reads data\.forecast, but the study has no forecaster"):
        run(script(lambda self: self.data.forecast[0]), BARS)


@pytest.mark.parametrize(
    "read",
    [
        lambda self: self.data.close[1],
        lambda self: self.data[1],
        lambda self: self.data.open.get(ago=1, size=2),
        lambda self: self.data.forecast[1],
        lambda self: self.data.datetime.date(1),
        lambda self: self.datetime.date(1),
        lambda self: self.sma[1],
        lambda self: self.sma.lines.sma[3],
    ],
)
def test_reading_a_later_bar_raises(read):
    class Peek(bt.Strategy):
        def __init__(self):
            self.sma = bt.ind.SMA(period=3)

        def next(self):
            read(self)

    with pytest.raises(LookAheadError, match="lies in the future"):
        run(Peek, BARS, 0.01)


@pytest.mark.parametrize(
    "read",
    [
        lambda data: data.close.array,
        lambda data: data.array,
        lambda data: data.lean.array,
        lambda data: data.close.getzero(0, 100),
    ],
)
def test_taking_a_whole_array_is_noted_though_an_indicator_takes_it_too(read):
    def build(strategy):
        read(strategy.data)
        return [bt.ind.SMA(period=3)]

    assert run(watcher(build), BARS, 0.01).read_raw_arrays


def test_no_public_attribute_but_array_leads_a_strategy_to_later_bars():
    def parts(value):
        if isinstance(value, dict):
            return [*value, *value.values()]
        if isinstance(value, list | tuple):
            return value
        return [part for name, part in getattr(value, "__dict__", {}).items() if name[0] != "_"]

    def explore(strategy):
        waiting = [strategy, strategy.buy(), strategy.position]
        while waiting:
            if id(value := waiting.pop()) not in found:
                found[id(value)] = value
                waiting += parts(value)

    found = {}
    run(script(explore), BARS, 0.01)
    types = {type(value) for value in found.values()}
    assert {"Broker", "Feed", "Line", "BuyOrder"} <= {each.__name__ for each in types}
    assert not [each for each in types if each.__module__.startswith("foretest.sim.engine")]
    assert not any(len(each) for each in found.values() if isinstance(each, array | np.ndarray))


def test_the_error_names_the_line_the_symbol_and_the_bar():
    with pytest.raises(LookAheadError, match=r"close\[1\] of A on 2020-01-07"):
        run(script(None, lambda self: self.data.close[1]), ohlc(1, 2, 3))


def test_an_indicator_cannot_read_ahead_either():
    class Tomorrow(bt.Indicator):
        lines = ("close",)

        def next(self):
            self.lines.close[0] = self.data[1]

    for build in (lambda self: [Tomorrow()], lambda self: [self.data.close(1)]):
        with pytest.raises(LookAheadError):
            run(watcher(build), BARS)


def test_bars_before_the_first_do_not_wrap_round_to_the_last():
    seen = []
    bars = {"A": ohlc(1, 2, 3), "B": ohlc(7, 8, start="2020-01-07")}

    def look(self):
        seen.extend([self.data.close[-1], self.data1.close[0], self.data.close.get(size=2)])

    run(script(look), bars)
    assert isnan(seen[0])
    assert isnan(seen[1])
    assert not seen[2]


def test_an_indicator_of_a_symbol_that_is_not_listed_yet_says_so():
    class Early(bt.Strategy):
        def __init__(self):
            self.sma = bt.ind.SMA(self.data1, period=2)

        def prenext(self):
            self.sma[0]

    with pytest.raises(RunError, match=r"has 0 bars so far\. Check len"):
        run(Early, {"A": ohlc(1, 2, 3), "B": ohlc(7, 8, start="2020-01-07")})


@pytest.mark.parametrize("when", [bt.timer.SESSION_START, bt.timer.SESSION_END])
@pytest.mark.parametrize("cheat", [False, True])
def test_a_timer_rings_once_on_a_daily_bar_and_trades_at_the_next_open(when, cheat):
    class Timed(bt.Strategy):
        def __init__(self):
            self.add_timer(when, weekdays=[2, 3], cheat=cheat)

        def notify_timer(self, timer, when):
            self.buy()

    assert fills(run(Timed, ohlc(1, 2, 3, 4, 5))) == [(8, 1, 3), (9, 1, 4)]


@pytest.mark.parametrize("period", [1, 7, 200])
def test_the_quick_sums_of_an_average_are_exact_or_are_not_given(period):
    rng = np.random.default_rng(period)
    prices = 100 * np.exp(rng.normal(0, 0.05, 3000).cumsum())
    for values in (prices, prices**2, np.diff(prices), prices.round(2)):
        windows = np.lib.stride_tricks.sliding_window_view(values, period)
        assert exact_sums(values, period).tolist() == list(map(math.fsum, windows))
    for odd in (np.nan, np.inf, 1e-30):
        assert exact_sums(np.r_[prices, odd], period) is None
