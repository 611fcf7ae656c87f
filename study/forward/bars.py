"""The bars that a journal keeps, and the one adjusted history that they make.

A dividend or a split rescales all earlier prices, so each entry's bars are on a basis of their own.
It repeats a few that are known already, and those link the two bases.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from foretest.core.market.facts import FACTS, Fact
from foretest.core.market.instruments import Instrument
from foretest.core.market.panel import BAR_COLUMNS, PRICE_COLUMNS, Market, Panel
from foretest.study.forward.journal import Entry, Setup, Table, stacked

WARM_UP = 300
"""A stretch begins with so many bars, from which a stop's overshoot and a rival are estimated."""
REPEATED = 3
"""So that one revised bar among them is outvoted, and not taken for a new basis."""
_KEYS = ["symbol", "time"]


def last_bars(panel: Panel) -> dict[str, np.datetime64]:
    """Of each symbol but those that ended long ago."""
    lasts, begins = {symbol: panel.stamps(symbol)[-1] for symbol in panel.symbols}, _warm_up(panel)
    return {symbol: time for symbol, time in lasts.items() if time >= begins}


def bars_to_record(
    market: Market,
    instruments: Mapping[str, Instrument],
    known: Mapping[str, np.datetime64],
    new: Collection[str],
) -> Table:
    """Those of the `new` symbols since their `known` ones, and the benchmark's beside them."""
    panel, begins = market.panel, _warm_up(market.panel)

    def first_row(symbol: str) -> int:
        if symbol not in known:
            return int(panel.stamps(symbol).searchsorted(begins))
        return max(int(panel.stamps(symbol).searchsorted(known[symbol], "right")) - REPEATED, 0)

    table = panel.part({symbol: slice(first_row(symbol), None) for symbol in new}).long_table()
    unused = set(panel.columns) - {*BAR_COLUMNS, *market.inputs}
    unused -= {each.funding for each in instruments.values()}
    for symbol, bars in market.benchmark.items():
        first = max(bars.index.searchsorted(table["time"].min()) - REPEATED, 0)
        compared = Panel.of({symbol: bars[list(BAR_COLUMNS)].iloc[first:]}).long_table()
        table = pd.concat([table, compared])
    return {str(name): each.to_numpy() for name, each in table.items() if name not in unused}


def _warm_up(panel: Panel) -> np.datetime64:
    first: np.datetime64 = panel.calendar.to_numpy()[-WARM_UP:][0]
    return first


@dataclass(frozen=True)
class History:
    """A stretch's bars, as they are known now."""

    market: Market
    recorded: pd.DataFrame
    """Every entry's bars as it wrote them, indexed by its number."""

    def factors(self, entries: Sequence[Entry]) -> pd.DataFrame:
        """Entry by symbol: a price as it was quoted then, over the same price in `market`."""
        recorded = self.recorded.rename_axis("_entry").reset_index()
        then = recorded.groupby(["_entry", "symbol"]).tail(REPEATED + 1)
        now = then[_KEYS].merge(self.market.panel.long_table(), "left", _KEYS)["close"]
        groups = then.assign(close=then["close"] / now.to_numpy()).groupby(["_entry", "symbol"])
        factors = groups["close"].median() * groups[Fact.FACTOR.value].last()
        return factors.unstack().reindex([each.number for each in entries]).ffill().fillna(1.0)


def history_of(entries: Sequence[Entry], today: Market | None, later_bars: int) -> History:
    """`today`'s data has the last word on what it covers, and adds so many bars after the last
    entry. A symbol or a bar that has since vanished from its ends is still in the journal."""
    setup, recorded = entries[-1].setup, _with_defaults(stacked(entries, "bars"), Fact.FACTOR)
    groups = _on_the_last_basis(recorded).set_index("time").groupby("symbol", sort=False)
    bars = {symbol: each.drop(columns="symbol") for symbol, each in groups}
    if today:
        passed = today.calendar.searchsorted(entries[-1].time, "right")
        end = max(today.calendar[: passed + later_bars][-1], pd.Timestamp(entries[-1].time))
        fresh = {**today.panel.bars_with_facts(), **today.benchmark}
        bars |= {s: _updated(own, fresh[s].loc[:end]) for s, own in bars.items() if s in fresh}
    market = _market(bars, setup)
    # To state a payout of 0 begins no stretch, and so must not end a doubt once outcomes are known.
    if any(each.setup.delisting_return is None for each in entries):
        market = replace(market, delisting_return=None)
    return History(market, recorded)


def _on_the_last_basis(recorded: pd.DataFrame) -> pd.DataFrame:
    """Each bar once, as it was last written."""
    codes, _ = recorded["symbol"].factorize()
    order = np.lexsort((recorded.index, recorded["time"], codes))
    bars, links = recorded.iloc[order], [codes[order], recorded.index[order]]
    is_repeat = bars.duplicated(_KEYS).to_numpy()

    def scale(column: str) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = bars[column].to_numpy() / np.roll(bars[column].to_numpy(), 1)
        ratios = np.where(is_repeat & (ratios > 0) & (ratios < np.inf), ratios, np.nan)
        rescaled = pd.Series(ratios).groupby(links).median().fillna(1.0)
        since = rescaled[::-1].groupby(level=0).cumprod() / rescaled
        return np.asarray(since.reindex(pd.MultiIndex.from_arrays(links)))

    return _scaled(bars, scale("close"), scale("volume"))[~np.r_[is_repeat[1:], False]]


def _updated(own: pd.DataFrame, fresh: pd.DataFrame) -> pd.DataFrame:
    shared = own.index.intersection(fresh.index)
    if shared.empty:
        return own
    fresh = _with_defaults(fresh.loc[shared[0] :].filter([*own, *FACTS]), Fact.FACTOR)

    def linked(part: pd.DataFrame, times: pd.DatetimeIndex) -> pd.DataFrame:
        ratios = fresh.loc[times, ["close", "volume"]] / own.loc[times, ["close", "volume"]]
        return _scaled(part, *ratios.replace([0, np.inf], np.nan).median().fillna(1.0))

    parts = [fresh]
    if len(before := own[own.index < shared[0]]):
        parts.insert(0, linked(before, shared[:REPEATED]))
    if len(after := own[own.index > fresh.index[-1]]):
        parts.append(linked(after, shared[-REPEATED:]))
    return _with_defaults(pd.concat(parts))


def _scaled(
    bars: pd.DataFrame, price: np.ndarray | float, volume: np.ndarray | float
) -> pd.DataFrame:
    """What was quoted stays the same."""
    prices = {
        name: bars[name] * price for name in (*PRICE_COLUMNS, Fact.LIFT.value) if name in bars
    }
    factor = {Fact.FACTOR.value: bars[Fact.FACTOR.value] / price}
    return bars.assign(**prices, **factor, volume=bars["volume"] * volume)


def _with_defaults(bars: pd.DataFrame, *needed: Fact) -> pd.DataFrame:
    """A fact is recorded only once some bar has it."""
    bars = bars.assign(**{fact.value: np.nan for fact in needed if fact not in bars})
    return bars.fillna({fact.value: fact.default for fact in FACTS if fact in bars})


def _market(bars: dict[str, pd.DataFrame], setup: Setup) -> Market:
    compared = {s: bars.pop(s)[list(BAR_COLUMNS)] for s in [setup.benchmark] if s and s in bars}
    if all((each[Fact.FACTOR.value] == 1).all() for each in bars.values()):
        bars = {symbol: each.drop(columns=Fact.FACTOR.value) for symbol, each in bars.items()}
    return Market(
        Panel.of(bars),
        setup.bars_per_year,
        compared,
        groups=setup.groups,
        inputs=setup.inputs,
        delisting_return=setup.delisting_return,
        futures=frozenset(setup.futures),
        perpetuals=frozenset(setup.perpetuals),
        benchmark_currencies=setup.benchmark_currencies,
        sessions=setup.sessions,
        is_utc=setup.is_utc,
    )
