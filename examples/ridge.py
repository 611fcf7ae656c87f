"""A forecaster of your own: ridge regression of the next returns on the last few."""

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import foretest


class LaggedRidge(foretest.Forecaster):
    lags: int = 5
    alpha: float = 0.1
    reads = ()  # it opens no file, so its results may be cached

    def fit(self, past):
        log_close = np.log(past["close"])
        ahead = pd.concat([-log_close.diff(-step) for step in range(1, self.horizon + 1)], axis=1)
        known = slice(self.lags, -self.horizon)
        self.ridge = Ridge(self.alpha).fit(self.inputs(past)[known], ahead.to_numpy()[known])

    def predict(self, bars, origins):
        returns = self.ridge.predict(self.inputs(bars)[origins]).reshape(len(origins), -1)
        return bars["close"].to_numpy()[origins, None] * np.exp(returns)

    def inputs(self, bars):
        return np.log(bars["close"]).diff().shift(range(self.lags)).to_numpy()
