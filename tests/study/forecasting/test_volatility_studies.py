"""Forecasts of volatility through whole studies: scored, judged and shown, but not traded."""

import json
import re

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from known_studies import Risk, Steady, clustered_returns
from rich.console import Console
from small_studies import rows_of, run, study
from synthetic import bars_from_returns, random_walk

import foretest
from foretest.cli.signal import print_signal
from foretest.core.kinds import VOLATILITY
from foretest.core.volatility import rival_volatility
from foretest.forecasters.supervised.ranges import range_inputs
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


class Quick(foretest.Forecaster):
    def predict(self, bars, origins):
        return foretest.Forecast(volatility=recent(bars["close"], 15).iloc[origins] + 0.001)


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
    loss_saved, _, _ = saved.figure("cumulative_error", forecaster="week").data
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


def test_a_halt_is_not_scored_and_flatters_no_ratio():
    returns = np.random.default_rng(0).normal(0, 0.01, 900)
    halted = np.r_[returns[:400], np.zeros(150), returns[400:], np.zeros(200)]
    forecasters = {"steady": Steady(level=0.01), "quick": Quick, "har": "har"}
    plain, result = (run(bars_from_returns(each), forecasters) for each in (returns, halted))
    assert "better" not in set(result.scores.forecasters["verdict"])
    with_halts, without = (scores_of(each, "steady") for each in (result, plain))
    assert with_halts["n"] == without["n"] - 1
    assert with_halts["qlike_vs_naive"] == pytest.approx(without["qlike_vs_naive"], abs=0.01)


def test_knowing_that_a_weekend_is_padded_is_no_skill():
    bars = random_walk(700)[["close"]].asfreq("D", method="ffill")
    told = pd.Series(np.where(bars.index.day_of_week.isin([4, 5]), 0.001, 0.01), bars.index)
    assert_flattered_but_not_better(bars, told, horizon=1)


def test_knowing_that_a_night_comes_next_is_no_skill():
    hours = pd.bdate_range("2020-01-01", periods=150).repeat(7)
    hours += pd.to_timedelta(np.resize(np.arange(10, 17), len(hours)), "h")
    sizes = pd.Series(np.where(hours.hour == 10, 0.01, 0.002), hours)
    bars = np.exp((sizes * np.random.default_rng(0).normal(size=len(sizes))).cumsum())
    told = np.sqrt((sizes**2).rolling(3).mean().shift(-3)).fillna(0.002)
    assert_flattered_but_not_better(bars.to_frame("close"), told, horizon=3)


def assert_flattered_but_not_better(bars, told, horizon):
    class Told(foretest.Forecaster):
        def predict(self, bars, origins):
            return foretest.Forecast(volatility=told.iloc[origins])

    scores = scores_of(run(bars, {"it": Told}, horizon=horizon), "it")
    assert scores["qlike_vs_naive"] < 0.7 and scores["verdict"] == "no_different"


def test_no_view_on_the_days_that_suit_the_rival_is_no_skill():
    class Choosy(foretest.Forecaster):
        def predict(self, bars, origins):
            is_off = abs(np.log(rival_volatility(bars["close"].to_numpy()) / 0.01)) > 0.1
            return foretest.Forecast(volatility=np.where(is_off, 0.01, np.nan)[origins])

    scores = scores_of(run(random_walk(2000), {"it": Choosy}, horizon=5), "it")
    assert scores["qlike_vs_naive"] < 0.9 and scores["verdict"] == "no_different"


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


@pytest.mark.filterwarnings("error")
def test_one_odd_symbol_is_not_taken_for_other_units():
    returns = np.random.default_rng(0).normal(0, 0.01, 500)
    dead = bars_from_returns(returns * (np.arange(500) < 200))
    searched = {"model": "har", "search": {"penalty": [1, 100]}}
    assert scores_of(run(dead, {"it": searched}), "it")["n"] == 0
    bars = {"A": BARS, "B": random_walk(500), "CALM": bars_from_returns(returns / 20)}
    assert scores_of(run(bars, {"it": Steady(level=0.01)}), "it")["verdict"] == "worse"


def test_a_forecast_that_is_only_far_too_high_is_worse():
    assert scores_of(run(BARS, {"it": Recent(scale=3)}), "it")["verdict"] == "worse"


def test_with_prices_too_it_is_judged_and_traded_by_them():
    result = run(BARS, {"both": Recent(with_prices=True), "alone": Recent}, horizon=2)
    both, alone = (scores_of(result, label) for label in ("both", "alone"))
    assert both["qlike_vs_naive"] == alone["qlike_vs_naive"]
    assert "no-change forecast" in both["reason"]
    assert rows_of(result.scores.backtests, forecaster="both")["trades"].item() == 1


@pytest.mark.parametrize("other", ["score", "log_returns"])
def test_beside_another_kind_it_has_a_verdict_of_its_own(other):
    class Both(foretest.Forecaster):
        def predict(self, bars, origins):
            guess = np.sin(1000 * bars["close"].to_numpy()[origins]) / 1e4
            return foretest.Forecast(volatility=np.roll(REGIMES, -1)[origins], **{other: guess})

    shocks = np.random.default_rng(0).standard_normal((5, 400))
    bars = {f"S{n}": bars_from_returns(REGIMES[:400] * each) for n, each in enumerate(shocks)}
    dated = {"model": Both, "published": bars["S0"].index[-1]}
    forecasters = {"both": Both, "alone": KnowsRegimes, "dated": dated}
    result = run(bars, forecasters, strategies={"hold": {"rule": "buy_and_hold"}})
    both, alone, dated = (scores_of(result, label) for label in forecasters)
    assert (both["verdict"], both["volatility_verdict"]) == ("no_different", "better")
    assert both["qlike_vs_naive"] == pytest.approx(alone["qlike_vs_naive"])
    assert both["volatility_reason"] == alone["reason"] and dated["volatility_verdict"] != "better"
    assert "both" in result.scores.headline.split("forecast volatility better")[0]
    print_run(result, console := Console(record=True, width=80))
    lines = [line.split() for line in console.export_text().splitlines()]
    assert ["both", f"{both['qlike_vs_naive']:.3f}", "better"] in lines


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


class Up(foretest.Forecaster):
    def predict(self, bars, origins):
        return foretest.Forecast(log_returns=np.full((len(origins), self.horizon), 0.01))


class Peeks(foretest.Forecaster):
    def predict(self, bars, origins):
        move = np.log(bars["close"]).diff().shift(-1).abs()
        return foretest.Forecast(volatility=move.fillna(0.01).iloc[origins])


def test_a_look_at_the_next_move_is_caught():
    with pytest.raises(foretest.ForetestError, match="look-ahead"):
        run(BARS, {"it": Peeks})


def test_the_bars_where_its_size_earned_an_edge_are_checked_for_look_ahead():
    """It calls a few middling rises calm. That adds to its loss, and they are no great moves."""

    class Lucky(foretest.Forecaster):
        def predict(self, bars, origins):
            asked.append(origins.tolist())
            return foretest.Forecast(volatility=np.where(np.isin(origins, lucky), 0.0002, 0.01))

    bars, asked = random_walk(1200), []
    coming = np.log(bars["close"]).diff().shift(-1).to_numpy()
    lucky = np.flatnonzero((coming > 0.006) & (coming < 0.012) & (np.arange(1200) > 200))[::7]
    rule = {"rule": "threshold", "target_volatility": 0.003, "volatility_from": "it"}
    settings = {"strategies": {"sized": rule}, "walk_forward": {"train": 200, "test": 1000}}
    free = {"commission_bps": 0, "slippage_bps": 0}
    result = run(bars, {"up": Up, "it": Lucky}, broker=free, horizon=5, **settings)
    assert rows_of(result.scores.backtests, forecaster="up")["verdict"].item() == "edge"
    assert len(lucky) > 10 and all([origin] in asked for origin in lucky)


def test_each_input_and_label_is_of_the_bars_that_it_should_be():
    """A wild bar moves the labels of the five origins before it, and the inputs from itself on."""
    calm = random_walk(120)
    wild = calm.copy()
    wild.iloc[60:, :4] *= 1.1
    origins = np.arange(30, 100)
    labels = [VOLATILITY.label(bars["close"].to_numpy(), origins, 5) for bars in (calm, wild)]
    assert origins[~np.isclose(*labels)].tolist() == [55, 56, 57, 58, 59]
    before, after = (pd.DataFrame(range_inputs(bars, np.zeros(120))) for bars in (calm, wild))
    assert (~np.isclose(before, after, equal_nan=True)).argmax(axis=0).tolist() == [60] * 7


def test_the_signal_prints_a_minutes_volatility_to_three_digits():
    signal = foretest.signal(study(BARS / 1e3 + 100, {"it": Recent}), jobs=1)
    print_signal(signal, console := Console(record=True, width=120))
    (printed,) = re.findall(r"([\d.e-]+)%", console.export_text().split("Volatility")[1])[:1]
    expected = rows_of(signal.forecasts, forecaster="it")["volatility"].item()
    assert float(printed) / 100 == pytest.approx(expected, rel=0.005)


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
