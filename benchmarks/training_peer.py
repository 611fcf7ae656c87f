"""neuralforecast's side of training.py, which runs it in the peers' environment.

Takes a CSV of closes, the way to walk forward, a device, a number of folds and of bars in each,
and the LSTM's settings as JSON. Prints the seconds taken and the one-step forecasts as JSON.
"""

import json
import logging
import sys
import time
import warnings

import pandas as pd
import torch
from neuralforecast import NeuralForecast
from neuralforecast.models import LSTM

QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}


def forecast(series: pd.DataFrame, settings: dict, **windows: int) -> list[float]:
    model = NeuralForecast([LSTM(h=1, **QUIET, **settings)], freq=1)
    return model.cross_validation(series, step_size=1, **windows)["LSTM"].tolist()


def with_refits(series: pd.DataFrame, settings: dict, folds: int, test: int) -> list[float]:
    """The library's own walk-forward."""
    return forecast(series, settings, n_windows=folds * test, refit=test)


def fold_by_fold(series: pd.DataFrame, settings: dict, folds: int, test: int) -> list[float]:
    """A loop of the user's around it, in which each fold is predicted as one batch."""
    ends = range(len(series) - (folds - 1) * test, len(series) + 1, test)
    return [price for end in ends for price in forecast(series[:end], settings, n_windows=test)]


def main() -> None:
    path, way, device, folds, test, given = sys.argv[1:]
    settings = json.loads(given) | {"accelerator": device, "devices": 1}
    clock = time.process_time if device == "cpu" else time.perf_counter
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    close = pd.read_csv(path)["close"]
    series = pd.DataFrame({"unique_id": "series", "ds": close.index, "y": close})
    forecast(series[:100], settings | {"max_steps": 1}, n_windows=1)  # warm up
    walk = {"with_refits": with_refits, "fold_by_fold": fold_by_fold}[way]
    start = clock()
    prices = walk(series, settings, int(folds), int(test))
    print(json.dumps({"seconds": clock() - start, "prices": prices}))


if __name__ == "__main__":
    main()
