"""Which of a symbol's prices may be wrong, judged with the bars on both sides of them.

The loader may read only earlier bars, and so cannot tell a bad tick from a crash. A verdict can.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from foretest.core.arrays import Flags, Floats, Rows
from foretest.core.market.calendar import is_intraday, trades_every_day
from foretest.core.market.panel import Panel

NEAR = 20
"""Bars on each side, which show what is usual."""
JUMP = 7
"""Times the median move. That is about five standard deviations."""
UNDONE_WITHIN = 5
SMALLEST_SPLIT = 0.15
"""As a log ratio: 6 for 5, less a day's move."""
NEWS = 3
"""Times the usual volume. A split of 3 for 2 brings half of that."""
HUGE = 0.25
"""A jump this large that is undone is in doubt whatever its volume, which may be wrong too."""
STALE_WINDOW = 100
BY_CHANCE, BY_CHANCE_IN_SESSION = 0.15, 0.9
"""The most opens that equal the last close after a night, and where trading has not paused."""
OFTEN = 0.1


class Suspects(NamedTuple):
    """Each has a value a bar."""

    jumps: Floats
    """The part of its change in price that a holder may never have had."""
    opens: Flags
    """Whether an order may have had to wait for its close."""


def bad_prices(panel: Panel, symbol: str) -> Suspects:
    """Prices that jump and come back, and jumps that may be splits."""
    opening, close = panel.values(symbol, "open"), panel.values(symbol, "close")
    last, stray, stray_open = _last(close), *np.zeros((2, len(close)), bool)
    moves, gaps = np.log(close / last), np.log(opening / last)
    volume = panel.values(symbol, "volume")

    rows = _jumps_among(moves, moves)
    rows = rows[~_is_news(volume, rows) | (np.abs(moves[rows]) > HUGE)]
    for bars in range(1, UNDONE_WITHIN + 1):
        for others in (rows - bars, rows + bars):
            undone = _undoes(moves.take(others, mode="clip"), moves[rows])
            for first in np.minimum(rows, others)[undone].tolist():
                stray[max(first, 0) : first + bars + 1] = True

    rows = _jumps_among(gaps, moves)
    stray_open[rows] = _undoes(moves[rows] - gaps[rows], gaps[rows])
    rows = rows[~stray_open[rows] & (np.abs(gaps[rows]) > SMALLEST_SPLIT)]
    splits = rows[~_is_news(volume, rows)]

    jumps = np.zeros(len(close))
    jumps[splits] = opening[splits] - last[splits]
    jumps[stray] = close[stray] - last[stray]
    return Suspects(jumps, stray | stray_open)


def stale_opens(panel: Panel, symbol: str) -> Suspects:
    """Opens that repeat the last close too often, in a market that does not open where it closed.

    That shows in the gaps of its other bars. Where none is left, it shows in the ranges: a price
    that really starts from the open nearly always goes to both sides of it.
    """
    opening, high, low, close = (panel.values(symbol, n) for n in ("open", "high", "low", "close"))
    gaps, moves = np.abs(opening / _last(close) - 1), np.abs(close / _last(close) - 1)
    has_moved = opening != close
    repeats = has_moved & (gaps <= 1e-3 * moves)  # an adjustment leaves rounding errors
    stale = np.zeros(len(close), bool)
    if np.count_nonzero(repeats) > BY_CHANCE * STALE_WINDOW:
        never_rests = is_intraday(panel.times(symbol)) or trades_every_day(panel.stamps(symbol))
        share = pd.Series(np.where(has_moved, repeats, np.nan))
        share = share.rolling(STALE_WINDOW, min_periods=NEAR, center=True).mean().to_numpy()
        stale = repeats & (share > (BY_CHANCE_IN_SESSION if never_rests else BY_CHANCE))
    if stale.any():
        others = has_moved & ~repeats
        has_gaps = others.mean() > OFTEN and np.median(gaps[others] / moves.mean()) > OFTEN
        stale &= has_gaps or ((opening == high) | (opening == low))[stale].mean() > OFTEN
    return Suspects(np.zeros(len(close)), stale)


def roll_gaps(panel: Panel, symbol: str) -> Suspects:
    """Yahoo's futures pass from one contract to the next, and do not say between which bars."""
    opening, close = panel.values(symbol, "open"), panel.values(symbol, "close")
    gaps = opening - _last(close) if symbol.endswith("=F") else np.zeros(len(close))
    return Suspects(gaps, np.zeros(len(close), bool))


def _last(close: Floats) -> Floats:
    return np.concatenate((close[:1], close[:-1]))


def _is_news(volume: Floats, rows: Rows) -> Flags:
    usual = _usual(volume, rows)
    return np.asarray((volume[rows] > NEWS * usual) & (usual > 0))


def _undoes(back: Floats, away: Floats) -> Flags:
    return np.asarray(np.abs(away + back) < np.abs(away) / 2)


def _jumps_among(changes: Floats, moves: Floats) -> Rows:
    """Those far beyond the moves around them. Bars that stood still say nothing of what is usual."""
    moved = np.flatnonzero(moves)
    if len(moved) < NEAR:
        return moved[:0]
    sizes = np.abs(moves[moved])
    rows = np.flatnonzero(np.abs(changes) > JUMP / 2 * np.median(sizes))
    return rows[np.abs(changes[rows]) > JUMP * _usual(sizes, moved.searchsorted(rows))]


def _usual(values: Floats, rows: Rows) -> Floats:
    """The median around each row."""
    width = min(2 * NEAR + 1, len(values))
    near = np.clip(rows - NEAR, 0, len(values) - width)[:, None] + np.arange(width)
    return np.sort(values[near], axis=1)[:, width // 2]
