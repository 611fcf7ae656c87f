"""Measures of volatility: each is a root mean square of one-bar log returns."""

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats, Rows

HALF_LIFE = 20
FLOOR = 1e-8
RIVAL_DECAY = 0.94
"""RiskMetrics' choice for daily bars."""
RIVAL_WARM_UP = 20
"""An average of fewer returns is so noisy that anything would beat it."""


def trailing_volatility(close: Floats, half_life: float = HALF_LIFE) -> Floats:
    """For each bar, the weighted root mean square of the log returns up to and including its own.

    It is `FLOOR` at the first bar and for as long as prices have never moved.
    """
    squares = pd.Series(np.diff(np.log(close), prepend=np.nan) ** 2, copy=False)
    volatility: Floats = np.fmax(np.sqrt(squares.ewm(halflife=half_life).mean().to_numpy()), FLOOR)
    return volatility


def rival_volatility(close: Floats) -> Floats:
    """What a forecast of volatility has to beat, at each bar. NaN until prices have moved for
    `RIVAL_WARM_UP` bars."""
    squares = np.diff(np.log(close), prepend=np.nan) ** 2
    squares[: np.argmax(squares > 0) or len(squares)] = np.nan
    mean = pd.Series(squares).ewm(alpha=1 - RIVAL_DECAY, min_periods=RIVAL_WARM_UP).mean()
    volatility: Floats = np.maximum(np.sqrt(mean.to_numpy()), FLOOR)
    return volatility


def coming_volatility(close: Floats, origins: Rows, horizon: int) -> Floats:
    """That of the `horizon` bars after each origin. NaN where they run past the last close."""
    squares = np.r_[np.diff(np.log(close)) ** 2, np.full(horizon, np.nan)]
    volatility: Floats = np.sqrt(np.convolve(squares, np.ones(horizon), "valid")[origins] / horizon)
    return volatility
