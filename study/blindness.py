"""Whether a strategy's code has no way to see a later bar, whatever its settings.

Its feeds refuse to show one, so it would have to go round them: through `array`, `buflen` or
something private, through a file or a library, or by what an earlier replay left behind. Here
everything that its code names must be on a list of what is known to be harmless. Anything else
is no accusation: it only means that the strategy is checked in the slow way.
"""

import datetime
import logging
import math
import statistics
import sys
from collections import deque
from collections.abc import Iterator
from dis import Instruction, get_instructions
from enum import Enum, auto
from functools import cache
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np

from foretest.core.settings import Settings
from foretest.sim.bt.feed import FORECAST_LINES
from foretest.strategies.base import Strategy


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ATTRIBUTES = frozenset(FORECAST_LINES) | _words("""
    __init__ start stop prenext nextstart next signal weights settings p params l lines addminperiod
    data data0 data1 data2 datas dnames getdatabyname getdatanames symbol _name is_member lean
    open high low close volume openinterest get datetime date time
    position getposition getpositionbyname broker getcash getvalue get_cash get_value
    buy sell cancel buy_bracket sell_bracket order_target_size order_target_value
    order_target_percent sizer setsizer getsizing add_timer
    size price status getstatusname alive isbuy issell executed created value comm ref exectype
    isopen isclosed justopened pnl pnlcomm barlen
    Order Market Close Limit Stop StopLimit StopTrail StopTrailLimit Created Submitted Accepted
    Partial Completed Canceled Cancelled Expired Margin Rejected
    ind indicators MovAv sizers FixedSize PercentSizer AllInSizer num2date
    If And Or Any All Max Min Sum Cmp DivByZero
    year month day hour minute weekday isoformat strftime timedelta days
    append appendleft pop popleft remove clear items keys values setdefault sort count index
    format join mean std sum min max debug info warning
""")
"""Of any object."""
MODULES = {
    bt: ATTRIBUTES,
    bt.ind: ATTRIBUTES,
    datetime: ATTRIBUTES,
    logging: ATTRIBUTES,
    math: frozenset(name for name in vars(math) if name[0] != "_"),
    statistics: _words("mean fmean median stdev pstdev variance"),
    np: _words("array asarray mean median std sum min max diff log exp sqrt abs sign clip isnan"),
}
"""With what may be read straight from each."""
BUILT_INS = _words("""
    abs all any bool dict divmod enumerate float int isinstance len list max min print range
    reversed round sorted str sum super tuple zip Exception ValueError IndexError ZeroDivisionError
""")
FORBIDDEN_STEPS = _words("IMPORT_NAME STORE_GLOBAL LOAD_BUILD_CLASS MATCH_CLASS BUILD_SET")
"""A set of objects has another order in each replay."""
_CONSTANTS = (bool, int, float, str, NoneType, datetime.date, datetime.time, datetime.timedelta)
_LIBRARY_CLASSES = (object, deque, datetime.datetime, datetime.timedelta, bt.Order, Strategy)
_BUILDING_BLOCKS = (
    *("backtrader.indicator", "backtrader.functions", "backtrader.sizer", "backtrader.strategy"),
    "foretest.strategies.rules",
)
_DECLARATIONS = _words("params lines linealias plotinfo plotlines Settings")
"""Each is a class."""


def is_blind(strategy: type, settings: Settings) -> bool:
    reader = _Reader(settings)
    return reader.is_harmless((strategy, *vars(settings).values())) and reader.allows_attributes()


class _Owner(Enum):
    """What an attribute is taken from, unless that is a global name."""

    SELF = auto()
    DECLARATION = auto()
    """Something's params or lines."""
    OTHER = auto()


class _Use(NamedTuple):
    owner: _Owner | str
    attribute: str
    is_written: bool


class _Code(NamedTuple):
    uses: frozenset[_Use]
    global_names: frozenset[str]
    is_forbidden: bool


class _Reader:
    """Follows all that a class refers to, and gathers the attributes that its code uses."""

    def __init__(self, settings: Settings) -> None:
        self._seen: set[int] = set()
        self._uses: set[_Use] = set()
        self._own: set[str] = set()
        """What its code defines, and so may read from `self`."""
        self._declared = set(vars(settings))
        """Its params and lines."""

    def allows_attributes(self) -> bool:
        """Ask once all the code has been read."""
        written = {use.attribute for use in self._uses if use.is_written}
        own = self._own | written
        declared = {name for name in self._declared if not _is_a_door(name)}
        readable = ATTRIBUTES | _indicator_names() | declared

        def is_allowed(use: _Use) -> bool:
            if use.owner is _Owner.SELF and use.attribute in own:
                return True
            if use.is_written:  # a class or a function would keep it for the next replay
                return use.owner is _Owner.DECLARATION and use.attribute in declared
            return use.attribute in readable

        return all(map(is_allowed, self._uses))

    def is_harmless(self, value: Any) -> bool:
        """It must not be able to change, or one replay could leave a message for the next."""
        if type(value) in _CONSTANTS or isinstance(value, str | logging.Logger):
            return True
        if type(value) in (tuple, frozenset):
            return all(map(self.is_harmless, value))
        if isinstance(value, ModuleType):
            return value in MODULES
        if isinstance(value, staticmethod | classmethod):
            return self.is_harmless(value.__func__)
        if isinstance(value, property):
            return self.is_harmless((value.fget, value.fset))
        if not isinstance(value, type | FunctionType):
            return getattr(math, getattr(value, "__name__", ""), None) is value
        if id(value) in self._seen:
            return True
        self._seen.add(id(value))
        return self._class(value) if isinstance(value, type) else self._function(value)

    def _class(self, cls: Any) -> bool:
        if cls in _LIBRARY_CLASSES or _is_a_building_block(cls):
            return True
        if type(cls).__module__.partition(".")[0] not in ("builtins", "backtrader"):
            return False  # a metaclass of its own could do anything
        own = {name: value for name, value in vars(cls).items() if not _is_bookkeeping(name, value)}
        self._own |= own.keys()
        defaults = dict(cls.params._getitems()) if _has(cls, "params", "_getitems") else {}
        lines = cls.lines.getlinealiases() if _has(cls, "lines", "getlinealiases") else ()
        self._declared |= {*defaults, *lines}
        return self.is_harmless((*cls.__bases__, *own.values(), *defaults.values()))

    def _function(self, function: FunctionType) -> bool:
        code, found = _read(function.__code__), function.__globals__
        if code.is_forbidden or not code.global_names - found.keys() <= BUILT_INS:
            return False
        for use in code.uses:
            module = found.get(use.owner) if isinstance(use.owner, str) else None
            is_offered = isinstance(module, ModuleType) and use.attribute in MODULES.get(module, ())
            if use.is_written or not is_offered:
                self._uses.add(use)
        return self.is_harmless(
            (
                *(found[name] for name in code.global_names & found.keys()),
                *(cell.cell_contents for cell in function.__closure__ or ()),
                *(function.__defaults__ or ()),
                *(function.__kwdefaults__ or {}).values(),
            )
        )


def _has(cls: type, attribute: str, method: str) -> bool:
    return hasattr(getattr(cls, attribute, None), method)


def _is_bookkeeping(name: str, value: Any) -> bool:
    """What Python, backtrader or foretest put on a class, or read from it."""
    if isinstance(value, FunctionType):
        return value is bt.Strategy.prenext
    if isinstance(value, type):
        return name in _DECLARATIONS
    return name == "reads" or (name.startswith("__") and not callable(value))


def _is_a_building_block(cls: type) -> bool:
    """A class that is made by calling `type` claims backtrader's module, but is not found there."""
    home = cls.__module__
    is_there = getattr(sys.modules.get(home), cls.__name__, None) is cls
    return is_there and home.startswith(_BUILDING_BLOCKS)


def _is_a_door(name: str) -> bool:
    """A param that is called `array` does not make a line's `array` harmless."""
    is_of_lines = name == "array" or hasattr(bt.LineSeries, name) or hasattr(bt.LineBuffer, name)
    return is_of_lines or name.startswith("_")


@cache
def _indicator_names() -> frozenset[str]:
    """backtrader's indicators, and their lines."""
    found: dict[str, Any] = {
        name: each
        for name, each in vars(bt.ind).items()
        if isinstance(each, type) and issubclass(each, bt.Indicator)
    }
    return frozenset(found).union(*(each.lines.getlinealiases() for each in found.values()))


@cache
def _read(code: CodeType) -> _Code:
    """With the functions inside it."""
    steps = [each for each in get_instructions(code) if each.opname not in ("COPY", "EXTENDED_ARG")]
    inner = [_read(each) for each in code.co_consts if isinstance(each, CodeType)]
    names = (each.argval for each in steps if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    return _Code(
        frozenset(_uses(steps)).union(*(each.uses for each in inner)),
        frozenset(names).union(*(each.global_names for each in inner)),
        any(_is_forbidden(each, code) for each in steps) or any(e.is_forbidden for e in inner),
    )


def _is_forbidden(step: Instruction, code: CodeType) -> bool:
    is_nonlocal = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
    return is_nonlocal or step.opname in FORBIDDEN_STEPS


def _uses(steps: list[Instruction]) -> Iterator[_Use]:
    owners: dict[str, _Owner | str] = {}
    for before, step in pairwise(steps):
        if step.opname.endswith(("_ATTR", "_METHOD")):
            # `self.count += 1` writes where it has just read.
            owner = owners.get(step.argval, _Owner.OTHER) if before.opname == "SWAP" else None
            owners[step.argval] = owner = owner or _owner(before, step)
            yield _Use(owner, step.argval, not step.opname.startswith("LOAD"))


def _owner(before: Instruction, step: Instruction) -> _Owner | str:
    if step.is_jump_target:  # `before` is only one of the ways to get here
        return _Owner.OTHER
    if before.opname == "LOAD_GLOBAL":
        return str(before.argval)
    if before.opname == "LOAD_ATTR" and before.argval in ("p", "params", "l", "lines"):
        return _Owner.DECLARATION
    # Newer versions of Python load two variables in one step.
    last = before.argrepr.rpartition(", ")[2]
    is_self = before.opname.startswith(("LOAD_FAST", "LOAD_DEREF")) and last == "self"
    return _Owner.SELF if is_self else _Owner.OTHER
