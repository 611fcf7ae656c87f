"""Each backtest's equity and trades, and the benchmark's: what every trading score reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.forecast import Floats
from foretest.core.run import BUY_AND_HOLD, NAIVE, NO_FORECASTER, Record
from foretest.evaluation.trading import bar_returns, per_equity

KEYS = ["forecaster", "strategy"]
BENCHMARK = "benchmark"


@dataclass(frozen=True, eq=False)
class Account:
    forecaster: str
    strategy: str
    bars: pd.DataFrame
    """Its rows of the equity table."""
    pnl: Floats
    """Of each round trip, open ones included."""

    def column(self, name: str) -> Floats:
        values: Floats = self.bars[name].to_numpy(dtype=float)
        return values

    @cached_property
    def equity(self) -> Floats:
        return self.column("equity")

    @cached_property
    def returns(self) -> Floats:
        return bar_returns(self.equity)

    @cached_property
    def trading_returns(self) -> Floats:
        """Without the interest that cash earned, which takes no skill."""
        return self.returns - per_equity(np.maximum(self.column("interest")[1:], 0), self.equity)

    @cached_property
    def active_bars(self) -> int:
        """On how many bars it held or traded anything."""
        held = self.column("gross_exposure")[:-1] > 0
        return int(np.count_nonzero(held | (self.column("traded")[1:] > 0)))

    @property
    def is_ruined(self) -> bool:
        return bool(self.equity.min() <= 0)

    def is_yardstick(self, strategy: str) -> bool:
        return (self.forecaster, self.strategy) == (NO_FORECASTER, strategy)

    @property
    def is_trial(self) -> bool:
        """Everything is, but the yardsticks and an idle `naive`, which nobody chose to try."""
        idle_naive = self.forecaster == NAIVE and not self.active_bars
        return not (idle_naive or self.is_yardstick(BUY_AND_HOLD) or self.is_yardstick(BENCHMARK))


def split_accounts(record: Record) -> list[Account]:
    """One for each backtest, in the record's order, and then the benchmark's."""
    pnl = record.trades["pnl"].to_numpy(dtype=float)
    trades = record.trades.groupby(KEYS, observed=True).indices
    accounts = [
        Account(forecaster, strategy, bars, pnl[trades.get((forecaster, strategy), [])])
        for (forecaster, strategy), bars in record.equity.groupby(KEYS, sort=False, observed=True)
    ]
    if (equity := benchmark_equity(record)) is not None:
        held = {"exposure": 1.0, "gross_exposure": 1.0}
        free = dict.fromkeys(["traded", "costs", "financing", "interest"], 0.0)
        bars = equity.reset_index().assign(**held, **free)
        accounts.append(Account(NO_FORECASTER, BENCHMARK, bars, np.empty(0)))
    return accounts


def benchmark_equity(record: Record) -> pd.Series | None:
    """Buy-and-hold's starting value, held in the benchmark at no cost, at each of the run's times.

    It takes the benchmark's last known close, and stays level until there is one.
    """
    if not record.market.benchmark:
        return None
    (bars,) = record.market.benchmark.values()
    table = record.equity
    hold = table[(table["forecaster"] == NO_FORECASTER) & (table["strategy"] == BUY_AND_HOLD)]
    times = pd.DatetimeIndex(hold["time"], name="time")
    close = bars["close"].to_numpy()[np.maximum(_last_known(bars, times), 0)]
    return pd.Series(hold["equity"].iloc[0] * close / close[0], index=times, name="equity")


def benchmark_is_fresh(record: Record, times: pd.DatetimeIndex) -> NDArray[np.bool_]:
    """At which times the benchmark has a new close."""
    (bars,) = record.market.benchmark.values()
    return np.diff(_last_known(bars, times), prepend=-1) > 0


def _last_known(bars: pd.DataFrame, times: pd.DatetimeIndex) -> NDArray[np.intp]:
    rows: NDArray[np.intp] = np.searchsorted(bars.index.to_numpy(), times.to_numpy(), "right") - 1
    return rows
