"""Reads a file of forecasts made elsewhere."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from foretest.core.errors import DataError
from foretest.core.settings import ConfigPath
from foretest.core.tables.files import read_tables
from foretest.core.tables.options import TableOptions
from foretest.core.tables.table import Table
from foretest.forecasters.forecast_rows import ForecastRows

UNNAMED = ""
"""The symbol of a file that names none."""


class ForecastFile(TableOptions):
    file: ConfigPath
    """A table of `time`, `predicted` or `p_up`, and optionally `symbol`, `step` and `close`."""
    forecaster: str | None = None
    """Whose rows to take, if a `forecaster` column names several, as in a run's own forecasts."""


@dataclass(frozen=True)
class FileForecasts:
    series: Mapping[tuple[str, int], pd.DataFrame]
    """By symbol and step. Each is indexed by origin time, and has those of `predicted`, `p_up` and
    `close` that the file gives."""
    needs_zone: bool
    """Whether it has times of day, and nothing says on which clock."""

    @property
    def symbols(self) -> list[str]:
        return sorted({symbol for symbol, _ in self.series})


def read_forecasts(source: ForecastFile) -> FileForecasts:
    """Every fold of every symbol asks, so the file is parsed again only when it has changed."""
    try:
        status = source.file.stat()
    except OSError as error:
        raise DataError(
            f"{source.file} cannot be read: {error.strerror}. Paths are relative to the config."
        ) from None
    settings = {name: getattr(source, name) for name in ForecastFile.model_fields}
    version = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _parse(ForecastFile.model_construct(**settings), version)


@lru_cache(maxsize=8)
def _parse(source: ForecastFile, version: tuple[int, ...]) -> FileForecasts:
    tables = list(read_tables(source.file, source, notes=[]))
    parts = [ForecastRows.of(table, source.forecaster) for table in tables]
    frames = [
        part.read(part.table.origin.symbol if len(parts) > 1 else UNNAMED, source.timezone)
        for part in parts
    ]
    needs_zone = not source.timezone and any(part.has_bare_clocks for part in parts)
    return FileForecasts(dict(_by_symbol_and_step(frames, [p.table for p in parts])), needs_zone)


def _by_symbol_and_step(
    frames: list[pd.DataFrame], tables: list[Table]
) -> Iterator[tuple[tuple[str, int], pd.DataFrame]]:
    rows = pd.concat(frames, keys=range(len(frames))).drop_duplicates()
    if (twice := rows.duplicated(["symbol", "step", "time"])).any():
        part, row = rows.index[np.argmax(twice)]
        raise DataError(
            f"{tables[part].origin.place(tables[part].lines[row])} gives a second forecast for the "
            "same symbol, time and step. Remove one, or tell them apart with a column named "
            "symbol, step or forecaster."
        )
    for (symbol, step), group in rows.groupby(["symbol", "step"]):
        yield (symbol, step), group.drop(columns=["symbol", "step"]).set_index("time")
