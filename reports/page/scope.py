"""How much of a run the page holds: the options of its selectors, and the detail of each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from foretest.core.labels import HOLDING, Pair
from foretest.core.run import Run
from foretest.reports.charts.parts import keep_evenly
from foretest.reports.leaderboard import grids_of, ranked_backtests, rankers, symbol_forecasters
from foretest.reports.view import ALL, Allowance, RunIndex, View

MOST_FORECAST_VIEWS = 400
"""Combinations of symbol, forecaster and step."""
MOST_RANKINGS = 20
MOST_BACKTESTS = 40
MOST_PRICE_CHARTS = 400
"""Combinations of backtest and symbol."""
MOST_SYMBOLS = 100
MOST_POINTS = 5000
POINTS_IN_ALL = 120_000
"""Shared among the forecast views. A backtest has more charts, so the backtests share half."""
ROWS_IN_ALL = 32_000
"""Of trades and orders."""

Option = TypeVar("Option")
SELECTORS = ("symbol", "forecaster", "step", "ranking", "backtest")
Choice = tuple[int, ...]
"""For each selector that a panel follows, the position of the chosen option."""


@dataclass(frozen=True)
class Scope:
    """The options of the page's selectors. The first of each is chosen at the start."""

    index: RunIndex
    symbol: Sequence[str]
    forecaster: Sequence[str]
    step: Sequence[int]
    ranking: Sequence[str]
    backtest: Sequence[Pair]
    priced_backtests: int
    """How many of the backtests have their trades drawn on each symbol's prices."""
    points_in_all: int
    allowance: Allowance

    def views(self, by: tuple[str, ...]) -> Iterator[tuple[Choice, View]]:
        """Every choice among these selectors."""
        options = [self._options(name, by) for name in by]
        points = self.points(by)
        for choice in product(*(range(len(values)) for values in options)):
            chosen = {
                name: values[at] for name, values, at in zip(by, options, choice, strict=True)
            }
            # What the page opens on is seen most, and so is drawn in full detail.
            opens = all(at <= self.offers_all(name) for name, at in zip(by, choice, strict=True))
            detail = MOST_POINTS if opens else points
            yield choice, View(self.index, detail, allowance=self.allowance, **chosen)

    def options(self, selector: str) -> Sequence[Any]:
        options: Sequence[Any] = getattr(self, selector)
        return [ALL[selector], *options] if self.offers_all(selector) else options

    def offers_all(self, selector: str) -> bool:
        return selector in ALL and len(getattr(self, selector)) > 1

    def points(self, by: tuple[str, ...]) -> int:
        views = max(1, prod(len(self._options(name, by)) for name in by))
        shared = self.points_in_all // 2 if "backtest" in by else self.points_in_all
        return min(MOST_POINTS, shared // views)

    def omissions(self) -> Iterator[str]:
        """A sentence for each thing that the page leaves out."""
        run = self.index.run
        for shown, count, which, noun in (
            (len(self.symbol), len(run.market.bars), "first", "symbols"),
            (len(self.forecaster), len(symbol_forecasters(run)), "best", "forecasters"),
            (len(self.ranking), len(rankers(run)), "best", "rankings"),
            (len(self.backtest), len(ranked_backtests(run)), "best", "backtests"),
        ):
            if shown < count:
                yield f"The selectors offer the {which} {shown:,} of {count:,} {noun}."
        if len(self.step) < len(steps := _steps(run)):
            yield f"The selectors offer {len(self.step)} of {len(steps):,} steps, evenly spread."
        if self.priced_backtests < len(self.backtest):
            yield f"Trades are drawn on prices for the best {self.priced_backtests} backtests."
        yield from self._thinning()

    def _thinning(self) -> Iterator[str]:
        bars = len(self.index.curve(HOLDING))
        selections = ("symbol", "forecaster", "step"), ("backtest", "symbol")
        if bars > (fewest := min(map(self.points, selections))):
            yield (
                f"Lines of up to {bars:,} bars are thinned, in places to {fewest:,} points, "
                "keeping the highest and lowest value of every stretch. Scatter plots and trade "
                "markers show an even sample. Every statistic uses all bars."
            )

    def _options(self, name: str, by: tuple[str, ...]) -> Sequence[Any]:
        if name == "backtest" and "symbol" in by:
            return self.backtest[: self.priced_backtests]
        return self.options(name)


def choose_scope(index: RunIndex, shrink: int = 1) -> Scope:
    """Steps give way first, down to the first and the last; then the worse forecasters."""
    run = index.run
    symbols = list(run.market.bars)[: max(1, MOST_SYMBOLS // shrink)]
    views_a_symbol = MOST_FORECAST_VIEWS // shrink // len(symbols)
    forecasters, steps = symbol_forecasters(run), _steps(run)
    room = max(2, views_a_symbol // max(1, len(forecasters)))
    steps = [steps[at] for at in keep_evenly(room, len(steps))]
    grids = {each.label: each.family for each in run.forecasters}
    pairs = ranked_backtests(run)
    pair_grids = dict(zip(pairs, grids_of(run, pairs), strict=True))
    backtests = _best(MOST_BACKTESTS // shrink, pairs, pair_grids.get)
    return Scope(
        index,
        symbol=symbols,
        forecaster=_best(views_a_symbol // max(1, len(steps)), forecasters, grids.get),
        step=steps,
        ranking=_best(max(1, MOST_RANKINGS // shrink), rankers(run), grids.get),
        backtest=list(dict.fromkeys([*backtests, HOLDING])),
        priced_backtests=MOST_PRICE_CHARTS // shrink // len(symbols),
        points_in_all=POINTS_IN_ALL // shrink,
        allowance=Allowance(ROWS_IN_ALL // shrink, symbols),
    )


def _best(
    count: int, ranked: Sequence[Option], grid_of: Callable[[Option], object]
) -> list[Option]:
    """In their order. The best of every grid gets a place before the second best of any."""
    is_worse = pd.Series(list(map(grid_of, ranked)), dtype=object).duplicated().to_numpy()
    return [ranked[at] for at in np.sort(np.argsort(is_worse, kind="stable")[:count])]


def _steps(run: Run) -> list[int]:
    return sorted(run.scores.forecasts["step"].unique().tolist())
