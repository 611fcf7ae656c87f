"""A job: a pure function of its fields, which is why it can be cached and run anywhere."""

import os
import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from foretest.core.errors import (
    CrowdedError,
    ForetestError,
    InputError,
    LookAheadError,
    SkippedError,
)
from foretest.core.process import private, refusing_to_exit, turn, using_threads
from foretest.plugins.catalog import Plugin
from foretest.plugins.reads import Reads
from foretest.plugins.user_code import UserCode, user_line, user_traceback
from foretest.study.jobs.cache import fingerprint
from foretest.study.jobs.libraries import loaded_modules
from foretest.study.jobs.memory import ran_out

Output = TypeVar("Output")
Answer = TypeVar("Answer")


class Needs(NamedTuple):
    """What decides where a job runs, and whether its output is kept."""

    seconds: float
    """A rough cost, which decides whether workers are worth starting."""
    plugin: Plugin | None = None
    reads: Reads = Reads()
    """The files that its outside code opens for itself."""
    is_instant: bool = False
    """Then it is neither cached, nor sent to a worker, nor counted in the progress."""
    threads: int = 1
    could_use_more_threads: bool = False
    uses_gpu: bool = False
    parts: int = 1
    """As how many it counts in the progress."""


class Job(ABC, Generic[Output]):
    unused_folders: ClassVar[tuple[str, ...]] = ("cli",)
    """Those of foretest's whose code it never runs, so that an edit there keeps it cached."""

    @property
    @abstractmethod
    def subject(self) -> str:
        """What fails if this job does. Its other jobs are then skipped."""

    @property
    @abstractmethod
    def needs(self) -> Needs: ...

    @abstractmethod
    def run(self) -> Output: ...

    @property
    def place(self) -> str:
        """Which of its subject's jobs this is."""
        return ""

    def prepare(self, say: Callable[[str], None]) -> None:
        """Called in the study's own process, for the first of a stage's jobs that is not cached."""

    def inputs(self) -> Any:
        """All else that the output depends on."""
        return self


@dataclass(frozen=True)
class Failure:
    subject: str
    message: str
    is_bad_input: bool = False
    is_crowded: bool = False
    is_skip: bool = False

    @classmethod
    def of(cls, subject: str, error: BaseException, place: str = "") -> "Failure":
        if isinstance(error, MemoryError):
            error = CrowdedError(f"it {ran_out(error)}")
        cause = str(error) if isinstance(error, ForetestError) else f"\n{user_traceback(error)}"
        if isinstance(error, LookAheadError):
            cause += f"\n{user_line(error)}"
        message = f"{place}: {cause}" if place else cause
        kinds = (isinstance(error, kind) for kind in (InputError, CrowdedError, SkippedError))
        return cls(subject, message.strip(), *kinds)


@dataclass(frozen=True)
class Done(Generic[Output]):
    output: Output
    seconds: float
    """Of the processor, so that a busy machine does not make it look costly."""
    modules: frozenset[str]
    """Those that its process had loaded by the end."""


def attempt(job: Job[Output]) -> Done[Output] | Failure:
    with turn(), ExitStack() as stack:
        try:
            if job.needs.plugin and (code := job.needs.plugin.user_code):
                # Another file's neighbours may have the same names as its own.
                code.load()
                stack.enter_context(private(lambda: code, UserCode.load))
            if not job.needs.is_instant:
                stack.enter_context(using_threads(job.needs.threads))
            started = _processor_seconds()
            return Done(job.run(), _processor_seconds() - started, loaded_modules())
        except (Exception, SystemExit) as error:
            return Failure.of(job.subject, error, job.place)


def _processor_seconds() -> float:
    own = os.times()
    return own.user + own.system + own.children_user + own.children_system


def attempt_here(job: Job[Output]) -> Done[Output] | Failure:
    """In the process that runs the study, which no job may end."""
    with turn(), refusing_to_exit():
        return attempt(job)


def derive_seed(*names: str | int | None) -> int:
    """No label is ever among the names, or the points of a grid would differ by their luck."""
    return int(fingerprint(*names)[:8], 16) >> 1


def seeded(seed: int, call: Callable[[], Answer]) -> Answer:
    """Users' code need not take a seed to be repeatable. The caller's generators are spared."""
    had_torch = "torch" in sys.modules
    with _global_generators(seed):
        answer = call()
    # Code that imports torch as it runs has drawn from it unseeded. That happens once a process.
    return answer if had_torch or "torch" not in sys.modules else seeded(seed, call)


@contextmanager
def _global_generators(seed: int) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(private(random.getstate, random.setstate))
        stack.enter_context(private(np.random.get_state, np.random.set_state))
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            stack.enter_context(private(torch.get_rng_state, torch.set_rng_state))
            # `manual_seed` formats a traceback for each kind of GPU, even where there is none.
            (torch if _has_gpu(torch) else torch.default_generator).manual_seed(seed)
        yield


@cache
def _has_gpu(torch: Any) -> bool:
    return bool(torch.accelerator.is_available())
