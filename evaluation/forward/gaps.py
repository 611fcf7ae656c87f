"""What a forecast saved after the next open.

A forecast is scored from a close, but may be written until the next open. By then the night's news
and the early quotes have given the gap away: to a model that reads them, or to someone who keeps
the journal only on mornings that agree with it.
"""

import numpy as np
import pandas as pd

from foretest.core.arrays import Flags, Floats
from foretest.core.kinds import DIRECTION, RETURN, log_return
from foretest.core.market.panel import Panel
from foretest.core.volatility import RIVAL_DECAY
from foretest.evaluation.doubts.wrong_prices import stale_opens
from foretest.evaluation.forecasts.outcomes import Outcomes


def has_real_open(panel: Panel, symbol: str) -> Flags:
    """A bar without an open has its close in that place, or the close before."""
    is_own = panel.values(symbol, "open") != panel.values(symbol, "close")
    return np.asarray(is_own & ~stale.opens if (stale := stale_opens(panel, symbol)) else is_own)


def shows_gaps(is_real: Flags) -> bool:
    """If most of its opens are missing, its forecasts are due before there is a gap to know."""
    return bool(is_real.mean() > 0.5)


def gain_after_the_open(block: Outcomes, rival: str) -> Floats:
    """The loss saved at each origin, had the first gap of its outcome been an ordinary one."""
    if not shows_gaps(block.opens != block.history):
        return block.gain_over(rival)
    kind, history, origins = block.kind, block.history, block.origins
    if kind is RETURN:  # so that it is still booked a bar at a time
        return block.gain_over(rival) - 2 * block.values * block.gap
    move = history[origins + block.step] - block.opens[origins + 1]
    label = (move > 0).astype(float) if kind is DIRECTION else _volatility_after_the_open(block)
    gain = kind.loss(block.rivals[rival], label) - kind.loss(block.values, label)
    return np.where(move == 0, 0.0, gain)  # or a missing open would pass for a fall, or for calm


def strict_gain_after_the_open(block: Outcomes) -> Floats:
    """Or one who knew the gap, and a loophole too, would pass each test by the other."""
    if not shows_gaps(block.opens != block.history):
        return block.strict_gain()
    if block.kind is RETURN:
        return block.strict_gain() - 2 * block.values * np.expm1(block.gap)
    # Each outcome is laid out as a bar of its own, from the open.
    path = np.c_[block.opens[block.origins + 1], block.history[block.origins + block.step]].ravel()
    return block.kind.strict_gain(block.values, path, np.arange(0, len(path), 2), 1)


def _volatility_after_the_open(block: Outcomes) -> Floats:
    history, origins = block.history, block.origins
    gaps = pd.Series(np.r_[0.0, log_return(history[:-1], block.opens[1:])])
    usual = (gaps**2).ewm(alpha=1 - RIVAL_DECAY).mean().to_numpy()[origins]
    first = RETURN.label(history, origins, 1)
    label = block.kind.label(history, origins, block.step)
    squares = label**2 + (usual + (first - block.gap) ** 2 - first**2) / block.step
    return np.where(squares > 0, np.sqrt(np.abs(squares)), label)
