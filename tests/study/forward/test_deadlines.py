import numpy as np
import pandas as pd
import pytest
from synthetic import random_walk

from foretest.core.market.instruments import Instrument
from foretest.marketdata.load import load_market
from foretest.marketdata.settings import DataSettings
from foretest.study.forward.deadlines import Deadlines, as_times

NEW_YORK, TOKYO = "09:30-16:00 America/New_York", "09:00-15:30 Asia/Tokyo"
GOLD, ALWAYS = "18:00-17:00 America/New_York", "00:00-24:00 UTC"


def bars(freq="B", start="2020-01-06", without=()):
    return random_walk(60, start=start, freq=freq).drop(pd.to_datetime(without))


def window(time, files, sessions=(), **data):
    settings = DataSettings(files=dict(zip("AB", files, strict=False)), **data)
    instruments = {s: Instrument(session=each) for s, each in zip("AB", sessions, strict=False)}
    market = load_market(settings, instruments=instruments)
    deadlines = Deadlines(market, settings.is_stamped_at_close)
    return deadlines.of_entries(np.array([time], "datetime64[us]"))


def session_hours():
    hours = bars("h", "2020-01-06 00:00")
    return hours.between_time("10:00", "15:00")


@pytest.mark.parametrize(
    ("time", "files", "sessions", "data", "due"),
    [
        ("2020-01-07", [bars()], [NEW_YORK], {}, "2020-01-08 14:30"),
        ("2020-03-09", [bars()], [NEW_YORK], {}, "2020-03-10 13:30"),  # summer time
        ("2020-01-17", [bars(without=["2020-01-20"])], [NEW_YORK], {}, "2020-01-21 14:30"),
        ("2020-03-27", [bars()], [NEW_YORK], {}, "2020-03-30 13:30"),  # the last bar, a Friday
        ("2020-01-07", [bars()], [GOLD], {}, "2020-01-07 23:00"),
        ("2020-01-07", [bars()], [], {}, "2020-01-07 21:10"),  # it may be a currency, or Auckland
        ("2020-01-10", [bars()], [], {}, "2020-01-12 21:00"),
        ("2020-01-10", [bars("D")], [], {}, "2020-01-11 00:10"),
        ("2020-01-10", [bars("D")], [ALWAYS], {}, "2020-01-11 00:10"),
        ("2020-01-07", [bars(), bars()], [NEW_YORK, TOKYO], {}, "2020-01-08 00:00"),
        ("2020-01-07", [bars(), bars()], [NEW_YORK, GOLD], {}, "2020-01-07 23:00"),
        ("2020-01-07", [bars(), bars()], [ALWAYS, GOLD], {}, "2020-01-08 00:10"),
        ("2020-02-04", [bars(), bars()[:9]], [NEW_YORK, NEW_YORK], {}, "2020-02-05 14:30"),
        # A hole in the data is no reason to wait.
        ("2020-01-07", [bars().drop(bars().index[2:20])], [NEW_YORK], {}, "2020-01-11 21:00"),
        ("2020-01-10", [bars("W-FRI")], [NEW_YORK], {}, "2020-01-13 14:30"),
        ("2020-01-06", [bars("W-MON")], [NEW_YORK], {}, "2020-01-13 14:30"),
        ("2020-01-08", [bars("W-WED")], [NEW_YORK], {}, "2020-01-09 14:30"),  # it may end there
        ("2020-01-17", [bars("2W-FRI", "2020-01-17")], [NEW_YORK], {}, "2020-01-18 14:30"),
        ("2020-01-06 05:00", [bars("h")], [], {}, "2020-01-06 06:00:36"),
        ("2020-01-06 05:00", [bars("h")], [], {"stamped_at": "close"}, "2020-01-06 05:00:36"),
        ("2020-01-06 15:00", [session_hours()], [], {"timezone": "UTC"}, "2020-01-07 10:00"),
        (
            "2020-01-06 20:00",
            [session_hours()],
            [],
            {"timezone": "America/New_York"},
            "2020-01-07 15:00",
        ),
    ],
)
def test_an_entry_is_due_when_an_order_could_first_fill(time, files, sessions, data, due):
    assert pd.Timestamp(as_times(window(time, files, sessions, **data).deadline)[0]) == (
        pd.Timestamp(due)
    )


def test_what_is_written_before_its_bar_opens_is_not_on_time():
    written = np.array(["2020-01-07T14:29", "2020-01-08T14:30", "2020-01-08T14:31"], "M8[us]")
    timing = window("2020-01-07", [bars()], [NEW_YORK]).timing(written)
    assert list(timing) == ["early", "on_time", "late"]


def test_a_forecast_cannot_wait_where_no_open_shows_what_happened_meanwhile():
    stale = bars().assign(open=bars()["close"].shift().bfill())
    stale = stale.assign(high=stale.iloc[:, :4].max(axis=1), low=stale.iloc[:, :4].min(axis=1))
    files = {"A": bars(), "B": bars()[["close"]], "C": stale}
    market = load_market(DataSettings(files=files), instruments={"*": Instrument(session=NEW_YORK)})
    deadlines, days = Deadlines(market, False), np.array(["2020-01-07"] * 2, "M8")
    windows = [deadlines.of_forecasts(s, days, is_ranking=np.array([False, True])) for s in files]
    close, morning = np.array(["2020-01-07T21:10", "2020-01-08T14:30"], "M8[us]")
    due = [list(as_times(each.deadline)) for each in windows]
    assert due == [[morning, morning], [close, morning], [close, morning]]
