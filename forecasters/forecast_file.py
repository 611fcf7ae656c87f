"""Reads a file of forecasts made elsewhere. The format is strict, so nothing is guessed."""

import io
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from foretest.core.errors import DataError, suggest

KEYS = ["symbol", "step", "time"]
VALUES = ["predicted", "p_up"]
COLUMNS = ["forecaster", *KEYS, *VALUES, "close"]
FORMAT = "Its first row must name symbol, time (when a forecast was made), and predicted or p_up."
ZONE = r"(?<=\d\d:\d\d)(:\d\d(?:\.\d+)?)?\s*(?:Z|[-+]\d\d(?::?\d\d)?)$"


def read_content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise DataError(
            f"{path} cannot be read: {error.strerror}. Paths are relative to the config."
        ) from None


def read_forecasts(path: Path, forecaster: str | None) -> pd.DataFrame:
    """Indexed by `KEYS`, with whichever of `predicted`, `p_up` and `close` the file gives."""
    return _parse(path.name, read_content(path), forecaster)


@lru_cache(maxsize=4)  # every fold of every symbol reads the same file
def _parse(name: str, content: bytes, forecaster: str | None) -> pd.DataFrame:
    file = _open(name, content).of_forecaster(forecaster)
    if not (given := [column for column in VALUES if file.gives(column)]):
        raise DataError(f"{name} has no value under predicted or p_up. {FORMAT}")
    table = pd.DataFrame({"symbol": file.symbols(), "step": file.steps(), "time": file.times()})
    if "predicted" in given:
        table["predicted"] = file.prices("predicted")
    if "p_up" in given:
        table["p_up"] = file.probabilities()
    if file.gives("close"):
        table["close"] = file.prices("close")
    file.require("time", ~table.duplicated(KEYS), "comes twice for its symbol and step. Remove one")
    return table.set_index(KEYS).sort_index()


@dataclass(frozen=True)
class _File:
    name: str
    cells: pd.DataFrame
    """Indexed by line number, or for Parquet by row number. Empty cells are missing values."""

    def of_forecaster(self, forecaster: str | None) -> "_File":
        labels = self.cells.get("forecaster", pd.Series()).dropna().unique().tolist()
        if forecaster is None and len(labels) > 1:
            raise DataError(
                f"{self.name} holds several forecasters. Set forecaster to one of: "
                f"{', '.join(map(str, labels))}."
            )
        if forecaster is None:
            return self
        if forecaster not in labels:
            hint = suggest(forecaster, map(str, labels))
            raise DataError(f'forecaster: {self.name} has no rows of "{forecaster}". {hint}')
        return _File(self.name, self.cells[self.cells["forecaster"] == forecaster])

    def gives(self, column: str) -> bool:
        return column in self.cells and bool(self.cells[column].notna().any())

    def symbols(self) -> pd.Series:
        self.require("symbol", self.cells["symbol"].notna(), "is empty. Fill it in")
        return self.cells["symbol"].astype(str)

    def steps(self) -> pd.Series | int:
        if "step" not in self.cells:
            return 1
        steps = self._numbers("step")
        self.require("step", (steps >= 1) & (steps % 1 == 0), "is not a step. Count them from 1")
        return steps.astype(int)

    def times(self) -> pd.Series:
        """Dates stay the exchange's own, whatever their zone; other zoned times become UTC."""
        codes, distinct = pd.factorize(self.cells["time"], use_na_sentinel=False)
        text = distinct.astype(str)
        local = pd.to_datetime(
            text.str.replace(ZONE, r"\1", regex=True), format="ISO8601", errors="coerce", utc=True
        )
        if not local.is_normalized:
            local = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        times = pd.Series(local.tz_localize(None)[codes], self.cells.index)
        advice = "is not a time. Write it like 2020-01-31 or 2020-01-31 09:30"
        self.require("time", times.notna(), advice)
        return times

    def prices(self, column: str) -> pd.Series:
        prices = self._numbers(column)
        self.require(column, prices > 0, "is not a price. Give prices, not returns")
        return prices

    def probabilities(self) -> pd.Series:
        p_up = self._numbers("p_up")
        self.require("p_up", p_up.between(0, 1), "is not a probability. Give it from 0 to 1")
        return p_up

    def require(self, column: str, valid: pd.Series, complaint: str) -> None:
        if not valid.all():
            row = valid.idxmin()
            cell = self.cells.at[row, column]
            shown = "" if pd.isna(cell) else cell
            raise DataError(f'{self.name}:{row}: {column} "{shown}" {complaint}.')

    def _numbers(self, column: str) -> pd.Series:
        finite = np.isfinite(pd.to_numeric(self.cells[column], errors="coerce").astype(float))
        self.require(column, finite, "is not a number. Write it like 1234.5")
        return self.cells[column].astype(float)  # exact, which to_numeric is not


def _open(name: str, content: bytes) -> _File:
    try:
        cells = _parquet_cells(content) if content.startswith(b"PAR1") else _csv_cells(content)
    except (ValueError, OSError) as error:
        reason = str(error).strip().rstrip(".")
        raise DataError(f"{name} is not Parquet or UTF-8 CSV: {reason}. {FORMAT}") from None
    cells.columns = ["_".join(str(column).lower().split()) for column in cells.columns]
    cells = cells.loc[:, cells.columns.isin(COLUMNS)].dropna(how="all")
    for column in ("symbol", "time"):
        if column not in cells:
            raise DataError(f'{name} has no column "{column}". {FORMAT}')
    if repeated := cells.columns[cells.columns.duplicated()].tolist():
        raise DataError(f'{name} has two columns "{repeated[0]}". Remove one.')
    return _File(name, cells)


def _parquet_cells(content: bytes) -> pd.DataFrame:
    cells = pd.read_parquet(io.BytesIO(content))
    cells = cells.reset_index(drop=not any(cells.index.names), allow_duplicates=True)
    return cells.set_axis(cells.index + 1)


def _csv_cells(content: bytes) -> pd.DataFrame:
    header = content.partition(b"\n")[0]
    rows = pd.read_csv(
        io.BytesIO(content),
        sep=max(",;\t", key=lambda separator: header.count(separator.encode())),
        header=None,
        dtype=str,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    rows = rows.apply(lambda column: column.str.strip()).replace("", None).set_axis(rows.index + 1)
    return rows.iloc[1:].set_axis(rows.iloc[0], axis="columns")
