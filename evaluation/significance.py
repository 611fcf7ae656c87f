"""The one test of a mean that every verdict rests on, and the corrections for many trials."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, isnan, log, nan, sqrt

import numpy as np
from scipy.fft import dct
from scipy.special import ndtri, stdtr

from foretest.core.arrays import Floats

SIZE = 0.05
"""The accepted chance of any false `better`, or `edge`, in a table."""
MIN_OBSERVATIONS = 30
"""With fewer that do not overlap, nothing is tested."""
HOPELESS = 0.5
"""Above this, p-values are not worth telling apart."""
PRECISION = 1e-12
"""No mean is known more closely than this share of itself, not even that of a constant."""
MAX_COSINES = 400
MAX_TRANSFORMED_ROWS = 8192
DRAWS = 2000
"""Of the bootstrap that corrects for many trials."""
MAX_RESAMPLED_ROWS = 500


@dataclass(frozen=True)
class MeanTest:
    """A t test of a mean of zero. What could not be tested is NaN."""

    mean: float = nan
    error: float = nan
    freedom: float = nan
    skew: float = 0.0
    """Of the mean: the values' skewness over the root of their count."""

    @cached_property
    def statistic(self) -> float:
        """Mean over error, lowered by Hall's (1992) correction for skew, but never raised by it.

        Many small gains and a rare large loss make a short sample look better than it is.
        """
        t, skew = self.mean / self.error, self.skew
        corrected = t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6
        return t if isnan(t) else min(max(corrected, min(t, 0.0)), max(t, 0.0))

    @cached_property
    def p_above(self) -> float:
        return float(stdtr(self.freedom, -self.statistic))

    @property
    def p_below(self) -> float:
        return float(stdtr(self.freedom, self.statistic))

    @property
    def p_two_sided(self) -> float:
        return 2 * float(stdtr(self.freedom, -abs(self.statistic)))


def is_long_enough(count: int, overlap: int = 1) -> bool:
    return count >= MIN_OBSERVATIONS * overlap


def mean_test(values: Floats, overlap: int = 1) -> MeanTest:
    """The weaker of `long_run_test` and the plain t test, so that negative autocorrelation never
    adds to the evidence."""
    return mean_tests(values[None], overlap)[0]


def mean_tests(rows: Floats, overlap: int = 1) -> list[MeanTest]:
    """`mean_test` of each row."""
    return [max(both, key=lambda each: each.p_two_sided) for both in _both_tests(rows, overlap)]


def long_run_test(values: Floats, overlap: int = 1) -> MeanTest:
    """Test a series in which each value shares bars with the `overlap - 1` that follow.

    The long-run variance is the equal-weighted cosine estimator of Lazarus, Lewis, Stock and
    Watson (2018), whose t distribution allows for the noise in the estimate itself.
    """
    return next(_both_tests(values[None], overlap))[0]


def _both_tests(rows: Floats, overlap: int) -> Iterator[tuple[MeanTest, MeanTest]]:
    """For each row, the long-run test and the plain one."""
    count = rows.shape[1]
    if not is_long_enough(count, overlap):
        yield from [(MeanTest(), MeanTest())] * len(rows)
        return
    # The first bound is the paper's rule. Overlap lowers the spectrum away from frequency zero,
    # and the second keeps the cosines within 3% of it.
    cosines = int(min(0.4 * count ** (2 / 3), count / (3 * overlap), MAX_COSINES))
    means = rows.mean(axis=1)
    deviations = rows - means[:, None]
    variances = _long_run_variances(deviations, cosines)
    for mean, own, variance in zip(means.tolist(), deviations, variances.tolist(), strict=True):
        squares = own * own
        total = float(squares.sum())
        if not (spread := max(total, (PRECISION * mean * count) ** 2)):
            yield MeanTest(), MeanTest()
            continue
        skew = float(squares @ own) / spread**1.5
        long_run_error = sqrt(max(variance, PRECISION**2 * spread) / count)
        plain_error = max(sqrt(total / (count - 1) / count), PRECISION * abs(mean))
        yield (
            MeanTest(mean, long_run_error, cosines, skew),
            MeanTest(mean, plain_error, count - 1, skew),
        )


def _long_run_variances(deviations: Floats, cosines: int) -> Floats:
    count, sums = deviations.shape[1], deviations
    if count > MAX_TRANSFORMED_ROWS:  # slow cosines are nearly level over a short span
        starts = np.arange(MAX_TRANSFORMED_ROWS) * count // MAX_TRANSFORMED_ROWS
        sums = np.add.reduceat(deviations, starts, axis=1)
    waves = dct(sums, norm="ortho")[:, 1 : cosines + 1]
    variances: Floats = (waves**2).sum(axis=1) * (sums.shape[1] / count / cosines)
    return variances


def format_evidence(p_value: float, count: int, noun: str) -> str:
    """A corrected p-value, and how many of `noun`, a plural, it allows for."""
    allowing = f", allowing for {count:,} {noun}" if count > 1 else ""
    if p_value > HOPELESS:
        return f"p > {HOPELESS}{allowing}"
    return ("p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}") + allowing


def holm(p_values: Floats, untested: int = 0) -> Floats:
    """Holm's (1979) p-values, in a family with `untested` more members. NaN is not counted."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    rivals = np.arange(len(order), 0, -1) + untested
    corrected = np.full(len(p_values), nan)
    corrected[order] = np.maximum.accumulate(p_values[order] * rivals).clip(max=1)
    return corrected


def fails_by_doubt(corrected: float, as_given: float, in_doubt: float) -> bool:
    """Whether a test's own doubt is why it fails, and not that others in its family have fallen."""
    return corrected * as_given < SIZE * in_doubt


def after_trials(p_value: float, own: int, others: int) -> float:
    """Correct a p-value, which allows for its run's `own` trials, for those of other runs.

    Runs come one by one, and stop at the first success. Holm's correction for the count so far
    would give each a fresh chance. So the chance is shared out once, over all trials that may ever
    come (alpha spending): the first n get `1 - 1 / sqrt(n + 1)` of it. This run comes last.
    """
    return min(p_value / share_of_chance(own, others), 1.0)


def share_of_chance(own: int, others: int) -> float:
    return 1 / sqrt(others + 1) - 1 / sqrt(others + own + 1)


def family_wise(p_values: Floats, series: Sequence[Floats], untested: int, seed: int) -> Floats:
    """Correct the p-values that each series' mean is above zero, sparing series that are alike.

    StepM's p-values lie between those of each test alone and Holm's, so the bootstrap is needed
    only where those two disagree on a verdict. Elsewhere Holm's stand.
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
    count, means = len(gains), gains.mean(axis=0)
    # Hansen centres all columns on zero but those that are clearly worse.
    is_plausible = means >= -np.sqrt(gains.var(axis=0) / count * 2 * log(log(count)))
    order = np.argsort(-means)
    draws = _resampling_weights(count, seed) @ (gains - means * is_plausible)[:, order]
    best_remaining = np.maximum.accumulate(draws[:, ::-1], axis=1)[:, ::-1]
    stepped = np.maximum.accumulate((best_remaining > means[order]).mean(axis=0))
    stepped[1:][stepped[:-1] > HOPELESS] = 1.0
    return stepped[np.argsort(order)]


def _resampling_weights(count: int, seed: int) -> Floats:
    """For each draw, each row's share of it. One product then resamples every column."""
    rows = np.random.default_rng(seed).integers(count, size=(DRAWS, count))
    cells = rows + count * np.arange(DRAWS)[:, None]
    return np.bincount(cells.ravel(), minlength=rows.size).reshape(rows.shape) / count
