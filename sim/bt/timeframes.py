"""Longer bars of a symbol, as a feed that is read and never traded.

A long bar appears with the first short one that is stamped at or after its end, as it does under
backtrader's `resampledata`. That takes no guess at when a session closes, and no later bar.
"""

from datetime import timedelta

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats, Rows
from foretest.core.market.calendar import is_intraday
from foretest.core.market.timeframes import MONTH, Timeframe
from foretest.sim.bt.feed import FORECAST_LINES, NO_OPEN_INTEREST, BaseFeed, Feed
from foretest.sim.bt.lines import Line, MissingLine, late_line
from foretest.sim.bt.timelines import History, Timeline, packed
from foretest.sim.venue.venue import day_numbers

DAY = timedelta(days=1)
A_MONDAY = np.datetime64("1970-01-05", "us")
TICK = np.timedelta64(1, "us")
SESSION_END = pd.Timedelta("23:59:59.99999")
"""When backtrader ends a day."""
NO_FORECASTS = "that feed is one of data.timeframes. Read forecasts on the traded feed, data.data."


class LongBars(Timeline):
    """The finished ones. Each is made of the short bars from its `firsts` to its `lasts`."""

    def __init__(self, history: History, timeframe: Timeframe) -> None:
        self.symbol = timeframe.feed_name(history.symbol)
        self.bar = self.row = -1
        is_dated = timeframe.length >= DAY
        stamps = (history.local_times if is_dated else history.times).to_numpy()
        # Local time runs back when the clocks do.
        stamps = np.maximum.accumulate(stamps)
        are_closes = timeframe.stamps_are_closes and is_intraday(history.times[:2])
        inside = stamps - TICK if are_closes else stamps
        ends, firsts = np.unique(_ends(inside, timeframe.length), return_index=True)
        shown = _one_at_a_time(stamps.searchsorted(ends))
        count = np.count_nonzero(shown < len(stamps))
        self.rows = history.rows[shown[:count]]
        self.firsts, self.lasts = firsts[:count], np.r_[firsts[1:], len(stamps)][:count] - 1
        # backtrader stamps a week or a month as its last bar, and anything shorter at its end.
        if timeframe.length > DAY:
            self.times = history.times[self.lasts]
        elif is_dated:
            offsets = (history.local_times - history.times)[self.lasts]
            self.times = pd.DatetimeIndex(inside[self.lasts]).normalize() + SESSION_END - offsets
        else:
            self.times = pd.DatetimeIndex(ends[:count])
        self.days = packed(day_numbers(self.times))

    def joined(self, join: np.ufunc, line: Line) -> Floats:
        values = np.asarray(line._all_values())[: self.lasts.max(initial=-1) + 1]
        return np.asarray(join.reduceat(values, self.firsts))


def _ends(times: np.ndarray, length: timedelta) -> np.ndarray:
    """Of the period that holds each time. Weeks begin on Monday."""
    if length == MONTH:
        return np.asarray(times.astype("M8[M]") + 1, "M8[us]")
    step = np.timedelta64(length, "us")
    return np.asarray(A_MONDAY + ((times - A_MONDAY) // step + 1) * step)


def _one_at_a_time(bars: Rows) -> Rows:
    """After a hole, one short bar may end both the last period and its own. The second waits."""
    count = np.arange(len(bars))
    return np.asarray(np.maximum.accumulate(bars - count) + count)


class TimeframeFeed(BaseFeed):
    is_member = has_forecasts = False
    resampling = 1

    def __init__(self, traded: Feed, timeframe: Timeframe) -> None:
        bars = LongBars(traded._history, timeframe)
        super().__init__(bars, traded.p.tz, timeframe.length)
        self.symbol = traded.symbol
        self.data = traded
        """The feed that it is made from. backtrader looks for it by this name, to couple lines."""
        self.lean = MissingLine("lean", bars, NO_FORECASTS)
        columns = {
            "open": np.asarray(traded.open._all_values())[bars.firsts],
            "high": bars.joined(np.maximum, traded.high),
            "low": bars.joined(np.minimum, traded.low),
            "close": np.asarray(traded.close._all_values())[bars.lasts],
            "volume": bars.joined(np.add, traded.volume),
            "datetime": np.asarray(bars.days),
        }
        self._install(
            {name: Line(name, bars, packed(values)) for name, values in columns.items()}
            | {name: MissingLine(name, bars, NO_FORECASTS) for name in FORECAST_LINES}
            | {"openinterest": _open_interest(traded.openinterest, bars)}
        )
        traded.timeframes[timeframe.name] = self


def _open_interest(line: Line, bars: LongBars) -> Line:
    if isinstance(line, MissingLine):
        return MissingLine(line.name, bars, NO_OPEN_INTEREST)
    return late_line(line.name, bars, np.asarray(line._all_values())[bars.lasts])
