"""Tables as CSV files that are safe to open in a spreadsheet."""

from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from foretest.core.run import Run
from foretest.core.storage import replacing
from foretest.evaluation.forecasts.ranks import ranks_by_date
from foretest.reports.leaderboard import leaderboard

FORMULA_STARTS = ("=", "+", "-", "@")
RUN_TABLES = [
    *("forecasts", "equity", "fills", "trades", "orders", "folds", "losses", "picks", "seeds"),
    "importance",
]


def export_tables(run: Run, folder: Path) -> list[Path]:
    paths = []
    for name, table in _tables(run).items():
        paths.append(folder / f"{name}.csv")
        with replacing(paths[-1]) as scratch:
            write_csv(table, scratch)
    return paths


def write_csv(table: pd.DataFrame, target: Path | BinaryIO) -> None:
    # Without the byte order mark, Excel reads the file in the machine's legacy encoding.
    _without_formulas(table).to_csv(target, index=False, encoding="utf-8-sig")


def _without_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run. Numbers stay numbers."""
    texts = table.select_dtypes(include=["object", "string", "category"])
    defused = {name: texts[name].astype("category").map(_as_text, "ignore") for name in texts}
    return table.assign(**defused)


def _as_text(value: Any) -> Any:
    runs = isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS)
    return f"'{value}" if runs else value


def _tables(run: Run) -> dict[str, pd.DataFrame]:
    return {
        "leaderboard": leaderboard(run),
        "forecast_scores": run.scores.forecasts,
        "fold_scores": run.scores.folds,
        "pairwise_tests": run.scores.pairs,
        "forecaster_scores": run.scores.forecasters,
        "rank_scores": run.scores.ranks,
        "ranks_by_date": ranks_by_date(run),
        "backtest_scores": run.scores.backtests,
        "publication_scores": run.scores.publication,
        **(run.forward.tables() if run.forward else {}),
    } | {name: getattr(run, name) for name in RUN_TABLES}
