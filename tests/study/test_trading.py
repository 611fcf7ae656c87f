"""Which backtests a study makes, and on what terms."""

import numpy as np
import pytest
from small_studies import rows_of, run
from synthetic import bars_from_returns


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
