"""Puts inputs on a common scale, by statistics of the training bars alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.forecast import Floats
from foretest.forecasters.encodings import OUTLIER

Singles = NDArray[np.float32]

ROUNDING = 1e-12
"""A spread this small beside the values themselves is rounding error, not variation."""
FAR_OUTSIDE = 1e6


@dataclass(frozen=True)
class Scaler:
    """Missing values go to the middle, as does an input that never varied in training."""

    centre: Floats
    gain: Floats
    middle: float
    limit: float

    @classmethod
    def standard(cls, inputs: pd.DataFrame) -> Self:
        """To mean 0 and standard deviation 1, with outliers cut."""
        return cls._from(inputs.mean(), inputs.std(), middle=0.0, limit=OUTLIER)

    @classmethod
    def min_max(cls, inputs: pd.DataFrame, low: float, high: float) -> Self:
        least, most = inputs.min(), inputs.max()
        spread = (most - least) / (high - low)
        return cls._from((least + most) / 2, spread, middle=(low + high) / 2, limit=FAR_OUTSIDE)

    @classmethod
    def _from(cls, centre: pd.Series, spread: pd.Series, *, middle: float, limit: float) -> Self:
        centres, spreads = centre.to_numpy(), spread.to_numpy()
        gain = 1 / np.where(spreads > ROUNDING * np.abs(centres), spreads, np.inf)
        return cls(np.where(np.isnan(centres), 0.0, centres), gain, middle, limit)

    def __call__(self, inputs: pd.DataFrame) -> Singles:
        offsets = np.nan_to_num((inputs.to_numpy() - self.centre) * self.gain)
        scaled = self.middle + offsets.clip(-self.limit, self.limit)
        return np.ascontiguousarray(scaled, dtype=np.float32)
