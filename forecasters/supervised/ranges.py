"""Inputs that tell how far prices have moved of late, from each bar's range where that is real."""

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats
from foretest.core.market.facts import Flaw
from foretest.core.volatility import FLOOR, trailing_volatility

SPANS = (1, 5, 22, 66)
"""Of daily bars: Corsi's (2009) day, week and month, and a quarter."""
LONG_HALF_LIFE = 250
WARM_UP = 22
CALM = 0.02
"""Added to each ratio of variances, since a bar that did not move has no logarithm."""
PARKINSON = 4 * np.log(2)
"""The mean squared range of a random walk, over its variance."""
UNREAL_RANGE = int(
    Flaw.NO_TRADE
    | Flaw.NO_RANGE
    | Flaw.BLANK_HIGH
    | Flaw.BLANK_LOW
    | Flaw.STRAY_HIGH
    | Flaw.STRAY_LOW
    | Flaw.LATE_RANGE
)


def bar_variances(bars: pd.DataFrame, flaws: Floats) -> Floats:
    """Parkinson's (1980) estimate, from a range that takes in the last close, and so any gap.

    A bar without a real range has only its squared return. The first bar is NaN.
    """
    high, low, close = (np.log(bars[name].to_numpy()) for name in ("high", "low", "close"))
    before = np.r_[np.nan, close[:-1]]
    is_real = (high > low) & (flaws.astype(int) & UNREAL_RANGE == 0)
    reach = np.maximum(high, before) - np.minimum(low, before)
    return np.asarray(np.where(is_real, reach**2 / PARKINSON, (close - before) ** 2))


def range_inputs(bars: pd.DataFrame, flaws: Floats) -> dict[str, Floats]:
    """Each is in units of the trailing volatility, so that symbols and years can be compared."""
    close = bars["close"].to_numpy()
    returns, scale = pd.Series(np.log(close)).diff(), trailing_volatility(close)
    variances = pd.Series(bar_variances(bars, flaws))
    means = {f"range_{span}": variances.rolling(span, min_periods=1).mean() for span in SPANS}
    means["range_long"] = variances.ewm(halflife=LONG_HALF_LIFE).mean()
    # A range counts a gap for less than it was, and some symbols gap every quarter.
    means["square_long"] = (returns**2).ewm(halflife=LONG_HALF_LIFE).mean()
    inputs = {name: np.log(mean.to_numpy() / scale**2 + CALM) for name, mean in means.items()}
    # Shares get wilder after a fall than after a rise.
    inputs["recent_return"] = returns.ewm(span=5).mean().to_numpy() / scale
    return {name: np.where(scale > FLOOR, values, np.nan) for name, values in inputs.items()}
