"""What a strategy hears of its orders, and its positions as it sees them."""

import datetime as dt
from collections import deque
from collections.abc import Sequence
from math import ceil

import backtrader as bt

from foretest.sim.bt.commission import CommissionScheme
from foretest.sim.bt.feed import BaseFeed
from foretest.sim.bt.orders import STOP_KINDS, BtOrder, BuyOrder, SellOrder, TargetBuy, TargetSell
from foretest.sim.bt.refusals import AbsentError
from foretest.sim.engine.book import Book, Event
from foretest.sim.engine.orders import Order, OrderKind, Reason, Status


class Position(bt.Position):
    """backtrader writes the time and the close into each open position on every bar. Here they are
    looked up when they are read."""

    def __init__(self, feed: BaseFeed) -> None:
        self._feed = feed
        self._last_fill: int | None = None
        super().__init__()

    @property
    def datetime(self) -> dt.datetime:
        """The current bar's while it is open, and afterwards that of the bar that closed it."""
        if self._last_fill is None:
            raise AbsentError(
                f"The strategy reads position.datetime before any fill in {self._feed._name}. "
                "Check `if self.position` first."
            )
        ago = 0 if self.size else self._last_fill - self._feed._timeline.bar
        return self._feed.datetime.datetime(ago)  # type: ignore[no-any-return]

    @datetime.setter
    def datetime(self, bar: int) -> None:
        """`update` passes on what it is given, which is the number of the fill's bar."""
        self._last_fill = bar

    @property
    def adjbase(self) -> float | None:
        """The last close at which it was open."""
        if self._last_fill is None:
            return None
        return self._feed[0 if self.size else self._last_fill - len(self._feed)]

    @adjbase.setter
    def adjbase(self, price: None) -> None:
        """backtrader starts it at None."""

    def __len__(self) -> int:
        return ceil(abs(self.size))  # type: ignore[no-any-return]


class Notifier:
    """Keeps backtrader's orders and positions in step with the engine's, and queues the news."""

    def __init__(
        self, book: Book, schemes: Sequence[CommissionScheme], positions: Sequence[Position]
    ) -> None:
        book.is_followed = True
        self.bt_orders: dict[int, BtOrder] = {}
        """By number. Only those that the strategy placed itself have one."""
        self.queue: deque[BtOrder] = deque()
        self.is_heard = True
        """False if nothing listens, which saves copying an order at each change."""
        self.unaccepted: list[BtOrder] = []
        self.stops: list[BtOrder] = []
        """Those whose levels may move."""
        self.events = book.events
        self._schemes = schemes
        self._positions = positions
        self._last_filled: dict[int, BtOrder] = {}
        """By symbol."""
        self._just_filled: dict[int, BtOrder] = {}
        """The news of this bar's fills. It says Partial until the order ends."""

    def submitted(self, bt_order: BtOrder) -> None:
        self._announce(bt_order, bt.Order.Submitted)
        self.unaccepted.append(bt_order)
        if bt_order.exectype and bt_order._booked.kind in STOP_KINDS:
            self.stops.append(bt_order)

    def accept(self) -> None:
        """Before a bar trades."""
        for bt_order in self.unaccepted:
            if bt_order.status == bt.Order.Submitted:
                self._announce(bt_order, bt.Order.Accepted)
        self.unaccepted.clear()

    def catch_up(self) -> None:
        for event in self.events.drain():
            if event.size:
                self._filled(event)
            elif bt_order := self.bt_orders.get(event.number):
                self._ended(bt_order, self._just_filled.pop(event.number, None))

    def after_bar(self) -> None:
        if self.events.count:
            self.catch_up()
        self._just_filled.clear()
        if self.stops:
            self.stops[:] = filter(_show_levels, self.stops)

    def _filled(self, event: Event) -> None:
        number, symbol, size, price = event.number, event.symbol, event.size, event.price
        if number < 0:
            self._adopt(event.order)
        if (bt_order := self.bt_orders.get(number)) is not None and size == bt_order._size:
            size = bt_order._size  # a whole number stays one
        position = self._positions[symbol]
        history, cost = position._feed._timeline, position.price
        outcome = position.update(size, price, history.bar)
        if bt_order is None:
            return
        self._last_filled[symbol] = bt_order
        if bt_order.is_target:
            bt_order.__class__ = TargetBuy if size > 0 else TargetSell  # a gap can turn it
        scheme = self._schemes[symbol]
        if scheme._is_foreign:
            scheme = scheme._at_fill(event.rate, event.unit_gain, price - cost)
        day, bt_order.comminfo = history.days[history.bar], scheme
        bt_order._unbooked += ((scheme, day, price, event.fee, cost, outcome, size),)
        if event.completes:
            self._announce(bt_order, bt.Order.Completed)
        else:
            self._just_filled[number] = self._announce(bt_order, bt.Order.Partial)

    def _adopt(self, imposed: Order) -> None:
        """A strategy hears of a payout or a margin call as of a market order, which closes its
        trade. It does not hear of a payout taken back, which it would mistake for an entry. And a
        rule, which has no fills of its own, hears of none."""
        latest = self._last_filled.pop if imposed.is_transfer else self._last_filled.get
        last = latest(imposed.symbol, None)
        is_told = imposed.kind in (OrderKind.DELISTING, OrderKind.MARGIN_CALL)
        if is_told and last is not None and imposed.number not in self.bt_orders:
            side = BuyOrder if imposed.size > 0 else SellOrder
            bt_order = side(last.owner, last.data, abs(imposed.size), tradeid=last.tradeid)
            bt_order._booked, self.bt_orders[imposed.number] = imposed, bt_order

    def _ended(self, bt_order: BtOrder, news: BtOrder | None) -> None:
        order = bt_order._booked
        if order.was_rationed and not bt_order.is_target:
            self._announce(bt_order, bt.Order.Margin)
        elif news is not None and order.reason != Reason.RUIN:
            bt_order.status = news.status = bt.Order.Completed
        else:
            bt_order.executed.dt = bt_order.data.datetime[0]
            self._announce(bt_order, _status_without_fill(order))

    def _announce(self, bt_order: BtOrder, status: int) -> BtOrder:
        bt_order.status = status
        if not self.is_heard:
            return bt_order
        self.queue.append(news := bt_order.clone())
        return news


def _show_levels(bt_order: BtOrder) -> bool:
    """Where its stop and its limit have moved to. False once it has ended."""
    order, created = bt_order._booked, bt_order.created.__dict__
    if order.has_stop:
        created["price"] = order.stop
    elif order.is_live:
        bt_order.triggered = True
    if order.has_limit:
        created["pricelimit"] = order.limit
    return order.is_pending


def _status_without_fill(order: Order) -> int:
    if order.status == Status.EXPIRED:
        return int(bt.Order.Expired)
    if order.status == Status.CANCELLED or order.filled:
        return int(bt.Order.Canceled)
    return int(bt.Order.Margin if order.reason == Reason.NO_ROOM else bt.Order.Rejected)
