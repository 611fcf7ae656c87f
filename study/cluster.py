"""A Dask cluster as a pool of workers."""

import logging
import time
from concurrent.futures import Future
from functools import partial
from typing import Any

from foretest.core.errors import InputError, RunError
from foretest.core.turns import private
from foretest.study.job import Failure, Job
from foretest.study.pools import KEEPS_DYING, Pool, send

TIMEOUT_SECONDS = 10
NO_WORKER_SECONDS = 30
"""Time enough for a worker that died to be started again."""


class Cluster(Pool):
    def __init__(self, address: str) -> None:
        self._address = address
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
        return send(job, self._executor)

    def outcome(self, job: Job[Any], future: Future[Any]) -> Any:
        self._last_had_workers = time.monotonic()
        if future.cancelled():
            raise self._lost_scheduler()
        if error := future.exception():
            self._require_scheduler()
            if type(error).__name__ == "KilledWorker":  # Dask has tried it again itself
                return Failure.of(job.subject, RunError(KEEPS_DYING), job.place)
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
