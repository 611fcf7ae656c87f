"""From a config to a `Study`. Every mistake that needs no data is found here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar

from foretest.core.errors import ConfigError, did_you_mean, suggest
from foretest.core.labels import BENCHMARK, BUY_AND_HOLD, NAIVE, NO_FORECASTER, Variant
from foretest.core.settings import Settings, Unquoted
from foretest.core.validation import Key
from foretest.features.compute import FeatureSet, names_a_function
from foretest.features.outside import FeatureError
from foretest.forecasters.base import Forecaster
from foretest.forecasters.ensemble import Ensemble
from foretest.plugins.catalog import Catalog, Plugin
from foretest.plugins.reads import Reads
from foretest.plugins.user_code import import_afresh
from foretest.sim.settings import traded_step
from foretest.study.config.model import Config, WalkForward
from foretest.study.config.publication import with_publication_days
from foretest.study.config.source import ConfigLike, Source, read_source
from foretest.study.config.study import (
    MODEL_CATALOG,
    RULE_CATALOG,
    Entry,
    ForecasterEntry,
    Resolved,
    ResolvedEnsemble,
    ResolvedForecaster,
    Study,
    blamed,
    fields_of,
    variant_label,
    with_values,
)

MAX_BACKTESTS = MAX_FITS_A_FOLD = 10_000

_NOT_SEARCHABLE = (
    "horizon",
    "pooled",
    "other_symbols",
    "closes_no_later",
    "threads",
    "device",
    "published",
)

AnyEntry = TypeVar("AnyEntry", bound=Entry)
Member = ResolvedForecaster | ResolvedEnsemble


@dataclass(frozen=True)
class Draft:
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


def resolve_study(config_like: ConfigLike | Study, overrides: Sequence[str] = ()) -> Study:
    if isinstance(config_like, Study):
        return config_like
    import_afresh()
    source = read_source(config_like, overrides)
    config = _with_defaults(source.validate(Config, source.data), source)
    source = replace(source, timezone=config.data.timezone)
    source = _with_params_set_apart(source)
    _check_size(source)
    resolved = [
        _resolve_forecaster(draft, config)
        for draft in _drafts(source, "forecasters", MODEL_CATALOG)
    ]
    forecasters = [each for each in resolved if isinstance(each, ResolvedForecaster)]
    ensembles = _link_ensembles(resolved, source)
    horizons = [each.settings.horizon for each in resolved]
    forecasters = _with_naive(forecasters, max(horizons, default=1), source)

    features = _resolve_features(source, config, forecasters)
    traded = [e.settings.horizon for e in resolved if getattr(e.settings, "is_traded", True)]
    strategies = _resolve_strategies(source, config, min(traded or horizons, default=1))
    _check_volatility_sources(strategies, [*forecasters, *ensembles], source)
    study = Study(source, config, tuple(forecasters), tuple(ensembles), tuple(strategies), features)
    return with_publication_days(study)


def _with_defaults(config: Config, source: Source) -> Config:
    if not config.forecasters and not config.strategies:
        raise source.error(("forecasters",), "name at least one, such as `svm: {model: svm}`.")
    if config.forecasters and config.walk_forward is None:
        return config.model_copy(update={"walk_forward": WalkForward()})
    return config


def _with_params_set_apart(source: Source) -> Source:
    """A plain value under `grid` or `search` is meant for a strategy's param of that name."""
    for label, entry in source.data.get("strategies", {}).items():
        for name in Entry.model_fields if isinstance(entry, Mapping) else ():
            if isinstance(entry.get(name), str | int | float) and _has_param(source, label, name):
                entry = {f"{key}_" if key == name else key: each for key, each in entry.items()}
                entries = {**source.data["strategies"], label: entry}
                source = replace(source, data={**source.data, "strategies": entries})
    return source


def _has_param(source: Source, label: str, name: str) -> bool:
    from foretest.strategies.checks import settings_class

    if not isinstance(named := source.data["strategies"][label].get("rule"), str | type):
        return False
    with source.at("strategies", label, "rule"):
        plugin = RULE_CATALOG.find(str(named) if isinstance(named, str) else named, source.folder)
        return f"{name}_" in settings_class(plugin.cls).model_fields


def _check_size(source: Source) -> None:
    forecasters = _entries(source, "forecasters", ForecasterEntry)
    strategies = _entries(source, "strategies", Entry)
    own = [entry for label, entry in forecasters.items() if label != NAIVE]
    fits = sum(entry.candidates * (len(entry.seeds) or 1) for entry in own)
    if fits > MAX_FITS_A_FOLD:
        raise source.error(
            ("forecasters",),
            f"grids, searches and seeds multiply to {fits:,} fits a fold, over the limit of "
            f"{MAX_FITS_A_FOLD:,}. Use fewer.",
        )
    # Naive trades too, and so does each single seed beside the mean of all.
    traded = 1 + sum(entry.variants * (1 + len(entry.seeds)) for entry in own)
    tried = sum(each.candidates for label, each in strategies.items() if label != BUY_AND_HOLD) or 1
    if traded * tried > MAX_BACKTESTS:
        raise source.error(
            ("strategies",),
            f"{traded:,} forecasters (with naive and each seed) under {tried:,} strategies (with "
            f"each candidate of a search) make {traded * tried:,} backtests, over the limit of "
            f"{MAX_BACKTESTS:,}. Use smaller grids.",
        )


def _resolve_forecaster(draft: Draft, config: Config) -> ResolvedForecaster | ResolvedEnsemble:
    cls, entry = draft.plugin.cls, draft.entry
    assert isinstance(entry, ForecasterEntry) and config.walk_forward
    _check_forecaster(draft)
    inherited = {"horizon": config.horizon, "validation": config.walk_forward.validation}
    # What a model reads settles its other defaults, so a search for that starts at a choice.
    choices = entry.search.choices if entry.search else {}
    inherited |= {name: choices[name][0] for name in ("features", "formula") if name in choices}
    settings = draft.validate(cls, inherited)
    if isinstance(settings, Forecaster):
        candidates = _candidates(draft, settings)
        read = (name for each in candidates for name in each.features_read(list(config.features)))
        with draft.source.at(*draft.key):
            reads = Reads.of(settings.outside_code())
        return ResolvedForecaster(
            draft.variant, draft.plugin, settings, entry, tuple(dict.fromkeys(read)), reads=reads
        )
    if entry.search or entry.seeds:
        raise draft.source.error(draft.key, "an ensemble fits nothing. Remove search and seeds.")
    assert isinstance(settings, Ensemble)
    return ResolvedEnsemble(draft.variant, draft.plugin, settings, entry)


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
        if name in (*_NOT_SEARCHABLE, *getattr(cls, "same_in_every_fold", ())):
            raise error((*draft.key, "search", name), "this cannot vary by fold. Put it in a grid.")


def _candidates(draft: Draft, settings: Forecaster) -> Iterator[Forecaster]:
    """The entry's own settings, and the extremes of its search. The cache and the look-ahead check
    know only the code that the entry itself names."""
    yield settings
    for name, value in draft.entry.search.extremes() if draft.entry.search else ():
        values = with_values(fields_of(settings), {name: value})
        candidate = draft.source.validate(type(settings), values, draft.key)
        if not set(candidate.outside_code()) <= set(settings.outside_code()):
            problem = "a search cannot choose among your own classes. Put them in a grid."
            raise draft.source.error((*draft.key, "search", name), problem)
        yield candidate


def _resolve_features(
    source: Source, config: Config, forecasters: Sequence[ResolvedForecaster]
) -> FeatureSet:
    """A formula that a model gives in the place of a name is its own name."""
    formulas = {
        text: text for each in forecasters for text in each.features if not text.isidentifier()
    }
    try:
        for text in formulas.keys() - config.features.keys():
            if names_a_function(text):  # or a saved run could not find its file
                raise FeatureError(text, "name a function under features, and give that name here.")
        return FeatureSet.of({**formulas, **config.features}, source.folder)
    except FeatureError as error:
        raise blamed(error, source, forecasters) from None


def _with_naive(
    forecasters: list[ResolvedForecaster], horizon: int, source: Source
) -> list[ResolvedForecaster]:
    """Naive comes first and forecasts as far as any, as all are measured against it."""
    plugin = MODEL_CATALOG.find(NAIVE, source.folder)
    naive = ResolvedForecaster(
        Variant(NAIVE, NAIVE, NAIVE), plugin, plugin.cls(horizon=horizon), ForecasterEntry()
    )
    return [naive, *(each for each in forecasters if each.label != NAIVE)]


def _drafts(source: Source, section: str, catalog: Catalog) -> Iterator[Draft]:
    labels = set()
    for family, raw in source.data.get(section, {}).items():
        for draft in _expand(source, (section, str(family)), raw, catalog):
            if draft.variant.label in labels:
                raise source.error(draft.key, f'"{draft.variant.label}" comes twice. Remove one.')
            labels.add(draft.variant.label)
            yield draft


def _entries(source: Source, section: str, entry_class: type[AnyEntry]) -> dict[str, AnyEntry]:
    """Each label's own keys, which tell how large the study is before anything is expanded."""
    return {
        str(family): _entry(source, (section, str(family)), raw, entry_class)
        for family, raw in source.data.get(section, {}).items()
    }


def _entry(source: Source, key: Key, raw: Any, entry_class: type[AnyEntry]) -> AnyEntry:
    given = raw if isinstance(raw, Mapping) else {}
    own = {name: given[name] for name in entry_class.model_fields if name in given}
    return source.validate(entry_class, own, key)


def _expand(source: Source, key: Key, raw: Any, catalog: Catalog) -> Iterator[Draft]:
    entry = _entry(source, key, raw, ForecasterEntry if catalog is MODEL_CATALOG else Entry)
    values = dict(raw) if isinstance(raw, Mapping) else {catalog.noun: raw}
    values = {name: values[name] for name in values if name not in type(entry).model_fields}
    for name in entry.grid:
        source = source.redirect((*key, name), (*key, "grid", name))
    find = cache(lambda named: catalog.find(named, source.folder))
    for point in entry.points():
        settings = with_values(values, point)
        named = settings.pop(catalog.noun, None)
        given = named if isinstance(named, Settings) else None
        if given is not None:
            settings = {name: getattr(given, name) for name in given.model_fields_set} | settings
            named = type(given)
        if not isinstance(named, str | type):
            raise _no_class_named(source, key, settings, catalog)
        with source.at(*key, catalog.noun):
            plugin = find(str(named) if isinstance(named, Unquoted) else named)
        family = str(key[-1])
        variant = Variant(variant_label(family, point), family, plugin.name, point)
        yield Draft(source, key, variant, plugin, entry, settings, given)


def _no_class_named(
    source: Source, key: Key, given: Mapping[str, Any], catalog: Catalog
) -> Exception:
    for name in given:
        if hint := did_you_mean(str(name), [catalog.noun]):
            return source.error((*key, name), f'unknown key "{name}". {hint}')
    names = ", ".join(catalog.built_in)
    return source.error(key, f"add `{catalog.noun}:` with one of {names}, or file.py:Class.")


def _link_ensembles(resolved: Sequence[Member], source: Source) -> list[ResolvedEnsemble]:
    """The ensembles, each with its members replaced by the labels of their variants."""
    fitted = [each for each in resolved if isinstance(each, ResolvedForecaster)]
    linked: list[ResolvedEnsemble] = []
    for each in resolved:
        if isinstance(each, ResolvedEnsemble):
            with source.at("forecasters", each.variant.family, "members"):
                linked.append(_link(each, [*fitted, *linked]))
    return linked


def _link(ensemble: ResolvedEnsemble, available: Sequence[Member]) -> ResolvedEnsemble:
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


def _resolve_strategies(source: Source, config: Config, horizon: int) -> list[Resolved]:
    given = source.data.get("strategies") or {"long_flat": {"rule": "threshold"}}
    entries = {**given, BUY_AND_HOLD: given.get(BUY_AND_HOLD, BUY_AND_HOLD)}
    source = replace(source, data={"strategies": _upgraded(entries)})
    return [
        _resolve_strategy(draft, config, horizon)
        for draft in _drafts(source, "strategies", RULE_CATALOG)
    ]


def _upgraded(entries: Mapping[str, Any]) -> Mapping[str, Any]:
    """A config saved by 0.1.0 has `schedule: 1` for no schedule, even on its yardstick."""

    def is_every_bar(entry: Any) -> bool:
        return isinstance(entry, Mapping) and entry.get("schedule") == "1"

    if not is_every_bar(entries[BUY_AND_HOLD]):
        return entries
    return {
        label: {**entry, "schedule": None} if is_every_bar(entry) else entry
        for label, entry in entries.items()
    }


def _resolve_strategy(draft: Draft, config: Config, horizon: int) -> Resolved:
    # Only now, as backtrader is slow to import.
    from foretest.strategies.checks import check_searchable, needs_forecasts, settings_class

    cls, search, error = draft.plugin.cls, draft.entry.search, draft.source.error
    with draft.source.at(*draft.key, "rule"):
        settings_type = settings_class(cls)
    if needs_forecasts(cls) and not config.forecasters:
        raise error(draft.key, "this rule trades forecasts. Add a model under `forecasters`.")
    if search and (config.walk_forward is None or config.walk_forward.holdout is not None):
        raise error(
            (*draft.key, "search"),
            "a strategy's search learns from earlier folds, and this study has one. "
            "Set walk_forward.train and walk_forward.test, or use a grid.",
        )
    settings = draft.validate(settings_type, {})
    _check_strategy_label(draft, settings)
    with draft.source.at(*draft.key):
        traded_step(settings, horizon)  # refuses one beyond the horizon
    for name in search.space if search else ():
        with draft.source.at(*draft.key, "search", name):
            check_searchable(cls, name)
    with draft.source.at(*draft.key):
        reads = Reads.of([cls] if draft.plugin.is_outside_code else [])
    return Resolved(draft.variant, draft.plugin, settings, draft.entry, reads=reads)


def _check_volatility_sources(
    strategies: Sequence[Resolved], forecasters: Sequence[Member], source: Source
) -> None:
    labels = [each.label for each in forecasters if each.label != NAIVE]
    for strategy in strategies:
        if not (name := strategy.volatility_from):
            continue
        key = ("strategies", strategy.variant.family, "volatility_from")
        if name not in labels:
            variants = [each.label for each in forecasters if each.variant.family == name != NAIVE]
            if variants:
                raise source.error(key, f'"{name}" is a grid. Name one, such as "{variants[0]}".')
            advice = suggest(name, labels) if labels else "Add one under `forecasters`."
            raise source.error(key, f'no forecaster "{name}" to size by. {advice}')
        if not (strategy.plugin.is_outside_code or _may_have_target(strategy)):
            raise source.error(key, "this rule reads it only to size. Set target_volatility too.")


def _may_have_target(strategy: Resolved) -> bool:
    varied = {*strategy.entry.grid, *(strategy.search.space if strategy.search else ())}
    return "target_volatility" in varied or bool(fields_of(strategy.settings)["target_volatility"])


def _check_strategy_label(draft: Draft, settings: Settings) -> None:
    label = draft.variant.family
    is_plain_hold = (
        draft.plugin.name == BUY_AND_HOLD
        and draft.entry == Entry()
        and fields_of(settings) == fields_of(type(settings)())
    )
    if label == BENCHMARK or (label == BUY_AND_HOLD and not is_plain_hold):
        raise draft.source.error(draft.key, f'the label "{label}" is reserved. Choose another.')
