"""A strategy's timers, which ring after a bar has closed."""

from collections.abc import Sequence
from datetime import datetime

import backtrader as bt

from foretest.sim.bt.refusals import refuse
from foretest.sim.bt.timelines import Clock


class Timers:
    """A `cheat` timer would see the whole bar before its open, so it too rings after it. One that
    names no zone keeps the strategy's time."""

    def __init__(self, timers: Sequence[bt.Timer], strategy: bt.Strategy, clock: Clock) -> None:
        self._timers = sorted(timers, key=lambda timer: not timer.p.cheat)
        self._strategy, self._clock = strategy, clock
        self._is_zoned = clock.is_intraday and strategy.line._tz is not None
        for timer in self._timers:
            if clock.is_intraday and timer.p.when == bt.timer.SESSION_END and not timer.p.offset:
                refuse(
                    "A SESSION_END timer on intraday bars",
                    "Give the time of the session's last bar, such as datetime.time(15, 30).",
                )
            timer.start(strategy.data)
            if self._is_zoned and timer.p.tzdata is None:
                timer._tzdata, timer._isdata = None, False

    def ring(self) -> None:
        for timer in self.due():
            timer.p.owner.notify_timer(timer, timer.lastwhen, *timer.args, **timer.kwargs)
            if timer.p.strats:
                self._strategy.notify_timer(timer, timer.lastwhen, *timer.args, **timer.kwargs)

    def due(self) -> list[bt.Timer]:
        """On this row. Each is then set for its next time."""
        clock, strategy = self._clock, self._strategy
        now = clock.days[clock.row]
        if not clock.is_intraday:  # a daily bar is seen once its whole day has passed
            now = bt.date2num(datetime.combine(bt.num2date(now), strategy.data.p.sessionend))
        local = bt.date2num(strategy.line.datetime()) if self._is_zoned else now
        return [
            each for each in self._timers if each.check(now if each.p.tzdata is not None else local)
        ]
