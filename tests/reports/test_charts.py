"""What each chart draws, against the same thing worked out from the run's tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from small_studies import rows_of, run

import foretest

ECHO = {"forecaster": "echo[share=0.4]"}
SERIES = {"symbol": "AAA", "step": 1}


def trace(figure, name):
    (found,) = figure.select_traces({"name": name})
    return found


def scored(result, **where):
    rows = rows_of(result.forecasts, **where).dropna(subset="actual")
    return rows.assign(
        move=np.log(rows["actual"] / rows["close"]), call=np.log(rows["predicted"] / rows["close"])
    )


@pytest.fixture
def backtest(result):
    return rows_of(result.scores.backtests, **ECHO).iloc[0]


@pytest.fixture
def equity(result):
    return rows_of(result.equity, **ECHO).set_index("time")["equity"]


def test_a_forecast_is_drawn_at_the_bar_that_it_is_about(result):
    figure = result.figure("prices", **ECHO, symbol="BBB", step=2)
    actual = trace(figure, "Actual")
    assert_allclose(actual.y, result.market.bars["BBB"]["close"].loc[actual.x])
    rows = scored(result, **ECHO, symbol="BBB", step=2)
    lower, upper = figure.select_traces({"name": "90% interval"})
    assert_allclose(np.c_[lower.y, upper.y], rows[["lower", "upper"]])


def test_the_scatter_is_of_returns_with_their_least_squares_line(result):
    rows = scored(result, **ECHO, **SERIES)
    dots, fit, _ = result.figure("returns", **ECHO, **SERIES).data
    assert_allclose(np.c_[dots.x, dots.y], rows[["call", "move"]], atol=1e-11)
    assert_allclose(fit.y, np.polyval(np.polyfit(rows["call"], rows["move"], 1), fit.x))


def test_the_error_saved_ends_at_the_score(result):
    for forecaster, share_left in (
        ("echo[share=0.4]", lambda scores: scores["rmse_vs_naive"] ** 2),
        ("knn", lambda scores: scores["brier_vs_base"]),
    ):
        saved = result.figure("cumulative_error", forecaster=forecaster, **SERIES).data[0]
        scores = rows_of(result.scores.forecasts, forecaster=forecaster, **SERIES).iloc[0]
        assert saved.y[-1] == pytest.approx(1 - share_left(scores))


def test_a_classifiers_folds_are_judged_against_the_base_rate_not_a_coin(result):
    rows = scored(result, forecaster="knn", **SERIES)
    losses = rows[["p_up", "base_rate"]].sub(rows["move"] > 0, axis=0).pow(2)
    by_fold = losses.groupby(rows["fold"]).mean()
    (bars,) = result.figure("error_by_fold", forecaster="knn", **SERIES).data
    assert_allclose(bars.base + bars.y, (by_fold["p_up"] / by_fold["base_rate"]).astype(float))
    assert list(bars.marker.opacity < 1) == [False, False, False, True]


def test_the_confusion_matrix_has_forecasts_down_and_outcomes_across(result):
    rows = scored(result, **ECHO, **SERIES)
    (cells,) = result.figure("confusion", **ECHO, **SERIES).data
    assert cells.x == cells.y == ("up", "down")
    assert_allclose(cells.z, pd.crosstab(rows["call"] < 0, rows["move"] < 0))


def test_loss_curves_break_between_folds(result):
    validation = trace(result.figure("losses", **ECHO), "Validation")
    assert_allclose(validation.y, [3, 2.5, 2.75, np.nan] * 4)


@pytest.mark.parametrize("points", [20, 20_000])
def test_equity_and_drawdown_reach_their_extremes_however_thin(result, backtest, equity, points):
    name = "echo[share=0.4] under swing"
    line = trace(result.figure("backtest_equity", **ECHO, points=points), name)
    assert len(line.y) <= points
    assert_allclose([line.y.min(), line.y.max()], [equity.min(), equity.max()])
    depths = trace(result.figure("drawdown", **ECHO, points=points), name).y
    assert depths.min() == pytest.approx(backtest["max_drawdown"])


def test_monthly_returns_stand_under_their_own_year_and_month(result, equity):
    (cells,) = result.figure("monthly_returns", **ECHO).data
    months = (1 + equity.pct_change().dropna()).resample("ME").prod() - 1
    for end, expected in months.items():
        shown = cells.z[cells.y.index(str(end.year))][end.month - 1]
        assert shown == pytest.approx(100 * expected)
    assert np.isfinite(cells.z).sum() == len(months)
    bars = equity.iloc[1:].resample("ME").size()
    marked = [
        (int(cells.y[year]), month + 1) for year, month in np.argwhere(np.array(cells.text) == "*")
    ]
    assert marked == [(end.year, end.month) for end in bars.index[bars < 18]] != []


def test_the_rolling_sharpe_ratio_looks_back_only(result, equity):
    line = trace(result.figure("rolling_sharpe", **ECHO), "echo[share=0.4] under swing")
    window = equity.pct_change().loc[: line.x[200]].tail(len(equity) // 4)
    expected = window.mean() / window.std() * result.market.bars_per_year**0.5
    assert line.y[200] == pytest.approx(expected)


def test_the_cost_curve_passes_through_the_backtest(result, backtest):
    curve, tested, *_ = result.figure("cost_curve", **ECHO).data
    assert tested.x[0] == pytest.approx(3, rel=0.01)
    assert np.interp(tested.x[0], curve.x, curve.y) == pytest.approx(
        backtest["total_return"], abs=0.002
    )


def test_the_symbols_pnl_adds_up_to_the_gain(result, backtest, equity):
    (bars,) = result.figure("pnl_by_symbol", **ECHO).data
    assert bars.x.sum() - backtest["financing"] == pytest.approx(equity.iloc[-1] - equity.iloc[0])


def test_buys_and_sells_are_drawn_where_they_filled(result):
    figure = result.figure("fills", **ECHO, symbol="BBB")
    fills = rows_of(result.fills, **ECHO, symbol="BBB")
    for name, side in (("Buys", fills["size"] > 0), ("Sells", fills["size"] < 0)):
        assert list(trace(figure, name).x) == list(fills.loc[side, "time"])
        assert_allclose(trace(figure, name).y, fills.loc[side, "price"])


def test_a_grid_of_forecasters_shows_each_point_against_its_baseline(result):
    scores = result.scores.forecasters.set_index("forecaster")
    over_commoner = 100 * (scores["hit_ratio"] - scores["hit_majority"])
    for name, score in (("error_grid", scores["rmse_vs_naive"]), ("hit_grid", over_commoner)):
        (cells,) = (figure := result.figure(name, **ECHO)).data
        assert_allclose(cells.z, [[score[f"echo[share={x}]"] for x in cells.x]])
        (frame,) = figure.layout.shapes
        assert frame.x0 < cells.x.index("0.4") < frame.x1


@pytest.mark.parametrize("name", ["error_grid", "hit_grid", "sharpe_grid"])
def test_a_grid_is_not_shown_for_a_model_that_is_not_on_it(result, name):
    with pytest.raises(foretest.ForetestError, match="nothing to draw"):
        result.figure(name, forecaster="knn")


def test_the_grid_of_sharpe_ratios_is_green_above_buy_and_hold(result):
    (cells,) = result.figure("sharpe_grid").data
    sharpe = result.scores.backtests.set_index("forecaster")["sharpe"]
    assert (cells.x, cells.y) == (("0.1", "0.4"), ("swing",))
    assert_allclose(cells.z, [sharpe[["echo[share=0.1]", "echo[share=0.4]"]]])
    assert (cells.zmin + cells.zmax) / 2 == pytest.approx(sharpe["none"])


def test_the_rolling_sharpe_ratio_and_the_break_even_line_count_from_cash():
    result = run(strategies={"it": "threshold"}, broker={"cash_rate": 0.2})
    equity = rows_of(result.equity, forecaster="drift").set_index("time")["equity"]
    cash = pd.Series(0.2 * equity.index.diff().days / 365, equity.index)
    excess = (equity.pct_change() - cash).round(12).rolling(len(equity) // 4)
    expected = (excess.mean() / excess.std()).where(excess.max() > excess.min())
    line = trace(result.figure("rolling_sharpe", forecaster="drift"), "drift under it")
    assert_allclose(line.y, expected * result.market.bars_per_year**0.5, atol=1e-6)
    (break_even,) = result.figure("cost_curve", forecaster="drift").layout.shapes
    assert break_even.y0 == pytest.approx((1 + cash).prod() - 1)
