"""The tables and summaries of the page."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import pandas as pd

from foretest.core.labels import HOLDING, NAIVE, NO_FORECASTER, POOLED, Pair
from foretest.core.notation import MISSING, amount, plain
from foretest.core.run import Run
from foretest.core.scores import BACKTESTS, FORECASTS
from foretest.evaluation.stationarity import dickey_fuller
from foretest.reports.formats import before_and_after, column, seed_spreads
from foretest.reports.leaderboard import (
    FORECAST_COLUMNS,
    RELATIVE_SCORES,
    TRADING_COLUMNS,
    pairs_of,
    shown_leaderboard,
    symbol_forecasters,
)
from foretest.reports.page.rendering import (
    Cell,
    Cells,
    Stat,
    Summary,
    Table,
    cells,
    cut_note,
    stats,
    table,
)
from foretest.reports.view import Excerpt, View

MOST_ROWS = 1000
"""Of a table that the page holds once."""

LEADING_FORECAST_SCORES = ["n", *RELATIVE_SCORES, "p_value"]
RANKING_SCORES = [
    *("dates", "rank_ic", "rank_ic_open", "ic_ratio", "ic_ratio_open", "group_ic", "group_ic_open"),
    *("spread_bps", "spread_open_bps", "alpha_bps", "rank_turnover"),
]
PHONE_COLUMNS = {
    "rmse_vs_naive",
    "qlike_vs_naive",
    "rank_ic",
    "hit_ratio",
    "total_return",
    "sharpe",
    "verdict",
}
MOST_PICKS = 24
SECTIONS = {"forecaster": "#forecasts", "ranking": "#rankings", "backtest": "#trading"}
INTERVALS = {"hit_ratio": ("hit_low", "hit_high"), "sharpe": ("sharpe_low", "sharpe_high")}


def leaderboard_table(
    run: Run,
    most_rows: int,
    forecasters: Sequence[str] = (),
    rankings: Sequence[str] = (),
    backtests: Sequence[Pair] = (),
    tearsheets: Mapping[Pair, str] = {},
) -> Table:
    """The names that are among these options of the page's selectors link to their sections."""
    board, count = shown_leaderboard(run, most_rows)
    keys = pairs_of(board)
    board = board.assign(forecaster=board["forecaster"].mask(board["forecaster"] == NO_FORECASTER))
    names = list(board["forecaster"])
    ranked = _linked(cells(board, "forecaster"), names, rankings, "ranking")
    labels = [
        _linked(ranked, names, forecasters, "forecaster"),
        _linked(cells(board, "strategy"), keys, backtests, "backtest"),
    ]
    labels = [replace(each, role="label") for each in labels if board[each.name].count()]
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
    scores = [
        each if each.name in PHONE_COLUMNS else replace(each, role="minor")
        for each in (*forecasting, *trading)
    ]
    return Table([*labels, *scores], cut_note(len(board), count, "best"), groups, "sharpe")


def forecast_summary(view: View) -> Summary:
    if (scores := view.of_forecast(view.run.scores.forecasts)).count:
        return _summary(scores, [*LEADING_FORECAST_SCORES, *FORECASTS.scores])
    return Summary(reason="This forecaster made no forecast of this symbol at this step.")


def ranking_summary(view: View) -> Summary:
    """Only a score's verdict, p-value and hit ratio are about its order of the symbols."""
    scores = view.index.rows(view.run.scores.forecasters, forecaster=view.ranking)
    if view.ranking not in symbol_forecasters(view.run):
        return _summary(scores, [*RANKING_SCORES, "hit_ratio", "p_value"])
    reason = "Not tested: its verdict is about its errors, and not about this order."
    return Summary(_summary(scores, RANKING_SCORES).stats, reason=reason)


def forecast_scores(view: View) -> Table | None:
    scores = view.index.frame(view.run.scores.all_steps, symbol=view.symbol)
    return table(scores.drop(columns="symbol").sort_values("rmse_vs_naive"), _rows(view))


def pairs(view: View) -> Table | None:
    tests = view.index.frame(view.run.scores.pairs, symbol=view.symbol, step=view.step)
    shown = tests.drop(columns=["symbol", "step", "statistic"])
    return table(shown.sort_values("p_value"), _rows(view), "most significant")


def picks(view: View) -> Table | None:
    """A row a search and setting, so that an unsteady pick shows at a glance."""
    picked = view.run.picks[view.run.picks["forecaster"] != NAIVE].sort_values("fold")
    if picked.empty:
        return None
    searches = picked.groupby(["forecaster", "strategy", "symbol", "setting"], sort=False)
    in_order = searches["value"].agg(_latest_picks).reset_index(name="by_fold")
    unnamed = {
        "forecaster": {NO_FORECASTER: None},
        "strategy": {"": None},
        "symbol": {POOLED: None},
    }
    return table(in_order.replace(unnamed), MOST_ROWS)


def seeds(view: View) -> Table | None:
    return table(seed_spreads(view.run.seeds), MOST_ROWS)


def publication(view: View) -> Table | None:
    return table(before_and_after(view.run), MOST_ROWS)


def backtest_summary(view: View) -> Summary:
    scores = view.index.rows(view.run.scores.backtests, **view.backtest._asdict())
    summary = _summary(scores, BACKTESTS.scores)
    # The reason beside a verdict of "worse" gives another p-value: that of the shortfall.
    named = [
        stat._replace(title="p-value of an edge") if stat.name == "p_value" else stat
        for stat in summary.stats
    ]
    return Summary(named, "" if view.backtest == HOLDING else summary.verdict, summary.reason)


def trades(view: View) -> Table | None:
    rows = view.of_backtest("trades")
    return table(rows.sort_values("entry_time", ascending=False), _rows(view), "latest")


def order_outcomes(view: View) -> Table | None:
    orders = view.of_backtest("orders")
    counts = Counter(zip(orders["status"].tolist(), orders["reason"].tolist(), strict=True))
    rows = [(count, status, cause or None) for (status, cause), count in counts.most_common()]
    outcomes = pd.DataFrame(rows, columns=["orders", "status", "cause"])
    return table(outcomes, _rows(view) // 4, "commonest")


def unfilled_orders(view: View) -> Table | None:
    orders = view.of_backtest("orders")
    unfilled = orders[orders["status"] != "filled"].iloc[::-1].rename(columns={"reason": "cause"})
    return table(unfilled, _rows(view) // 2, "latest")


def symbols(view: View) -> Table | None:
    bars = {**view.run.market.bars, **view.run.market.benchmark}
    spans = [(name, len(frame), frame.index[0], frame.index[-1]) for name, frame in bars.items()]
    return table(pd.DataFrame(spans, columns=["symbol", "bars", "first", "last"]), MOST_ROWS)


def stationarity(view: View) -> Table | None:
    if (tests := view.index.unit_roots) is None:
        tests = dickey_fuller({view.symbol: view.run.market.bars[view.symbol]})
    return table(tests[tests["symbol"] == view.symbol].drop(columns="symbol"), MOST_ROWS)


def costs(view: View) -> Summary:
    broker = view.run.config["broker"].items()
    settings = [
        Stat(name, column(name).title, plain(value)) for name, value in broker if value is not None
    ]
    return Summary([*settings, Stat("", "Bars per year", amount(view.run.market.bars_per_year))])


def _rows(view: View) -> int:
    """Tables cost more to write and to open than lines do."""
    return min(MOST_ROWS, view.points // 10)


def _latest_picks(values: pd.Series) -> str:
    earlier = ["\N{HORIZONTAL ELLIPSIS}"] if len(values) > MOST_PICKS else []
    return ", ".join([*earlier, *values.iloc[-MOST_PICKS:]])


def _summary(scores: Excerpt, names: Sequence[str]) -> Summary:
    """Of the one row. An interval's ends stand beside their score, and the verdict above."""
    elsewhere = {"verdict", "reason", *chain(*INTERVALS.values())}
    listed = [name for name in dict.fromkeys(names) if name not in elsewhere]
    defined = stats(lambda name: scores[name][0], listed)
    shown = [stat._replace(detail=_interval(scores, stat.name)) for stat in defined]
    return Summary(shown, scores["verdict"][0], scores["reason"][0])


def _interval(scores: Excerpt, name: str) -> str:
    ends = [column(name).write(scores[end][0]) for end in INTERVALS.get(name, ())]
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
