"""Times the trainer beside neuralforecast and beside a plain torch loop.

    python -m venv .venv-peers && .venv-peers/bin/pip install -r benchmarks/peers.txt
    python benchmarks/training.py
    python benchmarks/training.py --rows default --folds 1    # about two minutes a fold
    python benchmarks/training.py --rows same --device cuda

The folds are the last of NASDAQ. Times leave out imports. They are CPU times, or wall times on a
GPU. foretest's is a whole uncached study, with its replays and scores.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from arch.data import nasdaq
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import foretest
from foretest.forecasters.networks.models import CnnLstm

HERE = Path(__file__).parent
PEER_PYTHON = HERE.parent / ".venv-peers" / ("Scripts" if os.name == "nt" else "bin") / "python"
WINDOW = 20


@dataclass(frozen=True)
class Timed:
    seconds: float
    prices: np.ndarray


@dataclass(frozen=True)
class Walk:
    """The last `folds * test` bars of NASDAQ, each forecast from the bar before."""

    bars: pd.DataFrame
    folds: int
    test: int
    device: str

    def ours(self, **settings: object) -> Timed:
        train = len(self.bars) - self.folds * self.test - 1
        config = {
            # The last bar is only ever a target, and as an origin it would begin one more fold.
            "data": {"nasdaq": self.bars.iloc[:-1]},
            "walk_forward": {"train": train, "test": self.test},
            "forecasters": {"lstm": {"model": "lstm", "device": self.device, **settings}},
        }
        clock = time.process_time if self.device == "cpu" else time.perf_counter
        start = clock()
        forecasts = foretest.run(config, save=False, cache=False, jobs=1).forecasts
        seconds = clock() - start
        return Timed(seconds, forecasts.predicted[forecasts.forecaster == "lstm"].to_numpy())

    def peers(self, way: str, **settings: object) -> Timed:
        with tempfile.TemporaryDirectory() as folder:
            self.bars.to_csv(path := Path(folder) / "closes.csv")
            arguments = [path, way, self.device, self.folds, self.test, json.dumps(settings)]
            command = [PEER_PYTHON, HERE / "training_peer.py", *arguments]
            output = subprocess.check_output(list(map(str, command)), cwd=folder, text=True)
        answer = json.loads(output.splitlines()[-1])
        return Timed(answer["seconds"], np.array(answer["prices"]))

    def report(self, title: str, runs: dict[str, Timed]) -> None:
        close = self.bars.close.to_numpy()[-self.folds * self.test - 1 :]
        naive = np.linalg.norm(np.diff(np.log(close)))
        rows = {
            name: {
                "Seconds a fold": run.seconds / self.folds,
                "Over foretest's": run.seconds / runs["foretest"].seconds,
                "RMSE over naive's": np.linalg.norm(np.log(run.prices / close[1:])) / naive,
            }
            for name, run in runs.items()
        }
        show(f"{title}: {self.folds} x {self.test} bars", rows, (".2f", ".1f", ".3f"))


def show(title: str, rows: dict[str, dict[str, float]], formats: tuple[str, ...]) -> None:
    table = pd.DataFrame(rows).T.to_markdown(floatfmt=("", *formats))
    print(title, table, sep="\n\n", end="\n\n")


def same_lstm(walk: Walk, steps: int) -> None:
    sizes = {"units": 64, "window": WINDOW, "batch_size": 64}
    training = {"epochs": 1, "steps_per_epoch": steps, "learning_rate": 0.001, "validation": 0}
    theirs = {
        "encoder_hidden_size": 64,
        "encoder_n_layers": 1,
        "decoder_layers": 1,
        "input_size": WINDOW,
        "windows_batch_size": 64,
        "max_steps": steps,
        "learning_rate": 0.001,
    }
    runs = {
        "foretest": walk.ours(**sizes, **training),
        "neuralforecast, with refits": walk.peers("with_refits", **theirs),
        "neuralforecast, fold by fold": walk.peers("fold_by_fold", **theirs),
    }
    walk.report(f"The same LSTM, {steps} steps", runs)


def default_lstm(walk: Walk) -> None:
    runs = {
        "foretest": walk.ours(),
        "neuralforecast, with refits": walk.peers("with_refits", input_size=WINDOW),
    }
    walk.report(f"Each library's default LSTM, window {WINDOW}", runs)


class PlainCnnLstm(nn.Module):
    """The layers and sizes of a `CnnLstm`, written the usual way."""

    def __init__(self, like: CnnLstm) -> None:
        super().__init__()
        self.blocks = nn.Sequential()
        for inputs in (1, like.filters, like.filters):
            convolution = nn.Conv1d(inputs, like.filters, like.kernel, padding=like.kernel // 2)
            self.blocks.extend([convolution, nn.ReLU(), nn.MaxPool1d(2, padding=1)])
        self.lstm = nn.LSTM(like.filters, like.units, batch_first=True)
        self.output = nn.Linear(like.units, 1)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        return self.output(self.lstm(self.blocks(windows.mT).mT)[0][:, -1])


def plain_loop(bars: pd.DataFrame, epochs: int) -> float:
    returns = 100 * torch.tensor(np.diff(np.log(bars.close.to_numpy())), dtype=torch.float32)
    samples = returns.unfold(0, WINDOW + 1, 1)
    dataset = TensorDataset(samples[:, :-1, None], samples[:, -1:])
    network = PlainCnnLstm(CnnLstm())
    optimiser = torch.optim.Adam(network.parameters())
    start = time.process_time()
    for _ in range(epochs):
        for windows, targets in DataLoader(dataset, batch_size=32, shuffle=True):
            optimiser.zero_grad()
            nn.functional.mse_loss(network(windows), targets).backward()
            optimiser.step()
    return epochs * len(dataset) / (time.process_time() - start)


def our_loop(bars: pd.DataFrame, epochs: int, batch: int | None = None) -> float:
    model = CnnLstm(epochs=epochs, steps_per_epoch=None, validation=0, batch_size=batch)
    start = time.process_time()
    model.fit(bars)
    return epochs * (len(bars) - WINDOW - 1) / (time.process_time() - start)


def throughput(bars: pd.DataFrame, epochs: int) -> None:
    plain_loop(bars[:200], 1), our_loop(bars[:200], 1)  # warm up
    plain = plain_loop(bars, epochs)
    rates = {
        "DataLoader loop, batch 32": plain,
        "foretest, batch 32": our_loop(bars, epochs, 32),
        "foretest, default batch": our_loop(bars, epochs),
        "foretest, batch 256": our_loop(bars, epochs, 256),
    }
    rows = {
        name: {"Samples a second": rate, "Over the loop's": rate / plain}
        for name, rate in rates.items()
    }
    show("CNN-LSTM training", rows, (",.0f", ".1f"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    rows = ["same", "throughput", "default"]
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows[:2])
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--test", type=int, default=250, help="bars in a fold")
    parser.add_argument("--steps", type=int, default=300, help="for the same LSTM")
    parser.add_argument("--epochs", type=int, default=10, help="for the throughput")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="for the LSTMs")
    args = parser.parse_args()
    torch.set_num_threads(1)
    bars = nasdaq.load().drop(columns="Adj Close").rename(columns=str.lower).astype(float)
    Walk(bars[:400], 1, 100, args.device).ours(epochs=1)  # warm up
    walk = Walk(bars, args.folds, args.test, args.device)
    if "same" in args.rows:
        same_lstm(walk, args.steps)
    if "default" in args.rows:
        default_lstm(walk)
    if "throughput" in args.rows:
        throughput(bars, args.epochs)


if __name__ == "__main__":
    main()
