"""What the backtests earned, and how."""

import calendar

import numpy as np
import pandas as pd

from foretest.evaluation.costs import BPS, total_return_at_costs
from foretest.evaluation.trading import ROUNDING, bar_returns, drawdowns
from foretest.reports.charts import parts
from foretest.reports.charts.parts import Figure, Trace, axis, dots, level, line, over_time
from foretest.reports.leaderboard import HOLD, BacktestKey, backtest_label, contenders
from foretest.reports.thinning import keep_evenly
from foretest.reports.view import View

LOG_SCALE_FROM = 8
"""Equity is drawn on a log scale once its highest value is this many times its lowest."""
FEWEST_WINDOW_BARS = 10
MOST_MARKERS = 1000


def equity(view: View) -> Figure:
    return _equity(view, contenders(view.run)[: len(parts.PALETTE)])


def backtest_equity(view: View) -> Figure:
    return _equity(view, [] if view.backtest == HOLD else [view.backtest])


def drawdown(view: View) -> Figure:
    def under_water(curve: pd.Series) -> pd.Series:
        return pd.Series(drawdowns(curve.to_numpy()), curve.index)

    filled = {"fill": "tozeroy", "fillcolor": parts.PALE_RED}
    own = line("This backtest", under_water(view.curve), parts.RED, view.points, 1.2, **filled)
    held = _held(under_water(view.index.curve(HOLD)), view)
    return over_time([held, own], axis("Below the peak", "~%", ".1%"))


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
    """Over a year, or over a quarter of the run if that is shorter."""
    year = view.run.market.bars_per_year
    window = min(round(year), len(view.curve) // 4)
    if window < FEWEST_WINDOW_BARS:
        return None

    def rolling(curve: pd.Series) -> pd.Series:
        returns = pd.Series(bar_returns(curve.to_numpy()), curve.index[1:]).rolling(window)
        spread = returns.std()
        return returns.mean() / spread.where(spread > ROUNDING) * np.sqrt(year)

    in_market = view.of_backtest(view.run.equity)["gross_exposure"].rolling(window + 1).max() > 0
    own = rolling(view.curve).where(in_market.to_numpy()[1:])
    if not own.count():
        return None
    traces = [
        _held(rolling(view.index.curve(HOLD)), view),
        line("This backtest", own, parts.BLUE, view.points),
    ]
    return over_time(traces, axis(f"Sharpe ratio over {window:,} bars", hover=".2f"))


def exposure(view: View) -> Figure:
    rows = view.of_backtest(view.run.equity).set_index("time")
    filled = {"fill": "tozeroy", "fillcolor": "rgba(29,95,174,0.45)"}
    traces = [line("Net", rows["exposure"], parts.BLUE, view.points, width=0, **filled)]
    if not np.allclose(rows["gross_exposure"], rows["exposure"].abs(), equal_nan=True):
        traces.append(line("Gross", rows["gross_exposure"], parts.ORANGE, view.points, width=1))
    for trace in traces:
        trace["line"]["shape"] = "hv"
    return over_time(traces, axis("Share of equity", "~%", ".1%"))


def cost_curve(view: View) -> Figure | None:
    rows = view.of_backtest(view.run.equity)
    if not (traded := rows["traded"].sum()):
        return None
    (scores,) = view.of_backtest(view.run.scores.backtests).itertuples()
    paid = BPS * rows["costs"].sum() / traded
    break_even = np.nan_to_num(scores.break_even_bps)
    levels = np.linspace(0, max(10, 2 * paid, min(1.3 * break_even, 100)), 41)
    curve = pd.Series(total_return_at_costs(rows, levels), levels)
    traces = [
        line("The same trades at other costs", curve, parts.BLUE, len(levels), width=2),
        dots("As tested", [paid], [scores.total_return], {"color": parts.ORANGE, "size": 10}),
    ]
    x = axis("Commission and slippage per fill, bps", hover=".1f")
    return parts.figure(traces, x, axis("Net return", ",~%", "+,.1%"), shapes=[level(0)])


def pnl_by_symbol(view: View) -> Figure | None:
    trades = view.of_backtest(view.run.trades)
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
    return parts.figure([bars], parts.names_axis(), axis("P&amp;L after costs", hover=",.0f"))


def fills(view: View) -> Figure | None:
    forecaster, strategy = view.backtest
    rows = view.index.rows(
        view.run.fills, forecaster=forecaster, strategy=strategy, symbol=view.symbol
    )
    if rows.empty:
        return None
    close = view.bars["close"].loc[view.curve.index[0] :]
    kept = keep_evenly(min(view.points, MOST_MARKERS), len(rows))
    time, price, size = (rows[name].to_numpy()[kept] for name in ("time", "price", "size"))
    sample = f" (a sample, of {len(rows):,} fills)" if len(kept) < len(rows) else ""
    traces = [line("Close", close, parts.GREY, view.points, width=1)]
    for name, side, shape, colour in (
        ("Buys", size > 0, "triangle-up", parts.GREEN),
        (f"Sells{sample}", size < 0, "triangle-down", parts.RED),
    ):
        marker = {"symbol": shape, "color": colour, "size": 9 if len(kept) < 200 else 6}
        hover = "%{x}: %{customdata:+,.6~r} at %{y}<extra></extra>"
        traces.append(
            dots(name, time[side], price[side], marker, customdata=size[side], hovertemplate=hover)
        )
    return over_time(traces, axis("Price", hover=",.6~r"), hovermode="closest")


def _equity(view: View, backtests: list[BacktestKey]) -> Figure:
    start = view.index.curve(HOLD).iloc[0]
    curves = [(backtest_label(*key), _from(start, view.index.curve(key))) for key in backtests]
    yardsticks = list(view.index.yardsticks.items())
    traces = [
        line(name, curve, colour, view.points)
        for named, colours in ((yardsticks, (parts.GREY, parts.INK)), (curves, parts.PALETTE))
        for (name, curve), colour in zip(named, colours, strict=False)
    ]
    values = np.concatenate([trace["y"] for trace in traces])
    if 0 < LOG_SCALE_FROM * values.min() < values.max():
        y = axis("Equity, log scale", "~s", ",.0f", type="log", dtick="D2")
    else:
        y = axis("Equity", hover=",.0f")
    return over_time(traces, y, showlegend=True)


def _from(start: float, curve: pd.Series) -> pd.Series:
    """Runs that are compared reach their first common bar with different equity."""
    return curve * (start / curve.iloc[0]) if curve.iloc[0] > 0 else curve


def _held(series: pd.Series, view: View) -> Trace:
    return line(backtest_label(*HOLD), series, parts.GREY, view.points, width=1)
