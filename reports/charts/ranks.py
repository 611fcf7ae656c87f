"""How well one forecaster ordered the symbols."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from foretest.core.arrays import Floats
from foretest.core.notation import counted, fine_ratio
from foretest.core.scores import QUANTILES
from foretest.evaluation.forecasts.forward import Start
from foretest.reports.charts import parts, skill
from foretest.reports.charts.parts import Figure, axis, level, line, series
from foretest.reports.charts.timeline import over_time
from foretest.reports.leaderboard import symbol_forecasters
from foretest.reports.view import View

STARTS = {
    Start.CLOSE: ("From the close", parts.BLUE),
    Start.OPEN: ("From the next open", parts.ORANGE),
}
WIDTHS = {parts.BLUE: 3.5, parts.ORANGE: 1.5}
"""The two lines are often nearly one, and the upper must not hide the lower."""
MEANS_ACROSS = 10
"""A running mean is over this share of the dates."""
FAINT = "#c9d6e6"
FEWEST_SPANS = 3
"""With fewer returns that do not overlap, a mean has no interval."""


def rank_ic(view: View) -> Figure | None:
    columns = {"rank_ic": STARTS[Start.CLOSE], "rank_ic_open": STARTS[Start.OPEN]}
    mean = view.index.ranked(view.ranking).by_date["rank_ic"].mean()
    overall = level(mean, f"Mean of all dates, {fine_ratio(mean)}")
    return _by_date(view, columns, axis("Rank IC", hover=".3f"), overall)


def rank_turnover(view: View) -> Figure | None:
    y = axis("Share that is new", "~%", ".1%", rangemode="tozero")
    random = level(1 - 1 / len(QUANTILES), "A random order")
    return _by_date(view, {"rank_turnover": ("Turnover", parts.BLUE)}, y, random)


def ic_decay(view: View) -> Figure | None:
    style = {"mode": "lines+markers", "hovertemplate": "Over %{x} bars: %{y:.3f}<extra></extra>"}
    starts = _by_start(view)
    traces = [
        line(name, rows["step"], rows["rank_ic"], colour, width=WIDTHS[colour], **style)
        for name, colour, rows in starts
    ]
    if not traces:
        return None
    note = ""
    # A forward test is looked at every day, which an interval for one look does not allow for.
    if not view.run.forward:
        traces[0]["error_y"] = parts.whiskers(_reach_of_luck(view, starts[0][2]), parts.BLUE)
        note = "Whiskers are rough 95% intervals, not corrected for other trials."
    x = axis("Bars ahead", type="log", tickvals=traces[0]["x"].tolist(), showgrid=False)
    y = axis("Mean rank IC", hover=".3f", rangemode="tozero")
    return parts.figure(traces, x, y, note)


def quantile_returns(view: View) -> Figure | None:
    horizon = view.index.forecasts(view.ranking)["step"].max()
    traces = [
        {
            "type": "bar",
            "name": name,
            "x": [quantile.capitalize() for quantile in QUANTILES.values()],
            "y": returns,
            "marker": {"color": colour},
            "texttemplate": "%{y:+.0f}"
            if np.nanmax(np.abs(returns), initial=0) > 20
            else "%{y:+.1f}",
            "textposition": "outside",
            "cliponaxis": False,
        }
        for name, colour, rows in _by_start(view)
        for returns in rows.loc[rows["step"] == horizon, list(QUANTILES)].to_numpy(dtype=float)
    ]
    y = axis(f"Mean return over {counted(horizon, 'bar')}, bps", hover=".1f")
    x = parts.names_axis("Fifth of the ranking")
    return parts.figure(traces, x, y, bargap=0.2, hovermode="x unified") if traces else None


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


def _reach_of_luck(view: View, rows: pd.DataFrame) -> Floats:
    """Half the interval of each step's mean IC. Dates whose returns overlap count as one."""
    times = view.index.ranked(view.ranking).by_date["time"]
    gaps = np.diff(view.run.market.calendar.searchsorted(times))
    overlap = np.ceil(rows["step"] / (np.median(gaps) if len(gaps) else 1))
    spans = (rows["dates"] / overlap).where(lambda count: count >= FEWEST_SPANS)
    deviation = rows["rank_ic"] / rows["ic_ratio"]
    return np.asarray(stdtrit(spans - 1, 0.975) * deviation / np.sqrt(spans), dtype=float)


def _by_date(
    view: View, columns: dict[str, tuple[str, str]], y: dict[str, Any], across: dict[str, Any]
) -> Figure | None:
    """The first column on each date, and over it the running mean of each."""
    dates = view.index.ranked(view.ranking).by_date
    first = dates[next(iter(columns))]
    if first.count() < 2:
        return None
    window = int(np.ceil(len(dates) / MEANS_ACROSS))
    means = dates[list(columns)].rolling(window, min_periods=(window + 1) // 2).mean()
    means.iloc[: window - 1] = np.nan
    traces = [
        series("Each date", first, FAINT, width=1),
        *(
            series(name, means[column], colour, WIDTHS[colour])
            for column, (name, colour) in columns.items()
        ),
    ]
    note = f"The bold {'lines are means' if len(columns) > 1 else 'line is the mean'} of the last "
    note += f"{counted(window, 'date')}."
    guides, seen = [first.to_numpy()], view.index.seen.forecasters.get(view.ranking)
    return over_time(view, dates["time"], traces, y, note, guides, seen, shapes=[across])
