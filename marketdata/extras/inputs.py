"""Makes each input a column of every symbol's bars, as it was known when each bar closed."""

import re
from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from foretest.core.arrays import Floats, Microseconds
from foretest.core.errors import DataError, Note, suggest
from foretest.core.market.calendar import format_time
from foretest.core.market.facts import FACTS
from foretest.core.market.panel import BAR_COLUMNS, Bars
from foretest.marketdata.actions.columns import tells_of_actions
from foretest.marketdata.extras.closing import CLOSING_COLUMNS, INSTANT, Closes
from foretest.marketdata.extras.lists import some_of
from foretest.marketdata.extras.series import EVERYONE, Series, read_series
from foretest.marketdata.extras.settings import InputSettings, duration
from foretest.marketdata.resampling import spoken
from foretest.marketdata.settings import DataSettings, bar_length
from foretest.tables.columns import is_unnamed
from foretest.tables.vocabulary import plain_name, role_of
from foretest.tables.zones import DAY

WEEKEND = 3 * DAY
"""A series whose usual gap is no longer than this is daily."""
SLOW_GAPS = 6
"""So many longer gaps in a row are no holidays."""
OVERDUE_GAPS = 5
"""A series that has been silent for so many of its usual gaps, and a week, has ended."""

Columns = dict[str, Floats]
"""One column, by symbol."""


def input_columns(
    bars: Bars, closes: Mapping[str, Closes], settings: DataSettings, notes: list[Note]
) -> dict[str, Columns]:
    """By name. One that stands for a column of the bars themselves is taken out of them."""
    found: dict[str, Columns] = {}
    for name, own in settings.inputs.items():
        try:
            new = (
                _joined(name, own, closes, settings, notes)
                if own.files
                else {name: _taken(bars, own.column[0])}
            )
            for column in new:
                _check_name(column, [*found, *{name for each in bars.values() for name in each}])
        except DataError as error:
            raise DataError(f"data.inputs.{name}: {error}") from None
        found |= new
    return found


def _taken(bars: Bars, column: str) -> Columns:
    extras = {name for each in bars.values() for name in each}
    extras -= {*BAR_COLUMNS, *FACTS, *CLOSING_COLUMNS}
    if (own := plain_name(column)) not in extras:
        raise DataError(f'The bars have no column "{column}". {suggest(own, sorted(extras))}')
    return {
        symbol: each.pop(own).to_numpy() if own in each else np.full(len(each), np.nan)
        for symbol, each in bars.items()
    }


def _check_name(name: str, taken: Collection[str]) -> None:
    """It must read back from a run's saved bars as a column of its own."""
    plain, role = plain_name(name), role_of(name)
    if plain in map(plain_name, taken):
        raise DataError(f'The bars already have a column "{plain}". Give the input another name.')
    is_key = role in ("time", "symbol") or role.startswith("adj_") or is_unnamed(plain)
    if is_key or tells_of_actions(plain) or plain in ("returns", *FACTS):
        raise DataError(
            f'"{name}" means something else in a table of bars. Choose another name, such as '
            f"my_{plain}."
        )


def _joined(
    name: str,
    own: InputSettings,
    closes: Mapping[str, Closes],
    settings: DataSettings,
    notes: list[Note],
) -> dict[str, Columns]:
    found = {}
    names = {each: settings.last_name(each) for each in (*closes, *(settings.renamed or ()))}
    symbols = {each: symbol for each, symbol in names.items() if symbol in closes}
    for column, by_owner in read_series(name, own, symbols, notes).items():
        _check_lag(by_owner.values(), own, _bar_length(closes, settings))
        values = {
            symbol: _as_of(by_owner.get(symbol, by_owner.get(EVERYONE)), each, own)
            for symbol, each in closes.items()
        }
        if all(np.isnan(each).all() for each in values.values()):
            notes.append(Note(column, "Left out, as none of its values is known at any bar."))
            continue
        found[column] = values
        notes += [Note(column, text) for text in _remarks(by_owner, values, closes, own)]
    if not found:
        raise DataError("None of its values is known at any bar. Check its dates and its lag.")
    return found


def _bar_length(closes: Mapping[str, Closes], settings: DataSettings) -> int:
    if settings.resample:
        return _ticks(bar_length(settings.resample))
    return min(each.length or DAY for each in closes.values())


def _ticks(length: timedelta) -> int:
    return length // timedelta(microseconds=1)


def _usual_gap(times: np.ndarray) -> int:
    """Or 0, of a single value."""
    gaps: Microseconds = np.diff(np.unique(times)).view(np.int64)
    return int(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else 0


def _slowest_gap(times: np.ndarray) -> int:
    """A series that is daily now may once have been monthly."""
    gaps: Microseconds = np.diff(np.unique(times)).view(np.int64)
    if len(gaps) < SLOW_GAPS:
        return _usual_gap(times)
    kept_up = int(sliding_window_view(gaps, SLOW_GAPS).min(axis=1).max())
    return max(_usual_gap(times), kept_up if kept_up > WEEKEND else 0)


def _check_lag(series: Collection[Series], own: InputSettings, bar: int) -> None:
    """A slow series is stamped with its period, and published some time after that is over."""
    dated = all(each.is_dated for each in series)
    if own.lag and dated and re.fullmatch(r"\d+ ?m ?", own.lag):
        raise DataError(f'A lag of "{own.lag}" is minutes. Write months as days, such as 31d.')
    if own.lag or own.released or not series:
        return
    gap = max(_slowest_gap(each.wall) for each in series)
    if 0 < gap <= (WEEKEND if bar >= DAY else bar):
        return
    if DAY <= gap <= WEEKEND:
        example = "lag: 1d for a daily close, which no bar of its own day may see"
    else:
        example = "lag: 45d for a month's figure that is dated the 1st and published mid next month"
    raise DataError(
        f"{f'Its values come every {spoken(gap)}' if gap else 'It has a single value'}, so say how "
        f"long after its time stamp each was known: {{files: ..., {example}}}. "
        "If the stamps are the moments of publication, write lag: 0."
    )


def _as_of(series: Series | None, closes: Closes, own: InputSettings) -> Floats:
    if series is None:
        return np.full(len(closes.local), np.nan)
    stamps, moments = _on_one_clock(series, closes)
    lag = _lag(series, closes, own)
    known = np.maximum.accumulate(stamps) + lag  # local time runs back when the clocks do
    if series.is_dated and not lag % DAY:
        known += INSTANT
        if lag and (series.utc is None or closes.utc is None):
            moments = closes.soonest
    rows = known.searchsorted(moments, side="right") - 1
    held = rows >= 0
    if own.expires:
        held &= moments - known[rows] <= _ticks(duration(own.expires))
    return np.where(held, series.values[rows], np.nan)


def _lag(series: Series, closes: Closes, own: InputSettings) -> int:
    if own.lag:
        return _ticks(duration(own.lag))
    if series.is_dated:
        return DAY
    if own.released:
        return 0
    # The stamp may be the start of a bar. Only the first rows tell its length: later ones must
    # change nothing.
    return max(closes.length, min(_usual_gap(series.wall[:20]), DAY))


def _on_one_clock(series: Series, closes: Closes) -> tuple[Microseconds, Microseconds]:
    """The series' stamps, and the bars' closes."""
    if series.utc is not None and closes.utc is not None:
        return series.utc.view(np.int64), closes.utc
    if closes.length and not series.is_dated:
        if closes.utc is not None:
            raise DataError("The bars' times have a zone, but its own do not. Set its timezone.")
        if series.utc is not None:
            raise DataError("Its times have a zone, but the bars' do not. Set data.timezone.")
    return series.wall.view(np.int64), closes.local


def _remarks(
    by_owner: Mapping[str, Series],
    values: Columns,
    closes: Mapping[str, Closes],
    own: InputSettings,
) -> Iterator[str]:
    if lacking := [symbol for symbol, each in values.items() if np.isnan(each).all()]:
        yield f"No value for {len(lacking):,} of {len(values):,} symbols: {some_of(lacking)}."
    has_hours = any(each.length for each in closes.values())
    is_dated = all(each.is_dated for each in by_owner.values())
    if own.lag and not duration(own.lag) and has_hours and is_dated:
        yield (
            "With a lag of 0, each value is seen from the start of its date. If it is that day's "
            "close, this is look-ahead: set lag: 1d."
        )
    ended = {
        symbol: series.wall[-1]
        for symbol, each in closes.items()
        if (series := by_owner.get(symbol, by_owner.get(EVERYONE)))
        and _has_ended(series, each, own)
    }
    if ended and not own.expires:
        whose = "" if EVERYONE in by_owner else f" for {some_of(list(ended))}"
        yield (
            f"Its values stop{whose} by {format_time(pd.Timestamp(max(ended.values())))}, and the "
            "last one stands for all later bars. Extend it, or set its expires."
        )


def _has_ended(series: Series, closes: Closes, own: InputSettings) -> bool:
    gap = _usual_gap(series.wall[-20:])
    silence = closes.local[-1] - series.wall.view(np.int64)[-1] - _lag(series, closes, own)
    return bool(gap and silence > OVERDUE_GAPS * gap + 7 * DAY)
