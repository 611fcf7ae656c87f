"""A job: a pure function of its fields, which is why it can be cached and run anywhere."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from foretest.core.errors import CrowdedError, ForetestError, InputError, LookAheadError
from foretest.core.plugins import Plugin
from foretest.core.process import refusing_to_exit
from foretest.core.reads import Reads
from foretest.core.threads import using_threads
from foretest.core.tracebacks import user_line, user_traceback
from foretest.core.turns import private, turn
from foretest.core.user_code import UserCode

Output = TypeVar("Output")


class Job(ABC, Generic[Output]):
    @property
    @abstractmethod
    def subject(self) -> str:
        """What fails if this job does. Its other jobs are then skipped."""

    @property
    @abstractmethod
    def seconds(self) -> float:
        """A rough cost, which decides whether workers and the cache are worth their own."""

    @abstractmethod
    def run(self) -> Output: ...

    @property
    def place(self) -> str:
        """Which of its subject's jobs this is."""
        return ""

    @property
    def plugin_used(self) -> Plugin | None:
        return None

    @property
    def reads(self) -> Reads:
        """The files that its outside code opens for itself."""
        return Reads()

    @property
    def threads(self) -> int:
        """How many cores it takes."""
        return 1

    @property
    def could_use_more_threads(self) -> bool:
        return False

    @property
    def uses_gpu(self) -> bool:
        return False

    def inputs(self) -> Any:
        """All else that the output depends on."""
        return self


@dataclass(frozen=True)
class Failure:
    subject: str
    message: str
    is_bad_input: bool = False
    is_crowded: bool = False

    @classmethod
    def of(cls, subject: str, error: BaseException, place: str = "") -> "Failure":
        cause = str(error) if isinstance(error, ForetestError) else f"\n{user_traceback(error)}"
        if isinstance(error, LookAheadError):
            cause += f"\n{user_line(error)}"
        message = f"{place}: {cause}" if place else cause
        kinds = isinstance(error, InputError), isinstance(error, CrowdedError)
        return cls(subject, message.strip(), *kinds)


def attempt(job: Job[Output]) -> Output | Failure:
    with turn(), ExitStack() as stack:
        try:
            if job.plugin_used and (code := job.plugin_used.user_code):
                # Another file's neighbours may have the same names as its own.
                code.load()
                stack.enter_context(private(lambda: code, UserCode.load))
            if job.seconds:
                stack.enter_context(using_threads(job.threads))
            return job.run()
        except (Exception, SystemExit) as error:
            return Failure.of(job.subject, error, job.place)


def attempt_here(job: Job[Output]) -> Output | Failure:
    """In the process that runs the study, which no job may end."""
    with turn(), refusing_to_exit():
        return attempt(job)
