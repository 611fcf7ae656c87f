"""A statsforecast model: fitted once a fold, and then run forward over the bars up to each origin.

Any of its models that has `forward` will do. docs/extending.md says how to install it.
"""

import numpy as np
from statsforecast.models import AutoETS

import foretest


class Ets(foretest.Forecaster):
    context: int = 250
    reads = ()

    def fit(self, past):
        self.ets = AutoETS(model="AZN").fit(np.log(past["close"].to_numpy()[-self.context :]))

    def predict(self, bars, origins):
        log_close = np.log(bars["close"].to_numpy())
        windows = (log_close[: origin + 1][-self.context :] for origin in origins)
        return np.exp([self.ets.forward(window, self.horizon)["mean"] for window in windows])
