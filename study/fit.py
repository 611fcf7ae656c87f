"""The fitted models themselves, for a look inside."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from foretest.core.errors import InputError, RunError
from foretest.core.labels import NAIVE, POOLED
from foretest.forecasters.base import Forecaster
from foretest.study.config.resolve import resolve_study
from foretest.study.config.source import ConfigLike
from foretest.study.config.study import Study
from foretest.study.forecasting.job import ForecastJob
from foretest.study.forecasting.stage import forecast_jobs
from foretest.study.jobs.job import Failure, Job, Needs, attempt_here
from foretest.study.jobs.scheduler import Scheduler, start_scheduler
from foretest.study.pipeline import load_data


def fit(
    config: ConfigLike | Study, *, overrides: Sequence[str] = (), cache: bool = True
) -> dict[str, Any]:
    """By label, the models behind the forecasts of the study's newest fold.

    One that is fitted on each of several symbols is a dict, by symbol. With `seeds`, the label has
    the first seed's, and `label (seed 7)` each other's.
    """
    study, market, folds = load_data(resolve_study(config, overrides))
    if not study.config.forecasters:
        raise InputError("The study has nothing to fit. Add a model under `forecasters`.")
    fitted: dict[str, dict[str, Forecaster]] = {}
    with start_scheduler(jobs=1, cache=cache, cluster=None, progress=False) as scheduler:
        for job in forecast_jobs(study, market, folds, _refuse):
            is_named = job.subject != NAIVE or NAIVE in study.config.forecasters
            if job.may_grow and is_named and (model := _model_of(job, scheduler)):
                fitted.setdefault(_label_of(job), {})[job.symbol] = model
    only = market.panel.symbols[0] if len(market.panel.symbols) == 1 else POOLED
    return {label: own.get(POOLED, own.get(only, own)) for label, own in fitted.items()}


def _label_of(job: ForecastJob) -> str:
    is_first = job.repeat in (None, *job.forecaster.seeds[:1])
    return job.subject if is_first else f"{job.subject} (seed {job.repeat})"


def _model_of(job: ForecastJob, scheduler: Scheduler) -> Forecaster | None:
    """A run keeps the fits of its newest fold, which then need not be made again."""
    kept = scheduler.cache.get(scheduler.key(job, job.fit_inputs()))
    outcome = attempt_here(_FitAlone(replace(job, kept_fit=kept)))
    return _refuse(outcome) if isinstance(outcome, Failure) else outcome.output


def _refuse(failure: Failure) -> NoReturn:
    raise (InputError if failure.is_bad_input else RunError)(
        f"{failure.subject}: {failure.message}"
    )


@dataclass(frozen=True)
class _FitAlone(Job[Forecaster | None]):
    job: ForecastJob

    @property
    def subject(self) -> str:
        return self.job.subject

    @property
    def place(self) -> str:
        return self.job.place

    @property
    def needs(self) -> Needs:
        return self.job.needs

    def run(self) -> Forecaster | None:
        return fitted.model if (fitted := self.job.fitted()) else None
