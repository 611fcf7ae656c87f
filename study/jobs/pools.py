"""Where jobs run side by side: worker processes, threads that feed the GPUs, and Dask clusters."""

import io
import logging
import os
import pickle
import signal
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import cloudpickle
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.backend import resource_tracker

from foretest.core.errors import CrowdedError, InputError, RunError
from foretest.core.market.block import Block, writing_bars
from foretest.core.process import (
    abandon_jobs_when,
    private,
    thread_variables,
    tune_own_process,
    turn,
)
from foretest.plugins.user_code import UserCode
from foretest.study.jobs.cache import own_source
from foretest.study.jobs.job import Failure, Job, attempt, attempt_here
from foretest.study.jobs.memory import ADVICE

KEEPS_DYING = (
    "its worker died each time, even when it ran alone. A library may have crashed: `--jobs 1` "
    "shows what it prints."
)
KEEPS_BEING_KILLED = (
    "its worker was killed each time, even when it ran alone, as the system does when memory runs "
    f"out. {ADVICE}"
)
DIES_ON_THE_CLUSTER = (
    "its worker died each time, as it does when memory runs out. Raise the workers' "
    f"--memory-limit. If that is not enough: {ADVICE}"
)

_open_block = cache(Block.mapped)
TIMEOUT_SECONDS = 10
NO_WORKER_SECONDS = 30
"""Time enough for a worker that died to be started again."""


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
        """What came of a job that has ended: `Done`, or its `Failure`."""
        if (error := future.exception()) is None:
            return future.result()
        if isinstance(error, BrokenExecutor):  # a dead worker takes every running job with it
            error = CrowdedError(KEEPS_BEING_KILLED if "SIGKILL" in str(error) else KEEPS_DYING)
        return Failure.of(job.subject, error, job.place)

    def check(self) -> None:  # noqa: B027
        """Called while no job finishes. Raise if none ever will."""


class Processes(Pool):
    """Started by the first job."""

    def __init__(self, count: int | None) -> None:
        self._count = count
        self._executor: Any = None
        self._files: dict[Block, Path] = {}

    @cached_property
    def size(self) -> int:
        return self._count or int(cpu_count())

    @property
    def is_started(self) -> bool:
        return self._executor is not None

    def submit(self, job: Job[Any]) -> Future[Any]:
        try:
            return send(job, self._executor or self._start(), self._share)
        except BrokenExecutor:
            return send(job, self._start(), self._share)

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
        while self._files:
            _, path = self._files.popitem()
            path.unlink(missing_ok=True)
            resource_tracker.unregister(str(path), "file")

    def _share(self, block: Block) -> "_Saved":
        if block not in self._files:
            with writing_bars(), NamedTemporaryFile(prefix="foretest-", delete=False) as file:
                self._files[block] = Path(file.name)
                resource_tracker.register(file.name, "file")  # which removes it even after a kill
                block.save(file)
        return _Saved(self._files[block], len(block.values))

    def _start(self) -> Any:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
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


class _Saved(NamedTuple):
    """A block's file."""

    path: Path
    rows: int


def send(job: Job[Any], executor: Executor, share: Callable[[Block], Any]) -> Future[Any]:
    """To another process, with the user's code that it needs, but only the names of its bars."""
    blocks = []

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, part: Any) -> int | None:
            if not isinstance(part, Block):
                return None
            blocks.append(share(part))
            return len(blocks) - 1

    Pickler(pickled := io.BytesIO()).dump(job)
    code = job.needs.plugin.user_code if job.needs.plugin else None
    parcel = own_source(), code, job.needs.threads, pickled.getvalue()
    return executor.submit(_unpack_and_attempt, *parcel, *blocks)


def _unpack_and_attempt(
    source: str, code: UserCode | None, threads: int, pickled: bytes, *blocks: Block | _Saved
) -> Any:
    if source != own_source():
        raise RunError("a worker has another version of foretest. Install the same one on all.")

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> Block:
            block = blocks[number]
            return block if isinstance(block, Block) else _open_block(*block)

    with turn():
        os.environ.update(thread_variables(threads))  # for the libraries that it has yet to load
        if code:
            code.load()
        return attempt(Unpickler(io.BytesIO(pickled)).load())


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


class Cluster(Pool):
    def __init__(self, address: str) -> None:
        self._address = address
        self._blocks: dict[Block, Any] = {}
        self._client = _connect(address)
        try:
            self._client.wait_for_workers(1, timeout=TIMEOUT_SECONDS)
        except TimeoutError:
            self.close()
            raise self._no_workers() from None
        self._executor = self._client.get_executor(pure=False)
        self._size = sum(self._client.nthreads().values())
        self._last_had_workers = time.monotonic()

    @property
    def size(self) -> int:
        return int(self._size)

    def submit(self, job: Job[Any]) -> Future[Any]:
        self._require_scheduler()
        return send(job, self._executor, self._share)

    def _share(self, block: Block) -> Any:
        """As the result of a task, which the scheduler can hand out again if a worker is lost."""
        if block not in self._blocks:
            self._blocks[block] = self._client.submit(Block, block.values, pure=False)
        return self._blocks[block]

    def outcome(self, job: Job[Any], future: Future[Any]) -> Any:
        self._last_had_workers = time.monotonic()
        if future.cancelled():
            raise self._lost_scheduler()
        if error := future.exception():
            self._require_scheduler()
            if type(error).__name__ == "KilledWorker":  # Dask has tried it again itself
                return Failure.of(job.subject, RunError(DIES_ON_THE_CLUSTER), job.place)
        return super().outcome(job, future)

    def check(self) -> None:
        self._require_scheduler()
        try:
            if self._client.nthreads(callback_timeout=TIMEOUT_SECONDS):
                self._last_had_workers = time.monotonic()
        except (OSError, AttributeError):
            raise self._lost_scheduler() from None
        if time.monotonic() - self._last_had_workers > NO_WORKER_SECONDS:
            raise self._no_workers()

    def close(self) -> None:
        log = logging.getLogger("distributed.client")
        with private(lambda: log.disabled, partial(setattr, log, "disabled")):
            log.disabled = True  # or it prints a traceback if it was trying to connect again
            self._client.close()

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise self._lost_scheduler()

    def _lost_scheduler(self) -> RunError:
        return RunError(f"The Dask scheduler at {self._address} no longer answers. Start it again.")

    def _no_workers(self) -> RunError:
        return RunError(
            f"The scheduler has no workers. Start some with `dask worker {self._address}`."
        )


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            '--cluster needs Dask. Install the extra: pip install ".[cluster]"'
        ) from None
    try:
        return Client(address, timeout=TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise RunError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`."
        ) from None
