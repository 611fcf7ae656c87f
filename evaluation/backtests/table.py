"""The table that scores backtests."""

from collections.abc import Sequence
from math import nan

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats, as_slice
from foretest.core.labels import HOLDING
from foretest.core.run import Record
from foretest.evaluation.backtests import metrics
from foretest.evaluation.backtests.curves import BENCHMARK_HOLDING, Benchmark, EquityCurve
from foretest.evaluation.backtests.edge import edge_verdicts
from foretest.evaluation.backtests.metrics import break_even_bps, growth_of
from foretest.evaluation.backtests.sharpe import deflated_sharpe, luckiest_sharpe, sharpe_intervals
from foretest.evaluation.doubts.registry import doubts_about
from foretest.evaluation.significance import is_long_enough

RETURN_AND_RISK = [
    *("total_return", "cagr", "volatility", "sharpe", "sharpe_low", "sharpe_high"),
    *("sortino", "max_drawdown", "calmar"),
]
"""What a benchmark lacks if it does not cover the test."""


def performance_table(curves: Sequence[EquityCurve], bars_per_year: float) -> pd.DataFrame:
    """`forecaster strategy total_return sharpe max_drawdown`."""
    return pd.DataFrame(
        {
            **curve.pair._asdict(),
            "total_return": metrics.total_return(curve.equity),
            "sharpe": metrics.sharpe_ratio(curve.returns_over_cash, bars_per_year),
            "max_drawdown": metrics.drawdowns(curve.equity).min(),
        }
        for curve in curves
    )


def backtest_table(record: Record, curves: Sequence[EquityCurve], seed: int) -> pd.DataFrame:
    """The declared columns, among others that only the headline reads."""
    year, benchmark = record.market.bars_per_year, Benchmark.of(record)
    hold = next(curve for curve in curves if curve.pair == HOLDING)
    parts = [
        performance_table(curves, year),
        pd.DataFrame(_risk(curve, year) | _activity(curve, year) for curve in curves),
        _sharpe_intervals(curves, year, seed),
        _alphas_and_betas(curves, hold, benchmark, year),
        edge_verdicts(curves, hold, seed, doubts_about(record)),
    ]
    table = pd.concat(parts, axis=1)
    table["calmar"] = table["cagr_over_cash"] / -table["max_drawdown"].replace(0, nan)
    table["deflated_sharpe"] = deflated_sharpes(curves)
    if benchmark and benchmark.shortfall:
        row = [curve.pair == BENCHMARK_HOLDING for curve in curves]
        table.loc[row, RETURN_AND_RISK] = nan
        table.loc[row, "reason"] = benchmark.shortfall
    return table.replace([np.inf, -np.inf], nan)


def _sharpe_intervals(curves: Sequence[EquityCurve], year: float, seed: int) -> pd.DataFrame:
    rows = [row for row, curve in enumerate(curves) if is_long_enough(curve.active_bars)]
    ends = sharpe_intervals([curves[row].returns_over_cash for row in rows], year, seed)
    return pd.DataFrame(ends, rows, ["sharpe_low", "sharpe_high"]).reindex(range(len(curves)))


def _risk(curve: EquityCurve, year: float) -> dict[str, float]:
    return {
        "cagr": metrics.cagr(curve.equity, year),
        "cagr_over_cash": metrics.cagr(growth_of(curve.returns_over_cash), year),
        "volatility": metrics.volatility(curve.returns, year),
        "sortino": metrics.sortino_ratio(curve.returns_over_cash, year),
    }


def _activity(curve: EquityCurve, year: float) -> dict[str, float]:
    bars, pnl = len(curve.equity) - 1 or nan, curve.pnl
    turnover = metrics.per_equity(curve.column("traded")[1:], curve.equity)
    losses = -pnl[pnl < 0].sum()
    return {
        "exposure": curve.column("gross_exposure")[1:].sum() / bars,
        "net_exposure": curve.column("exposure")[1:].sum() / bars,
        "turnover": turnover.sum() / bars * year,
        "costs": curve.column("costs")[1:].sum(),
        "financing": curve.column("financing")[1:].sum(),
        "trades": len(pnl),
        "win_rate": float(np.mean(pnl > 0)) if len(pnl) else nan,
        "profit_factor": pnl[pnl > 0].sum() / losses if losses else nan,
        "best_trade": pnl.max() if len(pnl) else nan,
        "worst_trade": pnl.min() if len(pnl) else nan,
        "break_even_bps": break_even_bps(curve.bars),
    }


def _alphas_and_betas(
    curves: Sequence[EquityCurve], hold: EquityCurve, benchmark: Benchmark | None, year: float
) -> pd.DataFrame:
    """Measured between the reference's own closes, since a stale one would pull beta to zero."""
    rows = benchmark.fresh_rows if benchmark else np.arange(len(hold.equity))
    year /= np.diff(rows).mean() if len(rows) > 1 else 1

    def between_closes(returns: Floats) -> Floats:
        return metrics.bar_returns(growth_of(returns)[as_slice(rows)])

    market = between_closes(metrics.returns_over_cash(benchmark.equity if benchmark else hold.bars))
    lines = [metrics.alpha_beta(between_closes(c.returns_over_cash), market, year) for c in curves]
    return pd.DataFrame(lines, columns=["alpha", "beta"])


def deflated_sharpes(curves: Sequence[EquityCurve]) -> list[float]:
    trials = [curve for curve in curves if curve.is_trial]
    ratios = np.array([metrics.sharpe_ratio(trial.returns_over_cash, 1) for trial in trials])
    ratios = ratios[~np.isnan(ratios)]
    hurdle = luckiest_sharpe(len(trials), ratios.var(ddof=1) if len(ratios) > 1 else 0.0)
    return [
        deflated_sharpe(curve.returns_over_cash, hurdle)
        if curve.is_trial and is_long_enough(curve.active_bars)
        else nan
        for curve in curves
    ]
