"""Months and years, of which a test may cover the first and the last only in part."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Period(NamedTuple):
    unit: str
    """NumPy's name for it."""
    in_a_year: int
    least_share: float
    """Of the usual number of bars, to be whole. Holidays take some, and February is short."""


MONTH, YEAR = Period("M", 12, 0.85), Period("Y", 1, 0.95)


def stubs(
    times: NDArray[np.datetime64], period: Period, bars_per_year: float
) -> NDArray[np.datetime64]:
    """The first and the last period of the returns at these times, if they lack some bars."""
    periods = times.astype(f"datetime64[{period.unit}]")
    ends = np.unique(periods[[0, -1]])
    bars = np.array([np.count_nonzero(periods == end) for end in ends])
    return np.asarray(ends[bars < period.least_share * bars_per_year / period.in_a_year])
