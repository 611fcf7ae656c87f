"""backtrader's orders, and what the engine makes of them."""

import datetime as dt
from functools import cached_property
from math import copysign, inf, isfinite
from operator import attrgetter
from typing import Any, NoReturn, Self

import backtrader as bt
from backtrader.order import OrderData
from backtrader.utils import AutoOrderedDict

from foretest.core.errors import RunError
from foretest.sim.bt.feed import Feed
from foretest.sim.bt.refusals import refuse, refused
from foretest.sim.engine.orders import Order, OrderKind, Reason

PLACE_ANEW = "Cancel the order, and place a new one."
ORDER_KINDS = {
    bt.Order.Market: OrderKind.MARKET,
    bt.Order.Close: OrderKind.CLOSE,
    bt.Order.Limit: OrderKind.LIMIT,
    bt.Order.Stop: OrderKind.STOP,
    bt.Order.StopLimit: OrderKind.STOP_LIMIT,
    bt.Order.StopTrail: OrderKind.STOP_TRAIL,
    bt.Order.StopTrailLimit: OrderKind.STOP_TRAIL_LIMIT,
    bt.Order.Historical: OrderKind.HISTORICAL,
}
TRAILING_KINDS = frozenset({OrderKind.STOP_TRAIL, OrderKind.STOP_TRAIL_LIMIT})
STOP_KINDS = TRAILING_KINDS | {OrderKind.STOP, OrderKind.STOP_LIMIT}
LIMITED = frozenset({OrderKind.STOP_LIMIT, OrderKind.STOP_TRAIL_LIMIT})
"""The stops that become limits."""
_AT_A_LEVEL = frozenset({bt.Order.Limit, bt.Order.Stop, bt.Order.StopLimit})


class _BuiltDirectly(type(bt.Order)):  # type: ignore[misc]
    """backtrader's metaclass takes longer to hand out `params` than the broker takes to fill."""

    __call__ = type.__call__

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
        return type.__new__(cls, name, bases, body)


class BtOrder(bt.Order, metaclass=_BuiltDirectly):
    """An order as a strategy sees it. Its costly attributes are made only when asked for."""

    _booked: Order
    """The order in the book that it stands for."""
    _fault = Reason.NONE
    """Why no broker could take it."""
    simulated = triggered = is_target = False
    histnotify = True
    broker = None
    comminfo: bt.CommInfoBase | None = None
    position = _generation = 0
    _unbooked: tuple[tuple[Any, ...], ...] = ()
    """Fills that `executed` has yet to take in, as arguments of `_add_fill`."""
    _sign: int
    _executed: OrderData | None = None
    _expires: float | None = None
    _valid: float | None = None

    def __init__(
        self,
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
        self.owner, self.data, self.plen = owner, data, data._history.bar + 1
        self.size = self._size = self._sign * size
        self.exectype = exectype or bt.Order.Market
        self.price, self.pricelimit = price, plimit
        self.trailamount, self.trailpercent = trailamount, trailpercent
        if valid is not None:
            self._valid = _valid_until(valid, data)
            # A daily bar ends after the midnight that a date stands for.
            is_over = type(valid) is dt.date and data.p.timeframe >= bt.TimeFrame.Days
            self._expires = self._valid - is_over or None
        self.tradeid, self.oco, self.parent, self.transmit = tradeid, oco, parent, transmit
        if info:
            self.info.update(info)

    @property
    def p(self) -> "Arguments":
        return Arguments(self)

    params = p

    valid = property(attrgetter("_valid"), refused("Changing order.valid", PLACE_ANEW))

    @property
    def plimit(self) -> float | None:
        return self.pricelimit

    @cached_property
    def info(self) -> AutoOrderedDict:
        return AutoOrderedDict()

    @property
    def executed(self) -> OrderData:
        if self._executed is None:
            self._executed = OrderData(remsize=self._size)
        for fill in self._unbooked:
            _add_fill(self._executed, *fill)
        self._unbooked = ()
        if self.status == bt.Order.Completed:
            self._executed.remsize = 0
        return self._executed

    @cached_property
    def created(self) -> OrderData:
        history, bar = self.data._history, self.plen - 1
        close = history.close[bar]
        price = self.price or self.pricelimit or close
        if self.price == 0 and self.exectype in _AT_A_LEVEL:  # backtrader takes 0 for none
            price = 0.0
        return OrderData(
            history.days[bar], self._size, price, self.pricelimit, 0, close,
            self.trailamount, self.trailpercent,
        )  # fmt: skip

    @property
    def dteos(self) -> float:
        day = self.data.num2date(self.created.dt)
        return float(self.data.date2num(dt.datetime.combine(day, self.data.p.sessionend)))

    def cancel(self) -> None:
        self.owner.broker.cancel(self)

    def active(self) -> bool:
        return self.parent is None or bool(self.parent._booked.filled)

    def clone(self) -> Self:
        """A snapshot for a notification. As in backtrader, it shares `info` and `created`."""
        executed, info, created = self.executed, self.info, self.created
        executed.markpending()
        twin: Self = shallow_copy(self)
        twin._executed, twin.info, twin.created = shallow_copy(executed), info, created
        return twin

    __getattr__ = object.__getattribute__


def _add_fill(
    executed: OrderData,
    scheme: bt.CommInfoBase,
    day: float,
    price: float,
    fee: float,
    cost: float,
    outcome: tuple[float, float, float, float],
    size: float,
) -> None:
    """`cost` is the position's price before, and `outcome` what `Position.update` returned."""
    held, average, opened, closed = outcome
    closing_fee = fee * closed / size
    executed.add(
        day, size, price,
        closed, scheme.getvaluesize(-closed, cost), closing_fee,
        opened, scheme.getvaluesize(opened, price), fee - closing_fee,
        scheme.profitandloss(-closed, cost, price), held, average,
    )  # fmt: skip


class BuyOrder(BtOrder, bt.BuyOrder):
    _sign = 1


class SellOrder(BtOrder, bt.SellOrder):
    _sign = -1


class TargetOrder(BtOrder):
    """From `order_target_percent`. It is sized at the fill, unless the strategy reads its size on
    the bar that places it: a stop for that size must match, so it is then held to it."""

    is_target = True

    @property
    def size(self) -> float:
        self.owner.broker._fix_size(self._booked, self._size)
        return self._known_size()

    @size.setter
    def size(self, size: float) -> None:
        self._size = size

    @cached_property
    def created(self) -> OrderData:
        created = super().created
        created.__class__, created._order = TargetTerms, self
        return created

    def _known_size(self) -> float:
        order = self._booked
        return order.filled if order.filled and not order.is_pending else self._size

    def __str__(self) -> str:
        """Printing it holds it to nothing, or a log's level would change the result."""
        plain = shallow_copy(self)
        plain.__class__ = BuyOrder if self.isbuy() else SellOrder
        plain.size = self._known_size()
        return str(plain)


class TargetTerms(OrderData):
    size = property(lambda self: self._order.size)


class TargetBuy(TargetOrder, BuyOrder):
    pass


class TargetSell(TargetOrder, SellOrder):
    pass


class Arguments:
    """An order's `params`: its own attributes, but for a size without a sign."""

    __slots__ = ("_order",)
    simulated = False

    def __init__(self, order: BtOrder) -> None:
        self._order = order

    def __getattr__(self, name: str) -> Any:
        value = getattr(object.__getattribute__(self, "_order"), name)
        return abs(value) if name == "size" else value


class SentTerms(OrderData):
    """`created`, once the book has taken its prices. A change here would not reach the book."""

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        refuse(f"Changing order.created.{name}", PLACE_ANEW)


def shallow_copy(original: Any) -> Any:
    """As `copy.copy`, in a fifth of the time."""
    twin = object.__new__(type(original))
    twin.__dict__ = original.__dict__.copy()
    return twin


def _valid_until(valid: Any, data: Feed) -> float:
    """A date, a time span from this bar, `Order.DAY` or a day number, as a day number."""
    if isinstance(valid, dt.timedelta):
        now = data.datetime.datetime()
        valid = now + valid if valid else dt.datetime.combine(now, data.p.sessionend)
    elif type(valid) is dt.date:
        valid = dt.datetime.combine(valid, dt.time.min)
    return float(data.date2num(valid) if isinstance(valid, dt.datetime) else valid)


def write_terms(bt_order: BtOrder, order: Order) -> Reason:
    """Copy the prices of an order that is not for the market. Return why no broker could take
    them, if none could."""
    created, kind = bt_order.created, order.kind
    if bt_order._expires is not None:
        order.expires = bt_order._expires
    if kind == OrderKind.CLOSE:
        bt_order.data._history.tell_sessions()
    elif kind == OrderKind.LIMIT:
        order.price = order.limit = created.price
    elif kind in STOP_KINDS:
        _write_stop(bt_order, order)
    created.__class__ = SentTerms
    if kind == OrderKind.HISTORICAL:
        return Reason.OWN_PRICE
    has_price = kind == OrderKind.CLOSE or isfinite(order.price)
    has_limit = kind not in LIMITED or isfinite(order.limit)
    return Reason.NONE if has_price and has_limit else Reason.BAD_PRICE


def _write_stop(bt_order: BtOrder, order: Order) -> None:
    created = bt_order.created
    price, limit = float(created.price), float(created.pricelimit)
    if order.kind in TRAILING_KINDS:
        order.trail_amount = bt_order.trailamount or 0.0
        order.trail_share = bt_order.trailpercent or 0.0
        if order.trail_share >= 1:
            raise RunError(f"trailpercent is {bt_order.trailpercent}, but 0.05 means 5%.")
        order.stop = copysign(inf, order.size)
        order.trail(price)
        price, limit = order.stop, order.stop - (price - limit)
        created.price = price
    order.price = order.stop = price
    if order.kind in LIMITED:
        order.limit = created.pricelimit = limit
