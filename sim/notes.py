"""What the user should know about a finished replay."""

from collections import Counter
from collections.abc import Iterator

from foretest.core.calendar import format_time
from foretest.sim.broker import Broker
from foretest.sim.ticket import CUT, EXPIRED, REFUSED


def notes_on(broker: Broker, first_next: int | None) -> tuple[str, ...]:
    """`first_next` is the tick at which the strategy began to decide, if it ever did."""
    return (
        *_ruin(broker),
        *_late_start(broker, first_next),
        *_early_endings(broker),
        *_ambiguous_bars(broker),
        *_troubled_orders(broker),
    )


def _date(broker: Broker, tick: int) -> str:
    return format_time(broker.clock.times[tick])


def _ruin(broker: Broker) -> Iterator[str]:
    if broker.ruined_at is not None:
        yield (
            f"The account was ruined on {_date(broker, broker.ruined_at)}. Its positions were "
            "to be closed at the next open, and it traded no more."
        )


def _late_start(broker: Broker, first_next: int | None) -> Iterator[str]:
    if first_next != broker.clock.first:
        when = "never ran" if first_next is None else f"first ran on {_date(broker, first_next)}"
        yield (
            f"next() {when}, because backtrader waits for every symbol and indicator. "
            "Define prenext() to trade before then."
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


def _troubled_orders(broker: Broker) -> Iterator[str]:
    counts = Counter(ticket.status for ticket in broker.book.tickets)
    if found := [f"{counts[each]} {each}" for each in (REFUSED, CUT, EXPIRED) if counts[each]]:
        yield f"Of {counts.total()} orders: {', '.join(found)}. The orders table gives each reason."
