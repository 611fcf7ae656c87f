"""The base of target-weight rules, built in or the user's."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import isinf
from typing import Any, ClassVar

import backtrader as bt
import numpy as np

from foretest.core.errors import RunError
from foretest.sim.bt.feed import BaseFeed, Feed
from foretest.sim.engine.allocation import Weights
from foretest.strategies.overlays import NEVER, Allocator, timetable
from foretest.strategies.settings import RuleSettings


class Strategy(bt.Strategy):
    """Write `signal` to judge each symbol alone, or `weights` to judge them together.

    Declare settings in a nested `Settings` class, and read them from `self.settings`. The shared
    ones (schedule, volatility targeting, cap, band, stops) are applied to what you return. An
    order is placed when the result changes, or a schedule calls for rebalancing. Indicators go in
    `__init__`, as in backtrader.
    """

    params: Any = (("_settings", None),)

    Settings: ClassVar[Any] = RuleSettings
    needs_forecasts: ClassVar[bool] = False
    """True lets a study with no forecaster be refused before anything runs."""
    _decider: "Decider | None" = None

    def __init_subclass__(cls) -> None:
        """A `next` of the user's own waits for its indicators, as it would in backtrader."""
        if "next" in vars(cls) and cls.prenext is Strategy.prenext:
            cls.prenext = bt.Strategy.prenext  # type: ignore[method-assign]

    @cached_property
    def settings(self) -> Any:
        """Those in force on this bar."""
        return self.p._settings

    @property
    def _traded(self) -> Sequence[Feed]:
        """`datas`, without the feeds of `data.timeframes`."""
        return tuple(self.broker._holdings)

    def signal(self, data: Feed) -> float:
        """How much of this symbol's equal share to hold: 1 is long, 0 flat and -1 short."""
        raise NotImplementedError(
            f"{type(self).__name__} must define signal(self, data) or weights(self, datas)."
        )

    def weights(self, datas: Sequence[Feed]) -> Mapping[Feed, float]:
        """The share of equity to hold in each of the present members. One left out is flat."""
        weights, count = {}, len(datas)
        for data in datas:
            signal = self.signal(data)
            if signal is None or isinstance(signal, str):
                raise RunError(
                    f"{type(self).__name__}.signal returned {signal!r}. "
                    "Return 0 to be flat, 1 to be long, or -1 to be short."
                )
            weights[data] = signal / count
        return weights

    def prenext(self) -> None:
        """Unlike backtrader, do not wait for the last symbol to be listed."""
        self.next()

    def next(self) -> None:
        if self._decider is None:
            self._decider = Decider(self)
        self._decider.decide()


class Decider:
    """On each bar, asks a rule for its weights if its schedule says so, and hands them on."""

    def __init__(self, rule: Strategy) -> None:
        broker, desk = rule.broker, rule.broker._desk
        self._rule, self._clock = rule, broker._clock
        self._numbers = {feed: feed._history.number for feed in rule._traded}
        self._allocator = Allocator(desk, broker._volatilities, timetable(desk.venue))
        self._decide = self._allocator.allocation.decide
        self._table = np.zeros(len(self._numbers))
        self._cells: Any = self._table.data
        self._weights = Weights(desk.memory, self._table, 0)
        self._settings: RuleSettings | None = None
        self._feeds: tuple[Feed, ...] = ()

    def decide(self) -> None:
        rule, allocator, row = self._rule, self._allocator, self._clock.row
        if rule.settings is not self._settings:
            self._adopt(rule.settings)
        if row >= allocator.next_change:
            traded = rule._traded
            self._feeds = tuple(traded[each] for each in allocator.admit(row).tolist())
        if self._is_due[row]:
            self._write(rule.weights(self._feeds) if self._feeds else {})
        self._decide(self._weights, allocator.overlays)

    def _adopt(self, settings: RuleSettings) -> None:
        warm_ups = dict(zip(self._rule.datas, self._rule._minperiods, strict=True))
        ready = [_first_ready_row(feed, warm_ups) for feed in self._numbers]
        self._allocator.adopt(settings, np.maximum(ready, self._rule.broker._desk.venue.starts))
        self._settings, self._is_due = settings, self._allocator.is_due.data
        self._is_capped = bool(settings.max_weight)

    def _write(self, weights: Mapping[Feed, float]) -> None:
        if weights is None:
            raise self._no_dict_of_feeds()
        self._table.fill(0.0)
        for feed in weights:
            if (number := self._numbers.get(feed)) is None:
                raise self._no_dict_of_feeds()
            self._cells[number] = weight = weights[feed] or 0.0
            if isinf(weight) and not self._is_capped:
                raise RunError(f"The rule asked for a weight of {weight} in {feed.symbol}.")

    def _no_dict_of_feeds(self) -> RunError:
        return RunError(
            f"{type(self._rule).__name__}.weights must return a dict whose keys are its feeds, "
            "such as {data: 0.5 for data in datas}."
        )


def _first_ready_row(feed: Feed, warm_up_bars: Mapping[BaseFeed, int]) -> int:
    """Its indicators must be ready in every timeframe."""
    row = 0
    for each in (feed, *feed.timeframes.values()):
        rows, bars = each._timeline.rows, warm_up_bars[each]
        row = max(row, int(rows[bars - 1]) if len(rows) >= bars else NEVER)
    return row
