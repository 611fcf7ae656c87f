"""The ledger of a finished replay, as the tables of a `Backtest`."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from foretest.core.arrays import Floats
from foretest.core.backtest import Backtest, EquityColumns, FinalPosition, Table, Text
from foretest.sim.engine.ledger import Standing, add_intrabar_gains, round_trips, standings
from foretest.sim.engine.orders import OrderKind, Status
from foretest.sim.native.library import as_array
from foretest.sim.results.notes import notes_on
from foretest.sim.results.pending import as_quoted, pending_table
from foretest.sim.results.reasons import reasons_of
from foretest.sim.venue.venue import Desk

KINDS = tuple(kind.name.lower() for kind in OrderKind)
STATUSES = tuple(status.name.lower() for status in Status)
FILL_REASONS = ("ruin", *("signal" if kind == "target" else kind for kind in KINDS))
OFTEN_ZERO = ("long_futures", "financing", "interest", "intrabar_gain", "currency_gain")
NO_TIME = np.datetime64("NaT", "us")


class Tables(Mapping[str, Table]):
    """Each is worked out when it is first read. Until then they hold on to the whole replay."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._made: dict[str, Table] = {}

    def __getitem__(self, name: str) -> Table:
        if name not in self._made:
            self._made[name] = MAKERS[name](self._desk)
        return self._made[name]

    def __iter__(self) -> Iterator[str]:
        return iter(MAKERS)

    def __len__(self) -> int:
        return len(MAKERS)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def backtest_of(desk: Desk) -> Backtest:
    """The account must not change while any of its tables has yet to be read."""
    final, symbols = list(standings(desk.exchange.account)), desk.venue.symbols
    positions = tuple(_position(symbols[each], final[each]) for each in desk.venue.traded)
    return Backtest(Tables(desk), positions, notes_on(desk, final))


def _position(symbol: str, standing: Standing) -> FinalPosition:
    size, target = as_quoted(standing.size, standing.factor), standing.target
    return FinalPosition(symbol, size, standing.weight, target if standing.has_target else None)


def _equity(desk: Desk) -> Table:
    add_intrabar_gains(desk.exchange.account)
    rows = len(desk.curve["equity"])
    columns = desk.curve | {
        **{name: _constant(0.0, rows) for name in OFTEN_ZERO if not desk.curve[name].any()},
        "time": desk.venue.traded_stamps,
        "cash_rate": _constant(desk.venue.broker.cash_rate, rows),
    }
    if np.array_equal(columns["margin"], columns["gross_exposure"]):  # as without leverage
        columns["margin"] = columns["gross_exposure"]
    return {name: columns[name] for name in EquityColumns.dtypes()}


@lru_cache(maxsize=8)
def _constant(value: float, rows: int) -> Floats:
    return np.broadcast_to(float(value), rows)


def _fills(desk: Desk) -> Table:
    fills, stamps = as_array(desk.exchange.account.fills), desk.venue.stamps
    reasons, points = fills["kind"].copy(), fills["point"]
    if desk.exchange.is_ruined:
        is_trade = (reasons != OrderKind.DELISTING) & (reasons != OrderKind.RELISTING)
        reasons[(fills["row"] > desk.exchange.ruined_at) & is_trade] = FILL_REASONS.index("ruin")
    return {
        "symbol": _symbols(desk, fills),
        "time": stamps.take(fills["row"]),
        **_copies(fills, "size", "price", "fee", "slippage"),
        "signal_time": stamps.take(fills["signal_row"]),
        "reason": Text(reasons, FILL_REASONS),
        "point_value": _constant(1.0, len(points)) if (points == 1).all() else points.copy(),
    }


def _trades(desk: Desk) -> Table:
    trades, stamps = as_array(round_trips(desk.exchange.account)), desk.venue.stamps
    if len(desk.venue.symbols) > 1:
        trades = trades[np.lexsort((trades["symbol"], trades["entry_row"]))]
    return {
        "symbol": _symbols(desk, trades),
        "side": Text(trades["is_long"].astype(np.int8), ("short", "long")),
        "entry_time": stamps.take(trades["entry_row"]),
        "exit_time": np.where(trades["is_open"], NO_TIME, stamps.take(trades["exit_row"])),
        **_copies(trades, "size", "entry_price", "exit_price", "bars", "fees", "pnl"),
        **_copies(trades, "net_return", "is_open", "peak_size"),
    }


def _orders(desk: Desk) -> Table:
    orders = as_array(listed := desk.exchange.book.orders)
    return {
        "symbol": _symbols(desk, orders),
        "time": desk.venue.stamps.take(orders["row"]),
        "kind": Text(orders["kind"] - 1, KINDS),
        **_copies(orders, "size", "target", "price"),
        "status": Text(orders["status"] - 1, STATUSES),
        "reason": reasons_of(desk, listed, orders),
    }


def _symbols(desk: Desk, table: np.ndarray) -> Text:
    symbols = desk.venue.symbols
    return Text(table["symbol"].astype(np.min_scalar_type(-len(symbols))), symbols)


def _copies(table: np.ndarray, *names: str) -> dict[str, np.ndarray]:
    """A view would keep all its other columns alive."""
    return {name: table[name].copy() for name in names}


MAKERS: dict[str, Callable[[Desk], Table]] = {
    "equity": _equity,
    "fills": _fills,
    "trades": _trades,
    "orders": _orders,
    "pending": pending_table,
}
