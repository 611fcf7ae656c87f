"""Which of a symbol's prices may be wrong, judged with the bars on both sides of them.

The loader may read only earlier bars, and so cannot tell a bad tick from a crash. A verdict can.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from foretest.core.arrays import Flags, Floats, Rows
from foretest.core.market.calendar import is_intraday, trades_every_day
from foretest.core.market.facts import Fact, Flaw
from foretest.core.market.panel import PRICE_COLUMNS, Panel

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
UNCHANGED = 1e-6
"""As a share of the price. An adjustment leaves rounding errors."""
SLOWEST_TO_NOTICE = 50
PLAIN_BOUNCE = 3
"""Standard errors."""


class Suspects(NamedTuple):
    """Each has a value a bar."""

    jumps: Floats
    """The part of its change in price that a holder may never have had."""
    opens: Flags
    """Whether an order may have had to wait for its close."""


def bad_prices(panel: Panel, symbol: str) -> Suspects | None:
    """Prices that jump and come back, and jumps that may be splits."""
    opening, close, volume = (panel.values(symbol, name) for name in ("open", "close", "volume"))
    last = _last(close)
    moves, gaps = np.log(close / last), np.log(opening / last)
    leaps, gapped = _jumps(moves, gaps)
    if not (len(leaps) or len(gapped)):
        return None
    is_huge = np.abs(moves[leaps]) > HUGE
    stray = _until_undone(moves, leaps[is_huge | ~_is_news(volume, leaps)])
    stray_open = np.zeros(len(close), bool)
    stray_open[gapped] = _undoes(moves[gapped] - gaps[gapped], gaps[gapped])
    splits = gapped[~stray_open[gapped] & (np.abs(gaps[gapped]) > SMALLEST_SPLIT)]
    splits = splits[~_is_news(volume, splits)]
    jumps = np.zeros(len(close))
    jumps[splits] = opening[splits] - last[splits]
    return Suspects(np.where(stray, close - last, jumps), stray | stray_open)


def stale_opens(panel: Panel, symbol: str) -> Suspects | None:
    """Opens that repeat the last close too often, in a market that does not open where it closed.

    That shows in the gaps of its other bars. Where none is left, it shows in the ranges: a price
    that really starts from the open nearly always goes to both sides of it.
    """
    opening, high, low, close = (panel.values(symbol, name) for name in PRICE_COLUMNS)
    last, has_moved = _last(close), opening != close
    gaps, moves = np.abs(opening - last), np.abs(close - last)
    repeats = has_moved & (gaps <= 1e-3 * moves)  # an adjustment leaves rounding errors
    if np.count_nonzero(repeats) <= BY_CHANCE * min(STALE_WINDOW, len(close)):
        return None
    others = has_moved & ~repeats
    has_gaps = others.mean() > OFTEN and gaps[others].sum() > OFTEN * moves[others].sum()
    if not (has_gaps or ((opening == high) | (opening == low))[repeats].mean() > OFTEN):
        return None
    never_rests = is_intraday(panel.times(symbol)) or trades_every_day(panel.stamps(symbol))
    chance = BY_CHANCE_IN_SESSION if never_rests else BY_CHANCE
    # Where the tick is coarse, a gap of none is about as common as one tick up, or one down.
    tick = np.quantile(gaps[others], 0.05) if others.any() else 0.0
    count, chances, smallest = (
        _count_around(each, STALE_WINDOW // 2)
        for each in (repeats, has_moved, others & (gaps < 1.5 * tick))
    )
    return Suspects(
        np.zeros(len(close)), repeats & (count > np.maximum(chance * chances, 1.5 * smallest))
    )


def stale_closes(panel: Panel, symbol: str) -> Suspects | None:
    """The gaps by which a price catches up, after bars in which it may not have traded."""
    if not (is_stale := stood_still(panel, symbol)).any():
        return None
    return _only_jumps(np.where(np.r_[False, is_stale[:-1]], _gaps(panel, symbol), 0.0))


def stood_still(panel: Panel, symbol: str) -> Flags:
    """The bars that only repeat the last close."""
    high, low, close = (panel.values(symbol, name) for name in ("high", "low", "close"))
    is_unchanged = np.abs(close[1:] / close[:-1] - 1) < UNCHANGED
    return np.asarray(np.r_[False, is_unchanged] & (high == low))


def bounce(panel: Panel, symbol: str) -> Suspects | None:
    """Where gaps tend to undo the bar before, the part of each that this bar's shape foretells.

    A close at the bid lies low in its bar, and the next trade is higher although nothing changed.
    """
    opening, high, low, close = (np.log(panel.values(symbol, name)) for name in PRICE_COLUMNS)
    gaps, body = opening[1:] - close[:-1], (close - opening)[:-1]
    if not (body @ gaps) < -PLAIN_BOUNCE * np.linalg.norm(body * gaps):
        return None
    shapes = np.c_[body, (close - (high + low) / 2)[:-1]]
    foretold = np.expm1(shapes @ np.linalg.lstsq(shapes, gaps)[0])
    return _only_jumps(np.r_[0.0, foretold * np.exp(close[:-1])])


def roll_gaps(panel: Panel, symbol: str) -> Suspects | None:
    """Yahoo's futures pass from one contract to the next, and do not say between which bars."""
    return _only_jumps(_gaps(panel, symbol)) if symbol.endswith("=F") else None


def late_ranges(panel: Panel, symbol: str) -> Suspects | None:
    """The moves that highs and lows gave away, in the bars that it took the loader to notice."""
    is_late = panel.fact(symbol, Fact.FLAWS).astype(np.int16) & int(Flaw.LATE_RANGE) != 0
    if not is_late.any():
        return None
    close, late = panel.values(symbol, "close"), np.flatnonzero(is_late)
    rows = np.arange(len(close))
    unnoticed = ~is_late & (late.searchsorted(rows + SLOWEST_TO_NOTICE) > late.searchsorted(rows))
    foretold = np.r_[False, unnoticed[:-1]]
    return Suspects(np.where(foretold, close - _last(close), 0.0), foretold)


def _only_jumps(jumps: Floats) -> Suspects:
    return Suspects(jumps, np.zeros(len(jumps), bool))


def _gaps(panel: Panel, symbol: str) -> Floats:
    return np.asarray(panel.values(symbol, "open") - _last(panel.values(symbol, "close")))


def _last(close: Floats) -> Floats:
    return np.concatenate((close[:1], close[:-1]))


def _is_news(volume: Floats, rows: Rows) -> Flags:
    usual = _usual(volume, rows)
    return np.asarray((volume[rows] > NEWS * usual) & (usual > 0))


def _undoes(back: Floats, away: Floats) -> Flags:
    return np.asarray(np.abs(away + back) < np.abs(away) / 2)


def _until_undone(moves: Floats, rows: Rows) -> Flags:
    """The bars from each of those moves to one that undoes it. Either may come first."""
    others = rows[:, None] + np.arange(-UNDONE_WITHIN, UNDONE_WITHIN + 1)
    others = others.clip(0, len(moves) - 1)
    between = np.zeros(len(moves), bool)
    for at, other in np.argwhere(_undoes(moves[others], moves[rows, None])).tolist():
        first, last = sorted((rows[at], others[at, other]))
        between[first : last + 1] = True
    return between


def _jumps(moves: Floats, gaps: Floats) -> Iterator[Rows]:
    """Of each, those far beyond the moves around them. Bars that stood still do not count."""
    moved = np.flatnonzero(moves)
    sizes = np.abs(moves[moved])
    # Most bars are ruled out at once, by the median of all.
    least = JUMP / 2 * np.partition(sizes, mid := len(sizes) // 2)[mid] if len(sizes) else np.inf
    for changes in (np.abs(moves), np.abs(gaps)):
        if len(rows := np.flatnonzero(changes > least)):
            rows = rows[changes[rows] > JUMP * _usual(sizes, moved.searchsorted(rows))]
        yield rows


def _count_around(flags: Flags, reach: int) -> Rows:
    counts = np.pad(np.r_[0, flags.cumsum()], reach, mode="edge")
    return np.asarray(counts[2 * reach + 1 :] - counts[: -2 * reach - 1])


def _usual(values: Floats, rows: Rows) -> Floats:
    """The median around each row."""
    width = min(2 * NEAR + 1, len(values))
    near = np.clip(rows - NEAR, 0, len(values) - width)[:, None] + np.arange(width)
    return np.sort(values[near], axis=1)[:, width // 2]
