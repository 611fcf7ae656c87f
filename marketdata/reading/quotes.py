"""From a table to each of its symbols' rows: understood, but not yet checked."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from foretest.core.arrays import Floats, Rows, as_slice
from foretest.core.errors import DataError, Note
from foretest.marketdata.reading.column_notes import column_notes
from foretest.marketdata.reading.headerless import are_one_range, infer_roles
from foretest.marketdata.reading.layout import Block, find_blocks
from foretest.marketdata.reading.securities import identities, only_shares, wanted_rows
from foretest.marketdata.settings import DataSettings
from foretest.tables.dates import check_undated, read_stamps
from foretest.tables.numbers import Numbers
from foretest.tables.table import Mask, Origin, Table, as_mask, distinct, is_text
from foretest.tables.vocabulary import VALUES, fold, plain_name, role_of
from foretest.tables.zones import Offsets, Stamps, Times

_RATIO = re.compile(r"(?i)\s*(\d+(?:\.\d+)?)[- ]*(?:[:/]|for)[- ]*(\d*\.?\d*[1-9]\d*(?:\.\d+)?)\s*")
_SIGNED_QUOTES = ("prc", "dlyprc", "bidlo", "askhi")
"""CRSP marks a price that is only a quote with a minus sign."""


@dataclass(frozen=True)
class Quotes:
    symbol: str
    origin: Origin
    lines: NDArray[np.int32]
    times: Times
    offsets: Offsets | None
    """How far the exchange's clock is ahead of UTC, if that is known."""
    columns: dict[str, Floats]
    """`close`, whichever other roles the table fills, and its extra columns."""
    named: bool = False
    """Whether the user said whose these are."""
    tickers: dict[str, pd.Timestamp] | None = None
    """When each was last used, while `symbol` is still a vendor's number for the security."""
    is_identified: bool = False
    """Whether such a number says whose these are, so that no other ticker can carry them on."""
    session: str = ""
    remarks: Table | None = None
    """The columns of text that have no role. One may tell two rows of a date apart."""

    def take(self, rows: Mask | Rows | slice) -> Self:
        mask = None
        if not isinstance(rows, slice) and rows.dtype == bool:
            if rows.all():
                return self
            mask = pa.array(rows)

        def pick(values: NDArray[Any]) -> Any:
            if mask is None:
                return values[rows]
            # Arrow reuses the memory that parsing freed, which on a large file is much quicker.
            return pc.filter(pa.array(values), mask).to_numpy(zero_copy_only=False)

        return replace(
            self,
            lines=pick(self.lines),
            times=pick(self.times),
            offsets=None if self.offsets is None else pick(self.offsets),
            columns={name: pick(values) for name, values in self.columns.items()},
        )

    def place(self, row: int | np.intp) -> str:
        return self.origin.place(self.lines[row])


def read_quotes(table: Table, settings: DataSettings, notes: list[Note]) -> list[Quotes]:
    table = _with_split_ratios(wanted_rows(table, settings, notes))
    blocks = find_blocks(table, settings)
    notes += [Note(table.origin.symbol, text) for text in column_notes(table, blocks, settings)]
    table = only_shares(table, blocks[0].symbol, notes)
    found: list[Quotes] = []
    for time in dict.fromkeys(block.time for block in blocks):
        sharing = [block for block in blocks if block.time == time]
        stamps = read_stamps(table, time, sharing[0].clock)
        dated = ~np.isnat(stamps.wall)
        if not dated.all():
            _check_other_rows(table, sharing, dated, notes)
            stamps = stamps.where(dated)
        numbers = Numbers(table.where(dated))
        for block in sharing:
            found += _quotes(numbers, block, stamps, notes)
    if len(blocks) == 1:
        return found
    if not settings.symbols and all(len(block.values) == 1 for block in blocks):
        _check_symbols_differ(found)
    return [_while_listed(quotes) for quotes in found]


def _with_split_ratios(table: Table) -> Table:
    """Splits that are spelled as 5:4, 5/4 or 5-for-4 become numbers."""
    columns = list(table.columns)
    for at, name in enumerate(table.header.names):
        if "split" in fold(name) and is_text(columns[at]):
            texts, codes = distinct(columns[at].fill_null(""))
            if any(ratios := [_RATIO.fullmatch(text) for text in texts]):
                numbers = [
                    float(ratio[1]) / float(ratio[2]) if ratio else text.replace(",", ".")
                    for ratio, text in zip(ratios, texts, strict=True)
                ]
                values = pd.to_numeric(numbers, errors="coerce")[codes]
                columns[at] = pa.chunked_array([pa.array(values, from_pandas=True)])
    return replace(table, columns=columns)


def _while_listed(quotes: Quotes) -> Quotes:
    """In a wide table, the rows before a symbol's first price and after its last are others'."""
    priced = ~np.isnan(quotes.columns["close"])
    return quotes.take(
        np.logical_or.accumulate(priced) & np.logical_or.accumulate(priced[::-1])[::-1]
    )


def _check_other_rows(table: Table, blocks: list[Block], dated: Mask, notes: list[Note]) -> None:
    last = len(dated) - 1 - int(dated[::-1].argmax())
    for block in blocks:
        close = block.values.get("close", next(iter(block.extras), block.time))
        others = ~dated & as_mask(table.columns[close].is_valid())
        for row in np.flatnonzero(others[:last]).tolist():
            price = table.text(row, close)
            if role_of(price) and fold(price) != fold(table.header.names[close]):
                problem = "begins a table with other columns. Give each table a file of its own."
                raise table.error(row, close, problem)
        totals = check_undated(table, others, dated, block.time, [close])
        for row in totals if block is blocks[0] else ():
            place = table.origin.place(table.lines[row])
            notes.append(Note(table.origin.symbol, f"Left out {place}, which has no date."))


def _quotes(numbers: Numbers, block: Block, stamps: Stamps, notes: list[Note]) -> Iterator[Quotes]:
    table = numbers.table
    subject = block.symbol if isinstance(block.symbol, str) else table.origin.symbol
    if "close" not in block.values:
        block = _inferred(numbers, block, stamps, notes)
    columns = {role: numbers.read(column) for role, column in block.values.items()}
    for role, column in block.values.items():
        if fold(table.header.names[column]) in _SIGNED_QUOTES:
            columns[role] = np.abs(columns[role])
    for column, title in block.extras.items():
        try:
            columns[_free_name(title or table.title(column), columns)] = numbers.read(column)
        except DataError as error:
            notes.append(Note(subject, f"Left out the column {table.title(column)}. {error}"))
    quotes = Quotes(subject, table.origin, table.lines, stamps.wall, stamps.offsets, columns)
    used = set(block.columns)
    if not any(table.header.symbols) and len(table.columns) < 200:  # else it is a wide table
        texts = [at for at, cells in enumerate(table.columns) if at not in used and is_text(cells)]
        quotes = replace(quotes, remarks=table.only(texts))
    if block.identity:
        return _by_security(quotes, table, block)
    if isinstance(block.symbol, str):
        return iter([quotes])
    return _by_label(quotes, table.labels(block.symbol), table.title(block.symbol))


def _inferred(numbers: Numbers, block: Block, stamps: Stamps, notes: list[Note]) -> Block:
    origin = numbers.table.origin
    first = {column: numbers.read(column) for column in list(block.extras)[:6]}
    roles = infer_roles(first, stamps.wall, origin) | block.values
    roles = {role: at for role, at in roles.items() if role not in block.absent - {"close"}}
    if len(roles) > 1:
        taken = ", ".join(f"{role} {column + 1}" for role, column in roles.items())
        notes.append(Note(origin.symbol, f"The file has no header. Columns taken: {taken}."))
    extras = {column: "" for column in block.extras if column not in roles.values()}
    return replace(block, values=roles, extras=extras)


def _free_name(title: str, taken: dict[str, Floats]) -> str:
    name = stem = plain_name(title) or "column"
    count = 1
    while name in taken or name in (*VALUES, "time", "symbol"):
        count += 1
        name = f"{stem}_{count}"
    return name


def _by_security(quotes: Quotes, table: Table, block: Block) -> Iterator[Quotes]:
    securities = identities(table, block.identity)
    tickers: dict[str, dict[str, pd.Timestamp]] = defaultdict(dict)
    if isinstance(block.symbol, int):
        uses = pd.Series(quotes.times).groupby([securities, table.labels(block.symbol)])
        for (security, ticker), last in uses.max().items():
            if ticker:
                tickers[security][ticker] = last
    for own in _by_label(quotes, securities, table.title(block.identity[0])):
        yield replace(own, tickers=tickers[own.symbol])


def _by_label(quotes: Quotes, labels: pd.Categorical, title: str) -> Iterator[Quotes]:
    symbols, codes = labels.categories, labels.codes
    order = np.argsort(codes, kind="stable")
    for symbol, rows in zip(
        symbols, np.split(order, np.cumsum(np.bincount(codes))[:-1]), strict=True
    ):
        own = quotes.take(as_slice(rows))
        if symbol:
            yield replace(own, symbol=symbol)
        elif (priced := own.columns["close"] > 0).any():
            raise DataError(f"{own.place(priced.argmax())} has no symbol in {title}. Fill it in.")


def _check_symbols_differ(found: list[Quotes]) -> None:
    closes = [quotes.columns["close"] for quotes in found]
    if len(closes) <= 7 and len(set(map(len, closes))) == 1 and are_one_range(closes):
        names = ", ".join(quotes.symbol for quotes in found[:4])
        raise DataError(
            f"{found[0].origin.name}: {names} move like one symbol's open, high, low and close. "
            "Name them with data.columns, or if they are symbols, list them in data.symbols."
        )
