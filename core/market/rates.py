"""Exchange rates, read from a panel's symbols and inputs. So a saved run holds its own."""

import re

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats
from foretest.core.errors import DataError
from foretest.core.market.calendar import format_bar, is_intraday
from foretest.core.market.instruments import Instrument, major_unit
from foretest.core.market.panel import Panel

DEFAULT_CURRENCY = "USD"

_NATIONAL = frozenset(
    """AED ARS AUD BRL CAD CHF CLP CNH CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY KES
    KRW KZT MXN MYR NGN NOK NZD PEN PHP PKR PLN RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR
    """.split()  # noqa: SIM905
)
_QUOTES = _NATIONAL | {"BTC", "ETH"}


def pair_of(symbol: str) -> tuple[str, str] | None:
    """The base and the quote, if it is named as a pair. Yahoo ends its own in =X."""
    parts = re.fullmatch("([A-Z]{3})([A-Z]{3})", _as_pair(symbol))
    if parts and (parts[2] in _QUOTES or symbol.endswith("=X")):
        return parts[1], parts[2]
    return None


def is_currency_pair(symbol: str) -> bool:
    """Of two countries' currencies, unlike BTCUSD."""
    pair = pair_of(symbol)
    return pair is not None and (symbol.endswith("=X") or _NATIONAL.issuperset(pair))


def _as_pair(name: str) -> str:
    """USDJPY for usd_jpy, USD/JPY and USDJPY=X, and for Yahoo's JPY=X too."""
    name = re.sub("^([A-Z]{3})=X$", r"USD\1", name.upper())
    return re.sub("[=_]X$|[/_-]", "", name)


def currency_of(symbol: str, instrument: Instrument, account: str) -> str:
    """In a dollar account, USDJPY is in yen without being told."""
    base, quote = pair_of(symbol) or ("", "")
    return instrument.currency or (quote if base == account else account)


def trades_as_future(symbol: str, instrument: Instrument, account: str) -> bool:
    """A pair in a foreign currency does too. As a share, USDJPY would always be worth a dollar."""
    currency, _ = major_unit(currency_of(symbol, instrument, account))
    is_foreign_pair = currency != account and (pair_of(symbol) or ("", ""))[1] == currency
    return instrument.is_future or is_foreign_pair


def rate_source(panel: Panel, currency: str, account: str) -> tuple[str, bool]:
    """The input or else the symbol that holds the rate, and whether it is upside down."""
    is_inverse = {f"{currency}{account}": False, f"{account}{currency}": True}
    for name in (*panel.columns, *panel.symbols):
        if (spelled := _as_pair(name)) in is_inverse:
            return name, is_inverse[spelled]
    pair = f"{account}{currency}"
    raise DataError(
        f"Prices in {currency} need a rate to the account's {account}. Add it as an "
        f"input, data.inputs: {{{pair}: {pair.lower()}.csv}}, or as a symbol named {pair}, "
        f"{currency}{account} or, from Yahoo, {pair}=X. Or set broker.currency: {currency}."
    )


def exchange_rates(panel: Panel, currency: str, account: str) -> Floats:
    """For each row of the calendar, what one unit was last known to be worth in the account's
    currency. NaN before the first."""
    name, is_inverse = rate_source(panel, currency, account)
    quotes = np.full(len(panel.calendar), np.nan)
    is_input = name in panel.columns
    for symbol in panel.symbols if is_input else [name]:
        rows, own = panel.calendar_rows(symbol), panel.values(symbol, name if is_input else "close")
        quotes[rows] = np.where(np.isnan(quotes[rows]), own, quotes[rows])
    if (wrong := quotes <= 0).any():
        raise DataError(
            f"The exchange rate {name} is {quotes[wrong][0]:g} on "
            f"{format_bar(panel.calendar, wrong.argmax())}. Correct or remove that row."
        )
    known: Floats = pd.Series(quotes).ffill().to_numpy()
    return 1 / known if is_inverse else known


def opening_rates(panel: Panel, currency: str, account: str) -> Floats:
    """For each row, the rate at which its open and its range trade: that of the close before.

    But a daily bar sees an input as its date begins, so there the row's own value is yesterday's
    close. One a day older would let a rule earn a move that the symbol's price has given away.
    """
    name, _ = rate_source(panel, currency, account)
    rates = exchange_rates(panel, currency, account)
    if name in panel.columns and not is_intraday(panel.calendar[:2]):
        return rates
    return np.asarray(np.r_[np.nan, rates[:-1]])
