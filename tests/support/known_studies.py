"""Whole studies whose right verdict is known: of noise, and of a planted autocorrelation."""

import numpy as np
import pandas as pd
from synthetic import ar1_returns, bars_from_returns

import foretest


class Reversion(foretest.Forecaster):
    """Expects the price to close a share of its distance from a moving average on each bar."""

    window: int = 20
    pull: float = 0.001
    """Below zero, it follows the trend instead."""

    def predict(self, bars, origins):
        level = np.log(bars["close"])
        distance = (level.rolling(self.window, min_periods=1).mean() - level).to_numpy()
        moves = np.outer(self.pull * distance[origins], np.arange(1, self.horizon + 1))
        return bars["close"].to_numpy()[origins, None] * np.exp(moves)


def clustered_returns(count, seed, symbols=1):
    """GARCH(1, 1) with t(5) shocks and 1% volatility: a column a symbol, correlated 0.8."""
    draws = np.random.default_rng([seed, 2]).standard_t(5, (count, symbols + 1)) * np.sqrt(3 / 5)
    shocks = np.sqrt(0.8) * draws[:, :1] + np.sqrt(0.2) * draws[:, 1:]
    if symbols == 1:
        shocks = draws[:, :1]
    variance = np.full(symbols, 1e-4)
    for bar in range(count):
        shocks[bar] *= np.sqrt(variance)
        variance = 2e-6 + 0.1 * shocks[bar] ** 2 + 0.88 * variance
    return shocks


def noise_study(seed, *, drift=0.0, bars=1500, horizon=1, symbols=1, trade=True):
    """20 forecasters and 40 backtests on a random walk.

    Trading is free and the pull is faint, so being wrong costs next to nothing: noise passes most
    easily then.
    """
    returns = clustered_returns(bars, seed, symbols) + drift
    grid = {"window": [3, 5, 10, 20, 50, 100, 200, 350, 500, 5000], "pull": [0.001, -0.001]}
    signs = {"rule": "threshold", "grid": {"short": [False, True]}}
    config = {
        "data": {f"S{i}": bars_from_returns(column) for i, column in enumerate(returns.T)},
        "horizon": horizon,
        "walk_forward": {"train": bars // 3, "test": bars},
        "forecasters": {"average": {"model": Reversion, "grid": grid}},
        "strategies": {"sign": signs} if trade else {"buy_and_hold": {"rule": "buy_and_hold"}},
        "broker": {"commission_bps": 0, "slippage_bps": 0},
        "seed": seed,
    }
    return foretest.run(config, save=False, cache=False, jobs=1).scores


def planted_study(seed, *, test=250):
    """`arima` on 4,000 bars of AR(1) returns with coefficient 0.2, at the default costs."""
    config = {
        "data": {"AR": bars_from_returns(ar1_returns(4000, 0.2, seed=seed))},
        "walk_forward": {"test": test},
        "forecasters": {"arima": {"model": "arima"}},
        "seed": seed,
    }
    return foretest.run(config, save=False, cache=False, jobs=1).scores


def claims(scores):
    """Whether any forecast is called `better`, and whether any backtest has an `edge`."""
    verdicts = pd.concat([scores.forecasts["verdict"], scores.forecasters["verdict"]])
    return {
        "better": bool((verdicts == "better").any()),
        "edge": bool((scores.backtests["verdict"] == "edge").any()),
    }
