"""Fits and asks a forecaster as a study does, without the rest of the study."""

import numpy as np

from foretest.study import fitting


def holdout(model, bars, train, *, seed=0, symbol="X"):
    """The origins after `train` bars that have a next bar, their forecast, and the fit's log."""
    fitted, log = fitting.fit(model, {symbol: bars.iloc[:train]}, seed)
    origins = np.arange(train, len(bars) - 1)
    return origins, fitting.predict(fitted, symbol, bars, origins), log


def error_against_naive(model, bars, train):
    """The one-step RMSE of log returns, over that of "no change"."""
    origins, forecast, _ = holdout(model, bars, train)
    close = bars["close"].to_numpy()
    errors = np.log(forecast.prices[:, 0] / close[origins + 1])
    return np.linalg.norm(errors) / np.linalg.norm(np.log(close[origins] / close[origins + 1]))


def share_of_best_gain(model, bars, train, expected_returns):
    """How much of the true model's RMSE gain over "no change" a forecaster gets."""
    returns = np.diff(np.log(bars["close"].to_numpy()))[train:]
    best = np.linalg.norm(returns - expected_returns[train + 1 :]) / np.linalg.norm(returns)
    return (1 - error_against_naive(model, bars, train)) / (1 - best)
