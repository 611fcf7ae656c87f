"""The verdict on a backtest: did it make money, and more than its exposure alone explains?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foretest.core.forecast import Floats
from foretest.core.run import BUY_AND_HOLD
from foretest.evaluation.accounts import BENCHMARK, Account
from foretest.evaluation.excess import excess_returns
from foretest.evaluation.multiplicity import condense, family_wise, holm
from foretest.evaluation.significance import (
    MIN_OBSERVATIONS,
    SIZE,
    MeanTest,
    format_evidence,
    is_long_enough,
    mean_test,
)

EDGE, NO_EVIDENCE, WORSE = "edge", "no_evidence", "worse"
RIVAL = "buy-and-hold scaled to its"
NEGLIGIBLE = 1e-9
"""Returns closer than this differ only by rounding."""


@dataclass(frozen=True)
class _Contest:
    """A backtest against each multiple of buy-and-hold. A verdict must hold against them all."""

    tests: dict[str, MeanTest]
    excess: Floats
    """Condensed, over the multiple that is hardest to beat."""

    @property
    def p_above(self) -> float:
        return max(test.p_above for test in self.tests.values())

    @property
    def p_below(self) -> float:
        return max(test.p_below for test in self.tests.values())


def edge_verdicts(accounts: Sequence[Account], hold: Account, seed: int) -> pd.DataFrame:
    """`p_value verdict reason` for each account, corrected for all the trials among them."""
    entries = {account: _enter(account, hold) for account in accounts}
    contests = {account: one for account, one in entries.items() if isinstance(one, _Contest)}
    trials = sum(account.is_trial for account in accounts)
    # They count too: to leave out the ruined would be to correct for the survivors alone.
    untested = trials - len(contests)
    alone = np.array([contest.p_above for contest in contests.values()])
    p_above = family_wise(alone, [contest.excess for contest in contests.values()], untested, seed)
    p_below = holm(np.array([contest.p_below for contest in contests.values()]), untested)
    rows = {account: (np.nan, *one) for account, one in entries.items() if isinstance(one, tuple)}
    for (account, contest), above, below in zip(contests.items(), p_above, p_below, strict=True):
        rows[account] = (above, *_judge(account, contest, above, below, trials))
    return pd.DataFrame(map(rows.get, accounts), columns=["p_value", "verdict", "reason"])


def _enter(account: Account, hold: Account) -> _Contest | tuple[str, str]:
    """The account's tests or, where there is nothing to test, its verdict and reason."""
    if account.is_yardstick(BUY_AND_HOLD):
        return NO_EVIDENCE, "This is the yardstick that the others are measured against."
    if account.is_yardstick(BENCHMARK):
        return NO_EVIDENCE, "This is the benchmark for alpha and beta; it is not tested."
    if account.is_ruined:
        return WORSE, "It lost all of its capital."
    if not account.active_bars:
        return NO_EVIDENCE, "It never traded."
    if not is_long_enough(account.active_bars):
        return NO_EVIDENCE, (
            f"The sample is too short: a test needs {MIN_OBSERVATIONS} bars in the market, "
            f"and it has {account.active_bars}."
        )
    if not is_long_enough(hold.active_bars):
        return NO_EVIDENCE, "Buy-and-hold could not buy, so there is no yardstick. Raise the cash."
    excesses = excess_returns(account, hold)
    if not all(map(_varies, excesses.values())):
        return NO_EVIDENCE, "Its returns hardly ever differ from a multiple of buy-and-hold's."
    tests = {multiple: mean_test(excess) for multiple, excess in excesses.items()}
    hardest = min(tests, key=lambda multiple: tests[multiple].statistic)
    return _Contest(tests, condense(excesses[hardest]))


def _varies(excess: Floats) -> bool:
    differing = int(np.count_nonzero(np.abs(excess) > NEGLIGIBLE))
    return is_long_enough(differing) and bool(np.ptp(excess) > NEGLIGIBLE)


def _judge(
    account: Account, contest: _Contest, p_above: float, p_below: float, trials: int
) -> tuple[str, str]:
    rival = f"{RIVAL} exposure"
    if p_below <= SIZE:
        evidence = format_evidence(p_below, trials, "trials")
        return WORSE, f"After costs it trailed {rival} by more than luck explains ({evidence})."
    if unbeaten := [multiple for multiple, test in contest.tests.items() if test.mean <= 0]:
        return NO_EVIDENCE, f"After costs it did no better than {RIVAL} {unbeaten[0]}."
    if np.prod(1 + account.trading_returns) <= 1:
        return NO_EVIDENCE, f"It beat {rival}, but its trades lost money after costs."
    evidence = format_evidence(p_above, trials, "trials")
    if p_above > SIZE:
        return NO_EVIDENCE, f"It made money and beat {rival}, which could be luck ({evidence})."
    return EDGE, (
        f"After costs it made money and beat {rival} by more than luck explains ({evidence})."
    )
