"""Asks a rule for its weights when its schedule says so, and has each symbol pursue its own."""

import sys
from collections import deque

import backtrader as bt

from foretest.core.errors import RunError
from foretest.sim.broker import Broker
from foretest.sim.feed import Feed
from foretest.sim.protection import Protection
from foretest.strategies.schedule import decision_bars
from foretest.strategies.settings import RuleSettings
from foretest.strategies.sleeve import Sleeve

NEVER = sys.maxsize


class Allocator:
    def __init__(self, rule: bt.Strategy) -> None:
        self._rule = rule
        self._weights = rule.weights
        self._broker: Broker = rule.broker
        self._clock = clock = self._broker.clock
        self._revisions = deque((clock.tick_of(time), each) for time, each in rule.p._revisions)
        self._waiting = [
            (_joining_tick(feed, period), Sleeve(self._broker, feed))
            for feed, period in zip(rule.datas, rule._minperiods, strict=True)
        ]
        self._all_feeds = frozenset(rule.datas)
        self._sleeves: list[Sleeve] = []
        self._feeds: tuple[Feed, ...] = ()
        self._schedules: dict[str | None, bytes] = {}
        self._next_change = 0
        self._adopt(rule.settings)

    def decide(self) -> None:
        tick = self._clock.tick
        if tick >= self._next_change:
            self._catch_up(tick)
        if self._is_due[tick] and self._feeds:
            weights, settings = self._weights(self._feeds), self._settings
            if weights is None or not self._all_feeds.issuperset(weights):
                raise RunError(
                    f"{type(self._rule).__name__}.weights must return a dict whose keys are its "
                    "feeds, such as {data: 0.5 for data in datas}."
                )
            for sleeve in self._sleeves:
                sleeve.pursue(weights.get(sleeve.feed, 0.0), settings)
        if self._max_weight:
            for sleeve in self._sleeves:
                sleeve.trim(self._max_weight)

    def _catch_up(self, tick: int) -> None:
        """Take in the settings and the symbols whose time has come."""
        while self._revisions and self._revisions[0][0] <= tick:
            self._adopt(self._revisions.popleft()[1])
        self._sleeves = [sleeve for joins, sleeve in self._waiting if joins <= tick]
        self._feeds = tuple(sleeve.feed for sleeve in self._sleeves)
        changes = [when for when, _ in (*self._revisions, *self._waiting) if when > tick]
        self._next_change = min(changes, default=NEVER)

    def _adopt(self, settings: RuleSettings) -> None:
        self._rule.settings = self._settings = settings
        self._max_weight = settings.max_weight
        if settings.schedule not in self._schedules:
            first, calendar = self._clock.first, self._clock.times
            is_due = decision_bars(settings.schedule, calendar[first:])
            self._schedules[settings.schedule] = bytes(first) + is_due.tobytes()
        self._is_due = self._schedules[settings.schedule]
        protection = Protection(settings.stop_loss, settings.take_profit, settings.trailing_stop)
        self._broker.book.protection = None if protection == Protection() else protection


def _joining_tick(feed: Feed, warm_up_bars: int) -> int:
    """A symbol joins once it may be traded and its indicators are ready."""
    ticks = feed.tape.ticks
    return (
        max(feed.tape.start, int(ticks[warm_up_bars - 1])) if len(ticks) >= warm_up_bars else NEVER
    )
