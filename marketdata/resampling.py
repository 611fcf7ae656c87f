"""Joins short bars into long ones. A long bar is stamped at its start, and holds no later trade."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.calendar import format_time, is_intraday
from foretest.core.errors import DataError
from foretest.core.forecast import Floats
from foretest.core.market import Note
from foretest.core.tables.vocabulary import adds_up, is_weighted_price
from foretest.marketdata.cleaning import OFFSET
from foretest.marketdata.settings import DataSettings, bar_length

Ticks = NDArray[np.int64]
Starts = NDArray[np.intp]

DAY = 86_400 * 10**6
A_MONDAY = 4 * DAY


def resample(
    symbol: str, bars: pd.DataFrame, settings: DataSettings, notes: list[Note]
) -> pd.DataFrame:
    """Days and weeks are the exchange's. Shorter bars share one grid, in UTC if the zone is known."""
    assert settings.resample
    length = int(bar_length(settings.resample).total_seconds()) * 10**6
    ticks = bars.index.asi8
    step = _step(symbol, bars.index, length, settings.resample)
    offsets = bars[OFFSET].to_numpy().view(np.int64) if OFFSET in bars and length >= DAY else 0
    # A short bar goes where it ends, so one that straddles a boundary brings no trade forward.
    closed = settings.stamped_at == "close" and is_intraday(bars.index)
    ends = ticks + offsets + ((0 if closed else step) - 1 - A_MONDAY)
    periods = np.maximum.accumulate(ends // length)
    starts = np.r_[0, np.flatnonzero(periods[1:] != periods[:-1]) + 1]
    volume = bars["volume"].to_numpy()
    long_bars = pd.DataFrame(
        {
            name: _joined(name, values.to_numpy(), starts, volume)
            for name, values in bars.items()
            if name != OFFSET
        },
        pd.DatetimeIndex((periods[starts] * length + A_MONDAY).view("M8[us]"), name="time"),
    )
    reach = ends[_lasts(starts, len(ends))] % length
    if len(reach) > 1 and reach[-1] < np.median(reach[-6:-1]):
        ahead = pd.Timedelta(int(np.ravel(offsets)[-1]), "us")
        return _with_short_last_bar(symbol, long_bars, pd.Timedelta(length, "us") - ahead, notes)
    return long_bars


def _step(symbol: str, times: pd.DatetimeIndex, length: int, spelled: str) -> int:
    """The length of the short bars."""
    unit = 1 if is_intraday(times) else DAY
    step = int(np.diff(times.asi8).min()) if len(times) > 1 else unit
    if step > length:
        raise DataError(
            f"data.resample: the bars of {symbol} are {pd.Timedelta(step, 'us')} apart, so they "
            f"cannot make bars of {spelled}. Remove it, or give shorter bars."
        )
    return step if unit == 1 else DAY


def _with_short_last_bar(
    symbol: str, bars: pd.DataFrame, until_end: pd.Timedelta, notes: list[Note]
) -> pd.DataFrame:
    last = format_time(bars.index[-1])
    if bars.index[-1] + until_end > datetime.now(UTC).replace(tzinfo=None):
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
