"""How many threads the numerical libraries use. It decides the order of sums, and so the last
digits of results."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from typing import Any

from foretest.core.turns import private

_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def thread_variables(count: int) -> dict[str, str]:
    """The environment from which a library takes its number of threads as it is loaded."""
    return dict.fromkeys(_VARIABLES, str(count))


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    import_module("scipy.linalg")  # only libraries that are already loaded can be told
    libraries = _thread_pools(len(sys.modules))

    def put(counts: list[int]) -> None:
        for library, each in zip(libraries, counts, strict=True):
            library.set_num_threads(each)

    with private(lambda: [library.get_num_threads() for library in libraries], put):
        put([count] * len(libraries))
        yield


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    """Finding them is slow, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().lib_controllers
