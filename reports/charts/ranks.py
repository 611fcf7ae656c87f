"""How well one forecaster ordered the symbols."""

from dataclasses import replace

import numpy as np
import pandas as pd

from foretest.core.notation import counted
from foretest.core.scores import QUANTILES
from foretest.evaluation.forecasts.forward import Start
from foretest.reports.charts import parts, skill
from foretest.reports.charts.parts import Figure, Trace, axis, level, line, over_time
from foretest.reports.leaderboard import symbol_forecasters
from foretest.reports.view import View

STARTS = {
    Start.CLOSE: ("From the close", parts.BLUE),
    Start.OPEN: ("From the next open", parts.ORANGE),
}
MEANS_ACROSS = 10
"""A running mean is over this share of the dates."""
FAINT = "#c9d6e6"


def rank_ic(view: View) -> Figure | None:
    columns = {"rank_ic": STARTS[Start.CLOSE], "rank_ic_open": STARTS[Start.OPEN]}
    traces = _by_date(view, columns)
    return over_time(traces, axis("Rank IC", hover=".3f")) if traces else None


def rank_turnover(view: View) -> Figure | None:
    traces = _by_date(view, {"rank_turnover": ("Turnover", parts.BLUE)})
    y, random = axis("Share that is new", "~%", ".1%", range=[0, 1]), 1 - 1 / len(QUANTILES)
    return over_time(traces, y, shapes=[level(random)]) if traces else None


def ic_decay(view: View) -> Figure | None:
    traces = [
        line(name, rows["step"], rows["rank_ic"], colour, len(rows), mode="lines+markers")
        for name, colour, rows in _by_start(view)
    ]
    if not traces:
        return None
    x = axis("Bars ahead", type="log", tickvals=traces[0]["x"].tolist(), showgrid=False)
    y = axis("Mean rank IC", hover=".3f", rangemode="tozero")
    return parts.figure(traces, x, y, hovermode="x unified")


def quantile_returns(view: View) -> Figure | None:
    horizon = view.index.forecasts(view.ranking)["step"].max()
    traces = [
        {
            "type": "bar",
            "name": name,
            "x": [quantile.capitalize() for quantile in QUANTILES.values()],
            "y": returns,
            "marker": {"color": colour},
        }
        for name, colour, rows in _by_start(view)
        for returns in rows.loc[rows["step"] == horizon, list(QUANTILES)].to_numpy(dtype=float)
    ]
    y = axis(f"Mean return over {counted(horizon, 'bar')}, bps", hover=".1f")
    x = parts.names_axis("Fifth of the ranking")
    return parts.figure(traces, x, y, bargap=0.35, hovermode="x unified") if traces else None


def score_losses(view: View) -> Figure | None:
    """The other forecasters' are shown with their forecasts."""
    is_score = view.ranking not in symbol_forecasters(view.run)
    return skill.losses(replace(view, forecaster=view.ranking)) if is_score else None


def _by_start(view: View) -> list[tuple[str, str, pd.DataFrame]]:
    return [
        (name, colour, rows)
        for start, (name, colour) in STARTS.items()
        if len(
            rows := view.index.frame(view.run.scores.ranks, forecaster=view.ranking, start=start)
        )
    ]


def _by_date(view: View, columns: dict[str, tuple[str, str]]) -> list[Trace]:
    """The first column on each date, and over it the running mean of each."""
    dates = view.index.ranks_by_date(view.ranking)
    times, first = dates["time"], dates[next(iter(columns))]
    if first.count() < 2:
        return []
    window = int(np.ceil(len(dates) / MEANS_ACROSS))
    return [
        line("Each date", times, first, FAINT, view.points, width=1),
        *(
            line(f"{name}, mean of {window:,}", times, means, colour, view.points // 4)
            for column, (name, colour) in columns.items()
            for means in [dates[column].rolling(window, min_periods=(window + 1) // 2).mean()]
        ),
    ]
