"""What the calendar says about a bar: its place in the day, week, month and year, and holidays."""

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

from foretest.core.forecast import Floats

PERIODS = {
    "daily": pd.Timedelta(days=1),
    "monthly": pd.Timedelta(days=365.25 / 12),
    "quarterly": pd.Timedelta(days=365.25 / 4),
    "yearly": pd.Timedelta(days=365.25),
}
MONTHS = {"monthly": 1, "quarterly": 3, "yearly": 12}
Holiday = tuple[str, int]
"""A holiday's name, and a number of days after it."""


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
