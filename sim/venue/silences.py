"""When it becomes plain that a symbol's bars have ended."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats, Rows

PATIENCE = 3
"""A silence is unusual once it has lasted so many times the symbol's longest gap."""
RECENT_GAPS = 250
LONGEST_HOLIDAY = 14
"""In days. Taiwan's market can be silent for 13 over the Lunar New Year."""


def silences(all_rows: Sequence[Rows], days: Floats, first: int) -> Iterator[tuple[int, int, int]]:
    """Each is a symbol and the rows on which it counts as delisted, as a range. Its start rests
    on earlier bars only. `all_rows` holds the rows of each symbol's bars."""
    dates = np.cumsum(np.diff(np.floor(days), prepend=0) > 0, dtype=np.intp)
    for symbol, rows in enumerate(all_rows):
        next_rows = np.append(rows, len(days))[1:]
        if len(bars := np.flatnonzero(next_rows - rows > PATIENCE)):
            starts = np.maximum(_plainly_ended(rows, bars, days, dates), first)
            spans = zip(starts.tolist(), next_rows[bars].tolist(), strict=True)
            yield from ((symbol, start, end) for start, end in spans if start < end)


def _plainly_ended(rows: Rows, bars: Rows, days: Floats, dates: Rows) -> Rows:
    """For each of those bars, the row by which it would be taken for the symbol's last.

    Others must have traded on a few days since, or the whole market may have been closed.
    """
    own = days[rows]
    gaps = pd.Series(np.diff(own, prepend=own[0])).rolling(RECENT_GAPS, min_periods=1).max()
    wait = np.maximum(PATIENCE * gaps.to_numpy()[bars], LONGEST_HOLIDAY)
    missed_enough = dates.searchsorted(dates[rows[bars]] + PATIENCE)
    return np.asarray(np.maximum(days.searchsorted(own[bars] + wait, "right"), missed_enough))
