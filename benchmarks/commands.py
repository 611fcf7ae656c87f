"""Time the command from start to exit, and measure how it scales.

python benchmarks/commands.py            # start-up, the demo, the cache, two cores
python benchmarks/commands.py scaling    # ten times the symbols, and ten times the bars
python benchmarks/commands.py models     # each model on the NASDAQ sample
python benchmarks/commands.py threads    # one large fit, on one thread and on two
python benchmarks/commands.py gpu --files "prices/*.csv"    # networks on the CPU and on a GPU
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import yaml

from foretest.forecasters.registry import MODELS

Row = tuple[str, ...]


def measure(*arguments: str, cold: bool = False, status: int = 0) -> tuple[float, float]:
    """Seconds, and the peak gigabytes of the command and its workers together."""
    if cold:
        shutil.rmtree(os.environ["FORETEST_CACHE_DIR"], ignore_errors=True)
    shutil.rmtree("runs", ignore_errors=True)
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        start, peak = time.perf_counter(), 0
        command = [sys.executable, "-m", "foretest", *arguments]
        process = psutil.Popen(command, stdout=output, stderr=output)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children()]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                process.wait(0.2)
        seconds = time.perf_counter() - start
        if process.returncode != status:
            output.seek(0)
            raise SystemExit(f"{' '.join(arguments)} failed:\n{output.read()}")
    return seconds, peak / 1e9


def write_study(name: str, symbols: int, bars: int, **config: object) -> str:
    rng = np.random.default_rng(0)
    is_daily = bars <= 5000
    times = pd.date_range("2000-01-03", periods=bars, freq="B" if is_daily else "min", name="time")
    Path(name).mkdir()
    for number in range(symbols):
        path = 100 * np.exp(np.cumsum(rng.normal(0, 0.005 if is_daily else 0.0003, 2 * bars)))
        table = pd.DataFrame({"open": path[::2], "close": path[1::2]}, times)
        table = table.assign(high=table.max(axis=1), low=table.min(axis=1), volume=1e6)
        table.to_csv(f"{name}/S{number}.csv", float_format="%.4f")
    text = yaml.safe_dump({"data": {"files": f"{name}/*.csv"}, **config})
    Path(f"{name}.yaml").write_text(text, encoding="utf-8")
    return f"{name}.yaml"


def everyday() -> Iterator[Row]:
    def timed(work: str, *arguments: str, **how: bool | int) -> Row:
        return work, f"{measure(*arguments, **how)[0]:.1f} s"

    yield from [("Work", "Time"), ("---", "---")]
    yield timed("`foretest --help`", "--help")
    yield timed("A config error", "demo", "--set", "broker.csh=1", status=2)
    mistake = "forecasters.cnn_lstm.windw=5"
    yield timed("An error in a network's settings", "demo", "--set", mistake, status=2)
    yield timed("The demo, nothing cached", "demo", cold=True)
    yield timed("The demo with a cost changed", "demo", "--set", "broker.commission_bps=2")
    cheaper = ("--set", "broker.commission_bps=3", "--set", "tearsheets=0")
    yield timed("The same without tearsheets", "demo", *cheaper)
    demo = str(files("foretest.configs") / "demo.yaml")
    yield timed("`signal` on the demo, cached", "signal", demo, "--max-age", "99999d")
    yield timed("`audit` of the demo, cached", "audit", demo)
    study = write_study("ten", 10, 3500, forecasters={"lstm": "lstm"}, tearsheets=0)
    one, two = (measure("run", study, "--jobs", jobs, cold=True)[0] for jobs in "12")
    ratio = f"{one:.0f} s and {two:.0f} s: {one / two:.2f}x"
    yield "An LSTM on 10 symbols (100 fits), on one core and on two", ratio


def scaling() -> Iterator[Row]:
    yield from [("Study", "Time", "Memory", "Time at ten times the size"), ("---",) * 4]
    for test, sizes in ((250, [(10, 5000), (100, 5000)]), (5000, [(1, 100_000), (1, 1_000_000)])):
        smaller = None
        for symbols, bars in sizes:
            folds = {"train": 4 * test, "test": test, "window": "rolling"}
            forecasters = {"drift": "drift", "svm": "svm", "arima": "arima"}
            study = write_study(
                f"{symbols}x{bars}", symbols, bars, walk_forward=folds, forecasters=forecasters
            )
            seconds, memory = measure("run", study, cold=True)
            growth = f"{seconds / smaller:.1f}x" if smaller else ""
            yield f"{symbols} x {bars:,} bars", f"{seconds:.0f} s", f"{memory:.1f} GB", growth
            smaller = seconds


def models() -> Iterator[Row]:
    yield from [("Model", "Time"), ("---", "---")]
    need_more = ("factor", "sklearn", "ensemble", "precomputed", "chronos")
    for model in MODELS:
        if model not in ("naive", *need_more):
            alone = ("--set", f"forecasters={{it: {model}}}", "--set", "tearsheets=0")
            yield f"`{model}`", f"{measure('demo', *alone, cold=True)[0]:.1f} s"


def threads() -> Iterator[Row]:
    yield from [("Model", "One thread", "Two", "Faster by"), ("---",) * 4]
    steps = {"batch_size": 1024, "steps_per_epoch": 64, "early_stopping": False}
    for model in ("lstm", "cnn_lstm", "transformer_bilstm"):
        net = {"model": model, "pooled": True, "inputs": ["ohlcv", "indicators"], **steps}
        study = write_study(
            model, 10, 2260, walk_forward={"holdout": 0.2}, forecasters={"net": net}
        )
        counts = [("--set", f"forecasters.net.threads={count}") for count in (1, 2)]
        one, two = (measure("run", study, *each, cold=True)[0] for each in counts)
        yield f"`{model}`", f"{one:.1f} s", f"{two:.1f} s", f"{one / two:.2f}x"


def gpu(prices: Path | None) -> Iterator[Row]:
    yield from [("Work", "On the cores", "On the GPU"), ("---",) * 3]
    passes = {"epochs": 20, "steps_per_epoch": None, "batch_size": 64, "early_stopping": False}
    hybrid = {"model": "transformer_bilstm", "pooled": True, "window": 60, **passes}
    stocks = {"data": {"files": str(prices)}} if prices else {}
    for work, net, folds in (
        ("One pooled Transformer-BiLSTM", hybrid, {"holdout": 0.2}),
        ("320 LSTM fits", {"model": "lstm"}, {"train": 1000, "test": 40}),
    ):
        config = {"walk_forward": folds, "forecasters": {"net": net}, **stocks}
        study = write_study(net["model"], 10, 2260, **config)
        on = [("--set", f"forecasters.net.device={device}") for device in ("cpu", "cuda")]
        yield work, *(f"{measure('run', study, *each, cold=True)[0]:.1f} s" for each in on)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tables = {table.__name__: table for table in (everyday, scaling, models, threads, gpu)}
    parser.add_argument("table", nargs="?", choices=tables, default="everyday")
    parser.add_argument("--files", type=Path, help="ten stocks, for gpu. Default: random walks")
    args = parser.parse_args()
    rows = tables[args.table]
    if rows is gpu:
        rows = partial(gpu, args.files and args.files.absolute())
    home = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FORETEST_CACHE_DIR"] = str(Path(folder, "cache"))
        os.chdir(folder)
        for row in rows():
            print(f"| {' | '.join(row)} |", flush=True)
        os.chdir(home)


if __name__ == "__main__":
    main()
