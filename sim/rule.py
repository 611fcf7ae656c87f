"""What the simulator needs of a strategy class, and how an ordinary one comes to have it."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, ClassVar

import backtrader as bt
import pandas as pd

from foretest.core.settings import Settings
from foretest.sim.lines import Line

Revisions = Sequence[tuple[pd.Timestamp, Settings]]


class Rule(bt.Strategy):
    """A strategy that is handed its settings whole. They say which step of a forecast it trades."""

    params: Any = (("_settings", None),)

    needs_forecasts: ClassVar[bool] = False
    """True lets a study with no forecaster be refused before anything runs."""

    @cached_property
    def settings(self) -> Any:
        """Those in force on this bar."""
        return self.p._settings


def own_params(strategy: type[bt.Strategy]) -> dict[str, Any]:
    """The backtrader `params` that a config may set, with their defaults."""
    return {name: value for name, value in strategy.params._getitems() if name[0] != "_"}


@cache  # backtrader keeps every class for ever
def hosted(strategy: Any, calls_stop: bool) -> Any:
    """A subclass that reads the time off our clock, and sizes target weights at the fill."""

    class Hosted(strategy):
        def __new__(cls, *feeds: Any, _in_place_of: Any = None) -> Any:
            return super().__new__(cls) if _in_place_of is None else _in_place_of

        def __init__(self, _in_place_of: Any = None) -> None:
            clock = self.broker.clock
            self.lines.lines[0] = self.line = Line("datetime", clock, clock.days)
            super().__init__()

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
