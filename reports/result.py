"""A finished run as Python users and notebooks see it."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from foretest.core.run import Run
from foretest.reports.export import export_tables
from foretest.reports.formats import counted
from foretest.reports.leaderboard import leaderboard


@dataclass(frozen=True, repr=False, eq=False)
class Result(Run):
    """The tables of a run as DataFrames, with its leaderboard and its figures."""

    @property
    def leaderboard(self) -> pd.DataFrame:
        """A row a forecaster and strategy, with forecast and trading scores, by Sharpe ratio."""
        return leaderboard(self)

    def to_csv(self, folder: str | Path) -> list[Path]:
        """Write each table to a CSV file in the folder, and return the files."""
        return export_tables(self, Path(folder).expanduser())

    def __repr__(self) -> str:
        forecasters = counted(len(self.scores.forecasters), "forecaster")
        backtests = counted(len(self.scores.backtests), "backtest")
        return f"<Result of {forecasters} and {backtests}: {self.scores.headline}>"

    def _repr_html_(self) -> str:
        return str(self.leaderboard.to_html())
