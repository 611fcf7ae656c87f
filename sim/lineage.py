"""Which symbols each indicator reads, and which indicators may be computed in one pass."""

from collections.abc import Iterator
from typing import Any

import backtrader as bt
from backtrader.linebuffer import _LineForward
from backtrader.lineiterator import MultiCoupler, SingleCoupler

from foretest.sim.lines import Line, MissingLine
from foretest.sim.tape import Tape

Node = Any
"""An indicator, or an operation on lines such as `high - low`."""

HOOKS = ("prenext", "nextstart", "next", "preonce", "oncestart", "once", "_next", "_once")
BACKWARD_LOOKING = ("backtrader.indicator", "backtrader.functions", "backtrader.line")


def tree(node: Node) -> Iterator[Node]:
    """The node and all it is built from, in the order they are computed."""
    yield node
    for part in node.getindicators():
        yield from tree(part)


def inputs(node: Node) -> list[bt.LineBuffer]:
    """The lines that a node may read, its clock's first."""
    datas = node._datas if isinstance(node, bt.LineActions) else node.datas
    lines = [line for data in (node._clock, *datas) for line in data.lines]
    return [line for line in lines if not _comes_with_its_feed(line, (node._clock, *datas))]


def _comes_with_its_feed(line: bt.LineBuffer, datas: tuple[Any, ...]) -> bool:
    """A feed handed over whole brings its missing forecast lines, which nothing need read."""
    return isinstance(line, MissingLine) and not any(data.lines[0] is line for data in datas)


class Lineage:
    """Lines overload `==`, so they are told apart by `id`."""

    def __init__(self, strategy: bt.Strategy) -> None:
        self._tapes: dict[int, tuple[Tape, ...]] = {}
        self._computed: set[int] = set()
        for indicator in strategy.getindicators():
            self._trace(indicator)

    def tapes(self, node: Node) -> tuple[Tape, ...]:
        """The symbols behind a node, its clock's first."""
        return self._tapes[id(node.lines[0])]

    def _trace(self, node: Node) -> None:
        found = [tape for line in inputs(node) for tape in self._behind(line)]
        self._assign(node, found)  # its parts may read its own lines
        for part in node.getindicators():
            self._trace(part)
            found += self.tapes(part)
        self._assign(node, found)

    def _behind(self, line: bt.LineBuffer) -> tuple[Tape, ...]:
        if isinstance(line, Line):
            return (line.cursor,) if isinstance(line.cursor, Tape) else ()
        return self._tapes.get(id(line), ())

    def _assign(self, node: Node, tapes: list[Tape]) -> None:
        self._tapes.update(dict.fromkeys(map(id, node.lines), tuple(dict.fromkeys(tapes))))

    def claim_for_one_pass(self, indicator: Node) -> bool:
        """True if backtrader's own backward-looking code computes it from one symbol's bars.

        Ask in the order of creation: an indicator qualifies only if those it reads have.
        """
        tapes, nodes = self.tapes(indicator), list(tree(indicator))
        own = {id(line) for node in nodes for line in node.lines}
        known = own | self._computed
        qualifies = len(tapes) == 1 and all(
            _looks_back(node)
            and node._minperiod <= len(tapes[0].days)
            and all(id(line) in known or _is_data(line) for line in inputs(node))
            and all(id(bound) in own for line in node.lines for bound in line.bindings)
            for node in nodes
        )
        if qualifies:
            self._computed = known
        return qualifies


def _is_data(line: bt.LineBuffer) -> bool:
    return type(line) is Line and isinstance(line.cursor, Tape)


def _looks_back(node: Node) -> bool:
    kind = type(node)
    return (
        not isinstance(node, _LineForward | SingleCoupler | MultiCoupler)
        and not getattr(kind, "_nextforce", False)
        and kind.once is not bt.Indicator.once_via_next
        and all(getattr(kind, hook).__module__.startswith(BACKWARD_LOOKING) for hook in HOOKS)
    )
