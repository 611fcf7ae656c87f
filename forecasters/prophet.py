"""Prophet, by the library of that name: a trend with changepoints, seasons and holidays."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from foretest.core.errors import RunError
from foretest.core.forecast import FitLog, Floats, Positions
from foretest.forecasters.future_times import future_times
from foretest.forecasters.seasons import Country, supported_order
from foretest.forecasters.series import SeriesForecaster


class Prophet(SeriesForecaster):
    """A curve in time. On returns it starts from the last close; on prices it ignores that."""

    holidays: Country | None = "US"
    """The country whose public holidays get an effect each, or null for none."""
    changepoints: int = Field(25, ge=0, le=1000)
    """How many places the trend may bend, with `target: price`. On returns it is a steady drift."""
    changepoint_prior_scale: float = Field(0.05, gt=0)
    """How freely the trend bends, with `target: price`."""
    seasonality_prior_scale: float = Field(0.05, gt=0)
    """How large the weekly and daily seasons may be. The library's own default is 10."""
    yearly_prior_scale: float = Field(0.005, gt=0)
    """How large the yearly season may be. It is lower, as bars hold few years to learn from."""
    holidays_prior_scale: float = Field(0.03, gt=0)
    """How large holiday effects may be. The library's own default is 10."""
    yearly: int = Field(10, ge=0, le=100)
    """Fourier order of the yearly season, which needs two years of bars."""
    weekly: int | None = Field(None, ge=0, le=100)
    """Fourier order of the weekly season. By default the library decides from the bars."""
    daily: int | None = Field(None, ge=0, le=100)
    """Fourier order of the season within a day. By default the library decides from the bars."""

    trusted: ClassVar[bool] = True

    _model: Any

    def learn(self, series: Floats, times: pd.DatetimeIndex) -> FitLog:
        with _silenced(), TemporaryDirectory() as scratch:
            model = self._unfitted(times)
            history = pd.DataFrame({"ds": times, "y": series})
            try:
                model.fit(history, seed=self.seed, output_dir=scratch)
            except RuntimeError as error:
                raise RunError(
                    "Prophet's optimiser failed. Raise walk_forward.train, or lower changepoints."
                ) from error
        self._model = _without_history(model)
        return FitLog()

    def extend(self, series: Floats, times: pd.DatetimeIndex, origins: Positions) -> Floats:
        future, position = np.unique(
            future_times(times, origins, self.horizon), return_inverse=True
        )
        with _silenced():
            curve = self._model.predict(pd.DataFrame({"ds": future}))["yhat"]
        path: Floats = curve.to_numpy()[position]
        return path

    def _unfitted(self, times: pd.DatetimeIndex) -> Any:
        import prophet

        # A slope in returns would be a price that accelerates without end.
        on_prices = self.target == "price"
        model = prophet.Prophet(
            growth="linear" if on_prices else "flat",
            n_changepoints=self.changepoints if on_prices else 0,
            changepoint_prior_scale=self.changepoint_prior_scale,
            seasonality_prior_scale=self.seasonality_prior_scale,
            holidays_prior_scale=self.holidays_prior_scale,
            yearly_seasonality=False,
            weekly_seasonality="auto" if self.weekly is None else self.weekly,
            daily_seasonality="auto" if self.daily is None else self.daily,
            uncertainty_samples=0,
        )
        if order := supported_order("yearly", self.yearly, times):
            model.add_seasonality("yearly", 365.25, order, prior_scale=self.yearly_prior_scale)
        return model.add_country_holidays(self.holidays) if self.holidays else model


def _without_history(model: Any) -> Any:
    """Drop what grows with the bars or points into this machine, none of which `predict` reads."""
    model.history, model.history_dates = model.history.tail(1).copy(), None
    model.stan_backend = model.stan_fit = None
    model.fit_kwargs = {}
    model.params.pop("trend", None)
    return model


@contextmanager
def _silenced() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("cmdstanpy", "prophet", "prophet.models")]
    were_disabled = [logger.disabled for logger in loggers]
    for logger in loggers:
        logger.disabled = True
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, was_disabled in zip(loggers, were_disabled, strict=True):
            logger.disabled = was_disabled
