"""Seeded bars with known properties."""

import numpy as np
import pandas as pd


def bars_from_returns(returns, *, start="2000-01-03", freq="B", gap=0.0, seed=0):
    """Bars whose closes have these log returns. Each open is the last close, moved by `gap`."""
    rng = np.random.default_rng(seed)
    count = len(returns)
    close = 100 * np.exp(np.cumsum(returns))
    open_ = np.r_[100, close[:-1]] * np.exp(gap * rng.standard_normal(count))
    reach = np.exp(0.003 * np.abs(rng.standard_normal((2, count))))
    return pd.DataFrame(
        {
            "open": open_,
            "high": np.maximum(open_, close) * reach[0],
            "low": np.minimum(open_, close) / reach[1],
            "close": close,
            "volume": rng.integers(100_000, 1_000_000, count).astype(float),
        },
        index=pd.DatetimeIndex(pd.date_range(start, periods=count, freq=freq).values, name="time"),
    )


def ar1_returns(count, coefficient, *, volatility=0.01, seed=0):
    returns = volatility * np.random.default_rng([seed, 1]).standard_normal(count)
    for bar in range(1, count):
        returns[bar] += coefficient * returns[bar - 1]
    return returns


def random_walk(count, *, seed=0, gap=0.003, **calendar):
    return bars_from_returns(ar1_returns(count, 0.0, seed=seed), gap=gap, seed=seed, **calendar)
