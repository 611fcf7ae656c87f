"""Keeps a strategy's own lines and its indicators level with the clock, and never ahead."""

from collections.abc import Callable, Sequence
from traceback import walk_tb
from typing import Any

import backtrader as bt

from foretest.core.errors import LookAheadError
from foretest.sim.tape import Clock, Tape


class Indicators:
    def __init__(self, strategy: bt.Strategy, clock: Clock) -> None:
        self._strategy = strategy
        self._clock = clock

    def steps(self) -> list[Callable[[], Any]]:
        """What to call on each tick, once the feeds have moved."""
        clock, (time, *others) = self._clock, self._strategy.lines
        return [
            lambda: time.forward(clock.days[clock.tick]),
            *(line.forward for line in others),
            *(indicator._next for indicator in self._strategy.getindicators()),
        ]

    def warm_up(self, fresh: Sequence[Sequence[Tape]]) -> None:
        clock, steps = self._clock, self.steps()
        for tick in range(clock.first):
            clock.tick = tick
            for tape in fresh[tick]:
                tape.bar += 1
                tape.tick = tick
            for step in steps:
                step()


def look_ahead_behind(error: IndexError) -> LookAheadError | None:
    """An indicator's line ends at the current bar, so `sma[1]` fails as a bare IndexError."""
    *_, (frame, _) = walk_tb(error.__traceback__)
    if frame.f_code is not bt.LineBuffer.__getitem__.__code__ or frame.f_locals["ago"] <= 0:
        return None
    ago = frame.f_locals["ago"]
    return LookAheadError(
        f"The strategy read [{ago}] of an indicator, which lies in the future. "
        f"[0] is the current bar and [-{ago}] an earlier one."
    )
