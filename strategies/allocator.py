"""Asks a rule for its weights when its schedule says so, and has each symbol pursue its own."""

import sys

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
        self._broker: Broker = rule.broker
        self._clock = self._broker.clock
        self._all_sleeves = [Sleeve(self._broker, feed) for feed in rule.datas]
        self._all_feeds = frozenset(rule.datas)
        self._sleeves: list[Sleeve] = []
        self._feeds: tuple[Feed, ...] = ()
        self._adopt(rule.settings)

    def decide(self) -> None:
        tick, settings = self._clock.tick, self._rule.settings
        if settings is not self._settings:
            self._adopt(settings)
        if tick >= self._next_joins:
            self._admit(tick)
        if self._is_due[tick]:
            weights = self._weights(self._feeds) if self._feeds else {}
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

    def _adopt(self, settings: RuleSettings) -> None:
        """At the start, and at each new pick of a search."""
        rule, clock = self._rule, self._clock
        self._settings, self._max_weight = settings, settings.max_weight
        self._weights = rule.weights
        is_due = decision_bars(settings.schedule, clock.times[clock.first :])
        self._is_due = bytes(clock.first) + is_due.tobytes()
        self._joins = dict(
            zip(rule.datas, map(_joining_tick, rule.datas, rule._minperiods), strict=True)
        )
        self._next_joins = 0
        protection = Protection(settings.stop_loss, settings.take_profit, settings.trailing_stop)
        self._broker.book.protect(None if protection == Protection() else protection)

    def _admit(self, tick: int) -> None:
        """A symbol that a new pick's indicators are not ready for keeps its sleeve, to go flat."""
        self._feeds = tuple(feed for feed, joins in self._joins.items() if joins <= tick)
        active = {*self._feeds, *(sleeve.feed for sleeve in self._sleeves)}
        self._sleeves = [sleeve for sleeve in self._all_sleeves if sleeve.feed in active]
        self._next_joins = min(
            (when for when in self._joins.values() if when > tick), default=NEVER
        )


def _joining_tick(feed: Feed, warm_up_bars: int) -> int:
    """A symbol joins once it may be traded and its indicators are ready."""
    ticks = feed.tape.ticks
    return (
        max(feed.tape.start, int(ticks[warm_up_bars - 1])) if len(ticks) >= warm_up_bars else NEVER
    )
