"""A forward test's verdict keeps its 5% however often it is looked at."""

import numpy as np
import pytest
from daily_looks import NO_GAIN, YEAR, clustered, first_verdict, fools_a_t_test

from foretest.evaluation.forward.expectation import TOTAL_RETURN, Measure
from foretest.evaluation.forward.sequence import MOST_AT_RISK, STAKES, Gains
from foretest.evaluation.forward.verdicts import allowance


def slow_wealth(gains, overlap):
    wealth = np.ones((overlap, len(STAKES)))
    for bar, gain in enumerate(gains):
        known = gains[: max(bar + 1 - overlap, 0)]
        if len(known) >= 20 and (known < 0).sum() >= 5:
            stakes = np.minimum(STAKES / np.sqrt(np.mean(known**2)), MOST_AT_RISK / -known.min())
            won = np.clip(stakes * gain, -1, 1)
            wealth[bar % overlap] *= np.minimum(1 + won, np.exp(won - won**2 / 2))
        yield wealth.mean()


@pytest.mark.parametrize("overlap", [1, 3])
def test_the_wealth_is_that_of_bets_made_one_by_one(overlap):
    gains = np.random.default_rng(0).standard_t(2, 100) + 1
    wealth = np.exp(Gains(gains, overlap).log_wealth())
    assert wealth == pytest.approx(list(slow_wealth(gains, overlap)))
    assert wealth[-1] > 1.5


@pytest.mark.parametrize("case", NO_GAIN)
def test_daily_looks_fool_a_t_test_but_not_this_one(case):
    rng = np.random.default_rng(1)
    paths = [NO_GAIN[case](rng, 2 * YEAR) for _ in range(200)]
    assert np.mean([first_verdict(each) < np.inf for each in paths]) <= 0.05
    assert np.mean([fools_a_t_test(each) for each in paths]) > 0.05


def test_a_real_gain_is_found_and_lies_within_the_bounds():
    rng = np.random.default_rng(2)
    paths = [Gains(clustered(rng, 2 * YEAR) + 0.4) for _ in range(40)]
    assert np.mean([each.p_value < 0.05 for each in paths]) > 0.9
    bounds = np.array([(each.lower_bound(0.05), -(-each).lower_bound(0.05)) for each in paths])
    assert np.mean((bounds[:, 0] < 0.4) & (bounds[:, 1] > 0.4)) >= 0.9
    assert np.median(np.diff(bounds)) < 0.5


def test_an_edge_that_fades_loses_its_verdict():
    gains = np.random.default_rng(3).standard_normal(600) + np.repeat([0.4, -0.4], 300)
    assert Gains(gains[:300]).p_value < 0.001 < 0.5 < Gains(gains).p_value


def test_rounding_errors_are_no_gains():
    assert Gains(np.full(500, 1e-15)).p_value == 1


def test_all_stretches_together_spend_no_more_than_the_whole():
    assert 0.99 < sum(3 / allowance(stretch, 3) for stretch in range(1, 1000)) <= 1


def test_the_band_holds_nine_results_in_ten():
    rng, inside = np.random.default_rng(4), []
    for _ in range(400):
        past, live = np.split(0.01 * rng.standard_normal(500) + 0.001, [300])
        expected = Measure(TOTAL_RETURN, past, np.ones(300)).expectation()
        _, low, high = expected.band(TOTAL_RETURN, np.array(200.0))
        inside.append(low <= np.expm1(live.sum()) <= high)
    assert np.mean(inside) == pytest.approx(0.9, abs=0.04)
