"""Checked market data, as every later stage receives it."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Floats, Rows, as_slice, header_of
from foretest.core.errors import Note, suggest
from foretest.core.market.block import MOST_IN_MEMORY, Block
from foretest.core.market.facts import FACTS, Fact

PRICE_COLUMNS = ["open", "high", "low", "close"]
BAR_COLUMNS = (*PRICE_COLUMNS, "volume")
BLANKED_BARS = 512
"""Of a private copy, so many bars after the last are NaN, for a stride that runs past the end."""

Bars = Mapping[str, pd.DataFrame]
"""One frame a symbol: `BAR_COLUMNS` as float64, then any extra numeric columns.

The index, `time`, is unique, ascending and without a zone: the exchange's date for daily bars,
UTC for intraday bars whose zone is known. Prices are finite and positive. A series of closes
has open = high = low = close. Unknown volume is NaN.
"""


class _Place(NamedTuple):
    """Where a symbol's bars are in the block."""

    start: int
    stop: int
    end: int
    """Of all its bars there, those that this panel leaves out included."""
    columns: tuple[str, ...]


def _placed(
    symbols: Iterable[str], sizes: Sequence[int], columns: Sequence[tuple[str, ...]]
) -> dict[str, _Place]:
    each = zip(symbols, sizes, accumulate(sizes), columns, strict=True)
    return {symbol: _Place(stop - size, stop, stop, own) for symbol, size, stop, own in each}


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """Every symbol's bars. It is built once, and any part of it is a view."""

    block: Block
    columns: tuple[str, ...]
    facts: tuple[Fact, ...]
    """Those that some symbol has. Their rows of the block follow those of the columns."""
    _places: Mapping[str, _Place]

    @classmethod
    def of(cls, bars: Bars) -> "Panel":
        given = [{name: each.to_numpy() for name, each in frame.items()} for frame in bars.values()]
        names = dict.fromkeys(chain.from_iterable(given))
        columns = tuple(name for name in names if name not in FACTS)
        facts = tuple(fact for fact in FACTS if fact in names)
        sizes = [len(frame) for frame in bars.values()]

        def rows() -> Iterator[Floats]:
            times = [frame.index.to_numpy() for frame in bars.values()]
            yield np.concatenate(times, dtype="datetime64[us]").view(np.float64)
            for name in (*columns, *facts):
                blank = np.broadcast_to(getattr(name, "default", np.nan), max(sizes))
                parts = [
                    own.get(name, blank[:size]) for own, size in zip(given, sizes, strict=True)
                ]
                yield np.concatenate(parts, dtype=np.float64)

        owned = [tuple(name for name in own if name not in FACTS) for own in given]
        block = Block.of_rows(rows(), 1 + len(names), sum(sizes))
        return cls(block, columns, facts, _placed(bars, sizes, owned))

    @property
    def symbols(self) -> list[str]:
        return list(self._places)

    @cached_property
    def bars(self) -> Bars:
        return {symbol: self._frame(symbol) for symbol in self._places}

    @cached_property
    def calendar(self) -> pd.DatetimeIndex:
        """Every time at which some symbol has a bar."""
        return _union([self.stamps(symbol) for symbol in self._places])

    def __getitem__(self, column: str) -> pd.DataFrame:
        """Time by symbol, and NaN where a symbol has no bar."""
        return pd.DataFrame(self.table(column), self.calendar, self.symbols, copy=False)

    @property
    def members(self) -> pd.DataFrame:
        """Time by symbol: whether it has a bar, and is in the universe."""
        return pd.DataFrame(self.table(Fact.MEMBER) > 0, self.calendar, self.symbols, copy=False)

    def table(self, name: str | Fact) -> Floats:
        """A column or a fact, with a row for each of `calendar` and a column a symbol."""
        if not isinstance(name, Fact) and name not in self.columns:
            raise KeyError(f'The panel has no column "{name}". {suggest(name, self.columns)}')
        table = np.full((len(self._places), len(self.calendar)), np.nan)
        for row, symbol in zip(table, self._places, strict=True):
            row[as_slice(self.calendar_rows(symbol))] = self._own(symbol, name)
        return table.T

    def column(self, name: str | Fact) -> Floats:
        """A column or a fact, with the symbols end to end. It may be a view."""
        if isinstance(name, Fact) and name not in self.facts:
            return np.broadcast_to(name.default, self.size())
        return self._end_to_end(1 + (*self.columns, *self.facts).index(name))

    def size(self, symbol: str | None = None) -> int:
        """How many bars a symbol has, or all of them together."""
        places = self._places.values() if symbol is None else [self._places[symbol]]
        return sum(place.stop - place.start for place in places)

    def times(self, symbol: str) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.stamps(symbol), name="time", copy=False)

    def stamps(self, symbol: str) -> NDArray[np.datetime64]:
        """Its `times` as a plain array, which is far quicker to get."""
        return self._row(symbol, 0).view("datetime64[us]")

    def values(self, symbol: str, column: str) -> Floats:
        return self._row(symbol, 1 + self.columns.index(column))

    def fact(self, symbol: str, fact: Fact) -> Floats:
        if fact not in self.facts:
            return np.broadcast_to(fact.default, self.size(symbol))
        return self._row(symbol, 1 + len(self.columns) + self.facts.index(fact))

    def moments(self, symbol: str, fact: Fact) -> Floats:
        """When each bar opens, or closes, in microseconds since 1970. NaN where that is unknown."""
        after = np.rint(self.fact(symbol, fact) * 1e6)
        return np.asarray(self.stamps(symbol).view(np.int64) + after)

    @cached_property
    def last_closes(self) -> Floats:
        """For each of `calendar`, the moment of the latest close that it can show."""
        latest = np.full(len(self.calendar), np.nan)
        for symbol in self._places if Fact.CLOSES in self.facts else ():
            np.fmax.at(latest, self.calendar_rows(symbol), self.moments(symbol, Fact.CLOSES))
        return np.fmax.accumulate(latest)

    def real_bars(self, symbol: str) -> pd.DataFrame:
        """Its bars as they traded: without any `Fact.LIFT`."""
        bars = self.bars[symbol]
        if Fact.LIFT not in self.facts:
            return bars
        lift = self.fact(symbol, Fact.LIFT)
        return bars.assign(**{name: bars[name] - lift for name in PRICE_COLUMNS})

    def bars_with_facts(self) -> Bars:
        """What `of` makes this panel from."""
        return {
            symbol: frame.assign(**{fact.value: self.fact(symbol, fact) for fact in self.facts})
            for symbol, frame in self.bars.items()
        }

    def long_table(self) -> pd.DataFrame:
        """`symbol`, `time`, the columns and the facts, with a row a bar. It copies no number."""
        keys = {
            "symbol": pd.Index(self.symbols).repeat([self.size(each) for each in self._places]),
            "time": self._end_to_end(0).view("datetime64[us]"),
        }
        columns = {str(name): self.column(name) for name in (*self.columns, *self.facts)}
        return pd.DataFrame(keys | columns, copy=False)

    def calendar_rows(self, symbol: str) -> Rows:
        """For each of its bars, the row in `calendar`."""
        return self._calendar_rows[symbol]

    def with_columns(self, names: Sequence[str], columns: Iterable[Floats]) -> "Panel":
        """A new panel with further columns, each laid out as `column` gives it. They are taken one
        at a time, so a generator need not hold them all."""
        old, kept = range(len(self.block.values)), 1 + len(self.columns)
        before, after = (map(self._end_to_end, rows) for rows in (old[:kept], old[kept:]))
        block = Block.of_rows(chain(before, columns, after), len(old) + len(names), self.size())
        longer = {own: (*own, *names) for own in {each.columns for each in self._places.values()}}
        owned = [longer[place.columns] for place in self._places.values()]
        places = _placed(self._places, list(map(self.size, self._places)), owned)
        return Panel(block, (*self.columns, *names), self.facts, places)

    def part(self, rows: Mapping[str, slice]) -> "Panel":
        """Only those symbols, and of each only those rows of its bars."""
        places = {}
        for symbol, wanted in rows.items():
            place = self._places[symbol]
            kept = range(place.start, place.stop)[wanted]
            places[symbol] = place._replace(start=kept.start, stop=max(kept.stop, kept.start))
        return replace(self, _places=places)

    def head(self, sizes: Mapping[str, int]) -> "Panel":
        return self.part({symbol: slice(size) for symbol, size in sizes.items()})

    def until(self, time: pd.Timestamp) -> "Panel":
        last = time.to_datetime64()
        return self.head({s: int(self.stamps(s).searchsorted(last, "right")) for s in self._places})

    def since(self, time: pd.Timestamp) -> "Panel":
        first = time.to_datetime64()
        return self.part({s: slice(self.stamps(s).searchsorted(first), None) for s in self._places})

    def in_turn(self, symbols: Iterable[str]) -> Iterator[str]:
        """For reading them one after another, so that only a few take memory at a time."""
        kept = max(len(self._places) * MOST_IN_MEMORY // self.block.values.size, 1)
        for number, symbol in enumerate(symbols, 1):
            yield symbol
            if not number % kept:
                self.block.put_away()
        self.block.put_away()

    def private_copy(self) -> "Panel":
        """For outside code, which may write to its bars or read past their end."""
        block = self.block.private_copy()
        for place in self._places.values():
            block.values[:, place.stop : min(place.stop + BLANKED_BARS, place.end)] = np.nan
        return replace(self, block=block)

    @cached_property
    def digest(self) -> str:
        """It changes with any of these bars, and with no other."""
        sums = self.block.summed_hashes
        parts = [
            (symbol, place.columns, (int(sums[place.stop]) - int(sums[place.start])) % 2**64)
            for symbol, place in self._places.items()
        ]
        return hashlib.sha256(repr((self.columns, self.facts, parts)).encode()).hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        return Panel, (self.block, self.columns, self.facts, self._places)

    @cached_property
    def _calendar_rows(self) -> dict[str, Rows]:
        """The symbols that miss no time between their first and last share one array."""
        calendar, every = self.calendar.to_numpy(), np.arange(len(self.calendar))
        every.flags.writeable = False

        def rows(stamps: NDArray[np.datetime64]) -> Rows:
            run = _run_within(calendar, stamps)
            return calendar.searchsorted(stamps) if run is None else every[run]

        return {symbol: rows(self.stamps(symbol)) for symbol in self._places}

    def _own(self, symbol: str, name: str | Fact) -> Floats:
        return self.fact(symbol, name) if isinstance(name, Fact) else self.values(symbol, name)

    def _end_to_end(self, row: int) -> Floats:
        places = list(self._places.values())
        if all(one.stop == other.start for one, other in pairwise(places)):
            values: Floats = self.block.values[row, places[0].start : places[-1].stop]
            return values
        return np.concatenate([self._row(symbol, row) for symbol in self._places])

    def _row(self, symbol: str, row: int) -> Floats:
        place = self._places[symbol]
        values: Floats = self.block.values[row, place.start : place.stop]
        return values

    def _frame(self, symbol: str) -> pd.DataFrame:
        place = self._places[symbol]
        values = self.block.values[1 : 1 + len(self.columns), place.start : place.stop].T
        header = header_of(self.columns)
        frame = pd.DataFrame(values, self.times(symbol), header, copy=False)
        return frame if place.columns == self.columns else frame[list(place.columns)]


@dataclass(frozen=True)
class Market:
    panel: Panel
    """The symbols that are forecast and traded."""
    bars_per_year: float
    """It annualises scores; having seen every bar, it may shape no order."""
    benchmark: Bars = field(default_factory=dict)
    """At most one series, compared with but never traded."""
    notes: tuple[Note, ...] = ()
    groups: tuple[str, ...] = ()
    """The name of each number in `Fact.GROUP`."""
    inputs: tuple[str, ...] = ()
    """The columns that `data.inputs` added. Every symbol has them, if only as NaN."""
    delisting_return: float | None = None
    """None if nobody has said. A holder is then paid the last close."""
    outsiders: frozenset[str] = frozenset()
    """The symbols that are known to be outside the universe when the data ends."""
    currencies: Mapping[str, str] = field(default_factory=dict)
    """By symbol, as Yahoo names them. A run's config keeps them."""
    futures: frozenset[str] = frozenset()
    """The symbols that trade as futures. They expire, and so earn no `delisting_return`."""
    perpetuals: frozenset[str] = frozenset()
    """Those of them that pay funding."""
    taken_over: frozenset[str] = frozenset()
    """Symbols that end at their last close, whatever `delisting_return`. Only a doubt names any."""
    benchmark_currencies: tuple[str, ...] = ()
    """The benchmark's currency and the account's, if they differ."""
    sessions: Mapping[str, str] = field(default_factory=dict)
    """By symbol, where the config or Yahoo gave one."""
    is_utc: bool = False
    """Whether the bars are intraday and of a known zone, and so are stamped in UTC."""
    foretelling: tuple[str, ...] = ()
    """The columns that predict returns better than honest data does."""

    @property
    def bars(self) -> Bars:
        return self.panel.bars

    @property
    def calendar(self) -> pd.DatetimeIndex:
        return self.panel.calendar


def union_calendar(bars: Bars) -> pd.DatetimeIndex:
    """Every time at which some symbol has a bar."""
    return _union([frame.index.to_numpy() for frame in bars.values()])


def _union(stamps: list[NDArray[np.datetime64]]) -> pd.DatetimeIndex:
    """Most symbols keep the calendar of the longest, and need no search."""
    union = max(stamps, key=len)
    if others := [own for own in stamps if own is not union and _run_within(union, own) is None]:
        union = np.sort(pd.unique(np.concatenate([union, *others])))
    return pd.DatetimeIndex(union, name="time", copy=False)


def _run_within(calendar: NDArray[np.datetime64], stamps: NDArray[np.datetime64]) -> slice | None:
    """Where in the calendar they are, if they follow each other there."""
    first = int(calendar.searchsorted(stamps[0])) if len(stamps) else 0
    run = slice(first, first + len(stamps))
    return run if np.array_equal(calendar[run], stamps) else None
