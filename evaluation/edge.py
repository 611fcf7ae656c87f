"""The verdict on a backtest: did it make money, and more than its exposure alone explains?"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from foretest.core.forecast import Floats
from foretest.core.run import BUY_AND_HOLD
from foretest.evaluation.accounts import BENCHMARK, Account
from foretest.evaluation.significance import (
    MIN_OBSERVATIONS,
    SIZE,
    MeanTest,
    condense,
    format_p,
    holm,
    is_long_enough,
    mean_test,
)

EDGE, NO_EVIDENCE, WORSE = "edge", "no_evidence", "worse"
RIVAL = "buy-and-hold at the same mean exposure"
DRAWS = 2000
NEGLIGIBLE = 1e-9
"""Returns closer than this differ only by rounding."""


def edge_verdicts(accounts: Sequence[Account], hold: Account, seed: int) -> pd.DataFrame:
    """`p_value verdict reason` for each account, corrected for all the trials among them."""
    rulings = {account: _ruling_without_test(account, hold) for account in accounts}
    tried = [account for account in accounts if rulings[account] is None]
    excess = [excess_returns(account, hold) for account in tried]
    tests = [mean_test(series) for series in excess]
    p_above = _family_wise(excess, tests, seed)
    p_below = holm(np.array([test.p_below for test in tests]))
    trials = sum(account.is_trial for account in accounts)
    rows = {account: (np.nan, *ruling) for account, ruling in rulings.items() if ruling}
    for account, test, above, below in zip(tried, tests, p_above, p_below, strict=True):
        rows[account] = (above, *_judge(account, test, above, below, trials))
    return pd.DataFrame(map(rows.get, accounts), columns=["p_value", "verdict", "reason"])


def excess_returns(account: Account, hold: Account) -> Floats:
    """Each bar's return, less buy-and-hold's times the account's mean net exposure before it."""
    exposure = account.column("exposure")
    # The first row precedes every fill. Counting it would leave an always-long rule forever ahead.
    held = np.concatenate([exposure[1:2], exposure[1:-1]])
    mean_so_far = np.cumsum(held) / np.arange(1, len(held) + 1)
    return account.trading_returns - mean_so_far * hold.trading_returns


def _ruling_without_test(account: Account, hold: Account) -> tuple[str, str] | None:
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
            f"and there are {account.active_bars}."
        )
    if not is_long_enough(int((np.abs(excess_returns(account, hold)) > NEGLIGIBLE).sum())):
        return NO_EVIDENCE, f"Its returns hardly ever differ from those of {RIVAL}."
    return None


def _family_wise(excess: Sequence[Floats], tests: Sequence[MeanTest], seed: int) -> Floats:
    """Corrected p-values. Holm's serve where no test passes even alone, as none can then."""
    alone = np.array([test.p_above for test in tests])
    usable = np.flatnonzero(~np.isnan(alone))
    if len(usable) < 2 or not (alone <= SIZE).any():
        return holm(alone)
    standardised = np.column_stack([excess[i] / tests[i].error for i in usable])
    alone[usable] = np.maximum(alone[usable], step_m(standardised, seed))
    return alone


def step_m(gains: Floats, seed: int) -> Floats:
    """Romano and Wolf's (2005) step-down p-values that each column's mean is above zero.

    Columns must be on one scale. arch could studentize each draw, but then one rule that seldom
    trades has draws with almost no variance, and their huge statistics hide every real edge.
    """
    from arch.bootstrap import SPA

    sums, block = condense(gains)
    test = SPA(np.zeros(len(sums)), -sums, block, DRAWS, "circular", studentize=False, seed=seed)
    p_values = np.ones(sums.shape[1])
    remaining, highest = np.ones(sums.shape[1], dtype=bool), 0.0
    for column in np.argsort(-sums.sum(axis=0)):
        test.subset(remaining.copy())
        test.compute()
        p_values[column] = highest = max(highest, test.pvalues["consistent"])
        remaining[column] = False
    return p_values


def _judge(
    account: Account, test: MeanTest, p_above: float, p_below: float, trials: int
) -> tuple[str, str]:
    if np.isnan(p_above):
        return NO_EVIDENCE, f"Its returns never vary from those of {RIVAL}."
    allowing = f", allowing for {trials:,} trials" if trials > 1 else ""
    if test.mean <= 0:
        evidence = f"({format_p(p_below)}{allowing})"
        if p_below <= SIZE:
            return WORSE, f"After costs it trailed {RIVAL} by more than luck explains {evidence}."
        return NO_EVIDENCE, f"After costs it trailed {RIVAL}, which could be bad luck."
    evidence = f"({format_p(p_above)}{allowing})"
    if np.prod(1 + account.trading_returns) <= 1:
        return NO_EVIDENCE, f"It beat {RIVAL}, but its trades lost money after costs."
    if p_above > SIZE:
        return NO_EVIDENCE, f"It made money and beat {RIVAL}, which could be luck {evidence}."
    return (
        EDGE,
        f"After costs it made money and beat {RIVAL} by more than luck explains {evidence}.",
    )
