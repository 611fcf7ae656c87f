"""The fill rule: whether an order trades on a bar, and at what price before slippage.

Both rules note a touched stop on the ticket, since it stays touched on later bars.
"""

from typing import NamedTuple

from foretest.sim.ticket import Ticket


class Bar(NamedTuple):
    open: float
    high: float
    low: float
    close: float
    overshoot: float
    """How far the market jumps past a stop, as a share of the stop's price."""


def trades_at(ticket: Ticket, price: float) -> bool:
    """True for a market order, and for a stop or a limit that the price has gapped through."""
    if ticket.stop is not None:
        if ticket.size * (price - ticket.stop) < 0:
            return False
        ticket.stop = None
    return ticket.limit is None or ticket.size * (price - ticket.limit) <= 0


def price_within(ticket: Ticket, bar: Bar) -> float | None:
    """Where an order that did not trade at the open trades later in the bar, if anywhere."""
    stop, limit, buys = ticket.stop, ticket.limit, ticket.size > 0
    if stop is None:
        return limit if _reaches_limit(ticket, bar) else None
    if bar.high < stop if buys else bar.low > stop:
        return None
    ticket.stop = None
    price = _first_price_past(stop, buys, bar)
    if limit is None or (price <= limit if buys else price >= limit):
        return price
    # That price lay beyond the limit. Only a close back inside shows that it returned.
    if buys:
        return limit if bar.close <= limit and bar.close < bar.open else None
    return limit if bar.close >= limit and bar.close >= bar.open else None


def _first_price_past(stop: float, buys: bool, bar: Bar) -> float:
    """Prices move in steps. To fill at the stop itself would hand back part of each for free."""
    if buys:
        return min(stop * (1 + bar.overshoot), bar.high)
    return max(stop * (1 - bar.overshoot), bar.low)


def _reaches_limit(ticket: Ticket, bar: Bar) -> bool:
    if ticket.limit is None:
        return False
    return bar.low <= ticket.limit if ticket.size > 0 else bar.high >= ticket.limit


def rest_of_bar(bar: Bar, entry: Ticket, price: float) -> Bar:
    """The bar after an entry inside it, with every doubt settled against the position.

    A limit buy fills on the way down, so the high may have come before it: only the close
    counts in its favour.
    """
    if entry.limit is None:
        return bar._replace(open=price)
    if entry.size > 0:
        return bar._replace(open=price, high=max(price, bar.close))
    return bar._replace(open=price, low=min(price, bar.close))


def trail(ticket: Ticket, close: float) -> None:
    """After a bar, move a trailing stop behind the close. It never moves back."""
    if ticket.stop is None:
        return
    distance = ticket.trail_amount or close * ticket.trail_share
    if ticket.size > 0:
        stop = min(ticket.stop, close + distance)
    else:
        stop = max(ticket.stop, close - distance)
    if ticket.limit is not None:
        ticket.limit += stop - ticket.stop
    ticket.stop = stop
