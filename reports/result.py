"""A finished run as Python users and notebooks see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from foretest.core.errors import InputError, suggest
from foretest.core.market.calendar import is_intraday
from foretest.core.notation import counted
from foretest.core.run import Run
from foretest.evaluation.backtests.metrics import bar_returns
from foretest.evaluation.forecasts.ranks import ranks_by_date
from foretest.reports.charts.parts import THEME, text
from foretest.reports.export import export_tables
from foretest.reports.formats import describe_span
from foretest.reports.leaderboard import (
    find_backtest,
    find_backtests,
    leaderboard,
    ranked_forecasters,
    rankers,
)
from foretest.reports.page.board import plain_leaderboard
from foretest.reports.page.panels import PANELS
from foretest.reports.page.rendering import render
from foretest.reports.view import ALL, RunIndex, View

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Option = TypeVar("Option")

CHARTS = {panel.name: panel for panel in PANELS if panel.is_chart}
NOTEBOOK_ROWS = 30
FEWEST_POINTS = 20
TITLE_HEIGHT = 100


@dataclass(frozen=True, repr=False, eq=False)
class Result(Run):
    """The tables of a run as DataFrames, with its leaderboard and its figures."""

    @property
    def leaderboard(self) -> pd.DataFrame:
        """A row a forecaster and strategy, with forecast and trading scores, by Sharpe ratio."""
        return leaderboard(self)

    @property
    def ranks_by_date(self) -> pd.DataFrame:
        """A row a forecaster and date, with the rank IC and the other scores of its order."""
        return ranks_by_date(self)

    @property
    def figure_names(self) -> list[str]:
        """The names that `figure` takes."""
        return list(CHARTS)

    def figure(
        self,
        name: str = "equity",
        *,
        symbol: str | None = None,
        forecaster: str | None = None,
        strategy: str | None = None,
        step: int | None = None,
        points: int = 20_000,
    ) -> "Figure":
        """One of the report's charts, as a Plotly figure.

        What is not chosen is the first symbol and step, and the best forecaster or backtest that
        has the chart. Where the page offers "all", `symbol="*"` and `step=0` choose that. A line
        longer than `points` is thinned, keeping peaks and troughs.
        """
        if points < FEWEST_POINTS:
            raise InputError(f"points is {points}, but must be at least {FEWEST_POINTS}.")
        panel = CHARTS[_pick("figure", name, list(CHARTS))]

        def one(selector: str, wanted: Any, options: Sequence[Any]) -> list[Any]:
            is_pooled = selector in panel.pools and wanted == ALL[selector]
            return [wanted if is_pooled else _pick(selector, wanted, options)]

        def any_of(noun: str, labels: list[str]) -> list[str]:
            picked = _pick(noun, forecaster, labels)
            return labels if forecaster is None else [picked]

        candidates: dict[str, Callable[[], Sequence[Any]]] = {
            "symbol": lambda: one("symbol", symbol, self.market.panel.symbols),
            "step": lambda: one("step", step, sorted(set(self.scores.forecasts["step"]))),
            "forecaster": lambda: any_of("forecaster", ranked_forecasters(self)),
            "ranking": lambda: any_of("ranking forecaster", rankers(self)),
            "backtest": lambda: find_backtests(self, forecaster, strategy),
        }
        index = RunIndex(self)
        # Only some have prices, probabilities, losses or a grid to draw.
        for options in product(*(candidates[selector]() for selector in panel.by)):
            view = View(index, points, **dict(zip(panel.by, options, strict=True)))
            if isinstance(drawn := panel.draw(view), dict):
                shown = (_describe(selector, getattr(view, selector)) for selector in panel.by)
                return _plotly_figure(drawn, ", ".join([panel.title, *shown]))
        raise InputError(f'The run has nothing to draw for "{name}" with this choice. Try another.')

    def returns(
        self, forecaster: str | None = None, strategy: str | None = None, *, every_bar: bool = False
    ) -> pd.Series:
        """A backtest's simple returns after costs, as quantstats takes them. By default the best's.

        quantstats reads a row as a day, so intraday bars are compounded into days, unless you ask
        for `every_bar`. A ruined account loses 100%, and then returns nothing.
        """
        backtest = find_backtest(self, forecaster, strategy)
        equity = RunIndex(self).curve(backtest)
        returns = pd.Series(bar_returns(equity.to_numpy()).clip(-1), equity.index[1:])
        if is_intraday(equity.index) and not every_bar:
            returns = (1 + returns).groupby(returns.index.normalize()).prod() - 1
        return returns.rename(backtest.label).rename_axis("time")

    def to_csv(self, folder: str | Path) -> list[Path]:
        """Write each table to a CSV file in the folder, and return the files."""
        return export_tables(self, Path(folder).expanduser())

    def __repr__(self) -> str:
        forecasters = counted(len(self.scores.forecasters), "forecaster")
        backtests = counted(len(self.scores.backtests), "backtest")
        return f"<Result of {forecasters} and {backtests}: {self.scores.headline}>"

    def _repr_html_(self) -> str:
        board = plain_leaderboard(self, NOTEBOOK_ROWS)
        return render("notebook.html", run=self, span=describe_span(self), leaderboard=board)


def _plotly_figure(drawn: dict[str, Any], title: str) -> "Figure":
    from plotly.graph_objects import Figure

    note = {"text": text(drawn["layout"]["meta"].get("note", ""))}
    heading = {"text": text(title), "subtitle": note, "y": 0.97, "yanchor": "top"}
    layout = drawn["layout"] | {"template": THEME, "title": heading}
    if "height" in layout:
        layout["height"] += TITLE_HEIGHT
    return Figure(drawn["data"], layout | {"margin": {"t": TITLE_HEIGHT}})


def _pick(noun: str, wanted: Option | None, options: Sequence[Option]) -> Option:
    if not options:
        raise InputError(f"This run has no {noun}. Choose another figure.")
    if wanted is not None and wanted not in options:
        raise InputError(f'Unknown {noun} "{wanted}". {suggest(str(wanted), map(str, options))}')
    return options[0] if wanted is None else wanted


def _describe(selector: str, option: Any) -> str:
    if selector == "backtest":
        return str(option.label)
    if selector in ALL and option == ALL[selector]:
        return f"all {selector}s"
    return f"step {option}" if selector == "step" else str(option)
