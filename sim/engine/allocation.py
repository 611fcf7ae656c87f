"""From a rule's weights to orders, under the settings that every rule shares."""

from __future__ import annotations

from math import copysign, inf, isnan

from foretest.sim.engine.exchange import Exchange
from foretest.sim.engine.orders import Holding
from foretest.sim.engine.risk import Risks, Sizer, Wish, Wishes
from foretest.sim.engine.sizing import DUST
from foretest.sim.native.library import entry
from foretest.sim.native.records import Array, List, Memory, Record


class Overlays(Record):
    """Those settings, from `RuleSettings`."""

    is_due: Array[int]
    """By row, whether the rule decides."""
    is_scheduled: bool
    min_hold: int
    target_volatility: float
    max_weight: float
    band: float
    reenter_after: int


class Weights(Record):
    """What a rule wants at its coming decisions: a table with a column a symbol."""

    table: Array[float]
    stride: int
    """From one decision's row of it to the next. With 0, one row serves them all."""
    start: int = 0

    def of(self, holding: Holding) -> float:
        weight = self.table[self.start + holding.symbol]
        return 0.0 if isnan(weight) else weight + 0.0

    def move_on(self) -> None:
        self.start += self.stride


class Rebalancer(Record):
    """From the weight that a rule wants in one symbol to the order, if any, that it calls for."""

    exchange: Exchange
    holding: Holding
    wish: Wish
    is_active: bool = False
    side_since: int = 0

    def rebalance(self, overlays: Overlays) -> None:
        holding, target, weight = self.holding, self.holding.target, self.wish.weight
        if not (weight or target.weight or holding.size or holding.pending or target.stopped_side):
            return
        if overlays.max_weight:
            weight = max(min(weight, overlays.max_weight), -overlays.max_weight)
        if self.is_sitting_out(weight, overlays):
            return
        target.move_on()
        if self._is_called_for(weight, overlays) and not self._is_held_back(weight, overlays):
            if weight * target.weight <= 0:
                self.side_since = holding.history.bar
            self._order(weight)

    def is_sitting_out(self, weight: float, overlays: Overlays) -> bool:
        """After a stop, the signal that was stopped out does not simply buy again."""
        target = self.holding.target
        waited = self.holding.history.bar - target.stopped_bar
        return weight * target.stopped_side > 0 and waited < overlays.reenter_after

    def leave(self) -> None:
        """Close the position, whatever the schedule and `min_hold` say."""
        self.holding.target.move_on()
        self._order(0.0)

    def trim(self, max_weight: float) -> None:
        """Cut back a position that has outgrown the cap. The rule's own target stands."""
        weight = self._expected()
        if abs(weight) > max_weight + DUST:
            self.exchange.book.place_target(self.holding, copysign(max_weight, weight))

    def _is_called_for(self, weight: float, overlays: Overlays) -> bool:
        target = self.holding.target
        # The same forecast return, worked out from another price, differs by rounding.
        if abs(weight - target.weight) > DUST * abs(target.weight) or target.missed:
            return True
        return overlays.is_scheduled and abs(weight - self._expected()) > DUST

    def _is_held_back(self, weight: float, overlays: Overlays) -> bool:
        last, held_for = self.holding.target.weight, self.holding.history.bar - self.side_since
        if last and weight * last <= 0 and held_for < overlays.min_hold:
            return True
        return overlays.band > 0 and weight != 0 and abs(weight - self._expected()) < overlays.band

    def _expected(self) -> float:
        """The weight there will be if nothing more is ordered."""
        pending = self.holding.pending
        return pending.target if pending else self.exchange.account.weight(self.holding)

    def _order(self, weight: float) -> None:
        if weight or self.holding.size or self.holding.pending:
            self.exchange.book.place_target(self.holding, weight)
        self.holding.target.ask(weight)


Rebalancers = List[Rebalancer]


class Allocation(Record):
    """Hands each symbol its weight when the rule's schedule says so."""

    exchange: Exchange
    rebalancers: Rebalancers
    active: Rebalancers
    sizer: Sizer | None = None
    members: int = 0
    """How many the rule is asked about."""

    @entry
    def __init__(self, memory: Memory, exchange: Exchange) -> None:
        self.exchange = exchange
        self.rebalancers, self.active = Rebalancers(memory), Rebalancers(memory)
        for holding in exchange.account.holdings:
            holding.target.ask(0.0)
            self.rebalancers.append(Rebalancer(memory, exchange, holding, Wish(memory, holding)))

    @entry
    def size_by(self, sizer: Sizer, risks: Risks) -> None:
        self.sizer = sizer
        for each in self.rebalancers:
            each.wish.risk = risks[each.holding.symbol]

    @entry
    def admit(self, joins: Array[int], is_asked: Array[int]) -> None:
        """Mark the members that have reached their row in `joins`, and sell the leavers. One that
        a new pick's indicators are not ready for stays active, to go flat."""
        self.active.clear()
        self.members = 0
        for each in self.rebalancers:
            symbol, is_member = each.holding.symbol, each.holding.history.is_member
            is_asked[symbol] = is_member and joins[symbol] <= self.exchange.clock.row
            self.members += is_asked[symbol]
            if each.is_active and not is_member:
                each.leave()
            each.is_active = is_member and (each.is_active or is_asked[symbol] != 0)
            if each.is_active:
                self.active.append(each)
        if self.exchange.delistings.last_return == self.exchange.clock.row:
            self._repay()

    @entry
    def decide(self, weights: Weights, overlays: Overlays) -> None:
        """At the close of the clock's row."""
        if not self.active:
            return
        if overlays.is_due[self.exchange.clock.row]:
            for each in self.active:
                each.wish.weight = weights.of(each.holding)
            weights.move_on()
            if overlays.target_volatility and self.sizer:
                self._aim_at_target(self.sizer, overlays)
            for each in self.active:
                each.rebalance(overlays)
        if overlays.max_weight:
            for each in self.active:
                each.trim(overlays.max_weight)

    @entry
    def run_until(self, stop: int, weights: Weights, overlays: Overlays) -> None:
        """Decide on this row and trade the next, until the clock shows `stop` or the last."""
        exchange = self.exchange
        while exchange.clock.row < stop:
            if not exchange.is_ruined:
                self.decide(weights, overlays)
            if exchange.clock.is_at_end:
                return
            exchange.run_bar()

    def _aim_at_target(self, sizer: Sizer, overlays: Overlays) -> None:
        wishes = Wishes(self.exchange.scratch)
        for each in self.active:
            weight = each.wish.weight
            if 0 < abs(weight) < inf and not each.is_sitting_out(weight, overlays):
                wishes.append(each.wish)
        if wishes:
            sizer.size(wishes, self.exchange.clock.row, overlays.target_volatility, self.members)

    def _repay(self) -> None:
        """The money of a payout that is taken back has been spent. Do not go on borrowing it."""
        account = self.exchange.account
        if account.margin > (1 + DUST) * account.equity:
            for holding in account.held:
                holding.target.renew()
