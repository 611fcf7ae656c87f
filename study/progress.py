"""Progress on standard error: bars on a terminal, plain lines in a pipe."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import count

from rich import progress as bars
from rich.console import Console

SECONDS_A_LINE = 10

Advance = Callable[[], None]


@dataclass(frozen=True)
class Progress:
    shown: bool

    @contextmanager
    def stage(self, name: str, total: int, cached: int) -> Iterator[Advance]:
        """Yield a function to call after each job that was not cached."""
        if not (self.shown and total):
            yield lambda: None
        elif (console := Console(stderr=True)).is_terminal or console.is_jupyter:
            yield from _bar(console, name, total, cached)
        else:
            yield _lines(name, total, cached)

    def say(self, line: str) -> None:
        if self.shown:
            _say(line)


def _bar(console: Console, name: str, total: int, cached: int) -> Iterator[Advance]:
    columns = (
        bars.TextColumn(f"{name:<12}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn(f"{cached} cached" if cached else ""),
    )
    with bars.Progress(*columns, console=console, refresh_per_second=4) as bar:
        task = bar.add_task(name, total=total, completed=cached)
        yield lambda: bar.advance(task)


def _lines(name: str, total: int, cached: int) -> Advance:
    _say(f"{name}: {total - cached} to run, {cached} cached")
    finished = count(cached + 1)
    last_said = time.monotonic()

    def advance() -> None:
        nonlocal last_said
        if (done := next(finished)) < total and time.monotonic() - last_said > SECONDS_A_LINE:
            _say(f"{name}: {done} of {total}")
            last_said = time.monotonic()

    return advance


@cache
def say_once(line: str) -> None:
    """For advice that is worth hearing even where no progress is shown."""
    _say(line)


def _say(line: str) -> None:
    with suppress(BrokenPipeError):  # the run matters even if nobody is watching
        print(line, file=sys.stderr, flush=True)
