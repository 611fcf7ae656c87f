"""A job: a pure function of its fields, which is why it can be cached and run anywhere."""

import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from foretest.core.errors import ForetestError, InputError, LookAheadError
from foretest.core.plugins import Plugin
from foretest.core.tracebacks import user_line, user_traceback

Output = TypeVar("Output")

# Jobs seed the process's global generators, so a threaded cluster worker must take turns.
_ONE_AT_A_TIME = threading.RLock()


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

    def inputs(self) -> Any:
        """All that the output depends on."""
        return self


@dataclass(frozen=True)
class Failure:
    subject: str
    message: str
    is_bad_input: bool = False

    @classmethod
    def of(cls, subject: str, error: BaseException, place: str = "") -> "Failure":
        cause = str(error) if isinstance(error, ForetestError) else f"\n{user_traceback(error)}"
        if isinstance(error, LookAheadError):
            cause += f"\n{user_line(error)}"
        message = f"{place}: {cause}" if place else cause
        return cls(subject, message.strip(), isinstance(error, InputError))


def attempt(job: Job[Output]) -> Output | Failure:
    with _ONE_AT_A_TIME:
        try:
            if job.plugin_used and (code := job.plugin_used.user_code):
                code.load()  # another file's neighbours may have the same names as its own
            return job.run()
        except (Exception, SystemExit) as error:
            return Failure.of(job.subject, error, job.place)
