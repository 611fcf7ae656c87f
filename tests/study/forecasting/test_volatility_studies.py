"""Forecasts of volatility through whole studies: scored, judged and shown, but not traded."""

import json

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from known_studies import Risk, Steady, clustered_returns
from rich.console import Console
from small_studies import rows_of, run, study
from synthetic import bars_from_returns, random_walk

import foretest
from foretest.reports.terminal import print_run

BARS = bars_from_returns(clustered_returns(500, seed=1)[:, 0])
REGIMES = np.tile(np.repeat([0.005, 0.02], 10), 40)
SWITCHING = bars_from_returns(REGIMES * np.random.default_rng(0).standard_normal(len(REGIMES)))


def recent(close, window):
    return np.sqrt((np.log(close).diff() ** 2).rolling(window, min_periods=1).mean())


class Recent(foretest.Forecaster):
    window: int = 30
    scale: float = 1.0
    power: int = 1
    with_prices: bool = False

    def predict(self, bars, origins):
        values = self.scale * recent(bars["close"], self.window).to_numpy()[origins] ** self.power
        returns = np.full((len(origins), self.horizon), 1e-3) if self.with_prices else None
        return foretest.Forecast(log_returns=returns, volatility=values)


class RecentPanel(foretest.PanelForecaster):
    def predict(self, panel, origins):
        return foretest.Forecast(volatility=recent(panel["close"], 30).iloc[origins])


class KnowsRegimes(foretest.Forecaster):
    def predict(self, bars, origins):
        return foretest.Forecast(volatility=np.roll(REGIMES, -1)[origins])


def scores_of(result, label):
    return result.scores.forecasters.set_index("forecaster").loc[label]


def said(result, label):
    return rows_of(result.forecasts, forecaster=label)["volatility"].to_numpy()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    config = study(SWITCHING, {"drift": "drift", "risk": KnowsRegimes, "week": Recent(horizon=5)})
    return foretest.run(config, out=tmp_path_factory.mktemp("runs") / "run", jobs=1)


def test_qlike_is_what_a_plain_loop_gives(saved):
    squares, losses, average = np.diff(np.log(SWITCHING["close"])) ** 2, [], 0.0
    for bar, square in enumerate(squares[:-5], 1):
        average = 0.94 * average + 0.06 * square
        if bar >= 200:
            ratios = squares[bar : bar + 5].mean() / np.r_[squares[bar - 30 : bar].mean(), average]
            losses.append(ratios - np.log(ratios) - 1)
    own, rival = np.sum(losses, axis=0)
    scores = scores_of(saved, "week")
    assert (scores["n"], scores["qlike_vs_naive"]) == pytest.approx((len(losses), own / rival))
    assert scores[["rmse", "hit_ratio", "rank_ic"]].isna().all()
    assert set(rows_of(saved.forecasts, forecaster="week")["step"]) == {5}


def test_a_true_forecast_is_better_but_is_not_traded(saved):
    assert scores_of(saved, "risk")["verdict"] == "better"
    assert saved.scores.headline.startswith("risk forecast volatility better than luck explains")
    assert "No other forecaster beat the naive forecast" in saved.scores.headline
    assert set(saved.scores.backtests["forecaster"]) == {"naive", "drift", "none"}
    assert not {"risk", "week"} & {*saved.scores.pairs["first"], *saved.scores.pairs["second"]}


def test_it_is_saved_printed_and_compared(saved):
    ratio = scores_of(saved, "risk")["qlike_vs_naive"]
    summary = json.loads((saved.path / "summary.json").read_text())
    assert ratio in [row["qlike_vs_naive"] for row in summary["forecasters"]]
    console = Console(record=True, width=80)
    print_run(foretest.load_run(saved.path), console)
    lines = [line.split() for line in console.export_text().splitlines()]
    assert ["risk", f"{ratio:.3f}", "better"] in lines
    both = foretest.compare([saved, run(SWITCHING)], save=False)
    assert scores_of(both, "run/risk")["qlike_vs_naive"] == pytest.approx(ratio)


def test_its_charts_are_at_its_own_horizon(saved):
    *_, forecast = foretest.load_run(saved.path).figure("volatility", forecaster="week").data
    yearly = said(saved, "week")[:-5] * np.sqrt(saved.market.bars_per_year)
    np.testing.assert_allclose(forecast.y, yearly, rtol=1e-4)
    loss_saved, _ = saved.figure("cumulative_error", forecaster="week").data
    assert loss_saved.y[-1] == pytest.approx(1 - scores_of(saved, "week")["qlike_vs_naive"])
    _, true, _ = saved.figure("volatility_calibration", forecaster="risk").data
    np.testing.assert_allclose(true.y, true.x, rtol=0.3)


def test_beating_the_noise_of_the_recent_volatility_is_no_skill():
    result = run(random_walk(2000), {"it": Steady(level=0.01)}, horizon=5)
    scores = scores_of(result, "it")
    assert scores["qlike_vs_naive"] < 0.95
    assert scores["verdict"] == "no_different"
    assert "but not than that of the best constant" in scores["reason"]


def test_no_built_in_model_is_better_where_volatility_is_constant():
    assert not any(Risk(bars=500, symbols=3, tails=3).has_better(seed) for seed in range(2))


def test_bars_that_do_not_move_have_a_finite_loss():
    returns = clustered_returns(500, seed=1)[:, 0] * (np.arange(500) % 7 > 0)
    scores = scores_of(run(bars_from_returns(returns), {"it": Recent}), "it")
    assert scores["n"] == 299
    assert 0.9 < scores["qlike_vs_naive"] < 1.2


def test_a_symbol_too_young_to_have_a_rival_is_not_scored():
    result = run({"A": BARS, "B": random_walk(500).iloc[300:]}, {"it": RecentPanel})
    young = rows_of(result.forecasts, forecaster="it", symbol="B").dropna(subset="volatility")
    assert young["time"].min() == BARS.index[320]
    assert np.isfinite(scores_of(result, "it")["qlike_vs_naive"])


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"scale": 252**0.5}, "not annualised"),
        ({"scale": 100}, "percent"),
        ({"power": 2}, "square"),
    ],
)
def test_other_units_are_refused(wrong, message):
    with pytest.raises(foretest.ForetestError, match=message):
        run(BARS, {"it": Recent(**wrong)})


def test_a_forecast_that_is_only_far_too_high_is_worse():
    assert scores_of(run(BARS, {"it": Recent(scale=3)}), "it")["verdict"] == "worse"


def test_with_prices_too_it_is_judged_and_traded_by_them():
    result = run(BARS, {"both": Recent(with_prices=True), "alone": Recent}, horizon=2)
    both, alone = (scores_of(result, label) for label in ("both", "alone"))
    assert both["qlike_vs_naive"] == alone["qlike_vs_naive"]
    assert "no-change forecast" in both["reason"]
    assert rows_of(result.scores.backtests, forecaster="both")["trades"].item() == 1


def test_alone_it_leaves_only_strategies_that_read_no_forecast():
    class Buys(bt.Strategy):
        def nextstart(self):
            self.buy()

    strategies = {"mine": {"rule": Buys}, "long_flat": {"rule": "threshold"}}
    result = run(BARS, {"it": "har"}, strategies=strategies)
    pairs = result.scores.backtests[["forecaster", "strategy"]].to_numpy().tolist()
    assert sorted(pairs) == [["none", "buy_and_hold"], ["none", "mine"]]
    assert [note.subject for note in result.notes if "takes no side" in note.text] == ["long_flat"]
    assert not any("takes no side" in note.text for note in run(BARS, {"it": "har"}).notes)


def test_its_horizon_does_not_limit_the_step_that_is_traded():
    forecasters = {"drift": {"model": "drift", "horizon": 3}, "it": "har"}
    assert run(BARS, forecasters, strategies={"far": {"rule": "threshold", "step": 3}}).fills.size


def test_an_ensemble_takes_the_mean_of_variances():
    blend = {"model": "ensemble", "members": ["a", "b"], "weights": [1, 3]}
    result = run(BARS, {"a": Recent, "b": Recent(window=5), "blend": blend})
    expected = np.sqrt(0.25 * said(result, "a") ** 2 + 0.75 * said(result, "b") ** 2)
    np.testing.assert_allclose(said(result, "blend"), expected)


@pytest.mark.parametrize("other", ["drift", {"model": "factor", "formula": "returns"}])
def test_it_has_no_mean_with_another_kind(other):
    forecasters = {"a": Recent, "b": other, "blend": {"model": "ensemble", "members": ["a", "b"]}}
    with pytest.raises(foretest.ForetestError, match="only volatilities and others only"):
        run({"A": BARS, "B": random_walk(500)}, forecasters)


def test_each_seed_has_its_qlike():
    trees = {"estimator": "sklearn.tree:ExtraTreeRegressor", "params": {"max_depth": 2}}
    seeds = run(
        BARS, {"it": {"model": "sklearn", "target": "volatility", "seeds": [0, 1], **trees}}
    )
    (row,) = seeds.seeds.itertuples()
    assert row.metric == "qlike_vs_naive"
    assert row.min < row.max


def test_a_search_picks_by_qlike_which_minds_too_low_a_forecast_more():
    """Squared error would pick the lower of the two."""
    model = {"model": Steady, "search": {"level": [0.005, 0.02]}}
    assert set(run(random_walk(500), {"it": model}, horizon=5).picks["value"]) == {"0.02"}


class Peeks(foretest.Forecaster):
    def predict(self, bars, origins):
        move = np.log(bars["close"]).diff().shift(-1).abs()
        return foretest.Forecast(volatility=move.fillna(0.01).iloc[origins])


def test_a_look_at_the_next_move_is_caught():
    with pytest.raises(foretest.ForetestError, match="look-ahead"):
        run(BARS, {"it": Peeks})


def test_the_audit_passes_and_the_signal_gives_the_last_forecast():
    config = study(BARS, {"har": "har", "mine": Recent}, horizon=5)
    assert foretest.audit(config, cuts=2, jobs=1).passed
    (row,) = rows_of(foretest.signal(config, jobs=1).forecasts, forecaster="mine").itertuples()
    assert (row.step, row.volatility) == pytest.approx((5, recent(BARS["close"], 30).iloc[-1]))


@pytest.mark.parametrize("with_prices", [False, True])
def test_a_runs_own_forecasts_can_be_read_back(tmp_path, with_prices):
    first = run(BARS, {"it": Recent(with_prices=with_prices)}, horizon=3)
    first.forecasts.to_parquet(tmp_path / "made.parquet")
    model = {"model": "precomputed", "file": tmp_path / "made.parquet", "forecaster": "it"}
    np.testing.assert_array_equal(
        said(run(BARS, {"it": model}, horizon=3), "it"), said(first, "it")
    )


def test_a_file_may_write_percent_signs_but_may_not_be_annualised(tmp_path):
    def read(cell):
        pd.DataFrame({"time": BARS.index, "volatility": cell}).to_csv(tmp_path / "made.csv")
        return run(BARS, {"it": {"model": "precomputed", "file": tmp_path / "made.csv"}}, horizon=5)

    np.testing.assert_allclose(said(read("1.2%"), "it"), 0.012)
    with pytest.raises(foretest.ForetestError, match="not annualised"):
        read("19%")
