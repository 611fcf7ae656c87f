"""An account that does what a journal said, and nothing else.

It places each entry's orders at that entry's close, and between entries it holds on. The backtest
behind the entries never misses a day, and may rewrite its past. So where the account does not hold
what an entry says that the strategy holds, it also orders the difference, as a trader would.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import copysign, isnan
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np
import pandas as pd

from foretest.core.backtest import Backtest
from foretest.core.labels import HOLDING, Pair
from foretest.core.market.instruments import Instrument
from foretest.core.market.panel import Market
from foretest.sim.replay import replay
from foretest.sim.settings import BrokerSettings
from foretest.strategies.base import Strategy
from foretest.strategies.rules import BuyAndHold
from foretest.strategies.settings import RuleSettings
from foretest.study.forward.journal import STOPS, Entry, Setup, stacked

TOLERANCE = 0.05
"""A position that is within this share of the strategy's, in weight or in size, is left alone."""
NEVER_AGAIN = "999999999"
TARGET = "target"
EXECUTION = {
    "market": bt.Order.Market,
    "close": bt.Order.Close,
    "limit": bt.Order.Limit,
    "stop": bt.Order.Stop,
    "stop_limit": bt.Order.StopLimit,
    "stop_trail": bt.Order.StopTrail,
    "stop_trail_limit": bt.Order.StopTrailLimit,
}
"""The kinds that a strategy places itself. The account's own engine places the others."""

Order = Any
"""A row of an entry's orders, with its sizes and prices adjusted."""


class Position(NamedTuple):
    size: float = 0.0
    weight: float = 0.0


@dataclass
class Day:
    """What one entry says of one backtest."""

    entry: int
    time: pd.Timestamp
    equity: float
    is_rule: bool
    stops: dict[str, Any]
    positions: dict[str, Position] = field(default_factory=dict)
    orders: list[Order] = field(default_factory=list)


def days_by_backtest(entries: Sequence[Entry], factors: pd.DataFrame) -> dict[Pair, list[Day]]:
    """`factors` has, entry by symbol, the quoted price over today's adjusted one."""

    def adjusted(name: str, *prices: str) -> Iterator[Any]:
        table = stacked(entries, name)
        table = table[table["strategy"] != HOLDING.strategy]
        at = factors.index.get_indexer(table.index), factors.columns.get_indexer(table["symbol"])
        factor = factors.to_numpy()[at]
        table = table.assign(size=table["size"] * factor, **{p: table[p] / factor for p in prices})
        return table[at[1] >= 0].itertuples()  # type: ignore[no-any-return]

    times = {entry.number: pd.Timestamp(entry.time) for entry in entries}
    days: dict[Pair, dict[int, Day]] = {}
    for row in stacked(entries, "accounts").itertuples():
        stops = {name: getattr(row, name) for name in STOPS if not isnan(getattr(row, name))}
        day = Day(row.Index, times[row.Index], row.equity, bool(row.is_rule), stops)
        days.setdefault(Pair(row.forecaster, row.strategy), {})[row.Index] = day
    for row in adjusted("positions"):
        day = days[Pair(row.forecaster, row.strategy)][row.Index]
        day.positions[row.symbol] = Position(row.size, row.weight)
    for row in adjusted("orders", "price", "limit_price", "trail_amount"):
        days[Pair(row.forecaster, row.strategy)][row.Index].orders.append(row)
    return {pair: list(own.values()) for pair, own in days.items() if pair != HOLDING}


@dataclass(frozen=True)
class Accounts:
    """What the accounts of a stretch share."""

    market: Market
    starts: Mapping[str, pd.Timestamp]
    broker: BrokerSettings
    instruments: Mapping[str, Instrument]

    @classmethod
    def of(cls, market: Market, starts: Mapping[str, pd.Timestamp], setup: Setup) -> "Accounts":
        instruments = {name: Instrument(**each) for name, each in setup.instruments.items()}
        return cls(market, starts, BrokerSettings(**setup.broker), instruments)

    def since(self, time: pd.Timestamp) -> "Accounts":
        return replace(self, starts={s: max(start, time) for s, start in self.starts.items()})

    def holding(self) -> Backtest:
        """The yardstick buys afresh, as the backtest's own has drifted far from equal weights."""
        return self._replay(BuyAndHold, RuleSettings(), ruin_level=0.0)

    def following(self, days: Sequence[Day]) -> Backtest:
        rows = self.market.calendar.searchsorted([day.time for day in days])
        desk = Desk(dict(zip(rows.tolist(), days, strict=True)))
        changes = [
            (day.time, FollowerSettings(desk=desk, **day.stops))
            for day, before in zip(days, [None, *days], strict=False)
            if before is None or day.stops != before.stops
        ]
        # Orders for a size are right only in an account as large as the one that placed them.
        has_sizes = days and not days[0].is_rule and days[0].equity > 0
        cash = days[0].equity if has_sizes else self.broker.cash
        settings = changes[0][1] if changes else FollowerSettings(desk=desk)
        return self._replay(Follower, settings, changes[1:], cash=cash)

    def _replay(
        self, rule: type[Strategy], settings: RuleSettings, revisions: Any = (), **broker: float
    ) -> Backtest:
        return replay(
            rule,
            settings,
            panel=self.market.panel,
            starts=self.starts,
            forecasts=None,
            broker=self.broker.model_copy(update=broker),
            instruments=self.instruments,
            delisting_return=self.market.delisting_return,
            revisions=revisions,
        )


class Desk:
    """Keeps the account's open orders as the latest entry lists them. One that has not changed
    stays where it is, since a new one might miss a bar that has opened already."""

    def __init__(self, days: Mapping[int, Day]) -> None:
        self._days = days
        self._open: dict[Hashable, bt.Order] = {}

    def work(self, account: bt.Strategy, row: int) -> None:
        if (day := self._days.get(row)) is None:
            return
        feeds = {feed.symbol: feed for feed in account.datas if len(feed)}
        wanted = dict(_wanted(day, account, feeds))
        for key in [key for key in self._open if key not in wanted]:
            account.cancel(self._open.pop(key))
        by_id: dict[float, bt.Order] = {}
        for key, order in wanted.items():
            placed = self._open.get(key)
            if placed is None or not placed.alive():
                placed = _place(order, account, feeds[order.symbol], by_id)
            if placed is not None:
                self._open[key] = placed
                by_id[getattr(order, "id", np.nan)] = placed


class FollowerSettings(RuleSettings):
    desk: Desk
    schedule: str = NEVER_AGAIN


class Follower(Strategy):
    """A rule, so that its stops guard a position from the moment of its fill, as the strategy's
    did. As a rule it asks for nothing: the desk places its orders."""

    Settings = FollowerSettings
    _in_force: Any = None

    def weights(self, datas: Any) -> Mapping[Any, float]:
        return {}

    def next(self) -> None:
        if self.settings is not self._in_force:
            self._in_force = self.settings
            super().next()
        self.settings.desk.work(self, len(self) - 1)

    prenext = next


class _ToWeight(NamedTuple):
    symbol: str
    target: float


class _ToSize(NamedTuple):
    symbol: str
    size: float


def _wanted(
    day: Day, account: bt.Strategy, feeds: Mapping[str, Any]
) -> Iterator[tuple[Hashable, Order]]:
    """The orders that should be open, each under a key that lasts as long as it does."""
    kinds = {TARGET} if day.is_rule else {TARGET, *EXECUTION}
    orders = [each for each in day.orders if each.kind in kinds and each.symbol in feeds]
    targets = {each.symbol: each.target for each in orders if each.kind == TARGET}
    sizes = {symbol: position.size for symbol, position in day.positions.items()}
    parents = {each.parent for each in orders}
    at_market = [each for each in orders if _stands_alone(each) and each.id not in parents]
    for order in at_market:
        sizes[order.symbol] = sizes.get(order.symbol, 0.0) + order.size
    moving, netted = {each.symbol for each in at_market}, {each.id for each in at_market}
    for symbol, feed in feeds.items():
        position = day.positions.get(symbol, Position())
        is_off = symbol not in targets and not _holds(position, account, feed)
        if is_off and day.is_rule:
            yield (symbol, np.sign(position.weight)), _ToWeight(symbol, position.weight)
        elif is_off or symbol in moving:
            size = sizes.get(symbol, 0.0)
            yield (symbol, _rounded(size)), _ToSize(symbol, size)
    seen: dict[Hashable, int] = {}
    for order in orders:
        if order.reduce_only and isnan(order.parent):  # it must not open what is about to close
            left = targets.get(order.symbol, sizes.get(order.symbol, 0.0))
            if left * order.size >= 0:
                continue
        if order.id not in netted:
            key = _identity(order)
            seen[key] = seen.get(key, 0) + 1
            yield (key, seen[key]), order


def _stands_alone(order: Order) -> bool:
    """Then it is a market order that can be netted with what the account lacks."""
    return order.kind == "market" and isnan(order.parent) and isnan(order.oco)


def _holds(position: Position, account: bt.Strategy, feed: Any) -> bool:
    size = account.getposition(feed).size
    if not (size and position.size):
        return bool(size == position.size)
    weight = account.broker.getvalue([feed]) / account.broker.getvalue()
    both = zip((size, weight), position, strict=True)
    return any(abs(own - theirs) <= TOLERANCE * abs(theirs) for own, theirs in both)


def _identity(order: Order) -> Hashable:
    """Less what changes while it stays the same order: a trailing level, and an exit's size."""
    levels = () if _trails(order) else (order.price, order.limit_price)
    size = copysign(1, order.size) if order.reduce_only else order.size
    return order.symbol, order.time, order.kind, *map(_rounded, (order.target, size, *levels))


def _rounded(value: float) -> str:
    return f"{value:.6g}"


def _trails(order: Order) -> bool:
    return bool(order.trail_amount > 0 or order.trail_percent > 0)


def _place(
    order: Order, account: bt.Strategy, feed: Any, by_id: Mapping[float, bt.Order]
) -> bt.Order | None:
    if isinstance(order, _ToSize):
        size, terms = order.size - account.getposition(feed).size, {}
        if abs(size) <= 1e-9 * abs(order.size):
            return None
    elif isinstance(order, _ToWeight) or order.kind == TARGET:
        return account.order_target_percent(feed, order.target)
    else:
        size, terms = order.size, _terms(order)
        if not isnan(order.parent):
            if order.parent not in by_id:
                return None
            terms["parent"] = by_id[order.parent]
        elif order.oco in by_id:
            terms["oco"] = by_id[order.oco]
    return (account.buy if size > 0 else account.sell)(feed, abs(size), **terms)


def _terms(order: Order) -> dict[str, Any]:
    """As `buy` and `sell` take them. They set a trailing stop off from the price that is given."""
    price, side = order.price, copysign(1, order.size)
    if order.trail_amount > 0:
        price -= side * order.trail_amount
    elif order.trail_percent > 0:
        price /= 1 + side * order.trail_percent
    numbers = {
        "price": price,
        "plimit": order.limit_price + price - order.price,
        "trailamount": order.trail_amount,
        "trailpercent": order.trail_percent,
        "valid": np.nan if pd.isna(order.valid_until) else bt.date2num(order.valid_until),
    }
    given = {name: value for name, value in numbers.items() if not isnan(value)}
    return {"exectype": EXECUTION[order.kind], **given}
