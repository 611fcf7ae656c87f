"""From finished bars to a market, with its inputs, its universe and its groups."""

from typing import Any

import numpy as np
import pandas as pd

from foretest.core.arrays import frame_of
from foretest.core.errors import Note
from foretest.core.market.calendar import bars_per_year
from foretest.core.market.facts import Fact
from foretest.core.market.panel import Bars, Market, Panel, union_calendar
from foretest.marketdata.extras.closing import CLOSING_COLUMNS, Closes, with_closes
from foretest.marketdata.extras.inputs import Columns, input_columns
from foretest.marketdata.extras.leaks import leak_notes
from foretest.marketdata.extras.universe import (
    membership,
    own_group_names,
    own_membership,
    read_groups,
)
from foretest.marketdata.settings import DataSettings
from foretest.marketdata.timing import overlap_notes


def ready_for_extras(
    bars: Bars, settings: DataSettings, benchmark: str | None
) -> dict[str, pd.DataFrame]:
    """Before resampling. It adds columns that `market_of` takes out again."""
    traded = {symbol: each for symbol, each in bars.items() if symbol != benchmark}
    return {**bars, **(with_closes(traded, settings) if _needs_closes(settings) else {})}


def market_of(bars: Bars, benchmark: Bars, settings: DataSettings, notes: list[Note]) -> Market:
    timed = bars if _needs_closes(settings) else {}
    closes = {symbol: Closes.of(each) for symbol, each in timed.items()}
    inputs = input_columns(bars, closes, settings, notes)
    members, outsiders = (
        membership(settings.universe, closes, settings.last_name, notes)
        if settings.universe
        else own_membership(bars)
    )
    facts: dict[str, Columns] = {Fact.MEMBER.value: members}
    if settings.groups and settings.groups.files is not None:
        groups, numbers = read_groups(settings.groups, bars, settings.last_name, notes)
        facts[Fact.GROUP.value] = {
            symbol: np.full(len(each), numbers[symbol]) for symbol, each in bars.items()
        }
    else:
        groups = own_group_names(bars, settings.groups.names if settings.groups else ())
    panel = Panel.of({symbol: _with(symbol, each, inputs | facts) for symbol, each in bars.items()})
    year = settings.bars_per_year or bars_per_year(union_calendar(bars))
    leaks = list(leak_notes(panel))
    said = tuple(dict.fromkeys([*leaks, *notes, *overlap_notes(panel)]))
    return Market(
        panel,
        year,
        benchmark,
        said,
        groups,
        tuple(inputs),
        settings.delisting_return,
        outsiders=outsiders,
        foretelling=tuple(note.subject for note in leaks),
    )


def saved_extras(market: Market) -> dict[str, Any]:
    """What `data` needs to read a run's saved bars back: the names that their columns lack."""
    block = {
        "inputs": {name: {"column": name} for name in market.inputs},
        "groups": {"names": list(market.groups)} if market.groups else None,
    }
    return {key: value for key, value in block.items() if value}


def _needs_closes(settings: DataSettings) -> bool:
    return settings.universe is not None or any(each.files for each in settings.inputs.values())


def _with(symbol: str, bars: pd.DataFrame, columns: dict[str, Columns]) -> pd.DataFrame:
    new = {name: each[symbol] for name, each in columns.items() if symbol in each}
    if not new and not any(name in bars for name in CLOSING_COLUMNS):
        return bars
    # All at once, as pandas is slow to add and remove columns one by one.
    own = zip(bars.columns.tolist(), bars.to_numpy().T, strict=True)
    kept = {name: values for name, values in own if name not in CLOSING_COLUMNS}
    return frame_of(kept | new, bars.index)
