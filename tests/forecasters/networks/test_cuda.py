"""A captured step must train as an ordinary one would, whatever else the GPU is doing."""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from fitted import holdout
from gpu import needs_gpu
from synthetic import random_walk
from torch import nn

from foretest.core.errors import RunError
from foretest.core.process import turn
from foretest.forecasters.networks import cuda, learner, models
from foretest.forecasters.networks.base import Network
from foretest.forecasters.registry import MODELS
from foretest.study.config.study import MODEL_CATALOG

pytestmark = needs_gpu

BARS = random_walk(600)
NETWORKS = [
    MODEL_CATALOG.find(name, Path()).cls for name, home in MODELS.items() if ".networks." in home
]
each_network = pytest.mark.parametrize("network", NETWORKS)
QUICK = {"epochs": 3, "steps_per_epoch": 5, "shrink": False, "early_stopping": False}
SPARE = np.random.default_rng(0)


def moves(model, seed=0, train=400):
    origins, forecast, log = holdout(model, BARS, train, seed=seed)
    return np.log(forecast.prices[:, 0] / BARS["close"].to_numpy()[origins]), log


def was_captured(log):
    return not any("CUDA graph" in note for note in log.notes)


@each_network
def test_on_whole_batches_the_gpu_learns_what_the_cpu_does(network):
    """One batch holds every sample, so the two devices' different draws do not matter."""
    (on_cpu, cpu_log), (on_gpu, gpu_log) = (
        moves(network(device=device, batch_size=1000, learning_rate=0.001, **QUICK))
        for device in ("cpu", "cuda")
    )
    assert was_captured(gpu_log)
    np.testing.assert_allclose(gpu_log.train_loss, cpu_log.train_loss, rtol=1e-3)
    np.testing.assert_allclose(gpu_log.validation_loss, cpu_log.validation_loss, rtol=1e-3)
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.02 * np.abs(on_cpu).max())


@each_network
def test_qlike_is_captured_too_and_learns_what_the_cpu_does(network):
    settings = {"target": "volatility", "horizon": 5, "batch_size": 1000, **QUICK}
    (_, on_cpu, cpu_log), (_, on_gpu, gpu_log) = (
        holdout(network(device=device, learning_rate=0.001, **settings), BARS, 400)
        for device in ("cpu", "cuda")
    )
    assert was_captured(gpu_log)
    np.testing.assert_allclose(gpu_log.train_loss, cpu_log.train_loss, rtol=1e-3)
    np.testing.assert_allclose(gpu_log.validation_loss, cpu_log.validation_loss, rtol=1e-3)
    np.testing.assert_allclose(on_gpu.volatility, on_cpu.volatility, rtol=2e-3)


@each_network
def test_a_captured_fit_equals_an_eager_one_with_dropout_too(network, monkeypatch):
    model = network(device="cuda", dropout=0.3, **QUICK)
    captured, _ = moves(model)
    cuda.release_memory()
    monkeypatch.setattr(learner.Learner, "capture", lambda *_: None)
    eager, _ = moves(model)
    cuda.release_memory()
    np.testing.assert_allclose(captured, eager, atol=1e-3 * np.abs(eager).max())


@each_network
@pytest.mark.parametrize("shape", [{}, {"window": 200, "batch_size": 8}], ids=["usual", "long"])
def test_a_fit_repeats_to_the_last_bit_whatever_ran_before_it_or_beside_it(network, shape):
    model = network(device="cuda", dropout=0.2, **shape, **QUICK)

    def fit(seed):
        with turn():
            return moves(model, seed, train=500 + 10 * seed)[0]

    alone = []
    for seed in range(3):
        cuda.release_memory()
        alone.append(fit(seed))
    with ThreadPoolExecutor(3) as threads:
        together = list(threads.map(fit, [2, 1, 0, 0, 1, 2]))
    for got, seed in zip(together, [2, 1, 0, 0, 1, 2], strict=True):
        np.testing.assert_array_equal(got, alone[seed])


def test_torchs_state_is_left_alone():
    def state():
        flags = torch.backends.cudnn.deterministic, torch.cuda.get_sync_debug_mode()
        return torch.cuda.get_rng_state().tolist(), torch.cuda.current_stream(), flags

    before = state()
    moves(models.Lstm(device="cuda", dropout=0.5, **QUICK))
    assert state() == before


class Habit(nn.Module):
    def __init__(self, habit):
        super().__init__()
        self.habit, self.calls = habit, 0
        self.norm = nn.BatchNorm1d(20)
        self.output = nn.utils.parametrizations.weight_norm(nn.Linear(20, 1))

    def forward(self, windows):
        inputs = self.norm(windows.flatten(1))
        match self.habit if self.training else "none":
            case "branches on a value":
                inputs = inputs if inputs.sum() > 0 else -inputs
            case "selects by a mask":
                inputs = inputs + inputs[inputs > 0].mean()
            case "makes a tensor":
                inputs = inputs * torch.tensor([2.0]).to(inputs.device)
            case "synchronizes":
                torch.cuda.synchronize()
            case "waits for an event":
                torch.cuda.current_stream().record_event().synchronize()
            case "counts its calls":
                self.calls += 1
                inputs = inputs / self.calls
            case "tosses a coin":
                inputs = inputs * random.random()
            case "has a generator":
                inputs = inputs * SPARE.random()
        return self.output(inputs)


class Mine(Network):
    habit: str = "none"

    def build(self, inputs):
        return Habit(self.habit)


class Stacked(Network):
    def build(self, inputs):
        network = models.Lstm(layers=2).build(inputs)
        network.recurrent.dropout = 0.3
        return network


def test_dropout_between_recurrent_layers_repeats_beside_other_fits():
    def fit(seed):
        with turn():
            return moves(Stacked(device="cuda", **QUICK | {"steps_per_epoch": 100}), seed)

    alone = [fit(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as threads:
        for (expected, _), (got, log) in zip(alone, threads.map(fit, range(3)), strict=True):
            np.testing.assert_array_equal(got, expected)
            assert was_captured(log)


def test_a_users_module_is_captured_too():
    _, log = moves(Mine(device="cuda", **QUICK))
    assert was_captured(log)


@pytest.mark.parametrize(
    "habit",
    [
        "branches on a value",
        "selects by a mask",
        "makes a tensor",
        "counts its calls",
        "tosses a coin",
        "has a generator",
        "synchronizes",
        "waits for an event",
    ],
)
def test_a_module_that_a_graph_would_not_repeat_trains_eagerly_and_says_so(habit):
    other = models.Lstm(device="cuda", dropout=0.2, **QUICK)
    before, _ = moves(other)
    _, log = moves(Mine(habit=habit, device="cuda", batch_size=1000, **QUICK))
    assert not was_captured(log)
    if habit not in ("tosses a coin", "has a generator", "branches on a value"):  # left to chance
        _, on_cpu = moves(Mine(habit=habit, batch_size=1000, **QUICK))
        np.testing.assert_allclose(log.train_loss, on_cpu.train_loss, rtol=1e-3)
    np.testing.assert_array_equal(moves(other)[0], before)


def test_running_out_of_memory_names_the_setting_and_spoils_nothing():
    bars, small = random_walk(80_000, freq="min"), models.Lstm(device="cuda", **QUICK)
    before, _ = moves(small)
    with pytest.raises(RunError, match=r"out of memory\. Lower batch_size from 60000"):
        models.Lstm(device="cuda", batch_size=60_000, window=1000, units=2048).fit(bars)
    np.testing.assert_array_equal(moves(small)[0], before)
