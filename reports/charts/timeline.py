"""Charts over time. All the lines of one have the same bars, so a tooltip is about one bar."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from foretest.core.arrays import Floats, as_slice
from foretest.reports.charts import parts
from foretest.reports.charts.parts import Figure, Trace, axis, series
from foretest.reports.view import View


def over_time(
    view: View,
    times: ArrayLike,
    traces: Sequence[Trace],
    y: dict[str, Any],
    note: str = "",
    guides: Sequence[Floats] = (),
    seen_until: date | None = None,
    **layout: Any,
) -> Figure:
    """Each trace has a value for each of the times. All are thinned alike, to the bars at which one
    of the `guides` is highest or lowest. By default, every trace is a guide. The bars that a
    pretrained model may have seen are shaded."""
    times = np.asarray(times)
    kept = parts.keep_extremes(view.points, *(guides or [trace["y"] for trace in traces]))
    x = times[as_slice(kept)]
    thinned = [trace | {"x": x, "y": trace["y"][as_slice(kept)]} for trace in traces]
    if len(x) == 1:
        thinned = [trace | {"mode": "markers"} for trace in thinned]
    if seen_until and len(seen := times[view.index.seen.covers(times, seen_until)]):
        layout["shapes"] = [*layout.get("shapes", ()), _shade(seen[0], seen[-1])]
    note = f"{note} {thinning_note(len(kept), len(times))}".strip()
    return zoomable(view, thinned, y, note, hovermode="x unified", **layout)


def zoomable(
    view: View, traces: Sequence[Trace], y: dict[str, Any], note: str, **layout: Any
) -> Figure:
    """Each trace must be in order of time. The page then fits the y axis to the dates in view."""
    meta = {"isOverTime": True}
    return parts.figure(traces, time_axis(view), y, note, meta=meta, showlegend=True, **layout)


def time_axis(view: View) -> dict[str, Any]:
    written, zone = view.index.clock
    return axis(
        zone and f"Time, {zone}", "", f"{written} {zone}".strip(), type="date", showgrid=False
    )


def thinning_note(shown: int, count: int) -> str:
    return f"Thinned to {shown:,} of {count:,} bars, keeping highs and lows." * (shown < count)


def band(name: str, low: ArrayLike, high: ArrayLike) -> list[Trace]:
    shade: Trace = {"width": 0, "legendgroup": name, "fillcolor": parts.PALE_BLUE}
    return [
        series(name, low, parts.PALE_BLUE, showlegend=False, **shade),
        series(name, high, parts.PALE_BLUE, fill="tonexty", **shade),
    ]


def _shade(first: np.datetime64, last: np.datetime64) -> dict[str, Any]:
    corners = {"x0": str(first), "x1": str(last), "yref": "paper", "y0": 0, "y1": 1}
    style = {"fillcolor": "rgba(221,122,28,0.14)", "line": {"width": 0}, "layer": "below"}
    named = {"name": "A pretrained model may have seen these bars", "showlegend": True}
    return {"type": "rect", **corners, **style, **named}
