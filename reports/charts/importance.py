"""How much a model leaned on each of its inputs."""

from foretest.reports.charts import parts
from foretest.reports.charts.parts import Figure, axis, names_axis, text
from foretest.reports.leaderboard import symbol_forecasters
from foretest.reports.view import View

MOST_INPUTS = 20
MOST_FOLDS = 40


def importance(view: View) -> Figure | None:
    return _by_input(view, view.forecaster)


def score_importance(view: View) -> Figure | None:
    """The other forecasters' is shown with their forecasts."""
    return None if view.ranking in symbol_forecasters(view.run) else _by_input(view, view.ranking)


def _by_input(view: View, forecaster: str) -> Figure | None:
    rows = view.index.frame(view.run.importance, forecaster=forecaster)
    if rows.empty:
        return None
    by_fold = rows.pivot_table("importance", "input", "fold")
    means = by_fold.mean(axis=1).nlargest(MOST_INPUTS).iloc[::-1]
    folds = parts.keep_evenly(MOST_FOLDS, len(by_fold.columns))
    each = by_fold.loc[means.index].iloc[:, folds].stack().dropna()
    bars = {"type": "bar", "orientation": "h", "name": "Mean", "marker": {"color": "#6b9bd2"}}
    bars["hovertemplate"] = "%{y}<br>Mean: %{x}<extra></extra>"
    traces = [
        bars | {"x": means.to_numpy(), "y": [text(name) for name in means.index]},
        {
            "name": "Each fold",
            "x": each.to_numpy(),
            "y": [text(name) for name, _ in each.index],
            "text": [f"Fold {fold}" for _, fold in each.index],
            "mode": "markers",
            "hovertemplate": "%{y}<br>%{text}: %{x}<extra></extra>",
            "marker": {"color": parts.ORANGE, "size": 5},
        },
    ]
    note = f"The top {len(means)} of {len(by_fold)} inputs." if len(means) < len(by_fold) else ""
    x = axis("Rise in loss, on held-out bars", "~%", ".2%")
    return parts.figure(traces, x, names_axis(), note, height=parts.rows_height(len(means)))
