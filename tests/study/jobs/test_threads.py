"""Fits on several cores, and jobs that take turns in one process."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest
from fitted import holdout
from small_studies import study, write_study
from synthetic import random_walk

import foretest
from foretest.core.process import Abandoned, abandon_jobs_when, stepping_aside, turn
from foretest.forecasters.sklearn.estimator import Estimator
from foretest.study.jobs import progress
from foretest.study.jobs.job import seeded

LOG = """
    from pathlib import Path

    def log(*values):
        with (Path(__file__).parent / "threads.log").open("a") as file:
            print(*values, file=file)
"""
SLOW = f"""{LOG}
    import time

    from threadpoolctl import threadpool_info

    import foretest

    class Slow(foretest.Forecaster):
        def fit(self, past):
            start = time.time()
            time.sleep(0.6)
            [threads] = {{each["num_threads"] for each in threadpool_info()}}
            log(self.threads, threads, start, time.time())

        def predict(self, bars, origins):
            return bars["close"].to_numpy()[origins]
"""
DENSE = f"""{LOG}
    import torch
    from torch import nn

    from foretest.forecasters.networks.base import Network

    class Dense(Network):
        reads = []

        def build(self, inputs):
            log(self.threads, torch.get_num_threads(), 0, 0)
            return nn.Sequential(nn.Flatten(), nn.Linear(self.window, 1))
"""
ONE_FOLD = {"train": 200, "test": 300}
"""So that only one worker has to import each library."""


def logged(folder):
    return pd.read_csv(folder / "threads.log", sep=" ", names=["asked", "got", "start", "end"])


def test_each_fit_gets_its_threads_and_together_they_take_no_more_than_the_jobs(tmp_path):
    forecasters = {
        "narrow": {"model": "mine.py:Slow", "seeds": [0, 1, 2]},
        "wide": {"model": "mine.py:Slow", "threads": 2, "seeds": [0, 1, 2]},
        "net": {"model": "dense.py:Dense", "threads": 2, "epochs": 1},
    }
    (tmp_path / "dense.py").write_text(dedent(DENSE))
    config = write_study(tmp_path, forecasters, code=SLOW, walk_forward=ONE_FOLD)
    foretest.run(config, save=False, jobs=3)
    fits = logged(tmp_path)
    assert len(fits) == 7 and (fits.got == fits.asked).all()
    busy = [fits.got[(fits.start <= now) & (now < fits.end)].sum() for now in fits.start]
    assert max(busy) <= 3


def test_with_threads_too_the_number_of_workers_changes_no_result(monkeypatch):
    monkeypatch.setattr("foretest.study.jobs.scheduler.STARTUP_SECONDS", 0)
    trees = {"model": "sklearn", "threads": 2, "params": {"n_estimators": 8}}
    config = study(
        forecasters={
            "net": {"model": "lstm", "threads": 2, "epochs": 1, "steps_per_epoch": 4},
            "boosted": trees | {"estimator": "lightgbm:LGBMRegressor"},
            "forest": trees | {"estimator": "sklearn.ensemble:RandomForestRegressor"},
        },
        walk_forward=ONE_FOLD,
    )
    alone, shared = (foretest.run(config, save=False, cache=False, jobs=jobs) for jobs in (1, 4))
    pd.testing.assert_frame_equal(alone.forecasts, shared.forecasts, check_exact=True)


def test_threads_is_part_of_the_cache_key(tmp_path):
    for threads in (1, 2, 1):
        net = {"model": "mine.py:Dense", "threads": threads, "epochs": 1}
        foretest.run(write_study(tmp_path, {"net": net}, code=DENSE), save=False, jobs=1)
    assert logged(tmp_path).got.tolist() == [1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize(
    ("threads", "params", "expected"), [(1, {}, 1), (3, {}, 3), (3, {"n_jobs": 2}, 2)]
)
def test_lightgbm_gets_the_threads_and_not_every_core(threads, params, expected):
    params = {"n_estimators": 2, **params}
    model = Estimator(estimator="lightgbm:LGBMRegressor", threads=threads, params=params)
    model.fit(random_walk(200))
    assert model._regressors[0].booster_.params["num_threads"] == expected


@pytest.mark.parametrize("params", [{}, {"force_row_wise": True}])
def test_lightgbm_does_not_choose_its_sums_by_the_clock(params, capsys):
    Estimator(estimator="lightgbm:LGBMRegressor", params=params | {"verbose": 1}).fit(
        random_walk(200)
    )
    printed = capsys.readouterr().out
    assert "Total Bins" in printed and "Auto-choosing" not in printed


def test_a_parallel_whole_leaves_the_threads_to_its_parts():
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.ensemble import VotingRegressor

    seen = []

    class Part(RegressorMixin, BaseEstimator):
        def __init__(self, n_jobs=None):
            self.n_jobs = n_jobs

        def fit(self, inputs, labels):
            seen.append((self.n_jobs, threading.current_thread() is threading.main_thread()))
            return self

        def predict(self, inputs):
            return np.zeros(len(inputs))

    whole = VotingRegressor([("a", Part()), ("b", Part())])
    holdout(Estimator(estimator=whole, threads=2), random_walk(200), 150)
    assert seen == [(2, True), (2, True)]


def test_a_model_that_cannot_use_threads_refuses_them():
    with pytest.raises(foretest.ForetestError, match="fitted on one core"):
        foretest.run(study(forecasters={"it": {"model": "arima", "threads": 2}}), save=False)


@pytest.mark.parametrize(("threads", "advice"), [(1, ["`threads: 4`"]), (3, [])])
def test_a_long_fit_that_leaves_most_cores_idle_is_pointed_out(
    tmp_path, monkeypatch, capsys, threads, advice
):
    monkeypatch.setattr(progress, "LONG_SECONDS", 0.2)
    slow = {"slow": {"model": "mine.py:Slow", "threads": threads}}
    config = write_study(tmp_path, slow, code=SLOW, walk_forward={"holdout": 0.2})
    foretest.run(config, save=False, jobs=4, progress=True)
    said = [line for line in capsys.readouterr().err.splitlines() if "cores are idle" in line]
    assert [line.partition(". ")[2][:12] for line in said] == advice


def test_jobs_that_step_aside_for_each_other_draw_what_they_would_alone():
    both_wait = threading.Barrier(2, timeout=60)

    def draw(wait):
        drawn = []
        for _ in range(3):
            drawn.append((random.random(), np.random.random()))
            with stepping_aside():
                wait()
        return drawn

    def job(seed, wait=both_wait.wait):
        with turn():
            return seeded(seed, lambda: draw(wait))

    before = random.getstate()
    with ThreadPoolExecutor(2) as threads:
        together = list(threads.map(job, [1, 2]))
    assert together == [job(seed, wait=lambda: None) for seed in (1, 2)]
    assert random.getstate() == before


def test_an_abandoned_job_ends_when_it_next_steps_aside():
    def endless():
        with turn():
            while True:
                with stepping_aside():
                    interrupted.set()

    interrupted = threading.Event()
    with ThreadPoolExecutor(1, initializer=abandon_jobs_when, initargs=(interrupted,)) as threads:
        assert isinstance(threads.submit(endless).exception(timeout=60), Abandoned)
