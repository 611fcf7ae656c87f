"""Where jobs run: in this process, on its cores, or on a Dask cluster. One thread each."""

import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from importlib import import_module
from typing import Any

from foretest.core.errors import RunError
from foretest.core.process import collect_garbage_seldom
from foretest.core.user_code import UserCode
from foretest.study.cluster import connect
from foretest.study.fingerprint import own_source
from foretest.study.job import Failure, Job, attempt

STARTUP_SECONDS = 2.0
"""Less work than this is done before new workers would be ready."""

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_KEEPS_DYING = "its worker died each time. If memory ran out, lower --jobs."

Finished = Iterator[tuple[Job[Any], Any]]


class Workers:
    """Starts processes only when there is enough to do, and leaves none behind."""

    def __init__(self, count: int | None = None, cluster: str | None = None) -> None:
        self._count = count
        self._cluster = cluster
        self._executor: Executor | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> "Workers":
        if self._cluster:
            self._executor, self._count = self._cleanup.enter_context(connect(self._cluster))
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def run(self, jobs: list[Job[Any]], is_wanted: Callable[[Job[Any]], bool]) -> Finished:
        """Yield each job with its output or `Failure`, in any order."""
        away = [job for job in jobs if _can_travel(job)]
        if not self._worth_sending(away):
            away = []
        sent = set(map(id, away))
        yield from _run_here(filter(is_wanted, (job for job in jobs if id(job) not in sent)))
        yield from self._run_away(filter(is_wanted, away))

    def _worth_sending(self, jobs: list[Job[Any]]) -> bool:
        if self._cluster:
            return True
        if len(jobs) < 2:
            return False
        enough = self._executor or sum(job.seconds for job in jobs) > STARTUP_SECONDS
        return bool(enough) and self._size() > 1

    def _size(self) -> int:
        from joblib import cpu_count

        return self._count or int(cpu_count())

    def _run_away(self, jobs: Iterable[Job[Any]]) -> Finished:
        # A dead worker takes every running job with it. Alone, only the culprit keeps dying.
        for at_once in (2 * self._size(), 1, 1):
            lost = []
            for job, future in self._completed(iter(jobs), at_once):
                if isinstance(future.exception(), BrokenExecutor):
                    lost.append(job)
                else:
                    yield job, _outcome(job, future)
            jobs = lost
        for job in jobs:
            yield job, Failure.of(job.subject, RunError(_KEEPS_DYING), job.place)

    def _completed(
        self, jobs: Iterator[Job[Any]], at_once: int
    ) -> Iterator[tuple[Job[Any], Future[Any]]]:
        """Only a few jobs are in flight, as each carries a copy of its bars."""
        running: dict[Future[Any], Job[Any]] = {}
        while True:
            while len(running) < at_once and (job := next(jobs, None)):
                running[self._submit(job)] = job
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future

    def _submit(self, job: Job[Any]) -> Future[Any]:
        import cloudpickle

        code = job.plugin_used.user_code if job.plugin_used else None
        parcel = (own_source(), code, cloudpickle.dumps(job))
        try:
            return (self._executor or self._start()).submit(_unpack_and_attempt, *parcel)
        except BrokenExecutor:
            return self._start().submit(_unpack_and_attempt, *parcel)

    def _start(self) -> Executor:
        from joblib.externals.loky import ProcessPoolExecutor

        pool: Executor = ProcessPoolExecutor(
            self._size(), initializer=_become_worker, initargs=(os.getpid(),), env=_ONE_THREAD
        )
        self._cleanup.callback(pool.shutdown, kill_workers=True)  # type: ignore[call-arg]
        self._executor = pool
        return pool


def _can_travel(job: Job[Any]) -> bool:
    return job.seconds > 0 and (job.plugin_used is None or job.plugin_used.digest is not None)


def _outcome(job: Job[Any], future: Future[Any]) -> Any:
    error = future.exception()
    if error is None:
        return future.result()
    if type(error).__name__ == "KilledWorker":  # Dask has retried it
        error = RunError(_KEEPS_DYING)
    return Failure.of(job.subject, error, job.place)


def _run_here(jobs: Iterable[Job[Any]]) -> Finished:
    for job in jobs:
        with _one_thread() if job.seconds else ExitStack():
            outcome = attempt(job)
        yield job, outcome


@contextmanager
def _one_thread() -> Iterator[None]:
    """The number of threads changes the order of sums, and so the last digits of results."""
    import_module("scipy.linalg")  # only libraries that are already loaded can be limited
    with _thread_pools(len(sys.modules)).limit(limits=1):
        yield


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    """Finding them is slow, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _unpack_and_attempt(source: str, code: UserCode | None, pickled_job: bytes) -> Any:
    if source != own_source():
        raise RunError("a worker has another version of foretest. Install the same one on all.")
    if code:
        code.load()
    with _one_thread():
        return attempt(pickle.loads(pickled_job))


def _become_worker(parent: int) -> None:
    collect_garbage_seldom()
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
