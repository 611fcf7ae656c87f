"""What a forecaster hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Positions = NDArray[np.intp]


@dataclass(frozen=True)
class Forecast:
    """One row an origin and one column a step. Give prices, probabilities or both."""

    prices: Floats | None = None
    """The close predicted for each step, in the data's units."""
    p_up: Floats | None = None
    """The probability that each step's close is above the origin's close."""


@dataclass(frozen=True)
class FitLog:
    """What a fit has to tell the report."""

    train_loss: tuple[float, ...] = ()
    validation_loss: tuple[float, ...] = ()
    """One value an epoch, like `train_loss`; empty when nothing was held out."""
    picks: Mapping[str, str] = field(default_factory=dict)
    """What the fit chose for itself, by setting. The report shows these by fold."""
    notes: tuple[str, ...] = ()
    """Sentences for the user. The same sentence from several folds is shown once."""


def targets(close: Floats, origins: Positions, horizon: int) -> Floats:
    """The close at each step after each origin; NaN beyond the last bar."""
    padded = np.concatenate([close, np.full(horizon, np.nan)])
    closes: Floats = padded[origins[:, None] + np.arange(1, horizon + 1)]
    return closes
