"""A score at every point of a grid of settings."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from foretest.core.labels import NO_FORECASTER, Pair, Variant
from foretest.reports.charts import parts
from foretest.reports.charts.parts import Figure
from foretest.reports.formats import column
from foretest.reports.leaderboard import RELATIVE_SCORES, pairs_of
from foretest.reports.view import RunIndex, View

# A smaller difference never shows in full colour.
SHARPE_REACH = 0.5
HIT_REACH = IC_REACH = 0.05
ERROR_REACH = 0.02

Point = list[tuple[str, str]]
"""Each setting that a grid varies, and its value."""


def error_grid(view: View) -> Figure | None:
    """By the chosen forecaster's kind of loss. A variant of another kind is blank."""
    scores = view.run.scores.forecasters
    own = view.index.rows(scores, forecaster=view.forecaster)
    score = next(filter(own.has, RELATIVE_SCORES), None)
    if score is None or (table := _forecaster_grid(view, view.forecaster, scores[score])) is None:
        return None
    note = f"{column(score).title}."
    drawn = parts.gain_map(table, ".4f", 1, ERROR_REACH, parts.GAIN_TO_LOSS, note)
    return _outlined(drawn, _point(view.run.forecasters, view.forecaster))


def hit_grid(view: View) -> Figure | None:
    """Each variant has its own baseline, as horizons and the bars that are called may differ."""
    scores = view.run.scores.forecasters
    table = _forecaster_grid(view, view.forecaster, scores["hit_ratio"] - scores["hit_majority"])
    if table is None:
        return None
    drawn = parts.gain_map(100 * table, "+.1f", 0, 100 * HIT_REACH)
    return _outlined(drawn, _point(view.run.forecasters, view.forecaster))


def ic_grid(view: View) -> Figure | None:
    table = _forecaster_grid(view, view.ranking, view.run.scores.forecasters["rank_ic"])
    if table is None:
        return None
    drawn = parts.gain_map(table, ".3f", 0, IC_REACH)
    return _outlined(drawn, _point(view.run.forecasters, view.ranking))


def sharpe_grid(view: View) -> Figure | None:
    kinds, chosen = (view.run.forecasters, view.run.strategies), view.backtest
    forecaster, strategy = map(_point, kinds, chosen)
    if not (point := forecaster + strategy):
        return None
    drawn = view.index.once(_sharpe_map, Pair(*map(_family_of, kinds, chosen)))
    return drawn and _outlined(drawn, point)


def _sharpe_map(index: RunIndex, families: Pair) -> Figure | None:
    run, scores = index.run, index.run.scores.backtests
    forecasters, strategies = map(_family, (run.forecasters, run.strategies), families)
    table = _lay_out(
        (forecasters[forecaster] + strategies[strategy], sharpe)
        for (forecaster, strategy), sharpe in zip(pairs_of(scores), scores["sharpe"], strict=True)
        if forecaster in forecasters and strategy in strategies
    )
    if table is None:
        return None
    # A grid of one row names the forecaster or strategy that it holds fixed.
    fixed = families.strategy if any(forecasters.values()) else families.forecaster
    table = table.rename(index={"": "" if fixed == NO_FORECASTER else fixed})
    return parts.gain_map(table, ".2f", float(np.nan_to_num(index.held_sharpe)), SHARPE_REACH)


def _forecaster_grid(view: View, chosen: str, values: pd.Series) -> pd.DataFrame | None:
    variants, labels = view.run.forecasters, view.run.scores.forecasters["forecaster"]
    family = _family(variants, _family_of(variants, chosen))
    return _lay_out(
        (family[label], value)
        for label, value in zip(labels, values, strict=True)
        if label in family
    )


def _outlined(drawn: Figure, chosen: Point) -> Figure:
    """With a frame round the chosen cell."""
    (cells,) = drawn["data"]
    down, across = map(parts.text, _cell(chosen))
    row = cells["y"].index(down) if len(chosen) > 1 else 0
    place = cells["x"].index(across)
    corners = {"x0": place - 0.5, "x1": place + 0.5, "y0": row - 0.5, "y1": row + 0.5}
    frame = {"type": "rect", **corners, "line": {"color": parts.INK, "width": 2}}
    return drawn | {"layout": drawn["layout"] | {"shapes": [frame]}}


def _family_of(variants: Sequence[Variant], label: str) -> str:
    return next((variant.family for variant in variants if variant.label == label), label)


def _family(variants: Sequence[Variant], family: str) -> dict[str, Point]:
    """By label. What is no variant, such as `NO_FORECASTER`, is a family by itself."""
    members = {each.label: _point_of(each) for each in variants if each.family == family}
    return members or {family: []}


def _point(variants: Sequence[Variant], label: str) -> Point:
    return next((_point_of(variant) for variant in variants if variant.label == label), [])


def _point_of(variant: Variant) -> Point:
    return [(f"{variant.family}: {name}", str(value)) for name, value in variant.grid.items()]


def _cell(point: Point) -> tuple[str, str]:
    """Its row and column. The last setting runs across, and each mix of the others down."""
    *others, last = (value for _, value in point)
    return ", ".join(others), last


def _lay_out(scores: Iterable[tuple[Point, float]]) -> pd.DataFrame | None:
    """None without a score, or with no two cells to compare."""
    rows: dict[str, dict[str, float]] = {}
    for point, score in scores:
        if not point:
            return None
        down, across = _cell(point)
        rows.setdefault(down, {})[across] = score
        *others, last = (setting for setting, _ in point)
    table = pd.DataFrame(list(rows.values()), list(rows))
    if table.size < 2 or table.isna().all(axis=None):
        return None
    return table.rename_axis(index=", ".join(others), columns=last)
