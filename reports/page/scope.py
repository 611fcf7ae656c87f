"""How much of a run the page holds: the options of its selectors, and the detail of each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from math import prod
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from foretest.core.labels import HOLDING, Pair
from foretest.core.run import Run
from foretest.core.scores import is_volatility
from foretest.reports.charts.parts import keep_evenly
from foretest.reports.leaderboard import grids_of, ranked_backtests, rankers, symbol_forecasters
from foretest.reports.view import ALL, Allowance, RunIndex, View

MOST_FORECAST_VIEWS = 400
"""Combinations of symbol, forecaster and step."""
MOST_RANKINGS = 20
MOST_BACKTESTS = 40
MOST_OF_A_GRID = 12
MOST_PRICE_CHARTS = 400
"""Combinations of backtest and symbol."""
MOST_SYMBOLS = 100
MOST_POINTS = 50_000
"""Of one line."""
ROWS_IN_ALL = 32_000
"""Of trades and orders."""

Option = TypeVar("Option")
SELECTORS = ("symbol", "forecaster", "step", "ranking", "backtest")
Choice = tuple[int, ...]
"""For each selector that a panel follows, the position of the chosen option."""


class Budget(NamedTuple):
    """In points. The views that are seen most get every bar, and the others share `thinned`."""

    whole: int
    thinned: int


FORECAST_BUDGET, BACKTEST_BUDGET = Budget(30_000, 60_000), Budget(50_000, 20_000)
FILL_BUDGET = Budget(80_000, 20_000)
CLOSES_IN_ALL = 200_000
FEWEST_WHOLE_VIEWS = 2
FEWEST_POINTS = 40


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
    shrink: int
    """Every budget of points is divided by this."""
    allowance: Allowance

    def views(self, by: tuple[str, ...]) -> Iterator[tuple[Choice, View]]:
        """Every choice among these selectors."""
        options = [self._options(name, by) for name in by]
        points = self._points(by)
        prices = min(MOST_POINTS, CLOSES_IN_ALL // len(self.symbol)) // self.shrink
        for choice in product(*(range(len(values)) for values in options)):
            chosen = {
                name: values[at] for name, values, at in zip(by, options, choice, strict=True)
            }
            # "All" has the detail of the first option.
            places = (
                max(at - self.offers_all(name), 0) for name, at in zip(by, choice, strict=True)
            )
            chosen |= {"price_points": prices, "allowance": self.allowance}
            yield choice, View(self.index, points[tuple(places)], **chosen)

    def options(self, selector: str) -> Sequence[Any]:
        options: Sequence[Any] = getattr(self, selector)
        return [ALL[selector], *options] if self.offers_all(selector) else options

    def offers_all(self, selector: str) -> bool:
        return selector in ALL and len(getattr(self, selector)) > 1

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
        selections = ("symbol", "forecaster", "step"), ("backtest",)
        fewest = min(min(self._points(by).values(), default=bars) for by in selections)
        if bars > fewest:
            yield (
                f"Lines of up to {bars:,} bars are thinned, in places to {fewest:,} points. Each "
                "chart says so where it is thinned or sampled. Every statistic uses all bars."
            )

    def _points(self, by: tuple[str, ...]) -> dict[Choice, int]:
        """For each choice of options other than "all", the most points that a line may have."""
        counts = [len(self._options(name, by)) - self.offers_all(name) for name in by]
        choices = list(product(*map(range, counts)))
        if by == ("backtest", "symbol"):
            budget, whole = FILL_BUDGET, self._backtests_with_every_fill() * len(self.symbol)
        else:
            budget = BACKTEST_BUDGET if "backtest" in by else FORECAST_BUDGET
            bars = len(self.index.curve(HOLDING))
            whole = max(FEWEST_WHOLE_VIEWS, budget.whole // self.shrink // bars)
            # A reader changes one selector at a time, and seldom goes far down it.
            choices.sort(key=lambda choice: prod(at + 1 for at in choice))
        most = MOST_POINTS // self.shrink
        share = max(FEWEST_POINTS, budget.thinned // self.shrink // max(1, len(choices) - whole))
        return {each: most if at < whole else min(most, share) for at, each in enumerate(choices)}

    def _backtests_with_every_fill(self) -> int:
        """As many of the best as the budget holds, and at least one."""
        run = self.index.run
        offered = len(self.symbol) / len(run.market.panel.symbols)
        fills = [offered * len(run.ledgers[each]["fills"]["size"]) for each in self.backtest]
        return max(1, sum(count <= FILL_BUDGET.whole // self.shrink for count in accumulate(fills)))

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
        shrink=shrink,
        allowance=Allowance(ROWS_IN_ALL // shrink, symbols),
    )


def _best(count: int, ranked: Sequence[Option], grid: Callable[[Option], object]) -> list[Option]:
    """In their order. If not all fit, every grid's best gets a place before any second best."""
    if len(ranked) <= count:
        return list(ranked)
    grids, _ = pd.Series(list(map(grid, ranked)), dtype=object).factorize()
    places = pd.Series(grids).groupby(grids).cumcount()
    kept = (places[places < MOST_OF_A_GRID] > 0).sort_values(kind="stable").index[:count]
    return [ranked[at] for at in sorted(kept)]


def _steps(run: Run) -> list[int]:
    """A forecast of volatility has its own, whichever is chosen."""
    scores = run.scores.forecasts
    return sorted(scores.loc[~is_volatility(scores), "step"].unique().tolist())
