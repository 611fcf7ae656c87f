"""What makes a torch module a forecaster. torch itself is imported only to fit or to predict."""

from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from foretest.core.forecast import FitLog, Floats, Forecast, Positions
from foretest.forecasters.networks.shrinkage import credible_weights
from foretest.forecasters.networks.training import Training
from foretest.forecasters.samples import Samples, Split
from foretest.forecasters.supervised import Regressor

if TYPE_CHECKING:
    from torch import nn

MAX_VALIDATION_SAMPLES = 16_384
"""A longer validation span is thinned evenly to this many, lest it cost more than the training."""

NO_VALIDATION = "validation is 0, so nothing stopped the training early or shrank the forecasts."
NO_SKILL = 'In some folds the network did no better than "no change" on the validation bars.'

Dropout = Annotated[float, Field(ge=0, lt=1)]


class Network(Training, Regressor):
    """Write `build`; the trainer does the rest."""

    shrink: bool = True
    """Scale predicted returns down as far as validation fails to bear them out."""

    _module: "nn.Module"
    _weights: Floats

    @abstractmethod
    def build(self, inputs: int) -> "nn.Module":
        """A module from (batch, window, inputs) to (batch, horizon)."""

    def learn(self, split: Split) -> FitLog:
        from foretest.forecasters.networks.runtime import repeatable
        from foretest.forecasters.networks.trainer import infer, train

        validation = _thinned(split.validation)
        self._weights = np.ones(self.horizon)
        with repeatable(self.seed, self.device):
            module = self.build(split.train.channels).to(self.device)
            log = train(module, split.train, validation, self)
            if self._shrinks and len(validation):
                self._weights = credible_weights(infer(module, validation), validation)
        self._module = module.cpu()
        return replace(log, notes=split.notes + self._notes(log, validation))

    def predict(self, bars: pd.DataFrame, origins: Positions) -> Forecast:
        from foretest.forecasters.networks.runtime import repeatable
        from foretest.forecasters.networks.trainer import infer_in_full_batches

        windows = self.windows(bars, origins)
        with repeatable(self.seed, self.device):
            outputs = infer_in_full_batches(self._module.to(self.device), windows)
        self._module.cpu()
        return Forecast(prices=self.prices(bars, origins, self._weights * outputs))

    @property
    def _shrinks(self) -> bool:
        return self.shrink and self.target == "returns"

    def _notes(self, log: FitLog, validation: Samples) -> tuple[str, ...]:
        if not len(validation):
            return (NO_VALIDATION,) if self.early_stopping or self._shrinks else ()
        no_change_loss = np.mean(validation.targets**2)
        is_unskilled = self.target == "returns" and min(log.validation_loss) >= no_change_loss
        return (NO_SKILL,) if is_unskilled else ()


def _thinned(samples: Samples) -> Samples:
    count = min(len(samples), MAX_VALIDATION_SAMPLES)
    return samples[np.linspace(0, len(samples) - 1, count, dtype=np.intp)]
