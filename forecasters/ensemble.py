"""A weighted mean of other forecasters of the study. It reuses their forecasts and fits nothing."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from foretest.core.arrays import Floats
from foretest.core.errors import ConfigError
from foretest.core.kinds import KINDS, Kind, Views, leading
from foretest.core.settings import Day, Horizon, OneOrMore, Settings


class Ensemble(Settings):
    """The weighted mean of other forecasters' prices and probabilities. If a member gives scores,
    it is that of all members' ranks across the symbols."""

    members: Annotated[tuple[str, ...], OneOrMore, Field(min_length=1)]
    """Labels of forecasters in this study. A grid's label stands for all its variants."""
    weights: tuple[PositiveFloat, ...] | None = None
    """One for each member. Default: equal."""
    horizon: Horizon = 1
    """Bars ahead, at most the members'. Default: the study's."""
    published: Day | None = None
    """Only later bars count towards a verdict, and only those after its members' own days."""

    @model_validator(mode="after")
    def _one_weight_each(self) -> Self:
        if self.weights is not None and len(self.weights) != len(self.members):
            raise ValueError(f"give {len(self.members)} weights, one for each member.")
        return self


def mean_views(
    members: Sequence[Views], horizon: int, weights: Sequence[float] | None = None
) -> Views:
    """Of each kind that all of them give."""
    if not (kinds := [kind for kind in KINDS if all(kind in views for views in members)]):
        first, second, *_ = dict.fromkeys(leading(views).noun for views in members)
        raise ConfigError(
            f"some members give only {first} and others only {second}, which have no mean. "
            "Make one ensemble of each kind."
        )
    return {
        kind: _mean(kind, np.array([views[kind][:, :horizon] for views in members]), weights)
        for kind in kinds
    }


def _mean(kind: Kind, members: Floats, weights: Sequence[float] | None) -> Floats:
    """A member with no view is left out there."""
    has_view = ~np.isnan(members)
    shares = has_view * np.reshape(weights or 1.0, (-1, 1, 1))
    with np.errstate(invalid="ignore"):
        return kind.mean(np.where(has_view, members, kind.neutral), shares / shares.sum(axis=0))
