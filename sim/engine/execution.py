"""Orders whose price has come: which goes first, how much fills, and what becomes of the rest."""

from __future__ import annotations

from math import copysign, inf

from foretest.sim.engine.account import Account
from foretest.sim.engine.bars import NO_TRADE, History
from foretest.sim.engine.book import Book
from foretest.sim.engine.orders import Holding, Holdings, Order, OrderKind, Orders, Reason, Status
from foretest.sim.engine.sizing import (
    Closing,
    affordable,
    allowed,
    closing_of,
    liquid,
    ration,
    reduces,
    size_targets,
    use_volume,
    wanted,
)
from foretest.sim.native.records import Memory, Record


class Execution(Record):
    account: Account
    book: Book
    scratch: Memory
    sellers: Holdings
    """Those whose sale a purchase might wait for."""

    def together(self, orders: Orders) -> None:
        """Trade them at one moment, each at its market price."""
        if len(orders) > 1:
            self._trade_sells_first(orders)
        elif orders:
            if orders[0].kind == OrderKind.TARGET:
                size_targets(self.account, orders)
            self.execute(orders[0])

    def execute(self, order: Order, is_maker: bool = False) -> None:
        self._execute(order, Closing(0.0, 0.0), is_maker)

    def _trade_sells_first(self, orders: Orders) -> None:
        """Whatever frees equity trades before whatever needs it.

        A `close()` goes before a stop, which it then cancels. Targets are sized on what is left.
        """
        exits, targets, growing = Orders(self.scratch), Orders(self.scratch), Orders(self.scratch)
        for order in orders:
            if order.kind == OrderKind.TARGET:
                targets.append(order)
            elif order.is_exit:
                exits.append(order)
            else:
                self._trade_if_reducing(order, growing)
        for order in exits:
            self.execute(order)
        size_targets(self.account, targets)
        for order in targets:
            self._trade_if_reducing(order, growing)
        self._trade_growing(self._sales_first(growing))

    def _trade_if_reducing(self, order: Order, growing: Orders) -> None:
        if reduces(order.holding.size, order.remaining):
            self.execute(order)
        else:
            growing.append(order)

    def _sales_first(self, orders: Orders) -> Orders:
        sales, purchases = Orders(self.scratch), Orders(self.scratch)
        for order in orders:
            (purchases if order.remaining > 0 else sales).append(order)
        sales.extend(purchases)
        return sales

    def _trade_growing(self, orders: Orders) -> None:
        """A reversal is one fill, but the room that its closing half frees is there for all."""
        reversals, margin, cost = 0, 0.0, 0.0
        for order in orders:
            if _will_reverse(order) and not order.holding.is_reversing:
                order.holding.is_reversing, own = True, closing_of(order.holding)
                reversals, margin, cost = reversals + 1, margin + own.margin, cost + own.cost
        if len(orders) > 1 and ration(self.account, orders, self.scratch):
            self.sellers = self._laggards()  # or each of hundreds would look at every holding
        for order in orders:
            if order.holding.is_reversing:
                order.holding.is_reversing, own = False, closing_of(order.holding)
                reversals, margin, cost = reversals - 1, margin - own.margin, cost - own.cost
            self._execute(order, Closing(margin, cost) if reversals else Closing(0.0, 0.0), False)
            order.ration = inf
        self.sellers = self.account.held

    def _laggards(self) -> Holdings:
        laggards = Holdings(self.scratch)
        for holding in self.account.held:
            if holding.pending and _may_lag(holding.pending):
                laggards.append(holding)
        return laggards

    def _execute(self, order: Order, elsewhere: Closing, is_maker: bool) -> None:
        """Trade as much as the limits allow at the market price. Every fill passes here."""
        if not order.is_pending:
            return
        book, holding = self.book, order.holding
        asked = wanted(order)
        available = liquid(holding, asked)
        size = permitted = allowed(holding, available)
        if abs(size) > order.ration:
            size, order.was_rationed = copysign(order.ration, size), True
        size = affordable(self.account, order, size, elsewhere)
        if size:
            use_volume(holding, size)
            quote = self.account.fill(order, size, is_maker)
            book.after_fill(order, size, quote.price, quote.fee)
        if permitted != available:
            book.end(order, Status.REFUSED, Reason.NO_MEMBER)
        elif size != available:
            self._out_of_room(order)
        elif size != asked:
            order.delay = _why_illiquid(holding.history, asked)
        elif abs(order.remaining) > 1e-9 * abs(order.size) and not order.is_exit:
            book.end(order, Status.REFUSED, Reason.NO_LOT)  # never a target, whose size is NaN
        elif order.filled:
            book.end(
                order, Status.FILLED if order.delay == Reason.NONE else Status.CUT, Reason.NONE
            )
        else:
            self._end_unfilled(order)

    def _end_unfilled(self, order: Order) -> None:
        if order.kind == OrderKind.TARGET and order.target and not order.holding.size:
            has_lots = order.holding.terms.lot > 0 and self.account.equity > 0
            self.book.end(order, Status.REFUSED, Reason.NO_LOT if has_lots else Reason.NO_ROOM)
        else:
            self.book.end(order, Status.CANCELLED, Reason.NOTHING_TO_TRADE)

    def _out_of_room(self, order: Order) -> None:
        if order.kind == OrderKind.TARGET:
            for seller in self.sellers:
                if self._sells_after(order.holding, seller):
                    order.delay = Reason.AWAITED_SALE
                    return
        self.book.end(order, Status.REFUSED, Reason.NO_ROOM)

    def _sells_after(self, buyer: Holding, seller: Holding) -> bool:
        """Whether a sale is on its way in a market that is closed, thin or trades later today."""
        sale, history = seller.pending, seller.history
        if not sale or seller == buyer or abs(sale.target) >= abs(self.account.weight(seller)):
            return False
        is_later_today = buyer.history.has_open and not history.has_open
        has_no_bar = history.row != buyer.history.row or sale.missed_this_bar
        return has_no_bar or _is_illiquid(sale.delay) or is_later_today


def _will_reverse(order: Order) -> bool:
    held = order.holding.size
    if order.rivals or not order.is_pending or held * order.remaining >= 0:
        return False
    return abs(liquid(order.holding, order.remaining)) >= abs(held)


def _may_lag(sale: Order) -> bool:
    holding = sale.holding
    has_bar = holding.history.is_fresh and not sale.missed_this_bar
    return not has_bar or holding.history.flaws != 0 or holding.terms.volume_share != 0


def _why_illiquid(history: History, size: float) -> Reason:
    flaw = history.is_shut_to(size)
    if not flaw:
        return Reason.NO_VOLUME
    return Reason.NO_TRADE if flaw & NO_TRADE else Reason.LOCKED


def _is_illiquid(delay: Reason) -> bool:
    return delay == Reason.NO_VOLUME or delay == Reason.NO_TRADE or delay == Reason.LOCKED
