"""The broker and each instrument as plain numbers: what a position is worth, ties up and costs.

Prices are in the instrument's currency. Every amount of money is in the account's, and `rate` is
what one unit of the instrument's currency is worth in that.
"""

from __future__ import annotations

from math import inf, nan
from typing import NamedTuple

from foretest.sim.native.records import UNSET, Array, Record


class Conditions(Record):
    """Those of the account, from `BrokerSettings`."""

    cash: float
    cash_rate: float
    margin_rate: float
    ruin_equity: float
    delisting_return: float


class Charge(Record):
    """An amount of money. The broker's is in the account's currency, an instrument's in its own."""

    amount: float
    is_local: bool

    def at(self, rate: float) -> float:
        return self.amount * rate if self.is_local else self.amount


class Rates(Record):
    """Of a foreign currency, by row."""

    at_open: Array[float]
    at_close: Array[float]


class Quote(NamedTuple):
    price: float
    fee: float
    cost: float
    """The equity that the fill loses to slippage and the fee."""


class Terms(Record):
    is_future: bool
    multiplier: float
    """What one unit gains in its own currency when the price rises by one."""
    lot: float
    volume_share: float
    borrow_rate: float
    slippage: float
    taker_share: float
    maker_share: float
    unit_fee: Charge
    least_fee: Charge
    fixed_margin: float
    margin_share: float
    maintenance: float
    """The share of its margin that equity must go on covering."""
    overshoot: float = nan
    """How far the market jumps past a stop, as a share of its price. NaN to estimate it."""
    rates: Rates | None = None
    is_perpetual: bool = False
    funding: Array[float] = UNSET
    """By bar, if it is a perpetual."""

    def value(self, price: float, rate: float) -> float:
        """Of one unit. For a future it is the notional, which has no sign at any price."""
        return abs(price) * (self.multiplier * rate)

    def margin(self, price: float, rate: float) -> float:
        """The equity that one unit takes up."""
        return self.fixed_margin * rate + self.value(price, rate) * self.margin_share

    def price_paid(self, market: float, size: float, limit: float) -> float:
        price = market * (1 + self.slippage if size * market > 0.0 else 1 - self.slippage)
        is_beyond_limit = price > limit if size > 0 else price < limit
        return limit if is_beyond_limit else price

    def fee(self, size: float, price: float, rate: float, factor: float, is_maker: bool) -> float:
        share = self.maker_share if is_maker else self.taker_share
        unit_fee = self.unit_fee.at(rate) / factor if self.unit_fee.amount else 0.0
        fee = abs(size) * (self.value(price, rate) * share + unit_fee)
        return max(fee, self.least_fee.at(rate) or -inf)
