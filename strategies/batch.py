"""A built-in rule without Cerebro: it weighs many decisions at once, and the engine trades them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from foretest.core.arrays import Floats, Rows
from foretest.sim.engine.allocation import Weights
from foretest.sim.venue.outlook import Outlook
from foretest.sim.venue.risks import Volatilities
from foretest.sim.venue.venue import Desk, Venue
from foretest.strategies.overlays import Allocator, timetable
from foretest.strategies.settings import RuleSettings

MOST_CELLS = 2**18
"""Of the weights that are worked out at once, so that they stay in the processor's cache."""


class Weigher:
    """The logic of a built-in rule, over one replay. Cerebro asks it a row at a time."""

    def __init__(self, desk: Desk, outlook: Outlook) -> None:
        self.desk, self.outlook = desk, outlook

    def weights(self, settings: Any, rows: Rows, members: Rows) -> Floats:
        """A table, decision by member; a single row stands for all. The account is as it was on
        the first of these rows, or earlier if there is a schedule."""
        raise NotImplementedError


class Batch:
    """It takes one account after another through the whole calendar."""

    def __init__(self, weigher: type[Weigher], venue: Venue, volatilities: Volatilities) -> None:
        self._weigher, self._venue, self._volatilities = weigher, venue, volatilities
        self._timetable = timetable(venue)
        self._most_rows = max(MOST_CELLS // len(venue.symbols), 1)

    def __call__(
        self, desk: Desk, outlook: Outlook, picks: Sequence[tuple[int, RuleSettings]]
    ) -> None:
        allocator = Allocator(desk, self._volatilities, self._timetable)
        weigher, starts = self._weigher(desk, outlook), dict(picks)
        desk.exchange.run_bar()
        for (start, settings), stop in zip(
            starts.items(), [*starts, self._venue.size][1:], strict=True
        ):
            if not desk.exchange.is_ruined:
                allocator.adopt(settings, self._venue.first_chances)
            self._trade(desk, allocator, weigher, settings, range(start, stop))

    def _trade(
        self,
        desk: Desk,
        allocator: Allocator,
        weigher: Weigher,
        settings: RuleSettings,
        rows: range,
    ) -> None:
        """In stretches over which no symbol comes or goes."""
        row, weights = rows.start, Weights(desk.memory, np.empty(0), 0)
        while row < rows.stop and not desk.exchange.is_ruined:
            if row >= allocator.next_change:
                members = allocator.admit(row)
            stop = min(allocator.next_change, rows.stop, row + self._most_rows)
            if len(due := row + allocator.is_due[row:stop].nonzero()[0]):
                table = self._table(weigher, settings, due, members)
                weights.table, weights.start = table, 0
                weights.stride = table.shape[1] if len(table) > 1 else 0
            allocator.allocation.run_until(stop, weights, allocator.overlays)
            row = stop
        if row < rows.stop:
            allocator.allocation.run_until(rows.stop, weights, allocator.overlays)

    def _table(self, weigher: Weigher, settings: RuleSettings, rows: Rows, members: Rows) -> Floats:
        """With a column for every symbol."""
        symbols = len(self._venue.symbols)
        if not len(members):
            return np.zeros((1, symbols))
        weights = weigher.weights(settings, rows, members)
        if len(members) == symbols:
            return weights
        table = np.zeros((len(weights), symbols))
        table[:, members] = weights
        return table
