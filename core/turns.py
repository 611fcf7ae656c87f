"""Jobs in one process take turns, because they seed its generators and limit its threads.

A job that only waits, as a fit does for the GPU, steps aside. Whatever it changed under `private`
is put back meanwhile, so no job can tell that another ran.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

State = TypeVar("State")

_TURN = threading.Lock()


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
