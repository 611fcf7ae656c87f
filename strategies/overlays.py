"""The settings that every rule shares, handed to the engine, which turns weights into orders."""

import sys
from bisect import bisect_right
from collections.abc import Callable
from functools import cache

import numpy as np

from foretest.core.arrays import Rows
from foretest.sim.engine.allocation import Allocation, Overlays
from foretest.sim.engine.orders import Protection
from foretest.sim.venue.risks import Volatilities, new_sizer
from foretest.sim.venue.venue import Desk, Venue
from foretest.strategies.settings import RuleSettings, decision_bars

NEVER = sys.maxsize

Timetable = Callable[[str | None], Rows]
"""For a schedule, 1 on each row on which the rule decides, and 0 on the others."""


def timetable(venue: Venue) -> Timetable:
    @cache
    def is_due(schedule: str | None) -> Rows:
        traded = decision_bars(schedule, venue.times[venue.first :])
        return np.concatenate([np.zeros(venue.first, np.int64), traded])

    return is_due


class Allocator:
    """It knows when a rule decides, and about which symbols. The engine does the rest."""

    def __init__(self, desk: Desk, volatilities: Volatilities, is_due: Timetable) -> None:
        self._desk, self._volatilities, self._timetable = desk, volatilities, is_due
        self.allocation = Allocation(desk.memory, desk.exchange)
        self._stops: tuple[float | None, ...] = (None, None, None)
        self._is_asked = np.zeros(len(desk.venue.symbols), np.int64)

    def adopt(self, settings: RuleSettings, joins: Rows) -> None:
        """At the start, and at each new pick of a search. Each symbol joins on its row."""
        memory, self._joins = self._desk.memory, joins
        self._changes = sorted({*joins.tolist(), *self._desk.venue.membership_changes, NEVER})
        self.next_change = 0
        """The next row on which a symbol may come or go."""
        self.is_due = self._timetable(settings.schedule)
        wait = NEVER if settings.reenter_after is None else settings.reenter_after
        self.overlays = Overlays(
            memory,
            self.is_due,
            is_scheduled=settings.schedule is not None,
            min_hold=min(settings.min_hold, NEVER),
            target_volatility=settings.target_volatility or 0.0,
            max_weight=settings.max_weight or 0.0,
            band=settings.band,
            reenter_after=min(wait, NEVER),
        )
        if settings.target_volatility and not self.allocation.sizer:
            self.allocation.size_by(new_sizer(memory), self._volatilities.risks)
        stops = settings.stop_loss, settings.trailing_stop, settings.take_profit
        if stops != self._stops:
            protection = Protection(memory, *(each or 0.0 for each in stops))
            self._desk.exchange.book.protect(protection if any(stops) else None)
            self._stops = stops

    def admit(self, row: int) -> Rows:
        """The symbols that the rule is asked about, from this row until `next_change`."""
        self.allocation.admit(self._joins, self._is_asked)
        self.next_change = self._changes[bisect_right(self._changes, row)]
        return self._is_asked.nonzero()[0]
