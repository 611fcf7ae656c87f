"""Each backtest's equity and trades, and the benchmark's: what every trading score reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Floats
from foretest.core.backtest import Table
from foretest.core.errors import Note
from foretest.core.labels import BENCHMARK, HOLDING, NAIVE, NO_FORECASTER, Pair
from foretest.core.market.calendar import format_time
from foretest.core.market.rates import exchange_rates
from foretest.core.run import Record
from foretest.evaluation.backtests.metrics import (
    INTEREST_YEAR,
    bar_returns,
    per_equity,
    returns_over_cash,
)

BENCHMARK_HOLDING = Pair(NO_FORECASTER, BENCHMARK)
YARDSTICKS = (HOLDING, BENCHMARK_HOLDING)
LONG_WEEKEND = pd.Timedelta(days=4)
LONGEST_HOLIDAY = pd.Timedelta(days=14)
"""Its market may keep other hours than those traded. A longer silence is missing data."""


@dataclass(frozen=True, eq=False)
class EquityCurve:
    """A sweep has thousands, so it keeps only the one series of returns that is read most."""

    pair: Pair
    bars: Table
    """Its equity table."""
    pnl: Floats
    """Of each round trip, open ones included."""

    def column(self, name: str) -> Floats:
        return np.asarray(self.bars[name], dtype=float)

    @cached_property
    def equity(self) -> Floats:
        return self.column("equity")

    @property
    def returns(self) -> Floats:
        return bar_returns(self.equity)

    @cached_property
    def returns_over_cash(self) -> Floats:
        return returns_over_cash(self.bars)

    @property
    def trading_returns(self) -> Floats:
        """Without the interest on idle cash, so that no `cash_rate` can sway a verdict's test."""
        return self.returns - per_equity(self.column("interest")[1:], self.equity)

    @property
    def intrabar_returns(self) -> Floats:
        """The part of each bar's return that rests on its open, high and low being true."""
        return per_equity(self.column("intrabar_gain")[1:], self.equity)

    def interest_on_futures(self, yearly_rate: float) -> Floats:
        """What their net notional would add to each bar's return. With it, a future's return
        compares with a share's, whose price pays for the money that it ties up."""
        if not yearly_rate:
            return np.zeros(len(self.equity) - 1)
        notional = self.column("exposure") * self.equity - (self.equity - self.column("cash"))
        years = np.diff(np.asarray(self.bars["time"])) / INTEREST_YEAR
        return per_equity(notional[:-1] * yearly_rate * years, self.equity)

    @property
    def cash_rate(self) -> float:
        return float(self.bars["cash_rate"][0])

    @cached_property
    def active_bars(self) -> int:
        """On how many bars it held or traded anything."""
        held = self.column("gross_exposure")[:-1] > 0
        return int(np.count_nonzero(held | (self.column("traded")[1:] > 0)))

    @property
    def is_ruined(self) -> bool:
        return bool(self.equity.min() <= 0)

    @property
    def is_trial(self) -> bool:
        """Everything is, but the yardsticks and an idle `naive`, which nobody chose to try."""
        idle_naive = self.pair.forecaster == NAIVE and not self.active_bars
        return not (idle_naive or self.pair in YARDSTICKS)


def equity_curves(record: Record) -> list[EquityCurve]:
    """One for each backtest, in the record's order, and then the benchmark's."""
    curves = [
        EquityCurve(pair, ledger["equity"], ledger["trades"]["pnl"])
        for pair, ledger in record.ledgers.items()
    ]
    if benchmark := Benchmark.of(record):
        curves.append(EquityCurve(BENCHMARK_HOLDING, benchmark.equity, np.empty(0)))
    return curves


@dataclass(frozen=True, eq=False)
class Benchmark:
    """At the times of a run. Its bars may start later, end earlier or have holes."""

    symbol: str
    close: pd.Series
    hold: Table
    """Buy-and-hold's equity table."""

    @staticmethod
    def of(record: Record) -> "Benchmark | None":
        if not record.market.benchmark:
            return None
        ((symbol, bars),) = record.market.benchmark.items()
        close, panel = bars["close"], record.market.panel
        if currencies := record.market.benchmark_currencies:
            rates = pd.Series(exchange_rates(panel, *currencies), panel.calendar)
            close = (close * rates.reindex(close.index, method="ffill")).dropna()
        return Benchmark(symbol, close, record.ledgers[HOLDING]["equity"])

    @cached_property
    def equity(self) -> Table:
        """The equity table of holding it at no cost, valued at its last known close.

        It is level with buy-and-hold at the first time that it covers.
        """
        close, first = self.close.to_numpy()[np.maximum(self._latest, 0)], self.covers.argmax()
        return {
            **dict.fromkeys(self.hold, np.zeros(len(close))),
            **dict.fromkeys(["exposure", "gross_exposure"], np.ones(len(close))),
            **{name: self.hold[name] for name in ("time", "cash_rate")},
            "equity": self.hold["equity"][first] * close / close[first],
        }

    @cached_property
    def covers(self) -> NDArray[np.bool_]:
        """At which times its value is known."""
        times, own = self._times, self.close.index
        span = times[-1] - times[0]
        slack = min(LONG_WEEKEND, span / 20)
        silence = times - own[np.maximum(self._latest, 0)]
        covers: NDArray[np.bool_] = (
            (times >= own[0] - slack)
            & (times <= own[-1] + slack)
            & (silence <= LONGEST_HOLIDAY + span / len(times))
        )
        return covers

    @cached_property
    def fresh_rows(self) -> NDArray[np.intp]:
        """The rows of `equity` that have a new close."""
        return np.flatnonzero(self.covers & (np.diff(self._latest, prepend=-1) > 0))

    @cached_property
    def shortfall(self) -> str:
        """Why it cannot be set beside the backtests' figures. Empty if it covers the test."""
        missing = self._times[~self.covers]
        if missing.empty:
            return ""
        return (
            f"The benchmark has no price for {len(missing):,} of the {len(self._times):,} bars "
            f"tested (the first on {format_time(missing[0], self._times)}), so it has no return "
            "or risk figures. Alpha and beta are those of the bars that it covers."
        )

    @cached_property
    def _times(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.hold["time"])

    @cached_property
    def _latest(self) -> NDArray[np.intp]:
        """For each time, the row of its last known close, or -1."""
        rows: NDArray[np.intp] = self.close.index.get_indexer(self._times, method="ffill")
        return rows


def benchmark_notes(record: Record) -> tuple[Note, ...]:
    benchmark = Benchmark.of(record)
    if benchmark is None or not benchmark.shortfall:
        return ()
    return (Note(benchmark.symbol, benchmark.shortfall),)
