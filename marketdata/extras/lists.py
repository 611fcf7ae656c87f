"""Tables that list symbols, and hold no series: the members of a universe, and their groups."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from foretest.core.errors import DataError, suggest
from foretest.tables.columns import given_column, is_unnamed
from foretest.tables.files import matching_files
from foretest.tables.frames import read_frame
from foretest.tables.header import HEAD_ROWS, Header
from foretest.tables.options import TableOptions
from foretest.tables.rows import Reading, Row, read_rows
from foretest.tables.table import Origin, Table
from foretest.tables.vocabulary import meaning, words

# Within a role, an earlier word beats a later one. A name need only contain the word.
_WORDS = {
    "start": "start from added add begin since entry entered joined inclusion in first mbrstartdt",
    "end": "end ending to thru through until removed removal exit left exclusion out last mbrenddt",
    "group": "group sector gsector industry category class cluster branche secteur 行业 業種",
}


@dataclass(frozen=True)
class Listing:
    table: Table
    columns: dict[str, int]
    """By role."""


def read_list(
    source: Path | pd.DataFrame,
    roles: Sequence[str],
    given: Mapping[Any, str],
    options: TableOptions,
) -> Listing:
    if not isinstance(source, Path):
        table = read_frame(source, Origin("The DataFrame", "", options))
    else:
        table = _read_file(source, roles, given, options)
    found = _by_name(table.header.names, roles)
    found |= {role: named_column(table, f"columns.{role}", name) for role, name in given.items()}
    names = table.header.names
    # pandas writes the rows' numbers before the columns.
    used = range(len(names) > len(roles) and is_unnamed(names[0]) and any(names), len(names))
    free = [at for at in used if at not in found.values()]
    if len(free) == len(missing := [role for role in roles if role not in found]):
        found |= zip(missing, free, strict=True)
    elif missing:
        raise DataError(
            f"{table.origin.name}: cannot tell which column is the {missing[0]}, of "
            f"{some_of([table.title(at) for at in used], 12)}. Add it, or name it with "
            f"{table.origin.key('columns')}: {{{missing[0]}: NAME}}, beside "
            f"{table.origin.key('files')}."
        )
    return Listing(table, found)


def named_column(table: Table, key: str, wanted: str) -> int:
    try:
        return given_column(table, key, wanted)
    except DataError:
        titles = map(table.title, range(len(table.columns)))
        raise DataError(
            f'{table.origin.name} has no column "{wanted}", which {table.origin.key(key)} names. '
            f"{suggest(wanted, titles)}"
        ) from None


def some_of(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if names[most:] else ""
    return ", ".join(names[:most]) + rest


def _by_name(names: Sequence[str], roles: Sequence[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for role in roles:
        ranks = {at: _rank(name, role) for at, name in enumerate(names) if at not in found.values()}
        if ranked := sorted((rank, at) for at, rank in ranks.items() if rank):
            found[role] = ranked[0][1]
    return found


def _rank(name: str, role: str) -> tuple[int, ...]:
    """The lower the better, and empty if the name does not fit."""
    if role == "symbol":
        known = meaning(name)
        fits = known and known.role in ("symbol", "name")
        return (known.role == "name", *known.rank) if known and fits else ()
    own = [re.sub(r"^date(?=.)|(?<=.)date$", "", word) for word in words(name)]
    return next(((at, len(own)) for at, word in enumerate(_WORDS[role].split()) if word in own), ())


def _read_file(
    source: Path, roles: Sequence[str], given: Mapping[str, str], options: TableOptions
) -> Table:
    path, *others = matching_files(source)
    if others:
        raise DataError(f"{source} matches several files. Join them into one.")
    readings = read_rows(path, Origin(str(path), "", options))
    if isinstance(readings, Table):
        return readings

    def known(row: Row) -> int:
        return len(_by_name(row, roles).keys() | {role for role in given if given[role] in row})

    def merit(reading: Reading) -> tuple[int, int]:
        head = [row for row in reading.rows[:HEAD_ROWS] if len(row) > 1]
        return max(map(known, head), default=0), len(head)

    origin, rows = max(readings, key=merit)
    full = [at for at, row in enumerate(rows[:HEAD_ROWS]) if sum(map(bool, row)) > 1]
    if not full:
        raise DataError(f"{path} has no row of {', '.join(roles)}. Give each a column.")
    top = max(full[:20], key=lambda at: known(rows[at]))
    # One known word may be chance, as "Industry" is a group and SYM a ticker.
    if known(rows[top]) > 1 or (top == full[0] and "symbol" in _by_name(rows[top], roles)):
        return _table(rows[top], rows[top + 1 :], top + 2, origin)
    return _table([], rows[full[0] :], full[0] + 1, origin)


def _table(names: Row, rows: list[Row], first_line: int, origin: Origin) -> Table:
    """Without blank rows, remarks and repeats of the header."""
    kept = [at for at, row in enumerate(rows) if any(row) and row != names and row[0][:1] != "#"]
    if not kept:
        raise DataError(f"{origin.name} has no rows below its header. Add them.")
    for at in kept:
        if names and any(rows[at][len(names) :]):
            raise DataError(
                f"{origin.place(first_line + at)} has more cells than the header. Put quotes "
                "around any value that holds the separator."
            )
    filled = [each for each in zip_longest(names, *(rows[at] for at in kept)) if any(each)]
    header = Header([each[0] or "" for each in filled], [""] * len(filled))
    cells = [
        pa.chunked_array([[cell or None for cell in each[1:]]], pa.string()) for each in filled
    ]
    return Table(origin, header, cells, np.array(kept, np.int32) + first_line)
