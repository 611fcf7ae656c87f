"""Finds the quotes that the settings point at, and takes them through each step to a market."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from pydantic import ValidationError

from foretest.core.errors import ConfigError, DataError, Note, suggest
from foretest.core.market.calendar import format_bar, is_intraday
from foretest.core.market.facts import Fact
from foretest.core.market.instruments import Instrument, instrument_of, sessions_of
from foretest.core.market.panel import BAR_COLUMNS, Market, Panel
from foretest.core.validation import explain
from foretest.marketdata.actions.adjustment import adjust
from foretest.marketdata.actions.columns import with_actions
from foretest.marketdata.actions.renames import join_renamed
from foretest.marketdata.cleaning import OFFSET, clean
from foretest.marketdata.extras.market import market_of, ready_for_extras
from foretest.marketdata.flaw_notes import notes_on_flaws
from foretest.marketdata.flaws import with_flaws
from foretest.marketdata.funding import refuse_copied_funding
from foretest.marketdata.joining import Part, join
from foretest.marketdata.lifting import lifted, lifted_quotes, lowered
from foretest.marketdata.reading.quotes import Quotes, read_quotes
from foretest.marketdata.reading.securities import named_securities
from foretest.marketdata.resampling import resample
from foretest.marketdata.settings import DataSettings
from foretest.marketdata.sources import UNNAMED
from foretest.marketdata.timeframes import check_timeframes, with_offsets
from foretest.marketdata.timing import ready_for_timing, timed
from foretest.marketdata.warnings import warnings_about
from foretest.marketdata.yahoo.cache import history
from foretest.marketdata.yahoo.periods import PERIODS, into_periods
from foretest.tables.files import matching_files, read_tables
from foretest.tables.frames import read_frame
from foretest.tables.table import Origin, Table
from foretest.tables.vocabulary import plain_name

Source: TypeAlias = Path | pd.DataFrame

SAMPLES = ("NASDAQ", "SP500")


def load_market(
    settings: DataSettings,
    benchmark: str | None = None,
    instruments: Mapping[str, Instrument] | None = None,
) -> Market:
    market = _market(settings, benchmark, instruments or {})
    market.panel.block.free_memory()
    return market


def _market(
    settings: DataSettings, benchmark: str | None, entries: Mapping[str, Instrument]
) -> Market:
    notes: list[Note] = []
    benchmark = benchmark and settings.last_name(benchmark)
    currencies: dict[str, str] = {}
    parts = _parts(settings, benchmark, entries, currencies, notes)
    futures = {symbol for symbol in parts if instrument_of(symbol, entries).is_future}
    joined = {symbol: join(symbol, each, notes) for symbol, each in parts.items()}
    identified = {symbol for symbol, each in parts.items() if each[0].is_identified}
    joined = join_renamed(joined, identified, settings, notes)
    joined = adjust(
        {s: with_flaws(s, each) for s, each in joined.items()}, settings, notes, futures
    )
    stated = {symbol: each[0].session for symbol, each in parts.items() if each[0].session}
    sessions = stated | sessions_of(joined, entries)
    joined = ready_for_extras(ready_for_timing(joined, sessions, settings), settings, benchmark)
    is_zoned = any(OFFSET in each for each in joined.values())
    bars = {
        symbol: _finish(symbol, each, instrument_of(symbol, entries), settings, notes)
        for symbol, each in joined.items()
    }
    bars = timed(bars, sessions, notes)
    compared = Panel.of({benchmark: bars.pop(benchmark)}).bars if benchmark else {}
    if not bars:
        raise DataError(f"The data has only the benchmark, {benchmark}. Add a symbol to trade.")
    check_timeframes(bars, settings)
    market = market_of(bars, compared, settings, notes)
    is_utc = is_zoned and is_intraday(market.calendar)
    return replace(market, currencies=currencies, sessions=sessions, is_utc=is_utc)


def load_bars(path: Any, adjust: bool = True, **settings: Any) -> dict[str, pd.DataFrame]:
    """Each symbol's open, high, low, close and volume, oldest first.

    `path` is whatever `data.files` takes, and `settings` are the other keys of `data`.
    """
    given = {"files": path, "adjust": adjust, **settings}
    try:
        data = DataSettings.model_validate(given)
    except ValidationError as error:
        key, problem = explain(error, DataSettings, given)
        raise ConfigError(f"{'.'.join(map(str, key)) or 'data'}: {problem}") from None
    bars = load_market(data).bars
    return {symbol: own.iloc[:, : len(BAR_COLUMNS)].copy() for symbol, own in bars.items()}


def _parts(
    settings: DataSettings,
    benchmark: str | None,
    instruments: Mapping[str, Instrument],
    currencies: dict[str, str],
    notes: list[Note],
) -> dict[str, list[Part]]:
    """The wanted symbols' clean bars, file by file. It adds to `currencies` what Yahoo names."""
    parts: dict[str, list[Part]] = defaultdict(list)
    lacking: dict[str, str] = {}
    offered: dict[str, None] = {}
    wanted = {benchmark, *map(settings.last_name, settings.symbols)}
    for quotes in named_securities(_all_quotes(settings, benchmark, currencies, notes), notes):
        offered[quotes.symbol] = None
        if settings.symbols and settings.last_name(quotes.symbol) not in wanted:
            continue
        if instrument_of(settings.last_name(quotes.symbol), instruments).is_future:
            quotes = lifted_quotes(quotes)
        quotes = with_actions(quotes, settings, notes)
        if len(bars := clean(quotes, settings, notes)):
            parts[quotes.symbol].append(
                Part(quotes.origin.name, bars, quotes.named, quotes.is_identified, quotes.session)
            )
        else:
            lacking[quotes.symbol] = _why_none(quotes, settings)
    _check_names(settings, benchmark, offered)
    for symbol, reason in lacking.items():
        if not parts or (symbol == benchmark and symbol not in parts):
            raise DataError(f"{symbol} has {reason}")
        if symbol not in parts:
            notes.append(Note(symbol, f"Left out, as it has {reason}"))
    if not parts:
        raise DataError("The data has no bar with a price. Check data.files.")
    return parts


def _why_none(quotes: Quotes, settings: DataSettings) -> str:
    times = quotes.times[quotes.columns["close"] > 0]
    if not (len(times) and (settings.start or settings.end)):
        return f"no row with a price in {quotes.origin.name}."
    first, last = (format_bar(times, row) for row in (times.argmin(), times.argmax()))
    return f"no bar from data.start to data.end: {quotes.origin.name} runs from {first} to {last}."


def _check_names(settings: DataSettings, benchmark: str | None, offered: Collection[str]) -> None:
    renamed = [symbol for pair in (settings.renamed or {}).items() for symbol in pair]
    if settings.universe or settings.groups or settings.inputs:  # only they may have an old name
        renamed = list(map(settings.last_name, renamed))
    asked = [
        *(("data.symbols", symbol) for symbol in settings.symbols),
        *(("data.splits", symbol) for symbol in settings.splits),
        *(("data.dividends", symbol) for symbol in settings.dividends),
        *(("data.renamed", symbol) for symbol in renamed),
        ("benchmark", benchmark),
    ]
    for key, symbol in asked:
        if symbol and symbol not in offered:
            raise DataError(f'{key}: The data has no symbol "{symbol}". {suggest(symbol, offered)}')


def _finish(
    symbol: str, bars: pd.DataFrame, own: Instrument, settings: DataSettings, notes: list[Note]
) -> pd.DataFrame:
    if (funding := plain_name(own.funding or "")) in bars:
        refuse_copied_funding(symbol, bars[funding])
    bars = with_offsets(bars, settings)
    if is_lifted := Fact.LIFT in bars and (settings.resample or settings.interval in PERIODS):
        bars = lowered(bars)
    if settings.interval in PERIODS:
        bars = into_periods(bars, settings.interval)
    if settings.resample:
        bars = resample(symbol, bars, settings, notes, summed=funding)
    if is_lifted:
        bars = lifted(bars)
    elif Fact.LIFT in bars:
        bars = bars.fillna({Fact.LIFT.value: 0.0})
    extras = [name for name in bars.columns.tolist()[len(BAR_COLUMNS) :] if name != Fact.FLAWS]
    if unused := [name for name in extras if name == OFFSET or bars[name].isna().all()]:
        bars = bars.drop(columns=unused)
    notes += warnings_about(symbol, bars) + notes_on_flaws(symbol, bars)
    return bars


def _all_quotes(
    settings: DataSettings, benchmark: str | None, currencies: dict[str, str], notes: list[Note]
) -> Iterator[Quotes]:
    for name, source, session in _sources(settings, benchmark, currencies, notes):
        found = [
            replace(quotes, session=session)
            for table in _tables(source, name, settings, notes)
            for quotes in read_quotes(table, settings, notes)
        ]
        yield from found if name == UNNAMED else _named(name, [*named_securities(found, notes)])


def _sources(
    settings: DataSettings, benchmark: str | None, currencies: dict[str, str], notes: list[Note]
) -> Iterator[tuple[str, Source, str]]:
    """Each with its symbol, if the user gave one, and its session, if Yahoo did."""
    if settings.yahoo:
        for ticker in dict.fromkeys(filter(None, [*settings.yahoo, benchmark])):
            download = history(ticker, settings, notes)
            if download.currency:
                currencies[settings.last_name(ticker)] = download.currency
            yield ticker, download.bars, download.session or ""
    if settings.sample:
        for symbol in SAMPLES:
            if symbol in (settings.sample.upper(), benchmark):
                yield symbol, _sample_file(symbol.lower()), ""
    for name, sources in (settings.files or {}).items():
        for source in sources:
            for each in matching_files(source) if isinstance(source, Path) else [source]:
                yield name, each, ""


def _sample_file(name: str) -> Path:
    """Found without importing arch, which takes seconds."""
    spec = find_spec("arch")
    assert spec and spec.origin
    return Path(spec.origin).parent / "data" / name / f"{name}.csv.gz"


def _tables(
    source: Source, name: str, settings: DataSettings, notes: list[Note]
) -> Iterator[Table]:
    if isinstance(source, Path):
        return read_tables(source, settings, notes)
    owner = "Yahoo's table" if settings.yahoo else "The DataFrame"
    origin = Origin(f"{owner} of {name}" if name else owner, name or "data", settings)
    return iter([read_frame(source, origin)])


def _named(name: str, found: list[Quotes]) -> list[Quotes]:
    """The user's name picks its symbol from a file of several, or renames the only one."""
    stated = {quotes.symbol: None for quotes in found if quotes.symbol != quotes.origin.symbol}
    own = [quotes for quotes in found if quotes.symbol == name]
    if len(stated) > 1 and not own:
        raise DataError(
            f'data.files: {found[0].origin.name} holds several symbols, but not "{name}". '
            f"{suggest(name, stated)} To read them all, list the file without a symbol."
        )
    # An archive's or a workbook's parts may be one symbol's months, or different symbols.
    return [replace(quotes, symbol=name, named=len(own or found) == 1) for quotes in own or found]
