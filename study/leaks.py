"""The look-ahead check of every run: ask again without the later bars, and expect the same."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout

import numpy as np
import pandas as pd

from foretest.core.backtest import Backtest
from foretest.core.calendar import format_time
from foretest.core.errors import LookAheadError
from foretest.core.forecast import Floats, Forecast, Positions
from foretest.forecasters.base import Forecaster
from foretest.study.fitting import predict

RANDOM_CUTS = 6
TOLERANCE = 1e-6
"""Relative. A network's single-precision sums differ by less when its batch size changes."""

ORDER_REQUEST = ["time", "symbol", "kind", "size", "target", "price"]
"""The columns of an order that are settled when it is placed."""


def check_forecaster(
    model: Forecaster, symbol: str, bars: pd.DataFrame, origins: Positions, full: Forecast
) -> None:
    close = bars["close"].to_numpy()[origins, None]
    for kept in _forecast_cuts(bars, origins, model.seed):
        cut = predict(model, symbol, bars.iloc[: origins[kept - 1] + 1], origins[:kept])
        changed = _changed(full.prices, cut.prices, kept, neutral=close)
        changed |= _changed(full.p_up, cut.p_up, kept, neutral=0.5)
        if changed.any():
            raise LookAheadError(
                f"look-ahead: the forecast at {format_time(bars.index[origins[changed.argmax()]])} "
                f"changes when the bars after {format_time(bars.index[origins[kept - 1]])} are "
                "removed. Each forecast may use only the rows up to its own origin; look for a "
                "negative shift, a centred window, a backward fill or a statistic over all rows."
            )


def _forecast_cuts(bars: pd.DataFrame, origins: Positions, seed: int) -> list[int]:
    """Numbers of origins to keep: one, some at random, and up to holes that a fill might bridge."""
    rng = np.random.default_rng(seed)
    missing = np.isnan(bars.to_numpy()[origins])
    holes = np.flatnonzero((missing & ~missing.all(axis=0)).any(axis=1))
    rows = [
        0,
        *rng.integers(len(origins), size=RANDOM_CUTS),
        *holes[:1],
        *rng.permutation(holes)[:2],
    ]
    return sorted({row + 1 for row in rows} - {len(origins)})


def _changed(
    full: Floats | None, cut: Floats | None, kept: int, neutral: Floats | float
) -> np.ndarray:
    if full is None or cut is None:
        return np.full(kept, full is not cut)
    # Rules trade the side of a forecast however slight it is, so a leak cannot hide by being small.
    usual_move = np.nan_to_num(np.abs(full / neutral - 1)).mean()
    tolerance = min(TOLERANCE, usual_move / 100)
    same = np.isclose(full[:kept], cut, rtol=tolerance, atol=0, equal_nan=True)
    return ~np.asarray(same.all(axis=1))


def check_strategy(
    replay_until: Callable[[pd.Timestamp], Backtest], full: Backtest, seed: int
) -> None:
    for cut in _replay_cuts(full, seed):
        with redirect_stdout(io.StringIO()):  # the strategy has printed all this once
            orders = replay_until(cut).orders
        if (time := first_difference(full.orders, orders, ORDER_REQUEST, cut)) is not None:
            raise LookAheadError(
                f"look-ahead: the orders at {format_time(time)} change when the bars after "
                f"{format_time(cut)} are removed. A strategy may read only the current bar and "
                "earlier ones, and must act the same each time it is run."
            )


def _replay_cuts(full: Backtest, seed: int) -> list[pd.Timestamp]:
    """Bars with orders show a leak best, and the earliest cost least to replay."""
    rng = np.random.default_rng(seed)
    acted = np.unique(full.orders["time"])
    anywhere = rng.choice(full.equity["time"].to_numpy(), size=1)
    times = np.concatenate([acted[:RANDOM_CUTS], rng.permutation(acted)[:2], anywhere])
    return list(pd.DatetimeIndex(np.unique(times)))


def first_difference(
    first: pd.DataFrame, second: pd.DataFrame, columns: list[str], until: pd.Timestamp
) -> pd.Timestamp | None:
    """The earliest `time`, up to `until`, at which two tables' rows disagree."""
    first, second = (
        table.loc[table["time"] <= until, columns].sort_values("time", kind="stable")
        for table in (first, second)
    )
    shared = min(len(first), len(second))
    agree = [_agree(first[name].iloc[:shared], second[name].iloc[:shared]) for name in columns]
    differing = np.flatnonzero(~np.all(agree, axis=0))
    row = differing[0] if len(differing) else shared
    return min(
        (table["time"].iloc[row] for table in (first, second) if row < len(table)), default=None
    )


def _agree(first: pd.Series, second: pd.Series) -> np.ndarray:
    if pd.api.types.is_float_dtype(first):
        return np.asarray(np.isclose(first, second, rtol=TOLERANCE, atol=0, equal_nan=True))
    return np.asarray(first.to_numpy() == second.to_numpy())
