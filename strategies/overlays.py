"""From a rule's weights to orders, under the settings that every rule shares."""

import sys
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import cached_property
from math import copysign, inf, isinf

import backtrader as bt
import numpy as np

from foretest.core.errors import RunError
from foretest.sim.bt.broker import Broker
from foretest.sim.bt.feed import BaseFeed, Feed
from foretest.sim.engine.exchange import Exchange
from foretest.sim.engine.execution import DUST
from foretest.sim.engine.orders import Protection
from foretest.strategies.risk import Conviction, Risks, within_leverage
from foretest.strategies.settings import RuleSettings, decision_bars

NEVER = sys.maxsize


class Allocator:
    """Asks a rule for its weights when its schedule says so, and hands each symbol its own."""

    def __init__(self, rule: bt.Strategy) -> None:
        self._rule = rule
        self._exchange: Exchange = rule.broker._exchange
        self._clock = self._exchange.clock
        self._all_feeds = frozenset(rule._traded)
        self._rebalancers: dict[Feed, Rebalancer] = {}
        self._all_rebalancers = {feed: Rebalancer(rule.broker, feed) for feed in rule._traded}
        self._feeds: tuple[Feed, ...] = ()
        self._at_rest: tuple[int, Mapping[Feed, float]] | None = None
        """The count of fills and the weights, when these last called for nothing in any symbol."""
        self._conviction = Conviction()
        self._adopt(rule.settings)

    def decide(self) -> None:
        row, settings = self._clock.row, self._rule.settings
        if settings is not self._settings:
            self._adopt(settings)
        if row >= self._next_change:
            self._admit(row)
        if self._is_due[row]:
            self._rebalance(self._weights(self._feeds) if self._feeds else {}, settings)
        if self._max_weight:
            for rebalancer in self._rebalancers.values():
                rebalancer.trim(self._max_weight)

    def _rebalance(self, weights: Mapping[Feed, float], settings: RuleSettings) -> None:
        if weights is None or not self._all_feeds.issuperset(weights):
            raise RunError(
                f"{type(self._rule).__name__}.weights must return a dict whose keys are its "
                "feeds, such as {data: 0.5 for data in datas}."
            )
        fills = len(self._exchange.account.fill_orders)
        if settings.target_volatility:
            weights = self._at_target(weights, settings)
        if self._at_rest == (fills, weights):
            return
        is_at_rest = True
        for feed, rebalancer in self._rebalancers.items():
            is_at_rest &= rebalancer.rebalance(weights.get(feed, 0.0), settings)
        self._at_rest = (fills, dict(weights)) if is_at_rest else None

    def _at_target(
        self, weights: Mapping[Feed, float], settings: RuleSettings
    ) -> Mapping[Feed, float]:
        held = {
            feed: each
            for feed, each in self._rebalancers.items()
            if 0 < abs(weight := weights.get(feed, 0.0)) < inf
            and not each.is_sitting_out(weight, settings)
        }
        if not held:
            return weights
        wanted = np.array([weights[feed] for feed in held], dtype=float)
        columns = np.array([each.column for each in held.values()])
        target = settings.target_volatility * self._conviction.of(wanted, len(self._feeds))
        sized = self._risks.sized(self._clock.row, columns, wanted, target)
        sized = within_leverage(sized, np.array([each.margin_share() for each in held.values()]))
        return {**weights, **dict(zip(held, sized.tolist(), strict=True))}

    @cached_property
    def _risks(self) -> Risks:
        forecasts = [feed._volatility for feed in self._rule._traded]
        return Risks.of(self._exchange.account.holdings, forecasts, len(self._clock.times))

    def _adopt(self, settings: RuleSettings) -> None:
        """At the start, and at each new pick of a search."""
        rule, clock = self._rule, self._clock
        self._settings, self._max_weight = settings, settings.max_weight
        self._weights = rule.weights
        is_due = decision_bars(settings.schedule, clock.times[clock.first :])
        self._is_due = bytes(clock.first) + is_due.tobytes()
        warm_ups = dict(zip(rule.datas, rule._minperiods, strict=True))
        self._joins = {feed: _joining_row(feed, warm_ups) for feed in rule._traded}
        self._changes = sorted({*self._joins.values(), *_membership_changes(self._exchange), NEVER})
        """The rows on which a symbol may come or go."""
        self._next_change = 0
        protection = Protection(settings.stop_loss, settings.take_profit, settings.trailing_stop)
        self._exchange.book.protect(None if protection == Protection() else protection)

    def _admit(self, row: int) -> None:
        """A symbol that a new pick's indicators are not ready for stays active, to go flat."""
        members = [feed for feed in self._joins if feed.is_member]
        self._feeds = tuple(feed for feed in members if self._joins[feed] <= row)
        before, active = self._rebalancers, {*self._feeds, *self._rebalancers}
        self._rebalancers = {
            feed: self._all_rebalancers[feed] for feed in members if feed in active
        }
        for feed, rebalancer in before.items():
            if feed not in self._rebalancers:
                rebalancer.leave()
        if row in self._exchange.delistings.returning:
            self._repay()
        self._at_rest = None
        self._next_change = self._changes[bisect_right(self._changes, row)]

    def _repay(self) -> None:
        """The money of a payout that is taken back has been spent. Do not go on borrowing it."""
        account = self._exchange.account
        if account.margin > (1 + DUST) * account.equity:
            for holding in account.held:
                holding.target.renew()


def _membership_changes(exchange: Exchange) -> Iterator[int]:
    yield from (*exchange.delistings.ending, *exchange.delistings.returning)
    for holding in exchange.account.holdings:
        history = holding.history
        yield from history.rows[1:][np.diff(history.in_universe)].tolist()


def _joining_row(feed: Feed, warm_up_bars: Mapping[BaseFeed, int]) -> int:
    """A symbol joins once it may be traded and its indicators are ready, in every timeframe."""
    row = feed._history.start
    for each in (feed, *feed.timeframes.values()):
        rows, bars = each._timeline.rows, warm_up_bars[each]
        row = max(row, int(rows[bars - 1]) if len(rows) >= bars else NEVER)
    return row


class Rebalancer:
    """From the weight that a rule wants in one symbol to the order, if any, that it calls for."""

    def __init__(self, broker: Broker, feed: Feed) -> None:
        exchange, holding = broker._exchange, broker._holdings[feed]
        self._account, self._book = exchange.account, exchange.book
        self._holding, self._history, self._target = holding, holding.history, holding.target
        self._target.ask(0.0)
        self._side_since = 0
        self.column = holding.number

    def rebalance(self, weight: float, settings: RuleSettings) -> bool:
        """True if that weight calls for nothing, and will not until something fills."""
        target, holding = self._target, self._holding
        if not (weight or target.weight or holding.size or holding.pending or target.stopped_side):
            return True
        if settings.max_weight:
            weight = max(min(weight, settings.max_weight), -settings.max_weight)
        if weight != target.weight or target.missed or target.stopped_side or settings.schedule:
            self._change(weight if weight == weight else 0.0, settings)
            return False
        return not holding.pending

    def margin_share(self) -> float:
        """The equity that a position takes up, for each unit of its value."""
        terms, close = self._holding.terms, self._history.close[self._history.bar]
        return terms.margin(close) / terms.value(close) if close else terms.margin_share

    def leave(self) -> None:
        """Close the position, whatever the schedule and `min_hold` say."""
        self._target.move_on()
        self._order(0.0)

    def trim(self, max_weight: float) -> None:
        """Cut back a position that has outgrown the cap. The rule's own target stands."""
        weight = self._expected()
        if abs(weight) > max_weight + DUST:
            self._book.place_target(self._holding, copysign(max_weight, weight))

    def _change(self, weight: float, settings: RuleSettings) -> None:
        if isinf(weight):
            raise RunError(f"The rule asked for a weight of {weight} in {self._history.symbol}.")
        if self._target.stopped_side:
            if self.is_sitting_out(weight, settings):
                return
            self._target.move_on()
        target = self._target.weight or 0.0
        # The same forecast return, worked out from another price, differs by rounding.
        is_new = abs(weight - target) > DUST * abs(target) or self._target.missed
        if not (is_new or (settings.schedule and abs(weight - self._expected()) > DUST)):
            return
        leaves_side = weight * target <= 0
        if leaves_side and target and self._history.bar - self._side_since < settings.min_hold:
            return
        if settings.band and weight and abs(weight - self._expected()) < settings.band:
            return
        if leaves_side:
            self._side_since = self._history.bar
        self._order(float(weight))

    def is_sitting_out(self, weight: float, settings: RuleSettings) -> bool:
        """After a stop, the signal that was stopped out does not simply buy again."""
        target, wait = self._target, settings.reenter_after
        has_waited = wait is not None and self._history.bar - target.stopped_bar >= wait
        return weight * target.stopped_side > 0 and not has_waited

    def _expected(self) -> float:
        """The weight there will be if nothing more is ordered."""
        pending = self._holding.pending
        return pending.target if pending else self._account.weight(self._holding)

    def _order(self, weight: float) -> None:
        if weight or self._holding.size or self._holding.pending:
            self._book.place_target(self._holding, weight)
        self._target.ask(weight)
