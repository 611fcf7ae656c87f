"""The forecasts as a strategy meets them: one value a bar, that of the step which it trades."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from foretest.core.arrays import Flags, Floats, Rows
from foretest.core.kinds import Forecasts, Kind, SymbolForecasts, leading, score_lifetime
from foretest.core.market.silences import PATIENCE
from foretest.sim.venue.venue import Venue

Steps = tuple[tuple[int, int], ...]
"""Each is a row, and the step that is traded from there on."""
Kinds = tuple[Kind, ...]


class TradedForecast(NamedTuple):
    values: dict[Kind, Floats]
    interval: tuple[Floats, ...] = ()


def by_bar(forecasts: SymbolForecasts, by_step: Floats, steps: Rows) -> Floats:
    """`steps` has one for each bar. Forecasts made after the last of them are left out."""
    values, first = np.full(len(steps), np.nan), forecasts.first
    given = by_step[: max(len(steps) - first, 0)]
    if given.shape[1] == 1:
        values[first:] = given[:, 0]
    else:
        values[first:] = given[np.arange(len(given)), np.minimum(steps[first:], given.shape[1]) - 1]
    return values


class Outlook:
    """It holds later rows, so keep it from strategies."""

    def __init__(self, venue: Venue, forecasts: Forecasts | None, steps: Steps) -> None:
        self._venue, self._has_forecaster, forecasts = venue, forecasts is not None, forecasts or {}
        self._forecasts = [forecasts.get(symbol) for symbol in venue.symbols]
        self._one = next(iter(forecasts.values()), None)
        self._steps = np.ones(venue.size, np.intp)
        for row, step in steps:
            self._steps[row:] = step
        self._leans: dict[Kind, Floats] = {}

    def of(self, symbol: int) -> TradedForecast | None:
        """None without a forecaster, and empty where that says nothing."""
        if not (own := self._forecasts[symbol]):
            return TradedForecast({}) if self._has_forecaster else None
        steps = self._steps[self._venue.rows[symbol]]
        interval = tuple(by_bar(own, each, steps) for each in own.interval or ())
        return TradedForecast({kind: self._values(symbol, kind) for kind in own.views}, interval)

    def kinds(self, symbol: int) -> Kinds:
        """There is always one, so that a rule need not ask whether the symbol is forecast."""
        own = self._forecasts[symbol]
        return (*own.views,) if own and own.views else (leading(()),)

    @cached_property
    def symbols_by_kinds(self) -> dict[Kinds, Flags]:
        symbols: dict[Kinds, Flags] = defaultdict(lambda: np.zeros(len(self._forecasts), bool))
        for symbol in range(len(self._forecasts)):
            symbols[self.kinds(symbol)][symbol] = True
        return dict(symbols)

    @cached_property
    def is_relative(self) -> bool:
        """Whether a forecast says something only beside the others."""
        return any(leading(kinds).is_relative for kinds in self.symbols_by_kinds)

    @cached_property
    def is_silent(self) -> bool:
        """Whether no forecast leans either way, as none of `naive` does."""
        views = (view for own in self._forecasts if own for view in own.views.items())
        return not any(
            kind.is_relative or (np.abs(kind.lean(values)) > 0).any() for kind, values in views
        )

    def leans(self, kind: Kind) -> Floats:
        """A table, symbol by row, as of each symbol's latest bar."""
        if kind not in self._leans:
            self._leans[kind] = self._venue.by_row(lambda each: kind.lean(self._values(each, kind)))
        return self._leans[kind]

    @cached_property
    def rivalling_leans(self) -> Floats:
        """Those that may be ranked together, each of its symbol's leading kind. A market that is
        merely closed keeps its last view, but not one that is unusually silent."""

        def lean(symbol: int) -> Floats:
            kind = leading(self.kinds(symbol))
            return kind.lean(self._values(symbol, kind))

        table, calendar = self._venue.by_row(lean), self._venue.days
        for line, rows in zip(table, self._venue.rows, strict=True):
            if len(rows) and len(rows) < len(calendar) - rows[0]:
                days = calendar[rows]
                longest_gap = np.maximum.accumulate(np.diff(days, prepend=days[0]))
                last_day = (days + PATIENCE * longest_gap).repeat(np.diff(rows, append=len(line)))
                line[rows[0] :][calendar[rows[0] :] > last_day] = np.nan
        return table

    def _values(self, symbol: int, kind: Kind) -> Floats:
        values = self._as_given(symbol, kind)
        is_ranking = self._one is not None and kind.is_relative and kind is leading(self._one.views)
        return self._with_last_ranking(self._venue.rows[symbol], values) if is_ranking else values

    def _as_given(self, symbol: int, kind: Kind) -> Floats:
        own, rows = self._forecasts[symbol], self._venue.rows[symbol]
        if not own or kind not in own.views:
            return np.full(len(rows), np.nan)
        return by_bar(own, own.views[kind], self._steps[rows])

    def _with_last_ranking(self, rows: Rows, values: Floats) -> Floats:
        """Where no symbol has a score, as between weekly ones, the last scores stand a while."""
        by_row = np.full(self._venue.size + 1, np.nan)
        by_row[rows] = values
        return by_row[self._last_ranking[rows]]

    @cached_property
    def _last_ranking(self) -> Rows:
        """For each row, the row whose scores stand. -1 if none do."""
        assert self._one
        kind, rows = leading(self._one.views), np.arange(self._venue.size)
        has_scores = np.zeros(len(rows), bool)
        for symbol, own_rows in enumerate(self._venue.rows):
            has_scores[own_rows[~np.isnan(self._as_given(symbol, kind))]] = True
        latest = np.maximum.accumulate(np.where(has_scores, rows, -1))
        return np.where(rows - latest < score_lifetime(self._one.horizon), latest, -1)
