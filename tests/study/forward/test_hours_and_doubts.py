"""A forward verdict needs known hours and real opens, and is no easier to fool than a run's."""

from datetime import timedelta
from typing import ClassVar
from unittest.mock import patch

import numpy as np
import pytest
from daily_looks import from_the_close, record_of
from journals import keep, track
from small_studies import study
from synthetic import ar1_returns, bars_from_returns, random_walk

import foretest
from foretest.core.labels import Pair
from foretest.evaluation.forward.verdicts import allowance, claims, judge
from foretest.study.forward.stretch import Stretch


@pytest.mark.parametrize(
    ("freq", "after", "given", "advice"),
    [
        (
            "D",
            timedelta(hours=24),
            {"instruments": {"A": {"session": "00:00-24:00 UTC"}}},
            "session",
        ),
        ("h", timedelta(hours=1), {"data": {"timezone": "UTC"}}, "data.timezone"),
    ],
)
def test_guessed_hours_earn_no_verdict_and_cost_later_stretches_nothing(
    tmp_path, freq, after, given, advice
):
    """Had these coins closed at 16:00, or these stamps been Berlin's, it would know the outcome."""
    bars = random_walk(24, freq=freq)
    config = study(bars, walk_forward={"train": 20})
    first, _ = keep(tmp_path, config, bars.index[20:22], after)
    known = config | given | {"data": config["data"] | given.get("data", {})}
    keep(tmp_path, known, bars.index[22:], after)
    with patch("foretest.evaluation.forward.verdicts.allowance", wraps=allowance) as allowed:
        result = track(tmp_path, stretch=1)
    assert allowed.call_args.args[0] == 1
    assert set(result.forward.entries["timing"]) == {"on_time"}
    assert advice in first.notes[-1].text and advice in result.scores.headline
    reasons = result.forward.results.groupby("stretch")["reason"].first()
    assert [advice in each for each in reasons] == [True, False]


class Told(foretest.Forecaster):
    trusted: ClassVar[bool] = True
    says: str
    leans: tuple[float, ...]

    def predict(self, bars, origins):
        lean = np.array(self.leans)[origins]
        return foretest.Forecast(**{self.says: lean if self.says != "p_up" else 0.5 + lean})


def record_with(bars, leans, says="log_returns"):
    told = {"told": {"model": Told, "says": says, "leans": list(leans)}}
    return record_of(
        study(bars, told, walk_forward={"train": 20, "test": 10_000})
        | {"strategies": {"swing": {"rule": "threshold", "short": True}}}
    )


def with_ranges_mended(bars):
    return bars.assign(high=bars.iloc[:, :4].max(axis=1), low=bars.iloc[:, :4].min(axis=1))


@pytest.mark.parametrize("says", ["log_returns", "p_up"])
def test_a_gap_that_a_stale_open_hides_is_no_skill(says):
    """Two opens in five repeat the last close, and on those mornings it says what it has seen."""
    rng = np.random.default_rng(0)
    gaps, is_stale = 0.01 * rng.standard_normal(900), rng.random(900) < 0.4
    bars = bars_from_returns(gaps + ar1_returns(900, 0.0, volatility=0.004))
    bars = with_ranges_mended(bars.assign(open=bars["open"] * np.exp(gaps * ~is_stale)))
    seen = np.where(is_stale, gaps if says == "log_returns" else 0.3 * np.sign(gaps), 0.0)
    pair = Pair("told", "")
    claim = claims(record_with(bars, np.r_[seen[1:], 0], says))[pair]
    assert judge(pair, from_the_close(claim), 2).verdict == "better"
    assert judge(pair, claim, 2).verdict == "no_different"


@pytest.mark.parametrize("is_real", [False, True])
def test_a_good_verdict_must_outlast_the_doubts_of_a_run(is_real):
    """It bets that a price comes back: from a bad tick, or in a market that does turn."""
    if is_real:
        bars = bars_from_returns(ar1_returns(400, -0.6), gap=0.001)
        leans = -0.6 * np.log(bars["close"]).diff().fillna(0)
    else:
        bars, ticks = random_walk(2000), np.zeros(2000)
        ticks[30::12] = 0.12 * np.random.default_rng(0).choice([-1, 1], len(ticks[30::12]))
        bars = bars.assign(close=bars["close"] * np.exp(ticks))
        bars["open"] = bars["open"] * np.exp(np.r_[0, ticks[:-1]])
        bars, leans = with_ranges_mended(bars), -ticks
    stretch = Stretch([], None, None)
    vars(stretch)["on_time"] = record = record_with(bars, leans)  # years of entries, made at once
    for pair in (Pair("told", ""), Pair("told", "swing")):
        assert judge(pair, claims(record)[pair], 4).is_good
        finding = stretch._finding(pair, 4)
        assert finding.is_good == is_real
        assert ("bad prices" in finding.reason) != is_real
