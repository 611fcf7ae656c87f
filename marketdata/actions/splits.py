"""Which splits the prices still show, and which jumps may be splits that nobody stated."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats
from foretest.core.errors import Note
from foretest.core.market.calendar import format_bar
from foretest.core.market.facts import Fact
from foretest.marketdata.actions.evidence import (
    CLEAR,
    DoubtfulAction,
    Setting,
    before,
    noise_of,
    support,
)
from foretest.tables.table import Mask

SPLIT_BELOW, SPLIT_ABOVE = 0.6, 1.7
"""Of the last close. A bar that both opens and closes beyond these is likely a split."""
LARGE_JUMP = 1.3
"""From close to close, either way. A split of 3 for 2, or of 4 for 3, is beyond it."""
SMALL_SPLIT = 3 / 2
"""Real falls are as large, so a bar must look like this split in every other way too. The smaller
ones are rarer than the real falls that look like them."""
QUIET_DAYS = 20
STRAY_BARS = 5
"""A jump that is undone within so many bars was a bad price."""
PLAIN = 0.2
"""A log ratio beyond which a split stands out from ordinary days: 5 for 4, or more."""

_FRACTIONS = np.array([6 / 5, 5 / 4, 4 / 3, 7 / 5, 3 / 2, 8 / 5, 5 / 3, 7 / 4])
_USUAL = np.array([2, 2.5, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100, 200, 1000])


def holds(steps: Floats, ratios: Floats) -> Mask:
    """Where an adjusted close's steps include these splits."""
    held: Mask = np.abs(np.log(steps / ratios)) < np.abs(np.log(ratios)) / 2
    return held


def sort_splits(
    close: Floats, ratios: Floats, steps: Floats, usually_hidden: bool
) -> tuple[Floats, Floats]:
    """The stated splits that are visible in the close, and those that it is already adjusted for.

    A visible one is put on the bar, and the way up, that the prices show.
    """
    visible, hidden = np.ones(len(close)), np.ones(len(close))
    rows = np.flatnonzero(ratios[1:] != 1) + 1
    if not len(rows):
        return visible, hidden
    falls = np.log(before(close) / close)
    noise = noise_of(falls)
    fits = [_best_fit(falls, int(row), float(ratios[row])) for row in rows]
    rows, stated = np.array([row for row, _ in fits]), ratios[rows]
    fitted = np.array([ratio for _, ratio in fits])
    shown = support(falls[rows], noise, fitted, 1.0)
    plain = np.abs(np.log(stated)) > PLAIN
    # A small split is lost in the day's move, so it goes the way of the file's others.
    usually_shown = not usually_hidden and shown.sum() > -CLEAR
    seen = np.where(plain & (np.abs(shown) > 1), shown > 0, usually_shown)
    seen |= holds(steps[rows], fitted)
    np.multiply.at(visible, rows[seen], fitted[seen])
    np.multiply.at(hidden, rows[~seen], stated[~seen])
    return visible, hidden


def _best_fit(falls: Floats, row: int, ratio: float) -> tuple[int, float]:
    """Some files date a split a day or two off, and some give old shares for one new."""
    size = abs(np.log(ratio))
    if size > PLAIN:
        for near in (row, row + 1, row - 1, row + 2, row - 2):
            for way in (ratio, 1 / ratio):
                if 0 < near < len(falls) and abs(falls[near] - np.log(way)) < size / 4:
                    return near, way
    return row, ratio


def are_splits(steps: Floats) -> Mask:
    """Whether steps of an adjustment are too large, or too round, to be dividends."""
    splits: Mask = (steps > 1.9) | (steps < 0.85)
    rows = np.flatnonzero(steps > 1.19)
    splits[rows] |= (np.abs(steps[rows, None] / _FRACTIONS - 1) < 1e-3).any(axis=1)
    return splits


def splits_within(close: Floats, steps: Floats) -> Floats:
    """The splits that an adjusted close holds, in a file that lists none."""
    ratios = np.ones(len(close))
    for row in np.flatnonzero(are_splits(steps)):
        step = steps[row]
        if abs(np.log(close[row - 1] / close[row] / step)) < abs(np.log(step)) / 2:
            usual = _nearest_usual(step)
            ratios[row] = usual if abs(usual / step - 1) < 0.02 else step
    return ratios


def _nearest_usual(ratio: float) -> float:
    choices = np.r_[_USUAL, _FRACTIONS, 1 / _USUAL, 1 / _FRACTIONS]
    return float(choices[np.abs(np.log(choices / ratio)).argmin()])


def volume_shift(volume: Floats, row: int, bars: int) -> float:
    """The usual volume after a bar over that before it. NaN where volume tells nothing."""
    sides = [
        side[side > 0] for side in (volume[max(row - bars, 0) : row], volume[row + 1 :][:bars])
    ]
    if any(len(np.unique(side)) < 3 for side in sides):
        return np.nan
    return float(np.median(sides[1]) / np.median(sides[0]))


def suspects(
    symbol: str,
    bars: pd.DataFrame,
    days: pd.DatetimeIndex,
    stated: Floats,
    settled: Mask,
    notes: list[Note],
) -> Iterator[DoubtfulAction]:
    """`stated` is the file's word on what the bars still show: 1 for no split, or NaN for none."""
    opening, close = bars["open"].to_numpy(), bars["close"].to_numpy()
    moves = close / before(close)
    returned = 0
    for row in np.flatnonzero((moves < SPLIT_BELOW) | (moves > SPLIT_ABOVE)).tolist():
        if row <= returned or settled[row]:
            continue
        both = np.array([opening[row], close[row]]) / close[row - 1]
        whole_bar = both.max() < SPLIT_BELOW or both.min() > SPLIT_ABOVE
        if whole_bar and abs(abs(np.log(moves[row])) - np.log(100)) < 0.2:
            remark = "is a hundredfold, as between pence and pounds. This ratio undoes it."
            proposal = _spelled(100 if moves[row] < 1 else 0.01)
            remarks = (f"The move from {close[row - 1]:g} to {close[row]:g} {remark}",)
            if not _near(close[row] / opening[row - 1]):
                yield DoubtfulAction(Setting.SPLITS, symbol, days[row], proposal, remarks)
        elif (back := _near(close[row + 1 :][:STRAY_BARS] / close[row - 1])).any():
            returned = row + 1 + int(back.argmax())
            text = (
                f"The close of {close[row]:g} on {format_bar(days, row)} is no split, as the "
                f"price is back at {close[returned]:g} on {format_bar(days, returned)}. Returns "
                "include it, but no good verdict rests on it. If it is a bad price, remove its "
                "row, or leave it out with data.start or data.end."
            )
            notes.append(Note(symbol, text))
        # After a stray print at the close, the price only returns to where that bar opened.
        elif whole_bar and stated[row] != 1 and not _near(close[row] / opening[row - 1]):
            yield DoubtfulAction(
                Setting.SPLITS, symbol, days[row], *_weighed(bars, row, stated[row])
            )
    if Fact.FACTOR in bars:  # its splits have been taken out
        return
    is_near = np.abs(np.log(before(close) / opening / SMALL_SPLIT)) < 0.03
    for row in np.flatnonzero(is_near & (moves >= SPLIT_BELOW) & (moves < 1 / LARGE_JUMP)).tolist():
        if not settled[row] and np.isnan(stated[row]) and _is_no_news(bars, days, row):
            yield DoubtfulAction(
                Setting.SPLITS, symbol, days[row], *_weighed(bars, row, stated[row])
            )


def _is_no_news(bars: pd.DataFrame, days: pd.DatetimeIndex, row: int) -> bool:
    """Whether a gap begins a day, stands alone among quiet ones, and brings no burst of volume."""
    close, volume = bars["close"].to_numpy(), bars["volume"].to_numpy()
    firsts = np.flatnonzero(~days.normalize().duplicated())[1:]
    earlier, later = firsts[firsts < row][-QUIET_DAYS:], firsts[firsts > row][:STRAY_BARS]
    if row not in firsts or len(np.unique(volume[earlier])) < 3:
        return False
    moves = np.r_[np.diff(np.log(close[earlier])), np.diff(np.log(close[np.r_[row, later]]))]
    is_alone = np.abs(moves).max() < np.log(SMALL_SPLIT) / 4
    return bool(is_alone and 0 < volume[row] < 3 * np.median(volume[earlier]))


def note_on_jumps(symbol: str, bars: pd.DataFrame, is_real: Mask) -> Iterator[Note]:
    """`is_real` marks the bars on which the file or the user says that there was no split."""
    close = bars["close"].to_numpy()
    moves = np.log(close / before(close))
    rows = np.flatnonzero(np.abs(moves) > np.log(LARGE_JUMP))
    if not len(rows):
        return
    undone = (np.diff(rows) <= STRAY_BARS) & _near(np.exp(moves[rows[1:]] + moves[rows[:-1]]))
    unexplained = rows[~(is_real[rows] | np.r_[undone, False] | np.r_[False, undone])]
    row = rows[np.abs(moves[rows]).argmax()]
    others = f", the largest of {len(rows):,} large jumps" if len(rows) > 1 else ""
    text = f"The close jumps {np.expm1(moves[row]):+.0%} on {format_bar(bars.index, row)}{others}."
    if len(unexplained):
        doubted = unexplained[np.abs(moves[unexplained]).argmax()]
        which = "that" if doubted == row else f"the one on {format_bar(bars.index, doubted)}"
        text += f" If {which} is a split, adjust for it with data.splits."
    yield Note(symbol, text)


def _near(ratio: Floats) -> Mask:
    near: Mask = (ratio > 0.8) & (ratio < 1.25)
    return near


def _weighed(bars: pd.DataFrame, row: int, stated: float) -> tuple[str, tuple[str, ...]]:
    """The likeliest ratio, and the reasons."""
    last, bar, volume = bars["close"].iloc[row - 1], bars.iloc[row], bars["volume"].to_numpy()
    move = f"From {last:g} to an open of {bar['open']:g} and a close of {bar['close']:g}."
    if not np.isnan(stated):
        return _spelled(stated), (move, "For: the file states it. data.adjust: true applies it.")
    gap = last / bar["open"]
    ratio = _nearest_usual(gap)
    off, large = abs(np.log(gap / ratio)), max(gap, 1 / gap) > 3.8
    fits = off < (0.12 if large else 0.05)
    points = {f"the gap is {off:.0%} from a ratio of {_spelled(ratio)}": bool(fits)}
    if not np.isnan(shift := volume_shift(volume, row, 20)):
        follows = abs(np.log(shift / gap)) < abs(np.log(shift))
        points[f"the usual volume becomes {shift:.2g} times what it was"] = bool(follows)
    earlier = volume[max(row - 20, 0) : row]
    burst = volume[row] / np.median(earlier) / gap if (earlier > 0).all() else np.nan
    if news := burst > 5 and not large:
        points[f"{burst:.0f} times the usual money changed hands, as on news"] = False
    if bar["high"] > bar["low"]:
        spread = bar["high"] / bar["low"] - 1
        points[f"the bar's range is {spread:.0%}"] = bool(spread < 0.15)
    remarks = [move]
    for title, side in (("For", True), ("Against", False)):
        said = "; ".join(point for point, speaks in points.items() if speaks is side)
        remarks.append(f"{title}: {said or 'nothing'}.")
    if fits and not news:
        return _spelled(ratio), tuple(remarks)
    if large:
        return _spelled(round(gap) if gap > 1 else 1 / round(1 / gap)), tuple(remarks)
    other = f"Taken as a real move. For a spin-off or an odd split, write {gap:.4g}."
    return "1", (*remarks, other)


def _spelled(ratio: float) -> str:
    return f"{ratio:g}" if ratio >= 1 else f'"1:{1 / ratio:g}"'
