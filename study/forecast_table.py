"""One forecaster's forecasts as the long table of `Record.forecasts`, with intervals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from foretest.core.forecast import Floats, Forecast, Positions, targets
from foretest.core.market import Market
from foretest.evaluation.intervals import conformal_interval
from foretest.study.folds import Fold, Span
from foretest.study.forecasting import BySymbol


@dataclass(frozen=True)
class _Origins:
    """What all forecasters of a symbol share."""

    close: Floats
    rows: Positions
    times: np.ndarray
    fold: np.ndarray
    actual: Floats
    base_rate: Floats


class ForecastTables:
    def __init__(self, market: Market, folds: list[Fold], horizon: int, level: float) -> None:
        self._level = level
        spans = {symbol: _spans_of(symbol, folds) for symbol in market.bars}
        self._origins = {
            symbol: _origins(bars, spans[symbol], horizon)
            for symbol, bars in market.bars.items()
            if spans[symbol]
        }

    def table(self, label: str, forecasts: BySymbol) -> pd.DataFrame:
        parts = [self._columns(each, forecasts[symbol]) for symbol, each in self._origins.items()]
        symbols = pd.Index(list(self._origins)).repeat([len(part["time"]) for part in parts])
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return pd.DataFrame({"symbol": symbols, "forecaster": label, **columns}, copy=False)

    def _columns(self, origins: _Origins, forecast: Forecast) -> dict[str, np.ndarray]:
        given = forecast.p_up if forecast.prices is None else forecast.prices
        assert given is not None
        count, horizon = given.shape
        lower = upper = blank = np.full(given.shape, np.nan)
        if forecast.prices is not None:
            lower, upper = conformal_interval(origins.close, origins.rows, given, self._level)
        by_step = {
            "predicted": blank if forecast.prices is None else forecast.prices,
            "p_up": blank if forecast.p_up is None else forecast.p_up,
            "lower": lower,
            "upper": upper,
            "actual": origins.actual,
            "base_rate": origins.base_rate,
        }
        return {
            "time": np.tile(origins.times, horizon),
            "step": np.arange(1, horizon + 1).repeat(count),
            "fold": np.tile(origins.fold, horizon),
            "close": np.tile(origins.close[origins.rows], horizon),
            **{name: values[:, :horizon].T.ravel() for name, values in by_step.items()},
        }


def _spans_of(symbol: str, folds: list[Fold]) -> dict[int, Span]:
    spans = {fold.number: fold.spans[symbol] for fold in folds if symbol in fold.spans}
    return {number: span for number, span in spans.items() if span.stop > span.split}


def _origins(bars: pd.DataFrame, spans: dict[int, Span], horizon: int) -> _Origins:
    close = bars["close"].to_numpy()
    starts, splits, stops = np.array([(s.start, s.split, s.stop) for s in spans.values()]).T
    rows = np.arange(splits[0], len(bars))
    base_rates = [_up_share(close, starts, splits, step) for step in range(1, horizon + 1)]
    return _Origins(
        close,
        rows,
        times=bars.index.to_numpy()[rows],
        fold=np.repeat(list(spans), stops - splits),
        actual=targets(close, rows, horizon),
        base_rate=np.column_stack(base_rates).repeat(stops - splits, axis=0),
    )


def _up_share(close: Floats, starts: Positions, splits: Positions, step: int) -> Floats:
    """For each training window, the share of its moves over `step` bars that were up."""
    ups_before = np.cumsum(np.r_[0, close[step:] > close[:-step]])
    ends = np.maximum(splits - step, starts)
    ups = ups_before.take(ends, mode="clip") - ups_before.take(starts, mode="clip")
    share: Floats = ups / np.where(ends > starts, ends - starts, np.nan)
    return share
