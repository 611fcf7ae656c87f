"""Orders whose price has come: which goes first, how much fills, and what becomes of the rest."""

from foretest.sim.account import Account, Holding
from foretest.sim.book import Book
from foretest.sim.sizing import NOT_CLOSING, Closing, Sizing, reduces
from foretest.sim.tape import Tape
from foretest.sim.ticket import (
    CANCELLED,
    CUT,
    FILLED,
    NO_LOT,
    NO_ROOM,
    NO_VOLUME,
    PENDING,
    REFUSED,
    TARGET,
    Ticket,
)


class Execution:
    def __init__(self, account: Account, book: Book) -> None:
        self.woken: list[Ticket] = []
        """Orders that fills have brought to life, for the exchange to take."""
        self._account = account
        self._book = book
        self._sizing = Sizing(account)

    def together(self, tickets: list[Ticket]) -> None:
        """Trade them at one moment, each at its symbol's mark."""
        if len(tickets) > 1:
            self._trade_sells_first(tickets)
        elif tickets:
            if tickets[0].kind == TARGET:
                self._sizing.size_targets(tickets)
            self.execute(tickets[0])

    def _trade_sells_first(self, tickets: list[Ticket]) -> None:
        """Whatever frees equity trades before whatever needs it.

        A `close()` goes before a stop, which it then cancels. Targets are sized on what is left.
        """
        sized = [each for each in tickets if each.kind != TARGET]
        growing = self._trade_reducing(sorted(sized, key=lambda each: each.is_exit))
        targets = [each for each in tickets if each.kind == TARGET and each.status == PENDING]
        self._sizing.size_targets(targets)
        self._trade_growing(growing + self._trade_reducing(targets))

    def _trade_reducing(self, tickets: list[Ticket]) -> list[Ticket]:
        growing = []
        for ticket in tickets:
            if ticket.is_exit or reduces(ticket.holding.size, ticket.remaining):
                self.execute(ticket)
            else:
                growing.append(ticket)
        return growing

    def _trade_growing(self, tickets: list[Ticket]) -> None:
        """A reversal is one fill, but the room that its closing half frees is there for all."""
        tickets.sort(key=lambda ticket: ticket.remaining > 0)
        closing = {
            each.holding: self._sizing.closing(each.holding)
            for each in tickets
            if self._will_reverse(each)
        }
        value = sum(each.value for each in closing.values())
        cost = sum(each.cost for each in closing.values())
        for ticket in tickets:
            own = closing.pop(ticket.holding, NOT_CLOSING)
            value, cost = value - own.value, cost - own.cost
            self.execute(ticket, Closing(value, cost) if closing else NOT_CLOSING)

    def _will_reverse(self, ticket: Ticket) -> bool:
        held = ticket.holding.size
        return (
            ticket.status == PENDING
            and not ticket.rivals
            and held * ticket.remaining < 0
            and abs(self._sizing.liquid(ticket.holding, ticket.remaining)) >= abs(held)
        )

    def execute(self, ticket: Ticket, closing: Closing = NOT_CLOSING) -> None:
        """Trade as much as the limits allow at the holding's mark. Every fill passes here."""
        if ticket.status != PENDING:
            return
        sizing, book, holding = self._sizing, self._book, ticket.holding
        wanted = sizing.wanted(ticket)
        liquid = sizing.liquid(holding, wanted)
        size = sizing.affordable(ticket, liquid, closing)
        if size:
            sizing.use_volume(holding, size)
            price, fee = self._account.fill(ticket, size)
            self.woken += book.after_fill(ticket, size, price, fee)
        if size != liquid:
            self._out_of_room(ticket)
        elif size != wanted:
            ticket.reason = NO_VOLUME
        elif ticket.kind == TARGET or ticket.is_exit:
            self._complete(ticket)
        elif abs(ticket.remaining) > 1e-9 * abs(ticket.size):
            book.end(ticket, REFUSED, NO_LOT)
        else:
            self._complete(ticket)

    def _complete(self, ticket: Ticket) -> None:
        if ticket.filled:
            self._book.end(ticket, CUT if ticket.reason else FILLED)
        elif ticket.kind == TARGET and ticket.target and not ticket.holding.size:
            has_lots = self._account.costs.settings.lot_size and self._account.equity > 0
            self._book.end(ticket, REFUSED, NO_LOT if has_lots else NO_ROOM)
        else:
            self._book.end(ticket, CANCELLED, "there was nothing to trade")

    def _out_of_room(self, ticket: Ticket) -> None:
        buyer = ticket.holding.tape
        if ticket.kind == TARGET and any(
            self._sells_after(buyer, each) for each in self._account.held
        ):
            ticket.reason = "waited for another symbol's sale"
        else:
            self._book.end(ticket, REFUSED, NO_ROOM)

    def _sells_after(self, buyer: Tape, holding: Holding) -> bool:
        """Whether a sale is on its way in a market that is closed, thin or trades later today."""
        sale, tape = holding.pending, holding.tape
        if sale is None or tape is buyer or abs(sale.target) >= abs(self._account.weight(holding)):
            return False
        is_later_today = bool(buyer.has_open[buyer.bar]) and not tape.has_open[tape.bar]
        return tape.tick != buyer.tick or sale.reason == NO_VOLUME or is_later_today
