"""The ledger: cash, holdings, what trading and holding cost, and the record of every fill."""

from __future__ import annotations

from foretest.core.market.calendar import INTEREST_DAYS_A_YEAR
from foretest.sim.engine.bars import Clock
from foretest.sim.engine.orders import Holding, Holdings, Listings, Order, OrderKind
from foretest.sim.engine.terms import Conditions, Quote
from foretest.sim.native.library import entry
from foretest.sim.native.records import Array, List, Memory, Record

ROUNDING = 1e-12
"""Relative to the amounts involved, anything smaller is an error of arithmetic."""


class Fill(Record):
    order: Order
    symbol: int
    kind: OrderKind
    signal_row: int
    row: int
    bar: int
    size: float
    price: float
    fee: float
    slippage: float
    position: float
    """After the fill."""
    point: float
    variation: float
    """What a future had gained since the fill before, up to the market's price."""


class Curve(Record):
    """The columns of the equity table. They start as zeros."""

    equity: Array[float]
    cash: Array[float]
    exposure: Array[float]
    gross_exposure: Array[float]
    long_futures: Array[float]
    margin: Array[float]
    traded: Array[float]
    costs: Array[float]
    financing: Array[float]
    interest: Array[float]
    intrabar_gain: Array[float]
    currency_gain: Array[float]


Fills = List[Fill]


class Account(Record):
    """Shares are paid for in full. A future's gains and losses pass through cash instead, at each
    fill and each close."""

    space: Memory
    clock: Clock
    conditions: Conditions
    curve: Curve
    holdings: Holdings
    foreign: Holdings
    held: Holdings
    """In the order in which they were opened. One that is closed stays until the next valuation."""
    fills: Fills
    cash: float
    equity: float
    gross: float = 0.0
    """Long plus short value."""
    margin: float = 0.0
    """The equity that the positions take up. No order may raise it above the equity."""
    reserved: float = 0.0
    """Within a bar, the margin that other symbols' resting orders lay claim to."""
    long_futures: float = 0.0
    short_futures: float = 0.0
    posted_margin: float = 0.0
    """These three are as last valued: the futures' notional, and the cash that they tie up."""
    is_always_financed: bool = False
    has_closed_any: bool = False
    last_settled: int = -1

    def __init__(
        self, memory: Memory, listings: Listings, clock: Clock, conditions: Conditions, curve: Curve
    ) -> None:
        self.space, self.clock, self.conditions, self.curve = memory, clock, conditions, curve
        self.holdings, self.foreign, self.held = (
            Holdings(memory),
            Holdings(memory),
            Holdings(memory),
        )
        self.fills = Fills(memory)
        self.cash = self.equity = conditions.cash
        self.is_always_financed = conditions.cash_rate != 0
        for listing in listings:
            holding = Holding(memory, len(self.holdings), listing)
            self.holdings.append(holding)
            self.is_always_financed |= listing.terms.borrow_rate != 0
            if listing.terms.rates:
                holding.rate = listing.terms.rates.at_close[clock.calendar.first]
                self.foreign.append(holding)

    def weight(self, holding: Holding) -> float:
        return self._share_of_equity(holding.value)

    @entry
    def read_weights(self, weights: Array[float]) -> None:
        """Of each position as it stands. Leave alone those that are closed, or about to change."""
        for holding in self.held:
            if not holding.pending:
                weights[holding.symbol] = self.weight(holding)

    def charge_financing(self) -> None:
        """For the time since the last close, on what was held then."""
        if not (self.is_always_financed or self.cash < 0):
            return
        short_value = fees = 0.0
        for holding in self.held:
            if holding.size < 0 and not holding.terms.is_future:
                short_value -= holding.value
                fees -= holding.terms.borrow_rate * holding.value
        years = self.clock.days_since_last_row / INTEREST_DAYS_A_YEAR
        paid = (fees + self.conditions.margin_rate * max(-self.cash, 0.0)) * years
        earned = self.conditions.cash_rate * max(self.cash - short_value, 0.0) * years
        self.curve.interest[self.clock.elapsed] = earned
        self._pay_financing(paid - earned)

    def value_at_open(self) -> None:
        """A symbol with no fresh open stays at its last close."""
        for holding in self.foreign:
            if holding.terms.rates:
                self._convert(holding, holding.terms.rates.at_open[self.clock.row])
        for holding in self.held:
            if holding.history.is_fresh and holding.history.has_open:
                holding.market_price = holding.history.open
        self._add_up()

    def value_at_close(self) -> None:
        """The first time on a row comes before its orders for the close: who held pays funding."""
        is_first, self.last_settled = self.last_settled != self.clock.row, self.clock.row
        for holding in self.foreign:
            if holding.terms.rates:
                self._convert(holding, holding.terms.rates.at_close[self.clock.row])
        for holding in self.held:
            holding.market_price = holding.history.close
            if is_first and holding.terms.is_future:
                self._settle(holding)
                self._pay_funding(holding)
        self._add_up()

    def record_close(self) -> None:
        curve, row = self.curve, self.clock.elapsed
        net = self.equity - self.cash + self.long_futures - self.short_futures
        curve.equity[row], curve.cash[row] = self.equity, self.cash
        if self.gross:
            curve.exposure[row] = self._share_of_equity(net)
            curve.gross_exposure[row] = self._share_of_equity(self.gross)
            curve.margin[row] = self._share_of_equity(self.margin)
        if self.long_futures:
            curve.long_futures[row] = self._share_of_equity(self.long_futures)

    def revalue(self, holding: Holding, price: float) -> None:
        growth = abs(holding.size) * (abs(price) - abs(holding.market_price)) * holding.point
        self.equity += holding.size * (price - holding.market_price) * holding.point
        self.gross += growth
        self.margin += growth * holding.terms.margin_share
        holding.market_price = price

    def fill(self, order: Order, size: float, is_maker: bool) -> Quote:
        """Trade at the market price."""
        quote = order.holding.quote(size, order.limit, is_maker)
        self._enter(order, size, quote.price, quote.fee)
        self.curve.traded[self.clock.elapsed] += abs(size * quote.price) * order.holding.point
        return quote

    def transfer(self, order: Order, price: float) -> None:
        """Exchange its shares for cash at that price, outside the market and free of costs."""
        self.revalue(order.holding, price)
        self._enter(order, order.size, price, 0.0)

    def _share_of_equity(self, value: float) -> float:
        return value / self.equity if self.equity > 0 else 0.0

    def _convert(self, holding: Holding, rate: float) -> None:
        if holding.size and not holding.terms.is_future:
            stake = holding.size * holding.market_price * holding.terms.multiplier
            self.curve.currency_gain[self.clock.elapsed] += stake * (rate - holding.rate)
        holding.rate = rate

    def _add_up(self) -> None:
        if self.has_closed_any:
            self._forget_closed()
        longs = shorts = unsettled = 0.0
        self.margin = self.long_futures = self.short_futures = self.posted_margin = 0.0
        for holding in self.held:
            value = holding.value
            self.margin += holding.margin
            if holding.terms.is_future:
                self.long_futures += max(value, 0.0)
                self.short_futures -= min(value, 0.0)
                self.posted_margin += holding.margin
                unsettled += _unsettled(holding)
            elif value > 0:
                longs += value
            else:
                shorts -= value
        self.equity = self.cash + (longs - shorts) + unsettled
        self.gross = longs + shorts + (self.long_futures + self.short_futures)

    def _forget_closed(self) -> None:
        self.has_closed_any = False
        for holding in self.held.drain():
            holding.is_in_held = holding.size != 0
            if holding.is_in_held:
                self.held.append(holding)

    def _pay_financing(self, amount: float) -> None:
        self.curve.financing[self.clock.elapsed] += amount
        self.cash -= amount
        self.equity -= amount

    def _pay_funding(self, holding: Holding) -> None:
        if holding.terms.is_perpetual and holding.history.is_fresh:
            self._pay_financing(holding.value * holding.terms.funding[holding.history.bar])

    def _settle(self, holding: Holding) -> None:
        gain = _unsettled(holding)
        holding.settled_price = holding.market_price
        holding.variation += gain
        self.cash += gain

    def _enter(self, order: Order, size: float, price: float, fee: float) -> None:
        holding, variation = order.holding, 0.0
        slippage = size * (price - holding.market_price) * holding.point
        if holding.terms.is_future:
            self._settle(holding)
            variation, holding.variation = holding.variation, 0.0
            self.cash -= slippage + fee
        else:
            self.cash -= size * price * holding.point + fee
        if abs(self.cash) < ROUNDING * self.equity:
            self.cash = 0.0
        if holding.terms.rates:
            _follow_gain(holding, size, price, variation)
        self._resize(holding, holding.size + size)
        self.equity -= slippage + fee
        self.curve.costs[self.clock.elapsed] += fee + slippage
        fill = Fill(
            self.space, order, order.symbol, order.kind, _signal_row(order),
            self.clock.row, holding.history.bar, size, price, fee, slippage,
            holding.size, holding.point, variation,
        )  # fmt: skip
        self.fills.append(fill)

    def _resize(self, holding: Holding, size: float) -> None:
        if not holding.size:
            if holding.is_in_held:
                self._forget_closed()
            holding.is_in_held = True
            self.held.append(holding)
        units = abs(size) - abs(holding.size)
        self.gross += units * holding.unit_value
        self.margin += units * holding.unit_margin
        self.has_closed_any |= size == 0
        holding.size = size


def _unsettled(future: Holding) -> float:
    return future.size * (future.market_price - future.settled_price) * future.point


def _signal_row(order: Order) -> int:
    """A rule's stops are placed at their entry's fill, but were decided with the entry."""
    return order.parent.row if order.parent and order.is_protective else order.row


def _follow_gain(holding: Holding, size: float, price: float, variation: float) -> None:
    """Before a fill changes a foreign position, whose gain its prices alone do not tell."""
    before, after = holding.size, holding.size + size
    proceeds = (price - holding.market_price if holding.terms.is_future else price) * holding.point
    holding.unit_gain = proceeds + (variation - holding.stake) / before if before else 0.0
    kept = nearer_zero(before, after) if before * after > 0 else 0.0
    holding.stake = after * proceeds - kept * holding.unit_gain


def nearer_zero(one: float, other: float) -> float:
    return other if abs(other) < abs(one) else one
