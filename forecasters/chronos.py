"""Amazon's pretrained Chronos models, asked about each origin with no training at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from functools import lru_cache
from importlib.util import find_spec
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, ValidationInfo, field_validator, model_validator

from foretest.core.arrays import Floats, Rows
from foretest.core.errors import ConfigError, DataError
from foretest.core.kinds import Forecast
from foretest.core.labels import UNKNOWN_DAY
from foretest.core.progress import counting
from foretest.core.settings import starting_folder
from foretest.forecasters.base import FitLog, Forecaster
from foretest.forecasters.weights import Weights, find_weights, name_or_folder, tensor_hashes


class Release(NamedTuple):
    day: date
    tensor_hash: str
    """How the SHA-256 of its weights begins, by which a copy in a folder is known."""


BOLT_DAY = date(2024, 11, 26)
RELEASES = {
    "amazon/chronos-bolt-tiny": Release(BOLT_DAY, "75068728d376d2be"),
    "amazon/chronos-bolt-mini": Release(BOLT_DAY, "1a1a4297f132b808"),
    "amazon/chronos-bolt-small": Release(BOLT_DAY, "06a6a19bbe74bc10"),
    "amazon/chronos-bolt-base": Release(BOLT_DAY, "31f875483a3215bc"),
    "amazon/chronos-2": Release(date(2025, 10, 20), "ddcda3c7508bf252"),
}
BATCH = 32
MIN_BARS = 30
LONGEST_HORIZON = 64
"""Of one pass through Bolt. Beyond it the model would read its own forecasts."""
MISSING_EXTRA = "chronos needs an extra. Run: pip install 'foretest[chronos]'"


class Chronos(Forecaster):
    """A pretrained Chronos-Bolt or Chronos-2 model, which continues the recent log returns."""

    checkpoint: str = "amazon/chronos-bolt-tiny"
    """A name on the Hugging Face hub, or a folder with config.json and safetensors weights."""
    context: int = Field(512, ge=16, le=2048)
    """How many of the latest returns each forecast reads."""

    same_in_every_fold: ClassVar[tuple[str, ...]] = ("checkpoint",)

    @property
    def seen_until(self) -> date:
        """Weights of unknown age may have seen any bar."""
        return self.published or self._release_day or UNKNOWN_DAY

    @classmethod
    def can_use_threads(cls) -> bool:
        return True

    def outside_inputs(self) -> bytes:
        return self._weights.revision.encode()

    def fit(self, past: pd.DataFrame) -> FitLog:
        if len(past) < MIN_BARS:
            raise DataError(
                f"chronos needs {MIN_BARS} bars before its first forecast, but has {len(past)}. "
                "Raise walk_forward.train."
            )
        return FitLog(
            notes=(f"The weights are {self.checkpoint}, revision {self._weights.revision[:12]}.",)
        )

    def predict(self, bars: pd.DataFrame, origins: Rows) -> Forecast:
        from foretest.forecasters.networks.trainer import repeatable

        pipeline = _pipeline(self._weights)
        log_close = np.r_[np.full(self.context, np.nan), np.log(bars["close"].to_numpy())]
        windows = sliding_window_view(np.diff(log_close), self.context)  # a row for each bar
        steps = np.empty((len(origins), self.horizon))
        with repeatable(self.seed, "cpu", self.threads):
            for start in counting(range(0, len(origins), BATCH), "batches"):
                batch = windows[origins[start : start + BATCH]]
                steps[start : start + BATCH] = _expected_returns(pipeline, batch, self.horizon)
        return Forecast(log_returns=steps.cumsum(axis=1))

    @property
    def _release_day(self) -> date | None:
        hashes = tensor_hashes(self.checkpoint)
        for name, (day, start) in RELEASES.items():
            if name == self.checkpoint.lower() or any(each.startswith(start) for each in hashes):
                return day
        return None

    @property
    def _weights(self) -> Weights:
        if find_spec("chronos") is None:
            raise ConfigError(MISSING_EXTRA)
        return find_weights(self.checkpoint)

    @field_validator("checkpoint", mode="wrap")
    @classmethod
    def _is_a_name_or_a_folder(cls, given: Any, as_text: Any, info: ValidationInfo) -> str:
        return name_or_folder(as_text(given), starting_folder(given, info))

    @model_validator(mode="after")
    def _is_within_its_reach(self) -> Self:
        if self.horizon > LONGEST_HORIZON:
            raise ValueError(f"chronos forecasts {LONGEST_HORIZON} bars at most. Lower horizon.")
        if (known := self._release_day) and self.seen_until < known:
            raise ValueError(f"{self.checkpoint} came out on {known}. Remove published.")
        return self


def _expected_returns(pipeline: Any, windows: Floats, horizon: int) -> Floats:
    """The mean of its nine deciles, at each step.

    Each window is a task of its own: in one group, Chronos-2 would let an origin read the later
    ones. Every batch is filled up, as its size changes the last bits of each output.
    """
    import torch

    full = torch.tensor(np.resize(windows, (BATCH, windows.shape[1])), dtype=torch.float32)
    deciles, _ = pipeline.predict_quantiles(list(full), horizon, [n / 10 for n in range(1, 10)])
    cube = torch.stack(list(deciles)).reshape(BATCH, horizon, -1)[: len(windows)]
    # It scales each window by its spread, so one that never moved has no scale.
    has_moved = np.nanmax(windows, axis=1) > np.nanmin(windows, axis=1)
    return np.where(has_moved[:, None], cube.double().mean(dim=2).numpy(), windows[:, -1:])


@lru_cache(maxsize=5)
def _pipeline(weights: Weights) -> Any:
    """Loaded once in each process, and shared by all its folds and symbols."""
    from chronos import BaseChronosPipeline, Chronos2Pipeline, ChronosBoltPipeline

    try:
        with _without_progress_bars():
            pipeline = BaseChronosPipeline.from_pretrained(str(weights.folder))
    except Exception as error:  # each of its readers has its own
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ConfigError(
            f"{weights.folder} could not be loaded as a Chronos model ({cause}). Check checkpoint, "
            "or download it afresh."
        ) from None
    if not isinstance(pipeline, ChronosBoltPipeline | Chronos2Pipeline):
        raise ConfigError(
            f"checkpoint is not Chronos-Bolt or Chronos-2. Choose from: {', '.join(RELEASES)}."
        )
    return pipeline


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    from transformers.utils import logging

    were_shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if were_shown:
            logging.enable_progress_bar()
