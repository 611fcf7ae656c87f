"""Forecasts beside what then happened: the form in which every forecast score reads them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.forecast import Floats, Positions
from foretest.core.market import Market

KEYS = ["symbol", "forecaster", "step"]
DECIMALS = 12
"""Log returns are rounded to this, so that rounding error is never taken for a direction."""
LOWEST_RATIO = 1e-6
"""A price forecast of zero or less has no logarithm. It counts as this share of the close."""

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The forecasts of one symbol, forecaster and step whose target bar has closed, in order."""

    symbol: str
    forecaster: str
    step: int
    gives_prices: bool
    slot: Positions
    """The origin's row in the market's calendar."""
    fold: Positions
    close: Floats
    predicted: Floats
    p_up: Floats
    lower: Floats
    upper: Floats
    actual: Floats
    base_rate: Floats
    last_move: Floats
    """The log return of the origin bar."""
    gap: Floats
    """The log return from the origin's close to the next open, where an order would fill."""

    def __len__(self) -> int:
        return len(self.actual)

    @cached_property
    def move(self) -> Floats:
        return log_return(self.close, self.actual)

    @cached_property
    def predicted_move(self) -> Floats:
        return log_return(self.close, self.predicted)

    @cached_property
    def call(self) -> NDArray[np.int8]:
        """The direction forecast, 1 or -1; 0 where the forecast or the bar was flat."""
        lean = self.predicted_move if self.gives_prices else self.p_up - 0.5
        return np.where(self.move != 0, direction(lean), 0)

    @property
    def called(self) -> NDArray[np.bool_]:
        return self.call.astype(bool)

    @property
    def hit(self) -> NDArray[np.bool_]:
        return self.call * self.move > 0

    @property
    def squared_error(self) -> Floats:
        """On log returns."""
        return (self.move - self.predicted_move) ** 2

    def brier(self, p_up: Floats | float) -> Floats:
        return ((self.move > 0).astype(np.float64) - p_up) ** 2


def log_return(start: Floats, end: Floats) -> Floats:
    returns: Floats = np.log(np.maximum(end / start, LOWEST_RATIO))
    return returns.round(DECIMALS)


def direction(values: Floats) -> NDArray[np.int8]:
    return (values > 0).astype(np.int8) - (values < 0)


def split_outcomes(forecasts: pd.DataFrame, market: Market) -> list[Outcomes]:
    """One `Outcomes` for each symbol, forecaster and step, in the table's order."""
    names = ["close", "predicted", "p_up", "lower", "upper", "actual", "base_rate"]
    columns = {name: forecasts[name].to_numpy(dtype=float) for name in names}
    times, folds = forecasts["time"].to_numpy(), forecasts["fold"].to_numpy()
    contexts = {symbol: _Context.of(bars, market) for symbol, bars in market.bars.items()}
    groups = forecasts.groupby(KEYS, sort=False, observed=True).indices
    outcomes = []
    for (symbol, forecaster, step), rows in sorted(groups.items(), key=lambda item: item[1][0]):
        scored = _as_slice(rows[~np.isnan(columns["actual"][rows])])
        context = contexts[symbol]
        bars = _as_slice(np.searchsorted(context.time, times[scored]))
        outcomes.append(
            Outcomes(
                symbol,
                forecaster,
                int(step),
                gives_prices=not np.isnan(columns["predicted"][rows]).all(),
                slot=context.slot[bars],
                fold=folds[scored],
                last_move=context.last_move[bars],
                gap=context.gap[bars],
                **{name: column[scored] for name, column in columns.items()},
            )
        )
    return outcomes


@dataclass(frozen=True)
class _Context:
    """What the market knows of each bar of a symbol, beyond the forecast table."""

    time: NDArray[np.datetime64]
    slot: Positions
    last_move: Floats
    gap: Floats

    @staticmethod
    def of(bars: pd.DataFrame, market: Market) -> "_Context":
        time, close = bars.index.to_numpy(), bars["close"].to_numpy()
        return _Context(
            time,
            slot=np.searchsorted(market.calendar.to_numpy(), time),
            last_move=np.r_[0.0, log_return(close[:-1], close[1:])],
            gap=np.r_[log_return(close[:-1], bars["open"].to_numpy()[1:]), 0.0],
        )


def _as_slice(rows: Positions) -> Positions | slice:
    """Ascending rows as a slice where they are consecutive, so that indexing copies nothing."""
    consecutive = len(rows) and rows[-1] - rows[0] == len(rows) - 1
    return slice(rows[0], rows[-1] + 1) if consecutive else rows


def group(
    outcomes: Iterable[Outcomes], key: Callable[[Outcomes], Key]
) -> dict[Key, list[Outcomes]]:
    groups = defaultdict(list)
    for block in outcomes:
        groups[key(block)].append(block)
    return dict(groups)


def pool(blocks: Sequence[Outcomes], measure: Callable[[Outcomes], Floats]) -> tuple[Floats, int]:
    """A measure summed over the blocks at each origin time, and how many of those times overlap.

    Symbols that move together, and steps that share bars, are then one observation, not many.
    """
    blocks = [block for block in blocks if len(block)] or blocks[:1]
    if len(blocks) == 1:
        return measure(blocks[0]), blocks[0].step
    slots = np.concatenate([block.slot for block in blocks])
    sums = np.bincount(slots, np.concatenate([measure(block) for block in blocks]))
    used = np.bincount(slots) > 0
    place = np.cumsum(used)
    # A step of a symbol with a sparser calendar spans more of the pooled times.
    overlap = max(
        1 + ceil((block.step - 1) * (np.ptp(place[block.slot[[0, -1]]]) + 1) / len(block))
        for block in blocks
    )
    return sums[used].astype(float), overlap
