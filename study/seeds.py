"""How much a forecaster's results owe to its seed."""

from dataclasses import replace

import pandas as pd

from foretest.core.run import NAIVE, Variant
from foretest.evaluation.score import describe
from foretest.study.engine import Engine
from foretest.study.simulation import Simulation, tabulate
from foretest.study.trading import trade_all

COLUMNS = ["forecaster", "strategy", "metric", "seeds", "mean", "std", "min", "max"]


def seed_spread(simulation: Simulation, engine: Engine) -> pd.DataFrame:
    """Score and trade each single seed as if it were a forecaster, and summarise over seeds."""
    by_seed = simulation.forecasts.by_seed
    if not by_seed:
        return pd.DataFrame(columns=COLUMNS)
    owners = {f"{label} (seed {seed})": label for label, seed in by_seed}
    singles = dict(zip(owners, by_seed.values(), strict=True))
    study, market, folds = simulation.study, simulation.market, simulation.folds
    tables = tabulate(study, market, folds, singles)
    record = replace(
        simulation,
        tables={NAIVE: simulation.tables[NAIVE], **tables},
        backtests=trade_all(study, market, folds, tables, engine),
    ).record
    variants = tuple(Variant(label, owner, owner) for label, owner in owners.items())
    forecasters, backtests = describe(replace(record, forecasters=record.forecasters + variants))
    pairs = zip(backtests["forecaster"].map(owners), backtests["strategy"], strict=True)
    shown = backtests[[pair in simulation.backtests for pair in pairs]]
    return _summarise([forecasters.assign(strategy=""), shown], owners)


def _summarise(scores: list[pd.DataFrame], owners: dict[str, str]) -> pd.DataFrame:
    long = pd.concat(table.melt(["forecaster", "strategy"], var_name="metric") for table in scores)
    long["forecaster"] = long["forecaster"].map(owners)
    values = long.dropna().groupby(COLUMNS[:3], sort=False)["value"]
    return values.agg(["count", *COLUMNS[4:]]).reset_index().set_axis(COLUMNS, axis=1)
