"""The augmented Dickey-Fuller test, with a constant and with lags chosen by AIC."""

from math import ceil, nan

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from foretest.core.arrays import Columns, Floats
from foretest.core.market.panel import Bars
from foretest.core.process import using_threads

MAX_BARS = 20_000
"""Of a longer series, the latest bars are tested."""
MIN_BARS = 20
SINGULAR = 1e-8


class UnitRootColumns(Columns):
    symbol: str
    series: str
    statistic: float
    unit_root_p: float
    lags: int
    observations: int


def dickey_fuller(bars: Bars) -> pd.DataFrame:
    """Two rows a symbol, for its closing `prices` and its log `returns`. A small p-value is
    evidence against a unit root. A series that is too short or too regular gets NaN."""
    rows = []
    with using_threads(1):  # on regressions this small, more threads only spin
        for symbol, frame in bars.items():
            close = frame["close"].to_numpy()[-MAX_BARS:]
            for name, series in (("prices", close), ("returns", np.diff(np.log(close)))):
                *scores, lags = _test(series)
                rows.append((symbol, name, *scores, lags, max(len(series) - lags - 1, 0)))
    return UnitRootColumns.of_rows(rows)


def _test(series: Floats) -> tuple[float, float, int]:
    """Two factorisations in all. The libraries take several times as long, and a report
    tests up to a hundred symbols."""
    from statsmodels.tsa.adfvalues import mackinnonp

    if len(series) < MIN_BARS or np.ptp(series) <= 1e-9 * np.abs(series).max():
        return nan, nan, 0
    series = (series - series.mean()) / series.std()  # so no unit of price makes it look singular
    lags = _best_lags(series)
    regression = _regression(series, lags)
    # With the lagged level as the last regressor, its t statistic can be read off the triangle.
    triangle = _triangle(regression[:, [0, *range(2, lags + 2), 1, -1]])
    if np.abs(np.diag(triangle)).min() < SINGULAR:
        return nan, nan, 0
    noise = abs(triangle[-1, -1]) / np.sqrt(len(regression) - lags - 2)
    statistic = float(np.sign(triangle[-2, -2]) * triangle[-2, -1] / noise)
    return statistic, float(mackinnonp(statistic)), lags


def _best_lags(series: Floats) -> int:
    most = min(ceil(12 * (len(series) / 100) ** 0.25), len(series) // 2 - 2)  # Schwert's rule
    regression = _regression(series, most)
    explained = _triangle(regression)[:, -1] ** 2
    residuals = np.cumsum(explained[::-1])[::-1][2:]
    misfit = len(regression) * np.log(np.maximum(residuals, np.finfo(float).tiny))
    return int(np.argmin(misfit + 2 * np.arange(len(misfit))))


def _regression(series: Floats, lags: int) -> Floats:
    """Columns: a constant, the lagged level, the lagged changes and, last, the change itself."""
    changes = sliding_window_view(np.diff(series), lags + 1)[:, ::-1]
    return np.column_stack([np.ones(len(changes)), series[lags:-1], changes[:, 1:], changes[:, 0]])


def _triangle(regression: Floats) -> Floats:
    return np.asarray(np.linalg.qr(regression, mode="r"))
