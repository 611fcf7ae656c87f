"""Joins short bars into long ones. A long bar is stamped at its start, and holds no later trade."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Floats, Microseconds
from foretest.core.errors import DataError, Note
from foretest.core.market.calendar import format_bar, format_time, is_intraday
from foretest.core.market.facts import Fact
from foretest.marketdata.cleaning import OFFSET, counted
from foretest.marketdata.flaws import of_long_bars
from foretest.marketdata.settings import DataSettings, bar_length
from foretest.tables.vocabulary import adds_up, is_weighted_price
from foretest.tables.zones import DAY, Times, session_shift

Starts = NDArray[np.intp]

A_MONDAY = 4 * DAY
FEWEST_CLOSES = 30
"""Fewer make no range to trade on: a stop would fill in the jump from one to the next."""


def resample(
    symbol: str, bars: pd.DataFrame, settings: DataSettings, notes: list[Note], summed: str = ""
) -> pd.DataFrame:
    """Days and weeks are the exchange's. Shorter bars share one grid: UTC's, if it is known.

    The column `summed` adds up, whatever its name suggests.
    """
    length, step, ends = _timing(symbol, bars, settings)
    if shift := _session_shift(bars, ends, length, step):
        ends += shift
        notes.append(Note(symbol, _dating_of_sessions(bars.index[0], ends[0])))
    # A short bar goes where it ends, so one that straddles a boundary brings no trade forward.
    periods = ends // length
    np.maximum.accumulate(periods, out=periods)  # local time runs back when the clocks do
    starts = np.r_[0, np.flatnonzero(periods[1:] != periods[:-1]) + 1]
    times = (periods[starts] * length + A_MONDAY).view("M8[us]")
    long_bars = join_bars(bars, starts, times, few=length < FEWEST_CLOSES * step)
    if summed in bars:
        long_bars[summed] = _sums(bars[summed].to_numpy(), starts)
    if (straddled := ends[starts] % length < step - 1).any():
        text = f"{counted(straddled, times, 'bar')} took in a short bar that opened earlier."
        notes.append(Note(symbol, text))
    reach = ends[_lasts(starts, len(ends))] % length
    if len(reach) > 1 and reach[-1] < np.median(reach[-6:-1]):
        ahead = int(_offsets(bars, length)[-1]) + shift
        over = pd.Timestamp(times[-1], tz="UTC") + pd.Timedelta(length - ahead, "us")
        return _with_short_last_bar(symbol, long_bars, over, notes)
    return long_bars


def _timing(
    symbol: str, bars: pd.DataFrame, settings: DataSettings
) -> tuple[int, int, Microseconds]:
    """The long bars' length, the short bars', and each one's last instant since a Monday."""
    assert settings.resample
    length = int(bar_length(settings.resample).total_seconds()) * 10**6
    step = _step(symbol, bars.index, length, settings.resample)
    closed = settings.stamped_at == "close" and is_intraday(bars.index)
    ends = bars.index.asi8 + _offsets(bars, length)
    ends += (0 if closed else step) - 1 - A_MONDAY
    return length, step, ends


def _session_shift(bars: pd.DataFrame, ends: Microseconds, length: int, step: int) -> int:
    if not step < DAY <= length:
        return 0
    offsets = bars[OFFSET].to_numpy() if OFFSET in bars else None
    return int(session_shift((ends + A_MONDAY).view("M8[us]"), offsets).astype(np.int64))


def _dating_of_sessions(first: pd.Timestamp, end: int) -> str:
    day = pd.Timestamp(end + A_MONDAY, unit="us").date()
    return (
        "The times are not on the exchange's clock, or its sessions run over midnight. Each "
        f"session was kept whole and dated by its trading day: {format_time(first)} is in {day}."
    )


def _offsets(bars: pd.DataFrame, length: int) -> Microseconds:
    local = OFFSET in bars and length >= DAY
    offsets: Microseconds = (
        bars[OFFSET].to_numpy().view(np.int64) if local else np.zeros(1, np.int64)
    )
    return offsets


def _step(symbol: str, times: pd.DatetimeIndex, length: int, spelled: str) -> int:
    """The length of the short bars."""
    gap = int(np.diff(times.asi8).min()) if len(times) > 1 else 1
    step = gap if is_intraday(times) or gap > 4 * DAY else DAY
    if step > length:
        raise DataError(
            f"data.resample: the bars of {symbol} are {spoken(step)} apart, so they cannot make "
            f"bars of {spelled}. Remove it, or give shorter bars."
        )
    return min(step, DAY)


def spoken(microseconds: int) -> str:
    units = {"day": DAY, "hour": DAY // 24, "minute": 60 * 10**6, "second": 10**6}
    unit = next((unit for unit, size in units.items() if microseconds >= size), "second")
    count = microseconds / units[unit]
    return f"{count:g} {unit}{'' if count == 1 else 's'}"


def join_bars(bars: pd.DataFrame, starts: Starts, times: Times, few: bool) -> pd.DataFrame:
    """A long bar from each start on. `few` says that each is made of too few to show a range."""
    volume = bars["volume"].to_numpy()
    columns = {
        name: _joined(name, values.to_numpy(), starts, volume)
        for name, values in bars.items()
        if name != OFFSET
    }
    # These count from a bar's own stamp.
    for fact, rows in ((Fact.OPENS, starts), (Fact.CLOSES, _lasts(starts, len(bars)))):
        if fact in bars:
            later = (bars.index.to_numpy()[rows] - times) / np.timedelta64(1, "s")
            columns[fact.value] = bars[fact].to_numpy()[rows] + later
    if few and (bars["high"] == bars["low"]).all():
        columns |= dict.fromkeys(("open", "high", "low"), columns["close"])
    long_bars = pd.DataFrame(columns, pd.DatetimeIndex(times, name="time"))
    return of_long_bars(bars, long_bars, starts, few)


def _with_short_last_bar(
    symbol: str, bars: pd.DataFrame, over: pd.Timestamp, notes: list[Note]
) -> pd.DataFrame:
    last = format_bar(bars.index, -1)
    if over > pd.Timestamp.now("UTC"):
        notes.append(Note(symbol, f"Dropped the bar of {last}, which is not over yet."))
        return bars.iloc[:-1]
    notes.append(Note(symbol, f"The data stops partway through the last bar, {last}."))
    return bars


def _lasts(starts: Starts, count: int) -> Starts:
    lasts: Starts = np.r_[starts[1:], count] - 1
    return lasts


def _joined(name: str, values: Floats, starts: Starts, volume: Floats) -> Floats:
    if name == "open":
        return values[starts]
    if name in ("high", "low"):
        return (np.maximum if name == "high" else np.minimum).reduceat(values, starts)
    if adds_up(name):
        return _sums(values, starts)
    last = _last_known(values, starts)
    if not is_weighted_price(name):
        return last
    traded = values * volume
    weight = _sums(np.where(np.isnan(traded), 0, volume), starts)
    mean: Floats = np.divide(_sums(traded, starts), weight, out=last, where=weight > 0)
    return mean


def _sums(values: Floats, starts: Starts) -> Floats:
    unknown = np.isnan(values)
    if not unknown.any():
        return np.add.reduceat(values, starts)
    sums = np.add.reduceat(np.where(unknown, 0, values), starts)
    return np.where(np.logical_and.reduceat(unknown, starts), np.nan, sums)


def _last_known(values: Floats, starts: Starts) -> Floats:
    """Within each long bar only: a gap stays a gap."""
    last = values[_lasts(starts, len(values))]
    if not np.isnan(last).any():
        return last
    rows = np.maximum.reduceat(np.where(np.isnan(values), -1, np.arange(len(values))), starts)
    return np.where(rows >= 0, values[rows], np.nan)
