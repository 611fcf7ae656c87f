"""The one measure of recent volatility, used by models, intervals and position sizing."""

import numpy as np
import pandas as pd

from foretest.core.forecast import Floats

HALF_LIFE = 20
FLOOR = 1e-8


def trailing_volatility(close: Floats, half_life: float = HALF_LIFE) -> Floats:
    """For each bar, the weighted root mean square of the log returns up to and including its own.

    It is `FLOOR` at the first bar and for as long as prices have never moved.
    """
    returns = pd.Series(np.log(close)).diff()
    variance = (returns**2).ewm(halflife=half_life).mean().fillna(0.0).to_numpy()
    volatility: Floats = np.maximum(np.sqrt(variance), FLOOR)
    return volatility
