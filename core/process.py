"""The state that a whole process shares, and how jobs keep their changes to it from each other.

Jobs in one process take turns, because they seed its generators and limit its threads. A job that
only waits, as a fit does for the GPU, steps aside. Whatever it changed under `private` is put back
meanwhile, so no job can tell that another ran.
"""

import atexit
import ctypes
import gc
import os
import platform
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from importlib import import_module
from typing import Any, NoReturn, TypeVar

State = TypeVar("State")

_TURN = threading.Lock()

_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
KEPT_BYTES = 2**27
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_EXIT = os._exit
_is_own = False


class Abandoned(BaseException):
    """Ends a job whose run was interrupted. A thread cannot be killed from outside."""


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.has_turn = False
        self.swaps: list[Callable[[], None]] = []
        self.abandoned = threading.Event()


_this = _ThisThread()


@contextmanager
def turn() -> Iterator[None]:
    if _this.has_turn:  # a user's model may run a study of its own
        yield
        return
    with _TURN:
        _this.has_turn = True
        try:
            yield
        finally:
            _this.has_turn = False


@contextmanager
def private(get: Callable[[], State], put: Callable[[State], object]) -> Iterator[None]:
    """Let the block change some state of the whole process, unseen by any other code."""
    others = get()

    def swap() -> None:
        nonlocal others
        others, wanted = get(), others
        put(wanted)

    _this.swaps.append(swap)
    try:
        yield
    finally:
        _this.swaps.pop()()


@contextmanager
def stepping_aside() -> Iterator[None]:
    """Give up the turn, if this thread has it, for a block that does nothing but wait."""
    if not _this.has_turn:
        yield
        return
    for swap in reversed(_this.swaps):
        swap()
    _TURN.release()
    try:
        yield
    finally:
        _TURN.acquire()
        for swap in _this.swaps:
            swap()
    if _this.abandoned.is_set():
        raise Abandoned


def abandon_jobs_when(event: threading.Event) -> None:
    """Once it is set, this thread's job ends the next time that it steps aside."""
    _this.abandoned = event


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


def tune_own_process() -> None:
    """For the command and its workers. The user's own process is left as it is."""
    global _is_own
    _is_own = True
    # Our libraries make a million lasting objects on import. By default the collector would scan
    # them over and over, and once more at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@contextmanager
def importing_for_good() -> Iterator[None]:
    """What is made meanwhile lasts as long as the command, so the collector never scans it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back at once, so the system would clear the memory anew for every
    step of a network, or batch of a sweep. That can take almost half the time. It costs memory, so
    only they ask."""
    if _is_own and platform.libc_ver()[0] == "glibc":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, KEPT_BYTES)


@contextmanager
def refusing_to_exit() -> Iterator[None]:
    """`os._exit(0)` in a user's code would end the run at once, and look like success."""
    process = os.getpid()

    def refuse(status: int) -> NoReturn:
        if os.getpid() != process:  # it is how every forked child ends
            _EXIT(status)
        raise SystemExit(f"os._exit({status}) was called, which would end the whole run.")

    with private(lambda: os._exit, partial(setattr, os, "_exit")):
        os._exit = refuse
        yield
