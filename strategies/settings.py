"""The settings that every rule shares, and the bars on which a schedule lets it decide."""

import re
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, WithJsonSchema

from foretest.core.arrays import Flags
from foretest.core.errors import ConfigError, suggest
from foretest.core.market.calendar import is_intraday
from foretest.core.settings import known_zone
from foretest.sim.settings import StepSettings

PERIODS = {"daily": "D", "weekly": "W", "monthly": "M"}
TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?: (\S+))?")


def _checked(value: Any) -> str:
    text = str(value)
    if time := TIME_OF_DAY.fullmatch(text):
        if zone := time[3]:
            known_zone(zone)
    elif text not in PERIODS and not re.fullmatch(r"[1-9]\d{0,8}", text):
        raise ValueError(
            f'"{text}" is not a number of bars, a period or a time of day such as 15:30. '
            + suggest(text, PERIODS)
        )
    return text


Schedule = Annotated[
    str, BeforeValidator(_checked), WithJsonSchema({"type": ["integer", "string"]})
]


def decision_bars(schedule: str | None, times: pd.DatetimeIndex) -> Flags:
    """Whether the rule decides, for each bar from the replay's first. No later bar counts."""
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


def _first_at(time: pd.Timedelta, zone: str | None, times: pd.DatetimeIndex) -> Flags:
    """Each day's first bar that is stamped at or after that time."""
    if zone:
        times = times.tz_localize("UTC").tz_convert(zone).tz_localize(None)
    dates = times.normalize()
    is_late = times - dates >= time
    return np.asarray(is_late & ~dates.where(is_late).duplicated())


class RuleSettings(StepSettings):
    """Weights, distances and volatility are fractions: 0.05 is 5%."""

    schedule: Schedule | None = None
    """When to decide and rebalance: every so many bars, daily, weekly, monthly, or at a time such
    as 15:30. Default: decide on every bar, and trade only when a weight changes."""
    min_hold: int = Field(default=0, ge=0)
    """The fewest bars for which a side is held. Stops may end it sooner."""
    target_volatility: float | None = Field(default=None, gt=0, le=5)
    """The yearly volatility to aim the portfolio at. A calmer symbol gets more weight."""
    max_weight: float | None = Field(default=None, gt=0, le=100)
    """The largest share of equity to hold in one symbol, long or short. More is trimmed."""
    band: float = Field(default=0, ge=0, lt=1)
    """Skip a trade that would change the weight by less than this. An exit is never skipped."""
    stop_loss: float | None = Field(default=None, gt=0, lt=1)
    """Close a position that is this far against its entry price."""
    take_profit: float | None = Field(default=None, gt=0)
    """Close a position that is this far in profit."""
    trailing_stop: float | None = Field(default=None, gt=0, lt=1)
    """Close a position that gives back this much from its best close."""
    reenter_after: int | None = Field(default=None, ge=0)
    """Bars after a stop until the same side may be taken again. Default: once the signal ends."""
