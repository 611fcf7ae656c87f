"""A score at every point of a grid of settings."""

from collections.abc import Iterable, Sequence

import pandas as pd

from foretest.core.run import Variant
from foretest.reports.charts import parts
from foretest.reports.charts.parts import Figure
from foretest.reports.leaderboard import keys_of, relative_error
from foretest.reports.view import View

Point = list[tuple[str, str]]
"""Each setting that a grid varies, and its value."""


def error_grid(view: View) -> Figure | None:
    scores = view.run.scores.forecasters
    family = _family(view.run.forecasters, view.forecaster)
    table = _lay_out(
        (family[label], error)
        for label, error in zip(scores["forecaster"], relative_error(scores), strict=True)
        if label in family
    )
    return None if table is None else parts.error_map(table)


def sharpe_grid(view: View) -> Figure | None:
    scores = view.run.scores.backtests
    forecasters = _family(view.run.forecasters, view.backtest[0])
    strategies = _family(view.run.strategies, view.backtest[1])
    table = _lay_out(
        (forecasters[forecaster] + strategies[strategy], sharpe)
        for (forecaster, strategy), sharpe in zip(keys_of(scores), scores["sharpe"], strict=True)
        if forecaster in forecasters and strategy in strategies
    )
    return None if table is None else parts.gain_map(table, ".2f")


def _family(variants: Sequence[Variant], label: str) -> dict[str, Point]:
    """The variants that share a grid with this one, itself included."""
    family = next((variant.family for variant in variants if variant.label == label), None)
    return {label: []} | {
        variant.label: [(setting, str(value)) for setting, value in variant.grid.items()]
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
