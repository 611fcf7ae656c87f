"""From the weight that a rule wants in one symbol to the order, if any, that it calls for."""

from array import array
from functools import cached_property
from math import copysign, isinf

from foretest.core.errors import RunError
from foretest.sim.broker import Broker
from foretest.sim.feed import Feed
from foretest.sim.sizing import DUST
from foretest.sim.tape import packed
from foretest.strategies.settings import RuleSettings
from foretest.strategies.volatility import yearly_volatility


class Sleeve:
    """A rule's dealings in one symbol."""

    def __init__(self, broker: Broker, feed: Feed) -> None:
        self.feed = feed
        self._broker = broker
        self._holding = self._broker.getposition(feed)
        self._holding.target = 0.0
        self._tape = feed.tape
        self._side_since = 0

    def pursue(self, weight: float, settings: RuleSettings) -> None:
        holding = self._holding
        if settings.target_volatility:
            scale = settings.target_volatility / self._volatility[self._tape.bar]
            weight *= min(scale, self._broker.settings.max_leverage)
        if settings.max_weight:
            weight = max(min(weight, settings.max_weight), -settings.max_weight)
        if weight != holding.target or holding.missed or holding.stopped or settings.schedule:
            self._change(weight if weight == weight else 0.0, settings)

    def trim(self, max_weight: float) -> None:
        """Cut back a position that has outgrown the cap. The rule's own target stands."""
        weight = self._expected()
        if abs(weight) > max_weight + DUST:
            self._broker.aim(self._holding, copysign(max_weight, weight))

    def _change(self, weight: float, settings: RuleSettings) -> None:
        holding = self._holding
        if isinf(weight):
            raise RunError(f"The rule asked for a weight of {weight} in {self._tape.symbol}.")
        if holding.stopped and self._sits_out(weight, settings):
            return
        target = holding.target or 0.0
        # The same forecast return, worked out from another price, differs by rounding.
        is_new = abs(weight - target) > DUST * abs(target) or holding.missed
        if not (is_new or (settings.schedule and abs(weight - self._expected()) > DUST)):
            return
        leaves_side = weight * target <= 0
        if leaves_side and target and self._tape.bar - self._side_since < settings.min_hold:
            return
        if settings.band and weight and abs(weight - self._expected()) < settings.band:
            return
        if leaves_side:
            self._side_since = self._tape.bar
        self._order(float(weight))

    def _sits_out(self, weight: float, settings: RuleSettings) -> bool:
        """After a stop, the signal that was stopped out does not simply buy again."""
        holding = self._holding
        assert holding.stopped
        wait = settings.reenter_after
        has_waited = wait is not None and self._tape.bar - holding.stopped_bar >= wait
        if weight * holding.stopped.size < 0 and not has_waited:
            return True
        holding.stopped = None
        return False

    def _expected(self) -> float:
        """The weight there will be if nothing more is ordered."""
        pending = self._holding.pending
        return pending.target if pending else self._broker.account.weight(self._holding)

    def _order(self, weight: float) -> None:
        holding, broker = self._holding, self._broker
        holding.target = weight
        if weight or holding.size or holding.pending:
            broker.aim(holding, weight)
        holding.missed = False

    @cached_property
    def _volatility(self) -> "array[float]":
        return packed(yearly_volatility(self._tape))
