"""Telling prices from the other positive numbers that outside code may give by mistake."""

import numpy as np

from foretest.core.errors import DataError
from foretest.core.forecast import Floats

OTHER_UNITS = 5
"""No forecast of the next bar is always so many times off the last close."""


def check_units(predicted: Floats, close: Floats, advice: str = "") -> None:
    if (np.abs(np.log(predicted / close)) > np.log(OTHER_UNITS)).all():
        raise DataError(
            f"it predicts {predicted[0]:g} when the close is {close[0]:g}, and is as far off "
            "throughout. Give prices in the data's units, not scaled values or returns." + advice
        )
