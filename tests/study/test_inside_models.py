"""`foretest.fit`, and the importance of a planted input."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gpu import needs_gpu
from markets import market
from sklearn.tree import DecisionTreeRegressor
from small_studies import LOGGING_MODEL, logged_fits, rows_of, study, write_study
from synthetic import random_walk

import foretest

MARKET = market(symbols=6, bars=520, planted=1.0, persistence=0.0)
ONE = {"A": MARKET["S000"]}
SIZES = np.where(ONE["A"]["value"].shift() > 0, 0.03, 0.005)
WILD = ONE["A"][["noise", "value"]].assign(
    close=100 * np.exp(np.cumsum(SIZES * np.random.default_rng(0).choice([-1, 1], len(SIZES))))
)
READS = {"features": ["noise", "value"], "window": 2}
NET = {"model": "lstm", **READS, "epochs": 3, "averaging": 0.5, "learning_rate": 0.03}
RIDGE = {"model": "sklearn", "estimator": "sklearn.linear_model:Ridge", **READS}


class Linear(foretest.Forecaster):
    def fit(self, past):
        coming = np.log(past["close"]).diff().shift(-1)[:-1]
        self.slopes, *_ = np.linalg.lstsq(past[["noise", "value"]][:-1], coming)
        self.calls = 0

    def predict(self, bars, origins):
        self.calls += 1  # so that a question which it remembered would show
        moves = bars[["noise", "value"]].to_numpy()[origins] @ self.slopes
        return foretest.Forecast(log_returns=moves / self.calls)


class ByValue(foretest.PanelForecaster):
    def predict(self, panel, origins):
        return panel["value"].iloc[origins]


def config(entry, bars):
    strategies = {"top": {"rule": "top_k", "k": 1}}
    folds = {"train": 400, "test": 60}
    return study(bars, {"it": entry}, walk_forward=folds, strategies=strategies)


def run(entry, bars=ONE, **options):
    return foretest.run(config(entry, bars), **{"save": False, "jobs": 1, **options})


MODELS = {
    "regressor": (RIDGE | {"horizon": 2}, ONE),
    "classifier": ({"model": "svm", **READS}, ONE),
    "rank": (RIDGE | {"target": "rank"}, MARKET),
    "network": (NET | {"pooled": True}, MARKET),
    "volatility": (RIDGE | {"target": "volatility"}, {"A": WILD}),
    "har": ({"model": "har", **READS, "penalty": 1}, {"A": WILD}),
    "volatility network": (NET | {"target": "volatility"}, {"A": WILD}),
    "own": ({"model": Linear}, ONE),
    "own panel": ({"model": ByValue}, MARKET),
    "gpu": pytest.param(NET | {"target": "rank", "device": "cuda"}, MARKET, marks=needs_gpu),
}


@pytest.mark.parametrize(("entry", "bars"), MODELS.values(), ids=MODELS)
def test_the_planted_input_stands_out_and_measuring_changes_no_forecast(entry, bars):
    result, plain = run(entry, bars), run(entry | {"measure_importance": False}, bars)
    shares = result.importance.pivot(index="fold", columns="input", values="importance")
    assert len(shares) == 2 and (shares["value"] > 0.1).all()
    assert (shares["noise"].abs() < shares["value"] / 3).all()
    assert plain.importance.empty
    pd.testing.assert_frame_equal(result.forecasts, plain.forecasts, check_exact=True)


def test_it_comes_to_what_theory_says():
    """Shuffling adds twice the variance that the input explains: here, as much as the noise's."""
    rng = np.random.default_rng(0)
    value, noise, shock = rng.normal(size=(3, 6000))
    close = 100 * np.exp(np.cumsum(0.001 * (np.roll(value, 1) + shock)))
    bars = pd.DataFrame({"close": close, "value": value, "noise": noise}, random_walk(6000).index)
    entries = {"built_in": RIDGE, "own": {"model": Linear}}
    folds = {"train": 2400, "test": 600}
    result = foretest.run(study(bars, entries, walk_forward=folds), save=False, jobs=1)
    means = rows_of(result.importance, input="value").groupby("forecaster")["importance"].mean()
    np.testing.assert_allclose(means, [2, 2], rtol=0.2)


class Memorises(foretest.Forecaster):
    def fit(self, past):
        coming = np.log(past["close"]).diff().shift(-1)[:-1]
        self.tree = DecisionTreeRegressor(random_state=0).fit(past[["noise", "value"]][:-1], coming)

    def predict(self, bars, origins):
        moves = self.tree.predict(bars[["noise", "value"]].iloc[origins])
        return foretest.Forecast(log_returns=moves)


@pytest.mark.parametrize(
    "entry",
    [
        RIDGE
        | {"estimator": "sklearn.ensemble:ExtraTreesRegressor", "params": {"n_estimators": 5}},
        {"model": "knn", **READS, "neighbours": 2, "calibrate": False},
        {"model": "knn", **READS, "neighbours": 2},
        {"model": Memorises},
    ],
)
def test_a_model_that_learns_noise_by_heart_finds_it_unimportant(entry):
    noise = np.random.default_rng(1).normal(size=(2, 520))
    bars = random_walk(520).assign(noise=noise[0], value=noise[1])
    shares = run(entry, {"A": bars}).importance["importance"]
    assert len(shares) == 4 and abs(shares.mean()) < 0.25


def test_only_the_validation_bars_are_read():
    """The input stops working where the first fold's validation bars begin."""
    for entry in (RIDGE, {"model": Linear}):
        bars = ONE["A"].copy()
        bars.iloc[320:400, bars.columns.get_loc("value")] = 0.0
        shares = rows_of(run(entry, {"A": bars}).importance, input="value")["importance"]
        assert abs(shares[0]) < 0.02 < shares[1]


def test_it_is_saved_drawn_and_compared_and_an_older_folder_has_none(tmp_path):
    result = run(RIDGE, save=True, out=tmp_path / "a")
    pd.testing.assert_frame_equal(foretest.load_run(result.path).importance, result.importance)
    assert result.figure("importance").data[0].y == ("noise", "value")
    assert 'data-panel="importance"' in (result.path / "report.html").read_text()
    both = foretest.compare([result, run(RIDGE)], save=False)
    assert both.importance["forecaster"].nunique() == 2
    assert foretest.load_run(Path(__file__).parent / "saved_runs/format-2").importance.empty


def test_fit_gives_the_models_that_made_the_newest_forecasts():
    model = foretest.fit(config(RIDGE, ONE))["it"]
    [ridge] = model.estimators
    assert model.input_names == ("noise", "value") and ridge.coef_.argmax() == 3
    newest = rows_of(run(RIDGE).forecasts, forecaster="it", fold=1)
    forecast = model.predict(ONE["A"], np.arange(460, 520))
    np.testing.assert_allclose(
        newest["close"] * np.exp(forecast.log_returns[:, 0]), newest.predicted
    )


def test_fit_is_by_symbol_unless_the_model_is_pooled():
    entries = {"each": RIDGE, "net": NET | {"pooled": True, "epochs": 1, "seeds": [3, 7]}}
    models = foretest.fit(config(None, MARKET) | {"forecasters": entries})
    assert list(models) == ["each", "net", "net (seed 7)"]
    assert [model.symbol for model in models["each"].values()] == list(MARKET)
    assert not models["net"].module.training


def test_fit_takes_a_runs_fit_from_the_cache_and_fits_only_one_fold(tmp_path):
    path = write_study(tmp_path, {"it": {"model": "mine.py:Logged"}}, code=LOGGING_MODEL)
    fresh = foretest.fit(path)["it"]
    assert [size for size, _ in logged_fits(tmp_path)] == [400]
    foretest.run(path, save=False, jobs=1)
    assert foretest.fit(path)["it"].noise == fresh.noise and len(logged_fits(tmp_path)) == 4


def test_fit_names_the_model_that_failed():
    with pytest.raises(foretest.ForetestError, match=r"it: A, fold 1: .*no column"):
        foretest.fit(config({"model": "sklearn", "extra_columns": ["absent"]}, ONE))


def test_a_symbol_with_nothing_to_score_has_no_importance_and_no_warning(recwarn):
    class Risk(foretest.Forecaster):
        def predict(self, bars, origins):
            return foretest.Forecast(volatility=bars["a"].to_numpy()[origins])

    moving = random_walk(300).assign(a=0.01, b=0.0)
    still = moving.assign(open=50.0, high=50.0, low=50.0, close=50.0)
    result = foretest.run(study({"A": moving, "STILL": still}, {"risk": Risk}), save=False, jobs=1)
    assert set(result.importance["symbol"]) == {"A"}
    assert not recwarn.list
