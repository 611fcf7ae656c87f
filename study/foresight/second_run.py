"""If the data seems to show the future, a good verdict must also hold on a market that does not.

Finding foresight takes hindsight, so it changes no forecast and no fill of the study's own.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

from foretest.core.errors import ForetestError, RunError
from foretest.core.labels import HOLDING, Pair
from foretest.core.market.panel import Panel
from foretest.core.run import Withheld
from foretest.core.scores import Scores
from foretest.evaluation.publication import judge
from foretest.study.claims import fitted_behind
from foretest.study.forecasting.stage import forecast_all
from foretest.study.foresight.kinds import KINDS, fits_behind
from foretest.study.jobs.scheduler import Scheduler
from foretest.study.pipeline import Stages, tabulate
from foretest.study.trading import replay_each, replay_jobs

UNCHECKED = "data that could not be checked"


def foreseen(stages: Stages, scores: Scores, scheduler: Scheduler) -> Iterator[Withheld]:
    """Each market is also rid of the foresight before it, or one kind could cover for another."""
    wins = set(scores.reasons(of_findings=True))
    for kind in KINDS:
        if not (wins and (foresight := kind(stages)).is_suspected()):
            continue
        winners = {win.pair for win in wins}
        refitted = foresight.refitted_behind(winners)
        doubted = {w for w in winners if fits_behind(w, stages) & refitted or foresight.helps(w)}
        if not doubted:
            continue
        rests_on, advice = kind.rests_on, foresight.advice
        lost = {win for win in wins if win.pair in doubted}
        try:
            if panel := foresight.without():
                scheduler.progress.say(f"Checking whether a gain rests on {rests_on}.")
                stages = _run_again(stages, panel, refitted, doubted, scheduler)
                again = judge(stages.record, stages.study.config.seed)
                lost -= set(again.reasons(of_findings=True))
        except ForetestError as error:
            rests_on, advice = UNCHECKED, f"a second run, without {rests_on}, failed. {error}"
        if lost:
            yield Withheld(rests_on, advice, lost)
            wins -= lost


def _run_again(
    stages: Stages,
    panel: Panel,
    refitted: Collection[str],
    replayed: Collection[Pair],
    scheduler: Scheduler,
) -> Stages:
    """The other contenders keep their results and still count as trials. To test the winners alone
    would pass those that were only the luckiest."""
    scheduler = Scheduler(scheduler.workers, scheduler.cache, scheduler.progress)
    study, market, folds = stages.study, replace(stages.market, panel=panel), stages.folds
    contenders = [*(Pair(label, "") for label in stages.tables), *replayed]
    needed = set().union(*(fits_behind(each, stages) for each in contenders))
    study = replace(
        study,
        forecasters=tuple(each for each in study.forecasters if each.label in needed),
        ensembles=tuple(e for e in study.ensembles if needed >= {*fitted_behind(e.label, study)}),
    )
    kept = [fit for fit in stages.joined.fits if fit[0].subject not in refitted]
    joined = forecast_all(study, market, folds, scheduler, kept)
    _require_all_done(scheduler)
    forecasts, tables = tabulate(study, market, folds, joined.by_label)
    jobs = [
        replace(job, picks=stages.backtests[job.pair].picks, is_quiet=True)
        for job in replay_jobs(study, market, folds, forecasts)
        if job.pair in replayed or job.pair == HOLDING
    ]
    backtests = {**stages.backtests, **replay_each(jobs, scheduler)}
    _require_all_done(scheduler)
    return Stages(study, market, folds, joined, forecasts, tables.only(stages.tables), backtests)


def _require_all_done(scheduler: Scheduler) -> None:
    for note in (*scheduler.failure_notes(), *scheduler.skipped.values()):
        raise RunError(f"{note.subject}: {note.text}")
