"""One bar of trading, in the order things happen: the open, the range, the close."""

from __future__ import annotations

from math import nan

from foretest.sim.engine.account import Account, Curve
from foretest.sim.engine.bars import DOUBTFUL_OPEN, Calendar, Clock
from foretest.sim.engine.book import Book
from foretest.sim.engine.delistings import Delistings, ListingChanges
from foretest.sim.engine.execution import Execution
from foretest.sim.engine.margin import find_call, forced_price, is_called, is_in_danger
from foretest.sim.engine.orders import (
    Holding,
    Holdings,
    Listings,
    Order,
    OrderKind,
    Orders,
    Reason,
    Status,
)
from foretest.sim.engine.paths import (
    Bar,
    Touches,
    bar_of,
    in_order_of_touch,
    is_out_of_reach,
    on_the_way,
    rest_of_bar,
)
from foretest.sim.engine.terms import Conditions
from foretest.sim.native.library import entry
from foretest.sim.native.records import Memory, Record, seldom


class Offer(Record):
    """All that a replay is given. No replay changes it."""

    calendar: Calendar
    listings: Listings
    conditions: Conditions
    delistings: ListingChanges
    relistings: ListingChanges


class Exchange(Record):
    """One account and its orders, which it takes through the calendar a row at a time."""

    scratch: Memory
    """For what lasts no longer than a bar."""
    clock: Clock
    account: Account
    book: Book
    execution: Execution
    delistings: Delistings
    in_range: Holdings
    """While a bar's range trades, those that have `resting` orders."""
    is_ruined: bool = False
    ruined_at: int = -1
    margin_calls: int = 0
    first_call: int = -1
    ambiguous_bars: int = 0
    """How often a stop and its target both lay within one bar."""

    @entry
    def __init__(self, memory: Memory, scratch: Memory, offer: Offer, curve: Curve) -> None:
        self.scratch, self.in_range = scratch, Holdings(memory)
        self.clock = clock = Clock(memory, offer.calendar, offer.calendar.first - 1)
        self.account = account = Account(memory, offer.listings, clock, offer.conditions, curve)
        self.book = book = Book(memory, clock)
        self.execution = Execution(memory, account, book, scratch, account.held)
        self.delistings = Delistings(memory, account, book, offer.delistings, offer.relistings)

    @entry
    def run_bar(self) -> bool:
        """From the last close to the next. True if there is news, or the account is ruined."""
        if self.clock.is_at_end:
            return False
        account = self.account
        self._move_on()
        if self.clock.elapsed and not self.is_ruined:
            account.charge_financing()
        self.delistings.take_back()
        self._trade()
        self.book.after_bar()
        self.delistings.pay_out()
        account.value_at_close()
        account.record_close()
        if account.equity <= account.conditions.ruin_equity and not self.is_ruined:
            self._liquidate()
        return self.is_ruined or len(self.book.events) > 0

    def _move_on(self) -> None:
        self.scratch.clear()
        self.book.tidy()
        self.clock.row += 1
        for holding in self.account.holdings:
            holding.history.follow(self.clock)

    @seldom
    def _liquidate(self) -> None:
        self.is_ruined, self.ruined_at = True, self.clock.row
        for order in self.book.orders:
            self.book.end(order, Status.CANCELLED, Reason.RUIN)
        self.book.protection = None
        for holding in self.account.holdings:
            holding.target.give_up()
        for holding in self.account.held:
            self.book.place_target(holding, 0.0)

    def _trade(self) -> None:
        """Give a chance to every order whose symbol has a fresh bar."""
        if self._is_quiet():
            self._watch_idle_margin()
            return
        from_open, at_close = Orders(self.scratch), Orders(self.scratch)
        for order in self.book.live:
            history = order.holding.history
            if not history.is_fresh or order.missed_this_bar:
                continue
            if order.has_expired:
                self.book.end(order, Status.EXPIRED, Reason.TIMED_OUT)
            elif order.kind != OrderKind.CLOSE:
                (from_open if history.has_open else at_close).append(order)
            elif history.ends_session_of(self.clock.calendar.days[order.row]):
                at_close.append(order)
        if from_open:
            self._trade_from_open(from_open)
        else:
            self._watch_idle_margin()
        if at_close:
            self._trade_close(at_close)

    def _is_quiet(self) -> bool:
        """Whether no order can fill or expire, as on most bars."""
        for order in self.book.live:
            if order.holding.history.is_fresh and (order.has_expired or not is_out_of_reach(order)):
                return False
        return True

    def _trade_from_open(self, orders: Orders) -> None:
        self.account.value_at_open()
        at_open, in_range = Orders(self.scratch), Orders(self.scratch)
        for order in orders:
            order.holding.market_price = order.holding.history.open
            (in_range if _doubts_the_open(order) else at_open).append(order)
        resting = self._trade_at_market(at_open)
        resting.extend(in_range)
        if self.book.woken:
            for order in self._trade_woken_at_once():
                if not _may_have_missed(order):
                    resting.append(order)
        self._trade_range(resting)

    def _trade_close(self, orders: Orders) -> None:
        self.account.value_at_close()
        for order in orders:
            order.holding.market_price = order.holding.history.close
        self._trade_at_market(orders)
        self._trade_woken_at_once()

    def _trade_at_market(self, orders: Orders) -> Orders:
        """Trade those that accept their market price, all at one moment. Return the others."""
        ready = Orders(self.scratch)
        for order in orders.drain():
            order.trigger(order.holding.market_price)
            (ready if order.trades_at(order.holding.market_price) else orders).append(order)
        self.execution.together(ready)
        return orders

    def _trade_woken_at_once(self) -> Orders:
        """Exits are live from their entry's fill. Return those that must wait for a price."""
        woken, waiting, turn = self.book.woken, Orders(self.scratch), 0
        while turn < len(woken):  # a fill may wake more
            order, turn = woken[turn], turn + 1
            if not _can_follow_its_entry(order):
                continue
            order.trigger(order.holding.market_price)
            if order.trades_at(order.holding.market_price):
                self.execution.execute(order)
            else:
                waiting.append(order)
        woken.clear()
        return waiting

    def _trade_range(self, resting: Orders) -> None:
        for order in resting:
            self._rest(order)
        self._watch_margin()
        if not resting:
            return
        for_the_close = Orders(self.scratch)
        for holding in self.in_range:
            if holding.resting and holding.history.has_range:
                self._trade_one_range(holding, holding.resting)
            elif holding.resting:
                for_the_close.extend(holding.resting)
        self.account.reserved = 0.0
        self._watch_margin()
        for holding in self.in_range.drain():
            holding.resting = None
        for order in for_the_close.drain():
            if order.is_pending:
                for_the_close.append(order)
        if for_the_close:
            self._trade_close(for_the_close)

    def _rest(self, order: Order) -> None:
        holding = order.holding
        if not holding.resting:
            holding.resting = Orders(self.scratch)
            self.in_range.append(holding)
        holding.resting.append(order)

    def _trade_one_range(self, holding: Holding, orders: Orders) -> None:
        """Filled or not, they claim their margin, or the next symbol's fill would depend on this
        whole bar."""
        claim = _largest_margin(holding, orders) if len(self.in_range) > 1 else 0.0
        self._trade_within(orders, bar_of(holding))
        self.account.reserved += max(claim - holding.margin, 0.0)

    def _trade_within(self, orders: Orders, bar: Bar) -> None:
        touches = in_order_of_touch(orders, bar, self.scratch)
        for order in orders:
            order.trigger(bar.high if order.size > 0 else bar.low)
        for touch in touches:
            order, cancelled = touch.order, _limits_cancelled(touches)
            if not order.is_pending:
                continue
            self.account.revalue(order.holding, touch.price)
            self.execution.execute(order, is_maker=touch.is_limit)
            self.ambiguous_bars += not touch.is_limit and _limits_cancelled(touches) > cancelled
            exits = self._trade_woken_at_once()
            if order.holding.size * order.size > 0 and is_in_danger(self.account):
                order.holding.resting = self._joined(orders, exits)
                self._watch_margin()
            if exits:
                self._trade_within(exits, rest_of_bar(bar, order, touch.price))

    def _joined(self, first: Orders, second: Orders) -> Orders:
        both = Orders(self.scratch)
        both.extend(first)
        both.extend(second)
        return both

    def _watch_idle_margin(self) -> None:
        """On a bar where no order trades from the open."""
        if is_in_danger(self.account):
            self.account.value_at_open()
            self._reckon_margin()

    def _watch_margin(self) -> None:
        if is_in_danger(self.account):
            self._reckon_margin()

    @seldom
    def _reckon_margin(self) -> None:
        """The orders that lie on the way to a call trade first, so a stop may avert it."""
        while find_call(self.account):
            fills = len(self.account.fills)
            for holding in self.in_range:
                if holding.size and holding.resting and holding.history.has_range:
                    self._trade_on_the_way(holding, holding.resting)
            if len(self.account.fills) == fills:
                self._call()
                return

    def _trade_on_the_way(self, holding: Holding, orders: Orders) -> None:
        """Only the nearest order, since each fill moves the call. Its exits join `orders`."""
        start, bar = holding.market_price, bar_of(holding)
        for touch in on_the_way(orders, start, holding.call_price, bar, self.scratch):
            order, filled = touch.order, touch.order.filled
            order.stop = nan
            self.account.revalue(holding, touch.price)
            self.execution.execute(order, is_maker=touch.is_limit)
            orders.extend(self._trade_woken_at_once())
            if order.filled != filled:
                return

    def _call(self) -> None:
        """Cancel every order and close every position: at once, or when its market next opens."""
        uncalled = Holdings(self.scratch)
        for holding in self.account.held:
            if holding.size and not is_called(holding):
                uncalled.append(holding)
        if not uncalled:
            return
        if not self.margin_calls:
            self.first_call = self.clock.row
        self.margin_calls += 1
        for order in self.book.live:
            if order.kind != OrderKind.MARGIN_CALL:
                self.book.end(order, Status.CANCELLED, Reason.MARGIN_CALL)
        for holding in uncalled:
            self._force_exit(holding)

    def _force_exit(self, holding: Holding) -> None:
        order = self.book.impose_exit(holding, self.clock.row - 1, OrderKind.MARGIN_CALL)
        if holding.history.is_fresh:
            self.account.revalue(holding, forced_price(holding))
            self.execution.execute(order)
        if holding.target.is_set:
            holding.target.stop_out(order)


def _doubts_the_open(order: Order) -> bool:
    """If the open is really the close, the price may have passed the order's limit on its way."""
    history = order.holding.history
    if not history.flaws & DOUBTFUL_OPEN:
        return False
    return order.size * ((history.high if order.size > 0 else history.low) - order.limit) > 0


def _can_follow_its_entry(woken: Order) -> bool:
    if not woken.parent or woken.parent.holding != woken.holding:
        return False
    return woken.holding.history.is_fresh and woken.kind != OrderKind.CLOSE


def _may_have_missed(woken: Order) -> bool:
    """If its entry's open is really the close, the range lay before it. A stop takes that risk."""
    return not woken.has_stop and woken.holding.history.flaws & DOUBTFUL_OPEN != 0


def _largest_margin(holding: Holding, orders: Orders) -> float:
    """If all its orders on one side were filled."""
    buys = sells = 0.0
    for order in orders:
        if order.size > 0 and not order.is_exit:
            buys += order.remaining
        elif order.size < 0 and not order.is_exit:
            sells += order.remaining
    return max(abs(holding.size + buys), abs(holding.size + sells)) * holding.unit_margin


def _limits_cancelled(touches: Touches) -> int:
    count = 0
    for touch in touches:
        count += touch.is_limit and touch.order.status == Status.CANCELLED
    return count
