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
from backtrader.lineiterator import MultiCoupler, SingleCoupler

from foretest.core.errors import LookAheadError, RunError
from foretest.sim.bt.lines import Line, MissingLine
from foretest.sim.bt.shortcuts import shortcuts
from foretest.sim.bt.timelines import Clock, History, Timeline

Node = Any
"""An indicator, or an operation on lines such as `high - low`."""

HOOKS = ("prenext", "nextstart", "next", "preonce", "oncestart", "once", "_next", "_once")
BACKWARD_LOOKING = ("backtrader.indicator", "backtrader.functions", "backtrader.line")
"""The modules whose code is known never to read ahead. Nothing on a class says so."""
FORGETFUL = ("backtrader", "builtins", "math", "numpy")
"""The libraries whose functions keep nothing of the windows that they are shown."""


def tree(node: Node) -> Iterator[Node]:
    """The node and all it is built from, in the order they are computed."""
    yield node
    for part in node.getindicators():
        yield from tree(part)


def inputs(node: Node) -> list[bt.LineBuffer]:
    """The lines that a node may read, its clock's first."""
    datas = node._clock, *(node._datas if isinstance(node, bt.LineActions) else node.datas)
    # A feed handed over whole brings its missing forecast lines, which nothing need read.
    firsts = {id(data.lines[0]) for data in datas}
    lines = [line for data in datas for line in data.lines]
    return [line for line in lines if id(line) in firsts or not isinstance(line, MissingLine)]


class Lineage:
    """Lines overload `==`, so they are told apart by `id`."""

    def __init__(self, strategy: bt.Strategy) -> None:
        self._histories: dict[int, tuple[Timeline, ...]] = {}
        self._computed: set[int] = set()
        for indicator in strategy.getindicators():
            self._trace(indicator)

    def histories(self, node: Node) -> tuple[Timeline, ...]:
        """The bars behind a node, its clock's first."""
        return self._histories[id(node.lines[0])]

    def _trace(self, node: Node) -> None:
        found = [history for line in inputs(node) for history in self._behind(line)]
        self._assign(node, found)  # its parts may read its own lines
        for part in node.getindicators():
            self._trace(part)
            found += self.histories(part)
        self._assign(node, found)

    def _behind(self, line: bt.LineBuffer) -> tuple[Timeline, ...]:
        if isinstance(line, Line):
            return (line._cursor,) if isinstance(line._cursor, Timeline) else ()
        return self._histories.get(id(line), ())

    def _assign(self, node: Node, histories: list[Timeline]) -> None:
        self._histories.update(dict.fromkeys(map(id, node.lines), tuple(dict.fromkeys(histories))))

    def claim_for_one_pass(self, indicator: Node) -> bool:
        """True if backtrader's own backward-looking code computes it from one symbol's bars.

        Ask in the order of creation: an indicator qualifies only if those it reads have.
        """
        histories, nodes = self.histories(indicator), list(tree(indicator))
        own = {id(line) for node in nodes for line in node.lines}
        known = own | self._computed
        qualifies = len(histories) == 1 and all(
            _looks_back(node)
            and node._minperiod <= len(histories[0].days)
            and all(id(line) in known or _is_data(line) for line in inputs(node))
            and all(id(bound) in own for line in node.lines for bound in line.bindings)
            for node in nodes
        )
        if qualifies:
            self._computed = known
        return qualifies


def _is_data(line: bt.LineBuffer) -> bool:
    return type(line) is Line and isinstance(line._cursor, Timeline)


def _looks_back(node: Node) -> bool:
    kind = type(node)
    return (
        not isinstance(node, _LineForward | SingleCoupler | MultiCoupler)
        and not getattr(kind, "_nextforce", False)
        and not getattr(node, "btime", False)  # in one pass, a time of day is compared in UTC
        and kind.once is not bt.Indicator.once_via_next
        and all(getattr(kind, hook).__module__.startswith(BACKWARD_LOOKING) for hook in HOOKS)
        and not (isinstance(node, bt.ind.OperationN) and _calls_outside_code(node))
    )


def _calls_outside_code(node: Node) -> bool:
    """In one pass, that function would be shown every bar before the strategy saw the first."""
    functions = filter(callable, (node.func, *node.p._getvalues()))
    homes = (str(getattr(each, "__module__", "")).partition(".")[0] for each in functions)
    return any(home not in FORGETFUL for home in homes)


Step = Callable[[], Any]


class IndicatorRunner:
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
        """What to call on each row, once the feeds have moved."""
        return [self._hand_out, *self._stepped] if self._withheld else self._stepped

    def warm_up(
        self, histories: Sequence[Timeline], fresh: Sequence[Sequence[Timeline]], start: int
    ) -> None:
        """Bring everything to the row before `start`. Only stepped indicators cost time."""
        clock, steps = self._clock, self.steps()
        if self._stepped:
            for _ in clock.run(fresh, 0, start):
                for step in steps:
                    step()
            return
        for history in histories:
            history.wind_to(start - 1)
        for history, line, values in self._withheld:
            line.array.extend(values[: history.bar + 1])
            line.advance(history.bar + 1)

    def _compute(
        self, computed: list[Node], stepped: list[Node]
    ) -> list[tuple[Timeline, bt.LineBuffer, "array[float]"]]:
        """Compute each line in full, then empty it. Return the values that anything can read."""
        _compute_in_full(computed)
        visible = {id(line) for indicator in computed for line in _reachable(indicator)}
        visible |= {id(line) for each in stepped for node in tree(each) for line in inputs(node)}
        withheld = []
        for indicator in computed:
            for line in (line for node in tree(indicator) for line in node.lines):
                if id(line) in visible:
                    withheld.append((self._lineage.histories(indicator)[0], line, line.array))
                line.reset()
        return withheld

    def _hand_out(self) -> None:
        for history, line, values in self._withheld:
            if (bar := history.bar) == line.lencount:
                line.array.append(values[bar])
                line._idx, line.lencount = bar, bar + 1

    def _step_of(self, indicator: Node) -> Step:
        histories = self._lineage.histories(indicator)
        if len(histories) == 1:
            return partial(_step_if_behind, indicator)
        for node in tree(indicator):
            node._minperiod += _bars_before_all_are_listed(self._lineage.histories(node))
        return indicator._next  # type: ignore[no-any-return]


def _compute_in_full(indicators: list[Node]) -> None:
    """They read whole arrays, but only backwards, so that is not held against the strategy."""
    read = [line for each in indicators for node in tree(each) for line in inputs(node)]
    unread = [line for line in read if isinstance(line, Line) and not line.was_read_raw]
    with shortcuts(node for each in indicators for node in tree(each)):
        for indicator in indicators:
            indicator._once()
    for line in unread:
        line.was_read_raw = False


def _step_if_behind(indicator: Node) -> None:
    """Not while its market is closed: an indicator that counts would count a bar twice."""
    if len(indicator) < len(indicator._clock):
        indicator._next()


def _bars_before_all_are_listed(histories: Sequence[Timeline]) -> int:
    """A spread between two symbols starts with the later one. Longer bars delay nothing, as in
    backtrader."""
    if not (listed := [each.rows for each in histories if isinstance(each, History)]):
        return 0
    clock_rows = histories[0].rows
    if not all(map(len, listed)):
        return len(clock_rows)
    return int(clock_rows.searchsorted(max(rows[0] for rows in listed)))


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
    """An indicator's line holds only its bars so far, so `sma[1]` fails as a bare IndexError.

    The index is read off the traceback, since backtrader makes those lines, of many classes, and
    a guard round each would slow every reading.
    """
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
