"""A journal that misses no day earns what the backtest does. One that does catches up."""

from datetime import timedelta

import backtrader as bt
import numpy as np
import pytest
from journals import EVENING, in_files, keep, track
from replays import FREE, ohlc
from small_studies import rows_of
from synthetic import random_walk

import foretest

BARS = random_walk(44, seed=1)
FIRST = 30


def assert_as_backtest(folder, config, times, after=EVENING):
    """The strategies must be flat until the first of `times`."""
    keep(folder / "journal", config, times, after)
    live, backtest = track(folder / "journal"), foretest.run(config, save=False, jobs=1)
    for strategy in config["strategies"]:
        own, theirs = (rows_of(each.equity, strategy=strategy) for each in (live, backtest))
        np.testing.assert_allclose(own["equity"], theirs["equity"].tail(len(own)), rtol=1e-9)
        assert len(rows_of(live.fills, strategy=strategy)) > 1
    assert live.forward.disagreements.empty
    assert not any("no fresh backtest" in note.text for note in live.notes)
    return live


def test_rules_trade_with_their_stops_from_the_bar_of_the_fill(tmp_path):
    swing = {"rule": "threshold", "short": True, "reenter_after": 0}
    config = {
        "data": in_files(tmp_path, {"A": BARS}),
        "walk_forward": {"train": FIRST, "test": 3, "window": "rolling"},
        "forecasters": {"drift": "drift"},
        "strategies": {
            "stopped": swing | {"stop_loss": 0.004, "take_profit": 0.01},
            "trailed": swing | {"trailing_stop": 0.008, "schedule": 2, "max_weight": 0.5},
        },
    }
    fills = assert_as_backtest(tmp_path, config, BARS.index[FIRST:]).fills
    assert {"stop_loss", "take_profit", "trailing_stop"} <= set(fills["reason"])
    assert fills.duplicated(["strategy", "time"]).any()


class Orders(bt.Strategy):
    """Each symbol is named for how it is traded."""

    def next(self):
        busy = {order.data._name for order in self.broker.get_orders_open()}
        for data in self.datas if len(self) > FIRST else ():
            if data._name not in busy:
                getattr(self, data._name)(data, data.close[0])

    def bracket(self, data, close):
        prices = {"price": 0.999 * close, "stopprice": 0.99 * close, "limitprice": 1.008 * close}
        self.buy_bracket(data, size=100, valid=timedelta(3), **prices)

    def trail(self, data, close):
        if self.getposition(data):
            self.sell(data, size=50, exectype=bt.Order.StopTrail, trailpercent=0.005)
        else:
            self.buy(data, size=50)

    def straddle(self, data, close):
        up = self.buy(data, 10, close + 1, close + 2, bt.Order.StopLimit)
        self.sell(data, size=10, exectype=bt.Order.StopTrail, trailamount=1, oco=up)

    def weigh(self, data, close):
        self.order_target_percent(data, 0.1 * (len(self) % 4))


def test_a_plain_strategy_trades_the_orders_that_it_placed(tmp_path):
    bars = dict.fromkeys(["bracket", "trail", "straddle", "weigh"], BARS)
    config = {"data": in_files(tmp_path, bars), "strategies": {"mine": Orders}}
    live = assert_as_backtest(tmp_path, config, BARS.index[FIRST:])
    assert rows_of(live.fills, strategy="mine").value_counts("symbol").min() > 2


def test_symbols_have_holidays_join_end_and_overlap(tmp_path):
    bars = {symbol: random_walk(48, seed=seed) for seed, symbol in enumerate("ABCG")}
    bars["A"] = bars["A"].drop(BARS.index[[31, 38]])
    bars["B"], bars["C"] = bars["B"].iloc[:33], bars["C"].iloc[35:]
    config = {
        "data": in_files(tmp_path, bars) | {"delisting_return": -0.3, "renamed": {}},
        "instruments": {
            "*": {"session": "00:00-24:00 UTC"},
            "G": {"session": "18:00-17:00 America/New_York"},
        },
        "walk_forward": {"train": FIRST, "test": 100},
        "forecasters": {"moves": {"model": "factor", "formula": "returns"}},
        "strategies": {"best": {"rule": "top_k", "k": 2}, "all": {"rule": "top_k", "k": 4}},
    }

    live = assert_as_backtest(tmp_path, config, bars["G"].index[FIRST:], timedelta(hours=24.1))
    assert set(live.fills["symbol"]) == set(bars)
    assert "delisting" in set(live.fills["reason"])
    assert set(live.forward.entries["timing"]) == {"on_time"}
    timing = live.forward.forecasts.groupby("symbol")["timing"].agg(set)
    assert timing["A"] == {"on_time"}
    assert "late" in timing["G"]  # it opened again before the others had closed


def test_intraday_bars_are_tracked(tmp_path):
    bars = random_walk(42, seed=2, freq="h")
    config = {
        "data": in_files(tmp_path, {"A": bars}) | {"timezone": "UTC"},
        "walk_forward": {"train": FIRST, "test": 1, "window": "rolling"},
        "forecasters": {"drift": "drift"},
        "strategies": {"sized": {"rule": "proportional", "short": True}},
    }
    after = timedelta(hours=1, seconds=20)
    live = assert_as_backtest(tmp_path, config, bars.index[FIRST:], after=after)
    assert set(live.forward.entries["timing"]) == {"on_time"}
    assert " UTC, at " in live._repr_html_()


class Once(bt.Strategy):
    def next(self):
        if len(self) == 2:
            self.buy(size=100)
        if len(self) == 3:
            self.sell(size=100, exectype=bt.Order.Limit, price=1.195 * self.data.close[0])


def test_an_order_of_a_missed_day_is_made_up_for_and_rests_across_a_split(tmp_path):
    quoted = ohlc(100, 100, 100, 104, 108, 56, 58, (59, 61, 59, 60), 62)
    quoted["split"] = np.where(quoted["close"] == 56, 2.0, 1.0)
    config = {"data": {"files": {"A": quoted}}, "strategies": {"once": Once}, "broker": FREE}
    for day in (0, 3, 4):
        cut = config | {"data": {"files": {"A": quoted.iloc[: day + 1]}}}
        keep(tmp_path / "journal", cut, quoted.index[[day]])
    keep(tmp_path / "journal", config, quoted.index[-1:])
    fills = rows_of(track(tmp_path / "journal").fills, strategy="once")
    assert list(fills["time"]) == [quoted.index[4], quoted.index[7]]
    # In the shares after the split: bought at the open after the next entry, and sold at 119.5.
    assert fills[["size", "price"]].to_numpy() == pytest.approx(
        np.array([[200, 54], [-200, 59.75]])
    )


def test_a_late_entry_is_traded_but_cannot_erase_a_loss_from_the_verdict(tmp_path):
    class Dodger(bt.Strategy):
        def next(self):
            self.order_target_percent(target=float(len(self) < 3))

    bars = ohlc(100, 100, 100, (100, 100, 80, 80), 80)
    config = {"data": {"files": {"A": bars}}, "strategies": {"s": Dodger}, "broker": FREE}

    def after(time):
        return timedelta(hours=21 + 24 * (time == bars.index[2]))

    keep(tmp_path / "journal", config, bars.index, after)
    result = track(tmp_path / "journal")
    [row] = rows_of(result.forward.results, strategy="s").itertuples()
    assert (row.live, row.on_time) == pytest.approx((0, -0.2))
    assert list(result.forward.entries["timing"] == "late") == [0, 0, 1, 0, 0]


def test_a_late_forecast_is_shown_but_left_out_of_the_verdict(tmp_path):
    config = {"data": {"files": {"A": BARS}}, "forecasters": {"drift": "drift"}}
    days, late = BARS.index[FIRST:][:4], BARS.index[FIRST + 1]
    config["walk_forward"] = {"train": FIRST}
    said = keep(tmp_path, config, days, lambda time: EVENING + timedelta(days=time == late))
    moves = np.log(BARS["close"]).diff().shift(-1)[days[:-1]].to_numpy()
    rows = [rows_of(each.forecasts, forecaster="drift") for each in said[:-1]]
    errors = moves - [np.log(row["predicted"] / row["close"]).item() for row in rows]
    expected = [
        np.linalg.norm(errors[at]) / np.linalg.norm(moves[at]) for at in ([0, 1, 2], [0, 2])
    ]
    [row] = rows_of(track(tmp_path).forward.results, strategy="").itertuples()
    assert [row.live, row.on_time] == pytest.approx(expected)


def test_a_renamed_ticker_stays_one_holding(tmp_path):
    bars = ohlc(100, 100, 110, 120, 130, 140)
    rows = bars.assign(symbol=["OLD"] * 3 + ["NEW"] * 3)
    for day, renamed in [(1, {}), (3, {}), (4, {"OLD": "NEW"}), (6, {"OLD": "NEW"})]:
        data = {"files": rows[:day], "renamed": renamed, "delisting_return": -0.5}
        config = {"data": data, "strategies": {"long": "buy_and_hold"}, "broker": FREE}
        keep(tmp_path, config, bars.index[[day - 1]])
    assert track(tmp_path).forward.results["live"].to_numpy() == pytest.approx(0.4)
