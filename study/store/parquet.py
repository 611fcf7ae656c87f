"""The backtests' tables as Parquet files. A sweep's are never in memory as one table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from foretest.core.backtest import Ledger, Table, Text, length
from foretest.core.labels import Pair
from foretest.core.ledgers import Ledgers, stack

ROWS_A_GROUP = 2**16


def write_stacked(ledgers: Ledgers, name: str, path: Path) -> None:
    # Every value of the longest table is there, and saying so saves a third of the time.
    groups = (_as_arrow(stack(some, name), name != "equity") for some in _in_groups(ledgers, name))
    first = next(groups)
    with pq.ParquetWriter(
        path,
        first.schema,
        # Looking for repeated numbers, and for their extremes, would take most of the time.
        use_dictionary=[each.name for each in first.schema if pa.types.is_dictionary(each.type)],
        write_statistics=False,
        write_batch_size=ROWS_A_GROUP,
        store_schema=False,  # so that text is read back as text, and not as categories
    ) as writer:
        writer.write_table(first)
        for group in groups:
            writer.write_table(group)


def _in_groups(ledgers: Ledgers, name: str) -> Iterator[Ledgers]:
    group: dict[Pair, Ledger] = {}
    rows = 0
    for pair, ledger in ledgers.items():
        if rows >= ROWS_A_GROUP:
            yield group
            group, rows = {}, 0
        group[pair] = ledger
        rows += length(ledger[name])
    yield group


def _as_arrow(table: Table, may_have_gaps: bool) -> pa.Table:
    arrays = {name: _array(column, may_have_gaps) for name, column in table.items()}
    fields = [pa.field(name, each.type, may_have_gaps) for name, each in arrays.items()]
    return pa.table(arrays, pa.schema(fields))


def _array(column: Any, may_have_gaps: bool) -> pa.Array:
    """What is NaN or NaT becomes null, as other readers expect."""
    if not isinstance(column, Text):
        return pa.array(column, from_pandas=may_have_gaps and bool(np.isnan(column).any()))
    is_gap = column.codes < 0
    codes = pa.array(
        column.codes.astype("int32", copy=False), mask=is_gap if is_gap.any() else None
    )
    return pa.DictionaryArray.from_arrays(codes, pa.array(column.labels, pa.string()), safe=False)


def read_stacked(path: Path) -> pd.DataFrame:
    """With text as categories, which spares a string for each row."""
    texts = [
        each.name
        for each in pq.read_schema(path)
        if pa.types.is_string(each.type) or pa.types.is_large_string(each.type)
    ]
    with pq.ParquetFile(path, read_dictionary=texts) as file:
        # A column at a time, or the whole table would be in memory twice.
        columns = {name: file.read([name])[name].to_pandas() for name in file.schema_arrow.names}
    return pd.DataFrame(columns, copy=False)
