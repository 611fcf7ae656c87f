"""One forecaster's forecasts of one symbol, at one step."""

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats
from foretest.core.kinds import DIRECTION, RETURN, Kind
from foretest.core.labels import NAIVE
from foretest.core.notation import fine_ratio
from foretest.evaluation.backtests.metrics import ROUNDING
from foretest.evaluation.forecasts.direction import SIDES, confusion_counts, probability_bins
from foretest.evaluation.forecasts.outcomes import Outcomes
from foretest.reports.charts import parts
from foretest.reports.charts.parts import Figure, Trace, axis, dots, level, line, over_time
from foretest.reports.view import View

MOST_DOTS = 2500
LATEST = 90
BAND = "rgba(29,95,174,0.2)"
SMALL_DOT = {"color": parts.BLUE, "size": 4, "opacity": 0.4}


def prices(view: View) -> Figure | None:
    block = giving(view, RETURN)
    return None if block is None else _prices(view, block, slice(None))


def latest_prices(view: View) -> Figure | None:
    """Over years, a forecast hides behind the price. Up close, its lag and its interval show."""
    block, latest = giving(view, RETURN), min(LATEST, view.points // 4)
    if block is None or np.ptp(block.origins) < 2 * latest:
        return None
    return _prices(view, block, slice(-latest, None))


def probability(view: View) -> Figure | None:
    if (block := giving(view, DIRECTION)) is None:
        return None
    p_up = view.over_bars(block, block.columns[DIRECTION])
    base_rate = view.over_bars(block, block.base_rate).dropna()
    traces = [
        views_trace("Forecast", p_up, parts.BLUE, view.points, width=1),
        line("Base rate", base_rate.index, base_rate, parts.ORANGE, view.points // 4),
    ]
    return over_time(traces, axis("Probability of a rise", "~%", ".1%"), shapes=[level(0.5)])


def returns(view: View) -> Figure | None:
    if (block := giving(view, RETURN)) is None or view.forecaster == NAIVE:
        return None
    predicted, realised = block.values, block.move
    kept = parts.keep_cloud(min(view.points, MOST_DOTS), predicted, realised)
    ends = np.array([predicted.min(), predicted.max()])
    traces = [
        dots("Forecasts", predicted[kept], realised[kept], SMALL_DOT, showlegend=False),
        *_best_fit(predicted, realised, ends),
        diagonal("A perfect forecast", ends),
    ]
    x = axis("Predicted log return", "~%", ".3%", rangemode="tozero")
    y = axis("Realised log return", "~%", ".2%")
    return parts.figure(traces, x, y, showlegend=True)


def cumulative_error(view: View) -> Figure | None:
    if (block := view.outcomes) is None or view.forecaster == NAIVE:
        return None
    own, rival = block.losses(block.kind)
    saved = view.over_bars(block, np.cumsum(rival - own) / (rival.sum() or np.nan)).ffill()
    filled: Trace = {"fill": "tozeroy", "fillcolor": parts.PALE_BLUE}
    trace = line("Saved", saved.index, saved, parts.BLUE, view.points, **filled)
    return over_time([trace], axis(f"Share of the {block.kind.loss_name} saved", "~%", "+.2%"))


def confusion(view: View) -> Figure | None:
    if (block := view.outcomes) is None or view.forecaster == NAIVE or not block.kind.is_traded:
        return None
    counts = confusion_counts(block)
    sides = np.array(SIDES)
    down, across = ((sides != "flat") | counts.any(axis=along) for along in (1, 0))
    table = pd.DataFrame(
        counts[down][:, across],
        pd.Index(sides[down], name="Forecast"),
        pd.Index(sides[across], name="Outcome"),
    )
    return parts.heat_map(table, ",d", parts.WHITE_TO_BLUE, (0, int(counts.max())))


def calibration(view: View) -> Figure | None:
    if (block := giving(view, DIRECTION)) is None:
        return None
    bins = probability_bins(block)
    luck = 1.96 * np.sqrt(bins.p_up * (1 - bins.p_up) * view.step / bins.n)
    both = np.r_[bins.p_up, bins.observed]
    traces = [
        dots(
            "Bins of equal count",
            bins.p_up,
            bins.observed,
            {"color": parts.BLUE, "size": 8},
            error_y={"array": luck, "color": parts.GREY, "thickness": 1, "width": 0},
            customdata=bins.n,
            hovertemplate="Said %{x}, rose %{y}, in %{customdata:,} forecasts<extra></extra>",
        ),
        diagonal("Perfect calibration", np.array([both.min(), both.max()])),
    ]
    x, y = axis("Probability of a rise", "~%", ".1%"), axis("Share that rose", "~%", ".1%")
    return parts.figure(traces, x, y)


def giving(view: View, kind: Kind) -> Outcomes | None:
    """The scored forecasts, if any of them is of this kind."""
    block = view.outcomes
    return None if block is None or np.isnan(block.columns[kind]).all() else block


def _prices(view: View, block: Outcomes, span: slice) -> Figure:
    predicted, lower, upper = (
        view.over_bars(block, values).iloc[span]
        for values in (block.columns[RETURN], block.lower, block.upper)
    )
    actual = block.history[block.origins[0] + block.step : block.origins[-1] + block.step + 1]
    traces = [
        *_band(view, lower, upper),
        views_trace("Predicted", predicted, parts.ORANGE, view.points),
        line("Actual", predicted.index, actual[span], parts.INK, view.points, width=1),
    ]
    return over_time(traces, axis("Close", hover=",.6~r"))


def views_trace(
    name: str, values: pd.Series, colour: str, points: int, width: float = 1.5
) -> Trace:
    """A line would bridge the bars without a view, so forecasts that have holes are dots."""
    if not values.hasnans:
        return line(name, values.index, values, colour, points, width)
    known, marker = values.dropna(), {"color": colour, "size": 3}
    return line(name, known.index, known, colour, points, mode="markers", marker=marker)


def _band(view: View, lower: pd.Series, upper: pd.Series) -> list[Trace]:
    """The first forecasts have no interval, for want of past errors. With holes, it is strokes."""
    if not len(known := np.flatnonzero(lower.notna())):
        return []
    name = f"{100 * view.run.config['interval']:g}% interval"
    has_holes = np.ptp(known) >= len(known)
    rows = known[parts.keep_evenly(view.points // 3, len(known))] if has_holes else known
    times, low, high = lower.index[rows], lower.to_numpy()[rows], upper.to_numpy()[rows]
    if has_holes:
        ends = np.column_stack([low, high, np.full(len(rows), np.nan)]).ravel()
        return [line(name, times.repeat(3), ends, BAND, len(ends), hoverinfo="skip")]
    shade: Trace = {"width": 0, "legendgroup": name, "fillcolor": BAND}
    return [
        line(name, times, low, parts.PALE_BLUE, view.points, showlegend=False, **shade),
        line(name, times, high, parts.PALE_BLUE, view.points, fill="tonexty", **shade),
    ]


def _best_fit(predicted: Floats, realised: Floats, ends: Floats) -> list[Trace]:
    """The least-squares line through every forecast, drawn or not."""
    if min(predicted.std(), realised.std()) < ROUNDING:
        return []
    correlation = np.corrcoef(predicted, realised)[0, 1]
    slope = correlation * realised.std() / predicted.std()
    fitted = realised.mean() + slope * (ends - predicted.mean())
    name = f"Best fit, correlation {fine_ratio(correlation)}"
    return [line(name, ends, fitted, parts.INK, len(ends), hoverinfo="skip")]


def diagonal(name: str, ends: Floats) -> Trace:
    dashed = {"color": parts.ORANGE, "width": 1.5, "dash": "dash"}
    return line(name, ends, ends, parts.ORANGE, len(ends), line=dashed, hoverinfo="skip")
