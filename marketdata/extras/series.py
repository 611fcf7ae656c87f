"""From an input's tables to its series: which columns hold values, and whose they are."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from foretest.core.errors import DataError, Note
from foretest.core.market.calendar import format_time
from foretest.marketdata.extras.lists import named_column, some_of
from foretest.marketdata.extras.settings import InputSettings
from foretest.marketdata.sources import UNNAMED
from foretest.tables import columns
from foretest.tables.columns import Names
from foretest.tables.dates import check_undated, read_stamps
from foretest.tables.files import matching_files, read_tables
from foretest.tables.frames import read_frame
from foretest.tables.numbers import Numbers
from foretest.tables.table import Origin, Table
from foretest.tables.vocabulary import plain_name, role_of
from foretest.tables.zones import Stamps, are_midnights, comes_daily, on_one_clock

EVERYONE = "*"
"""The owner of a series that all symbols share."""

Rows = dict[str, np.ndarray]


@dataclass(frozen=True)
class Series:
    """One owner's values in one column, in the order of publication. None is empty."""

    values: np.ndarray
    wall: np.ndarray
    """When each was stamped, or released, as written."""
    utc: np.ndarray | None
    """The same, if the zone is known."""

    @property
    def is_dated(self) -> bool:
        return are_midnights(self.wall)


def read_series(
    name: str, settings: InputSettings, symbols: Mapping[str, str], notes: list[Note]
) -> dict[str, dict[str, Series]]:
    """By the column that it becomes, and then by owner. `symbols` has each under all its names."""
    parts: dict[str, dict[str, list[Rows]]] = defaultdict(lambda: defaultdict(list))
    for owner, table in _tables(name, settings, symbols, notes):
        for field, whose, rows in _read(table, owner, settings, symbols):
            parts[field][symbols.get(whose, whose)].append(rows)
    owners = {owner for each in parts.values() for owner in each}
    if len(owners) > 1 and EVERYONE in owners:
        raise DataError("Only some of its files name their symbols. Name each file's symbol.")
    if len(owners) > 1 and owners.isdisjoint(symbols):
        raise DataError(
            f"None of its symbols, such as {min(owners)}, is in the data, which has "
            f"{min(symbols)}. Spell them alike."
        )
    if not owners:
        raise DataError("It has no row with both a date and a value. Check its files.")
    # A series of something that is not traded, such as ^VIX, is for all.
    shared = len(owners) == 1 and owners.isdisjoint(symbols)
    if shared and owners != {EVERYONE} and UNNAMED not in (settings.files or {}):
        raise DataError(f'The data has no symbol "{min(owners)}". Correct its files.')
    if not shared and (unknown := sorted(owners - {EVERYONE, *symbols})):
        notes.append(Note(name, f"Left out, as they are not in the data: {some_of(unknown)}."))
    return {
        f"{name}_{field}" if len(parts) > 1 else name: {
            EVERYONE if shared else owner: _series(rows, owner, settings)
            for owner, rows in by_owner.items()
            if shared or owner in symbols
        }
        for field, by_owner in parts.items()
    }


def _tables(
    name: str, settings: InputSettings, symbols: Collection[str], notes: list[Note]
) -> Iterator[tuple[str, Table]]:
    """Each with its owner, unless its own cells say otherwise."""
    for owner, sources in (settings.files or {}).items():
        tables, is_glob = [], False
        for source in sources:
            if isinstance(source, Path):
                paths = matching_files(source)
                is_glob |= paths != [source]
                tables += [table for path in paths for table in read_tables(path, settings, notes)]
            else:
                tables.append(read_frame(source, Origin("The DataFrame", name, settings)))
        stems = {table.origin.symbol for table in tables} - {name}
        by_file = (is_glob or len(stems) > 1) and not stems.isdisjoint(symbols)
        for table in tables:
            yield owner or (table.origin.symbol if by_file else EVERYONE), table


def _read(
    table: Table, owner: str, settings: InputSettings, symbols: Collection[str]
) -> Iterator[tuple[str, str, Rows]]:
    """Each field of each owner, without its empty cells."""
    names = dict(enumerate(table.header.names))
    released = _given(table, names, "released", settings.released)
    time = _given(table, names, "time", settings.time)
    time = columns.time_column(table, names) if time is None else time
    if time is None and (time := released) is None:
        raise DataError(f"{table.origin.name}: cannot tell which column holds dates. Set its time.")
    names.pop(time, None)
    clock = None if released is not None else columns.clock_column(table, names, time)
    symbol = _given(table, names, "symbol", settings.symbol)
    symbol = columns.symbol_column(table, names, time) if symbol is None else symbol
    names = {at: name for at, name in names.items() if at not in (clock, symbol)}
    fields = _fields(table, names, settings, symbols if symbol is None else ())

    periods = read_stamps(table, time, clock)
    stamps = periods if released is None else read_stamps(table, released, None)
    dated = ~np.isnat(periods.wall)
    check_undated(table, ~dated, dated, time, fields)
    if released is not None:
        check_undated(table, dated & np.isnat(stamps.wall), dated, released, fields)
        dated &= ~np.isnat(stamps.wall)
    table = table.where(dated)
    keys = _times(stamps.where(dated), table, settings)
    keys["period"] = keys.get("utc", keys["wall"]) if released is None else periods.wall[dated]
    numbers, owned = Numbers(table), _owned_rows(table, symbol, owner)
    for at, (field, own) in fields.items():
        values = numbers.read(at)
        for whose, rows in owned.items():
            if len(rows := rows[np.isfinite(values[rows])]):
                if not whose:
                    raise table.error(rows[0], at, "has no symbol. Fill it in.")
                found = {key: each[rows] for key, each in keys.items()}
                yield field, own or whose, found | {"value": values[rows]}


def _given(table: Table, names: Names, key: str, wanted: str | None) -> int | None:
    if wanted is None:
        return None
    names.pop(column := named_column(table, key, wanted), None)
    return column


def _fields(
    table: Table, names: Names, settings: InputSettings, symbols: Collection[str]
) -> dict[int, tuple[str, str]]:
    """For each column to read, its field, and its owner if the header names one."""
    owners = table.header.symbols
    if settings.column:
        picked = [named_column(table, "column", wanted) for wanted in settings.column]
        titles = {table.title(at) for at in picked}
        chosen = [*picked, *(at for at in names if owners[at] and table.title(at) in titles)]
    else:
        chosen = _value_columns(table, names)
        if closes := _closes(table, chosen):
            return {at: ("value", owners[at]) for at in closes}
        listed = sum(table.title(at) in symbols for at in chosen)
        if len(chosen) > 1 and listed and 2 * listed >= min(len(chosen), len(symbols)):
            return {at: ("value", table.title(at)) for at in chosen}
    several = len({table.title(at) for at in chosen}) > 1
    return {at: (plain_name(table.title(at)) if several else "value", owners[at]) for at in chosen}


def _value_columns(table: Table, names: Names) -> list[int]:
    def holds_values(at: int) -> bool:
        role = role_of(names[at])
        is_key = role == "symbol" and not names[at].isupper()  # SYM and RIC are tickers too
        is_time = role == "time" and columns.holds_dates(table, at) and len(names[at]) > 3
        return columns.holds_numbers(table, at) and not (is_key or is_time)

    found = list(filter(holds_values, names))
    if not found:
        raise DataError(f"{table.origin.name} has no column of numbers. Set its column.")
    return [at for at in found if not columns.is_unnamed(names[at])] or found


def _closes(table: Table, chosen: list[int]) -> list[int]:
    """Of a file of bars. Not the adjusted close, whose level foretells dividends."""
    spelled = {at: table.title(at) for at in chosen if len(table.title(at)) > 1}
    if not {"high", "low"} <= set(map(role_of, spelled.values())):
        return []
    owners = table.header.symbols
    closes = (
        columns.value_column(
            table, {at: spelled[at] for at in spelled if owners[at] == own}, "close"
        )
        for own in dict.fromkeys(owners[at] for at in spelled)
    )
    return [at for at in closes if at is not None]


def _times(stamps: Stamps, table: Table, settings: InputSettings) -> Rows:
    """Unless a lag counts from it, a daily series' time of day is ignored: it may be the open."""
    if settings.lag is None and settings.released is None and comes_daily(stamps.wall):
        return {"wall": on_one_clock(stamps, table.origin, table.lines).times}
    times, offsets, _ = on_one_clock(stamps, table.origin, table.lines, keep_times=True)
    return {"wall": stamps.wall} | ({} if offsets is None else {"utc": times})


def _owned_rows(table: Table, symbol: int | None, owner: str) -> dict[str, np.ndarray]:
    if symbol is None:
        return {owner: np.arange(len(table.lines))}
    labels = table.labels(symbol)
    owned = dict(pd.Series(labels).groupby(labels, observed=True).indices)
    # The name that the user gave a file of one symbol stands.
    return {owner: np.arange(len(labels))} if len(owned) == 1 and owner != EVERYONE else owned


def _series(parts: list[Rows], owner: str, settings: InputSettings) -> Series:
    if len({"utc" in part for part in parts}) > 1:
        raise DataError("Only some of its files say their time zone. Set its timezone.")
    rows = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    order = np.lexsort((rows["period"], rows.get("utc", rows["wall"])))
    values, wall, periods = (rows[key][order] for key in ("value", "wall", "period"))
    repeats = np.r_[False, (wall[1:] == wall[:-1]) & (periods[1:] == periods[:-1])]
    if (differs := repeats[1:] & ~np.isclose(values[1:], values[:-1], rtol=1e-12, atol=0)).any():
        row = differs.argmax()
        remedy = "" if settings.released else " If one is a revision, set its released column."
        raise DataError(
            f"{'It' if owner == EVERYONE else owner} has two values for "
            f"{format_time(pd.Timestamp(wall[row]))}, {values[row]:.10g} and "
            f"{values[row + 1]:.10g}. Remove one. If they are different symbols', name each "
            f"file's symbol, or set its symbol column.{remedy}"
        )
    # The revision of an old period does not displace the value of a newer one.
    kept = order[~repeats & (periods == np.maximum.accumulate(periods))]
    utc = rows["utc"][kept] if "utc" in rows else None
    return Series(rows["value"][kept], rows["wall"][kept], utc)
