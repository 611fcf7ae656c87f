"""The calendar and each symbol's bars, and where a replay stands in them.

A *row* is a place in the union calendar, and a *bar* is one in a symbol's own history.
"""

from __future__ import annotations

from math import inf, log, sqrt

from foretest.core.market.facts import Flaw
from foretest.core.volatility import HALF_LIFE
from foretest.sim.native.library import entry
from foretest.sim.native.records import UNSET, Array, Memory, Record

COARSENESS_BARS = 250
OVERSHOOT_FACTOR = 0.52
DECAY = 0.5 ** (1 / HALF_LIFE)

# As plain numbers, since numba has no flags.
NO_TRADE, NO_RANGE, DOUBTFUL_OPEN = map(int, (Flaw.NO_TRADE, Flaw.NO_RANGE, Flaw.DOUBTFUL_OPEN))
NO_OPEN = int(Flaw.NO_OPEN | Flaw.NO_TRADE)
NO_BUYING, NO_SELLING = int(Flaw.NO_TRADE | Flaw.LOCKED_UP), int(Flaw.NO_TRADE | Flaw.LOCKED_DOWN)
STAND_IN_RANGE = int(Flaw.BLANK_HIGH | Flaw.BLANK_LOW | Flaw.NO_RANGE)


class Calendar(Record):
    """Each array has a value a row."""

    first: int
    """The row on which trading begins."""
    size: int
    days: Array[float]
    """The times, as day numbers."""
    decisions: Array[float]
    """The moment at which the strategy decides. NaN unless bars can overlap in time."""
    danger: Array[float]
    """No margin call can come while gross value times this is less than equity."""


class Clock(Record):
    calendar: Calendar
    row: int

    @property
    def elapsed(self) -> int:
        """In rows, since trading began."""
        return self.row - self.calendar.first

    @property
    def is_at_end(self) -> bool:
        return self.row + 1 == self.calendar.size

    @property
    def day(self) -> float:
        return self.calendar.days[self.row]

    @property
    def days_since_last_row(self) -> float:
        return self.day - self.calendar.days[self.row - 1]

    @property
    def decision(self) -> float:
        return self.calendar.decisions[self.row]


class Bars(Record):
    """All of one symbol's, later ones too. Every replay of a batch shares them."""

    calendar: Calendar
    size: int
    start: int
    """The row from whose close it may be traded."""
    training_bars: int
    """Those before the calendar's `first` row."""
    rows: Array[int]
    open: Array[float]
    high: Array[float]
    low: Array[float]
    close: Array[float]
    volume: Array[float]
    factor: Array[float]
    """The adjusted shares in a quoted one. It foretells splits: show it to no strategy."""
    flaws: Array[float]
    member: Array[float]
    opens: Array[float]
    """The moment at which each opens, or NaN."""
    overshoots: Array[float]
    """Room for them. They are estimated when the first is needed."""
    has_overshoots: bool = False
    midnights: Array[float] = UNSET
    ends_session: Array[int] = UNSET
    """These two must be given before an order for the close is placed."""

    def has_flaw(self, flaw: int, bar: int) -> bool:
        return int(self.flaws[bar]) & flaw != 0

    def opens_before(self, moment: float, bar: int) -> bool:
        """Then nothing that is decided at that moment can reach the bar's open or its range."""
        return bar < self.size and self.opens[bar] < moment and not self.has_flaw(NO_OPEN, bar)

    @entry
    def estimate_overshoots(self) -> None:
        """How far the market jumps past a stop inside each bar, as a share of the stop's price.

        A random walk of n steps passes a level by 0.583 of one step's deviation (Siegmund), and
        starts at its own high or low with a chance of 2 / sqrt(pi * n) (Sparre Andersen). So that
        chance, counted over earlier bars, tells how coarse the path is, and n cancels out.
        """
        paths = coarse_paths = 0
        squares = weights = 0.0
        for bar in range(self.size):
            self.overshoots[bar] = 0.0
            if paths and weights:
                volatility = sqrt(squares / weights)
                self.overshoots[bar] = OVERSHOOT_FACTOR * (coarse_paths / paths) * volatility
            paths += self._has_path(bar) - self._has_path(bar - COARSENESS_BARS)
            coarse_paths += self._is_coarse(bar) - self._is_coarse(bar - COARSENESS_BARS)
            squares, weights = DECAY * squares, DECAY * weights
            if self._has_path(bar) and self.low[bar] > 0:
                squares += log(self.close[bar] / self.open[bar]) ** 2
                weights += 1
        self.has_overshoots = True

    def _has_path(self, bar: int) -> int:
        """A flat bar is often a stand-in. A stand-in for a high or low would pass for coarse."""
        if bar < 0 or self.has_flaw(STAND_IN_RANGE, bar):
            return 0
        return int(self.high[bar] > self.low[bar])

    def _is_coarse(self, bar: int) -> int:
        if not self._has_path(bar):
            return 0
        return int(self.open[bar] == self.high[bar] or self.open[bar] == self.low[bar])


class History(Record):
    """A symbol's latest bar, as one replay moves through them."""

    bars: Bars
    bar: int
    row: int = -1
    next_row: int = -1
    is_fresh: bool = False
    """The bar is on the clock's row."""
    is_delisted: bool = False

    def __init__(self, memory: Memory, bars: Bars) -> None:
        self.bars, self.bar = bars, bars.training_bars - 1
        if self.bar >= 0:
            self.row = bars.rows[self.bar]
        self._await_next_bar()

    def follow(self, clock: Clock) -> None:
        self.is_fresh = self.next_row == clock.row
        if self.is_fresh:
            self.bar, self.row = self.bar + 1, clock.row
            self._await_next_bar()

    def _await_next_bar(self) -> None:
        self.next_row = self.bars.rows[self.bar + 1] if self.bar + 1 < self.bars.size else -1

    @property
    def day(self) -> float:
        return self.bars.calendar.days[self.row]

    @property
    def open(self) -> float:
        return self.bars.open[self.bar]

    @property
    def high(self) -> float:
        return self.bars.high[self.bar]

    @property
    def low(self) -> float:
        return self.bars.low[self.bar]

    @property
    def close(self) -> float:
        return self.bars.close[self.bar]

    @property
    def factor(self) -> float:
        return self.bars.factor[self.bar]

    @property
    def flaws(self) -> int:
        return int(self.bars.flaws[self.bar])

    @property
    def has_open(self) -> bool:
        return not self.flaws & NO_OPEN

    @property
    def has_range(self) -> bool:
        return not self.flaws & NO_RANGE

    @property
    def overshoot(self) -> float:
        if not self.bars.has_overshoots:
            self.bars.estimate_overshoots()
        return self.bars.overshoots[self.bar]

    @property
    def volume_before(self) -> float:
        return self.bars.volume[self.bar - 1]

    @property
    def is_member(self) -> bool:
        return self.bar >= 0 and not self.is_delisted and self.bars.member[self.bar] > 0

    @property
    def was_member(self) -> bool:
        """At the close before this bar."""
        return self.bars.member[self.bar - 1] > 0

    def is_shut_to(self, size: float) -> int:
        """The flaw, if any, that leaves nobody to take the other side."""
        return self.flaws & (NO_BUYING if size > 0 else NO_SELLING)

    def opened_before(self, moment: float) -> bool:
        return self.bars.opens_before(moment, self.bar)

    def next_opens_before(self, moment: float) -> bool:
        return self.bars.opens_before(moment, self.bar + 1)

    def ends_session_of(self, day: float) -> bool:
        """Whether the session that was running at that time is over with this bar."""
        return day < self.bars.midnights[self.bar] or self.bars.ends_session[self.bar] != 0

    def best_close_since(self, first: int, side: float) -> float:
        best = -inf
        for bar in range(first, self.bar + 1):
            best = max(best, side * self.bars.close[bar])
        return side * best
