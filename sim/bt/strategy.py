"""What the simulator needs of a strategy class, and how an ordinary one comes to have it."""

from collections.abc import Iterator, Mapping
from dis import get_instructions
from functools import cache
from inspect import getmembers, isfunction
from types import CodeType
from typing import Any

import backtrader as bt

from foretest.core.settings import Settings
from foretest.sim.bt.lines import Line
from foretest.sim.bt.refusals import Watchers

Params = Mapping[str, Any]

LIBRARIES = ("backtrader.", "foretest.")
TAKEN_NAMES = frozenset({"rule", "grid", "search", "keys"})
"""An entry of the config has the first three. With the last, settings would pass for a dict."""


def setting_name(param: str) -> str:
    """A param whose name is taken is set with an underscore after it."""
    is_taken = param in TAKEN_NAMES or (param.startswith("model_") and hasattr(Settings, param))
    return f"{param}_" if is_taken else param


def params_of(strategy: type[bt.Strategy], settings: Settings) -> Params:
    """The settings that are among its `params`. A rule's param `_settings` takes them whole."""
    given = {**vars(settings), "_settings": settings}
    names = {param: setting_name(param) for param in strategy.params._getkeys()}
    return {param: given[name] for param, name in names.items() if name in given}


def own_params(strategy: type[bt.Strategy]) -> dict[str, Any]:
    """The backtrader `params` that a config may set, as it names them, with their defaults."""
    params = strategy.params._getitems()
    return {setting_name(name): value for name, value in params if name[0] != "_"}


@cache
def names_used(strategy: Any) -> frozenset[str]:
    """Those in its own methods. What is costly to offer is offered only if it is named there."""

    def names_in(code: CodeType) -> Iterator[str]:
        yield from code.co_names
        yield from ("set" for each in get_instructions(code) if each.opname == "BUILD_SET")
        for inner in code.co_consts:
            yield from names_in(inner) if isinstance(inner, CodeType) else ()

    methods = [each for _, each in getmembers(strategy, isfunction)]
    own = [each for each in methods if not str(each.__module__).startswith(LIBRARIES)]
    return frozenset(name for each in own for name in names_in(each.__code__))


def makes_sets(strategy: Any) -> bool:
    return not names_used(strategy).isdisjoint({"set", "frozenset", "keys"})


@cache  # backtrader keeps every class for ever
def hosted(strategy: Any, calls_stop: bool) -> Any:
    """A subclass that reads the time off our clock, and sizes target weights at the fill."""

    class Hosted(strategy):
        def __new__(cls, *feeds: Any, _in_place_of: Any = None) -> Any:
            return super().__new__(cls) if _in_place_of is None else _in_place_of

        def __init__(self, _in_place_of: Any = None) -> None:
            clock = self.broker._clock
            self.lines.lines[0] = self.line = Line("datetime", clock, clock.days)
            self.line._owner, self.line._tz = self, self.data._tz
            self.stats = self.observers = Watchers()
            self.analyzers = Watchers()
            self.set_tradehistory("history" in names_used(strategy))
            super().__init__()

        def __deepcopy__(self, memo: Any) -> Any:
            """The copy of an order has the same owner."""
            return self

        if strategy.order_target_percent is bt.Strategy.order_target_percent:
            order_target_percent = _order_target_percent
        if not calls_stop:
            stop = bt.Strategy.stop

    Hosted.__name__ = strategy.__name__
    return Hosted


def _order_target_percent(
    self: bt.Strategy, data: Any = None, target: float = 0.0, **terms: Any
) -> Any:
    is_market = terms.get("exectype") in (None, bt.Order.Market)
    if not is_market or terms.keys() & {"oco", "parent", "transmit"}:
        return bt.Strategy.order_target_percent(self, data, target, **terms)
    if isinstance(data, str):
        data = self.getdatabyname(data)
    return self.broker.order_weight(self, self.data if data is None else data, target, **terms)
