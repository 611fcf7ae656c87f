"""A study from start to finish."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

from foretest.core.errors import InputError, Note, RunError, fewer_notes
from foretest.core.labels import HOLDING, NAIVE
from foretest.core.scores import Scores
from foretest.evaluation.backtests.curves import benchmark_notes
from foretest.evaluation.publication import judge
from foretest.reports.result import Result
from foretest.study.claims import Claims
from foretest.study.config.resolve import resolve_study
from foretest.study.config.source import ConfigLike
from foretest.study.config.study import Study
from foretest.study.folds import fold_table
from foretest.study.foresight.second_run import foreseen
from foretest.study.jobs.memory import minding_memory
from foretest.study.jobs.scheduler import Scheduler, start_scheduler
from foretest.study.pipeline import (
    Stages,
    load_data,
    require_scorable,
    run_stages,
    without_failures,
)
from foretest.study.store.diagnostics import (
    all_notes,
    importance_table,
    loss_table,
    pick_table,
    seed_spread,
)
from foretest.study.store.publishing import Destination, publish
from foretest.study.store.run_folder import manifest, resolved_config
from foretest.study.trials.count import with_earlier_trials
from foretest.study.twins import without_twins


class IncompleteRunError(RunError):
    """Some forecasters or backtests failed. `result` holds the others'."""

    def __init__(self, result: Result) -> None:
        kept = (
            f"The other results are in {result.path}, and"
            if result.path
            else "The other results are"
        )
        super().__init__(f"{_listed(result.failures)}\n{kept} in this error's `result`.")
        self.result = result


@minding_memory()
def run(
    config: ConfigLike | Study,
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    save: bool = True,
    overrides: Sequence[str] = (),
    jobs: int | None = None,
    cache: bool = True,
    cluster: str | None = None,
    progress: bool = False,
) -> Result:
    """Run the study in a YAML file or a dict, and save it in `out` or a new folder under runs/.

    In a dict, DataFrames may stand for files, and classes or forecaster objects for their names.
    If a part fails, the error's `result` holds the rest.
    """
    study = resolve_study(config, overrides)
    destination = Destination.choose(out, study.source.name, overwrite) if save else None
    study, market, folds = load_data(study)
    require_scorable(market, folds)
    with start_scheduler(jobs, cache, cluster, progress) as scheduler:
        for note in market.notes:
            if note.subject in market.panel.columns:  # it may hold the future, so say it at once
                scheduler.progress.say(f"Note: {note.subject}: {note.text}")
        stages, scores = _judge(run_stages(study, market, folds, scheduler), scheduler)
        result = _result(stages, scores, scheduler)
        if destination:
            result = with_earlier_trials(result, destination.path.parent, scheduler.cache)
            result = publish(result, destination, study.config.tearsheets, scheduler)
    if result.failures:
        raise IncompleteRunError(result)
    return result


def _judge(stages: Stages, scheduler: Scheduler) -> tuple[Stages, Scores]:
    """What is to be shown, and its scores. Outside code must stand up to its good verdicts."""
    claims = Claims(scheduler)
    while True:
        _require_something_to_report(stages, scheduler)
        shown = without_twins(stages)
        scores = judge(shown.record, shown.study.config.seed)
        if claims.hold(stages, scores):
            if withheld := tuple(foreseen(shown, scores, scheduler)):
                scores = judge(replace(shown.record, withheld=withheld), shown.study.config.seed)
            return shown, scores
        stages = without_failures(stages, scheduler)


def _require_something_to_report(stages: Stages, scheduler: Scheduler) -> None:
    """Bad input that leaves only the baselines is refused like any other, with no run folder."""
    if not scheduler.failures:
        return
    message = _listed(scheduler.failure_notes())
    if HOLDING not in stages.backtests or NAIVE not in stages.tables:
        raise RunError(message)
    asked_for_naive = NAIVE in stages.study.config.forecasters
    survivors = [
        pair
        for pair in stages.backtests
        if pair != HOLDING and (pair.forecaster != NAIVE or asked_for_naive)
    ]
    only_baselines = not survivors and len(stages.tables) == 1
    if only_baselines and all(failure.is_bad_input for failure in scheduler.failures.values()):
        raise InputError(message)


def _result(stages: Stages, scores: Scores, scheduler: Scheduler) -> Result:
    study, market = stages.study, stages.market
    seeds = seed_spread(stages, scheduler)
    cache_notes = (Note("cache", scheduler.cache.problem),) if scheduler.cache.problem else ()
    return Result(
        **stages.record.parts(),
        scores=scores,
        folds=fold_table(market, stages.folds),
        losses=loss_table(stages),
        importance=importance_table(stages),
        picks=pick_table(stages),
        seeds=seeds,
        notes=(
            *all_notes(stages),
            *benchmark_notes(stages.record),
            *fewer_notes(scheduler.skipped.values()),
            *cache_notes,
        ),
        failures=scheduler.failure_notes(),
        config=resolved_config(study, market),
        manifest=manifest(study, market),
        path=None,
    )


def _listed(failures: Sequence[Note]) -> str:
    return "\n".join(f"{failure.subject}: {failure.text}" for failure in fewer_notes(failures))
