"""The verdict on a forecast, by tests of its loss or its ranks that allow for the number of
comparisons, and the model confidence set of Hansen, Lunde and Nason (2011)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from math import ceil, comb

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Floats
from foretest.core.kinds import RETURN
from foretest.core.labels import NAIVE, Verdict
from foretest.core.notation import basis_points, fine_ratio
from foretest.evaluation.backtests.metrics import BPS
from foretest.evaluation.forecasts.outcomes import Outcomes, group, pool
from foretest.evaluation.forecasts.ranks import MIN_SYMBOLS, Ranking
from foretest.evaluation.significance import (
    MIN_OBSERVATIONS,
    SIZE,
    condense,
    fails_by_doubt,
    format_evidence,
    holm,
    is_long_enough,
    mean_test,
)

DRAWS = 500
MAX_FOR_RANGE_STATISTIC = 20
"""It compares every pair in every draw. Larger sets are compared with their average."""


@dataclass(frozen=True)
class Comparison:
    finding: str
    """What was measured, or why nothing could be."""
    gain: float = np.nan
    p_value: float = np.nan
    p_in_doubt: float = 0.0
    doubt: str = ""
    """Its p-value under the hardest doubtful reading of the data, and the reason to give."""

    @property
    def hardest_p(self) -> float:
        return max(self.p_value, self.p_in_doubt)

    @property
    def is_promising(self) -> bool:
        """Whether it has passed every test so far. The first that it fails gives the reason."""
        return bool(self.gain > 0 and self.hardest_p <= SIZE)

    def doubted(self, reason: str, gain: float, p_value: float) -> "Comparison":
        """With the outcome of one more test that it must pass, if that is the hardest so far."""
        p_value = p_value if gain > 0 and p_value < 1 else 1.0
        is_hardest = p_value > self.p_in_doubt
        return replace(self, p_in_doubt=p_value, doubt=reason) if is_hardest else self


def skill_verdicts(comparisons: Sequence[Comparison]) -> pd.DataFrame:
    """`p_value verdict reason` for each, corrected for them all."""
    alone = np.array([comparison.p_value for comparison in comparisons])
    p_values = holm(np.array([comparison.hardest_p for comparison in comparisons]))
    tested = int(np.count_nonzero(~np.isnan(p_values)))
    rows = [
        (p, Verdict.NO_DIFFERENT, one.doubt)
        if p_as_given <= SIZE < p and fails_by_doubt(p, one.p_value, one.p_in_doubt)
        else (p, *_judge(one, p, tested))
        for one, p, p_as_given in zip(comparisons, p_values, holm(alone), strict=True)
    ]
    table = pd.DataFrame(rows, columns=["p_value", "verdict", "reason"])
    return table.assign(verdict=table["verdict"].map(str))


def compare_losses(blocks: Sequence[Outcomes]) -> Comparison:
    if blocks[0].forecaster == NAIVE:
        return Comparison("This is the no-change forecast that the others are measured against")
    rival, *further = blocks[0].rivals
    gains, overlap = pool(blocks, lambda block: block.gain_over(rival))
    if not is_long_enough(len(gains), overlap):
        return _too_short(len(gains), overlap, "bars")
    test = mean_test(gains, overlap)
    if np.isnan(test.error):
        return Comparison(f"Its errors are the same as those of {rival}")
    side = "lower" if test.mean > 0 else "higher"
    finding = f"Its {blocks[0].kind.loss_name} is {side} than that of {rival}"
    p_value = test.p_two_sided
    for other in further if test.mean > 0 else ():
        against = mean_test(*pool(blocks, partial(Outcomes.gain_over, rival=other)))
        if not against.mean > 0:
            return Comparison(f"{finding} but not than that of {other}", test.mean, 1.0)
        if other != blocks[0].kind.copycat:
            p_value = max(p_value, against.p_two_sided)
    found = Comparison(finding, test.mean, p_value)
    if found.is_promising and (loophole := blocks[0].kind.loophole):
        strict = mean_test(*pool(blocks, Outcomes.strict_gain))
        return found.doubted(loophole, strict.mean, strict.p_two_sided)
    return found


def compare_ranks(ranking: Ranking) -> Comparison:
    """Its rank IC must hold from the next open, and show in mean returns too.

    Where no price is expected to rise or fall, ranks can still be foreseen: a volatile symbol has a
    lower median return, and a close at the bid is followed by a rise that nobody can trade.
    """
    close, later = ranking.from_close, ranking.from_open
    if not len(ranking.rows):
        return Comparison(f"It never put {MIN_SYMBOLS} or more symbols in an order")
    for outcomes in (close, later):
        if not is_long_enough(len(outcomes.rows), outcomes.overlap):
            return _too_short(len(outcomes.rows), outcomes.overlap, "dates")
    test = mean_test(close.ic, close.overlap)
    tradable, alpha = (mean_test(series, later.overlap) for series in (later.ic, later.alpha))
    p_close, p_open, p_alpha = (
        each.p_two_sided if each.mean * test.mean > 0 else 1.0 for each in (test, tradable, alpha)
    )
    ic, ic_open = fine_ratio(close.ic.mean()), fine_ratio(later.ic.mean())
    earned = f"{basis_points(BPS * later.alpha.mean())} bps"
    finding = f"Its rank IC is {ic}"
    if p_close <= SIZE < p_open:
        finding += f" from the close, but {ic_open} from the next open"
    elif p_close <= SIZE < p_alpha:
        finding += f", but in mean returns that comes to a long-short alpha of {earned}"
    elif p_close <= SIZE:
        finding = (
            f"Its rank IC ({ic}, and {ic_open} from the next open) and its long-short alpha "
            f"({earned}) are {'above' if test.mean > 0 else 'below'} zero"
        )
    return Comparison(finding, test.mean, max(p_close, p_open, p_alpha))


def _too_short(count: int, overlap: int, noun: str) -> Comparison:
    return Comparison(
        f"The sample is too short: a test needs {MIN_OBSERVATIONS * overlap:,} scored {noun} "
        f"at this horizon, and it has {count:,}"
    )


def _judge(comparison: Comparison, p_value: float, tested: int) -> tuple[Verdict, str]:
    if np.isnan(p_value):
        return Verdict.NO_DIFFERENT, f"{comparison.finding}."
    evidence = format_evidence(p_value, tested, "comparisons")
    if p_value > SIZE:
        return Verdict.NO_DIFFERENT, f"{comparison.finding}, which could be luck ({evidence})."
    verdict = Verdict.BETTER if comparison.gain > 0 else Verdict.WORSE
    return verdict, f"{comparison.finding}, by more than luck explains ({evidence})."


def confidence_sets(outcomes: Sequence[Outcomes], seed: int) -> dict[tuple[str, str], bool]:
    """Membership by symbol and price forecaster, on the steps that all of them forecast.

    One that lacks a view at some bar is left out, as all must be compared on the same bars.
    """
    members: dict[tuple[str, str], bool] = {}
    priced = (block for block in outcomes if block.kind is RETURN)
    for symbol, blocks in group(priced, lambda block: block.symbol).items():
        bars = {block.step: len(block) for block in sorted(blocks, key=len)}
        rivals = {
            name: own
            for name, own in group(blocks, lambda block: block.forecaster).items()
            if all(len(block) == bars[block.step] for block in own)
        }
        if len(rivals) == 1:
            members[symbol, next(iter(rivals))] = True
            continue
        steps = min(len(own) for own in rivals.values())
        count = min(len(block) for own in rivals.values() for block in own[:steps])
        losses = [sum(b.losses(RETURN)[0][:count] for b in own[:steps]) for own in rivals.values()]
        kept = confidence_set(np.column_stack(losses), steps, seed)
        members |= {(symbol, name): bool(one) for name, one in zip(rivals, kept, strict=True)}
    return members


def confidence_set(losses: Floats, overlap: int, seed: int) -> NDArray[np.bool_]:
    """Which columns are in the 95% set. Only a case in doubt needs the bootstrap's slow import."""
    best = losses[:, np.argmin(losses.sum(axis=0))]
    p_values = np.array([mean_test(loss - best, overlap).p_two_sided for loss in losses.T])
    bonferroni = p_values * comb(losses.shape[1], 2)
    kept: NDArray[np.bool_] = ~(bonferroni < SIZE)  # NaN, for untested, stays in
    pairs = combinations(losses.T[kept], 2)
    if any(mean_test(first - second, overlap).p_two_sided < SIZE for first, second in pairs):
        kept[kept] = _bootstrap_set(losses[:, kept], overlap, seed)
    return kept


def _bootstrap_set(losses: Floats, overlap: int, seed: int) -> NDArray[np.bool_]:
    from arch.bootstrap import MCS

    sums = condense(losses)
    block = ceil(max(len(losses) ** (1 / 3), 3 * overlap) * len(sums) / len(losses))
    distinct, twin = np.unique(sums, axis=1, return_inverse=True)  # duplicates break MCS
    few = distinct.shape[1] <= MAX_FOR_RANGE_STATISTIC
    test = MCS(distinct, SIZE, DRAWS, block, "r" if few else "max", "circular", seed=seed)
    test.compute()
    return np.isin(twin.ravel(), np.array(test.included))
