"""A running strategy takes on new settings, and keeps what it knows of its own trading.

Its `__init__` and `start` run twice more on the same object: with the old settings, and with the
new. Whatever comes out different depends on the settings, and is taken from the new build.
Everything else, such as `self.order`, keeps the value it has reached. It is a three-way merge.
"""

import io
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from functools import cached_property
from math import isnan
from numbers import Real
from types import FunctionType, ModuleType
from typing import Any

import backtrader as bt
import numpy as np
from backtrader.lineroot import LineRoot

from foretest.core.errors import RunError
from foretest.plugins.user_code import snapshot
from foretest.sim.bt.feed import BaseFeed
from foretest.sim.bt.indicator_runner import tree
from foretest.sim.bt.strategy import Params
from foretest.sim.bt.timelines import Timeline

_NEVER_COPIED = (
    *(LineRoot, bt.Timer, bt.Cerebro, bt.BrokerBase, bt.Position, Timeline),
    *(type, FunctionType, ModuleType),
)
"""Two of these are alike only if they are one and the same."""


def revise(strategy: bt.Strategy, old: Params, new: Params) -> None:
    """Call it with the feeds rewound. The strategy is left with new, empty indicators."""
    retired = list(strategy.getindicators())
    running = {
        name: value
        for name, value in vars(strategy).items()
        if not isinstance(getattr(type(strategy), name, None), cached_property)
    }
    old_build, new_build = _build(strategy, old), _build(strategy, new)
    _Merge(strategy, old_build).entries(running, old_build, new_build, "self")
    # One that the strategy has put aside while trading must fail, not repeat its last value.
    for line in (line for each in retired for node in tree(each) for line in node.lines):
        line.reset()


def _build(strategy: bt.Strategy, params: Params) -> dict[str, Any]:
    """Start it afresh in place, so that helpers and lambdas that hold `self` stay right."""
    feeds = strategy.cerebro.datas
    strategy.cerebro._pretimers.clear()
    strategy._stage1()
    strategy.__dict__ = {}
    type(strategy)(*feeds, _in_place_of=strategy, **params)._start()
    build: dict[str, Any] = vars(strategy)
    return build


@contextmanager
def keeping_own_lines(strategy: bt.Strategy) -> Iterator[None]:
    """What `next` wrote into the strategy's own lines cannot be worked out again."""
    written = [line.array for line in strategy.lines[1:]]
    yield
    for line, values in zip(strategy.lines[1:], written, strict=True):
        for bar, value in enumerate(values):
            if isnan(line.array[bar]):
                line.array[bar] = value


class _Merge:
    """Writes into the new build the running values that the settings have no part in."""

    def __init__(self, strategy: bt.Strategy, old_build: dict[str, Any]) -> None:
        self._strategy = strategy
        self._old_build = old_build
        self._opened: set[int] = set()

    def entries(
        self, running: dict[Any, Any], old: dict[Any, Any], new: dict[Any, Any], path: str
    ) -> None:
        """Of a dict, or of an object's attributes. `path` names it in an error."""
        if isinstance(old, defaultdict):
            self._fill(old, running)
        for key, value in running.items():
            if key in old and (key in new or isinstance(new, defaultdict)):
                place = f"{path}.{key}" if isinstance(key, str) else path
                new[key] = self._value(value, old[key], new[key], place)
            elif key not in old:
                new.setdefault(key, value)

    def _fill(self, old: defaultdict[Any, Any], keys: Iterable[Any]) -> None:
        """Its factory may read the settings off the strategy, and must find the old ones."""
        new_build, self._strategy.__dict__ = vars(self._strategy), self._old_build
        old.update({key: old[key] for key in keys})
        self._strategy.__dict__ = new_build

    def _value(self, running: Any, old: Any, new: Any, path: str) -> Any:
        """The running one if the settings make no difference; else the new, part by part."""
        if _alike(old, new):
            return running
        if not type(running) is type(old) is type(new) or id(new) in self._opened:
            return new
        if isinstance(new, list | tuple) and len(running) == len(old) == len(new):
            return self._items(running, old, new, path)
        if isinstance(new, dict):
            self._opened.add(id(new))
            self.entries(running, old, new, path)
        elif _is_helper(new):
            self._opened.add(id(new))
            self.entries(vars(running), vars(old), vars(new), path)
        elif isinstance(new, deque) and not old and not new:
            self._opened.add(id(new))
            new.extend(running)
        elif _is_buffer(new) and not _alike(running, old):
            raise _cannot_carry(path, "fills it while trading", "Use an indicator or a deque")
        return new

    def _items(self, running: Any, old: Any, new: Any, path: str) -> Any:
        """They are matched by position, which must not pair one feed with another's indicator."""
        if any(map(_is_of_another_feed, running, old)):
            raise _cannot_carry(path, "reorders it while trading", "Sort a copy")
        items = [self._value(*each, path) for each in zip(running, old, new, strict=True)]
        if isinstance(new, tuple):
            return tuple.__new__(type(new), items)
        new[:] = items
        return new


def _cannot_carry(path: str, change: str, remedy: str) -> RunError:
    return RunError(
        f"The strategy builds {path} from a searched setting and {change}, so it cannot be "
        f"carried over to a new pick. {remedy}."
    )


def _is_of_another_feed(running: Any, built: Any) -> bool:
    def feeds(item: Any) -> set[int]:
        item = vars(item) if _is_helper(item) else item
        parts = item.values() if isinstance(item, dict) else item
        is_record = isinstance(item, dict | list | tuple)
        return {id(part) for part in parts if isinstance(part, BaseFeed)} if is_record else set()

    return not feeds(built) <= feeds(running)


def _is_helper(value: Any) -> bool:
    """An object that is no more than its attributes, as a sizer is."""
    is_opaque = isinstance(value, (Sized, io.IOBase, *_NEVER_COPIED))
    return hasattr(value, "__dict__") and not is_opaque


def _is_buffer(value: Any) -> bool:
    """Emptied, it would pass for full, since the count of its values is kept elsewhere."""
    if isinstance(value, list):
        return all(item is None or isinstance(item, Real) for item in value)
    return isinstance(value, np.ndarray)


def _alike(first: Any, second: Any) -> bool:
    if first is second:
        return True
    contents = snapshot(first, _NEVER_COPIED)
    return contents is not None and contents == snapshot(second, _NEVER_COPIED)
