"""The base of target-weight rules, built in or the user's."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from foretest.sim.feed import Feed
from foretest.sim.rule import Rule
from foretest.strategies.allocator import Allocator
from foretest.strategies.settings import RuleSettings


class Strategy(Rule):
    """Write `signal` to judge each symbol alone, or `weights` to judge them together.

    Declare settings in a nested `Settings` class, and read them from `self.settings`. The shared
    ones (schedule, volatility targeting, cap, band, stops) are applied to what you return, and an
    order is placed only when the result changes. Indicators go in `__init__`, as in backtrader.
    """

    Settings: ClassVar[Any] = RuleSettings

    def signal(self, data: Feed) -> float:
        """How much of this symbol's equal share to hold: 1 is long, 0 flat and -1 short."""
        raise NotImplementedError(
            f"{type(self).__name__} must define signal(self, data) or weights(self, datas)."
        )

    def weights(self, datas: Sequence[Feed]) -> Mapping[Feed, float]:
        """The share of equity to hold in each of the symbols listed so far. One left out is flat."""
        count = len(datas)
        return {data: self.signal(data) / count for data in datas}

    def prenext(self) -> None:
        """Unlike backtrader, do not wait for the last symbol to be listed."""
        if type(self).next is Strategy.next:
            self.next()

    def next(self) -> None:
        self._allocator.decide()

    @cached_property
    def _allocator(self) -> Allocator:
        return Allocator(self)
