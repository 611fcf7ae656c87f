"""How much an order trades: target weights become sizes, and the broker's limits cut them."""

from collections.abc import Sequence
from math import copysign, inf
from typing import NamedTuple

from foretest.sim.account import ROUNDING, Account, Holding
from foretest.sim.costs import whole_lots
from foretest.sim.ticket import Ticket

DUST = 1e-9
"""A trade worth less than this share of equity is not made."""
PRECISION = 1e-14
MAX_ROUNDS = 100


class Closing(NamedTuple):
    """The gross value of positions that are about to be closed, and what that will cost."""

    value: float
    cost: float


NOT_CLOSING = Closing(0.0, 0.0)


class Sizing:
    """Sizes depend on equity after costs, and costs on sizes. Costs are small, so a few rounds of
    substitution settle both."""

    def __init__(self, account: Account) -> None:
        settings = account.costs.settings
        self._account = account
        self._cost = account.costs.of_fill
        self._lot = settings.lot_size
        self._leverage = settings.max_leverage
        self._volume_share = settings.max_volume_share
        self._volume_used: dict[Holding, tuple[int, float]] = {}

    def size_targets(self, tickets: Sequence[Ticket]) -> None:
        """Size them all at their marks, so that each weight holds once all are paid for."""
        equity = self._equity_after(tickets)
        for ticket in tickets:
            holding = ticket.holding
            position = whole_lots(ticket.target * equity / holding.mark, self._lot)
            size = position - holding.size
            is_dust = position and abs(size) * holding.mark < DUST * equity
            ticket.remaining = 0.0 if is_dust else size

    def _equity_after(self, tickets: Sequence[Ticket]) -> float:
        before = equity = self._account.equity
        for _ in range(MAX_ROUNDS):
            guess, equity = equity, before
            for ticket in tickets:
                holding = ticket.holding
                size = ticket.target * guess / holding.mark - holding.size
                equity -= self._cost(size, holding.mark)
            if equity <= 0:
                return 0.0
            if abs(equity - guess) <= PRECISION * before:
                break
        return equity

    def wanted(self, ticket: Ticket) -> float:
        """What is left of an order, in whole lots. An exit takes no more than there is to exit."""
        size, held = ticket.remaining, ticket.holding.size
        if ticket.is_exit:
            size = copysign(min(abs(size), abs(held), _left_in_bracket(ticket)), size)
        if abs(size + held) <= ROUNDING * abs(held):
            return -held  # 0.1 + 0.2 - 0.3 must leave nothing open
        return whole_lots(size, self._lot)

    def liquid(self, holding: Holding, size: float) -> float:
        """As much of it as the volume cap leaves on this bar."""
        if self._volume_share is None:
            return size
        tape = holding.tape
        room = self._volume_share * tape.volume[tape.bar - 1] - self._used(holding)
        if abs(size) <= room:
            return size
        return whole_lots(copysign(room, size), self._lot) if room > 0 else 0.0

    def use_volume(self, holding: Holding, size: float) -> None:
        if self._volume_share is not None:
            self._volume_used[holding] = (holding.tape.bar, self._used(holding) + abs(size))

    def _used(self, holding: Holding) -> float:
        bar, used = self._volume_used.get(holding, (-1, 0.0))
        return used if bar == holding.tape.bar else 0.0

    def closing(self, holding: Holding) -> Closing:
        return Closing(abs(holding.size) * holding.mark, self._cost(-holding.size, holding.mark))

    def affordable(self, ticket: Ticket, size: float, elsewhere: Closing) -> float:
        """As much of it as the leverage limit allows. Closing is always allowed."""
        held, price = ticket.holding.size, ticket.holding.mark
        if reduces(held, size):
            return size
        equity = self._account.equity - elsewhere.cost
        others = self._account.gross + self._account.reserved - abs(held) * price - elsewhere.value
        limit = self._leverage * (equity - self._cost(size, price, ticket.limit))
        if others + abs(held + size) * price <= limit + ROUNDING * abs(equity):
            return size
        return self._largest(ticket, size, equity, others)

    def _largest(self, ticket: Ticket, wanted: float, equity: float, others: float) -> float:
        held, price = ticket.holding.size, ticket.holding.mark
        closing = -held if held * wanted < 0 else 0.0
        size = wanted
        for _ in range(MAX_ROUNDS):
            room = self._leverage * (equity - self._cost(size, price, ticket.limit)) - others
            opening = max(room / price - abs(held + closing), 0.0)
            guess, size = size, closing + copysign(opening, wanted)
            if abs(size - guess) <= PRECISION * abs(size):
                break
        if opening * price < DUST * equity:
            return closing
        lot = self._lot or (1 if ticket.size % 1 == 0 else None)  # who asks for 100 gets 97
        return closing + whole_lots(copysign(opening, wanted), lot)


def _left_in_bracket(exit_: Ticket) -> float:
    """What its entry bought, less what its exits have sold. A rule's stops know no such bound."""
    if exit_.order is None or exit_.parent is None:
        return inf
    return abs(exit_.parent.filled + sum(each.filled for each in exit_.parent.children))


def reduces(held: float, size: float) -> bool:
    return held * size <= 0 and abs(size) <= abs(held)
