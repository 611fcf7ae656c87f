"""What each symbol went on to earn from each date, in a form that compares across symbols."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from foretest.core.arrays import Floats, Rows
from foretest.core.kinds import log_return
from foretest.core.market.facts import Fact, Flaw
from foretest.core.market.panel import Market, Panel
from foretest.core.market.silences import Silence, endings

UNTRADABLE = Flaw.NO_TRADE | Flaw.LOCKED_UP | Flaw.LOCKED_DOWN
LEAST_PAYOUT = 1e-9
"""Of the last close, since a total loss has no logarithm."""


class Start(StrEnum):
    """Where a return begins. It ends at the same point of a later bar."""

    CLOSE = "close"
    OPEN = "open"
    """The next one at which an order can trade."""


class _Path(NamedTuple):
    """A symbol's prices, with the row of the calendar that each belongs to."""

    rows: Rows
    prices: dict[Start, Floats]
    bars: int
    """How many of them are real. Any others repeat what its holders were paid."""

    @staticmethod
    def of(symbol: str, market: Market, ending: Silence | None) -> "_Path":
        """A symbol that has gone for good stays at its payout, so its last moves still count."""
        panel = market.panel
        rows, after = panel.calendar_rows(symbol), np.arange(0)
        if ending:
            rows = rows[rows <= ending.last_trade]
            after = np.arange(ending.last_trade + 1, ending.stop)
        real = np.where(panel.fact(symbol, Fact.LIFT) > 0, np.nan, 1.0)  # or it has no return
        own = {start: (panel.values(symbol, start) * real)[: len(rows)] for start in Start}
        is_paid_in_full = symbol in market.futures or symbol in market.taken_over
        change = 0.0 if is_paid_in_full else market.delisting_return or 0.0
        gone = np.full(len(after), own[Start.CLOSE][-1] * max(1 + change, LEAST_PAYOUT))
        prices = {start: np.append(own[start], gone) for start in Start}
        return _Path(np.append(rows, after), prices, len(rows))


class ForwardReturns:
    """All symbols' paths lie end to end, so that any horizon takes one look-up."""

    def __init__(self, market: Market) -> None:
        panel, ended = market.panel, endings(market.panel)
        paths = [_Path.of(symbol, market, ended.get(symbol)) for symbol in panel.symbols]
        count = len(panel.calendar)
        self._rows = np.concatenate([path.rows for path in paths], dtype=np.int32)
        self._stops = np.cumsum([len(path.rows) for path in paths])
        self._prices = {at: np.concatenate([path.prices[at] for path in paths]) for at in Start}
        self._market = {at: _market_level(paths, at, count) for at in Start}
        self._unseen = {Start.CLOSE: np.arange(count), Start.OPEN: _first_unseen_rows(panel)}
        self._entries = {
            at: np.full((count, len(paths)), len(self._rows), np.int32) for at in Start
        }
        for column, (symbol, path) in enumerate(zip(panel.symbols, paths, strict=True)):
            rows = path.rows[: path.bars]
            first = self._stops[column] - len(path.rows)
            self._entries[Start.CLOSE][rows, column] = first + np.arange(path.bars)
            fills = np.minimum(_first_fills(symbol, panel)[: path.bars], path.bars)
            self._entries[Start.OPEN][rows, column] = first + fills

    def after(self, rows: Rows, start: Start, step: int) -> tuple[Floats, Floats]:
        """For those rows of the calendar and each symbol: the log return over its next `step` bars,
        and how many rows that takes. Both are NaN where it is not yet known.

        Holidays and halts make some symbols' bars span more time than others', and in a rising
        market those would win. So the market's move over the difference is taken out.
        """
        entries = self._entries[start][rows].astype(np.intp)
        ends = entries, entries + step
        first, last = (self._rows.take(each, mode="clip") for each in ends)
        is_known, level = ends[1] < self._stops, self._market[start]
        # Where markets overlap, the scores have seen a part of the market's next move.
        wait = np.maximum(self._unseen[start][rows, None] - first, 0)
        before, after = (level.take(each + wait, mode="clip") for each in (first, last))
        market = np.where(is_known, after - before, np.nan)
        own = log_return(*(self._prices[start].take(each, mode="clip") for each in ends))
        return own - (market - row_means(market)[:, None]), np.where(is_known, last - first, np.nan)


def _first_fills(symbol: str, panel: Panel) -> Rows:
    """For each of its bars, the first on which an order placed at that close could trade."""
    rows = panel.calendar_rows(symbol)
    earliest = _first_opens_after(panel.moments(symbol, Fact.OPENS), panel.last_closes[rows])
    flaws = panel.fact(symbol, Fact.FLAWS).astype(np.int64)
    tradable = np.append(np.flatnonzero(flaws & int(UNTRADABLE) == 0), len(rows))
    return np.asarray(tradable[tradable.searchsorted(earliest)])


def _first_unseen_rows(panel: Panel) -> Rows:
    """For each row of the calendar, the first in which every bar opens after all of its closes."""
    opens = np.full(len(panel.calendar), np.nan)
    for symbol in panel.symbols if Fact.OPENS in panel.facts else ():
        np.fmin.at(opens, panel.calendar_rows(symbol), panel.moments(symbol, Fact.OPENS))
    return _first_opens_after(opens, panel.last_closes)


def _first_opens_after(opens: Floats, closes: Floats) -> Rows:
    """The next, unless that opens before the date's last market has closed, as the east may."""
    earliest = np.minimum.accumulate(np.where(np.isnan(opens), np.inf, opens)[::-1])[::-1]
    waited = earliest.searchsorted(np.where(np.isnan(closes), -np.inf, closes))
    return np.asarray(np.maximum(np.arange(len(opens)) + 1, waited))


def _market_level(paths: list[_Path], start: Start, count: int) -> Floats:
    """At each row, the summed mean log returns of the symbols that traded on two rows running."""
    sums, traded = np.zeros(count), np.zeros(count)
    for rows, prices, bars in paths:
        moves = np.diff(np.log(prices[start][:bars]))
        running = (np.diff(rows[:bars]) == 1) & ~np.isnan(moves)
        sums[rows[1:bars][running]] += moves[running]
        traded[rows[1:bars][running]] += 1
    return np.cumsum(sums / np.maximum(traded, 1))


def row_means(table: Floats) -> Floats:
    """Of what is not NaN, and without numpy's warning where all is."""
    counts = np.count_nonzero(~np.isnan(table), axis=1)
    means: Floats = np.nansum(table, axis=1) / np.where(counts, counts, np.nan)
    return means
