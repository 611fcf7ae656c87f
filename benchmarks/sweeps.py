"""Sweeps of many variants, beside vectorbt and stock backtrader's `optstrategy`.

    python -m venv .venv-vectorbt && .venv-vectorbt/bin/pip install -r benchmarks/peers-vectorbt.txt
    python benchmarks/sweeps.py

A time is the least CPU time of several runs on one thread, after a first run has let each side
compile. No job is cached. The peer must make the same trades, or this stops. It does not run on
Windows.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

from foretest.core.process import thread_variables

os.environ.update(thread_variables(1))
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an install has its bytecode

import backtrader as bt
import numpy as np
import pandas as pd
import yaml

import foretest
from foretest.core.backtest import length
from foretest.evaluation.backtests import metrics
from foretest.sim.replay import Variant, replay_all
from foretest.study.config.resolve import resolve_study
from foretest.study.forecasting.stage import forecast_all
from foretest.study.jobs.scheduler import start_scheduler
from foretest.study.pipeline import load_data
from foretest.study.trading import replay_jobs

HERE = Path(__file__).absolute().parent
CROSSOVER = HERE.parent / "examples" / "sma_cross.py"
TRAINING_BARS = 1000
STOPS = {
    "threshold_bps": list(range(0, 20, 2)),
    "stop_loss": [0.01, 0.015, 0.02, 0.025, 0.03, 0.04, 0.05, 0.07, 0.1, 0.5],
    "take_profit": [0.01, 0.015, 0.02, 0.025, 0.03, 0.04, 0.05, 0.07, 0.1, 0.5],
}
"""The widest are never reached."""
AVERAGES = {"fast": list(range(5, 55, 5)), "slow": list(range(60, 260, 20))}


def nasdaq():
    config = {"data": {"sample": "nasdaq"}, "strategies": {"held": "buy_and_hold"}}
    [bars] = load_data(resolve_study(config))[1].bars.values()
    return bars


def write_study():
    """The forecast follows the last five bars, so its side changes on about a fifth of them."""
    bars = nasdaq()
    bars = bars.assign(predicted=bars["close"] * (bars["close"] / bars["close"].shift(5)) ** 0.1)
    bars.iloc[TRAINING_BARS:].to_csv("tested.csv")
    bars.iloc[TRAINING_BARS:][["predicted"]].to_csv("forecasts.csv")
    Path("grid.json").write_text(json.dumps(STOPS), encoding="utf-8")
    config = {
        "data": {"sample": "nasdaq"},
        "walk_forward": {"train": TRAINING_BARS},
        "forecasters": {"trend": {"model": "precomputed", "file": "forecasts.csv"}},
        "strategies": {"stops": {"rule": "threshold", "grid": STOPS}},
    }
    Path("study.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")


def launch(*command):
    """Its CPU seconds, its peak gigabytes and what it printed."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        output.seek(0)
        said = output.read()
    if status:
        sys.exit(said)
    unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e9, said


def least_time(call, repeats):
    """With its answer. The first call is not timed."""
    answer, seconds = call(), []
    for _ in range(repeats):
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)
    return min(seconds), answer


def whole_command(peer, repeats):
    ours = sys.executable, "-m", "foretest", "run", "study.yaml", "--jobs", 1, "--out", "run"
    times = {"foretest": [], "vectorbt": []}
    for _ in range(1 + repeats):
        subprocess.run([sys.executable, "-m", "foretest", "cache", "--clear"], capture_output=True)
        times["foretest"].append(launch(*ours, "--overwrite"))
        times["vectorbt"].append(launch(*peer, 0))
    (own, own_memory, _), (theirs, their_memory, _) = (min(each[1:]) for each in times.values())
    print_row(
        "1,000 variants of `threshold` with stops: the whole command, or script",
        f"{own:.1f} s, {own_memory:.2f} GB",
        f"vectorbt: {theirs:.1f} s, {their_memory:.2f} GB",
        f"{theirs / own:.1f}x",
    )


def main_scores(jobs, year):
    first, rows = jobs[0], []
    for backtest in replay_all(
        first.strategy.plugin.cls,
        [Variant(job.strategy.settings) for job in jobs],
        panel=first.panel,
        starts=first.starts,
        forecasts=first.forecasts,
        broker=first.broker,
    ):
        table = backtest.tables["equity"]
        rows.append(
            (
                metrics.total_return(table["equity"]),
                metrics.sharpe_ratio(metrics.returns_over_cash(table), year),
                metrics.drawdowns(table["equity"]).min(),
                length(backtest.tables["trades"]),
            )
        )
    return pd.DataFrame(rows, columns=["total_return", "sharpe", "max_drawdown", "trades"])


def warm_replays(peer, repeats):
    study, market, folds = load_data(resolve_study("study.yaml"))
    with start_scheduler(jobs=1, cache=False, cluster=None, progress=False) as scheduler:
        forecasts = forecast_all(study, market, folds, scheduler).by_label
    *jobs, _hold = replay_jobs(study, market, folds, forecasts, ["trend"])
    own, scores = least_time(partial(main_scores, jobs, market.bars_per_year), repeats)
    theirs = float(launch(*peer, repeats)[2].split()[-1])
    check_same_trades(scores, pd.read_csv("vectorbt.csv"))
    run = partial(foretest.run, "study.yaml", save=False, cache=False, jobs=1)
    judged, _ = least_time(run, repeats)
    for work, seconds in (
        ("Their replays with return, Sharpe ratio, drawdown and trades, in a warm process", own),
        ("The same through `foretest.run`, with every score and verdict", judged),
    ):
        print_row(work, f"{seconds:.2f} s", f"vectorbt: {theirs:.2f} s", f"{theirs / seconds:.1f}x")


def check_same_trades(ours, theirs):
    """vectorbt tries no stop on an entry's own bar, and fills one at its price, so returns are the
    same only where no stop is reached. The number of trades is the same everywhere."""
    unstopped = slice(len(STOPS["stop_loss"]) * len(STOPS["take_profit"]) - 1, None, 100)
    names = ["total_return", "max_drawdown"]
    if not ours["trades"].equals(theirs["trades"]):
        sys.exit(f"vectorbt made other trades:\n{ours['trades'].compare(theirs['trades'])}")
    if not np.allclose(ours[names][unstopped], theirs[names][unstopped], rtol=0, atol=1e-3):
        sys.exit(f"vectorbt has other returns:\n{ours[unstopped]}\n{theirs[unstopped]}")


class LoadedOnce(bt.feeds.PandasData):
    """On one core, backtrader would read the frame anew for each variant."""

    loaded = ()

    def preload(self):
        if not self.loaded:
            super().preload()
            self.loaded = [line.array for line in self.lines]
        for line, values in zip(self.lines, self.loaded, strict=True):
            line.array = values[:]
        self.home()


def optstrategy(strategy, bars):
    """The number of fills of each variant."""
    fills = []

    class Counted(strategy):
        def stop(self):
            fills.append(sum(order.status == order.Completed for order in self.broker.orders))

    cerebro = bt.Cerebro(stdstats=False, maxcpus=1)
    cerebro.adddata(LoadedOnce(dataname=bars))
    cerebro.broker.setcash(1e9)
    cerebro.broker.set_coc(True)  # or a gap at the open would refuse an order for all the cash
    cerebro.optstrategy(Counted, **AVERAGES)
    cerebro.run()
    return fills


def crossovers(repeats):
    strategies = {"cross": {"rule": f"{CROSSOVER}:SmaCross", "grid": AVERAGES}}
    config = {"data": {"sample": "nasdaq"}, "strategies": strategies}
    run = partial(foretest.run, config, save=False, cache=False, jobs=1)
    own, result = least_time(run, repeats)
    strategy, bars = runpy.run_path(str(CROSSOVER), run_name=__name__)["SmaCross"], nasdaq()
    start = time.process_time()
    fills = optstrategy(strategy, bars)
    theirs = time.process_time() - start
    ours = result.fills.groupby("strategy", sort=False).size().drop("buy_and_hold").tolist()
    if ours != fills:
        sys.exit(f"backtrader made other fills:\n{fills}, not\n{ours}")
    print_row(
        "100 variants of a plain crossover strategy, through `foretest.run`",
        f"{own:.2f} s",
        f"`optstrategy`: {theirs:.1f} s",
        f"{theirs / own:.1f}x",
    )


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rows", nargs="+", choices=["command", "warm", "crossover"])
    parser.add_argument(
        "--vectorbt", type=Path, default=HERE.parent / ".venv-vectorbt", help="its environment"
    )
    arguments = parser.parse_args()
    peer = arguments.vectorbt.absolute() / "bin" / "python", HERE / "sweeps_peer.py"
    rows = {
        "command": partial(whole_command, peer),
        "warm": partial(warm_replays, peer),
        "crossover": crossovers,
    }
    print_row("Work", "foretest", "Peer", "foretest is faster by")
    print_row(*["---"] * 4)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["FORETEST_CACHE_DIR"] = str(Path(folder, "cache"))
        write_study()
        for name in arguments.rows or rows:
            rows[name](arguments.repeats)


if __name__ == "__main__":
    main()
