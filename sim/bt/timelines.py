"""Where the strategy stands, in the calendar and in each symbol's bars.

The engine keeps its own place, since this one is wound back to warm up indicators.
"""

import datetime as dt
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from foretest.core.arrays import Flags, Floats, Rows
from foretest.core.market.facts import Fact
from foretest.core.market.panel import PRICE_COLUMNS
from foretest.sim.engine.orders import Holding
from foretest.sim.venue.venue import DAY, Venue, day_numbers

RECENT_SESSIONS = 3


def packed(values: ArrayLike) -> "array[float]":
    """As backtrader stores a line. Reading one value is several times faster than in numpy."""
    return array("d", np.asarray(values, dtype=np.float64).tobytes())


class Clock:
    """The union calendar. A *row* is a place in it, and a *bar* is one in a symbol's history."""

    symbol = "the calendar"

    def __init__(self, venue: Venue) -> None:
        self.times, self.days = venue.times, packed(venue.days)
        self.is_intraday, self.first = venue.is_intraday, venue.first
        self.row = -1

    @property
    def bar(self) -> int:
        """The row, as the strategy's own time line asks for it."""
        return self.row

    def run(self, fresh: Sequence[Sequence["Timeline"]], start: int, stop: int) -> Iterator[None]:
        """Move to each row in turn, with the symbols that have a bar on it."""
        for row in range(start, stop):
            self.row = row
            for history in fresh[row]:
                history.bar += 1
                history.row = row
            yield

    def fresh_histories(self, histories: Sequence["Timeline"]) -> list[tuple["Timeline", ...]]:
        """For each row, the symbols that have a bar."""
        present = np.zeros((len(self.times), len(histories)), dtype=bool)
        for column, history in enumerate(histories):
            present[history.rows, column] = True
        changes = np.flatnonzero((present[1:] != present[:-1]).any(axis=1)) + 1
        fresh: list[tuple[Timeline, ...]] = []
        for end in [*changes.tolist(), len(present)]:
            group = tuple(histories[column] for column in np.flatnonzero(present[end - 1]).tolist())
            fresh += [group] * (end - len(fresh))
        return fresh


class Timeline:
    """Bars that come one by one as the clock runs."""

    symbol: str
    times: pd.DatetimeIndex
    days: "array[float]"
    rows: Rows
    """The row on which each comes."""
    bar: int
    row: int
    early_read: tuple[str, int] | None = None
    """The line and the index with which a strategy first reached back before the first bar."""

    def wind_to(self, row: int) -> None:
        self.bar = int(self.rows.searchsorted(row, side="right")) - 1
        self.row = int(self.rows[self.bar]) if self.bar >= 0 else -1


class History(Timeline):
    """All of one symbol's bars, later ones too, and which of them is the current one."""

    def __init__(self, venue: Venue, holding: Holding) -> None:
        self.number = number = holding.symbol
        self.symbol = symbol = venue.symbols[number]
        self.times, self.rows = venue.panel.times(symbol), venue.rows[number]
        self.offsets = venue.fact(number, Fact.OFFSET)
        prices = (packed(venue.prices(number, name)) for name in PRICE_COLUMNS)
        self.open, self.high, self.low, self.close = prices
        self.volume = packed(venue.panel.values(symbol, "volume"))
        self.days = packed(venue.days[self.rows])
        self.bar = -1
        self.row = -1
        """That of its latest bar."""
        self.holding, self._traded = holding, holding.history
        self._in_universe = (venue.fact(number, Fact.MEMBER) > 0).data
        self._knows_sessions = False

    @property
    def is_member(self) -> bool:
        return self.bar >= 0 and bool(self._in_universe[self.bar]) and not self._traded.is_delisted

    def tell_sessions(self) -> None:
        """To the engine, which needs them for an order for the close."""
        if not self._knows_sessions:
            bars, self._knows_sessions = self._traded.bars, True
            bars.midnights, bars.ends_session = self._midnights(), self._ends_session()

    @cached_property
    def local_times(self) -> pd.DatetimeIndex:
        """On the exchange's clock."""
        return self.times + self.offsets.astype("timedelta64[s]")

    def _midnights(self) -> Floats:
        """For each bar, the day number at which its date began at the exchange."""
        return day_numbers(self.times - (self.local_times - self.local_times.normalize()))

    def _ends_session(self) -> Flags:
        """For each bar, whether it is as late in the day as any of the last few sessions went.
        One would not do, as it may have been a half day."""
        dates = self.local_times.normalize()
        time_of_day = pd.Series((self.local_times - dates) / DAY, dates)
        closes = time_of_day.groupby(level=0).max()
        usual = closes.rolling(RECENT_SESSIONS, min_periods=1).max().shift()
        return np.asarray(time_of_day.to_numpy() >= usual[dates].to_numpy())


class ExchangeZone(dt.tzinfo):
    """The exchange's time zone, as backtrader wants one, from the offsets that the bars carry.
    They name no zone, so its clocks are taken to change midway between two bars."""

    def __init__(self, changes: list[dt.datetime], offsets: list[dt.timedelta]) -> None:
        """`changes` are in UTC, and `offsets` has one more: that from before the first."""
        self._changes, self._offsets = changes, offsets
        self._wall_changes = [at + new for at, new in zip(changes, offsets[1:], strict=True)]

    @classmethod
    def of(cls, history: History) -> "ExchangeZone | None":
        offsets, times = history.offsets, history.times
        if not offsets.any():
            return None
        last = np.flatnonzero(np.diff(offsets))
        changes = times[last] + (times[last + 1] - times[last]) / 2
        spans = [dt.timedelta(seconds=each) for each in offsets[np.r_[0, last + 1]]]
        return cls(list(changes.to_pydatetime()), spans)

    def fromutc(self, moment: dt.datetime) -> dt.datetime:
        span = bisect_right(self._changes, moment.replace(tzinfo=None))
        return moment.replace(tzinfo=dt.timezone(self._offsets[span])) + self._offsets[span]

    def utcoffset(self, moment: dt.datetime | None) -> dt.timedelta | None:
        if moment is None:
            return None
        return self._offsets[bisect_right(self._wall_changes, moment.replace(tzinfo=None))]

    def dst(self, moment: dt.datetime | None) -> None:
        return None

    def tzname(self, moment: dt.datetime | None) -> None:
        return None

    def localize(self, moment: dt.datetime) -> dt.datetime:
        """As pytz does it, which backtrader expects."""
        return moment if moment.tzinfo else moment.replace(tzinfo=self)

    def __reduce__(self) -> tuple[type, tuple[list[dt.datetime], list[dt.timedelta]]]:
        return ExchangeZone, (self._changes, self._offsets)
