"""One strategy trading one forecaster's forecasts, across all folds in one replay."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from foretest.core.backtest import Backtest
from foretest.core.file_reads import Reads, recording_reads
from foretest.core.market import Bars
from foretest.core.plugins import Plugin
from foretest.core.run import NO_FORECASTER
from foretest.core.settings import Settings
from foretest.evaluation.trading import sharpe_ratio
from foretest.sim.replay import replay
from foretest.sim.settings import BrokerSettings
from foretest.study.job import Job
from foretest.study.leaks import check_strategy
from foretest.study.plan import Planned, revised
from foretest.study.search import Picks, minimize
from foretest.study.seeding import seeded

SECONDS_PER_BAR = 2e-5

Revisions = Sequence[tuple[pd.Timestamp, Settings]]


def pair_name(forecaster: str, strategy: str) -> str:
    return strategy if forecaster == NO_FORECASTER else f"{forecaster} under {strategy}"


@dataclass(frozen=True)
class ReplayOutput:
    backtest: Backtest
    picks: Mapping[int, Picks]
    """By fold."""
    reads: Reads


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
    is_cut_short: bool = False

    @property
    def subject(self) -> str:
        return pair_name(self.forecaster, self.strategy.label)

    @property
    def seconds(self) -> float:
        replays = 10 if self.strategy.search or self._is_outside_code else 1
        return replays * SECONDS_PER_BAR * sum(map(len, self.bars.values()))

    @property
    def plugin_used(self) -> Plugin:
        return self.strategy.plugin

    @property
    def _is_outside_code(self) -> bool:
        return self.strategy.plugin.digest != ""

    def inputs(self) -> Any:
        rule = self.strategy.plugin, self.strategy.settings, self.strategy.search
        return rule, self.broker, self.digest, self.starts, self.fold_starts, self.seed

    def run(self) -> ReplayOutput:
        with recording_reads(self._is_outside_code) as reads:
            picks = self._pick_by_fold() if self.strategy.search else {}
            settings = self.strategy.settings
            revisions = [(self.fold_starts[fold], revised(settings, picks[fold])) for fold in picks]
            backtest = self._replay(settings, revisions)
        if self._is_outside_code:
            check_strategy(
                lambda cut: self._until(cut)._replay(settings, revisions),
                backtest,
                self.bars,
                self.seed,
            )
        return ReplayOutput(backtest, picks, reads)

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
            calls_stop=not self.is_cut_short,
        )
        return seeded(self.seed, call) if self._is_outside_code else call()

    def _until(self, cut: pd.Timestamp) -> "ReplayJob":
        forecasts = self.forecasts
        return replace(
            self,
            is_cut_short=True,
            bars={symbol: bars.loc[:cut] for symbol, bars in self.bars.items()},
            starts={symbol: start for symbol, start in self.starts.items() if start <= cut},
            forecasts=None if forecasts is None else forecasts[forecasts["time"] <= cut],
        )

    def _pick_by_fold(self) -> dict[int, Picks]:
        """For each fold but the first, the settings with the best net Sharpe ratio before it."""
        search = self.strategy.search
        assert search
        equities: dict[str, pd.Series] = {}

        def loss(picks: Picks, before: pd.Timestamp) -> float:
            # A replay is causal, so one serves every fold that tries these settings.
            if repr(picks) not in equities:
                table = self._replay(revised(self.strategy.settings, picks)).equity
                equities[repr(picks)] = table.set_index("time")["equity"]
            equity = equities[repr(picks)]
            returns = equity[equity.index < before].pct_change().dropna().to_numpy()
            return -float(np.nan_to_num(sharpe_ratio(returns, bars_per_year=1)))

        return {
            fold: minimize(search, partial(loss, before=start), self.seed)
            for fold, start in list(self.fold_starts.items())[1:]
        }
