"""Runs of one coin toss each, one after another on the same martingale, with free trading.

Each gets its own verdict and is then set against the earlier ones, as in a folder of runs. Only the
replay is left out, to be quick: a toss holds its side from one close to the next.
"""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from synthetic import martingale

from foretest.core.labels import HOLDING, Pair, Verdict
from foretest.core.market.panel import Panel
from foretest.evaluation.backtests.curves import EquityCurve
from foretest.evaluation.backtests.edge import edge_verdicts
from foretest.evaluation.significance import SIZE
from foretest.study.trials.bars import BarsSketch
from foretest.study.trials.count import Tally
from foretest.study.trials.entries import Best, Entry, Maker
from foretest.study.trials.results import Finding, Trials, equity_totals, marks_of

BARS = 1000


class Series(NamedTuple):
    """Whether that was so in any of its runs. With a real edge, in the last."""

    has_edge: bool
    survives: bool
    passes_holm: bool
    """For the count of runs so far, from the second on."""


def _curve(pair, bars, sides):
    equity = np.cumprod(np.r_[1, 1 + sides * bars["close"].pct_change().to_numpy()[1:]])
    table = dict.fromkeys(("traded", "interest", "intrabar_gain", "cash_rate"), 0 * equity)
    exposure = np.r_[sides, sides[-1]]
    table |= {"equity": equity, "exposure": exposure, "gross_exposure": abs(exposure)}
    return EquityCurve(pair, table | {"time": bars.index.to_numpy()}, np.empty(0))


def series_of_runs(seed, runs=30, last_hit_ratio=None):
    """With `last_hit_ratio`, the last run calls that share of the moves rightly."""
    bars, rng = martingale(BARS + 1, seed=seed, trades=2), np.random.default_rng([seed, 7])
    hold, marks = _curve(HOLDING, bars, np.ones(BARS)), marks_of(BARS)
    sketch = BarsSketch.of(Panel.of({"A": bars}), bars.index)
    entries, outcomes = [], []
    for run in range(1, runs + 1):
        sides = rng.choice([-1.0, 1.0], BARS)
        if last_hit_ratio and run == runs:
            is_right = rng.random(BARS) < last_hit_ratio
            sides = np.sign(np.diff(bars["close"])) * np.where(is_right, 1, -1)
        curve = _curve(Pair("coin", "swing"), bars, sides)
        row = edge_verdicts([curve, hold], hold, seed).iloc[0]
        is_edge = row["verdict"] == Verdict.EDGE
        finding = Finding(label="coin", p_value=row["p_value"]) if is_edge else None
        totals = {"coin": equity_totals(curve.equity, marks)}
        entries.append(_entry(sketch, Trials(marks=marks, totals=totals, finding=finding)))
        recounts = list(Tally(entries).recounts(run - 1))
        assert [each.trials for each in recounts] == [run] * (is_edge and run > 1)
        survives = any(each.survives for each in recounts)
        outcomes.append((is_edge, survives, bool(recounts) and run * row["p_value"] <= SIZE))
    return Series(*np.any(outcomes[-1:] if last_hit_ratio else outcomes, axis=0))


def _entry(sketch, backtests):
    return Entry(
        created=datetime.now(UTC),
        maker=Maker.RUN,
        study="",
        prices="",
        bars=sketch,
        forecasters=Trials(marks=backtests.marks, totals={}, finding=None),
        backtests=backtests,
        best=Best(),
    )
