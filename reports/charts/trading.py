"""What the backtests earned, and how."""

import calendar
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from foretest.core.arrays import Floats
from foretest.core.labels import HOLDING, Pair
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
from foretest.reports.charts.parts import Figure, Trace, axis, dots, level, line, over_time
from foretest.reports.leaderboard import contenders
from foretest.reports.view import View

LOG_SCALE_FROM = 8
"""Equity is drawn on a log scale once its highest value is this many times its lowest."""
FEWEST_WINDOW_BARS = 10
MEANS_ACROSS = 40
MOST_MARKERS = 1000
CLOSES_IN_ALL = 50_000
"""All backtests share a symbol's line of closes, so it can have more points than their own."""


def equity(view: View) -> Figure:
    return _equity(view, contenders(view.run)[: len(parts.PALETTE)])


def backtest_equity(view: View) -> Figure:
    return _equity(view, [] if view.backtest == HOLDING else [view.backtest])


def drawdown(view: View) -> Figure:
    filled = {"fill": "tozeroy", "fillcolor": parts.PALE_RED}
    traces = _both(view, lambda rows: drawdowns(_equity_of(rows)), parts.RED, width=1.2, **filled)
    return over_time(traces, axis("Below the peak", "~%", ".1%"))


def monthly_returns(view: View) -> Figure | None:
    values = view.curve.to_numpy()
    months = view.curve.index.to_numpy()[1:].astype("datetime64[M]").astype(int)
    if not len(months):
        return None
    ends = np.flatnonzero(np.diff(months, append=months[-1] + 1))
    years, month_of_year = np.divmod(months[ends], 12)
    cells = np.full((years[-1] - years[0] + 1, 12), np.nan)
    cells[years - years[0], month_of_year] = bar_returns(np.r_[values[0], values[1:][ends]])
    index = range(1970 + years[0], 1971 + years[-1])
    return parts.gain_map(pd.DataFrame(100 * cells, index, calendar.month_abbr[1:]), ".1f")


def rolling_sharpe(view: View) -> Figure | None:
    def ratio(rows: pd.DataFrame, window: int) -> pd.Series:
        excess = _at_closes(returns_over_cash(rows))
        yearly = np.sqrt(view.run.market.bars_per_year)
        return excess.rolling(window).mean() / _spread(excess, window) * yearly

    return _rolling(view, ratio, "Sharpe ratio", hover=".2f")


def rolling_volatility(view: View) -> Figure | None:
    def volatility(rows: pd.DataFrame, window: int) -> pd.Series:
        returns = _at_closes(bar_returns(_equity_of(rows)))
        return returns.rolling(window).std() * np.sqrt(view.run.market.bars_per_year)

    return _rolling(view, volatility, "Volatility", ticks="~%", hover=".1%")


def rolling_beta(view: View) -> Figure | None:
    market = _at_closes(returns_over_cash(view.yardstick[1]))

    def beta(rows: pd.DataFrame, window: int) -> pd.Series:
        excess = _at_closes(returns_over_cash(rows))
        return excess.rolling(window).cov(market) / _spread(market, window) ** 2

    return _rolling(view, beta, "Beta", hover=".2f")


def exposure(view: View) -> Figure | None:
    rows = view.run.ledgers[view.backtest]["equity"]
    times, net, gross = rows["time"], rows["exposure"], rows["gross_exposure"]
    if not gross.any():
        return None
    filled = {"fill": "tozeroy", "fillcolor": "rgba(29,95,174,0.25)"}
    traces = [line("Net", times, net, parts.BLUE, view.points, width=0, **filled)]
    if not np.allclose(gross, np.abs(net), equal_nan=True):
        traces.append(line("Gross", times, gross, parts.ORANGE, view.points, width=1))
    for trace in traces:
        trace["line"]["shape"] = "hv"
    # In and out every few bars draws as a solid block. The mean shows what it amounts to.
    if (window := len(times) // MEANS_ACROSS) >= FEWEST_WINDOW_BARS:
        mean = pd.Series(net).rolling(window).mean()
        name = f"Net, mean of {window:,} bars"
        traces.append(line(name, times, mean, parts.BLUE, view.points // 4))
    return over_time(traces, axis("Share of equity", "~%", ".1%"), showlegend=True)


def cost_curve(view: View) -> Figure | None:
    rows = view.of_backtest("equity")
    if not (traded := rows["traded"].sum()):
        return None
    scores = view.index.rows(view.run.scores.backtests, **view.backtest._asdict())
    paid = BPS * rows["costs"].sum() / traded
    break_even = np.nan_to_num(scores["break_even_bps"][0])
    levels = np.linspace(0, max(10, 2 * paid, min(1.3 * break_even, 100)), 41)
    curve = total_return_at_costs(rows, levels)
    traces = [
        line("The same trades at other costs", levels, curve, parts.BLUE, len(levels), width=2),
        dots("As tested", [paid], scores["total_return"], {"color": parts.ORANGE, "size": 10}),
    ]
    x = axis("Commission and slippage per fill, bps", hover=".1f")
    y = axis("Net return", ",~%", "+,.1%")
    return parts.figure(traces, x, y, shapes=[level(break_even_return(rows))])


def pnl_by_symbol(view: View) -> Figure | None:
    trades = view.of_backtest("trades")
    if len(view.run.market.bars) < 2 or trades.empty:
        return None
    pnl = trades.groupby("symbol")["pnl"].sum().sort_values(ascending=False)
    bars = {
        "type": "bar",
        "x": [parts.text(symbol) for symbol in pnl.index],
        "y": pnl.to_numpy(),
        "marker": {"color": parts.green_or_red(pnl.to_numpy() > 0)},
        "hovertemplate": "%{x}: %{y}<extra></extra>",
    }
    y = axis("P&amp;L after costs", hover=",.0f")
    return parts.figure([bars], parts.names_axis(), y, bargap=0.35)


def fills(view: View) -> Figure | None:
    if (made := view.of_backtest("fills")).empty:
        return None
    rows = view.index.rows(made, symbol=view.symbol)
    kept = parts.keep_evenly(min(view.points, MOST_MARKERS), rows.count)
    time, price, size = (rows[name][kept] for name in ("time", "price", "size"))
    sample = f" (a sample, of {rows.count:,} fills)" if len(kept) < rows.count else ""
    close = view.index.closes(view.symbol)
    points = max(view.points, min(2000, CLOSES_IN_ALL // len(view.run.market.bars)))
    name = "Close" if rows.count else "Close (this backtest never traded this symbol)"
    traces = [line(name, close.index, close, parts.GREY, points, width=1)]
    for name, side, shape, colour in (
        ("Buys", size > 0, "triangle-up", parts.GREEN),
        (f"Sells{sample}", size < 0, "triangle-down", parts.RED),
    ):
        marker = {"symbol": shape, "color": colour, "size": 9 if len(kept) < 200 else 6}
        hover = "%{x}: %{customdata:+,.6~r} at %{y}<extra></extra>"
        traces.append(
            dots(name, time[side], price[side], marker, customdata=size[side], hovertemplate=hover)
        )
    return over_time(traces, axis("Price", hover=",.6~r"), hovermode="closest", showlegend=True)


def _equity(view: View, backtests: list[Pair]) -> Figure:
    start = view.index.curve(HOLDING).iloc[0]
    curves = [(key.label, _from(start, view.index.curve(key))) for key in backtests]
    # The yardsticks lie on top, where a backtest that hardly differs cannot hide them.
    traces = [
        line(name, curve.index, curve, colour, view.points, width, legendrank=rank)
        for rank, named, colours, width in (
            (2, curves, parts.PALETTE, 1.5),
            (1, view.index.yardsticks.items(), (parts.SLATE, "#aab3bf"), 1),
        )
        for (name, curve), colour in zip(named, colours, strict=False)
    ]
    values = np.concatenate([trace["y"] for trace in traces])
    if 0 < LOG_SCALE_FROM * np.nanmin(values) < np.nanmax(values):
        y = axis("Equity, log scale", "~s", ",.0f", type="log", dtick="D2")
    else:
        y = axis("Equity", hover=",.0f")
    return over_time(traces, y, showlegend=True)


def _from(start: float, curve: pd.Series) -> pd.Series:
    """Runs that are compared reach their first common bar with different equity."""
    return curve * (start / curve.iloc[0]) if curve.iloc[0] > 0 else curve


def _rolling(
    view: View, measure: Callable[[pd.DataFrame, int], pd.Series], title: str, **formats: str
) -> Figure | None:
    """Over a year, or over a quarter of the run if that is shorter."""
    window = min(round(view.run.market.bars_per_year), len(view.curve) // 4)
    if window < FEWEST_WINDOW_BARS:
        return None
    traces = _both(view, lambda rows: measure(rows, window), parts.BLUE)
    if np.isnan(traces[-1]["y"]).all():
        return None
    return over_time(traces, axis(f"{title} over {window:,} bars", **formats))


def _spread(returns: pd.Series, window: int) -> pd.Series:
    """The rolling standard deviation, or NaN where it is only rounding error."""
    spread = returns.rolling(window).std()
    return spread.where((spread > ROUNDING) & (returns.abs().rolling(window).max() > 0))


def _at_closes(returns: Floats) -> pd.Series:
    return pd.Series(np.r_[np.nan, returns])


def _equity_of(rows: pd.DataFrame) -> Floats:
    return np.asarray(rows["equity"], dtype=float)


def _both(
    view: View, measure: Callable[[pd.DataFrame], ArrayLike], colour: str, **style: Any
) -> list[Trace]:
    """The yardstick's line, unless it is the backtest itself, and then the backtest's."""
    label, own = view.backtest.label, view.index.equity(view.backtest)
    traces = [line(label, own["time"], measure(own), colour, view.points, **style)]
    name, rows = view.yardstick
    if name == label:
        return traces
    return [line(name, rows["time"], measure(rows), parts.SLATE, view.points, width=1), *traces]
