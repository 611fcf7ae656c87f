"""How far a Sharpe ratio can be trusted: its interval, and its worth as the best of many trials."""

from collections.abc import Sequence
from itertools import combinations
from math import ceil, e, isnan, nan, sqrt

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr, ndtri, stdtrit

from foretest.core.arrays import Floats
from foretest.evaluation.backtests.metrics import ROUNDING, sharpe_ratio
from foretest.evaluation.significance import SIZE

DRAWS = 1000
MAX_BLOCKS = 250
PARTS = 16
"""The spans into which the test of overfitting cuts the bars."""
MIN_PART_BARS = 10
VALUES_AT_ONCE = 2**17
"""So many stay in the processor's cache."""


def sharpe_intervals(series: Sequence[Floats], bars_per_year: float, seed: int) -> Floats:
    """For each of these returns, which are equally long, the ends of the 95% percentile interval
    from a circular block bootstrap.

    A draw needs only its blocks' sums and sums of squares, so its cost does not grow with the bars.
    All share the same draws.
    """
    ends = np.full((len(series), 2), nan)
    if not (rows := [n for n, each in enumerate(series) if not isnan(sharpe_ratio(each, 1))]):
        return ends
    count = len(series[0])
    length = ceil(max(count ** (1 / 3), count / MAX_BLOCKS))
    blocks = count // length
    starts = np.random.default_rng(seed).integers(count, size=DRAWS * blocks)
    shares = np.full(len(starts), 1 / (blocks * length))
    draws = csr_array((shares, starts, np.arange(DRAWS + 1) * blocks), (DRAWS, count))
    # Few blocks make a bootstrap too narrow, so the percentiles move out (Hesterberg, 2015).
    tail = ndtr(sqrt(blocks / (blocks - 1)) * stdtrit(blocks - 1, SIZE / 2))
    at_once = max(VALUES_AT_ONCE // count, 1)
    for some in np.split(np.array(rows), range(at_once, len(rows), at_once)):
        returns = np.array([series[row] for row in some])
        mean, square = (draws @ _block_sums(each, length).T for each in (returns, returns**2))
        ratios = mean / np.sqrt(np.maximum(square - mean**2, ROUNDING**2))
        ends[some] = np.quantile(ratios, [tail, 1 - tail], axis=0).T * sqrt(bars_per_year)
    return ends


def _block_sums(rows: Floats, length: int) -> Floats:
    running: Floats = np.hstack([np.zeros((len(rows), 1)), rows, rows[:, : length - 1]]).cumsum(1)
    return running[:, length:] - running[:, :-length]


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
    deviations = returns - returns.mean()
    squares = deviations**2
    variance = float(squares.mean())
    skew = float(squares @ deviations) / len(returns) / variance**1.5
    kurtosis = float(squares @ squares) / len(returns) / variance**2
    return sharpe_confidence(sharpe, hurdle, len(returns), skew, kurtosis)


def sharpe_confidence(
    sharpe: float, hurdle: float, count: int, skew: float, kurtosis: float
) -> float:
    variance = (1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2) / (count - 1)
    return float(ndtr((sharpe - hurdle) / sqrt(variance))) if variance > 0 else nan


def overfitting_probability(trials: Sequence[Floats], parts: int = PARTS) -> float | None:
    """How often the trial with the best Sharpe ratio on half of the parts falls in the bottom
    half of the trials on the other parts, over every such split. Duplicates count once."""
    if not trials or len(trials[0]) < parts * MIN_PART_BARS:
        return None
    starts = np.arange(parts) * len(trials[0]) // parts
    moments = np.unique([np.add.reduceat([r, r * r], starts, axis=1) for r in trials], axis=0)
    if len(moments) < 2:
        return None
    # A split and its mirror image have the same two halves, so each is worked out once.
    halves = np.array(list(combinations(range(1, parts), parts // 2)))
    splits = np.zeros((len(halves), parts))
    np.put_along_axis(splits, halves, 1.0, axis=1)
    sums, squares = np.ascontiguousarray(moments.transpose(1, 2, 0))
    at_once, failures = max(VALUES_AT_ONCE // 4 // len(moments), 1), []
    for some in np.split(splits, range(at_once, len(splits), at_once)):
        first, second = (_merits(half, sums, squares) for half in (some, 1 - some))
        failures += [_failures(first, second), _failures(second, first)]
    return float(np.concatenate(failures).mean())


def _merits(splits: Floats, sums: Floats, squares: Floats) -> Floats:
    """For each split, values that put the trials in the order of their Sharpe ratios."""
    merits: Floats = splits @ sums / np.sqrt(splits @ squares + ROUNDING**2)
    return merits


def _failures(inside: Floats, outside: Floats) -> Floats:
    """1 where the winner inside is below the median outside, and a half where it is the median."""
    winner = np.take_along_axis(outside, inside.argmax(axis=1)[:, None], axis=1)
    failures: Floats = (1 + np.sign((outside > winner).sum(1) - (outside < winner).sum(1))) / 2
    return failures
