"""The report: one page that holds all its data and scripts, and stays small for any run."""

import io
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from foretest.core.errors import merged_notes
from foretest.core.labels import HOLDING, NAIVE, Pair
from foretest.core.run import Run
from foretest.core.storage import replacing
from foretest.reports.charts.parts import keep_evenly
from foretest.reports.export import write_csv
from foretest.reports.formats import DEFINITIONS, column, describe_span, describe_trials
from foretest.reports.forward import page_tables
from foretest.reports.leaderboard import leaderboard, ranked_backtests, rankers, symbol_forecasters
from foretest.reports.page import panels
from foretest.reports.page.rendering import Pack, plotly_script, render
from foretest.reports.page.tables import MOST_ROWS, leaderboard_table
from foretest.reports.tearsheet.page import PLOTLY_FILE, tearsheet_name
from foretest.reports.view import RunIndex, View

MOST_BYTES = 19_000_000
SHRINKS = (1, 2, 4, 8)
"""The first scope fits all but odd runs, such as one with thousands of folds on long labels."""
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

    def views(self, by: tuple[str, ...]) -> Iterator[tuple[Choice, View]]:
        """Every choice among these selectors."""
        options = [self._options(name, by) for name in by]
        points = self.points(by)
        for choice in product(*(range(len(values)) for values in options)):
            chosen = {
                name: values[at] for name, values, at in zip(by, options, choice, strict=True)
            }
            # What the page opens on is seen most, and so is drawn in full detail.
            yield choice, View(self.index, points if any(choice) else MOST_POINTS, **chosen)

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
        options: Sequence[Any] = getattr(self, name)
        return options


def choose_scope(index: RunIndex, shrink: int = 1) -> Scope:
    """Steps give way first, down to the first and the last; then the worse forecasters."""
    run = index.run
    symbols = list(run.market.bars)[: max(1, MOST_SYMBOLS // shrink)]
    views_a_symbol = MOST_FORECAST_VIEWS // shrink // len(symbols)
    forecasters, steps = symbol_forecasters(run), _steps(run)
    room = max(2, views_a_symbol // max(1, len(forecasters)))
    steps = [steps[at] for at in keep_evenly(room, len(steps))]
    return Scope(
        index,
        symbol=symbols,
        forecaster=forecasters[: views_a_symbol // max(1, len(steps))],
        step=steps,
        ranking=rankers(run)[: max(1, MOST_RANKINGS // shrink)],
        backtest=list(dict.fromkeys([*ranked_backtests(run)[: MOST_BACKTESTS // shrink], HOLDING])),
        priced_backtests=MOST_PRICE_CHARTS // shrink // len(symbols),
        points_in_all=POINTS_IN_ALL // shrink,
    )


def _steps(run: Run) -> list[int]:
    return sorted(run.scores.forecasts["step"].unique().tolist())


def write_report(run: Run, folder: Path, unit_roots: pd.DataFrame | None = None) -> None:
    """Write `report.html`. Tearsheets already in the folder get a link, and their shared script."""
    index, tearsheets = RunIndex(run, unit_roots), _tearsheet_links(run, folder)
    for shrink in SHRINKS:
        page = _page(choose_scope(index, shrink), tearsheets).encode(errors="backslashreplace")
        if len(page) <= MOST_BYTES:
            break
    with replacing(folder / "report.html") as scratch:
        scratch.write_bytes(page)
    if tearsheets:
        with replacing(folder / "tearsheets" / PLOTLY_FILE) as scratch:
            scratch.write_text(plotly_script(), encoding="utf-8")


def _tearsheet_links(run: Run, folder: Path) -> dict[Pair, str]:
    links = {key: f"tearsheets/{tearsheet_name(*key)}" for key in ranked_backtests(run)}
    return {key: link for key, link in links.items() if (folder / link).is_file()}


def _page(scope: Scope, tearsheets: Mapping[Pair, str]) -> str:
    run, pack = scope.index.run, Pack()
    has_forecasts = bool(set(scope.forecaster) - {NAIVE})
    shown = [each for each in panels.PANELS if has_forecasts or each not in panels.FORECASTS]
    drawn = _draw_panels(shown, scope, pack)
    detailed = (scope.forecaster if has_forecasts else (), scope.ranking, scope.backtest)
    pack.add_page(drawn)
    return render(
        "report.html",
        run=run,
        span=describe_span(run),
        trials=describe_trials(run),
        leaderboard=leaderboard_table(run, MOST_ROWS, *detailed, tearsheets),
        leaderboard_csv=_leaderboard_csv(run),
        forward=page_tables(run.forward, MOST_ROWS) if run.forward else (),
        has_forecasts=has_forecasts,
        sections=panels,
        drawn=drawn,
        options={
            "symbol": scope.symbol,
            "forecaster": scope.forecaster,
            "step": scope.step,
            "ranking": scope.ranking,
            "backtest": [key.label for key in scope.backtest],
        },
        omissions=list(scope.omissions()),
        notes=merged_notes(run.notes),
        glossary=[(column(name).title, meaning) for name, meaning in DEFINITIONS.items()],
        config=yaml.safe_dump(dict(run.config), sort_keys=False, allow_unicode=True),
        pack=pack.as_script(),
        plotly=plotly_script(),
    )


def _leaderboard_csv(run: Run) -> str:
    """In base64, for a download link."""
    file = io.BytesIO()
    write_csv(leaderboard(run), file)
    return b64encode(file.getvalue()).decode()


def _draw_panels(shown: Sequence[panels.Panel], scope: Scope, pack: Pack) -> dict[str, Any]:
    """For each panel with anything to show, its selectors and its content for each choice."""
    drawn: dict[str, Any] = {}
    following = defaultdict(list)
    for panel in shown:
        following[panel.by].append(panel)
    # Panels that follow the same selectors share each view, and so the rows it has looked up.
    for by, group in following.items():
        for choice, view in scope.views(by):
            for panel in group:
                if (content := panel.draw(view)) is not None:
                    entry = drawn.setdefault(panel.name, {"by": by, "contents": {}})
                    entry["contents"][",".join(map(str, choice))] = pack.add_content(content)
    return drawn
