"""The two standard models of volatility. Their libraries are imported only to fit."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from foretest.core.arrays import Floats, Rows
from foretest.core.errors import DataError
from foretest.core.kinds import Forecast
from foretest.core.volatility import FLOOR, coming_volatility
from foretest.forecasters.base import FitLog, Forecaster, cap_notes
from foretest.forecasters.sklearn.base import catching_warnings, in_chunks, table
from foretest.forecasters.supervised.base import Inputs, Regressor, Window
from foretest.forecasters.supervised.importance import Losses, few_of
from foretest.forecasters.supervised.samples import Samples, Split

MIN_BARS = 100
FLAT = "Prices did not move in some training window, so there is no forecast after it."
UNCONVERGED = "The fit did not converge in some training window. Try more training bars."


@dataclass(frozen=True)
class _LogLinear:
    """The coming variance over the trailing one, from a row of inputs."""

    weights: Floats
    level: float = 1.0

    def __call__(self, inputs: Floats) -> Floats:
        """Not by a matrix product, whose last bits depend on how many rows it has."""
        return np.asarray(self.level * np.exp((inputs * self.weights).sum(axis=1)))


class Har(Regressor):
    """Corsi's HAR: volatility from the ranges of the last day, week, month and quarter."""

    target: Literal["volatility"] = "volatility"
    """It forecasts nothing else."""
    inputs: Inputs = ("ranges",)
    """What the model reads: any of close, ohlcv, indicators and ranges."""
    window: Window = 1
    """How many bars of inputs each forecast reads."""
    penalty: float = Field(100.0, gt=0)
    """Pulls the weights towards zero, as so many forecasts that showed no effect would."""

    _equation: _LogLinear

    def learn(self, split: Split) -> FitLog:
        self._equation = self._fitted(split.everything)
        return FitLog(notes=split.notes)

    def predict(self, bars: pd.DataFrame, origins: Rows) -> Forecast:
        outputs = in_chunks(self._equation, self.windows(bars, origins))
        return self.forecast(bars, origins, outputs[:, None])

    def _held_out_losses(self, train: Samples) -> Losses:
        equation = self._fitted(few_of(train, self.seed))
        return lambda samples: self._losses_of(in_chunks(equation, samples), samples)

    def _fitted(self, samples: Samples) -> _LogLinear:
        """A gamma regression of the volatility, which one jump sways less than it would the
        variance. The level is then the one with the least QLIKE."""
        from sklearn.linear_model import GammaRegressor

        inputs, ratios = table(samples), samples.targets[:, 0].astype(np.float64)
        alpha = self.penalty * self.horizon / len(ratios)  # overlapping labels say less each
        with catching_warnings():  # where prices are flat, it says that it changes its solver
            model = GammaRegressor(alpha=alpha, solver="newton-cholesky")
            model.fit(inputs, np.sqrt(ratios))
        shape = _LogLinear(2 * model.coef_)
        return _LogLinear(shape.weights, float(np.mean(ratios / shape(inputs))))


class _Recursion(NamedTuple):
    """A bar's variance, from the last bar's return and variance."""

    omega: float
    alpha: float
    gamma: float
    beta: float
    first: float
    """The variance of the first return."""

    def mean_variances(self, returns: Floats, horizon: int) -> Floats:
        """After each return, that of the next `horizon`.

        arch's own forecasts bound each variance by the whole sample's, later bars included.
        """
        from scipy.signal import lfilter

        shocks = self.omega + (self.alpha + self.gamma * (returns < 0)) * returns**2
        variances, _ = lfilter([1], [1, -self.beta], shocks, zi=[self.beta * self.first])
        kept = (self.alpha + self.gamma / 2 + self.beta) ** np.arange(horizon)
        return np.asarray(kept.mean() * variances + self.omega * (kept.cumsum() - kept).mean())


class Garch(Forecaster):
    """GJR-GARCH(1, 1): volatility from past returns, of which a fall may count for more."""

    asymmetric: bool = True
    """Let a fall raise volatility more than a rise does. false gives plain GARCH."""
    distribution: Literal["t", "normal"] = "t"
    """Of the shocks. With Student's t, one jump sways the fit less."""
    max_rows: Annotated[int, Field(ge=MIN_BARS)] | None = 25_000
    """Train on at most this many recent bars. The default is a century of daily ones."""

    _skipped: int
    _recursion: _Recursion | None
    _level: float

    @property
    def is_traded(self) -> bool:
        return False

    def fit(self, past: pd.DataFrame) -> FitLog:
        from arch.univariate import GARCH, Normal, StudentsT, ZeroMean

        if len(past) < (needed := MIN_BARS + self.horizon):
            raise DataError(
                f"garch needs {needed} training bars, but has {len(past)}. Raise "
                "walk_forward.train."
            )
        kept = max(self.max_rows or len(past), needed)
        self._skipped, self._recursion = max(len(past) - kept, 0), None
        returns = self._returns(past)
        if (variance := float(np.mean(returns**2))) <= FLOOR**2:
            return FitLog(notes=(FLAT,))
        process = GARCH(o=int(self.asymmetric))
        shocks = StudentsT() if self.distribution == "t" else Normal()
        # The optimiser needs returns of order one.
        model = ZeroMean(returns / np.sqrt(variance), volatility=process, distribution=shocks)
        with catching_warnings():
            fitted = model.fit(disp="off", show_warning=False)
        weights = (fitted.params.get(f"{name}[1]", 0.0) for name in ("alpha", "gamma", "beta"))
        alpha, gamma, beta = weights
        omega = variance * fitted.params["omega"]
        self._recursion = _Recursion(omega, alpha, gamma, beta, variance)
        # Tails that are not quite Student's bias the level. This one has the least QLIKE.
        origins = np.arange(self._skipped + 1, len(past) - self.horizon)
        came = coming_volatility(past["close"].to_numpy(), origins, self.horizon) ** 2
        expected = self._recursion.mean_variances(returns, self.horizon)[: len(came)]
        self._level = float(np.mean(came / expected.clip(FLOOR**2)))
        notes = (UNCONVERGED,) if fitted.convergence_flag else ()
        return FitLog(notes=notes + cap_notes(len(past), self.max_rows))

    def predict(self, bars: pd.DataFrame, origins: Rows) -> Forecast:
        if self._recursion is None:
            return Forecast(volatility=np.full(len(origins), np.nan))
        variances = self._level * self._recursion.mean_variances(self._returns(bars), self.horizon)
        return Forecast(volatility=np.sqrt(variances[origins - self._skipped - 1].clip(FLOOR**2)))

    def _returns(self, bars: pd.DataFrame) -> Floats:
        return np.asarray(np.diff(np.log(bars["close"].to_numpy()[self._skipped :])))
