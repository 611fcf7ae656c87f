"""Forecasts that beat the plain rivals, although they know nothing of what is to come."""

import numpy as np
import pandas as pd
import pytest
from records import forecast_rows
from synthetic import bars_from_returns

from foretest.core.kinds import DIRECTION, RETURN, VOLATILITY
from foretest.core.market.panel import Market, Panel
from foretest.core.volatility import rival_volatility
from foretest.evaluation.forecasts.outcomes import split_outcomes
from foretest.evaluation.forecasts.skill import compare_losses, skill_verdicts
from foretest.evaluation.significance import mean_test

FIRST, COUNT = 50, 3900
SHOCKS = np.random.default_rng(0).standard_normal(COUNT)
HOURS = np.tile([3, 2, 1.4, 1, 0.8, 0.7, 0.6, 0.6, 0.7, 0.8, 1, 1.3, 1.8], COUNT // 13)
SEASONS = np.exp(np.sin(np.arange(COUNT) / 150))
"""Calm and wild spells, so slow that the recent volatility follows them."""
MONDAYS = np.where(np.arange(COUNT) % 5, 0.8, 1.6)


def finding(bars, kind, values):
    """The verdict and reason of forecasts that clearly beat the rivals which use no hindsight."""
    column = kind.to_column(np.broadcast_to(values, COUNT), bars["close"].to_numpy())
    rows = forecast_rows("A", bars, "mine", FIRST).assign(**{kind.column: column[FIRST:]})
    [block] = split_outcomes(rows, Market(Panel.of({"A": bars}), 252.0))
    for rival in kind.rivals(block.history, block.origins, 1, block.base_rate):
        assert mean_test(block.gain_over(rival)).p_above < 0.01
    return tuple(skill_verdicts([compare_losses([block])]).iloc[0][["verdict", "reason"]])


def coming(values):
    return np.roll(values, -1)


def half_hours(returns, zone):
    days = pd.bdate_range("2020-01-06", periods=COUNT // 13).repeat(13)
    local = days + pd.to_timedelta(570 + 30 * (np.arange(COUNT) % 13), "min")
    stamps = local.tz_localize("America/New_York").tz_convert(zone).tz_localize(None)
    return bars_from_returns(returns).set_axis(stamps.rename("time"))


@pytest.mark.parametrize("zone", ["America/New_York", "UTC"])
def test_the_time_of_day_is_no_skill(zone):
    bars = half_hours(0.002 * HOURS * SHOCKS, zone)
    assert finding(bars, VOLATILITY, 0.002 * coming(HOURS))[0] == "no_different"


def test_nor_is_it_where_trading_never_stops():
    busy = 1 + 2 * (np.arange(COUNT) % 24 < 4)
    bars = bars_from_returns(0.002 * busy * SHOCKS, freq="h")
    assert finding(bars, VOLATILITY, 0.002 * coming(busy))[0] == "no_different"


def test_knowing_more_than_the_time_of_day_is_skill():
    risk = 0.002 * HOURS * np.random.default_rng(1).choice([0.5, 1.5], COUNT)
    assert finding(half_hours(risk * SHOCKS, "UTC"), VOLATILITY, coming(risk))[0] == "better"


def test_ten_days_of_minutes_tell_skill_from_the_time_of_day():
    """A factor for each minute, fitted to ten bars, would beat even the true volatility."""
    days = pd.bdate_range("2020-01-06", periods=10).repeat(390)
    minute = np.arange(COUNT) % 390
    stamps = (days + pd.to_timedelta(570 + minute, "min")).rename("time")
    by_the_clock = 0.0005 * (1 + 2 * np.exp(-minute / 30))
    wandering = by_the_clock * np.random.default_rng(1).choice([0.8, 1.2], COUNT)
    for risk, verdict in ((by_the_clock, "no_different"), (wandering, "better")):
        bars = bars_from_returns(risk * SHOCKS).set_axis(stamps)
        assert finding(bars, VOLATILITY, coming(risk))[0] == verdict


def test_the_recent_volatility_scaled_for_mondays_is_no_skill():
    bars = bars_from_returns(0.01 * SEASONS * MONDAYS * SHOCKS)
    scaled = rival_volatility(bars["close"].to_numpy()) * coming(MONDAYS)
    verdict, reason = finding(bars, VOLATILITY, scaled)
    assert verdict == "no_different" and "not than that of the rescaled" in reason


def test_a_narrow_lead_over_the_rescaled_recent_volatility_is_enough():
    bars = bars_from_returns(0.01 * SEASONS * MONDAYS * SHOCKS)
    noise = np.exp(0.17 * np.random.default_rng(1).standard_normal(COUNT))
    rows = forecast_rows("A", bars, "mine", FIRST)
    rows[VOLATILITY.column] = (0.01 * coming(SEASONS * MONDAYS) * noise)[FIRST:]
    rows[RETURN.column] = np.nan
    [block] = split_outcomes(rows, Market(Panel.of({"A": bars}), 252.0))
    assert 0.025 < mean_test(block.gain_over(VOLATILITY.copycat)).p_above < 0.5
    assert list(skill_verdicts([compare_losses([block])])["verdict"]) == ["better"]


def test_the_downward_drift_of_a_fair_games_logarithm_is_no_skill():
    bars = bars_from_returns(0.2 * (SHOCKS - SHOCKS.mean()) - 0.02)
    assert finding(bars, RETURN, -0.02) == ("no_different", RETURN.loophole)


def test_knowing_when_the_price_stands_still_is_no_call_on_its_direction():
    is_open = np.arange(COUNT) % 7 < 5
    bars = bars_from_returns(0.01 * SHOCKS * is_open, freq="D")
    assert finding(bars, DIRECTION, coming(is_open) / 2) == ("no_different", DIRECTION.loophole)
    hinted = coming(is_open * (0.5 + 0.05 * np.sign(SHOCKS)))
    assert finding(bars, DIRECTION, hinted)[0] == "better"


def test_knowing_the_true_base_rate_is_no_skill():
    bars = bars_from_returns(0.01 * (SHOCKS + 0.25))
    assert finding(bars, DIRECTION, 0.6) == ("no_different", DIRECTION.loophole)


def test_one_probability_on_well_chosen_bars_is_skill():
    is_chosen = np.random.default_rng(1).random(COUNT) < 0.3
    views = np.where(coming(is_chosen), 0.6, np.nan)
    for rising, verdict in ((is_chosen, "better"), (True, "no_different")):
        bars = bars_from_returns(0.01 * (SHOCKS + 0.3 * rising))
        assert finding(bars, DIRECTION, views)[0] == verdict
