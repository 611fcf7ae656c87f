"""LightGBM on the study's features, stopped early on the validation bars.

It needs `pip install lightgbm`. Without early stopping, `model: sklearn` with
`estimator: "lightgbm:LGBMRegressor"` does the same with no code.
"""

import lightgbm
import numpy as np

import foretest

BAR = ["open", "high", "low", "close", "volume"]


class BoostedTrees(foretest.Forecaster):
    leaves: int = 7
    reads = ()

    def fit(self, past):
        inputs, log_close = past.drop(columns=BAR), np.log(past["close"])
        cut = len(past) - self.validation_bars(len(past))
        params = {"num_leaves": self.leaves, "learning_rate": 0.03, "seed": self.seed}
        params |= {"num_threads": self.threads, "force_col_wise": True, "verbose": -1}
        self.boosters = []
        for step in range(1, self.horizon + 1):
            ahead = -log_close.diff(-step)
            # The last labels before the cut reach into the validation bars, so they are left out.
            train = lightgbm.Dataset(inputs[: cut - step], ahead[: cut - step])
            held_out = lightgbm.Dataset(inputs[cut:-step], ahead[cut:-step])
            stop = lightgbm.early_stopping(20, verbose=False)
            self.boosters.append(lightgbm.train(params, train, 500, [held_out], callbacks=[stop]))

    def predict(self, bars, origins):
        inputs = bars.drop(columns=BAR).iloc[origins]
        steps = [booster.predict(inputs) for booster in self.boosters]
        return foretest.Forecast(log_returns=np.column_stack(steps))
