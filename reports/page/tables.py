"""The tables and summaries of the page's sections."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from foretest.core.backtest import Text
from foretest.core.labels import HOLDING, NAIVE, NO_FORECASTER, POOLED
from foretest.core.notation import MISSING, plain, quantity
from foretest.core.scores import BACKTESTS, FORECASTERS, FORECASTS
from foretest.evaluation.stationarity import dickey_fuller
from foretest.reports import forward
from foretest.reports.formats import PUBLICATION_TITLE, before_and_after, column, seed_spreads
from foretest.reports.leaderboard import RELATIVE_SCORES, symbol_forecasters
from foretest.reports.page.listings import Stat, Summary, Table, stats, table, take
from foretest.reports.view import ALL_STEPS, Excerpt, View

MOST_ROWS = 3000
"""Of a table that the page holds once."""
FEWEST_ROWS = 100

LEADING_FORECAST_SCORES = [
    *("n", *RELATIVE_SCORES, "hit_ratio", "hit_majority", "coverage", "p_value"),
]
LEADING_RANKING_SCORES = [
    *("rank_ic", "rank_ic_open", "ic_ratio_open", "spread_open_bps", "rank_turnover"),
]
RANKING_SCORES = [
    *("dates", "rank_ic", "rank_ic_open", "ic_ratio", "ic_ratio_open", "group_ic", "group_ic_open"),
    *("spread_bps", "spread_open_bps", "alpha_bps", "rank_turnover"),
]
LEADING_BACKTEST_SCORES = [
    *("total_return", "cagr", "sharpe", "max_drawdown", "trades", "worst_trade", "break_even_bps"),
    "p_value",
]
INTERVALS = {"hit_ratio": ("hit_low", "hit_high"), "sharpe": ("sharpe_low", "sharpe_high")}
TRADE_COLUMNS = [
    *("symbol", "side", "entry_time", "pnl", "net_return", "exit_time", "bars", "size"),
    *("peak_size", "units_entered", "entry_price", "exit_price", "fees", "is_open"),
]
NOT_AS_ASKED = ("refused", "cut")
"""The statuses of orders that the account or the market could not take. The rest are routine."""
MOST_PICKS = 24
SEEN_CAVEAT = (
    "But for the p-value, these figures include bars that it may have seen. The table "
    f'"{PUBLICATION_TITLE}" has those that the verdict rests on.'
)


def forecast_summary(view: View) -> Summary | Table | None:
    """Some symbols or steps together have no one verdict, so each gets a row."""
    if scores := _forecast_row(view):
        summary = _summary(scores, LEADING_FORECAST_SCORES)
        return _of_seen(summary, view.index.seen.forecasters.get(view.forecaster))
    if not (rows := _chosen_scores(view)).count:
        return Summary(reason="This forecaster made no forecast of this symbol at this step.")
    return _by_symbol_and_step(view, rows)


def all_forecast_scores(view: View) -> Summary | None:
    if not (scores := _forecast_row(view)):
        return None
    if (rows := _chosen_scores(view)).count == 1:
        return _figures(rows, [name for name in FORECASTS.scores if name != "p_value"])
    return _figures(scores, [name for name in FORECASTERS.scores if name not in RANKING_SCORES])


def symbol_scores(view: View) -> Table | None:
    rows = view.index.rows(view.run.scores.forecasts, forecaster=view.forecaster)
    return _by_symbol_and_step(view, rows) if rows.count > 1 else None


def forecast_scores(view: View) -> Table | None:
    scores = view.index.frame(view.run.scores.all_steps, symbol=view.symbol)
    return _listed(scores.drop(columns="symbol").sort_values("rmse_vs_naive"), _room(view))


def pairs(view: View) -> Table | None:
    tests = view.index.rows(view.run.scores.pairs, symbol=view.symbol, step=view.step)
    order = np.argsort(tests["p_value"], kind="stable")
    names = ("first", "second", "only_first", "only_second", "p_value")
    return _listed({name: tests[name][order] for name in names}, _room(view))


def ranking_summary(view: View) -> Summary:
    """Only a score's verdict, p-value and hit ratio are about its order of the symbols."""
    scores = view.index.rows(view.run.scores.forecasters, forecaster=view.ranking)
    if view.ranking not in symbol_forecasters(view.run):
        summary = _summary(scores, [*LEADING_RANKING_SCORES, "hit_ratio", "p_value"])
        return _of_seen(summary, view.index.seen.forecasters.get(view.ranking))
    reason = "Not tested: its verdict is about its errors, and not about this order."
    return replace(_figures(scores, LEADING_RANKING_SCORES), reason=reason)


def all_ranking_scores(view: View) -> Summary:
    scores = view.index.rows(view.run.scores.forecasters, forecaster=view.ranking)
    return _figures(scores, RANKING_SCORES)


def picks(view: View) -> Table | None:
    """A row a search and setting, so that an unsteady pick shows at a glance."""
    picked = view.run.picks[view.run.picks["forecaster"] != NAIVE].sort_values("fold")
    if picked.empty:
        return None
    searches = picked.groupby(["forecaster", "strategy", "symbol", "setting"], sort=False)
    in_order = searches["value"].agg(_latest_picks).reset_index(name="by_fold")
    return _listed(in_order.replace({"forecaster": {NO_FORECASTER: ""}, "symbol": {POOLED: ""}}))


def seeds(view: View) -> Table | None:
    return _in_own_styles(seed_spreads(view.run.seeds), view.run.seeds)


def publication(view: View) -> Table | None:
    return _listed(before_and_after(view.run))


def backtest_summary(view: View) -> Summary:
    summary = _summary(_backtest_row(view), LEADING_BACKTEST_SCORES)
    # The reason beside a verdict of "worse" gives another p-value: that of the shortfall.
    named = [
        stat._replace(title="p-value of an edge") if stat.name == "p_value" else stat
        for stat in summary.stats
    ]
    summary = Summary(named, "" if view.backtest == HOLDING else summary.verdict, summary.reason)
    return _of_seen(summary, view.index.seen.backtests.get(view.backtest))


def all_backtest_scores(view: View) -> Summary:
    return _figures(_backtest_row(view), [name for name in BACKTESTS.scores if name != "p_value"])


def trades(view: View) -> Table | None:
    """`size` sums a trade's entries, so it goes by that name only if no trade was resized."""
    ledger = dict(view.run.ledgers[view.backtest]["trades"])
    if np.allclose(ledger["size"], ledger["peak_size"], rtol=1e-9, atol=0):
        del ledger["peak_size"]
    else:
        ledger["units_entered"] = ledger.pop("size")
    latest = np.argsort(ledger["entry_time"], kind="stable")[::-1]
    rows = {name: take(ledger[name], latest) for name in TRADE_COLUMNS if name in ledger}
    return _following_symbol(view, rows, descending_by="entry_time")


def order_outcomes(view: View) -> Table | None:
    orders = view.run.ledgers[view.backtest]["orders"]
    _, first, counts = np.unique(_outcomes(orders), return_index=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    status, cause = (take(orders[name], first[order]) for name in ("status", "reason"))
    return _listed({"orders": counts[order], "status": status, "cause": cause}, FEWEST_ROWS)


def unfilled_orders(view: View) -> Table | None:
    """Those not done as asked come first and, within each kind, the rarest cause."""
    orders = view.run.ledgers[view.backtest]["orders"]
    rows = np.flatnonzero(~_is_in(orders["status"], ["filled"]))[::-1]
    _, outcome, counts = np.unique(_outcomes(orders)[rows], return_inverse=True, return_counts=True)
    rows = rows[np.lexsort((counts[outcome], ~_is_in(orders["status"], NOT_AS_ASKED)[rows]))]
    named = {"cause" if name == "reason" else name: each for name, each in orders.items()}
    return _following_symbol(view, {name: take(each, rows) for name, each in named.items()})


def forward_results(view: View) -> Table | None:
    test = view.run.forward
    return _in_own_styles(forward.results(test), test.results) if test else None


def stretches(view: View) -> Table | None:
    return _listed(forward.stretches(view.run.forward)) if view.run.forward else None


def late_entries(view: View) -> Table | None:
    return _listed(forward.late_entries(view.run.forward)) if view.run.forward else None


def disagreements(view: View) -> Table | None:
    test = view.run.forward
    return _in_own_styles(forward.disagreements(test), test.disagreements) if test else None


def symbols(view: View) -> Table | None:
    panel, compared = view.run.market.panel, view.run.market.benchmark
    times = {name: panel.times(name) for name in panel.symbols}
    times |= {name: bars.index for name, bars in compared.items()}
    spans = [(name, len(own), own[0], own[-1]) for name, own in times.items()]
    return _listed(pd.DataFrame(spans, columns=["symbol", "bars", "first", "last"]))


def stationarity(view: View) -> Table | None:
    if (tests := view.index.unit_roots) is None:
        tests = dickey_fuller({view.symbol: view.bars})
    return _listed(tests[tests["symbol"] == view.symbol].drop(columns="symbol"))


def costs(view: View) -> Summary:
    broker = view.run.config["broker"].items()
    settings = [
        Stat(name, column(name).title, quantity(value) if type(value) is float else plain(value))
        for name, value in broker
        if value is not None
    ]
    return Summary([*settings, Stat("", "Bars per year", quantity(view.run.market.bars_per_year))])


def _chosen_scores(view: View) -> Excerpt:
    where = {"symbol": view.symbol} if view.symbol != POOLED else {}
    when = {"step": view.step} if view.step != ALL_STEPS else {}
    return view.index.rows(view.run.scores.forecasts, forecaster=view.forecaster, **where, **when)


def _forecast_row(view: View) -> Excerpt | None:
    """The one row of scores for this choice, if any. For all, it is the leaderboard's."""
    scores, rows = view.run.scores, _chosen_scores(view)
    if rows.count == view.index.rows(scores.forecasts, forecaster=view.forecaster).count:
        return view.index.rows(scores.forecasters, forecaster=view.forecaster)
    return rows if rows.count == 1 else None


def _by_symbol_and_step(view: View, rows: Excerpt) -> Table | None:
    names = ("symbol", "step", *LEADING_FORECAST_SCORES, "verdict", "reason")
    return _listed({name: rows[name] for name in names}, _room(view))


def _backtest_row(view: View) -> Excerpt:
    return view.index.rows(view.run.scores.backtests, **view.backtest._asdict())


def _outcomes(orders: Mapping[str, Any]) -> np.ndarray:
    """A number for each status and reason."""
    status, reason = orders["status"], orders["reason"]
    return np.asarray(status.codes.astype(np.int64) * (len(reason.labels) + 1) + reason.codes + 1)


def _is_in(text: Text, labels: Sequence[str]) -> np.ndarray:
    return np.isin(text.codes, [at for at, label in enumerate(text.labels) if label in labels])


def _following_symbol(view: View, rows: Mapping[str, Any], **more: Any) -> Table | None:
    if not (whole := table(rows)):
        return None
    whole = replace(whole, reach_by_symbol={}, **more)
    return whole.shortened(view.allowance.grant(whole.reach.rows), symbols=view.allowance.symbols)


def _listed(rows: Any, room: int = MOST_ROWS) -> Table | None:
    whole = table(rows)
    return whole and whole.shortened(room)


def _in_own_styles(written: pd.DataFrame, figures: pd.DataFrame) -> Table | None:
    """A table whose rows differ in style still sorts by the figures behind the text."""
    numbers = figures.select_dtypes("float").filter(list(written))
    whole = table(written.assign(**numbers), written[list(numbers)])
    return whole and whole.shortened(MOST_ROWS)


def _room(view: View) -> int:
    """For a table that the page holds for each of many choices."""
    return min(6 * FEWEST_ROWS, max(FEWEST_ROWS, view.points // 8))


def _latest_picks(values: pd.Series) -> str:
    earlier = ["\N{HORIZONTAL ELLIPSIS}"] if len(values) > MOST_PICKS else []
    return ", ".join([*earlier, *values.iloc[-MOST_PICKS:]])


def _summary(scores: Excerpt, names: Sequence[str]) -> Summary:
    return Summary(_figures(scores, names).stats, scores["verdict"][0], scores["reason"][0])


def _of_seen(summary: Summary, seen_until: date | None) -> Summary:
    """A pretrained model's figures and its verdict are about different bars, and may disagree."""
    return replace(summary, caveat=SEEN_CAVEAT) if seen_until else summary


def _figures(scores: Excerpt, names: Sequence[str]) -> Summary:
    """Of the one row. An interval's ends stand beside their score."""
    ends = set(chain(*INTERVALS.values()))
    figures = [name for name in names if not name.endswith(("verdict", "reason"))]
    defined = stats(lambda name: scores[name][0], [name for name in figures if name not in ends])
    return Summary([stat._replace(detail=_interval(scores, stat.name)) for stat in defined])


def _interval(scores: Excerpt, name: str) -> str:
    ends = [column(name).write(scores[end][0]) for end in INTERVALS.get(name, ())]
    return "" if MISSING in ends else " to ".join(ends)
