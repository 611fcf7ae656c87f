"""Forecast scores and trading scores side by side, best first."""

from collections.abc import Sequence

import pandas as pd

from foretest.core.errors import InputError, suggest
from foretest.core.kinds import KINDS
from foretest.core.labels import FINDINGS, HOLDING, NAIVE, NO_FORECASTER, Pair
from foretest.core.run import Run
from foretest.core.scores import BACKTESTS, FORECASTERS, FORECASTS, Era, Table, is_volatility
from foretest.evaluation.backtests.curves import YARDSTICKS

RELATIVE_SCORES = [kind.relative_score for kind in KINDS if kind.relative_score in FORECASTS.scores]
"""Those of one symbol's forecasts, where below 1 is better."""
FORECAST_COLUMNS = [
    "rmse",
    "mape",
    *RELATIVE_SCORES,
    *("rank_ic", "rank_ic_open"),
    "hit_ratio",
    "hit_majority",
    "forecast_verdict",
]
TRADING_COLUMNS = [
    *("total_return", "return_vs_hold", "sharpe", "max_drawdown", "costs", "trades", "verdict"),
]
COLUMNS = [
    *("forecaster", "strategy", *FORECAST_COLUMNS, *TRADING_COLUMNS, "forecast_reason", "reason"),
]


def leaderboard(run: Run) -> pd.DataFrame:
    """A row a forecaster and strategy, by Sharpe ratio. Untraded forecasters have no strategy."""
    forecasts = run.scores.forecasters.rename(
        columns={"verdict": "forecast_verdict", "reason": "forecast_reason"}
    )
    board = run.scores.backtests.merge(forecasts, on="forecaster", how="outer")
    held = board.loc[board["strategy"] == HOLDING.strategy, "total_return"]
    board["return_vs_hold"] = board["total_return"].drop(held.index) - held.max()
    ascending = {"sharpe": False, "rmse_vs_naive": True, "rank_ic": False, "qlike_vs_naive": True}
    fair = _unseen(board, run, BACKTESTS, "sharpe")
    fair = _unseen(fair, run, FORECASTERS, *RELATIVE_SCORES, "rank_ic")
    ranked = fair.sort_values(list(ascending), ascending=list(ascending.values()), kind="stable")
    return board.loc[ranked.index, COLUMNS].reset_index(drop=True)


def _unseen(rows: pd.DataFrame, run: Run, table: Table, *scores: str) -> pd.DataFrame:
    """For ranking: with those scores from only the bars that each row cannot have seen."""
    if len(eras := run.scores.publication):
        eras = eras[(eras["strategy"] != "") == (table is BACKTESTS)]
    if eras.empty:
        return rows
    later = eras[eras["era"] == Era.AFTER]
    found = rows[table.keys].merge(later, "left", table.keys).set_axis(rows.index)
    saw = pd.MultiIndex.from_frame(rows[table.keys]).isin(
        pd.MultiIndex.from_frame(eras[table.keys])
    )
    return rows.assign(**{name: rows[name].mask(saw, found[name].astype(float)) for name in scores})


def shown_leaderboard(run: Run, most_rows: int | None = None) -> tuple[pd.DataFrame, int]:
    """The best rows, for people, and how many there are in all.

    The yardsticks, `naive` among them, show no verdict. They are kept first, and then every win.
    """
    board = _without_filler(leaderboard(run), run)
    yardstick = _is_yardstick(board)
    naive = board["forecaster"] == NAIVE
    must_show = 2 * (yardstick | (naive & (naive.cumsum() == 1))) + is_win(board)
    best = must_show.sort_values(ascending=False, kind="stable").index[:most_rows]
    board = board.assign(
        verdict=board["verdict"].mask(yardstick),
        forecast_verdict=board["forecast_verdict"].mask(naive),
    )
    board[_errors_to_hide(run)] = float("nan")
    return board.loc[best.sort_values()], len(board)


def is_win(board: pd.DataFrame) -> pd.Series:
    """An edge, or a better forecast that has no Sharpe ratio to rank it."""
    is_unranked = is_volatility(board) | board["sharpe"].isna()
    is_better = board["forecast_verdict"].isin(FINDINGS)
    return board["verdict"].isin(FINDINGS) | (is_unranked & is_better)


def _errors_to_hide(run: Run) -> list[str]:
    if naive_is_no_rival(run):
        return ["rmse", "mape", "rmse_vs_naive"]
    steps = run.scores.forecasts
    horizons = steps[~is_volatility(steps)].groupby("forecaster")["step"].max()
    counts = run.scores.forecasters.dropna(subset="rmse")["n"]
    if horizons.nunique() > 1 or counts.nunique() > 1:
        return ["rmse", "mape"]  # they would flatter a short horizon, or a view of calm bars only
    # RMSE is in the units of a price, so across symbols only a relative error means anything.
    return ["mape" if len(run.market.bars) == 1 else "rmse"]


def ranked_forecasters(run: Run) -> list[str]:
    """By error against their baseline, then scores by rank IC, and the naive forecaster last."""
    scores = _unseen(run.scores.forecasters, run, FORECASTERS, *RELATIVE_SCORES, "rank_ic")
    ranked = scores.assign(naive=scores["forecaster"] == NAIVE, error=relative_error(scores))
    order = ranked.sort_values(["naive", "error", "rank_ic"], ascending=[True, True, False])
    return list(order["forecaster"])


def symbol_forecasters(run: Run) -> list[str]:
    """Those of `ranked_forecasters` that are judged on each symbol: all but the scores."""
    judged = set(run.scores.forecasts["forecaster"])
    return [label for label in ranked_forecasters(run) if label in judged]


def rankers(run: Run) -> list[str]:
    """Every score, and each other forecaster that has a rank IC, best first."""
    scores = _unseen(run.scores.forecasters, run, FORECASTERS, "rank_ic").dropna(subset="dates")
    is_better = scores["verdict"].isin(FINDINGS)
    ranked = scores.assign(better=is_better).sort_values(["better", "rank_ic"], ascending=False)
    return list(ranked["forecaster"])


def scorers(run: Run) -> list[str]:
    """Those of `rankers` that give only an order of the symbols."""
    judged = set(run.scores.forecasts["forecaster"].unique())
    return [label for label in rankers(run) if label not in judged]


def volatility_forecasters(run: Run) -> list[str]:
    scores = run.scores.forecasters
    return list(scores.loc[is_volatility(scores), "forecaster"])


def naive_is_no_rival(run: Run) -> bool:
    """It forecasts prices, and the others give only scores or volatility."""
    untraded = volatility_forecasters(run)
    is_alone = run.scores.forecasts["forecaster"].isin([NAIVE, *untraded]).all()
    return bool(rankers(run) or untraded) and is_alone


def relative_error(scores: pd.DataFrame) -> pd.Series:
    """The loss of each row's leading kind of forecast, against its rival's. Below 1 is better."""
    return scores.filter(RELATIVE_SCORES).bfill(axis=1).iloc[:, 0]


def ranked_backtests(run: Run) -> list[Pair]:
    """The contenders, then buy-and-hold, then those that never traded."""
    scores = run.scores.backtests
    idle = scores[~_traded(scores) & ~_is_yardstick(scores)]
    return [*contenders(run), HOLDING, *pairs_of(idle)]


def contenders(run: Run) -> list[Pair]:
    """The backtests that traded, yardsticks aside: any edges first, and by Sharpe ratio."""
    scores = _unseen(run.scores.backtests, run, BACKTESTS, "sharpe")
    active = scores[_traded(scores) & ~_is_yardstick(scores)]
    ranked = active.assign(edge=active["verdict"].isin(FINDINGS), own=active["forecaster"] != NAIVE)
    return pairs_of(ranked.sort_values(["edge", "sharpe", "own"], ascending=False))


def best_of_each_grid(run: Run) -> list[Pair]:
    """The `contenders`, without the worse variants of a grid."""
    ranked = contenders(run)
    grids = pd.Series(grids_of(run, ranked))
    return [pair for pair, is_worse in zip(ranked, grids.duplicated(), strict=True) if not is_worse]


def grids_of(run: Run, pairs: Sequence[Pair]) -> list[Pair]:
    """Each one's labels in the config, which all the variants of a grid share."""
    forecasters = {each.label: each.family for each in run.forecasters}
    strategies = {each.label: each.family for each in run.strategies}
    return [
        Pair(forecasters.get(forecaster, forecaster), strategies.get(strategy, strategy))
        for forecaster, strategy in pairs
    ]


def find_backtest(run: Run, forecaster: str | None, strategy: str | None) -> Pair:
    return find_backtests(run, forecaster, strategy)[0]


def find_backtests(run: Run, forecaster: str | None, strategy: str | None) -> list[Pair]:
    """Those with this forecaster and strategy, best first. None stands for any."""
    matches = ranked_backtests(run)
    for part, (noun, wanted) in enumerate([("forecaster", forecaster), ("strategy", strategy)]):
        known = [key[part] for key in matches]
        if wanted is not None and wanted not in known:
            raise InputError(f'No such backtest with {noun} "{wanted}". {suggest(wanted, known)}')
        matches = [key for key in matches if wanted in (None, key[part])]
    return matches


def pairs_of(table: pd.DataFrame) -> list[Pair]:
    return list(map(Pair, table["forecaster"].tolist(), table["strategy"].tolist()))


def _without_filler(board: pd.DataFrame, run: Run) -> pd.DataFrame:
    """`naive` sits idle under most strategies. One row tells its error, if there is a rival."""
    naive = board["forecaster"] == NAIVE
    idle = naive & ~(board["trades"] > 0) & board["sharpe"].isna()
    has_rival = not board["forecaster"].isin([NAIVE, NO_FORECASTER]).all()
    is_asked_for = board.loc[naive, "strategy"].notna().any()
    is_told = (has_rival or is_asked_for) and not naive_is_no_rival(run)
    return board[~idle | ((naive.cumsum() == 1) & is_told)]


def _traded(scores: pd.DataFrame) -> pd.Series:
    """In a comparison, a position may date from before the common bars."""
    return (scores["trades"] > 0) | (scores["exposure"] > 0)


def _is_yardstick(table: pd.DataFrame) -> pd.Series:
    return pd.Series([pair in YARDSTICKS for pair in pairs_of(table)], table.index, dtype=bool)
