"""backtrader's order, as a strategy sees it, and the ticket that the broker makes of it."""

import datetime as dt
from functools import cached_property
from math import copysign, inf, isfinite, nan
from typing import Any, Self

import backtrader as bt
from backtrader.order import OrderData
from backtrader.utils import AutoOrderedDict

from foretest.core.errors import RunError
from foretest.sim.account import Holding
from foretest.sim.feed import Feed
from foretest.sim.pricing import trail
from foretest.sim.ticket import MARKET, ON_CLOSE, Ticket

KINDS = {
    bt.Order.Market: MARKET,
    bt.Order.Close: ON_CLOSE,
    bt.Order.Limit: "limit",
    bt.Order.Stop: "stop",
    bt.Order.StopLimit: "stop_limit",
    bt.Order.StopTrail: "stop_trail",
    bt.Order.StopTrailLimit: "stop_trail_limit",
    bt.Order.Historical: "historical",
}


class _BuiltDirectly(type(bt.Order)):  # type: ignore[misc]
    """backtrader's metaclass takes longer to hand out `params` than the broker takes to fill."""

    __call__ = type.__call__


class Order(bt.Order, metaclass=_BuiltDirectly):
    """It has every attribute of a stock order, but makes the costly ones only when asked."""

    ticket: Ticket
    simulated = triggered = False
    histnotify = True
    broker = None
    comminfo: bt.CommInfoBase | None = None
    position = 0
    unbooked: tuple[tuple[float, ...], ...] = ()
    """Fills that `executed` has yet to take in, as arguments of `OrderData.add`."""
    _executed: OrderData | None = None

    def __init__(
        self,
        buys: bool,
        owner: bt.Strategy,
        data: Feed,
        size: float,
        price: float | None = None,
        plimit: float | None = None,
        exectype: int | None = None,
        valid: Any = None,
        tradeid: int = 0,
        oco: Self | None = None,
        trailamount: float | None = None,
        trailpercent: float | None = None,
        parent: Self | None = None,
        transmit: bool = True,
        **info: Any,
    ) -> None:
        self.ref, self.status = next(bt.Order.refbasis), bt.Order.Created
        self.owner, self.data, self.plen = owner, data, data.tape.bar + 1
        self.ordtype, self.size = (bt.Order.Buy, size) if buys else (bt.Order.Sell, -size)
        self.exectype = exectype or bt.Order.Market
        self.price, self.pricelimit = price, plimit
        self.trailamount, self.trailpercent = trailamount, trailpercent
        self.valid = None if valid is None else _last_valid_day(valid, data)
        self.tradeid, self.oco, self.parent, self.transmit = tradeid, oco, parent, transmit
        if info:
            self.info.update(info)

    @property
    def p(self) -> Self:
        return self

    @property
    def plimit(self) -> float | None:
        return self.pricelimit

    @cached_property
    def info(self) -> AutoOrderedDict:
        return AutoOrderedDict()

    @property
    def executed(self) -> OrderData:
        if self._executed is None:
            self._executed = OrderData(remsize=self.size)
        for fill in self.unbooked:
            self._executed.add(*fill)
        self.unbooked = ()
        if self.status == bt.Order.Completed:
            self._executed.remsize = 0
        return self._executed

    @cached_property
    def created(self) -> OrderData:
        tape, bar = self.data.tape, self.plen - 1
        close = tape.close[bar]
        price = self.price or self.pricelimit or close
        return OrderData(
            tape.days[bar], self.size, price, self.pricelimit, 0, close,
            self.trailamount, self.trailpercent,
        )  # fmt: skip

    @property
    def dteos(self) -> float:
        day = bt.num2date(self.created.dt)
        return float(bt.date2num(dt.datetime.combine(day, self.data.p.sessionend)))

    def active(self) -> bool:
        return self.parent is None or bool(self.parent.ticket.filled)

    def clone(self) -> Self:
        """A snapshot for a notification. As in backtrader, it shares `info` and `created`."""
        executed, info, created = self.executed, self.info, self.created
        executed.markpending()
        twin: Self = _shallow_copy(self)
        twin._executed, twin.info, twin.created = _shallow_copy(executed), info, created
        return twin

    __getattr__ = object.__getattribute__


Order.params = Order.p  # in the class body, the metaclass would take it for a declaration


def _shallow_copy(original: Any) -> Any:
    """As `copy.copy`, in a fifth of the time."""
    twin = object.__new__(type(original))
    twin.__dict__ = original.__dict__.copy()
    return twin


def _last_valid_day(valid: Any, data: Feed) -> float:
    """A date, a time span from this bar, `Order.DAY` or a day number, as a day number."""
    if isinstance(valid, dt.timedelta):
        now = data.datetime.datetime()
        valid = now + valid if valid else dt.datetime.combine(now, data.p.sessionend)
    return float(bt.date2num(valid) if isinstance(valid, dt.date) else valid)


def ticket_for(order: Order, holding: Holding, tick: int) -> Ticket:
    kind, size = KINDS[order.exectype], order.size
    ticket = Ticket(holding, tick, kind, nan, size, remaining=size, order=order)
    if kind != MARKET:
        ticket.expires = order.valid or None
        _copy_prices(order, ticket)
    if order.oco is not None:
        rival = order.oco.ticket
        ticket.rivals = rival.rivals = rival.rivals or [rival]
        ticket.rivals.append(ticket)
    if order.parent is not None:
        ticket.parent = order.parent.ticket
        ticket.parent.children += (ticket,)
    return ticket


def _copy_prices(order: Order, ticket: Ticket) -> None:
    created = order.created
    if ticket.kind == "limit":
        ticket.price = ticket.limit = float(created.price)
    elif ticket.kind.startswith("stop"):
        price, limit = float(created.price), float(created.pricelimit)
        if "trail" in ticket.kind:
            ticket.trail_amount = order.trailamount or 0.0
            ticket.trail_share = order.trailpercent or 0.0
            if ticket.trail_share >= 1:
                raise RunError(f"trailpercent is {order.trailpercent}, but 0.05 means 5%.")
            ticket.stop = copysign(inf, ticket.size)
            trail(ticket, price)
            price, limit = ticket.stop, ticket.stop - (price - limit)
            created.price = price
        ticket.price = ticket.stop = price
        if ticket.kind.endswith("limit"):
            ticket.limit = created.pricelimit = limit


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
