"""A real account: its equity, and which of its holdings are which of the study's symbols."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum, isfinite
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from foretest.core.errors import DataError, InputError, Note, did_you_mean
from foretest.core.notation import exact
from foretest.marketdata.extras.lists import some_of
from foretest.study.live.exports import SUBJECT, Lot, read_lots
from foretest.tables.vocabulary import fold

HoldingsLike: TypeAlias = str | PathLike[str] | Mapping[str, float] | pd.Series | pd.DataFrame

MOST_NAMED = 30
_OPTION = re.compile(r"(?i)\d{6} ?[CP] ?\d|\d [CP]$|\b(call|put)\b")
_DRESSING = re.compile(r"(?<=..)(usd[tc]?|eur|gbp|jpy|perp|[fghjkmnquvxz]\d\d?)$")
"""A coin's quote currency, or a future's month."""
_NUMBERING = re.compile(r"^(s[hz]|bj)?0*(?=\d+$)|(?<=[a-z]{2})1$")
"""As in SH600519, 0700 and ES1!."""
_MARKETS = frozenset(
    """us hk sh sz jp nasdaq nyse amex arca nysearca bats lse lon tsx nse bse asx xetr binance
    coinbase cme comex nymex cbot""".split()  # noqa: SIM905
)
_SHARE_CLASS = re.compile(r"(.+)[^a-z\d]([abc])")


@dataclass(frozen=True)
class Account:
    equity: float
    """Its cash and the study's symbols, in the study's currency."""
    holdings: Mapping[str, float]
    """In quoted units, by the study's symbol."""
    outside: Mapping[str, float] = field(default_factory=dict)
    """What else it holds, as the broker spells it."""


def parse_aliases(texts: Sequence[str]) -> dict[str, str]:
    """From NAME=SYMBOL. Yahoo's symbols may hold an equals sign, and brokers' do not."""
    if wrong := [text for text in texts if "=" not in text]:
        raise InputError(f'--alias "{wrong[0]}" has no equals sign. Write it like VOD=VOD.L.')
    return {name.strip(): symbol.strip() for name, symbol in (t.split("=", 1) for t in texts)}


def check_account(holdings: HoldingsLike | None, equity: float | None, aliases: object) -> None:
    """What can be refused before any work."""
    if holdings is not None and equity is None:
        raise InputError("--holdings needs --equity: the account's cash and the study's symbols.")
    if holdings is None and (equity is not None or aliases):
        raise InputError(
            "--equity and --alias need --holdings. For an account that holds nothing, give a file "
            "with the one line symbol,size."
        )
    if equity is not None and not (isfinite(equity) and equity > 0):
        raise InputError(f"--equity is {equity:g}, but must be an amount of money above 0.")


def read_account(
    holdings: HoldingsLike, equity: float, symbols: Sequence[str], aliases: Mapping[str, str]
) -> tuple[Account, list[Note]]:
    """`aliases` gives the study's symbol for a broker's, or nothing for one that is outside it."""
    names, notes = _Names(symbols, aliases), list[Note]()
    lots = [lot for lot in read_lots(_source(holdings), names.is_known, notes) if lot.size]
    inside, outside = defaultdict[str, list[Lot]](list), defaultdict[str, list[Lot]](list)
    for lot in lots:
        if lot.is_option:
            outside[f"{lot.name} option"].append(lot)
        elif symbol := names.symbol_of(lot):
            inside[symbol].append(lot)
        else:
            outside[lot.name].append(lot)
    for lot in (own[0] for own in outside.values() if not own[0].is_option):
        names.refuse_lookalike(lot, held=set(inside))
    _require_one_account([lot for own in inside.values() for lot in own])
    account = Account(float(equity), _summed(inside), _summed(outside))
    notes += [Note(SUBJECT, text) for text in _remarks(account, inside, names)]
    return account, list(dict.fromkeys(notes))


def _source(holdings: HoldingsLike) -> Path | pd.DataFrame:
    if isinstance(holdings, str | PathLike):
        return Path(holdings).expanduser()
    if isinstance(holdings, pd.DataFrame):
        return holdings
    return pd.DataFrame(list(holdings.items()), columns=["symbol", "size"])


def _summed(lots: Mapping[str, list[Lot]]) -> dict[str, float]:
    return {name: float(f"{fsum(lot.size for lot in own):.15g}") for name, own in lots.items()}


def _require_one_account(lots: Sequence[Lot]) -> None:
    if other := next((lot for lot in lots if lot.account != lots[0].account), None):
        raise DataError(
            f"{other.place}: {other.name} is in another account or table than {lots[0].name}, "
            "and orders go to one. Keep only the rows of the account that trades this study."
        )


def _remarks(account: Account, inside: Mapping[str, list[Lot]], names: "_Names") -> Iterator[str]:
    respelled = {
        f"{lot.name} as {symbol}": None
        for symbol, lots in inside.items()
        for lot in lots
        if lot.name != symbol and lot.name not in names.aliases
    }
    if respelled:
        yield f"Read {some_of(list(respelled), MOST_NAMED)}."
    if added := [f"{name} ({len(lots)} rows)" for name, lots in inside.items() if lots[1:]]:
        yield f"Added up the lots of {some_of(added, MOST_NAMED)}."
    if account.outside:
        listed = ", ".join(f"{name} ({exact(size)})" for name, size in account.outside.items())
        yield f"Not in the study, and left alone: {listed}. --equity must leave out their value."
    unheld = [symbol for symbol in names.symbols if symbol not in inside]
    for name in list(account.outside)[:MOST_NAMED]:
        if name not in names.aliases and (question := did_you_mean(name, unheld)):
            yield f'"{name}" is not in the study. {question} Then add --alias.'


class _Names:
    """Case and punctuation do not tell symbols apart. Anything more may, so it is asked about."""

    def __init__(self, symbols: Sequence[str], aliases: Mapping[str, str]) -> None:
        self.symbols, self.aliases = dict.fromkeys(symbols), aliases
        self._spelled, self._rooted = defaultdict(list), defaultdict(list)
        for symbol in symbols:
            self._spelled[_spelling(symbol)].append(symbol)
            for root in _roots(symbol):
                self._rooted[root].append(symbol)
        for name, symbol in aliases.items():
            if symbol and symbol not in self.symbols:
                hint = did_you_mean(symbol, symbols) or f"It has {some_of(symbols)}."
                raise InputError(f'--alias {name}: the study has no symbol "{symbol}". {hint}')

    def is_known(self, name: str) -> bool:
        return name in self.aliases or _spelling(name) in self._spelled

    def symbol_of(self, lot: Lot) -> str:
        """Empty if it is outside the study."""
        if lot.name in self.aliases or lot.name in self.symbols:
            return self.aliases.get(lot.name, lot.name)
        symbols = self._spelled.get(_spelling(lot.name), [""])
        if len(symbols) > 1 or (symbols[0] and _spelling(lot.name) in ("cash", "total")):
            raise _doubt(lot, symbols)
        return symbols[0]

    def refuse_lookalike(self, lot: Lot, held: set[str]) -> None:
        """VOD may be the study's VOD.L, or its American shares."""
        if lot.name in self.aliases or _OPTION.search(lot.name):
            return
        alike = [
            symbol
            for root in sorted(_roots(lot.name))
            for symbol in self._rooted.get(root, ())
            if symbol not in held and not _are_two_classes(lot.name, symbol)
        ]
        if alike:
            raise _doubt(lot, list(dict.fromkeys(alike)))


def _doubt(lot: Lot, symbols: Sequence[str]) -> DataError:
    return DataError(
        f'{lot.place}: is "{lot.name}" the study\'s {" or ".join(symbols[:3])}? If so, add '
        f'--alias "{lot.name}={symbols[0]}". If not, add --alias "{lot.name}=".'
    )


def _spelling(name: str) -> str:
    return re.sub(r"[\s./_-]+", "", fold(name))


def _roots(name: str) -> set[str]:
    """What is left without an exchange, a class, leading zeros, a quote currency or a month."""
    parts = (re.findall(r"[^\W_]+", part) for part in re.split(r"[:(]", fold(name)))
    firsts = (next((word for word in words if word not in _MARKETS), "") for words in parts)
    roots = {_NUMBERING.sub("", first) for first in firsts}
    return (roots | {_DRESSING.sub("", root) for root in roots}) - {""}


def _are_two_classes(*names: str) -> bool:
    first, second = (_SHARE_CLASS.fullmatch(fold(name)) for name in names)
    return bool(first and second and first[2] != second[2])
