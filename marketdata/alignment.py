"""Refuses symbols whose times do not mean the same: one's future would pass for the present."""

import numpy as np

from foretest.core.calendar import is_intraday
from foretest.core.errors import DataError
from foretest.core.market import Bars
from foretest.marketdata.cleaning import OFFSET
from foretest.marketdata.resampling import spoken


def check_zones(bars: Bars) -> None:
    zoned = {OFFSET in each: symbol for symbol, each in bars.items() if is_intraday(each.index)}
    if len(zoned) > 1:
        raise DataError(
            f"The times of {zoned[True]} have a zone, but those of {zoned[False]} do not. "
            f"Set data.timezone to the zone of {zoned[False]}."
        )


def check_lengths(bars: Bars) -> None:
    """A long bar is stamped at its start, before the short ones that it contains."""
    # Not the median gap, which is long for a symbol that seldom trades.
    lengths = {
        symbol: int(np.quantile(np.diff(each.index.asi8), 0.02, method="lower"))
        for symbol, each in bars.items()
        if len(bars) > 1 and len(each) > 2
    }
    ranked = sorted(lengths, key=lengths.__getitem__)
    if ranked and lengths[ranked[-1]] >= 2 * lengths[ranked[0]]:
        short, long = ranked[0], ranked[-1]
        raise DataError(
            f"The bars of {short} come every {spoken(lengths[short])}, but those of {long} every "
            f"{spoken(lengths[long])}. Give them one length with data.resample, or if {long} only "
            "trades seldom, set data.keep_times: true."
        )
