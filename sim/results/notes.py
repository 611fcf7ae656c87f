"""What the user should know about the account of a finished replay."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import prod

import numpy as np

from foretest.core.market.calendar import format_bar
from foretest.sim.engine.delistings import Payout
from foretest.sim.engine.ledger import Standing
from foretest.sim.native.library import as_array
from foretest.sim.results.reasons import reasons_of
from foretest.sim.venue.venue import Desk

LONG_WAIT = 20
"""In bars."""
USUAL_DELISTING_RETURN = -0.3
"""A common assumption for a stock that fails. It only shows how much rests on the payouts."""


def notes_on(desk: Desk, standings: list[Standing]) -> tuple[str, ...]:
    payouts = list(desk.exchange.delistings.payouts)
    return (
        *_ruin(desk),
        *_margin_calls(desk),
        *_stopped_for_good(desk, standings),
        *_payouts(desk, [each for each in payouts if not each.was_taken_back]),
        *_payouts_taken_back(desk, [each for each in payouts if each.was_taken_back]),
        *_early_endings(desk, standings),
        *_outsiders(desk, standings),
        *_ambiguous_bars(desk),
        *_troubled_orders(desk),
    )


def _date(desk: Desk, row: int) -> str:
    return format_bar(desk.venue.times, row)


def _some(desk: Desk, symbols: Iterable[int]) -> str:
    first, *others = (desk.venue.symbols[each] for each in dict.fromkeys(symbols))
    return f"{first} and {len(others)} more" if others else first


def _paid(desk: Desk, payouts: list[Payout]) -> str:
    return _some(desk, (each.holding.symbol for each in payouts))


def _ruin(desk: Desk) -> Iterator[str]:
    if desk.exchange.is_ruined:
        yield (
            f"The account was ruined on {_date(desk, desk.exchange.ruined_at)}. Its positions "
            "were to be closed at the next open, and it traded no more."
        )


def _margin_calls(desk: Desk) -> Iterator[str]:
    if count := desk.exchange.margin_calls:
        calls = f"{count} margin calls, the first" if count > 1 else "a margin call"
        yield (
            f"It had {calls} on {_date(desk, desk.exchange.first_call)}: at the bar's worst "
            "prices, equity fell below the maintenance margin, so every position was closed."
        )


def _stopped_for_good(desk: Desk, standings: list[Standing]) -> Iterator[str]:
    if waiting := [each.symbol for each in standings if each.bars_stopped >= LONG_WAIT]:
        yield (
            f"After a stop it stayed out of {_some(desk, waiting)} to the end, because the "
            "signal never changed. Set reenter_after to enter again."
        )


def _payouts(desk: Desk, payouts: list[Payout]) -> Iterator[str]:
    if expired := [each for each in payouts if each.holding.terms.is_future]:
        held = _paid(desk, expired)
        yield f"It held {held} when the bars ended, and was settled at the last close."
    if not (payouts := [each for each in payouts if not each.holding.terms.is_future]):
        return
    assumed = desk.exchange.account.conditions.delisting_return
    price = f"the last close {assumed:+.0%}" if assumed else "the last close"
    yield (
        f"It held {_paid(desk, payouts)} when the bars ended, and was paid out at "
        f"{price}.{_resting_on(desk, payouts, assumed)}"
    )


def _resting_on(desk: Desk, payouts: list[Payout], assumed: float) -> str:
    """Each payout would have changed the equity of its day, and all later equity in proportion."""
    values: dict[int, list[float]] = defaultdict(list)
    for payout in payouts:
        values[payout.row].append(payout.value)
    other, equity = 0.0 if assumed else USUAL_DELISTING_RETURN, desk.curve["equity"]
    stake, growths = 0.0, []
    for row, worth in values.items():
        after, net = equity[row - desk.venue.first], sum(worth)
        if min(after, before := after - assumed * net) <= 0:
            return " That left it with nothing." if before > 0 else ""
        stake += sum(map(abs, worth)) / before
        growths.append((before + other * net) / after)
    change = prod(growths) - 1
    return (
        f" The payouts add up to {stake:.1%} of equity. With data.delisting_return at {other:g}, "
        f"its final equity would be about {abs(change):.1%} {'higher' if change > 0 else 'lower'}."
    )


def _payouts_taken_back(desk: Desk, payouts: list[Payout]) -> Iterator[str]:
    if payouts:
        yield (
            f"{_paid(desk, payouts)} had been paid out as delisted, but traded again. The "
            "difference was settled at the first price after the silence."
        )


def _early_endings(desk: Desk, standings: list[Standing]) -> Iterator[str]:
    for each in standings:
        if each.size and each.last_row < desk.venue.size - 1:
            yield (
                f"{desk.venue.symbols[each.symbol]} has no bar after {_date(desk, each.last_row)}. "
                "Its open position is valued at that close."
            )


def _outsiders(desk: Desk, standings: list[Standing]) -> Iterator[str]:
    """A rule sells them by itself."""
    held = [each for each in standings if each.size and not each.has_target]
    if symbols := [each.symbol for each in held if not each.is_member]:
        yield (
            f"It still holds {_some(desk, symbols)} outside data.universe. To sell a symbol that "
            "leaves, close its position once data.is_member is false."
        )


def _ambiguous_bars(desk: Desk) -> Iterator[str]:
    if count := desk.exchange.ambiguous_bars:
        yield (
            f"{count} {'bar' if count == 1 else 'bars'} held both a stop and its target. "
            "The stop was taken to come first."
        )


def _troubled_orders(desk: Desk) -> Iterator[str]:
    """Without counts, so that the backtests of a grid can share one sentence."""
    if troubled := desk.exchange.book.troubled:
        codes, labels = reasons_of(desk, troubled, as_array(troubled))
        counts = dict(zip(labels, np.bincount(codes).tolist(), strict=False))
        usual = max(sorted(counts), key=counts.__getitem__)
        yield f"Not every order was filled as asked (mostly: {usual}). The orders table lists them."
