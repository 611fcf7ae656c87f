"""What a run of time stamps says about its market's calendar."""

import pandas as pd

YEAR = pd.Timedelta(days=365.25)


def is_intraday(times: pd.DatetimeIndex) -> bool:
    return not times.is_normalized


def bars_per_year(times: pd.DatetimeIndex) -> float:
    return float((len(times) - 1) / ((times[-1] - times[0]) / YEAR))


def format_time(time: pd.Timestamp) -> str:
    """A bar's time for people: the date alone at midnight."""
    return str(time).removesuffix(" 00:00:00")
