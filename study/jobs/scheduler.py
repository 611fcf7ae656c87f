"""Getting jobs done: from the cache where it can, or else here, on the cores, GPUs or a cluster."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from math import inf
from typing import Any

from foretest.core.errors import InputError, Note
from foretest.core.process import stepping_aside
from foretest.plugins.catalog import Origin
from foretest.study.jobs.cache import Cache, own_source
from foretest.study.jobs.job import Done, Failure, Job, Output, attempt_here
from foretest.study.jobs.pools import Cluster, Gpus, Pool, Processes
from foretest.study.jobs.progress import Progress, Watch, say_once

STARTUP_SECONDS = 2.0
"""Less work than this is done before new workers would be ready."""
TRIES_ALONE = 2
"""For a job that may have failed because of the others. Alone, only the culprit keeps failing."""
CHECK_SECONDS = 2.0

Finished = Iterator[tuple[Job[Any], Done[Any] | Failure]]
IsWanted = Callable[[Job[Any]], bool]

WORTH_CACHING_SECONDS = 2.0
EDITED = (
    "A file that {} reads has changed since this Python process first ran it, so its results are "
    "not cached. If a module that it imports remembers the file, restart Python."
)
UNDECLARED = (
    "{} is run anew each time, because it does not say what it reads. To have it cached, add the "
    'line `reads = []` to the class, or list the files that it opens: `reads = ["signals.csv"]`.'
)


class Workers:
    """Starts processes only when there is enough to do, and leaves none behind."""

    def __init__(self, count: int | None = None, cluster: str | None = None) -> None:
        self._processes, self._gpus = Processes(count), Gpus()
        self._cluster = Cluster(cluster) if cluster else None

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        with ExitStack() as stack:
            for pool in filter(None, (self._gpus, self._processes, self._cluster)):
                stack.callback(pool.close)

    @property
    def cores(self) -> int:
        return (self._cluster or self._processes).size

    def run(self, jobs: list[Job[Any]], is_wanted: IsWanted, watch: Watch) -> Finished:
        """Yield each job with what came of it, in any order."""
        pools = self._pools_for(jobs)
        for job in filter(is_wanted, pools.pop(None)):
            watch.now_running([job])
            yield job, attempt_here(job)
        queues = [_Queue(pool, its_jobs) for pool, its_jobs in pools.items() if its_jobs]
        yield from _run_side_by_side(queues, is_wanted, watch)

    def _pools_for(self, jobs: list[Job[Any]]) -> dict[Any, list[Job[Any]]]:
        """Under None are those to run here. The cores come before the GPUs, which start slowly."""
        away = [
            job for job in jobs if _can_travel(job) and (self._cluster or not job.needs.uses_gpu)
        ]
        if not self._is_worth_sending(away, any(job.needs.uses_gpu for job in jobs)):
            away = []
        sent = set(map(id, away))
        staying = [job for job in jobs if id(job) not in sent]
        return {
            None: [job for job in staying if not job.needs.uses_gpu],
            self._cluster or self._processes: away,
            self._gpus: [job for job in staying if job.needs.uses_gpu],
        }

    def _is_worth_sending(self, jobs: list[Job[Any]], feeds_gpu: bool) -> bool:
        if self._cluster or (feeds_gpu and self.cores > 1):
            return True
        if len(jobs) < 2:
            return False
        enough = (
            self._processes.is_started or sum(job.needs.seconds for job in jobs) > STARTUP_SECONDS
        )
        return enough and sum(sorted(job.needs.threads for job in jobs)[:2]) <= self.cores


def _can_travel(job: Job[Any]) -> bool:
    return not (
        job.needs.is_instant or (job.needs.plugin and job.needs.plugin.origin is Origin.LIVE)
    )


@dataclass(frozen=True)
class _Try:
    job: Job[Any]
    failed_before: int = 0


class _Queue:
    """The jobs of one pool. Only a few are sent at a time, as a failure makes others needless."""

    def __init__(self, pool: Pool, jobs: list[Job[Any]]) -> None:
        self.pool = pool
        self.waiting = deque(map(_Try, sorted(jobs, key=lambda job: -job.needs.threads)))
        self.sent: dict[Future[Any], _Try] = {}

    def fill(self, is_wanted: IsWanted) -> None:
        while self.waiting and self._has_room_for(self.waiting[0]):
            if is_wanted((each := self.waiting.popleft()).job):
                self.sent[self.pool.submit(each.job)] = each

    def collect(self) -> Finished:
        for future in [future for future in self.sent if future.done()]:
            each = self.sent.pop(future)
            outcome = self.pool.outcome(each.job, future)
            is_crowded = isinstance(outcome, Failure) and outcome.is_crowded
            if is_crowded and each.failed_before < TRIES_ALONE:
                self.waiting.appendleft(_Try(each.job, each.failed_before + 1))
            else:
                yield each.job, outcome

    def running(self) -> list[Job[Any]]:
        sent = self.sent.values()
        taken = accumulate(map(self._width, sent))
        return [each.job for each, end in zip(sent, taken, strict=True) if end <= self.pool.size]

    def _has_room_for(self, another: _Try) -> bool:
        together = [*self.sent.values(), another]
        if any(each.failed_before for each in together):
            return len(together) == 1
        widths = list(map(self._width, together))
        # Jobs of one thread may queue at the workers, which then need not wait for us. A job
        # queued behind a wider one would start at once, on a core that is spoken for.
        return sum(widths) <= self.pool.size * (2 if max(widths) == 1 else 1)

    def _width(self, each: _Try) -> int:
        return min(each.job.needs.threads, self.pool.size)


def _run_side_by_side(queues: list[_Queue], is_wanted: IsWanted, watch: Watch) -> Finished:
    while True:
        for queue in queues:
            queue.fill(is_wanted)
        watch.now_running([job for queue in queues for job in queue.running()])
        if not (futures := [future for queue in queues for future in queue.sent]):
            return
        with stepping_aside():  # this study may itself be the work of a job
            done, _ = wait(futures, CHECK_SECONDS, FIRST_COMPLETED)
        for queue in queues:
            yield from queue.collect()
            if not done:
                queue.pool.check()


@dataclass(frozen=True)
class Scheduler:
    workers: Workers
    cache: Cache
    progress: Progress
    failures: dict[str, Failure] = field(default_factory=dict)
    """The first failure of each subject."""
    skipped: dict[str, Note] = field(default_factory=dict)
    """The subjects that declined to run, which is no failure."""

    def run(
        self, stage: str, jobs: Sequence[Job[Output]], then: Callable[[Output], Any] = lambda x: x
    ) -> list[Output | None]:
        """Each job's output, or None if it failed or was skipped after its subject did.

        Each output is replaced by what `then` makes of it, as soon as it has come.
        """
        keys = {id(job): self.key(job, job.inputs()) for job in jobs}
        found = ((id(job), self.cache.get(keys[id(job)])) for job in jobs)
        outcomes = {job: None if output is None else then(output) for job, output in found}
        pending = [job for job in jobs if outcomes[id(job)] is None]
        costly = sum(job.needs.parts for job in jobs if not job.needs.is_instant)
        cached = sum(job.needs.parts for job in jobs if outcomes[id(job)] is not None)
        for job in pending[:1]:
            job.prepare(say_once)
        with self.progress.stage(stage, costly, cached) as advance:
            for job, outcome in self._finished(pending):
                outcomes[id(job)] = (
                    outcome if isinstance(outcome, Failure) else then(outcome.output)
                )
                if isinstance(outcome, Done) and (key := keys[id(job)]):
                    self.cache.count_as_used(outcome.modules)
                    # At once, for the sake of an interrupted run.
                    self.keep(job, key, outcome.output, outcome.seconds)
                for _ in range(0 if job.needs.is_instant else job.needs.parts):
                    advance()
        # In the jobs' order, so that which worker was quickest does not decide what is reported.
        return [self._output_of(outcomes[id(job)]) for job in jobs]

    def key(self, job: Job[Any], inputs: Any) -> str | None:
        """None for what is not worth caching, or not safe to."""
        if job.needs.is_instant or not job.needs.reads.allow_caching():
            return None
        return self.cache.key(own_source(job.unused_folders), inputs, job.needs.reads.digest)

    def keep(self, job: Job[Any], key: str | None, value: Any, seconds: float = inf) -> None:
        if key and job.needs.reads.allow_caching():
            self.cache.put(key, value, seconds)

    def _finished(self, jobs: list[Job[Output]]) -> Finished:
        failed: set[str] = set()
        for name in {job.needs.reads.edited for job in jobs} - {""}:
            say_once(EDITED.format(name))
        watch = Watch(lambda: self.workers.cores)
        with watch.speaking(self.progress.say):
            for job, outcome in self.workers.run(jobs, lambda j: j.subject not in failed, watch):
                if isinstance(outcome, Failure):
                    failed.add(job.subject)
                yield job, outcome
        self._advise_declaring(jobs, watch)

    def _advise_declaring(self, jobs: list[Job[Output]], watch: Watch) -> None:
        seconds: dict[str, float] = defaultdict(float)
        for job in {job.subject: job for job in jobs if job.needs.reads.undeclared}.values():
            if self.cache.key(job.inputs()):  # nothing else keeps it from the cache
                seconds[job.needs.reads.undeclared] += sum(watch.seconds[job.subject])
        for name in seconds:
            if seconds[name] >= WORTH_CACHING_SECONDS:
                say_once(UNDECLARED.format(name))

    def _output_of(self, outcome: Output | Failure | None) -> Output | None:
        if isinstance(outcome, Failure):
            self.fail(outcome)
            return None
        return outcome

    def fail(self, failure: Failure) -> None:
        if failure.is_skip:
            self.skipped[failure.subject] = Note(failure.subject, failure.message)
        else:
            self.failures.setdefault(failure.subject, failure)

    def failure_notes(self) -> tuple[Note, ...]:
        return tuple(Note(each.subject, each.message) for each in self.failures.values())


@contextmanager
def start_scheduler(
    jobs: int | None, cache: bool, cluster: str | None, progress: bool
) -> Iterator[Scheduler]:
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs is {jobs}, but must be at least 1. Leave it out to use all cores.")
    with Workers(jobs, cluster) as workers:
        yield Scheduler(workers, Cache() if cache else Cache(None), Progress(progress))
