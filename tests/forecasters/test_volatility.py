"""The models of volatility, against series whose true volatility is known."""

import numpy as np
import pandas as pd
import pytest
from fitted import holdout
from known_studies import clustered_returns
from synthetic import bars_from_returns, martingale

from foretest.core.market.facts import Fact, Flaw
from foretest.forecasters.networks.models import Lstm
from foretest.forecasters.sklearn.estimator import Estimator
from foretest.forecasters.supervised.ranges import bar_variances
from foretest.forecasters.volatility import Garch, Har

RETURNS = clustered_returns(4000, seed=0, tails=10)[:, 0]
CLUSTERED = bars_from_returns(RETURNS)
FOREST = {"estimator": "sklearn.ensemble:ExtraTreesRegressor", "params": {"n_estimators": 10}}


def qlike(came, said):
    return np.mean(came / said - np.log(came / said) - 1)


def test_garch_forecasts_what_arch_does_from_the_same_fit():
    from arch import arch_model

    model = Garch(horizon=5, distribution="normal")
    origins, forecast, _ = holdout(model, CLUSTERED, 3000)
    theirs = arch_model(100 * RETURNS[1:], mean="Zero", o=1).fit(last_obs=2999, disp="off")
    expected = theirs.forecast(horizon=5, start=2999).variance.mean(axis=1)[: len(origins)]
    ratio = forecast.volatility[:, 0] / (np.sqrt(expected.to_numpy()) / 100)
    assert ratio.std() < 1e-3
    assert ratio.mean() == pytest.approx(1, abs=0.03)  # our level is that of the least QLIKE


@pytest.mark.parametrize(
    "model",
    [Garch(), Har(), Estimator(target="volatility"), Lstm(target="volatility")],
    ids=lambda model: type(model).__name__,
)
def test_it_comes_near_the_true_volatility(model):
    true = np.full(len(RETURNS) + 1, 1e-4)
    for bar, move in enumerate(RETURNS):
        true[bar + 1] = 2e-6 + 0.1 * move**2 + 0.88 * true[bar]
    origins, forecast, _ = holdout(model, CLUSTERED, 3000)
    true = true[origins + 1]
    assert qlike(true, forecast.volatility[:, 0] ** 2) < 0.25 * qlike(true, true.mean())


@pytest.mark.parametrize(
    "model",
    [Garch(), Har(), Estimator(target="volatility", **FOREST), Lstm(target="volatility")],
    ids=lambda model: type(model).__name__,
)
def test_the_variance_has_no_bias(model):
    """One bar ahead, the mean logarithm would give 0.28 of it, and the mean root 0.64."""
    bars = bars_from_returns(0.01 * np.random.default_rng(0).standard_normal(3500))
    _, forecast, _ = holdout(model, bars, 3000)
    assert np.mean(1e-4 / forecast.volatility**2) == pytest.approx(1, abs=0.15)


def test_a_range_tells_a_bars_variance_better_than_its_return():
    bars = martingale(2000)
    variances = bar_variances(bars, np.zeros(len(bars)))[1:]
    squares = np.diff(np.log(bars["close"])) ** 2
    assert variances.mean() == pytest.approx(0.005**2 + 0.012**2, rel=0.15)
    assert variances.std() < 0.6 * squares.std()


def test_a_gap_counts_and_a_bar_without_a_range_has_its_return():
    prices = {"high": [100, 111, 99, 150], "low": [100, 109, 99, 98], "close": [100, 110, 99, 100]}
    variances = bar_variances(pd.DataFrame(prices), np.array([0, 0, 0, Flaw.STRAY_HIGH]))
    expected = [np.log(1.11) ** 2 / np.log(16), np.log(0.9) ** 2, np.log(100 / 99) ** 2]
    np.testing.assert_allclose(variances[1:], expected)


def test_har_reads_no_range_that_the_loader_doubts():
    def forecasts(high, flaw):
        bars = CLUSTERED.iloc[:600].assign(**{Fact.FLAWS.value: 0.0})
        bars.loc[bars.index[::50], ["high", Fact.FLAWS.value]] = high, float(flaw)
        return holdout(Har(), bars, 500)[1].volatility

    np.testing.assert_array_equal(forecasts(500, Flaw.STRAY_HIGH), forecasts(900, Flaw.STRAY_HIGH))
    assert not np.allclose(forecasts(500, 0), forecasts(500, Flaw.STRAY_HIGH))


def test_a_classifier_cannot_forecast_it():
    with pytest.raises(ValueError, match="target volatility needs a regressor"):
        Estimator(target="volatility", estimator="sklearn.linear_model:LogisticRegression")
