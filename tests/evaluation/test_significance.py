from math import cos, pi, sqrt

import numpy as np
import pytest
from scipy import signal, stats

from foretest.evaluation.significance import format_evidence, mean_test


def cosine_variance(values, cosines):
    """Lazarus, Lewis, Stock and Watson's estimator, term by term."""
    count = len(values)
    weights = [
        [cos(pi * j * (t + 0.5) / count) for t in range(count)] for j in range(1, cosines + 1)
    ]
    return np.mean((sqrt(2 / count) * np.array(weights) @ (values - values.mean())) ** 2)


def moving_sums(rng, count, overlap):
    return np.convolve(rng.standard_normal(count + overlap - 1), np.ones(overlap), "valid")


@pytest.mark.parametrize(("overlap", "cosines"), [(5, 28), (10, 20)])
def test_the_error_is_that_of_the_cosine_estimator(overlap, cosines):
    values = moving_sums(np.random.default_rng(0), 600, overlap)
    test = mean_test(values, overlap)
    assert test.freedom == cosines
    assert test.error == pytest.approx(sqrt(cosine_variance(values, cosines) / 600))


def test_a_long_series_is_condensed_without_changing_its_error():
    values = moving_sums(np.random.default_rng(1), 20_000, 200)
    test = mean_test(values, overlap=200)
    assert test.error == pytest.approx(sqrt(cosine_variance(values, 33) / 20_000), rel=0.005)


def test_negative_autocorrelation_leaves_the_plain_t_test():
    values = 0.1 + np.tile([1.0, -1.0], 100)
    test, plain = mean_test(values), stats.ttest_1samp(values, 0)
    assert test.statistic == pytest.approx(plain.statistic)
    assert test.p_above == pytest.approx(plain.pvalue / 2)
    assert test.p_below == pytest.approx(1 - test.p_above)
    assert test.p_two_sided == pytest.approx(2 * test.p_above)


def test_rare_losses_lower_the_statistic_by_halls_transformation():
    values = np.tile([1.0] * 4 + [-2.0], 20)
    t, skew = stats.ttest_1samp(values, 0).statistic, stats.skew(values) / sqrt(100)
    expected = ((1 + skew * t / 3) ** 3 - 1) / skew + skew / 6
    assert mean_test(values).statistic == pytest.approx(expected)
    assert expected < 0.9 * t


def test_rare_gains_do_not_raise_it():
    values = np.tile([-0.1] * 4 + [2.0], 20)
    assert mean_test(values).statistic == pytest.approx(stats.ttest_1samp(values, 0).statistic)


@pytest.mark.parametrize(("count", "overlap"), [(30, 1), (150, 5), (1000, 20)])
def test_noise_passes_about_one_time_in_twenty(count, overlap):
    rng = np.random.default_rng(2)
    tests = [mean_test(moving_sums(rng, count, overlap), overlap) for _ in range(1000)]
    assert 0.015 < np.mean([test.p_two_sided <= 0.05 for test in tests]) < 0.065


@pytest.mark.parametrize(("count", "most"), [(200, 0.07), (1000, 0.06)])
def test_so_does_noise_with_an_autocorrelation_of_seven_tenths(count, most):
    shocks = np.random.default_rng(3).standard_normal((4000, 50 + count))
    series = signal.lfilter([1], [1, -0.7], shocks)[:, 50:]
    assert 0.04 < np.mean([mean_test(values).p_two_sided <= 0.05 for values in series]) < most


@pytest.mark.parametrize(
    ("values", "overlap"),
    [(np.arange(29.0), 1), (np.arange(149.0), 5), (np.zeros(100), 1), (np.empty(0), 1)],
)
def test_too_few_values_or_only_zeros_are_not_tested(values, overlap):
    test = mean_test(values, overlap)
    assert np.isnan([test.statistic, test.p_above, test.p_two_sided]).all()


def test_a_constant_gain_is_certain():
    assert mean_test(np.full(50, 1e-6)).p_above < 1e-12
    assert mean_test(np.full(50, -0.1)).p_below < 1e-12


def test_evidence_is_worded_to_the_precision_it_has():
    assert format_evidence(0.0004, 1, "trials") == "p < 0.001"
    assert format_evidence(0.0312, 1200, "trials") == "p = 0.031, allowing for 1,200 trials"
    assert format_evidence(0.9, 2, "trials") == "p > 0.5, allowing for 2 trials"
