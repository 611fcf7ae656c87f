"""A finding has one verdict wherever it is read, and no second look can win one."""

import json
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from synthetic import ar1_returns, bars_from_returns, random_walk

import foretest
from foretest.core.errors import InputError
from foretest.evaluation.significance import SIZE
from foretest.study.store import publishing
from foretest.study.trials.entries import entry_of

RISK = np.random.default_rng(1).choice([0.007, 0.014], 500)
RISKY = bars_from_returns(RISK * np.random.default_rng(2).standard_normal(500))


@pytest.fixture(autouse=True)
def without_reports(monkeypatch):
    for step in ("_write_pages", "_unit_roots"):
        monkeypatch.setattr(publishing, step, lambda *_: None)


class Echo(foretest.Forecaster):
    trusted: ClassVar[bool] = True

    def predict(self, bars, origins):
        moves = np.log(bars["close"]).diff().to_numpy()[origins, None] / 2
        return foretest.Forecast(log_returns=moves.repeat(self.horizon, axis=1))


class Beside(foretest.Forecaster):
    """No change in the price, and the true volatility times `scale`."""

    trusted: ClassVar[bool] = True
    scale: float = 1.0

    def predict(self, bars, origins):
        volatility = self.scale * np.roll(RISK, -1)[origins]
        return foretest.Forecast(log_returns=np.zeros((len(origins), 1)), volatility=volatility)


def run(bars, model, out=None, train=100, horizon=1, **settings):
    study = {
        "data": {"files": {"A": bars}},
        "horizon": horizon,
        "walk_forward": {"train": train, "test": 5000},
        "forecasters": {"mine": {"model": model, **settings}},
        "strategies": {"swing": {"rule": "threshold", "short": True}},
        "tearsheets": 0,
    }
    return foretest.run(study, out=out, save=bool(out), jobs=1)


def test_a_volatility_beside_prices_must_survive_earlier_runs_in_every_table(tmp_path):
    run(RISKY, Beside, tmp_path / "first", scale=2)
    result = run(RISKY, Beside, tmp_path / "second", scale=1.04)
    row = result.scores.forecasters.iloc[-1]
    assert result.scores.surviving_p["better"] < row["volatility_p_value"] < SIZE
    assert "does not survive 2 trials" in row["volatility_reason"]
    assert row["volatility_verdict"] == "unproven"
    result.to_csv(tmp_path)
    assert pd.read_csv(tmp_path / "forecaster_scores.csv")["volatility_verdict"][1] == "unproven"
    summary = (result.path / "summary.json").read_text()
    assert json.loads(summary)["forecasters"][-1]["volatility_verdict"] == "unproven"

    (result.path / "summary.json").write_text(summary.replace('"unproven"', '"better"'))
    older = foretest.load_run(result.path)
    assert older.scores.forecasters.iloc[-1]["volatility_verdict"] == "unproven"


def test_a_forecaster_with_only_its_first_steps_tested_is_a_trial_and_the_headline_says_so():
    result = run(random_walk(200), Echo, horizon=5)
    assert np.isnan(result.scores.forecasters["p_value"].iloc[-1])
    assert "mine could not be tested overall" in result.scores.headline
    assert list(entry_of(result).forecasters.totals) == ["mine"]


def test_a_comparison_keeps_a_finding_but_cannot_make_one():
    bars = bars_from_returns(np.r_[ar1_returns(400, -0.5), ar1_returns(300, 0.6, seed=1)])
    whole, late = run(bars, Echo), run(bars, Echo, train=400)
    assert "edge" not in set(whole.scores.backtests["verdict"])
    board = foretest.compare([whole, late], save=False).leaderboard.set_index("forecaster")
    verdicts = board[["forecast_verdict", "verdict"]]
    assert list(verdicts.loc["study-2/mine"]) == ["better", "edge"]
    assert list(verdicts.loc["study-1/mine"]) == ["no_different", "no_evidence"]
    assert "its own run did not find it" in board.loc["study-1/mine", "reason"]


@pytest.mark.parametrize("preface", ["", "Only the bars after 2020-01-01 count. "])
def test_a_comparison_gives_the_reason_for_which_the_run_itself_withheld_a_finding(preface):
    bars = bars_from_returns(ar1_returns(400, 0.6))
    first, second = run(bars, Echo), run(bars, Echo)
    reason = "Its gain rests on a column: it shows none without it.\nGive it a lag."
    for table, verdict in (("forecasters", "no_different"), ("backtests", "no_evidence")):
        getattr(first.scores, table)[["verdict", "reason"]] = verdict, preface + reason
    scores = foretest.compare([first, second], save=False).scores
    for table in (scores.forecasters, scores.backtests):
        assert table.set_index("forecaster").loc["study-1/mine", "reason"] == reason


def test_in_a_comparison_one_finding_does_not_vouch_for_another():
    bars = bars_from_returns(ar1_returns(600, 0.7))
    first, second = (run(bars, Echo, horizon=2) for _ in range(2))
    first.scores.forecasters["verdict"] = "no_different"
    first.scores.forecasts.loc[first.scores.forecasts["step"] == 2, "verdict"] = "no_different"
    scores = foretest.compare([first, second], save=False).scores
    verdicts = pd.concat([scores.forecasters, scores.forecasts]).groupby("forecaster")["verdict"]
    assert list(verdicts.get_group("study-1/mine")) == ["no_different", "better", "no_different"]
    assert list(verdicts.get_group("study-2/mine")) == ["better"] * 3


def test_a_run_is_not_compared_with_itself():
    with pytest.raises(InputError, match="study is named twice"):
        foretest.compare([run(random_walk(200), Echo)] * 2, save=False)
