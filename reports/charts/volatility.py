"""One forecaster's forecasts of one symbol's volatility, in yearly terms."""

import numpy as np

from foretest.core.arrays import Floats
from foretest.core.kinds import VOLATILITY
from foretest.core.notation import counted
from foretest.core.volatility import coming_volatility, rival_volatility
from foretest.evaluation.forecasts.outcomes import Outcomes
from foretest.reports.charts import parts
from foretest.reports.charts.forecasts import diagonal, giving, views_trace
from foretest.reports.charts.parts import Figure, axis, dots
from foretest.reports.charts.timeline import over_time
from foretest.reports.view import View

BINS = 10


def volatility(view: View) -> Figure | None:
    if (block := giving(view, VOLATILITY)) is None:
        return None
    forecast, recent, came = (view.over_bars(block, each) for each in _yearly(view, block))
    traces = [
        views_trace("What came", came, "#c3c9d2", width=1),
        views_trace("Recent volatility", recent, parts.ORANGE, width=1),
        views_trace("Forecast", forecast, parts.BLUE, width=1),
    ]
    y = axis(f"Over {counted(block.step, 'bar')}, annualised", "~%", ".1%", rangemode="tozero")
    return over_time(view, came.index, traces, y)


def volatility_calibration(view: View) -> Figure | None:
    if (block := giving(view, VOLATILITY)) is None:
        return None
    forecast, recent, came = (
        each[~np.isnan(block.columns[VOLATILITY])] for each in _yearly(view, block)
    )
    traces, ends = [], []
    for name, said, colour in (
        ("Recent volatility", recent, parts.ORANGE),
        ("Forecast", forecast, parts.BLUE),
    ):
        bins = np.array_split(np.argsort(said, kind="stable"), min(BINS, len(said)))
        x, y = (np.sqrt([np.mean(each[rows] ** 2) for rows in bins]) for each in (said, came))
        hover = f"{name} %{{x}}, came %{{y}}<extra></extra>"
        traces.append(dots(name, x, y, {"color": colour, "size": 8}, hovertemplate=hover))
        ends += [*x, *y]
    traces.append(diagonal("Perfect calibration", np.array([min(ends), max(ends)])))
    titles = axis("Forecast, annualised", "~%", ".1%"), axis("What came", "~%", ".1%")
    return parts.figure(traces, *titles, showlegend=True)


def _yearly(view: View, block: Outcomes) -> list[Floats]:
    """The forecast, its rival, and what came."""
    by_bar = (
        block.columns[VOLATILITY],
        rival_volatility(block.history)[block.origins],
        coming_volatility(block.history, block.origins, block.step),
    )
    return [each * np.sqrt(view.run.market.bars_per_year) for each in by_bar]
