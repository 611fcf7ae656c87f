"""What a finished replay adds up to: its positions, round trips, and gains inside bars."""

from __future__ import annotations

from math import nan

from foretest.sim.engine.account import Account, Fill
from foretest.sim.engine.orders import Holding, Order, OrderKind, Status
from foretest.sim.native.library import entry
from foretest.sim.native.records import List, Record


class Standing(Record):
    """Of one symbol, after the last bar."""

    symbol: int
    size: float
    """In adjusted shares."""
    factor: float
    weight: float
    has_target: bool
    target: float
    bars_stopped: int
    """For how long a stop has kept the rule out."""
    last_row: int
    is_member: bool


Standings = List[Standing]


@entry
def standings(account: Account) -> Standings:
    found = Standings(account.space)
    for holding in account.holdings:
        history, target = holding.history, holding.target
        standing = Standing(
            account.space,
            symbol=holding.symbol,
            size=holding.size,
            factor=history.factor if holding.size else 1.0,
            weight=account.weight(holding),
            has_target=target.is_set,
            # A trim to max_weight goes before the rule's wish.
            target=holding.pending.target if holding.pending else target.weight,
            bars_stopped=history.bar - target.stopped_bar if target.stopped_side else 0,
            last_row=history.row,
            is_member=history.is_member,
        )
        found.append(standing)
    return found


class Trade(Record):
    """From flat to flat in one symbol, however often the position was resized."""

    symbol: int = 0
    is_long: bool = False
    entry_row: int = 0
    entry_bar: int = 0
    exit_row: int = 0
    bars: int = 0
    position: float = 0.0
    size: float = 0.0
    """All that was entered."""
    peak_size: float = 0.0
    entry_price: float = 0.0
    exit_price: float = 0.0
    """Their sums over the units, until `finish` makes them means."""
    paid: float = 0.0
    got: float = 0.0
    settled: float = 0.0
    """A future's gains."""
    fees: float = 0.0
    stake: float = 0.0
    """The most that it was worth after an entry."""
    pnl: float = 0.0
    net_return: float = nan
    """It has none if it was taken back after a total loss."""
    is_open: bool = False

    def enter(self, fill: Fill, size: float) -> None:
        self.size, self.peak_size = self.size + abs(size), max(self.peak_size, abs(fill.position))
        self.entry_price += abs(size) * fill.price
        self.paid += abs(size) * fill.price * fill.point
        self.stake = max(self.stake, abs(fill.position * fill.price) * fill.point)
        self._share_costs(fill, size)

    def exit(self, fill: Fill, size: float) -> None:
        self._sell(abs(size), fill.price, fill.point)
        self._share_costs(fill, size)
        self.exit_row, self.bars = fill.row, fill.bar - self.entry_bar

    def finish(self, holding: Holding) -> None:
        """One that is still open is valued at the last close."""
        self.is_open = self.position != 0
        if self.is_open:
            self._sell(abs(self.position), holding.market_price, holding.point)
            self.settled += holding.variation
            self.bars = holding.history.bar - self.entry_bar
        gain = self.got - self.paid if self.is_long else self.paid - self.got
        self.pnl = (self.settled if holding.terms.is_future else gain) - self.fees
        self.entry_price, self.exit_price = (
            self.entry_price / self.size,
            self.exit_price / self.size,
        )
        if self.stake > 0:
            self.net_return = self.pnl / self.stake

    def _sell(self, units: float, price: float, point: float) -> None:
        self.exit_price += units * price
        self.got += units * price * point

    def _share_costs(self, fill: Fill, size: float) -> None:
        """A reversal is one fill, for two trades."""
        self.fees += fill.fee * (size / fill.size)
        self.settled -= fill.slippage * (size / fill.size)


class Latest(Record):
    """A symbol's."""

    trade: Trade


Trades = List[Trade]
Latests = List[Latest]


@entry
def round_trips(account: Account) -> Trades:
    """In the order in which they were entered."""
    memory = account.space
    trades, latest, none = Trades(memory), Latests(memory), Trade(memory)
    for _ in account.holdings:
        latest.append(Latest(memory, none))
    for fill in account.fills:
        trade, entered = latest[fill.symbol].trade, fill.size
        trade.settled += fill.variation
        if trade.position * fill.position < 0:
            trade.exit(fill, -trade.position)
            trade.position, entered = 0.0, fill.position
        if not trade.position:
            trade = Trade(memory, fill.symbol, fill.position > 0, fill.row, fill.bar)
            latest[fill.symbol].trade = trade
            trades.append(trade)
        if fill.position * entered > 0:
            trade.enter(fill, entered)
        else:
            trade.exit(fill, fill.size)
        trade.position = fill.position
    for trade in trades:
        trade.finish(account.holdings[trade.symbol])
    return trades


@entry
def add_intrabar_gains(account: Account) -> None:
    """What each fill gained by its bar's close, before costs, on the units that the bar's own
    prices decided."""
    for fill in account.fills:
        holding, row = fill.order.holding, fill.row - account.clock.calendar.first
        close = holding.history.bars.close[fill.bar]
        units = _units_decided(fill, equity_before=account.curve.equity[row - 1])
        gain = units * ((close - fill.price) * fill.point + fill.slippage / fill.size)
        if holding.terms.is_perpetual:  # whoever trades at the close has settled its funding
            gain -= units * abs(close) * fill.point * holding.terms.funding[fill.bar]
        account.curve.intrabar_gain[row] += gain - min(fill.fee, 0.0)  # a resting order's rebate


def _units_decided(fill: Fill, equity_before: float) -> float:
    """All those of an order that waited for a price. A target that resizes a position buys more,
    the lower the open: there, they are the units that the last close did not call for."""
    order = fill.order
    last_close = order.holding.history.bars.close[fill.bar - 1]
    is_met = order.kind == OrderKind.TARGET and order.status == Status.FILLED
    if is_met and last_close and fill.position * (fill.position - fill.size) > 0:
        return fill.position - order.target * equity_before / (abs(last_close) * fill.point)
    return fill.size if _waits_for_a_price(order) else 0.0


def _waits_for_a_price(order: Order) -> bool:
    """A stop or a limit does, and so does an order that one of them may wake or cancel."""
    if _names_a_price(order):
        return True
    if order.rivals:
        for rival in order.rivals:
            if _names_a_price(rival):
                return True
    return _waits_for_a_price(order.parent) if order.parent else False


def _names_a_price(order: Order) -> bool:
    kind = order.kind
    is_at_market = kind == OrderKind.TARGET or kind == OrderKind.MARKET or kind == OrderKind.CLOSE
    return not (is_at_market or order.is_transfer or kind == OrderKind.SETTLEMENT)
