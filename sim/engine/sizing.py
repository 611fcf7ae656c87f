"""How much of an order can trade: in whole lots, within the volume cap, and for the equity at hand.

Sizes depend on equity after costs, and costs on sizes. Costs are small, so a few rounds of
substitution settle both. Sizes are in adjusted shares, as prices are. Lots are in quoted ones.
"""

from __future__ import annotations

from math import copysign, inf
from typing import NamedTuple

import numpy as np

from foretest.sim.engine.account import ROUNDING, Account, nearer_zero
from foretest.sim.engine.orders import Holding, Order, Orders
from foretest.sim.native.records import List, Memory, Record

DUST = 1e-9
"""A trade worth less than this share of equity is not made."""
PRECISION = 1e-14
MAX_ROUNDS = 100


class Closing(NamedTuple):
    """The margin of positions that are about to be closed, and what that will cost."""

    margin: float
    cost: float


def closing_of(holding: Holding) -> Closing:
    return Closing(holding.margin, holding.quote(-holding.size).cost)


def reduces(held: float, size: float) -> bool:
    return held * size <= 0 and abs(size) <= abs(held)


# Lots


def whole_lots(size: float, lot: float) -> float:
    """Round towards zero, but not because of a rounding error."""
    return float(np.trunc(size / lot * (1 + 1e-12))) * lot + 0.0 if lot else size


def _lot(holding: Holding) -> float:
    return holding.terms.lot * holding.history.factor


def _odd_lot(holding: Holding) -> float:
    """What splits and reinvested dividends have left over. It trades only in a closing."""
    odd = holding.size - whole_lots(holding.size, _lot(holding))
    return odd if abs(odd) > DUST * abs(holding.size) else 0.0


def _reachable(holding: Holding, position: float) -> float:
    """The largest position, up to that one, to which whole lots lead."""
    odd = _odd_lot(holding)
    kept = odd if odd * position > 0 and abs(odd) <= abs(position) else 0.0
    return kept + whole_lots(position - kept, _lot(holding))


# Targets


def size_targets(account: Account, orders: Orders) -> None:
    """Size them all at market prices, so that each weight holds once all are paid for."""
    equity = _equity_after(account.equity, orders) if _holds_any(orders) else 0.0
    for order in orders:
        holding, value = order.holding, order.holding.unit_value
        if not value:  # at a price of zero, no size has a weight
            order.remaining = 0.0 if order.target * holding.size > 0 else -holding.size
            continue
        position = order.target * equity / value
        if holding.terms.lot:
            position = _reachable(holding, position)
        size = position - holding.size
        is_dust = position != 0 and abs(size) * value < DUST * equity
        order.remaining = 0.0 if is_dust else size


def _holds_any(targets: Orders) -> bool:
    for order in targets:  # noqa: SIM110
        if order.target:
            return True
    return False


def _equity_after(before: float, targets: Orders) -> float:
    equity = guess = before
    last_guess = last_miss = 0.0
    for _ in range(MAX_ROUNDS):
        equity = _less_costs(before, targets, guess)
        miss = equity - guess
        if equity <= 0:
            return 0.0
        if abs(miss) <= PRECISION * before:
            break
        # Costs are all but linear, so a secant lands on the answer.
        slope = (last_miss - miss) / (guess - last_guess) if last_miss else 1.0
        last_guess, last_miss = guess, miss
        guess += miss / slope if 0.5 < slope < 1.5 else miss
    return equity


def _less_costs(equity: float, targets: Orders, sized_on: float) -> float:
    for order in targets:
        holding, value = order.holding, order.holding.unit_value
        if value:
            equity -= holding.quote(order.target * sized_on / value - holding.size).cost
    return equity


# One order


def wanted(order: Order) -> float:
    """What is left of an order, in whole lots. An exit takes no more than there is to exit."""
    holding = order.holding
    size, held = order.remaining, holding.size
    if order.is_exit:
        size = copysign(min(min(abs(size), abs(held)), _left_in_bracket(order)), size)
    if abs(size + held) <= ROUNDING * abs(held):
        return -held  # 0.1 + 0.2 - 0.3 must leave nothing open
    if not holding.terms.lot:
        return size
    odd = _odd_lot(holding) if held * (held + size) < 0 else 0.0
    return whole_lots(size + odd, _lot(holding)) - odd


def _left_in_bracket(exit_: Order) -> float:
    """What its entry bought, less what its exits have sold. A rule's stops know no such bound."""
    if exit_.is_protective or not exit_.parent or not exit_.parent.children:
        return inf
    sold = 0.0
    for each in exit_.parent.children:
        sold += each.filled
    return abs(exit_.parent.filled + sold)


def liquid(holding: Holding, size: float) -> float:
    """As much of it as the volume cap leaves on this bar."""
    if holding.history.is_shut_to(size):
        return 0.0
    if not holding.terms.volume_share:
        return size
    room = holding.terms.volume_share * holding.history.volume_before - _volume_used(holding)
    if abs(size) <= room:
        return size
    return whole_lots(copysign(room, size), _lot(holding)) if room > 0 else 0.0


def use_volume(holding: Holding, size: float) -> None:
    holding.volume_used, holding.volume_bar = _volume_used(holding) + abs(size), holding.history.bar


def _volume_used(holding: Holding) -> float:
    return holding.volume_used if holding.volume_bar == holding.history.bar else 0.0


def allowed(holding: Holding, size: float) -> float:
    """Outside the universe a position can only shrink. The last close tells who is outside."""
    if holding.history.was_member or reduces(holding.size, size):
        return size
    return -holding.size if holding.size * size < 0 else 0.0


def affordable(account: Account, order: Order, size: float, elsewhere: Closing) -> float:
    """As much of it as equity has margin for. Closing is always allowed."""
    holding = order.holding
    if reduces(holding.size, size):
        return size
    equity = account.equity - elsewhere.cost
    others = account.margin + account.reserved - holding.margin - elsewhere.margin
    limit = equity - holding.quote(size, order.limit).cost
    if others + abs(holding.size + size) * holding.unit_margin <= limit + ROUNDING * abs(equity):
        return size
    return _largest(account, order, size, equity, others)


def _largest(account: Account, order: Order, asked: float, equity: float, others: float) -> float:
    holding = order.holding
    closing = -holding.size if holding.size * asked < 0 else 0.0
    if not holding.unit_margin:
        return closing
    size, opening = asked, 0.0
    for _ in range(MAX_ROUNDS):
        room = equity - holding.quote(size, order.limit).cost - others
        opening = max(room / holding.unit_margin - abs(holding.size + closing), 0.0)
        guess, size = size, closing + copysign(opening, asked)
        if abs(size - guess) <= PRECISION * abs(size):
            break
    return closing + _rounded(account, order, copysign(opening, asked))


def _rounded(account: Account, order: Order, opening: float) -> float:
    """What a cut order opens."""
    if abs(opening) * order.holding.unit_margin < DUST * account.equity:
        return 0.0
    unit = 1.0 if np.trunc(order.size) == order.size else 0.0  # who asks for 100 gets 97
    return whole_lots(opening, _lot(order.holding) or unit)


# Orders that trade together


class Leg(Record):
    """An order that can trade, with the size that it would close and then open."""

    order: Order
    closing: float
    opening: float


Legs = List[Leg]


def ration(account: Account, orders: Orders, scratch: Memory) -> bool:
    """If they do not all fit, give each a `ration`, so that all open the same share of what they
    asked for. Otherwise a pair would keep one leg and lose the other. True if it does."""
    if _all_fit(account, orders):
        return False
    legs = _legs(orders, scratch)
    free, needed = account.equity - account.margin, 0.0
    for leg in legs:
        free += abs(leg.closing) * leg.order.holding.unit_margin
        needed += abs(leg.opening) * leg.order.holding.unit_margin
    if not needed or _shortfall(legs, 1.0, needed, free) <= DUST * abs(account.equity):
        return False
    share = _share_that_fits(legs, needed, free)
    for leg in legs:
        if leg.opening:
            leg.order.ration = abs(leg.closing + _rounded(account, leg.order, share * leg.opening))
    return True


def _all_fit(account: Account, orders: Orders) -> bool:
    """A quick look at what they ask for, which is never less than they can get."""
    _start_planning(orders)
    free = account.equity - account.margin
    for order in orders:
        holding, size = order.holding, order.remaining
        held, holding.planned_size = holding.planned_size, 0.0
        free -= (abs(held + size) - abs(held)) * holding.unit_margin
        free -= holding.quote(size, order.limit).cost
    return free >= -DUST * account.equity


def _start_planning(orders: Orders) -> None:
    for order in orders:
        order.holding.planned_size, order.is_outranked = order.holding.size, False


def _legs(orders: Orders, scratch: Memory) -> Legs:
    _start_planning(orders)
    legs = Legs(scratch)
    for order in orders:
        holding, held = order.holding, order.holding.planned_size
        size = allowed(holding, liquid(holding, wanted(order)))
        if size and order.is_pending and not order.is_outranked:
            closing = nearer_zero(size, -held) if held * size < 0 else 0.0
            legs.append(Leg(scratch, order, closing, size - closing))
            holding.planned_size = held + size
            if order.rivals:
                for rival in order.rivals:
                    rival.is_outranked = True
    return legs


def _shortfall(legs: Legs, share: float, needed: float, free: float) -> float:
    costs = 0.0
    for leg in legs:
        costs += leg.order.holding.quote(leg.closing + share * leg.opening, leg.order.limit).cost
    return share * needed + costs - free


def _share_that_fits(legs: Legs, needed: float, free: float) -> float:
    """By secants, as costs are all but linear."""
    share, slope, lacking = 1.0, needed, _shortfall(legs, 1.0, needed, free)
    for _ in range(MAX_ROUNDS):
        last, lacked = share, lacking
        share = max(share - lacking / slope, 0.0)
        lacking = _shortfall(legs, share, needed, free)
        if not share or abs(lacking) <= ROUNDING / 10 * abs(free) or abs(share - last) <= PRECISION:
            break
        slope = (lacked - lacking) / (last - share)
        if slope <= 0:
            break
    return share
