"""Small tables without dates, such as lists of symbols: their rows as text."""

import csv
import io
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from foretest.core.errors import DataError
from foretest.tables import limits
from foretest.tables.csv import as_utf8
from foretest.tables.excel import read_sheets
from foretest.tables.frames import read_parquet
from foretest.tables.table import Origin, Table

Row = list[str]


class Reading(NamedTuple):
    """A sheet, or a text under one separator."""

    origin: Origin
    rows: list[Row]


def read_rows(path: Path, origin: Origin) -> list[Reading] | Table:
    """Every way to read the file, for the caller to choose from. Parquet has one, with names."""
    try:
        limits.FILE_SIZE.check(origin.name, path.stat().st_size / limits.MEGABYTE)
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror or error}.") from None
    if content.startswith(b"PAR1"):
        return read_parquet(content, origin)
    if content.startswith(b"PK\x03\x04"):
        sheets = read_sheets(content, origin)
        return [Reading(replace(origin, sheet=title), rows) for title, rows in sheets.items()]
    return _delimited(as_utf8(content, origin)[0].decode(), replace(origin, unit="line"))


def _delimited(text: str, origin: Origin) -> list[Reading]:
    readings: list[Reading] = []
    problem = ""
    for separator in "\t;|, ":
        lines = io.StringIO(text.removeprefix("\ufeff"), newline="")
        try:
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            rows = [[cell.strip() for cell in row] for row in reader]
        except csv.Error as error:
            problem = str(error)
            continue
        # A name has spaces, whatever separates the cells.
        if separator != " " or not any(len(row) > 1 for each in readings for row in each.rows[-9:]):
            readings.append(Reading(replace(origin, separator=separator), rows))
    if not readings:
        raise DataError(f"{origin.name} is not delimited text: {problem}. Save it as CSV.")
    return readings
