import numpy as np
import pandas as pd
import pytest
from fitted import holdout
from pydantic import ValidationError
from synthetic import random_walk

import foretest
from foretest.core.errors import ConfigError, DataError
from foretest.forecasters.precomputed import Precomputed, read_forecasts

BARS = random_walk(6, start="2020-01-02")
HEADER = "symbol,time,predicted\n"


@pytest.fixture
def reading(tmp_path):
    def model(text, **settings):
        (tmp_path / "mine.csv").write_bytes(text.encode())
        return Precomputed(file=tmp_path / "mine.csv", **settings)

    return model


def forecast_of(model, bars=BARS):
    """From the fourth and fifth bars: by default, 7 and 8 January."""
    return holdout(model, bars, 3, symbol="0700")[1]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "0700,2020-01-08,102.5\nNA,2020-01-07,99\n0700,2020-01-07,101\n",
        "\ufeff Date ,Note,Predicted,Ticker\r\n2020-01-07,a,101,0700\r\n\r\n2020-01-08,,102.5,0700",
        "symbol;time;predicted;p_up\n0700;7 Jan 2020;101;\n0700;8 Jan 2020;102,5;\n",
        HEADER + "0700,2020-01-07 00:00:00+08:00,101\n0700,2020-01-08T00:00-05:00,102.5\n",
        "My model\n\ntime,predicted\n2020-01-06,\n2020-01-07,$101\n2020-01-08,$102.50\nMean,101.75",
        ",predicted\n2020-01-07,101\n2020-01-07,101\n2020-01-08,102.5\n",
        "target_date,date,predicted\n2020-01-08,2020-01-07,101\n2020-01-09,2020-01-08,102.5\n",
    ],
)
def test_rows_are_matched_by_symbol_and_time(reading, text):
    forecast = forecast_of(reading(text))
    assert forecast.prices.tolist() == [[101], [102.5]] and forecast.p_up is None


def test_an_empty_cell_is_no_view(reading):
    forecast = forecast_of(reading(HEADER + "0700,2020-01-07,\n0700,2020-01-08,102.5\n"))
    np.testing.assert_array_equal(forecast.prices, [[np.nan], [102.5]])


def test_steps_and_probabilities(reading):
    rows = [f"0700,2020-01-0{day},{step},0.{day}{step}\n" for step in (3, 2, 1) for day in (7, 8)]
    forecast = forecast_of(reading("symbol,time,step,P Up\n" + "".join(rows), horizon=2))
    assert forecast.p_up.tolist() == [[0.71, 0.72], [0.81, 0.82]] and forecast.prices is None


def test_zoned_intraday_times_from_parquet_are_matched_in_utc(tmp_path):
    bars = random_walk(6, freq="h")
    times = bars.index.tz_localize("UTC").tz_convert("Asia/Tokyo")
    table = pd.DataFrame({"symbol": "0700", "predicted": np.arange(101.0, 107)}, index=times)
    table.to_parquet(tmp_path / "mine.parquet")
    prices = forecast_of(Precomputed(file=tmp_path / "mine.parquet"), bars).prices
    assert prices.tolist() == [[104], [105]]


def test_the_zone_places_rows_that_lack_an_offset(reading):
    text = "time,p_up\n2020-01-02 03:00+00:00,0.25\n2020-01-02 13:00,0.75\n"
    [rows] = read_forecasts(reading(text, timezone="Asia/Tokyo")).series.values()
    assert list(rows.index.hour) == [3, 4]
    with pytest.raises(ValueError, match=r"line 3 has no zone offset.*Set timezone"):
        reading(text)


def test_times_of_day_need_their_zone_if_the_data_has_one(reading):
    rows = "".join(f"2000-01-03,{hour:02}:00,{hour}%\n" for hour in range(24))
    model = reading("date,time,p_up\n" + rows, timezone="Asia/Tokyo")
    assert forecast_of(model, random_walk(6, freq="h")).p_up.tolist() == [[0.12], [0.13]]
    study = {
        "data": {"files": random_walk(24, freq="h"), "timezone": "Asia/Tokyo"},
        "forecasters": {"mine": {"model": "precomputed", "file": model.file}},
    }
    with pytest.raises(ConfigError, match="Set timezone to Asia/Tokyo or to UTC"):
        foretest.run(study, save=False)


def test_ambiguous_dates_are_settled_by_a_setting(reading):
    text = "time,p_up\n07/01/2020,0.25\n08/01/2020,0.5\n"
    with pytest.raises(ValidationError, match="Set date_order"):
        reading(text)
    assert forecast_of(reading(text, date_order="dmy")).p_up.tolist() == [[0.25], [0.5]]


def test_each_sheet_of_a_workbook_is_a_symbol(tmp_path):
    with pd.ExcelWriter(tmp_path / "mine.xlsx") as book:
        for symbol, p_up in {"A": 0.25, "0700": 0.75}.items():
            pd.DataFrame({"p_up": p_up}, BARS.index).to_excel(book, sheet_name=symbol)
    assert forecast_of(Precomputed(file=tmp_path / "mine.xlsx")).p_up.tolist() == [[0.75], [0.75]]


def test_a_file_without_symbols_serves_only_one(reading):
    model = reading("time,p_up\n2020-01-07,0.5\n")
    model.check_symbols(["A"])
    with pytest.raises(ConfigError, match="names no symbol, but the study has 2"):
        model.check_symbols(["A", "B"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("time,predicted,close\n2020-01-07,,1\n", "no value under predicted, p_up, score or vol"),
        ("time,yhat\n2020-01-07,1\n", "no column predicted, .* or volatility, only time, yhat"),
        ("ds,predicted\n2020-01-07,1\n", "no column time, .*the bar a forecast was made at"),
        ("date,timestamp,p_up\n2020-01-07,2020-01-08,1\n", "both date and timestamp could be"),
        ("symbol,time,predicted,Predicted\nA,2020-01-07,1,2\n", 'two columns "predicted"'),
        (HEADER + "A,2020-01-06,1\nA,,1\nA,2020-01-08,1\n", 'line 3: "" in time is not a date'),
        (HEADER + 'A,2020-01-07,"1,234"\n', "Set decimal to point or comma"),
        (HEADER + "A,2020-01-07,1\n\nA,2020-01-08,-0.01\n", r"line 4: .* not returns"),
        (HEADER + "A,2020-01-07,1.5%\n", "not returns"),
        (HEADER + "A,2020-01-07,1\nA,2020-01-07,2\n", "line 3 gives a second forecast"),
        ("symbol,time,p_up\nA,2020-01-07,55\n", "from 0 to 1"),
        ("symbol,time,step,p_up\nA,2020-01-07,0,1\n", "Count them from 1"),
        ("forecaster,symbol,time,p_up\na,A,2020-01-07,1\nb,A,2020-01-07,1\n", "one of: a, b"),
    ],
)
def test_a_bad_file_is_refused_with_the_settings(reading, text, message):
    with pytest.raises(ValidationError, match=message):
        reading(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "0700,2020-01-07,1\n", "no forecast of 0700 made at 2020-01-08 for step 1"),
        (
            HEADER + "0700,2020-01-07,1\n0700,2020-01-09,1\n",
            "no forecast of 0700 made at 2020-01-08",
        ),
        (HEADER + "0700,2020-01-07,0.5\n0700,2020-01-08,0.6\n", "not scaled values or returns"),
        (HEADER + "700,2020-01-07,1\n", 'no rows for the symbol "0700", only for 700'),
        ("symbol,time,p_up,close\n0700,2020-01-07,1,5\n0700,2020-01-08,1,5\n", "a close of 5"),
    ],
)
def test_a_file_that_does_not_fit_the_bars_is_refused(reading, text, message):
    with pytest.raises(DataError, match=message):
        forecast_of(reading(text))


def test_an_edit_changes_the_forecasts_and_the_cache_key(reading):
    rows = HEADER + "0700,2020-01-07,100\n0700,2020-01-08,{}\n"
    model = reading(rows.format(99))
    key, before = model.outside_inputs(), forecast_of(model).prices[1, 0]
    reading(rows.format(101))
    assert (before, forecast_of(model).prices[1, 0]) == (99, 101)
    assert model.outside_inputs() != key


def test_a_runs_own_forecasts_are_read_back_with_a_caveat(tmp_path):
    study = {
        "data": {"files": {"A": random_walk(90), "B": random_walk(90, seed=1)}},
        "horizon": 2,
        "walk_forward": {"train": 50, "test": 25},
        "tearsheets": 0,
    }
    first = foretest.run(
        {**study, "forecasters": {"m": {"model": "drift"}}}, out=tmp_path / "1", jobs=1
    )
    entry = {"model": "precomputed", "file": first.path / "forecasts.parquet", "forecaster": "m"}
    second = foretest.run({**study, "forecasters": {"m": entry}}, out=tmp_path / "2", jobs=1)
    pd.testing.assert_frame_equal(second.forecasts, first.forecasts)
    assert any("cannot vouch" in note.text for note in second.notes)
