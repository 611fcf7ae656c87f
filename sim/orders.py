"""backtrader's orders and notifications, for the strategies that see them."""

from collections import deque
from math import isfinite, nan
from typing import Any, Self

import backtrader as bt

from foretest.sim.account import Holding
from foretest.sim.costs import CommissionScheme
from foretest.sim.ticket import CANCELLED, EXPIRED, ON_CLOSE, PENDING, Ticket

KINDS = {
    bt.Order.Market: "market",
    bt.Order.Close: ON_CLOSE,
    bt.Order.Limit: "limit",
    bt.Order.Stop: "stop",
    bt.Order.StopLimit: "stop_limit",
    bt.Order.StopTrail: "stop_trail",
    bt.Order.StopTrailLimit: "stop_trail_limit",
}


class Order(bt.Order):
    ticket: Ticket

    def __init__(self, buys: bool) -> None:
        self.ordtype = self.Buy if buys else self.Sell
        vars(self).update(vars(self.p))  # spares each read a failed look-up
        super().__init__()

    def clone(self) -> Self:
        twin = _shallow_copy(self)
        self.executed.markpending()
        twin.executed = _shallow_copy(self.executed)
        return twin  # type: ignore[no-any-return]


def _shallow_copy(original: Any) -> Any:
    """As `copy.copy`, in a fifth of the time."""
    twin = object.__new__(type(original))
    twin.__dict__ = original.__dict__.copy()
    return twin


def ticket_for(order: Order, holding: Holding, tick: int) -> Ticket:
    kind, created = KINDS.get(order.exectype, "historical"), order.created
    ticket = Ticket(holding, tick, kind, nan, order.size, remaining=order.size, order=order)
    if kind != "market" and order.valid:
        ticket.expires = order.valid
    if kind == "limit":
        ticket.price = ticket.limit = created.price
    elif kind.startswith("stop"):
        ticket.price = ticket.stop = created.price
        ticket.limit = created.pricelimit if kind.endswith("limit") else None
        if "trail" in kind:
            ticket.trail_amount = order.trailamount or 0.0
            ticket.trail_share = order.trailpercent or 0.0
    return ticket


def fault_in(ticket: Ticket) -> str:
    """Why no broker could take this order; empty if one could."""
    if ticket.kind == "historical":
        return "an order that names its own fill price is not simulated"
    if not isfinite(ticket.size):
        return f"its size is {ticket.size}"
    for price in (ticket.stop, ticket.limit):
        if price is not None and not isfinite(price):
            return f"its price is {price}"
    return ""


class Notifier:
    """Keeps each backtrader order in step with its ticket, and queues the news."""

    def __init__(self, scheme: CommissionScheme) -> None:
        self.queue: deque[Order] = deque()
        self.is_heard = True
        """False if nothing listens, which saves copying an order at each change."""
        self.submitted: list[Order] = []
        self._scheme = scheme

    def submit(self, order: Order) -> None:
        order.submit()
        self.submitted.append(order)
        self._announce(order)

    def accept_submitted(self) -> None:
        for order in self.submitted:
            if order.status == order.Submitted:
                order.accept()
                self._announce(order)
        self.submitted.clear()

    def filled(self, ticket: Ticket, size: float, price: float, fee: float) -> None:
        if (order := ticket.order) is None:
            return
        holding = ticket.holding
        closed, opened, cost = holding.upclosed, holding.upopened, holding.price_orig
        closing_fee = fee * closed / size
        order.ordtype = order.Buy if size > 0 else order.Sell  # a gap can turn a target round
        order.comminfo = self._scheme
        order.executed.add(
            holding.tape.days[holding.tape.bar], size, price,
            closed, -closed * cost, closing_fee,
            opened, opened * price, fee - closing_fee,
            -closed * (price - cost), holding.size, holding.price,
        )  # fmt: skip
        for child in ticket.children:
            if child.order:
                child.order.activate()

    def still_open(self, ticket: Ticket) -> None:
        """After a bar: report a partial fill, and show where a trailing stop has moved."""
        if (order := ticket.order) is None:
            return
        if ticket.stop is not None:
            order.created.price = ticket.stop
        elif ticket.kind.startswith("stop"):
            order.triggered = True
        if ticket.limit is not None and ticket.kind != "limit":
            order.created.pricelimit = ticket.limit
        if len(order.executed.exbits) > order.executed.p2:
            order.partial()
            self._announce(order)

    def ended(self, ticket: Ticket) -> None:
        if (order := ticket.order) is None:
            return
        executed = order.executed
        if len(executed.exbits) > executed.p2:
            order.completed()
            executed.remsize = 0
        else:
            order.status = _unfilled_status(ticket)
            executed.dt = order.data.datetime[0]
        self._announce(order)

    def _announce(self, order: Order) -> None:
        if self.is_heard:
            self.queue.append(order.clone())
        else:
            order.executed.markpending()


def _unfilled_status(ticket: Ticket) -> int:
    assert ticket.status != PENDING
    if ticket.status == EXPIRED:
        return int(bt.Order.Expired)
    if ticket.status == CANCELLED or ticket.filled:
        return int(bt.Order.Canceled)
    return int(bt.Order.Margin if "max_leverage" in ticket.reason else bt.Order.Rejected)
