"""Checked market data, as every later stage receives it."""

import hashlib
import mmap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any, NamedTuple
from weakref import finalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Floats, Rows
from foretest.core.errors import Note, RunError, suggest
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


class Block:
    """All the numbers of a panel in one array: a row for the times, and then one a column.

    The symbols' bars lie end to end, so each is a slice, whatever its calendar. A worker gets
    the block once, and jobs only say which slices they need.
    """

    def __init__(self, values: Floats, file: IO[bytes] | None = None) -> None:
        self.values = values
        self._file = file
        if file:
            finalize(self, file.close)

    @classmethod
    def mapped(cls, path: Path, rows: int) -> "Block":
        """From a file that `save` wrote. All processes share its memory."""
        file = path.open("rb")
        return cls(_mapped(file, rows, mmap.ACCESS_READ), file)

    def save(self, file: IO[bytes]) -> None:
        try:
            file.write(self.values.data)
            file.flush()
        except OSError as error:
            raise RunError(
                f"Could not write the bars to {gettempdir()}: {error.strerror}. Free some space "
                "there, or set TMPDIR to another folder."
            ) from None

    def private_copy(self) -> "Block":
        """The system copies a page only when it is written to, so this costs next to nothing."""
        if self._file is None:
            finalize(self, (file := TemporaryFile()).close)  # noqa: SIM115
            self.save(file)
            self._file = file
        return Block(_mapped(self._file, len(self.values), mmap.ACCESS_COPY))

    @cached_property
    def summed_hashes(self) -> NDArray[np.uint64]:
        """Of the bars before each place. Any slice's hash is then a difference of two."""
        hashes = np.zeros(self.values.shape[1] + 1, np.uint64)
        for row in self.values.view(np.uint64):
            hashes[1:] = pd.util.hash_array(hashes[1:] ^ row, categorize=False)
        return hashes.cumsum()

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self.values,)


def _mapped(file: IO[bytes], rows: int, access: int) -> Floats:
    memory = mmap.mmap(file.fileno(), 0, access=access)
    return np.ndarray((rows, len(memory) // 8 // rows), np.float64, memory)


class _Place(NamedTuple):
    """Where a symbol's bars are in the block."""

    start: int
    stop: int
    end: int
    """Of all its bars there, those that this panel leaves out included."""
    columns: tuple[str, ...]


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
        names = dict.fromkeys(name for frame in bars.values() for name in frame)
        columns = tuple(name for name in names if name not in FACTS)
        facts = tuple(fact for fact in FACTS if fact in names)
        values = np.empty((1 + len(names), sum(map(len, bars.values()))))
        places, start = {}, 0
        for symbol, frame in bars.items():
            times, *rows = values[:, start : (stop := start + len(frame))]
            times.view("datetime64[us]")[:] = frame.index.to_numpy()
            for row, name in zip(rows, (*columns, *facts), strict=True):
                row[:] = frame.get(name, name.default if isinstance(name, Fact) else np.nan)
            own = tuple(name for name in frame if name not in FACTS)
            places[symbol], start = _Place(start, stop, stop, own), stop
        return cls(Block(values), columns, facts, places)

    @property
    def symbols(self) -> list[str]:
        return list(self._places)

    @cached_property
    def bars(self) -> Bars:
        return {symbol: self._frame(symbol) for symbol in self._places}

    @cached_property
    def calendar(self) -> pd.DatetimeIndex:
        """Every time at which some symbol has a bar."""
        return _union([self.times(symbol) for symbol in self._places])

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
            own = self.fact(symbol, name) if isinstance(name, Fact) else self.values(symbol, name)
            row[self.calendar_rows(symbol)] = own
        return table.T

    def size(self, symbol: str | None = None) -> int:
        """How many bars a symbol has, or all of them together."""
        places = self._places.values() if symbol is None else [self._places[symbol]]
        return sum(place.stop - place.start for place in places)

    def times(self, symbol: str) -> pd.DatetimeIndex:
        times = self._row(symbol, 0).view("datetime64[us]")
        return pd.DatetimeIndex(times, name="time", copy=False)

    def values(self, symbol: str, column: str) -> Floats:
        return self._row(symbol, 1 + self.columns.index(column))

    def fact(self, symbol: str, fact: Fact) -> Floats:
        if fact not in self.facts:
            return np.broadcast_to(fact.default, self.size(symbol))
        return self._row(symbol, 1 + len(self.columns) + self.facts.index(fact))

    def moments(self, symbol: str, fact: Fact) -> Floats:
        """When each bar opens, or closes, in microseconds since 1970. NaN where that is unknown."""
        return np.asarray(self.times(symbol).asi8 + np.rint(self.fact(symbol, fact) * 1e6))

    @cached_property
    def last_closes(self) -> Floats:
        """For each of `calendar`, the moment of the latest close that it can show."""
        latest = np.full(len(self.calendar), np.nan)
        for symbol in self._places:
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

    def calendar_rows(self, symbol: str) -> Rows:
        """For each of its bars, the row in `calendar`."""
        return self._calendar_rows[symbol]

    def with_columns(self, names: Sequence[str], tables: Iterable[Floats]) -> "Panel":
        """A new panel with further columns, each laid out as `table` gives it. They are taken one
        at a time, so a generator need not hold them all."""
        kept, count = 1 + len(self.columns), len(names)
        values = np.empty((len(self.block.values) + count, self.size()))
        places, start = {}, 0
        for symbol, place in self._places.items():
            old = self.block.values[:, place.start : place.stop]
            new = values[:, start : (stop := start + old.shape[1])]
            new[:kept], new[kept + count :] = old[:kept], old[kept:]
            places[symbol], start = _Place(start, stop, stop, (*place.columns, *names)), stop
        for row, table in zip(values[kept : kept + count], tables, strict=True):
            for column, (symbol, place) in enumerate(places.items()):
                row[place.start : place.stop] = table[self.calendar_rows(symbol), column]
        return Panel(Block(values), (*self.columns, *names), self.facts, places)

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
        return self.head(
            {symbol: self.times(symbol).searchsorted(time, "right") for symbol in self._places}
        )

    def since(self, time: pd.Timestamp) -> "Panel":
        return self.part({s: slice(self.times(s).searchsorted(time), None) for s in self._places})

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
        return hashlib.sha256(repr((self.columns, parts)).encode()).hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        return Panel, (self.block, self.columns, self.facts, self._places)

    @cached_property
    def _calendar_rows(self) -> dict[str, Rows]:
        calendar = self.calendar.asi8
        return {symbol: calendar.searchsorted(self.times(symbol).asi8) for symbol in self._places}

    def _row(self, symbol: str, row: int) -> Floats:
        place = self._places[symbol]
        values: Floats = self.block.values[row, place.start : place.stop]
        return values

    def _frame(self, symbol: str) -> pd.DataFrame:
        place = self._places[symbol]
        values = self.block.values[1 : 1 + len(self.columns), place.start : place.stop].T
        header = _index_of(self.columns).view()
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
    delisting_return: float = 0.0
    is_utc: bool = False
    """Whether the bars are intraday and of a known zone, and so are stamped in UTC."""
    outsiders: frozenset[str] = frozenset()
    """The symbols that are known to be outside the universe when the data ends."""
    currencies: Mapping[str, str] = field(default_factory=dict)
    """By symbol, as Yahoo names them. A run's config keeps them."""
    futures: frozenset[str] = frozenset()
    """The symbols that trade as futures. They expire, and so earn no `delisting_return`."""
    sessions: Mapping[str, str] = field(default_factory=dict)
    """By symbol, where the config or Yahoo gave one."""

    @property
    def bars(self) -> Bars:
        return self.panel.bars

    @property
    def calendar(self) -> pd.DatetimeIndex:
        return self.panel.calendar


def union_calendar(bars: Bars) -> pd.DatetimeIndex:
    """Every time at which some symbol has a bar."""
    return _union([frame.index for frame in bars.values()])


def _union(times: list[pd.DatetimeIndex]) -> pd.DatetimeIndex:
    if len(times) == 1:
        return times[0]
    return pd.DatetimeIndex(np.sort(pd.unique(np.concatenate(times))), name="time")


_index_of = cache(pd.Index)  # making an index of text takes longer than all the rest of a frame
