"""What the user should know about a finished replay."""

from collections.abc import Iterator

import backtrader as bt

from foretest.core.calendar import format_time
from foretest.sim.broker import Broker
from foretest.sim.engine import Engine
from foretest.sim.ticket import CUT, EXPIRED, REFUSED

LONG_WAIT = 20
"""In bars."""


def notes_on(engine: Engine) -> tuple[str, ...]:
    return (
        *_ruin(engine.broker),
        *_late_start(engine),
        *_unused_code(engine),
        *_unsized(engine),
        *_stopped_for_good(engine.broker),
        *_early_endings(engine.broker),
        *_ambiguous_bars(engine.broker),
        *_troubled_orders(engine),
    )


def _date(broker: Broker, tick: int) -> str:
    return format_time(broker.clock.times[tick])


def _ruin(broker: Broker) -> Iterator[str]:
    if broker.ruined_at is not None:
        yield (
            f"The account was ruined on {_date(broker, broker.ruined_at)}. Its positions were "
            "to be closed at the next open, and it traded no more."
        )


def _late_start(engine: Engine) -> Iterator[str]:
    broker, first_next = engine.broker, engine.first_next
    waits = type(engine.runningstrats[0]).prenext is bt.Strategy.prenext
    if waits and first_next != broker.clock.first:
        when = "never ran" if first_next is None else f"first ran on {_date(broker, first_next)}"
        yield (
            f"next() {when}, because backtrader waits for every symbol and indicator. "
            "Define prenext() to trade before then."
        )


def _unused_code(engine: Engine) -> Iterator[str]:
    if type(engine.runningstrats[0]).next_open is not bt.Strategy.next_open:
        yield "next_open() is never called, because it would see a whole bar before its open."
    if len(engine.broker.book.tickets) > len(engine.orders):
        yield "Orders placed in stop() are ignored, because no bar follows."


def _unsized(engine: Engine) -> Iterator[str]:
    sizes = engine.orders["size"].abs()
    if len(sizes) and (sizes == 1).all():
        yield "Each order was for one unit, backtrader's default. Give a `size`, or set a sizer."


def _stopped_for_good(broker: Broker) -> Iterator[str]:
    waiting = [
        each.tape.symbol
        for each in broker.account.holdings
        if each.stopped and each.tape.bar - each.stopped_bar >= LONG_WAIT
    ]
    if waiting:
        more = f" and {len(waiting) - 1} more" if waiting[1:] else ""
        yield (
            f"After a stop it stayed out of {waiting[0]}{more} to the end, because the signal "
            "never changed. Set reenter_after to enter again."
        )


def _early_endings(broker: Broker) -> Iterator[str]:
    for holding in broker.account.held:
        if holding.tape.tick != broker.clock.tick:
            yield (
                f"{holding.tape.symbol} has no bar after {_date(broker, holding.tape.tick)}. "
                "Its open position is valued at that close."
            )


def _ambiguous_bars(broker: Broker) -> Iterator[str]:
    if count := broker.exchange.ambiguous_bars:
        yield (
            f"{count} {'bar' if count == 1 else 'bars'} held both a stop and its target. "
            "The stop was taken to come first."
        )


def _troubled_orders(engine: Engine) -> Iterator[str]:
    """Without counts, so that the backtests of a grid can share one sentence."""
    troubled = engine.orders[engine.orders["status"].isin((REFUSED, CUT, EXPIRED))]
    if len(troubled):
        yield (
            f"Not every order was filled as asked (mostly: {troubled['reason'].mode()[0]}). "
            "The orders table lists them."
        )
