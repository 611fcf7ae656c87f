from math import sqrt

import numpy as np
import pytest
from arch.bootstrap import CircularBlockBootstrap
from scipy import stats
from synthetic import ar1_returns

from foretest.evaluation.backtests.sharpe import (
    deflated_sharpe,
    luckiest_sharpe,
    sharpe_confidence,
    sharpe_intervals,
)


@pytest.mark.parametrize("coefficient", [0.0, 0.5])
def test_the_interval_is_close_to_archs(coefficient):
    returns = ar1_returns(2000, coefficient) + 0.0005
    peer = CircularBlockBootstrap(13, returns, seed=0)
    expected = peer.conf_int(lambda r: r.mean() / r.std() * sqrt(252), 2000, "percentile").ravel()
    found = sharpe_intervals([returns], 252, seed=0)[0]
    assert found == pytest.approx(expected, abs=0.06 * np.ptp(expected))


@pytest.mark.parametrize("count", [30, 250])
def test_the_interval_holds_the_true_ratio_in_small_samples(count):
    samples = np.random.default_rng(0).normal(0.001, 0.01, (400, count))
    intervals = [sharpe_intervals([returns], 1, seed)[0] for seed, returns in enumerate(samples)]
    assert 0.92 < np.mean([low < 0.1 < high for low, high in intervals]) < 0.98


def test_the_worked_example_of_bailey_and_lopez_de_prado():
    def confidence(trials, skew=-3, kurtosis=10):
        hurdle = luckiest_sharpe(trials, variance=0.5 / 250)
        return sharpe_confidence(2.5 / sqrt(250), hurdle, 1250, skew, kurtosis)

    assert luckiest_sharpe(100, 0.5 / 250) == pytest.approx(0.1132, abs=5e-5)
    assert confidence(100) == pytest.approx(0.9004, abs=5e-5)
    assert confidence(46) == pytest.approx(0.9505, abs=5e-5)
    assert confidence(88, skew=0, kurtosis=3) == pytest.approx(0.9505, abs=5e-5)


def test_the_hurdle_is_the_mean_of_the_best_of_that_many():
    best = np.random.default_rng(0).normal(0, 2, (5000, 50)).max(axis=1)
    assert luckiest_sharpe(50, variance=4) == pytest.approx(best.mean(), rel=0.02)
    assert luckiest_sharpe(1, variance=4) == 0


def test_the_moments_are_scipys():
    returns = 0.011 - np.random.default_rng(0).exponential(0.01, 500)
    moments = stats.skew(returns), stats.kurtosis(returns, fisher=False)
    expected = sharpe_confidence(returns.mean() / returns.std(ddof=1), 0.05, 500, *moments)
    assert deflated_sharpe(returns, 0.05) == pytest.approx(expected)


def test_constant_returns_have_neither():
    assert np.isnan(sharpe_intervals([np.full(100, 0.001)], 252, seed=0)[0]).all()
    assert np.isnan(deflated_sharpe(np.full(100, 0.001), 0.0))
