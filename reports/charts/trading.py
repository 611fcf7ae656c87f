"""What the backtests earned, and how."""

import calendar
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats
from foretest.core.backtest import Table
from foretest.core.labels import HOLDING, Pair
from foretest.core.notation import basis_points
from foretest.evaluation.backtests.metrics import (
    BPS,
    ROUNDING,
    bar_returns,
    break_even_return,
    drawdowns,
    returns_over_cash,
    total_return_at_costs,
)
from foretest.reports.charts import parts
from foretest.reports.charts.parts import Figure, axis, dots, level, line, series
from foretest.reports.charts.timeline import over_time, thinning_note, zoomable
from foretest.reports.leaderboard import best_of_each_grid
from foretest.reports.periods import MONTH, stubs
from foretest.reports.view import RunIndex, View

MOST_CURVES = 4
LOG_SCALE_FROM = 8
"""Equity is drawn on a log scale once its highest value is this many times its lowest."""
FEWEST_WINDOW_BARS = 10
MEANS_ACROSS = 40
MOST_NAMED_SYMBOLS = 20
COST_LEVELS = 61
MOST_COST_BPS = 100_000

Measure = Callable[[View, Table], Floats]
"""A value for each row of an equity table."""


def equity(view: View) -> Figure:
    shown, count = best_of_each_grid(view.run)[:MOST_CURVES], len(view.index.contenders)
    note = f"{len(shown)} of {count:,} backtests, picked with hindsight." * (len(shown) < count)
    return _equity(view, shown, note)


def backtest_equity(view: View) -> Figure:
    return _equity(view, [] if view.backtest == HOLDING else [view.backtest])


def drawdown(view: View) -> Figure:
    filled = {"width": 1.2, "fill": "tozeroy", "fillcolor": parts.PALE_RED}
    return _both(view, _drawdowns, axis("Below the peak", "~%", ".1%"), parts.RED, **filled)


def monthly_returns(view: View) -> Figure | None:
    values, times = view.curve.to_numpy(), view.curve.index.to_numpy()[1:]
    months = times.astype("datetime64[M]").astype(int)
    if not len(months):
        return None
    ends = np.flatnonzero(np.diff(months, append=months[-1] + 1))
    first_year = months[0] // 12
    cells = np.full((months[-1] // 12 - first_year + 1, 12), np.nan)
    cells.flat[months[ends] - 12 * first_year] = bar_returns(np.r_[values[0], values[1:][ends]])
    index = 1970 + first_year + np.arange(len(cells))
    partial = stubs(times, MONTH, view.run.market.bars_per_year).astype(int)
    table = pd.DataFrame(100 * cells, index, calendar.month_abbr[1:])
    drawn = parts.gain_map(table, ".1f", note="* Only part of the month." * bool(len(partial)))
    drawn["layout"]["meta"]["leastWidth"] = 0  # a phone that scrolled it would hide the autumn
    marks = np.full(cells.shape, " ")
    marks.flat[partial - 12 * first_year] = "*"
    return parts.with_marks(drawn, marks.tolist())


def rolling_sharpe(view: View) -> Figure | None:
    return _rolling(view, _sharpe, "Sharpe ratio", hover=".2f")


def rolling_volatility(view: View) -> Figure | None:
    return _rolling(view, _volatility, "Volatility", ticks="~%", hover=".1%")


def rolling_beta(view: View) -> Figure | None:
    return _rolling(view, _beta, "Beta", hover=".2f")


def exposure(view: View) -> Figure | None:
    rows = view.run.ledgers[view.backtest]["equity"]
    times, net, gross = rows["time"], rows["exposure"], rows["gross_exposure"]
    if not gross.any():
        return None
    filled = {"fill": "tozeroy", "fillcolor": "rgba(29,95,174,0.25)"}
    traces = [series("Net", net, parts.BLUE, width=0, **filled)]
    if not np.allclose(gross, np.abs(net), equal_nan=True):
        traces.append(series("Gross", gross, parts.ORANGE, width=1))
    for trace in traces:
        trace["line"]["shape"] = "hv"
    guides = [trace["y"] for trace in traces]
    # In and out every few bars draws as a solid block. The mean shows what it amounts to.
    if (window := len(times) // MEANS_ACROSS) >= FEWEST_WINDOW_BARS:
        mean = pd.Series(net).rolling(window).mean()
        traces.append(series(f"Net, mean of {window:,} bars", mean, parts.BLUE))
    return over_time(view, times, traces, axis("Share of equity", "~%", ".1%"), guides=guides)


def margin_use(view: View) -> Figure | None:
    """Without futures or leverage, it is only the gross exposure again."""
    rows = view.run.ledgers[view.backtest]["equity"]
    used = rows["margin"]
    if not used.any() or np.allclose(used, rows["gross_exposure"]):
        return None
    trace = series("Margin in use", used, parts.BLUE, 1, fill="tozeroy", fillcolor=parts.PALE_BLUE)
    y, limit = axis("Share of equity", "~%", ".1%"), level(1, "No margin is left for an order")
    return over_time(view, rows["time"], [trace], y, f"At most {used.max():.0%}.", shapes=[limit])


def cost_curve(view: View) -> Figure | None:
    rows = view.run.ledgers[view.backtest]["equity"]
    if not (traded := rows["traded"].sum()):
        return None
    scores = view.index.rows(view.run.scores.backtests, **view.backtest._asdict())
    paid, cash = BPS * rows["costs"].sum() / traded, break_even_return(rows)
    break_even = np.nan_to_num(scores["break_even_bps"][0])
    reach = max(10, 2 * paid, 1.2 * break_even)
    while reach < MOST_COST_BPS and total_return_at_costs(rows, [reach])[0] >= 0:
        reach *= 1.5  # cash may earn enough that breaking even with it is still a gain
    levels = np.linspace(0, reach, COST_LEVELS)
    hover = "%{x} bps: %{y}<extra></extra>"
    curve = total_return_at_costs(rows, levels)
    points = [("As tested", paid, scores["total_return"][0], parts.ORANGE)]
    points += [("Break-even", break_even, cash, parts.INK)] * bool(break_even)
    traces = [
        line("At other costs", levels, curve, parts.BLUE, width=2, hovertemplate=hover),
        *(
            dots(f"{name}, {basis_points(bps)} bps", [bps], [gain], marker, hovertemplate=hover)
            for name, bps, gain, colour in points
            for marker in [{"color": colour, "size": 9}]
        ),
    ]
    x = axis("Commission and slippage per fill, bps", hover=",.1f")
    y = axis("Net return", ",~%", "+,.1%")
    note = "" if break_even else "It trails cash even with free trading."
    return parts.figure(traces, x, y, note, shapes=[level(cash, "Cash")])


def pnl_by_symbol(view: View) -> Figure | None:
    """Of many symbols: the best, the worst, and the rest as one."""
    trades = view.run.ledgers[view.backtest]["trades"]
    if len(view.run.market.panel.symbols) < 2 or not len(trades["pnl"]):
        return None
    codes, labels = trades["symbol"]
    traded = np.flatnonzero(np.bincount(codes))
    sums = np.bincount(codes, trades["pnl"])
    order = traded[np.argsort(sums[traded], kind="stable")]
    names, pnl = [parts.text(labels[code]) for code in order], sums[order].tolist()
    note = f"{np.count_nonzero(sums > 0):,} of {len(order):,} traded symbols gained."
    colours = parts.green_or_red(sums[order] > 0)
    if len(order) > MOST_NAMED_SYMBOLS + 1:
        rest = slice(MOST_NAMED_SYMBOLS // 2, -MOST_NAMED_SYMBOLS // 2)
        names[rest], pnl[rest] = [f"{len(names[rest]):,} others"], [sum(pnl[rest])]
        colours[rest] = [parts.GREY]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": np.array(pnl),
        "y": names,
        "marker": {"color": colours},
        "hovertemplate": "%{y}: %{x}<extra></extra>",
    }
    x, height = axis("P&amp;L after costs", hover=",.0f"), parts.rows_height(len(names))
    return parts.figure([bars], x, parts.names_axis(), note, bargap=0.35, height=height)


def fills(view: View) -> Figure | None:
    made = view.run.ledgers[view.backtest]["fills"]
    if not len(made["size"]):
        return None
    codes, labels = made["symbol"]
    rows = (
        np.flatnonzero(codes == labels.index(view.symbol)) if view.symbol in labels else codes[:0]
    )
    kept = rows[parts.keep_evenly(view.points, len(rows))]
    time, price, size = (made[name][kept] for name in ("time", "price", "size"))
    close, note = view.index.once(_closes, view.symbol, view.price_points or view.points)
    traces = [close]
    for name, verb, side, shape, colour in (
        ("Buys", "Bought", size > 0, "triangle-up", parts.GREEN),
        ("Sells", "Sold", size < 0, "triangle-down", parts.RED),
    ):
        marker, units = {"symbol": shape, "color": colour, "size": 9}, np.abs(size[side])
        hover = f"%{{x}}<br>{verb} %{{customdata:,.6~r}} at %{{y}}<extra></extra>"
        traces.append(
            dots(name, time[side], price[side], marker, customdata=units, hovertemplate=hover)
        )
    if len(kept) < len(rows):
        note += f" An even sample of {len(kept):,} of its {len(rows):,} fills."
    elif not len(rows):
        note += " This backtest never traded this symbol."
    return zoomable(view, traces, axis("Price", hover=",.6~r"), note.strip(), hovermode="closest")


def _closes(index: RunIndex, symbol: str, points: int) -> tuple[parts.Trace, str]:
    close = index.closes(symbol)
    shown = close.iloc[parts.keep_extremes(points, close.to_numpy())]
    hover = "%{x}<br>Close %{y}<extra></extra>"
    trace = line("Close", shown.index, shown, parts.GREY, width=1, hovertemplate=hover)
    return trace, thinning_note(len(shown), len(close))


def _equity(view: View, backtests: list[Pair], note: str = "") -> Figure:
    held = view.index.curve(HOLDING)
    curves = [(key.label, _from(held.iloc[0], view.index.curve(key))) for key in backtests]
    # The yardsticks lie on top, where a backtest that hardly differs cannot hide them.
    traces = [
        series(name, curve, colour, width)
        for named, colours, width in (
            (curves, parts.PALETTE, 1.5),
            (view.index.yardsticks.items(), (parts.SLATE, "#aab3bf"), 1),
        )
        for (name, curve), colour in zip(named, colours, strict=False)
    ]
    values = np.concatenate([trace["y"] for trace in traces])
    if 0 < LOG_SCALE_FROM * np.nanmin(values) < np.nanmax(values):
        y = axis("Equity, log scale", "~s", ",.0f", type="log", dtick="D2")
    else:
        y = axis("Equity", hover=",.0f")
    seen = max(filter(None, map(view.index.seen.backtests.get, backtests)), default=None)
    return over_time(view, held.index, traces, y, note, seen_until=seen)


def _from(start: float, curve: pd.Series) -> pd.Series:
    """Runs that are compared reach their first common bar with different equity."""
    return curve * (start / curve.iloc[0]) if curve.iloc[0] > 0 else curve


def _both(view: View, measure: Measure, y: dict[str, Any], colour: str, **style: Any) -> Figure:
    """The yardstick's line, unless it is the backtest itself, and then the backtest's."""
    label, own = view.backtest.label, view.run.ledgers[view.backtest]["equity"]
    traces = [series(label, measure(view, own), colour, **style)]
    if (name := view.yardstick[0]) != label:
        values = view.index.once(_of_yardstick, measure, view.against_benchmark)
        traces.insert(0, series(name, values, parts.SLATE, width=1))
    return over_time(view, own["time"], traces, y)


def _of_yardstick(index: RunIndex, measure: Measure, against_benchmark: bool) -> Floats:
    view = View(index, 0, against_benchmark=against_benchmark)
    return measure(view, view.yardstick[1])


def _rolling(view: View, measure: Measure, title: str, **formats: str) -> Figure | None:
    if (window := _window(view)) < FEWEST_WINDOW_BARS:
        return None
    drawn = _both(view, measure, axis(f"{title} over {window:,} bars", **formats), parts.BLUE)
    return None if np.isnan(drawn["data"][-1]["y"]).all() else drawn


def _window(view: View) -> int:
    """A year, or a quarter of the run if that is shorter."""
    return min(round(view.run.market.bars_per_year), len(view.curve) // 4)


def _drawdowns(_: View, rows: Table) -> Floats:
    return drawdowns(np.asarray(rows["equity"], dtype=float))


def _sharpe(view: View, rows: Table) -> Floats:
    excess, window = _at_closes(returns_over_cash(rows)), _window(view)
    ratio = excess.rolling(window).mean().to_numpy() / _spread(excess, window)
    return np.asarray(ratio * np.sqrt(view.run.market.bars_per_year))


def _volatility(view: View, rows: Table) -> Floats:
    returns = _at_closes(bar_returns(np.asarray(rows["equity"], dtype=float)))
    return np.asarray(returns.rolling(_window(view)).std() * np.sqrt(view.run.market.bars_per_year))


def _beta(view: View, rows: Table) -> Floats:
    own, market = (_at_closes(returns_over_cash(each)) for each in (rows, view.yardstick[1]))
    window = _window(view)
    return np.asarray(own.rolling(window).cov(market) / _spread(market, window) ** 2)


def _spread(returns: pd.Series, window: int) -> Floats:
    """The rolling standard deviation, or NaN where it is only rounding error."""
    spread, moves = returns.rolling(window).std().to_numpy(), np.cumsum(returns.to_numpy() != 0)
    moves[window:] = moves[window:] - moves[:-window]
    return np.where((spread > ROUNDING) & (moves > 0), spread, np.nan)


def _at_closes(returns: Floats) -> pd.Series:
    return pd.Series(np.r_[np.nan, returns])
