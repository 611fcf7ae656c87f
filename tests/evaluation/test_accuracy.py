from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from records import forecast_rows, make_record
from scipy import stats
from sklearn import metrics
from synthetic import bars_from_returns, random_walk

from foretest.evaluation.score import describe, score

FIRST = 50


@pytest.fixture(scope="module")
def record():
    """Two symbols of different lengths and calendars, three steps, prices and probabilities."""
    rng = np.random.default_rng(0)
    bars = {"A": random_walk(700, seed=1), "B": random_walk(400, seed=2, freq="D") * 1e4}
    rows = [
        forecast_rows(symbol, frame, label, FIRST, step=step, base_rate=0.55, **{kind: values})
        for label, kind in [("prices", "moves"), ("odds", "p_up")]
        for symbol, frame in bars.items()
        for step in (1, 2, 3)
        for noise in [rng.normal(0, 0.005, len(frame)).round(3)]  # with ties, and flat forecasts
        for values in [noise if kind == "moves" else 0.5 + 10 * noise]
    ]
    record = make_record(bars, FIRST, rows)
    table = record.forecasts
    band = table["predicted"].where(table["fold"] > 0)
    return replace(record, forecasts=table.assign(lower=band * 0.99, upper=band * 1.02))


@pytest.fixture(scope="module")
def scores(record):
    return score(record, seed=0)


def slow_scores(rows):
    actual, close, predicted = rows["actual"], rows["close"], rows["predicted"]
    move, forecast = np.log(actual / close), np.log(predicted / close)
    lean = forecast.fillna(rows["p_up"] - 0.5).round(9)
    called = lean != 0
    expected = {
        "n": len(rows),
        "calls": called.sum(),
        "hit_ratio": (np.sign(lean) == np.sign(move))[called].mean(),
        "move_bps": 1e4 * (np.sign(lean) * move)[called].mean(),
        "rank_correlation": stats.spearmanr(lean, move).statistic if called.any() else np.nan,
        "naive_rmse": metrics.root_mean_squared_error(actual, close),
    }
    if predicted.isna().all():
        brier = metrics.brier_score_loss(move > 0, rows["p_up"])
        base = metrics.brier_score_loss(move > 0, rows["base_rate"])
        errors = ["mae", "mse", "rmse", "mape", "r2", "rmse_vs_naive", "coverage"]
        return (
            expected
            | dict.fromkeys(errors, np.nan)
            | {"brier": brier, "brier_vs_base": brier / base}
        )
    rmse = metrics.root_mean_squared_error(actual, predicted)
    return expected | {
        "mae": metrics.mean_absolute_error(actual, predicted),
        "mse": rmse**2,
        "rmse": rmse,
        "mape": metrics.mean_absolute_percentage_error(actual, predicted),
        "r2": metrics.r2_score(actual, predicted),
        "rmse_vs_naive": metrics.root_mean_squared_error(move, forecast) / (move**2).mean() ** 0.5,
        "rmse_over_range": rmse / np.ptp(actual),
        "coverage": actual.between(rows["lower"], rows["upper"])[rows["lower"].notna()].mean(),
        "brier": np.nan,
    }


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("forecasts", ["symbol", "forecaster", "step"]),
        ("folds", ["symbol", "forecaster", "step", "fold"]),
        ("all_steps", ["symbol", "forecaster"]),
        ("forecasters", ["forecaster"]),
    ],
)
def test_every_level_agrees_with_scikit_learn_and_scipy(record, scores, name, keys):
    groups = record.forecasts.dropna(subset="actual").groupby(keys)
    expected = pd.DataFrame([slow_scores(rows) for _, rows in groups], groups.size().index)
    table = getattr(scores, name).set_index(keys).sort_index()
    shared = table.columns.intersection(expected.columns)
    assert len(shared) >= 9
    pd.testing.assert_frame_equal(table[shared], expected[shared], check_dtype=False, rtol=1e-7)


def test_describe_gives_the_same_figures_without_the_tests(record, scores):
    forecasters, backtests = describe(record)
    pd.testing.assert_frame_equal(forecasters, scores.forecasters[forecasters.columns])
    pd.testing.assert_frame_equal(backtests, scores.backtests[backtests.columns])


def scores_for(bars, moves):
    rows = forecast_rows("A", bars, "mine", 1, moves=np.array(moves) / 100)
    return score(make_record({"A": bars}, 1, [rows]), 0).forecasts.set_index("forecaster")


def test_flat_bars_and_flat_forecasts_are_neither_hits_nor_misses():
    # origin bar:                      0  1  2  3  4   5   6  7
    bars = bars_from_returns(np.array([0, 1, 1, 0, 1, -1, -1, 1]) / 100)
    table = scores_for(bars, moves=[0, 1, 1, 1, 0, -1, -1, 1])
    # Called: 1 (hit), 3 (hit), 5 (hit) and 6 (miss). Bar 2 meets a flat bar; bar 4 is no call.
    assert table.loc["mine", ["n", "calls", "hit_ratio"]].tolist() == [6, 4, 3 / 4]
    assert table.loc["mine", "hit_majority"] == 3 / 4
    assert table.loc["mine", "hit_repeat"] == pytest.approx(2 / 3)  # bar 3 has no move to repeat
    assert table.loc["naive", "calls"] == 0
    assert np.isnan(table.loc["naive", "hit_ratio"])


@pytest.mark.parametrize("share", [0.0, 0.75, 1.0])
def test_the_gap_is_the_part_of_the_called_move_before_the_next_open(share):
    returns = np.tile([0.01, -0.03], 20)
    bars = bars_from_returns(returns)
    bars["open"] *= np.exp(share * returns)
    mine = scores_for(bars, moves=np.roll(returns, -1)).loc["mine"]
    assert mine[["move_bps", "gap_bps", "gap_share"]].tolist() == pytest.approx(
        [200, 200 * share, share]
    )


def test_a_losing_forecast_has_no_gap_share():
    returns = np.tile([0.01, -0.03], 20)
    mine = scores_for(bars_from_returns(returns, gap=0.01), moves=returns).loc["mine"]
    assert mine["move_bps"] == pytest.approx(-200)
    assert np.isnan(mine["gap_share"])


def test_r2_survives_prices_that_barely_move():
    bars = bars_from_returns(np.random.default_rng(0).normal(0, 1e-9, 200)) * 1e7
    close = bars["close"].to_numpy()
    naive = scores_for(bars, moves=np.zeros(200)).loc["naive"]
    assert naive["r2"] == pytest.approx(metrics.r2_score(close[2:], close[1:-1]))
