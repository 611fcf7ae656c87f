"""Charts of many symbols, of positions and of long runs, against the run's tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import t
from small_studies import rows_of, run
from synthetic import bars_from_returns, random_walk

import foretest
from foretest.core.forward import BandColumns, Forward
from foretest.core.labels import HOLDING, Pair
from foretest.reports.charts import trading
from foretest.reports.page import scope
from foretest.reports.view import RunIndex

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ECHO = {"forecaster": "echo[share=0.4]"}
ALL = {"symbol": "*", "step": 0}
SECTORS = pd.Series(dict(zip("ABCDEFGHIJ", ["oil"] * 3 + ["banks"] * 6 + [None], strict=True)))


def scored(result, **where):
    rows = rows_of(result.forecasts, **where).dropna(subset="actual")
    move, call = (np.log(rows[name] / rows["close"]) for name in ("actual", "predicted"))
    return rows.assign(move=move, call=call, own=(move - call) ** 2, naive=move**2)


def note(figure):
    return figure.layout.title.subtitle.text


def test_over_all_symbols_and_steps_the_loss_saved_ends_at_the_leaderboards_score(result):
    rows, times = scored(result, **ECHO), result.market.calendar
    settled = times[times.searchsorted(rows["time"]) + rows["step"]]
    expected = (rows["naive"] - rows["own"]).groupby(settled).sum().cumsum() / rows["naive"].sum()
    figure = result.figure("cumulative_error", **ECHO, **ALL)
    assert list(figure.data[0].x) == list(expected.index)
    assert_allclose(figure.data[0].y, expected, atol=1e-9)
    assert f"{rows_of(result.leaderboard, **ECHO)['rmse_vs_naive'][0]:.4f}" in note(figure)


def test_a_probability_is_set_against_both_its_rivals(result):
    rows = scored(result, forecaster="knn").assign(coin=0.5)
    losses = rows[["p_up", "base_rate", "coin"]].sub(rows["move"] > 0, axis=0).pow(2).sum()
    lines = result.figure("cumulative_error", forecaster="knn", **ALL).data
    assert_allclose([line.y[-1] for line in lines], list(1 - losses["p_up"] / losses.iloc[1:]))
    bins = result.figure("calibration", forecaster="knn", **ALL).data[0]
    assert bins.customdata @ bins.y == pytest.approx((rows["move"] > 0).sum())
    assert bins.customdata @ bins.x == pytest.approx(rows["p_up"].sum())


@pytest.mark.parametrize("across", ["fold", "step", "symbol"])
def test_errors_are_pooled_over_all_that_is_not_on_the_axis(result, across):
    sums = scored(result, **ECHO).groupby(across)[["own", "naive"]].sum()
    (bars,) = result.figure(f"error_by_{across}", **ECHO, **ALL).data
    assert_allclose(bars.base + bars.y, np.sqrt(sums["own"] / sums["naive"]).loc[list(bars.x)])
    assert len(bars.x) == len(sums)


def test_hit_ratios_by_step_are_the_scores(result):
    scores = rows_of(result.scores.forecasts, **ECHO, symbol="BBB")
    bars, commoner = result.figure("hits_by_step", **ECHO, symbol="BBB").data
    assert_allclose(np.c_[bars.base + bars.y, commoner.y], scores[["hit_ratio", "hit_majority"]])


def test_always_saying_up_beats_the_baseline_of_no_fold():
    drift = np.repeat([0.01, 0.01, 0.008, -0.004, 0.001], 100)
    result = run(bars_from_returns(drift + np.random.default_rng(0).normal(0, 0.01, 500)))
    rows = scored(result, forecaster="drift")
    assert (rows["call"] > 0).all()
    rose = (rows["move"] > 0).groupby(rows["fold"]).mean()
    bars, commoner = result.figure("hits_by_fold", forecaster="drift").data
    assert_allclose(bars.base + bars.y, rose)
    assert_allclose(commoner.y, np.maximum(rose, 1 - rose))


def test_each_kind_of_loss_has_its_own_axis(result):
    figure, board = result.figure("skill_and_sharpe"), result.leaderboard
    titles = {"x": figure.layout.xaxis.title.text, "x2": figure.layout.xaxis2.title.text}
    for title, score in (("RMSE saved", "rmse_vs_naive"), ("Brier saved", "brier_vs_base")):
        drawn = [x for each in figure.data if titles[each.xaxis] == title for x in each.x]
        assert_allclose(sorted(drawn), sorted(1 - board.query("trades > 0")[score].dropna()))


@pytest.mark.parametrize("name", ["equity", "drawdown", "exposure", "prices", "rolling_sharpe"])
def test_thinned_lines_keep_the_same_bars_and_say_so(result, name):
    whole, thin = (result.figure(name, **ECHO, points=points) for points in (20_000, 60))
    assert len({tuple(line.x) for line in thin.data}) == 1
    for line, full in zip(thin.data, whole.data, strict=True):
        assert_allclose(line.y, pd.Series(full.y, full.x)[line.x])
    assert f"Thinned to {len(thin.data[0].x)} of {len(whole.data[0].x)} bars" in note(thin)
    assert "Thinned" not in note(whole)


def test_a_grid_has_one_line_of_equity(result):
    names = [line.name for line in result.figure("equity").data]
    best = result.leaderboard.query("forecaster.str.startswith('echo')")["forecaster"].iloc[0]
    assert sorted(names) == ["buy_and_hold", f"{best} under swing", "knn under swing"]


@pytest.mark.parametrize("cash_rate", [0, 0.2])
def test_the_cost_curve_goes_on_until_the_gain_is_gone(cash_rate):
    rising = bars_from_returns(np.random.default_rng(0).normal(0.003, 0.01, 500))
    result = run(rising, strategies={"it": "threshold"}, broker={"cash_rate": cash_rate})
    break_even = rows_of(result.scores.backtests, forecaster="drift")["break_even_bps"][0]
    curve, _, marked = (figure := result.figure("cost_curve", forecaster="drift")).data
    assert break_even > 100
    assert curve.y[-1] < 0 < curve.y[0]
    assert marked.x[0] == break_even
    cash = figure.layout.shapes[0].y0
    assert np.interp(break_even, curve.x, curve.y) == pytest.approx(cash, abs=1e-3)


def test_margin_use_is_the_contracts_margin_over_equity(result):
    future = {"A": {"multiplier": 50, "margin": 700}}
    traded = run(strategies={"it": {"rule": "threshold", "short": True}}, instruments=future)
    equity = rows_of(traded.equity, forecaster="drift").set_index("time")["equity"]
    sizes = rows_of(traded.fills, forecaster="drift").groupby("time")["size"].sum()
    held = sizes.reindex(equity.index, fill_value=0).cumsum().abs()
    assert held.any()
    assert_allclose(traded.figure("margin_use", forecaster="drift").data[0].y, 700 * held / equity)
    with pytest.raises(foretest.ForetestError, match="nothing to draw"):
        result.figure("margin_use")


@pytest.fixture(scope="module")
def sectors():
    bars = {symbol: random_walk(330, seed=at) for at, symbol in enumerate(SECTORS.index)}
    groups = SECTORS.dropna().rename_axis("symbol").reset_index(name="group")
    return run(
        None,
        {"it": {"model": "factor", "formula": "close / lag(close, 20)", "horizon": 5}},
        data={"files": bars, "groups": groups},
        strategies={"ends": {"rule": "quantile", "share": 0.3, "short": True}},
    )


def assert_by_group(figure, weights):
    def summed(table):
        return table.T.groupby(SECTORS.fillna("No group")).sum().T[list(figure.data[0].y)]

    long, short, net = figure.data
    assert_allclose(long.x, summed(weights.clip(lower=0)).mean(), atol=1e-9)
    assert_allclose(short.x, summed(weights.clip(upper=0)).mean(), atol=1e-9)
    assert_allclose(net.x + net.error_x.array, summed(weights).max(), atol=1e-9)
    assert_allclose(net.x - net.error_x.arrayminus, summed(weights).min(), atol=1e-9)
    assert len(net.y) == 3


def test_a_rankings_exposure_is_its_top_fifth_less_its_bottom_fifth(sectors):
    scores = rows_of(sectors.forecasts, forecaster="it")
    ranks = scores.pivot(index="time", columns="symbol", values="score").rank(axis=1)
    assert_by_group(sectors.figure("group_tilt"), (ranks > 8) / 2 - (ranks <= 2) / 2)


def test_a_backtests_exposure_by_group_is_that_of_its_positions(sectors):
    equity = rows_of(sectors.equity, forecaster="it").set_index("time")["equity"]
    bought = rows_of(sectors.fills, forecaster="it").pivot_table("size", "time", "symbol", "sum")
    sizes = bought.reindex(equity.index, columns=SECTORS.index).fillna(0).cumsum()
    weights = (sizes * sectors.market.panel["close"].loc[equity.index]).div(equity, axis=0)
    assert_by_group(sectors.figure("group_exposure", forecaster="it"), weights)

    # As with futures, whose value is not their size times their price.
    pair = Pair("it", "ends")
    tables = dict(sectors.ledgers[pair])
    tables["fills"] = {**tables["fills"], "size": tables["fills"]["size"] / 50}
    with pytest.raises(foretest.ForetestError, match="nothing to draw"):
        replace(sectors, ledgers={**sectors.ledgers, pair: tables}).figure(
            "group_exposure", forecaster="it"
        )


def test_the_whiskers_of_the_rank_ic_count_overlapping_dates_as_one(sectors):
    ic = rows_of(sectors.ranks_by_date, forecaster="it")["rank_ic"]
    from_close, spans = sectors.figure("ic_decay").data[0], len(ic) / 5
    reach = t.ppf(0.975, spans - 1) * ic.std() / spans**0.5
    assert from_close.error_y.array[list(from_close.x).index(5)] == pytest.approx(reach)


def test_of_many_symbols_the_middle_ones_pnl_is_one_bar(sectors, monkeypatch):
    monkeypatch.setattr(trading, "MOST_NAMED_SYMBOLS", 4)
    pnl = rows_of(sectors.trades, forecaster="it").groupby("symbol")["pnl"].sum().sort_values()
    (bars,) = sectors.figure("pnl_by_symbol", forecaster="it").data
    assert bars.y == (*pnl.index[:2], "6 others", *pnl.index[-2:])
    assert_allclose(bars.x, [*pnl.iloc[:2], pnl.iloc[2:-2].sum(), *pnl.iloc[-2:]])


def test_a_page_short_of_room_keeps_every_fill_of_its_best_backtest(result, monkeypatch):
    monkeypatch.setattr(scope, "FILL_BUDGET", scope.Budget(1, 1))
    counts = result.fills.groupby(["forecaster", "strategy", "symbol"]).size()
    views = scope.choose_scope(RunIndex(result)).views(("backtest", "symbol"))
    for (place, _), view in views:
        if view.symbol != "*" and (count := counts.get((*view.backtest, view.symbol), 0)) > 40:
            figure = trading.fills(view)
            close, buys, sells = figure["data"]
            assert len(close["x"]) == len(view.curve)
            assert len(buys["x"]) + len(sells["x"]) == (40 if place else count)
            assert (f"of its {count} fills" in str(figure["layout"]["meta"])) == bool(place)


def test_the_bars_that_a_pretrained_model_may_have_seen_are_shaded(result):
    day = str(result.market.calendar[400].date())
    variants = [
        replace(each, published=day if each.label == "knn" else None) for each in result.forecasters
    ]
    pretrained = replace(result, forecasters=tuple(variants))
    for name in ("cumulative_error", "backtest_equity"):
        (shade,) = pretrained.figure(name, forecaster="knn").layout.shapes
        assert shade.x0 < day == shade.x1[:10]
        assert not pretrained.figure(name, **ECHO).layout.shapes


@pytest.mark.parametrize("bars", [1, 4])
def test_a_forward_test_is_drawn_in_its_band_and_has_no_whiskers(result, bars):
    values = np.random.default_rng(0).normal(size=(2, bars, 4))
    band = BandColumns.of_rows(
        (*pair, time, *row)
        for pair, rows in zip([("knn", "swing"), HOLDING], values, strict=True)
        for time, row in zip(result.market.calendar, rows, strict=False)
    )
    tables = dict.fromkeys(Forward.table_names()) | {"band": band}
    tracked = replace(result, forward=Forward(1, **tables))
    low, high, expected, held, live = tracked.figure("expected_band", forecaster="knn").data
    assert_allclose(np.c_[live.y, expected.y, low.y, high.y], values[0])
    assert_allclose(held.y, values[1, :, 0])
    assert live.mode == ("lines" if bars > 1 else "markers")
    assert tracked.figure("calibration").data[0].error_y.array is None


def test_the_folds_and_the_correlations_are_those_of_the_data(result):
    folds = rows_of(result.folds, symbol="BBB")
    for spans, part in zip(
        result.figure("folds", symbol="BBB").data, ("train", "test"), strict=True
    ):
        ends = folds[[f"{part}_start", f"{part}_end"]].to_numpy()
        assert (spans.x.reshape(-1, 3)[:, :2] == ends).all()
    returns = np.log(result.market.panel["close"]).diff()
    assert_allclose(result.figure("symbol_correlation").data[0].z, returns.corr())
