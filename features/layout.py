"""Where each value lies while formulas are computed, and how a function is applied to them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from foretest.core.arrays import Flags, Floats, Rows, as_slice
from foretest.core.market.calendar import is_intraday
from foretest.core.market.facts import Fact
from foretest.core.market.panel import Panel

CHUNK = 8192
"""So many values at a time stay in the processor's cache."""
BARS_A_STRAY_DAY = 125
FEWEST_STRAY_DAYS = 3
"""Two departures a year from the usual calendar, or fewer than this in all, may be bad data."""
LONGEST_HOLIDAY = 10
"""In rows. A symbol that is silent for longer counts as unlisted."""


@dataclass(frozen=True)
class Layout:
    """A series has a value for each bar, with the symbols end to end, so a window counts a symbol's
    own bars. A table has a row a symbol, and a column for each time of the panel's calendar."""

    panel: Panel

    def table(self, series: Floats) -> Floats:
        if len(series) == self.has_bar.size:
            return series.reshape(self.has_bar.shape)
        table = np.full(self.has_bar.shape, np.nan)
        table[self.has_bar] = series
        return table

    @cached_property
    def has_bar(self) -> Flags:
        has_bar = np.zeros((len(self.panel.symbols), len(self.panel.calendar)), bool)
        for row, symbol in zip(has_bar, self.panel.symbols, strict=True):
            row[as_slice(self.panel.calendar_rows(symbol))] = True
        return has_bar

    def lag(self, series: Floats, bars: int) -> Floats:
        lagged = np.empty(len(series))
        lagged[bars:] = series[: max(len(series) - bars, 0)]
        return self._without_first(bars, lagged)

    def over_windows(
        self, compute: Callable[..., Floats], series: Sequence[Floats], bars: int, *more: float
    ) -> Floats:
        result, stride = np.empty(len(series[0])), max(CHUNK, 4 * bars)
        for start in range(bars - 1, len(result), stride):
            chunks = (each[start - bars + 1 : start + stride] for each in series)
            result[start : start + stride] = compute(*chunks, bars, *more)
        return self._without_first(bars - 1, result)

    def over_histories(self, compute: Callable[..., Any], series: Floats, bars: int) -> Floats:
        histories = np.split(series, self._starts[1:])
        return np.concatenate([compute(pd.Series(each, copy=False), bars) for each in histories])

    def across(
        self, compute: Callable[[Floats], Floats], series: Floats, *, by_group: bool, is_past: bool
    ) -> Floats:
        """Among the members that have a bar at each time. `is_past` says that the series reads only
        earlier bars, which every market has finished."""
        compare = self._within_groups(compute) if by_group else compute
        now = self._of_members(series)
        if is_past or self.close_together:
            return compare(now)[self.has_bar]
        result, before = np.full_like(now, np.nan), self._of_members(self.lag(series, 1))
        for takers, current, unfinished in self.closings():
            seen = np.where(current, now, np.where(unfinished, np.nan, before))
            np.copyto(result, compare(seen), where=takers)
        return result[self.has_bar]

    @cached_property
    def close_together(self) -> bool:
        if Fact.CLOSES in self.panel.facts:
            closes = self.table(self.panel.column(Fact.CLOSES))
            if not np.isnan(earliest := np.fmin.reduce(closes)).all():
                return bool(((closes == earliest) == self.has_bar).all())
        return not self.strays.any()

    def closings(self) -> Iterator[tuple[Flags, Flags, Flags]]:
        """For each closing time: who closes then, whose bar has closed by then, and whose bar
        before has not. A bar whose close is unknown is not ordered with any that has one."""
        closes, nobody = self.table(self.panel.column(Fact.CLOSES)), np.zeros_like(self.has_bar)
        unknown = self.has_bar & np.isnan(closes)
        if (at_home := unknown & ~self.strays).any():
            yield at_home, at_home, nobody
        if (abroad := unknown & ~at_home).any():
            yield abroad, nobody, nobody
        seconds = (self.panel.calendar - self.panel.calendar[0]).total_seconds().to_numpy()
        closes = closes + seconds
        closes_before = self.table(self.lag(closes[self.has_bar], 1))
        waiting = closes.copy()
        while not np.isnan(moment := np.fmin.reduce(waiting)).all():
            yield (takers := waiting == moment), closes <= moment, closes_before > moment
            waiting[takers] = np.nan

    def early_closes(self, rows: Sequence[int]) -> Iterator[tuple[Panel, Flags, str]]:
        """Those rows as each market saw them at its own close: the bars that were known, who closed
        then, and a symbol that was still open."""
        symbols = self.panel.symbols
        for closing, closed, _ in () if self.close_together else self.closings():
            for row in rows:
                still_open = self.has_bar[:, row] & ~closing[:, row] & ~closed[:, row]
                if closing[:, row].any() and still_open.any():
                    sizes = self.has_bar[:, : row + 1].sum(axis=1) - still_open
                    known = self.panel.head(dict(zip(symbols, sizes, strict=True)))
                    yield known, closing[:, row], symbols[still_open.argmax()]

    @cached_property
    def _starts(self) -> Rows:
        return np.cumsum([0, *map(self.panel.size, self.panel.symbols[:-1])])

    def _without_first(self, bars: int, series: Floats) -> Floats:
        """Those of each symbol, which reached back into the symbol before it."""
        for start in self._starts.tolist():
            series[start : start + bars] = np.nan
        return series

    def _of_members(self, series: Floats) -> Floats:
        if Fact.MEMBER in self.panel.facts:
            series = np.where(self.panel.column(Fact.MEMBER) > 0, series, np.nan)
        return self.table(series)

    def _within_groups(self, compute: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
        def compare(table: Floats) -> Floats:
            result = np.full_like(table, np.nan)
            for symbols, inside in self._groups:
                values = compute(np.where(inside, table[symbols], np.nan))
                result[symbols] = np.where(inside, values, result[symbols])
            return result

        return compare

    @cached_property
    def _groups(self) -> list[tuple[Rows, Flags]]:
        """For each, the symbols that are ever in it, and when they are."""
        table = self.table(self.panel.column(Fact.GROUP))
        symbols: dict[float, list[int]] = {}
        for symbol, row in enumerate(table):
            for group in pd.unique(row[~np.isnan(row)]):
                symbols.setdefault(group, []).append(symbol)
        return [(np.array(rows), table[rows] == group) for group, rows in symbols.items()]

    @cached_property
    def strays(self) -> Flags:
        """A table of who has so far not kept the majority's calendar, if markets plainly differ.

        They do if some symbol often trades while most are shut. Halts and thin trading take days
        away, but never add any.
        """
        has_bar = self.has_bar
        if has_bar.all() or is_intraday(self.panel.calendar):
            return np.zeros_like(has_bar)
        listed = has_bar.copy()
        for days in range(1, LONGEST_HOLIDAY + 1):
            listed[:, days:] |= has_bar[:, :-days]
        usual = 2 * has_bar.sum(axis=0) > listed.sum(axis=0)
        if usual.all():
            return np.zeros_like(has_bar)

        def often(days: Flags) -> Flags:
            days[:, 1:] &= ~days[:, :-1]  # a run is one
            runs, bars = (each.cumsum(axis=1, dtype=np.int32) for each in (days, has_bar))
            return np.asarray((runs >= FEWEST_STRAY_DAYS) & (BARS_A_STRAY_DAY * runs >= bars))

        return often(listed & (has_bar != usual)) & often(has_bar & ~usual).any(axis=0)
