"""The life of orders: placing, waking, ending, and what one's end does to the others."""

from __future__ import annotations

from math import copysign, inf, nan

from foretest.sim.engine.bars import Clock
from foretest.sim.engine.orders import (
    Holding,
    Holdings,
    Order,
    OrderKind,
    Orders,
    Protection,
    Reason,
    Status,
)
from foretest.sim.native.library import entry
from foretest.sim.native.records import List, Memory, Record

MOST_DEPTH = 200


class Event(Record):
    """A fill, as things stood then. With no size, it is the end of an order."""

    order: Order
    number: int
    """The order's."""
    size: float = 0.0
    price: float = nan
    fee: float = 0.0
    symbol: int = 0
    rate: float = nan
    unit_gain: float = nan
    completes: bool = False
    """The order ended with this fill, as asked. That needs no event of its own."""


Events = List[Event]


class Book(Record):
    space: Memory
    clock: Clock
    orders: Orders
    """Every order ever placed."""
    live: Orders
    """Those that may trade, oldest first. One that has ended stays until `tidy`."""
    dormant: Orders
    """Those that wait for their parent, and may expire meanwhile."""
    withdrawn: Orders
    """Too late for the bar that was running. They end with it."""
    woken: Orders
    """Those that fills have brought to life, for the exchange to take."""
    troubled: Orders
    """Those that were refused or cut, or expired."""
    entered: Holdings
    """Each that has ever had a position."""
    events: Events
    """What has yet to be told, if `is_followed`."""
    put_off: Orders
    depth: int = 0
    """These two are for `_follow_end`."""
    is_tidy: bool = True
    imposed: int = 0
    is_followed: bool = False
    protection: Protection | None = None

    def __init__(self, memory: Memory, clock: Clock) -> None:
        self.space, self.clock = memory, clock
        self.orders, self.live, self.dormant = Orders(memory), Orders(memory), Orders(memory)
        self.withdrawn, self.woken, self.troubled = Orders(memory), Orders(memory), Orders(memory)
        self.entered, self.events, self.put_off = Holdings(memory), Events(memory), Orders(memory)

    @entry
    def write(self, holding: Holding, kind: OrderKind, size: float) -> Order:
        """List a new order. It does nothing until it is placed."""
        order = Order(self.space, holding, self.clock.row, kind, size)
        order.number = len(self.orders)
        self.orders.append(order)
        return order

    @entry
    def add_rival(self, order: Order, rival: Order) -> None:
        if not rival.rivals:
            rival.rivals = Orders(self.space)
            rival.rivals.append(rival)
        order.rivals = rival.rivals
        order.rivals.append(order)

    @entry
    def add_child(self, parent: Order, child: Order) -> None:
        if not parent.children:
            parent.children = Orders(self.space)
        parent.children.append(child)
        child.parent = parent

    def place_target(self, holding: Holding, weight: float) -> None:
        """Ask for that share of equity, to be sized at the symbol's next open."""
        order = self.write(holding, OrderKind.TARGET, nan)
        order.target = weight
        self.place(order)

    @entry
    def place(self, order: Order) -> None:
        """Let a listed order trade from its symbol's next bar, or once its parent has."""
        holding, parent = order.holding, order.parent
        order.placed_at = self.clock.decision
        if self.clock.row < holding.history.bars.start:
            self.end(order, Status.REFUSED, Reason.TOO_EARLY)
        elif holding.history.is_delisted:
            self.end(order, Status.REFUSED, Reason.DELISTED)
        elif _enters_outsider(order):
            self.end(order, Status.REFUSED, Reason.NO_MEMBER)
        elif order.kind == OrderKind.TARGET:
            if holding.pending:
                self.withdraw(holding.pending, Reason.REPLACED)
            holding.pending = order
            self._wake(order)
        elif not parent or parent.filled:
            self._wake(order)
        elif not parent.is_pending:
            self.end(order, Status.REFUSED, Reason.PARENT_HAD_ENDED)
        elif order.expires < inf:
            self.dormant.append(order)

    def fix_size(self, order: Order, size: float) -> None:
        """Turn a target that has just been placed into a market order."""
        order.kind, order.target = OrderKind.MARKET, nan
        order.size = order.remaining = size
        order.holding.pending = None

    def impose(self, holding: Holding, row: int, kind: OrderKind, size: float) -> Order:
        """An order that the strategy did not ask for. It is not listed."""
        self.imposed += 1
        order = Order(self.space, holding, row, kind, size)
        order.number = -self.imposed
        return order

    def impose_exit(self, holding: Holding, row: int, kind: OrderKind) -> Order:
        """It can trade at once."""
        order = self.impose(holding, row, kind, -holding.size)
        order.is_exit = True
        holding.exits.append(order)
        self._wake(order)
        return order

    @entry
    def withdraw(self, order: Order, reason: Reason) -> None:
        """Cancel it, unless it is at work in a bar that another symbol's close has cut into."""
        if not (order.is_live and _is_at_work(order, self.clock.decision)):
            self.end(order, Status.CANCELLED, reason)
        elif order.withdrawal == Reason.NONE:
            order.withdrawal = reason
            self.withdrawn.append(order)

    def tidy(self) -> None:
        if self.is_tidy:
            return
        self.is_tidy = True
        for order in self.live.drain():
            if order.is_live:
                self.live.append(order)

    def after_bar(self) -> None:
        """As in backtrader, a bracket's entry has had this bar before its exits expire."""
        for order in self.dormant.drain():
            if order.is_live or not order.is_pending:
                continue
            if order.has_expired:
                self.end(order, Status.EXPIRED, Reason.TIMED_OUT)
            else:
                self.dormant.append(order)
        for order in self.withdrawn.drain():
            if order.holding.history.is_fresh:
                self.end(order, Status.CANCELLED, order.withdrawal)
            else:
                self.withdrawn.append(order)
        for order in self.live:
            if order.trails and order.is_live and order.holding.history.is_fresh:
                order.trail(order.holding.history.close)

    def after_fill(self, order: Order, size: float, price: float, fee: float) -> None:
        """Do what follows from a fill."""
        holding, is_first = order.holding, order.filled == 0
        self._note_fill(order, size, price, fee)
        if order.rivals:
            self._cancel(order.rivals, order, Reason.RIVAL_FILLED)
        if order.is_protective:
            self._stop_out(order)
        has_opened = holding.size != 0 and holding.size * (holding.size - size) <= 0
        if has_opened or not holding.size:
            self._cancel(holding.exits, order, Reason.POSITION_CLOSED)
            holding.exits.clear()
        if is_first and order.children:
            self._wake_children(order.children)
        if has_opened:
            self._after_entry(order, price)

    def after_transfer(self, order: Order, price: float) -> None:
        self._note_fill(order, order.size, price, 0.0)
        self.end(order, Status.FILLED, Reason.NONE)

    @entry
    def protect(self, protection: Protection | None) -> None:
        """Guard new positions so, and at this close move the stops of those that are open."""
        self.protection = protection
        for holding in self.entered:
            for stale in holding.exits:
                if stale.is_protective:
                    self.withdraw(stale, Reason.STOPS_CHANGED)
            if protection and holding.size:
                first, side = len(self.orders), copysign(1, holding.size)
                best = holding.history.best_close_since(holding.entry_bar, side)
                self._write_guards(holding, protection, best)
                for number in range(first, len(self.orders)):
                    self.place(self.orders[number])

    @entry
    def end(self, order: Order, status: Status, reason: Reason) -> None:
        if not order.is_pending:
            return
        order.status = Status.CUT if reason != Reason.NONE and order.filled else status
        order.reason, order.is_live, self.is_tidy = reason, False, False
        if order.status != Status.FILLED and order.status != Status.CANCELLED and order.number >= 0:
            self.troubled.append(order)
        if order.holding.pending == order:
            order.holding.pending = None
            order.holding.target.order_ended(order)
        if self.is_followed:
            self._note_end(order)
        if order.rivals or order.children or (order.parent and not order.is_protective):
            self._follow_end(order)

    def _note_end(self, order: Order) -> None:
        if self.events and order.status == Status.FILLED and not order.was_rationed:
            last = self.events[len(self.events) - 1]
            if last.order == order:
                last.completes = True
                return
        self.events.append(Event(self.space, order, order.number))

    def _follow_end(self, order: Order) -> None:
        """Each end may bring on others. A very long chain is put off, to spare the stack."""
        if self.depth == MOST_DEPTH:
            self.put_off.append(order)
            return
        self.depth += 1
        self._end_relatives(order)
        while self.depth == 1 and self.put_off:
            self._end_relatives(self.put_off.pop())
        self.depth -= 1

    def _note_fill(self, order: Order, size: float, price: float, fee: float) -> None:
        order.filled += size
        order.remaining -= size
        if self.is_followed:
            event, holding = Event(self.space, order, order.number, size, price, fee), order.holding
            event.symbol, event.rate, event.unit_gain = (
                order.symbol,
                holding.rate,
                holding.unit_gain,
            )
            self.events.append(event)

    def _wake(self, order: Order) -> None:
        if order.is_live or not order.is_pending:
            return
        order.is_live = True
        self.live.append(order)
        if order.parent and order.size * order.holding.size < 0:
            order.is_exit = True
            order.holding.exits.append(order)

    def _wake_children(self, children: Orders) -> None:
        for child in children:
            if child.has_expired:
                return
        for child in children:
            if child.is_pending:
                self._wake(child)
                self.woken.append(child)

    def _after_entry(self, order: Order, price: float) -> None:
        holding = order.holding
        if not holding.entry:
            self.entered.append(holding)
        holding.entry, holding.entry_price, holding.entry_bar = order, price, holding.history.bar
        if self.protection:
            first = len(self.orders)
            self._write_guards(holding, self.protection, price)
            for number in range(first, len(self.orders)):
                self._wake(self.orders[number])
                self.woken.append(self.orders[number])

    def _write_guards(self, holding: Holding, protection: Protection, best_close: float) -> None:
        side, price = copysign(1, holding.size), holding.entry_price
        if protection.stop_loss:
            guard = self._write_guard(holding, OrderKind.STOP_LOSS)
            guard.price = guard.stop = _moved(price, -side * protection.stop_loss)
        if protection.trailing_stop:
            guard = self._write_guard(holding, OrderKind.TRAILING_STOP)
            best = max(price, best_close) if side > 0 else min(price, best_close)
            guard.price = guard.stop = _moved(best, -side * protection.trailing_stop)
            guard.trail_share = protection.trailing_stop
        if protection.take_profit:
            guard = self._write_guard(holding, OrderKind.TAKE_PROFIT)
            guard.price = guard.limit = _moved(price, side * protection.take_profit)

    def _write_guard(self, holding: Holding, kind: OrderKind) -> Order:
        guard = self.write(holding, kind, -holding.size)
        guard.parent, guard.is_exit = holding.entry, True
        guard.remaining = copysign(inf, guard.size)  # the whole position, however it is resized
        return guard

    def _end_relatives(self, order: Order) -> None:
        if order.rivals:
            self._cancel_outranked(order.rivals, order, Reason.RIVAL_ENDED)
        if order.children and not order.filled:
            self._cancel(order.children, order, Reason.PARENT_UNFILLED)
        if order.parent and order.parent.children:
            self.end(order.parent, Status.CANCELLED, Reason.BRACKET_ENDED)
            self._cancel_outranked(order.parent.children, order, Reason.BRACKET_ENDED)

    def _stop_out(self, stop: Order) -> None:
        """A rule's stop cancels its target on the same side. A target that reverses stands."""
        holding = stop.holding
        if holding.pending and holding.pending.target * stop.size <= 0:
            holding.pending.stopped_by = stop.kind
            self.end(holding.pending, Status.CANCELLED, Reason.STOPPED_OUT)
        if not holding.pending:
            holding.target.stop_out(stop)

    def _cancel(self, orders: Orders, cause: Order, reason: Reason) -> None:
        for order in orders:
            if order != cause:
                self.end(order, Status.CANCELLED, reason)

    def _cancel_outranked(self, orders: Orders, cause: Order, reason: Reason) -> None:
        """An order that its rival's fill has cancelled does not cancel that rival in turn."""
        for order in orders:
            if cause.filled or not order.filled:
                self.end(order, Status.CANCELLED, reason)


def _moved(price: float, share: float) -> float:
    """Up by that share, even from below zero."""
    return price * (1 + copysign(share, share * price))


def _is_at_work(order: Order, now: float) -> bool:
    history = order.holding.history
    is_too_late = order.kind != OrderKind.CLOSE and history.next_opens_before(order.placed_at)
    return history.next_opens_before(now) and not is_too_late


def _enters_outsider(order: Order) -> bool:
    """Whether it could only open a position in a symbol that is outside the universe."""
    if order.holding.size or order.parent or order.target == 0:
        return False
    return not order.holding.history.is_member
