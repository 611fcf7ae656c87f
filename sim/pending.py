"""The orders that wait for the next bar, as they stand now rather than as they were placed."""

from collections import defaultdict
from datetime import date
from math import inf, nan, nextafter
from typing import Any

import backtrader as bt
import pandas as pd

from foretest.sim.account import Account
from foretest.sim.book import Book
from foretest.sim.sizing import Sizing
from foretest.sim.ticket import MARKET, PENDING, TARGET, Ticket

COLUMNS = {
    "symbol": "str",
    "time": "datetime64[us]",
    "kind": "str",
    "size": float,
    "target": float,
    "price": float,
    "limit_price": float,
    "trail_amount": float,
    "trail_percent": float,
    "valid_until": "datetime64[us]",
    "reduce_only": bool,
    "id": int,
    "oco": "Int64",
    "parent": "Int64",
}


def pending_table(account: Account, book: Book) -> pd.DataFrame:
    sizing, ids = Sizing(account), _waiting(book, _lapsing(account, book))
    groups = _oco_groups(ids)
    rows = [
        {
            "symbol": ticket.holding.tape.symbol,
            "time": account.clock.times[ticket.tick],
            "size": nan if ticket.kind == TARGET else sizing.wanted(ticket),
            **_terms(ticket),
            "id": number,
            "oco": groups.get(ticket),
            "parent": ids[ticket.parent] if ticket.parent and ticket not in book.live else None,
        }
        for ticket, number in ids.items()
    ]
    return pd.DataFrame(
        {name: pd.array([row[name] for row in rows], dtype) for name, dtype in COLUMNS.items()}
    )


def _waiting(book: Book, lapsing: set[Ticket]) -> dict[Ticket, int]:
    """The live orders and those that they would wake, each with its row in the orders table."""
    ids: dict[Ticket, int] = {}
    for number, ticket in enumerate(book.tickets):
        if ticket.status != PENDING or ticket in lapsing:
            continue
        was_sent = ticket.order is None or ticket.order.status != bt.Order.Created
        if ticket in book.live or (was_sent and ticket.parent in ids):
            ids[ticket] = number
    return ids


def _lapsing(account: Account, book: Book) -> set[Ticket]:
    """The orders whose validity ends before any next bar, and those that end with them."""
    lapsing: set[Ticket] = set()
    for ticket in book.live:
        tape = ticket.holding.tape
        now = tape.days[tape.bar]
        earliest_next = nextafter(now, inf) if account.clock.is_intraday else int(now) + 1
        if ticket.expires is not None and ticket.expires < earliest_next:
            lapsing |= {ticket, *(ticket.rivals or ())}
            if (parent := ticket.parent) is not None:
                lapsing |= {parent, *parent.children}
    return lapsing


def _terms(ticket: Ticket) -> dict[str, Any]:
    kind, stop, limit = ticket.kind, ticket.stop, ticket.limit
    if stop is None and "stop" in kind:  # it was touched, and the rest waits as a plain order
        kind = MARKET if limit is None else "limit"
    trails = stop is not None
    parent = ticket.parent
    will_exit = parent is not None and not parent.filled and parent.size * ticket.size < 0
    return {
        "kind": kind,
        "target": ticket.target,
        "price": limit if stop is None else stop,
        "limit_price": limit,
        "trail_amount": ticket.trail_amount if trails and ticket.trail_amount else None,
        "trail_percent": ticket.trail_share if trails and ticket.trail_share else None,
        "valid_until": _as_time(ticket.expires),
        "reduce_only": ticket.is_exit or will_exit,
    }


def _as_time(day: float | None) -> pd.Timestamp | None:
    return None if day is None or day >= date.max.toordinal() else pd.Timestamp(bt.num2date(day))


def _oco_groups(ids: dict[Ticket, int]) -> dict[Ticket, int]:
    """For each order that another's fill would cancel, the first id of their group."""
    groups = defaultdict(list)
    for ticket in ids:
        if ticket.parent:
            groups["exits of", ticket.parent].append(ticket)
        elif ticket.rivals:
            groups["rivals of", ticket.rivals[0]].append(ticket)
    return {each: ids[group[0]] for group in groups.values() if len(group) > 1 for each in group}
