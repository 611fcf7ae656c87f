"""Keeps a long sweep's tables in a temporary file, so that memory does not grow with its variants.

The file has no name, and goes with the last table that is in it.
"""

import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import numpy as np

from foretest.core.backtest import Backtest, Table

IN_MEMORY_BYTES = 350_000_000
SMALLEST_BYTES = 1000
"""A column that is any smaller takes less room than its address."""


class _Place(NamedTuple):
    start: int
    size: int
    dtype: np.dtype[Any]


class Shelf:
    def __init__(self) -> None:
        self._room = IN_MEMORY_BYTES
        self._latest: dict[str, Table] = {}
        self._lock = threading.Lock()
        self._kept = weakref.WeakKeyDictionary[Backtest, Backtest]()

    def keep(self, backtest: Backtest) -> Backtest:
        """One with the same tables. Variants that shared a backtest still do."""
        if backtest not in self._kept:
            tables = {name: self._shelved(name, table) for name, table in backtest.tables.items()}
            self._kept[backtest] = replace(backtest, tables=tables)
        return self._kept[backtest]

    def read(self, place: _Place) -> np.ndarray:
        size = place.size * place.dtype.itemsize
        return np.frombuffer(self._bytes_at(place.start, size), place.dtype).copy()

    def _bytes_at(self, start: int, size: int) -> bytes:
        if hasattr(os, "pread"):  # forked processes share a file's position, but no lock
            return os.pread(self._file.fileno(), size, start)
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def _shelved(self, title: str, table: Table) -> Table:
        """A column that the variants share, such as the times, stays where it is."""
        before, self._latest[title] = self._latest.get(title, {}), table
        large = {
            name: each
            for name, each in table.items()
            if _is_large(each) and each is not before.get(name)
        }
        self._room -= sum(each.nbytes for each in large.values())
        if large and self._room < 0:
            with suppress(OSError):  # on a full disk, memory has to do
                return _ShelvedTable(self, {**table, **self._write(large)})
        return dict(table)

    def _write(self, columns: Mapping[str, np.ndarray]) -> dict[str, _Place]:
        places = {}
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            for name, values in columns.items():
                if self._file.write(values.view(np.uint8).data) != values.nbytes:
                    raise OSError
                places[name] = _Place(start, len(values), values.dtype)
                start += values.nbytes
        return places

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


def _is_large(column: Any) -> bool:
    """A constant column is one value, repeated by its strides."""
    is_array = isinstance(column, np.ndarray) and column.flags.c_contiguous
    return is_array and SMALLEST_BYTES <= column.nbytes < 2**30  # which is read in one go


class _ShelvedTable(Mapping[str, Any]):
    def __init__(self, shelf: Shelf, columns: dict[str, Any]) -> None:
        self._shelf, self._columns = shelf, columns

    def __getitem__(self, name: str) -> Any:
        column = self._columns[name]
        return self._shelf.read(column) if isinstance(column, _Place) else column

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
