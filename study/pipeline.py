"""The stages that must never see the future: bars, folds, forecasts, intervals, replays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from foretest.core.errors import DataError, Note
from foretest.core.kinds import Forecasts
from foretest.core.labels import Pair
from foretest.core.ledgers import Ledgers
from foretest.core.market.calendar import YEAR, bars_per_year, format_time
from foretest.core.market.facts import Fact
from foretest.core.market.panel import Market
from foretest.core.run import Record
from foretest.features.levels import level_notes
from foretest.marketdata.load import load_market
from foretest.strategies.checks import check_calendar, check_groups
from foretest.study.config.study import Study
from foretest.study.folds import Fold, make_folds, pin_holdout
from foretest.study.forecasting.joining import Joined, join_fits
from foretest.study.forecasting.stage import forecast_all
from foretest.study.forecasting.table import ForecastTables, Tabulator
from foretest.study.instruments import with_instruments
from foretest.study.jobs.scheduler import Scheduler
from foretest.study.replays import ReplayOutput
from foretest.study.trading import fail_unsized, trade_all


@dataclass(frozen=True)
class Stages:
    """What each of them made."""

    study: Study
    market: Market
    folds: list[Fold]
    joined: Joined
    forecasts: Mapping[str, Forecasts]
    tables: ForecastTables
    backtests: Mapping[Pair, ReplayOutput]
    twin_notes: tuple[Note, ...] = ()

    @cached_property
    def record(self) -> Record:
        study = self.study
        resolved = (*study.forecasters, *study.ensembles)
        traded = {strategy for _, strategy in self.backtests}
        return Record(
            self.market,
            tuple(each.variant for each in resolved if each.label in self.tables),
            tuple(each.variant for each in study.strategies if each.label in traded),
            self.tables.whole,
            self.ledgers,
        )

    @property
    def ledgers(self) -> Ledgers:
        return {pair: output.backtest.tables for pair, output in self.backtests.items()}


def load_data(study: Study) -> tuple[Study, Market, list[Fold]]:
    """The study with what its bars settle, the bars, and their folds."""
    config = study.config
    market = load_market(config.data, config.benchmark, config.instruments)
    config, market = with_instruments(config, market)
    for strategy in study.strategies:
        with study.source.at("strategies", strategy.variant.family):
            check_calendar(strategy.settings, market.calendar)
            for settings in strategy.extremes:
                check_groups(settings, market.panel)
    pinned = config.model_copy(update={"walk_forward": pin_holdout(market, config.walk_forward)})
    folds = make_folds(market, pinned.walk_forward, study.takes_new_symbols)
    _require_members(market, folds)
    if config.data.bars_per_year is None:
        market = replace(market, bars_per_year=_tested_bars_per_year(market.calendar, folds))
    read = [name for each in study.forecasters for name in each.features]
    market = replace(
        market, notes=(*market.notes, *level_notes(study.features, market.panel, read))
    )
    return replace(study, config=pinned), market, folds


def _tested_bars_per_year(calendar: pd.DatetimeIndex, folds: list[Fold]) -> float:
    """The training years may have had another calendar. A short test borrows from them."""
    since = min(folds[0].begins, calendar[-1] - YEAR)
    return bars_per_year(calendar[max(calendar.searchsorted(since, side="right") - 1, 0) :])


def _require_members(market: Market, folds: list[Fold]) -> None:
    if Fact.MEMBER not in market.panel.facts:
        return
    if not market.panel.since(folds[0].begins).members.any(axis=None):
        raise DataError(
            f"No symbol is in the universe from {format_time(folds[0].begins)}, when the test "
            "begins. Check the dates in data.universe, or lower walk_forward.train."
        )


def require_scorable(market: Market, folds: list[Fold]) -> None:
    if folds[0].begins == market.calendar[-1]:
        raise DataError(
            f"The {len(market.calendar)} bars leave no forecast to score after training. "
            "Lower walk_forward.train, or start earlier."
        )


def run_stages(study: Study, market: Market, folds: list[Fold], scheduler: Scheduler) -> Stages:
    joined = forecast_all(study, market, folds, scheduler)
    market.panel.block.free_memory()
    forecasts, tables = tabulate(study, market, folds, joined.by_label)
    backtests = trade_all(study, market, folds, forecasts, scheduler)
    market.panel.block.free_memory()
    return Stages(study, market, folds, joined, forecasts, tables, backtests)


def without_failures(stages: Stages, scheduler: Scheduler) -> Stages:
    """As if what has failed since had failed at once."""
    joined = join_fits(
        stages.study, stages.market.panel, stages.folds, stages.joined.fits, scheduler
    )
    fail_unsized(stages.study, joined.by_label, scheduler)
    failed = scheduler.failures.keys()
    return replace(
        stages,
        joined=joined,
        tables=stages.tables.only(joined.by_label),
        backtests={
            pair: output
            for pair, output in stages.backtests.items()
            if failed.isdisjoint({pair.forecaster, pair.strategy, pair.label})
        },
    )


def tabulate(
    study: Study, market: Market, folds: list[Fold], joined: Mapping[str, Forecasts]
) -> tuple[dict[str, Forecasts], ForecastTables]:
    tabulator = Tabulator(market, folds, study.config.interval)
    forecasts = {label: tabulator.with_intervals(each) for label, each in joined.items()}
    return forecasts, tabulator.tables(forecasts)
