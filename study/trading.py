"""The trading stage: each forecaster under each strategy."""

from collections.abc import Mapping, Sequence

import pandas as pd

from foretest.core.market import Market
from foretest.core.run import BUY_AND_HOLD, NO_FORECASTER
from foretest.sim.settings import BrokerSettings
from foretest.study.engine import Engine
from foretest.study.fingerprint import fingerprint
from foretest.study.folds import Fold, first_origins
from foretest.study.plan import Planned, Study
from foretest.study.replay_job import ReplayJob, ReplayOutput
from foretest.study.seeding import derive_seed

Pair = tuple[str, str]
"""A forecaster's label and a strategy's."""

SIGNAL_COLUMNS = ["symbol", "time", "step", "close", "predicted", "p_up", "lower", "upper"]
"""What a strategy may see of a forecast: not what came of it."""


def trade_all(
    study: Study,
    market: Market,
    folds: list[Fold],
    tables: Mapping[str, pd.DataFrame],
    engine: Engine,
) -> dict[Pair, ReplayOutput]:
    """The backtests that did not fail."""
    jobs = replay_jobs(study, market, folds, tables)
    outputs = zip(jobs, engine.run("Replays", jobs), strict=True)
    return {(job.forecaster, job.strategy.label): output for job, output in outputs if output}


def replay_jobs(
    study: Study, market: Market, folds: list[Fold], tables: Mapping[str, pd.DataFrame]
) -> list[ReplayJob]:
    signals = {label: table[SIGNAL_COLUMNS] for label, table in tables.items()}
    bars_digest = fingerprint(market.bars)
    digests = {label: fingerprint(bars_digest, table) for label, table in signals.items()}
    starts = {
        symbol: market.bars[symbol].index[row] for symbol, row in first_origins(folds).items()
    }
    return [
        ReplayJob(
            label,
            strategy,
            market.bars,
            starts,
            signals.get(label),
            _broker(study, strategy),
            {fold.number: fold.begins for fold in folds} if strategy.search else {},
            derive_seed(study.config.seed),
            digests.get(label, bars_digest),
        )
        for label, strategy in _pairs(study, list(tables))
    ]


def _broker(study: Study, strategy: Planned) -> BrokerSettings:
    """Every verdict is measured against buy-and-hold, so it holds on through any crash."""
    broker = study.config.broker
    return (
        broker.model_copy(update={"ruin_level": 0.0}) if strategy.label == BUY_AND_HOLD else broker
    )


def _pairs(study: Study, labels: Sequence[str]) -> list[tuple[str, Planned]]:
    def reads_forecasts(strategy: Planned) -> bool:
        return bool(study.config.forecasters) and strategy.plugin.name != BUY_AND_HOLD

    return [
        *((label, each) for label in labels for each in study.strategies if reads_forecasts(each)),
        *((NO_FORECASTER, each) for each in study.strategies if not reads_forecasts(each)),
    ]
