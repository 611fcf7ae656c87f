"""From a config to a `Study`. Every mistake that needs no data is found here."""

from collections.abc import Sequence
from dataclasses import replace

from foretest.core.reads import Reads
from foretest.core.run import BUY_AND_HOLD, NAIVE, NO_FORECASTER, Variant
from foretest.core.user_code import import_afresh
from foretest.forecasters.base import Forecaster
from foretest.forecasters.ensemble import Ensemble
from foretest.study.catalogs import MODEL_CATALOG
from foretest.study.config import Config, WalkForward
from foretest.study.drafts import Draft, drafts, entries
from foretest.study.entries import Entry, ForecasterEntry
from foretest.study.linking import link_ensembles
from foretest.study.plan import (
    PlannedEnsemble,
    PlannedForecaster,
    Study,
    fields_of,
    with_values,
)
from foretest.study.source import ConfigLike, Source, read_source

MAX_BACKTESTS = MAX_FITS_A_FOLD = 10_000

_NOT_SEARCHABLE = ("horizon", "pooled", "other_symbols", "closes_no_later", "threads", "device")


def plan_study(config_like: ConfigLike | Study, overrides: Sequence[str] = ()) -> Study:
    if isinstance(config_like, Study):
        return config_like
    import_afresh()
    source = read_source(config_like, overrides)
    config = _with_defaults(source.validate(Config, source.data), source)
    source = replace(source, timezone=config.data.timezone)
    _check_size(source)
    planned = [
        _plan_forecaster(draft, config) for draft in drafts(source, "forecasters", MODEL_CATALOG)
    ]
    forecasters = [each for each in planned if isinstance(each, PlannedForecaster)]
    ensembles = link_ensembles(planned, source)
    horizons = [each.settings.horizon for each in planned]
    forecasters = _with_naive(forecasters, max(horizons, default=1), source)
    from foretest.study.strategy_planning import plan_strategies  # backtrader is slow to import

    strategies = plan_strategies(source, config, min(horizons, default=1))
    return Study(source, config, tuple(forecasters), tuple(ensembles), tuple(strategies))


def _with_defaults(config: Config, source: Source) -> Config:
    if not config.forecasters and not config.strategies:
        raise source.error(("forecasters",), "name at least one, such as `svm: {model: svm}`.")
    if config.forecasters and config.walk_forward is None:
        return config.model_copy(update={"walk_forward": WalkForward()})
    return config


def _check_size(source: Source) -> None:
    forecasters = entries(source, "forecasters", ForecasterEntry)
    strategies = entries(source, "strategies", Entry)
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


def _plan_forecaster(draft: Draft, config: Config) -> PlannedForecaster | PlannedEnsemble:
    cls, entry = draft.plugin.cls, draft.entry
    assert isinstance(entry, ForecasterEntry) and config.walk_forward
    _check_forecaster(draft)
    inherited = {"horizon": config.horizon, "validation": config.walk_forward.validation}
    settings = draft.validate(cls, inherited)
    if isinstance(settings, Forecaster):
        _check_searches_no_code(draft, settings)
        with draft.source.at(*draft.key):
            reads = Reads.of(settings.outside_code())
        return PlannedForecaster(draft.variant, draft.plugin, settings, entry, reads=reads)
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


def _check_searches_no_code(draft: Draft, settings: Forecaster) -> None:
    """The cache and the look-ahead check know only the code that the entry itself names."""
    for name, value in draft.entry.search.extremes() if draft.entry.search else ():
        values = with_values(fields_of(settings), {name: value})
        candidate = draft.source.validate(type(settings), values, draft.key)
        if not set(candidate.outside_code()) <= set(settings.outside_code()):
            problem = "a search cannot choose among your own classes. Put them in a grid."
            raise draft.source.error((*draft.key, "search", name), problem)


def _with_naive(
    forecasters: list[PlannedForecaster], horizon: int, source: Source
) -> list[PlannedForecaster]:
    """Naive comes first and forecasts as far as any, as all are measured against it."""
    plugin = MODEL_CATALOG.find(NAIVE, source.folder)
    naive = PlannedForecaster(
        Variant(NAIVE, NAIVE, NAIVE), plugin, plugin.cls(horizon=horizon), ForecasterEntry()
    )
    return [naive, *(each for each in forecasters if each.label != NAIVE)]
