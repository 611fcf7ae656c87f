"""The probability of backtest overfitting (Bailey, Borwein, Lopez de Prado and Zhu, 2017)."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from foretest.core.forecast import Floats
from foretest.evaluation.trading import ROUNDING

PARTS = 16
MIN_PART_BARS = 10
SPLITS_AT_ONCE = 1000


def overfitting_probability(trials: Sequence[Floats], parts: int = PARTS) -> float | None:
    """How often the trial with the best Sharpe ratio on half of the parts falls in the bottom
    half of the trials on the other parts, over every such split. Duplicates count once."""
    if not trials or len(trials[0]) < parts * MIN_PART_BARS:
        return None
    starts = np.arange(parts) * len(trials[0]) // parts
    moments = np.unique([[np.add.reduceat(r**k, starts) for k in (1, 2)] for r in trials], axis=0)
    if len(moments) < 2:
        return None
    sizes = np.diff(starts, append=len(trials[0]))
    halves = np.array(list(combinations(range(parts), parts // 2)))
    splits = np.zeros((len(halves), parts))
    np.put_along_axis(splits, halves, 1.0, axis=1)
    failures = [
        _failures(_ratios(some, moments, sizes), _ratios(1 - some, moments, sizes))
        for some in np.split(splits, range(SPLITS_AT_ONCE, len(splits), SPLITS_AT_ONCE))
    ]
    return float(np.concatenate(failures).mean())


def _ratios(splits: Floats, moments: Floats, sizes: Floats) -> Floats:
    """A Sharpe ratio for each split and trial."""
    count = (splits @ sizes)[:, None]
    mean, square = splits @ moments[:, 0].T / count, splits @ moments[:, 1].T / count
    ratios: Floats = mean / np.sqrt(np.maximum(square - mean**2, ROUNDING**2))
    return ratios


def _failures(inside: Floats, outside: Floats) -> Floats:
    """1 where the winner inside is below the median outside, and a half where it is the median."""
    winner = np.take_along_axis(outside, inside.argmax(axis=1)[:, None], axis=1)
    failures: Floats = (1 + np.sign((outside > winner).sum(1) - (outside < winner).sum(1))) / 2
    return failures
