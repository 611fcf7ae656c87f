"""Checked market data, as every later stage receives it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

BAR_COLUMNS = ("open", "high", "low", "close", "volume")

Bars = Mapping[str, pd.DataFrame]
"""One frame a symbol: `BAR_COLUMNS` as float64, then any extra numeric columns.

The index, `time`, is unique, ascending and without a zone: the exchange's date for daily bars,
UTC for intraday bars whose zone is known. Prices are finite and positive. A series of closes
has open = high = low = close. Unknown volume is NaN.
"""


@dataclass(frozen=True)
class Note:
    """Something the user should know, shown in the terminal and in the report."""

    subject: str
    """The symbol, forecaster or strategy it is about."""
    text: str


@dataclass(frozen=True)
class Market:
    bars: Bars
    """The symbols that are forecast and traded."""
    bars_per_year: float
    """It annualises scores; having seen every bar, it may shape no order."""
    benchmark: Bars = field(default_factory=dict)
    """At most one series, compared with but never traded."""
    notes: tuple[Note, ...] = ()

    @cached_property
    def calendar(self) -> pd.DatetimeIndex:
        return union_calendar(self.bars)


def union_calendar(bars: Bars) -> pd.DatetimeIndex:
    """Every time at which some symbol has a bar."""
    times = np.concatenate([frame.index.to_numpy() for frame in bars.values()])
    return pd.DatetimeIndex(np.unique(times), name="time")
