"""One symbol's rows from one table: understood, but not yet checked."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from foretest.core.forecast import Floats
from foretest.core.tables.table import Mask, Origin
from foretest.core.tables.zones import Offsets, Times


@dataclass(frozen=True)
class Quotes:
    symbol: str
    origin: Origin
    lines: NDArray[np.int32]
    times: Times
    offsets: Offsets | None
    """How far the exchange's clock is ahead of UTC, if that is known."""
    columns: dict[str, Floats]
    """`close`, whichever other roles the table fills, and its extra columns."""
    named: bool = False
    """Whether the user said whose these are."""

    def take(self, rows: Mask | NDArray[np.intp]) -> Self:
        if rows.dtype == bool:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        return replace(
            self,
            lines=self.lines[rows],
            times=self.times[rows],
            offsets=None if self.offsets is None else self.offsets[rows],
            columns={name: values[rows] for name, values in self.columns.items()},
        )

    def place(self, row: int | np.intp) -> str:
        return self.origin.place(self.lines[row])
