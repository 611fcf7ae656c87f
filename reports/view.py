"""The part of a run that a chart or a table shows."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Floats, Rows, as_slice, stretches
from foretest.core.backtest import frame_of
from foretest.core.labels import HOLDING, POOLED, Pair
from foretest.core.run import Run
from foretest.core.scores import is_volatility
from foretest.evaluation.backtests.curves import Benchmark
from foretest.evaluation.forecasts.outcomes import Outcomes, split_outcomes
from foretest.evaluation.forecasts.ranks import CrossSection
from foretest.evaluation.publication import Seen
from foretest.reports.charts.parts import keep_evenly
from foretest.reports.formats import describe_clock, time_unit
from foretest.reports.leaderboard import contenders

ALL_STEPS = 0
ALL = {"symbol": POOLED, "step": ALL_STEPS}
"""The option "all" of each selector that has one."""
FEWEST_GRANTED = 300
"""Enough for the latest, the best and the worst trade of each symbol that can be chosen."""
SAMPLED_DATES = 250
"""What has a value for every symbol on every date is averaged over so many dates."""
_NO_ROWS = np.empty(0, np.intp)
_CLOCKS = {"D": "", "m": " %H:%M", "s": " %H:%M:%S", "ms": " %H:%M:%S.%L"}

Made = TypeVar("Made")


class Ranked(NamedTuple):
    """What the charts need of a ranking, which is too large to keep."""

    by_date: pd.DataFrame
    times: pd.DatetimeIndex
    ranks: Floats
    """At those times, which are a sample of its dates."""


@dataclass(frozen=True)
class Excerpt:
    """Some rows of a table, as arrays. For a thousand small charts, frames cost too much."""

    _column: Callable[[str], NDArray[Any]]
    _at: slice | Rows
    count: int

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._column(name)[self._at]

    def has(self, name: str) -> bool:
        """Whether a column of numbers has any."""
        return not np.isnan(self[name]).all()


class RunIndex:
    """Finds rows of a run's tables without searching them anew for each of a thousand charts."""

    def __init__(self, run: Run, unit_roots: pd.DataFrame | None = None) -> None:
        self.run, self.unit_roots = run, unit_roots
        self.seen = Seen(run)
        self._made: dict[Hashable, Any] = {}
        self._groups: dict[tuple[Hashable, ...], dict[Hashable, Rows]] = {}
        self._columns: dict[int, Callable[[str], NDArray[Any]]] = {}
        self._outcomes: dict[str, dict[tuple[str, int], Outcomes]] = {}
        self._cross_section = CrossSection(run.market)
        self._tables: dict[tuple[str, Pair], pd.DataFrame] = {}
        self._ranked: dict[str, Ranked] = {}
        self._closes: dict[str, pd.Series] = {}

    def once(self, make: Callable[..., Made], *arguments: Hashable) -> Made:
        """`make(self, *arguments)`, for what many views draw alike."""
        if (key := (make, *arguments)) not in self._made:
            self._made[key] = make(self, *arguments)
        made: Made = self._made[key]
        return made

    def frame(self, table: pd.DataFrame, **where: Hashable) -> pd.DataFrame:
        """The rows of one of the run's own tables that have these values in these columns."""
        return table.iloc[as_slice(self._find(table, where))]

    def rows(self, table: pd.DataFrame, **where: Hashable) -> Excerpt:
        """The same rows as `frame` gives."""
        if id(table) not in self._columns:
            self._columns[id(table)] = cache(lambda name: table[name].to_numpy())
        found = self._find(table, where)
        return Excerpt(self._columns[id(table)], as_slice(found), len(found))

    def forecasts(self, forecaster: str) -> pd.DataFrame:
        """Its rows of the forecasts table."""
        return self.run.forecasts.iloc[self._forecast_rows.get((forecaster,), slice(0))]

    @cached_property
    def _forecast_rows(self) -> dict[tuple[str, ...], slice]:
        return dict(stretches(self.run.forecasts, "forecaster"))

    def outcomes(self, forecaster: str) -> dict[tuple[str, int], Outcomes]:
        """By symbol and step, just as they were scored. What has no view at all is left out."""
        if forecaster not in self._outcomes:
            blocks = filter(len, split_outcomes(self.forecasts(forecaster), self.run.market))
            self._outcomes[forecaster] = {(each.symbol, each.step): each for each in blocks}
        return self._outcomes[forecaster]

    def ranked(self, forecaster: str) -> Ranked:
        """Of a forecaster that has a rank IC."""
        if forecaster not in self._ranked:
            (ranking,) = self._cross_section.rankings(self.forecasts(forecaster))
            sample = keep_evenly(SAMPLED_DATES, len(ranking.rows))
            times = self.run.market.calendar[ranking.rows[sample]]
            self._ranked[forecaster] = Ranked(ranking.by_date(), times, ranking.ranks[sample])
        return self._ranked[forecaster]

    def table(self, name: str, backtest: Pair) -> pd.DataFrame:
        """One backtest's `equity`, `fills`, `trades` or `orders`."""
        if (name, backtest) not in self._tables:
            self._tables[name, backtest] = frame_of(self.run.ledgers[backtest][name])
        return self._tables[name, backtest]

    def equity(self, backtest: Pair) -> pd.DataFrame:
        return self.table("equity", backtest)

    def curve(self, backtest: Pair) -> pd.Series:
        """A backtest's equity, by time."""
        rows = self.run.ledgers[backtest]["equity"]
        return pd.Series(rows["equity"], pd.DatetimeIndex(rows["time"]), copy=False)

    @cached_property
    def clock(self) -> tuple[str, str]:
        """The d3 format of a bar's time, and the zone to name beside it. Dates have none."""
        if not (clock := _CLOCKS[time_unit(self.run.market.calendar.to_numpy())]):
            return "%a %Y-%m-%d", ""
        return f"%a %Y-%m-%d{clock}", describe_clock(self.run)

    @cached_property
    def contenders(self) -> list[Pair]:
        return contenders(self.run)

    @cached_property
    def only_steps(self) -> dict[str, int]:
        """The horizon of each forecaster of volatility."""
        scores = self.run.scores.forecasts
        return dict(scores.loc[is_volatility(scores), ["forecaster", "step"]].to_numpy().tolist())

    @cached_property
    def held_sharpe(self) -> float:
        held = self.rows(self.run.scores.backtests, **HOLDING._asdict())
        return float(held["sharpe"][0])

    def closes(self, symbol: str) -> pd.Series:
        """From the first bar of the backtests on."""
        if symbol not in self._closes:
            close = self.run.market.panel.real_bars(symbol)["close"]
            self._closes[symbol] = close.loc[self.curve(HOLDING).index[0] :]
        return self._closes[symbol]

    @cached_property
    def yardsticks(self) -> dict[str, pd.Series]:
        """The equity of buy-and-hold and, under its symbol, of any benchmark, where it is known."""
        curves = {HOLDING.label: self.curve(HOLDING)}
        if benchmark := Benchmark.of(self.run):
            equity = frame_of(benchmark.equity).set_index("time")["equity"]
            curves[benchmark.symbol] = equity.where(benchmark.covers)
        return curves

    @cached_property
    def reference(self) -> tuple[str, pd.DataFrame]:
        """The name and equity table of the benchmark if it covers the test, or of buy-and-hold."""
        if (benchmark := Benchmark.of(self.run)) and not benchmark.shortfall:
            return benchmark.symbol, frame_of(benchmark.equity)
        return HOLDING.label, self.equity(HOLDING)

    def _find(self, table: pd.DataFrame, where: Mapping[str, Hashable]) -> Rows:
        grouping = (id(table), *where)
        if grouping not in self._groups:
            self._groups[grouping] = table.groupby(list(where), sort=False).indices
        values = tuple(where.values())
        return self._groups[grouping].get(values if len(values) > 1 else values[0], _NO_ROWS)


@dataclass
class Allowance:
    """The rows that the backtests' tables share. Those that ask first are held whole."""

    rows: int = 0
    symbols: Sequence[str] = ()
    """Those that can be chosen."""

    def grant(self, count: int) -> int:
        granted = count if count <= self.rows else self.rows // 8
        self.rows -= granted
        return max(granted, FEWEST_GRANTED)


@dataclass(frozen=True)
class View:
    """A choice of options for the page's selectors. Each panel reads only some of them."""

    index: RunIndex
    points: int
    """The most that one line of a chart may have."""
    symbol: str = POOLED
    forecaster: str = ""
    step: int = ALL_STEPS
    ranking: str = ""
    """The forecaster whose order of the symbols is shown."""
    backtest: Pair = HOLDING
    price_points: int = 0
    """If not 0, the most for a symbol's line of closes, which all backtests share."""
    against_benchmark: bool = False
    """Whether the backtest is set beside the run's `reference`, rather than buy-and-hold."""
    allowance: Allowance = field(default_factory=Allowance)

    def __post_init__(self) -> None:
        """A forecast of volatility has one step, whichever is chosen."""
        if self.step != ALL_STEPS and self.forecaster in self.index.only_steps:
            object.__setattr__(self, "step", self.index.only_steps[self.forecaster])

    @property
    def run(self) -> Run:
        return self.index.run

    @property
    def bars(self) -> pd.DataFrame:
        return self.run.market.panel.real_bars(self.symbol)

    @property
    def outcomes(self) -> Outcomes | None:
        return self.index.outcomes(self.forecaster).get((self.symbol, self.step))

    @cached_property
    def pooled_outcomes(self) -> list[Outcomes]:
        """Of the chosen symbol and step, where either may be `ALL`."""
        if self.symbol != POOLED and self.step != ALL_STEPS:
            return [] if self.outcomes is None else [self.outcomes]
        return [
            block
            for (symbol, step), block in self.index.outcomes(self.forecaster).items()
            if self.symbol in (symbol, POOLED) and self.step in (step, ALL_STEPS)
        ]

    def over_bars(self, block: Outcomes, values: Floats) -> pd.Series:
        """A value a forecast, at the bar that it is about. Bars without a view get NaN."""
        rows = block.origins - block.origins[0]
        spread, first = np.full(rows[-1] + 1, np.nan), block.origins[0] + block.step
        spread[rows] = values
        return pd.Series(spread, self.bars.index[first : first + len(spread)], copy=False)

    @cached_property
    def curve(self) -> pd.Series:
        return self.index.curve(self.backtest)

    @property
    def yardstick(self) -> tuple[str, pd.DataFrame]:
        """Its name and its equity table."""
        if self.against_benchmark:
            return self.index.reference
        return HOLDING.label, self.index.equity(HOLDING)
