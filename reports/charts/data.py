"""The bars, and how they were split."""

import numpy as np
import pandas as pd

from foretest.core.arrays import Rows, as_slice
from foretest.reports.charts import parts
from foretest.reports.charts.parts import Figure, Trace, keep_evenly
from foretest.reports.charts.timeline import time_axis
from foretest.reports.view import Excerpt, View

MOST_FOLDS = 60
MOST_CORRELATED_INPUTS = 20
MOST_CORRELATED_SYMBOLS = 100


def folds(view: View) -> Figure | None:
    every = view.index.rows(view.run.folds, symbol=view.symbol)
    if not len(trained := np.flatnonzero(~np.isnat(every["train_start"]))):
        return None
    shown = trained[keep_evenly(MOST_FOLDS, len(trained))]
    traces = [
        _spans("Training", every, shown, "train", "#b9cfe9"),
        _spans("Test", every, shown, "test", parts.ORANGE),
    ]
    sample = f" ({len(shown)} of {len(trained):,} shown)" if len(shown) < len(trained) else ""
    y = parts.count_axis(f"Fold{sample}", len(trained), autorange="reversed")
    return parts.figure(traces, time_axis(view), y, hovermode="closest")


def input_correlation(view: View) -> Figure | None:
    values = view.bars.to_numpy()
    varying = np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values))
    return _correlation(view.bars.iloc[:, as_slice(varying[:MOST_CORRELATED_INPUTS])], len(varying))


def symbol_correlation(view: View) -> Figure | None:
    bars = list(view.run.market.bars.items())
    returns = {
        name: np.log(frame["close"]).diff() for name, frame in bars[:MOST_CORRELATED_SYMBOLS]
    }
    return _correlation(pd.DataFrame(returns), len(bars))


def _correlation(columns: pd.DataFrame, count: int) -> Figure | None:
    if columns.shape[1] < 2:
        return None
    table = columns.corr().rename_axis(index=None, columns=None)
    note = f"The first {len(table)} of {count:,}." if len(table) < count else ""
    return parts.heat_map(table, ".2f", parts.ORANGE_TO_BLUE, (-1, 1), note)


def _spans(name: str, every: Excerpt, shown: Rows, part: str, colour: str) -> Trace:
    """A thick line a fold, from its first bar to its last."""
    start, end, bars = (every[f"{part}_{column}"][shown] for column in ("start", "end", "bars"))
    fold = every["fold"][shown].astype(float)
    return {
        "name": name,
        "x": np.column_stack([start, end, end]).ravel(),
        "y": np.column_stack([fold, fold, np.full(len(fold), np.nan)]).ravel(),
        "customdata": np.repeat(bars, 3),
        "mode": "lines",
        "line": {"color": colour, "width": min(18, 150 / len(fold))},
        "hovertemplate": f"{name}, fold %{{y}}: %{{customdata:,}} bars<br>%{{x}}<extra></extra>",
    }
