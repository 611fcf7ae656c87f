"""The verdict on a forecast: Diebold-Mariano tests, corrected for the number of comparisons."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foretest.core.forecast import Floats
from foretest.core.run import NAIVE
from foretest.evaluation.multiplicity import holm
from foretest.evaluation.outcomes import Outcomes, log_return, pool
from foretest.evaluation.significance import (
    MIN_OBSERVATIONS,
    SIZE,
    format_evidence,
    is_long_enough,
    mean_test,
)

BETTER, NO_DIFFERENT, WORSE = "better", "no_different", "worse"


@dataclass(frozen=True)
class _Comparison:
    finding: str
    """What was measured, or why nothing could be."""
    gain: float = np.nan
    p_value: float = np.nan


def skill_verdicts(families: Sequence[Sequence[Outcomes]]) -> pd.DataFrame:
    """`p_value verdict reason` for each set of outcomes, which is tested as one."""
    comparisons = [_compare(blocks) for blocks in families]
    p_values = holm(np.array([comparison.p_value for comparison in comparisons]))
    tested = int(np.count_nonzero(~np.isnan(p_values)))
    rows = [(p, *_judge(one, p, tested)) for one, p in zip(comparisons, p_values, strict=True)]
    return pd.DataFrame(rows, columns=["p_value", "verdict", "reason"])


def _compare(blocks: Sequence[Outcomes]) -> _Comparison:
    if blocks[0].forecaster == NAIVE:
        return _Comparison("This is the no-change forecast that the others are measured against")
    prices = blocks[0].gives_prices
    gains, overlap = pool(blocks, _gain_over_naive if prices else _gain_over_base_rate)
    if not is_long_enough(len(gains), overlap):
        return _Comparison(
            f"The sample is too short: a test needs {MIN_OBSERVATIONS * overlap:,} scored bars "
            f"at this horizon, and it has {len(gains):,}"
        )
    rival = "the no-change forecast" if prices else "the training window's share of up moves"
    test = mean_test(gains, overlap)
    if np.isnan(test.error):
        return _Comparison(f"Its errors are the same as those of {rival}")
    side = "lower" if test.mean > 0 else "higher"
    finding = f"Its {'error' if prices else 'Brier score'} is {side} than that of {rival}"
    p_value = test.p_two_sided
    if not prices and test.mean > 0:
        # That share is a noisy estimate, which a constant 50% beats on a random walk.
        coin = mean_test(*pool(blocks, _gain_over_coin))
        if not coin.mean > 0:
            return _Comparison(f"{finding} but not than that of a coin", test.mean, 1.0)
        p_value = max(p_value, coin.p_two_sided)
    return _Comparison(finding, test.mean, p_value)


def _judge(comparison: _Comparison, p_value: float, tested: int) -> tuple[str, str]:
    if np.isnan(p_value):
        return NO_DIFFERENT, f"{comparison.finding}."
    evidence = format_evidence(p_value, tested, "comparisons")
    if p_value > SIZE:
        return NO_DIFFERENT, f"{comparison.finding}, which could be luck ({evidence})."
    verdict = BETTER if comparison.gain > 0 else WORSE
    return verdict, f"{comparison.finding}, by more than luck explains ({evidence})."


def _gain_over_naive(block: Outcomes) -> Floats:
    """Naive's squared error less the forecast's, `2 * forecast * move - forecast**2`.

    Over several steps, each bar's return is booked once, against all the forecasts open during it
    (Hodrick, 1992). The total is the same, but its variance is no longer underestimated for slow
    contrarian forecasts.
    """
    forecast, step = block.predicted_move, block.step
    if step == 1 or len(block) < step:
        return forecast * (2 * block.move - forecast)
    path = np.concatenate([block.close, block.actual[-step:]])
    gains = 2 * np.convolve(forecast, np.ones(step)) * log_return(path[:-1], path[1:])
    booked: Floats = np.add.reduceat(gains, np.arange(len(block))) - forecast**2
    return booked


def _gain_over_base_rate(block: Outcomes) -> Floats:
    return block.brier(block.base_rate) - block.brier(block.p_up)


def _gain_over_coin(block: Outcomes) -> Floats:
    return block.brier(0.5) - block.brier(block.p_up)
