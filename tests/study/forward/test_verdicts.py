"""What a forward test says of each kind of forecast, with skill and without."""

from typing import ClassVar

import numpy as np
import pytest
from daily_looks import from_the_close, record_of, toss_study
from journals import keep, track
from small_studies import rows_of
from synthetic import ar1_returns, bars_from_returns, random_walk

import foretest
from foretest.core.kinds import KINDS
from foretest.core.labels import Pair
from foretest.evaluation.forward.verdicts import claims, judge


class Momentum(foretest.Forecaster):
    """The last return, said in any kind."""

    trusted: ClassVar[bool] = True
    says: str = "log_returns"
    sign: int = 1

    def predict(self, bars, origins):
        move = self.sign * np.log(bars["close"]).diff().to_numpy()[origins]
        steps = np.ones(self.horizon)
        said = {
            "log_returns": 0.7 * move[:, None] * steps,
            "p_up": 0.5 + 0.25 * np.sign(move)[:, None] * steps,
            "score": move,
            "volatility": np.sqrt(0.8 * move**2 + 4e-5),
        }
        return foretest.Forecast(**{self.says: said[self.says]})


def trending(count, symbols=1):
    returns = {f"S{n}": ar1_returns(count, 0.9, volatility=0.006, seed=n) for n in range(symbols)}
    return {symbol: bars_from_returns(each) for symbol, each in returns.items()}


def config_of(bars, forecasters):
    return {
        "data": {"files": bars},
        "walk_forward": {"train": 30, "test": 1000},
        "forecasters": forecasters,
        "strategies": {"swing": {"rule": "threshold", "short": True}},
    }


EVERY_KIND = {kind.field: {"model": Momentum, "says": kind.field, "horizon": 2} for kind in KINDS}


def test_every_kind_is_scored_as_in_a_run(tmp_path):
    bars = {symbol: random_walk(35, seed=seed) for seed, symbol in enumerate("ABCDE")}
    config = config_of(bars, EVERY_KIND)
    keep(tmp_path / "journal", config, bars["A"].index[30:])
    live, backtest = track(tmp_path / "journal"), foretest.run(config, save=False, jobs=1)
    results = rows_of(live.forward.results, strategy="").set_index("forecaster")
    for kind in KINDS:
        own, theirs = (
            rows_of(each.scores.forecasters, forecaster=kind.field)[kind.relative_score].item()
            for each in (live, backtest)
        )
        assert own == pytest.approx(theirs) == results["live"][kind.field]


def test_real_skill_of_every_kind_is_better_and_its_opposite_worse():
    opposite = {"opposite": {"model": Momentum, "sign": -1}}
    record = record_of(config_of(trending(500, 5), EVERY_KIND | opposite))
    verdicts = {pair: judge(pair, claim, 20).verdict for pair, claim in claims(record).items()}
    assert {verdicts[Pair(kind.field, "")] for kind in KINDS} == {"better"}
    assert {verdicts[Pair(k.field, "swing")] for k in KINDS if k.is_traded} == {"edge"}
    assert {verdicts[Pair("opposite", strategy)] for strategy in ("", "swing")} == {"worse"}


def test_holding_a_rising_market_at_random_is_no_edge():
    for seed in range(3):
        record = record_of(toss_study(seed, 750, drift=1.0, hold=21))
        pair = Pair("toss", "rule")
        assert record.ledgers[pair]["equity"]["equity"][-1] > 150_000
        assert judge(pair, claims(record)[pair], 1).verdict == "no_evidence"


class EarlyRiser(foretest.Forecaster):
    """Writes each morning, when it has seen where the market will open."""

    trusted: ClassVar[bool] = True
    says: str = "log_returns"
    gaps: ClassVar = 0.01 * np.random.default_rng(3).standard_normal(601)

    def predict(self, bars, origins):
        gap = self.gaps[origins + 1]
        said = {
            "log_returns": 0.3 * gap[:, None],
            "p_up": 0.5 + 0.1 * np.sign(gap)[:, None],
            "volatility": np.sqrt(0.5 * gap**2 + 9e-5),
        }
        return foretest.Forecast(**{self.says: said[self.says]})


def test_to_know_the_gap_is_no_skill():
    gaps = EarlyRiser.gaps[:-1]
    bars = bars_from_returns(gaps + ar1_returns(600, 0.0, volatility=0.006))
    bars = bars.assign(open=bars["open"] * np.exp(gaps))
    bars = bars.assign(high=1.001 * bars.iloc[:, :4].max(axis=1), low=bars.iloc[:, :4].min(axis=1))
    kinds = "log_returns", "p_up", "volatility"
    forecasters = {kind: {"model": EarlyRiser, "says": kind} for kind in kinds}
    found = claims(record_of(config_of({"A": bars}, forecasters)))
    for pair in (Pair(kind, "") for kind in kinds):
        claim = found[pair]
        assert judge(pair, from_the_close(claim), 2).verdict == "better"
        assert judge(pair, claim, 2).verdict == "no_different"
