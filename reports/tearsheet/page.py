"""Which backtests get a quantstats tearsheet, what it is called, and what it is made from."""

import hashlib
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from foretest.core.labels import HOLDING, NO_FORECASTER, Pair
from foretest.core.run import Run
from foretest.evaluation.backtests.metrics import equity_over_cash
from foretest.reports.charts.parts import Figure
from foretest.reports.leaderboard import contenders, find_backtest
from foretest.reports.page.pack import Pack
from foretest.reports.page.panels import TEARSHEET
from foretest.reports.page.rendering import render
from foretest.reports.view import RunIndex, View

PLOTLY_FILE = "plotly.min.js"
"""It has several megabytes, so the tearsheets of a folder share one copy."""
POINTS = 12_000


@dataclass(frozen=True, eq=False)
class TearsheetInput:
    title: str
    equity: pd.DataFrame
    """By time, of the `Benchmark` and the `Strategy`."""
    equity_over_cash: pd.DataFrame
    """The same two, growing at their returns in excess of cash."""
    benchmark: str
    """The benchmark's symbol if it covers the test, or else buy-and-hold."""
    bars_per_year: float
    traded: bool
    charts: Mapping[str, Figure]
    """By the name of their panel."""
    zone: str = ""
    """That of its times, unless they are dates."""


def top_backtests(run: Run, count: int) -> list[Pair]:
    """The best, leaving out buy-and-hold and those that never traded."""
    return contenders(run)[:count]


def tearsheet_name(forecaster: str, strategy: str) -> str:
    """Safe on any file system. The hash tells apart labels that differ in case or punctuation."""
    named = strategy if forecaster == NO_FORECASTER else f"{forecaster} {strategy}"
    words = re.findall(r"[A-Za-z0-9_]+", named)
    digest = hashlib.sha256(ascii((forecaster, strategy)).encode()).hexdigest()[:8]
    return f"{'-'.join(words)[:60] or 'backtest'}-{digest}.html"


def tearsheet_input(run: Run, forecaster: str, strategy: str) -> TearsheetInput:
    index, backtest = RunIndex(run), find_backtest(run, forecaster, strategy)
    view = View(index, POINTS, backtest=backtest, against_benchmark=True)
    drawn = {panel.name: panel.draw(view) for panel in TEARSHEET}
    name, yardstick = view.yardstick
    tables = {"Benchmark": yardstick, "Strategy": index.equity(backtest)}
    times = index.curve(backtest).index
    return TearsheetInput(
        backtest.label,
        pd.DataFrame({role: table["equity"].to_numpy() for role, table in tables.items()}, times),
        pd.DataFrame({role: equity_over_cash(table) for role, table in tables.items()}, times),
        name,
        run.market.bars_per_year,
        traded=backtest in (HOLDING, *contenders(run)),
        charts={name: chart for name, chart in drawn.items() if isinstance(chart, dict)},
        zone=index.clock[1],
    )


def render_tearsheet(sheet: TearsheetInput) -> str:
    with warnings.catch_warnings(action="ignore"):  # quantstats warns of what it handles
        from foretest.reports.tearsheet.figures import contents

        shown = contents(sheet.equity, sheet.equity_over_cash, sheet.bars_per_year, sheet.traded)
    pack = Pack()
    packed = {name: pack.add_content(chart) for name, chart in sheet.charts.items()}
    pack.add_page({name: {"by": (), "contents": {"": chart}} for name, chart in packed.items()})
    shown |= {"panels": TEARSHEET, "pack": pack.as_script(), "plotly_file": PLOTLY_FILE}
    return render("tearsheet.html", sheet=sheet, **shown)
