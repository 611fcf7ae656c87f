"""Which backtests a study makes, and on what terms."""

import numpy as np
import pytest
from small_studies import rows_of, run, study
from synthetic import ar1_returns, bars_from_returns, random_walk

import foretest


def test_the_yardstick_holds_on_where_other_backtests_are_ruined():
    crash_and_rebound = bars_from_returns(np.r_[[0.001] * 200, [-0.02] * 50, [0.02] * 100])
    result = run(crash_and_rebound, strategies={"hold": "buy_and_hold"}, broker={"ruin_level": 0.5})
    last = result.equity.groupby("strategy").last()
    assert last["exposure"].to_dict() == {"hold": 0, "buy_and_hold": pytest.approx(1)}


def test_each_forecaster_trades_under_each_strategy_on_the_same_bars():
    result = run(strategies={"flat": "threshold", "both": {"rule": "threshold", "short": True}})
    pairs = result.equity.groupby(["forecaster", "strategy"])["time"].agg(["min", "max", "size"])
    assert len(pairs) == 2 * 2 + 1 and len(pairs.drop_duplicates()) == 1
    assert rows_of(result.fills, forecaster="naive").empty


def test_no_edge_is_found_against_a_yardstick_that_could_not_buy():
    rising = {name: bars_from_returns(ar1_returns(500, 0, seed=1) + 0.003) for name in "ABCDEFGHIJ"}
    result = run(rising, strategies={"top": {"rule": "top_k", "k": 1}}, broker={"lot_size": 200})
    top = rows_of(result.scores.backtests, forecaster="drift").iloc[0]
    assert top["total_return"] > 0.5
    assert (top["verdict"], "no yardstick" in top["reason"]) == ("no_evidence", True)


def test_a_year_is_counted_on_the_tested_bars():
    bars = {"STOCK": random_walk(2000), "COIN": random_walk(900, freq="D", start="2005-03-01")}
    result = run(bars, walk_forward={"holdout": 500})
    assert result.market.bars_per_year == pytest.approx(365, rel=0.02)


def test_weekly_closes_alone_get_no_invented_range():
    config = study(walk_forward={"train": 50})
    config["data"] = {"files": {"A": random_walk(500)[["close"]]}, "resample": "1w"}
    bars = foretest.run(config, save=False).market.bars["A"]
    assert bars["high"].equals(bars["low"]) and len(bars) == 100
