"""One bar of trading, in the order things happen: the open, the range, the close."""

from typing import NamedTuple

from foretest.sim.account import Account, Holding
from foretest.sim.book import Book
from foretest.sim.execution import Execution
from foretest.sim.pricing import Bar, price_within, rest_of_bar, trades_at, trail
from foretest.sim.ticket import CANCELLED, EXPIRED, ON_CLOSE, PENDING, Ticket


class Touch(NamedTuple):
    """An order whose price lies within a bar."""

    is_limit: bool
    price: float
    ticket: Ticket


class Exchange:
    def __init__(self, account: Account, book: Book) -> None:
        self.ambiguous_bars = 0
        """How often a stop and its target both lay within one bar."""
        self._account = account
        self._book = book
        self._execution = Execution(account, book)
        self._woken = self._execution.woken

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
            elif ticket.kind != ON_CLOSE and tape.has_open[tape.bar]:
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
        self._execution.together(ready)
        return resting

    def _trade_range(self, resting: list[Ticket]) -> None:
        by_symbol: dict[Holding, list[Ticket]] = {}
        for ticket in resting + self._trade_woken_at_once():
            by_symbol.setdefault(ticket.holding, []).append(ticket)
        account, for_the_close = self._account, []
        for holding, tickets in by_symbol.items():
            tape, at = holding.tape, holding.tape.bar
            if not tape.has_range[at]:
                for_the_close += tickets
                continue
            claim = _largest_position(holding, tickets)
            overshoot = account.costs.stop_overshoot(tape)
            bar = Bar(tape.open[at], tape.high[at], tape.low[at], tape.close[at], overshoot)
            self._trade_within(tickets, bar)
            # Filled or not, or the next symbol's fill would depend on this one's whole bar.
            account.reserved += max(claim - abs(holding.size) * holding.mark, 0.0)
        account.reserved = 0.0
        if for_the_close := [each for each in for_the_close if each.status == PENDING]:
            self._trade_close(for_the_close)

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
                self._execution.execute(ticket)
            else:
                waiting.append(ticket)
        return waiting

    def _trade_within(self, tickets: list[Ticket], bar: Bar) -> None:
        touches = _in_order_of_touch(tickets, bar)
        for is_limit, price, ticket in touches:
            if ticket.status != PENDING:
                continue
            targets = [] if is_limit else _limits_in_reach(touches)
            self._account.revalue(ticket.holding, price)
            self._execution.execute(ticket)
            self.ambiguous_bars += any(each.status == CANCELLED for each in targets)
            if self._woken:
                self._trade_within(self._trade_woken_at_once(), rest_of_bar(bar, ticket, price))


def _in_order_of_touch(tickets: list[Ticket], bar: Bar) -> list[Touch]:
    """A bar does not say whether its high or its low came first.

    So stops beat limits, and then the side of the open that ends worse comes first.
    """
    touches = []
    for ticket in tickets:
        is_limit = ticket.stop is None
        if ticket.status == PENDING and (price := price_within(ticket, bar)) is not None:
            touches.append(Touch(is_limit, price, ticket))
    if len(touches) < 2:
        return touches
    touches.sort(key=lambda touch: abs(touch.price - bar.open))
    gains: dict[tuple[bool, bool], float] = {}
    for is_limit, price, ticket in touches:
        gains.setdefault((is_limit, price > bar.open), _gain(ticket, price, bar.close))
    return sorted(
        touches, key=lambda touch: (touch.is_limit, gains[touch.is_limit, touch.price > bar.open])
    )


def _gain(ticket: Ticket, price: float, close: float) -> float:
    """What a fill at that price has made by the close, for each unit."""
    return close - price if ticket.size > 0 else price - close


def _largest_position(holding: Holding, tickets: list[Ticket]) -> float:
    """In money, if all its orders on one side were filled."""
    buys = sum(each.remaining for each in tickets if each.size > 0 and not each.is_exit)
    sells = sum(each.remaining for each in tickets if each.size < 0 and not each.is_exit)
    return max(abs(holding.size + buys), abs(holding.size + sells)) * holding.mark


def _limits_in_reach(touches: list[Touch]) -> list[Ticket]:
    return [each.ticket for each in touches if each.is_limit and each.ticket.status == PENDING]
