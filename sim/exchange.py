"""One bar of trading, in the order things happen: the open, the range, the close."""

from collections.abc import Sequence

from foretest.sim.account import Account, Holding
from foretest.sim.book import Book
from foretest.sim.pricing import (
    Bar,
    price_within,
    reaches_limit,
    rest_of_bar,
    trades_at,
    trail,
)
from foretest.sim.sizing import Sizing, reduces
from foretest.sim.tape import Tape
from foretest.sim.ticket import (
    CANCELLED,
    CUT,
    EXPIRED,
    FILLED,
    NO_LOT,
    NO_ROOM,
    NO_VOLUME,
    ON_CLOSE,
    PENDING,
    REFUSED,
    TARGET,
    Ticket,
)


class Exchange:
    def __init__(self, account: Account, book: Book) -> None:
        self.ambiguous_bars = 0
        """How often a stop and its target both lay within one bar."""
        self._account = account
        self._book = book
        self._sizing = Sizing(account)
        self._woken: list[Ticket] = []

    def trade(self) -> None:
        """Give a chance to every order whose symbol has a fresh bar."""
        tick = self._account.clock.tick
        from_open, at_close = [], []
        for ticket in tuple(self._book.live):
            tape = ticket.holding.tape
            if tape.tick != tick:
                continue
            if ticket.expires is not None and tape.days[tape.bar] > ticket.expires:
                self._book.end(ticket, EXPIRED, "its validity ran out")
            elif ticket.kind != ON_CLOSE and tape.bar >= tape.first_range:
                from_open.append(ticket)
            elif ticket.kind != ON_CLOSE or self._is_session_over(ticket):
                at_close.append(ticket)
        if from_open:
            self._trade_from_open(from_open)
        if at_close:
            self._trade_close(at_close)
        for ticket in self._book.live:
            tape = ticket.holding.tape
            if (ticket.trail_share or ticket.trail_amount) and tape.tick == tick:
                trail(ticket, tape.close[tape.bar])

    def _is_session_over(self, ticket: Ticket) -> bool:
        tape, placed = ticket.holding.tape, self._account.clock.days[ticket.tick]
        return int(tape.days[tape.bar]) > int(placed) or tape.ends_session[tape.bar]

    def _trade_from_open(self, tickets: list[Ticket]) -> None:
        self._account.value_at_open()
        for ticket in tickets:
            holding = ticket.holding
            holding.mark = holding.tape.open[holding.tape.bar]
        resting = self._trade_at_marks(tickets)
        if resting or self._woken:
            self._trade_range(resting)

    def _trade_close(self, tickets: list[Ticket]) -> None:
        self._account.value_at_close()
        for ticket in tickets:
            holding = ticket.holding
            holding.mark = holding.tape.close[holding.tape.bar]
        self._trade_at_marks(tickets)
        if self._woken:
            self._trade_woken_at_once()

    def _trade_at_marks(self, tickets: list[Ticket]) -> list[Ticket]:
        """Trade those that accept their symbol's mark, all at one moment. Return the others."""
        ready: list[Ticket] = []
        resting: list[Ticket] = []
        for ticket in tickets:
            (ready if trades_at(ticket, ticket.holding.mark) else resting).append(ticket)
        if len(ready) > 1:
            self._trade_sells_first(ready)
        elif ready:
            if ready[0].kind == TARGET:
                self._sizing.size_targets(ready)
            self._execute(ready[0])
        return resting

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
                self._execute(ticket)
            else:
                growing.append(ticket)
        return growing

    def _trade_growing(self, tickets: list[Ticket]) -> None:
        tickets.sort(key=lambda ticket: ticket.remaining > 0)
        reversing = {each.holding: each for each in tickets if self._will_reverse(each)}
        for ticket in tickets:
            reversing.pop(ticket.holding, None)
            self._execute(ticket, tuple(reversing.values()))

    def _will_reverse(self, ticket: Ticket) -> bool:
        held = ticket.holding.size
        return (
            ticket.status == PENDING
            and not ticket.rivals
            and held * ticket.remaining < 0
            and abs(self._sizing.liquid(ticket.holding, ticket.remaining)) >= abs(held)
        )

    def _trade_range(self, resting: list[Ticket]) -> None:
        by_symbol: dict[Holding, list[Ticket]] = {}
        for ticket in resting + self._trade_woken_at_once():
            by_symbol.setdefault(ticket.holding, []).append(ticket)
        for holding, tickets in by_symbol.items():
            tape, at = holding.tape, holding.tape.bar
            self._trade_within(
                tickets, Bar(tape.open[at], tape.high[at], tape.low[at], tape.close[at])
            )

    def _trade_woken_at_once(self) -> list[Ticket]:
        """Exits are live from their entry's fill. Return those that must wait for a price."""
        tick, waiting = self._account.clock.tick, []
        while self._woken:
            ticket = self._woken.pop(0)
            holding = ticket.holding
            is_same_market = ticket.parent is not None and ticket.parent.holding is holding
            if holding.tape.tick != tick or ticket.kind == ON_CLOSE or not is_same_market:
                continue
            if trades_at(ticket, holding.mark):
                self._execute(ticket)
            else:
                waiting.append(ticket)
        return waiting

    def _trade_within(self, tickets: list[Ticket], bar: Bar) -> None:
        """A bar does not say whether its high or its low came first, so stops beat limits."""
        reached = []
        for ticket in tickets:
            is_limit = ticket.stop is None
            if ticket.status == PENDING and (price := price_within(ticket, bar)) is not None:
                reached.append((is_limit, abs(price - bar.open), len(reached), price, ticket))
        for is_limit, _, _, price, ticket in sorted(reached):
            if ticket.status != PENDING:
                continue
            targets = [] if is_limit else [each[-1] for each in reached if each[0]]
            targets = [each for each in targets if each.status == PENDING]
            self._account.revalue(ticket.holding, price)
            self._execute(ticket)
            self.ambiguous_bars += any(
                each.status == CANCELLED and reaches_limit(each, bar) for each in targets
            )
            if self._woken:
                self._trade_within(self._trade_woken_at_once(), rest_of_bar(bar, ticket, price))

    def _execute(self, ticket: Ticket, reversing: Sequence[Ticket] = ()) -> None:
        """Trade as much as the limits allow at the holding's mark. Every fill passes here."""
        if ticket.status != PENDING:
            return
        sizing, book, holding = self._sizing, self._book, ticket.holding
        wanted = sizing.wanted(ticket)
        liquid = sizing.liquid(holding, wanted)
        size = sizing.affordable(ticket, liquid, reversing)
        if size:
            sizing.use_volume(holding, size)
            price, fee = self._account.fill(ticket, size)
            self._woken += book.after_fill(ticket, size, price, fee)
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
        is_later_today = tape.bar < tape.first_range and buyer.bar >= buyer.first_range
        return tape.tick != buyer.tick or sale.reason == NO_VOLUME or is_later_today
