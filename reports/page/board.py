"""The leaderboard, as the page and a notebook show it."""

from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import urlencode

import numpy as np
import pandas as pd

from foretest.core.labels import NAIVE, NO_FORECASTER, Pair
from foretest.core.run import Run
from foretest.core.scores import SIDE_VERDICT
from foretest.evaluation.backtests.curves import YARDSTICKS
from foretest.reports.leaderboard import (
    FORECAST_COLUMNS,
    TRADING_COLUMNS,
    grids_of,
    is_win,
    pairs_of,
    scorers,
    shown_leaderboard,
)
from foretest.reports.page.listings import Cells, Reach, Table, table
from foretest.reports.page.scope import Scope

MOST_ROWS = 3000
MOST_PINNED_WINS = 3
LABELS = ("forecaster", "strategy")
SPARE = (
    ("hit_ratio", "hit_majority"),
    ("max_drawdown",),
    ("return_vs_hold",),
    ("rank_ic", "rank_ic_open"),
    ("trades",),
    ("costs", "rmse", "mape"),
)
"""A narrow page drops the last first. A figure that would flatter alone goes with its rival."""


def plain_leaderboard(run: Run, most_rows: int) -> Table:
    """The best rows, for where no script runs."""
    board, count = shown_leaderboard(run, most_rows)
    return replace(_table(run, board), reach=Reach(count, len(board)))


def linked_leaderboard(scope: Scope, tearsheets: Mapping[Pair, str]) -> Table:
    """A grid folds into one row, and a name links to its section if the page has that."""
    run = scope.index.run
    board, _ = shown_leaderboard(run)
    pairs, whole = pairs_of(board), _table(run, board)
    links = {
        "forecaster": [_forecaster_link(scope, pair.forecaster) for pair in pairs],
        "strategy": [
            _link("trading", backtest=pair.label, symbol="") if pair in scope.backtest else ""
            for pair in pairs
        ],
    }
    columns = [replace(each, links=links.get(each.name, ())) for each in whole.columns]
    if tearsheets:
        targets = [tearsheets.get(pair, "") for pair in pairs]
        words = [each and ("open" if each.startswith("#") else "in run folder") for each in targets]
        columns.append(replace(Cells.of("tearsheet", words), links=targets))
    grids, _ = pd.Series(grids_of(run, pairs)).factorize()
    best_of_each = np.unique(grids, return_index=True)[1][:MOST_ROWS].tolist()
    whole = replace(whole, columns=columns, grids=grids.tolist(), pinned=_pinned(board, grids))
    return whole.shortened(MOST_ROWS, keep=best_of_each)


def _table(run: Run, board: pd.DataFrame) -> Table:
    names = board["forecaster"].mask(board["forecaster"] == NO_FORECASTER)
    beside = run.scores.forecasters.set_index("forecaster")[SIDE_VERDICT]
    beside = beside.drop(columns="volatility_p_value")
    rows = board.join(beside, on="forecaster").assign(forecaster=names)
    forecasting = [*FORECAST_COLUMNS, *beside]
    listed = table(rows[list(dict.fromkeys([*LABELS, *forecasting, *board]))])
    assert listed
    # A score has nothing else to show for itself.
    needed = ("rank_ic", "rank_ic_open") if scorers(run) else ()
    spare = {name: place for place, names in enumerate(SPARE, 1) for name in names}
    columns = [
        replace(each, role="label")
        if each.name in LABELS
        else replace(each, spare=0 if each.name in needed else spare.get(each.name, 0))
        for each in listed.columns
    ]
    groups = {"Forecasts": forecasting, "Trading, after costs": TRADING_COLUMNS}
    # A pretrained model is placed by only the bars that it cannot have seen.
    by = "sharpe" if board["sharpe"].dropna().is_monotonic_decreasing else ""
    return replace(listed, columns=columns, groups=groups, descending_by=by)


def _pinned(board: pd.DataFrame, grids: np.ndarray) -> list[int]:
    """The yardsticks, and the best wins of different grids."""
    wins = pd.Series(grids)[is_win(board).to_numpy()].drop_duplicates().index[:MOST_PINNED_WINS]
    yardsticks = [row for row, pair in enumerate(pairs_of(board)) if pair in YARDSTICKS]
    return sorted({*yardsticks, *wins})


def _forecaster_link(scope: Scope, label: str) -> str:
    """To the scores of its row: those over all symbols and steps."""
    if label in scope.forecaster and set(scope.forecaster) != {NAIVE}:
        return _link("forecasts", forecaster=label, symbol="", step="")
    return _link("rankings", ranking=label) if label in scope.ranking else ""


def _link(section: str, **choices: str) -> str:
    return f"#{section}?{urlencode(choices, errors='backslashreplace')}"
