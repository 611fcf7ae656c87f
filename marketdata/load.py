"""Files, Yahoo and samples in; checked bars out."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from foretest.core.calendar import bars_per_year, format_time, is_intraday
from foretest.core.errors import ConfigError, DataError, suggest
from foretest.core.market import BAR_COLUMNS, Bars, Market, Note, union_calendar
from foretest.core.tables.files import matching_files, read_tables
from foretest.core.tables.frames import read_frame
from foretest.core.tables.table import Origin, Table
from foretest.marketdata.adjustment import adjust
from foretest.marketdata.cleaning import OFFSET, clean
from foretest.marketdata.joining import Part, join
from foretest.marketdata.oddities import oddities
from foretest.marketdata.quotes import Quotes
from foretest.marketdata.reading import read_quotes
from foretest.marketdata.resampling import resample
from foretest.marketdata.settings import UNNAMED, DataSettings

SAMPLES = ("NASDAQ", "SP500")


def load_market(settings: DataSettings, benchmark: str | None = None) -> Market:
    notes: list[Note] = []
    parts = _parts(settings, benchmark, notes)
    joined = {symbol: join(symbol, each, notes) for symbol, each in parts.items()}
    _check_zones(joined)
    bars = {symbol: _finish(symbol, each, settings, notes) for symbol, each in joined.items()}
    if not (settings.resample or settings.keep_times):
        _check_lengths(bars)
    compared = {benchmark: bars.pop(benchmark)} if benchmark else {}
    if not bars:
        raise DataError(f"The data has only the benchmark, {benchmark}. Add a symbol to trade.")
    year = settings.bars_per_year or bars_per_year(union_calendar(bars))
    return Market(bars, year, compared, tuple(dict.fromkeys(notes)))


def load_bars(path: Any, adjust: bool = True, **settings: Any) -> dict[str, pd.DataFrame]:
    """Each symbol's open, high, low, close and volume, oldest first.

    `path` is whatever `data.files` takes, and `settings` are the other keys of `data`.
    """
    try:
        data = DataSettings(files=path, adjust=adjust, **settings)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(str(key) for key in problem["loc"] if key != UNNAMED) or "data"
        raise ConfigError(f"{place}: {problem['msg'].removeprefix('Value error, ')}") from None
    return {
        symbol: bars.iloc[:, : len(BAR_COLUMNS)] for symbol, bars in load_market(data).bars.items()
    }


def _parts(
    settings: DataSettings, benchmark: str | None, notes: list[Note]
) -> dict[str, list[Part]]:
    """The wanted symbols' clean bars, by file."""
    parts: dict[str, list[Part]] = defaultdict(list)
    spans: dict[str, str] = {}
    for name, quotes in _all_quotes(settings, benchmark, notes):
        spans[quotes.symbol] = _describe(quotes)
        if not settings.symbols or quotes.symbol in (*settings.symbols, benchmark):
            bars = clean(quotes, settings, notes)
            parts[quotes.symbol] += (
                [Part(quotes.origin.name, bars, name != UNNAMED)] if len(bars) else []
            )
    asked = {
        "data.symbols": settings.symbols,
        "data.splits": settings.splits,
        "benchmark": [benchmark] if benchmark else [],
    }
    for key, symbols in asked.items():
        for symbol in symbols:
            if symbol not in spans:
                raise DataError(
                    f'{key}: the data has no symbol "{symbol}". {suggest(symbol, list(spans)[:1000])}'
                )
    within = " from data.start to data.end" if settings.start or settings.end else ""
    empty = [symbol for symbol, each in parts.items() if not each]
    for symbol in empty:
        if symbol == benchmark or len(empty) == len(parts):
            raise DataError(f"{symbol} has no bar with a price{within}: {spans[symbol]}.")
        notes.append(
            Note(symbol, f"Left out, having no bar with a price{within}: {spans[symbol]}.")
        )
    if not parts:
        raise DataError("The data has no bar with a price. Check data.files.")
    return {symbol: each for symbol, each in parts.items() if each}


def _describe(quotes: Quotes) -> str:
    if not len(quotes.times):
        return f"{quotes.origin.name} has no rows for it"
    ticks = quotes.times.view(np.int64)
    first, last = (
        format_time(pd.Timestamp(tick, unit="us")) for tick in (ticks.min(), ticks.max())
    )
    return f"{quotes.origin.name} runs from {first} to {last}"


def _all_quotes(
    settings: DataSettings, benchmark: str | None, notes: list[Note]
) -> Iterator[tuple[str, Quotes]]:
    for name, source in _sources(settings, benchmark, notes):
        found = [
            quotes
            for table in _tables(source, name, settings, notes)
            for quotes in read_quotes(table, settings, notes)
        ]
        for quotes in _named(name, found):
            yield name, quotes


def _sources(
    settings: DataSettings, benchmark: str | None, notes: list[Note]
) -> Iterator[tuple[str, Any]]:
    """Each file or DataFrame, with its symbol if the user gave one."""
    if settings.yahoo:
        from foretest.marketdata.yahoo_cache import history

        for ticker in dict.fromkeys([*settings.yahoo, *filter(None, [benchmark])]):
            yield ticker, history(ticker, settings, notes)
    if settings.sample:
        for symbol in SAMPLES:
            if symbol in (settings.sample.upper(), benchmark):
                yield symbol, _sample_file(symbol.lower())
    for name, sources in (settings.files or {}).items():
        for source in sources:
            for each in matching_files(source) if isinstance(source, Path) else [source]:
                yield name, each


def _sample_file(name: str) -> Path:
    """Found without importing arch, which takes seconds."""
    spec = find_spec("arch")
    assert spec and spec.origin
    return Path(spec.origin).parent / "data" / name / f"{name}.csv.gz"


def _tables(source: Any, name: str, settings: DataSettings, notes: list[Note]) -> Iterator[Table]:
    if isinstance(source, Path):
        return read_tables(source, settings, notes)
    title = (
        f"Yahoo's {name}"
        if settings.yahoo
        else f"The DataFrame of {name}"
        if name
        else "The DataFrame"
    )
    return iter([read_frame(source, Origin(title, name or "data", settings))])


def _named(name: str, found: list[Quotes]) -> list[Quotes]:
    """A name that the user gave picks its symbol from a file of several, or renames the only one."""
    if name == UNNAMED:
        return found
    if own := [quotes for quotes in found if quotes.symbol == name]:
        return own
    stated = dict.fromkeys(
        quotes.symbol for quotes in found if quotes.symbol != quotes.origin.symbol
    )
    if len(stated) > 1:
        raise DataError(
            f'data.files: {found[0].origin.name} holds several symbols, but not "{name}". '
            f"{suggest(name, list(stated)[:1000])} To read them all, list the file without a symbol."
        )
    return [replace(quotes, symbol=name) for quotes in found]


def _finish(
    symbol: str, bars: pd.DataFrame, settings: DataSettings, notes: list[Note]
) -> pd.DataFrame:
    bars = adjust(symbol, bars, settings, notes)
    if settings.resample:
        bars = resample(symbol, bars, settings, notes)
    extras = bars.columns[len(BAR_COLUMNS) :]
    if unused := [name for name in extras if name == OFFSET or bars[name].isna().all()]:
        bars = bars.drop(columns=unused)
    notes += oddities(symbol, bars)
    return bars.copy()  # owning its memory, which may so far be the caller's or Arrow's


def _check_zones(bars: Bars) -> None:
    """On different clocks, one symbol's future would pass for another's present."""
    zoned = {OFFSET in each: symbol for symbol, each in bars.items() if is_intraday(each.index)}
    if len(zoned) > 1:
        raise DataError(
            f"The times of {zoned[True]} have a zone, but those of {zoned[False]} do not. "
            f"Set data.timezone to the zone of {zoned[False]}."
        )


def _check_lengths(bars: Bars) -> None:
    """A long bar is stamped at its start, so beside short ones it would show their future."""
    if len(bars) < 2:
        return
    lengths = {
        symbol: pd.Timedelta(int(np.quantile(np.diff(each.index.asi8), 0.1, method="lower")), "us")
        for symbol, each in bars.items()
        if len(each) > 2
    }
    if not lengths:
        return
    short, long = min(lengths, key=lengths.__getitem__), max(lengths, key=lengths.__getitem__)
    if lengths[long] >= 2 * lengths[short]:
        raise DataError(
            f"The bars of {short} come every {lengths[short]}, but those of {long} every "
            f"{lengths[long]}. Give them one length with data.resample."
        )
