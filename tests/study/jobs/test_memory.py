"""Running out of memory, in a job, in a worker and in the study's own process."""

import os
import time

import numpy as np
import pytest
from small_studies import run, write_study

import foretest
from foretest.study.jobs import memory

TOO_MANY = 2**57


class Greedy(foretest.Forecaster):
    def predict(self, bars, origins):
        return np.empty(TOO_MANY)


def test_a_fit_that_runs_out_says_so_and_loses_only_itself():
    with pytest.raises(foretest.ForetestError, match=r"it: A, fold 0: it ran out of memory") as e:
        run(None, {"it": Greedy, "drift": "drift"})
    assert "Traceback" not in str(e.value) and "Use fewer symbols" in str(e.value)
    assert "drift" in set(e.value.result.forecasts["forecaster"])


def test_so_does_the_rest_of_a_run(monkeypatch):
    monkeypatch.setattr("foretest.evaluation.score.equity_curves", lambda _: np.empty(TOO_MANY))
    with pytest.raises(foretest.ForetestError, match=r"^foretest ran out of memory \(Unable"):
        run()


@pytest.mark.skipif(os.name == "nt", reason="sends the signal that Linux sends")
def test_a_worker_that_the_system_kills_is_put_down_to_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("foretest.study.jobs.scheduler.TRIES_ALONE", 1)  # each starts new workers
    code = """
        import os, signal
        import foretest

        class Killed(foretest.Forecaster):
            def fit(self, past):
                os.kill(os.getpid(), signal.SIGKILL)

            def predict(self, bars, origins): ...
    """
    config = write_study(tmp_path, {"it": "mine.py:Killed"}, code=code)
    with pytest.raises(foretest.ForetestError, match=r"killed each time.*memory runs out"):
        foretest.run(config, save=False, jobs=2)


@pytest.mark.parametrize(("used", "warnings"), [(999_000_000, 1), (500_000_000, 0)])
def test_a_container_that_is_nearly_full_is_warned_once(
    tmp_path, monkeypatch, capsys, used, warnings
):
    (tmp_path / "memory.max").write_text("1000000000\n")
    (tmp_path / "memory.stat").write_text(f"anon {used}\nfile 123\nshmem 0\n")
    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    monkeypatch.setattr(memory, "CHECK_SECONDS", 0.01)
    with memory.minding_memory():
        time.sleep(0.7)
    assert capsys.readouterr().err.count("Memory is nearly full") == warnings
