"""Seeded replays in which everything happens: every order type, instrument, flaw and overlay."""

import datetime as dt
import random

import backtrader as bt
import numpy as np
import pandas as pd

from foretest.core.kinds import DIRECTION, RETURN, SCORE, VOLATILITY, SymbolForecasts
from foretest.core.market.facts import Fact, Flaw
from foretest.core.market.instruments import Instrument
from foretest.core.market.panel import Panel
from foretest.sim.replay import replay
from foretest.sim.settings import BrokerSettings
from foretest.strategies.checks import settings_class
from foretest.strategies.rules import BuyAndHold, Proportional, Quantile, Threshold, TopK

BARS, HORIZON = 90, 2
PRICES = ["open", "high", "low", "close"]
RULES = {
    Threshold: {"short": [True], "threshold_bps": [5, 30], "probability": [0.55, 0.7]},
    Proportional: {"short": [True], "full_size_bps": [20, 100]},
    TopK: {"short": [True], "k": [1, 2, 9]},
    Quantile: {"short": [True], "share": [0.2, 0.3], "buffer": [0.1, 0.2], "neutral": [True]},
    BuyAndHold: {},
}
OVERLAYS = {
    "step": [1],
    "schedule": [3, "weekly"],
    "min_hold": [2, 4],
    "target_volatility": [0.2, 0.9],
    "max_weight": [0.15, 0.4],
    "band": [0.02, 0.1],
    "stop_loss": [0.01, 0.05],
    "take_profit": [0.01, 0.05],
    "trailing_stop": [0.02, 0.05],
    "reenter_after": [0, 3],
}
BROKER = {
    "commission_bps": [0, 30],
    "maker_bps": [-1, 3],
    "commission_per_share": [0.02],
    "min_commission": [15],
    "slippage_bps": [0, 25],
    "stop_overshoot_bps": [0, 40],
    "cash_rate": [0.04],
    "borrow_rate": [0.3],
    "lot_size": [0.1, 1, 10],
    "max_volume_share": [1e-4, 1e-3],
    "max_leverage": [0.7, 3, 10],
    "maintenance": [0, 0.95, 0.95],
    "ruin_level": [0.7, 0.93],
}
INSTRUMENTS = [
    {"multiplier": 10, "margin": 60, "maintenance": 0.9},
    {"margin_share": 0.1, "maintenance": 0.95, "funding": "funding"},
    {"multiplier": 2, "lot_size": 0.1, "currency": "EUR", "min_commission": 3},
    {"currency": "EUR", "commission_per_share": 0.01},
    {"currency": "USX", "max_volume_share": 5e-4},
]


def some_of(dice, choices, chance=0.3):
    return {name: dice.choice(values) for name, values in choices.items() if dice.random() < chance}


def market(seed):
    """The arguments of a replay, but for the strategy."""
    dice, rng = random.Random(seed), np.random.default_rng(seed)
    times = pd.date_range("2020-01-01", periods=BARS, freq=dice.choice(["D", "D", "D", "7h"]))
    facts = {fact for fact in (Fact.FACTOR, Fact.MEMBER, Fact.OPENS) if dice.random() < 0.3}
    rate = 1.1 * np.exp(np.cumsum(rng.normal(0, 0.005, BARS) * (rng.random(BARS) < 0.8)))
    symbols = dice.sample("ABCDEFGH", dice.choice([1, 2, 4, 7]))
    bars = {each: _bars(dice, rng, times, facts).assign(eurusd=rate) for each in symbols}
    bars |= {each: bars[each][_trading_days(dice, rng)] for each in symbols[1:]}
    has_instruments = dice.random() < 0.4
    return {
        "panel": Panel.of(bars),
        "starts": {each: bars[each].index[dice.choice([3, 3, 8])] for each in symbols},
        "forecasts": _forecasts(dice, rng, bars),
        "broker": BrokerSettings(**some_of(dice, BROKER)),
        "instruments": {
            each: Instrument(**dice.choice(INSTRUMENTS))
            for each in symbols
            if has_instruments and dice.random() < 0.7
        },
        "delisting_return": dice.choice([0, -0.3, -1]),
    }


def volatility(panel, seed):
    """Forecasts for `volatility_from`, with holes."""
    rng = np.random.default_rng(seed)
    views = {s: rng.choice([np.nan, 0.005, 0.02], (panel.size(s) - 2, 1)) for s in panel.symbols}
    return {s: SymbolForecasts(2, HORIZON, {VOLATILITY: each}) for s, each in views.items()}


def _bars(dice, rng, times, facts):
    steps = rng.standard_t(4, (BARS, 6)) * dice.choice([0.004, 0.012, 0.025])
    path = 100 * np.exp(steps.cumsum().reshape(BARS, 6))
    prices = path[:, 0], path.max(axis=1), path.min(axis=1), path[:, -1]
    frame = pd.DataFrame(dict(zip(PRICES, prices, strict=True)), times.rename("time"))
    frame["volume"], frame["funding"] = rng.uniform(0, 2e6, BARS), rng.normal(0, 1e-3, BARS)
    is_flawed = rng.random(BARS) < dice.choice([0, 0.1, 0.5])
    frame[Fact.FLAWS] = is_flawed * rng.choice([int(each) for each in Flaw], BARS)
    frame[Fact.GROUP] = np.repeat(rng.choice([0, 1, np.nan], 2), BARS // 2)
    if Fact.FACTOR in facts:
        frame[Fact.FACTOR] = np.repeat([3.1, 1.03, 1], BARS // 3)
    if Fact.MEMBER in facts:
        frame[Fact.MEMBER] = np.repeat(rng.random(BARS // 10) < 0.75, 10) * 1.0
    if Fact.OPENS in facts:
        opens = dice.choice([-5, 2, 9]) * 3600.0
        frame[Fact.OPENS], frame[Fact.CLOSES] = opens, opens + dice.choice([6, 23]) * 3600
    return frame


def _trading_days(dice, rng):
    trades = rng.random(BARS) < dice.choice([1, 0.85])
    start = dice.choice([0, 25, 40, BARS, BARS])
    trades[start : start + dice.choice([8, 25, BARS if start else 8])] = False
    return trades


def _forecasts(dice, rng, bars):
    kinds = dice.choice([[RETURN], [RETURN], [DIRECTION], [SCORE], [RETURN, DIRECTION]])
    is_weekly, decimals = dice.random() < 0.3, dice.choice([0, 6])

    def view(kind, times):
        values = rng.normal(0.2, 1, (BARS, 1 if kind is SCORE else HORIZON)).round(decimals)
        values = values.repeat(3, axis=0)[: len(times)]
        values[(rng.random(len(times)) < 0.05) | (is_weekly & (times.day % 3 > 0))] = np.nan
        return {RETURN: values / 250, DIRECTION: 0.5 + values / 12, SCORE: values}[kind]

    return {
        symbol: SymbolForecasts(2, HORIZON, {kind: view(kind, frame.index[2:]) for kind in kinds})
        for symbol, frame in bars.items()
    }


def variant(rule, seed, times):
    """Its settings, and their revisions."""
    dice = random.Random(seed)

    def settings():
        return settings_class(rule)(**some_of(dice, OVERLAYS), **some_of(dice, RULES[rule], 0.5))

    changes = sorted(dice.sample(list(times), dice.choice([0, 0, 3])))
    return settings(), [(time, settings()) for time in changes]


def backtest(seed):
    """Of `Reckless` for an odd seed, and otherwise of a rule."""
    given, rule = market(seed), list(RULES)[seed // 2 % len(RULES)]
    if seed % 2:
        return replay(Reckless, settings_class(Reckless)(seed=seed), **given)
    settings, revisions = variant(rule, seed, given["panel"].calendar)
    return replay(rule, settings, revisions=revisions, **given)


class Reckless(bt.Strategy):
    """Every kind of order at random."""

    params = (("seed", 0),)

    def __init__(self):
        self.dice, self.placed = random.Random(self.p.seed), []
        self.boldness = self.dice.choice([0.2, 1, 4])

    def next(self):
        for data in self.datas:
            while len(data) and self.dice.random() < 0.35:
                placed = self.act(data, self.dice.choice([1, -1]))
                self.placed += placed if isinstance(placed, list) else [placed] * bool(placed)

    prenext = next

    def act(self, data, side):
        dice, close = self.dice, data.close[0]
        order, bracket = (
            (self.buy, self.buy_bracket) if side > 0 else (self.sell, self.sell_bracket)
        )
        size = dice.uniform(0, self.boldness) * 1e5 / close
        terms = {
            "data": data,
            "size": dice.choice([size, round(size) + 1]),
            **{name: close * dice.uniform(0.97, 1.03) for name in ("price", "plimit")},
            "exectype": dice.randrange(7),
            **dice.choice([{"trailpercent": 0.02}, {"trailamount": 1.5}]),
            "valid": dice.choice([None, dt.timedelta(4), dt.timedelta(1)]),
        }
        exits = {"stopprice": close * (1 - side * 0.03), "limitprice": close * (1 + side * 0.03)}
        other = dice.choice(self.placed[-5:] or [None])
        weight = side * dice.uniform(0, self.boldness)
        return dice.choice(
            [
                lambda: order(**terms),
                lambda: order(**terms, oco=other),
                lambda: order(**terms, parent=other),
                lambda: order(data, size=terms["size"]),
                lambda: bracket(**terms, **exits),
                lambda: self.order_target_percent(data, weight),
                lambda: getattr(self.order_target_percent(data, weight), "size", 0) and None,
                lambda: self.close(data),
                lambda: self.cancel(other),
            ]
        )()
