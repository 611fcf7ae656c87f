"""The earliest moment at which each bar may have closed. What is known by then cannot leak.

It is found before resampling and travels as columns, so a long bar gets its last short bar's.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from foretest.core.arrays import Microseconds
from foretest.core.market.panel import Bars
from foretest.marketdata.cleaning import OFFSET
from foretest.marketdata.settings import DataSettings
from foretest.tables.zones import DAY, comes_daily

INSTANT = 1
"""A date stands for the instant after its midnight: no bar of the day before reaches that."""

WORKING_WEEK, FRIDAY = 5 * DAY, 4

CLOSING_COLUMNS = _LOCAL, _UTC, _LENGTH = "closes locally", "closes in utc", "bar length"


@dataclass(frozen=True)
class Closes:
    local: Microseconds
    """On the exchange's clock. A bar that has only a date closes as that date begins."""
    utc: Microseconds | None
    """If the bars have times of day in a known zone."""
    length: int
    """Of the bars before resampling, or 0 if they have only dates."""
    soonest: Microseconds
    """For a value that has only a date. That may be New York's, whose close comes after midnight
    in the east. And a week that is stamped on a Sunday may have closed on the Friday."""

    @classmethod
    def of(cls, bars: pd.DataFrame) -> Self:
        """From the columns that `with_closes` added."""
        local, length = bars[_LOCAL].to_numpy(np.int64), int(bars[_LENGTH].iloc[0])
        if _UTC in bars:
            utc = bars[_UTC].to_numpy(np.int64)
            return cls(local, utc, length, np.minimum(local, utc))
        is_long = np.diff(local, prepend=local[0] - WORKING_WEEK) >= WORKING_WEEK
        is_own_stamp = local == bars.index.asi8 + INSTANT
        since_friday = np.maximum(bars.index.day_of_week.to_numpy(np.int64) - FRIDAY, 0) * DAY
        return cls(local, None, length, local - since_friday * (is_long & is_own_stamp))


def with_closes(bars: Bars, settings: DataSettings) -> dict[str, pd.DataFrame]:
    # The shortest gap of any symbol, as one that seldom trades would seem to have long bars.
    gaps = {
        symbol: int(np.diff(each.index.asi8).min())
        for symbol, each in bars.items()
        if len(each) > 1 and not comes_daily(each.index.to_numpy())
    }
    length = min(gaps.values(), default=0)
    return {
        symbol: each.assign(**_columns(each, length if symbol in gaps else 0, settings))
        for symbol, each in bars.items()
    }


def _columns(bars: pd.DataFrame, length: int, settings: DataSettings) -> dict[str, np.ndarray]:
    stamps = bars.index.asi8
    offsets = bars[OFFSET].to_numpy().view(np.int64) if OFFSET in bars else 0
    if not length:
        closes = stamps + INSTANT
    elif settings.stamped_at == "close":
        closes = stamps
    else:
        closes = _ends(stamps, (stamps + offsets) // DAY, length)
    columns = {_LOCAL: closes + offsets, _LENGTH: np.full(len(bars), length)}
    columns |= {_UTC: closes} if OFFSET in bars else {}
    return {name: values.astype(float) for name, values in columns.items()}


def _ends(starts: Microseconds, days: Microseconds, length: int) -> Microseconds:
    """A session's last bar may be short: the hourly bar of 15:30 closes at 16:00. So a bar runs
    past the round time only if another followed it in the session before."""
    sessions, session = np.unique(days, return_inverse=True)
    before = np.r_[sessions[0] - 1, sessions[:-1]][session]
    followed = np.isin(starts + length - (days - before) * DAY, starts)
    return np.where(followed, starts + length, (starts // length + 1) * length)
