import numpy as np
import pandas as pd
import pytest
from exports import load, only, said
from pydantic import ValidationError
from synthetic import random_walk

import foretest
from foretest.core.errors import DataError
from foretest.core.market.facts import Fact

NAN = np.nan
MARCH = pd.bdate_range("2024-03-04", "2024-03-15")
MONTHS = pd.Series([1.5, -2.0, 0.0], pd.date_range("2024-01-01", periods=3, freq="MS"))
DAILY = pd.Series(MARCH.day.astype(float), MARCH)


def bars(times=MARCH):
    return random_walk(len(times)).set_axis(times)


def sessions(zone=None, first="09:30", count=7):
    days = (pd.date_range(f"{day:%F} {first}", periods=count, freq="h") for day in MARCH[:3])
    return pd.DatetimeIndex(np.concatenate(list(days))).tz_localize(zone)


def joined(series, times=MARCH, data=None, **settings):
    return only(load(bars(times), inputs={"x": {"files": series, **settings}}, **data or {}))["x"]


def first_seen(column, value):
    return str(column.index[column == value][0]).removesuffix(" 00:00:00")


def two(inputs):
    return load({"A": bars(), "B": bars()}, inputs=inputs)


def test_a_slow_series_is_joined_as_pandas_would():
    days = pd.bdate_range("2024-01-01", "2024-06-28")
    known = MONTHS.set_axis(MONTHS.index + pd.Timedelta(days=45))
    column = joined(MONTHS, days, lag="45d")
    np.testing.assert_array_equal(column, known.reindex(days, method="ffill"))
    assert first_seen(column, 0) == "2024-04-15"


@pytest.mark.parametrize(
    ("series", "times"),
    [
        (MONTHS, MARCH),
        (MONTHS, MONTHS.index),
        (DAILY[::5], MARCH),
        (DAILY[:1], MARCH),
        (DAILY, sessions()),
        (pd.Series(1.0, sessions()[::2]), sessions()),
    ],
)
def test_a_slow_series_needs_its_lag(series, times):
    with pytest.raises(DataError, match=r"data\.inputs\.x: .*say how long .* lag: "):
        joined(series, times)


def test_a_daily_series_that_was_once_monthly_needs_its_lag_but_holidays_do_not():
    days = pd.bdate_range("2023-01-02", "2024-03-15")
    series = pd.Series(1.0, days)
    with pytest.raises(DataError, match="say how long"):
        joined(series[days.is_month_start | (days > "2023-09")])
    assert joined(series[days.day > 9]).notna().all()


def test_a_date_is_not_over_in_the_west_when_the_next_begins_in_the_east():
    """New York's close of the 5th is at 21:00 UTC, which is 06:00 on the 6th in Tokyo."""
    hours = pd.date_range("2024-03-04", periods=96, freq="h", tz="Asia/Tokyo")
    assert first_seen(joined(DAILY, hours, lag="1d"), 5) == "2024-03-06"  # in UTC
    assert first_seen(joined(DAILY, hours, lag=0), 5) == "2024-03-04 15:00:00"


@pytest.mark.parametrize("weeks", ["W-FRI", "W-SAT", "W-SUN"])
def test_a_week_that_is_stamped_after_its_close_sees_no_more_than_on_friday(weeks):
    days = pd.date_range("2024-03-01", "2024-03-31")
    series, stamps = pd.Series(1.0 * days.day, days), pd.date_range("2024-03-04", None, 3, weeks)
    assert joined(series, stamps).tolist() == [7, 14, 21]
    assert joined(series, stamps, lag=0).tolist() == stamps.day.tolist()


@pytest.mark.parametrize(
    ("lag", "seen"), [(None, "06"), (0, "05"), ("0d", "05"), ("18h", "06"), ("2d", "07")]
)
def test_a_daily_series_is_a_bar_late_unless_told(lag, seen):
    assert first_seen(joined(DAILY, lag=lag), 5) == f"2024-03-{seen}"


def test_a_daily_series_stamped_at_its_open_is_late_too():
    opens = DAILY.set_axis((MARCH + pd.Timedelta("9h30min")).tz_localize("America/New_York"))
    pd.testing.assert_series_equal(joined(opens), joined(DAILY))


@pytest.mark.parametrize(
    ("settings", "seen"),
    [
        ({"lag": "1d"}, "06 14:30"),
        ({"lag": "10h 15min"}, "05 14:30"),
        ({"lag": "16h"}, "05 20:30"),
        ({"lag": "16h 15min"}, "06 14:30"),  # the last bar of the day closes at 16:00
        ({"lag": "17h", "timezone": "Europe/London"}, "05 16:30"),
    ],
)
def test_dates_against_hourly_bars_in_new_york(settings, seen):
    column = joined(DAILY, sessions("America/New_York"), **settings)
    assert first_seen(column, 5) == f"2024-03-{seen}:00"


def test_no_lag_on_a_date_is_called_out_for_intraday_bars():
    market = load(bars(sessions()), inputs={"x": {"files": DAILY, "lag": 0}})
    assert "x: With a lag of 0" in said(market)


def test_an_intraday_series_is_taken_for_bars():
    times = sessions("UTC", "09:00")
    series = pd.Series(np.arange(len(times), dtype=float), times.tz_convert("Asia/Tokyo"))
    np.testing.assert_array_equal(joined(series, times), series)
    np.testing.assert_array_equal(joined(series, times, {"stamped_at": "close"})[:3], [NAN, 0, 1])
    np.testing.assert_array_equal(joined(series.tz_convert("UTC"))[:3], [NAN, 6, 13])
    with pytest.raises(DataError, match="Set its timezone"):
        joined(series.tz_localize(None), times)
    with pytest.raises(DataError, match=r"Set data\.timezone"):
        joined(series, times.tz_localize(None))


def test_a_long_bar_sees_what_was_known_at_its_close():
    np.testing.assert_array_equal(joined(DAILY, data={"resample": "1w"}), [7, 14])
    np.testing.assert_array_equal(joined(DAILY, data={"resample": "1w"}, lag=0), [8, 15])
    np.testing.assert_array_equal(joined(DAILY, MARCH[::5]), [NAN, 8])
    always = pd.date_range("2024-03-04", periods=72, freq="h", tz="UTC")
    np.testing.assert_array_equal(joined(DAILY, always, {"resample": "1d"}), [NAN, 4, 5])
    np.testing.assert_array_equal(joined(DAILY, always, {"resample": "1d"}, lag=0), [4, 5, 6])
    late = joined(DAILY, sessions(first="09:00"), {"resample": "1d"}, lag="17h")
    np.testing.assert_array_equal(late, [NAN, 4, 5])


def test_revisions_count_from_their_release(save):
    path = save(
        "date,published,gdp\n2024-01-01,2024-03-04,1\n2024-01-01,2024-03-06,2\n"
        "2024-02-01,2024-03-11,3\n2024-01-01,2024-03-13,4\n"
    )
    column = joined(path, released="published")
    np.testing.assert_array_equal(column, [NAN, 1, 1, 2, 2, 2, 3, 3, 3, 3])
    with pytest.raises(DataError, match=r"two values for 2024-01-01.*released"):
        joined(path, lag="45d")


def test_a_value_holds_until_it_expires():
    np.testing.assert_array_equal(joined(DAILY[:2], expires="2d")[:6], [NAN, 4, 5, 5, 5, NAN])
    market = load(bars(pd.bdate_range("2024-03-04", periods=40)), inputs={"x": DAILY})
    assert only(market)["x"].iloc[-1] == 15
    assert "x: Its values stop by 2024-03-15" in said(market)


@pytest.mark.parametrize("times", [MARCH, sessions()])
def test_appending_changes_no_earlier_value(times):
    series = pd.Series(np.arange(len(times), dtype=float), times)
    whole = joined(series, times, lag="30min")
    for cut in range(3, len(times)):
        early = joined(series[:cut], times[:cut], lag="30min")
        pd.testing.assert_series_equal(early, whole[:cut])


def test_one_series_a_symbol_in_any_layout(save):
    wide = pd.DataFrame({"A": DAILY, "B": -DAILY, "Z": 0.0}).rename_axis("date")
    long = wide.stack().rename_axis(["date", "ticker"]).rename("eps")
    files = {
        symbol: save(wide[symbol].rename("eps").to_csv(), f"eps/{symbol}.csv") for symbol in wide
    }
    for source in (
        wide,
        long,
        save(wide.to_csv(), "wide.csv"),
        save(long.to_csv(), "long.csv"),
        files,
        files["A"].with_name("*.csv"),
    ):
        market = two({"eps": {"files": source, "lag": 0}})
        np.testing.assert_array_equal(market.panel["eps"], wide[["A", "B"]])
        assert "eps: Left out, as they are not in the data: Z." in said(market)
    market = two({"eps": {"files": {"B": DAILY}}})
    assert market.bars["A"]["eps"].isna().all()
    assert "No value for 1 of 2 symbols: A" in said(market)
    with pytest.raises(DataError, match="None of its symbols, such as a, is in the data"):
        two({"eps": long.rename(str.lower, level=1)})


def test_columns_are_named_after_the_input(save):
    quotes = pd.DataFrame({"OPEN": 1.0, "HIGH": 20.0, "LOW": 0.0, "CLOSE": DAILY, "Adj Close": 2.0})
    figures = pd.DataFrame({"EPS": DAILY, "Book Value": 2.0, "Debt": 3.0})
    market = two(
        {
            "VIX": save(quotes.assign(symbol="^VIX").to_csv(), "A.csv"),
            "top": {"files": quotes, "column": "high"},
            "all": figures,
            "some": {"files": figures, "column": ["Debt", "EPS"]},
        }
    )
    assert market.bars["B"].iloc[-1, 5:].to_dict() == {
        "VIX": 14,
        "top": 20,
        "all_eps": 14,
        "all_book_value": 2,
        "all_debt": 3,
        "some_debt": 3,
        "some_eps": 14,
    }


def test_table_options_are_the_inputs_own(save):
    path = save("Datum;Wert\n01.02.2024;-1,5\n01.03.2024;2,5\n")
    with pytest.raises(DataError, match="Set its date_order"):
        joined(path, lag="1w")
    assert joined(path, lag="1w", date_order="dmy").tolist() == [-1.5] * 4 + [2.5] * 6


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"Close": DAILY}, 'already have a column "close"'),
        ({"ticker": DAILY}, "means something else"),
        ({"x": {"files": MONTHS, "lag": "1m"}}, "is minutes"),
        ({"x": {"files": MONTHS, "lag": "450d"}}, "None of its values is known"),
        ({"x": {"files": DAILY.rename("rate"), "column": "rat"}}, 'Did you mean "rate"'),
        ({"x": {"files": {"C": DAILY}}}, 'no symbol "C"'),
    ],
)
def test_bad_inputs_are_refused(inputs, message):
    with pytest.raises(DataError, match=message):
        two(inputs)


@pytest.mark.parametrize("lag", ["-1d", 45, "1.5d", "1mo", pd.Timedelta(days=-1)])
def test_a_lag_is_a_length_of_time(lag):
    with pytest.raises(ValidationError, match="not a length of time"):
        joined(DAILY, lag=lag)


def test_a_saved_run_repeats_from_its_folder_alone(tmp_path):
    files = {symbol: random_walk(120, seed=seed) for seed, symbol in enumerate("ABCI")}
    days = files["A"].index
    noise = pd.Series(np.random.default_rng(9).normal(size=120), days)
    data = {
        "files": files | {"B": files["B"].assign(survey=1.0)},
        "inputs": {"eps": {"files": {"B": noise}}, "USDJPY=X": noise, "market": noise},
        "universe": pd.DataFrame({"symbol": ["A", "B"], "start": days[[0, 9]], "end": None}),
        "groups": pd.Series({"A": "NO", "B": "010"}),
    }
    config = {"data": data, "benchmark": "I", "walk_forward": {"train": 80}, "tearsheets": 0}
    first = foretest.run(config | {"forecasters": {"drift": "drift"}}, out=tmp_path / "a", jobs=1)
    assert first.market.groups == ("010", "NO")
    again = foretest.run(tmp_path / "a/config.yaml", save=False, jobs=1)
    assert again.config == first.config
    for market in (foretest.load_run(tmp_path / "a").market, again.market):
        assert (market.groups, market.inputs) == (("010", "NO"), ("eps", "USDJPY=X", "market"))
        assert market.panel.digest == first.market.panel.digest
        np.testing.assert_array_equal(market.panel.table(Fact.GROUP)[0], [1, 0, NAN])
        assert market.panel.members.sum().tolist() == [120, 111, 0]
