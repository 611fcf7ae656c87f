"""How figures are written, the same on the page and in the terminal."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

import pandas as pd

from foretest.core.market.calendar import format_time

MISSING = "\N{EN DASH}"
TOO_LONG = 1e12
"""From here on, a number is written with an exponent."""


def fixed(value: float, decimals: int, sign: str = "") -> str:
    """With thousands separators, and never as minus zero."""
    if abs(value) >= TOO_LONG:
        return f"{value:{sign}.2e}"
    return f"{value:{sign}z,.{decimals}f}"


whole = partial(fixed, decimals=0)
basis_points = partial(fixed, decimals=1)
ratio = partial(fixed, decimals=2)
fine_ratio = partial(fixed, decimals=3)
near_one = partial(fixed, decimals=4)


def amount(value: float) -> str:
    """A quantity of any scale, such as a price: to the cent, or to four digits if it is small."""
    return fixed(value, 2) if abs(value) >= 10 else f"{value:z.4g}"


def price_error(value: float) -> str:
    """An amount that keeps its trailing zeros, since errors are compared digit by digit."""
    return fixed(value, 2) if value >= 10 else f"{value:#.4g}"


def percent(value: float) -> str:
    return fixed(100 * value, 1) + "%"


def fine_percent(value: float) -> str:
    return fixed(100 * value, 2) + "%"


def small_percent(value: float) -> str:
    """To three digits, as a minute's volatility may be a hundredth of a percent."""
    return f"{100 * value:#.3g}%"


def signed_percent(value: float) -> str:
    sign = "+" if value > 0 else "-" if value < 0 else ""
    return sign + percent(abs(value))


def percentage_points(value: float) -> str:
    return fixed(100 * value, 1, "+") + " pp"


def quantity(value: float) -> str:
    """Like an amount, but whole units show no decimals."""
    return whole(value) if value == round(value) else amount(value)


def exact(value: float) -> str:
    """Every digit, and no exponent, for a size that is to be typed into an order."""
    return f"{Decimal(f'{value:.13g}'):z,f}"


def order_price(value: float) -> str:
    """To six digits, and at least to the cent."""
    digits = f"{Decimal(f'{value:.6g}'):z,f}"
    return digits if len(digits.partition(".")[2]) > 2 else fixed(value, 2)


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else fixed(value, 3)


def yes_or_no(value: bool) -> str:
    return "yes" if value else "no"


def words(value: str) -> str:
    return value.replace("_", " ")


def plain(value: Any) -> str:
    """Any value, by its type."""
    if isinstance(value, pd.Timestamp):
        return format_time(value)
    if isinstance(value, bool):
        return yes_or_no(value)
    return amount(value) if isinstance(value, float) else str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass(frozen=True)
class Column:
    title: str
    style: Callable[[Any], str] = plain
    meaning: str = ""
    """One plain sentence, for the glossary."""

    def write(self, value: Any) -> str:
        is_float = isinstance(value, float)
        defined = math.isfinite(value) if is_float else pd.isna(value) is not True
        return self.style(value) if defined else MISSING
