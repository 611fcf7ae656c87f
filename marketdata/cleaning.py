"""From quotes to sound bars. Each repair reads only the bar itself, or earlier ones."""

import json
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Floats, frame_of
from foretest.core.errors import DataError, Note
from foretest.core.market.calendar import format_bar
from foretest.core.market.facts import Flaw
from foretest.marketdata.reading.quotes import Quotes
from foretest.marketdata.settings import DataSettings, bar_length
from foretest.tables.patterns import is_date, is_number
from foretest.tables.table import Mask
from foretest.tables.vocabulary import PRICES, VALUES
from foretest.tables.zones import Stamps, Times, comes_daily, on_one_clock, session_shift

OFFSET = "utc offset"
"""A column that intraday bars of a known zone carry until they are resampled."""
BLANKS = "blank prices"
"""A column of the `Flaw`s that only the file shows. Bars carry it until they are judged."""

ROUNDING = 1e-6
LARGEST_PRICE = 1e30
"""Some feeds write the largest number there is for a price that they lack."""


def clean(quotes: Quotes, settings: DataSettings, notes: list[Note]) -> pd.DataFrame:
    """Only rows from `start` to `end` are judged, so those settings can step round a bad one."""
    quotes = _in_span(_placed(quotes, settings, notes), settings)
    quotes = _with_possible_prices(quotes, settings)
    if settings.adjust and _lacks_adjustment(quotes):
        text = "The adjusted close is empty, so prices are as quoted, without dividends."
        notes.append(Note(quotes.symbol, text))
    quotes = _without_repeats(_in_order(_priced(quotes, notes), notes), settings, notes)
    columns = _whole_range(quotes, notes) | {"volume": _volume(quotes, notes)} | _blanks(quotes)
    for name, values in quotes.columns.items():
        if name not in columns:
            columns[name] = (
                np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values
            )
    zone = {} if quotes.offsets is None else {OFFSET: quotes.offsets}
    return frame_of(columns | zone, pd.DatetimeIndex(quotes.times, name="time"))


def counted(marked: Mask, times: Times, noun: str) -> str:
    """Such as "3 rows (the first on 2015-01-06)"."""
    rows = np.flatnonzero(marked)
    count, first = len(rows), format_bar(times, rows[times[rows].argmin()])
    return f"1 {noun} ({first})" if count == 1 else f"{count:,} {noun}s (the first on {first})"


def _placed(quotes: Quotes, settings: DataSettings, notes: list[Note]) -> Quotes:
    stamps = Stamps(quotes.times, quotes.offsets)
    times, offsets, guessed = on_one_clock(stamps, quotes.origin, quotes.lines, settings.keep_times)
    if guessed:
        text = (
            f"Daily bars are stamped with a time: {pd.Timestamp(stamps.wall[0])} was taken for "
            f"{times[0].astype('M8[D]')}. If that is not its date, set data.timezone."
        )
        notes.append(Note(quotes.symbol, text))
    return replace(quotes, times=times, offsets=offsets)


def _in_span(quotes: Quotes, settings: DataSettings) -> Quotes:
    """A date is the exchange's, and a time is on the bars' own clock."""
    if not (settings.start or settings.end):
        return quotes
    local = quotes.times if quotes.offsets is None else quotes.times + quotes.offsets
    if settings.resample and settings.stamped_at == "close" and not comes_daily(local):
        local = local - np.timedelta64(1, "us")
    whole_days = settings.resample and bar_length(settings.resample) >= timedelta(days=1)
    if whole_days and not comes_daily(local):
        local = local + session_shift(local, quotes.offsets)
    since, until = (
        quotes.times if isinstance(bound, datetime) else local
        for bound in (settings.start, settings.end)
    )
    first, last = map(np.datetime64, settings.span)
    return quotes.take((since >= first) & (until <= last))


def _with_possible_prices(quotes: Quotes, settings: DataSettings) -> Quotes:
    """An adjusted close goes below zero where a vendor subtracts dividends. It may go unused."""
    faults = {
        role: impossible
        for role in (*PRICES, "adj_close")
        if role in quotes.columns and (impossible := _impossible(quotes.columns[role])).any()
    }
    if not settings.adjust and faults.pop("adj_close", None) is not None:
        columns = {name: each for name, each in quotes.columns.items() if name != "adj_close"}
        quotes = replace(quotes, columns=columns)
    if not faults:
        return quotes
    role = min(faults, key=lambda role: (role == "adj_close", faults[role].argmax()))
    row = faults[role].argmax()
    price = quotes.columns[role][row]
    remedy = _way_round(quotes, np.logical_or.reduce([*faults.values()]))
    if role == "adj_close":
        remedy = f"Set data.adjust: false to use the prices as quoted, without dividends. {remedy}"
    if not settings.yahoo and role != "adj_close":
        remedy += " Correct it if it is a misprint, or export the prices adjusted by ratio."
    if price < 0 and role != "adj_close":
        remedy += " If it is a future, give its multiplier and margin under instruments."
    raise DataError(
        f"{quotes.place(row)}: the {role} of {quotes.symbol} on "
        f"{format_bar(quotes.times, row)} is {price:g}. "
        f"{'A negative price has no return' if price < 0 else 'That is no price'}. {remedy.strip()}"
    )


def _impossible(prices: Floats) -> Mask:
    least, most = np.fmin.reduce(prices, initial=1), np.fmax.reduce(prices, initial=1)
    if least >= 1 / LARGEST_PRICE and most <= LARGEST_PRICE:
        return np.zeros(len(prices), bool)
    impossible: Mask = (prices > LARGEST_PRICE) | ((prices < 1 / LARGEST_PRICE) & (prices != 0))
    return impossible


def _way_round(quotes: Quotes, bad: Mask) -> str:
    """The settings that leave out every bad row, with the one that keeps more rows first."""
    local = quotes.times if quotes.offsets is None else quotes.times + quotes.offsets
    days, priced = local.astype("M8[D]"), quotes.columns["close"] > 0
    before, after = days[priced & (days < days[bad].min())], days[priced & (days > days[bad].max())]
    ways = [(len(before), f"data.end: {before.max()}")] if len(before) else []
    ways += [(len(after), f"data.start: {after.min()}")] if len(after) else []
    either = ", or else ".join(way for _, way in sorted(ways, reverse=True))
    return either and f"To leave such rows out, set {either}."


def _lacks_adjustment(quotes: Quotes) -> bool:
    adjusted = quotes.columns.get("adj_close")
    if adjusted is None or (adjusted > 0).any():
        return False
    return bool((quotes.columns["close"] > 0).any())


def _priced(quotes: Quotes, notes: list[Note]) -> Quotes:
    # A zero says that the vendor has no such price, and a column of them that it never has.
    columns = {
        name: values
        for name, values in quotes.columns.items()
        if name not in ("open", "high", "low", "adj_close") or (values > 0).any()
    }
    for role in {"open", "high", "low"}.intersection(columns):
        if (blank := columns[role] == 0).any():
            columns[role] = np.where(blank, np.nan, columns[role])
    missing, zero = np.isnan(columns["close"]), columns["close"] == 0
    for dropped, kind in ((missing, "no price"), (zero, "a zero price")):
        if dropped.any():
            rows = counted(dropped, quotes.times, "row")
            notes.append(Note(quotes.symbol, f"Dropped {rows} with {kind}."))
    return replace(quotes, columns=columns).take(~(missing | zero))


def _in_order(quotes: Quotes, notes: list[Note]) -> Quotes:
    earlier, later = quotes.times[:-1], quotes.times[1:]
    if not (backward := later < earlier).any():
        return quotes
    if (forward := later > earlier).any():
        row = min(backward, forward, key=np.count_nonzero).argmax() + 1
        notes.append(Note(quotes.symbol, f"Sorted the rows: {quotes.place(row)} is out of order."))
    return quotes.take(np.argsort(quotes.times, kind="stable"))


def _without_repeats(quotes: Quotes, settings: DataSettings, notes: list[Note]) -> Quotes:
    repeats = np.r_[False, quotes.times[1:] == quotes.times[:-1]][: len(quotes.times)]
    if not repeats.any():
        return quotes
    rows, unlike = np.flatnonzero(repeats), []
    for name, values in quotes.columns.items():
        same = np.isclose(values[rows], values[rows - 1], rtol=1e-12, atol=0, equal_nan=True)
        if name in VALUES and not same.all():
            row = rows[same.argmin()]
            raise DataError(
                f"{quotes.place(row)}: {quotes.symbol} has two bars for "
                f"{format_bar(quotes.times, row)}, with {name} {values[row]:.10g} "
                f"here and {values[row - 1]:.10g} in {quotes.origin.unit} {quotes.lines[row - 1]}. "
                + _telling_apart(quotes, row, repeats, settings)
            )
        if not same.all():
            unlike.append(name)
    text = f"Merged {counted(repeats, quotes.times, 'duplicate row')} into the equal one before."
    if unlike:
        text += f" Where they differ in {', '.join(unlike)}, the first row's value was kept."
    notes.append(Note(quotes.symbol, text))
    return quotes.take(~repeats)


def _telling_apart(quotes: Quotes, row: int, repeats: Mask, settings: DataSettings) -> str:
    """What to do about that row and the one before, which have one time and different prices."""
    if settings.yahoo:
        return _way_round(quotes, repeats)
    if remarks := quotes.remarks:
        own = np.searchsorted(remarks.lines, quotes.lines)
        for at, name in enumerate(remarks.header.names):
            labels = remarks.labels(at)[own]
            kept = labels.value_counts().idxmax()
            times = quotes.times[labels == kept]
            remark = name and kept and not (is_number(kept) or is_date(kept))
            if remark and labels[row] != labels[row - 1] and (times[1:] != times[:-1]).all():
                name, kept = (each if each.isalpha() else json.dumps(each) for each in (name, kept))
                return (
                    f"To read one kind of row, set data.where: {{{name}: {kept}}}. If each is a "
                    f"symbol, set data.columns: {{symbol: {name}}}."
                )
    times = pd.DatetimeIndex(quotes.times[repeats])
    sunday_nights = (times.day_of_week == 6) & (times.hour < 4)
    if quotes.offsets is None and sunday_nights.all() and not comes_daily(quotes.times):
        return "If the clocks went back then, set data.timezone to the zone of these times."
    return "Remove one. If a column tells them apart, name it with data.columns: {symbol: NAME}."


def _whole_range(quotes: Quotes, notes: list[Note]) -> dict[str, Floats]:
    close = quotes.columns["close"]
    opening = quotes.columns.get("open", close)
    if "open" not in quotes.columns and len(close):
        notes.append(
            Note(quotes.symbol, "The data has no opens, so orders fill at the next close.")
        )
    elif len(close) and (lacking := {"high", "low"} - set(quotes.columns)):
        text = f"No column is named as the {' or '.join(sorted(lacking))}: open and close stand in."
        notes.append(Note(quotes.symbol, text))
    high, low = (quotes.columns.get(role, close) for role in ("high", "low"))
    if (unopened := np.isnan(opening)).any():
        bars = counted(unopened, quotes.times, "bar")
        notes.append(Note(quotes.symbol, f"The close stands in for the missing open of {bars}."))
        opening = np.where(unopened, close, opening)
        # Among real opens, a range that lay before this one would mislead whoever reads the bar.
        flat = _is_flattened(unopened)
        high, low = np.where(flat, close, high), np.where(flat, close, low)
    sound = (high >= opening) & (high >= close) & (low <= opening) & (low <= close)
    if not sound.all():
        high, low = _widened(quotes, opening, high, low, notes)
    return {"open": opening, "high": high, "low": low, "close": close}


def _is_flattened(unopened: Mask) -> Mask:
    """Until its first open, a file cannot be told from one that has none, and keeps its ranges."""
    return unopened & np.logical_or.accumulate(~unopened)


def _blanks(quotes: Quotes) -> dict[str, NDArray[np.int16]]:
    absent = np.broadcast_to(np.nan, len(quotes.times))
    opening, high, low = (quotes.columns.get(role, absent) for role in ("open", "high", "low"))
    unopened, no_range = np.isnan(opening), high < low
    if unopened.any():
        no_range |= _is_flattened(unopened)
    blanks = (
        unopened * np.int16(Flaw.NO_OPEN)
        | (no_range | np.isnan(high)) * np.int16(Flaw.BLANK_HIGH)
        | (no_range | np.isnan(low)) * np.int16(Flaw.BLANK_LOW)
    )
    return {BLANKS: blanks} if blanks.any() else {}


def _widened(
    quotes: Quotes, opening: Floats, given_high: Floats, given_low: Floats, notes: list[Note]
) -> tuple[Floats, Floats]:
    high = np.fmax(np.maximum(opening, quotes.columns["close"]), given_high)
    low = np.fmin(np.minimum(opening, quotes.columns["close"]), given_low)
    if {"high", "low"} <= set(quotes.columns):
        widened = (high > given_high * (1 + ROUNDING)) | (low < given_low * (1 - ROUNDING))
        _report_widening(quotes, widened, notes)
    return high, low


def _report_widening(quotes: Quotes, widened: Mask, notes: list[Note]) -> None:
    if len(widened) >= 20 and widened.mean() > 0.5:
        raise DataError(
            f"{quotes.place(widened.argmax())}: the open or close of {quotes.symbol} lies outside "
            f"its high and low, as in {widened.mean():.0%} of the rows. The columns are mixed up, "
            "or only some are adjusted. Set data.columns, or remove the columns that do not fit."
        )
    if widened.any():
        bars = counted(widened, quotes.times, "bar")
        notes.append(
            Note(quotes.symbol, f"Widened the high or low of {bars} to hold the open and close.")
        )


def _volume(quotes: Quotes, notes: list[Note]) -> Floats:
    if "volume" not in quotes.columns:
        return np.full(len(quotes.times), np.nan)
    volume = quotes.columns["volume"]
    if (impossible := (volume < 0) | (volume == np.inf)).any():
        bars = counted(impossible, quotes.times, "bar")
        notes.append(Note(quotes.symbol, f"Took the impossible volume of {bars} as unknown."))
        return np.where(impossible, np.nan, volume)
    return volume
