"""One strategy, one forecaster and one account, from the first forecast to the last bar."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, cast

import backtrader as bt
import pandas as pd

from foretest.core.backtest import Backtest
from foretest.core.errors import SkippedError
from foretest.core.kinds import Forecasts
from foretest.core.market.instruments import Instrument
from foretest.core.market.panel import Panel
from foretest.core.market.timeframes import Timeframe
from foretest.core.settings import Settings
from foretest.sim.bt.broker import Broker
from foretest.sim.bt.cerebro import Cerebro
from foretest.sim.bt.feed import BaseFeed, Feed
from foretest.sim.bt.strategy import hosted, makes_sets, params_of
from foretest.sim.bt.timeframes import TimeframeFeed
from foretest.sim.bt.timelines import History
from foretest.sim.native.library import load
from foretest.sim.results.code_notes import notes_on_code
from foretest.sim.results.tables import backtest_of
from foretest.sim.settings import BrokerSettings, traded_step
from foretest.sim.venue.outlook import Outlook, Steps
from foretest.sim.venue.risks import Volatilities
from foretest.sim.venue.venue import Desk, Venue

Revisions = Sequence[tuple[pd.Timestamp, Settings]]
Picks = list[tuple[int, Settings]]
"""Each is a row, and the settings that decide from there on."""

OUTLOOKS_KEPT = 4
"""Variants that trade the same steps share one."""


class Variant(NamedTuple):
    settings: Settings
    revisions: Revisions = ()
    """Each replaces the settings from that bar's decision on."""


def prepare_engine(say: Callable[[str], None]) -> None:
    """Compile it now, if this installation never has. Otherwise the first replay does."""
    load(say)


def runs_in_batches(strategy: type[bt.Strategy]) -> bool:
    """Whether it can do without Cerebro. A built-in rule can, but no subclass of one."""
    return "_Weigher" in vars(strategy)


def replay_all(
    strategy: type[bt.Strategy],
    variants: Sequence[Variant],
    *,
    panel: Panel,
    starts: Mapping[str, pd.Timestamp],
    forecasts: Forecasts | None,
    broker: BrokerSettings,
    instruments: Mapping[str, Instrument] | None = None,
    delisting_return: float | None = None,
    volatility: Forecasts | None = None,
    timeframes: Sequence[Timeframe] = (),
    calls_stop: bool = True,
) -> Iterator[Backtest]:
    """Each variant in turn. A symbol trades from the close of its bar in `starts`, and earlier
    bars only warm up. Variants that place no order may share one `Backtest`.

    `volatility` holds the forecasts that the setting `volatility_from` names.
    A replay that is cut short can spare the strategy its `stop()`, which may expect trades.
    """
    venue = Venue(panel, starts, broker, instruments or {}, delisting_return or 0.0)
    volatilities = Volatilities(venue, volatility)
    outlook_at = lru_cache(OUTLOOKS_KEPT)(partial(Outlook, venue, forecasts))
    lacks_forecasts = forecasts is None and getattr(strategy, "needs_forecasts", False)
    plans = ((outlook_at(_steps(each, forecasts, venue)), _picks(each, venue)) for each in variants)
    if runs_in_batches(strategy) and not (timeframes or lacks_forecasts):
        yield from _in_a_batch(strategy, venue, volatilities, plans)
        return
    for outlook, picks in plans:
        desk = venue.open_desk()
        yield _through_cerebro(strategy, volatilities, timeframes, calls_stop, desk, outlook, picks)


def replay(
    strategy: type[bt.Strategy], settings: Settings, *, revisions: Revisions = (), **given: Any
) -> Backtest:
    """One variant, given what `replay_all` is."""
    [backtest] = replay_all(strategy, [Variant(settings, revisions)], **given)
    return settled(backtest)


def settled(backtest: Backtest) -> Backtest:
    """With all its tables made, so that it needs the replay no more."""
    return replace(backtest, tables=dict(backtest.tables))


def _picks(variant: Variant, venue: Venue) -> Picks:
    """Its own settings, and then the revisions that change anything within these bars."""
    picks = [(venue.first, variant.settings)]
    for time, revised in sorted(variant.revisions, key=lambda revision: revision[0]):
        if time <= venue.times[-1] and dict(revised) != dict(picks[-1][1]):
            picks.append((max(venue.row_of(time), venue.first), revised))
    return picks


def _steps(variant: Variant, forecasts: Forecasts | None, venue: Venue) -> Steps:
    if not forecasts:
        return ()
    horizon = next(iter(forecasts.values())).horizon
    steps = [(0, traded_step(variant.settings, horizon))]
    for time, revised in sorted(variant.revisions, key=lambda revision: revision[0]):
        if (step := traded_step(revised, horizon)) != steps[-1][1]:
            steps.append((venue.row_of(time), step))
    return tuple(steps)


def _in_a_batch(
    rule: Any, venue: Venue, volatilities: Volatilities, plans: Iterable[tuple[Outlook, Picks]]
) -> Iterator[Backtest]:
    """A rule that places no order leaves the same backtest under any settings."""
    trade, idle = rule._batch(venue, volatilities), None
    for outlook, picks in plans:
        if idle and rule.needs_forecasts and outlook.is_silent:
            yield idle
            continue
        trade(desk := venue.open_desk(), outlook, picks)
        if desk.exchange.book.orders:
            yield backtest_of(desk)
        else:
            yield (idle := idle or backtest_of(desk))


def _through_cerebro(
    strategy: type[bt.Strategy],
    volatilities: Volatilities,
    timeframes: Sequence[Timeframe],
    calls_stop: bool,
    desk: Desk,
    outlook: Outlook,
    picks: Picks,
) -> Backtest:
    feeds = [
        Feed(History(desk.venue, each), desk.venue.panel, outlook.of(n), volatilities.forecast(n))
        for n, each in enumerate(desk.exchange.account.holdings)
    ]
    longer = [TimeframeFeed(feed, each) for each in timeframes for feed in feeds]
    all_feeds: list[BaseFeed] = [*feeds, *longer]
    for number, feed in enumerate(all_feeds if makes_sets(strategy) else ()):
        feed._hash_by_place(number)
    (_, params), *changes = ((row, params_of(strategy, settings)) for row, settings in picks)
    finished: list[Backtest] = []
    cerebro = Cerebro(
        all_feeds,
        Broker(desk, feeds, outlook, volatilities),
        changes,
        after_last_bar=lambda: finished.append(settled(backtest_of(desk))),
    )
    cerebro.addstrategy(hosted(cast("type", strategy), calls_stop), **params)
    if not cerebro.run():
        raise SkippedError(
            f"{strategy.__name__} raised StrategySkipError, so there is no backtest."
        )
    [backtest] = finished
    return replace(
        backtest,
        notes=(*notes_on_code(cerebro, backtest.tables["orders"]), *backtest.notes),
        read_raw_arrays=any(feed.was_read_raw for feed in all_feeds),
    )
