"""Scaled windows of inputs, and their labels. A window is only gathered when it is asked for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Floats, Rows, as_slice
from foretest.forecasters.targets import OUTLIER

Singles = NDArray[np.float32]

ROUNDING = 1e-12
"""A spread this small beside the values themselves is rounding error, not variation."""
FAR_OUTSIDE = 1e6

Selection = slice | Rows | NDArray[np.bool_]
EVERY_ROW = slice(None)
CHUNK_VALUES = 2**21


@dataclass(frozen=True)
class Scaler:
    """Missing values go to the middle, as does an input that never varied in training.

    Inputs have a row each and a column a bar. It learns from them in parts, such as symbols.
    """

    centre: Floats
    gain: Floats
    middle: float
    limit: float

    @classmethod
    def standard(cls, parts: Iterable[Floats]) -> Self:
        """To mean 0 and standard deviation 1, with outliers cut."""
        with np.errstate(all="ignore"):
            counts, means, squares = np.stack([_moments(part) for part in parts], axis=1)
            count = counts.sum(axis=0)
            mean = (counts / count * means).sum(axis=0)
            variance = (squares + counts * (means - mean) ** 2).sum(axis=0) / (count - 1)
            return cls._from(mean, np.sqrt(variance), middle=0.0, limit=OUTLIER)

    @classmethod
    def min_max(cls, parts: Iterable[Floats], low: float, high: float) -> Self:
        ends = np.hstack([np.column_stack(_extremes(part)) for part in parts])
        least, most = _extremes(ends)
        spread = (most - least) / (high - low)
        return cls._from((least + most) / 2, spread, middle=(low + high) / 2, limit=FAR_OUTSIDE)

    @classmethod
    def _from(cls, centre: Floats, spread: Floats, *, middle: float, limit: float) -> Self:
        gain = 1 / np.where(spread > ROUNDING * np.abs(centre), spread, np.inf)
        return cls(np.where(np.isnan(centre), 0.0, centre), gain, middle, limit)

    def __call__(self, inputs: Floats) -> Singles:
        """The result has a row a bar."""
        scaled = inputs - self.centre[:, None]
        scaled *= self.gain[:, None]
        scaled.clip(-self.limit, self.limit, out=scaled)
        scaled[np.isnan(scaled)] = 0
        if self.middle:
            scaled += self.middle
        return np.ascontiguousarray(scaled.T, dtype=np.float32)


def _moments(inputs: Floats) -> tuple[Floats, Floats, Floats]:
    """Of each input's values: how many there are, their mean, and their squares about it."""
    values, bars = np.array(inputs, order="C"), inputs.shape[1]
    missing = np.flatnonzero(np.isnan(values))
    count = bars - np.bincount(missing // max(bars, 1), minlength=len(inputs))
    values.put(missing, 0)
    mean = values.sum(axis=1) / np.maximum(count, 1)
    values -= mean[:, None]
    values.put(missing, 0)
    return count, mean, np.square(values, out=values).sum(axis=1)


def _extremes(inputs: Floats) -> list[Floats]:
    return [pick.reduce(inputs, axis=1, initial=np.nan) for pick in (np.fmin, np.fmax)]


@dataclass(frozen=True)
class Windows:
    features: Singles
    """A row a bar and a column an input. Pooled symbols lie end to end."""
    ends: Rows
    """The row of `features` at which each window ends: its origin."""
    length: int

    @staticmethod
    def joined(parts: Sequence["Windows"]) -> "Windows":
        """Those of several symbols. One that begins before its symbol's bars must go unused."""
        starts = np.cumsum([0, *(len(part.features) for part in parts[:-1])])
        ends = [part.ends + start for part, start in zip(parts, starts, strict=True)]
        features = np.concatenate([part.features for part in parts])
        return Windows(features, np.concatenate(ends), parts[0].length)

    def __len__(self) -> int:
        return len(self.ends)

    @property
    def channels(self) -> int:
        return int(self.features.shape[1])

    def gather(self, rows: Selection = EVERY_ROW) -> Singles:
        """Shape (rows, length, channels), oldest bar first."""
        bars = self.ends[rows, None] + np.arange(1 - self.length, 1)
        return self.features.take(bars, axis=0, mode="clip")

    def flat(self, rows: Selection = EVERY_ROW) -> Singles:
        """Shape (rows, length * channels), for models that take a table."""
        return self.gather(rows).reshape(-1, self.length * self.channels)

    def chunks(self, size: int | None = None) -> Iterator[slice]:
        """Slices that cover every window; by default, a few megabytes of them at a time."""
        size = size or max(1, CHUNK_VALUES // (self.length * self.channels))
        return (slice(start, start + size) for start in range(0, len(self), size))


@dataclass(frozen=True)
class Samples(Windows):
    """Labelled windows, in order of time."""

    targets: Singles
    """The encoded close of each step: shape (samples, horizon)."""
    up: NDArray[np.bool_]
    """Whether each step's close is above the origin's."""
    times: NDArray[np.datetime64]
    """Of the origin bars."""
    label_times: NDArray[np.datetime64]
    """Of the bars at which the last step is known."""

    def __getitem__(self, rows: Selection) -> Self:
        """Those samples, sharing the same `features`."""
        return replace(
            self,
            ends=self.ends[rows],
            targets=self.targets[rows],
            up=self.up[rows],
            times=self.times[rows],
            label_times=self.label_times[rows],
        )

    def split_at(self, time: np.datetime64) -> tuple[Self, Self]:
        """The samples whose labels were all known before `time`, and those that start from it."""
        before, after = np.flatnonzero(self.label_times < time), np.flatnonzero(self.times >= time)
        return self[as_slice(before)], self[as_slice(after)]


@dataclass(frozen=True)
class Split:
    train: Samples
    validation: Samples
    """Empty when `validation` is 0."""
    everything: Samples
    """Both, and the samples between them: for a last fit, once validation has done its job."""
    notes: tuple[str, ...]
    """For the `FitLog`: inputs that had nothing to say."""


def pool(parts: Iterable[Samples], bars: int, channels: int) -> Samples:
    """The samples of several symbols as one set. No window reaches into another symbol.

    The parts are taken one at a time, and have so many bars in all.
    """
    features, start, placed = np.empty((bars, channels), np.float32), 0, []
    for part in parts:
        features[start : start + len(part.features)] = part.features
        placed.append(replace(part, features=features, ends=part.ends + start))
        start += len(part.features)
    order = _order_of(np.concatenate([part.times for part in placed]))
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in placed])[order]
        for name in ("ends", "targets", "up", "times", "label_times")
    }
    return replace(placed[0], **columns)


def _order_of(times: NDArray[np.datetime64]) -> Rows:
    """Numbered first, as numpy sorts small integers in linear time."""
    numbers, distinct = pd.factorize(times.view(np.int64), sort=True)
    return np.asarray(numbers.astype(np.min_scalar_type(len(distinct))).argsort(kind="stable"))
