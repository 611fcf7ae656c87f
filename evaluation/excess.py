"""What a backtest made beyond what its exposure to the market explains."""

import numpy as np

from foretest.core.forecast import Floats
from foretest.evaluation.accounts import Account
from foretest.evaluation.trading import alpha_beta


def excess_returns(own: Floats, account: Account, hold: Account) -> dict[str, Floats]:
    """The account's `own` returns less a multiple of buy-and-hold's, by the name of that multiple.

    Each multiple alone can be fooled. The whole run's mean exposure is hindsight, which flatters
    contrarian rules. The mean so far lags, which flatters a rule that buys late into a rising
    market. Both miss what is held only between closes, and a taste for the wildest symbols.
    """
    market = hold.trading_returns
    # Whole lots or a volume cap leave buy-and-hold partly in cash, so exposure is relative to its.
    held, full = _summed_exposure(account), _summed_exposure(hold)
    so_far = np.divide(held, full, out=np.zeros(len(held)), where=full > 0)
    _, beta = alpha_beta(own, market, 1)
    return {
        "mean exposure so far": own - so_far * market,
        "mean exposure": own - so_far[-1] * market,
        "beta": own - np.nan_to_num(beta) * market,
    }


def _summed_exposure(account: Account) -> Floats:
    """Over the closes before each bar. The second stands in for the first, which has no fill."""
    exposure = account.column("exposure")
    return np.cumsum(np.concatenate([exposure[1:2], exposure[1:-1]]))
