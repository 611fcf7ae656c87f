"""Ordinary user code that the look-ahead check and the seeding must leave in peace."""

import random
import threading

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from small_studies import command, rows_of, run, write_study

import foretest


class MonteCarlo(foretest.Forecaster):
    """Its draws depend on how many origins it is asked about."""

    def predict(self, bars, origins):
        shocks = np.random.normal(0, 0.01, (50, len(origins))).mean(axis=0)
        return bars["close"].to_numpy()[origins] * np.exp(shocks)


class Squeezes(foretest.Forecaster):
    def predict(self, bars, origins):
        return (bars[["close"]].to_numpy()[origins] * 1.001).squeeze()


class HoldsALock(Squeezes):
    def fit(self, past):
        self.lock = threading.Lock()  # which can be neither copied nor pickled


@pytest.mark.parametrize("model", [MonteCarlo, Squeezes, HoldsALock])
def test_an_honest_forecaster_passes(model):
    assert len(rows_of(run(forecasters={"it": model}).forecasts, forecaster="it")) == 300


def test_stop_is_called_once_after_the_whole_replay():
    lengths = []

    class Reports(bt.Strategy):
        def next(self):
            self.order_target_size(target=len(self) % 2)

        def stop(self):
            lengths.append(len(self))

    run(forecasters={}, strategies={"it": Reports})
    assert lengths == [500]


def test_a_strategy_may_compute_from_a_raw_array_if_it_looks_only_back():
    class Vectorised(bt.Strategy):
        def __init__(self):
            self.rose = pd.Series(self.data.close.array).diff().gt(0).to_numpy()

        def next(self):
            self.order_target_size(target=int(self.rose[len(self) - 1]))

    assert len(rows_of(run(forecasters={}, strategies={"it": Vectorised}).fills, strategy="it"))


def test_a_run_leaves_the_callers_generators_alone():
    def draws(between):
        random.seed(1)
        np.random.seed(1)
        between()
        return random.random(), np.random.random()

    assert draws(lambda: run(forecasters={"it": MonteCarlo})) == draws(lambda: None)


def test_torch_is_seeded_even_if_the_fit_is_the_first_to_import_it(tmp_path):
    code = """
        import foretest

        class Late(foretest.Forecaster):
            def fit(self, past):
                import torch

                self.scale = 1 + torch.rand(1).item() / 100

            def predict(self, bars, origins):
                return bars["close"].to_numpy()[origins] * self.scale
    """
    config = write_study(tmp_path, {"it": "mine.py:Late"}, code=code)
    command("run", config, "--out", "fresh", "--jobs", 1, "--no-cache", cwd=tmp_path)
    again = foretest.run(config, save=False, jobs=1, cache=False)
    pd.testing.assert_frame_equal(foretest.load_run(tmp_path / "fresh").forecasts, again.forecasts)


@pytest.mark.parametrize(
    "blurred", [lambda close: close.astype(np.float32), lambda close: np.exp(np.log(close))]
)
def test_rounding_is_not_traded_as_a_signal(blurred):
    class Unchanged(foretest.Forecaster):
        def predict(self, bars, origins):
            return blurred(bars["close"].to_numpy()[origins])

    assert rows_of(run(forecasters={"it": Unchanged}).fills, forecaster="it").empty
