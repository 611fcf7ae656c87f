"""From a config to a `Study`. Every mistake that needs no data is found here."""

from collections.abc import Sequence
from dataclasses import replace

import backtrader as bt

from foretest.core.run import BUY_AND_HOLD, NAIVE, NO_FORECASTER, Variant
from foretest.core.settings import Settings
from foretest.forecasters.base import Forecaster
from foretest.forecasters.ensemble import Ensemble
from foretest.strategies.plan import check_fit, needs_forecasts, settings_class
from foretest.study.catalogs import MODEL_CATALOG, RULE_CATALOG
from foretest.study.config import Config, WalkForward
from foretest.study.drafts import Draft, drafts
from foretest.study.entries import Entry, ForecasterEntry
from foretest.study.linking import link_ensembles
from foretest.study.plan import (
    Planned,
    PlannedEnsemble,
    PlannedForecaster,
    Study,
    fields_of,
)
from foretest.study.source import ConfigLike, Source, read_source

_NOT_SEARCHABLE = ("horizon", "pooled", "other_symbols", "closes_no_later")


def plan_study(config_like: ConfigLike | Study, overrides: Sequence[str] = ()) -> Study:
    if isinstance(config_like, Study):
        return config_like
    source = read_source(config_like, overrides)
    config = _with_defaults(source.validate(Config, source.data), source)
    source = replace(source, timezone=config.data.timezone)
    planned = [
        _plan_forecaster(draft, config) for draft in drafts(source, "forecasters", MODEL_CATALOG)
    ]
    forecasters = [each for each in planned if isinstance(each, PlannedForecaster)]
    ensembles = link_ensembles(planned, source)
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


def _plan_forecaster(draft: Draft, config: Config) -> PlannedForecaster | PlannedEnsemble:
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


def _check_forecaster(draft: Draft) -> None:
    cls, label, error = draft.plugin.cls, draft.variant.label, draft.source.error
    if not issubclass(cls, Forecaster | Ensemble):
        raise error((*draft.key, "model"), f"{cls.__name__} must subclass foretest.Forecaster.")
    if issubclass(cls, Forecaster):
        with draft.source.at(*draft.key, "model"):
            cls.check_interface()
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


def _plan_strategies(source: Source, config: Config, horizon: int) -> list[Planned]:
    given = source.data.get("strategies") or {"long_flat": {"rule": "threshold"}}
    entries = {**given, BUY_AND_HOLD: given.get(BUY_AND_HOLD, BUY_AND_HOLD)}
    source = replace(source, data={"strategies": entries})
    return [
        _plan_strategy(draft, config, horizon)
        for draft in drafts(source, "strategies", RULE_CATALOG)
    ]


def _plan_strategy(draft: Draft, config: Config, horizon: int) -> Planned:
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


def _check_strategy_label(draft: Draft, settings: Settings) -> None:
    label = draft.variant.family
    is_plain_hold = (
        draft.plugin.name == BUY_AND_HOLD
        and draft.entry == Entry()
        and fields_of(settings) == fields_of(type(settings)())
    )
    if label == "benchmark" or (label == BUY_AND_HOLD and not is_plain_hold):
        raise draft.source.error(draft.key, f'the label "{label}" is reserved. Choose another.')
