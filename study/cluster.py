"""The connection to a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from foretest.core.errors import InputError, RunError

TIMEOUT_SECONDS = 10


@contextmanager
def connect(address: str) -> Iterator[tuple[Executor, int]]:
    """Yield an executor on the cluster, and its number of threads."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            '--cluster needs Dask. Install the extra: pip install ".[cluster]"'
        ) from None
    try:
        client = Client(address, timeout=TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise RunError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=TIMEOUT_SECONDS)
        except TimeoutError:
            raise RunError(
                f"The scheduler has no workers. Start some with `dask worker {address}`."
            ) from None
        yield client.get_executor(pure=False), sum(client.nthreads().values())
