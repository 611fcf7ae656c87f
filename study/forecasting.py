"""The forecasting stage: every forecaster on every fold, joined into one series a symbol."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from foretest.core.errors import ConfigError
from foretest.core.forecast import Floats, Forecast
from foretest.core.market import Market
from foretest.forecasters.ensemble import mean_forecast
from foretest.study.engine import Engine
from foretest.study.fingerprint import fingerprint
from foretest.study.folds import Fold, Span
from foretest.study.forecast_job import POOLED, FoldOutput, ForecastJob
from foretest.study.inputs import bars_for
from foretest.study.job import Failure
from foretest.study.plan import PlannedEnsemble, PlannedForecaster, Study
from foretest.study.seeding import derive_seed

BySymbol = Mapping[str, Forecast]
"""From each symbol's first origin to its last bar."""

Finished = tuple[ForecastJob, FoldOutput]


@dataclass(frozen=True)
class Forecasts:
    """Of the forecasters that did not fail."""

    by_label: Mapping[str, BySymbol]
    by_seed: Mapping[tuple[str, int], BySymbol]
    fits: Sequence[Finished]


def forecast_all(study: Study, market: Market, folds: list[Fold], engine: Engine) -> Forecasts:
    return joined(study, _run(forecast_jobs(study, market, folds), engine), engine)


def joined(study: Study, finished: Sequence[Finished], engine: Engine) -> Forecasts:
    fits = [(job, output) for job, output in finished if job.subject not in engine.failures]
    repeats = _join_folds(fits)
    by_label = {
        each.label: _mean_of_seeds(each, repeats)
        for each in study.forecasters
        if each.label not in engine.failures
    }
    for ensemble in study.ensembles:
        try:
            by_label[ensemble.label] = _combine(ensemble, by_label)
        except ConfigError as error:
            engine.fail(Failure.of(ensemble.label, error))
    by_seed = {(label, seed): each for (label, seed), each in repeats.items() if seed is not None}
    return Forecasts(by_label, by_seed, fits)


def forecast_jobs(study: Study, market: Market, folds: list[Fold]) -> list[ForecastJob]:
    return [job for each in study.forecasters for job in _jobs(study, each, market, folds)]


def _jobs(
    study: Study, planned: PlannedForecaster, market: Market, folds: list[Fold]
) -> Iterator[ForecastJob]:
    with study.source.at("forecasters", planned.variant.family):
        planned.settings.check_symbols(list(market.bars))
        bars = bars_for(planned.settings, market)
        outside_inputs = fingerprint(planned.settings.outside_inputs())
    for repeat in planned.seeds or [None]:
        for fold in folds:
            for name, spans in _groups(fold, planned.settings.pooled).items():
                yield ForecastJob(
                    planned,
                    repeat,
                    fold.number,
                    {symbol: bars[symbol].iloc[s.start : s.stop] for symbol, s in spans.items()},
                    {symbol: span.split - span.start for symbol, span in spans.items()},
                    derive_seed(study.config.seed, name, fold.number, repeat),
                    outside_inputs,
                    may_grow=fold is folds[-1],
                )


def _groups(fold: Fold, pooled: bool) -> dict[str, Mapping[str, Span]]:
    """The symbols that share a fit."""
    if pooled:
        return {POOLED: fold.spans}
    return {symbol: {symbol: span} for symbol, span in fold.spans.items() if span.stop > span.split}


def _run(jobs: list[ForecastJob], engine: Engine) -> list[Finished]:
    """Run the jobs, sparing a fit where only the bars to forecast from are new."""
    keys = [engine.key(job, job.fit_inputs()) if job.may_grow else None for job in jobs]
    jobs = [
        replace(job, kept_fit=engine.cache.get(key), may_grow=key is not None)
        for job, key in zip(jobs, keys, strict=True)
    ]
    finished = []
    for job, key, output in zip(jobs, keys, engine.run("Fits", jobs), strict=True):
        if output and output.kept_fit and not job.kept_fit:
            engine.keep(job, key, output.kept_fit)
        if output:
            finished.append((replace(job, kept_fit=job.kept_fit or output.kept_fit), output))
    return finished


def _join_folds(fits: list[Finished]) -> dict[tuple[str, int | None], BySymbol]:
    parts: dict[tuple[str, int | None], dict[str, list[Forecast]]] = {}
    for job, output in fits:
        by_symbol = parts.setdefault((job.subject, job.repeat), defaultdict(list))
        for symbol, forecast in output.forecasts.items():
            by_symbol[symbol].append(forecast)
    return {
        key: {symbol: _end_to_end(folds) for symbol, folds in by_symbol.items()}
        for key, by_symbol in parts.items()
    }


def _end_to_end(folds: list[Forecast]) -> Forecast:
    return Forecast(
        _stacked([fold.prices for fold in folds]), _stacked([fold.p_up for fold in folds])
    )


def _stacked(parts: list[Floats | None]) -> Floats | None:
    given = [part for part in parts if part is not None]
    return np.concatenate(given) if len(given) == len(parts) else None


def _mean_of_seeds(
    planned: PlannedForecaster, repeats: Mapping[tuple[str, int | None], BySymbol]
) -> BySymbol:
    if not planned.seeds:
        return repeats[planned.label, None]
    members = [repeats[planned.label, seed] for seed in planned.seeds]
    horizon = planned.settings.horizon
    return {
        symbol: mean_forecast([each[symbol] for each in members], horizon) for symbol in members[0]
    }


def _combine(ensemble: PlannedEnsemble, by_label: Mapping[str, BySymbol]) -> BySymbol:
    if failed := [name for name in ensemble.settings.members if name not in by_label]:
        raise ConfigError(f'its member "{failed[0]}" failed.')
    members = [by_label[name] for name in ensemble.settings.members]
    return {
        symbol: ensemble.settings.combine([each[symbol] for each in members])
        for symbol in members[0]
    }
