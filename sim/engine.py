"""Cerebro, with a run loop that does only what the strategy can notice."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

import backtrader as bt
import pandas as pd

from foretest.sim.broker import Broker
from foretest.sim.feed import Feed
from foretest.sim.indicators import Indicators, Step, fault_behind
from foretest.sim.tables import orders_table

ORDER_HOOKS = ("notify_order", "notify_trade", "_notify")
VALUE_HOOKS = ("notify_cashvalue", "notify_fund")


class Engine(bt.Cerebro):
    params = (("stdstats", False),)

    orders: pd.DataFrame
    """As they stood after the last bar. What `stop()` then does would never be sent."""

    def __init__(self, feeds: Sequence[Feed], broker: Broker) -> None:
        super().__init__()
        self.setbroker(broker)
        for feed in feeds:
            self.adddata(feed)
        self.first_next: int | None = None
        """The tick at which every feed and indicator was ready."""

    def _runonce(self, runstrats: list[bt.Strategy]) -> None:
        try:
            self._replay(runstrats[0])
        except IndexError as error:
            if fault := fault_behind(error):
                raise fault.with_traceback(error.__traceback__) from None
            raise
        self.orders = orders_table(self._broker.account, self._broker.book.tickets)

    _runnext = _runonce

    def _replay(self, strategy: bt.Strategy) -> None:
        broker: Broker = self._broker
        clock, trade = broker.clock, broker.next
        tapes = [feed.tape for feed in self.datas]
        fresh = clock.fresh_tapes(tapes)
        indicators = Indicators(strategy, clock)
        indicators.warm_up(tapes, fresh)
        steps = self._steps(strategy, indicators)
        for _ in clock.run(fresh, clock.first, len(fresh)):
            trade()
            if not self._event_stop:
                for step in steps:
                    step()

    def _steps(self, strategy: bt.Strategy, indicators: Indicators) -> list[Step]:
        """What follows the broker on each tick, in backtrader's order."""
        notifier = self._broker.notifier
        is_watched = bool(
            strategy.analyzers or strategy._slave_analyzers or strategy.getobservers()
        )
        notifier.is_heard = is_watched or _overrides(strategy, ORDER_HOOKS)
        steps: list[Step] = []
        if notifier.is_heard:
            steps.append(partial(self._collect_news, strategy))
        if self._timers or self._timerscheat:
            steps.append(self._ring_timers)
        steps += indicators.steps()
        if is_watched or _overrides(strategy, VALUE_HOOKS):
            steps.append(partial(self._tell, strategy))
        elif notifier.is_heard:
            steps.append(lambda: self._tell(strategy) if strategy._orderspending else None)
        place = len(steps)
        steps.append(lambda: self._start_when_ready(strategy, steps, place))
        if is_watched:
            steps.append(lambda: self._watch(strategy))
        return steps

    def _ring_timers(self) -> None:
        """A `cheat` timer would see the whole bar before its open, so it too rings after it."""
        clock = self._broker.clock
        now = clock.days[clock.tick]
        if not clock.is_intraday:  # a daily bar is seen once its whole day has passed
            now = bt.date2num(datetime.combine(bt.num2date(now), self.datas[0].p.sessionend))
        for cheat in (True, False):
            self._check_timers(self.runningstrats, now, cheat=cheat)

    def _collect_news(self, strategy: bt.Strategy) -> None:
        queue = self._broker.notifier.queue
        while queue:
            strategy._addnotification(queue.popleft())

    def _tell(self, strategy: bt.Strategy) -> None:
        strategy._notify()
        strategy._orderspending, strategy._tradespending = [], []

    def _start_when_ready(self, strategy: bt.Strategy, steps: list[Step], place: int) -> None:
        """Call `prenext` until every feed is ready, then `nextstart`, then give way to `next`."""
        if strategy._getminperstatus() > 0:
            strategy.prenext()
            return
        self.first_next = self._broker.clock.tick
        strategy.nextstart()
        steps[place] = strategy.next

    def _watch(self, strategy: bt.Strategy) -> None:
        tick = self._broker.clock.tick
        status = 1 if self.first_next is None else self.first_next - tick
        strategy._next_analyzers(status, once=True)
        strategy._next_observers(status, once=True)

    def stop_writers(self, runstrats: list[bt.Strategy]) -> None:
        """There are none, so no summary is built for them."""


def _overrides(strategy: bt.Strategy, hooks: Sequence[str]) -> bool:
    return any(
        getattr(getattr(strategy, hook), "__func__", None) is not getattr(bt.Strategy, hook)
        for hook in hooks
    )
