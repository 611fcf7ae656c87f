"""Where jobs run side by side on this machine: worker processes, and threads that feed the GPUs."""

import os
import pickle
import signal
import sys
import threading
import time
from abc import ABC, abstractmethod
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any

from foretest.core.errors import CrowdedError, RunError
from foretest.core.process import tune_own_process
from foretest.core.threads import thread_variables
from foretest.core.turns import abandon_jobs_when, turn
from foretest.core.user_code import UserCode
from foretest.study.fingerprint import own_source
from foretest.study.job import Failure, Job, attempt, attempt_here

KEEPS_DYING = "its worker died each time. If memory ran out, lower --jobs."


class Pool(ABC):
    @property
    @abstractmethod
    def size(self) -> int:
        """How many jobs of one thread it runs at once."""

    @abstractmethod
    def submit(self, job: Job[Any]) -> Future[Any]: ...

    @abstractmethod
    def close(self) -> None:
        """Stop whatever still runs."""

    def outcome(self, job: Job[Any], future: Future[Any]) -> Any:
        """The output of a job that is done, or its `Failure`."""
        if (error := future.exception()) is None:
            return future.result()
        if isinstance(error, BrokenExecutor):  # a dead worker takes every running job with it
            error = CrowdedError(KEEPS_DYING)
        return Failure.of(job.subject, error, job.place)

    def check(self) -> None:  # noqa: B027
        """Called while no job finishes. Raise if none ever will."""


class Processes(Pool):
    """Started by the first job."""

    def __init__(self, count: int | None) -> None:
        self._count = count
        self._executor: Any = None

    @cached_property
    def size(self) -> int:
        from joblib import cpu_count

        return self._count or int(cpu_count())

    @property
    def is_started(self) -> bool:
        return self._executor is not None

    def submit(self, job: Job[Any]) -> Future[Any]:
        try:
            return send(job, self._executor or self._start())
        except BrokenExecutor:
            return send(job, self._start())

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)

    def _start(self) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        self.close()
        self._executor = ProcessPoolExecutor(
            self.size, initializer=_become_worker, initargs=(os.getpid(),), env=thread_variables(1)
        )
        return self._executor


class Gpus(Pool):
    """Threads of this process. Several processes would only take turns on a GPU, while the
    streams of one overlap."""

    def __init__(self) -> None:
        self._closed = threading.Event()
        self._executor: Executor | None = None

    @cached_property
    def size(self) -> int:
        from foretest.forecasters.networks import cuda

        return max(cuda.LANES_A_GPU * len(cuda.shared_gpus()), 1)  # with no GPU, the job says so

    def submit(self, job: Job[Any]) -> Future[Any]:
        self._executor = self._executor or ThreadPoolExecutor(
            self.size, initializer=abandon_jobs_when, initargs=(self._closed,)
        )
        return self._executor.submit(attempt_here, job)

    def close(self) -> None:
        if self._executor:
            from foretest.forecasters.networks import cuda

            self._closed.set()
            self._executor.shutdown(cancel_futures=True)
            with turn(), suppress(RuntimeError):  # a fit that broke CUDA has been reported
                cuda.release_memory()


def send(job: Job[Any], executor: Executor) -> Future[Any]:
    """To another process, with the user's code that it needs."""
    import cloudpickle

    code = job.plugin_used.user_code if job.plugin_used else None
    pickled = cloudpickle.dumps(job)
    return executor.submit(_unpack_and_attempt, own_source(), code, job.threads, pickled)


def _unpack_and_attempt(source: str, code: UserCode | None, threads: int, pickled: bytes) -> Any:
    if source != own_source():
        raise RunError("a worker has another version of foretest. Install the same one on all.")
    with turn():
        os.environ.update(thread_variables(threads))  # for the libraries that it has yet to load
        if code:
            code.load()
        return attempt(pickle.loads(pickled))


def _become_worker(parent: int) -> None:
    tune_own_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, and stops us
    sys.stdout = sys.stderr  # a user's print must not end up in `signal --json`
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    """A parent that is killed outright cannot stop its workers."""
    import psutil

    try:
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    finally:
        os._exit(1)
