"""A broker's list of positions, as people save it: which rows hold something, and how much.

A misread size becomes a real order, so whatever could be read in two ways is refused.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import isfinite
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from foretest.core.arrays import Floats
from foretest.core.errors import DataError, Note
from foretest.marketdata.extras.lists import some_of
from foretest.tables.frames import read_frame
from foretest.tables.header import Header
from foretest.tables.numbers import Numbers, OpenMarkError
from foretest.tables.options import TableOptions
from foretest.tables.patterns import MISSING, is_number, is_spelled_date
from foretest.tables.rows import Reading, Row, read_rows
from foretest.tables.table import NoTableError, Origin, Table, composed
from foretest.tables.vocabulary import meaning, words

SUBJECT = "holdings"

# Names of columns, without case, accents, spaces and punctuation. Each line beats the next.
_SIZES = (
    """quantity qty size shares units position positions pos netposition netpos netqty netquantity
    positionsize positionqty positionquantity totalquantity totalqty quantityheld qtyheld sharesheld
    unitsheld sharesowned noofshares numberofshares numshares sharecount sharequantity contracts
    currentquantity openquantity openqty positionamt stuck stucke stueck stuckzahl stucknominal
    anzahl menge bestand aantal antal antall quantite qte cantidad titulos quantidade qtd qtde
    quantita ilosc adet количество колво 数量 持仓数量 股票余额 证券数量 股數 庫存股數
    保有数量 保有株数 株数 수량 보유수량""",
    "holding holdings held nominal nominale",
    "balance total totalbalance amount",
)
_MAY_BE_MONEY = 2
_SYMBOLS = (
    "financialinstrument symbolisin symbolcusip tickercode epic underlying kurzel tickerkurzel"
)
_NAMES = "description securityname investmentname holding investment currency"
_SIDES = {
    1: "long l buy b bought lang kauf achat compra 多 買 매수",
    -1: "short s sell sold shortsell sellshort kurz verkauf vente venta 空 売 매도",
}
_SIDE_NAMES = frozenset({"side", "direction", "longshort", "ls", "buysell", "bs", "positionside"})
_OF_TRADES = frozenset({"action", "transactiontype", "transcode", "activity", "tradeprice"})
_ACCOUNTS = frozenset(
    {"account", "accountnumber", "accountname", "accountid", "accountno", "clientaccountid"}
    | {"portfolio", "depot", "konto", "reportdate", "asof", "asofdate"}
)
_SUMS = re.compile(r"\b((sub)?totals?|summe|gesamt|cash|pending activity)\b|合计|合計|합계", re.I)
_MONEY = re.compile(r"[$€£¥%]|USD|EUR|GBP")
_OPTION = re.compile(r"(?i)((equity|index|stock|futures?|and) )*(options?|opt|fop|call|put)s?")
_ISIN = re.compile(r"[A-Z]{2}[A-Z\d]{9}\d")


class Lot(NamedTuple):
    name: str
    """As the broker spells it."""
    size: float
    place: str
    account: tuple[object, ...]
    """What tells one account of the file from another."""
    is_option: bool = False


@dataclass(frozen=True)
class _Section:
    """A header and the rows below it."""

    origin: Origin
    names: Row
    rows: dict[int, Row]
    """By line."""

    def column(self, at: int) -> list[str]:
        return [row[at] for row in self.rows.values()]

    def named(self, test: Callable[[str], object]) -> list[int]:
        return [at for at, name in enumerate(self.names) if test(_key(name))]

    def only(self, test: Callable[[Row], object]) -> "_Section":
        return replace(self, rows={line: row for line, row in self.rows.items() if test(row)})

    def error(self, line: int, problem: str) -> DataError:
        return DataError(f"{self.origin.place(line)}: {problem}")


def read_lots(
    source: Path | pd.DataFrame, is_known: Callable[[str], bool], notes: list[Note]
) -> list[Lot]:
    """`is_known` tells a symbol of the study, which may be spelled like a cash row or a total."""
    readings = _readings(source)
    found = [sections for each in readings if (sections := list(_sections(each)))]
    if not found:
        raise _no_columns(readings)
    if not found[0][0].origin.sheet:  # one text, under several separators
        found = [max(found, key=lambda sections: len(sections[0].names))]
    sections = [each for sections in found for each in sections]
    if not (lists := [each for each in sections if not _lists_trades(each)]):
        raise DataError(
            f"{sections[0].origin.name} lists trades, not what is held now. Export the positions."
        )
    return [
        lot._replace(account=(number, *lot.account))
        for number, section in enumerate(lists)
        for lot in _lots(section, is_known, notes)
    ]


def _readings(source: Path | pd.DataFrame) -> list[Reading]:
    origin = Origin(str(source) if isinstance(source, Path) else SUBJECT, "", TableOptions())
    if isinstance(source, pd.DataFrame) and source.empty:
        return [Reading(origin, [["symbol", "size"]])]
    try:
        read = read_rows(source, origin) if isinstance(source, Path) else read_frame(source, origin)
    except NoTableError:
        raise DataError(f"{origin.name} holds no table. Save it as CSV or xlsx.") from None
    if not isinstance(read, Table):
        return read
    cells = [[read.text(row, at) for at in range(len(read.columns))] for row in read.lines - 1]
    return [Reading(origin, [read.header.names, *cells])]


def _no_columns(readings: Sequence[Reading]) -> DataError:
    name = readings[0].origin.name
    rows = [[cell for cell in row if cell] for each in readings for row in each.rows]
    if not any(rows):
        return DataError(f"{name} is empty. For an account that holds nothing, write symbol,size.")
    return DataError(
        f"{name}: cannot tell which columns hold the symbol and the number of units, of "
        f'{some_of([cell[:40] for cell in max(rows, key=len)], 12)}. Name them "symbol" and "size".'
    )


def _key(name: str) -> str:
    """`Qty (Quantity)` is qty, but `Size (%)` and `Position $` are no number of units."""
    return "" if _MONEY.search(name) else "".join(words(re.sub(r"(?<=.)\(.*\)", "", name)))


def _size_rank(name: str) -> int | None:
    key = re.sub(r"^(long|short)(?=.)|(?<=.)(long|short)$", "", _key(name))
    return next((rank for rank, names in enumerate(_SIZE_KEYS) if key in names), None)


_SIZE_KEYS = [{_key(name) for name in names.split()} for names in _SIZES]
_SIDE_OF = {_key(word): side for side, names in _SIDES.items() for word in names.split()}


def _symbol_rank(name: str) -> tuple[int, ...] | None:
    """It starts with 0 for a column of symbols, and with 1 for one that may hold full names."""
    if (known := meaning(name)) and known.role in ("symbol", "name"):
        return (known.role == "name", *known.rank)
    if _key(name) in _SYMBOLS.split() or {"symbol", "ticker"} & set(words(name)[-2:]):
        return (0, 99)
    return (1, 99) if _key(name) in _NAMES.split() else None


def _is_header(row: Row) -> bool:
    names = [cell for cell in row if len(cell) < 40]
    sizes = [name for name in names if _size_rank(name) is not None]
    symbols = [name for name in names if _symbol_rank(name)]
    return bool(sizes and symbols) and len({*sizes, *symbols}) > 1 and not any(map(is_number, row))


def _is_remark(row: Row) -> bool:
    """Some brokers' symbols begin with # too, and so may a header."""
    return row[0].startswith("#") and not (_is_header(row) or any(map(is_number, row[1:])))


def _sections(reading: Reading) -> Iterator[_Section]:
    origin, rows = reading.origin, dict(enumerate(reading.rows, 1))
    # A statement of Interactive Brokers has many tables, whose name begins each of their rows.
    if any(row[1:2] == ["Header"] for row in rows.values()):
        rows = {line: row for line, row in rows.items() if row[:1] == ["Open Positions"]}
    rows = {line: row for line, row in rows.items() if any(row) and not _is_remark(row)}
    heads = [line for line, row in rows.items() if _is_header(row)]
    if not heads and rows and all(len(row) == 2 and is_number(row[1]) for row in rows.values()):
        yield _Section(origin, ["symbol", "size"], rows)
    for head, end in zip(heads, [*heads[1:], len(reading.rows) + 1], strict=False):
        names, below = rows[head], {line: rows[line] for line in range(head, end) if line in rows}
        for line, row in below.items():
            if any(row[len(names) :]) and any(map(is_number, row)):
                raise DataError(
                    f"{origin.place(line)} has more cells than the header. Put quotes around any "
                    "value that holds the separator."
                )
        padded = {line: [*row, *[""] * len(names)][: len(names)] for line, row in below.items()}
        yield _Section(origin, names, {line: row for line, row in padded.items() if line != head})


def _lists_trades(section: _Section) -> bool:
    """A column of buttons may be called Action too."""
    cells = {cell for at in section.named(_OF_TRADES.__contains__) for cell in section.column(at)}
    return len(cells - {""}) > 1 or any(is_number(cell) or _key(cell) in _SIDE_OF for cell in cells)


def _lots(section: _Section, is_known: Callable[[str], bool], notes: list[Note]) -> Iterator[Lot]:
    symbol = _symbol_column(section, is_known)
    columns = _size_columns(section, symbol)
    section = _without_details(section).only(lambda row: _holds(row, symbol, columns, is_known))
    if not section.rows:
        return
    sizes = np.zeros(len(section.rows))
    for at, are_shorts in columns.items():
        numbers = _numbers(section, at, notes)
        sizes += -abs(numbers) if are_shorts else numbers
    accounts = section.named(_ACCOUNTS.__contains__)
    for (line, row), size in zip(section.rows.items(), sizes.tolist(), strict=True):
        name = _tidied(row[symbol])
        if _is_missing(name):
            raise section.error(line, "a size has no symbol. Add it, or remove the row.")
        if all(_is_missing(row[at]) for at in columns) or not isfinite(size):
            raise section.error(line, f"{name} has no size. Add it, or remove the row.")
        place, account = section.origin.place(line), tuple(row[at] for at in accounts)
        yield Lot(name, _signed(size, section, line), place, account, _is_option(section, row))


def _tidied(cell: str) -> str:
    """Without the marks that keep a spreadsheet from reading 0700 as a number, or a footnote's."""
    return composed(cell.removeprefix("=").strip("'\"* \N{NO-BREAK SPACE}"))


def _is_missing(cell: str) -> bool:
    return bool(re.match(MISSING, cell)) and cell not in ("NA", "NAN", "ND", "NAT", "NAD")


def _symbol_column(section: _Section, is_known: Callable[[str], bool]) -> int:
    """Of a ticker, a name and an ISIN, the one in which the study's symbols are."""
    ranks = {at: rank for at, name in enumerate(section.names) if (rank := _symbol_rank(name))}
    known = {at: sum(is_known(_tidied(cell)) for cell in section.column(at)) for at in ranks}
    best = min(ranks, key=lambda at: (not known[at], ranks[at]))
    held = section.only(lambda row: any(map(is_number, row)) and not _SUMS.search(row[best]))
    for line, row in () if known[best] else held.rows.items():
        if _ISIN.fullmatch(cell := row[best]) or re.search(r"[A-Za-z]{3} [A-Za-z]{2}", cell):
            raise section.error(
                line,
                f'"{cell}" is no ticker, so it may be one of the study\'s symbols. Add a column '
                f'"symbol", or say which it is with --alias "{cell}=SYMBOL".',
            )
    return best


def _size_columns(section: _Section, symbol: int) -> dict[int, bool]:
    """Each with whether it holds shorts, as longs and shorts may have a column each."""
    ranks = {
        at: rank
        for at, name in enumerate(section.names)
        if at != symbol and (rank := _size_rank(name)) is not None
    }
    filled = [at for at in ranks if any(map(is_number, section.column(at)))] or list(ranks)
    best = [at for at in filled if ranks[at] == min(ranks[each] for each in filled)]
    shorts = [at for at in best if "short" in words(section.names[at])]
    longs = list({tuple(section.column(at)): at for at in best if at not in shorts}.values())
    if len(longs) > 1:
        first, second = (section.names[at] for at in longs[:2])
        raise DataError(
            f'{section.origin.name}: both "{first}" and "{second}" could be the number of units '
            "held. Remove or rename one."
        )
    return dict.fromkeys(longs, False) | dict.fromkeys(shorts[:1], True)


def _without_details(section: _Section) -> _Section:
    """Where a row sums up a symbol's lots, they would count twice."""
    levels = ({cell.casefold() for cell in section.column(at)} for at in range(len(section.names)))
    at = next((at for at, own in enumerate(levels) if {"summary", "lot"} <= own), None)
    return section if at is None else section.only(lambda row: row[at].casefold() == "summary")


def _holds(row: Row, symbol: int, sizes: Iterable[int], is_known: Callable[[str], bool]) -> bool:
    """As opposed to a remark, cash, a total, or a lot that is listed by date under its symbol."""
    name, has_size = _tidied(row[symbol]), any(re.search(r"\d", row[at]) for at in sizes)
    is_sum = _SUMS.search(" ".join(row) if _is_missing(name) else name)
    if is_known(name):
        return has_size or not is_sum
    return has_size and not is_sum and not is_spelled_date(name)


def _numbers(section: _Section, at: int, notes: list[Note]) -> Floats:
    title, origin = section.names[at], section.origin
    for line, row in section.rows.items():
        if _MONEY.search(row[at]):
            raise section.error(line, f'"{row[at]}" in {title} is not a number of units.')
    if _size_rank(title) == _MAY_BE_MONEY:
        notes.append(Note(SUBJECT, f'The column "{title}" is read as units held, not as money.'))
    cells = (section.column(each) for each in range(len(section.names)))
    table = Table(
        origin,
        Header(section.names, [""] * len(section.names)),
        [pa.chunked_array([[cell or None for cell in each]], pa.string()) for each in cells],
        np.array(list(section.rows), np.int32),
    )
    try:
        return np.nan_to_num(Numbers(table).read(at), posinf=np.inf, neginf=np.inf)
    except OpenMarkError:
        line, text = next((n, row[at]) for n, row in section.rows.items() if _has_mark(row[at]))
    if origin.separator != ",":  # who writes decimal commas seldom parts cells with commas
        raise section.error(
            line, f'"{text}" may have a decimal or a thousands mark. Write it without the latter.'
        )
    notes.append(Note(SUBJECT, f'The comma in sizes such as "{text}" is read as a thousands mark.'))
    pointed = replace(origin, options=TableOptions(decimal="point"))
    return np.nan_to_num(Numbers(replace(table, origin=pointed)).read(at))


def _has_mark(cell: str) -> bool:
    return "," in cell or "." in cell


def _signed(size: float, section: _Section, line: int) -> float:
    """A column such as Term says long and short too, but of the time held."""
    for name, cell in zip(section.names, section.rows[line], strict=True):
        is_side = _key(name) in _SIDE_NAMES
        may_be = words(name)[-1:] in (["type"], ["position"]) and len(cell) > 1
        if (
            not (is_side or may_be)
            or _is_missing(cell)
            or _key(cell) in ("both", "net")
            or not size
        ):
            continue
        side = _SIDE_OF.get(_key(cell))
        if side == -1:
            return -abs(size)
        if (side is None and is_side) or (side == 1 and size < 0):
            raise section.error(
                line, f'{name} is "{cell}", and the size {size:g}. Is that long or short? Write '
                "the side as long or short, or leave it out and give a short a minus sign.",
            )  # fmt: skip
    return size


def _is_option(section: _Section, row: Row) -> bool:
    """Some brokers list one under the symbol of its share."""
    kinds = section.named(lambda key: key.endswith(("type", "class", "category", "putcall")))
    strikes = section.named(lambda key: key.startswith("strike"))
    return any(_OPTION.fullmatch(row[at]) for at in kinds) or any(
        re.search("[1-9]", row[at]) for at in strikes
    )
