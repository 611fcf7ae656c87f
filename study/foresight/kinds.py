"""Each way for data to show the future: how to tell, whom it may help, and how to be rid of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from foretest.core.arrays import Flags, Floats
from foretest.core.labels import Pair
from foretest.core.market.facts import Fact
from foretest.core.market.panel import BAR_COLUMNS, Panel
from foretest.core.market.rates import pair_of
from foretest.core.ranks import centred_ranks, correlation_of_ranks
from foretest.features.levels import level_readers, rescaled
from foretest.marketdata.extras.leaks import FARTHEST_LEAD
from foretest.marketdata.extras.lists import some_of
from foretest.study.claims import fitted_behind
from foretest.study.config.study import Resolved, ResolvedForecaster
from foretest.study.foresight.hours import closing_order, keep_other_clocks, may_overlap
from foretest.study.pipeline import Stages

HINT = 1.5
"""In standard errors. A flaw that is enough for a false verdict often shows less clearly than the
verdict does. At 2, up to 8% of flawed markets kept a false one."""
CLEAR_SIGN = 2.5
SMALLEST_SPLIT = 1.4
"""No dividend takes as much of a price."""
LEAST_COVERED = 0.25
"""A table of a smaller share of the symbols is about those few, and is no list of survivors."""
HOUR = 3600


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
    def without(self) -> Panel | None:
        """The bars rid of it, if there is a way."""

    @abstractmethod
    def reaches(self, forecaster: ResolvedForecaster) -> bool:
        """Whether it must be fitted again on those bars."""

    def helps(self, contender: Pair) -> bool:
        """Whether it may help even if no fit is reached."""
        return any(each.plugin.is_outside_code for each in _strategy_of(contender, self.stages))

    def refitted_behind(self, contenders: Collection[Pair]) -> set[str]:
        return {each.label for each in self._forecasters_behind(contenders) if self.reaches(each)}

    def _forecasters_behind(self, contenders: Collection[Pair]) -> list[ResolvedForecaster]:
        labels = set().union(*(fits_behind(each, self.stages) for each in contenders))
        return [each for each in self.stages.study.forecasters if each.label in labels]

    def _may_read(self, forecaster: ResolvedForecaster, columns: Collection[str]) -> bool:
        sources = self.stages.study.features.sources(self.panel, _named_by(forecaster))
        return forecaster.plugin.is_outside_code or not sources.isdisjoint(columns)

    def _with(self, columns: Callable[[str, pd.DataFrame], Mapping[str, Any]]) -> Panel:
        frames = self.panel.bars_with_facts().items()
        return Panel.of({symbol: bars.assign(**columns(symbol, bars)) for symbol, bars in frames})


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

    def reaches(self, forecaster: ResolvedForecaster) -> bool:
        return self._may_read(forecaster, self.stages.market.foretelling)


class EarlyMembers(Foresight):
    """If a year's members are picked by their size at its end, the smallest of them will rise."""

    rests_on = "a universe that seems to be known early"
    advice = (
        "its members went on to beat the other symbols, and it shows none with the members of "
        f"{FARTHEST_LEAD} bars before. Date each member from the day when its place was known."
    )

    def is_suspected(self) -> bool:
        if Fact.MEMBER not in self.panel.facts:
            return False
        returns = self.panel["close"].pct_change(fill_method=None).shift(-1)
        members = self.panel.members
        lead = returns.where(members).mean(axis=1) - returns.mask(members).mean(axis=1)
        return bool(lead.mean() > CLEAR_SIGN * lead.sem())

    def without(self) -> Panel:
        def earlier(_: str, bars: pd.DataFrame) -> dict[str, pd.Series]:
            member = bars[Fact.MEMBER]
            return {Fact.MEMBER: member.shift(FARTHEST_LEAD, fill_value=member.iloc[0])}

        return self._with(earlier)

    def reaches(self, forecaster: ResolvedForecaster) -> bool:
        return True

    def helps(self, contender: Pair) -> bool:
        return True


class SurvivorsTables(Foresight):
    """A table of earnings or sectors that is made today lacks the companies that failed."""

    rests_on = "which symbols a table leaves out"

    @property
    def advice(self) -> str:
        names = ["a group" if name == Fact.GROUP else name for name in self._covered]
        return (
            f"those without {some_of(names)} went on to do worse, and it shows none "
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
        fits = self._forecasters_behind([contender])
        return super().helps(contender) or any(self._may_read(each, self._covered) for each in fits)

    @cached_property
    def _covered(self) -> dict[str, Flags]:
        """For each column whose absence foretells losses, which symbols have it."""
        panel, symbols = self.panel, self.panel.symbols
        starts = np.cumsum([0, *map(panel.size, symbols[:-1])])
        covered = {
            name: np.logical_or.reduceat(~np.isnan(panel.column(name)), starts)
            for name in (*panel.columns[len(BAR_COLUMNS) :], Fact.GROUP)
        }
        return {
            name: own
            for name, own in covered.items()
            if LEAST_COVERED <= own.mean() < 1 and _foretells(1.0 * own, panel, symbols) > HINT
        }


class AdjustedLevels(Foresight):
    """A stock that rises is split, which lowers its earlier prices: the cheapest will win."""

    rests_on = "the level of adjusted prices"
    advice = (
        "a low one foretells splits, and it shows none once they are undone. Use ratios of prices, "
        "give a figure such as the earnings yield as a column, or give the file's splits and read "
        "quoted_close."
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
        """Built-in models scale each symbol's own prices, but a pooled one not its features."""
        features, read = self.stages.study.features, _named_by(forecaster)
        return (
            forecaster.plugin.is_outside_code
            or not features.outside_code.isdisjoint(read)
            or any(level_readers(features, self.panel, read, keeps_quotes=not self._hides_splits))
        )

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
        """The symbols that began cheapest tended to gain most. Data that states some splits may
        still hide others, but that takes a clearer sign."""
        if len(self._shares) < 3 or np.ptp(np.log(self._first_quotes)) < np.log(SMALLEST_SPLIT):
            return False
        factors = (np.log(self.panel.fact(symbol, Fact.FACTOR)) for symbol in self._shares)
        states_some = any((np.abs(np.diff(f)) > np.log(SMALLEST_SPLIT)).any() for f in factors)
        sign = _foretells(-self._first_quotes, self.panel, self._shares)
        return sign > (CLEAR_SIGN if states_some else HINT)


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
        calendar = self.panel.calendar
        hours = dict(zip(self.panel.symbols, 2 + closing_order(self.panel), strict=True))
        for each in self.stages.study.forecasters:
            hours |= dict.fromkeys(each.settings.closes_no_later, 1)
        gaps = np.diff(calendar.asi8, prepend=calendar.asi8[0]) / 1e6
        rows = self.panel.calendar_rows
        return self._with(lambda s, _: {Fact.OPENS: -gaps[rows(s)], Fact.CLOSES: HOUR * hours[s]})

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

    rests_on = "bars that seem to be stamped by different clocks"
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
    OtherClocks,
    ForetellingColumns,
    OverlappingBars,
    AdjustedLevels,
    EarlyMembers,
    SurvivorsTables,
)
"""Survivors come last: fewer symbols weaken every verdict, and a later kind would get the blame."""


def fits_behind(contender: Pair, stages: Stages) -> set[str]:
    sizers = (each.volatility_from for each in _strategy_of(contender, stages))
    labels = [contender.forecaster, *sizers]
    return {each for label in labels for each in fitted_behind(label, stages.study)}


def _strategy_of(contender: Pair, stages: Stages) -> list[Resolved]:
    """A forecaster alone has none."""
    return [each for each in stages.study.strategies if each.label == contender.strategy]


def _named_by(forecaster: ResolvedForecaster) -> list[str]:
    """The features and extra columns that it reads, under any pick of its search."""
    picks = (getattr(each, "extra_columns", ()) for each in forecaster.extremes)
    return [*forecaster.features, *chain.from_iterable(picks)]


def _foretells(values: Floats, panel: Panel, symbols: list[str]) -> float:
    """Their rank correlation with the symbols' whole returns, in standard errors."""
    closes = (panel.values(symbol, "close") for symbol in symbols)
    ranks = centred_ranks(np.array([values, [each[-1] / each[0] for each in closes]]))
    return float(correlation_of_ranks(ranks[:1], ranks[1:])[0] * np.sqrt(len(symbols) - 1))
