"""Orders, the holdings that they trade, and what a rule wants of each."""

from __future__ import annotations

from enum import IntEnum, auto
from math import copysign, inf, isnan, nan

from foretest.sim.engine.bars import Bars, History
from foretest.sim.engine.terms import Quote, Terms
from foretest.sim.native.records import List, Memory, Record


class OrderKind(IntEnum):
    TARGET = auto()
    """For a share of equity, which is turned into a size at the fill."""
    MARKET = auto()
    CLOSE = auto()
    LIMIT = auto()
    STOP = auto()
    STOP_LIMIT = auto()
    STOP_TRAIL = auto()
    STOP_TRAIL_LIMIT = auto()
    HISTORICAL = auto()
    """It names its own fill price, and is always refused."""
    STOP_LOSS = auto()
    TRAILING_STOP = auto()
    TAKE_PROFIT = auto()
    DELISTING = auto()
    """The payout of a position whose bars have ended. Nobody places this one, or the next two."""
    RELISTING = auto()
    """That payout is taken back, since the bars have resumed."""
    SETTLEMENT = auto()
    """The position that came back so is closed."""
    MARGIN_CALL = auto()
    """The broker closes a position, since equity no longer covers the maintenance margin."""


class Status(IntEnum):
    PENDING = auto()
    FILLED = auto()
    CUT = auto()
    REFUSED = auto()
    EXPIRED = auto()
    CANCELLED = auto()


class Reason(IntEnum):
    """Why an order was delayed, or ended without filling as asked."""

    NONE = 0
    NO_VOLUME = auto()
    NO_TRADE = auto()
    LOCKED = auto()
    AWAITED_SALE = auto()
    NO_ROOM = auto()
    NO_LOT = auto()
    NOTHING_TO_TRADE = auto()
    TOO_EARLY = auto()
    DELISTED = auto()
    NO_MEMBER = auto()
    TIMED_OUT = auto()
    OWN_PRICE = auto()
    BAD_SIZE = auto()
    BAD_PRICE = auto()
    WITHDRAWN = auto()
    REPLACED = auto()
    RUIN = auto()
    MARGIN_CALL = auto()
    PARENT_HAD_ENDED = auto()
    PARENT_UNFILLED = auto()
    RIVAL_FILLED = auto()
    RIVAL_ENDED = auto()
    BRACKET_ENDED = auto()
    POSITION_CLOSED = auto()
    STOPS_CHANGED = auto()
    STOPPED_OUT = auto()


class Order(Record):
    # What was asked. It stands once the strategy has finished with that bar.
    holding: Holding
    symbol: int
    row: int
    kind: OrderKind
    size: float
    target: float = nan
    price: float = nan
    number: int = 0
    """Its place in the orders table. Below 0 for one that the broker imposes, which has none."""

    # What it waits for.
    is_transmitted: bool = True
    placed_at: float = nan
    """The moment, if bars can overlap in time. It trades on no bar that opened before."""
    stop: float = nan
    """NaN once triggered: a stop then becomes a market order, and a stop-limit a limit."""
    limit: float = nan
    trail_amount: float = 0.0
    trail_share: float = 0.0
    expires: float = inf

    # The orders it is tied to.
    parent: Order | None = None
    children: Orders | None = None
    """They wake when it fills."""
    rivals: Orders | None = None
    """The group, itself included, of which one cancels the others."""
    is_exit: bool = False
    """It only reduces the position, and ends with it."""

    # While it trades with others at one moment.
    ration: float = inf
    """The most that it may trade, if they do not all fit."""
    is_outranked: bool = False
    """A rival comes before it."""

    # What became of it.
    remaining: float = nan
    filled: float = 0.0
    status: Status = Status.PENDING
    is_live: bool = False
    """It may trade: it is pending, and waits for no parent."""
    was_rationed: bool = False
    delay: Reason = Reason.NONE
    reason: Reason = Reason.NONE
    withdrawal: Reason = Reason.NONE
    """Why it is to end with the bar that was running when it was cancelled."""
    stopped_by: OrderKind = OrderKind.TARGET
    """If its reason is `STOPPED_OUT`."""

    def __init__(
        self, memory: Memory, holding: Holding, row: int, kind: OrderKind, size: float
    ) -> None:
        self.holding, self.symbol, self.row, self.kind = holding, holding.symbol, row, kind
        self.size = self.remaining = size

    @property
    def is_pending(self) -> bool:
        return self.status == Status.PENDING

    @property
    def is_protective(self) -> bool:
        """It is one of the exits that a rule's `Protection` places."""
        return OrderKind.STOP_LOSS <= self.kind <= OrderKind.TAKE_PROFIT

    @property
    def is_transfer(self) -> bool:
        """It passes through no market."""
        return self.kind == OrderKind.DELISTING or self.kind == OrderKind.RELISTING

    @property
    def has_stop(self) -> bool:
        return not isnan(self.stop)

    @property
    def has_limit(self) -> bool:
        return not isnan(self.limit)

    @property
    def trails(self) -> bool:
        return self.trail_amount != 0 or self.trail_share != 0

    @property
    def level(self) -> float:
        """The price that it waits for, if any."""
        return self.stop if self.has_stop else self.limit

    @property
    def missed_this_bar(self) -> bool:
        """Whether its symbol's bar had opened before it was placed."""
        return self.kind != OrderKind.CLOSE and self.holding.history.opened_before(self.placed_at)

    @property
    def has_expired(self) -> bool:
        return self.holding.history.day > self.expires

    def trades_at(self, price: float) -> bool:
        """True for a market order, and for a limit that the price has reached."""
        if self.has_stop:
            return False
        return not self.has_limit or self.size * (price - self.limit) <= 0

    def trigger(self, price: float) -> None:
        """A stop that this price has reached stays triggered on later bars."""
        if self.size * (price - self.stop) >= 0:
            self.stop = nan

    def trail(self, close: float) -> None:
        """After a bar, move a trailing stop behind the close. It never moves back."""
        if not self.has_stop:
            return
        distance = self.trail_amount or abs(close) * self.trail_share
        if self.size > 0:
            stop = min(self.stop, close + distance)
        else:
            stop = max(self.stop, close - distance)
        self.limit += stop - self.stop
        self.stop = stop


class Target(Record):
    """What a rule wants of one symbol, and how that has fared. Only these methods change it."""

    is_set: bool = False
    """Whether a rule trades the symbol at all."""
    weight: float = 0.0
    """What it last asked for, or zero after a stop."""
    missed: bool = False
    """The position is not what `weight` was meant to give, and no target order is on its way."""
    stopped_side: float = 0.0
    """1 if a stop closed a long and -1 a short, until the rule moves on."""
    stopped_bar: int = 0

    def ask(self, weight: float) -> None:
        self.is_set, self.weight, self.missed = True, weight, False

    def order_ended(self, order: Order) -> None:
        self.missed = order.target != 0 and order.holding.size * order.target <= 0

    def stop_out(self, stop: Order) -> None:
        if self.weight:
            self.stopped_side, self.stopped_bar = -copysign(1, stop.size), stop.holding.history.bar
        self.weight, self.missed = 0.0, stop.holding.size != 0

    def renew(self) -> None:
        """Have the weight ordered again at the next decision, though it is unchanged."""
        self.missed = self.weight != 0

    def move_on(self) -> None:
        self.stopped_side = 0.0

    def give_up(self) -> None:
        self.weight = 0.0


class Listing(Record):
    """A symbol as it is offered to every replay."""

    bars: Bars
    terms: Terms


class Holding(Record):
    """The position in one symbol, and the orders that are tied to it."""

    symbol: int
    history: History
    terms: Terms
    target: Target
    exits: Orders
    size: float = 0.0
    market_price: float = 0.0
    """What it is valued at now."""
    rate: float = 1.0
    """Of its currency, now."""
    pending: Order | None = None
    """The one target order on its way."""

    # How the position was opened.
    entry: Order | None = None
    entry_price: float = 0.0
    entry_bar: int = 0

    # What its prices alone do not tell.
    settled_price: float = 0.0
    """Of a future: that up to which its gains have been paid in cash."""
    variation: float = 0.0
    """What has been paid so since its last fill."""
    stake: float = 0.0
    """If it is foreign: what the position must bring in to break even, before commissions."""
    unit_gain: float = 0.0
    """If it is foreign: what each unit held had gained by the last fill, at that fill's price."""

    # While one bar trades.
    is_in_held: bool = False
    volume_bar: int = -1
    volume_used: float = 0.0
    planned_size: float = 0.0
    """After the orders that go first, of those that trade at one moment."""
    is_reversing: bool = False
    resting: Orders | None = None
    """The orders that the bar's range may reach."""
    call_price: float = nan
    """Where it stands when a margin call comes."""

    def __init__(self, memory: Memory, symbol: int, listing: Listing) -> None:
        self.symbol, self.history, self.terms = symbol, History(memory, listing.bars), listing.terms
        self.target, self.exits = Target(memory), Orders(memory)

    @property
    def point(self) -> float:
        """The money that one unit gains when the price rises by one."""
        return self.terms.multiplier * self.rate

    @property
    def unit_value(self) -> float:
        return self.terms.value(self.market_price, self.rate)

    @property
    def unit_margin(self) -> float:
        return self.terms.margin(self.market_price, self.rate)

    @property
    def value(self) -> float:
        """Below zero for a short."""
        return self.size * self.unit_value

    @property
    def margin(self) -> float:
        return abs(self.size) * self.unit_margin

    def quote(self, size: float, limit: float = nan, is_maker: bool = False) -> Quote:
        """For a fill at the market price."""
        price = self.terms.price_paid(self.market_price, size, limit)
        fee = self.terms.fee(size, price, self.rate, self.history.factor, is_maker)
        return Quote(price, fee, size * (price - self.market_price) * self.point + fee)


class Protection(Record):
    """The exits that a rule puts on every position, as shares of the price that opened it."""

    stop_loss: float
    trailing_stop: float
    take_profit: float


Orders = List[Order]
Holdings = List[Holding]
Listings = List[Listing]
