"""The augmented Dickey-Fuller test, with a constant and with lags chosen by AIC."""

from math import ceil, nan, sqrt

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from foretest.core.arrays import Columns, Floats
from foretest.core.market.panel import Bars
from foretest.core.process import using_threads

MAX_BARS = 20_000
"""Of a longer series, the latest bars are tested."""
MIN_BARS = 20
SINGULAR = 1e-9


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
    for symbol, frame in bars.items():
        close = frame["close"].to_numpy()[-MAX_BARS:]
        for name, series in (("prices", close), ("returns", np.diff(np.log(close)))):
            statistic, p_value, lags = _test(series)
            rows.append((symbol, name, statistic, p_value, lags, max(len(series) - lags - 1, 0)))
    return UnitRootColumns.of_rows(rows)


def _test(series: Floats) -> tuple[float, float, int]:
    """As statsmodels' `adfuller`, which takes 30 times as long. arch's would import matplotlib."""
    from statsmodels.tsa.adfvalues import mackinnonp

    if len(series) < MIN_BARS or np.ptp(series) <= 1e-9 * np.abs(series).max():
        return nan, nan, 0
    # Standardised, so that no unit of price makes the regression look singular.
    series = (series - series.mean()) / series.std()
    most = min(ceil(12 * (len(series) / 100) ** 0.25), (len(series) - 4) // 2)
    with using_threads(1):  # on regressions this small, more threads only spin
        # Its last column holds the squared error of the regression on each first few columns.
        factor = np.linalg.qr(_regression(series, most), mode="r")
        if np.abs(factor.diagonal()).min() < SINGULAR:
            return nan, nan, 0
        errors = np.cumsum(factor[:1:-1, -1] ** 2)[::-1]
        lags = int(np.argmin((len(series) - 1 - most) * np.log(errors) + 2 * np.arange(most + 1)))
        columns = _regression(series, lags)[:, [0, *range(2, lags + 2), 1, -1]]
        (pivot, gain), (_, error) = np.linalg.qr(columns, mode="r")[-2:, -2:]
    statistic = float(np.sign(pivot) * gain / abs(error)) * sqrt(len(columns) - lags - 2)
    return statistic, float(mackinnonp(statistic)), lags


def _regression(series: Floats, lags: int) -> Floats:
    """The columns: a constant, the level, that many earlier changes, and the coming change."""
    changes = sliding_window_view(np.diff(series), lags + 1)
    earlier = changes[:, :-1][:, ::-1]
    return np.column_stack([np.ones(len(changes)), series[lags:-1], earlier, changes[:, -1]])
