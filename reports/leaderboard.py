"""Forecast scores and trading scores side by side, best first."""

import pandas as pd

from foretest.core.run import BUY_AND_HOLD, NO_FORECASTER, Run

BacktestKey = tuple[str, str]
"""A forecaster and a strategy."""

COLUMNS = [
    "forecaster",
    "strategy",
    "rmse",
    "mape",
    "rmse_vs_naive",
    "brier_vs_base",
    "hit_ratio",
    "forecast_verdict",
    "total_return",
    "return_vs_hold",
    "cagr",
    "sharpe",
    "max_drawdown",
    "costs",
    "trades",
    "verdict",
    "forecast_reason",
    "reason",
]


def leaderboard(run: Run) -> pd.DataFrame:
    """A row a forecaster and strategy, by Sharpe ratio. Untraded forecasters have no strategy."""
    forecasts = run.scores.forecasters.rename(
        columns={"verdict": "forecast_verdict", "reason": "forecast_reason"}
    )
    board = run.scores.backtests.merge(forecasts, on="forecaster", how="outer")
    held = board.loc[board["strategy"] == BUY_AND_HOLD, "total_return"]
    board["return_vs_hold"] = board["total_return"].drop(held.index) - held.max()
    ranked = board.sort_values(["sharpe", "rmse_vs_naive"], ascending=[False, True], kind="stable")
    return ranked[COLUMNS].reset_index(drop=True)


def best_rows(board: pd.DataFrame, count: int) -> pd.DataFrame:
    """The top of a leaderboard, with buy-and-hold and every edge kept ahead of the rest."""
    must_show = (board["strategy"] == BUY_AND_HOLD) * 2 + (board["verdict"] == "edge")
    return board.loc[
        must_show.sort_values(ascending=False, kind="stable").index[:count]
    ].sort_index()


def ranked_backtests(run: Run) -> list[BacktestKey]:
    """By Sharpe ratio, except that buy-and-hold and those that never traded come last."""
    scores = run.scores.backtests
    ranked = scores.assign(idle=scores["trades"] == 0, held=scores["strategy"] == BUY_AND_HOLD)
    ranked = ranked.sort_values(["idle", "held", "sharpe"], ascending=[True, True, False])
    return list(zip(ranked["forecaster"], ranked["strategy"], strict=True))


def backtest_label(forecaster: str, strategy: str) -> str:
    return strategy if forecaster == NO_FORECASTER else f"{forecaster} / {strategy}"


def error_column(run: Run) -> str:
    """RMSE is in the units of a price, so across symbols only a relative error means anything."""
    return "rmse" if len(run.market.bars) == 1 else "mape"
