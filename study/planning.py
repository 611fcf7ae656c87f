"""From a config to a `Study`. Every mistake that needs no data is found here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import backtrader as bt

from foretest.core.errors import suggest
from foretest.core.plugins import Catalog, Plugin
from foretest.core.run import BUY_AND_HOLD, NAIVE, NO_FORECASTER, Variant
from foretest.core.settings import Settings
from foretest.forecasters.base import Forecaster
from foretest.forecasters.ensemble import Ensemble
from foretest.forecasters.registry import MODELS
from foretest.strategies.plan import check_fit, needs_forecasts, settings_class
from foretest.strategies.registry import RULES
from foretest.study.config import Config, WalkForward
from foretest.study.entries import Entry, ForecasterEntry, variant_label
from foretest.study.plan import (
    Planned,
    PlannedEnsemble,
    PlannedForecaster,
    Study,
    fields_of,
    with_values,
)
from foretest.study.source import ConfigLike, Source, read_source
from foretest.study.yaml_source import Key

MODEL_CATALOG = Catalog("model", MODELS, "foretest.forecasters")
RULE_CATALOG = Catalog("rule", RULES, "foretest.strategies")

_NOT_SEARCHABLE = ("horizon", "pooled", "other_symbols", "closes_no_later")


def plan_study(config_like: ConfigLike, overrides: Sequence[str] = ()) -> Study:
    source = read_source(config_like, overrides)
    config = _with_defaults(source.validate(Config, source.data), source)
    planned = [
        _plan_forecaster(draft, config) for draft in _drafts(source, "forecasters", MODEL_CATALOG)
    ]
    forecasters = [each for each in planned if isinstance(each, PlannedForecaster)]
    ensembles = _link(
        [each for each in planned if isinstance(each, PlannedEnsemble)], planned, source
    )
    horizons = [each.settings.horizon for each in planned]
    forecasters = _with_naive(forecasters, max(horizons, default=1), source)
    strategies = _plan_strategies(source, config, min(horizons, default=1))
    return Study(source, config, tuple(forecasters), tuple(ensembles), tuple(strategies))


def _with_defaults(config: Config, source: Source) -> Config:
    if not config.forecasters and not config.strategies:
        raise source.error(("forecasters",), "name at least one, such as `svm: {model: svm}`.")
    if config.forecasters and config.walk_forward is None:
        return config.model_copy(update={"walk_forward": WalkForward()})
    return config


@dataclass(frozen=True)
class _Draft:
    """One point on an entry's grid, with its class found and its settings not yet checked."""

    source: Source
    key: Key
    variant: Variant
    plugin: Plugin
    entry: Entry
    values: Mapping[str, Any]
    given_object: Settings | None

    def validate(self, cls: type[Settings], defaults: Mapping[str, Any]) -> Settings:
        values = {
            **{key: defaults[key] for key in defaults if key in cls.model_fields},
            **self.values,
        }
        for name, value in self.entry.search.extremes() if self.entry.search else ():
            source = self.source.redirect((*self.key, name), (*self.key, "search", name))
            source.validate(cls, with_values(values, {name: value}), self.key)
        settings = self.source.validate(cls, values, self.key)
        if self.given_object is None:
            return settings
        return self.given_object.model_copy(update=fields_of(settings))


def _drafts(source: Source, section: str, catalog: Catalog) -> Iterator[_Draft]:
    labels = set()
    for family, raw in source.data.get(section, {}).items():
        for draft in _expand(source, (section, str(family)), raw, catalog):
            if draft.variant.label in labels:
                raise source.error(draft.key, f'"{draft.variant.label}" comes twice. Remove one.')
            labels.add(draft.variant.label)
            yield draft


def _expand(source: Source, key: Key, raw: Any, catalog: Catalog) -> Iterator[_Draft]:
    values = dict(raw) if isinstance(raw, Mapping) else {catalog.noun: raw}
    entry_class = ForecasterEntry if catalog is MODEL_CATALOG else Entry
    own = {name: values.pop(name) for name in entry_class.model_fields if name in values}
    entry = source.validate(entry_class, own, key)
    for name in entry.grid:
        source = source.redirect((*key, name), (*key, "grid", name))
    plugins: dict[Any, Plugin] = {}
    for point in entry.points():
        settings = with_values(values, point)
        named = settings.pop(catalog.noun, None)
        given = named if isinstance(named, Settings) else None
        if given is not None:
            settings = {name: getattr(given, name) for name in given.model_fields_set} | settings
            named = type(given)
        if not isinstance(named, str | type):
            raise _no_class_named(source, key, settings, catalog)
        named = str(named) if isinstance(named, str) else named  # no longer `Unquoted`
        if named not in plugins:
            with source.at(*key, catalog.noun):
                plugins[named] = catalog.find(named, source.folder)
        family = str(key[-1])
        variant = Variant(variant_label(family, point), family, plugins[named].name, point)
        yield _Draft(source, key, variant, plugins[named], entry, settings, given)


def _no_class_named(
    source: Source, key: Key, given: Mapping[str, Any], catalog: Catalog
) -> Exception:
    for name in given:
        if (hint := suggest(str(name), [catalog.noun])).endswith("?"):
            return source.error((*key, name), f'unknown key "{name}". {hint}')
    names = ", ".join(catalog.built_in)
    return source.error(key, f"add `{catalog.noun}:` with one of {names}, or file.py:Class.")


def _plan_forecaster(draft: _Draft, config: Config) -> PlannedForecaster | PlannedEnsemble:
    cls, entry = draft.plugin.cls, draft.entry
    assert isinstance(entry, ForecasterEntry) and config.walk_forward
    _check_forecaster(draft)
    inherited = {"horizon": config.horizon, "validation": config.walk_forward.validation}
    settings = draft.validate(cls, inherited)
    if isinstance(settings, Forecaster):
        return PlannedForecaster(draft.variant, draft.plugin, settings, entry)
    if entry.search or entry.seeds:
        raise draft.source.error(draft.key, "an ensemble fits nothing. Remove search and seeds.")
    assert isinstance(settings, Ensemble)
    return PlannedEnsemble(draft.variant, draft.plugin, settings, entry)


def _check_forecaster(draft: _Draft) -> None:
    cls, label, error = draft.plugin.cls, draft.variant.label, draft.source.error
    if not issubclass(cls, Forecaster | Ensemble):
        raise error((*draft.key, "model"), f"{cls.__name__} must subclass foretest.Forecaster.")
    if cls.__abstractmethods__:
        raise error((*draft.key, "model"), f"{cls.__name__} needs a `predict(bars, origins)`.")
    if label == NO_FORECASTER or (label == NAIVE and draft.plugin.name != NAIVE):
        raise error(draft.key, f'the label "{label}" is reserved. Choose another.')
    for name in draft.entry.search.space if draft.entry.search else ():
        if name in _NOT_SEARCHABLE:
            raise error((*draft.key, "search", name), "this cannot vary by fold. Put it in a grid.")


def _with_naive(
    forecasters: list[PlannedForecaster], horizon: int, source: Source
) -> list[PlannedForecaster]:
    """Naive comes first and forecasts as far as any, as all are measured against it."""
    plugin = MODEL_CATALOG.find(NAIVE, source.folder)
    naive = PlannedForecaster(
        Variant(NAIVE, NAIVE, NAIVE), plugin, plugin.cls(horizon=horizon), ForecasterEntry()
    )
    return [naive, *(each for each in forecasters if each.label != NAIVE)]


def _link(
    ensembles: list[PlannedEnsemble],
    planned: Sequence[PlannedForecaster | PlannedEnsemble],
    source: Source,
) -> list[PlannedEnsemble]:
    """Replace each ensemble's members by the labels of their variants."""
    available = [each for each in planned if not isinstance(each, PlannedEnsemble)]
    linked: list[PlannedEnsemble] = []
    for ensemble in ensembles:
        linked.append(_link_one(ensemble, [*available, *linked], source))
    return linked


def _link_one(
    ensemble: PlannedEnsemble,
    available: Sequence[PlannedForecaster | PlannedEnsemble],
    source: Source,
) -> PlannedEnsemble:
    settings, key = ensemble.settings, ("forecasters", ensemble.variant.family, "members")
    members: list[str] = []
    weights: list[float] = []
    for name, weight in zip(
        settings.members, settings.weights or [1.0] * len(settings.members), strict=True
    ):
        found = [each for each in available if name in (each.label, each.variant.family)]
        if not found and name != NAIVE:
            known = [NAIVE, *(each.variant.family for each in available)]
            raise source.error(key, f'no forecaster "{name}" to combine. {suggest(name, known)}')
        if any(each.settings.horizon < settings.horizon for each in found):
            raise source.error(key, f'"{name}" has a horizon below {settings.horizon}. Raise it.')
        labels = [each.label for each in found] or [NAIVE]
        members += labels
        weights += [weight / len(labels)] * len(labels)
    update = {"members": tuple(members), "weights": tuple(weights)}
    return replace(ensemble, settings=settings.model_copy(update=update))


def _plan_strategies(source: Source, config: Config, horizon: int) -> list[Planned]:
    given = source.data.get("strategies") or {"long_flat": {"rule": "threshold"}}
    entries = {**given, BUY_AND_HOLD: given.get(BUY_AND_HOLD, BUY_AND_HOLD)}
    source = replace(source, data={"strategies": entries})
    return [
        _plan_strategy(draft, config, horizon)
        for draft in _drafts(source, "strategies", RULE_CATALOG)
    ]


def _plan_strategy(draft: _Draft, config: Config, horizon: int) -> Planned:
    cls, search, error = draft.plugin.cls, draft.entry.search, draft.source.error
    if not issubclass(cls, bt.Strategy):
        raise error((*draft.key, "rule"), f"{cls.__name__} must subclass backtrader.Strategy.")
    if needs_forecasts(cls) and not config.forecasters:
        raise error(draft.key, "this rule trades forecasts. Add a model under `forecasters`.")
    if search and (config.walk_forward is None or config.walk_forward.holdout is not None):
        raise error(
            (*draft.key, "search"),
            "a strategy's search learns from earlier folds, and this study has one. "
            "Set walk_forward.train and walk_forward.test, or use a grid.",
        )
    settings = draft.validate(settings_class(cls), {})
    _check_strategy_label(draft, settings)
    with draft.source.at(*draft.key):
        check_fit(cls, settings, horizon)
    return Planned(draft.variant, draft.plugin, settings, draft.entry)


def _check_strategy_label(draft: _Draft, settings: Settings) -> None:
    label = draft.variant.family
    is_plain_hold = (
        draft.plugin.name == BUY_AND_HOLD
        and draft.entry == Entry()
        and fields_of(settings) == fields_of(type(settings)())
    )
    if label == "benchmark" or (label == BUY_AND_HOLD and not is_plain_hold):
        raise draft.source.error(draft.key, f'the label "{label}" is reserved. Choose another.')
