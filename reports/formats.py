"""How each column is titled and written, the same on the page and in the terminal."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from foretest.core.calendar import format_time

MISSING = "\N{EN DASH}"
TOO_LONG = 1e12
"""From here on, a number is written with an exponent."""


def fixed(value: float, decimals: int, sign: str = "") -> str:
    """With thousands separators, and never as minus zero."""
    if abs(value) >= TOO_LONG:
        return f"{value:{sign}.2e}"
    return f"{value:{sign}z,.{decimals}f}"


def amount(value: float) -> str:
    """A quantity of any scale, such as a price: to the cent, or to four digits if it is small."""
    return fixed(value, 2) if abs(value) >= 10 else f"{value:z.4g}"


def price_error(value: float) -> str:
    """An amount that keeps its trailing zeros, since errors are compared digit by digit."""
    return fixed(value, 2) if value >= 10 else f"{value:#.4g}"


def whole(value: float) -> str:
    return fixed(value, 0)


def percent(value: float) -> str:
    return fixed(100 * value, 1) + "%"


def fine_percent(value: float) -> str:
    return fixed(100 * value, 2) + "%"


def signed_percent(value: float) -> str:
    sign = "+" if value > 0 else "-" if value < 0 else ""
    return sign + percent(abs(value))


def percentage_points(value: float) -> str:
    return fixed(100 * value, 1, "+") + " pp"


def quantity(value: float) -> str:
    """Like an amount, but whole units show no decimals."""
    return whole(value) if value == round(value) else amount(value)


def ratio(value: float) -> str:
    return fixed(value, 2)


def fine_ratio(value: float) -> str:
    return fixed(value, 3)


def basis_points(value: float) -> str:
    return fixed(value, 1)


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else fixed(value, 3)


def yes_or_no(value: bool) -> str:
    return "yes" if value else "no"


def words(value: str) -> str:
    return value.replace("_", " ")


def plain(value: Any) -> str:
    """Any value, by its type."""
    if isinstance(value, pd.Timestamp):
        return format_time(value)
    if isinstance(value, bool):
        return yes_or_no(value)
    return amount(value) if isinstance(value, float) else str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass(frozen=True)
class Column:
    title: str
    style: Callable[[Any], str] = plain

    def write(self, value: Any) -> str:
        is_float = isinstance(value, float)
        defined = math.isfinite(value) if is_float else pd.isna(value) is not True
        return self.style(value) if defined else MISSING


COLUMNS = {
    "n": Column("Forecasts", whole),
    "mae": Column("MAE", price_error),
    "mse": Column("MSE", price_error),
    "rmse": Column("RMSE", price_error),
    "mape": Column("MAPE", fine_percent),
    "r2": Column("R2", fine_ratio),
    "rmse_vs_naive": Column("RMSE vs naive", fine_ratio),
    "naive_rmse": Column("Naive RMSE", price_error),
    "rmse_over_range": Column("RMSE over range", fine_percent),
    "rank_correlation": Column("Rank corr.", fine_ratio),
    "brier": Column("Brier", fine_ratio),
    "brier_vs_base": Column("Brier vs base", fine_ratio),
    "hit_ratio": Column("Hit ratio", percent),
    "hit_low": Column("Hit low", percent),
    "hit_high": Column("Hit high", percent),
    "hit_majority": Column("Commoner direction", percent),
    "hit_repeat": Column("Repeat last move", percent),
    "direction_p": Column("Direction p", p_value),
    "coverage": Column("Coverage", percent),
    "calls": Column("Calls", whole),
    "move_bps": Column("Called move, bps", basis_points),
    "gap_bps": Column("Lost in the gap, bps", basis_points),
    "in_confidence_set": Column("In confidence set", yes_or_no),
    "gap_share": Column("Lost in the gap", percent),
    "p_value": Column("p-value", p_value),
    "verdict": Column("Verdict", words),
    "forecast_verdict": Column("Forecast verdict", words),
    "total_return": Column("Net return", signed_percent),
    "return_vs_hold": Column("vs buy & hold", percentage_points),
    "cagr": Column("CAGR", signed_percent),
    "volatility": Column("Volatility", percent),
    "sharpe": Column("Sharpe", ratio),
    "sharpe_low": Column("Sharpe low", ratio),
    "sharpe_high": Column("Sharpe high", ratio),
    "sortino": Column("Sortino", ratio),
    "max_drawdown": Column("Max drawdown", percent),
    "calmar": Column("Calmar", ratio),
    "alpha": Column("Alpha", signed_percent),
    "beta": Column("Beta", ratio),
    "exposure": Column("Exposure", percent),
    "turnover": Column("Turnover", ratio),
    "costs": Column("Costs", whole),
    "financing": Column("Financing", whole),
    "net_exposure": Column("Net exposure", percent),
    "trades": Column("Trades", whole),
    "win_rate": Column("Win rate", percent),
    "profit_factor": Column("Profit factor", ratio),
    "break_even_bps": Column("Break-even bps", basis_points),
    "deflated_sharpe": Column("Deflated Sharpe", percent),
    "bars": Column("Bars", whole),
    "unit_root_p": Column("Unit root p", p_value),
    "only_first": Column("Only first right", whole),
    "only_second": Column("Only second right", whole),
    "observations": Column("Observations", whole),
    "orders": Column("Orders", whole),
    "size": Column("Size", quantity),
    "pnl": Column("P&L", ratio),
    "fees": Column("Fees", ratio),
    "net_return": Column("Return", fine_percent),
    "is_open": Column("Open", yes_or_no),
}


def column(name: str) -> Column:
    return COLUMNS.get(name) or Column(words(name[:1].upper() + name[1:]))


def is_numeric(values: pd.Series) -> bool:
    return bool(pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values))


def seed_spreads(seeds: pd.DataFrame) -> pd.DataFrame:
    """`Run.seeds`, with each row's figures written in the style of its metric."""
    metrics = [column(name) for name in seeds["metric"]]
    written = {
        name: [metric.write(value) for metric, value in zip(metrics, seeds[name], strict=True)]
        for name in ("mean", "std", "min", "max")
    }
    return seeds.assign(metric=[metric.title for metric in metrics], **written)
