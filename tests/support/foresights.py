"""Martingales whose data shows the future, each in another way."""

from itertools import pairwise

import numpy as np
import pandas as pd
from markets import market, wide

PRICES = ["open", "high", "low", "close"]


def around_the_clock(east=3, west=7, bars=400, seed=0, early=8, freq="B"):
    """Symbols that move together and never pause. The eastern ones' bars begin and end `early`
    hours before the western ones' of the same stamp."""
    rng, hour = np.random.default_rng(seed), 0.012 / 24**0.5
    moves = 0.9 * rng.normal(size=(24 * bars + early, 1))
    moves = hour * (moves + 0.19**0.5 * rng.normal(size=(len(moves), east + west)))
    prices = 100 * np.exp((moves - hour**2 / 2).cumsum(axis=0))
    times = pd.date_range("2015-01-05", periods=bars, freq=freq, name="time")

    def bars_of(path):
        days = path[: 24 * bars].reshape(bars, 24)
        columns = days[:, 0], days.max(axis=1), days.min(axis=1), days[:, -1]
        return pd.DataFrame(dict(zip(PRICES, columns, strict=True)), times)

    return {
        **{f"E{n}": bars_of(prices[:, n]) for n in range(east)},
        **{f"W{n}": bars_of(prices[early:, east + n]) for n in range(west)},
    }


def with_a_target(bars):
    """A column that holds the next bar's return."""
    return {s: b.assign(target=b["close"].pct_change().shift(-1)) for s, b in bars.items()}


def survivors(bars, share=0.6):
    """The symbols that went on to gain most."""
    gains = pd.Series({s: b["close"].iloc[-1] / b["close"].iloc[0] for s, b in bars.items()})
    return sorted(gains.nlargest(round(share * len(bars))).index)


def split_adjusted(bars):
    """Each ends near one price, as if it was split whenever it rose, and nothing says so."""
    return {
        symbol: each.assign(**(each[PRICES] * 50 / each["close"].iloc[-1]))
        for symbol, each in bars.items()
    }


def at_any_prices(symbols, bars, planted=0.0, seed=0):
    """A `market` whose first prices differ, and foretell nothing."""
    levels = np.exp(np.random.default_rng([seed, 1]).normal(0, 0.7, symbols))
    each = zip(market(symbols, bars, planted, seed).items(), levels, strict=True)
    return {symbol: own.assign(**(own[PRICES] * level)) for (symbol, own), level in each}


def largest_each_year(bars, early):
    """`data` whose universe is the larger half by `cap`, at each year's start or at its end."""
    sizes = np.exp(np.random.default_rng(0).normal(0, 0.5, len(bars)))
    caps = wide(bars) * sizes
    days = [*caps.index[::250], pd.NaT]
    spells = [
        (symbol, start, end)
        for start, end in pairwise(days)
        for symbol in caps[start:][:250].iloc[-1 if early else 0].nlargest(len(bars) // 2).index
    ]
    return {
        "files": {symbol: each.assign(cap=caps[symbol]) for symbol, each in bars.items()},
        "universe": pd.DataFrame(spells, columns=["symbol", "start", "end"]),
    }
