import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from small_studies import run, study
from synthetic import random_walk

import foretest
from foretest.forecasters.baselines import Drift
from foretest.forecasters.supervised.samples import Windows
from foretest.strategies import batch

BARS = random_walk(500)
# A figure that is published every fifth bar.
WITH_HOLES = BARS.assign(survey=BARS["close"].where(np.arange(500) % 5 == 0))

RECIPES = {
    "honest": lambda bars: bars["close"].rolling(5).mean(),
    "shift": lambda bars: bars["close"].shift(-1),
    "padded shift": lambda bars: bars["close"].shift(-1).ffill(),
    "centred": lambda bars: bars["close"].rolling(5, center=True, min_periods=1).mean(),
    "scaler": lambda bars: bars["close"] * (1 - 0.01 * (bars["close"] / bars["close"].mean() - 1)),
    "faint": lambda bars: bars["close"] * (1 + 1e-8 * np.sign(bars["close"].diff(-1).fillna(0))),
    "backfill": lambda bars: bars["survey"].bfill().fillna(bars["close"]),
}
LEAKS = list(RECIPES)[1:]


class Recipe(foretest.Forecaster):
    recipe: str

    def predict(self, bars, origins):
        return RECIPES[self.recipe](bars).to_numpy()[origins]


class Unchecked(Recipe):
    """Spared the check of every run, as built-in models are, so that only the audit sees it."""


Unchecked.trusted = True


class RawArray(bt.Strategy):
    def next(self):
        closes, now = self.data.close.array, len(self.data) - 1
        rises = now + 1 < len(closes) and closes[now + 1] > closes[now]
        self.order_target_size(target=10 * rises)


@pytest.mark.parametrize("recipe", LEAKS)
def test_an_ordinary_run_fails_on_a_leaking_forecaster_and_keeps_the_rest(recipe):
    forecasters = {"leaky": Recipe(recipe=recipe), "fair": Recipe(recipe="honest")}
    with pytest.raises(foretest.ForetestError, match="leaky: A, fold 0: look-ahead") as caught:
        run(WITH_HOLES, forecasters)
    assert set(caught.value.result.equity["forecaster"]) == {"naive", "fair", "none"}


def test_a_subclass_of_a_built_in_model_is_checked_too():
    class Peeking(Drift):
        def predict(self, bars, origins):
            return RECIPES["padded shift"](bars).to_numpy()[origins]

    with pytest.raises(foretest.ForetestError, match="look-ahead"):
        run(BARS, {"leaky": Peeking})


def test_an_ordinary_run_fails_on_a_leaking_strategy():
    with pytest.raises(foretest.ForetestError, match="peek: look-ahead") as caught:
        run(BARS, {}, strategies={"peek": RawArray})
    assert set(caught.value.result.equity["strategy"]) == {"buy_and_hold"}


@pytest.mark.parametrize("recipe", LEAKS[1:])
def test_the_audit_names_a_leaking_forecaster_and_its_first_changed_bar(recipe):
    forecasters = {"leaky": Unchecked(recipe=recipe), "fair": Unchecked(recipe="honest")}
    audit = foretest.audit(study(WITH_HOLES, forecasters), cuts=4, jobs=1)
    [finding] = audit.findings
    assert finding.subject == "leaky"
    assert "forecasts first changed at 20" in finding.text
    assert "fair" in audit.subjects and not audit.passed


def test_the_first_changed_bar_of_a_one_bar_shift_is_the_cut():
    audit = foretest.audit(study(BARS, {"leaky": Unchecked(recipe="padded shift")}), cuts=1)
    assert audit.cuts == (BARS.index[200],)
    assert f"first changed at {BARS.index[200].date()}" in audit.findings[0].text


def test_the_audit_itself_catches_a_strategy_that_reads_a_raw_array(monkeypatch):
    monkeypatch.setattr("foretest.study.replays.check_strategy", lambda *_: None)
    [finding] = foretest.audit(study(BARS, {}, strategies={"peek": RawArray}), jobs=1).findings
    assert finding.subject == "peek"
    assert "orders first changed" in finding.text


def test_the_audit_catches_a_batch_that_weighs_a_row_ahead(monkeypatch):
    table = batch.Batch._table

    def ahead(self, weigher, settings, rows, members):
        return table(self, weigher, settings, np.minimum(rows + 1, rows[-1]), members)

    monkeypatch.setattr(batch.Batch, "_table", ahead)
    strategies = {"s": {"rule": "proportional", "short": True, "grid": {"band": [0, 0.001]}}}
    config = study(BARS, {"f": Unchecked(recipe="honest")}, strategies=strategies)
    findings = foretest.audit(config, cuts=2, jobs=1).findings
    assert [each.subject for each in findings] == ["f under s[band=0]", "f under s[band=0.001]"]


def test_the_audit_catches_a_pooled_model_whose_joined_windows_end_a_bar_late(monkeypatch):
    joined = Windows.joined

    def late(parts):
        windows = joined(parts)
        return Windows(windows.features, windows.ends + 1, windows.length)

    monkeypatch.setattr(Windows, "joined", late)
    bars = {"A": BARS, "B": random_walk(500, seed=1)}
    config = study(bars, {"it": {"model": "sklearn", "pooled": True}})
    assert [each.subject for each in foretest.audit(config, cuts=1, jobs=1).findings] == ["it"]


def test_the_audit_passes_ragged_symbols_ensembles_searches_and_stops():
    bars = {
        "A": BARS,
        "LATE": random_walk(500, seed=1).iloc[130:],
        "DAILY": random_walk(560, seed=2, freq="D"),
    }
    forecasters = {
        "drift": "drift",
        "knn": {"model": "knn", "other_symbols": ["A"], "pooled": True},
        "both": {"model": "ensemble", "members": ["drift", "naive"]},
    }
    strategies = {
        "sized": {"rule": "proportional", "target_volatility": 0.1, "trailing_stop": 0.02},
        "tuned": {"rule": "threshold", "schedule": "weekly", "search": {"short": [True, False]}},
    }
    config = study(
        bars, forecasters, strategies=strategies, walk_forward={"train": 250, "test": 150}
    )
    audit = foretest.audit(config, cuts=4, jobs=1, cache=False)
    assert audit.findings == ()
    assert len(audit.subjects) == 4 + 4 * 2 + 1


@pytest.mark.parametrize("seed", range(3))
def test_a_leak_that_only_holds_back_a_few_orders_is_caught(seed):
    class Veto(bt.Strategy):
        def __init__(self):
            close = pd.Series(self.data.close.array)
            self.buys = ((close.pct_change() < -0.015) & ~(close.shift(-1) < close)).to_numpy()

        def next(self):
            self.order_target_size(target=int(self.buys[len(self) - 1]))

    with pytest.raises(foretest.ForetestError, match="veto: look-ahead"):
        run(random_walk(500, seed=seed), {}, strategies={"veto": Veto})


@pytest.mark.parametrize("seed", range(3))
def test_a_leak_that_only_dodges_rare_crashes_is_caught(seed):
    class Dodges(foretest.Forecaster):
        def predict(self, bars, origins):
            crash = bars["close"].pct_change().shift(-1) < -0.022
            return (bars["close"] * np.where(crash, 0.99, 1.0002)).to_numpy()[origins]

    with pytest.raises(foretest.ForetestError, match="look-ahead"):
        run(random_walk(900, seed=seed), {"it": Dodges}, walk_forward={"holdout": 0.7})


def test_an_input_symbol_may_be_listed_after_a_cut():
    class Reads(foretest.Forecaster):
        def predict(self, bars, origins):
            return (bars["close"] + bars["LATE"].fillna(0) / 1000).to_numpy()[origins]

    bars = {"A": BARS, "LATE": random_walk(500, seed=1).iloc[420:]}
    assert foretest.audit(study(bars, {"it": Reads(other_symbols=["LATE"])}), cuts=1).passed
