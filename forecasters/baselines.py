"""The forecasts that any model has to beat."""

from typing import ClassVar

import numpy as np
import pandas as pd

from foretest.core.errors import DataError
from foretest.core.forecast import Forecast, Positions
from foretest.forecasters.base import Forecaster


class Naive(Forecaster):
    """Every future close equals the last one."""

    trusted: ClassVar[bool] = True

    def predict(self, bars: pd.DataFrame, origins: Positions) -> Forecast:
        close = bars["close"].to_numpy()[origins, None]
        return Forecast(prices=np.repeat(close, self.horizon, axis=1))


class Drift(Forecaster):
    """The last close, grown at the training window's mean log return."""

    trusted: ClassVar[bool] = True
    _mean_return: float

    def fit(self, past: pd.DataFrame) -> None:
        if len(past) < 2:
            raise DataError(f"drift needs 2 bars, but has {len(past)}. Raise walk_forward.train.")
        self._mean_return = np.diff(np.log(past["close"].to_numpy())).mean()

    def predict(self, bars: pd.DataFrame, origins: Positions) -> Forecast:
        growth = np.exp(self._mean_return * np.arange(1, self.horizon + 1))
        return Forecast(prices=bars["close"].to_numpy()[origins, None] * growth)
