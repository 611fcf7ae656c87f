"""What a study would run on, found without training anything."""

from dataclasses import dataclass

import pandas as pd

from foretest.core.errors import Note, RunError
from foretest.core.market.panel import BAR_COLUMNS, Market
from foretest.evaluation.stationarity import dickey_fuller
from foretest.study.config.study import Study
from foretest.study.folds import fold_table, joining_notes
from foretest.study.forecasting.stage import forecast_jobs
from foretest.study.jobs.job import Failure
from foretest.study.jobs.memory import minding_memory
from foretest.study.pipeline import load_data, require_scorable


@dataclass(frozen=True)
class Checkup:
    symbols: pd.DataFrame
    bars_per_year: float
    notes: tuple[Note, ...]
    folds: pd.DataFrame
    stationarity: pd.DataFrame
    fits: int


@minding_memory()
def check(study: Study) -> Checkup:
    study, market, folds = load_data(study)
    require_scorable(market, folds)

    def refuse(failure: Failure) -> None:
        raise RunError(f"{failure.subject}: {failure.message}")

    return Checkup(
        _symbols(market),
        market.bars_per_year,
        (*market.notes, *joining_notes(market, folds)),
        _over_symbols(fold_table(market, folds)),
        dickey_fuller(market.bars),
        sum(not job.needs.is_instant for job in forecast_jobs(study, market, folds, refuse)),
    )


def _symbols(market: Market) -> pd.DataFrame:
    rows = [
        {
            "symbol": symbol if symbol in market.bars else f"{symbol} (benchmark)",
            "bars": len(bars),
            "first": bars.index[0],
            "last": bars.index[-1],
            "first_close": bars["close"].iloc[0],
            "last_close": bars["close"].iloc[-1],
            "extra_columns": ", ".join(bars.columns[len(BAR_COLUMNS) :]),
        }
        for symbol, bars in {**market.bars, **market.benchmark}.items()
    ]
    table = pd.DataFrame(rows)
    return table if table["extra_columns"].any() else table.drop(columns="extra_columns")


def _over_symbols(folds: pd.DataFrame) -> pd.DataFrame:
    spans = {"train_start": "min", "train_end": "max", "test_start": "min", "test_end": "max"}
    sizes = {"train_bars": "max", "test_bars": "max"}
    return folds.groupby("fold", as_index=False).agg(spans | sizes)
