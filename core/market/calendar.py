"""What a run of time stamps says about its market's calendar."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

YEAR = pd.Timedelta(days=365.25)
INTEREST_DAYS_A_YEAR = 365
"""A yearly rate accrues in full over so many calendar days, in a leap year too."""


def is_intraday(times: pd.DatetimeIndex) -> bool:
    return not times.is_normalized


def trades_every_day(stamps: NDArray[np.datetime64]) -> bool:
    """Whether it has lately had bars on all seven days of the week, as only coins do."""
    lately = stamps[stamps.searchsorted(stamps[-1] - np.timedelta64(28, "D")) :]
    return bool(np.bincount(lately.astype("datetime64[D]").view(np.int64) % 7, minlength=7).all())


def bars_per_year(times: pd.DatetimeIndex) -> float:
    """The bars of an average session, times the sessions of a year.

    Dividing by the time elapsed would flatter a short sample: Monday to Friday has no weekend.
    """
    dates = times.to_numpy().astype("datetime64[D]")
    starts = np.flatnonzero(np.r_[True, dates[1:] != dates[:-1]])
    days, counts = dates[starts], np.diff(starts, append=len(dates))
    if len(days) > 1 and np.median(np.diff(days).astype(int)) > 4:  # weeks or months
        return float((len(times) - 1) / ((times[-1] - times[0]) / YEAR))
    if is_intraday(times):  # the first and the last session may be cut short
        days, counts = (days[1:-1], counts[1:-1]) if len(days) > 2 else (days[:1], counts.max())
    weekdays = set(pd.DatetimeIndex(dates[starts]).day_of_week)
    week = [weekday < 5 or weekday in weekdays for weekday in range(7)]
    open_days = np.busday_count(days[0], days[-1] + 1, weekmask=week)
    return float(np.sum(counts) / open_days * YEAR / pd.Timedelta(weeks=1) * sum(week))


def format_time(time: pd.Timestamp, among: pd.Index | None = None) -> str:
    """A bar's time for people: the date alone at midnight, unless it is `among` intraday bars."""
    if among is not None and len(among):
        row = int(among.searchsorted(time))
        if is_intraday(pd.DatetimeIndex(among[max(row - 2, 0) : row + 3])):
            return str(time)
    return str(time).removesuffix(" 00:00:00")


def format_bar(times: pd.Index | NDArray[np.datetime64], row: int | np.integer) -> str:
    """The time in that row of sorted times."""
    times = pd.DatetimeIndex(times)
    return format_time(times[row], times)
