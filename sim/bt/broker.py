"""The broker that strategies talk to."""

from collections.abc import Callable, Sequence
from math import isfinite, nan
from typing import Any, NoReturn

import backtrader as bt

from foretest.core.errors import RunError
from foretest.core.market.facts import Fact
from foretest.sim.bt.commission import CommissionScheme
from foretest.sim.bt.feed import BaseFeed, Feed
from foretest.sim.bt.notifier import Notifier, Position
from foretest.sim.bt.orders import (
    ORDER_KINDS,
    BtOrder,
    BuyOrder,
    SellOrder,
    TargetBuy,
    TargetSell,
    write_terms,
)
from foretest.sim.bt.refusals import refused
from foretest.sim.bt.timeframes import TimeframeFeed
from foretest.sim.bt.timelines import Clock
from foretest.sim.engine.orders import Holding, Order, OrderKind, Reason, Status
from foretest.sim.engine.sizing import DUST, whole_lots
from foretest.sim.venue.outlook import Outlook
from foretest.sim.venue.risks import Volatilities
from foretest.sim.venue.venue import Desk

MOST_GENERATIONS = 500
FUND_START = 100.0  # backtrader's first value of a fund share


def _refusing(method: str) -> Callable[..., NoReturn]:
    return refused(
        f"broker.{method}()",
        "All strategies of a study share the broker's cash, costs and fill rule. Remove that call, "
        "and set them under `broker` or `instruments`.",
    )


class Broker(bt.BrokerBase):
    """Whatever leads to the engine is private, since the engine holds later bars."""

    def __init__(
        self, desk: Desk, feeds: Sequence[Feed], outlook: Outlook, volatilities: Volatilities
    ) -> None:
        """The last two are for a rule."""
        self._desk, self._outlook, self._volatilities = desk, outlook, volatilities
        self._clock, self._exchange = Clock(desk.venue), desk.exchange
        self._account, self._book = desk.exchange.account, desk.exchange.book
        self._write, self._place = self._book.write, self._book.place
        self._holdings = {feed: feed._history.holding for feed in feeds}
        is_adjusted = Fact.FACTOR in desk.venue.panel.facts
        self._schemes = [CommissionScheme(each, is_adjusted) for each in self._holdings.values()]
        self.p.commission = self._schemes[0]
        super().__init__()
        self.comminfo |= zip((feed.symbol for feed in feeds), self._schemes, strict=True)
        self.startingcash = self.p.cash = desk.venue.broker.cash
        self.positions: dict[BaseFeed, Position] = {feed: Position(feed) for feed in feeds}
        self.positions |= {
            each: Position(each) for feed in feeds for each in feed.timeframes.values()
        }
        self._fixed: dict[int, Order] = {}
        """Each symbol's last target order, if the strategy has held it to a size."""
        self._notifier = Notifier(self._book, self._schemes, list(self.positions.values()))

    def order_weight(self, owner: bt.Strategy, data: Feed, weight: float, **terms: Any) -> Any:
        """A target order that the strategy can follow. None if the weight is held already."""
        holding, price, equity = self._listed(data), data.close[0], self._account.equity
        if not isfinite(weight):
            raise RunError(f"The strategy asked for a weight of {weight} in {data.symbol}.")
        if fixed := self._fixed.pop(holding.symbol, None):
            self._withdraw(fixed, Reason.REPLACED)
        scheme = self._schemes[holding.symbol]
        value = scheme._value(price)
        estimate = (weight * equity / value if value > 0 else weight) - holding.size
        if value and abs(estimate) * value <= DUST * equity and not holding.pending:
            return None
        size = whole_lots(abs(estimate), scheme._lot) or abs(estimate)
        bt_order = (TargetBuy if estimate > 0 else TargetSell)(owner, data, size, **terms)
        self._enter(bt_order, holding, OrderKind.TARGET, nan).target = weight
        self._transmit(bt_order)
        return bt_order

    def _fix_size(self, order: Order, size: float) -> None:
        """On a later bar it is too late: the order has gone out as a weight."""
        if order == order.holding.pending and order.row == self._clock.row:
            self._book.fix_size(order, size)
            self._fixed[order.symbol] = order

    def buy(self, owner: bt.Strategy, data: Feed, size: float, **terms: Any) -> BtOrder:
        holding = self._listed(data)
        return self._submit(BuyOrder(owner, data, size, **terms), holding)

    def sell(self, owner: bt.Strategy, data: Feed, size: float, **terms: Any) -> BtOrder:
        holding = self._listed(data)
        return self._submit(SellOrder(owner, data, size, **terms), holding)

    def _submit(self, bt_order: BtOrder, holding: Holding) -> BtOrder:
        """A bracket's orders are held back until the last of them says `transmit`."""
        if bt_order.oco is not None or bt_order.parent is not None:
            self._check_links(bt_order)
        order = self._enter(bt_order, holding, ORDER_KINDS[bt_order.exectype], bt_order.size)
        if bt_order.exectype:
            bt_order._fault = write_terms(bt_order, order)
        if not isfinite(bt_order.size) and bt_order._fault is not Reason.OWN_PRICE:
            bt_order._fault = Reason.BAD_SIZE
        if bt_order.oco is not None:
            self._book.add_rival(order, bt_order.oco._booked)
        if bt_order.parent is not None:
            self._book.add_child(parent := bt_order.parent._booked, order)
        if not bt_order.transmit:
            order.is_transmitted = False
        elif bt_order.parent is None:
            self._transmit(bt_order)
        else:
            self._transmit_bracket(parent)
        return bt_order

    def _check_links(self, bt_order: BtOrder) -> None:
        if not all(each is None or self._is_own(each) for each in (bt_order.oco, bt_order.parent)):
            raise RunError(
                "An order's oco or parent is no order of this replay. Keep orders in attributes of "
                "self, and not of the class or the module."
            )
        if bt_order.parent is not None:
            bt_order._generation = bt_order.parent._generation + 1
            if bt_order._generation > MOST_GENERATIONS:
                raise RunError(
                    f"An order has a chain of over {MOST_GENERATIONS} parents. Leave out `parent` "
                    "once that order has filled."
                )

    def _is_own(self, order: Any) -> bool:
        """The engine must never be handed one that an earlier replay left behind."""
        own = (
            self._notifier.bt_orders.get(order._booked.number)
            if isinstance(order, BtOrder)
            else None
        )
        return own is not None and own._booked is order._booked

    def _enter(self, bt_order: BtOrder, holding: Holding, kind: OrderKind, size: float) -> Order:
        bt_order._booked = order = self._write(holding, kind, size)
        self._notifier.bt_orders[order.number] = bt_order
        return order

    def _transmit_bracket(self, parent: Order) -> None:
        for order in (parent, *(parent.children or ())):
            if (bt_order := self._notifier.bt_orders[order.number]).status == bt.Order.Created:
                order.is_transmitted = True
                self._transmit(bt_order)

    def _transmit(self, bt_order: BtOrder) -> None:
        self._notifier.submitted(bt_order)
        if bt_order._fault:
            self._book.end(bt_order._booked, Status.REFUSED, bt_order._fault)
        else:
            self._place(bt_order._booked)
        if self._notifier.events.count:
            self._notifier.catch_up()

    def _listed(self, data: Feed) -> Holding:
        if (holding := self._holdings.get(data)) is None:
            raise RunError(_why_untraded(data))
        if data._history.bar < 0:
            raise RunError(
                f"The strategy ordered {data.symbol} before its first bar. "
                "Order in next(), or check len(data) first."
            )
        return holding

    def cancel(self, order: BtOrder | None) -> bool:
        if order is None:
            return False
        if not isinstance(order, bt.Order):
            raise RunError(
                f"The strategy cancelled a {type(order).__name__}, which is no order. "
                "Cancel one order at a time. To end a bracket, cancel any one of its orders."
            )
        if not (self._is_own(order) and order._booked.is_pending):
            return False
        self._withdraw(order._booked, Reason.WITHDRAWN)
        return True

    def _withdraw(self, order: Order, reason: Reason) -> None:
        self._book.withdraw(order, reason)
        self._notifier.catch_up()

    def get_notification(self) -> BtOrder | None:
        return self._notifier.queue.popleft() if self._notifier.queue else None

    def get_orders_open(self, safe: bool = False) -> list[BtOrder]:
        live = [each for each in self._book.live if each.is_live]
        numbers = dict.fromkeys(
            each.number for one in live for each in (one, *(one.children or ()))
        )
        bt_orders = map(self._notifier.bt_orders.get, numbers)
        alive = [each for each in bt_orders if each and each.alive()]
        return [each.clone() for each in alive] if safe else alive

    @property
    def orders(self) -> list[BtOrder]:
        return [each for each in self._notifier.bt_orders.values() if each.status != each.Created]

    @property
    def submitted(self) -> list[BtOrder]:
        return [each for each in self.get_orders_open() if each.status == each.Submitted]

    @property
    def pending(self) -> list[BtOrder]:
        return [each for each in self.get_orders_open() if each.status > each.Submitted]

    def orderstatus(self, order: BtOrder) -> int:
        return int(self._notifier.bt_orders[order._booked.number].status)

    def getposition(self, data: Feed) -> bt.Position:
        return self.positions[data]

    def getcash(self) -> float:
        """As in backtrader, less the margin of futures."""
        return self._account.cash - (self._account.posted_margin if self._clock.row >= 0 else 0)

    def getvalue(
        self, datas: Sequence[Feed] | None = None, mkt: bool = False, lever: bool = False
    ) -> float:
        """Equity; or, as in backtrader, one feed's position, or cash plus several."""
        account = self._account
        if not datas:
            return account.equity - self.getcash() if mkt else account.equity
        held = [each for each in map(self._holdings.get, datas) if each and each.size]
        if len(datas) == 1:
            return sum((each.value for each in held), 0.0)
        return account.cash + sum(each.value for each in held if not each.terms.is_future)

    def get_leverage(self) -> float:
        return self._account.gross / self._account.equity if self._account.equity > 0 else nan

    def get_fundshares(self) -> float:
        return self.startingcash / FUND_START

    def get_fundvalue(self) -> float:
        return self._account.equity / self.get_fundshares()

    get_cash, get_value, get_value_lever = getcash, getvalue, getvalue
    cash = property(getcash)
    fundshares, fundvalue = property(get_fundshares), property(get_fundvalue)

    submit = refused("broker.submit()", "Place the order with buy() or sell().")
    setcash = set_cash = _refusing("setcash")
    add_cash = _refusing("add_cash")
    setcommission = _refusing("setcommission")
    addcommissioninfo = _refusing("addcommissioninfo")
    set_slippage_perc = _refusing("set_slippage_perc")
    set_slippage_fixed = _refusing("set_slippage_fixed")
    set_filler = _refusing("set_filler")
    set_coc, set_coo = _refusing("set_coc"), _refusing("set_coo")
    set_checksubmit = _refusing("set_checksubmit")
    set_shortcash = _refusing("set_shortcash")
    set_eosbar = seteosbar = _refusing("set_eosbar")
    set_int2pnl = _refusing("set_int2pnl")
    set_fundmode = _refusing("set_fundmode")
    set_fundstartval = _refusing("set_fundstartval")
    set_fund_history = _refusing("set_fund_history")
    add_order_history = _refusing("add_order_history")


def _why_untraded(data: Any) -> str:
    if isinstance(data, TimeframeFeed):
        return (
            f"The strategy ordered {data._name}, one of data.timeframes, which are only read. "
            f"Order {data.symbol}, which is that feed's `data`."
        )
    return (
        f"The strategy ordered a {type(data).__name__}, which is no feed. The first argument of "
        "buy() and sell() is a feed or its name: give a size as size=."
    )
