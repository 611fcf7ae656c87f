"""Getting jobs done: from the cache where it can, and by workers otherwise."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from foretest.core.errors import InputError
from foretest.core.market import Note
from foretest.study.cache import Cache
from foretest.study.job import Failure, Job, Output
from foretest.study.progress import Progress
from foretest.study.watch import Watch
from foretest.study.workers import Workers


@dataclass(frozen=True)
class Engine:
    workers: Workers
    cache: Cache
    progress: Progress
    failures: dict[str, Failure] = field(default_factory=dict)
    """The first failure of each subject."""

    def run(self, stage: str, jobs: Sequence[Job[Output]]) -> list[Output | None]:
        """Each job's output, or None if it failed or was skipped after its subject did."""
        keys = {id(job): self._key(job) for job in jobs}
        outcomes = {id(job): self.cache.get(keys[id(job)]) for job in jobs}
        pending = [job for job in jobs if outcomes[id(job)] is None]
        failed: set[str] = set()
        costly, cached = sum(job.seconds > 0 for job in jobs), len(jobs) - len(pending)
        watch = Watch(lambda: self.workers.cores)
        with (
            self.progress.stage(stage, costly, cached) as advance,
            watch.speaking(self.progress.say),
        ):
            for job, outcome in self.workers.run(
                pending, lambda job: job.subject not in failed, watch
            ):
                outcomes[id(job)] = outcome
                if isinstance(outcome, Failure):
                    failed.add(job.subject)
                else:  # at once, so that an interrupted run resumes from here
                    self.cache.put(keys[id(job)], outcome)
                if job.seconds:
                    advance()
        # In the jobs' order, so that which worker was quickest does not decide what is reported.
        return [self._output_of(outcomes[id(job)]) for job in jobs]

    def _output_of(self, outcome: Output | Failure | None) -> Output | None:
        if isinstance(outcome, Failure):
            self.fail(outcome)
            return None
        return outcome

    def fail(self, failure: Failure) -> None:
        self.failures.setdefault(failure.subject, failure)

    def failure_notes(self) -> tuple[Note, ...]:
        return tuple(Note(each.subject, each.message) for each in self.failures.values())

    def _key(self, job: Job[Any]) -> str | None:
        return self.cache.key(job.inputs()) if job.seconds else None


@contextmanager
def start_engine(
    jobs: int | None, cache: bool, cluster: str | None, progress: bool
) -> Iterator[Engine]:
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs is {jobs}, but must be at least 1. Leave it out to use all cores.")
    with Workers(jobs, cluster) as workers:
        yield Engine(workers, Cache() if cache else Cache(None), Progress(progress))
