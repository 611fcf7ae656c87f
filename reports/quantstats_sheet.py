"""The figures and charts of a tearsheet, from quantstats, steered round its assumptions."""

import io
import logging
import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib
import numpy as np
import pandas as pd

from foretest.core.calendar import is_intraday
from foretest.reports.formats import MISSING, Column, fine_percent, ratio

FEWEST_DAYS = 5
PERCENT, RATIO = Column("", fine_percent), Column("", ratio)

# quantstats' own table would give these from daily returns with ruin cut off, and so disagree.
REPLACED_ROWS = [
    *("Cumulative Return", "CAGR\N{SMALL PERCENT SIGN}", "Sharpe", "Sortino", "Sortino/√2"),
    *("Volatility (ann.)", "Max Drawdown", "Calmar", "All-time (ann.)"),
]
# These count periods, not trades, under the names that the report uses for trades.
RENAMED_ROWS = {
    "Profit Factor": "Profit Factor (by period)",
    "Time in Market": "Periods with a Return",
}


@dataclass(frozen=True)
class Analysis:
    headline: list[tuple[str, ...]]
    """A name, then the benchmark's figure and the strategy's."""
    details: list[tuple[str, ...]] = field(default_factory=list)
    charts: list[str] = field(default_factory=list)
    """SVG images, in base64."""
    remark: str = ""


def analyse(returns: pd.DataFrame, bars_per_year: float, traded: bool) -> Analysis:
    with _quantstats() as qs:
        columns = [
            _headline(qs, returns["Benchmark"], bars_per_year, traded=True),
            _headline(qs, returns["Strategy"], bars_per_year, traded),
        ]
        headline = [(name, *(column[name] for column in columns)) for name in columns[0]]
        daily = _daily(returns.clip(lower=-1))
        if obstacle := _obstacle(daily, traded):
            return Analysis(headline, remark=obstacle)
        days_per_year = bars_per_year * len(daily) / len(returns)
        details, charts = _details(qs, daily, days_per_year), _charts(qs, daily)
        return Analysis(headline, details, charts, _remark(returns))


@contextmanager
def _quantstats() -> Iterator[Any]:
    """Importing it restyles matplotlib for good, and using it warns and logs without end."""
    fonts = logging.getLogger("matplotlib.font_manager")
    level = fonts.level
    fonts.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), matplotlib.rc_context():
            import quantstats

            matplotlib.rcdefaults()
            matplotlib.rcParams.update(_STYLE)
            yield quantstats
    finally:
        fonts.setLevel(level)


_STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ee",
    "legend.frameon": False,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "svg.fonttype": "none",
    "svg.hashsalt": "foretest",
}


def _headline(qs: Any, returns: pd.Series, year: float, traded: bool) -> dict[str, str]:
    """On every bar, like the report's own scores."""
    if len(returns) < 2 or _mistaken_for_prices(returns):
        figures = dict.fromkeys(("cagr", "sharpe", "sortino", "volatility"), np.nan) | {
            "drawdown": returns.clip(upper=0).min()
        }
    else:
        figures = {
            "cagr": qs.stats.cagr(returns.clip(lower=-1), periods=year),
            "sharpe": qs.stats.sharpe(returns, periods=year) if traded else np.nan,
            "sortino": qs.stats.sortino(returns, periods=year),
            "volatility": qs.stats.volatility(returns, periods=year),
            "drawdown": qs.stats.max_drawdown(returns),
        }
    return {
        "Cumulative Return": PERCENT.write(qs.stats.comp(returns)),
        "CAGR": PERCENT.write(figures["cagr"]),
        "Sharpe": RATIO.write(figures["sharpe"]),
        "Sortino": RATIO.write(figures["sortino"]),
        "Volatility (ann.)": PERCENT.write(figures["volatility"]),
        "Max Drawdown": PERCENT.write(figures["drawdown"]),
    }


def _mistaken_for_prices(returns: pd.Series) -> bool:
    return bool(returns.min() >= 0 and returns.max() >= 1)


def _daily(returns: pd.DataFrame) -> pd.DataFrame:
    if not is_intraday(returns.index):
        return returns
    return (1 + returns).groupby(returns.index.normalize()).prod() - 1


def _obstacle(daily: pd.DataFrame, traded: bool) -> str:
    """Why quantstats can say no more, if so."""
    if not traded:
        return "This backtest never traded, so there is no more to show."
    if len(daily) < FEWEST_DAYS:
        return f"The rest of a tearsheet needs at least {FEWEST_DAYS} days."
    if not (daily.min() < 0).all():
        return "The rest of a tearsheet needs a losing day in both the strategy and the benchmark."
    return ""


def _remark(returns: pd.DataFrame) -> str:
    remarks = []
    if is_intraday(returns.index):
        remarks.append("The charts and the other figures compound the bars into days.")
    if returns["Strategy"].min() <= -1:
        remarks.append("The account was ruined. The charts and the other figures stop at -100%.")
    return " ".join(remarks)


def _details(qs: Any, daily: pd.DataFrame, year: float) -> list[tuple[str, ...]]:
    table = qs.reports.metrics(
        daily["Strategy"].copy(),
        daily["Benchmark"].copy(),
        display=False,
        mode="full",
        internal=True,  # as text, in percent
        periods_per_year=year,
        match_dates=False,
    )
    table = table.drop(REPLACED_ROWS, errors="ignore").rename(RENAMED_ROWS).replace("-", MISSING)
    return [tuple(map(str, row)) for row in table.itertuples()]


def _charts(qs: Any, daily: pd.DataFrame) -> list[str]:
    strategy, benchmark = daily["Strategy"], daily["Benchmark"]
    plain = {"subtitle": False, "ylabel": ""}
    return [
        _svg(qs.plots.returns, strategy, benchmark, figsize=(8, 4.5), **plain),
        _svg(qs.plots.yearly_returns, strategy, benchmark, figsize=(8, 3.5), **plain),
        _svg(qs.plots.drawdowns_periods, strategy, figsize=(8, 3.5), **plain),
        _svg(qs.plots.drawdown, strategy, figsize=(8, 3), **plain),
        _svg(qs.plots.distribution, strategy, figsize=(8, 3.5), **plain),
    ]


def _svg(plot: Any, *series: pd.Series, **options: Any) -> str:
    image = io.BytesIO()
    target = {"fname": image, "format": "svg", "metadata": {"Date": None}}
    plot(*(each.copy() for each in series), savefig=target, show=False, **options)
    return b64encode(image.getvalue()).decode()
