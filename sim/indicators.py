"""Keeps a strategy's indicators level with the clock, and never ahead of it.

backtrader's own indicators are computed in one pass, which is several times faster, and their
values are then handed out a bar at a time. Any other code runs bar by bar and cannot see ahead.
"""

from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from traceback import walk_tb
from typing import Any

import backtrader as bt
from backtrader.linebuffer import _LineForward

from foretest.core.errors import LookAheadError, RunError
from foretest.sim.lineage import Lineage, Node, inputs, tree
from foretest.sim.tape import Clock, Tape

Step = Callable[[], Any]


class Indicators:
    def __init__(self, strategy: bt.Strategy, clock: Clock) -> None:
        self._clock = clock
        self._lineage = lineage = Lineage(strategy)
        computed: list[Node] = []
        stepped: list[Node] = []
        for indicator in strategy.getindicators():
            _refuse_shift_ahead(indicator)
            (computed if lineage.claim_for_one_pass(indicator) else stepped).append(indicator)
        self._withheld = self._compute(computed, stepped)
        self._stepped = [line.forward for line in strategy.lines[1:]]
        self._stepped += [self._step_of(indicator) for indicator in stepped]
        strategy._periodset()

    def steps(self) -> list[Step]:
        """What to call on each tick, once the feeds have moved."""
        return [self._hand_out, *self._stepped] if self._withheld else self._stepped

    def warm_up(self, tapes: Sequence[Tape], fresh: Sequence[Sequence[Tape]], start: int) -> None:
        """Bring everything to the tick before `start`. Only stepped indicators cost time."""
        clock, steps = self._clock, self.steps()
        if self._stepped:
            for _ in clock.run(fresh, 0, start):
                for step in steps:
                    step()
            return
        for tape in tapes:
            tape.wind_to(start - 1)
        for tape, line, values in self._withheld:
            line.array.extend(values[: tape.bar + 1])
            line.advance(tape.bar + 1)

    def _compute(
        self, computed: list[Node], stepped: list[Node]
    ) -> list[tuple[Tape, bt.LineBuffer, "array[float]"]]:
        """Compute each line in full, then empty it. Return the values that anything can read."""
        for indicator in computed:
            indicator._once()
        visible = {id(line) for indicator in computed for line in _reachable(indicator)}
        visible |= {id(line) for each in stepped for node in tree(each) for line in inputs(node)}
        withheld = []
        for indicator in computed:
            for line in (line for node in tree(indicator) for line in node.lines):
                if id(line) in visible:
                    withheld.append((self._lineage.tapes(indicator)[0], line, line.array))
                line.reset()
        return withheld

    def _hand_out(self) -> None:
        for tape, line, values in self._withheld:
            if (bar := tape.bar) == line.lencount:
                line.array.append(values[bar])
                line._idx, line.lencount = bar, bar + 1

    def _step_of(self, indicator: Node) -> Step:
        tapes = self._lineage.tapes(indicator)
        if len(tapes) == 1:
            return partial(_step_if_behind, indicator)
        for node in tree(indicator):
            node._minperiod += _bars_before_all_are_listed(self._lineage.tapes(node))
        return indicator._next  # type: ignore[no-any-return]


def _step_if_behind(indicator: Node) -> None:
    """Not while its market is closed: an indicator that counts would count a bar twice."""
    if len(indicator) < len(indicator._clock):
        indicator._next()


def _bars_before_all_are_listed(tapes: Sequence[Tape]) -> int:
    """A spread between two symbols starts with the later one."""
    if not tapes:
        return 0
    clock_ticks = tapes[0].ticks
    if not all(len(tape.ticks) for tape in tapes):
        return len(clock_ticks)
    return int(clock_ticks.searchsorted(max(tape.ticks[0] for tape in tapes)))


def _reachable(node: Node) -> Iterator[bt.LineBuffer]:
    """Its lines, and those of the parts that it keeps in attributes."""
    yield from node.lines
    kept = {id(value) for value in vars(node).values()}
    for part in node.getindicators():
        if id(part) in kept or type(node).__module__.partition(".")[0] != "backtrader":
            yield from _reachable(part)


def _refuse_shift_ahead(indicator: Node) -> None:
    """`close(1)` would be NaN on every current bar. Ichimoku keeps one inside, only to draw it."""
    if isinstance(indicator, _LineForward):
        ago = indicator.ago
        raise LookAheadError(
            f"The strategy shifts a line by ({ago}), which reads the future. "
            f"({-ago}) is an earlier bar."
        )


def fault_behind(error: IndexError) -> RunError | None:
    """An indicator's line holds only its bars so far, so `sma[1]` fails as a bare IndexError."""
    *_, (frame, _) = walk_tb(error.__traceback__)
    if frame.f_code is not bt.LineBuffer.__getitem__.__code__:
        return None
    if (ago := frame.f_locals["ago"]) > 0:
        return LookAheadError(
            f"The strategy read [{ago}] of an indicator, which lies in the future. "
            f"[0] is the current bar and [-{ago}] an earlier one."
        )
    return RunError(
        f"The strategy read [{ago}] of an indicator that has {len(frame.f_locals['self'])} bars "
        "so far. Check len(data) first."
    )
