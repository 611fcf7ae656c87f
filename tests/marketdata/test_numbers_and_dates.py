# ruff: noqa: RUF001

import numpy as np
import pandas as pd
import pytest
from exports import DAYS, MINUTES, PLAIN, assert_bars, load, only, said, written
from hypothesis import given, settings
from hypothesis import strategies as st

from foretest.core.errors import DataError


def volumes(*texts, **options):
    frame = DAYS[: len(texts)].assign(volume=texts)
    return only(load(frame, **options))["volume"].tolist()


def times(*texts, **options):
    frame = pd.DataFrame({"date": texts, "close": 1.5})
    return [str(time).removesuffix(" 00:00:00") for time in only(load(frame, **options)).index]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\u202f234,5", 1234.5),
        ("1’234.5", 1234.5),
        ("20,53,847", 2_053_847),
        ("1.764.851", 1_764_851),
        ("0,123", 0.123),
        ("US$ 12.5", 12.5),
        ("12,5 EUR", 12.5),
        ("12.5 MXN", 12.5),
        ("26.82K", 26_820),
        ("1,5 Mio.", 1_500_000),
        ("$2.1B", 2.1e9),
        ("3.5万", 35_000),
        ("1,5E+03", 1500),
        ("１２.５", 12.5),
    ],
)
def test_spellings_of_a_number(text, value):
    assert volumes(text) == [value]


def test_spellings_of_a_negative_number():
    frame = DAYS[:4].assign(change=["(1.5)", "−1.5", "-$1.5", "$-1.5"])
    assert only(load(frame))["change"].tolist() == [-1.5] * 4


def test_spellings_of_nothing():
    assert np.isnan(volumes("1.5", "-", "N/A", "#N/A N/A", "null", " ")[1:]).all()


def test_the_whole_column_decides_the_decimal_mark():
    assert volumes("1.234", "1.234", "1.234.567") == [1234, 1234, 1_234_567]
    assert volumes("1,234", "1,234", "1,5") == [1.234, 1.234, 1.5]


def test_other_columns_decide_an_open_decimal_mark(read):
    german = "Datum;Kurs;Volumen\n2024-03-07;12,5;950\n2024-03-08;12,6;1.200\n"
    assert only(read(german))["volume"].tolist() == [950, 1200]
    english = 'Date,Close,Volume\n2024-03-07,12.5,950\n2024-03-08,12.6,"1,200"\n'
    assert only(read(english))["volume"].tolist() == [950, 1200]


@pytest.mark.parametrize(("price", "grouped_under"), [("9,893", "point"), ("9.893", "comma")])
def test_a_decimal_mark_that_nothing_decides_is_refused(read, price, grouped_under):
    content = f"Date;Close\n2024-03-07;{price}\n"
    with pytest.raises(DataError, match=r"line 2.*Set data\.decimal"):
        read(content)
    assert only(read(content, decimal=grouped_under))["close"].tolist() == [9893]


@pytest.mark.parametrize("text", ["about 1228", '"1228,25"', "12.28.25", "--1228"])
def test_a_bad_price_is_refused_with_its_line(read, text):
    with pytest.raises(DataError, match=r"line 3: .* in Close is not a number"):
        read(PLAIN.replace("1228.25", text))


FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y%m%d"),
    *("%d%m%Y", "%d-%b-%y", "%B %d, %Y", "%a %d %b %Y", "%m/%d/%Y %I:%M:%S %p"),
]


@pytest.mark.parametrize("spelling", FORMATS)
@settings(max_examples=15)
@given(first=st.dates(pd.Timestamp("1971-01-01").date(), pd.Timestamp("2024-01-01").date()))
def test_any_run_of_dates_is_read_back(spelling, first):
    days = pd.bdate_range(first, periods=45)
    assert times(*days.strftime(spelling)) == days.strftime("%Y-%m-%d").tolist()


@pytest.mark.parametrize(
    ("texts", "first"),
    [
        (["45358", "45359"], "2024-03-07"),
        (["45358.395833333", "45358.396527778"], "2024-03-07 09:30:00"),
        (["-86400000", "1709769600000", "1709856000000"], "1969-12-31"),
        (["1709769600000", "1709856000000000"], "2024-03-07"),
        (["202401", "202402"], "2024-01-01"),
        (["2024-01", "2024-02"], "2024-01-01"),
        (["Jan 2024", "Feb 2024"], "2024-01-01"),
        (["7 de marzo de 2024", "8 de marzo de 2024"], "2024-03-07"),
        (["March 1st, 2024", "March 2nd, 2024"], "2024-03-01"),
        (["2024년 03월 07일", "2024년 03월 08일"], "2024-03-07"),
        (["2024-03-07 12-AM", "2024-03-07 01-AM"], "2024-03-07"),
        (["1/13/62", "1/14/62"], "1962-01-13"),
    ],
)
def test_rarer_spellings_of_a_date(texts, first):
    assert times(*texts, accept_jumps=True)[0] == first


def test_day_and_month_that_nothing_tells_apart_are_refused():
    with pytest.raises(DataError, match=r'row 1: "01/02/2024".*Set data\.date_order'):
        times("01/02/2024", "01/03/2024")
    assert times("01/02/2024", "01/03/2024", date_order="dmy") == ["2024-02-01", "2024-03-01"]
    assert times("01/02/2024", "01/03/2024", date_order="mdy") == ["2024-01-02", "2024-01-03"]


def test_one_late_date_decides_the_order():
    assert times("01/02/2024", "01/03/2024", "13/03/2024")[0] == "2024-02-01"


def test_dates_half_swapped_by_a_spreadsheet_are_refused():
    with pytest.raises(DataError, match="day and month swapped"):
        times("03/11/2024", "03/12/2024", "13/03/2024", "14/03/2024")


@pytest.mark.parametrize("row", [0, 2, 5])
@pytest.mark.parametrize("text", ["2024-02-30", "2024-3", "20x4-03-11"])
def test_a_bad_date_is_refused_with_its_line(read, row, text):
    content = PLAIN.replace(f"{DAYS.index[row]:%Y-%m-%d}", text)
    with pytest.raises(DataError, match=f'line {row + 2}: "{text}" in .* is not a date'):
        read(content)


def test_one_bad_number_does_not_turn_dates_into_epoch_times():
    with pytest.raises(DataError, match='row 2: "202403088"'):
        times("20240307", "202403088", "20240311")


def test_row_numbers_are_not_dates():
    with pytest.raises(DataError, match="which column holds the dates"):
        load(DAYS.reset_index(drop=True).assign(time=range(6)))


@pytest.mark.parametrize(
    ("zone", "stamp", "shown_in"),
    [
        ("Asia/Tokyo", "0h", "Asia/Tokyo"),
        ("Asia/Tokyo", "0h", "UTC"),
        ("Europe/Berlin", "0h", "UTC"),
        ("America/New_York", "0h", "UTC"),
        ("America/New_York", "16h", "UTC"),
        ("America/New_York", "9.5h", "Australia/Sydney"),
        ("America/New_York", "-7h", "UTC"),  # currencies open the evening before
        ("UTC", "0h", "America/Los_Angeles"),
    ],
)
def test_daily_bars_keep_the_exchanges_date(read, zone, stamp, shown_in):
    stamped = DAYS.set_axis(DAYS.index + pd.Timedelta(stamp)).tz_localize(zone).tz_convert(shown_in)
    assert_bars(only(read(stamped.to_csv())))


def test_the_zone_dates_a_market_without_weekends():
    daily = DAYS.set_axis(pd.date_range("2024-03-07", periods=6, name="time"))
    in_utc = daily.tz_localize("Asia/Hong_Kong").tz_convert("UTC")
    assert "set data.timezone" in said(load(in_utc))
    assert_bars(only(load(in_utc, timezone="Asia/Hong_Kong")), daily)


@pytest.mark.parametrize("step", [1, -1])
def test_intraday_bars_are_in_utc_even_as_the_clocks_go_back(read, step):
    utc = DAYS.set_axis(pd.date_range("2024-11-03 04:30", periods=6, freq="30min", name="time"))
    local = utc.tz_localize("UTC").tz_convert("America/New_York")[::step]
    assert_bars(only(read(local.to_csv())), utc)
    assert_bars(only(read(local.tz_localize(None).to_csv(), timezone="America/New_York")), utc)


def test_a_header_that_says_utc_outranks_the_exchanges_zone(read):
    content = MINUTES.rename_axis("Gmt time").to_csv()
    assert_bars(only(read(content, timezone="Asia/Tokyo")), MINUTES)


@pytest.mark.parametrize("clock", ["{t:%H%M}", "{t:%H%M%S}", "{t:%H:%M}"])
def test_a_time_of_day_in_its_own_column(read, clock):
    early = MINUTES.set_axis(MINUTES.index - pd.Timedelta(hours=14))
    content = written(
        "Date,Time,Open,High,Low,Close,Volume",
        "{t:%Y%m%d}," + clock + ",{o},{h},{l},{c},{v}",
        bars=early,
    )
    assert_bars(only(read(content)), early)


def test_symbols_on_unlike_clocks_are_refused():
    files = {"A": MINUTES.tz_localize("UTC"), "B": MINUTES}
    with pytest.raises(DataError, match=r"Set data\.timezone to the zone of B"):
        load(files)
    assert_bars(load(files, timezone="UTC").bars["B"], MINUTES)
