"""The orders that take an account to one backtest's position, and keep its resting orders.

The backtest is scaled to the account's equity. But the two never agree to the share: the account's
orders are sized at a close, and the backtest's at the next open. So an account that has done what
it was told counts as in step, and is not traded back and forth.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from math import copysign, isclose, isnan, nan
from typing import Any

import pandas as pd

from foretest.core.backtest import Backtest, FinalPosition
from foretest.core.settings import Settings
from foretest.study.live.account import Account
from foretest.study.live.quotes import Quote, tidy

TOLERANCE = 0.03
"""A holding within this share of the wanted size is in step."""
LEAST_CHANGE = 0.001
"""No weight is restored by a trade of less than this share of the position."""
LEFT_UNDONE = 0.1
"""A trade of which no more than this share is left counts as done."""
LEAST_FREE = 0.01
"""Of what the orders open. With less equity to spare, an ordinary gap leaves them unpaid."""
WIDEST_GAP = 0.25
"""The most by which an open is taken to have moved the backtest's size from the account's."""
SLACK = 0.02
"""Of a lot. With a hair less equity than the backtest, its one contract is still one."""
HALVINGS = 40


class Kind(StrEnum):
    MARKET = "market"
    CLOSE = "close"
    LIMIT = "limit"
    STOP = "stop"
    STOP_LIMIT = "stop_limit"


class Reason(StrEnum):
    SIGNAL = "signal"
    CATCH_UP = "catch_up"
    """The backtest does not trade, but the account lacks its position."""
    STOP_LOSS = "stop_loss"
    TRAILING_STOP = "trailing_stop"
    TAKE_PROFIT = "take_profit"


GUARDS = (Reason.STOP_LOSS, Reason.TRAILING_STOP, Reason.TAKE_PROFIT)
"""A rule's settings of these names put exits on its whole position."""
AT_ANY_PRICE = (Kind.MARKET, Kind.CLOSE)
TARGET = "target"
# A broker's trailing stop would start afresh and follow every tick, where the backtest's follows
# closes. So it is placed as a plain stop, and moved after each bar.
_KINDS = {
    **{kind.value: kind for kind in Kind},
    **dict.fromkeys(("stop_trail", Reason.STOP_LOSS, Reason.TRAILING_STOP), Kind.STOP),
    "stop_trail_limit": Kind.STOP_LIMIT,
    Reason.TAKE_PROFIT: Kind.LIMIT,
}


@dataclass(eq=False)
class Order:
    """docs/orders.md explains each field."""

    symbol: str
    kind: Kind
    size: float
    reason: Reason = Reason.SIGNAL
    stop_price: float = nan
    limit_price: float = nan
    from_fill: float = nan
    trail_amount: float = nan
    trail_percent: float = nan
    valid_until: pd.Timestamp | None = None
    reduce_only: bool = False
    oco: Hashable = None
    parent: "Order | None" = None
    is_new: bool = True
    """Whether the last bar brought it."""

    @property
    def price(self) -> float:
        """Where it begins to trade. NaN if at any price."""
        return self.limit_price if isnan(self.stop_price) else self.stop_price

    @property
    def is_sure(self) -> bool:
        return self.kind in AT_ANY_PRICE and self.parent is None


@dataclass
class Plan:
    orders: list[Order] = field(default_factory=list)
    """In the order in which to place them."""
    cut: list[str] = field(default_factory=list)
    """The symbols whose orders the equity could not pay for in full."""
    too_small: list[str] = field(default_factory=list)
    """Those whose position comes to less than a lot."""
    too_dear: list[str] = field(default_factory=list)
    """Those of which the account has a lot, where the backtest could not afford one."""
    taken_as_filled: list[str] = field(default_factory=list)
    """Those in which the account holds already what a resting order would bring."""
    tight: list[str] = field(default_factory=list)
    """Those whose orders the equity pays for only if they fill at the last close."""
    done: list[str] = field(default_factory=list)
    """Those that the backtest is about to trade, where the account is there already."""


def plan_orders(
    backtest: Backtest, settings: Settings, quotes: Mapping[str, Quote], account: Account
) -> Plan:
    """`settings` are the strategy's, as they stand on the last bar."""
    return _Planner(backtest, quotes, account).plan(settings)


class _Line:
    """One symbol: what the backtest has and wants of it, in the account's scale."""

    def __init__(
        self, position: FinalPosition, quote: Quote, held: float, scale: float, orders: list[Order]
    ) -> None:
        self.symbol, self.quote, self.held = position.symbol, quote, held
        self.now = scale * position.size
        self.is_ruled = position.target is not None
        """A plain strategy may have a param called `stop_loss` too, with a meaning of its own."""
        self.target: float | None = None
        """The weight that the backtest has ordered, if any."""
        self.waiting = orders
        self.step = 0.0
        """What its plain market orders add up to."""
        self.trade = Order(self.symbol, Kind.MARKET, 0.0)
        """The one order that does the work of those, of the target, and of catching up."""

    @property
    def is_due(self) -> bool:
        return self.target is not None or self.step != 0

    def goal(self, equity: float) -> float:
        if self.target is None:
            return 0.0 if isclose(self.now, -self.step) else self.now + self.step
        if not self.quote.value > 0:  # at a price of zero, no size has a weight
            return self.now if self.target * self.now > 0 else 0.0
        return self.target * equity / self.quote.value

    @property
    def sure_orders(self) -> list[Order]:
        return [self.trade, *(each for each in self.waiting if each.is_sure)]

    @property
    def after(self) -> float:
        """The position once all that trades at any price has filled."""
        return _sum(self.held, *(each.size for each in self.sure_orders))

    def reachable(self, goal: float) -> float:
        """The largest position, up to that, to which whole lots lead. An odd lot goes last."""
        quote, slack = self.quote, SLACK if self.target is None else 1e-9
        odd = _sum(self.held, -quote.whole(self.held))
        kept = odd if odd * goal > 0 and abs(odd) <= abs(goal) else 0.0
        return kept + quote.whole(goal - kept, slack)

    def has_traded_to(self, goal: float) -> bool:
        """A small trade that is due must not pass for done, nor a done one be made again."""
        miss = abs(self.held - goal)
        least = max(self.quote.lot, 0.0 if self.target is None else LEAST_CHANGE * abs(goal))
        trade = goal - self.now
        is_past = (self.held - goal) * trade > 0
        is_done = is_past or miss < max(least * (1 - 1e-9), LEFT_UNDONE * abs(trade))
        return is_done and miss <= TOLERANCE * abs(goal)

    def is_between(self, *sizes: float) -> bool:
        """Whether the holding is what rounding and a little drift make of one of these sizes."""
        if not self.held or any(self.held * size < 0 for size in sizes) or not any(sizes):
            return self.held == 0 and not self.quote.whole(sizes[0], SLACK)
        low, high = min(map(abs, sizes)), max(map(abs, sizes))
        most = max((1 + TOLERANCE) * high, high + self.quote.lot / 2)
        return (1 - TOLERANCE) * self.quote.whole(low) <= abs(self.held) <= most

    def settle(self, order: Order) -> None:
        """Take it as filled: its exits are live, and its rivals are gone."""
        self.waiting.remove(order)
        for each in self.waiting:
            if each.parent is order:
                each.parent = None
            elif order.oco is not None and each.oco == order.oco:
                each.size = 0.0


class _Planner:
    def __init__(self, backtest: Backtest, quotes: Mapping[str, Quote], account: Account) -> None:
        self._backtest, self._equity, self._plan = backtest, account.equity, Plan()
        curve = backtest.equity
        self._scale = account.equity / last if (last := curve["equity"].iloc[-1]) > 0 else 0.0
        waiting = _waiting_orders(backtest.pending, self._scale, curve["time"].iloc[-1])
        self._lines = {
            each.symbol: _Line(
                each,
                quotes[each.symbol],
                account.holdings.get(each.symbol, 0.0),
                self._scale,
                waiting[each.symbol],
            )
            for each in backtest.positions
        }
        targets = backtest.pending[backtest.pending["kind"] == TARGET]
        for symbol, target in zip(targets["symbol"], targets["target"], strict=True):
            self._lines[symbol].target = target
        parents = {order.parent for orders in waiting.values() for order in orders}
        for line in self._lines.values():
            _gather_market_orders(line, parents)

    def plan(self, settings: Settings) -> Plan:
        lines, equity = list(self._lines.values()), self._equity_after_costs()
        for line in lines:
            self._aim(line, line.goal(equity))
        self._cut_to_fit(lines)
        free = self._equity - sum(map(_taken_up, lines))
        opened = [(line, size) for each in lines for line, *_, size in _opening_legs(each)]
        if free < LEAST_FREE * sum(line.quote.margin(size) for line, size in opened):
            self._plan.tight = [line.symbol for line, _ in opened]
        for line in lines:
            self._size_resting(line, line.goal(equity), free)
            line.waiting += _first_guards(line, settings)
        orders = [each for line in lines for each in (line.trade, *line.waiting)]
        self._plan.orders = sorted(filter(_is_alive, orders), key=self._turn)
        return self._plan

    def _equity_after_costs(self) -> float:
        """As in the backtest, each weight is to hold once all orders are paid for."""
        equity, due = self._equity, [line for line in self._lines.values() if line.is_due]
        for _ in range(4):
            sizes = ((line, line.goal(equity)) for line in due)
            costs = (0.0 if a.has_traded_to(b) else a.quote.cost(b - a.held) for a, b in sizes)
            equity = max(self._equity - sum(costs), 0.0)
        return equity

    def _aim(self, line: _Line, goal: float) -> None:
        closing = [each for each in line.sure_orders[1:] if isclose(each.size, -goal)]
        for order in line.sure_orders[1:]:
            order.size = line.quote.whole(order.size, SLACK)
        if self._is_in_step(line, goal):
            if line.held and not goal:
                self._plan.too_dear.append(line.symbol)
            elif line.is_due and line.held:
                self._plan.done.append(line.symbol)
        elif not self._has_filled_entries(line, goal):
            line.trade.size = _sum(line.reachable(goal), -line.held)
            line.trade.reason = Reason.SIGNAL if line.is_due else Reason.CATCH_UP
        if goal and not _sum(line.held, line.trade.size):
            self._plan.too_small.append(line.symbol)
        for order in line.sure_orders[1:]:
            if order in closing:  # whatever the size of the account's position
                order.size = -_sum(line.held, line.trade.size)
            if not order.size and order in closing:
                line.settle(order)
            elif order.size * line.trade.size < 0:  # do not buy only to sell again
                spared = min(order.size, -line.trade.size, key=abs)
                line.trade.size, order.size = (
                    _sum(line.trade.size, spared),
                    _sum(order.size, -spared),
                )
                if not order.size:
                    line.settle(order)

    def _is_in_step(self, line: _Line, goal: float) -> bool:
        if line.is_due:
            return line.has_traded_to(goal)
        return line.is_between(goal) or line.is_between(goal, self._as_ordered(line))

    def _as_ordered(self, line: _Line) -> float:
        """The size that the backtest's last target came to at the close on which it was ordered."""
        if not line.held or line.symbol not in self._last_targets:
            return line.now
        time, money = self._last_targets[line.symbol]
        if not (value := line.quote.value_at(time)) > 0:
            return line.now
        reach = WIDEST_GAP * abs(line.now) + self._scale * line.quote.lot
        return min(max(self._scale * money / value, line.now - reach), line.now + reach)

    @cached_property
    def _last_targets(self) -> dict[str, tuple[pd.Timestamp, float]]:
        """When, and for how much money, unless another kind of order has filled since."""
        orders, fills = self._backtest.orders, self._backtest.fills
        last = orders[orders["kind"] == TARGET].groupby("symbol").tail(1)
        others = fills[fills["reason"] != Reason.SIGNAL].groupby("symbol")["time"].max().to_dict()
        equity = self._backtest.equity.set_index("time")["equity"]
        return {
            symbol: (time, target * equity[time])
            for symbol, time, target in last[["symbol", "time", "target"]].itertuples(index=False)
            if others.get(symbol, time) <= time
        }

    def _has_filled_entries(self, line: _Line, goal: float) -> bool:
        """The account may be ahead of the last bar. Entries fill in order of their distance."""
        side = line.held - goal
        entries = [
            each
            for each in line.waiting
            if not (each.parent or each.reduce_only) and each.size * side > 0 <= each.size * goal
        ]
        entries.sort(key=lambda each: 0.0 if each.is_sure else abs(each.price - line.quote.close))
        for count, order in enumerate(entries, 1):
            if line.is_between(goal := goal + order.size):
                for filled in entries[:count]:
                    line.settle(filled)
                self._plan.taken_as_filled.append(line.symbol)
                return True
        return False

    def _cut_to_fit(self, lines: Sequence[_Line]) -> None:
        """As in the backtest, all orders then open the same share of what they asked for."""
        if sum(map(_taken_up, lines)) <= self._equity * (1 + 1e-12):
            return
        legs = [leg for line in lines for leg in _opening_legs(line)]
        growing = {line: None for line, *_ in legs}
        room = self._equity - sum(_taken_up(line) for line in lines if line not in growing)

        def fits(share: float) -> bool:
            for line, order, closing, opening in legs:
                order.size = _sum(closing, line.quote.whole(share * opening))
            return sum(map(_taken_up, growing)) <= room

        low, high = 0.0, 1.0
        for _ in range(HALVINGS):
            low, high = (middle, high) if fits(middle := (low + high) / 2) else (low, middle)
        fits(low)
        for line, order, closing, opening in legs:
            if low < 0.5 and abs(order.size - closing) < TOLERANCE * abs(line.after):
                order.size = closing  # what is left of it is not worth its commission
            if abs(closing + opening - order.size) > TOLERANCE * abs(line.goal(self._equity)):
                self._plan.cut.append(line.symbol)
            for child in line.waiting:
                if child.parent is order:
                    child.size *= order.size / (closing + opening)

    def _size_resting(self, line: _Line, goal: float, free: float) -> None:
        """Each entry must fit in the free equity alone. The backtest reserves none for it."""
        quote, after, shares = line.quote, line.after, dict[Order | None, float]()
        for order in (each for each in line.waiting if not each.is_sure):
            asked = order.size
            if order.parent:
                order.size = quote.whole(asked * shares.get(order.parent, 1.0), SLACK)
            elif order.reason in GUARDS or (goal and isclose(asked, -goal)):
                order.size = -after if asked * after < 0 else 0.0
            elif order.reduce_only:
                size = min(quote.whole(asked, SLACK), -after, key=abs)
                order.size = size if asked * after < 0 else 0.0
            else:
                order.size = size = quote.whole(asked, SLACK)
                if (affordable := _affordable(order, quote, after, free)) != size:
                    order.size, shares[order] = affordable, affordable / asked
                    self._plan.cut.append(line.symbol)
            if not order.parent and order.size * after < 0 < line.trade.size * after:
                order.parent = line.trade

    def _turn(self, order: Order) -> tuple[int, bool, bool]:
        """Sales, then purchases, each beginning with those that free equity. Then all that wait."""
        if order.kind is not Kind.MARKET or order.parent:
            return 1, False, False
        return 0, order.size > 0, order.size * self._lines[order.symbol].held >= 0


def _waiting_orders(
    pending: pd.DataFrame, scale: float, last_bar: pd.Timestamp
) -> Mapping[str, list[Order]]:
    """The backtest's, but for its targets, with sizes that are scaled and not yet rounded."""
    by_id: dict[Any, Order] = {}
    by_symbol = defaultdict(list)
    for row in pending[pending["kind"] != TARGET].itertuples():
        kind = _KINDS.get(row.kind, Kind.MARKET)  # such as a margin call
        by_id[row.id] = order = Order(
            row.symbol,
            kind,
            scale * row.size,
            Reason(row.kind) if row.kind in GUARDS else Reason.SIGNAL,
            stop_price=tidy(row.price) if kind in (Kind.STOP, Kind.STOP_LIMIT) else nan,
            limit_price=tidy(row.limit_price),
            trail_amount=row.trail_amount,
            trail_percent=row.trail_percent,
            valid_until=row.valid_until,
            reduce_only=row.reduce_only,
            oco=None if pd.isna(row.oco) else row.oco,
            parent=by_id.get(row.parent),
            is_new=row.time == last_bar,
        )
        by_symbol[row.symbol].append(order)
    return by_symbol


def _gather_market_orders(line: _Line, parents: set[Order | None]) -> None:
    """Those that no other order hangs on need not be placed one by one."""
    for order in list(line.waiting):
        is_free = order not in parents and (order.oco is None or order.reduce_only)
        if order.is_sure and order.kind is Kind.MARKET and is_free:
            line.step += order.size
            line.waiting.remove(order)


def _opening_legs(line: _Line) -> Iterator[tuple[_Line, Order, float, float]]:
    """Each order that adds to a position, with the size that it closes first and then opens."""
    held = line.held
    for order in line.sure_orders:
        closing = min(order.size, -held, key=abs) if held * order.size < 0 else 0.0
        held += order.size
        if opening := _sum(order.size, -closing):
            yield line, order, closing, opening


def _taken_up(line: _Line) -> float:
    """The equity that the position will need, and the costs of getting there."""
    costs = sum(line.quote.cost(order.size) for order in line.sure_orders)
    return line.quote.margin(line.after) + costs


def _affordable(order: Order, quote: Quote, held: float, free: float) -> float:
    size, price = order.size, order.price if isnan(order.limit_price) else order.limit_price
    price = quote.close if isnan(price) else price
    room = free + quote.margin(held, price) - quote.cost(size, price)
    if abs(held + size) <= abs(held) or quote.margin(held + size, price) <= room:
        return size
    most = copysign(max(room, 0.0) / quote.margin(1.0, price), size)
    return quote.whole(most - held) if (most - held) * size > 0 else 0.0


def _first_guards(line: _Line, settings: Settings) -> Iterator[Order]:
    """The backtest's guard a new position from its very fill, so they go in with the entry."""
    if not line.is_ruled or line.target is None or line.now * line.after > 0 or not line.after:
        return
    close, side = line.quote.close, copysign(1, line.after)
    for reason in GUARDS:
        if not (distance := getattr(settings, reason, None)):
            continue
        is_limit = reason is Reason.TAKE_PROFIT
        share = side * copysign(distance, close) * (1 if is_limit else -1)
        if share > -1:
            yield Order(
                line.symbol,
                _KINDS[reason],
                -line.after,
                reason,
                stop_price=nan if is_limit else tidy(close * (1 + share)),
                limit_price=tidy(close * (1 + share)) if is_limit else nan,
                from_fill=share,
                trail_percent=distance if reason is Reason.TRAILING_STOP else nan,
                reduce_only=True,
                oco=line.symbol,
                parent=line.trade if line.trade.size else None,
            )


def _is_alive(order: Order) -> bool:
    return bool(order.size) and (order.parent is None or _is_alive(order.parent))


def _sum(*sizes: float) -> float:
    """0.1 + 0.2 - 0.3 must leave nothing."""
    total, largest = sum(sizes), max(map(abs, sizes))
    return tidy(round(total, 13 - len(str(int(largest))))) if total else 0.0
