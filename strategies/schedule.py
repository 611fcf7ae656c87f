"""On which bars a rule decides. Each is known from itself and earlier bars, never the next."""

import re
from typing import Annotated, Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BeforeValidator, WithJsonSchema

from foretest.core.calendar import is_intraday
from foretest.core.errors import ConfigError, suggest

PERIODS = {"daily": "D", "weekly": "W", "monthly": "M"}
TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?: (\S+))?")


def _checked(value: Any) -> str:
    text = str(value)
    if time := TIME_OF_DAY.fullmatch(text):
        if (zone := time[3]) and zone not in available_timezones():
            raise ValueError(f'unknown time zone "{zone}". Write it like America/New_York.')
    elif text not in PERIODS and not re.fullmatch(r"[1-9]\d{0,8}", text):
        raise ValueError(
            f'"{text}" is not a number of bars, a period or a time of day such as 15:30. '
            + suggest(text, PERIODS)
        )
    return text


Schedule = Annotated[
    str, BeforeValidator(_checked), WithJsonSchema({"type": ["integer", "string"]})
]


def decision_bars(schedule: str | None, times: pd.DatetimeIndex) -> NDArray[np.bool_]:
    """Whether the rule decides, for each bar from the replay's first."""
    if schedule is None:
        return np.ones(len(times), dtype=bool)
    if time := TIME_OF_DAY.fullmatch(schedule):
        if len(times) > 1 and not is_intraday(times) and (time[3] or int(time[1] + time[2])):
            raise ConfigError(
                f"schedule is {schedule}, but the bars have no time of day. "
                "Use a number of bars, weekly or monthly."
            )
        return _first_at(pd.Timedelta(hours=int(time[1]), minutes=int(time[2])), time[3], times)
    if schedule in PERIODS:
        return np.asarray(~times.to_period(PERIODS[schedule]).duplicated())
    return np.asarray(np.arange(len(times)) % int(schedule) == 0)


def _first_at(time: pd.Timedelta, zone: str | None, times: pd.DatetimeIndex) -> NDArray[np.bool_]:
    """Each day's first bar that is stamped at or after that time."""
    if zone:
        times = times.tz_localize("UTC").tz_convert(zone).tz_localize(None)
    dates = times.normalize()
    is_late = times - dates >= time
    return np.asarray(is_late & ~dates.where(is_late).duplicated())
