"""The broker that strategies talk to."""

from collections.abc import Sequence
from math import inf, isfinite, nan
from typing import Any, NoReturn

import backtrader as bt

from foretest.core.errors import ConfigError, RunError
from foretest.sim.account import Account, Holding
from foretest.sim.book import Book
from foretest.sim.costs import CommissionScheme, Costs
from foretest.sim.exchange import Exchange
from foretest.sim.feed import Feed
from foretest.sim.notifier import Notifier
from foretest.sim.orders import Order, fault_in, ticket_for
from foretest.sim.settings import BrokerSettings
from foretest.sim.sizing import DUST
from foretest.sim.tape import Clock
from foretest.sim.ticket import CANCELLED, PENDING, REFUSED, TARGET, Ticket

FUND_START = 100.0  # backtrader's first value of a fund share


class Broker(bt.BrokerBase):
    def __init__(self, settings: BrokerSettings, feeds: Sequence[Feed], clock: Clock) -> None:
        costs = Costs(settings)
        self.p.commission = CommissionScheme(costs)
        super().__init__()
        self.settings = settings
        self.clock = clock
        self.account = Account([feed.tape for feed in feeds], clock, costs)
        self.positions = dict(zip(feeds, self.account.holdings, strict=True))
        self.notifier = Notifier(self.p.commission)
        self.book = Book(clock, self.notifier)
        self.exchange = Exchange(self.account, self.book)
        self.startingcash = settings.cash
        self.ruined_at: int | None = None
        self._ruin_equity = settings.ruin_level * settings.cash
        self._always_financed = bool(settings.borrow_rate or settings.cash_rate)

    def next(self) -> None:
        """Run one tick, from its open to its close."""
        account = self.account
        if (self._always_financed or account.cash < 0) and self._accrues():
            account.charge_financing()
        if self.book.live:
            self._trade()
        account.value_at_close()
        account.closes += (account.cash, account.equity, account.gross)
        if account.equity <= self._ruin_equity:
            self._liquidate()

    def _accrues(self) -> bool:
        return self.clock.tick > self.clock.first and self.ruined_at is None

    def _trade(self) -> None:
        notifier = self.notifier
        if notifier.submitted:
            notifier.accept_submitted()
        self.exchange.trade()
        if self.book.live:
            notifier.still_open(self.book.live)

    def _liquidate(self) -> None:
        self.ruined_at, self._ruin_equity = self.clock.tick, -inf
        self.book.cancel_all("the account was ruined")
        self.book.protection = None
        for holding in self.account.holdings:
            holding.target = None if holding.target is None else 0.0
        for holding in self.account.held:
            self.aim(holding, 0.0)
        self.cerebro.runstop()

    def aim(self, holding: Holding, weight: float, order: Order | None = None) -> Ticket:
        """Ask for that share of equity, to be sized at the symbol's next open."""
        ticket = Ticket(holding, self.clock.tick, TARGET, weight)
        self.book.tickets.append(ticket)
        if order is not None:
            ticket.order, order.ticket = order, ticket
            self.notifier.submit(order)
        self.book.place(ticket)
        return ticket

    def order_weight(self, owner: bt.Strategy, data: Feed, weight: float, **terms: Any) -> Any:
        """`aim`, with a backtrader order to follow it by. None if the weight is held already."""
        holding, price = self._listed(data), data.close[0]
        if not isfinite(weight):
            raise RunError(f"The strategy asked for a weight of {weight} in {data.symbol}.")
        estimate = weight * self.account.equity / price - holding.size
        if holding.pending is None and abs(estimate) * price <= DUST * self.account.equity:
            return None
        order = Order(estimate > 0, owner, data, abs(estimate), **terms)
        self.aim(holding, float(weight), order)
        return order

    def buy(self, owner: bt.Strategy, data: Feed, size: float, **terms: Any) -> Order:
        return self.submit(Order(True, owner, data, size, **terms))

    def sell(self, owner: bt.Strategy, data: Feed, size: float, **terms: Any) -> Order:
        return self.submit(Order(False, owner, data, size, **terms))

    def submit(self, order: Order) -> Order:
        """A bracket's orders are held back until the last of them says `transmit`."""
        ticket = order.ticket = ticket_for(order, self._listed(order.data), self.clock.tick)
        self.book.tickets.append(ticket)
        if order.transmit and (parent := ticket.parent):
            for each in (parent, *parent.children):
                self._transmit(each)
        elif order.transmit:
            self._transmit(ticket)
        return order

    def _transmit(self, ticket: Ticket) -> None:
        if ticket.order is None or ticket.order.status != bt.Order.Created:
            return
        self.notifier.submit(ticket.order)
        if fault := fault_in(ticket):
            self.book.end(ticket, REFUSED, fault)
        else:
            self.book.place(ticket)

    def _listed(self, data: Feed) -> Holding:
        holding = self.positions[data]
        if holding.tape.bar < 0:
            raise RunError(
                f"The strategy ordered {data.symbol} before its first bar. "
                "Order in next(), or check len(data) first."
            )
        return holding

    def cancel(self, order: Order | None) -> bool:
        if order is None or order.ticket.status != PENDING:
            return False
        self.book.end(order.ticket, CANCELLED, "the strategy cancelled it")
        return True

    def get_notification(self) -> Order | None:
        return self.notifier.queue.popleft() if self.notifier.queue else None

    def get_orders_open(self, safe: bool = False) -> list[Order]:
        tickets = [each for live in self.book.live for each in (live, *live.children)]
        orders = [
            each.order for each in dict.fromkeys(tickets) if each.order and each.order.alive()
        ]
        return [order.clone() for order in orders] if safe else orders

    def orderstatus(self, order: Order) -> int:
        return int((order.ticket.order or order).status)

    def getposition(self, data: Feed) -> Holding:
        return self.positions[data]

    def getcash(self) -> float:
        return self.account.cash

    def getvalue(
        self, datas: Sequence[Feed] | None = None, mkt: bool = False, lever: bool = False
    ) -> float:
        """Equity; or, as in backtrader, one feed's position, or cash plus several."""
        account = self.account
        if not datas:
            return account.equity - account.cash if mkt else account.equity
        value: float = sum(self.positions[data].size * self.positions[data].mark for data in datas)
        return value if len(datas) == 1 else account.cash + value

    def get_leverage(self) -> float:
        return self.account.gross / self.account.equity if self.account.equity > 0 else nan

    def get_fundshares(self) -> float:
        return self.startingcash / FUND_START

    def get_fundvalue(self) -> float:
        return self.account.equity / self.get_fundshares()

    get_cash, get_value = getcash, getvalue
    cash = property(getcash)
    fundshares, fundvalue = property(get_fundshares), property(get_fundvalue)

    def _refuse_change(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ConfigError(
            "The strategy tries to change the broker's cash, costs or fill rule, which all "
            "strategies of a study share. Remove that call, and set them under `broker`."
        )

    setcash = set_cash = add_cash = setcommission = addcommissioninfo = _refuse_change
    set_slippage_perc = set_slippage_fixed = set_filler = set_coc = set_coo = _refuse_change
    set_checksubmit = set_shortcash = set_eosbar = _refuse_change
