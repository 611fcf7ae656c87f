"""What a bar says of the path between its open and its close, and where orders trade on it."""

from __future__ import annotations

from math import copysign, isnan, nan
from typing import NamedTuple

from foretest.core.market.facts import Flaw
from foretest.sim.engine.orders import Holding, Order, Orders
from foretest.sim.native.records import List, Memory, Record

STRAY_HIGH, STRAY_LOW = int(Flaw.STRAY_HIGH), int(Flaw.STRAY_LOW)
UNSEEN_RISE = int(Flaw.DOUBTFUL_OPEN | Flaw.BLANK_HIGH)
UNSEEN_FALL = int(Flaw.DOUBTFUL_OPEN | Flaw.BLANK_LOW)


class Bar(NamedTuple):
    open: float
    high: float
    low: float
    close: float
    sure_high: float
    sure_low: float
    """How far the price surely went. A limit needs that, while any high or low sets off a stop."""
    flaws: int


def bar_of(holding: Holding) -> Bar:
    history = holding.history
    opening, close, flaws = history.open, history.close, history.flaws
    sure_high = max(opening, close) if flaws & STRAY_HIGH else history.high
    sure_low = min(opening, close) if flaws & STRAY_LOW else history.low
    return Bar(opening, history.high, history.low, close, sure_high, sure_low, flaws)


def rest_of_bar(bar: Bar, entry: Order, price: float) -> Bar:
    """The bar after an entry inside it, with every doubt settled against the position.

    A limit buy fills on the way down, so the high may have come before it: only the close
    counts in its favour.
    """
    high, low, sure_high, sure_low = bar.high, bar.low, bar.sure_high, bar.sure_low
    top, bottom = max(price, bar.close), min(price, bar.close)
    if bar.flaws & (UNSEEN_RISE | UNSEEN_FALL):
        sure_high, sure_low = top, bottom
    if entry.has_limit and entry.size > 0:
        high = sure_high = top
    elif entry.has_limit:
        low = sure_low = bottom
    return Bar(price, high, low, bar.close, sure_high, sure_low, bar.flaws)


def is_out_of_reach(order: Order) -> bool:
    """Whether it waits for a price that lies beyond all of its symbol's bar."""
    history = order.holding.history
    waits_for_a_rise = (order.size > 0) == order.has_stop
    if waits_for_a_rise:
        return order.level > max(history.high, max(history.open, history.close))
    return order.level < min(history.low, min(history.open, history.close))


def past_stop(holding: Holding, stop: float, buys: bool, bar: Bar) -> float:
    """Prices move in steps. To fill at the stop itself would hand back part of each for free."""
    overshoot = holding.terms.overshoot
    step = copysign(holding.history.overshoot if isnan(overshoot) else overshoot, stop)
    price = min(stop * (1 + step), bar.high) if buys else max(stop * (1 - step), bar.low)
    # Where the path is unknown, it may have leapt the stop, and only the close says how far.
    if bar.flaws & (UNSEEN_RISE if buys else UNSEEN_FALL):
        return max(price, bar.close) if buys else min(price, bar.close)
    return price


def price_within(order: Order, bar: Bar) -> float:
    """Where an order that did not trade at the open trades later in the bar. NaN if nowhere."""
    stop, limit, buys = order.stop, order.limit, order.size > 0
    if not order.has_stop:
        return limit if order.trades_at(bar.sure_low if buys else bar.sure_high) else nan
    if bar.high < stop if buys else bar.low > stop:
        return nan
    price = past_stop(order.holding, stop, buys, bar)
    if not order.has_limit or (price <= limit if buys else price >= limit):
        return price
    # That price lay beyond the limit. Only a close back inside shows that it returned.
    if buys:
        return limit if bar.close <= limit and bar.close < bar.open else nan
    return limit if bar.close >= limit and bar.close >= bar.open else nan


class Touch(Record):
    """An order whose price lies within a bar."""

    order: Order
    price: float
    is_limit: bool
    tier: int = 0
    rank: float = 0.0
    """They are put in order of these two."""


Touches = List[Touch]


def in_order_of_touch(orders: Orders, bar: Bar, scratch: Memory) -> Touches:
    """A bar does not say whether its high or its low came first.

    So stops beat limits, and then the side of the open that ends worse comes first.
    """
    nearest_first = Touches(scratch)
    for order in orders:
        price = price_within(order, bar) if order.is_pending else nan
        if not isnan(price):
            touch = Touch(scratch, order, price, not order.has_stop, rank=abs(price - bar.open))
            _insert(nearest_first, touch)
    if len(nearest_first) < 2:
        return nearest_first
    touches = Touches(scratch)
    for touch in nearest_first:
        first = _first_on_its_side(nearest_first, touch, bar)
        gain_by_close = bar.close - first.price if first.order.size > 0 else first.price - bar.close
        touch.tier, touch.rank = int(touch.is_limit), gain_by_close
        _insert(touches, touch)
    return touches


def on_the_way(orders: Orders, start: float, end: float, bar: Bar, scratch: Memory) -> Touches:
    """Those whose levels lie between two of the bar's prices, nearest to `start` first."""
    touches = Touches(scratch)
    for order in orders:
        if order.is_pending and min(start, end) <= order.level <= max(start, end):
            price, distance = price_within(order, bar), abs(order.level - start)
            if not isnan(price):
                _insert(touches, Touch(scratch, order, price, not order.has_stop, rank=distance))
    return touches


def _first_on_its_side(touches: Touches, touch: Touch, bar: Bar) -> Touch:
    for each in touches:
        if each.is_limit == touch.is_limit and (each.price > bar.open) == (touch.price > bar.open):
            return each
    return touch


def _insert(touches: Touches, touch: Touch) -> None:
    """After its equals."""
    place = 0
    for each in touches:
        place += each.tier < touch.tier or (each.tier == touch.tier and each.rank <= touch.rank)
    touches.insert(place, touch)
