"""One forecaster on one fold, for one symbol or for all of them pooled."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import cloudpickle

from foretest.core.forecast import FitLog, Forecast, Positions
from foretest.core.market import Bars
from foretest.core.plugins import Plugin
from foretest.core.reads import Reads
from foretest.forecasters.base import Forecaster
from foretest.forecasters.units import check_units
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
    kept_fit: bytes | None
    """A pickled `Fit`. Only its job opens it, having loaded the model's code by then."""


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
    kept_fit: bytes | None = None
    suspects: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The origins at which to check for look-ahead, in place of the usual few."""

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
    def reads(self) -> Reads:
        return self.forecaster.reads

    @property
    def threads(self) -> int:
        return 1 if self.uses_gpu else self.forecaster.settings.threads

    @property
    def could_use_more_threads(self) -> bool:
        return self.forecaster.settings.can_use_threads() and not self.uses_gpu

    @property
    def uses_gpu(self) -> bool:
        return self.forecaster.settings.uses_gpu()

    @property
    def pasts(self) -> Bars:
        return {symbol: self.bars[symbol].iloc[:size] for symbol, size in self.train_sizes.items()}

    def inputs(self) -> Any:
        return self._recipe(), self.train_sizes, self.bars, self.suspects

    def fit_inputs(self) -> Any:
        return self._recipe(), self.pasts

    def _recipe(self) -> Any:
        planned = self.forecaster
        return planned.plugin, planned.settings, planned.search, self.seed, self.outside_inputs

    def run(self) -> FoldOutput:
        fitted: Fit = pickle.loads(self.kept_fit) if self.kept_fit else self._fit()
        forecasts = {
            symbol: self._forecast(fitted.model, symbol, origins)
            for symbol, origins in origins_after(self.bars, self.train_sizes).items()
            if symbol in (self.suspects or self.bars)
        }
        kept = _keep(fitted) if self.may_grow and not self.kept_fit else None
        return FoldOutput(forecasts, fitted.log, {**fitted.picks, **fitted.log.picks}, kept)

    def _fit(self) -> Fit:
        prototype, search, pasts = self.forecaster.settings, self.forecaster.search, self.pasts
        picks = pick_for_forecaster(prototype, search, pasts, self.seed) if search else {}
        return Fit(*fit(revised(prototype, picks) if picks else prototype, pasts, self.seed), picks)

    def _forecast(self, model: Forecaster, symbol: str, origins: Positions) -> Forecast:
        bars = self.bars[symbol]
        forecast = predict(model, symbol, bars, origins)
        if not model.trusted:
            check_forecaster(model, symbol, bars, origins, forecast, self.suspects.get(symbol, ()))
        check_values(forecast, bars.index[origins[0] :])
        if forecast.prices is not None and not model.trusted:
            check_units(forecast.prices[:, 0], bars["close"].to_numpy()[origins])
        return forecast


def _keep(fitted: Fit) -> bytes | None:
    try:
        return bytes(cloudpickle.dumps(fitted))
    except Exception:
        return None  # a user's model need not be picklable; it is then fitted again
