"""Seeded bars with known properties."""

from itertools import accumulate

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
        index=times_from(start, count, freq),
    )


def times_from(start, count, freq="B"):
    """As `pd.date_range`, which makes business days one by one."""
    if freq == "B":
        days = pd.date_range(start, periods=2 * count + 2)
        return pd.DatetimeIndex(days.values[days.day_of_week < 5][:count], name="time")
    return pd.DatetimeIndex(pd.date_range(start, periods=count, freq=freq).values, name="time")


def ar1_returns(count, coefficient, *, volatility=0.01, seed=0):
    returns = volatility * np.random.default_rng([seed, 1]).standard_normal(count)
    return np.array(list(accumulate(returns.tolist(), lambda last, own: own + coefficient * last)))


def random_walk(count, *, seed=0, gap=0.003, **calendar):
    return bars_from_returns(ar1_returns(count, 0.0, seed=seed), gap=gap, seed=seed, **calendar)


def martingale(count, *, seed=0, trades=500, leaps=0.0):
    """Daily bars made of that many trades, where no price is expected to rise or fall.

    The volatility is 0.5% overnight and 1.2% by day. On top, `leaps` trades a day move by 2%.
    """
    rng = np.random.default_rng([seed, 3])
    deviation = np.full((count, trades), 0.012 / np.sqrt(trades - 1))
    deviation[rng.random(deviation.shape) < leaps / trades] = 0.02
    deviation[:, 0] = 0.005
    prices = 100 * np.cumprod(1 + rng.normal(0, deviation)).reshape(count, trades)
    columns = {"open": prices[:, 0], "high": prices.max(1), "low": prices.min(1)}
    times = times_from("2000-01-03", count)
    return pd.DataFrame(columns | {"close": prices[:, -1], "volume": 1e6}, times)


def with_faults(bars, *, seed=0, blank=0.0, open_is_close=0.0, stray_range=0.0, stray_open=0.0):
    """The bars with vendors' faults, each on that share of the rows. The closes stay true."""
    rng, bars = np.random.default_rng([seed, 4]), bars.copy()

    def rows(share):
        return rng.random(len(bars)) < share

    bars["open"] *= 1 + rows(stray_open) * rng.normal(0, 0.01, len(bars))
    bars["open"] = bars["open"].mask(rows(open_is_close), bars["close"])
    bars["high"] *= np.where(rows(stray_range), 1.1, 1)
    bars["low"] /= np.where(rows(stray_range), 1.1, 1)
    bars.loc[rows(blank), ["high", "low"]] = np.nan
    prices = bars[["open", "high", "low", "close"]]
    return bars.assign(high=prices.max(axis=1), low=prices.min(axis=1))


def mirrored(bars, *, seed=0):
    """Each bar, by the toss of a coin, turned upside down about the close before it.

    Every bar keeps its shape and its faults, but says nothing of the next one's direction.
    """
    prices = np.log(bars[["open", "high", "low", "close"]])
    moves = prices.sub(prices["close"].shift(fill_value=prices["open"].iloc[0]), axis=0)
    moves = moves.mul(np.random.default_rng([seed, 6]).choice([-1, 1], len(bars)), axis=0)
    prices = 100 * np.exp(moves.add(moves["close"].cumsum().shift(fill_value=0), axis=0))
    return bars.assign(**prices.assign(high=prices.max(axis=1), low=prices.min(axis=1)))
