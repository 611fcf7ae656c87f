"""The jobs that replay: one backtest with its search and its checks, or a batch of a grid's."""

import io
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from foretest.core.backtest import Backtest
from foretest.core.errors import ForetestError, RunError, SkippedError
from foretest.core.kinds import Forecasts
from foretest.core.labels import Pair
from foretest.core.market.instruments import Instrument
from foretest.core.market.panel import Panel
from foretest.core.market.timeframes import Timeframe
from foretest.core.process import keep_freed_memory, private
from foretest.core.settings import Settings
from foretest.evaluation.backtests.metrics import returns_over_cash, sharpe_ratio
from foretest.sim.replay import Revisions, Variant, prepare_engine, replay_all, settled
from foretest.sim.settings import BrokerSettings
from foretest.study.blindness import is_blind
from foretest.study.config.study import Resolved, revised
from foretest.study.jobs.job import Failure, Job, Needs, seeded
from foretest.study.lookahead import check_strategy
from foretest.study.search import Picks, minimize

SECONDS_PER_BAR = 4e-6
COMPILED_SECONDS_PER_BAR = 1e-7

Replay = Callable[[Settings], Backtest]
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


@dataclass(frozen=True)
class ReplayOutput:
    backtest: Backtest
    picks: Mapping[int, Picks]
    """By fold."""
    was_spared: bool = False
    """Its code could not look ahead, so it was not checked by cutting its bars."""


@dataclass(frozen=True)
class ReplayJob(Job[ReplayOutput]):
    unused_folders = ("cli", "reports", "forecasters")

    forecaster: str
    strategy: Resolved
    panel: Panel
    starts: Mapping[str, pd.Timestamp]
    forecasts: Forecasts | None
    broker: BrokerSettings
    instruments: Mapping[str, Instrument]
    delisting_return: float | None
    fold_starts: Mapping[int, pd.Timestamp]
    seed: int
    digest: str
    """Of `forecasts` and `volatility`, which many jobs share."""
    timeframes: tuple[Timeframe, ...] = ()
    volatility: Forecasts | None = None
    """Those that `volatility_from` names."""
    is_quiet: bool = False
    """A replay made only to check or to choose prints nothing, and skips `stop()`."""
    suspects: tuple[pd.Timestamp, ...] = ()
    """The bars at which to check for look-ahead, in place of the usual few."""
    picks: Mapping[int, Picks] | None = None
    """Those of its search, if an earlier job has made them."""
    may_be_spared: bool = False
    """From the cuts that check for look-ahead, if its code has no way to see a later bar."""

    @property
    def pair(self) -> Pair:
        return Pair(self.forecaster, self.strategy.label)

    @property
    def subject(self) -> str:
        return self.pair.label

    @cached_property
    def needs(self) -> Needs:
        is_repeated = self.strategy.search or (self._is_outside_code and not self._is_blind())
        replays = len(self.suspects) + (10 if is_repeated else 1)
        per_bar = SECONDS_PER_BAR if self._is_outside_code else COMPILED_SECONDS_PER_BAR
        seconds = replays * per_bar * self.panel.size()
        return Needs(seconds, self.strategy.plugin, self.strategy.reads)

    @property
    def _is_outside_code(self) -> bool:
        return self.strategy.plugin.is_outside_code

    def _is_blind(self) -> bool:
        """A search brings other settings than those that are looked at here."""
        strategy = self.strategy
        can_tell = self.may_be_spared and not strategy.search
        return can_tell and is_blind(strategy.plugin.cls, strategy.settings)

    def prepare(self, say: Callable[[str], None]) -> None:
        prepare_engine(say)

    def inputs(self) -> Any:
        rule = self.strategy.plugin, self.strategy.settings, self.strategy.search, self.picks
        bars = self.panel.digest, self.digest, self.starts, self.fold_starts, self.suspects
        terms = self.broker, [*self.instruments.items()], self.delisting_return
        return rule, terms, self.timeframes, bars, self.seed, self.may_be_spared, self.is_quiet

    def run(self) -> ReplayOutput:
        settings, quietly = self.strategy.settings, replace(self, is_quiet=True)._replay
        picks = self.picks or {}
        if self.strategy.search and self.picks is None:
            picks = _pick_by_fold(self.strategy, quietly, self.fold_starts, self.seed)
        revisions = [(self.fold_starts[fold], revised(settings, picks[fold])) for fold in picks]
        backtest = self._replay(settings, revisions)
        if self._is_outside_code and revisions and not self.suspects:  # else, checked already
            backtest = _with_picks_checked(backtest, quietly, settings, revisions)
        if self._is_outside_code and not backtest.read_raw_arrays and self._is_blind():
            return ReplayOutput(backtest, picks, was_spared=True)
        if self._is_outside_code:
            check_strategy(
                lambda cut: self._until(cut)._replay(settings, revisions),
                backtest,
                self.panel.bars,
                self.seed,
                self.suspects,
            )
        return ReplayOutput(backtest, picks)

    def replay_all(self, variants: Sequence[Variant]) -> Iterator[Backtest]:
        return replay_all(
            self.strategy.plugin.cls,
            variants,
            panel=self.panel,
            starts=self.starts,
            forecasts=self.forecasts,
            broker=self.broker,
            instruments=self.instruments,
            delisting_return=self.delisting_return,
            timeframes=self.timeframes,
            volatility=self.volatility,
            calls_stop=not self.is_quiet,
        )

    def _replay(self, settings: Settings, revisions: Revisions = ()) -> Backtest:
        def call() -> Backtest:
            [backtest] = self.replay_all([Variant(settings, revisions)])
            return settled(backtest)

        with _in_silence() if self.is_quiet else nullcontext():
            return seeded(self.seed, call) if self._is_outside_code else call()

    def _until(self, cut: pd.Timestamp) -> "ReplayJob":
        return replace(
            self,
            is_quiet=True,
            panel=self.panel.until(cut),
            starts={symbol: start for symbol, start in self.starts.items() if start <= cut},
        )


@dataclass(frozen=True)
class SweepJob(Job[list[ReplayOutput | Failure]]):
    """Variants of one built-in rule, which differ only in their settings."""

    unused_folders = ReplayJob.unused_folders

    jobs: tuple[ReplayJob, ...]

    @property
    def subject(self) -> str:
        first, *others = self.jobs
        return f"{first.subject} and {len(others)} more" if others else first.subject

    @cached_property
    def needs(self) -> Needs:
        each = self.jobs[0].needs
        return each._replace(seconds=each.seconds * len(self.jobs), parts=len(self.jobs))

    def prepare(self, say: Callable[[str], None]) -> None:
        prepare_engine(say)

    def inputs(self) -> Any:
        named = [(job.subject, job.strategy.settings.model_dump_json()) for job in self.jobs]
        return self.jobs[0].inputs(), repr(named)

    def run(self) -> list[ReplayOutput | Failure]:
        """A variant that fails takes no other with it."""
        keep_freed_memory()
        outputs: list[ReplayOutput | Failure] = []
        # Making its tables lets the engine's records go.
        finished = WeakKeyDictionary[Backtest, Backtest]()  # idle variants share one
        while remaining := self.jobs[len(outputs) :]:
            variants = [Variant(job.strategy.settings) for job in remaining]
            try:
                for backtest in remaining[0].replay_all(variants):
                    if backtest not in finished:
                        finished[backtest] = settled(backtest)
                    outputs.append(ReplayOutput(finished[backtest], {}))
            except ForetestError as error:
                outputs.append(Failure.of(self.jobs[len(outputs)].subject, error))
        return outputs


@contextmanager
def _in_silence() -> Iterator[None]:
    with (
        redirect_stdout(io.StringIO()),
        private(lambda: logging.root.manager.disable, logging.disable),
    ):
        logging.disable(logging.CRITICAL)
        yield


def _pick_by_fold(
    strategy: Resolved, replay: Replay, fold_starts: Mapping[int, pd.Timestamp], seed: int
) -> dict[int, Picks]:
    """For each fold but the first, the settings with the best net Sharpe ratio before it."""
    assert strategy.search
    folds = dict(list(fold_starts.items())[1:])
    merits: dict[str, dict[int, float]] = {}

    def loss(picks: Picks, fold: int) -> float:
        if repr(picks) not in merits:
            remaining = {each: start for each, start in folds.items() if each >= fold}
            merits[repr(picks)] = _merits(replay, revised(strategy.settings, picks), remaining)
        return -merits[repr(picks)][fold]

    return {fold: minimize(strategy.search, partial(loss, fold=fold), seed) for fold in folds}


def _merits(
    replay: Replay, candidate: Settings, folds: Mapping[int, pd.Timestamp]
) -> dict[int, float]:
    """Its merit before each fold. A replay is causal, so one serves them all."""
    try:
        equity = replay(candidate).equity
    except SkippedError:
        return dict.fromkeys(folds, -inf)
    bars_before = equity["time"].searchsorted(list(folds.values()))
    return {fold: _merit(equity[:bars]) for fold, bars in zip(folds, bars_before, strict=True)}


def _with_picks_checked(
    backtest: Backtest, replay: Replay, settings: Settings, revisions: Revisions
) -> Backtest:
    """State that `next` built from an old pick is carried over, and may defeat the new ones."""
    since = next((time for time, each in revisions if dict(each) != dict(settings)), None)
    if since is None:
        return backtest
    placed = _requests(backtest, since)
    unrevised = _requests(replay(settings), since)
    if placed and placed != unrevised:
        return backtest
    ends = [*(time for time, _ in revisions[1:]), pd.Timestamp.max]
    wanted = {
        request
        for (start, each), end in zip(revisions, ends, strict=True)
        for request in _requests(replay(each), max(start, since), end)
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
