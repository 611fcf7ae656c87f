"""Which bars are in the universe, and which group each symbol is in."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from foretest.core.arrays import Floats
from foretest.core.errors import DataError, Note
from foretest.core.market.facts import Fact
from foretest.core.market.panel import Bars
from foretest.marketdata.extras.closing import Closes
from foretest.marketdata.extras.lists import Listing, read_list, some_of
from foretest.marketdata.extras.settings import GroupSettings, UniverseSettings
from foretest.tables.dates import read_stamps
from foretest.tables.header import Header
from foretest.tables.patterns import MISSING, is_date
from foretest.tables.table import Table, as_mask
from foretest.tables.zones import DAY

Spells = dict[str, list[tuple[int, int]]]
"""Each symbol's times in the universe, from midnight to midnight, in microseconds."""

LastName = Callable[[str], str]
"""What a symbol is called after all its renames."""

MOST_GROUPS = 10_000
_FOR_EVER = int(np.iinfo(np.int64).max)
_STILL_IN = rf"{MISSING}|^(present|current|now|today|active)$|^9999|[-/.]9999\b"


def membership(
    settings: UniverseSettings, closes: Mapping[str, Closes], last_name: LastName, notes: list[Note]
) -> tuple[dict[str, Floats], frozenset[str]]:
    """`Fact.MEMBER` by symbol, and those outside the universe when the data ends. The day on which
    a bar closes decides."""
    listing = read_list(settings.files, ("symbol", "start", "end"), settings.columns, settings)
    spells = _spells(listing, last_name)
    members = {symbol: np.zeros(len(each.local)) for symbol, each in closes.items()}
    for symbol in members.keys() & spells.keys():
        for start, end in spells[symbol]:
            members[symbol][(closes[symbol].local > start) & (closes[symbol].local <= end)] = 1
    priced = {symbol for symbol, flags in members.items() if flags.any()}
    if not priced:
        raise _matches_nothing(listing, spells, closes)
    notes += [Note("universe", text) for text in _remarks(spells, closes, priced)]
    last = max(each.local[-1] for each in closes.values())
    inside = {name for name, own in spells.items() if any(a < last <= b for a, b in own)}
    return members, frozenset(closes.keys() - inside)


def _matches_nothing(listing: Listing, listed: Collection[str], own: Collection[str]) -> DataError:
    origin = listing.table.origin
    key = origin.key("").rstrip(".")
    if not listed:
        return DataError(f"{key}: {origin.name} lists no symbol. Check its columns.")
    if set(listed).isdisjoint(own):
        return DataError(
            f"{key}: {origin.name} has none of the data's symbols. It lists {some_of([*listed], 3)}"
            f", and the data has {some_of([*own], 3)}. Spell them alike."
        )
    return DataError(
        f"{key}: no symbol is a member while it has bars. Check {origin.name}'s dates."
    )


def _remarks(spells: Spells, closes: Mapping[str, Closes], priced: set[str]) -> Iterator[str]:
    first = min(each.local[0] for each in closes.values())
    last = max(each.local[-1] for each in closes.values())
    due = [
        symbol
        for symbol, own in spells.items()
        if any(start < last and first <= end and start < end for start, end in own)
    ]
    if lacking := [symbol for symbol in due if symbol not in priced]:
        yield (
            f"No prices for {len(lacking):,} of the {len(due):,} members in the data's span: "
            f"{some_of(lacking)}. If they are missing because they failed or were taken over, "
            "the results have survivorship bias."
        )
    if outside := [symbol for symbol in closes if symbol not in priced]:
        yield (
            f"{len(outside):,} of the {len(closes):,} symbols with prices are never members: "
            f"{some_of(outside)}."
        )


def _spells(listing: Listing, last_name: LastName) -> Spells:
    table, at = listing.table, listing.columns
    if not any(table.header.names) and not is_date(table.text(0, at["start"])):
        table = table.where(np.arange(len(table.lines)) > 0)  # names that are not known
    starts, ends = _days(table, at["start"], at["end"])
    spells: Spells = defaultdict(list)
    for row, symbol in enumerate(table.labels(at["symbol"])):
        if starts[row] == _FOR_EVER:
            is_remark = not re.fullmatch(r"\S*\w\S*", symbol) or symbol.casefold() == "total"
            if is_remark and ends[row] == _FOR_EVER:
                continue
            raise table.error(row, at["start"], "is not a date. Give the day that it joined.")
        if not symbol:
            raise table.error(row, at["start"], "has no symbol. Fill it in.")
        if ends[row] < starts[row]:
            raise table.error(row, at["end"], "is before its start. Correct it.")
        spells[last_name(symbol)].append((starts[row], ends[row]))
    return dict(spells)


def _days(table: Table, start: int, end: int) -> tuple[list[int], list[int]]:
    """Read as one column, so that either's dates settle the order of day and month."""
    chunks = [chunk for at in (start, end) for chunk in table.columns[at].cast(pa.string()).chunks]
    cells = pc.utf8_trim_whitespace(pa.chunked_array(chunks, pa.string()))
    given = as_mask(pc.invert(pc.match_substring_regex(cells, _STILL_IN)))
    header = Header([f"{table.title(start)} or {table.title(end)}"], [""])
    both = replace(table, header=header, columns=[cells], lines=np.tile(table.lines, 2)).where(
        given
    )
    days = np.full(len(given), _FOR_EVER)
    if given.any():
        wall = read_stamps(both, 0, None).wall
        if np.isnat(wall).any():
            problem = "is not a date. Write it like 2024-01-31."
            raise both.error(int(np.isnat(wall).argmax()), 0, problem)
        days[given] = wall.view(np.int64) // DAY * DAY
    return days[: len(table.lines)].tolist(), days[len(table.lines) :].tolist()


def read_groups(
    settings: GroupSettings, symbols: Collection[str], last_name: LastName, notes: list[Note]
) -> tuple[tuple[str, ...], dict[str, float]]:
    """The names of these symbols' groups, in order, and each symbol's number."""
    assert settings.files is not None
    listing = read_list(settings.files, ("symbol", "group"), settings.columns, settings)
    table, at = listing.table, listing.columns
    groups: dict[str, str] = {}
    pairs = zip(table.labels(at["symbol"]), table.labels(at["group"]), strict=True)
    for row, (symbol, group) in enumerate(pairs):
        is_given = symbol and not re.match(MISSING, group)
        if is_given and groups.setdefault(symbol, group) != group and symbol in symbols:
            problem = f'is a second group for {symbol}, after "{groups[symbol]}". Remove one.'
            raise table.error(row, at["group"], problem)
    groups = {last_name(name): group for name, group in groups.items()} | groups
    names = tuple(sorted({groups[symbol] for symbol in symbols if symbol in groups}))
    if not names:
        raise _matches_nothing(listing, groups, symbols)
    if lacking := [symbol for symbol in symbols if symbol not in groups]:
        text = f"No group for {len(lacking):,} of {len(symbols):,} symbols: {some_of(lacking)}."
        notes.append(Note("groups", text))
    numbers = {name: float(number) for number, name in enumerate(names)}
    return names, {symbol: numbers.get(groups.get(symbol, ""), np.nan) for symbol in symbols}


def own_membership(bars: Bars) -> tuple[dict[str, Floats], frozenset[str]]:
    """As `membership`, from the bars' own `bar_member` columns, where an empty cell is no."""
    flags = {
        symbol: each[Fact.MEMBER].fillna(0).to_numpy()
        for symbol, each in bars.items()
        if Fact.MEMBER in each
    }
    for symbol, each in flags.items():
        if len(odd := each[(each != 0) & (each != 1)]):
            raise DataError(f"{symbol} has {odd[0]:g} in {Fact.MEMBER}. Write 1 or 0.")
    if len(flags) == len(bars) and not any(each.any() for each in flags.values()):
        raise DataError(f"No bar has 1 in {Fact.MEMBER}. Mark the members, or remove the column.")
    return flags, frozenset(symbol for symbol, each in flags.items() if not each[-1])


def own_group_names(bars: Bars, names: tuple[str, ...]) -> tuple[str, ...]:
    """For the bars' own `bar_group` columns. Without names, each number is its own."""
    columns = [each[Fact.GROUP].dropna().unique() for each in bars.values() if Fact.GROUP in each]
    numbers = pd.unique(np.concatenate([np.empty(0), *columns]))
    count = len(names) or MOST_GROUPS
    if len(odd := numbers[~np.isin(numbers, np.arange(count))]):
        raise DataError(
            f"{Fact.GROUP} holds {odd[0]:.10g}, but must be a whole number from 0 to {count - 1}. "
            "Correct it, or list the symbols' groups in a file, as data.groups."
        )
    return names or tuple(map(str, range(int(numbers.max(initial=-1)) + 1)))
