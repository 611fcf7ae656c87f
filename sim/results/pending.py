"""The orders that wait for the next bar, as they stand now rather than as they were placed."""

from collections import defaultdict
from datetime import date
from math import inf, nan, nextafter
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from foretest.core.backtest import PendingColumns, Table, Text
from foretest.sim.bt.orders import STOP_KINDS
from foretest.sim.engine.orders import Order, OrderKind
from foretest.sim.engine.sizing import wanted
from foretest.sim.venue.venue import Desk

ALL_STOP_KINDS = STOP_KINDS | {OrderKind.STOP_LOSS, OrderKind.TRAILING_STOP}
NONE = -1


def as_quoted(size: float, factor: float) -> float:
    """100 shares come back as 100, and not a rounding error short of it."""
    return size if factor == 1 else float(f"{size / factor:.13g}")


def pending_table(desk: Desk) -> Table:
    live = [order for order in desk.exchange.book.live if order.is_live]
    orders = _waiting(live, _lapsing(live, desk.venue.is_intraday))
    groups = _oco_groups(orders)
    records = [
        {
            "symbol": desk.venue.symbols[order.symbol],
            "time": desk.venue.stamps[order.row],
            **_terms(order),
            "id": order.number,
            "oco": groups.get(order.number, NONE),
            "parent": NONE if order.is_live or not order.parent else order.parent.number,
        }
        for order in orders
    ]
    dtypes = PendingColumns.dtypes()
    return {name: _column([each[name] for each in records], dtypes[name]) for name in dtypes}


def _column(values: list[Any], dtype: Any) -> np.ndarray | Text:
    if dtype != "str":
        return np.array(values, int if dtype == "Int64" else dtype)
    codes = {label: code for code, label in enumerate(dict.fromkeys(values))}
    return Text(np.array([codes[each] for each in values], np.int32), tuple(codes))


def _waiting(live: list[Order], lapsing: set[Order]) -> list[Order]:
    """The listed orders that are live, and those that they would wake."""
    orders = [order for order in live if order.number >= 0 and order not in lapsing]
    for order in orders:  # it grows
        orders += [
            child
            for child in order.children or ()
            if child.is_pending and child.is_transmitted and not child.is_live
            if child not in lapsing
        ]
    return sorted(orders, key=lambda order: order.number)


def _lapsing(live: list[Order], is_intraday: bool) -> set[Order]:
    """The orders whose validity ends before any next bar, and those that end with them."""
    lapsing: set[Order] = set()
    for order in live:
        if order.expires == inf:
            continue
        now = order.holding.history.day
        if order.expires < (nextafter(now, inf) if is_intraday else int(now) + 1):
            lapsing |= {order, *(order.rivals or ())}
            if parent := order.parent:
                lapsing |= {parent, *(parent.children or ())}
    return lapsing


def _terms(order: Order) -> dict[str, Any]:
    kind, factor, trails = OrderKind(order.kind), order.holding.history.factor, order.has_stop
    if kind in ALL_STOP_KINDS and not order.has_stop:  # it has been triggered
        kind = OrderKind.LIMIT if order.has_limit else OrderKind.MARKET
    parent = order.parent
    will_exit = parent is not None and not parent.filled and parent.size * order.size < 0
    return {
        "kind": kind.name.lower(),
        "size": nan if kind == OrderKind.TARGET else as_quoted(wanted(order), factor),
        "target": order.target,
        "price": order.level * factor,
        "limit_price": order.limit * factor,
        "trail_amount": order.trail_amount * factor if trails and order.trail_amount else nan,
        "trail_percent": order.trail_share if trails and order.trail_share else nan,
        "valid_until": _as_time(order.expires),
        "reduce_only": order.is_exit or will_exit,
    }


def _as_time(day: float) -> pd.Timestamp | None:
    return None if day >= date.max.toordinal() else pd.Timestamp(bt.num2date(day))


def _oco_groups(orders: list[Order]) -> dict[int, int]:
    """For each order that another's fill would cancel, the first number of their group."""
    groups = defaultdict(list)
    for order in orders:
        if order.parent:
            groups["exits of", order.parent.number].append(order.number)
        elif order.rivals:
            groups["rivals of", order.rivals[0].number].append(order.number)
    return {each: group[0] for group in groups.values() if len(group) > 1 for each in group}
