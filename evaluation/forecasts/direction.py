"""Is the direction of the next move forecast better than by chance, and where does it go wrong?"""

from collections.abc import Sequence
from itertools import combinations
from math import comb, nan, sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc, stdtrit

from foretest.core.arrays import Floats, Rows
from foretest.core.kinds import DIRECTION
from foretest.core.labels import Variant
from foretest.core.scores import PAIRS
from foretest.evaluation.forecasts.outcomes import Outcomes, direction, group, pool
from foretest.evaluation.significance import SIZE, is_long_enough, long_run_test, mean_test

MAX_PAIRED_FORECASTERS = 25
MAX_PAIRS = 20_000
SIDES = ("up", "flat", "down")


def hit_interval(blocks: Sequence[Outcomes]) -> tuple[float, float]:
    hits, overlap = pool(blocks, lambda block: block.hit.astype(float))
    calls, _ = pool(blocks, lambda block: block.called.astype(float))
    return share_interval(hits, calls, overlap)


def share_interval(hits: Floats, calls_made: Floats, overlap: int) -> tuple[float, float]:
    """From their counts at each time, Wilson's 95% interval of the hit ratio, for as many
    independent calls as these are worth."""
    if not (calls := calls_made.sum()):
        return nan, nan
    ratio = hits.sum() / calls
    surprises = hits - ratio * calls_made
    test = long_run_test(surprises, overlap)
    if np.isnan(test.error):
        return wilson(ratio, min(calls, max(len(surprises) / overlap, 1)), np.inf)
    worth = ratio * (1 - ratio) / (test.error * len(surprises) / calls) ** 2
    return wilson(ratio, min(calls, worth), test.freedom)


def wilson(ratio: float, count: float, freedom: float) -> tuple[float, float]:
    pull = stdtrit(freedom, 1 - SIZE / 2) ** 2 / count
    reach = sqrt(pull * ratio * (1 - ratio) + pull**2 / 4)
    low, high = ((ratio + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


def pesaran_timmermann(block: Outcomes) -> float:
    """The one-sided p-value that calls and moves covary, allowing for serial correlation.

    The mean call is hindsight, which flatters contrarian calls, so the mean so far is tried too.
    """
    calls, moves = block.call[block.called], np.sign(block.move[block.called])
    if not len(calls):
        return nan
    so_far = np.cumsum(calls) / np.arange(1, len(calls) + 1)
    products = [(calls - centre) * (moves - moves.mean()) for centre in (so_far[-1], so_far)]
    return float(np.max([mean_test(product, block.step).p_above for product in products]))


def mcnemar(wins: Floats, overlap: int = 1) -> tuple[int, int, float, float]:
    """From 1 where only the first was right, -1 where only the second was, and 0 elsewhere: both
    counts, the statistic with continuity correction, and its p-value."""
    first, second = int((wins > 0).sum()), int((wins < 0).sum())
    if not first + second:
        return 0, 0, nan, nan
    statistic = max(abs(first - second) - 1, 0) ** 2 / (first + second)
    if overlap > 1:
        statistic /= _repeats(wins, overlap)
    return first, second, statistic, float(chdtrc(1, statistic))


def _repeats(wins: Floats, overlap: int) -> float:
    """On how many bars, in effect, overlapping forecasts count the same disagreement."""
    if not is_long_enough(len(wins), overlap) or not np.ptp(wins):
        return overlap
    return max(len(wins) * long_run_test(wins, overlap).error ** 2 / float(wins.var(ddof=1)), 1.0)


def pair_table(
    outcomes: Sequence[Outcomes], hit_ratios: pd.Series, variants: Sequence[Variant]
) -> pd.DataFrame:
    """McNemar's test for each pair of forecasters or, of many, the leading ones."""
    callers = (block for block in outcomes if block.kind.is_traded)
    contests = group(callers, lambda block: (block.symbol, block.step))
    room = MAX_PAIRED_FORECASTERS
    while room > 2 and comb(room, 2) * len(contests) > MAX_PAIRS:
        room -= 1
    chosen = set(_leaders_first(hit_ratios, variants)[:room])
    rows = [
        (symbol, step, first.forecaster, second.forecaster, *mcnemar(_wins(first, second), step))
        for (symbol, step), blocks in contests.items()
        for first, second in combinations([b for b in blocks if b.forecaster in chosen], 2)
    ]
    return pd.DataFrame(rows, columns=PAIRS.columns)


def _leaders_first(hit_ratios: pd.Series, variants: Sequence[Variant]) -> list[str]:
    """By hit ratio, but each family's best comes first, so that one grid cannot fill the table."""
    labels = hit_ratios.dropna().sort_values(ascending=False, kind="stable").index
    families = {variant.label: variant.family for variant in variants}
    trailing = labels.map(families).duplicated()
    return [*labels[~trailing], *labels[trailing]]


def _wins(first: Outcomes, second: Outcomes) -> Floats:
    """On the bars at which both had a view."""
    ours: Rows | slice = slice(None)
    theirs = ours
    if not np.array_equal(first.origins, second.origins):
        _, ours, theirs = np.intersect1d(first.origins, second.origins, True, return_indices=True)
    both_called = first.called[ours] & second.called[theirs]
    wins: Floats = (first.hit[ours].astype(float) - second.hit[theirs]) * both_called
    return wins


class ProbabilityBins(NamedTuple):
    """A value a bin."""

    p_up: Floats
    observed: Floats
    n: NDArray[np.intp]
    error: Floats
    """The standard error of `observed`. Forecasts that share a bar are not separate evidence."""


def confusion_counts(block: Outcomes) -> NDArray[np.intp]:
    """A row for each of `SIDES` as forecast, and a column for each as it came about."""
    cells = 3 * (1 - direction(block.kind.lean(block.values))) + 1 - direction(block.move)
    return np.bincount(cells, minlength=9).reshape(3, 3)


def probability_bins(*blocks: Outcomes, bins: int = 10) -> ProbabilityBins:
    """The mean probability and the share of up moves, in bins of about equal count.

    Equal widths would put nearly every forecast of a market in the two bins around a half.
    """
    columns = [(block.columns[DIRECTION], block.move > 0, block.calendar_rows) for block in blocks]
    joined = list(map(np.concatenate, zip(*columns, strict=True)))
    p_up, rose, rows = (column[~np.isnan(joined[0])] for column in joined)
    edges = np.sort(p_up)[np.arange(1, bins) * len(p_up) // bins] if len(p_up) else p_up
    _, which, n = np.unique(
        np.searchsorted(edges, p_up, "right"), return_inverse=True, return_counts=True
    )
    times = rows.max(initial=0) + 1
    surprises = np.bincount(which * times + rows, rose - p_up, len(n) * times).reshape(-1, times)
    error = np.sqrt(max(block.step for block in blocks) * (surprises**2).sum(axis=1)) / n
    return ProbabilityBins(np.bincount(which, p_up) / n, np.bincount(which, rose) / n, n, error)
