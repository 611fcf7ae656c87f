"""A weighted mean of other forecasters of the study. It reuses their forecasts and fits nothing."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from foretest.core.errors import ConfigError
from foretest.core.forecast import Floats, Forecast
from foretest.core.settings import Horizon, OneOrMore, Settings


class Ensemble(Settings):
    """The weighted mean of other forecasters' prices, and of their probabilities."""

    members: Annotated[tuple[str, ...], OneOrMore, Field(min_length=1)]
    """Labels of forecasters in this study. A grid's label stands for all its variants."""
    weights: tuple[PositiveFloat, ...] | None = None
    """One for each member. Default: equal."""
    horizon: Horizon = 1
    """Bars ahead, at most the members'. Default: the study's."""

    @model_validator(mode="after")
    def _one_weight_each(self) -> Self:
        if self.weights is not None and len(self.weights) != len(self.members):
            raise ValueError(f"give {len(self.members)} weights, one for each member.")
        return self

    def combine(self, forecasts: Sequence[Forecast]) -> Forecast:
        return mean_forecast(forecasts, self.horizon, self.weights)


def mean_forecast(
    forecasts: Sequence[Forecast], horizon: int, weights: Sequence[float] | None = None
) -> Forecast:
    prices = _mean([forecast.prices for forecast in forecasts], horizon, weights)
    p_up = _mean([forecast.p_up for forecast in forecasts], horizon, weights)
    if prices is None and p_up is None:
        raise ConfigError(
            "some members give only prices and others only probabilities, which have no mean. "
            "Make one ensemble of each kind."
        )
    return Forecast(prices, p_up)


def _mean(
    members: Sequence[Floats | None], horizon: int, weights: Sequence[float] | None
) -> Floats | None:
    given = [member[:, :horizon] for member in members if member is not None]
    if len(given) < len(members):
        return None
    # Averaging offsets keeps members that agree exact: "no change" must not round into a signal.
    mean: Floats = given[0] + np.average(np.array(given) - given[0], axis=0, weights=weights)
    return mean
