"""What one replay leaves behind."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Stance:
    """Where a strategy stands in one symbol after the last bar."""

    symbol: str
    size: float
    weight: float
    """The position's share of equity at the last close."""
    target: float | None
    """The share of equity that the strategy wants; None if it places its own orders."""


@dataclass(frozen=True)
class Backtest:
    equity: pd.DataFrame
    """A row a bar of the union calendar, from the first forecast on. The first holds the cash.

    `time equity cash`; `exposure` (net) and `gross_exposure`, as shares of equity; the yearly
    `cash_rate`; and, in money during that bar, `traded`, `costs` (commission and slippage),
    `financing` (paid less earned), `interest` (the part of that earned on idle cash) and
    `intrabar_gain` (what the trades that its own prices set off gained over trading at its close).
    """
    fills: pd.DataFrame
    """`symbol time size price fee slippage signal_time reason`.

    `size` is signed, `price` includes slippage, and `slippage` is what that cost in money.
    """
    trades: pd.DataFrame
    """Round trips: `symbol side entry_time exit_time size entry_price exit_price bars fees pnl
    net_return is_open`. `pnl` is after costs; open trades are marked to the last close."""
    orders: pd.DataFrame
    """What each order asked for when it was placed, and what became of it:
    `symbol time kind size target price status reason`.

    `time` is the signal bar's. An order has a signed `size` or a `target` weight. `status` is
    filled, cut, refused, expired, cancelled or pending; `reason` explains all but the first.
    """
    pending: pd.DataFrame
    """The orders that wait for the next bar, as they stand now. docs/signal.md has the columns."""
    stances: tuple[Stance, ...]
    notes: tuple[str, ...] = ()
    """Sentences for the user: ruin, symbols that ended early, bars that held stop and target."""
    read_raw_arrays: bool = False
    """Whether the strategy took a line's whole array, and so could have seen later bars."""
