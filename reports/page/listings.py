"""Tables and lists of figures.

A table goes to the page as its true values, which `templates/tables.js` sorts and exports. One
that is too long keeps the rows that come first in any order, so that every sort stays true.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core import notation as write
from foretest.core.arrays import Floats, Rows
from foretest.core.backtest import Text
from foretest.core.notation import MISSING
from foretest.reports.formats import column, time_unit
from foretest.reports.page.rendering import render_macro

BROWSER_STYLES: Mapping[Callable[[Any], str], str] = {
    write.whole: "whole",
    write.ratio: "ratio",
    write.amount: "amount",
    write.quantity: "quantity",
    write.fine_percent: "finePercent",
}
"""Those of the long tables. `cells.js` writes them too, so that only the values need travel."""
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")


@dataclass(frozen=True)
class Cells:
    """One column of a table. Each of its lists is empty, or has an item a row."""

    name: str
    values: NDArray[Any] | Text
    """Numbers, times, or text whose labels are in order."""
    written: Sequence[str] = ()
    """In place of the values in the column's own style."""
    reasons: Sequence[str] = ()
    """Those of a column of verdicts."""
    links: Sequence[str] = ()
    role: str = ""
    """Its CSS class."""
    spare: int = 0
    """Where the table is too wide, the columns with the highest go first. 0 always stays."""

    @classmethod
    def of(cls, name: str, values: Any) -> "Cells":
        if isinstance(values, Text):
            return cls(name, _in_order(values))
        array = np.asarray(values)
        if array.dtype.kind == "O" and pd.api.types.infer_dtype(array) in ("integer", "floating"):
            array = pd.to_numeric(pd.Series(array)).to_numpy(float, na_value=np.nan)
        if array.dtype.kind in "fiuM":
            return cls(name, array)
        codes, labels = pd.factorize(array)
        return cls(name, _in_order(Text(codes, list(map(write.plain, labels.tolist())))))

    @property
    def title(self) -> str:
        return column(self.name).title

    @property
    def is_text(self) -> bool:
        return isinstance(self.values, Text)

    @cached_property
    def keys(self) -> Floats:
        """What it sorts by, with NaN for what is undefined. A time is in milliseconds."""
        if isinstance(values := self.values, Text):
            return np.where(values.codes < 0, np.nan, values.codes)
        if values.dtype.kind == "M":
            return np.where(np.isnat(values), np.nan, values.astype("M8[ms]").astype(np.int64))
        return np.where(np.isfinite(values), values, np.nan)

    def texts(self) -> Sequence[str]:
        values = self.values.decoded() if isinstance(self.values, Text) else pd.Series(self.values)
        return self.written or list(map(column(self.name).write, values.tolist()))

    def take(self, rows: Rows) -> "Cells":
        def taken(items: Sequence[str]) -> list[str]:
            return [items[row] for row in rows] if items else []

        return replace(
            self,
            values=take(self.values, rows),
            written=taken(self.written),
            reasons=taken(self.reasons),
            links=taken(self.links),
        )

    def packed(self) -> dict[str, Any]:
        style, more = column(self.name).style, {}
        if isinstance(self.values, Text):
            labels = self.values.labels
            more = {"labels": labels, "words": style is write.words}
        elif self.values.dtype.kind == "M":
            more = {"unit": time_unit(self.values)}
        elif style in BROWSER_STYLES and not self.written:
            more = {"style": BROWSER_STYLES[style]}
        else:
            more = {"texts": self.texts()}
        own = {name: getattr(self, name) for name in ("title", "reasons", "links", "role", "spare")}
        given = {name: value for name, value in own.items() if value}
        return {"name": self.name, "keys": Exact(self.keys), **given, **more}


@dataclass(frozen=True)
class Exact:
    """Numbers that must reach the page unrounded, unlike those of a chart."""

    values: Floats


class Reach(NamedTuple):
    """How far a table, or one symbol's part of it, is held."""

    rows: int
    """Those that the run has."""
    depth: int
    """So many of the first are held, in the table's own order and sorted by any column."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[Cells]
    reach: Reach
    reach_by_symbol: Mapping[str, Reach] | None = None
    """Given if it follows the chosen symbol. Only a shortened table has any entries."""
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Headings above the columns' own, each with the names of its columns."""
    descending_by: str = ""
    """The column whose order is the table's own, if any."""
    grids: Sequence[int] = ()
    """Rows with the same number fold into the first of them."""
    pinned: Sequence[int] = ()
    """The rows that show however far down they stand."""

    def shortened(self, room: int, keep: Sequence[int] = (), symbols: Sequence[str] = ()) -> Self:
        """To about `room` rows and those to `keep`. These `symbols` share as many again."""
        if self.reach.rows <= room:
            return self
        keys = [each.keys for each in self.columns]
        kept, depth = _leading_rows(keys, room)
        parts, by_symbol = [kept, np.array([*keep, *self.pinned], np.intp)], {}
        for symbol, own in self._rows_by_symbol(symbols).items():
            kept, own_depth = self._symbols_share(own, room // len(symbols))
            parts.append(own[kept])
            by_symbol[symbol] = Reach(len(own), own_depth)
        rows = np.unique(np.concatenate(parts))
        return replace(
            self,
            columns=[each.take(rows) for each in self.columns],
            reach=Reach(self.reach.rows, depth),
            reach_by_symbol=by_symbol if symbols else None,
            grids=[self.grids[row] for row in rows] if self.grids else (),
            pinned=rows.searchsorted(self.pinned).tolist(),
        )

    def packed(self) -> dict[str, Any]:
        by_symbol = self.reach_by_symbol
        return {
            "columns": [each.packed() for each in self.columns],
            "reach": self.reach,
            "reachBySymbol": None if by_symbol is None else list(by_symbol.items()),
            "groups": self.groups,
            "descendingBy": self.descending_by,
            "grids": self.grids,
            "pinned": self.pinned,
        }

    def __html__(self) -> str:
        """For where no script runs."""
        texts = [each.texts() for each in self.columns]
        return render_macro("table", self, list(zip(*texts, strict=True)))

    def _symbols_share(self, own: Rows, room: int) -> tuple[Rows, int]:
        """With too little room for the top of every order, it keeps the extremes of P&L."""
        if len(own) <= room or room > 2 * len(self.columns):
            return _leading_rows([each.keys[own] for each in self.columns], room)
        pnl = [each.keys[own] for each in self.columns if each.name == "pnl"]
        return _leading_rows(pnl or [own.astype(float)], room)[0], 0

    def _rows_by_symbol(self, symbols: Sequence[str]) -> dict[str, Rows]:
        if not symbols:
            return {}
        codes, labels = next(each.values for each in self.columns if each.name == "symbol")
        wanted = set(symbols)
        return {
            label: np.flatnonzero(codes == code)
            for code, label in enumerate(labels)
            if label in wanted
        }


def table(rows: Any, written: pd.DataFrame | None = None) -> Table | None:
    """Of a frame or a mapping of columns, less the empty ones. A verdict takes in its reason.

    `written` has the texts of those columns whose style differs from row to row.
    """
    reasons = {name: name.replace("verdict", "reason") for name in rows if name.endswith("verdict")}
    columns = []
    for name in (name for name in rows if name not in reasons.values()):
        cells = Cells.of(name, rows[name])
        if name in reasons:
            given = pd.Series(rows[reasons[name]], dtype=object)
            cells = replace(cells, reasons=given.fillna("").tolist())
        if written is not None and name in written and not cells.is_text:
            cells = replace(cells, written=written[name].fillna(MISSING).astype(str).tolist())
        if not np.isnan(cells.keys).all():
            columns.append(cells)
    return Table(columns, Reach(len(columns[0].keys), len(columns[0].keys))) if columns else None


def take(values: NDArray[Any] | Text, rows: Rows) -> NDArray[Any] | Text:
    return Text(values.codes[rows], values.labels) if isinstance(values, Text) else values[rows]


def _leading_rows(keys: Sequence[Floats], room: int) -> tuple[Rows, int]:
    """At most `room` rows that hold the first `depth` of every order, and that depth."""
    if (count := len(keys[0])) <= room:
        return np.arange(count), count
    most = room // 2
    firsts = [_lowest(signed, most) for key in keys for signed in (key, -key)]
    by_place = np.column_stack([np.arange(most), *firsts])
    # Read place by place, this is where each further row first comes up.
    arrivals = np.sort(np.unique(by_place, return_index=True)[1])
    depth = int(arrivals[room] // by_place.shape[1]) if len(arrivals) > room else most
    return np.unique(by_place[:depth]), depth


def _lowest(key: Floats, count: int) -> Rows:
    """In order, with NaN last."""
    rows = np.argpartition(key, count)[:count]
    return rows[np.argsort(key[rows])]


def _in_order(text: Text) -> Text:
    """With only the labels that it uses, sorted. An empty label is no label."""
    used = np.flatnonzero(np.bincount(text.codes[text.codes >= 0]))
    labels = sorted({text.labels[code] for code in used.tolist()} - {""}, key=_natural)
    places = {label: place for place, label in enumerate(labels)}
    codes = np.array([*(places.get(label, -1) for label in text.labels), -1], np.int32)
    return Text(codes[text.codes], labels)


@lru_cache(maxsize=10_000)
def _natural(label: str) -> tuple[list[str | float], str]:
    """`window=5` comes before `window=10`."""
    parts = _NUMBER.split(label.casefold())
    return [float(part) if at % 2 else part for at, part in enumerate(parts)], label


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
    caveat: str = ""

    def __html__(self) -> str:
        return render_macro("summary", self)


def stats(score: Callable[[str], Any], names: Iterable[str]) -> list[Stat]:
    """Those that are defined."""
    written = (Stat(name, column(name).title, column(name).write(score(name))) for name in names)
    return [stat for stat in written if stat.text != MISSING]
