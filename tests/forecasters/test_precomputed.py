import numpy as np
import pandas as pd
import pytest
from fitted import holdout
from pydantic import ValidationError
from synthetic import random_walk

import foretest
from foretest.core.errors import DataError
from foretest.forecasters.precomputed import Precomputed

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
        HEADER + "0700,2020-01-08,12.5\nNA,2020-01-07,99\n0700,2020-01-07,11\n",
        "\ufeff Time ,Note,Predicted,Symbol\r\n2020-01-07,a,11,0700\r\n\r\n20200108,,12.5,0700\r\n",
        "symbol;time;predicted;p_up\n0700;2020-01-07;11;\n0700;2020-01-08;12.5;\n",
        HEADER + "0700,2020-01-07 00:00:00+08:00,11\n0700,2020-01-08T00:00-05:00,12.5\n",
    ],
)
def test_rows_are_matched_by_symbol_and_time(reading, text):
    forecast = forecast_of(reading(text))
    assert forecast.prices.tolist() == [[11], [12.5]] and forecast.p_up is None


def test_steps_and_probabilities(reading):
    rows = [f"0700,2020-01-0{day},{step},0.{day}{step}\n" for step in (3, 2, 1) for day in (7, 8)]
    forecast = forecast_of(reading("symbol,time,step,P Up\n" + "".join(rows), horizon=2))
    assert forecast.p_up.tolist() == [[0.71, 0.72], [0.81, 0.82]] and forecast.prices is None


def test_zoned_intraday_times_from_parquet_are_matched_in_utc(tmp_path):
    bars = random_walk(6, freq="h")
    times = bars.index.tz_localize("UTC").tz_convert("Asia/Tokyo")
    table = pd.DataFrame({"symbol": "0700", "predicted": np.arange(1.0, 7)}, index=times)
    table.to_parquet(tmp_path / "mine.parquet")
    assert forecast_of(Precomputed(file=tmp_path / "mine.parquet"), bars).prices.tolist() == [
        [4],
        [5],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not Parquet or UTF-8 CSV"),
        (HEADER, "no value under predicted or p_up"),
        ("symbol,date,predicted\nA,2020-01-07,1\n", 'no column "time"'),
        ("symbol,time,predicted,Predicted\nA,2020-01-07,1,2\n", 'two columns "predicted"'),
        (HEADER + "A,07/01/2020,1\n", 'mine.csv:2: time "07/01/2020" is not a time'),
        (HEADER + "A,,1\n", 'mine.csv:2: time "" is not a time'),
        (HEADER + 'A,2020-01-07,"1,234"\n', 'predicted "1,234" is not a number'),
        (HEADER + "A,2020-01-07,1\n\nA,2020-01-08,-0.01\n", r"mine.csv:4: .* not returns"),
        (HEADER + "A,2020-01-07,1\nA,2020-01-07,2\n", r"mine.csv:3: .* comes twice"),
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
        (HEADER + "700,2020-01-07,1\n", 'no rows for the symbol "0700", only for 700'),
        ("symbol,time,p_up,close\n0700,2020-01-07,1,5\n0700,2020-01-08,1,5\n", "a close of 5"),
    ],
)
def test_a_file_that_does_not_fit_the_bars_is_refused(reading, text, message):
    with pytest.raises(DataError, match=message):
        forecast_of(reading(text))


def test_an_edit_changes_the_forecasts_and_the_cache_key(reading):
    rows = HEADER + "0700,2020-01-07,1\n0700,2020-01-08,{}\n"
    model = reading(rows.format(2))
    key, before = model.outside_inputs(), forecast_of(model).prices[1, 0]
    reading(rows.format(3))
    assert (before, forecast_of(model).prices[1, 0]) == (2, 3)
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
