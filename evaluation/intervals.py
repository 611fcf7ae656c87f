"""Prediction intervals for any price forecaster, from its own past errors."""

import numpy as np
from scipy.ndimage import rank_filter

from foretest.core.forecast import Floats, Positions
from foretest.core.volatility import trailing_volatility

WINDOW = 1000
"""How many of the latest errors an interval is drawn from."""
MIN_ERRORS = 20


def conformal_interval(
    close: Floats, origins: Positions, predicted: Floats, level: float
) -> tuple[Floats, Floats]:
    """The bounds that should hold a share `level` of outcomes; NaN until enough errors are known.

    `close` is one symbol's whole history and `origins` are consecutive rows of it. `predicted` and
    both bounds have a row an origin and a column a step. Errors are log errors in units of their
    origin's volatility, and count from the close of their target bar.
    """
    volatility = trailing_volatility(close)[origins]
    reach = np.full(predicted.shape, np.nan)
    with np.errstate(all="ignore"):  # prices of zero or less have an infinite error and no bounds
        for step in range(1, min(predicted.shape[1] + 1, len(origins))):
            errors = np.log(close[origins[step:]] / predicted[:-step, step - 1])
            scores = np.where(np.isnan(errors), np.inf, np.abs(errors) / volatility[:-step])
            reach[step:, step - 1] = _running_quantile(scores, level) * volatility[step:]
        factor = np.exp(reach)
        lower, upper = predicted / factor, predicted * factor
    defined = np.isfinite(upper) & (upper > 0)
    return np.where(defined, lower, np.nan), np.where(defined, upper, np.nan)


def _running_quantile(scores: Floats, level: float) -> Floats:
    """At each score, the `ceil((n + 1) * level)`-th smallest of the latest n, at most `WINDOW`."""
    window = max(WINDOW, round(10 / (1 - level)))
    ranks = np.ceil(np.arange(1, window + 2) * level - 1e-9)
    # A rank filter has one rank and one width. So the slots that no score fills yet hold
    # infinities, in such an order that a low one leaves whenever the wanted rank rises.
    padding = np.where(np.diff(ranks) > 0, -np.inf, np.inf)
    quantiles: Floats = rank_filter(
        np.r_[padding, scores], int(ranks[-1]) - 1, size=window, origin=(window - 1) // 2
    )[window:]
    quantiles[: MIN_ERRORS - 1] = np.nan
    return quantiles
