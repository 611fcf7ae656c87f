"""How content gets onto a page: templates, which escape all that they print, compact JSON, and
tables and lists of figures, written out and ready for `templates/listings.html`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from foretest.core.notation import MISSING
from foretest.reports.formats import column, is_numeric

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
