"""What takes no skill to know earns no `better` in a forward test, as it earns none in a run."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest
from daily_looks import record_of
from small_studies import study
from synthetic import bars_from_returns

import foretest
from foretest.core.kinds import DIRECTION, RETURN
from foretest.core.labels import Pair
from foretest.core.volatility import rival_volatility
from foretest.evaluation.forward.verdicts import claims, judge

PAIR = Pair("reader", "")


class Reader(foretest.Forecaster):
    """Says what its column does."""

    trusted: ClassVar[bool] = True
    says: str

    def predict(self, bars, origins):
        return foretest.Forecast(**{self.says: bars["said"].to_numpy()[origins]})


def claim_of(bars, says):
    config = study(bars, {"reader": {"model": Reader, "says": says}})
    config["data"] |= {"accept_jumps": True}
    return claims(record_of(config | {"walk_forward": {"train": 30, "test": 10_000}}))[PAIR]


def with_gaps(moves, gaps):
    bars = bars_from_returns(gaps + moves)
    bars = bars.assign(open=bars["open"] * np.exp(gaps))
    return bars.assign(high=1.001 * bars.iloc[:, :4].max(axis=1), low=bars.iloc[:, :4].min(axis=1))


def assert_only_the_loophole_wins(claim, kind, has_seen_the_gap):
    lenient = replace(claim, strict=claim.strict[:1] if has_seen_the_gap else ())
    assert judge(PAIR, lenient, 2).verdict == "better"
    assert judge(PAIR, claim, 2)[-2:] == ("no_different", kind.loophole)


@pytest.mark.parametrize("seen", [0.0, 0.02])
def test_the_log_drift_is_no_skill_even_with_a_look_at_the_gap(seen):
    """No price is expected to rise or fall."""
    rng, bars = np.random.default_rng(0), {}
    for number in range(20):
        moves, gaps = (rng.normal(-(size**2) / 2, size, 1500) for size in (0.1, 0.06))
        said = -0.005 + seen * np.r_[gaps[1:], 0]
        bars[f"S{number}"] = with_gaps(moves, gaps).assign(said=said)
    assert_only_the_loophole_wins(claim_of(bars, "log_returns"), RETURN, seen)


@pytest.mark.parametrize("seen", [0.0, 0.03])
def test_the_base_rate_is_no_skill_even_with_a_look_at_the_gap(seen):
    """Small rises and rare falls, which the short training window happened not to show."""
    rng = np.random.default_rng(0)
    moves, gaps = 0.01 * (1 - rng.exponential(size=3000)), rng.normal(0, 0.003, 3000)
    moves[:30] *= -1
    bars = with_gaps(moves, gaps).assign(said=0.63 + seen * np.sign(np.r_[gaps[1:], 0]))
    assert_only_the_loophole_wins(claim_of(bars, "p_up"), DIRECTION, seen)


def test_the_time_of_day_is_no_skill():
    sizes = np.tile(np.repeat([0.002, 0.008], 12), 60)
    bars = bars_from_returns(sizes * np.random.default_rng(0).standard_normal(len(sizes)), freq="h")
    claim = claim_of(bars.assign(said=np.roll(sizes, -1)), "volatility")
    assert judge(PAIR, replace(claim, beats=claim.beats[:1]), 2).verdict == "better"
    assert judge(PAIR, claim, 2).verdict == "no_different"


def test_nor_is_the_recent_volatility_scaled_for_mondays():
    rows = np.arange(3000)
    mondays = np.where(rows % 5, 0.8, 1.6)
    risk = 0.01 * np.exp(np.sin(rows / 150)) * mondays
    bars = bars_from_returns(risk * np.random.default_rng(0).standard_normal(len(rows)))
    recent = rival_volatility(bars["close"].to_numpy())
    claim = claim_of(bars.assign(said=recent * np.roll(mondays, -1)), "volatility")
    assert judge(PAIR, replace(claim, leads=()), 2).verdict == "better"
    assert judge(PAIR, claim, 2).verdict == "no_different"
