"""Each symbol at its last close, in the units in which a broker quotes it."""

import re
from collections.abc import Mapping
from functools import cached_property
from math import ceil, floor, inf, isnan, log10, nan, trunc

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats
from foretest.core.market.calendar import trades_every_day
from foretest.core.market.facts import Fact
from foretest.core.market.instruments import instrument_of
from foretest.core.market.panel import Panel
from foretest.core.market.rates import DEFAULT_CURRENCY, currency_of
from foretest.sim.engine.terms import Terms
from foretest.sim.native.records import Memory
from foretest.sim.venue.terms import terms_of
from foretest.study.config.model import Config

SMALLEST_WORTH = 0.01
"""Where any fraction may be traded, a size is cut at the digit that is worth less than this."""
TICKS = np.union1d(np.outer(10.0 ** np.arange(-10, 5), [1, 2, 2.5, 5]), 0.5 ** np.arange(9))
RECENT_BARS, FEWEST_PRICES, ON_THE_TICK = 60, 15, 0.9
"""A tick shows in that share of so many different closes. A few trades are made between ticks."""
PRECISION = 2e-7
"""Of a price that was stored in 32 bits, as Yahoo's are."""
_COIN = re.compile(r"(?i).([-/]usd|usd[tc])$")


class Quote:
    """Sizes are in quoted units, prices in `currency`, and money in the account's currency."""

    def __init__(
        self, panel: Panel, symbol: str, terms: Terms, currency: str, is_real: bool
    ) -> None:
        """Where no lot is given, the backtest trades any fraction, but a real broker takes only
        whole shares."""
        self._panel, self._symbol, self._terms = panel, symbol, terms
        self._rate = self._rate_at(panel.calendar[-1])
        self.currency = currency
        self.factor = float(panel.fact(symbol, Fact.FACTOR)[-1])
        self.adjusted_close = self._adjusted_close(-1)
        self.close = self.adjusted_close * self.factor
        self.value = terms.value(self.close, self._rate)
        """Of one unit. For a future it is the notional."""
        self.has_lots = bool(terms.lot)
        is_whole = is_real and not _is_coin(panel, symbol)
        self.lot = terms.lot or (1.0 if is_whole else _finest_lot(self.value))
        volume = panel.values(symbol, "volume")[-1] / self.factor
        self.most_traded = terms.volume_share * volume if terms.volume_share else inf
        """In one bar of the backtest."""

    def _adjusted_close(self, bar: int) -> float:
        close = self._panel.values(self._symbol, "close")[bar]
        return float(close - self._panel.fact(self._symbol, Fact.LIFT)[bar])

    def value_at(self, time: pd.Timestamp) -> float:
        """What one of today's units was worth at that close."""
        bar = self._panel.times(self._symbol).searchsorted(time, "right") - 1
        return self._terms.value(self._adjusted_close(bar) * self.factor, self._rate_at(time))

    def _rate_at(self, time: pd.Timestamp) -> float:
        rates = self._terms.rates
        return rates.at_close[int(self._panel.calendar.get_loc(time))] if rates else 1.0

    def margin(self, size: float, price: float | None = None) -> float:
        """The equity that such a position takes up."""
        return abs(size) * self._terms.margin(self.close if price is None else price, self._rate)

    def cost(self, size: float, price: float | None = None) -> float:
        """The commission and slippage of such a trade."""
        terms, market = self._terms, self.close if price is None else price
        paid = terms.price_paid(market, size, nan)
        slippage = abs(size) * terms.value(paid - market, self._rate)
        return slippage + terms.fee(size, paid, self._rate, 1.0, False) if size else 0.0

    def whole(self, size: float, slack: float = 1e-9) -> float:
        """Rounded towards zero to whole lots, unless it lacks only `slack` of one."""
        lots = size / self.lot
        return tidy(trunc(lots + (slack if lots > 0 else -slack)) * self.lot)

    def on_tick(self, price: float, up: bool) -> float:
        """The next price that the market quotes, if its closes show which those are."""
        if isnan(price) or not self._tick:
            return price
        ticks = round(price / self._tick, 6)
        return tidy((ceil(ticks) if up else floor(ticks)) * self._tick)

    @cached_property
    def _tick(self) -> float | None:
        panel, symbol = self._panel, self._symbol
        closes = panel.values(symbol, "close") - panel.fact(symbol, Fact.LIFT)
        return _tick_of((closes * panel.fact(symbol, Fact.FACTOR))[-RECENT_BARS:])


def _tick_of(closes: Floats) -> float | None:
    """The largest step of which they are multiples."""
    if len(prices := np.unique(np.abs(closes))[:, None]) < FEWEST_PRICES:
        return None
    errors = PRECISION * prices
    ticks = TICKS[4 * errors.max() < TICKS]  # any price is that near to a finer one
    fits = (np.abs(prices - ticks * np.rint(prices / ticks)) <= errors).mean(axis=0) >= ON_THE_TICK
    return float(ticks[fits][-1]) if fits.any() else None


def tidy(number: float) -> float:
    """Without the last digits, which only arithmetic has put there."""
    return float(f"{number:.13g}") + 0.0


def _is_coin(panel: Panel, symbol: str) -> bool:
    return bool(_COIN.search(symbol)) or trades_every_day(panel.stamps(symbol))


def _finest_lot(value: float) -> float:
    return min(10.0 ** floor(log10(SMALLEST_WORTH / value)), 1.0) if value > 0 else 1.0


def account_currency(config: Config) -> str:
    return config.broker.currency or DEFAULT_CURRENCY


def quotes_of(panel: Panel, config: Config, is_real: bool) -> Mapping[str, Quote]:
    """`is_real` says whether the orders are for a real account."""
    account, instruments = account_currency(config), config.instruments
    terms = terms_of(Memory.new(), panel, instruments, config.broker)
    currencies = (currency_of(s, instrument_of(s, instruments), account) for s in panel.symbols)
    return {
        symbol: Quote(panel, symbol, own, currency, is_real)
        for symbol, own, currency in zip(panel.symbols, terms, currencies, strict=True)
    }
