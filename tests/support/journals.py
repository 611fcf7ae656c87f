"""A journal that is kept day by day, under a clock that the test sets."""

from datetime import timedelta
from unittest.mock import patch

import pandas as pd

import foretest

EVENING = timedelta(hours=21)
"""After a daily bar's stamp. That is on time, whether or not a session is given."""


def signal_at(moment, config, journal, **options):
    with patch("foretest.study.forward.recording.now", pd.Timestamp(moment).to_pydatetime):
        return foretest.signal(config, journal=journal, jobs=1, **options)


def keep(journal, config, times, after=EVENING, **options):
    """One call for each of `times`, on the bars up to it. `after` may be a function of the time."""
    return [
        signal_at(
            time + (after(time) if callable(after) else after),
            config | {"data": config["data"] | {"end": time.to_pydatetime()}},
            journal,
            **options,
        )
        for time in times
    ]


def track(journal, **options):
    return foretest.track(journal, save="out" in options, jobs=1, **options)


def in_files(folder, bars):
    """A `data` block that `track` can read again."""
    for symbol, each in bars.items():
        each.to_parquet(folder / f"{symbol}.parquet")
    return {"files": {symbol: str(folder / f"{symbol}.parquet") for symbol in bars}}
