"""When it becomes plain that a symbol has stopped trading."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats, Rows
from foretest.core.market.facts import Fact, Flaw
from foretest.core.market.panel import Panel

PATIENCE = 3
"""A silence is unusual once it has lasted so many times the symbol's longest gap."""
RECENT_GAPS = 250
LONGEST_HOLIDAY = 14
"""In days. Taiwan's market can be silent for 13 over the Lunar New Year."""


class Silence(NamedTuple):
    """From the row `start` until the row `stop`, the symbol counts as delisted."""

    symbol: int
    last_trade: int
    start: int
    """It rests on earlier bars only."""
    stop: int


def silences(panel: Panel) -> list[Silence]:
    all_rows = [_traded_rows(panel, symbol) for symbol in panel.symbols]
    size, found = len(panel.calendar), []
    if all(len(rows) == size for rows in all_rows):
        return []
    days = (panel.calendar.to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    dates = _trading_dates(all_rows, days)
    for symbol, rows in enumerate(all_rows):
        next_rows = np.append(rows, size)[1:]
        if len(bars := np.flatnonzero(next_rows - rows > PATIENCE)):
            starts = _plainly_ended(rows, bars, days, dates)
            spans = np.c_[rows[bars], starts, next_rows[bars]][starts < next_rows[bars]]
            found += [Silence(symbol, *span) for span in spans.tolist()]
    return found


def endings(panel: Panel) -> dict[str, Silence]:
    """The silence of each symbol that is still delisted when the data ends."""
    final = (each for each in silences(panel) if each.stop == len(panel.calendar))
    return {panel.symbols[each.symbol]: each for each in final}


def _traded_rows(panel: Panel, symbol: str) -> Rows:
    """Vendors pad a dead symbol with its last close. Without volumes, no flaw says so."""
    rows, close = panel.calendar_rows(symbol), panel.values(symbol, "close")
    repeats = np.flatnonzero(close[1:] == close[:-1]) + 1
    if not len(repeats):
        return rows
    high, low, volume = (panel.values(symbol, name) for name in ("high", "low", "volume"))
    is_copy = (high[repeats] == high[repeats - 1]) & (low[repeats] == low[repeats - 1])
    is_idle = (is_copy | (high[repeats] == low[repeats])) & ~(volume[repeats] > 0)
    has_moved = repeats > np.arange(1, len(repeats) + 1)
    is_halt = panel.fact(symbol, Fact.FLAWS)[repeats].astype(np.int64) & Flaw.NO_TRADE != 0
    return np.delete(rows, repeats[is_halt | (is_idle & has_moved)])


def _trading_dates(all_rows: list[Rows], days: Floats) -> Rows:
    """For each row, on how many dates anything has traded so far."""
    date = np.zeros(len(days)) - np.inf
    for rows in all_rows:
        date[rows] = days[rows]
    date = np.floor(np.maximum.accumulate(date))
    return np.cumsum(np.r_[True, date[1:] > date[:-1]], dtype=np.intp)


def _plainly_ended(rows: Rows, bars: Rows, days: Floats, dates: Rows) -> Rows:
    """For each of those bars, the row by which it would be taken for the symbol's last.

    Others must have traded on a few days since, or the whole market may have been closed.
    """
    own = days[rows]
    gaps = pd.Series(np.diff(own, prepend=own[0])).rolling(RECENT_GAPS, min_periods=1).max()
    wait = np.maximum(PATIENCE * gaps.to_numpy()[bars], LONGEST_HOLIDAY)
    missed_enough = dates.searchsorted(dates[rows[bars]] + PATIENCE)
    return np.asarray(np.maximum(days.searchsorted(own[bars] + wait, "right"), missed_enough))
