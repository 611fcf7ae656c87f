"""What all charts share: colours, layout, kinds of trace, and thinning to fewer points."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from foretest.core.arrays import Floats, Rows

Figure = dict[str, Any]
Trace = dict[str, Any]

INK = "#17212e"
SLATE = "#465261"
GREY = "#8893a1"
RULE = "#e6e9ee"
BLUE = "#1d5fae"
PALE_BLUE = "rgba(29,95,174,0.16)"
ORANGE = "#dd7a1c"
GREEN = "#17805a"
RED = "#c23b32"
PALE_RED = "rgba(194,59,50,0.16)"
PALETTE = (BLUE, ORANGE, "#11948f", "#8655b5", "#c2528b", "#8a7a1e")
LOSS_TO_GAIN = ((0, "#e08a80"), (0.5, "#f7f8fa"), (1, "#62b497"))
GAIN_TO_LOSS = ((0, "#62b497"), (0.5, "#f7f8fa"), (1, "#e08a80"))
WHITE_TO_BLUE = ((0, "#f7f8fa"), (1, "#7fabdd"))
ORANGE_TO_BLUE = ((0, "#eeb072"), (0.5, "#f7f8fa"), (1, "#7fabdd"))

LONGEST_NAME = 20
"""In letters. On a phone, a longer name on an axis is wrapped."""
MOST_WRITTEN_COLUMNS = 24
MOST_WRITTEN_CELLS = 400
"""A heat map with more cells shows its figures only on hover."""

_AXIS = {
    "gridcolor": RULE,
    "linecolor": RULE,
    "zerolinecolor": "#c5ccd6",
    "automargin": True,
    "ticks": "",
    "ticklabelstandoff": 4,
    "title": {"font": {"size": 12}, "standoff": 8},
}
THEME = {
    "layout": {
        "font": {
            "family": "-apple-system, 'Segoe UI', Arial, sans-serif",
            "size": 12,
            "color": "#4a5665",
        },
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "margin": {"l": 8, "r": 12, "t": 12, "b": 8},
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.01,
            "yanchor": "bottom",
            "traceorder": "normal",
        },
        "hoverlabel": {
            "bgcolor": "white",
            "bordercolor": GREY,
            "font": {"color": INK},
            "namelength": -1,
        },
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}


def text(label: object) -> str:
    """Plotly reads tags, and in a notebook TeX, in any text. This makes it read neither."""
    return escape(str(label), quote=False).replace("$", "&#36;")


def figure(
    traces: Iterable[Trace], x: dict[str, Any], y: dict[str, Any], note: str = "", **layout: Any
) -> Figure:
    """The `note` stands with the legend. It says what the chart leaves out, or what it comes to."""
    meta = layout.pop("meta", {}) | ({"note": note} if note else {})
    return {"data": list(traces), "layout": {"xaxis": x, "yaxis": y, "meta": meta, **layout}}


def axis(title: str = "", ticks: str = "", hover: str = "", **more: Any) -> dict[str, Any]:
    """`ticks` and `hover` are d3 number formats."""
    given = {"title": title and {"text": title}, "tickformat": ticks, "hoverformat": hover}
    return {key: value for key, value in given.items() if value} | more


def names_axis(title: str = "", **more: Any) -> dict[str, Any]:
    """An axis on which a name such as 000660 is no number."""
    return axis(title, type="category", showgrid=False, **more)


def count_axis(title: str, count: int, **more: Any) -> dict[str, Any]:
    """An axis of whole numbers, such as folds, with no tick between two of them."""
    return axis(title, showgrid=False, zeroline=False, dtick=1 if count <= 10 else None, **more)


def series(name: str, values: ArrayLike, colour: str, width: float = 1.5, **more: Any) -> Trace:
    """A line that has yet to be given its `x`."""
    style = {"color": colour, "width": width} | (
        {"dash": more.pop("dash")} if "dash" in more else {}
    )
    y = np.asarray(values, dtype=float)
    return {"name": text(name), "y": y, "mode": "lines", "line": style, **more}


def line(name: str, x: ArrayLike, y: ArrayLike, colour: str, **more: Any) -> Trace:
    return series(name, y, colour, x=np.asarray(x), **more)


def dots(name: str, x: ArrayLike, y: ArrayLike, marker: dict[str, Any], **more: Any) -> Trace:
    position = {"x": np.asarray(x), "y": np.asarray(y)}
    return {"name": text(name), **position, "mode": "markers", "marker": marker, **more}


def level(y: float, name: str = "") -> dict[str, Any]:
    """A shape: a dotted line across the chart. With a name, it is in the legend."""
    across = {"xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y}
    named = {"name": text(name), "showlegend": True} if name else {}
    return {"type": "line", **across, **named, "line": {"color": SLATE, "width": 1, "dash": "dot"}}


def whiskers(reach: Floats, colour: str = GREY) -> dict[str, Any]:
    return {"array": reach, "color": colour, "thickness": 1, "width": 0}


def heat_map(
    table: pd.DataFrame,
    number: str,
    colours: Sequence[tuple[float, str]],
    span: tuple[float, float],
    note: str = "",
) -> Figure:
    """`number` is the cells' d3 format. The names of the table's two axes become their titles."""
    cells = table.to_numpy(dtype=float)
    is_written = cells.size <= MOST_WRITTEN_CELLS and len(table.columns) <= MOST_WRITTEN_COLUMNS
    trace = {
        "type": "heatmap",
        "x": [text(name) for name in table.columns],
        "y": [text(name) for name in table.index],
        "z": list(cells),
        "colorscale": colours,
        "zmin": span[0],
        "zmax": span[1],
        "showscale": not is_written,
        "colorbar": {"thickness": 10, "outlinewidth": 0, "tickformat": number},
        "xgap": 1,
        "ygap": 1,
        "hoverongaps": False,
        "hovertemplate": f"%{{y}}, %{{x}}: %{{z:{number}}}<extra></extra>",
    }
    if is_written:
        trace |= {"texttemplate": f"%{{z:{number}}}", "textfont": {"color": INK}}
    x = names_axis(text(table.columns.name or ""))
    y = names_axis(text(table.index.name or ""), autorange="reversed")
    # Rather than shrink its figures out of sight, a narrow page scrolls the map.
    names_width = 30 + 7 * min(LONGEST_NAME, max(len(str(name)) for name in table.index))
    least_width = names_width + 38 * len(table.columns) if is_written else 0
    meta = {"leastWidth": least_width}
    return figure([trace], x, y, note, height=rows_height(len(table)), meta=meta)


def rows_height(rows: int) -> int:
    """Pixels for a chart with a row a name."""
    return min(900, max(min(280, 70 + 40 * rows), 60 + 20 * rows))


def gain_map(
    table: pd.DataFrame,
    number: str,
    par: float = 0,
    least_reach: float = 1e-9,
    colours: Sequence[tuple[float, str]] = LOSS_TO_GAIN,
    note: str = "",
) -> Figure:
    """Green above par and red below, in full colour at the furthest cell."""
    cells = table.to_numpy(dtype=float)
    reach = float(np.abs(cells[np.isfinite(cells)] - par).max(initial=least_reach))
    return heat_map(table, number, colours, (par - reach, par + reach), note)


def with_marks(drawn: Figure, marks: list[list[str]]) -> Figure:
    """A heat map, with a mark after the figure of each cell."""
    (cells,) = drawn["data"]
    templates = {key: each for key, each in cells.items() if key.endswith("template")}
    marked = {key: re.sub(r"(%\{z:.*?})", r"\1%{text}", each) for key, each in templates.items()}
    return drawn | {"data": [cells | marked | {"text": marks}]}


def green_or_red(is_good: NDArray[np.bool_]) -> list[str]:
    return ["#3fa07d" if good else "#d5695f" for good in is_good]


def keep_extremes(points: int, *lines: Floats) -> Rows:
    """At most `points` positions: both ends, and each line's high and low in equal stretches."""
    count = len(lines[0])
    if count <= points:
        return np.arange(count)
    stretch = ceil(count / max(1, (points - 2) // (2 * len(lines))))
    extremes = [_highest(side * values, stretch) for values in lines for side in (1, -1)]
    return np.unique(np.concatenate([[0, count - 1], *extremes]))


def keep_evenly(points: int, count: int) -> Rows:
    """At most `points` positions out of `count`, evenly spread."""
    return np.linspace(0, count - 1, min(points, count)).round().astype(np.intp)


def keep_cloud(points: int, x: Floats, y: Floats) -> Rows:
    """For a scatter: an even sample, which keeps its shape, and its outermost point each way."""
    outermost = [x.argmin(), x.argmax(), y.argmin(), y.argmax()]
    if len(x) <= points:
        return np.arange(len(x))
    return np.union1d(keep_evenly(points - len(outermost), len(x)), outermost)


def _highest(values: Floats, stretch: int) -> Rows:
    starts = np.arange(0, len(values), stretch)
    padded = np.full(len(starts) * stretch, -np.inf)
    np.fmax(values, -np.inf, out=padded[: len(values)])  # NaN is never the highest
    positions: Rows = starts + padded.reshape(-1, stretch).argmax(axis=1)
    return positions
