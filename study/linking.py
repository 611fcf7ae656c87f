"""Tying each ensemble to the variants that it combines."""

from collections.abc import Sequence
from dataclasses import replace

from foretest.core.errors import ConfigError, suggest
from foretest.core.run import NAIVE
from foretest.study.plan import PlannedEnsemble, PlannedForecaster
from foretest.study.source import Source

Member = PlannedForecaster | PlannedEnsemble


def link_ensembles(planned: Sequence[Member], source: Source) -> list[PlannedEnsemble]:
    """The ensembles, each with its members replaced by the labels of their variants."""
    fitted = [each for each in planned if isinstance(each, PlannedForecaster)]
    linked: list[PlannedEnsemble] = []
    for each in planned:
        if isinstance(each, PlannedEnsemble):
            with source.at("forecasters", each.variant.family, "members"):
                linked.append(_link(each, [*fitted, *linked]))
    return linked


def _link(ensemble: PlannedEnsemble, available: Sequence[Member]) -> PlannedEnsemble:
    settings = ensemble.settings
    members: list[str] = []
    weights: list[float] = []
    given_weights = settings.weights or [1.0] * len(settings.members)
    for name, weight in zip(settings.members, given_weights, strict=True):
        labels = _labels(name, available, settings.horizon)
        members += labels
        weights += [weight / len(labels)] * len(labels)
    update = {"members": tuple(members), "weights": tuple(weights)}
    return replace(ensemble, settings=settings.model_copy(update=update))


def _labels(name: str, available: Sequence[Member], horizon: int) -> list[str]:
    if name == NAIVE:
        return [NAIVE]
    found = [each for each in available if name in (each.label, each.variant.family)]
    if not found:
        known = [NAIVE, *(each.variant.family for each in available)]
        raise ConfigError(f'no forecaster "{name}" to combine. {suggest(name, known)}')
    if any(each.settings.horizon < horizon for each in found):
        raise ConfigError(f'"{name}" has a horizon below {horizon}. Raise it.')
    return [each.label for each in found]
