"""The life of orders: placing, waking, ending, and what one's end does to the others."""

from collections.abc import Sequence
from typing import Protocol

from foretest.core.calendar import format_time
from foretest.sim.account import Holding
from foretest.sim.protection import PROTECTIVE_KINDS, Protection
from foretest.sim.tape import Clock
from foretest.sim.ticket import CANCELLED, CUT, FILLED, PENDING, REFUSED, TARGET, Ticket

Opening = tuple[Ticket, float, int]
"""The order that opened a position, its price and its bar."""


class Listener(Protocol):
    def filled(self, ticket: Ticket, size: float, price: float, fee: float) -> None: ...

    def ended(self, ticket: Ticket) -> None: ...


class Book:
    def __init__(self, clock: Clock, listener: Listener) -> None:
        self.tickets: list[Ticket] = []
        """Every order ever placed."""
        self.live: dict[Ticket, None] = {}
        """Those that may trade, oldest first."""
        self.protection: Protection | None = None
        self._openings: dict[Holding, Opening] = {}
        self._clock = clock
        self._listener = listener

    def place(self, ticket: Ticket) -> None:
        """List an order and let it trade from its symbol's next bar, or once its parent has."""
        holding, parent = ticket.holding, ticket.parent
        if self._clock.tick < holding.tape.start:
            self.end(ticket, REFUSED, "the symbol may not be traded before its first forecast bar")
        elif ticket.kind == TARGET:
            if holding.pending:
                self.end(holding.pending, CANCELLED, "replaced by a newer target")
            holding.pending = ticket
            self.live[ticket] = None
        elif parent is None or parent.filled:
            self._wake(ticket)
        elif parent.status != PENDING:
            self.end(ticket, REFUSED, "its parent order had ended")

    def after_fill(self, ticket: Ticket, size: float, price: float, fee: float) -> list[Ticket]:
        """Do what follows from a fill. Return the orders that it brings to life."""
        holding = ticket.holding
        is_first = not ticket.filled
        ticket.filled += size
        ticket.remaining -= size
        self._listener.filled(ticket, size, price, fee)
        if ticket.rivals:
            self._cancel(ticket.rivals, ticket, "another order of its group filled")
        if ticket.kind in PROTECTIVE_KINDS:
            self._stop_out(ticket)
        woken = []
        if is_first and ticket.children:
            woken = [child for child in ticket.children if child.status == PENDING]
        opened = holding.size and holding.upopened == holding.size
        if holding.exits and (opened or not holding.size):
            exits, holding.exits = holding.exits, []
            self._cancel(exits, ticket, "the position was closed")
        if opened:
            self._openings[holding] = (ticket, price, holding.tape.bar)
            if self.protection:
                guards = self.protection.exits(ticket, price, self._clock.tick)
                self.tickets += guards
                woken += guards
        for each in woken:
            self._wake(each)
        return woken

    def protect(self, protection: Protection | None) -> None:
        """Guard new positions so, and at this close move the stops of those that are open."""
        if protection == self.protection:
            return
        self.protection = protection
        for holding, (entry, price, bar) in self._openings.items():
            stale = [each for each in holding.exits if each.kind in PROTECTIVE_KINDS]
            self._cancel(stale, entry, "the rule's stops changed")
            if protection and holding.size:
                closes = holding.tape.close[bar : holding.tape.bar + 1]
                for guard in protection.exits(entry, price, self._clock.tick, closes):
                    self.tickets.append(guard)
                    self._wake(guard)

    def end(self, ticket: Ticket, status: str, reason: str = "") -> None:
        if ticket.status != PENDING:
            return
        if ticket.filled and status != FILLED:
            status = CUT
        ticket.status = status
        ticket.reason = (
            "; ".join(filter(None, (ticket.reason, reason))) if ticket.reason else reason
        )
        self.live.pop(ticket, None)
        holding = ticket.holding
        if holding.pending is ticket:
            holding.pending = None
            holding.missed = bool(ticket.target) and holding.size * ticket.target <= 0
        self._listener.ended(ticket)
        if ticket.rivals or ticket.children or ticket.parent:
            self._end_relatives(ticket)

    def cancel_all(self, reason: str) -> None:
        when = format_time(self._clock.times[self._clock.tick])
        for ticket in self.tickets:
            self.end(ticket, CANCELLED, f"{reason} on {when}")

    def _wake(self, ticket: Ticket) -> None:
        self.live[ticket] = None
        if ticket.parent and ticket.size * ticket.holding.size < 0:
            ticket.is_exit = True
            ticket.holding.exits.append(ticket)

    def _end_relatives(self, ticket: Ticket) -> None:
        def outranked(group: Sequence[Ticket]) -> list[Ticket]:
            """An order that its rival's fill has cancelled does not cancel that rival in turn."""
            return [each for each in group if ticket.filled or not each.filled]

        if ticket.rivals:
            self._cancel(outranked(ticket.rivals), ticket, "another order of its group ended")
        if not ticket.filled:
            self._cancel(ticket.children, ticket, "its parent order never filled")
        if (parent := ticket.parent) and ticket in parent.children:
            bracket = [parent, *outranked(parent.children)]
            self._cancel(bracket, ticket, "another order of its bracket ended")

    def _stop_out(self, ticket: Ticket) -> None:
        """The rule's wish to hold this side is void, but not a wish to reverse."""
        holding = ticket.holding
        if holding.pending and holding.pending.target * ticket.size <= 0:
            self.end(holding.pending, CANCELLED, f"the {ticket.kind} came first")
        if holding.pending or holding.target is None:
            return
        if holding.target:
            holding.stopped, holding.stopped_bar = ticket, holding.tape.bar
        holding.target, holding.missed = 0.0, bool(holding.size)

    def _cancel(self, tickets: Sequence[Ticket], cause: Ticket, reason: str) -> None:
        for ticket in tickets:
            if ticket is not cause:
                self.end(ticket, CANCELLED, reason)
