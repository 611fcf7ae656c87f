"""What the user should know about how a strategy's own code ran."""

from collections.abc import Iterator
from math import isnan

import backtrader as bt
import numpy as np

from foretest.core.backtest import Table, length
from foretest.core.market.calendar import format_bar
from foretest.sim.bt.cerebro import Cerebro
from foretest.sim.bt.indicator_runner import Node, tree


def notes_on_code(cerebro: Cerebro, orders: Table) -> Iterator[str]:
    """`orders` is the table from before the strategy's `stop()`."""
    strategy = cerebro.runningstrats[0]
    yield from _late_start(type(strategy), cerebro)
    if type(strategy).next_open is not bt.Strategy.next_open:
        yield "next_open() is never called, because it would see a whole bar before its open."
    if len(cerebro.broker._book.orders) > length(orders):
        yield "Orders placed in stop() are ignored, because no bar follows."
    yield from _blank_values(strategy)
    if length(orders) and (np.abs(orders["size"]) == 1).all():
        yield "Each order was for one unit, backtrader's default. Give a `size`, or set a sizer."


def _late_start(strategy: type[bt.Strategy], cerebro: Cerebro) -> Iterator[str]:
    clock, row = cerebro.broker._clock, cerebro.first_next
    if strategy.prenext is bt.Strategy.prenext and row != clock.first:
        when = "never ran" if row is None else f"first ran on {format_bar(clock.times, row)}"
        yield (
            f"next() {when}, because backtrader waits for every symbol and indicator. "
            "Define prenext() to trade before then."
        )


def _blank_values(strategy: bt.Strategy) -> Iterator[str]:
    """NaN compares as false, so a strategy runs on without a sign of it."""
    early = [each._timeline.early_read for each in strategy.datas if each._timeline.early_read]
    blank = [type(each).__name__ for each in _blank_indicators(strategy, any_line=bool(early))]
    if early:
        attributes = vars(strategy).items()
        blank += [f"self.{name}" for name, x in attributes if isinstance(x, float) and isnan(x)]
    if blank and early:
        name, ago = early[0]
        yield (
            f"{blank[0]} stayed NaN, perhaps because {name}[{ago}] was read before there was such "
            "a bar. That is NaN, and so is all that is built on it. Wait until len(data) > "
            f"{-ago}, or call self.addminperiod({1 - ago}) in the indicator's __init__."
        )
    elif blank:
        yield f"{blank[0]} was NaN on every bar. Look for a line with no values among its inputs."


def _blank_indicators(strategy: bt.Strategy, any_line: bool) -> Iterator[Node]:
    """Of those that have had enough bars. Some keep a line for rare events, such as a fractal."""
    for indicator in strategy.getindicators():
        for node in tree(indicator) if any_line else [indicator]:
            is_due = isinstance(node, bt.Indicator) and len(node) > node._minperiod
            if is_due and (any if any_line else all)(map(_is_blank, node.lines)):
                yield node


def _is_blank(line: bt.LineBuffer) -> bool:
    return len(line) > 0 and isnan(line[0]) and bool(np.isnan(line.array).all())
