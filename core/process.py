"""The processes that foretest runs in: the command, its workers, and the user's own."""

import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NoReturn

from foretest.core.turns import private

_EXIT = os._exit


def collect_garbage_seldom() -> None:
    """Our libraries make a million lasting objects on import. By default the collector would
    scan them over and over, and once more at exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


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
