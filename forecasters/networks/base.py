"""What makes a torch module a forecaster. torch itself is imported only to fit or to predict."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field, field_validator

from foretest.core.arrays import Floats, Rows
from foretest.core.errors import CrowdedError
from foretest.core.kinds import Forecast
from foretest.core.process import keep_freed_memory
from foretest.core.settings import Settings
from foretest.forecasters.base import FitLog
from foretest.forecasters.supervised.base import Regressor
from foretest.forecasters.supervised.importance import Losses
from foretest.forecasters.supervised.samples import Samples, Split, Windows

if TYPE_CHECKING:
    from torch import Tensor, nn


SMALLEST_DEFAULT_BATCH = 128
BATCHES_IN_A_PASS = 160
"""The default batch grows so that the default number of steps reads each window twice..."""
DEFAULT_BATCH_BARS = 20_480
"""...until its windows hold this many bars, which bounds the time and memory of a step."""

MAX_VALIDATION_SAMPLES = 16_384
"""A longer validation span is thinned evenly to this many, lest it cost more than the training."""
NO_VALIDATION = "validation is 0, so nothing stopped the training early or shrank the forecasts."
NO_SKILL = 'In some folds the network did no better than "no change" on the validation bars.'
Dropout = Annotated[float, Field(ge=0, lt=1)]
SHRINKAGES = np.linspace(0, 1, 101)[:, None]


class TrainingSettings(Settings):
    epochs: int = Field(20, ge=1, le=100_000)
    """The most epochs that a fit may take."""
    steps_per_epoch: int | None = Field(16, ge=1)
    """Batches in an epoch, which bounds the cost of a fit. null makes it one pass over the data."""
    batch_size: int | None = Field(None, ge=1, le=65_536)
    """Windows in a batch. Default: 128, and more once there are over 20,000 to learn from."""
    learning_rate: float = Field(0.007, gt=0)
    """Adam's step size."""
    weight_decay: float = Field(0.1, ge=0)
    """How fast weights decay, as a multiple of the learning rate (AdamW)."""
    averaging: float = Field(0.9, ge=0, lt=1)
    """Forecast with a moving average of the weights, which keeps this share at each step."""
    early_stopping: bool = True
    """Keep the epoch with the lowest validation loss, and stop when it no longer falls."""
    patience: int = Field(6, ge=1)
    """How many epochs early stopping waits for a lower validation loss."""
    device: str = "cpu"
    """Where torch runs: cpu, cuda, cuda:1 or mps."""

    def _loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """It runs in a CUDA graph, so it must not read their values or branch on them."""
        from torch.nn.functional import mse_loss

        return mse_loss(outputs, targets)

    def batch_size_for(self, windows: int, length: int) -> int:
        """A faint signal in much data drowns in the noise of small batches."""
        grown = min(windows // BATCHES_IN_A_PASS, DEFAULT_BATCH_BARS // length)
        return self.batch_size or max(SMALLEST_DEFAULT_BATCH, grown)

    @field_validator("device")
    @classmethod
    def _is_a_device(cls, device: str) -> str:
        if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9][0-9]?))?", device):
            raise ValueError(f'"{device}" is not a device. Write cpu, cuda, cuda:1 or mps.')
        return device


class Network(TrainingSettings, Regressor):
    """Write `build`; the trainer does the rest."""

    shrink: bool = True
    """Scale predicted returns down as far as validation fails to bear them out."""

    defaults_for_volatility: ClassVar[Mapping[str, Any]] = {
        "inputs": ("ranges", "ohlcv"),
        "learning_rate": 0.002,
    }

    _module: "nn.Module"
    _weights: Floats

    @abstractmethod
    def build(self, inputs: int) -> "nn.Module":
        """A module from (batch, window, inputs) to (batch, horizon)."""

    @classmethod
    def can_use_threads(cls) -> bool:
        return True

    def uses_gpu(self) -> bool:
        return self.device.startswith("cuda")

    def _loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """For volatility it is QLIKE, and an output is the logarithm of its target."""
        if self.target != "volatility":
            return super()._loss(outputs, targets)
        excess = targets.log() - outputs
        return (excess.exp() - excess - 1).mean()

    def learn(self, split: Split) -> FitLog:
        from foretest.forecasters.networks.layers import MeanOfSteps
        from foretest.forecasters.networks.trainer import train

        keep_freed_memory()
        validation = _thinned(split.validation)
        # Outside code may build another module each time, from the same settings.
        recipe = (type(self), self.model_dump_json()) if self.trusted else None
        with self._running(split.train):
            self._module = self.build(split.train.channels)
            if self.target in ("rank", "volatility"):
                self._module = MeanOfSteps(self._module)
            log, outputs = train(self._module, split.train, validation, self, recipe)
        self._module.cpu().eval()
        shrinks = self._shrinks and len(validation)
        self._weights = credible_weights(outputs, validation) if shrinks else np.ones(1)
        return replace(log, notes=split.notes + log.notes + self._notes(log, validation))

    def predict(self, bars: pd.DataFrame, origins: Rows) -> Forecast:
        return self.forecast(bars, origins, self._outputs(self.windows(bars, origins)))

    @property
    def module(self) -> "nn.Module":
        """Of a fitted network, on the CPU."""
        return self._module

    def _held_out_losses(self, train: Samples) -> Losses:
        return lambda samples: self._losses_of(self._outputs(samples)[:, -1], samples)

    def _importance_budget(self, train: Samples) -> int:
        batch = self.batch_size_for(len(train), self.window)
        an_epoch = self.steps_per_epoch * batch if self.steps_per_epoch else len(train)
        return min(self.epochs, self.patience) * an_epoch // 4

    def _outputs(self, windows: Windows) -> Floats:
        from foretest.forecasters.networks.trainer import infer

        with self._running(windows):
            outputs = infer(self._module.to(self.device), windows)
            self._module.cpu()
        return np.exp(outputs) if self.target == "volatility" else self._weights * outputs

    @contextmanager
    def _running(self, windows: Windows) -> Iterator[None]:
        from foretest.forecasters.networks import cuda
        from foretest.forecasters.networks.trainer import repeatable

        try:
            with repeatable(self.seed, self.device, 1 if self.uses_gpu() else self.threads):
                yield
        except RuntimeError as error:
            if not cuda.is_out_of_memory(error):
                raise
            cuda.release_memory()
            raise CrowdedError(
                "The GPU ran out of memory. Lower batch_size from "
                f"{self.batch_size_for(len(windows), self.window)}, or window from {self.window}. "
                f"The bars' inputs, {windows.features.nbytes / 1e6:,.1f} MB, must fit there too; "
                "to use fewer, lower walk_forward.train and make its window rolling."
            ) from None

    @property
    def _shrinks(self) -> bool:
        return self.shrink and self.target == "returns"

    def _notes(self, log: FitLog, validation: Samples) -> tuple[str, ...]:
        if not len(validation):
            return (NO_VALIDATION,) if self.early_stopping or self._shrinks else ()
        targets = validation.targets
        is_volatility = self.target == "volatility"
        no_change_loss = np.mean(targets - np.log(targets) - 1 if is_volatility else targets**2)
        is_unskilled = self.target != "price" and min(log.validation_loss) >= no_change_loss
        return (NO_SKILL,) if is_unskilled else ()


def _thinned(samples: Samples) -> Samples:
    count = min(len(samples), MAX_VALIDATION_SAMPLES)
    return samples[np.linspace(0, len(samples) - 1, count, dtype=np.intp)]


def credible_weights(outputs: Floats, validation: Samples) -> Floats:
    """For each step, the posterior mean of w in `target = w * output + noise`, for w in [0, 1].

    The prior is flat and the noise normal. Pooled symbols move together and the labels of step h
    overlap, so the evidence counts as one observation for each h distinct times.
    """
    targets = validation.targets.astype(np.float64)
    noise = np.maximum(np.mean(targets**2, axis=0), np.finfo(np.float32).tiny)
    gain = 2 * SHRINKAGES * np.mean(outputs * targets, axis=0) - SHRINKAGES**2 * np.mean(
        outputs**2, axis=0
    )
    observations = len(pd.unique(validation.times)) / np.arange(1, targets.shape[1] + 1)
    log_likelihood = observations * gain / (2 * noise)
    posterior = np.exp(log_likelihood - log_likelihood.max(axis=0))
    weights: Floats = (SHRINKAGES * posterior).sum(axis=0) / posterior.sum(axis=0)
    return weights
