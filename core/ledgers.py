"""The tables of many backtests: kept apart, and stacked into one only when it is asked for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from foretest.core.arrays import Rows, as_slice
from foretest.core.backtest import Ledger, Table, Text, length, table_of
from foretest.core.labels import Pair

Ledgers = Mapping[Pair, Ledger]

LEDGER_TABLES = ("equity", "fills", "trades", "orders")
"""Those that a run keeps."""


def stack(ledgers: Ledgers, name: str) -> Table:
    """One table of each, after the columns `forecaster strategy`."""
    tables = [ledger[name] for ledger in ledgers.values()]
    sizes = list(map(length, tables))
    keys = {
        key: _repeated([pair[place] for pair in ledgers], sizes)
        for place, key in enumerate(Pair._fields)
    }
    return keys | {column: _joined([each[column] for each in tables]) for column in tables[0]}


def _repeated(labels: Sequence[str], counts: Sequence[int]) -> Text:
    codes: dict[str, int] = {}
    own = [codes.setdefault(label, len(codes)) for label in labels]
    return Text(np.array(own, np.int32).repeat(counts), list(codes))


def _joined(columns: Sequence[Any]) -> Any:
    if not isinstance(columns[0], Text):
        return np.concatenate(columns)
    if all(each.labels is columns[0].labels for each in columns):
        return Text(np.concatenate([each.codes for each in columns]), columns[0].labels)
    codes: dict[str, int] = {}
    recoded = [
        np.array([*(codes.setdefault(label, len(codes)) for label in labels), -1], np.int32)[own]
        for own, labels in columns
    ]
    return Text(np.concatenate(recoded), list(codes))


def ledgers_of(**frames: pd.DataFrame) -> dict[Pair, Ledger]:
    """From stacked tables. There is one for each backtest in `equity`, in its order."""
    split = {name: _Split(frame) for name, frame in frames.items()}
    return {
        pair: {name: each.table(pair) for name, each in split.items()}
        for pair in split["equity"].pairs
    }


class _Split:
    def __init__(self, frame: pd.DataFrame) -> None:
        keys = list(Pair._fields)
        self._columns = table_of(frame.drop(columns=keys))
        self._rows: dict[Any, Rows] = frame.groupby(keys, observed=True).indices
        self.pairs = [Pair(*key) for key in sorted(self._rows, key=lambda key: self._rows[key][0])]

    def table(self, pair: Pair) -> Table:
        rows = as_slice(self._rows.get(pair, np.empty(0, np.intp)))
        return {
            name: Text(each.codes[rows], each.labels) if isinstance(each, Text) else each[rows]
            for name, each in self._columns.items()
        }
