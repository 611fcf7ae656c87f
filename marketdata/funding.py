"""A perpetual's funding must stand only on the bars that pay it."""

import numpy as np
import pandas as pd

from foretest.core.errors import DataError

USUAL_HOURS = (1, 2, 4, 8)
"""Between payments."""


def refuse_copied_funding(symbol: str, funding: pd.Series) -> None:
    """Ask before resampling, which adds the copies up and so hides them."""
    rates = funding.fillna(0.0).to_numpy()
    changes = np.flatnonzero(np.diff(rates)) + 1
    is_run = (rates[changes[:-1]] != 0) & (np.diff(changes) > 1)
    hours = np.diff(funding.index.to_numpy()[changes]) / np.timedelta64(1, "h")
    for usual in USUAL_HOURS:
        if np.count_nonzero(is_run & (hours == usual)) > max(len(hours) / 2, 2):
            raise DataError(
                f"The funding of {symbol} repeats on every bar for {usual} hours, and each would "
                "be paid. Leave it blank between payments."
            )
