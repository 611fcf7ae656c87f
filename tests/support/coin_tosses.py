"""Coin tosses that trade with stops and limits. Any edge that they show comes from inside bars."""

from typing import ClassVar

import backtrader as bt
import numpy as np
from known_studies import scores_of
from synthetic import martingale, with_faults

import foretest

TRAIN, TESTED = 250, 1000
FREE = {"commission_bps": 0, "slippage_bps": 0}


class Coin(foretest.Forecaster):
    """Calls each bar up or down at random."""

    trusted: ClassVar[bool] = True
    draw: int = 0

    def predict(self, bars, origins):
        sides = np.where(np.random.default_rng([self.draw, 5]).random(len(bars)) < 0.5, -1, 1)
        return bars["close"].to_numpy()[origins] * (1 + 1e-3 * sides[origins])


class Entries(bt.Strategy):
    """On each bar, closes what it holds and rests an entry on the side of the forecast."""

    params = (("kind", "Limit"), ("offset", -0.005))

    def next(self):
        for order in self.broker.get_orders_open():
            self.cancel(order)
        self.close()
        close = self.data.close[0]
        if side := np.sign(self.data.forecast[0] - close):
            size = 0.9 * self.broker.getvalue() / close
            self.enter(side, size, close * (1 + side * self.p.offset))

    def enter(self, side, size, price):
        order = self.buy if side > 0 else self.sell
        order(size=size, price=price, exectype=getattr(bt.Order, self.p.kind))


SWING = {"rule": "threshold", "short": True, "reenter_after": 0}
ORDERS = {
    "stop": SWING | {"stop_loss": 0.002},
    "target": SWING | {"take_profit": 0.005},
    "trailing stop": SWING | {"trailing_stop": 0.003},
    "limit entry": {"rule": Entries},
    "stop entry": {"rule": Entries, "kind": "Stop", "offset": 0.003},
}
FAULTS = {"blank": 0.1, "open_is_close": 0.2, "stray_range": 0.02, "stray_open": 0.1}
MARTINGALES = {
    "smooth": lambda seed: martingale(TRAIN + TESTED, seed=seed, trades=2000),
    "jumpy": lambda seed: martingale(TRAIN + TESTED, seed=seed, trades=30, leaps=0.2),
    "dirty": lambda seed: with_faults(martingale(TRAIN + TESTED, seed=seed), seed=seed, **FAULTS),
}


def toss(bars, strategy, seed, broker=None):
    """The coin's row of the backtests' scores."""
    backtests = scores_of(**toss_study(bars, strategy, seed, broker)).backtests
    return backtests.set_index("forecaster").loc["coin"]


def toss_study(bars, strategy, seed, broker=None):
    return {
        "data": {"A": bars},
        "walk_forward": {"train": TRAIN, "test": len(bars)},
        "forecasters": {"coin": {"model": Coin, "draw": seed}},
        "strategies": {"rule": strategy},
        "broker": broker or {},
        "tearsheets": 0,
        "seed": seed,
    }
