"""A feature that is a user's Python function: calling it, and checking it for look-ahead."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from foretest.core.arrays import Flags, Floats
from foretest.core.errors import ConfigError, LookAheadError
from foretest.core.market.calendar import format_bar, format_time
from foretest.core.market.panel import Panel
from foretest.core.process import refusing_to_exit
from foretest.features.layout import Layout
from foretest.plugins.user_code import UserCode, user_traceback

RANDOM_CUTS = 3
TOLERANCE = 1e-6
"""Of the values' usual spread, so that a leak cannot hide by being small. Rounding stays below."""
_SAMPLE = 100_000
"""So many values are enough to find that spread."""


class FeatureError(ConfigError):
    """A fault in one feature."""

    def __init__(self, feature: str, problem: str) -> None:
        super().__init__(feature, problem)
        self.feature, self.problem = feature, problem

    def __str__(self) -> str:
        return f'feature "{self.feature}": {self.problem}'


@dataclass(frozen=True)
class PythonFeature:
    name: str
    function: Callable[[Panel], Any]
    user_code: UserCode | None = None

    def series(self, layout: Layout) -> Floats:
        """Checked at a few cuts."""
        full = self._table(layout)
        self._compare(layout, full, _telling_rows(layout, full))
        return full[layout.has_bar]

    def check(self, layout: Layout, cuts: Iterable[pd.Timestamp]) -> None:
        rows = {layout.panel.calendar.searchsorted(cut, "right") - 1 for cut in cuts}
        self._compare(layout, self._table(layout), sorted(rows - {-1}))

    def _compare(self, layout: Layout, full: Floats, rows: list[int]) -> None:
        panel, tolerance = layout.panel, TOLERANCE * _spread(full)
        for shown, compared, consequence in _cuts(layout, rows):
            when = f" on the bars up to {format_bar(shown.calendar, -1)}, in the look-ahead check"
            again = self._table(Layout(shown), when)
            same = np.isclose(full[:, : again.shape[1]], again, 1e-12, tolerance, equal_nan=True)
            if (differs := ~same & compared[:, None]).any():
                row = differs.any(axis=0).argmax()
                symbol = panel.symbols[differs[:, row].argmax()]
                raise LookAheadError(
                    f'look-ahead: the feature "{self.name}" of {symbol} at '
                    f"{format_bar(panel.calendar, row)} changes when {consequence}"
                )

    def _table(self, layout: Layout, when: str = "") -> Floats:
        """NaN where a symbol has no bar."""
        shown = layout.panel.private_copy()
        try:
            with refusing_to_exit():
                answer = self.function(shown)
        except (Exception, SystemExit) as error:
            problem = f"the function failed{when}.\n{user_traceback(error)}"
            raise FeatureError(self.name, problem) from None
        if fault := _fault_in(answer, layout.panel):
            raise FeatureError(
                self.name,
                f"the function returned {fault}{when}. It must return a DataFrame of numbers with "
                'the same rows and columns as panel["close"].',
            )
        values = answer[layout.panel.symbols].to_numpy(float, na_value=np.nan).T
        return np.where(layout.has_bar & np.isfinite(values), values, np.nan)


def _cuts(layout: Layout, rows: list[int]) -> Iterator[tuple[Panel, Flags, str]]:
    """What to show the function, the symbols whose values must stay, and what it means if not."""
    panel = layout.panel
    for time in panel.calendar[rows]:
        yield (
            panel.until(time),
            np.ones(len(panel.symbols), bool),
            f"the bars after {format_time(time, panel.calendar)} are removed. Each row may use "
            "only itself and earlier rows; look for a negative shift, a centred window, a backward "
            "fill, a statistic over all rows or random numbers without a seed.",
        )
    for known, closing, later in layout.early_closes(rows):
        yield (
            known,
            closing,
            f"that day's bars are removed from the markets that may close later, such as "
            f"{later}'s. Shift other markets by a row, or compare symbols in a formula, with rank, "
            "zscore or demean.",
        )


def _fault_in(answer: object, panel: Panel) -> str:
    if not isinstance(answer, pd.DataFrame):
        return "None" if answer is None else f"a {type(answer).__name__}"
    if answer.shape != (shape := (len(panel.calendar), len(panel.symbols))):
        return "{:,} rows by {:,} columns instead of {:,} by {:,}".format(*answer.shape, *shape)
    if not answer.index.equals(panel.calendar):
        return "rows with other times"
    if set(answer.columns) != set(panel.symbols):
        return "columns that are not the symbols"
    others = [dtype for dtype in answer.dtypes if dtype.kind not in "biuf"]
    return f"values of the type {others[0]}" if others else ""


def _spread(table: Floats) -> float:
    """The median distance from the median."""
    values = table[~np.isnan(table)]
    values = values[:: len(values) // _SAMPLE + 1]
    return float(np.median(np.abs(values - np.median(values)))) if len(values) else 0.0


def _telling_rows(layout: Layout, full: Floats) -> list[int]:
    """A leak shows best at extreme values, before great moves, and at holes in the data."""
    panel, rng = layout.panel, np.random.default_rng(0)
    close = layout.table(panel.column("close"))
    moves = np.abs(np.diff(np.log(close)))
    has_value = np.flatnonzero(~np.isnan(full).all(axis=0))
    rows = [*has_value[:1], *rng.permutation(has_value)[:RANDOM_CUTS]]
    for table in (full, -full, moves):
        if table.size:
            rows.append(np.nan_to_num(np.fmax.reduce(table), nan=-np.inf).argmax())
    for name in panel.columns:
        rows += _before_a_value(np.isnan(layout.table(panel.column(name))))[-1:]
    return sorted(set(rows))


def _before_a_value(missing: Flags) -> list[int]:
    """The rows that a backward fill would change."""
    return list(np.flatnonzero((missing[:, :-1] & ~missing[:, 1:]).any(axis=0)))
