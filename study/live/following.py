"""Which backtests an account may follow, and the orders for each. They are alternatives."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from foretest.core.arrays import Columns
from foretest.core.backtest import Backtest
from foretest.core.errors import InputError, Note, suggest
from foretest.core.labels import BUY_AND_HOLD, HOLDING, NAIVE, Pair
from foretest.core.notation import whole
from foretest.core.settings import Settings
from foretest.marketdata.extras.lists import some_of
from foretest.study.config.study import revised
from foretest.study.live.account import Account
from foretest.study.live.exports import SUBJECT
from foretest.study.live.orders import AT_ANY_PRICE, Order, Plan, Reason, plan_orders
from foretest.study.live.quotes import Quote
from foretest.study.pipeline import Stages

MOST_MARGIN = 2.0
"""Times the equity. A broker would have called an account whose holdings take up more."""


class PlanColumns(Columns):
    """docs/orders.md explains these, and those of the orders."""

    forecaster: str
    strategy: str
    equity: float
    up_to_date: bool


class RealOrderColumns(Columns):
    forecaster: str
    strategy: str
    id: int
    symbol: str
    kind: str
    size: float
    stop_price: float
    limit_price: float
    from_fill: float
    trail_amount: float
    trail_percent: float
    valid_until: pd.Timestamp
    reduce_only: bool
    oco: int | None
    parent: int | None
    reason: str
    held: float
    value: float


class Followed(NamedTuple):
    plans: pd.DataFrame
    orders: pd.DataFrame
    notes: list[Note]


def follow_backtests(
    stages: Stages, quotes: Mapping[str, Quote], account: Account | None, pairs: list[Pair]
) -> Followed:
    """Without a real account, each backtest's orders are for its own simulated one."""
    plans, orders, notes = [], list[tuple[Any, ...]](), list[Note]()
    settings = {each.label: each.settings for each in stages.study.strategies}
    for pair in pairs:
        output = stages.backtests[pair]
        own = account or _simulated(output.backtest)
        in_force = _in_force(settings[pair.strategy], output.picks)
        plan = plan_orders(output.backtest, in_force, quotes, own)
        plans.append((*pair, own.equity, not any(map(_calls_for_action, plan.orders))))
        orders += _rows(pair, plan.orders, quotes, own)
        if account:
            traded = {each.symbol for each in output.backtest.positions}
            untraded = [symbol for symbol in account.holdings if symbol not in traded]
            notes += [Note(pair.label, text) for text in _on_plan(plan, quotes, untraded)]
    if account:
        notes += [Note(SUBJECT, text) for text in _on_account(account, quotes)]
    return Followed(PlanColumns.of_rows(plans), RealOrderColumns.of_rows(orders), notes)


def _asked_for(stages: Stages) -> list[Pair]:
    """Not the yardsticks that every study gets: to follow an idle `naive` is to sell everything."""
    config = stages.study.config
    return [
        pair
        for pair in stages.backtests
        if (pair.forecaster != NAIVE or NAIVE in config.forecasters)
        and (pair != HOLDING or BUY_AND_HOLD in config.strategies)
    ]


def to_follow(stages: Stages, label: str | None, has_failures: bool) -> list[Pair]:
    """If the one that is named may have failed, none: the failures then say more."""
    if not label:
        return _asked_for(stages)
    for pairs in (_asked_for(stages), stages.backtests):
        found = [pair for pair in pairs if label in (*pair, "/".join(pair), pair.label)]
        if len(found) == 1:
            return found
        if found:
            names = some_of(["/".join(pair) for pair in found])
            raise InputError(f'--follow: "{label}" fits several backtests. Name one of {names}.')
    if has_failures:
        return []
    known = ["/".join(pair) for pair in stages.backtests]
    raise InputError(f'--follow: the study has no backtest of "{label}". {suggest(label, known)}')


def _simulated(backtest: Backtest) -> Account:
    equity = max(float(backtest.tables["equity"]["equity"][-1]), 0.0)
    return Account(equity, {each.symbol: each.size for each in backtest.positions})


def _in_force(settings: Settings, picks: Mapping[int, Any]) -> Settings:
    return revised(settings, picks[max(picks)]) if picks else settings


def _calls_for_action(order: Order) -> bool:
    """A rule's stops, and what was placed before, need only go on resting."""
    is_due = order.kind in AT_ANY_PRICE and order.parent is None
    return is_due or (order.is_new and order.reason is Reason.SIGNAL)


def _rows(
    pair: Pair, orders: list[Order], quotes: Mapping[str, Quote], account: Account
) -> Iterator[tuple[Any, ...]]:
    ids: dict[Order | None, int] = {order: number for number, order in enumerate(orders)}
    groups, firsts = Counter(order.oco for order in orders), dict[Any, int]()
    for order in orders:
        is_grouped = order.oco is not None and groups[order.oco] > 1
        quote, buys = quotes[order.symbol], order.size > 0
        row = vars(order) | {
            # Rounded so that the same quotes reach them.
            "stop_price": quote.on_tick(order.stop_price, up=buys),
            "limit_price": quote.on_tick(order.limit_price, up=not buys),
            **pair._asdict(),
            "id": ids[order],
            "kind": str(order.kind),
            "reason": str(order.reason),
            "oco": firsts.setdefault(order.oco, ids[order]) if is_grouped else None,
            "parent": ids.get(order.parent),
            "held": account.holdings.get(order.symbol, 0.0),
            "value": round(order.size * quote.value, 2),
        }
        yield tuple(row[name] for name in RealOrderColumns.names())


def _on_plan(plan: Plan, quotes: Mapping[str, Quote], untraded: list[str]) -> Iterator[str]:
    orders = [(order, quotes[order.symbol]) for order in plan.orders]
    fractions = [order.symbol for order, quote in orders if quote.lot < 1 and not quote.has_lots]
    large = [
        order.symbol
        for order, quote in orders
        if order.is_sure and abs(order.size) > quote.most_traded
    ]
    remarks = {
        "The equity cannot pay in full for {}, so those orders are cut.": plan.cut,
        "The orders in {} take all the equity at the last close. After a gap up, place less.": (
            plan.tight
        ),
        "The backtest trades {} at the next open, but the account is at that position already.": (
            plan.done
        ),
        "The position in {} comes to less than one lot, and is left out. If your broker takes "
        "less, set lot_size.": plan.too_small,
        "The backtest could not afford a lot of {}, and so has no stops there. Set broker.cash "
        "near your equity.": plan.too_dear,
        "It never trades {}, which is left alone.": untraded,
        "The account holds already what an order in {} would bring, so that is taken as filled.": (
            plan.taken_as_filled
        ),
        "The orders in {} exceed max_volume_share, and the backtest would spread them over "
        "several bars.": large,
        "The sizes of {} are fractions of a coin. Set lot_size to your exchange's step, such as "
        "0.00001.": fractions,
    }
    for text, symbols in remarks.items():
        if symbols:
            yield text.format(some_of(list(dict.fromkeys(symbols))))


def _on_account(account: Account, quotes: Mapping[str, Quote]) -> Iterator[str]:
    margin = sum(quotes[symbol].margin(size) for symbol, size in account.holdings.items())
    if margin > MOST_MARGIN * account.equity:
        yield (
            f"These holdings take up {whole(margin)}, but --equity is {whole(account.equity)}. "
            "Check both before you place an order: equity counts the holdings, not only the cash."
        )
