"""One strategy trading one forecaster's forecasts, across all folds in one replay."""

import io
from collections.abc import Mapping
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any

import numpy as np
import pandas as pd

from foretest.core.backtest import Backtest
from foretest.core.errors import RunError
from foretest.core.market import Bars
from foretest.core.plugins import Plugin
from foretest.core.reads import Reads
from foretest.core.run import NO_FORECASTER
from foretest.core.settings import Settings
from foretest.evaluation.cash import returns_over_cash
from foretest.evaluation.trading import sharpe_ratio
from foretest.sim.replay import SkippedError, replay
from foretest.sim.rule import Revisions
from foretest.sim.settings import BrokerSettings
from foretest.study.job import Job
from foretest.study.leaks import check_strategy
from foretest.study.plan import Planned, revised
from foretest.study.search import Picks, minimize
from foretest.study.seeding import seeded

SECONDS_PER_BAR = 2e-5
TELLING_ORDERS = 10
"""Fewer may differ from a pick's own replay just because another position was carried over."""

PICKS_IGNORED = (
    "the search's picks had no effect: it placed the orders of the entry's own settings, though "
    "each pick trades otherwise when run alone. It probably builds something from the setting "
    "once, in next(). Build that in __init__."
)
PICKS_STALLED = (
    "It placed no order after its search's first new pick, though the picks do when run alone. "
    "Look for a counter or a flag that next() compares with the setting."
)


def pair_name(forecaster: str, strategy: str) -> str:
    return strategy if forecaster == NO_FORECASTER else f"{forecaster} under {strategy}"


@dataclass(frozen=True)
class ReplayOutput:
    backtest: Backtest
    picks: Mapping[int, Picks]
    """By fold."""


@dataclass(frozen=True)
class ReplayJob(Job[ReplayOutput]):
    forecaster: str
    strategy: Planned
    bars: Bars
    starts: Mapping[str, pd.Timestamp]
    forecasts: pd.DataFrame | None
    broker: BrokerSettings
    fold_starts: Mapping[int, pd.Timestamp]
    seed: int
    digest: str
    """Of `bars` and `forecasts`, which many jobs share."""
    is_quiet: bool = False
    """A replay made only to check or to choose prints nothing, and skips `stop()`."""
    suspects: tuple[pd.Timestamp, ...] = ()
    """The bars at which to check for look-ahead, in place of the usual few."""

    @property
    def subject(self) -> str:
        return pair_name(self.forecaster, self.strategy.label)

    @property
    def seconds(self) -> float:
        replays = len(self.suspects) + (10 if self.strategy.search or self._is_outside_code else 1)
        return replays * SECONDS_PER_BAR * sum(map(len, self.bars.values()))

    @property
    def plugin_used(self) -> Plugin:
        return self.strategy.plugin

    @property
    def reads(self) -> Reads:
        return self.strategy.reads

    @property
    def _is_outside_code(self) -> bool:
        return self.strategy.plugin.is_outside_code

    def inputs(self) -> Any:
        rule = self.strategy.plugin, self.strategy.settings, self.strategy.search
        bars = self.digest, self.starts, self.fold_starts, self.suspects
        return rule, self.broker, bars, self.seed

    def run(self) -> ReplayOutput:
        picks = self._pick_by_fold() if self.strategy.search else {}
        settings = self.strategy.settings
        revisions = [(self.fold_starts[fold], revised(settings, picks[fold])) for fold in picks]
        backtest = self._replay(settings, revisions)
        if self._is_outside_code and revisions and not self.suspects:  # else, checked already
            backtest = self._with_picks_checked(backtest, revisions)
        if self._is_outside_code:
            check_strategy(
                lambda cut: self._until(cut)._replay(settings, revisions),
                backtest,
                self.bars,
                self.seed,
                self.suspects,
            )
        return ReplayOutput(backtest, picks)

    def _replay(self, settings: Settings, revisions: Revisions = ()) -> Backtest:
        call = partial(
            replay,
            self.strategy.plugin.cls,
            settings,
            bars=self.bars,
            starts=self.starts,
            forecasts=self.forecasts,
            broker=self.broker,
            revisions=revisions,
            calls_stop=not self.is_quiet,
        )
        with redirect_stdout(io.StringIO()) if self.is_quiet else nullcontext():
            return seeded(self.seed, call) if self._is_outside_code else call()

    def _until(self, cut: pd.Timestamp) -> "ReplayJob":
        forecasts = self.forecasts
        return replace(
            self,
            is_quiet=True,
            bars={symbol: bars.loc[:cut] for symbol, bars in self.bars.items()},
            starts={symbol: start for symbol, start in self.starts.items() if start <= cut},
            forecasts=None if forecasts is None else forecasts[forecasts["time"] <= cut],
        )

    def _pick_by_fold(self) -> dict[int, Picks]:
        """For each fold but the first, the settings with the best net Sharpe ratio before it."""
        search = self.strategy.search
        assert search
        folds = dict(list(self.fold_starts.items())[1:])
        merits: dict[str, dict[int, float]] = {}

        def loss(picks: Picks, fold: int) -> float:
            if repr(picks) not in merits:
                remaining = {each: start for each, start in folds.items() if each >= fold}
                merits[repr(picks)] = self._merits(picks, remaining)
            return -merits[repr(picks)][fold]

        return {fold: minimize(search, partial(loss, fold=fold), self.seed) for fold in folds}

    def _merits(self, picks: Picks, folds: Mapping[int, pd.Timestamp]) -> dict[int, float]:
        """A candidate's merit before each fold. A replay is causal, so one serves them all."""
        quiet = replace(self, is_quiet=True)
        try:
            equity = quiet._replay(revised(self.strategy.settings, picks)).equity
        except SkippedError:
            return dict.fromkeys(folds, -inf)
        bars_before = equity["time"].searchsorted(list(folds.values()))
        return {fold: _merit(equity[:bars]) for fold, bars in zip(folds, bars_before, strict=True)}

    def _with_picks_checked(self, backtest: Backtest, revisions: Revisions) -> Backtest:
        """State that `next` built from an old pick is carried over, and may defeat the new ones."""
        settings, quiet = self.strategy.settings, replace(self, is_quiet=True)
        since = next((time for time, each in revisions if dict(each) != dict(settings)), None)
        if since is None:
            return backtest
        placed = _requests(backtest, since)
        unrevised = _requests(quiet._replay(settings), since)
        if placed and placed != unrevised:
            return backtest
        ends = [*(time for time, _ in revisions[1:]), pd.Timestamp.max]
        wanted = {
            request
            for (start, each), end in zip(revisions, ends, strict=True)
            for request in _requests(quiet._replay(each), max(start, since), end)
        }
        if len(wanted ^ placed) < TELLING_ORDERS:
            return backtest
        if placed:
            raise RunError(PICKS_IGNORED)
        return replace(backtest, notes=(*backtest.notes, PICKS_STALLED))


def _requests(
    backtest: Backtest, start: pd.Timestamp, end: pd.Timestamp = pd.Timestamp.max
) -> set[tuple[Any, ...]]:
    """The orders placed between those times, less their sizes, which follow the equity."""
    orders = backtest.orders[backtest.orders["time"].between(start, end, inclusive="left")]
    side = np.sign(orders["size"]).fillna(orders["target"])
    return set(zip(orders["time"], orders["symbol"], orders["kind"], side, strict=True))


def _merit(equity: pd.DataFrame) -> float:
    """What a strategy's search maximises, from a candidate's equity table. Idleness scores 0."""
    return float(np.nan_to_num(sharpe_ratio(returns_over_cash(equity), bars_per_year=1)))
