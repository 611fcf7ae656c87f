"""The arrays and tables that every stage works on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, get_type_hints

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.internals import create_dataframe_from_blocks

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Rows = NDArray[np.intp]
"""Row numbers."""
Microseconds = NDArray[np.int64]
"""Times since 1970, or gaps between times. A float64 column holds them exactly."""

BATCH_CELLS = 2**15

_DTYPES = {str: "str", pd.Timestamp: "datetime64[us]", int | None: "Int64"}


def as_slice(rows: Rows) -> Rows | slice:
    """Ascending rows as a slice where they are consecutive, so that indexing copies nothing."""
    consecutive = len(rows) and rows[-1] - rows[0] == len(rows) - 1
    return slice(rows[0], rows[-1] + 1) if consecutive else rows


def values_after(values: Floats, origins: Rows, horizon: int) -> Floats:
    """A row an origin and a column a step; NaN beyond the last value."""
    rows = origins[:, None] + np.arange(1, horizon + 1)
    return np.where(rows < len(values), values.take(rows, mode="clip"), np.nan)


def frame_of(columns: Mapping[str, NDArray[Any]], index: pd.Index) -> pd.DataFrame:
    """It shares their memory. A wide market has thousands, and the constructor is slow."""
    blocks = [(each[None], np.array([place])) for place, each in enumerate(columns.values())]
    return create_dataframe_from_blocks(blocks, index, header_of(tuple(columns)))


def header_of(names: tuple[str, ...]) -> pd.Index:
    return _index_of(names).view()


_index_of = cache(pd.Index)  # making an index of text takes longer than all the rest of a frame


def batches(rows: int, width: int) -> Iterator[slice]:
    """Of a table's rows, so few at a time that they stay in the processor's cache. At least one."""
    size = max(BATCH_CELLS // max(width, 1), 1)
    return (slice(start, start + size) for start in range(0, max(rows, 1), size))


def by_rows(compute: Callable[..., NDArray[Any]], *tables: NDArray[Any]) -> NDArray[Any]:
    """For what treats each row alone. Its scratch arrays are then the size of a batch."""
    parts = (compute(*(each[rows] for each in tables)) for rows in batches(*tables[0].shape))
    return np.concatenate(list(parts))


def stretches(table: pd.DataFrame, *keys: str) -> Iterator[tuple[tuple[Any, ...], slice]]:
    """Of consecutive rows that agree in these columns: those values, and the rows."""
    is_first = np.zeros(len(table), bool)
    is_first[:1] = True
    for key in keys:
        is_first[1:] |= np.asarray(table[key].array[1:] != table[key].array[:-1])
    starts = np.flatnonzero(is_first).tolist()
    columns = [table[key].array for key in keys]
    for start, stop in pairwise([*starts, len(table)]):
        yield tuple(column[start] for column in columns), slice(start, stop)


class Columns:
    """Declares a table: a subclass annotates each column with the type of one value."""

    @classmethod
    @cache
    def dtypes(cls) -> dict[str, Any]:
        return {name: _DTYPES.get(kind, kind) for name, kind in get_type_hints(cls).items()}

    @classmethod
    def names(cls) -> list[str]:
        return list(cls.dtypes())

    @classmethod
    def of_rows(cls, rows: Iterable[Sequence[Any]]) -> pd.DataFrame:
        dtypes = cls.dtypes()
        columns = list(zip(*rows, strict=True)) or [()] * len(dtypes)
        typed = zip(dtypes, columns, strict=True)
        return cls.of(**{name: pd.array(list(each), dtypes[name]) for name, each in typed})

    @classmethod
    def of(cls, **columns: Any) -> pd.DataFrame:
        """From columns that have their types already."""
        assert columns.keys() == cls.dtypes().keys()
        return pd.DataFrame({name: columns[name] for name in cls.dtypes()}, copy=False)
