"""The trading stage: each forecaster under each strategy, in one replay across all folds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil
from typing import Any

from foretest.core.errors import ConfigError
from foretest.core.kinds import VOLATILITY, Forecasts, leading
from foretest.core.labels import BUY_AND_HOLD, NAIVE, NO_FORECASTER, Pair
from foretest.core.market.panel import Market
from foretest.sim.replay import runs_in_batches
from foretest.sim.settings import BrokerSettings
from foretest.strategies.checks import needs_forecasts
from foretest.study.config.study import Resolved, Study
from foretest.study.folds import Fold, first_origins
from foretest.study.instruments import once_rates_are_known
from foretest.study.jobs.cache import fingerprint
from foretest.study.jobs.job import Failure, derive_seed
from foretest.study.jobs.scheduler import Scheduler
from foretest.study.replays import ReplayJob, ReplayOutput, SweepJob
from foretest.study.store.shelf import Shelf

BARS_A_BATCH = 20_000_000
MOST_IN_A_BATCH = 100
"""Both keep a batch small in memory, and leave a long sweep enough to share among workers."""


def trade_all(
    study: Study,
    market: Market,
    folds: list[Fold],
    forecasts: Mapping[str, Forecasts],
    scheduler: Scheduler,
    traded: Sequence[str] | None = None,
) -> dict[Pair, ReplayOutput]:
    """The backtests that did not fail, of all forecasters or of those in `traded`."""
    fail_unsized(study, forecasts, scheduler)
    jobs = replay_jobs(study, market, folds, forecasts, traded)
    outputs = replay_each(jobs, scheduler)
    # Once one variant has failed, the code of its grid gets no benefit of the doubt.
    failed = {job.strategy.variant.family for job in jobs if job.subject in scheduler.failures}
    doubted = [
        replace(job, may_be_spared=False, is_quiet=True)
        for job in jobs
        if job.strategy.variant.family in failed
        and (own := outputs.get(job.pair))
        and own.was_spared
    ]
    scheduler.run("Checks", doubted)
    return {
        job.pair: outputs[job.pair]
        for job in jobs
        if job.pair in outputs and job.subject not in scheduler.failures
    }


def replay_each(jobs: list[ReplayJob], scheduler: Scheduler) -> dict[Pair, ReplayOutput]:
    shelf = Shelf()

    def shelved(output: Any) -> list[ReplayOutput | Failure]:
        return [
            each if isinstance(each, Failure) else replace(each, backtest=shelf.keep(each.backtest))
            for each in (output if isinstance(output, list) else [output])
        ]

    batched: list[Any] = list(_batched(jobs))
    outputs = {}
    for job, found in zip(batched, scheduler.run("Replays", batched, shelved), strict=True):
        members = job.jobs if isinstance(job, SweepJob) else [job]
        for member, output in zip(members, found, strict=True) if found else ():
            if isinstance(output, Failure):
                scheduler.fail(output)
            else:
                outputs[member.pair] = output
    return outputs


def _batched(jobs: list[ReplayJob]) -> Iterator[ReplayJob | SweepJob]:
    """The variants of a built-in rule share their set-up. Of other code, the first variant is
    always checked for look-ahead by cutting its bars."""
    grids = defaultdict(list)
    for job in jobs:
        strategy = job.strategy
        shared = strategy.variant.family, strategy.plugin.cls, strategy.volatility_from
        grids[job.forecaster, *shared].append(job)
    for first, *others in grids.values():
        strategy = first.strategy
        if others and not strategy.search and runs_in_batches(strategy.plugin.cls):
            yield from map(SweepJob, _in_batches((first, *others)))
        else:
            yield first
            yield from (replace(job, may_be_spared=True) for job in others)


def _in_batches(jobs: tuple[ReplayJob, ...]) -> Iterator[tuple[ReplayJob, ...]]:
    size = min(ceil(BARS_A_BATCH / jobs[0].panel.size()), MOST_IN_A_BATCH)
    return (jobs[start : start + size] for start in range(0, len(jobs), size))


def fail_unsized(study: Study, forecasts: Mapping[str, Forecasts], scheduler: Scheduler) -> None:
    """A strategy falls with the forecaster that it names in `volatility_from`."""
    for strategy in study.strategies:
        if not _can_size(strategy, forecasts):
            source = strategy.volatility_from
            problem = (
                "which gave no volatility. Name one that does, such as `{model: har}`."
                if source in forecasts
                else "which failed."
            )
            error = ConfigError(f'volatility_from names "{source}", {problem}')
            scheduler.fail(Failure.of(strategy.label, error))


def _can_size(strategy: Resolved, forecasts: Mapping[str, Forecasts]) -> bool:
    source = strategy.volatility_from
    return not source or any(VOLATILITY in own.views for own in forecasts.get(source, {}).values())


def replay_jobs(
    study: Study,
    market: Market,
    folds: list[Fold],
    forecasts: Mapping[str, Forecasts],
    traded: Sequence[str] | None = None,
) -> list[ReplayJob]:
    digests = {label: fingerprint(each) for label, each in forecasts.items()}
    starts = {
        symbol: market.panel.times(symbol)[row] for symbol, row in first_origins(folds).items()
    }
    starts = once_rates_are_known(starts, study.config, market.panel)
    return [
        ReplayJob(
            label,
            strategy,
            market.panel,
            starts,
            forecasts.get(label),
            _broker(study, strategy),
            study.config.instruments,
            study.config.data.delisting_return,
            {fold.number: fold.begins for fold in folds} if strategy.search else {},
            derive_seed(study.config.seed),
            digests.get(label, "") + digests.get(strategy.volatility_from, ""),
            study.config.data.longer_bars if strategy.plugin.is_outside_code else (),
            forecasts.get(strategy.volatility_from),
        )
        for label, strategy in _pairs(study, traded_labels(study, forecasts))
        if _can_size(strategy, forecasts) and (not traded or label in (*traded, NO_FORECASTER))
    ]


def _broker(study: Study, strategy: Resolved) -> BrokerSettings:
    """Every verdict is measured against buy-and-hold, so it holds on through any crash."""
    broker = study.config.broker
    return (
        broker.model_copy(update={"ruin_level": 0.0}) if strategy.label == BUY_AND_HOLD else broker
    )


def traded_labels(study: Study, forecasts: Mapping[str, Forecasts]) -> list[str]:
    """A forecaster of volatility takes no side. Beside only such, `naive` is nobody's yardstick."""
    kinds = {label: leading(next(iter(each.values())).views) for label, each in forecasts.items()}
    labels = [label for label in kinds if kinds[label].is_traded]
    is_idle = labels == [NAIVE] and len(kinds) > 1 and NAIVE not in study.config.forecasters
    return [] if is_idle or not study.config.forecasters else labels


def _pairs(study: Study, labels: Sequence[str]) -> list[tuple[str, Resolved]]:
    def reads_forecasts(strategy: Resolved) -> bool:
        is_offered = bool(labels) and strategy.plugin.name != BUY_AND_HOLD
        return is_offered or needs_forecasts(strategy.plugin.cls)

    return [
        *((label, each) for label in labels for each in study.strategies if reads_forecasts(each)),
        *((NO_FORECASTER, each) for each in study.strategies if not reads_forecasts(each)),
    ]
