"""Makes any regressor forecast a variance without bias, whatever loss it is trained on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from foretest.core.arrays import Floats
from foretest.forecasters.sklearn.base import CHUNK_ROWS, Model
from foretest.forecasters.targets import VARIANCE_OUTPUTS


@dataclass(frozen=True)
class VarianceRegressor:
    """It learns the root, since a few wild variances would decide a fit by least squares."""

    model: Model
    scale: float = 1.0

    @classmethod
    def fitted(cls, fit: Callable[[Floats, Floats], Model], inputs: Floats, ratios: Floats) -> Self:
        """The square of a mean root is too low. The scale that mends it is the one with the least
        QLIKE, where each half of the samples is forecast by a fit to the other."""
        early, late = np.array_split(np.arange(len(ratios)), 2)
        unseen = np.empty(len(ratios))
        for learned, tried in ((early, late), (late, early)):
            half = cls(fit(inputs[learned], np.sqrt(ratios[learned])))
            for rows in np.array_split(tried, len(tried) // CHUNK_ROWS + 1):
                unseen[rows] = half.predict(inputs[rows])
        return cls(fit(inputs, np.sqrt(ratios)), float(np.mean(ratios / unseen)))

    def predict(self, inputs: Floats) -> Floats:
        roots = np.maximum(self.model.predict(inputs), np.sqrt(VARIANCE_OUTPUTS[0]))
        return np.asarray(self.scale * roots**2)
