"""Instruments through a whole study: loading, refusals, saved runs, the signal and the verdict."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from coin_tosses import FREE, ORDERS, SWING, TESTED, TRAIN, toss_study
from known_studies import scores_of
from synthetic import ar1_returns, bars_from_returns, martingale, random_walk

import foretest
from foretest.core.errors import ConfigError, DataError
from foretest.core.market.instruments import Instrument, instrument_of
from foretest.core.market.rates import currency_of, is_currency_pair
from foretest.evaluation.doubts.holding import ExchangeRates
from foretest.strategies.rules import BuyAndHold

PRICES = ["open", "high", "low", "close"]
BARS = random_walk(120)
YEN = {"A": {"currency": "JPY"}}
RATE = random_walk(120, seed=9)["close"].rename("rate").to_frame()


def study(bars=BARS, inputs=None, data=None, **config):
    files = bars if isinstance(bars, dict) else {"A": bars}
    return {
        "data": {"files": files, "inputs": inputs or {}, **(data or {})},
        "forecasters": {"drift": "drift"},
        "walk_forward": {"train": 30, "test": 50},
        "broker": FREE,
        "tearsheets": 0,
    } | config


def run(config, **options):
    return foretest.run(config, **{"save": False, "cache": False, "jobs": 1} | options)


def held(result):
    return result.equity[result.equity["strategy"] == "buy_and_hold"].set_index("time")


def through_zero(bars=BARS):
    bars = bars.copy()
    bars[PRICES] = (bars[PRICES] - bars["close"].iloc[70]).round(2)
    assert (bars["close"][30:] < 0).any() and (bars["low"][30:] > 0).any()
    return bars


def test_settings_are_merged_one_by_one():
    entries = {
        "GC": Instrument(margin=8000),
        "*": Instrument(margin_share=0.1, slippage_bps=5, commission_bps=2),
        "G?": Instrument(commission_bps=0),
    }
    assert instrument_of("GC", entries) == Instrument(margin=8000, slippage_bps=5, commission_bps=0)


def test_a_run_with_everything_repeats_from_its_folder_and_passes_the_audit(tmp_path):
    bars = {
        "A": BARS,
        "OIL": through_zero(random_walk(120, seed=1)),
        "PERP": random_walk(120, seed=2).assign(**{"Funding Rate": [1e-3, np.nan] * 60}),
    }
    instruments = YEN | {
        "OIL": {"multiplier": 100, "margin": 2000},
        "PERP": {"margin_share": 0.1, "funding": "Funding Rate"},
    }
    config = study(
        bars,
        {"USDJPY": RATE},
        instruments=instruments,
        forecasters={"drift": "drift", "rank": {"model": "factor", "formula": "returns"}},
        strategies={"swing": SWING | {"target_volatility": 0.3}},
    )
    first = run(config, save=True, out=tmp_path / "run")
    again = run(tmp_path / "run/config.yaml")
    assert first.equity["financing"].any() and set(first.fills["symbol"]) == set(bars)
    pd.testing.assert_frame_equal(again.equity, first.equity, check_exact=True)
    assert foretest.load_run(tmp_path / "run").market.futures == {"OIL", "PERP"}
    assert foretest.audit(config, cuts=2, jobs=1, cache=False).passed


def test_prices_at_or_below_zero_trade_by_their_differences_and_have_no_forecast():
    bars = through_zero()
    result = run(study(bars, instruments={"A": {"multiplier": 10, "margin": 5000}}))
    [size] = result.fills.query("strategy == 'buy_and_hold'")["size"]
    gains = held(result)["equity"].diff()[2:]
    np.testing.assert_allclose(gains, size * 10 * bars["close"].diff()[gains.index], atol=1e-6)
    said = result.forecasts.query("forecaster == 'drift'").set_index("time")
    np.testing.assert_allclose(said["close"], bars["close"][said.index], atol=1e-12)
    assert said["predicted"].isna().tolist() == (bars["low"][said.index] <= 0).tolist()
    assert said["actual"].min() > 0


def test_a_futures_zero_far_from_its_prices_is_still_a_blank():
    bars = BARS.copy()
    bars.iloc[50, :4] = 0
    result = run(study(bars, instruments={"A": {"margin_share": 0.1}}))
    assert result.market.bars["A"].index.equals(BARS.index.delete(50))


def test_long_bars_keep_real_prices_and_add_up_their_funding():
    bars = through_zero().assign(carry=1e-4)
    config = study(bars, data={"resample": "1w"}, walk_forward={"train": 10})
    market = run(config | {"instruments": {"A": {"funding": "carry"}}}).market
    weeks = bars.resample("W").agg({"open": "first", "high": "max", "low": "min", "close": "last"})
    np.testing.assert_allclose(market.panel.real_bars("A")[PRICES], weeks, atol=1e-12)
    np.testing.assert_allclose(market.bars["A"]["carry"], 5e-4)


@pytest.mark.parametrize("name", ["USDJPY", "JPYUSD", "USDJPY=X", "JPY=X", "usd_jpy"])
def test_a_foreign_share_is_worth_its_price_at_the_last_known_rate(name):
    rate = 1 / RATE if name == "JPYUSD" else RATE
    from_the_first_bar = {"forecasters": {}, "walk_forward": None}
    config = study(inputs={name: rate}, instruments=YEN, strategies={"hold": BuyAndHold})
    result = run(config | from_the_first_bar)
    [size] = result.fills.query("strategy == 'buy_and_hold'")["size"]
    equity = held(result)["equity"][1:]
    np.testing.assert_allclose(equity, (size * BARS["close"] / RATE["rate"].shift())[equity.index])


@pytest.mark.parametrize(
    ("config", "error", "message"),
    [
        ({"instruments": YEN}, DataError, r"A: Prices in JPY.*data.inputs: \{USDJPY"),
        ({"instruments": YEN, "inputs": {"USDJPY": RATE[80:]}}, DataError, "not known by then"),
        ({"instruments": YEN, "inputs": {"USDJPY": -RATE}}, DataError, "Correct or remove"),
        ({"instruments": {"A": {"currency": "yen"}}}, ConfigError, "no currency"),
        ({"broker": {"currency": "GBp"}}, ConfigError, "kept in GBP"),
        ({"instruments": {"A": {"margin": 1, "margin_share": 0.1}}}, ConfigError, "Remove one"),
        ({"instruments": {"A": {"funding": "f"}}}, DataError, 'no column "f"'),
        ({"instruments": {"A": {"funding": "f"}}, "inputs": {"f": RATE}}, DataError, "an input"),
        ({"instruments": {"A": {"funding": "f"}}, "bars": BARS.assign(f=1)}, DataError, "0.01%"),
        ({"bars": through_zero()}, DataError, "If it is a future"),
    ],
)
def test_bad_input_is_refused(config, error, message):
    with pytest.raises(error, match=message):
        run(study(**config))


def test_the_signal_is_in_contracts_and_notional_weights():
    config = study(instruments={"A": {"multiplier": 100, "margin": 500}})
    positions = foretest.signal(config, jobs=1, cache=False).positions.set_index("strategy")
    size, weight = positions.loc["buy_and_hold", ["size", "weight"]]
    assert size == 100_000 // (100 * BARS["open"].iloc[30])
    equity = held(run(config))["equity"].iloc[-1]
    assert weight == pytest.approx(size * 100 * BARS["close"].iloc[-1] / equity)


def test_yahoos_spliced_futures_are_pointed_out():
    [note] = [each for each in run(study({"GC=F": BARS})).notes if "splices" in each.text]
    assert note.subject == "GC=F" and "traded as a share" in note.text


def coin_study(kind, strategy, seed):
    bars, dice = martingale(TRAIN + TESTED, seed=seed), np.random.default_rng(seed)
    rate = (1 / martingale(TRAIN + TESTED, seed=seed + 1000)["close"]).to_frame()
    bars["funding"] = dice.normal(0, 3e-4, len(bars))
    config = toss_study(bars, strategy, seed, FREE)
    if kind == "foreign share":
        config["data"] = {"files": {"A": bars}, "inputs": {"USDJPY": rate}}
    instruments = {
        "future": {"multiplier": 50, "margin": 4000, "maintenance": 0.9},
        "foreign share": {"currency": "JPY"},
        "perpetual": {"margin_share": 0.9, "funding": "funding", "maker_bps": -1},
    }
    return config | {"instruments": {"A": instruments[kind]}}


@pytest.mark.parametrize("kind", ["future", "foreign share", "perpetual"])
def test_a_coin_toss_shows_no_edge(kind):
    for seed, strategy in enumerate([SWING, ORDERS["stop"], ORDERS["target"]]):
        coin = scores_of(**coin_study(kind, strategy, seed)).backtests.set_index("forecaster")
        assert coin.loc["coin", "trades"] > 300
        assert coin.loc["coin", "verdict"] != "edge"


class Fades(foretest.Forecaster):
    def predict(self, bars, origins):
        return bars["close"].to_numpy()[origins - 1]


def fading(dollars, days_late=0):
    """The row of a rule that sees the share in yen, whose price gives away the rate's move."""
    rate = martingale(800, seed=2)["close"]
    yen = dollars.assign(
        open=dollars["open"] * rate.shift().bfill(), close=dollars["close"] * rate
    ).drop(columns=["high", "low"])
    given = rate.shift(days_late).bfill().to_frame()
    config = study(yen, {"USDJPY": given}, instruments=YEN, walk_forward={"holdout": 700})
    config |= {"forecasters": {"fades": Fades}, "strategies": {"swing": SWING}}
    return run(config).scores.backtests.set_index("forecaster").loc["fades"]


def test_a_rate_known_a_day_late_cannot_be_traded_on():
    fades = fading(martingale(800, seed=1))
    assert fades["trades"] > 200 and fades["verdict"] != "edge"
    assert "rests on" not in fades["reason"]


def test_a_rate_that_is_a_day_older_than_its_date_gives_no_edge():
    assert ExchangeRates.rests_on in fading(martingale(800, seed=1), days_late=1)["reason"]


def test_real_skill_in_a_foreign_share_keeps_its_edge():
    assert fading(bars_from_returns(ar1_returns(800, -0.5), gap=0.001))["verdict"] == "edge"


def test_a_foreign_share_that_stands_still_gains_only_by_its_currency():
    still = BARS.assign(open=100.0, high=101.0, low=99.0, close=100.0)
    config = study({"A": still, "USDJPY": random_walk(120, seed=9)}, instruments=YEN)
    config |= {"forecasters": {}, "walk_forward": None, "strategies": {"s": {"rule": Swings}}}
    table = run(config).equity.query("strategy == 's'")
    assert np.count_nonzero(table["currency_gain"]) > 100
    np.testing.assert_allclose(table["equity"].diff()[1:], table["currency_gain"][1:], atol=1e-8)


class Swings(bt.Strategy):
    def next(self):
        self.order_target_percent(self.getdatabyname("A"), (0.5, -0.3, 0.8)[len(self) % 3])


class Straddles(bt.Strategy):
    """A limit order on either side of each close. What fills is closed at the next open."""

    def next(self):
        for order in self.broker.get_orders_open():
            self.cancel(order)
        self.close()
        if len(self.data) > 1:
            close = self.data.close[0]
            size = self.broker.getcommissioninfo(self.data).getsize(close, 30_000)
            self.buy(size=size, price=close * 0.995, exectype=bt.Order.Limit)
            self.sell(size=size, price=close * 1.005, exectype=bt.Order.Limit)


@pytest.mark.parametrize("is_input", [True, False])
def test_limits_earn_no_edge_from_a_rate_that_stands_still_inside_the_bar(is_input):
    """The share is a martingale in dollars. Its price in yen moves mostly with the rate."""
    steps = np.random.default_rng(1).normal(size=(2, 500 * 40))
    dollars, rate = 100 * np.exp(np.cumsum(steps * [[3e-4], [1e-3]], axis=1)).reshape(2, -1, 40)
    yen, rate = (
        pd.DataFrame(
            np.c_[path[:, 0], path.max(axis=1), path.min(axis=1), path[:, -1]],
            pd.bdate_range("2010", periods=500),
            PRICES,
        )
        for path in (dollars * rate, rate)
    )
    config = (
        study(yen, {"USDJPY": rate[["close"]]}) if is_input else study({"A": yen, "USDJPY": rate})
    )
    config |= {"instruments": YEN, "forecasters": {}, "strategies": {"s": {"rule": Straddles}}}
    del config["walk_forward"]
    row = scores_of(**config).backtests.set_index("strategy").loc["s"]
    assert row["verdict"] == "no_evidence" and ExchangeRates.rests_on in row["reason"]


class FadesTheWeek(bt.Strategy):
    """It holds from Friday's open to Tuesday's, against the week's move."""

    def next(self):
        day, close = self.data.datetime.date().weekday(), self.data.close
        if day == 3 and len(self) > 5:
            self.order_target_percent(target=0.9 if close[0] < close[-4] else -0.9)
        elif day == 0:
            self.close()


def test_a_weekly_rate_gives_daily_orders_no_edge():
    dollars, rate = martingale(800, seed=1)["close"], martingale(800, seed=2)["close"]
    close = (dollars * rate).set_axis(pd.bdate_range("2010", periods=800))
    yen = pd.DataFrame({"open": close.shift().bfill(), "close": close})
    fridays = rate.set_axis(yen.index)[yen.index.day_of_week == 4].to_frame()
    row = scores_of(
        data={"files": {"A": yen}, "inputs": {"USDJPY": {"files": fridays, "lag": "1d"}}},
        instruments=YEN,
        strategies={"s": {"rule": FadesTheWeek}},
        broker=FREE,
    ).backtests.iloc[0]
    assert row["verdict"] == "no_evidence" and ExchangeRates.rests_on in row["reason"]


class BuysAtOnce(bt.Strategy):
    def nextstart(self):
        self.order_target_percent(self.data1, 0.5)


@pytest.mark.parametrize("own", [{}, {"multiplier": 10}], ids=["share", "future"])
def test_a_strategy_starts_once_the_first_rate_is_known(own):
    config = study({"HOME": BARS, "A": BARS}, {"USDJPY": RATE}, instruments={"A": YEN["A"] | own})
    del config["walk_forward"], config["forecasters"]
    fills = run(config | {"strategies": {"s": {"rule": BuysAtOnce}}}).fills
    assert fills[fills["strategy"] == "s"]["time"].tolist() == [BARS.index[2]]


@pytest.mark.parametrize(
    ("symbol", "account", "currency", "is_pair"),
    [
        *((name, "USD", "JPY", True) for name in ("USDJPY", "usd_jpy", "USD/JPY", "JPY=X")),
        ("LKR=X", "USD", "LKR", True),
        ("EURUSD", "USD", "USD", True),
        ("BTC-USD", "BTC", "USD", False),
        ("EUROPE", "EUR", "EUR", False),
    ],
)
def test_what_a_name_says(symbol, account, currency, is_pair):
    assert currency_of(symbol, Instrument(), account) == currency
    assert is_currency_pair(symbol) == is_pair


@pytest.mark.parametrize(
    ("freq", "apart", "fills_between", "is_refused"),
    [("h", 8, True, True), ("h", 8, False, False), ("h", 1, True, False), ("8h", 1, True, False)],
)
def test_funding_that_is_copied_to_every_bar_is_refused(freq, apart, fills_between, is_refused):
    """A third of the payments are at the exchange's base rate, so that they repeat by chance."""
    bars, rng = random_walk(240, freq=freq), np.random.default_rng(0)
    rates = np.where(rng.random(240) < 1 / 3, 1e-4, rng.normal(0, 1e-4, 240))
    paid = pd.Series(rates, bars.index)[::apart].reindex(bars.index)
    bars["f"] = paid.ffill() if fills_between else paid
    config = study(bars, instruments={"A": {"funding": "f"}})
    if is_refused:
        with pytest.raises(DataError, match="repeats on every bar for 8 hours"):
            run(config | {"data": config["data"] | {"resample": "1d"}})
    else:
        assert held(run(config))["financing"].any()
