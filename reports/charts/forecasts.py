"""One forecaster's forecasts, beside what came."""

from collections import defaultdict

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats
from foretest.core.kinds import DIRECTION, RETURN, Kind
from foretest.core.labels import NAIVE
from foretest.core.notation import fine_ratio, ratio
from foretest.evaluation.backtests.metrics import ROUNDING
from foretest.evaluation.forecasts.direction import SIDES, confusion_counts, probability_bins
from foretest.evaluation.forecasts.outcomes import Outcomes
from foretest.reports.charts import parts
from foretest.reports.charts.parts import Figure, Trace, axis, dots, level, line, series
from foretest.reports.charts.timeline import band, over_time
from foretest.reports.formats import column
from foretest.reports.view import View

MOST_DOTS = 2500
LATEST = 90
FEW_HOLES = 0.02
"""As a share of the bars, such as the halts that no volatility is scored on."""
RIVAL_COLOURS = (parts.BLUE, parts.GREY, parts.SLATE)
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
    traces = [
        views_trace("Forecast", p_up, parts.BLUE, width=1),
        series("Base rate", view.over_bars(block, block.base_rate).ffill(), parts.ORANGE),
    ]
    y, guides = axis("Probability of a rise", "~%", ".1%"), [p_up.to_numpy()]
    return over_time(view, p_up.index, traces, y, guides=guides, shapes=[level(0.5)])


def returns(view: View) -> Figure | None:
    blocks = [block for block in view.pooled_outcomes if block.kind is RETURN]
    if not blocks or view.forecaster == NAIVE:
        return None
    predicted = np.concatenate([block.values for block in blocks])
    realised = np.concatenate([block.move for block in blocks])
    kept = parts.keep_cloud(min(view.points, MOST_DOTS), predicted, realised)
    ends = np.array([predicted.min(), predicted.max()])
    cloud = {"showlegend": False, "hovertemplate": "Predicted %{x}, came %{y}<extra></extra>"}
    traces = [
        dots("Forecasts", predicted[kept], realised[kept], SMALL_DOT, **cloud),
        *_best_fit(predicted, realised, ends),
        diagonal("A perfect forecast", ends),
    ]
    x = axis("Predicted log return", "~%", ".3%", rangemode="tozero")
    y = axis("Realised log return", "~%", ".2%")
    note = f"{len(kept):,} of {len(predicted):,} forecasts are drawn. The fit is to them all."
    return parts.figure(traces, x, y, note * (len(kept) < len(predicted)), showlegend=True)


def cumulative_error(view: View) -> Figure | None:
    """Against each rival, as it has to beat them all. A loss falls on the bar that settles it."""
    if not (blocks := view.pooled_outcomes) or view.forecaster == NAIVE:
        return None
    kind, panel = blocks[0].kind, view.run.market.panel
    own, is_scored = np.zeros(len(panel.calendar)), np.zeros(len(panel.calendar), bool)
    rivals: dict[str, Floats] = defaultdict(lambda: np.zeros(len(own)))
    for block in blocks:
        rows = panel.calendar_rows(block.symbol)[block.origins + block.step]
        came = kind.label(block.history, block.origins, block.step)
        is_scored[rows] = True
        own[rows] += kind.loss(block.values, came)
        for name, values in block.rivals.items():
            rivals[name][rows] += kind.loss(values, came)
    saved = {
        name: np.cumsum((losses - own)[is_scored]) / (losses.sum() or np.nan)
        for name, losses in rivals.items()
    }
    traces = [
        series(f"Against {name}", shares, colour)
        for (name, shares), colour in zip(saved.items(), RIVAL_COLOURS, strict=False)
    ]
    score, loss = column(kind.relative_score), "squared error" if kind is RETURN else kind.loss_name
    ended = score.write(float(kind.relative_loss(1 - traces[0]["y"][-1:])[0]))
    y = axis(f"Share of the {loss} saved", "~%", "+.2%")
    note, seen = f"{score.title}: {ended}.", view.index.seen.forecasters.get(view.forecaster)
    return over_time(view, panel.calendar[is_scored], traces, y, note, seen_until=seen)


def confusion(view: View) -> Figure | None:
    blocks = view.pooled_outcomes
    if not blocks or view.forecaster == NAIVE or not blocks[0].kind.is_traded:
        return None
    counts = np.sum([confusion_counts(block) for block in blocks], axis=0)
    sides = np.array(SIDES)
    down, across = ((sides != "flat") | counts.any(axis=along) for along in (1, 0))
    table = pd.DataFrame(
        counts[down][:, across],
        pd.Index(sides[down], name="Forecast"),
        pd.Index(sides[across], name="Outcome"),
    )
    return parts.heat_map(table, ",d", parts.WHITE_TO_BLUE, (0, int(counts.max())))


def calibration(view: View) -> Figure | None:
    if not (blocks := [block for block in view.pooled_outcomes if _gives(block, DIRECTION)]):
        return None
    bins = probability_bins(*blocks)
    both = np.r_[bins.p_up, bins.observed]
    # A forward test is looked at every day, which an interval for one look does not allow for.
    luck = {} if view.run.forward else {"error_y": parts.whiskers(1.96 * bins.error)}
    traces = [
        dots(
            "Bins of equal count" + ", with 95% intervals" * bool(luck),
            bins.p_up,
            bins.observed,
            {"color": parts.BLUE, "size": 8},
            customdata=bins.n,
            hovertemplate="Said %{x}, rose %{y:.1%}<br>%{customdata:,} forecasts<extra></extra>",
            **luck,
        ),
        diagonal("Perfect calibration", np.array([both.min(), both.max()])),
    ]
    x, y = axis("Probability of a rise", "~%", ".1%"), axis("Share that rose", "~%", ".1%")
    return parts.figure(traces, x, y)


def giving(view: View, kind: Kind) -> Outcomes | None:
    """The scored forecasts, if any of them is of this kind."""
    block = view.outcomes
    return block if block is not None and _gives(block, kind) else None


def views_trace(name: str, values: pd.Series, colour: str, width: float = 1.5) -> Trace:
    """A line breaks at a hole, and shows nothing of a lone view. So many holes make it dots."""
    style: Trace = {"mode": "markers", "marker": {"color": colour, "size": 3}}
    return series(name, values, colour, width, **(style if _is_patchy(values) else {}))


def diagonal(name: str, ends: Floats) -> Trace:
    return line(name, ends, ends, parts.GREY, dash="dash", hoverinfo="skip")


def _is_patchy(values: pd.Series) -> bool:
    return bool(np.isnan(values.to_numpy()).mean() > FEW_HOLES)


def _gives(block: Outcomes, kind: Kind) -> bool:
    return not np.isnan(block.columns[kind]).all()


def _prices(view: View, block: Outcomes, span: slice) -> Figure:
    predicted, lower, upper = (
        view.over_bars(block, values).iloc[span]
        for values in (block.columns[RETURN], block.lower, block.upper)
    )
    actual = block.history[block.origins[0] + block.step : block.origins[-1] + block.step + 1][span]
    traces = [
        *_interval(view, lower, upper),
        views_trace("Predicted", predicted, parts.ORANGE),
        series("Actual", actual, parts.INK, width=1),
    ]
    y, guides = axis("Close", hover=",.6~r"), [actual, predicted.to_numpy()]
    return over_time(view, predicted.index, traces, y, guides=guides)


def _interval(view: View, lower: pd.Series, upper: pd.Series) -> list[Trace]:
    """The first forecasts have none, for want of past errors. With holes, its ends are dashes."""
    if not len(known := np.flatnonzero(lower.notna())):
        return []
    ends = band(f"{100 * view.run.config['interval']:g}% interval", lower, upper)
    if np.ptp(known) < len(known):
        return ends
    dash = {"symbol": "line-ew-open", "color": "#8fb2dc", "size": 4}
    return [end | {"mode": "markers", "marker": dash, "fill": "none"} for end in ends]


def _best_fit(predicted: Floats, realised: Floats, ends: Floats) -> list[Trace]:
    """The least-squares line through every forecast, drawn or not."""
    across, up = predicted.std(), realised.std()
    if min(across, up) < ROUNDING:
        return []
    slope = (predicted - predicted.mean()) @ realised / len(predicted) / across**2
    fitted = realised.mean() + slope * (ends - predicted.mean())
    name = f"Best fit: slope {ratio(slope)}, correlation {fine_ratio(slope * across / up)}"
    return [line(name, ends, fitted, parts.INK, hoverinfo="skip")]
