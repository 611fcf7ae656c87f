"""How a long loop inside a job tells how far it has come, in whichever process it runs."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

SECONDS_A_LINE = 10

_say: ContextVar[Callable[[str], None]] = ContextVar("say", default=lambda line: None)


@contextmanager
def telling(say: Callable[[str], None]) -> Iterator[None]:
    token = _say.set(say)
    try:
        yield
    finally:
        _say.reset(token)


def counting(items: Sequence[Item], noun: str) -> Iterator[Item]:
    """The items. A loop that is over within `SECONDS_A_LINE` says nothing."""
    last_said = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - last_said > SECONDS_A_LINE:
            _say.get()(f"{done:,} of {len(items):,} {noun}")
            last_said = time.monotonic()
        yield item
