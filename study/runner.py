"""A study from start to finish."""

from collections.abc import Sequence
from os import PathLike

from foretest.core.errors import InputError, RunError
from foretest.core.market import Note
from foretest.core.run import BUY_AND_HOLD, NAIVE, NO_FORECASTER
from foretest.core.scores import Scores
from foretest.evaluation.benchmark import benchmark_notes
from foretest.evaluation.score import score
from foretest.reports.result import Result
from foretest.study.claims import Claims
from foretest.study.destination import Destination
from foretest.study.diagnostics import all_notes, loss_table, pick_table
from foretest.study.engine import Engine, start_engine
from foretest.study.folds import fold_table
from foretest.study.plan import Study
from foretest.study.planning import plan_study
from foretest.study.provenance import manifest, resolved_config
from foretest.study.publishing import publish
from foretest.study.seeds import seed_spread
from foretest.study.simulation import (
    Simulation,
    load_data,
    require_scorable,
    simulate,
    without_failures,
)
from foretest.study.source import ConfigLike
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
    study = plan_study(config, overrides)
    destination = Destination.choose(out, study.source.name, overwrite) if save else None
    study, market, folds = load_data(study)
    require_scorable(market, folds)
    with start_engine(jobs, cache, cluster, progress) as engine:
        simulation, scores = _judge(simulate(study, market, folds, engine), engine)
        result = _result(simulation, scores, engine)
        if destination:
            result = publish(result, destination, study.config.tearsheets, engine)
    if result.failures:
        raise IncompleteRunError(result)
    return result


def _judge(simulation: Simulation, engine: Engine) -> tuple[Simulation, Scores]:
    """What is to be shown, and its scores. Outside code must stand up to its good verdicts."""
    claims = Claims(engine)
    while True:
        _require_something_to_report(simulation, engine)
        shown = without_twins(simulation)
        scores = score(shown.record, shown.study.config.seed)
        if claims.hold(simulation, scores):
            return shown, scores
        simulation = without_failures(simulation, engine)


def _require_something_to_report(simulation: Simulation, engine: Engine) -> None:
    """Bad input that leaves only the baselines is refused like any other, with no run folder."""
    if not engine.failures:
        return
    message = _listed(engine.failure_notes())
    if (NO_FORECASTER, BUY_AND_HOLD) not in simulation.backtests or NAIVE not in simulation.tables:
        raise RunError(message)
    asked_for_naive = NAIVE in simulation.study.config.forecasters
    survivors = [
        pair
        for pair in simulation.backtests
        if pair[1] != BUY_AND_HOLD and (pair[0] != NAIVE or asked_for_naive)
    ]
    only_baselines = not survivors and len(simulation.tables) == 1
    if only_baselines and all(failure.is_bad_input for failure in engine.failures.values()):
        raise InputError(message)


def _result(simulation: Simulation, scores: Scores, engine: Engine) -> Result:
    study, market = simulation.study, simulation.market
    seeds = seed_spread(simulation, engine)
    cache_notes = (Note("cache", engine.cache.problem),) if engine.cache.problem else ()
    return Result(
        **vars(simulation.record),
        scores=scores,
        folds=fold_table(market, simulation.folds),
        losses=loss_table(simulation),
        picks=pick_table(simulation),
        seeds=seeds,
        notes=all_notes(simulation) + benchmark_notes(simulation.record) + cache_notes,
        failures=engine.failure_notes(),
        config=resolved_config(study),
        manifest=manifest(study, market),
        path=None,
    )


def _listed(failures: Sequence[Note]) -> str:
    return "\n".join(f"{failure.subject}: {failure.text}" for failure in failures)
