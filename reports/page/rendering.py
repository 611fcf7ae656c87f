"""How content gets onto a page: templates, which escape all that they print, compact JSON, and
tables and lists of figures, written out and ready for `templates/listings.html`."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.notation import MISSING
from foretest.reports.charts.parts import THEME, Figure
from foretest.reports.formats import DEFINITIONS, column, is_numeric

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **values: Any) -> str:
    return environment().get_template(template).render(values)


def plotly_script() -> str:
    from plotly.offline import get_plotlyjs

    return str(get_plotlyjs())


def asset(name: str) -> str:
    return (files("foretest.reports") / "templates" / name).read_text(encoding="utf-8")


@cache
def environment() -> "Environment":
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    jinja = Environment(
        loader=FunctionLoader(asset),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.globals["asset"] = asset
    return jinja


class Cell(NamedTuple):
    text: str
    verdict: str = ""
    hint: str = ""
    link: str = ""
    choice: str = ""
    """The selector and option that following the link chooses, such as `backtest 3`."""


@dataclass(frozen=True)
class Cells:
    """One column of a table."""

    name: str
    cells: Sequence[Cell]
    numeric: bool = False
    role: str = ""
    """On a phone a `label` has a line to itself, and a `minor` column is left out."""

    @property
    def css_class(self) -> str:
        return self.role if self.numeric else f"text {self.role}".strip()

    @property
    def title(self) -> str:
        return column(self.name).title


@dataclass(frozen=True)
class Table:
    columns: Sequence[Cells]
    footnote: str = ""
    groups: Sequence[tuple[str, int]] = ()
    """Headings above the columns' own, each with the number of columns that it spans."""
    descending_by: str = ""

    @property
    def rows(self) -> Iterable[tuple[tuple[str, Cell], ...]]:
        """Each cell, after its column's CSS class."""
        classed = (zip(repeat(each.css_class), each.cells) for each in self.columns)
        return zip(*classed, strict=True)

    def __html__(self) -> str:
        return _macro("table", self)


class Stat(NamedTuple):
    name: str
    title: str
    text: str
    detail: str = ""


@dataclass(frozen=True)
class Summary:
    """A verdict with its reason, and the figures behind it."""

    stats: Sequence[Stat] = ()
    verdict: str = ""
    reason: str = ""

    def __html__(self) -> str:
        return _macro("summary", self)


def table(frame: pd.DataFrame, most_rows: int, which: str = "first") -> Table | None:
    """Without its empty columns. A `reason` beside a `verdict` becomes the verdict's hint."""
    if frame.empty:
        return None
    shown = frame.iloc[:most_rows]
    hidden = {"reason"} if "verdict" in frame else set()
    names = [name for name in frame.columns[shown.notna().to_numpy().any(0)] if name not in hidden]
    return Table([cells(shown, name) for name in names], cut_note(len(shown), len(frame), which))


def cells(frame: pd.DataFrame, name: str) -> Cells:
    values = frame[name]
    texts = map(column(name).write, values.tolist())
    if not name.endswith("verdict"):
        return Cells(name, [Cell(text) for text in texts], is_numeric(values))
    reasons = frame[name.replace("verdict", "reason")].fillna("")
    verdicts = frame[name].fillna("")
    return Cells(name, [Cell(*parts) for parts in zip(texts, verdicts, reasons, strict=True)])


def cut_note(shown: int, count: int, which: str) -> str:
    cut = f"The {which} {shown:,} of {count:,} rows. The run folder has them all."
    return cut if shown < count else ""


def stats(score: Callable[[str], Any], names: Iterable[str]) -> list[Stat]:
    """Those that are defined."""
    written = (Stat(name, column(name).title, column(name).write(score(name))) for name in names)
    return [stat for stat in written if stat.text != MISSING]


def _macro(name: str, content: Table | Summary) -> str:
    return str(getattr(environment().get_template("listings.html").module, name)(content))


class Pack:
    """A list of JSON values that holds each only once. `{"$": n}` stands for the nth."""

    def __init__(self) -> None:
        self._positions: dict[str, int] = {}
        self._encode = json.JSONEncoder(
            separators=(",", ":"), allow_nan=False, default=self._add_array
        ).encode

    def add(self, value: Any) -> dict[str, int]:
        return {"$": self._positions.setdefault(self._encode(value), len(self._positions))}

    def add_content(self, content: Figure | Table | Summary) -> dict[str, int]:
        if isinstance(content, dict):
            return self.add({"data": content["data"], "layout": self.add(content["layout"])})
        return self.add(content.__html__())

    def add_page(self, panels: dict[str, Any]) -> None:
        """The last value: each panel's selectors, and its content for each choice among them."""
        self.add({"panels": panels, "theme": THEME, "definitions": DEFINITIONS, "missing": MISSING})

    def as_script(self) -> str:
        """The list, without the two sequences that could end a `<script>` element or extend it."""
        return "[" + ",".join(self._positions).replace("</", r"<\/").replace("<!", r"\u003c!") + "]"

    def _add_array(self, array: NDArray[Any]) -> dict[str, int]:
        if array.dtype.kind == "M":
            return self.add(_times(array))
        with np.errstate(over="ignore"):
            return self.add({"floats": _base64(array.astype("<f4"))})


def _times(times: NDArray[np.datetime64]) -> dict[str, Any]:
    """As counts of their longest common tick, so that a day takes two bytes."""
    milliseconds = times.astype("datetime64[ms]").astype(np.int64)
    start = int(milliseconds.min()) if len(times) else 0
    tick = int(np.gcd.reduce(milliseconds - start)) or 1
    counts = (milliseconds - start) // tick
    size = np.min_scalar_type(counts.max(initial=0)).itemsize
    return {
        "ticks": _base64(counts.astype(f"<u{size}")),
        "size": size,
        "start": start,
        "tick": tick,
    }


def _base64(array: NDArray[Any]) -> str:
    return b64encode(array.tobytes()).decode()
