"""The forecasting stage: what each forecaster is shown, and its job in each fold."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from foretest.core.arrays import Flags, Floats
from foretest.core.errors import ConfigError, LookAheadError, suggest
from foretest.core.labels import POOLED
from foretest.core.market.calendar import is_intraday
from foretest.core.market.facts import Fact
from foretest.core.market.panel import Market, Panel
from foretest.features.layout import Layout
from foretest.features.outside import FeatureError
from foretest.forecasters.base import Forecaster
from foretest.study.config.study import ResolvedForecaster, Study
from foretest.study.folds import Fold, Span
from foretest.study.forecasting.job import ForecastJob
from foretest.study.forecasting.joining import FinishedFit, Joined, join_fits
from foretest.study.jobs.cache import fingerprint
from foretest.study.jobs.job import Failure, derive_seed
from foretest.study.jobs.scheduler import Scheduler


def forecast_all(
    study: Study,
    market: Market,
    folds: list[Fold],
    scheduler: Scheduler,
    kept: Sequence[FinishedFit] = (),
) -> Joined:
    """A forecaster that has fits among the `kept` is not fitted again."""
    done = {job.subject for job, _ in kept}
    unfitted = tuple(each for each in study.forecasters if each.label not in done)
    jobs = forecast_jobs(replace(study, forecasters=unfitted), market, folds, scheduler.fail)
    market.panel.block.free_memory()
    return join_fits(study, market.panel, folds, [*kept, *_run(jobs, scheduler)], scheduler)


def forecast_jobs(
    study: Study, market: Market, folds: list[Fold], fail: Callable[[Failure], None]
) -> list[ForecastJob]:
    forecasters, with_features = _with_features(study, market.panel, fail)
    jobs: list[ForecastJob] = []
    for each in forecasters:
        with study.source.at("forecasters", each.variant.family):
            each.settings.check_symbols(market.panel.symbols)
            panel = with_features if each.features else market.panel
            panel = _with_other_symbols(each.settings, panel, market)
            jobs += _jobs(each, panel, folds, study.config.seed)
    return jobs


def _with_features(
    study: Study, panel: Panel, fail: Callable[[Failure], None]
) -> tuple[list[ResolvedForecaster], Panel]:
    """The forecasters whose features do not look ahead, and the panel with those features."""

    def added(forecasters: Sequence[ResolvedForecaster]) -> Panel:
        try:
            return study.features.added_to(
                panel, [n for each in forecasters for n in each.features]
            )
        except FeatureError as error:
            raise study.blaming(error) from None

    with suppress(LookAheadError):
        return list(study.forecasters), added(study.forecasters)
    sound = []
    for each in study.forecasters:
        try:
            added([each])
            sound.append(each)
        except LookAheadError as error:
            fail(Failure.of(each.label, error))
    return sound, added(sound)


def _jobs(
    resolved: ResolvedForecaster, panel: Panel, folds: list[Fold], seed: int
) -> Iterator[ForecastJob]:
    model, outside_inputs = resolved.settings, fingerprint(resolved.settings.outside_inputs())
    full_size = max(span.split - span.start for span in folds[0].spans.values())
    served = [_served(model, fold, panel) for fold in folds]
    for repeat in resolved.seeds or [None]:
        for fold in served if model.learns or resolved.search else [_as_one(served)]:
            for name, spans in _groups(fold, panel, model.pooled).items():
                yield ForecastJob(
                    resolved,
                    repeat,
                    fold.number,
                    panel.part({symbol: slice(s.start, s.stop) for symbol, s in spans.items()}),
                    spans,
                    derive_seed(seed, name, fold.number, repeat),
                    outside_inputs,
                    may_grow=fold is served[-1],
                    is_young=name != POOLED and spans[name].split < full_size,
                )


def _served(model: Forecaster, fold: Fold, panel: Panel) -> Fold:
    """A model of the whole panel has the same columns in every fold."""
    if model.sees_panel:
        return replace(fold, spans={s: fold.spans.get(s, Span(0, 0, 0)) for s in panel.symbols})
    if model.serves_new_symbols:
        return fold
    return replace(fold, spans={s: span for s, span in fold.spans.items() if span.can_train})


def _as_one(folds: list[Fold]) -> Fold:
    spans: dict[str, Span] = {}
    for fold in folds:
        for symbol, span in fold.spans.items():
            spans[symbol] = Span(0, spans.get(symbol, span).split, span.stop)
    return replace(folds[0], spans=spans)


def _groups(fold: Fold, panel: Panel, pooled: bool) -> dict[str, Mapping[str, Span]]:
    """The symbols that share a fit. None is made where no member of the universe is forecast."""
    tested: dict[str, Mapping[str, Span]] = {
        symbol: {symbol: span}
        for symbol, span in fold.spans.items()
        if panel.fact(symbol, Fact.MEMBER)[span.split : span.stop].any()
    }
    return {POOLED: fold.spans} if pooled and tested else tested


def _run(jobs: list[ForecastJob], scheduler: Scheduler) -> list[FinishedFit]:
    """Run the jobs, sparing a fit where only the bars to forecast from are new."""
    keys = [scheduler.key(job, job.fit_inputs()) if job.may_grow else None for job in jobs]
    jobs = [
        replace(
            job,
            kept_fit=scheduler.cache.get(key),
            may_grow=key is not None,
            progress=scheduler.progress,
        )
        for job, key in zip(jobs, keys, strict=True)
    ]
    finished = []
    for job, key, output in zip(jobs, keys, scheduler.run("Fits", jobs), strict=True):
        if output and output.kept_fit and not job.kept_fit:
            scheduler.keep(job, key, output.kept_fit)
        if output:
            finished.append((replace(job, kept_fit=job.kept_fit or output.kept_fit), output))
    return finished


def _with_other_symbols(forecaster: Forecaster, panel: Panel, market: Market) -> Panel:
    """The bars that it is shown: each symbol's own, with the others' closes as columns."""
    if not forecaster.other_symbols:
        return panel
    others = {name: _close_of(name, market) for name in forecaster.other_symbols}
    # Intraday bars share one clock. A daily bar's date does not say when its exchange closed.
    on_time = others if is_intraday(market.calendar) else forecaster.closes_no_later
    for name in forecaster.closes_no_later:
        if (is_earlier := _closes_later(name, panel).any(axis=0)).any():
            raise ConfigError(
                f"{name} closes after {panel.symbols[is_earlier.argmax()]}, as their sessions say. "
                "Remove it from closes_no_later."
            )

    has_bar = Layout(panel).has_bar

    def known(name: str) -> Floats:
        on_the_bar, before = (_last_known(others[name], panel.calendar, on) for on in (True, False))
        is_own = np.array(panel.symbols) == name
        is_known = (is_own | (name in on_time)) & ~_closes_later(name, panel)
        return np.where(is_known, on_the_bar[:, None], before[:, None]).T[has_bar]

    return panel.with_columns(list(others), map(known, others))


def _closes_later(name: str, panel: Panel) -> Flags:
    """Time by symbol: where that symbol's bar is known to close after the other's."""
    if name not in panel.symbols or Fact.CLOSES not in panel.facts:
        return np.zeros((1, len(panel.symbols)), bool)
    closes = panel.table(Fact.CLOSES)
    return closes < closes[:, [panel.symbols.index(name)]]


def _close_of(name: str, market: Market) -> pd.Series:
    series = {**market.bars, **market.benchmark}
    if name not in series:
        raise ConfigError(f'the data has no symbol "{name}". {suggest(name, series)}')
    if any(name in bars for bars in market.bars.values()):
        raise ConfigError(f'"{name}" is both a symbol and a column of the data. Rename one.')
    return series[name]["close"]


def _last_known(close: pd.Series, times: pd.DatetimeIndex, same_bar: bool) -> Floats:
    rows = close.index.searchsorted(times, side="right" if same_bar else "left") - 1
    return np.asarray(np.append(close, np.nan)[rows])  # row -1 is before its first bar
