"""The stop-loss, take-profit and trailing stop that a rule puts on every position it opens."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import copysign, inf

from foretest.sim.ticket import Ticket

PROTECTIVE_KINDS = ("stop_loss", "trailing_stop", "take_profit")


@dataclass(frozen=True)
class Protection:
    """Distances, as shares of the price at which the position was opened."""

    stop_loss: float | None = None
    take_profit: float | None = None
    trailing_stop: float | None = None

    def exits(
        self, entry: Ticket, price: float, tick: int, closes: Sequence[float] = ()
    ) -> list[Ticket]:
        """The orders that guard the position which `entry` opened, after these closes."""
        side = copysign(1, entry.holding.size)
        group: list[Ticket] = []
        for kind in PROTECTIVE_KINDS:
            if (distance := getattr(self, kind)) is None:
                continue
            ticket = Ticket(entry.holding, tick, kind, size=-entry.holding.size, parent=entry)
            if kind == "take_profit":
                ticket.price = ticket.limit = price * (1 + side * distance)
            else:
                trails = closes if kind == "trailing_stop" else ()
                best = (max if side > 0 else min)([price, *trails])
                ticket.price = ticket.stop = best * (1 - side * distance)
            ticket.trail_share = distance if kind == "trailing_stop" else 0.0
            ticket.remaining = -side * inf  # the whole position, however it is resized
            ticket.is_exit = True
            group.append(ticket)
        return group
