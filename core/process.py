"""The processes that foretest runs in: the command, its workers, and the user's own."""

import atexit
import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import NoReturn

from foretest.core.turns import private

KEPT_BYTES = 2**27

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_EXIT = os._exit
_is_own = False


def tune_own_process() -> None:
    """For the command and its workers. The user's own process is left as it is."""
    global _is_own
    _is_own = True
    # Our libraries make a million lasting objects on import. By default the collector would scan
    # them over and over, and once more at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back at once, so the system would clear a network's memory anew for
    every step. That can take almost half the time. It costs memory, so only networks ask."""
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
