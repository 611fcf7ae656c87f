"""What the calendar says of a bar: its seasons, its holidays, and when the next bars will fall."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import AfterValidator

from foretest.core.arrays import Floats, Microseconds, Rows

PERIODS = {
    "daily": pd.Timedelta(days=1),
    "monthly": pd.Timedelta(days=365.25 / 12),
    "quarterly": pd.Timedelta(days=365.25 / 4),
    "yearly": pd.Timedelta(days=365.25),
}
MONTHS = {"monthly": 1, "quarterly": 3, "yearly": 12}
Holiday = tuple[str, int]
"""A holiday's name, and a number of days after it."""

Times = NDArray[np.datetime64]
WEEK = 7 * 24 * 3600 * 10**6
WEEKS_CONSULTED = 5


def _known_country(code: str) -> str:
    import holidays

    if code not in holidays.list_supported_countries():
        raise ValueError(f'no holidays are known for "{code}". Give a country code, such as US.')
    return code


Country = Annotated[str, AfterValidator(_known_country)]


def supported_order(season: str, order: int, times: pd.DatetimeIndex) -> int:
    """How many of the harmonics these bars can tell apart; none without two full cycles."""
    if times[-1] - times[0] < 2 * PERIODS[season]:
        return 0
    spacing = (times[1:] - times[:-1]).median()
    return min(order, int(PERIODS[season] / (2 * spacing)))


def fourier_terms(season: str, order: int, times: pd.DatetimeIndex) -> Floats:
    angles = 2 * np.pi * np.outer(_phase(season, times), np.arange(1, order + 1))
    return np.hstack([np.sin(angles), np.cos(angles)])


def weekday_flags(times: pd.DatetimeIndex) -> Floats:
    flags: Floats = np.eye(7)[times.day_of_week]
    return flags


def holiday_flags(
    countries: Sequence[str], reach: int, times: pd.DatetimeIndex
) -> dict[Holiday, NDArray[np.bool_]]:
    """Which bars fall on each holiday, and on each of the `reach` days either side of it."""
    dates = defaultdict(list)
    for country, year in product(countries, range(times.min().year - 1, times.max().year + 2)):
        for day, name in _holidays_in(country, year):
            dates[name].append(day)
    days = times.to_numpy().astype("datetime64[D]").astype(np.int64)
    return {
        (name, offset): np.isin(days - offset, dates[name])
        for name in sorted(dates)
        for offset in range(-reach, reach + 1)
    }


@cache
def _holidays_in(country: str, year: int) -> list[tuple[int, str]]:
    """Each holiday's day, counted from 1970, and its name."""
    import holidays

    with warnings.catch_warnings(action="ignore"):  # about years that a country's rules leave out
        named = holidays.country_holidays(country, years=year, language="en_US")
    return [(int(np.datetime64(day).astype(np.int64)), name) for day, name in named.items()]


def _phase(season: str, times: pd.DatetimeIndex) -> Floats:
    """From 0 at the start of the cycle to 1 at its end."""
    moments = times.to_numpy()
    if season == "daily":
        return np.asarray((moments - moments.astype("datetime64[D]")) / np.timedelta64(1, "D"))
    month = moments.astype("datetime64[M]")
    start, end = (edge.astype("datetime64[D]") for edge in (month, month + 1))
    months = month.astype(np.int64) % MONTHS[season] + (moments - start) / (end - start)
    return np.asarray(months / MONTHS[season])


def future_times(times: pd.DatetimeIndex, origins: Rows, horizon: int) -> Times:
    """The projected time of each step from each origin, of shape (origins, horizon).

    A bar is followed by the gap that usually followed that moment of the week in recent weeks.
    This skips nights and weekends on any calendar, and never reads a real later date, which
    would give away a closure.
    """
    stamps = times.as_unit("us").asi8
    gaps = _GapHistory(stamps)
    projected = [stamps[origins]]
    for _ in range(horizon):
        projected.append(projected[-1] + gaps.usual_after(projected[-1], origins))
    return np.column_stack(projected[1:]).astype("datetime64[us]")


class _GapHistory:
    """The gap after each bar, ordered by the bar's moment of the week and then by its row."""

    def __init__(self, stamps: Microseconds) -> None:
        self.bars = len(stamps)
        self.gaps = np.diff(stamps)
        self.moments, moment = np.unique(stamps[:-1] % WEEK, return_inverse=True)
        self.keys = np.sort(moment * self.bars + np.arange(self.bars - 1))

    def usual_after(self, stamps: Microseconds, origins: Rows) -> Microseconds:
        """The lower median of the last gaps known at each origin; holidays only lengthen gaps."""
        moment = np.searchsorted(self.moments, stamps % WEEK).clip(max=len(self.moments) - 1)
        first = np.searchsorted(self.keys, moment * self.bars)
        end = np.searchsorted(self.keys, moment * self.bars + origins)
        count = np.minimum(end - first, WEEKS_CONSULTED) * (self.moments[moment] == stamps % WEEK)

        back = np.arange(WEEKS_CONSULTED)
        rows = self.keys[(end[:, None] - 1 - back).clip(min=0)] % self.bars
        recent = np.where(back < count[:, None], self.gaps[rows], np.iinfo(np.int64).max)
        median = np.sort(recent)[np.arange(len(stamps)), (count - 1) // 2]
        return np.where(count > 0, median, self.gaps[origins - 1])
