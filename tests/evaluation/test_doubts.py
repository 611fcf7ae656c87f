"""A good verdict must hold under each doubtful reading, whatever the kind of forecast."""

import numpy as np
import pandas as pd
import pytest
from records import equity_rows, forecast_rows, make_record, score_rows
from synthetic import bars_from_returns

from foretest.evaluation.doubts import registry
from foretest.evaluation.doubts.base import Doubt
from foretest.evaluation.doubts.together import Together
from foretest.evaluation.forecasts.skill import Comparison, skill_verdicts
from foretest.evaluation.score import score

COUNT = 300


@pytest.fixture(scope="module")
def record():
    """Everything in it knows the next bar."""
    moves = np.random.default_rng(0).normal(0, 0.01, (5, COUNT))
    bars = {name: bars_from_returns(own) for name, own in zip("ABCDE", moves, strict=True)}
    close = pd.DataFrame({name: own["close"] for name, own in bars.items()})
    coming = np.log(close).diff().shift(-1).fillna(0.01)
    first = coming["A"].to_numpy()
    sized = forecast_rows("A", bars["A"], "risk", 0).assign(volatility=np.abs(first))[25:]
    forecasts = [
        forecast_rows("A", bars["A"], "price", 0, moves=first / 2),
        forecast_rows("A", bars["A"], "side", 0, p_up=0.5 + np.sign(first) / 5),
        sized,
        score_rows(close, "order", coming),
    ]
    traded = equity_rows(bars["A"], "price", "rule", 0, np.sign(first))
    return make_record(bars, 0, forecasts, [traded])


def coming_in(record):
    return np.log(record.market.bars["A"]["close"]).diff().shift(-1).fillna(0.01).to_numpy()


def doubt_of(start, stop):
    """About the bars between those shares of them all."""

    class Early(Doubt):
        rests_on, advice = "the early bars", "check them."

        def covers(self, times):
            rows = self.record.market.calendar.searchsorted(times)
            return (rows >= start * COUNT) & (rows < stop * COUNT)

        def returns(self, curve):
            return curve.trading_returns * self.covers(curve.bars["time"][1:])

        def reread(self, label):
            return self.without(label, self.covers(self.forecasts_of(label)["time"]))

    return Early


def scores_doubting(record, monkeypatch, *doubts):
    monkeypatch.setattr(registry, "DOUBTS", doubts)
    scores = score(record, seed=0)
    tables = [scores.forecasters, scores.forecasts, scores.backtests]
    rows = pd.concat(tables).query("forecaster not in ['naive', 'none']")
    assert len(rows) == 8
    return rows, scores.headline


def test_skill_outlasts_a_doubt_about_some_bars(record, monkeypatch):
    rows, _ = scores_doubting(record, monkeypatch, doubt_of(0, 0.1), doubt_of(0.1, 0.2))
    assert set(rows["verdict"]) == {"better", "edge"}


def test_a_gain_that_is_all_in_doubt_has_no_good_verdict(record, monkeypatch):
    rows, headline = scores_doubting(record, monkeypatch, doubt_of(0, 1), doubt_of(0, 0.1))
    assert set(rows["verdict"]) == {"no_different", "no_evidence"}
    assert set(rows["reason"]) == {"Its gain rests on the early bars: check them."}
    assert set(rows["p_value"]) == {1}
    assert "the gain of price under rule rests on the early bars" in headline
    assert "The gain of price, side and 2 others rests on the early bars." in headline


def test_one_flaw_does_not_cover_for_another(record, monkeypatch):
    rows, _ = scores_doubting(record, monkeypatch, doubt_of(0, 0.5), doubt_of(0.5, 1))
    assert rows["reason"].str.contains(Together.rests_on).all()


def test_nor_do_prices_inside_bars(record, monkeypatch):
    rows = equity_rows(record.market.bars["A"], "price", "rule", 0, np.sign(coming_in(record)))
    gains = rows["equity"].diff().fillna(0)
    rows["intrabar_gain"] = gains.where(np.arange(COUNT) >= COUNT / 2, 0)
    record = make_record(
        record.market.bars, 0, [record.forecasts.query("forecaster == 'price'")], [rows]
    )
    assert score(record, seed=0).backtests["verdict"][0] == "edge"
    monkeypatch.setattr(registry, "DOUBTS", [doubt_of(0, 0.5)])
    assert Together.rests_on in score(record, seed=0).backtests["reason"][0]


def test_a_verdict_that_falls_because_another_did_blames_no_doubt_of_its_own(record, monkeypatch):
    """Once the stronger has fallen, the weaker must allow for both."""
    bars, noise = record.market.bars["A"], np.random.default_rng(1).normal(0, 0.01, COUNT)
    coming = coming_in(record)
    weak = np.sign(0.12 * coming + noise)
    traded = [
        equity_rows(bars, "f", "sure", 0, np.sign(coming)),
        equity_rows(bars, "f", "weak", 0, weak),
    ]
    both = make_record({"A": bars}, 0, [forecast_rows("A", bars, "f", 0, moves=coming)], traded)
    assert list(score(both, seed=0).backtests["verdict"][:2]) == ["edge", "edge"]

    class Leak(Doubt):
        rests_on, advice = "a leak", "mend it."

        def returns(self, curve):
            gain = curve.trading_returns.mean()
            return np.full(COUNT - 1, gain if curve.pair.strategy == "sure" else gain / 100)

    monkeypatch.setattr(registry, "DOUBTS", [Leak])
    leak, luck, _ = score(both, seed=0).backtests["reason"]
    assert "a leak" in leak and "could be luck" in luck

    rivals = [
        Comparison("Sure", 1, 1e-9, 1, "A leak."),
        Comparison("Weak", 1, 0.03, 0.031, "Ticks."),
    ]
    leak, luck = skill_verdicts(rivals)["reason"]
    assert leak == "A leak." and "could be luck" in luck
