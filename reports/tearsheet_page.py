"""A tearsheet's page. Importing this imports quantstats, which takes over a second."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from foretest.core.calendar import is_intraday
from foretest.reports import tearsheet_charts as charts
from foretest.reports import tearsheet_figures as figures
from foretest.reports.tearsheet_figures import Figures, Track

FEWEST_DAYS = 5


class Section(NamedTuple):
    title: str
    caption: str
    rows: list[tuple[str, str, str]]
    """A name, then the benchmark's figure and the strategy's."""


def contents(
    equity: pd.DataFrame, over_cash: pd.DataFrame, bars_per_year: float, traded: bool
) -> dict[str, Any]:
    """What `templates/tearsheet.html` shows."""
    strategy, benchmark = (
        Track(equity[name], over_cash[name], bars_per_year) for name in ("Strategy", "Benchmark")
    )
    key = _section(
        "Key figures",
        f"After costs, on every bar, at {bars_per_year:,.1f} bars per year. "
        "Here and below, ratios, alpha and wins count returns in excess of cash.",
        figures.key_figures(benchmark),
        figures.key_figures(strategy),
    )
    is_full = not (obstacle := _obstacle(strategy, benchmark, traded))
    return {
        "sections": [key, *(_details(strategy, benchmark) if is_full else [])],
        "remarks": [obstacle] if obstacle else _remarks(strategy),
        "sketches": list(charts.sketches(strategy, benchmark)) if len(equity) > 2 else [],
        "monthly_titles": charts.MONTHLY_TITLES,
        "monthly": charts.monthly_tiles(strategy, benchmark),
        "drawdowns": list(figures.worst_drawdowns(strategy)),
    }


def _details(strategy: Track, benchmark: Track) -> list[Section]:
    def both(measure: Callable[[Track], Figures]) -> tuple[Figures, Figures]:
        return measure(benchmark), measure(strategy)

    return [
        _section(
            "Risk",
            f"From the return of each {strategy.day.lower()}. Not corrected for other trials.",
            *both(figures.risk_figures),
        ),
        _section(
            "Wins and losses", "These count periods, not trades.", *both(figures.period_figures)
        ),
        _section("Against the benchmark", "", {}, figures.relative_figures(strategy, benchmark)),
    ]


def _section(title: str, caption: str, benchmark: Figures, strategy: Figures) -> Section:
    rows = [(name, benchmark.get(name, ""), figure) for name, figure in strategy.items()]
    return Section(title, caption, rows)


def _obstacle(strategy: Track, benchmark: Track, traded: bool) -> str:
    """Why quantstats can give no more than the key figures, if so."""
    if not traded:
        return "This backtest never traded, so it has no further figures."
    if len(strategy.days) < FEWEST_DAYS:
        return f"Further figures need at least {FEWEST_DAYS} days."
    tracks = strategy, benchmark, strategy.over_cash, benchmark.over_cash
    if any(track.passes_for_prices for track in tracks):
        return "Further figures need a losing day."
    return ""


def _remarks(strategy: Track) -> list[str]:
    remarks = []
    if is_intraday(strategy.equity.index):
        remarks.append("The further figures and the rolling charts compound the bars into days.")
    if strategy.equity.min() <= 0:
        remarks.append("The account was ruined. The further figures stop at -100%.")
    return remarks
