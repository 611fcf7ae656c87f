from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from small_studies import rows_of, run
from synthetic import random_walk

import foretest
from foretest.core.errors import DataError

# Ten weekdays: Monday 3 to Friday 14 January 2000.
TEN = random_walk(10)


def days(result, symbol="A"):
    """Each fold as days of the month: first and last training bar, first and last origin."""
    folds = rows_of(result.folds, symbol=symbol)
    columns = ["train_start", "train_end", "test_start", "test_end"]
    return [tuple(time.day for time in row) for row in folds[columns].itertuples(index=False)]


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ({"train": 3, "test": 3}, [(3, 5, 6, 10), (3, 10, 11, 13), (3, 13, 14, 14)]),
        ({"train": 4, "test": 3, "window": "rolling"}, [(3, 6, 7, 11), (6, 11, 12, 14)]),
        ({"train": "2000-01-08", "test": 9}, [(3, 7, 10, 14)]),
        ({"train": "2000-01-07", "test": 9}, [(3, 7, 10, 14)]),
        ({"holdout": 3}, [(3, 10, 11, 14)]),
        ({"holdout": 0.3}, [(3, 10, 11, 14)]),
        ({"holdout": "2000-01-12"}, [(3, 10, 11, 14)]),
    ],
)
def test_folds_fall_on_these_dates(scheme, expected):
    assert days(run(TEN, walk_forward=scheme)) == expected


def test_holdout_counts_scored_forecasts_and_is_saved_as_a_date():
    result = run(TEN, walk_forward={"holdout": 0.3})
    assert set(result.scores.forecasts["n"]) == {3}
    assert result.config["walk_forward"]["holdout"] == "2000-01-12"


class Spy(foretest.Forecaster):
    calls: ClassVar[list] = []

    def fit(self, past):
        self.past = past

    def predict(self, bars, origins):
        self.calls.append((self.past, bars, origins))
        return np.repeat(bars["close"].to_numpy()[origins, None], self.horizon, axis=1)


def test_a_fit_sees_only_bars_before_its_first_origin_and_shares_no_memory_with_later_ones():
    Spy.calls.clear()
    run(None, {"spy": Spy}, walk_forward={"train": 150, "test": 100, "window": "rolling"})
    assert len({past.index[0] for past, _, _ in Spy.calls}) == 4
    for past, bars, origins in Spy.calls:
        assert len(past) == 150
        assert past.index[-1] < bars.index[origins[0]]
        assert origins[-1] == len(bars) - 1
        assert not np.shares_memory(past["close"].to_numpy(), bars["close"].to_numpy())


def test_each_step_is_scored_against_its_own_target_bar():
    forecasts = rows_of(
        run(TEN, horizon=2, walk_forward={"train": 6}).forecasts, forecaster="drift"
    )
    close = TEN["close"].to_numpy()
    np.testing.assert_array_equal(rows_of(forecasts, step=1)["actual"], [*close[7:], np.nan])
    np.testing.assert_array_equal(
        rows_of(forecasts, step=2)["actual"], [*close[8:], np.nan, np.nan]
    )
    growth = (close[5] / close[0]) ** (2 / 5)
    np.testing.assert_allclose(rows_of(forecasts, step=2)["predicted"], close[6:] * growth)


def test_the_base_rate_is_the_training_windows_share_of_up_moves():
    bars = random_walk(500)
    result = run(bars, horizon=3, walk_forward={"train": 200, "test": 100, "window": "rolling"})
    window = bars["close"].iloc[100:300]
    rates = rows_of(result.forecasts, forecaster="naive", fold=1, step=3)["base_rate"]
    assert set(rates) == {(window.diff(3).dropna() > 0).mean()}


def test_a_symbol_joins_at_the_first_fold_where_it_has_enough_bars_of_its_own():
    late, tiny = random_walk(10, seed=1).iloc[2:], random_walk(10, seed=2).iloc[8:]
    result = run({"A": TEN, "LATE": late, "TINY": tiny}, walk_forward={"train": 3, "test": 3})
    assert days(result, "LATE") == [(5, 10, 11, 13), (5, 13, 14, 14)]
    assert "TINY" not in {*result.forecasts["symbol"], *result.fills["symbol"]}
    assert {"LATE", "TINY"} <= {note.subject for note in result.notes}


def test_appending_bars_changes_no_earlier_forecast_or_fill():
    bars = random_walk(500)
    short, full = run(bars.iloc[:350], horizon=2), run(bars, horizon=2)
    for name in ("forecasts", "fills", "equity"):
        earlier, later = (
            getattr(each, name).drop(columns="actual", errors="ignore") for each in (short, full)
        )
        later = later[later["time"] <= bars.index[349]].reset_index(drop=True)
        pd.testing.assert_frame_equal(earlier, later, check_exact=True)


@pytest.mark.parametrize(
    ("scheme", "message"),
    [
        ({"train": 1000}, "A has 10 bars, but walk_forward.train needs 1000"),
        ({"train": 9}, "no forecast to score"),
        ({"train": "1999-01-01"}, "bars run from 2000-01-03 to 2000-01-14"),
        ({"holdout": 9}, "takes 9 of the 10 bars"),
        ({"holdout": "2001-01-01"}, "bars run from"),
    ],
)
def test_too_few_bars_are_explained(scheme, message):
    with pytest.raises(DataError, match=message):
        run(TEN, walk_forward=scheme)


@pytest.mark.parametrize(("declared", "lag"), [([], 1), (["B"], 0)])
def test_another_symbols_daily_close_comes_a_bar_late_unless_declared(declared, lag):
    Spy.calls.clear()
    other = random_walk(10, seed=1)
    spy = Spy(other_symbols=["B"], closes_no_later=declared)
    run({"A": TEN, "B": other}, {"spy": spy}, benchmark="B", walk_forward={"train": 8})
    _, bars, _ = Spy.calls[0]
    np.testing.assert_array_equal(bars["B"], other["close"].shift(lag))
