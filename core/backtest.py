"""What one replay leaves behind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Columns


class Text(NamedTuple):
    """A column of text: for each row, which of a few labels it has."""

    codes: NDArray[np.integer[Any]]
    labels: Sequence[str]

    def decoded(self) -> pd.api.extensions.ExtensionArray:
        return pd.array(list(self.labels), dtype="str").take(self.codes, allow_fill=True)


Table = Mapping[str, Any]
"""An array or a `Text` for each column. A sweep has thousands, and a DataFrame costs more to make
than a replay does. A column of whole numbers that may be empty has -1 there."""
Ledger = Mapping[str, Table]
"""The tables of one backtest, by name."""


def length(table: Table) -> int:
    column = next(iter(table.values()), ())
    return len(column.codes if isinstance(column, Text) else column)


def are_equal(first: Table, second: Table) -> bool:
    return first is second or (
        length(first) == length(second) and frame_of(first).equals(frame_of(second))
    )


def frame_of(table: Table) -> pd.DataFrame:
    return pd.DataFrame(
        {name: each.decoded() if isinstance(each, Text) else each for name, each in table.items()}
    )


def pending_frame(table: Table) -> pd.DataFrame:
    links = {name: np.array(table[name], np.int64) for name in ("oco", "parent")}
    return frame_of(table).assign(
        **{name: pd.arrays.IntegerArray(ids, ids < 0) for name, ids in links.items()}
    )


def table_of(frame: pd.DataFrame) -> Table:
    return {str(name): _plain(values) for name, values in frame.items()}


def _plain(values: pd.Series) -> NDArray[Any] | Text:
    if isinstance(values.dtype, pd.Int64Dtype):
        return values.to_numpy(np.int64, na_value=-1)  # type: ignore[no-any-return]
    if values.dtype.kind != "O":
        return values.to_numpy()  # type: ignore[no-any-return]
    codes, labels = values.factorize()
    return Text(codes.astype(np.min_scalar_type(-1 - len(labels))), tuple(labels))


class EquityColumns(Columns):
    """A row a bar of the union calendar, from the first forecast on. The first holds the cash."""

    time: pd.Timestamp
    equity: float
    cash: float
    exposure: float  # long less short value, as a share of equity
    gross_exposure: float
    long_futures: float  # the part of those that is long futures, which tie up no cash
    margin: float  # what the positions take up, as a share of equity
    traded: float  # in money, during that bar
    costs: float  # commission and slippage
    financing: float  # paid less earned, funding included
    interest: float  # the part of that earned on idle cash
    cash_rate: float  # yearly
    intrabar_gain: float  # of the trades that its own prices set off, over trading at its close
    currency_gain: float  # what foreign shares gained by the move of their exchange rate


class FillColumns(Columns):
    symbol: str
    time: pd.Timestamp
    size: float  # negative for a sale
    price: float  # after slippage
    fee: float
    slippage: float  # in money
    signal_time: pd.Timestamp
    reason: str
    point_value: float  # what one unit then gained, in the account's currency, for each point


class TradeColumns(Columns):
    """Round trips, from flat to flat. An open one is valued at the last close."""

    symbol: str
    side: str
    entry_time: pd.Timestamp
    exit_time: pd.Timestamp
    size: float  # the sum of its entries
    entry_price: float
    exit_price: float
    bars: int
    fees: float
    pnl: float  # after costs
    net_return: float
    is_open: bool
    peak_size: float  # the most that it held at once


class OrderColumns(Columns):
    """What each order asked for when it was placed, and what became of it."""

    symbol: str
    time: pd.Timestamp  # of the signal bar
    kind: str
    size: float
    target: float  # a weight, in the place of a size
    price: float
    status: str
    reason: str  # for every status but filled


class PendingColumns(Columns):
    """The orders that wait for the next bar, as they stand now. docs/signal.md explains each.

    They can be sent to a broker: sizes and prices are as quoted on the symbol's last bar.
    """

    symbol: str
    time: pd.Timestamp
    kind: str
    size: float
    target: float
    price: float
    limit_price: float
    trail_amount: float
    trail_percent: float
    valid_until: pd.Timestamp
    reduce_only: bool
    id: int
    oco: int | None
    parent: int | None


@dataclass(frozen=True)
class FinalPosition:
    """In one symbol, after the last bar."""

    symbol: str
    size: float
    """In quoted shares."""
    weight: float
    """Its share of equity at the last close."""
    target: float | None
    """The share of equity that the strategy wants; None if it places its own orders."""


@dataclass(frozen=True, eq=False)
class Backtest:
    tables: Ledger
    """`equity`, `fills`, `trades`, `orders` and `pending`. Each is also offered as a DataFrame."""
    positions: tuple[FinalPosition, ...]
    notes: tuple[str, ...] = ()
    """Sentences for the user: ruin, delistings, bars that held stop and target."""
    read_raw_arrays: bool = False
    """Whether the strategy took a line's whole array, and so could have seen later bars."""

    @cached_property
    def equity(self) -> pd.DataFrame:
        return frame_of(self.tables["equity"])

    @cached_property
    def fills(self) -> pd.DataFrame:
        return frame_of(self.tables["fills"])

    @cached_property
    def trades(self) -> pd.DataFrame:
        return frame_of(self.tables["trades"])

    @cached_property
    def orders(self) -> pd.DataFrame:
        return frame_of(self.tables["orders"])

    @cached_property
    def pending(self) -> pd.DataFrame:
        return pending_frame(self.tables["pending"])
