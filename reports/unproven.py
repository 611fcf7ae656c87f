"""A finding that does not survive the trials of earlier runs is shown to people as `unproven`."""

from dataclasses import replace

import pandas as pd

from foretest.core.labels import Verdict
from foretest.core.run import Run

UNPROVEN = "unproven"


def with_unproven(run: Run) -> Run:
    """For showing only. The run's own tables keep the verdicts of its own trials."""
    if not (limits := run.scores.surviving_p):
        return run

    def marked(table: pd.DataFrame) -> pd.DataFrame:
        verdict = table["verdict"].astype("str")
        fails = table["p_value"].fillna(1.0) > verdict.map(limits).astype(float)
        return table.assign(verdict=verdict.mask(fails, UNPROVEN))

    scores = replace(
        run.scores,
        forecasts=marked(run.scores.forecasts),
        forecasters=marked(run.scores.forecasters),
        backtests=marked(run.scores.backtests),
    )
    return replace(run, scores=scores)


def says(verdicts: pd.Series, finding: Verdict) -> pd.Series:
    """Proven or not, so that a row has the same place wherever it is shown."""
    return verdicts.isin([finding, UNPROVEN])
