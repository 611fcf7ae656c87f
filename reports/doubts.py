"""Findings that do not survive the trials of earlier runs. People see them marked, as `edge?`."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from foretest.core.labels import Verdict
from foretest.core.run import Run

MARK = "?"
MEANING = f'A verdict with a "{MARK}" does not survive the trials of earlier runs on these bars.'


def with_doubts(run: Run) -> Run:
    """For showing only. The run's own tables keep their verdicts."""
    if not (limits := run.scores.surviving_p):
        return run
    scores = replace(
        run.scores,
        forecasts=_marked(run.scores.forecasts, limits),
        forecasters=_marked(run.scores.forecasters, limits),
        backtests=_marked(run.scores.backtests, limits),
    )
    return replace(run, scores=scores)


def describe_doubts(run: Run) -> str:
    """Of a run `with_doubts`. Empty if it has none."""
    tables = (run.scores.forecasts, run.scores.forecasters, run.scores.backtests)
    marked = [verdict + MARK for verdict in run.scores.surviving_p]
    return MEANING if any(table["verdict"].isin(marked).any() for table in tables) else ""


def says(verdicts: pd.Series, finding: Verdict) -> pd.Series:
    """In doubt or not, so that a mark changes no row's place."""
    return verdicts.isin([finding, finding + MARK])


def _marked(scores: pd.DataFrame, limits: Mapping[str, float]) -> pd.DataFrame:
    verdict, reason = scores["verdict"].astype("str"), scores["reason"].astype("str")
    limit = verdict.map(limits).astype(float)
    fails = scores["p_value"].fillna(1.0) > limit
    why = limit.map(" That does not survive earlier runs' trials, which takes p < {:.2g}.".format)
    return scores.assign(
        verdict=verdict.mask(fails, verdict + MARK), reason=reason.mask(fails, reason + why)
    )
