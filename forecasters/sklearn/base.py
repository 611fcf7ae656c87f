"""Runs scikit-learn estimators on windows of inputs, one estimator a step."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from foretest.core.arrays import Floats, Rows
from foretest.core.kinds import Forecast
from foretest.core.market.panel import Bars, Panel
from foretest.forecasters.base import FitLog, cap_notes
from foretest.forecasters.supervised.base import MIN_SAMPLES, Inputs, Supervised, Window
from foretest.forecasters.supervised.importance import Losses, few_of
from foretest.forecasters.supervised.samples import EVERY_ROW, Samples, Selection, Split, Windows

Model = Any
"""A scikit-learn estimator. The library ships no types."""

CHUNK_ROWS = 1024
"""A kernel model holds this many rows times its training rows at once."""
INTERRUPTED = "Training interrupted by user"

MaxRows = Annotated[int, Field(ge=MIN_SAMPLES)] | None
CALIBRATION_ROWS = 5000
SPARE_BARS = 25_000
"""Read besides `max_rows`, for calibration, windows and the warm-up of the inputs."""
ONE_CLASS = (
    "In some training window the close rose always or never, so the forecast there is that base "
    "rate."
)
UNCALIBRATED = (
    "With validation at 0 the probabilities are not calibrated: trust only which side of 0.5 they "
    "are on."
)

SLOPES = np.geomspace(0.01, 20, 40)
"""Log odds for each standard deviation of the score, from no skill to near certainty."""
NO_SPREAD = 1e-9


def table(windows: Windows, rows: Selection = EVERY_ROW) -> Floats:
    """In double precision, so that a forecast does not depend on which others share its batch."""
    chosen = Windows(windows.features, windows.ends[rows], windows.length)
    inputs = np.empty((len(chosen), chosen.length * chosen.channels))
    for some in chosen.chunks():
        inputs[some] = chosen.flat(some)
    return inputs


def in_chunks(predict: Callable[[Floats], Floats], windows: Windows) -> Floats:
    return np.concatenate([predict(table(windows, rows)) for rows in windows.chunks(CHUNK_ROWS)])


def latest(samples: Samples, max_rows: int | None, seed: int) -> Samples:
    """At most `max_rows` samples, all from that many latest bars.

    Pooled symbols are thinned at random; a hundred of them would otherwise leave a few days.
    """
    if max_rows is None or len(samples) <= max_rows:
        return samples
    recent = np.flatnonzero(samples.times >= pd.unique(samples.times)[-max_rows:][0])
    return samples[np.sort(np.random.default_rng(seed).choice(recent, max_rows, replace=False))]


@contextmanager
def catching_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Keeps a fit's warnings from the user, and lets Ctrl-C through.

    scikit-learn's networks turn Ctrl-C into a warning, and would be cached half trained.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("error", INTERRUPTED)
        try:
            yield caught
        except UserWarning as warning:
            if INTERRUPTED not in str(warning):
                raise
            raise KeyboardInterrupt from None


@dataclass(frozen=True)
class Calibration:
    """Platt's sigmoid, made fit for weak signals and short validation spans.

    Its slope is positive, so chance never inverts a classifier, and its level is the base rate of
    the whole training window, not that of the last few months.
    """

    slope: float
    intercept: float

    @classmethod
    def with_skill(cls, skill: float, scores: Floats, base_rate: float) -> Self:
        """The sigmoid of that standardised slope whose mean over `scores` is the base rate."""
        slope = skill / scores.std() if scores.std() > NO_SPREAD else 0.0
        return cls(slope, _intercept(slope * scores, base_rate))

    def __call__(self, scores: Floats) -> Floats:
        return sigmoid(self.slope * scores + self.intercept)


@dataclass(frozen=True)
class StepClassifier:
    """The probability of a rise at one step."""

    base_rate: float
    model: Model | None
    """None when the training labels were all alike."""
    calibration: Calibration | None = None

    def __call__(self, inputs: Floats) -> Floats:
        if self.model is None:
            return np.full(len(inputs), self.base_rate)
        scores = _raw_probability(self.model, inputs)
        return self.calibration(scores) if self.calibration else scores


class DirectionClassifier(Supervised):
    """Write `fit_model`. Calibration, the cap on rows and one-class windows come with it."""

    inputs: Inputs = ("indicators", "close")
    """What the model reads: any of close, ohlcv, indicators (Kim's twelve) and ranges."""
    window: Window = 1
    """How many bars of inputs each forecast reads."""
    calibrate: bool = True
    """Scale the probabilities to the skill shown on the validation bars."""
    max_rows: MaxRows = None
    """Train on at most this many recent rows."""

    window_of_features: ClassVar[int | None] = 1

    _skipped: dict[str, int]
    _steps: list[StepClassifier]
    _first_fit: StepClassifier | None = None
    """While it is fitted: the last step's without the validation samples, if it made one."""

    @abstractmethod
    def fit_model(self, inputs: Floats, labels: NDArray[np.int_]) -> Model:
        """A new estimator, fitted to labels that hold both 0 (no rise) and 1."""

    def fit_pooled(self, pasts: Bars) -> FitLog:
        """Bars far older than the cap are never read, so a long past costs nothing."""
        self._skipped = {symbol: self._too_old(len(past)) for symbol, past in pasts.items()}
        log = super().fit_pooled(
            {symbol: past.iloc[self._skipped[symbol] :] for symbol, past in pasts.items()}
        )
        self._first_fit = None
        return log

    def learn(self, split: Split) -> FitLog:
        self._steps = [self._learn_step(split, step) for step in range(self.horizon)]
        notes = split.notes + self._cap_notes(split.everything)
        if any(step.model is None for step in self._steps):
            notes += (ONE_CLASS,)
        if self.calibrate and not self.validation:
            notes += (UNCALIBRATED,)
        return FitLog(notes=notes)

    def predict(self, bars: pd.DataFrame, origins: Rows) -> Forecast:
        recent = self._recent(self.symbol, bars, origins)
        return self._forecast_from(*recent, self._outputs(self.windows(*recent)))

    def _predict_each(self, panel: Panel, origins: Mapping[str, Rows]) -> Iterator[Forecast]:
        """The steps of `predict`, with one call of the estimator for several symbols."""
        symbols, size = panel.in_turn(origins), self._symbols_a_call
        while batch := list(islice(symbols, size)):
            shown, windows = panel.part(dict.fromkeys(batch, slice(None))), []
            recent = {s: self._recent(s, bars, origins[s]) for s, bars in shown.bars.items()}
            with self._knowing_flaws(shown):
                for self._symbol in batch:
                    windows.append(self.windows(*recent[self.symbol]))
            outputs = self._outputs(Windows.joined(windows))
            parts = np.split(outputs, np.cumsum([len(each) for each in windows[:-1]], dtype=int))
            for self._symbol, own in zip(batch, parts, strict=True):
                forecast = self._forecast_from(*recent[self.symbol], own)
                yield self._where_readable(forecast, *recent[self.symbol])

    @property
    def _symbols_a_call(self) -> int:
        """A matrix product rounds a row by its place, which would break ties between symbols."""
        return 1

    @property
    def estimators(self) -> list[Model]:
        """Of a fitted model, one for each step; None where the close rose always or never."""
        return [step.model for step in self._steps]

    def _held_out_losses(self, train: Samples) -> Losses:
        step = self._first_fit or self._fit_step(few_of(self._capped(train), self.seed), -1)
        return lambda samples: (in_chunks(step, samples) - samples.up[:, -1]) ** 2

    def _importance_budget(self, train: Samples) -> int:
        return super()._importance_budget(train[: self.max_rows] if self._needs_few_rows else train)

    @property
    def _needs_few_rows(self) -> bool:
        """Whether its time grows faster than its rows. If not, `max_rows` is for each symbol."""
        return True

    def _capped(self, samples: Samples) -> Samples:
        if self._needs_few_rows or self.max_rows is None or len(samples) <= self.max_rows:
            return latest(samples, self.max_rows, self.seed)
        first = samples.times.searchsorted(pd.unique(samples.times)[-self.max_rows :][0])
        return samples[first:]

    def _cap_notes(self, samples: Samples) -> tuple[str, ...]:
        rows = len(samples) if self._needs_few_rows else len(pd.unique(samples.times))
        return cap_notes(rows, self.max_rows)

    def _too_old(self, bars: int) -> int:
        return max(bars - (self.max_rows or bars) - SPARE_BARS - int(self.validation), 0)

    def _recent(self, symbol: str, bars: pd.DataFrame, origins: Rows) -> tuple[pd.DataFrame, Rows]:
        skipped = self._skipped.get(symbol, 0)
        return bars.iloc[skipped:] if skipped else bars, origins - skipped

    def _outputs(self, windows: Windows) -> Floats:
        """A row a window, and a column a step."""
        return np.column_stack([in_chunks(step, windows) for step in self._steps])

    def _forecast_from(self, bars: pd.DataFrame, origins: Rows, outputs: Floats) -> Forecast:
        return Forecast(p_up=outputs)

    def _learn_step(self, split: Split, step: int) -> StepClassifier:
        """A first fit, without the validation samples, measures the skill of the final one."""
        final, self._first_fit = self._fit_step(split.everything, step), None
        if not (self.calibrate and self.validation) or final.model is None:
            return final
        held_out = latest(split.validation, CALIBRATION_ROWS, self.seed)
        earlier, _ = split.everything.split_at(held_out.times[0])
        self._first_fit = self._fit_step(earlier, step)
        scores = in_chunks(self._first_fit, held_out)
        overlap = (step + 1) * len(held_out) / len(np.unique(held_out.times))
        skill = measure_skill(scores, held_out.up[:, step], final.base_rate, overlap)
        calibration = Calibration.with_skill(skill, in_chunks(final, held_out), final.base_rate)
        return StepClassifier(final.base_rate, final.model, calibration)

    def _fit_step(self, samples: Samples, step: int) -> StepClassifier:
        base_rate = float(samples.up[:, step].sum() + 0.5) / (len(samples) + 1)
        samples = self._capped(samples)
        up = samples.up[:, step]
        if up.all() or not up.any():
            return StepClassifier(base_rate, None)
        return StepClassifier(base_rate, self.fit_model(table(samples), up.astype(int)))


def _raw_probability(model: Model, inputs: Floats) -> Floats:
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(inputs)[:, 1], dtype=np.float64)
    if hasattr(model, "decision_function"):
        return sigmoid(model.decision_function(inputs))
    return np.asarray(model.predict(inputs), dtype=np.float64).clip(0, 1)


def measure_skill(scores: Floats, up: NDArray[np.bool_], base_rate: float, overlap: float) -> float:
    """The posterior mean of `SLOPES`, given the scores and outcomes of held-out samples.

    `overlap` is how many samples amount to one independent outcome.
    """
    curves = [Calibration.with_skill(slope, scores, base_rate) for slope in SLOPES]
    log_odds = np.array([curve.slope * scores + curve.intercept for curve in curves])
    loss = np.logaddexp(0, np.where(up, -log_odds, log_odds)).sum(axis=1) / overlap
    return float(np.average(SLOPES, weights=np.exp(loss.min() - loss)))


def sigmoid(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def _intercept(log_odds: Floats, base_rate: float) -> float:
    from scipy.optimize import brentq

    def excess(intercept: float) -> float:
        return float(sigmoid(log_odds + intercept).mean() - base_rate)

    return float(brentq(excess, -log_odds.max() - 40, -log_odds.min() + 40))
