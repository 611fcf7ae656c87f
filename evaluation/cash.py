"""Returns in excess of cash, from one backtest's equity table. Interest takes no skill."""

import numpy as np
import pandas as pd

from foretest.core.forecast import Floats
from foretest.evaluation.trading import ROUNDING, bar_returns, per_equity

INTEREST_YEAR = np.timedelta64(365, "D")


def cash_returns(equity: pd.DataFrame) -> Floats:
    """For each bar after the first, what the account would have returned in cash.

    That is the interest on its idle part, plus `cash_rate` on the part that long positions tied
    up. In one run both rates are the same. Keeping them apart lets a comparison hold all its
    backtests to one `cash_rate`, whatever their idle cash earned.
    """
    value, interest, rate, net, gross = (
        equity[name].to_numpy(dtype=float)
        for name in ("equity", "interest", "cash_rate", "exposure", "gross_exposure")
    )
    years = np.diff(equity["time"].to_numpy()) / INTEREST_YEAR
    invested = value * np.minimum((gross + net) / 2, 1)
    return per_equity(interest[1:] + invested[:-1] * rate[1:] * years, value)


def returns_over_cash(equity: pd.DataFrame) -> Floats:
    """For each bar after the first, its return less that of cash. An idle bar's is exactly 0."""
    excess = bar_returns(equity["equity"].to_numpy(dtype=float)) - cash_returns(equity)
    return np.where(np.abs(excess) < ROUNDING, 0.0, excess)


def equity_over_cash(equity: pd.DataFrame) -> Floats:
    """At each close, what one unit has grown to at `returns_over_cash`."""
    return np.concatenate([[1.0], np.cumprod(1 + returns_over_cash(equity))])
