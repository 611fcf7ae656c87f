"""The one way a forecaster is fitted and asked, with its answer checked."""

from collections.abc import Mapping
from copy import copy, deepcopy

import numpy as np
import pandas as pd

from foretest.core.calendar import format_time
from foretest.core.errors import RunError
from foretest.core.forecast import FitLog, Floats, Forecast, Positions
from foretest.core.market import Bars
from foretest.forecasters.base import Forecaster
from foretest.study.seeding import seeded


def fit(prototype: Forecaster, pasts: Bars, seed: int) -> tuple[Forecaster, FitLog]:
    def fit_a_copy() -> tuple[Forecaster, FitLog]:
        model = _copied(prototype)
        model._seed = seed
        shown = {symbol: _handed_over(model, past) for symbol, past in pasts.items()}
        if model.pooled:
            log = model.fit_pooled(shown)
        else:
            [(model._symbol, past)] = shown.items()
            log = model.fit(past)
        return model, log if isinstance(log, FitLog) else FitLog()

    return fit_a_copy() if prototype.trusted else seeded(seed, fit_a_copy)


def predict(model: Forecaster, symbol: str, bars: pd.DataFrame, origins: Positions) -> Forecast:
    """Forecasts in the right shape. Their values are yet to be checked."""

    def ask(asked: Forecaster) -> Forecast | Floats:
        asked._symbol = symbol
        return asked.predict(_handed_over(asked, bars), origins.copy())

    # What outside code remembers of one call must not reach the next.
    answer = ask(model) if model.trusted else seeded(model.seed, lambda: ask(_copied(model)))
    forecast = answer if isinstance(answer, Forecast) else Forecast(prices=answer)
    if forecast.prices is None and forecast.p_up is None:
        raise RunError("predict returned nothing. Return prices, or a foretest.Forecast.")
    shape = (len(origins), model.horizon)
    prices = _shaped(forecast.prices, shape)
    if prices is not None and not model.trusted:
        prices = _without_rounding(prices, bars["close"].to_numpy()[origins, None])
    return Forecast(prices, _shaped(forecast.p_up, shape))


def _without_rounding(prices: Floats, close: Floats) -> Floats:
    """The close after a trip through float32 or a logarithm is "no change", and no signal."""
    is_close = (prices == close.astype(np.float32)) | (np.abs(prices / close - 1) < 1e-13)
    return np.where(is_close, close, prices)


def _copied(model: Forecaster) -> Forecaster:
    try:
        return deepcopy(model)
    except Exception:  # it holds an open session, say, or a tensor with a gradient
        return copy(model)


def _handed_over(model: Forecaster, bars: pd.DataFrame) -> pd.DataFrame:
    """A slice shares its memory with the later bars, so outside code gets a copy."""
    if model.trusted:
        return bars
    copied = bars.copy()
    copied.index = bars.index.copy(deep=True)
    return copied


def _shaped(values: Floats | None, shape: tuple[int, int]) -> Floats | None:
    if values is None:
        return None
    array = np.array(values, dtype=np.float64)
    if array.squeeze().shape != tuple(length for length in shape if length != 1):
        raise RunError(
            f"predict returned shape {array.shape}, but {shape[0]} origins at horizon {shape[1]} "
            f"need {shape}: a row an origin, and a column a step."
        )
    return array.reshape(shape)


def check_values(forecast: Forecast, times: pd.DatetimeIndex) -> None:
    if (prices := forecast.prices) is not None:
        valid = np.isfinite(prices) & (prices > 0)
        _require(valid, prices, times, "a price above 0, in the data's units (not a return)")
    if (p_up := forecast.p_up) is not None:
        _require((p_up >= 0) & (p_up <= 1), p_up, times, "a probability from 0 to 1")


def _require(valid: np.ndarray, values: Floats, times: pd.DatetimeIndex, wanted: str) -> None:
    if not valid.all():
        row, step = np.argwhere(~valid)[0]
        raise RunError(
            f"the forecast at {format_time(times[row])} is {values[row, step]:g}, "
            f"but each must be {wanted}."
        )


def origins_after(bars: Bars, train_sizes: Mapping[str, int]) -> dict[str, Positions]:
    """Each symbol's rows after its training bars, for the symbols that have any."""
    return {
        symbol: np.arange(size, len(bars[symbol]))
        for symbol, size in train_sizes.items()
        if size < len(bars[symbol])
    }
