"""How far a Sharpe ratio can be trusted: its interval, and its worth after many trials."""

from math import ceil, e, nan, sqrt

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from foretest.core.forecast import Floats
from foretest.evaluation.significance import SIZE
from foretest.evaluation.trading import ROUNDING, sharpe_ratio

DRAWS = 1000
MAX_BLOCKS = 250


def sharpe_interval(returns: Floats, bars_per_year: float, seed: int) -> tuple[float, float]:
    """The 95% percentile interval from a circular block bootstrap.

    A draw needs only its blocks' sums and sums of squares, so its cost does not grow with the bars.
    """
    count = len(returns)
    if np.isnan(sharpe_ratio(returns, 1)):
        return nan, nan
    length = ceil(max(count ** (1 / 3), count / MAX_BLOCKS))
    blocks = count // length
    starts = np.random.default_rng(seed).integers(count, size=(DRAWS, blocks))
    mean, square = (
        _block_sums(values, length)[starts].sum(axis=1) / (blocks * length)
        for values in (returns, returns**2)
    )
    ratios = mean / np.sqrt(np.maximum(square - mean**2, ROUNDING**2))
    # Few blocks make a bootstrap too narrow, so the percentiles move out (Hesterberg, 2015).
    tail = ndtr(sqrt(blocks / (blocks - 1)) * stdtrit(blocks - 1, SIZE / 2))
    low, high = np.quantile(ratios, [tail, 1 - tail]) * sqrt(bars_per_year)
    return float(low), float(high)


def _block_sums(values: Floats, length: int) -> Floats:
    running: Floats = np.cumsum(np.concatenate([[0.0], values, values[: length - 1]]))
    return running[length:] - running[:-length]


def luckiest_sharpe(trials: int, variance: float) -> float:
    """The best Sharpe ratio expected of that many worthless trials, whose ratios vary so much."""
    if trials < 2:
        return 0.0
    quantiles = ndtri([1 - 1 / trials, 1 - 1 / (trials * e)])
    return sqrt(variance) * float(quantiles @ [1 - np.euler_gamma, np.euler_gamma])


def deflated_sharpe(returns: Floats, hurdle: float) -> float:
    """The confidence that the true Sharpe ratio per bar is above `hurdle`, given the returns'
    skew and tails (Bailey and Lopez de Prado, 2014)."""
    sharpe = sharpe_ratio(returns, 1)
    if np.isnan(sharpe):
        return nan
    scores = (returns - returns.mean()) / returns.std()
    squares = scores**2
    skew, kurtosis = float(np.mean(squares * scores)), float(np.mean(squares**2))
    return sharpe_confidence(sharpe, hurdle, len(returns), skew, kurtosis)


def sharpe_confidence(
    sharpe: float, hurdle: float, count: int, skew: float, kurtosis: float
) -> float:
    variance = (1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2) / (count - 1)
    return float(ndtr((sharpe - hurdle) / sqrt(variance))) if variance > 0 else nan
