"""Corrections for having tried many things. Each bounds the chance of any false claim."""

from collections.abc import Sequence
from math import ceil, nan, sqrt

import numpy as np
from scipy.special import ndtri

from foretest.core.forecast import Floats
from foretest.evaluation.significance import HOPELESS, SIZE

DRAWS = 2000
MAX_RESAMPLED_ROWS = 500


def holm(p_values: Floats, untested: int = 0) -> Floats:
    """Holm's (1979) p-values, in a family with `untested` more members. NaN is not counted."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    rivals = np.arange(len(order), 0, -1) + untested
    corrected = np.full(len(p_values), nan)
    corrected[order] = np.maximum.accumulate(p_values[order] * rivals).clip(max=1)
    return corrected


def family_wise(p_values: Floats, series: Sequence[Floats], untested: int, seed: int) -> Floats:
    """Correct the p-values that each series' mean is above zero, sparing series that are alike.

    StepM's p-values lie between those of each test alone and Holm's, so the bootstrap and its slow
    import are needed only where those two disagree on a verdict. Elsewhere Holm's stand.
    """
    bound = holm(p_values, untested)
    if not ((p_values <= SIZE) & (bound > SIZE)).any():
        return bound
    joint = np.maximum(_step_m(_as_normal_scores(series, p_values), seed), 1 / DRAWS)
    return np.minimum(np.maximum(joint, p_values) + untested * p_values, bound)


def condense(series: Floats) -> Floats:
    """Rows summed over short spans, which keeps their total and bounds a bootstrap's cost."""
    span = ceil(len(series) / MAX_RESAMPLED_ROWS)
    return np.add.reduceat(series, np.arange(0, len(series), span))


def _as_normal_scores(series: Sequence[Floats], p_values: Floats) -> Floats:
    """Columns whose means have a standard error of 1, and are as significant as `p_values`.

    The bootstrap then adds only how the series move together, and each test's allowance for
    skew, serial correlation and a short sample carries over.
    """
    columns = np.column_stack(series)
    scores = -ndtri(np.clip(p_values, 1e-15, 1 - 1e-15))
    errors = columns.std(axis=0) / sqrt(len(columns))
    shifted: Floats = (columns - columns.mean(axis=0)) / errors + scores
    return shifted


def _step_m(gains: Floats, seed: int) -> Floats:
    """Romano and Wolf's (2005) step-down over Hansen's (2005) SPA test, as arch's StepM does it,
    but with a p-value for each column.

    arch could studentize each draw, but then one rule that seldom trades has draws with almost no
    variance, and their huge statistics hide every real edge.
    """
    from arch.bootstrap import SPA

    test = SPA(np.zeros(len(gains)), -gains, 1, DRAWS, "circular", studentize=False, seed=seed)
    p_values = np.ones(gains.shape[1])
    remaining, highest = np.ones(gains.shape[1], dtype=bool), 0.0
    for column in np.argsort(-gains.sum(axis=0)):
        test.subset(remaining.copy())
        test.compute()
        p_values[column] = highest = max(highest, test.pvalues["consistent"])
        remaining[column] = False
        if highest > HOPELESS:
            break
    return p_values
