"""What is said on standard error while jobs run: their progress, and what is stuck or idle."""

import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any

from rich import progress as bars
from rich.console import Console

from foretest.core.progress import SECONDS_A_LINE
from foretest.study.jobs.job import Job

Advance = Callable[[], None]

LONG_SECONDS = 15.0
"""Nothing is said about a job that has run for less."""
FAR_LONGER = 10
"""Times the slowest of its siblings."""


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


class Watch:
    def __init__(self, cores: Callable[[], int]) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)
        """What each finished job took, by subject."""
        self._cores = cores
        self._running: dict[int, tuple[Job[Any], float]] = {}
        self._lock = threading.Lock()

    def now_running(self, jobs: Sequence[Job[Any]]) -> None:
        now, before = time.monotonic(), self._running
        with self._lock:
            self._running = {id(job): before.get(id(job), (job, now)) for job in jobs}
            for job, started in (before[key] for key in before.keys() - self._running.keys()):
                self.seconds[job.subject].append(now - started)

    @contextmanager
    def speaking(self, say: Callable[[str], None]) -> Iterator[None]:
        """From a thread, as a job that runs in this process holds up the main one."""
        is_over = threading.Event()

        def speak() -> None:
            said: set[object] = set()
            while not is_over.wait(LONG_SECONDS / 10):
                with self._lock:
                    remarks = dict(self._remarks())
                for topic in remarks.keys() - said:
                    say(remarks[topic])
                said |= remarks.keys()

        threading.Thread(target=speak, daemon=True).start()
        try:
            yield
        finally:
            is_over.set()

    def _remarks(self) -> Iterator[tuple[object, str]]:
        """Each with its topic, on which to speak once."""
        busy = sum(job.needs.threads for job, _ in self._running.values())
        for job, started in self._running.values():
            if (seconds := time.monotonic() - started) < LONG_SECONDS:
                continue
            name = ": ".join(filter(None, (job.subject, job.place)))
            slowest = max(self._siblings_seconds(job), default=seconds)
            if seconds > FAR_LONGER * slowest:
                others = f"no job like it took over {slowest:.1f} s"
                yield id(job), f"{name} has run for {seconds:.0f} s, and {others}."
            elif job.needs.could_use_more_threads and (factor := self._cores() // busy) >= 2:
                idle = f"{self._cores() - busy} of {self._cores()} cores are idle"
                advice = f"`threads: {factor * job.needs.threads}` would let it use them"
                yield job.subject, f"{name} has run for {seconds:.0f} s while {idle}. {advice}."

    def _siblings_seconds(self, job: Job[Any]) -> list[float]:
        """A forecaster's other fits; for a replay, the other replays."""
        if job.place:
            return self.seconds[job.subject]
        return [seconds for each in self.seconds.values() for seconds in each]
