"""Gains and studies with nothing in them, looked at after every bar."""

from dataclasses import replace
from math import log
from typing import ClassVar

import numpy as np
from scipy.signal import lfilter
from synthetic import bars_from_returns

import foretest
from foretest.core.labels import Verdict
from foretest.evaluation.forward.sequence import Gains
from foretest.evaluation.forward.verdicts import allowance, claims, judge
from foretest.evaluation.significance import SIZE
from foretest.study.config.resolve import resolve_study
from foretest.study.jobs.scheduler import start_scheduler
from foretest.study.pipeline import load_data, run_stages

YEAR = 252
TRAIN = 60
NEAR = 2


def clustered(rng, count):
    """Fat-tailed, with a volatility that wanders."""
    log_volatility = lfilter([0.1], [1, -0.98], rng.standard_normal(count))
    return np.exp(log_volatility) * rng.standard_t(4, count) / np.sqrt(2)


def overlapping(rng, count, horizon):
    """A slow forecast times the sum of the next `horizon` returns."""
    sums = np.convolve(clustered(rng, count + horizon - 1), np.ones(horizon), "valid")
    return Gains(sums * lfilter([1], [1, -0.98], rng.standard_normal(count)), horizon)


NO_GAIN = {
    "Normal": lambda rng, n: Gains(rng.standard_normal(n)),
    "Student's t, 2.5 degrees": lambda rng, n: Gains(rng.standard_t(2.5, n)),
    "Clustered volatility": lambda rng, n: Gains(clustered(rng, n)),
    "Skewed like QLIKE": lambda rng, n: Gains(1 - rng.standard_normal(n) ** 2),
    "A large loss in 20 bars": lambda rng, n: Gains(1 - 20.0 * (rng.random(n) < 0.05)),
    "A crash of 10 deviations a year": lambda rng, n: Gains(
        rng.standard_normal(n) + 10 * (1 / YEAR - (rng.random(n) < 1 / YEAR))
    ),
    "Horizon 5": lambda rng, n: overlapping(rng, n, 5),
    "Horizon 21": lambda rng, n: overlapping(rng, n, 21),
}


def first_verdict(gains, allowed=1):
    """After how many bars its p-value is first 5% or less. Infinite if it never is."""
    found = np.flatnonzero(gains.log_wealth() >= log(allowed / SIZE))
    return found[0] + 1 if len(found) else np.inf


def fools_a_t_test(gains):
    """With a look after every bar from the thirtieth."""
    errors = np.sqrt(gains.overlap * (gains.values**2).cumsum())
    return bool((gains.values.cumsum() > 1.645 * errors)[30:].any())


class Toss(foretest.Forecaster):
    """A side at random, kept for `hold` bars, and said in any kind."""

    trusted: ClassVar[bool] = True
    says: str = "log_returns"
    hold: int = 1
    draw: int = 0

    def predict(self, bars, origins):
        rng = np.random.default_rng([self.draw, *map(ord, self.symbol)])
        side = rng.standard_normal(len(bars))[origins // self.hold, None]
        steps = np.arange(1, self.horizon + 1)
        said = {
            "log_returns": 2e-4 * np.sign(side) * steps,
            "p_up": 0.5 + 0.01 * np.sign(side) + 0 * steps,
            "score": side[:, 0],
            "volatility": 0.01 * np.exp(0.05 * side[:, 0]),
        }
        return foretest.Forecast(**{self.says: said[self.says]})


def toss_study(seed, bars, *, symbols=1, drift=0.0, rule=None, **toss):
    """No mean return differs from `drift` a year, and trading is free."""
    rng, data = np.random.default_rng([seed, 7]), {}
    for number in range(symbols):
        is_steady = toss.get("says") == "volatility"  # or there would be something to forecast
        moves = rng.standard_normal(TRAIN + bars) if is_steady else clustered(rng, TRAIN + bars)
        simple = np.clip(0.01 * moves, -0.5, 0.5) + drift / YEAR
        data[f"S{number}"] = bars_from_returns(np.log1p(simple), seed=seed)
    return {
        "data": {"files": data, "accept_jumps": True},
        "walk_forward": {"train": TRAIN, "test": bars},
        "forecasters": {"toss": {"model": Toss, "draw": seed, **toss}},
        "strategies": {"rule": rule or {"rule": "threshold"}},
        "broker": {"commission_bps": 0, "slippage_bps": 0},
    }


def ever_passes(config):
    """Whether any daily look at a journal that was always on time finds `better` or `edge`.

    Such a journal holds what the backtest does. Some rivals are fitted by hindsight, and are taken
    here from the last bar. So a look counts even if its gains have only come near to a verdict
    against those, and the study is then cut at that bar and judged.
    """
    record = record_of(config)
    whole, calendar = claims(record), record.market.calendar
    allowed, looks = allowance(1, len(whole)), set()
    for claim in whole.values():
        count = min(len(each.values) for each in claim.beats)
        wealth = np.min([each.log_wealth()[:count] for each in claim.beats], axis=0)
        looks |= set(calendar[-count:][wealth >= log(allowed / SIZE / NEAR)])
    return any(
        judge(pair, claim, allowed).verdict in (Verdict.BETTER, Verdict.EDGE)
        for end in sorted(looks)
        for pair, claim in claims(record_of(config, end.to_pydatetime())).items()
    )


def from_the_close(claim):
    """Without its tests from the next open."""
    beats = claim.beats[: len(claim.beats) // 2]
    return replace(claim, beats=beats, strict=claim.strict[:1], leads=claim.leads[:1])


def record_of(config, end=None):
    study = resolve_study(config | {"data": config["data"] | {"end": end}})
    with start_scheduler(jobs=1, cache=False, cluster=None, progress=False) as scheduler:
        return run_stages(*load_data(study), scheduler).record
