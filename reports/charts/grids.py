"""A score at every point of a grid of settings."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from foretest.core.labels import HOLDING, NO_FORECASTER, Pair, Variant
from foretest.reports.charts import parts
from foretest.reports.charts.parts import Figure
from foretest.reports.leaderboard import pairs_of, ranked_forecasters, relative_error
from foretest.reports.view import View

# A smaller difference never shows in full colour.
SHARPE_REACH = 0.5
HIT_REACH = IC_REACH = 0.05

Point = list[tuple[str, str]]
"""Each setting that a grid varies, and its value."""


def error_grid(view: View) -> Figure | None:
    table = _forecaster_grid(view, relative_error(view.run.scores.forecasters))
    return None if table is None else parts.error_map(table)


def hit_grid(view: View) -> Figure | None:
    scores = view.run.scores.forecasters
    table = _forecaster_grid(view, scores["hit_ratio"].where(scores["hit_majority"].notna()))
    if table is None:
        return None
    return parts.gain_map(table, ".1%", scores["hit_majority"].max(), HIT_REACH)


def ic_grid(view: View) -> Figure | None:
    table = _forecaster_grid(view, view.run.scores.forecasters["rank_ic"])
    return None if table is None else parts.gain_map(table, ".3f", 0, IC_REACH)


def sharpe_grid(view: View) -> Figure | None:
    """Of the chosen backtest's grid or, if it has none, of the best backtest's that has."""
    run, shared = view.run, view.index.shared
    gridded = _gridded(run.forecasters), _gridded(run.strategies)
    if not any(gridded):
        return None
    keys = [view.backtest, *view.index.contenders]
    chosen = next(
        (key for key in keys if key.forecaster in gridded[0] or key.strategy in gridded[1]), HOLDING
    )
    families = tuple(map(_family_of, (run.forecasters, run.strategies), chosen))
    if (sharpe_grid, families) not in shared:
        shared[sharpe_grid, families] = _sharpe_map(view, chosen, gridded)
    figure: Figure | None = shared[sharpe_grid, families]
    return figure


def _sharpe_map(view: View, chosen: Pair, gridded: tuple[set[str], set[str]]) -> Figure | None:
    run, scores = view.run, view.run.scores.backtests
    forecasters = _family(run.forecasters, chosen.forecaster)
    strategies = _family(run.strategies, chosen.strategy)
    table = _lay_out(
        (forecasters[forecaster] + strategies[strategy], sharpe)
        for (forecaster, strategy), sharpe in zip(pairs_of(scores), scores["sharpe"], strict=True)
        if forecaster in forecasters and strategy in strategies
    )
    if table is None:
        return None
    table = table.rename(index={"": _unvaried(chosen, gridded)})
    return parts.gain_map(table, ".2f", float(np.nan_to_num(view.index.held_sharpe)), SHARPE_REACH)


def _forecaster_grid(view: View, values: pd.Series) -> pd.DataFrame | None:
    """Of the chosen forecaster's grid or, if it has none, of the best forecaster's that has."""
    variants, labels = view.run.forecasters, view.run.scores.forecasters["forecaster"]
    if not (gridded := _gridded(variants) & set(labels[values.notna()])):
        return None
    chosen = view.forecaster or view.ranking
    wanted = [chosen] if chosen in gridded else ranked_forecasters(view.run)
    family = _family(variants, next((each for each in wanted if each in gridded), ""))
    return _lay_out(
        (family[label], value)
        for label, value in zip(labels, values, strict=True)
        if label in family
    )


def _gridded(variants: Sequence[Variant]) -> set[str]:
    return {variant.label for variant in variants if variant.grid}


def _unvaried(backtest: Pair, gridded: tuple[set[str], set[str]]) -> str:
    """The forecaster or strategy that a grid of one row holds fixed."""
    fixed = [name for name, varied in zip(backtest, gridded, strict=True) if name not in varied]
    return "".join(name for name in fixed if name != NO_FORECASTER)


def _family_of(variants: Sequence[Variant], label: str) -> str:
    return next((variant.family for variant in variants if variant.label == label), label)


def _family(variants: Sequence[Variant], label: str) -> dict[str, Point]:
    """The variants that share a grid with this one, itself included."""
    family = _family_of(variants, label)
    return {label: []} | {
        variant.label: [(f"{family}: {name}", str(value)) for name, value in variant.grid.items()]
        for variant in variants
        if variant.family == family
    }


def _lay_out(scores: Iterable[tuple[Point, float]]) -> pd.DataFrame | None:
    """The last setting runs across, and every combination of the others down."""
    rows: dict[str, dict[str, float]] = {}
    for point, score in scores:
        if not point:
            return None
        *others, (across, value) = point
        down = ", ".join(setting for setting, _ in others)
        rows.setdefault(", ".join(value for _, value in others), {})[value] = score
    if not rows:
        return None
    return pd.DataFrame(list(rows.values()), list(rows)).rename_axis(index=down, columns=across)
