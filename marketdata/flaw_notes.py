"""One note for each kind of flaw in a symbol's finished bars."""

import numpy as np
import pandas as pd

from foretest.core.arrays import Flags
from foretest.core.errors import Note
from foretest.core.market.facts import Fact, Flaw
from foretest.marketdata.cleaning import counted
from foretest.marketdata.flaws import BLANK_RANGE, FINE_RANGE, LONG_WICK_CHANCE, RECENT_BARS

GLARING = 4
"""Times the usual range."""

_STRAY = Flaw.STRAY_HIGH | Flaw.STRAY_LOW
_NO_PATH = Flaw.NO_OPEN | Flaw.NO_RANGE
_WORSE = "Stops and limits get the worse reading there, so their results err low."
_TEXTS = {
    Flaw.NO_TRADE: "No trade and no move in {}. Orders wait for a bar that traded.",
    Flaw.LOCKED_UP | Flaw.LOCKED_DOWN: (
        "The price looks locked at its limit in {}. Orders that would join the queue wait."
    ),
    Flaw.DOUBTFUL_OPEN: "The open may only repeat the close in {}. " + _WORSE,
    BLANK_RANGE: "The high or low is blank, or only repeats the open and close, in {}. " + _WORSE,
    _STRAY: "The high or low may be a stray print in {}. It sets off stops, but fills no limit.",
    Flaw.LATE_RANGE: (
        "The high and low come after the close in {}, so they would give away the next one. The "
        "open and close stand in for them, except in the few bars before that it took to tell."
    ),
}
_MOOT = {Flaw.DOUBTFUL_OPEN: _NO_PATH, BLANK_RANGE: _NO_PATH, _STRAY: Flaw.NO_RANGE}
"""The flaws beside which one makes no difference."""
_BY_CHANCE = {Flaw.DOUBTFUL_OPEN: 1 / FINE_RANGE, _STRAY: LONG_WICK_CHANCE}
"""The share of its bars on which sound data may raise that doubt. So few are no finding."""


def notes_on_flaws(symbol: str, bars: pd.DataFrame) -> list[Note]:
    flaws, notes = bars[Fact.FLAWS].to_numpy().astype(np.int16), []
    present = int(np.bitwise_or.reduce(flaws))
    for kind, text in _TEXTS.items():
        if not present & int(kind):
            continue
        found = (flaws & int(kind) != 0) & (flaws & int(_MOOT.get(kind, 0)) == 0)
        are_many = np.count_nonzero(found) > _BY_CHANCE.get(kind, 0) * len(bars)
        if are_many or (kind == _STRAY and _has_glaring_wick(bars, found)):
            notes.append(Note(symbol, text.format(counted(found, bars.index.to_numpy(), "bar"))))
    return notes


def _has_glaring_wick(bars: pd.DataFrame, among: Flags) -> bool:
    if not len(rows := np.flatnonzero(among)):
        return False
    opening, high, low, close = (bars[name].to_numpy() for name in ("open", "high", "low", "close"))
    near = np.clip(rows[:, None] + np.arange(-RECENT_BARS, RECENT_BARS + 1), 0, len(bars) - 1)
    wicks = high[rows] - low[rows] - np.abs(close[rows] - opening[rows])
    return bool((wicks > GLARING * np.median(high[near] - low[near], axis=1)).any())
