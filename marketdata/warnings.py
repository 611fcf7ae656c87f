"""What is possible but suspicious in finished bars. Nothing here changes them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats
from foretest.core.errors import Note
from foretest.core.market.calendar import format_bar, is_intraday
from foretest.tables.table import Mask
from foretest.tables.zones import Times

STALE_WINDOW = 100


def warnings_about(symbol: str, bars: pd.DataFrame) -> list[Note]:
    if len(bars) < 2:
        return []
    times = bars.index.to_numpy()
    opening, close = bars["open"].to_numpy(), bars["close"].to_numpy()
    texts = (*_holes(bars.index), *_stale_opens(times, opening, close))
    return [Note(symbol, text) for text in texts]


def _holes(index: pd.DatetimeIndex) -> Iterator[str]:
    times = index.to_numpy()
    holes = _intraday_holes(times) if is_intraday(index) else _missing_days(times)
    if count := np.count_nonzero(holes):
        row = np.flatnonzero(holes)[np.diff(times)[holes].argmax()]
        others = f", the longest of {count:,} holes" if count > 1 else ""
        yield f"No bars between {format_bar(index, row)} and {format_bar(index, row + 1)}{others}."


def _missing_days(times: Times) -> Mask:
    """Twice the usual gap. Where the market rests at weekends, holidays make up to six days."""
    gaps = np.diff(times) / np.timedelta64(1, "D")
    usual = np.partition(gaps, rank := int(0.9 * (len(gaps) - 1)))[rank]
    rests = usual > 1 or len(set(times[:30].astype("M8[D]").view(np.int64) % 7)) <= 5
    holes: Mask = gaps > max(1.9 * usual, 6 * rests)
    return holes


def _intraday_holes(times: Times) -> Mask:
    """Long gaps after which trading resumes at an unusual hour, and missing days."""
    gaps, days = np.diff(times).view(np.int64), times.astype("M8[D]").astype("M8[us]")
    new_day = np.flatnonzero(days[1:] != days[:-1])
    long = np.flatnonzero(gaps > 5 * np.median(gaps))
    _, hour, counts = np.unique((times - days)[long + 1], return_inverse=True, return_counts=True)
    opens = (counts[hour] >= max(2, len(new_day) / 30)) | (
        (times - days)[long + 1] == (times - days)[0]
    )
    holes = np.zeros(len(gaps), bool)
    holes[long[~opens]] = True
    if len(new_day):
        holes[new_day] |= _missing_days(days[np.r_[0, new_day + 1]])
    return holes


def _stale_opens(times: Times, opening: Floats, close: Floats) -> Iterator[str]:
    stale = (opening[1:] == close[:-1]) & (opening[1:] != close[1:])
    window = min(STALE_WINDOW, len(stale))
    running = np.r_[0, np.cumsum(stale)]
    if window >= 10 and (mostly := running[window:] - running[:-window] > window / 2).any():
        first, last = mostly.argmax(), len(stale) - mostly[::-1].argmax()
        yield (
            f"The open repeats the last close in {stale[first:last].mean():.0%} of the bars from "
            f"{format_bar(times, first)} to {format_bar(times, last)}. Unless the market never "
            "closes, a fill at such an open gets the very price that its forecast was made from."
        )
