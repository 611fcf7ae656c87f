"""All that a formula can call. No function here can read a later bar."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

import numpy as np

from foretest.features import windows

if TYPE_CHECKING:
    import pandas as pd

    from foretest.core.arrays import Floats


class Scope(Enum):
    """What a function is handed."""

    BAR = auto()
    """Each bar's own values."""
    LAG = auto()
    """Each bar's value, and that of so many bars before."""
    WINDOW = auto()
    """Consecutive values: see `windows`."""
    HISTORY = auto()
    """One symbol's values from its first bar, as a pandas Series."""
    UNIVERSE = auto()
    GROUP = auto()
    """A table with a row a symbol and a column a time, NaN for those that take no part."""


@dataclass(frozen=True)
class Function:
    scope: Scope
    compute: Callable[..., Any]
    series: tuple[str, ...] = ("x",)
    """The names of its first arguments, which may be any formula."""
    fewest_bars: int | None = None
    """If set, a number of bars comes next."""
    takes_share: bool = False
    """Whether a number from 0 to 1 comes last."""

    @property
    def arguments(self) -> list[str]:
        constants = {"bars": self.fewest_bars is not None, "share": self.takes_share}
        return [*self.series, *(name for name, is_taken in constants.items() if is_taken)]


def _on_bar(compute: Callable[..., Any], series: str = "x") -> Function:
    return Function(Scope.BAR, compute, tuple(series.split()))


def _on_window(compute: Callable[..., Any], fewest_bars: int, series: str = "x") -> Function:
    return Function(Scope.WINDOW, compute, tuple(series.split()), fewest_bars)


def _keeping_nan(operation: np.ufunc) -> Function:
    """For those that numpy answers even if a value is missing."""

    def compute(x: Floats, y: Floats) -> Floats:
        return np.where(np.isnan(x) | np.isnan(y), np.nan, operation(x, y))

    return _on_bar(compute, "x y")


def _where(condition: Floats, x: Floats, y: Floats) -> Floats:
    return np.where(np.isnan(condition), np.nan, np.where(condition, x, y))


def _ema(x: pd.Series, bars: int) -> Floats:
    return np.where(np.isnan(x.to_numpy()), np.nan, x.ewm(span=bars, min_periods=bars).mean())


def _shape(statistic: str) -> Callable[[pd.Series, int], Floats]:
    """Skewness and kurtosis. Values that never moved have neither."""

    def compute(x: pd.Series, bars: int) -> Floats:
        shape, values = np.full(len(x), np.nan), x.to_numpy()
        has_moved = windows.highest(values, bars) > windows.lowest(values, bars)
        given = x.rolling(bars).agg(statistic).to_numpy()
        np.copyto(shape[bars - 1 :], given[bars - 1 :], where=has_moved)
        return shape

    return compute


def _rank(table: Floats) -> Floats:
    from foretest.core.ranks import rank_shares

    return rank_shares(table.T).T


def _demean(table: Floats) -> Floats:
    table = table - np.fmax.reduce(table)  # equal values then give exactly 0
    return np.asarray(table - _total(table) / _count(table))


def _zscore(table: Floats) -> Floats:
    table = _demean(table)
    return np.asarray(table / np.sqrt(_total(table**2) / (_count(table) - 1)))


def _total(table: Floats) -> Any:
    """Symbol by symbol, as the order in which numpy adds depends on the table's shape."""
    return sum(np.where(np.isnan(row), 0, row) for row in table)


def _count(table: Floats) -> Any:
    return len(table) - np.isnan(table).sum(axis=0)


OPERATORS: Mapping[str, Function] = {
    "+": _on_bar(np.add, "x y"),
    "-": _on_bar(np.subtract, "x y"),
    "*": _on_bar(np.multiply, "x y"),
    "/": _on_bar(np.divide, "x y"),
    "**": _keeping_nan(np.power),
    "<": _keeping_nan(np.less),
    "<=": _keeping_nan(np.less_equal),
    ">": _keeping_nan(np.greater),
    ">=": _keeping_nan(np.greater_equal),
    "==": _keeping_nan(np.equal),
    "!=": _keeping_nan(np.not_equal),
    "and": _keeping_nan(np.logical_and),
    "or": _keeping_nan(np.logical_or),
}

FUNCTIONS: Mapping[str, Function] = {
    "abs": _on_bar(np.abs),
    "sign": _on_bar(np.sign),
    "log": _on_bar(np.log),
    "exp": _on_bar(np.exp),
    "sqrt": _on_bar(np.sqrt),
    "greater": _on_bar(np.maximum, "x y"),
    "lesser": _on_bar(np.minimum, "x y"),
    "clip": _on_bar(np.clip, "x lowest highest"),
    "where": _on_bar(_where, "condition x y"),
    "fill": _on_bar(lambda x, y: np.where(np.isnan(x), y, x), "x y"),
    "lag": Function(Scope.LAG, lambda _, before: before, fewest_bars=0),
    "change": Function(Scope.LAG, np.subtract, fewest_bars=0),
    "sum": _on_window(windows.total, 1),
    "mean": _on_window(windows.mean, 1),
    "min": _on_window(windows.lowest, 1),
    "max": _on_window(windows.highest, 1),
    "bars_since_min": _on_window(windows.bars_since_lowest, 1),
    "bars_since_max": _on_window(windows.bars_since_highest, 1),
    "median": _on_window(windows.median, 1),
    "quantile": Function(Scope.WINDOW, windows.quantile, fewest_bars=1, takes_share=True),
    "std": _on_window(windows.deviation, 2),
    "var": _on_window(windows.variance, 2),
    "cov": _on_window(windows.covariance, 2, "x y"),
    "corr": _on_window(windows.correlation, 2, "x y"),
    "slope": _on_window(windows.slope, 2),
    "rsquared": _on_window(windows.rsquared, 2),
    "residual": _on_window(windows.residual, 2),
    "ts_zscore": _on_window(windows.zscore, 2),
    "ts_rank": _on_window(windows.rank, 1),
    "skew": Function(Scope.HISTORY, _shape("skew"), fewest_bars=3),
    "kurt": Function(Scope.HISTORY, _shape("kurt"), fewest_bars=4),
    "ema": Function(Scope.HISTORY, _ema, fewest_bars=1),
    "rank": Function(Scope.UNIVERSE, _rank),
    "zscore": Function(Scope.UNIVERSE, _zscore),
    "demean": Function(Scope.UNIVERSE, _demean),
    "group_rank": Function(Scope.GROUP, _rank),
    "group_zscore": Function(Scope.GROUP, _zscore),
    "group_demean": Function(Scope.GROUP, _demean),
}
