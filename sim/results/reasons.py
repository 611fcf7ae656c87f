"""Why each order was not simply filled, in English."""

from functools import cache
from math import isfinite

import numpy as np

from foretest.core.backtest import Text
from foretest.core.market.calendar import format_bar
from foretest.sim.engine.orders import Order, OrderKind, Orders, Reason, Status
from foretest.sim.venue.venue import Desk

REASON_TEXT = {
    Reason.NO_VOLUME: "held back by broker.max_volume_share",
    Reason.NO_TRADE: "waited while nobody traded",
    Reason.LOCKED: "waited while the price was locked at its limit",
    Reason.AWAITED_SALE: "waited for another symbol's sale",
    Reason.NO_ROOM: "not enough equity within broker.max_leverage",
    Reason.NO_LOT: "rounded down to whole lots of broker.lot_size",
    Reason.NOTHING_TO_TRADE: "there was nothing to trade",
    Reason.TOO_EARLY: "the symbol may not be traded before its first forecast bar",
    Reason.DELISTED: "the symbol's bars had ended",
    Reason.NO_MEMBER: "the symbol was not in data.universe",
    Reason.TIMED_OUT: "its validity ran out",
    Reason.OWN_PRICE: "an order that names its own fill price is not simulated",
    Reason.BAD_SIZE: "its size is {size}",
    Reason.BAD_PRICE: "its price is {price}",
    Reason.WITHDRAWN: "the strategy cancelled it",
    Reason.REPLACED: "replaced by a newer target",
    Reason.RUIN: "the account was ruined on {ruin}",
    Reason.MARGIN_CALL: "the account had a margin call",
    Reason.PARENT_HAD_ENDED: "its parent order had ended",
    Reason.PARENT_UNFILLED: "its parent order never filled",
    Reason.RIVAL_FILLED: "another order of its group filled",
    Reason.RIVAL_ENDED: "another order of its group ended",
    Reason.BRACKET_ENDED: "another order of its bracket ended",
    Reason.POSITION_CLOSED: "the position was closed",
    Reason.STOPS_CHANGED: "the rule's stops changed",
    Reason.STOPPED_OUT: "the {stop} came first",
}
FUTURE_REASON_TEXT = REASON_TEXT | {
    Reason.NO_ROOM: "not enough equity for the margin",
    Reason.NO_LOT: "rounded down to whole contracts",
}

CASES = (len(OrderKind) + 1, 2, len(Reason), Reason.AWAITED_SALE + 1)
"""Of what an ended order's text depends on: `stopped_by`, being a future's, `reason`, `delay`."""


def reasons_of(desk: Desk, orders: Orders, table: np.ndarray) -> Text:
    """`table` has a row for each of `orders`. Few differ, so each text is made once."""
    reason, is_future = table["reason"], desk.venue.is_future.take(table["symbol"])
    cases = np.ravel_multi_index((table["stopped_by"], is_future, reason, table["delay"]), CASES)
    labels: dict[str, int] = {}
    code_of_case, ruin = np.bincount(cases), _date_of_ruin(desk)
    for case in code_of_case.nonzero()[0].tolist():
        code_of_case[case] = labels.setdefault(_ended(case, ruin), len(labels))
    codes = code_of_case.take(cases)
    is_faulty = (reason == Reason.BAD_SIZE.value) | (reason == Reason.BAD_PRICE.value)
    for row in (is_faulty | (table["status"] == Status.PENDING.value)).nonzero()[0].tolist():
        codes[row] = labels.setdefault(_one_of_a_kind(orders[row]), len(labels))
    return Text(codes.astype(np.min_scalar_type(-1 - len(labels))), tuple(labels))


def _date_of_ruin(desk: Desk) -> str:
    return format_bar(desk.venue.times, desk.exchange.ruined_at) if desk.exchange.is_ruined else ""


@cache
def _ended(case: int, ruin: str) -> str:
    stop, is_future, reason, delay = map(int, np.unravel_index(case, CASES))
    texts = FUTURE_REASON_TEXT if is_future else REASON_TEXT
    text = "; ".join(texts[Reason(each)] for each in (delay, reason) if each)
    return text.format(ruin=ruin, stop=OrderKind(stop).name.lower(), size="bad", price="bad")


def _one_of_a_kind(order: Order) -> str:
    """Its text may hold one of its own numbers."""
    if not order.is_pending:
        price = order.limit if isfinite(order.price) else order.price
        return REASON_TEXT[order.reason].format(size=order.size, price=price)
    if not order.is_transmitted:
        return "it was never transmitted"
    if order.parent and not order.parent.filled:
        return "waiting for its parent order"
    if order.has_stop or order.has_limit:
        return f"waiting for a price of {order.level:.6g}"
    return REASON_TEXT[order.delay] if order.delay else "waiting for the symbol's next bar"
