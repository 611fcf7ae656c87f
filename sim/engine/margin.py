"""Margin calls: whether a bar takes equity below the maintenance margin, and at what prices.

A bar does not say when its high and low came. So every position is taken to move against the
account at once, each the same share of the way to its worst price.
"""

from __future__ import annotations

from foretest.sim.engine.account import Account
from foretest.sim.engine.orders import Holding, OrderKind
from foretest.sim.engine.paths import bar_of, past_stop


def is_in_danger(account: Account) -> bool:
    """It only spares the exact reckoning, on nearly every row."""
    return account.gross * account.clock.calendar.danger[account.clock.row] >= account.equity


def find_call(account: Account) -> bool:
    """Whether a call comes on this bar. If so, give each position its `call_price`: where it then
    stands, on its way from its market price."""
    kept = kept_at_worst = loss = 0.0
    for holding in account.held:
        terms, size, worst = holding.terms, holding.size, _worst_price(holding)
        kept += abs(size) * terms.maintenance * holding.unit_margin
        kept_at_worst += abs(size) * terms.maintenance * terms.margin(worst, holding.rate)
        loss += size * (holding.market_price - worst) * holding.point
    spare, spare_at_worst = account.equity - kept, account.equity - loss - kept_at_worst
    if not kept or min(spare, spare_at_worst) >= 0:
        return False
    way = spare / (spare - spare_at_worst) if spare > 0 else 0.0
    for holding in account.held:
        now = holding.market_price
        holding.call_price = now + way * (_worst_price(holding) - now)
    return True


def is_called(holding: Holding) -> bool:
    """Whether an earlier call waits for its market to open."""
    for order in holding.exits:  # noqa: SIM110
        if order.is_live and order.kind == OrderKind.MARGIN_CALL:
            return True
    return False


def forced_price(holding: Holding) -> float:
    """A margin call fills as a stop would, but never better than its price."""
    history, bar, price, buys = (
        holding.history,
        bar_of(holding),
        holding.call_price,
        holding.size < 0,
    )
    if history.has_open and price == holding.market_price:
        return price
    if history.has_open and history.has_range:
        return past_stop(holding, price, buys, bar)
    price = max(price, bar.close) if buys else min(price, bar.close)
    return min(max(price, bar.low), bar.high)


def _worst_price(holding: Holding) -> float:
    history, now = holding.history, holding.market_price
    if not history.is_fresh:
        return now
    if holding.size > 0:
        return min(now, history.low if history.has_range else history.close)
    return max(now, history.high if history.has_range else history.close)
