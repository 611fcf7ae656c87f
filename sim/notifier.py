"""Keeps each backtrader order in step with its ticket, and queues the news for the strategy."""

from collections import deque
from collections.abc import Iterable

import backtrader as bt

from foretest.sim.costs import CommissionScheme
from foretest.sim.orders import Order
from foretest.sim.ticket import CANCELLED, EXPIRED, NO_ROOM, Ticket


class Notifier:
    def __init__(self, scheme: CommissionScheme) -> None:
        self.queue: deque[Order] = deque()
        self.is_heard = True
        """False if nothing listens, which saves copying an order at each change."""
        self.submitted: list[Order] = []
        self._scheme = scheme
        self._just_filled: dict[Ticket, Order] = {}
        """The news of this bar's fills. It says Partial until the order ends."""

    def submit(self, order: Order) -> None:
        self._announce(order, bt.Order.Submitted)
        self.submitted.append(order)

    def accept_submitted(self) -> None:
        for order in self.submitted:
            if order.status == bt.Order.Submitted:
                self._announce(order, bt.Order.Accepted)
        self.submitted.clear()

    def filled(self, ticket: Ticket, size: float, price: float, fee: float) -> None:
        if (order := ticket.order) is None:
            return
        holding = ticket.holding
        closed, opened, cost = holding.upclosed, holding.upopened, holding.price_orig
        closing_fee = fee * closed / size
        order.ordtype = bt.Order.Buy if size > 0 else bt.Order.Sell  # a gap can turn a target round
        order.comminfo = self._scheme
        order.unbooked += ((
            holding.tape.days[holding.tape.bar], size, price,
            closed, -closed * cost, closing_fee,
            opened, opened * price, fee - closing_fee,
            -closed * (price - cost), holding.size, holding.price,
        ),)  # fmt: skip
        self._just_filled[ticket] = self._announce(order, bt.Order.Partial)

    def ended(self, ticket: Ticket) -> None:
        if (order := ticket.order) is None:
            return
        if (news := self._just_filled.pop(ticket, None)) is not None:
            order.status = news.status = bt.Order.Completed
        else:
            order.executed.dt = order.data.datetime[0]
            self._announce(order, _status_without_fill(ticket))

    def still_open(self, tickets: Iterable[Ticket]) -> None:
        """After a bar, show where stops have moved."""
        self._just_filled.clear()
        for ticket in tickets:
            if ticket.order is not None and ticket.kind.startswith("stop"):
                _show_levels(ticket, ticket.order)

    def _announce(self, order: Order, status: int) -> Order:
        order.status = status
        if not self.is_heard:
            return order
        self.queue.append(news := order.clone())
        return news


def _show_levels(ticket: Ticket, order: Order) -> None:
    if ticket.stop is None:
        order.triggered = True
    else:
        order.created.price = ticket.stop
    if ticket.limit is not None:
        order.created.pricelimit = ticket.limit


def _status_without_fill(ticket: Ticket) -> int:
    if ticket.status == EXPIRED:
        return int(bt.Order.Expired)
    if ticket.status == CANCELLED or ticket.filled:
        return int(bt.Order.Canceled)
    return int(bt.Order.Margin if NO_ROOM in ticket.reason else bt.Order.Rejected)
