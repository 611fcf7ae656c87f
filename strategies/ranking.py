"""Comparing the symbols' forecasts with one another. Each table has a row a decision and a column
a symbol, and NaN is left out."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from foretest.core.arrays import Flags, Floats, Rows, as_slice
from foretest.core.kinds import DECIMALS


def cross_sections(by_symbol: Floats, rows: Rows, members: Rows) -> Floats:
    """Out of a table, symbol by row."""
    span = as_slice(rows)
    part = (
        by_symbol[members, span] if isinstance(span, slice) else by_symbol[members[:, None], rows]
    )
    return np.ascontiguousarray(part.T)


def counts(leans: Floats) -> Rows:
    """As a column."""
    return np.asarray(np.count_nonzero(leans == leans, axis=1, keepdims=True))


def standings(leans: Floats) -> Floats:
    """Each one's place among the others: -1 is last, 0 the median, and 1 first. It is 0 with no
    lean, or nobody to compare with."""
    count = counts(leans)
    above_median = pd.DataFrame(leans, copy=False).rank(axis=1).to_numpy() - (count + 1) / 2
    places: Floats = (2 * above_median / np.maximum(count - 1, 1)).round(DECIMALS)
    return np.nan_to_num(places)


def highest(leans: Floats, places: Rows, is_relative: bool) -> Flags:
    """In each row, those in the first so many places. Of equals, the leftmost come first.

    The place of a forecast that says nothing stays empty, so `naive` holds nothing. That is one of
    no change. A relative forecast says nothing if it ties for the other end.
    """
    ordered, count = np.sort(leans, axis=1), counts(leans)
    cut = _at(ordered, count - places)
    is_above, is_tied = leans > cut, leans == cut
    room = places - np.count_nonzero(is_above, axis=1, keepdims=True)
    is_placed = is_above | (is_tied & (is_tied.cumsum(axis=1) <= room))
    if not is_relative:
        return np.asarray(is_placed & (leans != 0))
    lowest = ordered[:, :1]
    return np.asarray(is_placed & ~((leans == lowest) & (lowest == _at(ordered, 1)) & (count > 1)))


class Buckets(NamedTuple):
    top: Flags
    bottom: Flags


def buckets(leans: Floats, share: float) -> Buckets:
    """Cut where `pandas.qcut` cuts. Ties stay together, and if all tie, both are empty."""
    ordered, count = np.sort(leans, axis=1), counts(leans)
    cut = (share * (count - 1)).round(DECIMALS)
    has_order = ordered[:, :1] < _at(ordered, count - 1)
    top = has_order & (leans >= _at(ordered, count - np.maximum(np.ceil(cut), 1)))
    bottom = has_order & (leans <= _at(ordered, np.floor(cut)))
    return Buckets(_without(top, bottom), _without(bottom, top))


def _without(bucket: Flags, other: Flags) -> Flags:
    """A tie that reaches into both is in neither, unless one of them has nothing else."""
    own = bucket & ~other
    return np.asarray(own | (bucket & ~own.any(axis=1, keepdims=True)))


def kept(is_picked: Flags, may_stay: Flags, was_held: Flags) -> Flags:
    """Those that are picked, and those that have been allowed to stay ever since they were.
    `was_held` is of the decision before the first."""
    turn = np.arange(1, len(is_picked) + 1, dtype=np.int32)[:, None]
    last_in = np.maximum.accumulate(np.where(is_picked, turn, was_held - np.int32(1)))
    last_out = np.maximum.accumulate(np.where(is_picked | may_stay, np.int32(-1), turn))
    return np.asarray(last_in > last_out)


def _at(ordered: Floats, places: Floats | Rows | int) -> Floats:
    """From each row, as a column."""
    inside = np.minimum(np.maximum(places, 0), ordered.shape[1] - 1).astype(np.intp)
    return np.asarray(ordered[np.arange(len(ordered))[:, None], inside])
