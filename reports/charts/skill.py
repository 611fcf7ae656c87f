"""Forecast scores compared: across folds, steps, symbols, epochs and backtests."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Floats, Rows
from foretest.core.kinds import Kind
from foretest.core.labels import NAIVE, POOLED
from foretest.evaluation.forecasts.outcomes import Outcomes
from foretest.reports.charts import parts
from foretest.reports.charts.parts import Figure, Trace, axis, dots, level
from foretest.reports.formats import column
from foretest.reports.leaderboard import RELATIVE_SCORES, grids_of, leaderboard, pairs_of
from foretest.reports.view import Excerpt, RunIndex, View

MOST_LOSS_CURVES = 12
MOST_BARS = 200
MOST_NAMED_BARS = 30
GAP = 0.1
"""Between charts that stand side by side, as a share of the width."""


class Tally(NamedTuple):
    """Sums over forecasts, with a value for each fold, step or symbol."""

    n: Floats
    loss: Floats
    rival_loss: Floats
    calls: Floats
    hits: Floats
    commoner_hits: Floats
    """Of always calling the direction that proved commoner there, for each symbol and step."""


def error_by_fold(view: View) -> Figure | None:
    return _errors(view, "fold")


def hits_by_fold(view: View) -> Figure | None:
    return _hits(view, "fold")


def error_by_step(view: View) -> Figure | None:
    return _errors(view, "step")


def hits_by_step(view: View) -> Figure | None:
    return _hits(view, "step")


def error_by_symbol(view: View) -> Figure | None:
    """Best first. One forecaster at a time, since the losses of different kinds do not compare."""
    if not (found := _tally(view, "symbol")):
        return None
    kind, symbols, tally = found
    errors = _relative_loss(kind, tally)
    kept = np.argsort(errors, kind="stable")[parts.keep_evenly(MOST_BARS, len(errors))]
    bars = _error_bars([parts.text(each) for each in symbols[kept]], errors, tally.n, kept, "")
    note = f"Better for {np.count_nonzero(errors < 1):,} of {len(errors):,} symbols."
    note += f" {len(kept)} are drawn, evenly from best to worst." * (len(kept) < len(errors))
    x = parts.names_axis(showticklabels=len(kept) <= MOST_NAMED_BARS)
    y = axis(column(kind.relative_score).title)
    return parts.figure([bars], x, y, note, shapes=[level(1)], bargap=0.25)


def losses(view: View) -> Figure | None:
    own, pooled = (
        view.index.rows(view.run.losses, forecaster=view.forecaster, symbol=symbol)
        for symbol in (view.symbol, POOLED)
    )
    epochs = own if own.count else pooled
    if not epochs.count:
        return None
    folds = np.unique(epochs["fold"])
    shown = folds[parts.keep_evenly(MOST_LOSS_CURVES, len(folds))]
    curves = {"train": ("Training", parts.BLUE), "validation": ("Validation", parts.ORANGE)}
    traces = [
        _curve_a_fold(name, epochs, measure, shown, colour, view.points)
        for measure, (name, colour) in curves.items()
        if epochs.has(measure)
    ]
    x, y = axis("Epoch"), axis("Loss", hover=".4~g")
    return parts.figure(traces, x, y, _sample_note(len(shown), len(folds), "fold"), showlegend=True)


def skill_and_sharpe(view: View) -> Figure | None:
    """Each kind of loss has an axis of its own. A colour is a forecaster and strategy's grid."""
    board = leaderboard(view.run)
    traded = set(view.index.contenders)
    board = board[[key in traded for key in pairs_of(board)]].dropna(subset="sharpe")
    if len(board := board.dropna(subset=RELATIVE_SCORES, how="all")) < 2:
        return None
    grids = [grid.label for grid in grids_of(view.run, pairs_of(board))]
    colours = dict(zip(dict.fromkeys(grids), parts.PALETTE, strict=False))
    board = board.assign(
        score=board[RELATIVE_SCORES].notna().idxmax(axis=1),
        grid=[grid if grid in colours else "Others" for grid in grids],
    )
    scores = [score for score in RELATIVE_SCORES if (board["score"] == score).any()]
    traces = [
        _backtests(grid, rows, score, colours.get(grid, parts.GREY), scores.index(score))
        for (score, grid), rows in board.groupby(["score", "grid"], sort=False)
    ]
    x, *others = (_saved_axis(score, at, len(scores)) for at, score in enumerate(scores))
    held = view.index.held_sharpe
    shapes = [_frame(each["domain"]) for each in (x, *others) if others]
    return parts.figure(
        traces,
        x,
        axis("Sharpe ratio", hover=".2f"),
        note="",
        shapes=[*shapes, level(held, "Buy-and-hold")] if np.isfinite(held) else shapes,
        showlegend=True,
        **{f"xaxis{number}": each for number, each in enumerate(others, 2)},
    )


def _errors(view: View, across: str) -> Figure | None:
    if not (found := _tally(view, across)):
        return None
    kind, keys, tally = found
    errors = _relative_loss(kind, tally)
    kept = parts.keep_extremes(min(view.points, MOST_BARS), errors)
    bars = _error_bars(keys[kept], errors, tally.n, kept, f"{across.title()} ")
    x, y = parts.count_axis(across.title(), len(keys)), axis(column(kind.relative_score).title)
    note = f"Better in {np.count_nonzero(errors < 1):,} of {len(keys):,} {across}s. "
    note += _sample_note(len(kept), len(keys), across)
    return parts.figure([bars], x, y, note.strip(), shapes=[level(1)], bargap=0.35)


def _hits(view: View, across: str) -> Figure | None:
    """In no colour of praise: in a rising market, beating a coin takes no skill."""
    if not (found := _tally(view, across)) or not found[2].calls.any():
        return None
    _, keys, tally = found
    calls = np.where(tally.calls, tally.calls, np.nan)
    hits, commoner = tally.hits / calls, tally.commoner_hits / calls
    kept = parts.keep_extremes(min(view.points, MOST_BARS), hits)
    bars = _bars_from(0.5, keys[kept], hits, tally.calls, kept, f"{across.title()} ", ".1%")
    bars["marker"]["color"] = "#6b9bd2"
    size = min(24, max(4, 200 // len(kept)))
    dash = {"symbol": "line-ew-open", "color": parts.ORANGE, "size": size, "line": {"width": 2}}
    rival = f"Always the {across}'s commoner direction"
    hover = f"{across.title()} %{{x}}: %{{y}}<br>{rival}<extra></extra>"
    traces = [
        bars | {"name": "Forecaster"},
        dots(rival, keys[kept], commoner[kept], dash, hovertemplate=hover),
    ]
    x, y = parts.count_axis(across.title(), len(keys)), axis("Hit ratio", "~%", ".1%")
    note = _sample_note(len(kept), len(keys), across)
    return parts.figure(traces, x, y, note, shapes=[level(0.5, "A coin")], bargap=0.35)


def _tally(view: View, across: str) -> tuple[Kind, NDArray[Any], Tally] | None:
    """For each fold, step or symbol, if there are two or more."""
    if view.forecaster == NAIVE or not (blocks := view.pooled_outcomes):
        return None
    folds, sums = zip(*(view.index.once(_sums_by_fold, block) for block in blocks), strict=True)
    if across == "fold":
        keys, table = np.concatenate(folds), np.concatenate(sums)
    else:
        keys = np.array([getattr(block, across) for block in blocks])
        table = np.array([each.sum(axis=0) for each in sums])
    keys, places = np.unique(keys, return_inverse=True)
    *plain, ups, downs = table.T
    counts = (*plain, np.maximum(ups, downs))
    tally = Tally(*(np.bincount(places, each).astype(float) for each in counts))
    return (blocks[0].kind, keys, tally) if len(keys) > 1 else None


def _sums_by_fold(_: RunIndex, block: Outcomes) -> tuple[Rows, Floats]:
    """The folds, and a row for each: the first fields of `Tally`, then the called ups and downs."""
    starts = np.flatnonzero(np.diff(block.fold, prepend=block.fold[0] - 1))
    called = block.called
    sides = called & (block.move > 0), called & (block.move < 0)
    terms = np.ones(len(block)), *block.losses(block.kind), called, block.hit, *sides
    sums = [np.add.reduceat(term, starts, dtype=float) for term in terms]
    return block.fold[starts], np.column_stack(sums)


def _relative_loss(kind: Kind, tally: Tally) -> Floats:
    return kind.relative_loss(tally.loss / np.where(tally.rival_loss, tally.rival_loss, np.nan))


def _error_bars(x: Any, errors: Floats, counts: Floats, kept: Rows, prefix: str) -> Trace:
    bars = _bars_from(1, x, errors, counts, kept, prefix, ".4f")
    bars["marker"]["color"] = parts.green_or_red(errors[kept] < 1)
    return bars


def _bars_from(
    baseline: float, x: Any, values: Floats, counts: Floats, kept: Rows, prefix: str, number: str
) -> Trace:
    """A bar that rests on few forecasts is pale, since luck makes it the longest."""
    return {
        "type": "bar",
        "x": x,
        "y": values[kept] - baseline,
        "base": baseline,
        "marker": {"opacity": np.where(2 * counts[kept] < counts.max(), 0.35, 1)},
        "customdata": values[kept],
        "hovertemplate": f"{prefix}%{{x}}: %{{customdata:{number}}}<extra></extra>",
    }


def _sample_note(shown: int, count: int, noun: str) -> str:
    return f"{shown:,} of {count:,} {noun}s are drawn." * (shown < count)


def _curve_a_fold(
    name: str, epochs: Excerpt, measure: str, folds: Rows, colour: str, points: int
) -> Trace:
    """One trace, broken between folds."""
    fold_of, epoch, loss = epochs["fold"], epochs["epoch"], epochs[measure]
    x, y = [], []
    for fold in folds:
        rows = np.flatnonzero(fold_of == fold)
        rows = rows[parts.keep_extremes(points // len(folds), loss[rows])]
        x += [*epoch[rows], np.nan]
        y += [*loss[rows], np.nan]
    style = {"mode": "lines+markers", "line": {"color": colour, "width": 1}, "marker": {"size": 2}}
    return {"name": name, "x": np.array(x), "y": np.array(y), "opacity": 0.7, **style}


def _saved(score: str) -> str:
    """Such as "RMSE saved"."""
    return f"{column(score).title.split()[0]} saved"


def _saved_axis(score: str, place: int, count: int) -> dict[str, Any]:
    width = (1 + GAP) / count
    span = [place * width, min(1, (place + 1) * width - GAP)]
    ticks = {"rangemode": "tozero", "nticks": 1 + 6 // count, "ticklabeloverflow": "allow"}
    return axis(_saved(score), "~%", "+.2%", domain=span, anchor="y", **ticks)


def _frame(span: list[float]) -> dict[str, Any]:
    corners = {"xref": "paper", "yref": "paper", "x0": span[0], "x1": span[1], "y0": 0, "y1": 1}
    return {"type": "rect", **corners, "line": {"color": parts.GREY, "width": 1}}


def _backtests(name: str, rows: pd.DataFrame, score: str, colour: str, place: int) -> Trace:
    return dots(
        name,
        1 - rows[score],
        rows["sharpe"],
        {"color": colour, "size": 9, "opacity": 0.75},
        xaxis=f"x{place + 1}" if place else "x",
        text=[parts.text(key.label) for key in pairs_of(rows)],
        hovertemplate=f"%{{text}}<br>{_saved(score)} %{{x}}, Sharpe %{{y}}<extra></extra>",
    )
