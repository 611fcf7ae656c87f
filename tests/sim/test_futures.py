"""Futures, perpetuals, currencies and own costs: against stock backtrader, a ledger and sums."""

from itertools import pairwise

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from replays import FREE, fills, ohlc, rows, run, script
from synthetic import random_walk

from foretest.evaluation.backtests.metrics import returns_over_cash
from foretest.strategies.rules import BuyAndHold, Threshold

PRICES = ["open", "high", "low", "close"]
GOLD = {"A": {"multiplier": 100, "margin": 8000}}


class Restless(bt.Strategy):
    """Adds, reduces and reverses with each kind of order, and writes down all that it hears."""

    def start(self):
        type(self).diary = []

    def next(self):
        close, turn = self.data.close[0], len(self) % 8
        self.diary.append((self.broker.getvalue(), self.broker.getcash()))
        if turn in (0, 1):
            self.buy(size=turn + 1)
        elif turn == 3:
            self.sell(size=self.position.size + 2)
        elif turn == 4:
            self.rests = self.buy(size=1, price=close - 3, exectype=bt.Order.Limit)
        elif turn == 5:
            self.cancel(self.rests)
        elif turn == 6:
            self.close()

    def notify_order(self, order):
        if order.status == order.Completed:
            done = order.executed
            self.diary.append((done.size, done.price, done.comm, done.pnl, done.value))

    def notify_trade(self, trade):
        self.diary.append((trade.size, trade.pnl, trade.pnlcomm))


@pytest.mark.parametrize("shift", [0, -2000], ids=["positive", "through zero"])
def test_a_future_equals_stock_backtraders_to_the_cent(shift):
    bars = random_walk(200, seed=3)
    bars[PRICES] = bars[PRICES] * 20 + shift
    assert not shift or bars["close"].min() < 0 < bars["close"].max()
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.adddata(bt.feeds.PandasData(dataname=bars))
    cerebro.broker.setcash(500_000)
    cerebro.broker.setcommission(commission=2.5, mult=100, margin=8000)
    cerebro.addstrategy(Restless)
    cerebro.run()
    stock = np.concatenate(Restless.diary)

    gold = {"A": GOLD["A"] | {"commission_per_share": 2.5}}
    result = run(Restless, bars, broker=FREE | {"cash": 500_000}, instruments=gold)

    assert len(result.fills) > 100
    np.testing.assert_allclose(np.concatenate(Restless.diary), stock, rtol=0, atol=1e-6)


# symbol: multiplier, the worth of a point of its currency, the symbol of its rate, is a future
PORTFOLIO = {
    "SHARE": (1, 1, None, False),
    "TOKYO": (1, 1, "USDJPY", False),
    "LONDON": (1, 0.01, "GBPUSD", False),
    "GOLD": (10, 1, None, True),
    "NIKKEI": (500, 1, "USDJPY", True),
    "PERP": (1, 1, None, True),
}
INSTRUMENTS = {
    "*O*": {"commission_bps": 7},
    "TOKYO": {"currency": "JPY", "slippage_bps": 9, "borrow_rate": 0.3},
    "LONDON": {"currency": "GBp"},
    "GOLD": {"multiplier": 10, "margin": 80, "commission_per_share": 2.5},
    "NIKKEI": {"multiplier": 500, "margin": 9000, "currency": "JPY", "commission_per_share": 300},
    "PERP": {"margin_share": 0.1, "funding": "funding"},
}


def mixed_market(rng):
    """Each symbol has holidays of its own."""
    bars = {}
    for symbol in (*PORTFOLIO, "USDJPY", "GBPUSD"):
        frame = random_walk(40, seed=rng.integers(1e9))
        bars[symbol] = frame[np.r_[True, rng.random(39) < 0.85]].copy()
    bars["GBPUSD"][PRICES] /= 80
    bars["GOLD"][PRICES] -= 100
    count = len(bars["PERP"])
    bars["PERP"]["funding"] = np.where(rng.random(count) < 0.5, rng.normal(0, 1e-3, count), np.nan)
    return bars


def ledger(bars, orders, calendar):
    """Equity at each close. It shares no code with the simulator, and keeps futures' entry prices
    in lots where that keeps one price a position."""
    closes = pd.DataFrame({s: each["close"] for s, each in bars.items()}).ffill().to_dict("index")

    def rate(symbol, time):
        name = PORTFOLIO[symbol][2]
        return 1.0 if name is None else closes[time][name] ** (-1 if name == "USDJPY" else 1)

    def point(symbol, time):
        return PORTFOLIO[symbol][0] * PORTFOLIO[symbol][1] * rate(symbol, time)

    def worth(symbol, time):
        return sum(size for size, _ in lots[symbol]) * closes[time][symbol] * point(symbol, time)

    def settle(symbol, price, time):
        gain = sum(size * (price - since) for size, since in lots[symbol])
        lots[symbol] = [(size, price) for size, _ in lots[symbol]]
        return gain * point(symbol, time)

    shares = [symbol for symbol, (*_, is_future) in PORTFOLIO.items() if not is_future]
    cash, equity = 100_000.0, [100_000.0]
    lots, waiting = ({symbol: [] for symbol in PORTFOLIO} for _ in range(2))
    for before, now in pairwise(calendar):
        years = (now - before).days / 365
        shorts = {symbol: max(-worth(symbol, before), 0) for symbol in shares}
        cash += 0.03 * (cash - sum(shorts.values())) * years
        cash -= sum(v * (0.3 if s == "TOKYO" else 0.02) for s, v in shorts.items()) * years
        for symbol, size in orders[before]:
            waiting[symbol].append(size)
        for symbol in (each for each in PORTFOLIO if now in bars[each].index):
            opening = bars[symbol]["open"][now]
            for size in waiting[symbol]:
                slip = np.sign(size) * abs(opening) * (9e-4 if symbol == "TOKYO" else 2e-4)
                price, money = opening + slip, point(symbol, before)
                cash -= abs(size * price) * money * (7e-4 if "O" in symbol else 1e-4)
                cash -= (
                    abs(size) * {"GOLD": 2.5, "NIKKEI": 300}.get(symbol, 0) * rate(symbol, before)
                )
                lots[symbol].append((size, price))
                cash += (
                    -size * price * money if symbol in shares else settle(symbol, opening, before)
                )
            waiting[symbol] = []
        for symbol in PORTFOLIO.keys() - shares:
            cash += settle(symbol, closes[now][symbol], now)
        cash -= worth("PERP", now) * np.nan_to_num(bars["PERP"]["funding"].get(now, 0))
        equity.append(cash + sum(worth(symbol, now) for symbol in shares))
    return equity


@pytest.mark.parametrize("seed", range(12))
def test_a_mixed_portfolio_equals_the_ledger(seed):
    rng = np.random.default_rng(seed)
    bars = mixed_market(rng)
    calendar = sorted({time for each in bars.values() for time in each.index})
    scale = {"TOKYO": 900, "LONDON": 700, "SHARE": 3, "PERP": 7.7}
    orders = {
        time: [
            (str(symbol), float(rng.choice([-3, -2, -1, 1, 2, 3])) * scale.get(symbol, 1))
            for symbol in rng.choice([*PORTFOLIO], 3)
        ]
        for time in calendar
    }

    class Scripted(bt.Strategy):
        def next(self):
            for symbol, size in orders[pd.Timestamp(self.datetime.date())]:
                (self.buy if size > 0 else self.sell)(self.getdatabyname(symbol), abs(size))

    broker = {"cash_rate": 0.03, "borrow_rate": 0.02, "max_leverage": 3}
    result = run(Scripted, bars, broker=broker, instruments=INSTRUMENTS)

    assert set(result.fills["symbol"]) == set(PORTFOLIO)
    expected = np.array(ledger(bars, orders, calendar))
    np.testing.assert_allclose(result.equity["equity"], expected, rtol=1e-12)
    explained = result.trades["pnl"].sum() - result.equity["financing"].sum()
    assert explained == pytest.approx(expected[-1] - 100_000, rel=1e-9)


def test_a_weight_is_notional_over_equity_in_whole_contracts():
    result = run(BuyAndHold, ohlc(300, 300, 310), instruments=GOLD)
    assert fills(result) == [(7, 3, 300)]
    assert rows(result.equity, "equity", "cash", "traded")[1:] == [
        (100_000, 100_000, 90_000),
        (103_000, 103_000, 0),
    ]
    assert result.equity["exposure"].tolist() == pytest.approx([0, 0.9, 93 / 103])
    assert rows(result.trades, "size", "entry_price", "exit_price", "pnl", "net_return") == [
        (3, 300, 310, 3000, round(1 / 30, 6))
    ]
    assert (result.positions[0].size, result.positions[0].weight) == (3, pytest.approx(93 / 103))


def test_margin_limits_a_future_and_its_notional_costs_no_interest():
    result = run(script(lambda s: s.buy(size=20)), ohlc(*[2000] * 4), instruments=GOLD)
    assert fills(result) == [(7, 12, 2000)]
    assert rows(result.orders, "status", "reason") == [("cut", "not enough equity for the margin")]
    assert set(result.equity["equity"]) == {100_000}


def test_shares_and_futures_draw_on_the_same_equity():
    orders = script(lambda s: s.buy(s.data1, 600), lambda s: s.buy(s.data0, 20))
    result = run(orders, {"A": ohlc(*[2000] * 3), "B": ohlc(*[100] * 3)}, instruments=GOLD)
    assert fills(result) == [(7, 600, 100), (8, 5, 2000)]


def test_a_future_that_goes_nowhere_does_as_well_as_cash():
    result = run(BuyAndHold, ohlc(*[100] * 9), broker=FREE | {"cash_rate": 0.05}, instruments=GOLD)
    assert result.equity["exposure"].iloc[-1] > 0.99
    assert not returns_over_cash(result.equity).any()


def test_a_volatility_target_levers_a_future_as_far_as_its_margin():
    perpetual = {"A": {"margin_share": 0.25}}
    result = run(Threshold, random_walk(60), 0.01, target_volatility=2, instruments=perpetual)
    assert result.orders["target"].max() == pytest.approx(4)


def test_below_zero_a_long_is_still_long_and_pays_its_costs():
    bars = ohlc(-50, (-50, -49, -51, -49.5), (-49.5, -49, -60, -58))
    broker = FREE | {"slippage_bps": 100, "commission_bps": 10}
    result = run(BuyAndHold, bars, stop_loss=0.1, broker=broker, instruments={"A": {"margin": 5}})
    entry, stop = result.fills.itertuples()
    assert (entry.price, stop.price) == pytest.approx((-49.5, -49.5 * 1.1 * 1.01))
    assert entry.fee == pytest.approx(entry.size * 0.0495) and entry.size == 1978
    assert result.equity["exposure"][1] > 0.97


@pytest.mark.parametrize(("kind", "size"), [(bt.Order.Limit, 1), (bt.Order.Stop, -1)])
def test_an_order_can_rest_at_zero(kind, size):
    def order(self):
        (self.buy if size > 0 else self.sell)(size=1, price=0, exectype=kind)

    bars = ohlc((5, 6, 4, 5), (5, 6, 3, 4), (4, 5, -2, 1))
    assert fills(run(script(order), bars, instruments=GOLD)) == [(8, size, 0)]


def test_a_fill_says_what_a_point_of_its_price_was_worth():
    bars = {"A": ohlc(*[(10, 12, 9, 11)] * 2), "USDJPY": ohlc(125, 100)}
    instruments = {"A": {"multiplier": 500, "currency": "JPY"}}
    result = run(script(lambda self: self.buy(size=1)), bars, instruments=instruments)
    assert result.fills["point_value"].tolist() == [500 / 125]


def test_at_a_price_of_zero_a_target_waits():
    result = run(BuyAndHold, ohlc(5, 0, 10, 11), instruments={"A": {"multiplier": 100}})
    assert fills(result) == [(8, 100, 10)]


def test_an_expired_future_is_settled_at_its_last_close():
    bars = {"A": ohlc(*[100] * 5), "B": ohlc(*[100] * 40)}
    result = run(BuyAndHold, bars, delisting_return=-0.3, instruments=GOLD)
    assert "delisting" in set(result.fills["reason"])
    assert result.equity["equity"].iloc[-1] == pytest.approx(100_000)


def test_only_a_limit_that_rested_earns_the_makers_rebate():
    def limit(price):
        return lambda s: s.buy(size=100, price=price, exectype=bt.Order.Limit)

    bars = ohlc(*[(100, 101, 98, 100.5)] * 4)
    orders = script(limit(99), limit(100), lambda s: s.close())
    result = run(orders, bars, broker=FREE | {"commission_bps": 5, "maker_bps": -2})
    assert rows(result.fills, "price", "fee") == [(99, -1.98), (100, 5), (100, 10)]


def test_who_held_through_the_bar_pays_its_funding_though_selling_at_the_close():
    bars = ohlc(*[(100, 102, 99, 101)] * 3).assign(funding=0.01)
    orders = script(lambda s: (s.buy(size=10), s.sell(size=10, exectype=bt.Order.Close)))
    result = run(orders, bars, instruments={"A": {"funding": "funding"}})
    assert result.equity["financing"].tolist() == pytest.approx([0, 10.1, 0])


def test_a_currency_pair_gains_in_its_quote_currency():
    result = run(script(lambda s: s.buy(size=10_000)), {"USDJPY": ohlc(150, 150, 153)})
    assert result.equity["equity"].iloc[-1] == pytest.approx(100_000 + 30_000 / 153)


@pytest.mark.parametrize("own", [{}, {"multiplier": 10}], ids=["share", "future"])
def test_a_strategy_hears_a_foreign_trades_profit_as_the_account_books_it(own):
    class Listens(Restless):
        def notify_order(self, order):
            if order.status == order.Completed:
                profits.append(order.executed.pnl)

        def notify_trade(self, trade):
            if trade.isclosed:
                closed.append(trade.pnlcomm)

    profits, closed = [], []
    bars = {"A": random_walk(63, seed=3), "USDJPY": random_walk(63, seed=4)}
    costs = {"commission_bps": 5, "slippage_bps": 7, "currency": "JPY"}
    result = run(Listens, bars, instruments={"A": own | costs})
    trades = result.trades[~result.trades["is_open"]]
    assert len(trades) > 10
    np.testing.assert_allclose(closed, trades["pnl"], rtol=0, atol=1e-9)
    assert sum(profits) == pytest.approx((trades["pnl"] + trades["fees"]).sum(), abs=1e-9)
