import json

import backtrader as bt
import pandas as pd
import pytest
from small_studies import rows_of, study
from synthetic import random_walk

import foretest
from foretest.study.freshness import usual_age

BARS = random_walk(420)
FORECASTERS = {"arima": {"model": "arima", "horizon": 2}, "knn": "knn"}
STRATEGIES = {"sized": {"rule": "proportional", "target_volatility": 0.1}}


def test_a_signal_on_cut_bars_is_the_backtests_forecast_and_target_at_that_bar():
    full = foretest.run(study(BARS, FORECASTERS, strategies=STRATEGIES), save=False, jobs=1)
    # The very first origin, both sides of a fold's edge, and a bar that has intervals.
    for row in (200, 299, 300, 377):
        cut = study(BARS.iloc[: row + 1], FORECASTERS, strategies=STRATEGIES)
        signal = foretest.signal(cut, jobs=1)
        expected = rows_of(full.forecasts, time=BARS.index[row])[signal.forecasts.columns]
        pd.testing.assert_frame_equal(signal.forecasts, expected, rtol=1e-12)
        for label in FORECASTERS:
            orders = rows_of(full.orders, forecaster=label)
            targets = [0.0, *orders.loc[orders["time"] <= BARS.index[row], "target"]]
            assert rows_of(signal.positions, forecaster=label)["target"].item() == pytest.approx(
                targets[-1]
            )
    assert rows_of(signal.forecasts, forecaster="arima")["lower"].notna().all()


class Bargain(bt.Strategy):
    def nextstart(self):
        self.buy(size=3)
        self.buy(size=5, exectype=bt.Order.Limit, price=1.0)


def test_a_plain_strategy_shows_its_position_and_pending_orders():
    document = json.loads(foretest.signal(study(BARS, {}, strategies={"mine": Bargain})).to_json())
    mine = document["positions"][0]
    assert (mine["strategy"], mine["size"], mine["target"]) == ("mine", 3, None)
    assert [(order["size"], order["price"]) for order in document["pending_orders"]] == [(5, 1.0)]
    assert (document["format_version"], document["time"]) == (1, BARS.index[-1].isoformat())


def test_old_bars_are_stale_unless_allowed():
    today = pd.Timestamp.now("UTC").tz_localize(None).normalize()

    def is_stale(days_old, **options):
        bars = BARS.set_axis(pd.date_range(end=today - pd.Timedelta(days=days_old), periods=420))
        return foretest.signal(study(bars), **options).stale

    assert [is_stale(1), is_stale(3), is_stale(3, max_age="5d"), is_stale(1, max_age="90m")] == [
        False,
        True,
        False,
        True,
    ]


def test_the_usual_age_allows_a_long_weekend_but_not_a_hole():
    mondays_off = pd.to_datetime(["2021-01-18", "2021-02-15", "2021-05-31", "2021-09-06"])
    hole = pd.date_range("2021-07-01", "2021-07-20")
    times = pd.bdate_range("2021-01-04", "2021-12-31").difference(mondays_off).difference(hole)
    assert usual_age(times) == pd.Timedelta(days=5)
