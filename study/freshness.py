"""Whether the last bar is recent enough to trade on."""

import re
from datetime import timedelta

import pandas as pd

from foretest.core.calendar import YEAR
from foretest.core.errors import InputError

_UNITS = {"s": "seconds", "m": "minutes", "min": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LONGEST = timedelta(days=100_000)


def parse_age(age: str | timedelta) -> timedelta:
    """Text such as 90m, 36h or 5d. A bare number counts days."""
    if isinstance(age, timedelta):
        return age
    spelled = re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?(s|min|m|h|d|w|)", str(age).strip())
    if not spelled:
        raise InputError(f'--max-age "{age}" is not a duration. Write it like 90m, 36h or 5d.')
    return min(timedelta(**{_UNITS[spelled[2] or "d"]: float(spelled[1])}), _LONGEST)


def usual_age(times: pd.DatetimeIndex) -> timedelta:
    """How old the last bar gets in the ordinary way: over a long weekend, plus its own length."""
    gaps = times[times >= times[-1] - YEAR].diff().dropna().sort_values()
    if gaps.empty:
        return timedelta(days=1)
    # Not the very longest, which may be holes in the data.
    closure = gaps[-3] if len(gaps) > 100 else gaps[-1]
    usual: timedelta = (closure + gaps[len(gaps) // 2]).to_pytimedelta()
    return usual
