"""Quicker ways to do two things that take most of the time of backtrader's indicators.

It adds up each window of an average anew, and lengthens a line one value at a time. The values
here are the same, to the last bit.
"""

from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from math import frexp, ldexp, nan
from typing import Any

import backtrader as bt
import numpy as np

from foretest.core.arrays import Floats

PRECISION_BITS = 52


@contextmanager
def shortcuts(nodes: Iterable[Any]) -> Iterator[None]:
    """For those indicators and operations, while they are computed in one pass."""
    methods: list[tuple[Any, str, Callable[..., None]]] = []
    for node in nodes:
        methods += [(line, "forward", _forward) for line in node.lines]
        if type(node).once is bt.ind.Average.once and node.p.period > 0:
            methods.append((node, "once", _average))
    for owner, name, method in methods:
        setattr(owner, name, partial(method, owner))
    try:
        yield
    finally:
        for owner, name, _ in methods:
            vars(owner).pop(name, None)


def _forward(line: Any, value: float = nan, size: int = 1) -> None:
    line.idx += size
    line.lencount += size
    line.array.extend(array("d", [value]) * size)


def _average(node: Any, start: int, end: int) -> None:
    period = node.p.period
    values = np.array(node.data.array[start + 1 - period : end], dtype=float)
    if len(values) == end - start - 1 + period and (sums := exact_sums(values, period)) is not None:
        np.frombuffer(node.line.array)[start:end] = sums / period
    else:
        bt.ind.Average.once(node, start, end)


def exact_sums(values: Floats, period: int) -> Floats | None:
    """`math.fsum` of each window; None if the values are too unlike in size, or not finite.

    Each value is split in two parts, on grids so coarse that their running sums need no rounding.
    """
    largest = float(np.abs(values).max(initial=0))
    if not 1e-100 < largest < 1e100:
        return None
    bits = PRECISION_BITS - len(values).bit_length()
    sums, rest = np.zeros(len(values) + 1 - period), values
    for part in (1, 2):
        grid = ldexp(1.0, frexp(largest)[1] - part * bits)
        on_grid = np.rint(rest / grid) * grid
        running = np.concatenate([[0.0], on_grid.cumsum()])
        sums, rest = sums + (running[period:] - running[:-period]), rest - on_grid
    return None if rest.any() else sums
