"""The one array behind a panel, and how processes and users' code share it without copies."""

import ctypes
import mmap
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any
from weakref import finalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Floats
from foretest.core.errors import RunError

MOST_IN_MEMORY = 2**25
"""Values, of 8 bytes each. A larger block waits in a temporary file."""
FEWEST_TO_TIDY = 2**22
HASHED_TOGETHER = 2**16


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
    def of_rows(cls, rows: Iterable[Floats], count: int, length: int) -> "Block":
        """They are taken one at a time, so a generator need not hold them all."""
        if count * length > MOST_IN_MEMORY:
            file = _temporary_file(rows)
            return cls(_mapped(file, count, mmap.ACCESS_READ), file)
        values = np.empty((count, length))
        for place, row in zip(values, rows, strict=True):
            place[:] = row
        return cls(values)

    @classmethod
    def mapped(cls, path: Path, rows: int) -> "Block":
        """From a file that `save` wrote. All processes share its memory."""
        file = path.open("rb")
        return cls(_mapped(file, rows, mmap.ACCESS_READ), file)

    def save(self, file: IO[bytes]) -> None:
        for row in self.values:
            _write(row, file)
            self.put_away()

    def put_away(self) -> None:
        """Free the memory of what has been read from a file. It comes back when it is next read."""
        memory: Any = self.values.base
        if hasattr(memory, "madvise") and not self.values.flags.writeable:
            memory.madvise(mmap.MADV_DONTNEED)

    def free_memory(self) -> None:
        """After a stage. Allocators keep what its thousands of small arrays held, where the next
        stage's large ones cannot use it."""
        if self.values.size < FEWEST_TO_TIDY:
            return
        self.put_away()
        if arrow := sys.modules.get("pyarrow"):
            arrow.default_memory_pool().release_unused()
        with suppress(AttributeError, OSError, TypeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(0)

    def private_copy(self) -> "Block":
        """The system copies a page only when it is written to, so this costs next to nothing."""
        if self._file is None:
            self._file = _temporary_file(self.values)
            finalize(self, self._file.close)
        return Block(_mapped(self._file, len(self.values), mmap.ACCESS_COPY))

    @cached_property
    def summed_hashes(self) -> NDArray[np.uint64]:
        """Of the bars before each place. Any slice's hash is then a difference of two."""
        hashes = np.zeros(self.values.shape[1] + 1, np.uint64)
        for start in range(0, self.values.shape[1], HASHED_TOGETHER):
            some = slice(start, start + HASHED_TOGETHER)
            for row in self.values.view(np.uint64)[:, some]:
                hashes[1:][some] = pd.util.hash_array(hashes[1:][some] ^ row, categorize=False)
            self.put_away()
        return hashes.cumsum(out=hashes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self.values,)


def _temporary_file(rows: Iterable[Floats]) -> IO[bytes]:
    with writing_bars():
        file = TemporaryFile()  # noqa: SIM115
    try:
        for row in rows:
            _write(row, file)
    except BaseException:
        file.raw.close()  # and not the buffer, which would try to write again
        raise
    return file


def _write(row: Floats, file: IO[bytes]) -> None:
    with writing_bars():
        file.write(np.ascontiguousarray(row, np.float64).data)
        file.flush()


@contextmanager
def writing_bars() -> Iterator[None]:
    """To a temporary file, whose folder may be full or gone."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Could not write the bars to {gettempdir()}: {error.strerror}. Free some space "
            "there, or set TMPDIR to another folder."
        ) from None


def _mapped(file: IO[bytes], rows: int, access: int) -> Floats:
    memory = mmap.mmap(file.fileno(), 0, access=access)
    return np.ndarray((rows, len(memory) // 8 // rows), np.float64, memory)
