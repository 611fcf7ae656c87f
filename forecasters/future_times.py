"""When the bars after an origin will fall, judged from the bars up to it."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.forecast import Positions

Times = NDArray[np.datetime64]
Ticks = NDArray[np.int64]

WEEK = 7 * 24 * 3600 * 10**6
WEEKS_CONSULTED = 5


def future_times(times: pd.DatetimeIndex, origins: Positions, horizon: int) -> Times:
    """The projected time of each step from each origin, of shape (origins, horizon).

    A bar is followed by the gap that usually followed that moment of the week in recent weeks.
    This skips nights and weekends on any calendar, and never reads a real later date, which
    would give away a closure.
    """
    ticks = times.as_unit("us").asi8
    gaps = _GapHistory(ticks)
    projected = [ticks[origins]]
    for _ in range(horizon):
        projected.append(projected[-1] + gaps.usual_after(projected[-1], origins))
    return np.column_stack(projected[1:]).astype("datetime64[us]")


class _GapHistory:
    """The gap after each bar, ordered by the bar's moment of the week and then by its row."""

    def __init__(self, ticks: Ticks) -> None:
        self.bars = len(ticks)
        self.gaps = np.diff(ticks)
        self.moments, moment = np.unique(ticks[:-1] % WEEK, return_inverse=True)
        self.keys = np.sort(moment * self.bars + np.arange(self.bars - 1))

    def usual_after(self, ticks: Ticks, origins: Positions) -> Ticks:
        """The lower median of the last gaps known at each origin; holidays only lengthen gaps."""
        moment = np.searchsorted(self.moments, ticks % WEEK).clip(max=len(self.moments) - 1)
        first = np.searchsorted(self.keys, moment * self.bars)
        end = np.searchsorted(self.keys, moment * self.bars + origins)
        count = np.minimum(end - first, WEEKS_CONSULTED) * (self.moments[moment] == ticks % WEEK)

        back = np.arange(WEEKS_CONSULTED)
        rows = self.keys[(end[:, None] - 1 - back).clip(min=0)] % self.bars
        recent = np.where(back < count[:, None], self.gaps[rows], np.iinfo(np.int64).max)
        median = np.sort(recent)[np.arange(len(ticks)), (count - 1) // 2]
        return np.where(count > 0, median, self.gaps[origins - 1])
