"""The ledger of a finished replay, as the tables of a `Backtest`."""

from collections import defaultdict
from collections.abc import Container, Sequence
from datetime import date
from math import inf, isfinite, nan, nextafter
from operator import attrgetter
from struct import pack
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np
import pandas as pd

from foretest.core.arrays import Flags, Floats, Rows
from foretest.core.backtest import (
    Backtest,
    EquityColumns,
    FillColumns,
    FinalPosition,
    OrderColumns,
    PendingColumns,
    TradeColumns,
    table_of,
)
from foretest.core.market.calendar import format_time
from foretest.sim.engine.account import FILL_FIELDS, Account
from foretest.sim.engine.book import Book
from foretest.sim.engine.exchange import Exchange
from foretest.sim.engine.execution import Sizing
from foretest.sim.engine.orders import (
    PROTECTIVE_KINDS,
    STOP_KINDS,
    Holding,
    Order,
    OrderKind,
    Reason,
    Status,
)
from foretest.sim.engine.terms import CLOSE, OPEN

TRANSFERS = frozenset({OrderKind.DELISTING, OrderKind.RELISTING})
"""They pass through no market."""
AT_ANY_PRICE = TRANSFERS | {
    OrderKind.TARGET,
    OrderKind.MARKET,
    OrderKind.CLOSE,
    OrderKind.SETTLEMENT,
}

KIND_TEXT = {kind: kind.name.lower() for kind in OrderKind}
STATUS_TEXT = {status: status.name.lower() for status in Status}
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


def backtest_of(exchange: Exchange, traded: Container[str]) -> Backtest:
    """As the account stands now, with the positions in the `traded` symbols."""
    account, fills = exchange.account, _fills_of(exchange.account)
    holdings = [each for each in account.holdings if each.history.symbol in traded]
    frames = {
        "equity": _equity_table(account, fills),
        "fills": _fills_table(account, fills, exchange.ruined_at),
        "trades": _trades_table(account, fills),
        "orders": _orders_table(exchange),
        "pending": _pending_table(account, exchange.book),
    }
    return Backtest(
        {name: table_of(frame) for name, frame in frames.items()},
        positions=tuple(_final_position(account, each) for each in holdings),
    )


def _final_position(account: Account, holding: Holding) -> FinalPosition:
    target = holding.target.weight
    if target is not None and holding.pending:  # a trim to max_weight goes before the rule's wish
        target = holding.pending.target
    size = holding.size and _as_quoted(holding.size, holding)
    return FinalPosition(holding.history.symbol, size, account.weight(holding), target)


def _as_quoted(size: float, holding: Holding) -> float:
    """100 shares come back as 100, and not a rounding error short of it."""
    factor = _last_factor(holding)
    return size if factor == 1 else float(f"{size / factor:.13g}")


def _last_factor(holding: Holding) -> float:
    return holding.history.factor[holding.history.bar]


class Fills(NamedTuple):
    """A column a field, a row a fill."""

    holding: Rows
    row: Rows
    bar: Rows
    size: Floats
    price: Floats
    fee: Floats
    slippage: Floats
    position: Floats
    """After the fill."""
    point: Floats
    """The money that one unit gained for each point of its price, at that time."""
    variation: Floats
    """What a future had gained since the fill before, up to the market's price."""


def _fills_of(account: Account) -> Fills:
    row, bar, *amounts = _floats(account.fills).reshape(-1, len(FILL_FIELDS)).T
    holding = _column(account.fill_orders, "holding.number", np.intp)
    return Fills(holding, row.astype(np.intp), bar.astype(np.intp), *amounts)


def _floats(values: list[float]) -> Floats:
    return np.frombuffer(pack(f"{len(values)}d", *values)).copy()  # thrice as fast as np.array


def _is_trade(account: Account) -> Flags:
    return np.array([each.kind not in TRANSFERS for each in account.fill_orders], bool)


def _equity_table(account: Account, fills: Fills) -> pd.DataFrame:
    first = account.clock.first
    cash, equity, gross = _floats(account.closes).reshape(-1, 3).T
    longs, shorts = (
        np.asarray(account.long_futures)[first:],
        np.asarray(account.short_futures)[first:],
    )

    def per_row(amounts: Floats) -> Floats:
        return np.bincount(fills.row - first, amounts, len(cash)).astype(float)

    def share(value: Floats) -> Floats:
        shares: Floats = np.divide(value, equity, out=np.zeros_like(equity), where=equity > 0)
        return shares

    return EquityColumns.of(
        time=account.clock.times[first:],
        equity=equity,
        cash=cash,
        exposure=share(equity - cash + longs - shorts),
        gross_exposure=share(gross),
        long_futures=share(longs),
        traded=per_row(np.abs(fills.size * fills.price) * fills.point * _is_trade(account)),
        costs=per_row(fills.fee + fills.slippage),
        financing=np.array(account.financing[first:]),
        interest=np.array(account.interest[first:]),
        cash_rate=float(account.settings.cash_rate),
        intrabar_gain=per_row(_intrabar_gains(account, fills, equity)),
    )


def _intrabar_gains(account: Account, fills: Fills, equity: Floats) -> Floats:
    """What each fill gained by its bar's close, before costs, on the units that the bar's own
    prices decided.

    Those are all the units of an order that waited for a price. A target that resizes a position
    buys more, the lower the open: there, they are the units that the last close did not call for.
    """
    orders, closes = account.fill_orders, [each.history.close for each in account.holdings]
    close = np.concatenate(closes)
    at = np.cumsum([0, *map(len, closes)])[fills.holding] + fills.bar
    units = fills.size * np.fromiter(map(_waits_for_a_price, orders), bool, len(orders))
    filled = Status.FILLED
    met = np.array([each.target if each.status is filled else np.nan for each in orders])
    last_value = np.where(close[at - 1] == 0, nan, np.abs(close[at - 1]) * fills.point)
    called_for = met * equity[fills.row - account.clock.first - 1] / last_value
    is_resized = ~np.isnan(called_for) & (fills.position * (fills.position - fills.size) > 0)
    units = np.where(is_resized, fills.position - called_for, units)
    gains = units * ((close[at] - fills.price) * fills.point + fills.slippage / fills.size)
    gains += close[at] * _unseen_rate_moves(account, fills, units)
    with_rebates: Floats = gains - np.minimum(fills.fee, 0.0)  # only a resting order earns one
    return with_rebates


def _unseen_rate_moves(account: Account, fills: Fills, units: Floats) -> Floats:
    """What fills of foreign shares gained, for each point of their price, by the rate's next value.

    They are converted at an earlier rate, and a price can give away how it has moved since. The
    `units` that the bar decided can use that, and so can any if the rate missed the bar before.
    """
    moves = np.zeros(len(fills.row))
    for holding in account.holdings:
        if (terms := holding.terms).rates and not terms.is_future:
            own = np.flatnonzero(fills.holding == holding.number)
            rows, rates = fills.row[own], np.r_[terms.rates[OPEN], terms.rates[CLOSE][-1]]
            changes = np.r_[np.flatnonzero(np.diff(rates)) + 1, len(rates) - 1]
            following = rates[changes[changes.searchsorted(rows, side="right")]]
            informed = np.where(rates[rows] == rates[rows - 1], fills.size[own], units[own])
            moves[own] = informed * (terms.multiplier * following - fills.point[own])
    return moves


def _waits_for_a_price(order: Order) -> bool:
    """A stop or a limit does, and so does an order that one of them may wake or cancel."""
    if order.kind not in AT_ANY_PRICE:
        return True
    if order.rivals and any(rival.kind not in AT_ANY_PRICE for rival in order.rivals):
        return True
    return order.parent is not None and _waits_for_a_price(order.parent)


def _fills_table(account: Account, fills: Fills, ruined_at: int | None) -> pd.DataFrame:
    calendar, orders = account.clock.times, account.fill_orders
    names = KIND_TEXT | {OrderKind.TARGET: "signal"}
    reasons = _text([names[each.kind] for each in orders])
    if ruined_at is not None:
        reasons[(fills.row > ruined_at) & _is_trade(account)] = "ruin"
    return FillColumns.of(
        symbol=_symbols(account, fills.holding),
        time=calendar[fills.row],
        size=fills.size,
        price=fills.price,
        fee=fills.fee,
        slippage=fills.slippage,
        signal_time=calendar[np.array([_signal_row(each) for each in orders], np.intp)],
        reason=reasons,
    )


def _signal_row(order: Order) -> int:
    """A rule's stops are placed at their entry's fill, but were decided with the entry."""
    if order.parent and order.kind in PROTECTIVE_KINDS:
        return order.parent.row
    return order.row


def _orders_table(exchange: Exchange) -> pd.DataFrame:
    account, orders, ruined_at = exchange.account, exchange.book.orders, exchange.ruined_at
    ruin = "" if ruined_at is None else format_time(account.clock.times[ruined_at])
    return OrderColumns.of(
        symbol=_symbols(account, _column(orders, "holding.number", np.intp)),
        time=account.clock.times[_column(orders, "row", np.intp)],
        kind=_text([KIND_TEXT[each.kind] for each in orders]),
        size=_column(orders, "size", float),
        target=_column(orders, "target", float),
        price=_column(orders, "price", float),
        status=_text([STATUS_TEXT[each.status] for each in orders]),
        reason=_text([_explained(each, ruin) for each in orders]),
    )


def _explained(order: Order, ruin: str) -> str:
    if order.is_pending:
        return _awaited(order)
    if not (order.delay or order.reason):
        return ""
    texts = FUTURE_REASON_TEXT if order.holding.terms.is_future else REASON_TEXT
    if order.reason is Reason.NO_ROOM and not order.delay:  # a cut in proportion makes many
        return texts[order.reason]
    reasons = "; ".join(texts[each] for each in (order.delay, order.reason) if each)
    stop = order.ended_by and KIND_TEXT[order.ended_by.kind]
    price = order.limit if isfinite(order.stop or 0) else order.stop
    return reasons.format(size=order.size, price=price, ruin=ruin, stop=stop)


def _awaited(order: Order) -> str:
    if not order.is_transmitted:
        return "it was never transmitted"
    if order.parent and not order.parent.filled:
        return "waiting for its parent order"
    if (level := order.limit if order.stop is None else order.stop) is not None:
        return f"waiting for a price of {level:.6g}"
    return REASON_TEXT[order.delay] if order.delay else "waiting for the symbol's next bar"


def _symbols(account: Account, holdings: Rows) -> pd.api.extensions.ExtensionArray:
    return _text([holding.history.symbol for holding in account.holdings]).take(holdings)


def _text(values: list[str]) -> pd.api.extensions.ExtensionArray:
    return pd.array(values, dtype="str")


def _column(orders: Sequence[Order], field: str, dtype: type) -> np.ndarray:
    return np.fromiter(map(attrgetter(field), orders), dtype, len(orders))


def _trades_table(account: Account, fills: Fills) -> pd.DataFrame:
    """Round trips: from flat to flat in one symbol, however often the position was resized."""
    legs = _legs(fills)
    ends = (legs.position == 0) | (np.diff(legs.holding, append=-1) != 0)
    last = np.flatnonzero(ends)
    first = np.r_[0, last + 1][:-1]

    def total(amounts: Floats) -> Floats:
        return np.add.reduceat(amounts, first)

    holding, side = legs.holding[first], np.sign(legs.size[first])
    left = np.abs(legs.position[last])
    entered = np.maximum(legs.size * np.sign(legs.position), 0.0)
    exited = np.abs(legs.size) - entered
    prices = np.array([each.market_price for each in account.holdings])[holding]
    latest_bars = np.array([each.history.bar for each in account.holdings])[holding]
    size, fees, is_open = total(entered), total(legs.fee), left > 0
    entry_value = total(entered * legs.price)
    exit_value = total(exited * legs.price) + left * prices
    points, variations, is_future = np.array(
        [(each.terms.point, each.variation, each.terms.is_future) for each in account.holdings]
    )[holding].T
    paid = total(entered * legs.price * legs.point)
    got = total(exited * legs.price * legs.point) + np.where(is_open, left * prices * points, 0.0)
    settled = total(legs.variation - legs.slippage) + is_open * variations
    pnl = np.where(is_future, settled, side * (got - paid)) - fees
    stakes = np.abs(legs.position * legs.price) * legs.point * (entered > 0)  # after each entry
    stake = np.maximum.reduceat(stakes, first)  # none, if it was taken back after a total loss
    calendar = account.clock.times
    table = TradeColumns.of(
        symbol=_symbols(account, holding),
        side=_text(["short", "long"]).take((side > 0).astype(np.intp)),
        entry_time=calendar[legs.row[first]],
        exit_time=calendar[legs.row[last]].where(~is_open),
        size=size,
        entry_price=entry_value / size,
        exit_price=exit_value / size,
        bars=np.where(is_open, latest_bars, legs.bar[last]) - legs.bar[first],
        fees=fees,
        pnl=pnl,
        net_return=pnl / np.where(stake > 0, stake, nan),
        is_open=is_open,
    )
    return table.sort_values("entry_time", kind="stable", ignore_index=True)


def _legs(fills: Fills) -> Fills:
    """The fills by symbol, with each reversal split into an exit and an entry."""
    fills = Fills._make(column[np.argsort(fills.holding, kind="stable")] for column in fills)
    before = np.where(np.diff(fills.holding, prepend=-1) == 0, np.roll(fills.position, 1), 0.0)
    reverses = before * fills.position < 0
    legs = Fills._make(np.repeat(column, 1 + reverses) for column in fills)
    exits = np.flatnonzero(reverses) + np.arange(reverses.sum())
    legs.size[exits], legs.position[exits] = -before[reverses], 0.0
    legs.size[exits + 1] = fills.position[reverses]
    legs.variation[exits + 1] = 0.0
    for cost in (legs.fee, legs.slippage):
        cost *= legs.size / np.repeat(fills.size, 1 + reverses)
    return legs


def _pending_table(account: Account, book: Book) -> pd.DataFrame:
    """The orders that wait for the next bar, as they stand now rather than as they were placed."""
    sizing, ids = Sizing(account), _waiting(book, _lapsing(account, book))
    groups = _oco_groups(ids)
    records = [
        {
            "symbol": order.holding.history.symbol,
            "time": account.clock.times[order.row],
            "size": _quoted_size(order, sizing),
            **_terms(order),
            "id": number,
            "oco": groups.get(order),
            "parent": ids[order.parent] if order.parent and order not in book.live else None,
        }
        for order, number in ids.items()
    ]
    dtypes = PendingColumns.dtypes()
    return PendingColumns.of(
        **{name: pd.array([each[name] for each in records], dtypes[name]) for name in dtypes}
    )


def _waiting(book: Book, lapsing: set[Order]) -> dict[Order, int]:
    """The live orders and those that they would wake, each with its row in the orders table."""
    ids: dict[Order, int] = {}
    for number, order in enumerate(book.orders):
        if not order.is_pending or order in lapsing:
            continue
        if order in book.live or (order.is_transmitted and order.parent in ids):
            ids[order] = number
    return ids


def _lapsing(account: Account, book: Book) -> set[Order]:
    """The orders whose validity ends before any next bar, and those that end with them."""
    lapsing: set[Order] = set()
    for order in book.live:
        history = order.holding.history
        now = history.days[history.bar]
        earliest_next = nextafter(now, inf) if account.clock.is_intraday else int(now) + 1
        if order.expires is not None and order.expires < earliest_next:
            lapsing |= {order, *(order.rivals or ())}
            if (parent := order.parent) is not None:
                lapsing |= {parent, *parent.children}
    return lapsing


def _quoted_size(order: Order, sizing: Sizing) -> float:
    if order.kind is OrderKind.TARGET:
        return nan
    return _as_quoted(sizing.wanted(order), order.holding)


def _terms(order: Order) -> dict[str, Any]:
    kind, factor = order.kind, _last_factor(order.holding)
    stop, limit = (price and price * factor for price in (order.stop, order.limit))
    if stop is None and kind in {*STOP_KINDS, OrderKind.STOP_LOSS, OrderKind.TRAILING_STOP}:
        kind = OrderKind.MARKET if limit is None else OrderKind.LIMIT  # it has been triggered
    trails = stop is not None
    parent = order.parent
    will_exit = parent is not None and not parent.filled and parent.size * order.size < 0
    return {
        "kind": KIND_TEXT[kind],
        "target": order.target,
        "price": limit if stop is None else stop,
        "limit_price": limit,
        "trail_amount": order.trail_amount * factor if trails and order.trail_amount else None,
        "trail_percent": order.trail_share if trails and order.trail_share else None,
        "valid_until": _as_time(order.expires),
        "reduce_only": order.is_exit or will_exit,
    }


def _as_time(day: float | None) -> pd.Timestamp | None:
    return None if day is None or day >= date.max.toordinal() else pd.Timestamp(bt.num2date(day))


def _oco_groups(ids: dict[Order, int]) -> dict[Order, int]:
    """For each order that another's fill would cancel, the first id of their group."""
    groups = defaultdict(list)
    for order in ids:
        if order.parent:
            groups["exits of", order.parent].append(order)
        elif order.rivals:
            groups["rivals of", order.rivals[0]].append(order)
    return {each: ids[group[0]] for group in groups.values() if len(group) > 1 for each in group}
