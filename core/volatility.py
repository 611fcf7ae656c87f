"""Measures of volatility: each is a root mean square of one-bar log returns."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Flags, Floats, Rows

HALF_LIFE = 20
FLOOR = 1e-8
RIVAL_DECAY = 0.94
"""RiskMetrics' choice for daily bars."""
RIVAL_WARM_UP = 20
"""An average of fewer returns is so noisy that anything would beat it."""
HALT = 10
"""After so many unchanged closes in a row, a symbol counts as halted."""
PAUSE = 3
"""The most unchanged closes in a row that a long weekend's padding makes."""
BREAK = 4
"""Bars that lie over so many times further apart than usual have a night between them, or more."""
DAY = np.timedelta64(1, "D")
SLOTS = np.array([1, 2, 5, 10, 15, 30], "timedelta64[m]")
FULL_SLOT = 400
"""The day is cut into the shortest slots that get so many origins each, or else the longest."""
NEAR_A_BREAK = 16
"""Bars. Among them, slots begin at one bar and double in length."""
SWEEPS = 4
"""Of fitting each grouping's factors in turn, which is enough for them to settle."""


def trailing_volatility(close: Floats, half_life: float = HALF_LIFE) -> Floats:
    """For each bar, the weighted root mean square of the log returns up to and including its own.

    It is `FLOOR` at the first bar and for as long as prices have never moved.
    """
    squares = pd.Series(np.diff(np.log(close), prepend=np.nan) ** 2, copy=False)
    volatility: Floats = np.fmax(np.sqrt(squares.ewm(halflife=half_life).mean().to_numpy()), FLOOR)
    return volatility


def rival_volatility(close: Floats) -> Floats:
    """What a forecast of volatility has to beat, at each bar. NaN until prices have moved for
    `RIVAL_WARM_UP` bars. It stands still in a halt, or it would sink to where anything beats it."""
    squares = np.diff(np.log(close), prepend=np.nan) ** 2
    squares[: np.argmax(squares > 0) or len(squares)] = np.nan
    squares[_bars_unchanged(close) > HALT] = np.nan
    means = pd.Series(squares).ewm(alpha=1 - RIVAL_DECAY, min_periods=RIVAL_WARM_UP, ignore_na=True)
    volatility: Floats = np.maximum(np.sqrt(means.mean().to_numpy()), FLOOR)
    return volatility


def coming_volatility(close: Floats, origins: Rows, horizon: int) -> Floats:
    """That of the `horizon` bars after each origin. NaN where they run past the last close."""
    squares = np.r_[np.diff(np.log(close)) ** 2, np.full(horizon, np.nan)]
    volatility: Floats = np.sqrt(np.convolve(squares, np.ones(horizon), "valid")[origins] / horizon)
    return volatility


def meets_halt(close: Floats, origins: Rows, horizon: int) -> Flags:
    """Whether a halt takes in each origin, or one of the `horizon` bars after. It looks ahead."""
    unchanged = _bars_unchanged(close)
    runs = np.cumsum(unchanged == 0)
    is_halted = (np.bincount(runs)[runs] > HALT) & (unchanged > 0)
    return _count_among(is_halted, origins, horizon + 1) > 0


def situations(close: Floats, times: NDArray[np.datetime64], origins: Rows, horizon: int) -> Rows:
    """A number that origins share if they are alike in what it takes no skill to know: how many
    breaks lie ahead, and how long the close has been unchanged or else the day of the week."""
    spacing = np.diff(times.view(np.int64))
    breaks = _count_among(spacing > BREAK * np.median(spacing), origins, horizon)
    unchanged = np.minimum(_bars_unchanged(close)[origins], PAUSE)
    weekday = times[origins].astype("datetime64[D]").view(np.int64) % 7
    return np.asarray(breaks * (7 + PAUSE) + np.where(unchanged, 6 + unchanged, weekday))


def times_of_day(times: NDArray[np.datetime64], origins: Rows) -> list[Rows]:
    """For intraday bars, each origin's slot in the day: by the clock, and since the last break,
    which is not put out by stamps in UTC when summer time begins.

    Slots with few origins would fit the noise, and beat even the true volatility. So they are
    joined, except near a break, where volatility changes fastest.
    """
    spacing = np.diff(times)
    if (bar := np.median(spacing)) >= DAY:
        return []
    days = len(np.unique(times[origins].astype("datetime64[D]")))
    slot = max(bar, next((each for each in SLOTS if each / bar * days >= FULL_SLOT), SLOTS[-1]))
    opens = np.flatnonzero(np.r_[True, spacing > BREAK * bar, True])
    session = opens.searchsorted(origins, "right")
    starts = times[0].astype("datetime64[D]"), times[opens[session - 1]]
    places = [(times[origins] - start) % DAY // slot for start in starts]
    if slot > bar:
        since, until = origins - opens[session - 1], opens[session] - 1 - origins
        since, until = since.clip(max=NEAR_A_BREAK), until.clip(max=NEAR_A_BREAK)
        doublings = np.frexp(np.minimum(since, until))[1]
        places.append(np.where(until < since, -1 - doublings, doublings))
    return [np.unique(each, return_inverse=True)[1] for each in places]


def best_multiples(ratios: Floats, groupings: list[Rows]) -> Floats:
    """The product of a factor for each of a row's groups that has the least QLIKE for `ratios`."""
    fitted = np.ones(len(ratios))
    for groups in groupings * (SWEEPS if len(groupings) > 1 else 1):
        fitted *= np.bincount(groups, ratios**2 / fitted)[groups] / np.bincount(groups)[groups]
    return np.sqrt(fitted)


def _bars_unchanged(close: Floats) -> Rows:
    """At each bar, how many have passed since the close last moved."""
    rows = np.arange(len(close))
    return np.asarray(rows - np.maximum.accumulate(rows * (np.diff(close, prepend=np.nan) != 0)))


def _count_among(flags: Flags, firsts: Rows, length: int) -> Rows:
    counts = np.r_[0, np.cumsum(flags)]
    return np.asarray(counts.take(firsts + length, mode="clip") - counts.take(firsts, mode="clip"))
