"""The tables and summaries of the page."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from foretest.core.run import NO_FORECASTER, Run
from foretest.evaluation.stationarity import dickey_fuller
from foretest.reports.formats import MISSING, amount, column, counted, plain, seed_spreads
from foretest.reports.leaderboard import (
    FORECAST_COLUMNS,
    HOLD,
    TRADING_COLUMNS,
    BacktestKey,
    keys_of,
    shown_leaderboard,
)
from foretest.reports.listing import (
    Cell,
    Cells,
    Fact,
    Summary,
    Table,
    cells,
    cut_note,
    facts,
    table,
)
from foretest.reports.view import View

MOST_ROWS = 1000
"""Of a table that the page holds once."""

FORECAST_FACTS = [
    *("n", "rmse_vs_naive", "brier_vs_base", "p_value", "rmse", "mae", "mse", "mape", "r2"),
    *("brier", "rank_correlation", "coverage", "hit_ratio", "hit_majority", "hit_repeat"),
    *("direction_p", "move_bps", "gap_bps"),
]
BACKTEST_FACTS = [
    *("total_return", "cagr", "volatility", "sharpe", "sortino", "max_drawdown", "calmar"),
    *("alpha", "beta", "p_value", "deflated_sharpe", "exposure", "net_exposure", "turnover"),
    *("trades", "win_rate", "profit_factor", "costs", "financing", "break_even_bps"),
]
SECTIONS = {"forecaster": "#forecasts", "backtest": "#trading"}
INTERVALS = {"hit_ratio": ("hit_low", "hit_high"), "sharpe": ("sharpe_low", "sharpe_high")}


def leaderboard_table(
    run: Run,
    most_rows: int,
    forecasters: Sequence[str] = (),
    backtests: Sequence[BacktestKey] = (),
    tearsheets: Mapping[BacktestKey, str] = {},
) -> Table:
    """Those of the `forecasters` and `backtests` that the page details link to their sections."""
    board, count = shown_leaderboard(run, most_rows)
    keys = keys_of(board)
    board = board.assign(forecaster=board["forecaster"].mask(board["forecaster"] == NO_FORECASTER))
    labels = [
        _linked(cells(board, "forecaster"), list(board["forecaster"]), forecasters, "forecaster"),
        _linked(cells(board, "strategy"), keys, backtests, "backtest"),
    ]
    forecasting, trading = (
        [cells(board, name) for name in names if board[name].count()]
        for names in (FORECAST_COLUMNS, TRADING_COLUMNS)
    )
    if tearsheets:
        links = [
            Cell("open", link=tearsheets[key]) if key in tearsheets else Cell(MISSING)
            for key in keys
        ]
        trading.append(Cells("tearsheet", links))
    groups = [
        ("", len(labels)),
        ("Forecasts", len(forecasting)),
        ("Trading, after costs", len(trading)),
    ]
    return Table([*labels, *forecasting, *trading], cut_note(len(board), count, "best"), groups)


def forecast_summary(view: View) -> Summary:
    for scores in view.of_forecast(view.run.scores.forecasts).to_dict("records"):
        return _summary(scores, FORECAST_FACTS)
    return Summary(reason="This forecaster made no forecast of this symbol at this step.")


def forecast_scores(view: View) -> Table | None:
    scores = view.index.rows(view.run.scores.all_steps, symbol=view.symbol)
    return table(scores.drop(columns="symbol").sort_values("rmse_vs_naive"), _rows(view))


def pairs(view: View) -> Table | None:
    tests = view.index.rows(view.run.scores.pairs, symbol=view.symbol, step=view.step)
    shown = tests[["first", "second", "only_first", "only_second", "p_value"]]
    return table(shown.sort_values("p_value"), _rows(view), "most significant")


def picks(view: View) -> Table | None:
    return table(
        view.run.picks.replace({"strategy": {"": None}, "symbol": {"*": "all"}}), MOST_ROWS
    )


def seeds(view: View) -> Table | None:
    return table(seed_spreads(view.run.seeds), MOST_ROWS)


def backtest_summary(view: View) -> Summary:
    (scores,) = view.of_backtest(view.run.scores.backtests).to_dict("records")
    summary = _summary(scores, BACKTEST_FACTS)
    return replace(summary, verdict="") if view.backtest == HOLD else summary


def trades(view: View) -> Table | None:
    rows = view.of_backtest(view.run.trades).drop(columns=["forecaster", "strategy"])
    return table(rows.sort_values("entry_time", ascending=False), _rows(view), "latest")


def unfilled_orders(view: View) -> Table | Summary:
    orders = view.of_backtest(view.run.orders).drop(columns=["forecaster", "strategy"])
    unfilled = orders[orders["status"] != "filled"].iloc[::-1]
    all_filled = f"None, out of {counted(len(orders), 'order')}."
    return table(unfilled, _rows(view), "latest") or Summary(reason=all_filled)


def symbols(view: View) -> Table | None:
    bars = {**view.run.market.bars, **view.run.market.benchmark}
    spans = [(name, len(frame), frame.index[0], frame.index[-1]) for name, frame in bars.items()]
    return table(pd.DataFrame(spans, columns=["symbol", "bars", "first", "last"]), MOST_ROWS)


def stationarity(view: View) -> Table | None:
    tests = dickey_fuller({view.symbol: view.bars}).drop(columns="symbol")
    return table(tests.rename(columns={"n": "bars", "p_value": "unit_root_p"}), MOST_ROWS)


def costs(view: View) -> Summary:
    broker = view.run.config["broker"].items()
    settings = [Fact(name, name, plain(value)) for name, value in broker if value is not None]
    return Summary([*settings, Fact("", "bars per year", amount(view.run.market.bars_per_year))])


def _rows(view: View) -> int:
    """A row takes the space of about ten points."""
    return view.points // 10


def _summary(scores: Mapping[str, Any], names: Sequence[str]) -> Summary:
    shown = [fact._replace(detail=_interval(scores, fact.name)) for fact in facts(scores, names)]
    return Summary(shown, scores["verdict"], scores["reason"])


def _interval(scores: Mapping[str, Any], name: str) -> str:
    ends = [column(name).write(scores[end]) for end in INTERVALS.get(name, ())]
    return "" if MISSING in ends else " to ".join(ends)


def _linked(
    labels: Cells, keys: Sequence[object], options: Sequence[object], selector: str
) -> Cells:
    position = {key: at for at, key in enumerate(options)}
    linked = [
        cell._replace(link=SECTIONS[selector], choice=f"{selector} {position[key]}")
        if key in position
        else cell
        for cell, key in zip(labels.cells, keys, strict=True)
    ]
    return replace(labels, cells=linked)
