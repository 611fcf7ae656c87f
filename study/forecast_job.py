"""One forecaster on one fold, for one symbol or for all of them pooled."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cloudpickle

from foretest.core.forecast import FitLog, Forecast, Positions
from foretest.core.market import Bars
from foretest.core.plugins import Plugin
from foretest.forecasters.base import Forecaster
from foretest.study.fitting import check_values, fit, origins_after, predict
from foretest.study.job import Job
from foretest.study.leaks import check_forecaster
from foretest.study.plan import PlannedForecaster, revised
from foretest.study.search import Picks, pick_for_forecaster

POOLED = "*"
"""In the place of a symbol, for what concerns them all."""

_INSTANT = ("naive", "drift", "precomputed")


@dataclass(frozen=True)
class Fit:
    model: Forecaster
    log: FitLog
    picks: Picks


@dataclass(frozen=True)
class FoldOutput:
    forecasts: Mapping[str, Forecast]
    log: FitLog
    picks: Picks
    pickled_fit: bytes | None


@dataclass(frozen=True)
class ForecastJob(Job[FoldOutput]):
    forecaster: PlannedForecaster
    repeat: int | None
    """Which of the forecaster's `seeds` this is."""
    fold: int
    bars: Bars
    """From the start of the training window to the fold's last origin."""
    train_sizes: Mapping[str, int]
    seed: int
    outside_inputs: str
    may_grow: bool
    """New bars lengthen only the last fold, so only its fit is worth keeping."""
    pickled_fit: bytes | None = None

    @property
    def subject(self) -> str:
        return self.forecaster.label

    @property
    def symbol(self) -> str:
        return POOLED if self.forecaster.settings.pooled else next(iter(self.bars))

    @property
    def place(self) -> str:
        return f"fold {self.fold}" if self.symbol == POOLED else f"{self.symbol}, fold {self.fold}"

    @property
    def seconds(self) -> float:
        return 0.0 if self.forecaster.plugin.name in _INSTANT else 1.1

    @property
    def plugin_used(self) -> Plugin:
        return self.forecaster.plugin

    @property
    def pasts(self) -> Bars:
        return {symbol: self.bars[symbol].iloc[:size] for symbol, size in self.train_sizes.items()}

    def inputs(self) -> Any:
        return self._recipe(), self.train_sizes, self.bars

    def fit_inputs(self) -> Any:
        return self._recipe(), self.pasts

    def _recipe(self) -> Any:
        planned = self.forecaster
        return planned.plugin, planned.settings, planned.search, self.seed, self.outside_inputs

    def run(self) -> FoldOutput:
        fitted: Fit = pickle.loads(self.pickled_fit) if self.pickled_fit else self._fit()
        is_new = self.may_grow and self.seconds > 0 and not self.pickled_fit
        pickled_fit = _pickled(fitted) if is_new else None
        forecasts = {
            symbol: self._forecast(fitted.model, symbol, origins)
            for symbol, origins in origins_after(self.bars, self.train_sizes).items()
        }
        return FoldOutput(forecasts, fitted.log, {**fitted.picks, **fitted.log.picks}, pickled_fit)

    def _fit(self) -> Fit:
        prototype, search, pasts = self.forecaster.settings, self.forecaster.search, self.pasts
        picks = pick_for_forecaster(prototype, search, pasts, self.seed) if search else {}
        return Fit(*fit(revised(prototype, picks) if picks else prototype, pasts, self.seed), picks)

    def _forecast(self, model: Forecaster, symbol: str, origins: Positions) -> Forecast:
        bars = self.bars[symbol]
        forecast = predict(model, symbol, bars, origins)
        if not model.trusted:
            check_forecaster(model, symbol, bars, origins, forecast)
        check_values(forecast, bars.index[origins[0] :])
        return forecast


def _pickled(fitted: Fit) -> bytes | None:
    try:
        content: bytes = cloudpickle.dumps(fitted)
    except (pickle.PicklingError, TypeError):
        return None  # a user's model need not be picklable; it is then fitted again
    return content
