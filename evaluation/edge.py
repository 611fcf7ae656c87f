"""The verdict on a backtest: did it make money, and more than its exposure alone explains?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foretest.core.forecast import Floats
from foretest.core.run import BUY_AND_HOLD
from foretest.evaluation.accounts import BENCHMARK, Account
from foretest.evaluation.significance import (
    HOPELESS,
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


@dataclass(frozen=True)
class _Contest:
    """A backtest against both readings of its mean exposure. A verdict must hold under each."""

    excess: Floats
    """Under the reading that favours it less."""
    harsher: MeanTest
    kinder: MeanTest


def edge_verdicts(accounts: Sequence[Account], hold: Account, seed: int) -> pd.DataFrame:
    """`p_value verdict reason` for each account, corrected for all the trials among them."""
    entries = {account: _enter(account, hold) for account in accounts}
    contests = {account: one for account, one in entries.items() if isinstance(one, _Contest)}
    p_above = _family_wise(list(contests.values()), seed)
    p_below = holm(np.array([contest.kinder.p_below for contest in contests.values()]))
    trials = sum(account.is_trial for account in accounts)
    rows = {account: (np.nan, *one) for account, one in entries.items() if isinstance(one, tuple)}
    for (account, contest), above, below in zip(contests.items(), p_above, p_below, strict=True):
        rows[account] = (above, *_judge(account, contest, above, below, trials))
    return pd.DataFrame(map(rows.get, accounts), columns=["p_value", "verdict", "reason"])


def excess_returns(account: Account, hold: Account) -> tuple[Floats, Floats]:
    """Each bar's return less buy-and-hold's times the account's mean net exposure: the mean so
    far, and the mean of the whole run.

    The whole run's mean is hindsight, which flatters contrarian rules. The mean so far lags, which
    flatters a rule that merely buys late into a rising market.
    """
    # Buy-and-hold is partly in cash while a symbol is not listed, so exposure is relative to its.
    held, full = _summed_exposure(account), _summed_exposure(hold)
    so_far = np.divide(held, full, out=np.zeros(len(held)), where=full > 0)
    own, market = account.trading_returns, hold.trading_returns
    return own - so_far * market, own - so_far[-1] * market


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
        if highest > HOPELESS:
            break
    return p_values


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
            f"and there are {account.active_bars}."
        )
    readings = [(mean_test(excess), excess) for excess in excess_returns(account, hold)]
    if not all(_varies(excess) for _, excess in readings):
        return NO_EVIDENCE, f"Its returns hardly ever differ from those of {RIVAL}."
    (harsher, excess), (kinder, _) = sorted(readings, key=lambda reading: reading[0].statistic)
    return _Contest(excess, harsher, kinder)


def _varies(excess: Floats) -> bool:
    differing = int(np.count_nonzero(np.abs(excess) > NEGLIGIBLE))
    return is_long_enough(differing) and bool(np.ptp(excess) > NEGLIGIBLE)


def _summed_exposure(account: Account) -> Floats:
    """Over the closes before each bar. The second stands in for the first, which has no fill."""
    exposure = account.column("exposure")
    return np.cumsum(np.concatenate([exposure[1:2], exposure[1:-1]]))


def _family_wise(contests: Sequence[_Contest], seed: int) -> Floats:
    """Corrected p-values. StepM's lie between those of each test alone and Holm's, so it is run
    only if the two disagree on some verdict."""
    alone = np.array([contest.harsher.p_above for contest in contests])
    bound = holm(alone)
    if not ((alone <= SIZE) & (bound > SIZE)).any():
        return bound
    # Each column's mean is its t statistic, with a standard error of 1.
    gains = [(c.excess - c.harsher.mean) / c.harsher.error + c.harsher.statistic for c in contests]
    return np.clip(step_m(np.column_stack(gains), seed), np.maximum(alone, 1 / DRAWS), bound)


def _judge(
    account: Account, contest: _Contest, p_above: float, p_below: float, trials: int
) -> tuple[str, str]:
    allowing = f", allowing for {trials:,} trials" if trials > 1 else ""
    if p_below <= SIZE:
        evidence = f"({format_p(p_below)}{allowing})"
        return WORSE, f"After costs it trailed {RIVAL} beyond what luck explains {evidence}."
    if contest.harsher.mean <= 0:
        return NO_EVIDENCE, f"After costs it did no better than {RIVAL}."
    if np.prod(1 + account.trading_returns) <= 1:
        return NO_EVIDENCE, f"It beat {RIVAL}, but its trades lost money after costs."
    evidence = f"({format_p(p_above)}{allowing})"
    if p_above > SIZE:
        return NO_EVIDENCE, f"It made money and beat {RIVAL}, which could be luck {evidence}."
    return EDGE, f"After costs it made money and beat {RIVAL} beyond what luck explains {evidence}."
