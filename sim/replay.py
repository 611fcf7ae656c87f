"""One strategy, one forecaster and one account, from the first forecast to the last bar."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import backtrader as bt
import numpy as np
import pandas as pd

from foretest.core.arrays import Floats, Rows
from foretest.core.backtest import Backtest
from foretest.core.errors import DataError, SkippedError
from foretest.core.kinds import VOLATILITY, Forecasts, Kind, leading
from foretest.core.market.facts import Fact
from foretest.core.market.instruments import Instrument
from foretest.core.market.panel import Panel
from foretest.core.market.timeframes import Timeframe
from foretest.core.settings import Settings
from foretest.sim.bt.broker import Broker
from foretest.sim.bt.cerebro import Cerebro
from foretest.sim.bt.feed import Feed, TradedForecast
from foretest.sim.bt.strategy import Params, hosted, makes_sets, params_of
from foretest.sim.bt.timeframes import TimeframeFeed
from foretest.sim.engine.bars import Clock, History
from foretest.sim.engine.terms import Terms, terms_of
from foretest.sim.results.notes import notes_on
from foretest.sim.results.tables import backtest_of
from foretest.sim.settings import BrokerSettings, traded_step

Revisions = Sequence[tuple[pd.Timestamp, Settings]]

RANKING_LASTS = 1.2
"""Times its horizon, as a month may have more than 21 bars."""


class Variant(NamedTuple):
    settings: Settings
    revisions: Revisions = ()


def runs_in_batches(strategy: type[bt.Strategy]) -> bool:
    """Whether `replay_all` takes it: a built-in rule does, but no subclass of one."""
    return strategy.__module__ == "foretest.strategies.rules"


def replay_all(
    strategy: type[bt.Strategy],
    variants: Sequence[Variant],
    *,
    panel: Panel,
    starts: Mapping[str, pd.Timestamp],
    forecasts: Forecasts | None,
    broker: BrokerSettings,
    instruments: Mapping[str, Instrument] | None = None,
    delisting_return: float = 0.0,
    volatility: Forecasts | None = None,
) -> Iterator[Backtest]:
    """What `replay` gives for each variant in turn."""
    for settings, revisions in variants:
        yield replay(
            strategy,
            settings,
            panel=panel,
            starts=starts,
            forecasts=forecasts,
            broker=broker,
            instruments=instruments,
            delisting_return=delisting_return,
            volatility=volatility,
            revisions=revisions,
        )


def replay(
    strategy: type[bt.Strategy],
    settings: Settings,
    *,
    panel: Panel,
    starts: Mapping[str, pd.Timestamp],
    forecasts: Forecasts | None,
    broker: BrokerSettings,
    instruments: Mapping[str, Instrument] | None = None,
    delisting_return: float = 0.0,
    volatility: Forecasts | None = None,
    timeframes: Sequence[Timeframe] = (),
    revisions: Revisions = (),
    calls_stop: bool = True,
) -> Backtest:
    """Trade each symbol from the close of its bar in `starts`. Earlier bars only warm up.

    `volatility` holds the forecasts that the setting `volatility_from` names.
    Each of `revisions` replaces the settings from that bar's decision on.
    A replay that is cut short can spare the strategy its `stop()`, which may expect trades.
    """
    revisions = sorted(revisions, key=lambda revision: revision[0])
    terms = terms_of(panel, instruments or {}, broker)
    _check_volume(panel, terms)
    clock = Clock(panel, min(starts.values()))
    histories = [History(panel, symbol, clock, starts.get(symbol)) for symbol in panel.symbols]
    traded = _traded_forecasts(forecasts, histories, settings, revisions, clock)
    feeds = [
        Feed(each, panel, traded.get(each.symbol), _volatility_by_bar(volatility, each))
        for each in histories
    ]
    all_feeds = [*feeds, *(TimeframeFeed(feed, each) for each in timeframes for feed in feeds)]
    for number, feed in enumerate(all_feeds if makes_sets(strategy) else ()):
        feed._hash_by_place(number)
    bt_broker = Broker(
        broker,
        feeds,
        clock,
        terms=terms,
        is_adjusted=Fact.FACTOR in panel.facts,
        delisting_return=delisting_return,
    )
    exchange = bt_broker._exchange
    finished: list[Backtest] = []
    cerebro = Cerebro(
        all_feeds,
        bt_broker,
        _changes(strategy, settings, revisions, clock),
        after_last_bar=lambda: finished.append(backtest_of(exchange, starts)),
    )
    cerebro.addstrategy(hosted(cast("type", strategy), calls_stop), **params_of(strategy, settings))
    if not cerebro.run():
        raise SkippedError(
            f"{strategy.__name__} raised StrategySkipError, so there is no backtest."
        )
    [backtest] = finished
    return replace(
        backtest,
        notes=notes_on(cerebro, exchange, backtest.orders),
        read_raw_arrays=any(feed.was_read_raw for feed in all_feeds),
    )


def _check_volume(panel: Panel, terms: Sequence[Terms]) -> None:
    for symbol, own in zip(panel.symbols, terms, strict=True):
        if (
            own.volume_share
            and panel.size(symbol)
            and not (panel.values(symbol, "volume") > 0).any()
        ):
            raise DataError(
                f"{symbol} has no volume, so broker.max_volume_share would let nothing fill. "
                "Remove the setting, or use data with volume."
            )


def _traded_forecasts(
    forecasts: Forecasts | None,
    histories: Sequence[History],
    settings: Settings,
    revisions: Revisions,
    clock: Clock,
) -> dict[str, TradedForecast]:
    """One for every symbol, if there is a forecaster. It is empty where that says nothing."""
    if forecasts is None:
        return {}
    traded = {history.symbol: TradedForecast({}) for history in histories}
    if not forecasts:
        return traded
    one = next(iter(forecasts.values()))
    steps = _steps_in_force(settings, revisions, one.horizon, clock)
    for history in histories:
        if own := forecasts.get(history.symbol):
            traded[history.symbol] = TradedForecast.of(own, steps[history.rows])
    if (kind := leading(one.views)).is_relative:
        _keep_last_ranking(traded, histories, kind, int(RANKING_LASTS * one.horizon))
    return traded


def _volatility_by_bar(forecasts: Forecasts | None, history: History) -> Floats | None:
    if forecasts is None:
        return None
    blank = np.full(len(history.rows), np.nan)
    if not (own := forecasts.get(history.symbol)):
        return blank
    return TradedForecast.of(own, np.full(len(blank), own.horizon)).values.get(VOLATILITY, blank)


def _keep_last_ranking(
    traded: Mapping[str, TradedForecast], histories: Sequence[History], kind: Kind, most_rows: int
) -> None:
    """Where no symbol has a score, as between weekly ones, the last scores stand for a while."""
    ranked = [(each, traded[each.symbol].values.get(kind)) for each in histories]
    scores = [(history.rows, values) for history, values in ranked if values is not None]
    has_scores = np.unique(np.concatenate([[-1], *(rows[~np.isnan(v)] for rows, v in scores)]))
    for rows, values in scores:
        latest = has_scores[has_scores.searchsorted(rows, "right") - 1]
        source = rows.searchsorted(latest)
        stands = (rows[source] == latest) & (rows - latest < most_rows)
        values[:] = np.where(stands, values[source], np.nan)


def _steps_in_force(settings: Settings, revisions: Revisions, horizon: int, clock: Clock) -> Rows:
    """For each row of the calendar, which step of the forecast is traded."""
    steps = np.full(len(clock.times), traded_step(settings, horizon))
    for time, revised in revisions:
        steps[clock.row_of(time) :] = traded_step(revised, horizon)
    return steps


def _changes(
    strategy: type[bt.Strategy], settings: Settings, revisions: Revisions, clock: Clock
) -> list[tuple[int, Params]]:
    """The revisions that change anything within these bars."""
    changes = []
    for time, revised in revisions:
        if time <= clock.times[-1] and dict(revised) != dict(settings):
            changes.append((max(clock.row_of(time), clock.first), params_of(strategy, revised)))
            settings = revised
    return changes
