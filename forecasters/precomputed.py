"""Forecasts made elsewhere, matched to the bars by symbol and origin time."""

import hashlib
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from foretest.core.calendar import format_time
from foretest.core.errors import DataError
from foretest.core.forecast import FitLog, Floats, Forecast, Positions
from foretest.core.settings import ConfigPath
from foretest.forecasters.base import Forecaster
from foretest.forecasters.forecast_file import read_content, read_forecasts

CLOSE_TOLERANCE = 1e-3
"""Allows for rounding in the file."""


class Precomputed(Forecaster):
    """Forecasts read from a file. foretest cannot tell whether they saw the future."""

    file: ConfigPath
    """A CSV or Parquet file of `symbol`, `time`, `predicted` or `p_up`, and optionally `step`."""
    forecaster: str | None = None
    """Whose rows to take, if a `forecaster` column names several, as in a run's own forecasts."""

    trusted: ClassVar[bool] = True

    def fit(self, past: pd.DataFrame) -> FitLog:
        caveat = (
            f"These forecasts were read from {self.file.name}. foretest cannot vouch for them: if "
            "they were made with any later data, every figure for them is too good."
        )
        return FitLog(notes=(caveat,))

    def predict(self, bars: pd.DataFrame, origins: Positions) -> Forecast:
        rows = self._rows(bars.index[origins])
        if "close" in rows:
            self._check_closes(rows["close"].loc[1], bars["close"].iloc[origins])
        return Forecast(self._by_origin(rows, "predicted"), self._by_origin(rows, "p_up"))

    def outside_inputs(self) -> bytes:
        return hashlib.sha256(read_content(self.file)).digest()

    def _rows(self, times: pd.DatetimeIndex) -> pd.DataFrame:
        """Indexed by step, then by origin."""
        table = read_forecasts(self.file, self.forecaster)
        if self.symbol not in (symbols := table.index.levels[0]):
            raise DataError(
                f'{self.file.name} has no rows for the symbol "{self.symbol}", only for '
                f"{', '.join(symbols[:5])}. Add them, or name the symbol as the data does."
            )
        wanted = pd.MultiIndex.from_product([range(1, self.horizon + 1), times])
        rows = table.loc[self.symbol].reindex(wanted)
        if len(missing := wanted[rows.isna().any(axis=1)]):
            step, time = missing[0]
            raise DataError(
                f"{self.file.name} has no forecast of {self.symbol} made at {format_time(time)} "
                f"for step {step}. Add it, or fit walk_forward, data.end and horizon to the file. "
                "Its time is the bar a forecast was made at, not the bar it is for."
            )
        return rows

    def _check_closes(self, in_file: pd.Series, in_data: pd.Series) -> None:
        """A file stamped a bar off, or adjusted in another way, would score as a false edge."""
        if (differs := ~np.isclose(in_file, in_data, rtol=CLOSE_TOLERANCE, atol=0)).any():
            row = differs.argmax()
            raise DataError(
                f"{self.file.name} gives {self.symbol} a close of {in_file.iloc[row]:g} at "
                f"{format_time(in_data.index[row])}, but the data has {in_data.iloc[row]:g}. Check "
                "data.adjust, and that time and close are those of the bar a forecast was made at."
            )

    def _by_origin(self, rows: pd.DataFrame, column: str) -> Floats | None:
        return rows[column].to_numpy().reshape(self.horizon, -1).T if column in rows else None

    @model_validator(mode="after")
    def _is_readable(self) -> Self:
        try:
            read_forecasts(self.file, self.forecaster)
        except DataError as error:
            raise ValueError(str(error)) from None
        return self
