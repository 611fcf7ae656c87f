"""Degenerate and unusual studies, through the whole pipeline. A warning is a failure."""

import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known_studies import Reversion, scores_of
from synthetic import ar1_returns, bars_from_returns, random_walk

import foretest
from foretest.core.scores import SCORES

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
LABELS = {"start", "symbol", "forecaster", "strategy", "step", "fold", "first", "second"}
LABELS |= {"published", "era"}


class Momentum(foretest.Forecaster):
    def predict(self, bars, origins):
        close = bars["close"].to_numpy()
        forecast = close[origins] * (close[origins] / close[origins - 1]) ** 0.4
        return np.outer(forecast, np.ones(self.horizon))


def study(data, train=50, **config):
    config.setdefault(
        "forecasters",
        {
            "drift": {"model": "drift"},
            "momentum": {"model": Momentum},
            "odds": {"model": Reversion, "classifier": True},
        },
    )
    scores = scores_of(data=data, walk_forward={"train": train, "test": 200}, **config)
    for table in tables_of(scores).values():
        assert not np.isinf(table.select_dtypes("number").to_numpy(float)).any()
        assert "reason" not in table or table["reason"].str.fullmatch(r"[A-Z].*\.").all()
    return scores


def tables_of(scores):
    return {name: each for name, each in vars(scores).items() if isinstance(each, pd.DataFrame)}


def row(table, forecaster):
    return table[table["forecaster"] == forecaster].iloc[0]


@pytest.fixture(scope="module")
def ordinary():
    rule = {"rule": "threshold", "grid": {"threshold_bps": [0, 10]}}
    return study({"A": bars_from_returns(ar1_returns(900, 0.4))}, strategies={"rule": rule})


def test_the_headline_names_the_winners_and_counts_the_trials(ordinary):
    assert ordinary.trials == 5  # an idle naive is no trial, nor is a classifier's twin
    assert ordinary.headline.startswith("momentum beat the naive forecast")
    assert ordinary.headline.endswith(
        "show an edge over buy-and-hold after costs, allowing for 5 trials."
    )
    assert ordinary.overfitting_probability < 0.05


def test_every_column_is_declared_defined_and_documented(ordinary):
    manual = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text(encoding="utf-8")
    columns = {name for table in tables_of(ordinary).values() for name in table} - LABELS
    assert columns | {"trials", "overfitting_probability"} == set(SCORES)
    assert columns | {each.name for each in fields(ordinary)} <= set(re.findall(r"`(\w+)`", manual))


def test_flat_prices():
    scores = study({"A": bars_from_returns(np.zeros(200))})
    assert (scores.forecasts["calls"] == 0).all()
    assert scores.forecasts[["r2", "rmse_vs_naive", "hit_ratio"]].isna().all(axis=None)
    assert "better" not in set(scores.forecasts["verdict"])
    assert (scores.backtests["verdict"] == "no_evidence").all()


@pytest.mark.parametrize(("bars", "horizon"), [(52, 1), (53, 2), (75, 5)])
def test_very_short_samples(bars, horizon):
    scores = study({"A": random_walk(bars)}, horizon=horizon)
    assert "too short" in row(scores.forecasters, "momentum")["reason"]
    assert scores.forecasts["p_value"].isna().all()
    assert scores.backtests[["p_value", "sharpe_low", "deflated_sharpe"]].isna().all(axis=None)
    assert "too short" in scores.headline


def test_a_rule_that_never_trades():
    scores = study(
        {"A": random_walk(200)},
        forecasters={"momentum": {"model": Momentum}},
        strategies={"never": {"rule": "threshold", "threshold_bps": 5000}},
    )
    never = row(scores.backtests, "momentum")
    assert never[["total_return", "max_drawdown", "trades", "turnover"]].tolist() == [0, 0, 0, 0]
    assert never[["sharpe", "win_rate", "profit_factor", "break_even_bps"]].isna().all()
    assert (never["verdict"], never["reason"]) == ("no_evidence", "It never traded.")


def test_a_short_that_is_ruined():
    returns = np.r_[np.full(60, -0.01), np.full(8, 0.2), ar1_returns(100, 0)]
    scores = study(
        {"A": bars_from_returns(returns)},
        strategies={"s": {"rule": "threshold", "short": True}},
        broker={"maintenance": 0},
    )
    ruined = row(scores.backtests, "drift")
    assert ruined["total_return"] <= -1
    assert (ruined["cagr"], ruined["verdict"]) == (-1, "worse")


def test_interest_on_cash_does_not_hide_the_fee_on_a_short():
    scores = study(
        {"A": bars_from_returns(ar1_returns(400, 0, volatility=1e-4) - 1e-4)},
        strategies={"s": {"rule": "threshold", "short": True}},
        broker={"cash_rate": 0.3, "borrow_rate": 0.2},
    )
    short = row(scores.backtests, "drift")
    assert short["total_return"] > 0.1
    assert short["verdict"] == "worse"


def test_a_forecaster_that_is_always_long_is_buy_and_hold():
    data = {
        name: bars_from_returns(ar1_returns(400, 0, seed=k) + 0.005) for k, name in enumerate("AB")
    }
    table = study(data).backtests
    drift, hold = row(table, "drift"), row(table, "none")
    assert drift["total_return"] == pytest.approx(hold["total_return"])
    assert drift["verdict"] == "no_evidence"


def test_twins_get_the_same_scores():
    twins = {"one": {"model": Momentum}, "two": {"model": Momentum}}
    scores = study({"A": bars_from_returns(ar1_returns(400, 0.3))}, forecasters=twins)
    for table in (scores.forecasts, scores.all_steps, scores.backtests):
        one, two = (row(table, name).drop("forecaster") for name in twins)
        pd.testing.assert_series_equal(one, two, check_names=False)
    assert scores.overfitting_probability is None


def test_ragged_symbols_are_each_scored_on_their_own_bars():
    data = {
        "WEEKDAYS": random_walk(500, seed=1),
        "DAILY": random_walk(700, seed=2, freq="D"),
        "LATE": random_walk(330, seed=3, start="2000-09-01"),
        "GONE": random_walk(53, seed=4, freq="D"),
    }
    scores = study(data, horizon=3)
    counts = scores.forecasts.pivot(index=["symbol", "step"], columns="forecaster", values="n")
    assert (counts.nunique(axis=1) == 1).all()
    assert counts.loc["DAILY", "odds"].tolist() == [649, 648, 647]
    assert counts.loc["GONE", "odds"].tolist() == [2, 1, 0]
    assert (
        scores.forecasters["n"].tolist() == counts.sum()[scores.forecasters["forecaster"]].tolist()
    )
    assert row(scores.forecasters, "momentum")["verdict"] == "worse"


def test_intraday_scores_are_annualised_by_the_bars_in_a_year():
    returns = ar1_returns(600, 0, volatility=0.001)
    hold = row(study({"A": bars_from_returns(returns, freq="h")}).backtests, "none")
    assert hold["volatility"] == pytest.approx(returns[51:].std() * np.sqrt(24 * 365.25), rel=0.01)
    years = 549 / (24 * 365.25)
    assert (1 + hold["cagr"]) ** years == pytest.approx(1 + hold["total_return"], rel=1e-3)


def test_a_study_of_strategies_alone():
    scores = study(
        {"A": random_walk(200)}, forecasters={}, strategies={"all": {"rule": "buy_and_hold"}}
    )
    assert scores.headline.startswith("There is no forecaster")
    assert scores.pairs.empty
