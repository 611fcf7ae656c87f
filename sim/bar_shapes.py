"""Which parts of a bar can be traded on, judged from that bar and the ones before it.

Where a vendor gives no open, or no high and low, other prices stand in. Trading on those would
fill at prices that never were, or before the signal.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Flags = NDArray[np.bool_]

RECENT_BARS = 20
FEWEST_CHANCES = 5


def has_open(bars: pd.DataFrame) -> Flags:
    """If not, the bar trades at its close alone, and its range lay before that."""
    ranges = (bars["high"] > bars["low"]).to_numpy()
    has_body = (bars["open"] != bars["close"]).to_numpy()
    return np.logical_or.accumulate(ranges) & ~_never_shows(has_body, chances=ranges)


def has_range(bars: pd.DataFrame) -> Flags:
    """If not, nothing is known of the prices between its open and its close."""
    opening, high, low, close = (bars[name].to_numpy() for name in ("open", "high", "low", "close"))
    has_wick = (high > np.maximum(opening, close)) | (low < np.minimum(opening, close))
    return ~_never_shows(has_wick, chances=opening != close)


def _never_shows(sign: Flags, chances: Flags) -> Flags:
    absent: Flags = (_recent(sign) == 0) & (_recent(chances) >= FEWEST_CHANCES)
    return absent


def _recent(flags: Flags) -> NDArray[np.int64]:
    totals = np.cumsum(np.r_[np.zeros(RECENT_BARS, np.int64), flags])
    counts: NDArray[np.int64] = totals[RECENT_BARS:] - totals[:-RECENT_BARS]
    return counts
