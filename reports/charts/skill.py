"""Forecast scores compared: across folds, steps, epochs, symbols and forecasters."""

import numpy as np
import pandas as pd

from foretest.core.forecast import Positions
from foretest.core.run import NAIVE
from foretest.reports.charts import parts
from foretest.reports.charts.parts import Figure, Trace, axis, dots, level
from foretest.reports.formats import column
from foretest.reports.leaderboard import (
    backtest_label,
    contenders,
    keys_of,
    leaderboard,
    ranked_forecasters,
    relative_error,
)
from foretest.reports.thinning import keep_evenly, keep_extremes
from foretest.reports.view import View

MOST_LOSS_CURVES = 12
MOST_PAIRED = 12
MOST_NAMED_DOTS = 8
MOST_COMPARED = 20
POOLED = "*"


def error_by_fold(view: View) -> Figure | None:
    if view.has("predicted"):
        return _from_baseline(view, view.fold_scores, "fold", "rmse_vs_naive", 1)
    return _from_baseline(view, view.fold_scores, "fold", "brier", 0.25)


def hits_by_fold(view: View) -> Figure | None:
    return _from_baseline(view, view.fold_scores, "fold", "hit_ratio", 0.5)


def error_by_step(view: View) -> Figure | None:
    measure = "rmse_vs_naive" if view.step_scores["rmse"].count() else "brier_vs_base"
    return _from_baseline(view, view.step_scores, "step", measure, 1)


def hits_by_step(view: View) -> Figure | None:
    return _from_baseline(view, view.step_scores, "step", "hit_ratio", 0.5)


def losses(view: View) -> Figure | None:
    own, pooled = (
        view.index.rows(view.run.losses, forecaster=view.forecaster, symbol=symbol)
        for symbol in (view.symbol, POOLED)
    )
    epochs = own if len(own) else pooled
    if epochs.empty:
        return None
    folds = epochs["fold"].unique()
    shown = folds[keep_evenly(MOST_LOSS_CURVES, len(folds))]
    curves = {"train": ("Training", parts.BLUE), "validation": ("Validation", parts.ORANGE)}
    traces = [
        _curve_a_fold(name, epochs, measure, shown, colour, view.points)
        for measure, (name, colour) in curves.items()
        if epochs[measure].count()
    ]
    x = axis(f"Epoch ({len(shown)} of {len(folds)} folds)" if len(shown) < len(folds) else "Epoch")
    return parts.figure(traces, x, axis("Loss", hover=".4~g"), showlegend=True)


def pairs(view: View) -> Figure | None:
    tests = view.index.rows(view.run.scores.pairs, symbol=view.symbol, step=view.step)
    if tests.empty:
        return None
    names = pd.Index(pd.unique(np.r_[tests["first"], tests["second"]]))
    first, second = names.get_indexer(tests["first"]), names.get_indexer(tests["second"])
    p_values = np.full((len(names), len(names)), np.nan)
    p_values[first, second] = p_values[second, first] = tests["p_value"]
    table = pd.DataFrame(p_values, names, names).iloc[:MOST_PAIRED, :MOST_PAIRED]
    colours = ((0, "#7fabdd"), (0.05, "#bcd4ee"), (0.0501, "#f1f3f6"), (1, "#f1f3f6"))
    return parts.heat_map(table, ".3f", colours, (0, 1))


def error_by_symbol(view: View) -> Figure | None:
    scores = view.run.scores.forecasts
    rivals = [name for name in ranked_forecasters(view.run) if name != NAIVE][:MOST_COMPARED]
    if len(view.run.market.bars) < 2 or not rivals:
        return None
    at_step = view.index.rows(scores, step=view.step)
    errors = at_step.assign(error=relative_error(at_step))
    table = errors.pivot(index="forecaster", columns="symbol", values="error")
    table = table.reindex(index=rivals, columns=list(view.run.market.bars)).dropna(how="all")
    return None if table.empty else parts.error_map(table.rename_axis(index=None, columns=None))


def skill_and_sharpe(view: View) -> Figure | None:
    board = leaderboard(view.run)
    traded = set(contenders(view.run))
    board = board[[key in traded for key in keys_of(board)]]
    board = board.assign(skill=1 - relative_error(board)).dropna(subset=["skill", "sharpe"])
    if len(board) < 2:
        return None
    has_prices = board["rmse_vs_naive"].notna()
    groups = [
        ("Price forecasts: RMSE against naive", board[has_prices], parts.BLUE),
        ("Classifiers: Brier against the base rate", board[~has_prices], parts.ORANGE),
    ]
    named = len(board) <= MOST_NAMED_DOTS
    traces = [_variants(name, rows, colour, named) for name, rows, colour in groups if len(rows)]
    x = axis("Forecast error saved", "+~%", "+.2%")
    return parts.figure(traces, x, axis("Sharpe ratio", hover=".2f"), showlegend=True)


def _from_baseline(
    view: View, scores: pd.DataFrame, across: str, measure: str, baseline: float
) -> Figure | None:
    """Bars that rise or fall from what no skill would score, green on the better side."""
    values = scores[measure].to_numpy(dtype=float)
    if len(values) < 2 or np.isnan(values).all() or view.forecaster == NAIVE:
        return None
    kept = keep_extremes(view.points, values)
    is_hits = measure == "hit_ratio"
    heights = values[kept] - baseline
    bars = {
        "type": "bar",
        "x": scores[across].to_numpy()[kept],
        "y": heights,
        "base": baseline,
        "customdata": values[kept],
        "marker": parts.green_or_red(heights > 0 if is_hits else heights < 0),
        "hovertemplate": f"%{{x}}: %{{customdata:{'.1%' if is_hits else '.4f'}}}<extra></extra>",
    }
    x = axis(across.title(), showgrid=False, dtick=1 if len(values) <= 20 else None)
    y = axis(column(measure).title, "~%" if is_hits else "")
    return parts.figure([bars], x, y, shapes=[level(baseline)], bargap=0.35)


def _curve_a_fold(
    name: str, epochs: pd.DataFrame, measure: str, folds: Positions, colour: str, points: int
) -> Trace:
    """One trace, broken between folds."""
    fold_of, epoch, loss = (epochs[key].to_numpy(dtype=float) for key in ("fold", "epoch", measure))
    x, y = [], []
    for fold in folds:
        rows = np.flatnonzero(fold_of == fold)
        rows = rows[keep_extremes(points // len(folds), loss[rows])]
        x += [*epoch[rows], np.nan]
        y += [*loss[rows], np.nan]
    style = {"mode": "lines+markers", "line": {"color": colour, "width": 1}, "marker": {"size": 3}}
    return {"name": name, "x": np.array(x), "y": np.array(y), **style}


def _variants(name: str, rows: pd.DataFrame, colour: str, named: bool) -> Trace:
    return dots(
        name,
        rows["skill"],
        rows["sharpe"],
        {"color": colour, "size": 9, "opacity": 0.8},
        mode="markers+text" if named else "markers",
        text=[parts.text(backtest_label(*key)) for key in keys_of(rows)],
        textposition="top center",
        cliponaxis=False,
        hovertemplate="%{text}<br>Error saved %{x}, Sharpe %{y}<extra></extra>",
    )
