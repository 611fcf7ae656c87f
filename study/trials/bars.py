"""Whether two runs tested the same bars. Prices decide it, not names or hashes.

A file may be renamed, cut, extended, resampled to weeks or adjusted for a dividend, and its luck
stays the same. So a run keeps a sketch of each symbol: its log returns between the points of a
grid that all runs share.
"""

from datetime import datetime
from math import ceil, floor, log2

import numpy as np
import pandas as pd
from pydantic import BaseModel, PositiveFloat, model_validator

from foretest.core.arrays import Floats
from foretest.core.market.panel import Panel

MONDAY = pd.Timestamp("1970-01-05")
DAY = pd.Timedelta(days=1)
MOST_POINTS = 256
FEWEST_POINTS = 6
"""Fewer returns than this may agree by chance."""
LEAST_OVERLAP = 0.1
"""Of the shorter test. A holdout may well begin a few bars before another test ends."""
NEAR = 0.2
"""The distance between two series of returns, over their size, that dividends can explain."""
BLOCK = 64


class BarsSketch(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    symbols: tuple[str, ...]
    start: datetime
    end: datetime
    step: PositiveFloat
    """Of the grid, in days."""
    first: int
    """The point of the grid at which the first return begins."""
    returns: bytes
    """Little-endian float16, symbol after symbol, and NaN where one has no bars."""

    @classmethod
    def of(cls, panel: Panel, tested: pd.DatetimeIndex) -> "BarsSketch":
        start, end = ((time - MONDAY) / DAY for time in tested[[0, -1]])
        bar = tested.diff().median() / DAY if len(tested) > 1 else 1.0
        step = _grid_step(max((end - start) / MOST_POINTS, bar))
        first = ceil(start / step)
        points = np.arange(first, max(floor(end / step), first) + 1)
        grid = (MONDAY + pd.to_timedelta(points * step, "D")).as_unit("us").to_numpy()
        logs = np.full((len(panel.symbols), len(grid)), np.nan)
        for row, symbol in zip(logs, panel.symbols, strict=True):
            before = panel.times(symbol).to_numpy().searchsorted(grid)
            is_listed = (before > 0) & (before < panel.size(symbol))
            row[is_listed] = np.log(panel.values(symbol, "close")[before[is_listed] - 1])
        return cls(
            symbols=tuple(panel.symbols),
            start=tested[0],
            end=tested[-1],
            step=step,
            first=first,
            returns=np.diff(logs).astype("<f2").tobytes(),
        )

    @model_validator(mode="after")
    def _is_whole(self) -> "BarsSketch":
        if not self.symbols or len(self.returns) % (2 * len(self.symbols)):
            raise ValueError("the returns do not fit the symbols")
        return self

    def shares_bars_with(self, other: "BarsSketch") -> bool:
        """Whether some symbol of each has the same prices, over a fair part of either test."""
        if self == other:
            return True
        overlap = min(self.end, other.end) - max(self.start, other.start)
        if overlap <= LEAST_OVERLAP * min(self.end - self.start, other.end - other.start):
            return False
        step = max(self.step, other.step)
        ours, theirs = self._points(step), other._points(step)
        shared = range(max(ours.start, theirs.start), min(ours.stop, theirs.stop))
        if len(shared) < FEWEST_POINTS:  # one test is a mere moment of the other
            return not set(self.symbols).isdisjoint(other.symbols)
        first, second = (each._returns_from(shared, step) for each in (self, other))
        return any(_any_near(first[at : at + BLOCK], second) for at in range(0, len(first), BLOCK))

    def _points(self, step: float) -> range:
        """Those of a coarser grid at which a whole return begins."""
        count = len(self.returns) // 2 // len(self.symbols)
        steps = round(step / self.step)
        return range(-(-self.first // steps), (self.first + count) // steps)

    def _returns_from(self, points: range, step: float) -> Floats:
        steps = round(step / self.step)
        own = np.frombuffer(self.returns, "<f2").reshape(len(self.symbols), -1)
        part = own[:, points.start * steps - self.first : points.stop * steps - self.first]
        return np.asarray(part.reshape(len(own), -1, steps).sum(axis=2, dtype=float))


def _grid_step(least: float) -> float:
    """Doubled weeks or halved days, so that a coarser grid is a part of every finer one."""
    return 7 * 2.0 ** max(ceil(log2(least / 7)), 0) if least > 1 else 2.0 ** ceil(log2(least))


def _any_near(first: Floats, second: Floats) -> bool:
    """Each pair of rows is compared where both are known."""
    has_first, has_second = (np.isfinite(each).astype(float) for each in (first, second))
    first, second = (np.where(np.isfinite(each), each, 0.0) for each in (first, second))
    squares = first**2 @ has_second.T + has_first @ (second**2).T
    is_near = squares - 2 * first @ second.T < NEAR**2 * squares / 2
    return bool((is_near & (has_first @ has_second.T >= FEWEST_POINTS)).any())
