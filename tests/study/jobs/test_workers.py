"""Real processes, real signals and a real Dask cluster on loopback."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from small_studies import LOGGING_MODEL, command, logged_fits, start_command, wait_for, write_study

import foretest
from foretest.study.jobs import progress

CODE = (
    LOGGING_MODEL
    + """

    class Gated(Logged):
        reads = []

        def before_fit(self, past):
            import time

            while len(past) >= 400 and not (HERE / "go").exists():
                (HERE / f"waiting-{os.getpid()}").touch()
                time.sleep(0.05)


    class DiesOnce(Logged):
        def before_fit(self, past):
            if len(past) == 300 and not (HERE / "died").exists():
                (HERE / "died").touch()
                os._exit(1)


    class AlwaysDies(Logged):
        def before_fit(self, past):
            if len(past) == 300:
                os._exit(1)


    class Quits(Logged):
        def before_fit(self, past):
            os._exit(0)


    class Forks(Logged):
        def before_fit(self, past):
            if (child := os.fork()) == 0:
                os._exit(7)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


    class Stalls(Logged):
        def before_fit(self, past):
            import time

            time.sleep(2 if len(past) == 400 else 0)


    import backtrader as bt


    class Plain(bt.Strategy):
        params = (("size", 1),)

        def next(self):
            wanted = self.data.forecast[0] > self.data.close[0]
            self.order_target_size(target=self.p.size * wanted)
"""
)
PLAIN = {"plain": {"rule": "mine.py:Plain", "size": 7}}


def assert_same_numbers(first, second):
    for name in ("forecasts", "fills", "equity"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_number_of_workers_changes_no_result(tmp_path):
    forecasters = {
        "mine": {"model": "mine.py:Logged", "seeds": [0, 1, 2]},
        "net": {"model": "lstm", "epochs": 2, "shrink": False},
        "svm": "svm",
    }
    one_fold = {"train": 200, "test": 300}  # so that only one worker has to import each library
    strategies = PLAIN | {"rule": "threshold"}
    config = write_study(
        tmp_path, forecasters, code=CODE, strategies=strategies, walk_forward=one_fold
    )
    alone, shared = (foretest.run(config, save=False, cache=False, jobs=jobs) for jobs in (1, 2))
    assert_same_numbers(alone, shared)
    assert [pid == os.getpid() for _, pid in logged_fits(tmp_path)] == [True] * 3 + [False] * 3
    assert not any(psutil.pid_exists(pid) for _, pid in logged_fits(tmp_path)[3:])


def test_a_dead_worker_loses_only_the_forecaster_that_keeps_killing_it(tmp_path):
    forecasters = {"once": "mine.py:DiesOnce", "always": "mine.py:AlwaysDies"}
    with pytest.raises(
        foretest.ForetestError, match="always: A, fold 1: its worker died"
    ) as caught:
        foretest.run(write_study(tmp_path, forecasters, code=CODE), save=False, jobs=2)
    assert (tmp_path / "died").exists()
    assert set(caught.value.result.forecasts["forecaster"]) == {"naive", "once"}


@pytest.mark.parametrize("code", [CODE, "import os; os._exit(0)"], ids=["in a fit", "on import"])
def test_code_that_ends_the_process_cannot_pass_for_a_finished_run(tmp_path, code):
    write_study(tmp_path, {"mine": "mine.py:Quits"}, code=code)
    finished = command("run", "study.yaml", "--jobs", 1, cwd=tmp_path)
    assert finished.returncode != 0
    assert "os._exit(0) was called" in " ".join((finished.stdout + finished.stderr).split())


@pytest.mark.skipif(os.name == "nt", reason="forks")
def test_a_forked_child_may_still_end_itself(tmp_path):
    write_study(tmp_path, {"mine": "mine.py:Forks"}, code=CODE)
    assert command("run", "study.yaml", "--jobs", 1, cwd=tmp_path).returncode == 0


def test_a_job_that_takes_far_longer_than_its_siblings_is_named_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LONG_SECONDS", 0.5)
    monkeypatch.setattr(progress, "FAR_LONGER", 2)
    config = write_study(tmp_path, {"mine": "mine.py:Stalls"}, code=CODE)
    foretest.run(config, save=False, jobs=1, progress=True)
    said = [line for line in capsys.readouterr().err.splitlines() if "no job like it" in line]
    assert [line.partition(" has run")[0] for line in said] == ["mine: A, fold 2"]


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_an_interrupted_run_leaves_nothing_behind_and_resumes(tmp_path, private_cache, how):
    write_study(tmp_path, {"mine": "mine.py:Gated"}, code=CODE)
    arguments = ("run", "study.yaml", "--out", "out", "--jobs", "2")
    # A shell's background job ignores SIGINT, and so would the command.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = start_command(*arguments, cwd=tmp_path, start_new_session=True, preexec_fn=heed)
    wait_for(
        lambda: (
            len(list(private_cache.glob("jobs/*/[0-9a-f]*"))) == 2
            and any(tmp_path.glob("waiting-*"))
        )
    )
    children = psutil.Process(process.pid).children(recursive=True)
    if how == "SIGINT":
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    else:
        process.kill()
    _, errors = process.communicate(timeout=60)
    wait_for(lambda: all(map(is_gone, children)))
    assert children and process.returncode and "Traceback" not in errors
    assert not (tmp_path / "out").exists()

    (tmp_path / "go").touch()
    assert command(*arguments, cwd=tmp_path).returncode == 0
    assert sorted(size for size, _ in logged_fits(tmp_path)) == [200, 300, 400]


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler and two workers, in a folder that has none of the user's files."""
    folder = tmp_path_factory.mktemp("cluster")
    address_file = folder / "scheduler.json"
    with ExitStack() as stack:

        def start(*arguments):
            shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "dask",
                    *arguments,
                    *shared,
                    "--scheduler-file",
                    address_file,
                ],
                cwd=folder,
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        workers = [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        from distributed import Client

        with Client(scheduler_file=address_file, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield SimpleNamespace(address=address, scheduler=scheduler, workers=workers)


def test_a_cluster_that_loses_a_worker_gives_the_local_numbers(tmp_path, cluster):
    swept = PLAIN | {"stops": {"rule": "threshold", "grid": {"stop_loss": [0.01, 0.02]}}}
    config = write_study(tmp_path, {"mine": "mine.py:Gated"}, code=CODE, strategies=swept)
    process = start_command(
        "run", config, "--cluster", cluster.address, "--out", "out", "--no-cache", cwd=tmp_path
    )
    marker = wait_for(lambda: next(tmp_path.glob("waiting-*"), None))
    victim = psutil.Process(int(marker.name.removeprefix("waiting-")))
    assert "worker" in victim.cmdline()
    victim.kill()
    (tmp_path / "go").touch()
    _, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors
    local = foretest.run(config, save=False, cache=False, jobs=1)
    assert_same_numbers(foretest.load_run(tmp_path / "out"), local)


def test_a_lost_scheduler_is_named_in_one_line(tmp_path, cluster, private_cache):
    config = write_study(tmp_path, {"mine": "mine.py:Gated"}, code=CODE)
    process = start_command("run", config, "--cluster", cluster.address, cwd=tmp_path)
    wait_for(lambda: len(list(private_cache.glob("jobs/*/[0-9a-f]*"))) == 2)
    cluster.scheduler.kill()
    _, errors = process.communicate(timeout=120)
    said = [line for line in errors.splitlines() if not line.startswith("Fits:")]
    assert process.returncode == 1
    assert len(said) == 1 and f"{cluster.address} no longer answers" in said[0], errors


def test_a_cluster_that_loses_every_worker_says_so(tmp_path, cluster, monkeypatch):
    monkeypatch.setattr("foretest.study.jobs.pools.NO_WORKER_SECONDS", 1)
    config = write_study(tmp_path, {"mine": "mine.py:Gated"}, code=CODE)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(foretest.run, config, save=False, cluster=cluster.address)
        wait_for(lambda: any(tmp_path.glob("waiting-*")))
        for worker in cluster.workers:
            worker.kill()
        with pytest.raises(foretest.ForetestError, match="has no workers"):
            running.result(timeout=120)
