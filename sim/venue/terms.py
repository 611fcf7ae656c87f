"""Each symbol's `Terms`, from its instrument's settings and the broker's."""

from collections.abc import Mapping
from functools import cache
from math import nan
from typing import Any

import numpy as np

from foretest.core.kinds import BASIS_POINT
from foretest.core.market.instruments import PLAIN, Instrument, instrument_of, major_unit
from foretest.core.market.panel import Panel
from foretest.core.market.rates import (
    DEFAULT_CURRENCY,
    currency_of,
    exchange_rates,
    opening_rates,
    trades_as_future,
)
from foretest.sim.engine.terms import Charge, Rates, Terms
from foretest.sim.native.records import Memory
from foretest.sim.settings import BrokerSettings

MOST_MARGIN_KEPT = 0.5
"""An account that may borrow nothing is called no sooner than one that may borrow half."""


def terms_of(
    memory: Memory, panel: Panel, instruments: Mapping[str, Instrument], broker: BrokerSettings
) -> list[Terms]:
    """One for each of the panel's symbols."""
    account = broker.currency or DEFAULT_CURRENCY
    plain = _terms(memory, PLAIN, broker, is_future=False, unit=1.0)

    @cache
    def rates(currency: str) -> Rates:
        pair = panel, currency, account
        return Rates(memory, opening_rates(*pair), exchange_rates(*pair))

    def of(symbol: str) -> Terms:
        own = instrument_of(symbol, instruments)
        currency, unit = major_unit(currency_of(symbol, own, account))
        if own is PLAIN and currency == account:
            return plain
        terms = _terms(memory, own, broker, trades_as_future(symbol, own, account), unit)
        if currency != account:
            terms.rates = rates(currency)
        if own.funding:
            terms.is_perpetual = True
            terms.funding = np.nan_to_num(panel.values(symbol, own.funding))
        return terms

    return list(map(of, panel.symbols))


def _terms(
    memory: Memory, own: Instrument, broker: BrokerSettings, is_future: bool, unit: float
) -> Terms:
    """`unit` is what one point of the price is in its currency: 0.01 for pence."""

    def setting(name: str) -> Any:
        return getattr(broker if getattr(own, name) is None else own, name)

    def share(name: str, default: float = nan) -> float:
        return default if setting(name) is None else float(setting(name) * BASIS_POINT)

    def charge(name: str) -> Charge:
        return Charge(memory, setting(name), is_local=getattr(own, name) is not None)

    is_margined = own.margin or own.margin_share
    kept = 1.0 if is_margined else min(MOST_MARGIN_KEPT * broker.max_leverage, 1.0)
    return Terms(
        memory,
        is_future=is_future,
        multiplier=(own.multiplier or 1.0) * unit,
        lot=own.lot_size or (1.0 if own.multiplier or own.margin else broker.lot_size or 0.0),
        volume_share=setting("max_volume_share") or 0.0,
        borrow_rate=0.0 if is_future else setting("borrow_rate"),
        slippage=share("slippage_bps"),
        taker_share=share("commission_bps"),
        maker_share=share("maker_bps", share("commission_bps")),
        unit_fee=charge("commission_per_share"),
        least_fee=charge("min_commission"),
        fixed_margin=own.margin or 0.0,
        margin_share=0.0 if own.margin else own.margin_share or 1 / broker.max_leverage,
        maintenance=setting("maintenance") * kept,
        overshoot=share("stop_overshoot_bps"),
    )
