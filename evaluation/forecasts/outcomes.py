"""Forecasts beside what then happened: the form in which every forecast score reads them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Floats, Rows, as_slice, stretches
from foretest.core.kinds import KINDS, VOLATILITY, Kind, Rivals, leading_column, log_return
from foretest.core.market.panel import Market, Panel

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The views of one symbol, forecaster and step whose target bar has closed, in order."""

    symbol: str
    forecaster: str
    step: int
    kind: Kind
    """The one that it is judged by."""
    values: Floats
    """In that kind's units."""
    columns: Mapping[Kind, Floats]
    """Each kind's column of the forecasts table. Those of the other kinds may have holes."""
    history: Floats
    """All of the symbol's closes."""
    times: NDArray[np.datetime64]
    origins: Rows
    """Both of `history`."""
    calendar_rows: Rows
    fold: Rows
    close: Floats
    lower: Floats
    upper: Floats
    actual: Floats
    base_rate: Floats
    opens: Floats
    """Those of `history`."""

    def __len__(self) -> int:
        return len(self.actual)

    @cached_property
    def move(self) -> Floats:
        return log_return(self.close, self.actual)

    @property
    def last_move(self) -> Floats:
        """The log return of the origin bar."""
        return log_return(self.history[np.maximum(self.origins - 1, 0)], self.history[self.origins])

    @property
    def gap(self) -> Floats:
        """The log return from the origin's close to the next open, where an order would fill."""
        return log_return(self.history[self.origins], self.opens[self.origins + 1])

    @cached_property
    def call(self) -> NDArray[np.int8]:
        """The direction forecast, 1 or -1; 0 where the forecast or the bar was flat."""
        return np.where(self.move != 0, direction(self.kind.lean(self.values)), 0)

    @property
    def called(self) -> NDArray[np.bool_]:
        return self.call.astype(bool)

    @property
    def hit(self) -> NDArray[np.bool_]:
        return self.call * self.move > 0

    @cached_property
    def rivals(self) -> Rivals:
        kind, history, origins, step = self.kind, self.history, self.origins, self.step
        rivals = kind.rivals(history, origins, step, self.base_rate)
        return rivals | kind.rivals_in_hindsight(history, self.times, origins, step)

    def gain_over(self, rival: str) -> Floats:
        return self.kind.gain(
            self.values, self.rivals[rival], self.history, self.origins, self.step
        )

    def strict_gain(self) -> Floats:
        """The bars between its views count as neutral ones, as choosing when to speak is skill."""
        if not len(self):
            return self.values
        every = np.arange(self.origins[0], self.origins[-1] + 1)
        values, rows = np.full(len(every), self.kind.neutral), self.origins - every[0]
        values[rows] = self.values
        return np.add.reduceat(self.kind.strict_gain(values, self.history, every, self.step), rows)

    def losses(self, kind: Kind) -> tuple[Floats, Floats]:
        """Its loss at each origin, and its first rival's. Both are NaN where it had no view."""
        own = self.values if kind is self.kind else kind.from_column(self.columns[kind], self.close)
        if np.isnan(own).all():
            return own, own
        if kind is not self.kind:
            own = np.where(kind.can_score(self.history, self.origins, self.step), own, np.nan)
        label = kind.label(self.history, self.origins, self.step)
        rival, *_ = kind.rivals(self.history, self.origins, self.step, self.base_rate).values()
        return kind.loss(own, label), np.where(np.isnan(own), np.nan, kind.loss(rival, label))


def direction(values: Floats) -> NDArray[np.int8]:
    return (values > 0).astype(np.int8) - (values < 0)


def split_outcomes(forecasts: pd.DataFrame, market: Market) -> list[Outcomes]:
    """One `Outcomes` for each symbol, forecaster and step, in the table's order.

    A score says nothing of one symbol alone, and so has none.
    """
    outcomes: list[Outcomes] = []
    for _, own in stretches(forecasts, "forecaster"):
        kind, values = leading_column(table := forecasts.iloc[own])
        if not kind.is_relative:
            outcomes += outcomes_of(table, kind, values, market.panel)
    return outcomes


def side_volatilities(forecasts: pd.DataFrame, market: Market) -> dict[str, list[Outcomes]]:
    """By forecaster, the outcomes of a volatility that it gives beside another kind."""
    found = {}
    for (forecaster,), own in stretches(forecasts, "forecaster"):
        values = (table := forecasts.iloc[own])[VOLATILITY.column].to_numpy(dtype=float)
        if np.isnan(values).all() or leading_column(table)[0] is VOLATILITY:
            continue
        if blocks := list(filter(len, outcomes_of(table, VOLATILITY, values, market.panel))):
            found[forecaster] = blocks
    return found


def outcomes_of(
    table: pd.DataFrame, kind: Kind, values: Floats, panel: Panel
) -> Iterator[Outcomes]:
    """From one forecaster's rows."""
    names = ["close", "lower", "upper", "actual", "base_rate"]
    columns = {name: table[name].to_numpy(dtype=float) for name in names}
    said = {each: table[each.column].to_numpy(dtype=float) for each in KINDS}
    times, folds = table["time"].to_numpy(), table["fold"].to_numpy()
    is_due = ~np.isnan(values) & ~np.isnan(columns["actual"])
    for (forecaster, symbol, step), block in stretches(table, "forecaster", "symbol", "step"):
        history, stamps = panel.values(symbol, "close"), panel.stamps(symbol)
        rows = block.start + np.flatnonzero(is_due[block])
        origins = stamps.searchsorted(times[as_slice(rows)])
        is_scored = kind.can_score(history, origins, int(step))
        scored, origins = as_slice(rows[is_scored]), origins[is_scored]
        yield Outcomes(
            symbol,
            forecaster,
            int(step),
            kind,
            values[scored],
            {each: column[scored] for each, column in said.items()},
            history,
            stamps,
            origins,
            calendar_rows=panel.calendar_rows(symbol)[as_slice(origins)],
            fold=folds[scored],
            opens=panel.values(symbol, "open"),
            **{name: column[scored] for name, column in columns.items()},
        )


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
    rows = np.concatenate([block.calendar_rows for block in blocks])
    sums = np.bincount(rows, np.concatenate([measure(block) for block in blocks]))
    used = np.bincount(rows) > 0
    place = np.cumsum(used, dtype=np.intp)
    return sums[used].astype(float), max(_overlap(block, place) for block in blocks)


def _overlap(block: Outcomes, place: Rows) -> int:
    """A step of a symbol with a sparser calendar spans more of the pooled times.

    Bars without a view count among its bars, since they make no step longer.
    """
    times, bars = np.ptp(place[block.calendar_rows[[0, -1]]]) + 1, np.ptp(block.origins) + 1
    return max(block.step, 1 + ceil((block.step - 1) * times / bars))
