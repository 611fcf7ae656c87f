"""Series with a planted rule, whose best possible forecast is therefore known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from synthetic import bars_from_returns

VOLATILITY = 0.01


def noise(past):
    return 0.0


def ar1(past):
    return 0.3 * past[-1]


def agreement(past):
    """Up after two moves the same way, down after a reversal. No linear model can see it."""
    return 0.4 * VOLATILITY * np.sign(past[-1] * past[-2])


def weekday(past):
    """Mondays fall and Fridays rise. The bars are business days, the first a Monday."""
    return {0: -0.5, 4: 0.5}.get(len(past) % 5, 0.0) * VOLATILITY


@dataclass(frozen=True)
class Planted:
    bars: pd.DataFrame
    expected: np.ndarray
    """Each bar's expected log return, given the bars before it."""

    def rmse_share(self, origins, prices):
        """How much of the true model's one-step RMSE gain over "no change" these prices get."""
        close = self.bars["close"].to_numpy()
        actual = np.log(close[origins + 1] / close[origins])
        naive, true, model = (
            np.sqrt(np.mean((actual - forecast) ** 2))
            for forecast in (0.0, self.expected[origins + 1], np.log(prices / close[origins]))
        )
        return (naive - model) / (naive - true)

    def true_hit_ratio(self, origins):
        close = self.bars["close"].to_numpy()
        return np.mean((self.expected[origins + 1] > 0) == (close[origins + 1] > close[origins]))


def plant(rule, count, *, seed=0):
    """Log returns are `rule(earlier returns)` plus normal noise."""
    returns = VOLATILITY * np.random.default_rng([seed, 2]).standard_normal(count)
    expected = np.zeros(count)
    for bar in range(2, count):
        expected[bar] = rule(returns[:bar])
        returns[bar] += expected[bar]
    return Planted(bars_from_returns(returns, seed=seed), expected)
