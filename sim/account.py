"""The ledger: cash, positions, and the record of every fill and close."""

from array import array
from collections.abc import Sequence

import backtrader as bt

from foretest.sim.costs import Costs
from foretest.sim.tape import Clock, Tape
from foretest.sim.ticket import Ticket

ROUNDING = 1e-12
"""Relative to the amounts involved, anything smaller is an error of arithmetic."""

FILL_FIELDS = ("tick", "bar", "size", "price", "fee", "slippage", "position")


class Holding(bt.Position):
    """The position in one symbol, and what the strategy last wanted of it."""

    size: float

    def __init__(self, tape: Tape, number: int) -> None:
        super().__init__()
        self.tape = tape
        self.number = number
        self.mark = 0.0
        """The price it is valued at."""
        self.target: float | None = None
        """The weight that a rule last asked for, or zero after a stop."""
        self.pending: Ticket | None = None
        """The one target order on its way."""
        self.missed = False
        """The position is not on the side of `target`, and no target order is on its way."""
        self.exits: list[Ticket] = []
        self.stopped: Ticket | None = None
        """The rule's stop that closed it, until the rule moves on."""
        self.stopped_bar = 0


class Account:
    def __init__(self, tapes: Sequence[Tape], clock: Clock, costs: Costs) -> None:
        self.clock = clock
        self.costs = costs
        self.holdings = [Holding(tape, number) for number, tape in enumerate(tapes)]
        self.held: dict[Holding, None] = {}
        self.cash = self.equity = float(costs.settings.cash)
        self.gross = 0.0
        """Long plus short value."""
        self.reserved = 0.0
        """Within a bar, the room that other symbols' resting orders lay claim to."""
        self.fills: list[float] = []
        """`FILL_FIELDS`, fill after fill."""
        self.fill_tickets: list[Ticket] = []
        self.closes: list[float] = []
        """Cash, equity and gross value, tick after tick."""
        self.financing = array("d", [0.0]) * len(clock.days)
        self.interest = array("d", self.financing)

    def weight(self, holding: Holding) -> float:
        return holding.size * holding.mark / self.equity if self.equity > 0 else 0.0

    def charge_financing(self) -> None:
        """For the time since the last close, on what was held then."""
        tick, days = self.clock.tick, self.clock.days
        short_value = -sum(each.size * each.mark for each in self.held if each.size < 0)
        paid, earned = self.costs.financing(self.cash, short_value, days[tick] - days[tick - 1])
        self.financing[tick], self.interest[tick] = paid - earned, earned
        self.cash -= paid - earned

    def value_at_open(self) -> None:
        """A symbol with no fresh open stays at its last close."""
        tick = self.clock.tick
        net = gross = 0.0
        for holding in self.held:
            tape = holding.tape
            if tape.tick == tick and tape.has_open[tape.bar]:
                holding.mark = tape.open[tape.bar]
            value = holding.size * holding.mark
            net += value
            gross += abs(value)
        self.equity, self.gross = self.cash + net, gross

    def value_at_close(self) -> None:
        net = gross = 0.0
        for holding in self.held:
            tape = holding.tape
            holding.mark = mark = tape.close[tape.bar]
            value = holding.size * mark
            net += value
            gross += abs(value)
        self.equity, self.gross = self.cash + net, gross

    def revalue(self, holding: Holding, price: float) -> None:
        move = price - holding.mark
        self.equity += holding.size * move
        self.gross += abs(holding.size) * move
        holding.mark = price

    def fill(self, ticket: Ticket, size: float) -> tuple[float, float]:
        """Trade at the holding's mark. Return the price paid and the commission."""
        holding = ticket.holding
        market, before = holding.mark, holding.size
        price, fee = self.costs.quote(size, market, ticket.limit)
        slippage = size * (price - market)
        holding.update(size, price)
        if holding.size:
            self.held[holding] = None
        else:
            del self.held[holding]
        self.cash -= size * price + fee
        if abs(self.cash) < ROUNDING * self.equity:
            self.cash = 0.0
        self.equity -= slippage + fee
        self.gross += (abs(holding.size) - abs(before)) * market
        self.fills += (self.clock.tick, holding.tape.bar, size, price, fee, slippage, holding.size)
        self.fill_tickets.append(ticket)
        return price, fee
