import io
import json
from datetime import timedelta
from typing import ClassVar

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from replays import FREE, ohlc, run, script
from rich.console import Console
from small_studies import rows_of, study
from synthetic import random_walk

import foretest
from foretest.cli.display import show_signal
from foretest.cli.signal import print_signal
from foretest.study.signal import usual_age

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


def signal_of(strategy, bars, broker=None, **settings):
    """The JSON for one strategy that trades from the first bar, which is Monday 6 January."""
    config = {
        "data": {"files": {"A": bars}},
        "strategies": {"mine": {"rule": strategy, **settings}},
        "broker": FREE | (broker or {}),
    }
    return json.loads(foretest.signal(config, jobs=1).to_json(), parse_constant=pytest.fail)


def listed(document, *keys, table="pending_orders"):
    mine = [order for order in document[table] if order["strategy"] == "mine"]
    return [pytest.approx(tuple(order[key] for key in keys)) for order in mine]


class Growing(foretest.Strategy):
    def signal(self, data):
        return 0.2 if len(data) == 1 else 0.5


def test_a_rules_stops_stand_where_they_are_now_and_cover_what_is_held_now():
    document = signal_of(Growing, ohlc(100, 100, 100, 120, 115), stop_loss=0.2, trailing_stop=0.1)
    assert listed(document, "kind", "size", "price", "trail_percent", "reduce_only", "oco") == [
        ("stop_loss", -500, 80, None, True, 1),
        ("trailing_stop", -500, 108, 0.1, True, 1),
    ]


def test_a_trailing_stop_has_moved_in_the_signal_but_not_in_the_orders_table():
    trailing = script(lambda s: s.sell(size=5, exectype=bt.Order.StopTrail, trailamount=10))
    bars = ohlc(100, 120, 115)
    assert listed(signal_of(trailing, bars), "price", "trail_amount") == [(110, 10)]
    assert run(trailing, bars).orders["price"].tolist() == [90]


@pytest.mark.parametrize("terms", [{}, {"exectype": bt.Order.Stop, "price": 99}])
def test_a_partly_filled_order_shows_what_is_left_and_waits_for_no_stop_again(terms):
    big, bars = script(lambda s: s.buy(size=1000, **terms)), ohlc(*[100] * 4, volume=1000)
    document = signal_of(big, bars, {"max_volume_share": 0.1})
    assert listed(document, "kind", "size", "price") == [("market", 700, None)]


def test_a_stop_limit_shows_both_prices_until_its_stop_is_touched():
    order = script(lambda s: s.buy(size=5, exectype=bt.Order.StopLimit, price=105, plimit=106))
    keys = "kind", "price", "limit_price"
    assert listed(signal_of(order, ohlc(100, 100)), *keys) == [("stop_limit", 105, 106)]
    assert listed(signal_of(order, ohlc(100, 110)), *keys) == [("limit", 106, 106)]


def test_orders_that_cancel_each_other_share_a_number():
    def place(strategy):
        strategy.buy(size=1, exectype=bt.Order.Limit, price=80)
        dip = strategy.buy(size=1, exectype=bt.Order.Limit, price=90)
        strategy.buy(size=1, exectype=bt.Order.Stop, price=110, oco=dip)

    assert listed(signal_of(script(place), ohlc(100, 100)), "id", "oco") == [
        (0, None),
        (1, 1),
        (2, 1),
    ]


def bracket(**terms):
    return script(
        lambda s: s.buy_bracket(size=100, price=95, stopprice=90, limitprice=110, **terms)
    )


def test_a_brackets_exits_are_dormant_until_its_entry_fills():
    document = signal_of(bracket(valid=timedelta(5)), ohlc(100, 100))
    assert listed(document, "id", "size", "valid_until") == [(0, 100, "2020-01-11T00:00:00")]
    assert listed(document, "parent", "oco", "size", "price", table="dormant_orders") == [
        (0, 1, -100, 90),
        (0, 1, -100, 110),
    ]


def test_a_brackets_exits_sell_only_what_its_entry_has_bought():
    document = signal_of(bracket(), ohlc(100, 95, volume=300), {"max_volume_share": 0.1})
    assert listed(document, "size", "price", "reduce_only", "valid_until") == [
        (70, 95, False, None),
        (-30, 90, True, None),
        (-30, 110, True, None),
    ]
    assert document["dormant_orders"] == []


@pytest.mark.parametrize(
    "strategy",
    [bracket(valid=timedelta(1)), script(lambda s: s.buy(size=1, transmit=False))],
    ids=["expires with the last bar", "never transmitted"],
)
def test_an_order_that_can_no_longer_trade_is_not_listed(strategy):
    document = signal_of(strategy, ohlc(100, 100))
    assert document["pending_orders"] == document["dormant_orders"] == []


def test_the_terminal_keeps_dormant_orders_apart(capsys):
    config = {"data": {"files": {"A": ohlc(100, 100)}}, "strategies": {"mine": bracket()}}
    show_signal(foretest.signal(config, jobs=1))
    live, dormant = capsys.readouterr().out.split("Pending orders")[1].split("Dormant orders")
    assert ("95.00" in live, "110.00" in live, "110.00" in dormant) == (True, False, True)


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


class OnFridays(foretest.PanelForecaster):
    trusted: ClassVar[bool] = True

    def predict(self, panel, origins):
        close = panel["close"].iloc[origins]
        return foretest.Forecast(
            score=close.mul(np.where(close.index.day_of_week == 4, 1, np.nan), axis=0)
        )


def ranked(symbols, bars, horizon):
    files = {f"S{seed}": random_walk(bars, seed=seed) for seed in range(symbols)}
    model = {"model": OnFridays, "horizon": horizon}
    config = study(files, {"weekly": model}, strategies={"top": {"rule": "top_k", "k": 2}})
    return files, foretest.signal(config, jobs=1)


@pytest.mark.parametrize(("horizon", "stands"), [(5, True), (2, False)])
def test_between_weekly_scores_the_last_are_shown_for_as_long_as_they_are_traded(horizon, stands):
    files, signal = ranked(5, 212, horizon)  # the last bar is a Tuesday
    shown = rows_of(signal.forecasts, forecaster="weekly")
    on_friday = [bars["close"].iloc[-3] if stands else np.nan for bars in files.values()]
    assert shown["score"].tolist() == pytest.approx(on_friday, nan_ok=True)
    assert set(shown["time"].dt.day_name()) == {"Friday" if stands else "Tuesday"}
    assert rows_of(signal.positions, forecaster="weekly")["target"].any() == stands


def test_a_whole_market_fits_a_screen_and_each_rule_spans_its_table():
    _, signal = ranked(30, 212, 5)
    console = Console(file=io.StringIO(), width=80, force_terminal=True, color_system=None)
    print_signal(signal, console)
    tables = [part.splitlines() for part in console.file.getvalue().split("\n\n") if "─" in part]
    assert len(tables) == 3 and sum(map(len, tables)) < 40
    for lines in tables:
        [at] = [at for at, line in enumerate(lines) if "─" in line]
        assert max(map(len, lines[at - 1 :])) == len(lines[at]) <= 80
