"""Whether two trials are one. Their results decide it, not their labels.

Settings could not: the same ones give other forecasts once a file or a notebook's class has
changed. So a trial keeps the running total of its results at a few marks, counted in bars from the
start of the test. Later bars change no earlier result, so it is known again on longer data.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import dist, hypot, isclose, log2, sqrt

import numpy as np
import pandas as pd
from pydantic import BaseModel, model_validator

from foretest.core.arrays import Floats
from foretest.core.kinds import KINDS

MARKS = 8
"""In each doubling of the bars, so that one is 9% later than the last."""
NEAR = 0.5
"""The distance between two trials' results, over their spread, that revised prices can explain."""
CHUNK = 2**20
RUIN = 1e-9


class Finding(BaseModel):
    label: str
    p_value: float
    """Corrected for the other trials of its run."""


class Trials(BaseModel):
    """A run's forecasters, or its backtests."""

    marks: list[int]
    """The last is the end of the test."""
    totals: dict[str, list[float]]
    """By label, at each mark."""
    finding: Finding | None
    """The strongest `better`, or `edge`, among them."""
    recorded: list[str] = []
    """Of a forward test: a name for each in every stretch, which is the same on every day."""

    @model_validator(mode="after")
    def _is_whole(self) -> "Trials":
        if not self.marks or any(len(each) != len(self.marks) for each in self.totals.values()):
            raise ValueError("the totals do not fit the marks")
        return self


def marks_of(bars: int) -> list[int]:
    """Those in the second half of a test of so many bars, and its end."""
    last = int(MARKS * log2(max(bars, 1)))
    grid = {int(2 ** (step / MARKS)) for step in range(max(last - MARKS + 1, 0), last + 1)}
    return [*sorted(mark for mark in grid if mark < bars), bars]


def equity_totals(equity: Floats, marks: list[int]) -> list[float]:
    return _listed(np.log(np.maximum(equity[marks] / equity[0], RUIN)))


def forecast_totals(forecasts: pd.DataFrame, times: pd.DatetimeIndex) -> dict[str, list[float]]:
    """For each forecaster, the sum of its forecasts up to each of these times.

    Each is weighted by its bar's own move, since ranks alone always have the same sum.
    """
    sums: dict[str, Floats] = defaultdict(lambda: np.zeros(len(times) + 1))
    for start in range(0, len(forecasts), CHUNK):
        rows = forecasts.iloc[start : start + CHUNK + 1]
        time, close = rows["time"].to_numpy(), rows["close"].to_numpy()
        with np.errstate(all="ignore"):
            moves = np.where(time[1:] > time[:-1], np.log(close[1:] / close[:-1]), 0.0)
            weighted = np.zeros(len(moves))
            for kind in KINDS:
                if not np.isnan(column := rows[kind.column].to_numpy(float)[1:]).all():
                    own = moves * kind.from_column(column, close[1:])
                    weighted += np.where(np.isfinite(own), own, 0.0)
        codes, labels = rows["forecaster"].iloc[1:].factorize()
        cells = codes * (len(times) + 1) + times.to_numpy().searchsorted(time[1:])
        pieces = np.bincount(cells, weighted, len(labels) * (len(times) + 1))
        for label, added in zip(labels, pieces.reshape(-1, len(times) + 1), strict=True):
            sums[label] += added
    return {label: _listed(own[:-1].cumsum()) for label, own in sums.items()}


def _listed(totals: Floats) -> list[float]:
    return [float(f"{total:.10g}") for total in np.nan_to_num(totals, posinf=0, neginf=0)]


@dataclass(frozen=True)
class _Trial:
    recipe: tuple[str, str]
    """The hash of its study's settings, code and symbols, and its label."""
    prices: str
    totals: dict[int, float]

    def keys(self) -> Iterator[Hashable]:
        """It shares one with any repeat whose test is about as long."""
        for mark in list(self.totals)[-3:]:
            yield mark, f"{self.totals[mark]:.4e}"
            yield mark, self.recipe

    def equals(self, other: "_Trial") -> bool:
        pairs = ((self.totals[mark], other.totals[mark]) for mark in self._shared(other))
        return all(isclose(*pair, rel_tol=1e-7) for pair in pairs)

    def revises(self, other: "_Trial") -> bool:
        """Whether it is the same study, on prices that have been adjusted or corrected since."""
        if self.recipe != other.recipe or self.prices == other.prices:
            return False
        ours, theirs = (each._pieces(self._shared(other)) for each in (self, other))
        return dist(ours, theirs) <= NEAR * hypot(*ours)

    def _shared(self, other: "_Trial") -> list[int]:
        return [mark for mark in self.totals if mark in other.totals]

    def _pieces(self, marks: list[int]) -> list[float]:
        """The results between the marks, less their trend, which any two good trials share."""
        trend = self.totals[marks[-1]] / max(marks[-1], 1)
        points = [(0, 0.0), *((mark, self.totals[mark] - trend * mark) for mark in marks)]
        return [(b - a) / sqrt(max(to - at, 1)) for (at, a), (to, b) in pairwise(points)]


class Register:
    """Numbers trials, so that a repeat has the number of its first time."""

    def __init__(self) -> None:
        self._known: list[tuple[_Trial, int]] = []
        self._by_key: dict[Hashable, list[int]] = defaultdict(list)

    def numbers(self, trials: Trials, study: str, prices: str) -> set[int]:
        """`study` and `prices` are the hashes of their run's settings and of its bars."""
        return {
            self._number(_Trial((study, label), prices, dict(zip(trials.marks, each, strict=True))))
            for label, each in trials.totals.items()
        }

    def _number(self, trial: _Trial) -> int:
        keys = list(trial.keys())
        alike = sorted({each for key in keys for each in self._by_key[key]})
        known = [self._known[at] for at in alike]
        for other, number in known:
            if trial.equals(other):
                return number
        number = next((each for other, each in known if trial.revises(other)), len(self._known))
        for key in keys:
            self._by_key[key].append(len(self._known))
        self._known.append((trial, number))
        return number
