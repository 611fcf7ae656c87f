"""Columns of dates and times. The format is decided once, from the whole column."""

import re
from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from foretest.core.arrays import Floats
from foretest.core.errors import DataError
from foretest.tables.eras import likely_eras
from foretest.tables.numbers import as_floats
from foretest.tables.options import Era
from foretest.tables.patterns import (
    BARE_MINUTES,
    NO_DAY,
    ORDERS,
    STAMP,
    Clock,
    day_readings,
    is_digit_clock,
    is_digit_stamp,
    is_number,
    is_numbered_date,
    month_readings,
    read_clock,
)
from foretest.tables.table import Cells, Mask, Origin, Table, distinct, is_text
from foretest.tables.vocabulary import words
from foretest.tables.zones import DAY, Stamps, Times, are_midnights, offsets_at_wall

Days = NDArray[np.int64]


_SPREADSHEET_DAY_OF_1970 = 25_569
_LATEST = 130 * 365 * DAY
"""A number that would fall after the year 2100 is no time."""
_MARCH_1973 = 1e14
"""An epoch time that is read in too fine a unit falls before this."""
_TOTAL = re.compile(r"(?i)(grand )?total|sum|gesamt|average|mean|合计|合計")


def read_stamps(table: Table, column: int, clock_column: int | None) -> Stamps:
    stamps = _stamps(table, column)
    if clock_column is not None and are_midnights(stamps.wall[~np.isnat(stamps.wall)]):
        texts = _clock_texts(table.columns[clock_column], table.sample(clock_column))
        stamps = _with_clocks(stamps.wall, texts, table, clock_column)
    names = (table.header.names[at] for at in (column, clock_column) if at is not None)
    if stamps.offsets is None and {"utc", "gmt"} & set(words(" ".join(names))):
        return _in_utc(stamps.wall)
    return stamps


def check_undated(
    table: Table, rows: Mask, dated: Mask, time: int, values: Collection[int]
) -> list[int]:
    """Of those rows without a time, remarks may go, and so may totals below the last dated row,
    which are returned. Any other value without a time may not."""
    foot, totals = len(dated) - int(dated[::-1].argmax()), []
    for row in np.flatnonzero(rows).tolist():
        if any(is_number(table.text(row, at)) for at in values):
            is_like_a_date = re.match(r"\W*\d", table.text(row, time))
            if row < foot or (is_like_a_date and not _TOTAL.match(table.text(row, 0))):
                raise table.error(row, time, "is not a date. Correct it, or remove the row.")
            totals.append(row)
    return totals


def _stamps(table: Table, column: int) -> Stamps:
    cells = table.columns[column]
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return _typed(cells)
    sample = table.sample(column)
    if pa.types.is_floating(cells.type):
        sample = [f"{float(text):.0f}" for text in sample]
    if 2 * sum(map(is_digit_stamp, sample)) > len(sample):
        return _digit_stamps(cells, table, column)
    if not is_text(cells) or 2 * sum(map(is_numbered_date, sample)) > len(sample):
        return _numbered(_numbers(cells), table, column)
    try:
        cells[:8].cast(pa.timestamp("us"))  # a cast that fails is slow, so fail on a few first
        return _typed(cells.cast(pa.timestamp("us")))
    except pa.ArrowInvalid:
        return _spelled(cells, table, column)


def _typed(cells: Cells) -> Stamps:
    zone = getattr(cells.type, "tz", None)
    times = cells.cast(pa.timestamp("us"), safe=False).to_numpy()
    if zone is None:
        return Stamps(times)
    wall = pd.DatetimeIndex(cells.to_pandas()).tz_localize(None).as_unit("us").to_numpy()
    return Stamps(wall, wall - times)


def _in_utc(times: Times) -> Stamps:
    return Stamps(times, np.zeros(len(times), "m8[us]"))


def _numbers(cells: Cells) -> Floats:
    try:
        return as_floats(cells)
    except pa.ArrowException:
        cells = pc.replace_substring(pc.utf8_trim_whitespace(cells.cast(pa.string())), ",", ".")
        numeric = pc.match_substring_regex(cells, r"^-?\d+(\.\d*)?([eE]\+?\d+)?$")
        return as_floats(pc.if_else(numeric, cells, None))


def _digit_stamps(cells: Cells, table: Table, column: int) -> Stamps:
    """Read as text, since a float holds too few digits for the milliseconds."""
    if pa.types.is_floating(cells.type):
        cells = _digits(as_floats(cells), 0)
    cells = pc.ascii_trim(cells.cast(pa.string()).fill_null(""), " \t")
    if pc.any(pc.match_substring(cells, ".")).as_py():
        cells = pc.replace_substring_regex(cells, r"\.0*$", "")
    midnights = _midnights(pc.utf8_slice_codeunits(cells, 0, 8), table, column)
    return _with_clocks(midnights, pc.utf8_slice_codeunits(cells, 8, 99), table, column)


def _numbered(values: Floats, table: Table, column: int) -> Stamps:
    """Their usual size tells day numbers, dates without separators and epoch times apart."""
    finite = np.isfinite(values)
    known = values if finite.all() else values[finite]
    usual = np.median(np.abs(known[:: len(known) // 1000 + 1])) if len(known) else 0
    if usual < 1e5 and any(len(text) == 6 and text[0] == "0" for text in table.sample(column)):
        return _spelled(_digits(values, 6), table, column)  # the years from 2000 to 2009
    if usual < 10_000:
        raise table.error(0, column, "is not a date. Write it like 2024-01-31.")
    if usual < 1e5:
        days = np.where(values >= 10_000, values - _SPREADSHEET_DAY_OF_1970, np.nan)
        return Stamps(_times(np.round(days * 86_400) * 1e6))
    if 170_000 < usual < 220_000 and (known % 100 <= 12).all():
        return _spelled(_digits(values * 100 + 1, 8), table, column)  # months, as 202401
    if usual < 1.3e6 and 1e6 < known.max() < 1.3e6 and (known // 100 % 100 <= 12).all():
        return _spelled(_digits(values, 7), table, column)  # a year of three digits, as 1130318
    if usual < 1e8:
        return _spelled(_digits(values, 6 if usual < 1e6 else 8), table, column)
    times = _times(values * _microseconds_per_tick(values, known, usual))
    some = times[:: len(times) // 1000 + 1]
    ticks = some[~np.isnat(some)].view(np.int64)
    if len(ticks) and np.abs(ticks).max() < _MARCH_1973 and (ticks % (60 * 10**6)).any():
        problem = "is no date and no epoch time. Write it like 2024-01-31 09:30:00."
        raise table.error(int(finite.argmax()), column, problem)
    return _in_utc(times)


def _microseconds_per_tick(values: Floats, known: Floats, usual: float) -> Floats | float:
    bounds, units = [1e10, 1e13, 1e16], np.array([1e6, 1e3, 1, 1e-3])
    # Some vendors moved to a finer unit midway. Read in one unit, early bars would fall in 1970.
    if known.max() > 500 * known.min() > 0:
        own: Floats = units[np.searchsorted(bounds, np.nan_to_num(values))]
        if np.nanmin(values * own) > 1e15 and np.nanmax(values * own) < _LATEST:
            return own
    return float(units[np.searchsorted(bounds, usual)])


def _times(microseconds: Floats) -> Times:
    if not (microseconds.min() > -_LATEST and microseconds.max() < _LATEST):
        microseconds[~(np.abs(microseconds) < _LATEST)] = NO_DAY
    return np.rint(microseconds, out=microseconds).astype(np.int64).view("M8[us]")


def _digits(values: Floats, length: int) -> Cells:
    whole = pa.chunked_array([pa.array(values, from_pandas=True)]).cast(pa.int64(), safe=False)
    return pc.utf8_lpad(whole.cast(pa.string()), length, "0")


def _spelled(cells: Cells, table: Table, column: int) -> Stamps:
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.utf8_normalize(cells, "NFKC")
    cells = pc.ascii_trim(cells.fill_null(""), " \t'\"")
    if any(re.match(BARE_MINUTES, text) for text in table.sample(column)[:3]):
        cells = pc.replace_substring_regex(cells, BARE_MINUTES, r"\1 \2:\3")
    if not pc.any(pc.match_substring_regex(cells, r"\d[:h]\d|[AaPp][Mm]|\D\d{6}")).as_py():
        return Stamps(_midnights(cells, table, column))
    parts = pc.extract_regex(cells, f"(?s){STAMP}")
    midnights = _midnights(pc.struct_field(parts, "day"), table, column)
    return _with_clocks(midnights, pc.struct_field(parts, "clock"), table, column)


def _midnights(cells: Cells, table: Table, column: int) -> Times:
    texts, codes = distinct(cells)
    given = table.origin.options.era
    readings: dict[Era, Times] = {}
    refusals = []
    for era in [given] if given else likely_eras(texts, table.header.names):
        try:
            readings[era] = _days(texts, codes, era, table, column)
        except DataError as error:
            refusals.append(error)
    if not readings:
        raise refusals[0]
    return _in_one_era(readings, table, column)[codes]


def _in_one_era(readings: dict[Era, Times], table: Table, column: int) -> Times:
    """The wrong era puts bars in the future, or moves the working week."""

    def faults(era: Era) -> tuple[bool, bool]:
        days = readings[era][~np.isnat(readings[era])].astype("M8[D]")
        sat, sun, mon = (np.is_busday(days, weekmask=day).sum() for day in ("Sat", "Sun", "Mon"))
        shifted = 20 * sun > len(days) or sat > 3 * mon + 1
        return bool((days > np.datetime64("today") + 1).any()), bool(shifted)

    if len(readings) == 1:
        return next(iter(readings.values()))
    best, rival, *_ = sorted(readings, key=faults)
    one, other = readings[best], readings[rival]
    if faults(best) != faults(rival) or np.array_equal(one, other, equal_nan=True):
        return one
    years = [each[~np.isnat(each)][0].astype("M8[Y]") for each in (other, one)]
    key, calendar = table.origin.key("era"), {"taiwan": "Taiwan's", "thai": "the Thai"}[rival]
    problem = (
        f"could be in {years[0]}, by {calendar} calendar, or in {years[1]}. "
        f"Set {key}: {rival}, or else {key}: {best}."
    )
    raise table.error(0, column, problem)


def _days(texts: list[str], codes: NDArray[np.int32], era: Era, table: Table, column: int) -> Times:
    """Of each distinct text."""
    monthly = 2 * sum(bool(month_readings(text)) for text in texts[:9]) >= len(texts[:9])
    read = month_readings if monthly else day_readings
    found = [read(text, era) for text in texts]
    is_date = np.array([each is not None for each in found])
    days = np.array([each or (NO_DAY,) * len(ORDERS) for each in found], np.int64)
    readings = {name: days[is_date, at] for at, name in enumerate(ORDERS)}

    def error(position: int, problem: str) -> DataError:
        row = int(np.argmax(codes == np.flatnonzero(is_date)[position]))
        return table.error(row, column, problem)

    order = _date_order(readings, table.origin, error)
    return days[:, ORDERS.index(order)].view("M8[D]").astype("M8[us]")


def _clock_texts(cells: Cells, sample: list[str]) -> Cells:
    """Times of day in a column of their own may be 93000, 930, or a fraction of the day."""
    if pa.types.is_duration(cells.type):
        cells = cells.cast(pa.duration("us"), safe=False).cast(pa.int64()).cast(pa.time64("us"))
    if not all(map(is_digit_clock, (text.replace(",", ".") for text in sample[:5]))):
        return pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null(""))
    values = np.nan_to_num(_numbers(cells))
    if 0 < values.max() < 1:
        minutes, seconds = np.divmod(np.round(values * 86_400), 60)
        return _digits(minutes // 60 * 10_000 + minutes % 60 * 100 + seconds, 6)
    most = values.max()
    if most <= 24:  # hours, perhaps with their minutes as in 9.35
        return _digits(np.round(values * 100), 4)
    if most <= 2400:
        return _digits(values, 4)
    return _digits(np.round(values * (1e6 if most <= 240_000 else 1e3)), 12)


def _with_clocks(midnights: Times, cells: Cells, table: Table, column: int) -> Stamps:
    texts, codes = distinct(cells)
    found = list(map(read_clock, texts))
    unreadable = np.array([each is None for each in found])[codes] & ~np.isnat(midnights)
    if unreadable.any():
        problem = "has no time of day that can be read. Write it like 09:30:00."
        raise table.error(int(unreadable.argmax()), column, problem)
    clocks = [each or Clock(0) for each in found]
    wall = midnights + np.array([clock.microseconds for clock in clocks], "m8[us]")[codes]
    if all(clock.offset_minutes is None and not clock.zone for clock in clocks):
        return Stamps(wall)
    offsets = np.array([clock.offset_minutes for clock in clocks], "m8[m]").astype("m8[us]")[codes]
    for zone in {clock.zone for clock in clocks if clock.zone}:
        rows = np.array([clock.zone == zone for clock in clocks])[codes]
        offsets[rows] = offsets_at_wall(wall[rows], zone, table.origin.name)
    return Stamps(wall, offsets)


def _date_order(
    readings: dict[str, Days], origin: Origin, error: Callable[[int, str], DataError]
) -> str:
    """The order of day, month and year that all of a column's dates agree on.

    `readings` holds each distinct date in each order. `error` blames the one at a position.
    """
    given, key = origin.options.date_order, origin.key("date_order")
    best: str = given or min(ORDERS, key=lambda name: np.count_nonzero(readings[name] == NO_DAY))
    if (impossible := readings[best] == NO_DAY).any():
        remedy = f"Correct it or {key}." if given else "Correct it."
        raise error(int(impossible.argmax()), f"is not a date in the order {best}. {remedy}")
    if given:
        return given
    best, *rivals = _possible_orders(readings)
    for rival in rivals:
        if (differs := readings[rival] != readings[best]).any():
            problem = f"could be {best} or {rival}, and no date tells which. Set {key}."
            raise error(int(differs.argmax()), problem)
    if (swapped := _first_swapped(readings, best)) is not None:
        raise error(
            swapped,
            "seems to have day and month swapped, as a spreadsheet in another locale leaves them. "
            f"Export the file again, or set {key} to take the dates as they are.",
        )
    return best


def _possible_orders(readings: dict[str, Days]) -> list[str]:
    possible = [name for name in ORDERS if not (readings[name] == NO_DAY).any()]
    if "ymd" not in possible or len(possible) == 1:
        return possible
    # A two-digit year passes for a day, but reading it so throws the rows out of order or,
    # within one month, spreads them over years.
    year_first = readings["ymd"]
    year_last = min((readings[name] for name in possible[1:]), key=_turns)
    if _turns(year_first) < _turns(year_last):
        return possible[:1]
    if _turns(year_first) > _turns(year_last) or (
        len(year_first) > 1 and np.ptp(year_first) > np.ptp(year_last)
    ):
        return possible[1:]
    return possible


def _first_swapped(readings: dict[str, Days], order: str) -> int | None:
    """The rows are out of order, and turning round every date that allows it puts them in order."""
    days, other = readings[order], readings["mdy" if order == "dmy" else "dmy"]
    mended = np.where(other == NO_DAY, days, other)
    if order != "ymd" and _turns(days) and not _turns(mended):
        return int(np.argmax(mended != days))
    return None


def _turns(days: Days) -> int:
    steps = np.diff(days)
    return int(min(np.sum(steps < 0), np.sum(steps > 0)))
