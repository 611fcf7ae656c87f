import numpy as np
import pytest
from records import outcomes_of
from sklearn.calibration import calibration_curve
from synthetic import bars_from_returns

from foretest.evaluation.forecasts.direction import confusion_counts, probability_bins

NAN = np.nan


def outcomes(next_moves, **forecast):
    return outcomes_of(bars_from_returns(np.r_[0, next_moves] / 100), **forecast)


def test_the_bins_are_scikit_learns():
    rng = np.random.default_rng(0)
    p_up = rng.uniform(0.4, 0.6, 1000)
    rose = rng.random(1000) < p_up
    found = probability_bins(outcomes(2 * rose - 1, p_up=np.r_[p_up, 0.5]))
    observed, mean_p_up = calibration_curve(rose, p_up, n_bins=10, strategy="quantile")
    assert found.observed == pytest.approx(observed)
    assert found.p_up == pytest.approx(mean_p_up)
    assert found.n.tolist() == [100] * 10


def test_equal_probabilities_share_a_bin():
    found = probability_bins(outcomes([1, 0, -1, 1], p_up=0.6))
    assert np.ravel(found[:3]) == pytest.approx([0.6, 0.5, 4])


def test_symbols_that_move_as_one_narrow_no_error():
    one = outcomes(np.random.default_rng(0).choice([-1, 1], 400), p_up=0.5)
    for found in (probability_bins(one), probability_bins(one, one, one)):
        assert found.error == pytest.approx([0.5 / 400**0.5])


def test_nothing_scored_gives_no_bins():
    assert not probability_bins(outcomes([1], p_up=[NAN, 0.6])).n.size


def test_confusion_counts_take_the_leading_kind_and_only_views():
    next_moves, p_up = [1, -1, 1, -1, 0], [0.1, NAN, NAN, 0.3, 0.5, 0.9]
    both = outcomes(next_moves, moves=[0.1, 0.1, 0, NAN, NAN, 0.1], p_up=p_up)
    assert confusion_counts(both).tolist() == [[1, 0, 1], [1, 0, 0], [0, 0, 0]]
    sides = outcomes(next_moves, p_up=p_up)
    assert confusion_counts(sides).tolist() == [[0, 0, 0], [0, 1, 0], [1, 0, 1]]
