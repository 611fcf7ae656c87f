"""An order, as the broker keeps it."""

from __future__ import annotations

from dataclasses import dataclass
from math import nan
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from foretest.sim.account import Holding
    from foretest.sim.orders import Order

PENDING: Final = "pending"
FILLED: Final = "filled"
CUT: Final = "cut"
REFUSED: Final = "refused"
EXPIRED: Final = "expired"
CANCELLED: Final = "cancelled"

TARGET: Final = "target"
MARKET: Final = "market"
ON_CLOSE: Final = "close"

NO_ROOM: Final = "not enough equity within broker.max_leverage"
NO_VOLUME: Final = "held back by broker.max_volume_share"
NO_LOT: Final = "rounded down to whole lots of broker.lot_size"


@dataclass(slots=True, eq=False)
class Ticket:
    """It is far lighter than a backtrader order, which exists only if the strategy can see it."""

    # What was asked. None of it changes afterwards.
    holding: Holding
    tick: int
    kind: str
    target: float = nan
    """A share of equity, turned into a size at the fill."""
    size: float = nan
    price: float = nan

    # What it waits for.
    stop: float | None = None
    """None once touched: a stop then becomes a market order, and a stop-limit a limit."""
    limit: float | None = None
    trail_amount: float = 0.0
    trail_share: float = 0.0
    expires: float | None = None

    # The orders it is tied to.
    parent: Ticket | None = None
    children: tuple[Ticket, ...] = ()
    """They wake when it fills."""
    rivals: list[Ticket] | None = None
    """The group, itself included, of which one cancels the others."""
    is_exit: bool = False
    """It only reduces the position, and ends with it."""
    order: Order | None = None

    # What became of it.
    remaining: float = nan
    filled: float = 0.0
    status: str = PENDING
    reason: str = ""
