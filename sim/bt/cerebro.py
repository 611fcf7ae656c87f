"""Cerebro, with a run loop that does only what the strategy can notice."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import backtrader as bt

from foretest.sim.bt.broker import Broker
from foretest.sim.bt.feed import BaseFeed
from foretest.sim.bt.indicator_runner import IndicatorRunner, Step, fault_behind
from foretest.sim.bt.refusals import USE_TIMEFRAMES, refused
from foretest.sim.bt.revision import keeping_own_lines, revise
from foretest.sim.bt.strategy import Params, names_used
from foretest.sim.bt.timers import Timers

ORDER_HOOKS = ("notify_order", "notify_trade", "_notify")
ORDER_RECORDS = frozenset({"_orders", "_trades", "_orderspending", "_tradespending"})
"""They are private to backtrader, but it has no other way to list a strategy's trades."""
VALUE_HOOKS = ("notify_cashvalue", "notify_fund")


class Cerebro(bt.Cerebro):
    params = (("stdstats", False), ("tz", 0))  # the strategy keeps its first feed's time

    def __init__(
        self,
        feeds: Sequence[BaseFeed],
        broker: Broker,
        revisions: Sequence[tuple[int, Params]],
        after_last_bar: Step,
    ) -> None:
        """Each of `revisions` gives the strategy new params from that row on.

        `after_last_bar` is called before the strategy's `stop()`, whose orders are never sent.
        """
        super().__init__()
        self.setbroker(broker)
        for feed in feeds:
            super().adddata(feed)
        self._revisions = revisions
        self._after_last_bar = after_last_bar
        self._exchange, self._notifier = broker._exchange, broker._notifier
        self._clock = broker._clock
        self._histories = [feed._timeline for feed in feeds]
        self._fresh = self._clock.fresh_histories(self._histories)
        self.first_next: int | None = None
        """The row at which every feed and indicator was ready."""

    adddata = chaindata = rolloverdata = refused("Adding a feed", "List it under data.files.")
    resampledata = refused("cerebro.resampledata()", USE_TIMEFRAMES)
    replaydata = refused("cerebro.replaydata()", USE_TIMEFRAMES)
    addcalendar = refused("cerebro.addcalendar()", "The bars themselves are the calendar.")
    addwriter = refused("cerebro.addwriter()", "The run folder has every order and fill.")
    add_order_history = refused("cerebro.add_order_history()", "Place the orders in next().")

    def _runonce(self, runstrats: list[bt.Strategy]) -> None:
        try:
            self._replay(runstrats[0])
        except IndexError as error:
            if fault := fault_behind(error):
                raise fault.with_traceback(error.__traceback__) from None
            raise
        self._after_last_bar()

    _runnext = _runonce

    def _replay(self, strategy: bt.Strategy) -> None:
        [(_, _, params)] = self.strats[0]
        start = self._clock.first
        steps = self._warm_up(strategy, start)
        for row, revised in self._revisions:
            self._trade(steps, start, row)
            with keeping_own_lines(strategy):
                with self._as_at_the_start():
                    revise(strategy, params, revised)
                steps = self._warm_up(strategy, row)
            start, params = row, revised
        self._trade(steps, start, len(self._fresh))

    def _trade(self, steps: list[Step], start: int, stop: int) -> None:
        exchange, notifier = self._exchange, self._notifier
        run_bar, submitted, stops = exchange.run_bar, notifier.unaccepted, notifier.stops
        for _ in self._clock.run(self._fresh, start, stop):
            if submitted:
                notifier.accept()
            if run_bar() or stops:
                notifier.after_bar()
                if exchange.is_ruined:
                    continue
            if not self._event_stop:
                for step in steps:
                    step()

    @contextmanager
    def _as_at_the_start(self) -> Iterator[None]:
        """Show `__init__` and `start` what they first saw: no bar, and the initial cash."""
        self._rewind()
        account = self._exchange.account
        balance = account.cash, account.equity
        account.cash = account.equity = self._broker.startingcash
        yield
        account.cash, account.equity = balance

    def _rewind(self) -> None:
        self._clock.row = -1
        for history in self._histories:
            history.wind_to(-1)

    def _warm_up(self, strategy: bt.Strategy, start: int) -> list[Step]:
        """Bring a newly built strategy to the row before `start`, and return its steps."""
        timers = Timers(self._pretimers, strategy, self._clock) if self._pretimers else None
        if timers:
            self._wind(timers, start)
        indicators = IndicatorRunner(strategy, self._clock)
        indicators.warm_up(self._histories, self._fresh, start)
        return self._steps(strategy, indicators, timers)

    def _wind(self, timers: Timers, start: int) -> None:
        """In silence, or they would ring again for days that have passed."""
        clock = self._clock
        for _ in clock.run(self._fresh, 0, start):
            if clock.row >= clock.first:
                timers.due()
        self._rewind()

    def _steps(
        self, strategy: bt.Strategy, indicators: IndicatorRunner, timers: Timers | None
    ) -> list[Step]:
        """What follows the broker on each row, in backtrader's order."""
        notifier = self._notifier
        is_watched = bool(
            strategy.analyzers or strategy._slave_analyzers or strategy.getobservers()
        )
        self._keeps_records = not ORDER_RECORDS.isdisjoint(names_used(strategy.__class__))
        notifier.is_heard = is_watched or self._keeps_records or _overrides(strategy, ORDER_HOOKS)
        steps: list[Step] = []
        if notifier.is_heard:
            steps.append(partial(self._collect_news, strategy))
        if timers:
            steps.append(timers.ring)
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

    def _collect_news(self, strategy: bt.Strategy) -> None:
        queue = self._notifier.queue
        while queue:
            strategy._addnotification(queue.popleft())

    def _tell(self, strategy: bt.Strategy) -> None:
        strategy._notify()
        if self._keeps_records:
            strategy._orders += strategy._orderspending
        strategy._orderspending, strategy._tradespending = [], []

    def _start_when_ready(self, strategy: bt.Strategy, steps: list[Step], place: int) -> None:
        """Call `prenext` until every feed is ready, then `nextstart`, then give way to `next`."""
        if strategy._getminperstatus() > 0:
            strategy.prenext()
            return
        if self.first_next is None:
            self.first_next = self._clock.row
            strategy.nextstart()
        else:  # it has started already, under earlier settings
            strategy.next()
        steps[place] = strategy.next

    def _watch(self, strategy: bt.Strategy) -> None:
        row = self._clock.row
        status = 1 if self.first_next is None else self.first_next - row
        strategy._next_analyzers(status, once=True)
        strategy._next_observers(status, once=True)

    def stop_writers(self, runstrats: list[bt.Strategy]) -> None:
        """There are none, so no summary is built for them."""


def _overrides(strategy: bt.Strategy, hooks: Sequence[str]) -> bool:
    return any(
        getattr(getattr(strategy, hook), "__func__", None) is not getattr(bt.Strategy, hook)
        for hook in hooks
    )
