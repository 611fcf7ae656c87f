"""What the bars settle about a study's instruments, and what the user should know of them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from foretest.core.errors import DataError, Note, suggest
from foretest.core.market.calendar import format_time, is_intraday
from foretest.core.market.facts import Fact
from foretest.core.market.instruments import PLAIN, Instrument, instrument_of, major_unit
from foretest.core.market.panel import BAR_COLUMNS, Market, Panel
from foretest.core.market.rates import (
    DEFAULT_CURRENCY,
    currency_of,
    exchange_rates,
    rate_source,
    trades_as_future,
)
from foretest.marketdata.cleaning import counted
from foretest.marketdata.extras.lists import some_of
from foretest.study.config.model import Config
from foretest.tables.vocabulary import plain_name

LONGEST_WAIT = pd.Timedelta(days=7)
"""A rate is known only after its close, so trading may wait so long for the first."""
STALE_RATE = pd.Timedelta(days=14)
FEWEST_CHANGES = 0.5
"""The share of intraday bars on which a rate must move."""
MOST_FUNDING = 0.5
SPLICED = (
    "Yahoo splices this series from one contract after another, with no adjustment. So each gap "
    "at a roll counts as a profit or a loss that no holder had. Use back-adjusted prices instead."
)
NOT_A_FUTURE = " It is traded as a share: give its multiplier and margin under instruments."


def with_instruments(config: Config, market: Market) -> tuple[Config, Market]:
    """The config with what Yahoo said, so that a saved run repeats, and the market with notes."""
    config = _with_plain_funding(_with_named_currencies(config, market))
    notes, futures, perpetuals = list(_currency_notes(config, market)), set(), set()
    for symbol in market.panel.symbols:
        own = instrument_of(symbol, config.instruments)
        if trades_as_future(symbol, own, _account(config)):
            futures.add(symbol)
        if own.funding:
            _check_funding(symbol, own.funding, market)
            perpetuals.add(symbol)
        notes += [Note(symbol, text) for text in _on_prices(symbol, own, market.panel)]
    notes += [Note(symbol, SPLICED) for symbol in market.benchmark if symbol.endswith("=F")]
    conversion: tuple[str, ...] = ()
    for symbol in market.benchmark:
        try:
            conversion = _benchmark_currencies(symbol, config, market)
        except DataError as error:
            notes.append(Note(symbol, f"The benchmark's returns are not converted. {error}"))
    return config, replace(
        market,
        notes=(*market.notes, *notes),
        futures=frozenset(futures),
        perpetuals=frozenset(perpetuals),
        benchmark_currencies=conversion,
    )


def once_rates_are_known(
    starts: Mapping[str, pd.Timestamp], config: Config, panel: Panel
) -> dict[str, pd.Timestamp]:
    """From when each symbol can be traded. At the very start all wait, as a strategy may place
    its only orders on its first bar."""
    account, delayed = _account(config), dict(starts)
    begins = first = min(starts.values())
    for currency, symbols in _foreign(config, panel).items():
        known = panel.calendar[~np.isnan(exchange_rates(panel, currency, account))]
        for symbol in filter(starts.__contains__, symbols):
            if known.empty or known[0] > starts[symbol] + LONGEST_WAIT:
                name, _ = rate_source(panel, currency, account)
                raise DataError(
                    f"{symbol} is traded from {format_time(starts[symbol])}, but its exchange rate "
                    f"{name} is not known by then. Extend {name}, or set a later data.start."
                )
            delayed[symbol] = max(starts[symbol], known[0])
            if starts[symbol] < known[0] <= first + LONGEST_WAIT:
                begins = max(begins, known[0])
    return {symbol: max(start, begins) for symbol, start in delayed.items()}


def _account(config: Config) -> str:
    return config.broker.currency or DEFAULT_CURRENCY


def _with_named_currencies(config: Config, market: Market) -> Config:
    named = {
        symbol: instrument_of(symbol, config.instruments).currency or market.currencies[symbol]
        for symbol in (*market.panel.symbols, *market.benchmark)
        if symbol in market.currencies
    }
    shared = {major_unit(own)[0] for symbol, own in named.items() if symbol not in market.benchmark}
    account = config.broker.currency or (shared.pop() if len(shared) == 1 else DEFAULT_CURRENCY)
    entries = dict(config.instruments)
    for symbol, currency in named.items():
        if {currency, account} != {DEFAULT_CURRENCY}:
            entries[symbol] = entries.get(symbol, PLAIN).model_copy(update={"currency": currency})
    broker = config.broker.model_copy(update={"currency": account} if named else {})
    return config.model_copy(update={"instruments": entries, "broker": broker})


def _with_plain_funding(config: Config) -> Config:
    """By the name that its column has in the bars."""
    entries = {
        name: own.model_copy(update={"funding": own.funding and plain_name(own.funding)})
        for name, own in config.instruments.items()
    }
    return config.model_copy(update={"instruments": entries})


def _foreign(config: Config, panel: Panel) -> dict[str, list[str]]:
    """The symbols in each currency but the account's."""
    account, foreign = _account(config), dict[str, list[str]]()
    for symbol in panel.symbols:
        own = currency_of(symbol, instrument_of(symbol, config.instruments), account)
        foreign.setdefault(major_unit(own)[0], []).append(symbol)
    return {currency: symbols for currency, symbols in foreign.items() if currency != account}


def _currency_notes(config: Config, market: Market) -> Iterator[Note]:
    account, panel = _account(config), market.panel
    if account != DEFAULT_CURRENCY:
        yield Note("broker", f"Cash, costs and gains are in {account}.")
    for currency, symbols in _foreign(config, panel).items():
        try:
            name, _ = rate_source(panel, currency, account)
        except DataError as error:
            raise DataError(f"{some_of(symbols)}: {error}") from None
        text = f"converts {some_of(symbols)} from {currency} to {account}."
        if name not in panel.columns:
            text += " As a symbol, it is forecast and traded too. As one of data.inputs it is not."
            if (last := panel.times(name)[-1]) < panel.calendar[-1] - STALE_RATE:
                text += f" Its last close, of {format_time(last)}, stands for all later bars."
        changes = np.diff(exchange_rates(panel, currency, account)) != 0
        if is_intraday(panel.calendar) and changes.mean() < FEWEST_CHANGES:
            text += (
                " It changes less often than the bars, so a rule may earn currency moves that "
                "prices have given away. They flatter its return, but earn no edge. Give a rate "
                "for every bar."
            )
        yield Note("broker", f"{name} {text}")


def _benchmark_currencies(symbol: str, config: Config, market: Market) -> tuple[str, ...]:
    account = _account(config)
    own, _ = major_unit(instrument_of(symbol, config.instruments).currency or account)
    if own == account:
        return ()
    rates = exchange_rates(market.panel, own, account)
    if np.isnan(rates[market.calendar <= market.benchmark[symbol].index[-1]]).all():
        raise DataError(f"Its bars end before the rate from {own} to {account} begins.")
    return own, account


def _check_funding(symbol: str, column: str, market: Market) -> None:
    if column in market.inputs:
        raise DataError(
            f'The funding of {symbol}, "{column}", is an input, whose value repeats until the next '
            "and would be paid on every bar. Put it in the symbol's own file, blank between "
            "payments."
        )
    bars = market.bars[symbol]
    if column not in (extras := list(bars.columns[len(BAR_COLUMNS) :])):
        raise DataError(
            f'{symbol} has no column "{column}" of numbers, which instruments names as its '
            f"funding. {suggest(column, extras) if extras else 'Add it to the data.'}"
        )
    if (rates := bars[column].abs()).max() > MOST_FUNDING:
        raise DataError(
            f"The funding of {symbol} is {bars[column][rates.idxmax()]:g} on "
            f"{format_time(rates.idxmax())}. Give it as a share of the notional: 0.0001 is 0.01%."
        )


def _on_prices(symbol: str, own: Instrument, panel: Panel) -> Iterator[str]:
    if symbol.endswith("=F"):
        yield SPLICED + ("" if own.is_future else NOT_A_FUTURE)
    if Fact.LIFT in panel.facts and (is_lifted := panel.fact(symbol, Fact.LIFT) > 0).any():
        bars = counted(is_lifted, panel.times(symbol).to_numpy(), "bar")
        yield (
            f"The price reaches zero or less on {bars}. Those trade by their differences, but "
            "have no return, and so no forecast or score."
        )
