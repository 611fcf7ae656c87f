"""The orders for a real account, against sizes worked out by hand."""

import json
from datetime import timedelta

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from replays import FREE, ohlc, script
from small_studies import command, write_study
from synthetic import random_walk

import foretest
from foretest.cli.display import show_signal
from foretest.core.errors import InputError, RunError

WHOLE = FREE | {"lot_size": 1}


def rule(*days):
    """Asks for these weights by symbol, bar after bar, and then goes on with the last."""

    class Planned(foretest.Strategy):
        def weights(self, datas):
            wanted = days[min(len(self), len(days)) - 1]
            return {data: wanted.get(data.symbol, 0) for data in datas}

    return Planned


def signal(strategy, bars, holdings, equity=100_000, broker=WHOLE, config=None, **settings):
    study = {
        "data": {"files": bars if isinstance(bars, dict) else {"A": bars}},
        "strategies": {"mine": {"rule": strategy, **settings}},
        "broker": broker,
    }
    for key, more in (config or {}).items():
        study[key] = study.get(key, {}) | more
    account = {} if holdings is None else {"holdings": holdings, "equity": equity}
    return foretest.signal(study, jobs=1, cache=False, max_age="99999d", **account)


def listed(latest, *keys):
    orders = json.loads(latest.to_json(), parse_constant=pytest.fail)["orders"]
    return [tuple(order[key] for key in keys or ("symbol", "kind", "size")) for order in orders]


def said(latest):
    return " ".join(note.text for note in latest.notes)


def is_idle(latest):
    return latest.plans["up_to_date"].item() and "market" not in set(latest.orders["kind"])


THREE = {"A": ohlc(100, 100, 100), "B": ohlc(50, 50, 70), "C": ohlc(20, 20, 30)}
ROTATION = rule({"B": 0.5, "C": -0.2}, {"B": 0.5, "C": -0.2}, {"A": 0.6, "C": 0.1})


def test_sales_come_first_in_whole_lots_and_what_is_outside_the_study_stays():
    latest = signal(ROTATION, THREE, {"B": 333.5, "C": -200, "TSLA": 7}, equity=33_333)
    assert listed(latest) == [("B", "market", -333.5), ("C", "market", 311), ("A", "market", 199)]
    assert listed(latest, "forecaster", "strategy", "held", "value")[0] == (
        ("none", "mine", 333.5, -23_345)
    )
    assert "TSLA (7)" in said(latest)
    assert latest.account.outside == {"TSLA": 7}


@pytest.mark.parametrize("equity", [33_333, 33_100, 33_700])
def test_once_they_have_filled_nothing_needs_doing(equity, capsys):
    latest = signal(ROTATION, THREE, {"A": 199, "C": 111}, equity=equity)
    assert listed(latest) == []
    show_signal(latest)
    assert "nothing needs doing" in capsys.readouterr().out


def test_a_new_account_takes_the_drifted_position_and_not_the_old_target():
    latest = signal(rule({"A": 0.5}), ohlc(100, 100, 125, 160, 200), {}, equity=30_000)
    assert listed(latest, "size", "reason") == [(100, "catch_up")]  # 2/3 of the equity by now
    position = latest.positions.iloc[0]
    assert (position["target"], position["next_weight"]) == (0.5, pytest.approx(2 / 3))


@pytest.mark.parametrize("opens", [88, 112])
@pytest.mark.parametrize("weight", [0.5, -0.5])
def test_an_order_that_was_sized_before_a_gap_is_not_corrected_after_it(opens, weight):
    bars, held = ohlc(100, opens, opens), {"A": 1000 * weight}
    assert listed(signal(rule({"A": weight}), bars[:1], {})) == [("A", "market", held["A"])]
    assert listed(signal(rule({"A": weight}), bars, held)) == []
    [(size,)] = listed(signal(rule({"A": weight}), bars, {"A": 700 * weight}), "size")
    assert 700 * weight + size == int(weight * 100_000 / opens)


def test_a_small_trade_of_the_backtest_is_made_and_a_band_skips_it():
    days, bars = ({"A": 0.5}, {"A": 0.5}, {"A": 0.505}), ohlc(100, 100, 100)
    assert listed(signal(rule(*days), bars, {"A": 500})) == [("A", "market", 5)]
    assert listed(signal(rule(*days), bars, {"A": 503})) == [("A", "market", 2)]
    assert listed(signal(rule(*days), bars, {"A": 505})) == []
    ahead = signal(rule(*days), bars, {"A": 508})
    assert listed(ahead) == [] and "is at that position already" in said(ahead)
    assert listed(signal(rule(*days), bars, {"A": 500}, band=0.01)) == []


@pytest.mark.parametrize(
    ("settings", "broker", "equity"),
    [
        ({"schedule": "weekly"}, {"lot_size": 1}, 37_000),
        ({"schedule": 4, "band": 0.03}, {"lot_size": 10, "commission_bps": 5}, 900_000),
        ({}, {}, 5_000),
    ],
)
def test_an_account_that_does_as_it_is_told_trades_only_when_the_backtest_does(
    settings, broker, equity
):
    bars = {name: random_walk(16, seed=seed, gap=0.02) for seed, name in enumerate("ABC")}
    days = [{"A": 0.4, "B": -0.3, "C": 0.2}] * 6 + [{"A": -0.3, "B": 0.3, "C": 0.2}]
    cash, held, trades = equity, dict.fromkeys(bars, 0.0), 0
    for day in range(1, 15):
        known = {name: frame[: day + 1] for name, frame in bars.items()}
        worth = cash + sum(held[name] * known[name]["close"].iloc[-1] for name in bars)
        latest = signal(rule(*days), known, held, worth, broker, **settings)
        due = set(latest.pending_orders.query("strategy == 'mine'")["symbol"])
        assert day == 1 or set(latest.orders["symbol"]) <= due
        for symbol, size in listed(latest, "symbol", "size"):
            cash -= size * bars[symbol]["open"].iloc[day + 1]
            held[symbol], trades = held[symbol] + size, trades + 1
    positions = latest.positions.query("strategy == 'mine'").set_index("symbol")["next_weight"]
    weights = {name: held[name] * known[name]["close"].iloc[-1] / worth for name in bars}
    assert weights == pytest.approx(positions.to_dict(), abs=0.03)
    assert trades >= 5


def test_the_cash_pays_for_the_purchases_and_their_costs():
    broker = {"commission_bps": 10, "slippage_bps": 10, "min_commission": 20, "lot_size": 1}
    both = {"A": ohlc(100, 100), "B": ohlc(10, 10)}
    latest = signal(rule({}, {"A": 0.5, "B": 0.5}), both, {}, 10_000, broker)
    assert listed(latest) == [("A", "market", 49), ("B", "market", 497)]
    greedy = signal(rule({}, {"A": 1, "B": 1}), both, {}, 10_000, broker)
    (a,), (b,) = listed(greedy, "size")
    assert 9_850 < (100 * a + 10 * b) * 1.001 + 40 <= 10_000 and a == 49
    assert "cannot pay in full for A, B" in said(greedy)
    assert listed(signal(rule({}, {"A": 1, "B": 1}), both, {"A": a, "B": 505}, 9_950, broker)) == []


def test_a_future_is_whole_contracts_and_needs_only_its_margin():
    gold = {"instruments": {"A": {"multiplier": 100, "margin": 8000}}}
    latest = signal(rule({}, {"A": -3}), ohlc(2000, 2000), {"A": 1}, 250_000, FREE, gold)
    assert listed(latest, "size", "value") == [(-4, -800_000)]
    small = signal(rule({}, {"A": -3}), ohlc(2000, 2000), {}, 50_000, FREE, gold)
    assert listed(small) == [] and "less than one lot" in said(small)


def test_a_missing_contract_is_bought_with_a_hair_less_equity_than_the_backtests():
    gold, one = {"instruments": {"A": {"multiplier": 100, "margin": 8000}}}, rule({"A": 2.1})
    latest = signal(one, ohlc(2000, 2000, 2000), {}, 99_900, FREE, gold)
    assert listed(latest) == [("A", "market", 1)]
    assert listed(signal(one, ohlc(2000, 2000, 2000), {"A": 1}, 99_000, FREE, gold)) == []


def test_a_larger_account_keeps_the_lots_that_were_too_dear_for_the_backtest():
    options = {"broker": FREE | {"lot_size": 100}, "schedule": 9}
    bars, half = ohlc(900, 900, 900), rule({"A": 0.5})
    assert listed(signal(half, bars[:1], {}, 1e6, **options)) == [("A", "market", 500)]
    latest = signal(half, bars, {"A": 500}, 1e6, **options)
    assert listed(latest) == [] and "could not afford a lot of A" in said(latest)


def test_pence_are_converted_to_the_accounts_dollars_and_stops_stay_in_pence():
    bars = ohlc(*[250] * 5)
    rate = pd.DataFrame({"close": 1.25}, pd.bdate_range("2019-12-20", "2020-01-20"))
    config = {"instruments": {"A": {"currency": "GBp"}}, "data": {"inputs": {"GBPUSD": rate}}}
    latest = signal(rule({"A": 0.5}), bars, {}, 10_000, WHOLE, config, stop_loss=0.1)
    assert listed(latest, "size", "stop_price", "value") == [
        (1600, None, 5000),
        (-1600, 225, -5000),
    ]
    assert (latest.currency, latest.bars["currency"].item()) == ("USD", "GBp")


def test_a_coin_is_bought_in_fractions_and_sold_to_the_last_digit(capsys):
    coin, steps = ohlc(61_234.5, 61_234.5), FREE | {"lot_size": 1e-5}
    assert listed(signal(rule({}, {"A": 1}), coin, {}, 1000, steps), "size") == [(0.01633,)]
    show_signal(signal(rule({}), coin, {"A": 0.00001234}, 1000, steps))
    assert "0.00001234" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("symbol", "freq", "size"),
    [("A", "B", 3), ("A", "MS", 3), ("A", "D", 3.33333), ("ETH-USD", "W", 3.33333)],
)
def test_without_a_lot_size_shares_are_whole_and_coins_are_not(symbol, freq, size):
    bars = ohlc(*[300] * 9)
    bars = {symbol: bars.set_axis(pd.date_range("2020-01-06", periods=9, freq=freq))}
    latest = signal(rule(*[{}] * 8, {symbol: 1}), bars, {}, 1000, FREE)
    assert listed(latest, "size") == [(size,)]
    assert ("fractions of a coin" in said(latest)) == (size != 3)
    assert ("take all the equity" in said(latest)) == (size != 3)
    assert listed(signal(rule(*[{}] * 8, {symbol: 1}), bars, {symbol: size}, 1000, FREE)) == []


def test_sizes_and_prices_are_as_quoted_where_the_data_is_adjusted_for_a_later_split(capsys):
    bars = ohlc(400, 400, 400, 100, 100)
    data = {"data": {"splits": {"A": {"2020-01-09": 4}}, "end": "2020-01-08"}}
    adjusted = bars.assign(adj_close=100.0)
    for frame, config in ((bars, data), (adjusted, {"data": {"end": "2020-01-08"}})):
        latest = signal(rule({"A": 0.5}), frame, {"A": 25}, 40_000, WHOLE, config, stop_loss=0.1)
        assert listed(latest, "size", "stop_price") == [(25, None), (-50, 360)]
        assert latest.bars["quoted_close"].item() == 400
    assert latest.bars["close"].item() == 100
    show_signal(latest)
    assert "400.00" in capsys.readouterr().out


GUARDED = {"stop_loss": 0.2, "trailing_stop": 0.1, "take_profit": 0.5}
TERMS = "kind", "size", "stop_price", "limit_price", "oco", "parent"


def test_resting_stops_stand_at_their_present_level_and_cover_the_real_holding(capsys):
    latest = signal(rule({"A": 0.5}), ohlc(100, 100, 120, 115), {"A": 251}, 53_750, **GUARDED)
    assert listed(latest, *TERMS) == [
        ("stop", -251, 80, None, 0, None),
        ("stop", -251, 108, None, 0, None),
        ("limit", -251, None, 150, 0, None),
    ]
    assert is_idle(latest)
    show_signal(latest)
    out = capsys.readouterr().out
    assert "nothing needs doing, if these orders rest" in out and "one cancels the others" in out


def test_a_reversal_drops_the_old_stops_and_brings_its_own():
    flip = rule({"A": 0.5}, {"A": 0.5}, {"A": -0.5})
    latest = signal(flip, ohlc(100, 100, 100), {"A": 500}, **GUARDED)
    assert listed(latest, *TERMS, "from_fill") == [
        ("market", -1000, None, None, None, None, None),
        ("stop", 500, 120, None, 1, 0, 0.2),
        ("stop", 500, 110, None, 1, 0, 0.1),
        ("limit", 500, None, 50, 1, 0, -0.5),
    ]


def test_an_exit_leaves_no_stop_behind_and_a_stopped_out_position_is_sold():
    leaving = signal(rule({"A": 0.5}, {"A": 0.5}, {}), ohlc(100, 100, 100), {"A": 480}, **GUARDED)
    assert listed(leaving) == [("A", "market", -480)]
    stopped = signal(rule({"A": 0.5}), ohlc(100, 100, 85, 85), {"A": 500}, **GUARDED)
    assert listed(stopped, "size", "reason") == [(-500, "catch_up")]


class OwnStop(bt.Strategy):
    params = (("stop_loss", 0.5),)

    def next(self):
        self.order_target_percent(target=0.5)


def test_a_plain_strategys_param_is_not_taken_for_a_rules_stop():
    assert listed(signal(OwnStop, ohlc(100), {})) == [("A", "market", 500)]


def test_a_backtest_that_failed_has_no_orders_and_is_not_called_up_to_date(capsys):
    study = {
        "data": {"files": {"A": ohlc(100, 100)}},
        "strategies": {"mine": script(lambda s: 1 / 0)},
    }
    latest = foretest.signal(study, follow="mine", **ACCOUNT)
    show_signal(latest)
    assert latest.plans.empty and "nothing needs doing" not in capsys.readouterr().out
    with pytest.raises(RunError, match="ZeroDivisionError"):
        latest.require_usable()


def bracket(**terms):
    prices = {"price": 95, "stopprice": 90, "limitprice": 110}
    return script(lambda s: s.buy_bracket(size=100, **prices | terms))


def test_a_bracket_is_scaled_with_its_links_and_its_expiry():
    latest = signal(bracket(valid=timedelta(5)), ohlc(100), {}, 55_500)
    assert listed(latest, *TERMS) == [
        ("limit", 55, None, 95, None, None),
        ("stop", -55, 90, None, 1, 0),
        ("limit", -55, None, 110, 1, 0),
    ]
    assert listed(latest, "valid_until")[0] == ("2020-01-11T00:00:00",)
    assert not is_idle(latest)
    assert is_idle(signal(bracket(), ohlc(100, 100), {}, 55_500))


@pytest.mark.parametrize("entry", [{}, {"exectype": bt.Order.Market}])
def test_an_entry_that_the_account_has_filled_already_is_not_undone(entry):
    latest = signal(bracket(**entry), ohlc(100), {"A": 100})
    assert listed(latest, "kind", "size", "parent") == [("stop", -100, None), ("limit", -100, None)]


def test_a_holding_that_no_entry_explains_is_sold():
    assert listed(signal(bracket(), ohlc(100), {"A": 40}))[:2] == [
        ("A", "market", -40),
        ("A", "limit", 100),
    ]


def test_a_plain_trailing_stop_waits_for_the_shares_that_it_would_sell():
    def place(strategy):
        strategy.buy(size=100)
        strategy.sell(size=100, exectype=bt.Order.StopTrail, trailamount=10)

    keys = "kind", "size", "stop_price", "parent"
    latest = signal(script(place), ohlc(100, 100, 120, 115), {}, 50_750)
    assert listed(latest, *keys) == [("market", 50, None, None), ("stop", -50, 110, 0)]
    latest = signal(script(place), ohlc(100, 100, 120, 115), {"A": 51}, 50_750)
    assert listed(latest, *keys) == [("stop", -51, 110, None)]


def test_a_stop_limit_and_its_rival_keep_their_prices_and_their_group():
    def place(strategy):
        dip = strategy.buy(size=30, exectype=bt.Order.Limit, price=90)
        strategy.buy(size=20, exectype=bt.Order.StopLimit, price=110, plimit=111, oco=dip)

    assert listed(signal(script(place), ohlc(100), {}, 200_000), *TERMS) == [
        ("limit", 60, None, 90, 0, None),
        ("stop_limit", 40, 110, 111, 0, None),
    ]


def test_a_resting_entry_is_no_larger_than_the_equity_can_pay_for():
    greedy = script(lambda s: s.buy_bracket(size=2000, price=80, stopprice=70, limitprice=110))
    assert listed(signal(greedy, ohlc(100), {}, 10_000), "size") == [(125,), (-125,), (-125,)]


@pytest.mark.parametrize(("held", "left"), [(0, [1000]), (300, [700]), (650, [350]), (1000, [])])
def test_a_partly_filled_order_is_completed_from_what_the_account_holds(held, left):
    big, bars = script(lambda s: s.buy(size=1000)), ohlc(*[10] * 4, volume=1000)
    latest = signal(big, bars, {"A": held}, broker=WHOLE | {"max_volume_share": 0.1})
    assert latest.orders["size"].tolist() == left
    assert ("max_volume_share, and the backtest would spread" in said(latest)) == bool(left)


class SellsAtTheClose(bt.Strategy):
    def next(self):
        if len(self) == 1:
            self.buy(size=100)
        if len(self) == 3:
            self.sell(size=100, exectype=bt.Order.Close)


@pytest.mark.parametrize(("held", "orders"), [(99, [-99]), (40, [-40]), (0, [])])
def test_nothing_is_bought_only_to_be_sold_at_the_close(held, orders):
    latest = signal(SellsAtTheClose, ohlc(100, 100, 100), {"A": held})
    assert listed(latest, "kind", "size") == [("close", size) for size in orders]


def test_without_holdings_the_orders_are_the_simulated_accounts():
    latest = signal(rule({"A": 0.5}, {"A": 0.5}, {"A": 0.2}), ohlc(100, 100, 100), None)
    assert (listed(latest), latest.account) == ([("A", "market", -300)], None)


TWO = {
    "data": {"files": {"A": random_walk(120)}},
    "walk_forward": {"train": 60},
    "forecasters": {"drift": "drift"},
    "strategies": {"up": "threshold", "both": {"rule": "threshold", "short": True}},
}
ACCOUNT = {"holdings": {"A": 5}, "equity": 10_000, "jobs": 1}


def test_several_backtests_are_alternatives_and_no_yardstick_is_one(capsys):
    latest = foretest.signal(TWO, **ACCOUNT)
    assert listed(latest, "forecaster", "strategy") == [("drift", "up"), ("drift", "both")]
    show_signal(latest)
    out = capsys.readouterr().out
    assert "never place more than one" in out and out.count("If you follow") == 2
    assert "The data is stale. Mend that before you place any order." in out
    assert listed(foretest.signal(TWO, follow="both", **ACCOUNT), "strategy") == [("both",)]
    with pytest.raises(InputError, match="Name one of drift/up, drift/both"):
        foretest.signal(TWO, follow="drift", **ACCOUNT)


@pytest.mark.parametrize(
    ("account", "message"),
    [
        ({"holdings": {}}, "needs --equity"),
        ({"equity": 1000}, "need --holdings"),
        ({"holdings": {}, "equity": 0}, "above 0"),
        ({"holdings": {}, "equity": np.nan}, "above 0"),
    ],
)
def test_half_an_account_is_refused(account, message):
    with pytest.raises(InputError, match=message):
        foretest.signal(TWO, **account)


def test_an_equity_that_cannot_carry_the_holdings_is_called_out():
    latest = signal(rule({"A": 0.5}), ohlc(100, 100), {"A": 500}, equity=1000)
    assert "These holdings take up 50,000, but --equity is 1,000" in said(latest)


@pytest.mark.parametrize("seed", range(6))
def test_any_account_ends_where_the_backtest_does_if_the_open_is_the_close(seed):
    rng = np.random.default_rng(seed)
    bars = {name: random_walk(6, seed=seed + n, gap=0.0) for n, name in enumerate("ABCF")}
    days = [dict(zip(bars, rng.choice([-0.4, 0, 0.2, 0.5], 4), strict=True)) for _ in range(5)]
    broker = {"cash": 1e6, "commission_bps": 5, "min_commission": 3, "lot_size": 1}
    config = {"instruments": {"F": {"multiplier": 10, "margin": 150}}}
    known = {name: frame[:5] for name, frame in bars.items()}
    before, after = (signal(rule(*days), each, None, 0, broker, config) for each in (known, bars))
    held = dict(zip(bars, before.positions["size"][:4], strict=True))
    equity = before.plans["equity"].item()
    for symbol, size in listed(
        signal(rule(*days), known, held, equity, broker, config), "symbol", "size"
    ):
        held[symbol] += size
    assert list(held.values()) == pytest.approx(after.positions["size"][:4].tolist(), abs=2)
    assert listed(signal(rule(*days), known, held, 0.999 * equity, broker, config)) == []


def test_the_command_reads_an_export_with_an_alias(tmp_path):
    write_study(tmp_path, {}, ohlc(*[100] * 203), strategies={"hold": "buy_and_hold"}, broker=WHOLE)
    (tmp_path / "held.csv").write_text("Ticker,Shares\nA.L,30\n")
    account = ["--holdings", "held.csv", "--equity", "5000", "--alias", "A.L=A", "--follow", "hold"]
    options = ["--max-age", "99999d", "--json"]
    done = command("signal", "study.yaml", *account, *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert [(each["symbol"], each["size"]) for each in json.loads(done.stdout)["orders"]] == [
        ("A", 20)
    ]


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("tick", "close", "below", "above"),
    [
        (0.01, 101.37, 97.61, 105.13),
        (0.25, 101.25, 97.5, 105.0),
        (1 / 32, 101.03125, 97.28125, 104.78125),
        (None, 101.37, 97.61931, 105.12069),
    ],
)
def test_prices_are_rounded_to_the_ticks_that_reach_them(side, tick, close, below, above):
    """The exits lie 3.7% from the close, and the bars are stored in 32 bits."""
    closes = random_walk(40)["close"].to_numpy()
    closes = np.r_[(closes / tick).round() * tick if tick else closes, close].astype(np.float32)
    late = rule(*[{}] * 40, {"A": 0.5 * side})
    latest = signal(late, ohlc(*closes.tolist()), {}, stop_loss=0.037, take_profit=0.037)
    stop, limit = latest.orders["stop_price"].max(), latest.orders["limit_price"].max()
    assert (stop, limit)[::side] == pytest.approx((below, above), rel=1e-12 if tick else 1e-7)
