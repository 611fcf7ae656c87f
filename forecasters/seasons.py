"""What the calendar says about a bar: its place in the day, week, month and year, and holidays."""

from collections import defaultdict
from collections.abc import Sequence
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
    import holidays

    years = range(times.min().year - 1, times.max().year + 2)
    dates = defaultdict(list)
    for country in countries:
        for day, name in holidays.country_holidays(country, years=years, language="en_US").items():
            dates[name].append(np.datetime64(day).astype(np.int64))
    days = times.to_numpy().astype("datetime64[D]").astype(np.int64)
    return {
        (name, offset): np.isin(days - offset, dates[name])
        for name in sorted(dates)
        for offset in range(-reach, reach + 1)
    }


def _phase(season: str, times: pd.DatetimeIndex) -> Floats:
    """From 0 at the start of the cycle to 1 at its end."""
    day = (times - times.normalize()) / PERIODS["daily"]
    month = (times.day - 1 + day) / times.days_in_month
    phases = {
        "daily": day,
        "monthly": month,
        "quarterly": ((times.month - 1) % 3 + month) / 3,
        "yearly": (times.month - 1 + month) / 12,
    }
    return np.asarray(phases[season])
