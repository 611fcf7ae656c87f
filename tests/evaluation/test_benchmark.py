"""A benchmark stands beside the backtests only on the bars that it covers."""

import numpy as np
import pytest
from small_studies import rows_of, run, study
from synthetic import random_walk

import foretest
from foretest.evaluation.backtests.table import RETURN_AND_RISK
from foretest.reports.tearsheet.page import tearsheet_input

BARS = random_walk(500)
PARTS = {
    "starts late": BARS.iloc[300:],
    "ends early": BARS.iloc[:490],
    "has a hole": BARS.drop(BARS.index[300:400]),
}


def run_against(index, bars=BARS, **more):
    return run({"A": bars, "INDEX": index}, benchmark="INDEX", **more)


@pytest.mark.parametrize("part", PARTS)
def test_a_part_of_the_test_is_not_passed_off_as_the_whole(part):
    result = run_against(PARTS[part])
    scores = result.scores.backtests.set_index("strategy")
    assert scores.loc["benchmark", RETURN_AND_RISK].isna().all()
    assert "has no price for" in scores.loc["benchmark", "reason"]
    assert scores.loc["buy_and_hold", "beta"] == pytest.approx(1, abs=0.01)
    assert tearsheet_input(result, "drift", "long_flat").benchmark == "buy_and_hold"


def test_its_line_starts_with_its_prices_and_level_with_buy_and_hold():
    lines = {each.name: each.y for each in run_against(BARS.iloc[300:]).figure("equity").data}
    assert np.isnan(lines["INDEX"][:95]).all()
    np.testing.assert_allclose(lines["INDEX"][100:], lines["buy_and_hold"][100:], rtol=0.02)


def test_weekends_and_holidays_of_its_own_leave_it_whole():
    always_open = random_walk(700, freq="D")
    index = always_open[always_open.index.day_of_week < 5].drop(always_open.index[301:306])
    assert index.index[-1] < always_open.index[-1]
    result = run_against(index, always_open)
    close = index["close"].reindex(always_open.index).ffill()[result.equity["time"].min() :]
    found = rows_of(result.scores.backtests, strategy="benchmark")["total_return"].item()
    assert found == pytest.approx(close.iloc[-1] / close.iloc[0] - 1)


@pytest.mark.parametrize(("train", "is_whole"), [(250, False), (350, True)])
def test_a_comparison_judges_it_on_the_common_bars(train, is_whole):
    runs = [run_against(BARS.iloc[300:], walk_forward={"train": each}) for each in (200, train)]
    both = foretest.compare(runs, save=False)
    row = rows_of(both.scores.backtests, strategy="benchmark").iloc[0]
    assert np.isfinite(row["total_return"]) == is_whole
    notes = [note.text for note in both.notes if note.subject == "INDEX"]
    assert notes == ([] if is_whole else [row["reason"]])


def in_yen(**data):
    files = {"A": BARS, "INDEX": random_walk(500, seed=1)}
    instruments = {"INDEX": {"currency": "JPY"}}
    return study(data={"files": files, **data}, benchmark="INDEX", instruments=instruments)


def gain_of_benchmark(result):
    return rows_of(result.scores.backtests, strategy="benchmark")["total_return"].item()


def test_a_foreign_one_is_converted_where_there_is_a_rate(tmp_path):
    rate = random_walk(500, seed=2)[["close"]]
    result = foretest.run(in_yen(inputs={"USDJPY": rate}), out=tmp_path / "run", jobs=1)
    dollars = (random_walk(500, seed=1)["close"] / rate["close"].shift())[
        result.equity["time"].min() :
    ]
    expected = pytest.approx(dollars.iloc[-1] / dollars.iloc[0] - 1)
    assert gain_of_benchmark(result) == expected
    assert foretest.load_run(tmp_path / "run").market.benchmark_currencies == ("JPY", "USD")
    again = foretest.run(tmp_path / "run/config.yaml", save=False, jobs=1)
    assert gain_of_benchmark(again) == expected


def test_without_a_rate_it_stays_in_its_own_currency():
    result = foretest.run(in_yen(), save=False, jobs=1)
    yen = random_walk(500, seed=1)["close"][result.equity["time"].min() :]
    assert gain_of_benchmark(result) == pytest.approx(yen.iloc[-1] / yen.iloc[0] - 1)
    [note] = [each.text for each in result.notes if each.subject == "INDEX"]
    assert "not converted" in note and "USDJPY" in note
