"""Studies small enough to run many times in tests."""

import os
import subprocess
import sys
import time
from textwrap import dedent

import yaml
from processes import python
from synthetic import random_walk

import foretest

FOLDS = {"train": 200, "test": 100}


def study(bars=None, forecasters=None, **more):
    bars = random_walk(500) if bars is None else bars
    return {
        "data": {"files": bars if isinstance(bars, dict) else {"A": bars}},
        "walk_forward": FOLDS,
        "forecasters": {"drift": {"model": "drift"}} if forecasters is None else forecasters,
        "tearsheets": 0,
        **more,
    }


def run(bars=None, forecasters=None, **more):
    return foretest.run(study(bars, forecasters, **more), save=False, jobs=1)


def write_study(folder, forecasters=None, bars=None, code=None, **more):
    """Write A.csv, study.yaml and, if there is code, mine.py."""
    (random_walk(500) if bars is None else bars).to_csv(folder / "A.csv")
    if code:
        (folder / "mine.py").write_text(dedent(code))
    config = study(None, forecasters, **more) | {"data": {"files": ["A.csv"]}}
    (folder / "study.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return folder / "study.yaml"


def rows_of(table, **where):
    for column, value in where.items():
        table = table[table[column] == value]
    return table.reset_index(drop=True)


def start_command(*arguments, cwd, **options):
    """In a new interpreter, as from a shell."""
    return subprocess.Popen(
        [sys.executable, "-m", "foretest", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"COLUMNS": "120"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def command(*arguments, cwd):
    return python("from foretest.cli.main import main; main()", *arguments, cwd=cwd)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


LOGGING_MODEL = """
    import os
    from pathlib import Path

    import numpy as np

    import foretest

    HERE = Path(__file__).parent


    class Logged(foretest.Forecaster):
        scale: float = 1.0
        reads = []

        def fit(self, past):
            self.before_fit(past)
            self.noise = np.random.normal(0, 1e-4)
            self.slope = np.log(past["close"]).diff().autocorr()
            with (HERE / "fits.log").open("a") as log:
                print(len(past), os.getpid(), file=log)

        def before_fit(self, past):
            pass

        def predict(self, bars, origins):
            move = np.log(bars["close"]).diff().to_numpy()[origins]
            growth = np.exp(self.scale * self.slope * move + self.noise)
            return bars["close"].to_numpy()[origins] * growth
"""
"""A user's model that records each fit in fits.log, and draws an unseeded random number."""


def logged_fits(folder):
    """The training size and the process of each fit so far."""
    log = folder / "fits.log"
    lines = log.read_text().splitlines() if log.exists() else []
    return [tuple(map(int, line.split())) for line in lines]
