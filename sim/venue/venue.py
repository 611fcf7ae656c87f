"""The market and the broker, laid out for the engine."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from math import inf, nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats, Rows, as_slice
from foretest.core.errors import DataError
from foretest.core.market.calendar import is_intraday
from foretest.core.market.facts import Fact
from foretest.core.market.instruments import Instrument
from foretest.core.market.panel import Panel
from foretest.core.market.silences import silences
from foretest.sim.engine.account import Curve
from foretest.sim.engine.bars import Bars, Calendar
from foretest.sim.engine.delistings import ListingChange, ListingChanges
from foretest.sim.engine.exchange import Exchange, Offer
from foretest.sim.engine.orders import Listing, Listings
from foretest.sim.engine.terms import Conditions
from foretest.sim.native.records import Memory
from foretest.sim.settings import BrokerSettings
from foretest.sim.venue.terms import terms_of

UNIX_EPOCH_DAY = 719_163  # backtrader counts days from the year 1
DAY = np.timedelta64(1, "D")


def day_numbers(times: pd.DatetimeIndex) -> Floats:
    """The times as backtrader writes them."""
    days, rest = np.divmod(times.to_numpy() - np.datetime64(0, "D"), DAY)
    return np.asarray((days + UNIX_EPOCH_DAY) + rest / DAY)


class Desk(NamedTuple):
    """One account at a venue, and the columns of its equity table, which it fills as it trades."""

    venue: "Venue"
    exchange: Exchange
    memory: Memory
    curve: dict[str, Floats]


class Venue:
    """It holds later bars, so keep it from strategies. A symbol is known by its number."""

    def __init__(
        self,
        panel: Panel,
        starts: Mapping[str, pd.Timestamp],
        broker: BrokerSettings,
        instruments: Mapping[str, Instrument],
        delisting_return: float,
    ) -> None:
        self.panel, self.broker, self.symbols = panel, broker, panel.symbols
        self.times = panel.calendar
        self.days = day_numbers(self.times)
        self.size = len(self.times)
        self.is_intraday = is_intraday(self.times[:2])
        self._rows_of_times: dict[pd.Timestamp, int] = {}
        self.first = self.row_of(min(starts.values()))
        self.stamps = self.times.to_numpy()
        self.traded_stamps = self.stamps[self.first :]
        self.traded = [number for number, symbol in enumerate(self.symbols) if symbol in starts]
        self.starts = [self.row_of(starts[s]) if s in starts else self.size for s in self.symbols]
        """For each symbol, the row from whose close it may be traded."""
        self.rows = [panel.calendar_rows(symbol) for symbol in self.symbols]
        """For each symbol, those of its bars."""
        self.memory = Memory.new()
        self.terms = terms_of(self.memory, panel, instruments, broker)
        self.is_future = np.array([each.is_future for each in self.terms])
        self._check_volume()
        self._silences = [
            (each.symbol, max(each.start, self.first), each.stop)
            for each in silences(panel)
            if each.stop > self.first
        ]
        self._constants = {each: np.full(self.size, each) for each in (0.0, 1.0, nan)}
        self._offer = self._lay_out(delisting_return)

    def open_desk(self) -> Desk:
        memory = Memory.new()
        curve = {name: np.zeros(self.size - self.first) for name in Curve.fields}
        exchange = Exchange(memory, Memory.new(), self._offer, Curve(memory, **curve))
        return Desk(self, exchange, memory, curve)

    def row_of(self, time: pd.Timestamp) -> int:
        """The first row at or after that time."""
        if time not in self._rows_of_times:  # most symbols start together, and pandas is slow
            self._rows_of_times[time] = int(self.times.searchsorted(time))
        return self._rows_of_times[time]

    def prices(self, symbol: int, column: str) -> Floats:
        """As they traded: without any `Fact.LIFT`."""
        prices = self.panel.values(self.symbols[symbol], column)
        if Fact.LIFT in self.panel.facts and (lift := self.fact(symbol, Fact.LIFT)).any():
            return prices - lift
        return prices

    def fact(self, symbol: int, fact: Fact) -> Floats:
        if fact in self.panel.facts or fact.default not in self._constants:
            return self.panel.fact(self.symbols[symbol], fact)
        return self._constants[fact.default][: len(self.rows[symbol])]

    def by_row(self, by_bar: Callable[[int], Floats], before: float = nan) -> Floats:
        """A table, symbol by row, of the value at each symbol's latest bar."""
        table = np.empty((len(self.symbols), self.size))
        for symbol, (line, rows) in enumerate(zip(table, self.rows, strict=True)):
            if not len(rows):
                line[:] = before
                continue
            values, line[: rows[0]] = by_bar(symbol), before
            if isinstance(span := as_slice(rows), slice):
                line[span], line[span.stop :] = values, values[-1]
            else:
                line[rows[0] :] = values.repeat(np.diff(rows, append=self.size))
        return table

    @cached_property
    def first_chances(self) -> Rows:
        """For each symbol, the first row on which it has a bar and may be traded."""
        return np.maximum(self.starts, [rows[0] if len(rows) else self.size for rows in self.rows])

    @cached_property
    def alphabetical_places(self) -> Rows:
        return np.argsort(sorted(range(len(self.symbols)), key=self.symbols.__getitem__))

    @cached_property
    def groups(self) -> Floats:
        """A table, symbol by row. Symbols without a group make up one of their own."""
        return self.by_row(lambda symbol: np.nan_to_num(self.fact(symbol, Fact.GROUP), nan=-1), -1)

    @cached_property
    def membership_changes(self) -> frozenset[int]:
        """The rows on which a symbol may leave the universe or the market, or come back."""
        changes = {row for _, *rows in self._silences for row in rows}
        for symbol, rows in enumerate(self.rows if Fact.MEMBER in self.panel.facts else ()):
            changes.update(rows[1:][np.diff(self.fact(symbol, Fact.MEMBER) > 0)].tolist())
        return frozenset(changes)

    def _check_volume(self) -> None:
        for symbol, terms, rows in zip(self.symbols, self.terms, self.rows, strict=True):
            volume = self.panel.values(symbol, "volume")
            if terms.volume_share and len(rows) and not (volume > 0).any():
                raise DataError(
                    f"{symbol} has no volume, so broker.max_volume_share would let nothing fill. "
                    "Remove the setting, or use data with volume."
                )

    def _lay_out(self, delisting_return: float) -> Offer:
        memory, broker = self.memory, self.broker
        overlap = Fact.CLOSES in self.panel.facts
        decisions = self.panel.last_closes if overlap else self._constants[nan]
        calendar = Calendar(memory, self.first, self.size, self.days, decisions, self._danger())
        listings = Listings(memory)
        for bars, terms in zip(self._bars(calendar, overlap), self.terms, strict=True):
            listings.append(Listing(memory, bars, terms))
        ruin = broker.ruin_level * broker.cash
        margin_rate = max(broker.margin_rate, broker.cash_rate)
        conditions = Conditions(
            memory, broker.cash, broker.cash_rate, margin_rate, ruin, delisting_return
        )
        delistings = self._in_order([(begins, symbol) for symbol, begins, _ in self._silences])
        relistings = self._in_order([(ends, symbol) for symbol, _, ends in self._silences])
        return Offer(memory, calendar, listings, conditions, delistings, relistings)

    def _in_order(self, moments: list[tuple[int, int]]) -> ListingChanges:
        found = ListingChanges(self.memory)
        for row, symbol in sorted(moments):
            found.append(ListingChange(self.memory, symbol, row))
        return found

    def _bars(self, calendar: Calendar, overlap: bool) -> Iterator[Bars]:
        """They point into the panel. The room for overshoots takes no memory until it is used."""
        panel, room, used = self.panel, np.empty(self.panel.size()), 0
        for symbol, (name, rows) in enumerate(zip(self.symbols, self.rows, strict=True)):
            yield Bars(
                self.memory,
                calendar,
                size=len(rows),
                start=self.starts[symbol],
                training_bars=int(rows.searchsorted(self.first)),
                rows=rows,
                open=self.prices(symbol, "open"),
                high=self.prices(symbol, "high"),
                low=self.prices(symbol, "low"),
                close=self.prices(symbol, "close"),
                volume=panel.values(name, "volume"),
                factor=self.fact(symbol, Fact.FACTOR),
                flaws=self.fact(symbol, Fact.FLAWS),
                member=self.fact(symbol, Fact.MEMBER),
                opens=panel.moments(name, Fact.OPENS) if overlap else self._constants[nan],
                overshoots=room[used : (used := used + len(rows))],
            )

    def _danger(self) -> Floats:
        """From the widest swing of any symbol on each row, and the most margin that any keeps."""
        swing, most_kept = np.zeros(self.size), 0.0
        for symbol, (terms, rows) in enumerate(zip(self.terms, self.rows, strict=True)):
            if terms.is_future or terms.rates:
                return swing + inf
            high, low, close = (self.prices(symbol, name) for name in ("high", "low", "close"))
            own = np.maximum(high[1:], close[:-1]) / np.minimum(low[1:], close[:-1]) - 1
            later = as_slice(rows[1:])
            swing[later] = np.maximum(swing[later], own)
            most_kept = max(most_kept, terms.maintenance * terms.margin_share)
        return swing + most_kept * (1 + swing)
