"""The trading stage: each forecaster under each strategy, in one replay across all folds."""

import io
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf
from typing import Any

import numpy as np
import pandas as pd

from foretest.core.backtest import Backtest
from foretest.core.errors import ConfigError, RunError, SkippedError
from foretest.core.kinds import VOLATILITY, Forecasts, leading
from foretest.core.labels import BUY_AND_HOLD, NAIVE, NO_FORECASTER, Pair
from foretest.core.market.instruments import Instrument
from foretest.core.market.panel import Market, Panel
from foretest.core.market.timeframes import Timeframe
from foretest.core.process import private
from foretest.core.settings import Settings
from foretest.evaluation.backtests.metrics import returns_over_cash, sharpe_ratio
from foretest.sim.replay import Revisions, replay
from foretest.sim.settings import BrokerSettings
from foretest.strategies.checks import needs_forecasts
from foretest.study.config.study import Resolved, Study, revised
from foretest.study.folds import Fold, first_origins
from foretest.study.instruments import once_rates_are_known
from foretest.study.jobs.cache import fingerprint
from foretest.study.jobs.job import Failure, Job, Needs, derive_seed, seeded
from foretest.study.jobs.scheduler import Scheduler
from foretest.study.lookahead import check_strategy
from foretest.study.search import Picks, minimize

SECONDS_PER_BAR = 2e-5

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


@dataclass(frozen=True)
class ReplayJob(Job[ReplayOutput]):
    forecaster: str
    strategy: Resolved
    panel: Panel
    starts: Mapping[str, pd.Timestamp]
    forecasts: Forecasts | None
    broker: BrokerSettings
    instruments: Mapping[str, Instrument]
    delisting_return: float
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

    @property
    def pair(self) -> Pair:
        return Pair(self.forecaster, self.strategy.label)

    @property
    def subject(self) -> str:
        return self.pair.label

    @cached_property
    def needs(self) -> Needs:
        replays = len(self.suspects) + (10 if self.strategy.search or self._is_outside_code else 1)
        seconds = replays * SECONDS_PER_BAR * self.panel.size()
        return Needs(seconds, self.strategy.plugin, self.strategy.reads)

    @property
    def _is_outside_code(self) -> bool:
        return self.strategy.plugin.is_outside_code

    def inputs(self) -> Any:
        rule = self.strategy.plugin, self.strategy.settings, self.strategy.search
        bars = self.panel.digest, self.digest, self.starts, self.fold_starts, self.suspects
        terms = self.broker, [*self.instruments.items()], self.delisting_return
        return rule, terms, self.timeframes, bars, self.seed

    def run(self) -> ReplayOutput:
        settings, quietly = self.strategy.settings, replace(self, is_quiet=True)._replay
        picks = self.picks or {}
        if self.strategy.search and self.picks is None:
            picks = _pick_by_fold(self.strategy, quietly, self.fold_starts, self.seed)
        revisions = [(self.fold_starts[fold], revised(settings, picks[fold])) for fold in picks]
        backtest = self._replay(settings, revisions)
        if self._is_outside_code and revisions and not self.suspects:  # else, checked already
            backtest = _with_picks_checked(backtest, quietly, settings, revisions)
        if self._is_outside_code:
            check_strategy(
                lambda cut: self._until(cut)._replay(settings, revisions),
                backtest,
                self.panel.bars,
                self.seed,
                self.suspects,
            )
        return ReplayOutput(backtest, picks)

    def _replay(self, settings: Settings, revisions: Revisions = ()) -> Backtest:
        call = partial(
            replay,
            self.strategy.plugin.cls,
            settings,
            panel=self.panel,
            starts=self.starts,
            forecasts=self.forecasts,
            broker=self.broker,
            instruments=self.instruments,
            delisting_return=self.delisting_return,
            timeframes=self.timeframes,
            volatility=self.volatility,
            revisions=revisions,
            calls_stop=not self.is_quiet,
        )
        with _in_silence() if self.is_quiet else nullcontext():
            return seeded(self.seed, call) if self._is_outside_code else call()

    def _until(self, cut: pd.Timestamp) -> "ReplayJob":
        return replace(
            self,
            is_quiet=True,
            panel=self.panel.until(cut),
            starts={symbol: start for symbol, start in self.starts.items() if start <= cut},
        )


@contextmanager
def _in_silence() -> Iterator[None]:
    with (
        redirect_stdout(io.StringIO()),
        private(lambda: logging.root.manager.disable, logging.disable),
    ):
        logging.disable(logging.CRITICAL)
        yield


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
    outputs = zip(jobs, scheduler.run("Replays", jobs), strict=True)
    return {job.pair: output for job, output in outputs if output}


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
        symbol: market.bars[symbol].index[row] for symbol, row in first_origins(folds).items()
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
