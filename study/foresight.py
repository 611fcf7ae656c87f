"""The data itself may show the future, where no cut of later bars can find it. If it seems to, a
good verdict must also hold in a second run, on a market that is rid of that foresight.

Finding it takes hindsight, so it changes no forecast and no fill of the study's own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from foretest.core.arrays import Flags, Floats
from foretest.core.errors import ForetestError
from foretest.core.labels import HOLDING, NAIVE, Pair, Verdict
from foretest.core.market.facts import Fact
from foretest.core.market.panel import BAR_COLUMNS, Panel
from foretest.core.market.rates import pair_of
from foretest.core.ranks import centred_ranks, correlation_of_ranks
from foretest.core.run import Withheld
from foretest.core.scores import Scores
from foretest.evaluation.backtests.sessions import following, keep_other_clocks, may_overlap
from foretest.evaluation.publication import judge
from foretest.features.levels import level_readers, rescaled
from foretest.marketdata.extras.leaks import FARTHEST_LEAD
from foretest.marketdata.extras.lists import some_of
from foretest.study.claims import fitted_behind
from foretest.study.config.study import ResolvedForecaster
from foretest.study.forecasting.stage import forecast_all
from foretest.study.jobs.scheduler import Scheduler
from foretest.study.pipeline import Stages, tabulate
from foretest.study.trading import replay_each, replay_jobs

SMALLEST_SPLIT = 1.4
"""No dividend takes as much of a price."""
CLOSING_TIMES = 6
LEAST_COVERED = 0.25
"""A table of a smaller share of the symbols is about those few, and is no list of survivors."""

Wins = dict[Pair, float]
"""How many good verdicts each backtest has, and each forecaster, with no strategy. Those on single
symbols count for a half together."""


class Foresight(ABC):
    """One way for the data to show the future."""

    rests_on: ClassVar[str]

    def __init__(self, stages: Stages) -> None:
        self.stages, self.panel = stages, stages.market.panel

    @property
    @abstractmethod
    def advice(self) -> str: ...

    @abstractmethod
    def is_suspected(self) -> bool: ...

    @abstractmethod
    def without(self) -> Panel | None: ...

    def reaches(self, forecaster: ResolvedForecaster) -> bool:
        """Whether it must be fitted again."""
        return True

    def helps(self, contender: Pair) -> bool:
        """Whether it may help even if no fit is reached."""
        return True

    def _with(self, columns: Callable[[str, pd.DataFrame], Mapping[str, Any]]) -> Panel:
        frames = self.panel.bars_with_facts().items()
        return Panel.of({symbol: bars.assign(**columns(symbol, bars)) for symbol, bars in frames})

    def _has_own_strategy(self, contender: Pair) -> bool:
        strategies = self.stages.study.strategies
        return any(e.label == contender.strategy and e.plugin.is_outside_code for e in strategies)


class ForetellingColumns(Foresight):
    rests_on = "a column that seems to hold the future"

    @property
    def advice(self) -> str:
        return (
            f"it shows none with {some_of(self.stages.market.foretelling)} held back. Remove the "
            "column, or read it under data.inputs with a long enough lag."
        )

    def is_suspected(self) -> bool:
        return bool(self.stages.market.foretelling)

    def without(self) -> Panel:
        def held_back(_: str, bars: pd.DataFrame) -> dict[str, pd.Series]:
            own = bars.filter(self.stages.market.foretelling)
            return dict(own.shift(FARTHEST_LEAD).bfill().fillna(0).where(own.notna()))

        return self._with(held_back)


class SurvivorsTables(Foresight):
    """A table of earnings or sectors that is made today lacks the companies that failed."""

    rests_on = "which symbols a table leaves out"

    @property
    def advice(self) -> str:
        return (
            f"those without {some_of([*self._covered])} went on to do worse, and it shows none "
            "among the others. Add their values, or leave them out of the study."
        )

    def is_suspected(self) -> bool:
        return bool(self._covered)

    def without(self) -> Panel:
        has_all = dict(zip(self.panel.symbols, np.all([*self._covered.values()], 0), strict=True))
        return self._with(
            lambda symbol, _: {Fact.MEMBER: self.panel.fact(symbol, Fact.MEMBER) * has_all[symbol]}
        )

    def reaches(self, forecaster: ResolvedForecaster) -> bool:
        return False

    def helps(self, contender: Pair) -> bool:
        labels = _fits_behind(contender, self.stages)
        fits = (each for each in self.stages.study.forecasters if each.label in labels)
        reads_columns = (_columns_read(each) or each.plugin.is_outside_code for each in fits)
        return any(reads_columns) or self._has_own_strategy(contender)

    @cached_property
    def _covered(self) -> dict[str, Flags]:
        """For each table that foretells so, which symbols it has."""
        panel, symbols = self.panel, self.panel.symbols
        starts = np.cumsum([0, *map(panel.size, symbols[:-1])])
        tables: dict[str, str] = {name: name for name in panel.columns[len(BAR_COLUMNS) :]}
        covered = {
            name: np.logical_or.reduceat(~np.isnan(panel.column(column)), starts)
            for name, column in (tables | {"a group": Fact.GROUP}).items()
        }
        return {
            name: own
            for name, own in covered.items()
            if LEAST_COVERED <= own.mean() < 1 and _foretells(1.0 * own, panel, symbols) > 1.3
        }


class AdjustedLevels(Foresight):
    """A stock that rises is split, which lowers its earlier prices: the cheapest will win."""

    rests_on = "the level of adjusted prices"
    advice = (
        "a low one foretells splits, and it shows none once they are undone. Use ratios of prices, "
        "or give the file's splits and read quoted_close."
    )

    def is_suspected(self) -> bool:
        is_adjusted = Fact.FACTOR in self.panel.facts or self._hides_splits
        return len(self._shares) > 1 and is_adjusted

    def without(self) -> Panel:
        """Each starts from its quoted price, or, if that tells of splits too, from a common one."""
        factors = {symbol: self.panel.fact(symbol, Fact.FACTOR)[0] for symbol in self._shares}
        panel = self.panel
        if Fact.FACTOR in panel.facts:
            panel = rescaled(panel, factors, keeps_quotes=True)
        if self._hides_splits:
            scales = np.median(self._first_quotes) / self._first_quotes
            panel = rescaled(panel, dict(zip(factors, scales, strict=True)), keeps_quotes=False)
        return panel

    def reaches(self, forecaster: ResolvedForecaster) -> bool:
        """Built-in models scale each symbol's prices, but a pooled one not its extra columns."""
        features, read = self.stages.study.features, _columns_read(forecaster)
        return (
            forecaster.plugin.is_outside_code
            or not features.outside_code.isdisjoint(read)
            or any(level_readers(features, self.panel, read, keeps_quotes=not self._hides_splits))
        )

    def helps(self, contender: Pair) -> bool:
        return self._has_own_strategy(contender)

    @cached_property
    def _shares(self) -> list[str]:
        futures = self.stages.market.futures
        return [each for each in self.panel.symbols if not (each in futures or pair_of(each))]

    @cached_property
    def _first_quotes(self) -> Floats:
        values, fact = self.panel.values, self.panel.fact
        return np.array([values(s, "close")[0] * fact(s, Fact.FACTOR)[0] for s in self._shares])

    @cached_property
    def _hides_splits(self) -> bool:
        """The data states no split, yet the symbols that began cheapest tended to gain most."""
        if len(self._shares) < 3 or np.ptp(np.log(self._first_quotes)) < np.log(SMALLEST_SPLIT):
            return False
        factors = (np.log(self.panel.fact(symbol, Fact.FACTOR)) for symbol in self._shares)
        if any((np.abs(np.diff(each)) > np.log(SMALLEST_SPLIT)).any() for each in factors):
            return False
        return _foretells(-self._first_quotes, self.panel, self._shares) > 1


class OverlappingBars(Foresight):
    rests_on = "bars that may overlap in time"
    advice = (
        "the symbols seem to keep different hours, and it shows none if each waits for the others' "
        "bars to close. Set instruments.SYMBOL.session for each."
    )

    def is_suspected(self) -> bool:
        return may_overlap(self.panel)

    def without(self) -> Panel | None:
        """Each bar opens before any of the date before has closed. Symbols close in the order in
        which they follow the others, but first of all those that the user says close no later."""
        symbols, calendar = self.panel.symbols, self.panel.calendar
        places = np.argsort(np.argsort(-following(self.panel).sum(axis=1)))
        hours = dict(zip(symbols, 2 + places * CLOSING_TIMES // len(symbols), strict=True))
        for each in self.stages.study.forecasters:
            hours |= dict.fromkeys(each.settings.closes_no_later, 1)
        gaps = np.diff(calendar.asi8, prepend=calendar.asi8[0]) / 1e6
        rows = self.panel.calendar_rows
        return self._with(lambda s, _: {Fact.OPENS: -gaps[rows(s)], Fact.CLOSES: 3600 * hours[s]})

    def reaches(self, forecaster: ResolvedForecaster) -> bool:
        """A score may read any close of its date, as it must also hold from the open after all."""
        reads_others = bool(forecaster.features) or forecaster.settings.sees_panel
        return reads_others and not all(self._kinds_are_relative(forecaster.label))

    def helps(self, contender: Pair) -> bool:
        return bool(contender.strategy) or any(self._kinds_are_relative(contender.forecaster))

    def _kinds_are_relative(self, label: str) -> list[bool]:
        first = next(iter(self.stages.forecasts[label].values()))
        return [kind.is_relative for kind in first.views]


class OtherClocks(OverlappingBars):
    """Nobody can say which clock is right, so there is no market to try again on."""

    rests_on = "bars that are stamped by different clocks"
    advice = (
        "one symbol moves with another's earlier bars more than with those of the same time. Give "
        "each file's times with their zone, and stamp all bars alike. If they are right, set "
        "instruments.SYMBOL.session for each."
    )

    def is_suspected(self) -> bool:
        are_given = self.stages.market.sessions.keys() >= set(self.panel.symbols)
        return not are_given and keep_other_clocks(self.panel)

    def without(self) -> None:
        return None

    def reaches(self, forecaster: ResolvedForecaster) -> bool:
        return bool(forecaster.settings.other_symbols) or super().reaches(forecaster)


KINDS: tuple[type[Foresight], ...] = (
    ForetellingColumns,
    SurvivorsTables,
    AdjustedLevels,
    OverlappingBars,
    OtherClocks,
)


def foreseen(stages: Stages, scores: Scores, scheduler: Scheduler) -> Iterator[Withheld]:
    """Each market is also rid of the foresight before it, or one kind could cover for another."""
    wins = _wins(scores)
    for kind in KINDS:
        if not (wins and (foresight := kind(stages)).is_suspected()):
            continue
        behind = {contender: _fits_behind(contender, stages) for contender in wins}
        needed = set().union(*behind.values())
        fits = (each for each in stages.study.forecasters if each.label in needed)
        refitted = {each.label for each in fits if foresight.reaches(each)}
        if not (doubted := [c for c in wins if behind[c] & refitted or foresight.helps(c)]):
            continue
        scheduler.progress.say(f"Checking whether a gain rests on {kind.rests_on}.")
        kept: Wins = {}
        with suppress(ForetestError):
            if panel := foresight.without():
                stages = _run_again(stages, panel, wins, refitted, scheduler)
                kept = _wins(judge(stages.record, stages.study.config.seed))
        if lost := [each for each in doubted if kept.get(each, 0) < wins[each]]:
            forecasters = [each.forecaster for each in lost if not each.strategy]
            yield Withheld(kind.rests_on, foresight.advice, forecasters, lost)
            wins = {each: count for each, count in wins.items() if each not in lost}


def _foretells(values: Floats, panel: Panel, symbols: list[str]) -> float:
    """Their rank correlation with the symbols' whole returns, in standard errors."""
    closes = (panel.values(symbol, "close") for symbol in symbols)
    ranks = centred_ranks(np.array([values, [each[-1] / each[0] for each in closes]]))
    return float(correlation_of_ranks(ranks[:1], ranks[1:])[0] * np.sqrt(len(symbols) - 1))


def _wins(scores: Scores) -> Wins:
    steps, backtests = scores.forecasts, scores.backtests
    overall = scores.forecasters.set_index("forecaster")[["verdict", "volatility_verdict"]]
    counts = overall.eq(Verdict.BETTER).sum(axis=1)
    partly = steps.loc[steps["verdict"] == Verdict.BETTER, "forecaster"]
    edges = backtests[backtests["verdict"] == Verdict.EDGE]
    return {
        **{Pair(label, ""): 0.5 for label in partly},
        **{Pair(label, ""): count for label, count in counts[counts > 0].items()},
        **dict.fromkeys(map(Pair, edges["forecaster"], edges["strategy"]), 1),
    }


def _columns_read(forecaster: ResolvedForecaster) -> list[str]:
    return [*forecaster.features, *getattr(forecaster.settings, "extra_columns", ())]


def _fits_behind(contender: Pair, stages: Stages) -> set[str]:
    strategies = (each for each in stages.study.strategies if each.label == contender.strategy)
    labels = [contender.forecaster, *(each.volatility_from for each in strategies)]
    return {each for label in labels for each in fitted_behind(label, stages.study)}


def _run_again(
    stages: Stages, panel: Panel, wins: Wins, refitted: Collection[str], scheduler: Scheduler
) -> Stages:
    """Only the winners, and what they are made of. What fails here loses no more than its win."""
    scheduler = Scheduler(scheduler.workers, scheduler.cache, scheduler.progress)
    study, market, folds = stages.study, replace(stages.market, panel=panel), stages.folds
    needed = {NAIVE}.union(*(_fits_behind(each, stages) for each in wins))
    study = replace(
        study,
        forecasters=tuple(each for each in study.forecasters if each.label in needed),
        ensembles=tuple(e for e in study.ensembles if needed >= {*fitted_behind(e.label, study)}),
    )
    kept = [fit for fit in stages.joined.fits if fit[0].subject in needed.difference(refitted)]
    joined = forecast_all(study, market, folds, scheduler, kept)
    forecasts, tables = tabulate(study, market, folds, joined.by_label)
    traded = {pair for pair in stages.backtests if pair in wins or pair == HOLDING}
    jobs = [
        replace(job, picks=stages.backtests[job.pair].picks, is_quiet=True)
        for job in replay_jobs(study, market, folds, forecasts)
        if job.pair in traded
    ]
    return Stages(study, market, folds, joined, forecasts, tables, replay_each(jobs, scheduler))
