"""CSV and other delimited text."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from foretest.core.errors import DataError
from foretest.core.tables import limits
from foretest.core.tables.header import HEAD_ROWS, Header, Row, first_bar, names_row, read_header
from foretest.core.tables.spelling import is_number, is_spelled_date, proves_decimal_point
from foretest.core.tables.table import Cells, NoTableError, Origin, Table
from foretest.core.tables.vocabulary import VALUES, role_of

SEPARATORS = "\t;|, "
"""In order of preference: a comma or a space may well stand inside a number or a date."""

ENCODINGS = "utf_16 utf_16_le cp1252 cp1251 gb18030 big5 cp932 cp949"

Types = tuple[pa.DataType, ...]

_PLAIN = re.compile(r"(-?\d+(\.\d*)?([eE][-+]?\d+)?|null|NaN|nan)?")
_FIGURES = re.compile(r"\d(\D{0,9}\d){5}")
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|\Z)")


def read_text(content: memoryview, origin: Origin) -> Table:
    content, encoding = _as_utf8(content, origin)
    lines = _first_lines(content, origin)
    origin = replace(origin, unit="line", separator=_separator(lines, origin), encoding=encoding)
    try:
        return _table(content, lines, origin)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise DataError(
            f"{origin.name} is not valid delimited text: {str(error)[:200]}. "
            "Look for a quotation mark that is never closed."
        ) from None


def _as_utf8(content: memoryview, origin: Origin) -> tuple[memoryview, str]:
    encoding = origin.options.encoding or _encoding(content)
    if encoding == "ascii" and not origin.options.encoding:
        return content, "utf_8"
    try:
        return memoryview(str(content, encoding).removeprefix("\ufeff").encode()), encoding
    except UnicodeError:
        raise NoTableError(
            f"{origin.name} is not text in {encoding}. Set {origin.key('encoding')}, or save it "
            "as CSV, xlsx or Parquet."
        ) from None


def _encoding(content: memoryview) -> str:
    """Valid UTF-8 is left to no guess: amid figures, a few letters fit several encodings."""
    if 0 not in content[:4]:
        if all(block.isascii() for block in _blocks(content)):
            return "ascii"
        if len(str(content, "utf_8", "ignore").encode()) == len(content):
            return "utf_8"
    guess = from_bytes(bytes(content), cp_isolation=ENCODINGS.split(), threshold=1).best()
    return guess.encoding if guess else "utf_8"


def _blocks(content: memoryview) -> Iterator[bytes]:
    size = 1 << 18
    return (bytes(content[start : start + size]) for start in range(0, len(content), size))


def _first_lines(content: memoryview, origin: Origin) -> list[str]:
    start = bytes(content[: limits.LINE_LENGTH.most + 1]).lstrip()
    if not start:
        raise NoTableError(f"{origin.name} is empty. Export it again.")
    if kind := re.match(rb'(?i)(<!doctype|<html|<\?xml|<table)|\[\s*[\[{]|\{\s*"', start):
        raise NoTableError(
            f"{origin.name} is {'a web page or XML' if kind[1] else 'JSON'}, not delimited text. "
            "Export it as CSV, or read it with pandas and pass the DataFrame."
        )
    limits.LINE_LENGTH.check(origin.name, len(start.splitlines()[0]) if b"\n" not in start else 0)
    found = _LINE.finditer(content, 0, HEAD_ROWS * limits.LINE_LENGTH.most // 10)
    lines = [line[0] for line in islice(found, HEAD_ROWS)]
    limits.LINE_LENGTH.check(origin.name, max(map(len, lines)))
    return [line.decode(errors="replace") for line in lines]


def _separator(lines: list[str], origin: Origin) -> str:
    """Sniffed from three rows with figures, away from titles and footers."""
    middle = (len(lines) - 2) // 2
    figures = filter(_FIGURES.search, [*lines[middle:], *reversed(lines[:middle])])
    sniffer, votes = csv.Sniffer(), []
    sniffer.preferred = list(SEPARATORS)
    for line in islice(figures, 3):
        with suppress(csv.Error):
            votes.append(sniffer.sniff(line.strip(" \r\n")[:1000], SEPARATORS).delimiter)
    if not votes:
        raise no_bars(origin)
    # A title has spaces, whatever separates the cells.
    return max(
        SEPARATORS, key=lambda separator: votes.count(separator) / (3 if separator == " " else 1)
    )


def no_bars(origin: Origin) -> NoTableError:
    return NoTableError(
        f"{origin.name} has no row with both a date and a price in its first {HEAD_ROWS}. "
        "Each bar needs a row of its own, such as 2024-01-31,187.04."
    )


def _table(content: memoryview, lines: list[str], origin: Origin) -> Table:
    rows, ends = _first_rows(lines, origin)
    first = first_bar(rows)
    if first is None:
        raise no_bars(origin)
    above, bars, skipped = _with_index_name(rows[:first], rows[first]), rows[first:], ends[first]
    widths = _widths(above, bars)
    body = pa.py_buffer(content)[len("".join(lines[:skipped]).encode()) :]
    quotes = sum(block.count(b'"') for block in _blocks(content) if b'"' in block)
    # Arrow reads only rows of one length, with nothing between a separator and a quote.
    square = _fits(bars[0], widths) and origin.separator != " " and ' "' not in lines[skipped]
    if square and quotes % 2 == 0:
        header = read_header(above, len(bars[0]))
        for types in dict.fromkeys([_types(header, bars, origin), _texts(len(bars[0]))]):
            with suppress(pa.ArrowInvalid):
                columns = _columns(body, origin, types, quoted=bool(quotes))
                return Table.starting_at(skipped + 1, origin, header, columns)
    columns = _columns(_squared(body, origin, widths, skipped), origin, _texts(widths[-1]), True)
    return Table.starting_at(skipped + 1, origin, read_header(above, widths[-1]), columns)


def _first_rows(lines: list[str], origin: Origin) -> tuple[list[list[str]], list[int]]:
    """With how many lines come before each."""
    reader = csv.reader(lines, delimiter=origin.separator, skipinitialspace=True)
    rows, ends = [], [0]
    for row in reader:
        limits.COLUMNS.check(origin.name, len(row))
        rows.append(list(map(str.strip, row)))
        ends.append(reader.line_num)
    return rows, ends


def _with_index_name(above: list[list[str]], bar: Row) -> list[list[str]]:
    """R writes no name for the column of dates, not even an empty one."""
    if not above or len(above[-1]) + 1 != len(bar) or not (bar[-1] and is_spelled_date(bar[0])):
        return above
    return above if "time" in map(role_of, above[-1]) else [*above[:-1], ["", *above[-1]]]


def _widths(above: list[list[str]], bars: list[list[str]]) -> range:
    """How many cells a bar's row may have, not counting empty ones past the last name."""
    usual = sorted(len(row) for row in bars if any(row))
    width = usual[len(usual) // 2]
    index = names_row(above, width)
    names = ["?"] * width if index is None else above[index]
    return range(_filled_length(names), len(names) + 1)


def _filled_length(row: Row) -> int:
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def _fits(row: Row, widths: range) -> bool:
    return len(row) >= widths[0] and _filled_length(row) <= widths[-1]


def _texts(width: int) -> Types:
    return (pa.string(),) * width


def _types(header: Header, bars: list[list[str]], origin: Origin) -> Types:
    """Converting plain numbers while parsing saves a third of the time of a large file."""
    width = len(header.names)
    samples = list(zip(*(row for row in bars[:20] if len(row) == width), strict=True))
    plain = [all(map(_PLAIN.fullmatch, cells)) for cells in samples]
    pointed = [
        is_plain and any(map(proves_decimal_point, cells))
        for is_plain, cells in zip(plain, samples, strict=True)
    ]
    if origin.options.decimal == "comma" or not any(pointed):
        return _texts(width)

    def is_float(at: int) -> bool:
        # A ticker or a time of day may look like a whole number, and needs its leading zeros.
        role = role_of(header.names[at])
        whole = role in VALUES or (role == "time" and len(samples[at][0]) > 8)
        return role != "symbol" and (pointed[at] or (plain[at] and whole))

    return tuple(pa.float64() if is_float(at) else pa.string() for at in range(width))


def _columns(body: pa.Buffer, origin: Origin, types: Types, quoted: bool) -> list[Cells]:
    names = [str(column) for column in range(len(types))]
    table = arrow_csv.read_csv(
        body,
        arrow_csv.ReadOptions(column_names=names, block_size=2 * limits.LINE_LENGTH.most),
        arrow_csv.ParseOptions(
            delimiter=origin.separator, newlines_in_values=quoted, ignore_empty_lines=False
        ),
        arrow_csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)),
            null_values=["", "null"],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    columns: list[Cells] = table.columns
    return columns


def _squared(body: pa.Buffer, origin: Origin, widths: range, skipped: int) -> pa.Buffer:
    """The same lines with one number of cells. A remark becomes an empty row."""
    source = io.TextIOWrapper(pa.BufferReader(body), encoding="utf-8", newline="")
    target = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline="", write_through=True)
    reader = csv.reader(source, delimiter=origin.separator, skipinitialspace=True, strict=True)
    writer = csv.writer(target, delimiter=origin.separator, quoting=csv.QUOTE_MINIMAL)
    width = widths[-1]
    for row in reader:
        if len(row) != width:
            fits = _fits(row, widths)
            if not fits and _has_prices(row, width):
                raise DataError(
                    f"{origin.place(skipped + reader.line_num)} has {len(row)} cells where "
                    f"{width} are expected: {origin.separator.join(row)[:120]}. Complete or remove "
                    "the line, and put quotes around any value that holds the separator."
                )
            row = [*(row if fits else []), *[""] * width][:width]
        writer.writerow(row)
    return pa.py_buffer(target.detach().getvalue())


def _has_prices(row: Row, width: int) -> bool:
    cells = [cell.strip() for cell in row]
    numbers = sum(map(is_number, cells))
    return numbers >= width - 1 or (numbers > 0 and any(map(_is_long_date, cells)))


def _is_long_date(cell: str) -> bool:
    return is_spelled_date(cell) or bool(re.fullmatch(r"\d{8,}(\.0)?", cell))
