"""One forecaster on one fold, for one symbol or for all of them pooled."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import cloudpickle

from foretest.core.arrays import Rows
from foretest.core.errors import DataError
from foretest.core.kinds import Views
from foretest.core.labels import POOLED
from foretest.core.market.panel import Panel
from foretest.core.progress import telling
from foretest.forecasters.base import FitLog, Forecaster, NothingToReadError
from foretest.study.config.study import ResolvedForecaster, revised
from foretest.study.folds import Span
from foretest.study.forecasting.call import Ask, consult, fit, forecast_after
from foretest.study.forecasting.importance import with_importance
from foretest.study.jobs.job import Job, Needs
from foretest.study.jobs.progress import Progress
from foretest.study.lookahead import check_forecaster
from foretest.study.search import Picks, pick_for_forecaster

_INSTANT = ("naive", "drift", "factor", "precomputed")


@dataclass(frozen=True)
class Fit:
    model: Forecaster
    log: FitLog
    picks: Picks


@dataclass(frozen=True)
class FoldOutput:
    forecasts: Mapping[str, Views]
    log: FitLog
    picks: Picks
    kept_fit: bytes | None
    """A pickled `Fit`. Only its job opens it, having loaded the model's code by then."""


@dataclass(frozen=True)
class ForecastJob(Job[FoldOutput]):
    unused_folders = ("cli", "reports", "sim", "strategies")

    forecaster: ResolvedForecaster
    repeat: int | None
    """Which of the forecaster's `seeds` this is."""
    fold: int
    panel: Panel
    """From the start of the training window to the fold's last origin."""
    spans: Mapping[str, Span]
    """Where in the whole of each symbol's bars that is."""
    seed: int
    outside_inputs: str
    may_grow: bool
    """New bars lengthen only the last fold, so only its fit is worth keeping."""
    is_young: bool
    """Its symbol has fewer bars than others had at first. If they are too few, it has no view."""
    kept_fit: bytes | None = None
    suspects: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The origins at which to check for look-ahead, in place of the usual few."""
    progress: Progress = field(default=Progress(shown=False))

    @property
    def subject(self) -> str:
        return self.forecaster.label

    @property
    def symbol(self) -> str:
        return POOLED if self.forecaster.settings.pooled else self.panel.symbols[0]

    @property
    def place(self) -> str:
        return f"fold {self.fold}" if self.symbol == POOLED else f"{self.symbol}, fold {self.fold}"

    @cached_property
    def needs(self) -> Needs:
        plugin, model = self.forecaster.plugin, self.forecaster.settings
        needs = Needs(1.1, plugin, self.forecaster.reads, is_instant=plugin.name in _INSTANT)
        if model.uses_gpu():
            return needs._replace(uses_gpu=True)
        return needs._replace(threads=model.threads, could_use_more_threads=model.can_use_threads())

    @cached_property
    def train_sizes(self) -> dict[str, int]:
        return {symbol: span.split - span.start for symbol, span in self.spans.items()}

    @property
    def past(self) -> Panel:
        return self.panel.head(self.train_sizes)

    def inputs(self) -> Any:
        return self._recipe(), self.train_sizes, self.panel.digest, self.suspects, self.is_young

    def fit_inputs(self) -> Any:
        return self._recipe(), self.past.digest

    def _recipe(self) -> Any:
        resolved = self.forecaster
        return resolved.plugin, resolved.settings, resolved.search, self.seed, self.outside_inputs

    def run(self) -> FoldOutput:
        if (fitted := self.fitted()) is None:
            return FoldOutput({}, FitLog(), {}, None)
        with telling(lambda line: self.progress.say(f"{self.subject}: {self.place}: {line}")):
            forecasts = consult(fitted.model, partial(self._forecasts, fitted.model))
        if not (self.kept_fit or self.suspects):  # last, so that its fit can change no forecast
            log = with_importance(fitted.log, self._prototype(fitted.picks), self.past, self.seed)
            fitted = replace(fitted, log=log)
        kept = _keep(fitted) if self.may_grow and not self.kept_fit else None
        return FoldOutput(forecasts, fitted.log, {**fitted.picks, **fitted.log.picks}, kept)

    def fitted(self) -> Fit | None:
        """None for a symbol that has too little to learn from, where others may have enough."""
        try:
            return pickle.loads(self.kept_fit) if self.kept_fit else self._fit()
        except DataError as error:
            lacks_features = isinstance(error, NothingToReadError) and self.symbol != POOLED
            if not (self.is_young or lacks_features):
                raise
            return None

    def _fit(self) -> Fit:
        prototype, search, past = self.forecaster.settings, self.forecaster.search, self.past
        picks = pick_for_forecaster(prototype, search, past, self.seed) if search else {}
        return Fit(*fit(self._prototype(picks), past, self.seed), picks)

    def _prototype(self, picks: Picks) -> Forecaster:
        return revised(self.forecaster.settings, picks) if picks else self.forecaster.settings

    def _forecasts(self, model: Forecaster, ask: Ask) -> dict[str, Views]:
        def check(symbol: str, bars: Panel, origins: Rows, views: Views) -> None:
            check_forecaster(ask, bars, origins, views, self.seed, self.suspects.get(symbol, ()))

        sizes = self.train_sizes
        if self.suspects and not model.sees_panel:
            sizes = {symbol: sizes[symbol] for symbol in self.suspects}
        return forecast_after(
            model, ask, self.panel, sizes, check if model.outside_code() else None
        )


def _keep(fitted: Fit) -> bytes | None:
    try:
        return bytes(cloudpickle.dumps(fitted))
    except Exception:
        return None  # a user's model need not be picklable; it is then fitted again
