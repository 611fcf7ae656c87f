"""Small, seeded forms of benchmarks/verdicts.py."""

import pytest
from known_studies import Noise, finds_planted_signal, scores_of

WALKS = range(6)


def test_twenty_variants_seldom_find_an_edge_in_noise():
    assert sum(map(Noise(bars=400).has_edge, WALKS)) <= 1


def test_twenty_variants_seldom_beat_naive_on_noise():
    assert sum(map(Noise(bars=400).has_better, WALKS)) <= 1


@pytest.mark.parametrize("seed", range(2))
def test_arima_finds_a_planted_autocorrelation(seed):
    assert finds_planted_signal(seed) == (True, True)


def test_intervals_cover_what_they_say_on_the_nasdaq():
    config = {"data": {"sample": "nasdaq"}, "forecasters": {"drift": {"model": "drift"}}}
    coverage = scores_of(**config, horizon=5).forecasts["coverage"]
    assert len(coverage) == 10
    assert coverage.between(0.87, 0.93).all()
