"""Forecasts with holes, and a kind of forecast that the reports have never heard of."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from small_studies import rows_of, run
from synthetic import ar1_returns, bars_from_returns, random_walk

import foretest
from foretest.core import kinds
from foretest.evaluation.forecasts import accuracy, outcomes
from foretest.evaluation.score import score
from foretest.reports.leaderboard import shown_leaderboard
from foretest.reports.page.report import write_report

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
BARS = {"A": bars_from_returns(ar1_returns(600, 0.4, seed=1)), "B": random_walk(600)}


class Shy(foretest.Forecaster):
    """It has no view after a wild bar, and none of B."""

    sides: bool = False

    def predict(self, bars, origins):
        move = np.log(bars["close"]).diff().to_numpy()[origins]
        said = np.where((np.abs(move) > 0.01) | (self.symbol == "B"), np.nan, 0.4 * move)
        said = np.repeat(said[:, None], self.horizon, axis=1)
        if self.sides:
            return foretest.Forecast(p_up=0.5 + 30 * said)
        return foretest.Forecast(log_returns=said)


@pytest.fixture(scope="module")
def shy():
    return run(BARS, {"shy": {"model": Shy}, "sides": {"model": Shy, "sides": True}}, horizon=3)


def test_only_views_are_drawn_each_at_its_own_bar(shy):
    where = {"forecaster": "shy", "symbol": "A", "step": 3}
    rows = rows_of(shy.forecasts, **where).dropna(subset=["predicted", "actual"])
    close = BARS["A"]["close"]
    lower, upper, predicted, actual = shy.figure("prices", **where).data
    assert predicted.mode == lower.mode == "markers"
    has_view = ~np.isnan(predicted.y)
    assert_allclose(predicted.y[has_view], rows["predicted"])
    assert_allclose(close.loc[predicted.x[has_view]], rows["actual"])
    assert_allclose(actual.y, close.loc[predicted.x[0] : predicted.x[-1]])
    assert_allclose(np.c_[lower.y, upper.y][has_view], rows[["lower", "upper"]])


@pytest.mark.parametrize("forecaster", ["shy", "sides"])
def test_the_charts_add_up_to_the_scores(shy, forecaster):
    where = {"forecaster": forecaster, "symbol": "A", "step": 3}
    scores = rows_of(shy.scores.forecasts, **where).iloc[0]
    left = scores["brier_vs_base"] if forecaster == "sides" else scores["rmse_vs_naive"] ** 2
    assert shy.figure("cumulative_error", **where).data[0].y[-1] == pytest.approx(1 - left)
    assert np.sum(shy.figure("confusion", **where).data[0].z) == scores["n"] < 350


def test_a_symbol_with_no_view_has_no_chart_and_spoils_no_page(shy, tmp_path):
    with pytest.raises(foretest.ForetestError, match="nothing to draw"):
        shy.figure("prices", forecaster="shy", symbol="B")
    write_report(shy, tmp_path)
    assert "It had no view in" in (tmp_path / "report.html").read_text("utf-8")


def test_raw_errors_on_different_bars_are_not_set_side_by_side(shy):
    board, _ = shown_leaderboard(shy, most_rows=10)
    assert board[["rmse", "mape", "rmse_vs_naive"]].count().tolist() == [0, 0, 2]


def test_a_comparison_scores_the_same_views(shy):
    both = foretest.compare([shy, run(BARS, horizon=3)], save=False).scores.forecasters
    (found,) = both[both["forecaster"].str.endswith("/shy")].itertuples()
    (alone,) = rows_of(shy.scores.forecasters, forecaster="shy").itertuples()
    assert (found.n, found.rmse_vs_naive) == pytest.approx((alone.n, alone.rmse_vs_naive))


class Size(kinds.Kind):
    """How far the price will move, either way."""

    field = column = "size"
    loss_name, relative_score = "error of size", "size_vs_none"

    def label(self, history, origins, step):
        return np.abs(kinds.RETURN.label(history, origins, step))

    def rivals(self, history, origins, step, base_rate):
        return {"no move": 0.0}

    def lean(self, values):
        return np.zeros(len(values))

    is_allowed = lean_at = None


def test_a_new_kind_is_judged_and_charted_by_its_own_loss(monkeypatch):
    result = run()
    known = (*kinds.KINDS, Size())
    for module in (kinds, outcomes, accuracy):
        monkeypatch.setattr(module, "KINDS", known)
    table, own = result.forecasts, result.forecasts["forecaster"] == "drift"
    table = table.assign(size=np.where(own, 0.008, np.nan), predicted=table["predicted"].mask(own))
    result = replace(result, forecasts=table)
    result = replace(result, scores=score(result, seed=0))

    (scores,) = rows_of(result.scores.forecasters, forecaster="drift").itertuples()
    assert scores.verdict == "better"
    assert "error of size is lower than that of no move" in scores.reason
    moves = np.log(table["actual"] / table["close"])[own].abs().dropna()
    (saved,) = result.figure("cumulative_error", forecaster="drift").data
    assert saved.y[-1] == pytest.approx(1 - ((moves - 0.008) ** 2).sum() / (moves**2).sum())
