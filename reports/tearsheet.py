"""quantstats tearsheets: which backtests get one, what each needs, and its page."""

import hashlib
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType

import pandas as pd

from foretest.core.run import BUY_AND_HOLD, NO_FORECASTER, Run
from foretest.reports.leaderboard import BacktestKey, backtest_label, ranked_backtests
from foretest.reports.rendering import render

FEWEST_DAYS = 5


@dataclass(frozen=True, eq=False)
class TearsheetInput:
    title: str
    returns: pd.DataFrame
    """Simple returns a bar: `Strategy`, after `Benchmark` if there is one."""
    benchmark: str
    bars_per_year: float


def top_backtests(run: Run, count: int) -> list[BacktestKey]:
    """The best by Sharpe ratio, leaving out buy-and-hold and those that never traded."""
    scores = run.scores.backtests
    active = scores[(scores["trades"] > 0) & (scores["strategy"] != BUY_AND_HOLD)]
    return ranked_backtests(run)[: min(count, len(active))]


def tearsheet_name(forecaster: str, strategy: str) -> str:
    """Safe on any file system. The hash tells apart labels that differ in case or punctuation."""
    words = re.findall(r"[A-Za-z0-9_]+", backtest_label(forecaster, strategy))
    digest = hashlib.sha256(ascii((forecaster, strategy)).encode()).hexdigest()[:8]
    return f"{'-'.join(words)[:60] or 'backtest'}-{digest}.html"


def tearsheet_input(run: Run, forecaster: str, strategy: str) -> TearsheetInput:
    curves = {"Benchmark": (NO_FORECASTER, BUY_AND_HOLD), "Strategy": (forecaster, strategy)}
    equity = run.equity.set_index("time")
    frame = pd.DataFrame(
        {
            name: equity.loc[(equity["forecaster"] == f) & (equity["strategy"] == s), "equity"]
            for name, (f, s) in curves.items()
        }
    )
    return TearsheetInput(
        backtest_label(forecaster, strategy),
        frame.pct_change().iloc[1:],
        BUY_AND_HOLD,
        run.market.bars_per_year,
    )


def render_tearsheet(sheet: TearsheetInput) -> str:
    with _quantstats() as qs:
        table = qs.reports.metrics(
            sheet.returns["Strategy"],
            sheet.returns["Benchmark"],
            display=False,
            internal=True,
            periods_per_year=sheet.bars_per_year,
            match_dates=False,
        )
    return render("tearsheet.html", sheet=sheet, table=table.to_html())


@contextmanager
def _quantstats() -> Iterator[ModuleType]:
    with warnings.catch_warnings(action="ignore"):
        import quantstats

        yield quantstats
