"""The page's data as compact JSON, which `templates/pack.js` reads."""

import json
from base64 import b64encode
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretest.core.notation import MISSING
from foretest.reports.charts.parts import THEME, Figure
from foretest.reports.export import FORMULA_STARTS
from foretest.reports.formats import DEFINITIONS
from foretest.reports.page.listings import Exact, Summary, Table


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
        if isinstance(content, Table):
            return self.add({"table": content.packed()})
        return self.add(content.__html__())

    def add_page(self, panels: dict[str, Any], **more: Any) -> None:
        """The last value: each panel's selectors, and its content for each choice among them."""
        words = {"definitions": DEFINITIONS, "missing": MISSING, "formulaStarts": FORMULA_STARTS}
        self.add({"panels": panels, "theme": THEME, **words, **more})

    def as_script(self) -> str:
        """The list, without the two sequences that could end a `<script>` element or extend it."""
        return "[" + ",".join(self._positions).replace("</", r"<\/").replace("<!", r"\u003c!") + "]"

    def _add_array(self, array: NDArray[Any] | Exact) -> dict[str, int]:
        if isinstance(array, Exact):
            return self.add(_exact(array.values))
        if array.dtype.kind == "M":
            return self.add(_times(array))
        with np.errstate(over="ignore"):
            return self.add({"floats": _base64(array.astype("<f4"))})


def _exact(values: NDArray[Any]) -> dict[str, Any]:
    """In the fewest bytes that lose nothing."""
    with np.errstate(over="ignore", invalid="ignore"):
        forms = (values.astype(kind) for kind in ("<i1", "<i2", "<f4", "<f8"))
        form = next(each for each in forms if np.array_equal(each, values, equal_nan=True))
    return {"exact": _base64(form), "size": form.itemsize}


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
