"""The exchange's time zone, as backtrader wants one, from the offsets that the bars carry."""

import datetime as dt
from bisect import bisect_right

import numpy as np

from foretest.sim.bt.timelines import History


class ExchangeZone(dt.tzinfo):
    """A file's offsets name no zone. Its clocks are taken to change midway between two bars."""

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
