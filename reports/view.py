"""The part of a run that a chart or a table shows."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from foretest.core.forecast import Floats, Positions
from foretest.core.run import BUY_AND_HOLD, Run
from foretest.evaluation.accounts import benchmark_equity
from foretest.reports.leaderboard import HOLD, BacktestKey

_NO_ROWS = np.empty(0, np.intp)


class RunIndex:
    """Finds rows of a run's tables without searching them anew for each of a thousand charts."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._groups: dict[tuple[Hashable, ...], dict[Hashable, Positions]] = {}

    def rows(self, table: pd.DataFrame, **where: Hashable) -> pd.DataFrame:
        """The rows of one of the run's own tables that have these values in these columns."""
        grouping = (id(table), *where)
        if grouping not in self._groups:
            self._groups[grouping] = table.groupby(list(where), sort=False).indices
        values = tuple(where.values())
        found = self._groups[grouping].get(values if len(values) > 1 else values[0], _NO_ROWS)
        if len(found) and found[-1] - found[0] == len(found) - 1:
            return table.iloc[found[0] : found[-1] + 1]  # a block needs no copy
        return table.take(found)

    def of_backtest(self, table: pd.DataFrame, backtest: BacktestKey) -> pd.DataFrame:
        return self.rows(table, forecaster=backtest[0], strategy=backtest[1])

    def curve(self, backtest: BacktestKey) -> pd.Series:
        """A backtest's equity, by time."""
        rows = self.of_backtest(self.run.equity, backtest)
        return pd.Series(rows["equity"].to_numpy(), index=pd.DatetimeIndex(rows["time"]))

    @cached_property
    def yardsticks(self) -> dict[str, pd.Series]:
        """The equity of buy-and-hold and, under its symbol, of the benchmark if there is one."""
        benchmark = dict.fromkeys(self.run.market.benchmark, benchmark_equity(self.run))
        return {BUY_AND_HOLD: self.curve(HOLD), **benchmark}


@dataclass(frozen=True)
class View:
    """A choice of symbol, forecaster, step and backtest. Each panel reads only some of them."""

    index: RunIndex
    points: int
    """The most that one line of a chart may have."""
    symbol: str = ""
    forecaster: str = ""
    step: int = 0
    backtest: BacktestKey = HOLD

    @property
    def run(self) -> Run:
        return self.index.run

    @property
    def bars(self) -> pd.DataFrame:
        return self.run.market.bars[self.symbol]

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        """Those whose outcome is known."""
        rows = self.of_forecast(self.run.forecasts)
        return rows.iloc[: rows["actual"].count()]

    @cached_property
    def target_times(self) -> pd.DatetimeIndex:
        """The bar that each forecast is about."""
        times = self.bars.index.to_numpy()
        origins = np.searchsorted(times, self.forecasts["time"].to_numpy())
        return pd.DatetimeIndex(times[origins + self.step])

    @cached_property
    def fold_scores(self) -> pd.DataFrame:
        return self.of_forecast(self.run.scores.folds)

    @cached_property
    def step_scores(self) -> pd.DataFrame:
        scores = self.run.scores.forecasts
        return self.index.rows(scores, symbol=self.symbol, forecaster=self.forecaster)

    @cached_property
    def curve(self) -> pd.Series:
        return self.index.curve(self.backtest)

    def of_forecast(self, table: pd.DataFrame) -> pd.DataFrame:
        return self.index.rows(
            table, symbol=self.symbol, forecaster=self.forecaster, step=self.step
        )

    def of_backtest(self, table: pd.DataFrame) -> pd.DataFrame:
        return self.index.of_backtest(table, self.backtest)

    def column(self, name: str) -> Floats:
        values: Floats = self.forecasts[name].to_numpy(dtype=float)
        return values

    def has(self, column: str) -> bool:
        """Whether the forecasts have `predicted` prices, say, or `p_up`."""
        return bool(self.forecasts[column].count())
