"""How prices become the numbers that a model reads and predicts, and how to read those."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats, Rows, values_after
from foretest.core.volatility import coming_volatility, trailing_volatility

OUTLIER = 6.0
"""Inputs and labels are cut at this many standard deviations, so that no one bar decides a fit."""
MAX_LOG_MOVE = 20.0
"""Keeps a predicted price finite and positive whatever a model puts out."""
VOLUME_HALF_LIFE = 20
VARIANCE_LABELS = (1e-4, 100.0)
VARIANCE_OUTPUTS = (0.1, 100.0)
"""The bounds of a coming variance over the trailing one. A linear model may put out 0 or less."""


def scaled_returns(close: Floats) -> Floats:
    """Each bar's log return over the trailing volatility at its close. NaN at the first bar."""
    return np.diff(np.log(close), prepend=np.nan) / trailing_volatility(close)


class Returns:
    """Log returns over trailing volatility. An output of zero means "no change"."""

    def price_input(self, close: pd.Series) -> Floats:
        return scaled_returns(close.to_numpy())

    def bar_inputs(self, bars: pd.DataFrame) -> dict[str, Floats]:
        close = bars["close"].to_numpy()
        volatility = trailing_volatility(close)
        shape = {
            name: np.log(bars[name].to_numpy() / close) / volatility
            for name in ("open", "high", "low")
        }
        volume = np.log(bars["volume"].where(bars["volume"] > 0))
        surge = volume - volume.ewm(halflife=VOLUME_HALF_LIFE).mean()
        return {name: values.clip(-OUTLIER, OUTLIER) for name, values in shape.items()} | {
            "volume": surge.to_numpy()
        }

    def encode(self, close: Floats, origins: Rows, horizon: int) -> Floats:
        moves = np.log(values_after(close, origins, horizon) / close[origins, None])
        return np.clip(moves / _typical_moves(close, origins, horizon), -OUTLIER, OUTLIER)

    def decode(self, close: Floats, origins: Rows, outputs: Floats) -> Floats:
        moves = outputs.clip(-OUTLIER, OUTLIER) * _typical_moves(close, origins, outputs.shape[1])
        return np.asarray(moves.clip(-MAX_LOG_MOVE, MAX_LOG_MOVE))


class Variances:
    """The coming variance over the trailing one. An output of 1 means no change."""

    def encode(self, close: Floats, origins: Rows, horizon: int) -> Floats:
        ratios = coming_volatility(close, origins, horizon) / trailing_volatility(close)[origins]
        return np.asarray(np.clip(ratios[:, None] ** 2, *VARIANCE_LABELS))

    def decode(self, close: Floats, origins: Rows, outputs: Floats) -> Floats:
        ratios = np.sqrt(np.clip(outputs, *VARIANCE_OUTPUTS))
        return np.asarray(ratios * trailing_volatility(close)[origins, None])


@dataclass(frozen=True)
class Prices:
    """The papers' recipe: levels, scaled so that the training closes run from 0 to 1."""

    low: float
    span: float

    @classmethod
    def spanning(cls, close: Floats) -> Self:
        return cls(float(close.min()), float(np.ptp(close)))

    def price_input(self, close: pd.Series) -> Floats:
        return np.asarray(close)

    def bar_inputs(self, bars: pd.DataFrame) -> dict[str, Floats]:
        return {name: bars[name].to_numpy() for name in ("open", "high", "low", "volume")}

    def encode(self, close: Floats, origins: Rows, horizon: int) -> Floats:
        return (values_after(close, origins, horizon) - self.low) / (self.span or 1.0)

    def decode(self, close: Floats, origins: Rows, outputs: Floats) -> Floats:
        ratios, most = (self.low + self.span * outputs) / close[origins, None], np.exp(MAX_LOG_MOVE)
        return np.log(np.clip(ratios, 1 / most, most), dtype=np.float64)


Encoding = Returns | Prices
"""`encode` gives a model its labels, and `decode` turns its outputs into log returns."""


def _typical_moves(close: Floats, origins: Rows, horizon: int) -> Floats:
    moves: Floats = trailing_volatility(close)[origins, None] * np.sqrt(np.arange(1, horizon + 1))
    return moves
