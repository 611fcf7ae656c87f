"""What a forecast saved after the next open.

A forecast is scored from a close, but may be written until the next open. By then the night's news
and the early quotes have given the gap away: to a model that reads them, or to someone who keeps
the journal only on mornings that agree with it.
"""

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats
from foretest.core.kinds import DIRECTION, RETURN, log_return
from foretest.core.volatility import RIVAL_DECAY
from foretest.evaluation.forecasts.outcomes import Outcomes


def has_opens(opens: Floats, closes: Floats) -> bool:
    """A bar without an open has its close in that place."""
    return bool(np.mean(opens == closes) < 0.5)


def gain_after_the_open(block: Outcomes, rival: str) -> Floats:
    """The loss saved at each origin, had the first gap of its outcome been an ordinary one."""
    if not has_opens(block.opens, block.history):
        return block.gain_over(rival)
    kind, history, origins = block.kind, block.history, block.origins
    if kind is RETURN:  # so that it is still booked a bar at a time
        return block.gain_over(rival) - 2 * block.values * block.gap
    if kind is DIRECTION:
        label = (history[origins + block.step] > block.opens[origins + 1]).astype(float)
    else:
        label = _volatility_after_the_open(block)
    return kind.loss(block.rivals[rival], label) - kind.loss(block.values, label)


def _volatility_after_the_open(block: Outcomes) -> Floats:
    history, origins = block.history, block.origins
    gaps = pd.Series(np.r_[0.0, log_return(history[:-1], block.opens[1:])])
    usual = (gaps**2).ewm(alpha=1 - RIVAL_DECAY).mean().to_numpy()[origins]
    first = RETURN.label(history, origins, 1)
    label = block.kind.label(history, origins, block.step)
    squares = label**2 + (usual + (first - block.gap) ** 2 - first**2) / block.step
    return np.where(squares > 0, np.sqrt(np.abs(squares)), label)
