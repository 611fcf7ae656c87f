"""A run in Python: its leaderboard, notebook display, figures and CSV files."""

import csv
from html import escape

import numpy as np
import pandas as pd
import pytest
from small_studies import rows_of, run
from synthetic import random_walk

import foretest
from foretest.reports.page.panels import RANKINGS

OF_OTHER_STUDIES = {"margin_use", "group_exposure", "expected_band"}


def test_the_leaderboard_puts_forecast_and_trading_scores_in_one_row(result):
    board = result.leaderboard
    assert board["sharpe"].dropna().is_monotonic_decreasing
    assert len(board) == len(result.scores.backtests)
    (knn,) = rows_of(board, forecaster="knn").itertuples()
    final = result.equity.groupby("forecaster")["equity"].last() / 100_000
    assert knn.total_return == pytest.approx(final["knn"] - 1)
    assert knn.return_vs_hold == pytest.approx(final["knn"] - final["none"])
    assert knn.hit_ratio == rows_of(result.scores.forecasters, forecaster="knn")["hit_ratio"][0]
    assert np.isnan(knn.rmse)


def test_quantstats_takes_a_backtests_returns_and_finds_its_scores(result):
    from quantstats import stats

    returns, held = result.returns("knn"), result.returns(strategy="buy_and_hold")
    scores = rows_of(result.scores.backtests, forecaster="knn").iloc[0]
    year = result.market.bars_per_year
    assert stats.comp(returns) == pytest.approx(scores["total_return"])
    assert stats.sharpe(returns, periods=year) == pytest.approx(scores["sharpe"])
    assert stats.max_drawdown(returns) == pytest.approx(scores["max_drawdown"])
    assert stats.greeks(returns, held, periods=year)["beta"] == pytest.approx(scores["beta"])
    assert returns.name == "knn under swing"


def test_intraday_returns_are_compounded_into_days_unless_every_bar_is_asked_for():
    hours = pd.date_range("2024-01-01", periods=480, freq="h", name="time")
    result = run(random_walk(480).set_axis(hours))
    equity = rows_of(result.equity, strategy="buy_and_hold").set_index("time")["equity"]
    days = result.returns(strategy="buy_and_hold")
    np.testing.assert_allclose(days[1:], equity.resample("D").last().pct_change()[1:])
    every = result.returns(strategy="buy_and_hold", every_bar=True)
    np.testing.assert_allclose(every, equity.pct_change()[1:], atol=1e-15)


def test_a_notebook_shows_the_verdict_and_the_leaderboard(result):
    shown = result._repr_html_()
    assert escape(result.scores.headline) in shown
    for row in result.leaderboard.dropna(subset="sharpe").itertuples():
        assert f">{row.total_return:+.1%}<" in shown
    assert "<script" not in shown
    assert result.scores.headline in repr(result)


def test_a_notebook_shows_odd_names_and_failures_as_text(odd_result, odd_names):
    shown = odd_result._repr_html_()
    assert escape(odd_names["forecaster"]) in shown
    assert "broken failed" in shown
    assert "<img" not in shown


def test_every_figure_can_be_drawn_from_a_saved_run(result):
    loaded = foretest.load_run(result.path)
    of_other_kinds = {"volatility", "volatility_calibration", *(panel.name for panel in RANKINGS)}
    for name in set(loaded.figure_names) - of_other_kinds - OF_OTHER_STUDIES:
        figure = loaded.figure(name)
        assert figure.data
        assert figure.to_json()


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"name": "equty"}, 'Unknown figure "equty". Did you mean "equity"'),
        ({"name": "prices", "symbol": "AAB"}, 'Unknown symbol "AAB". Did you mean "AAA"'),
        ({"name": "prices", "step": 3}, 'Unknown step "3". Choose from: 1, 2'),
        ({"name": "drawdown", "strategy": "swng"}, 'Did you mean "swing"'),
        ({"name": "prices", "forecaster": "knn"}, "nothing to draw"),
        ({"name": "equity", "points": 0}, "points is 0"),
    ],
)
def test_a_wrong_choice_of_figure_says_what_to_choose(result, choice, message):
    with pytest.raises(foretest.ForetestError, match=message):
        result.figure(**choice)


def test_csv_files_hold_the_tables_exactly(result, tmp_path):
    paths = result.to_csv(tmp_path / "new" / "folder")
    assert sorted(paths) == sorted((tmp_path / "new" / "folder").iterdir())
    files = {path.stem: path for path in paths}
    for name in ("fills", "forecasts", "equity"):
        read = pd.read_csv(files[name], parse_dates=["time"])
        numbers = getattr(result, name).set_index("time").select_dtypes("number").reset_index()
        pd.testing.assert_frame_equal(
            read[list(numbers)], numbers, check_dtype=False, rtol=1e-12, atol=0
        )


def test_no_csv_cell_is_a_formula(odd_result, odd_names, tmp_path):
    cells = set()
    for path in odd_result.to_csv(tmp_path):
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells.update(cell for row in csv.reader(file) for cell in row)
    formula, digits = odd_names["symbols"]
    assert {f"'{formula}", digits, f"'{odd_names['strategy']}", odd_names["forecaster"]} <= cells
    signed = [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
    assert max(map(float, signed)) <= 0
