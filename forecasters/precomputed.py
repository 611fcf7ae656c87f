"""Forecasts made elsewhere: read from a file, and matched to the bars by symbol and origin time."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from pydantic import ValidationInfo, model_validator

from foretest.core.arrays import Flags, Floats, Rows
from foretest.core.errors import WHERE_PATHS_START, ConfigError, DataError, suggest
from foretest.core.kinds import Forecast, check_units
from foretest.core.market.calendar import format_bar, is_intraday
from foretest.core.settings import ConfigPath
from foretest.forecasters.base import FitLog, Forecaster
from foretest.tables import columns, zones
from foretest.tables.dates import check_undated, read_stamps
from foretest.tables.files import read_tables
from foretest.tables.numbers import Numbers
from foretest.tables.options import TableOptions
from foretest.tables.table import Mask, Table, as_mask, is_text
from foretest.tables.vocabulary import plain_name, role_of
from foretest.tables.zones import Stamps

UNNAMED = ""
"""The symbol of a file that names none."""

VALUES = ("predicted", "p_up", "score", "volatility")
NAMED = (*VALUES, "close", "step", "forecaster")
"""The columns that are found by exactly these names. Times and symbols go by any usual name."""
TARGET_TIME = "ds"
"""Prophet's and Nixtla's name for the bar a forecast is for, which must not pass for its origin."""
FORMAT = "It needs time (the bar a forecast was made at), and predicted, p_up, score or volatility."
CLOSE_TOLERANCE = 1e-3
"""Allows for rounding in the file."""


class ForecastFile(TableOptions):
    file: ConfigPath
    """A table of `time`; `predicted`, `p_up`, `score` or `volatility`; and optionally `symbol`,
    `step` and `close`."""
    forecaster: str | None = None
    """Whose rows to take, if a `forecaster` column names several, as in a run's own forecasts."""


@dataclass(frozen=True)
class FileForecasts:
    series: Mapping[tuple[str, int], pd.DataFrame]
    """By symbol and step. Each is indexed by origin time, and has those of `VALUES` and `close`
    that the file gives."""
    needs_zone: bool
    """Whether it has times of day, and nothing says on which clock."""

    @cached_property
    def has_only_scores(self) -> bool:
        """A volatility may come beside them."""
        return not self.has_steps and any("score" in rows for rows in self.series.values())

    @cached_property
    def has_steps(self) -> bool:
        return any({"predicted", "p_up"} & set(rows) for rows in self.series.values())

    @cached_property
    def symbols(self) -> list[str]:
        return sorted({symbol for symbol, _ in self.series})


def read_forecasts(source: ForecastFile) -> FileForecasts:
    """Every fold of every symbol asks, so the file is parsed again only when it has changed."""
    try:
        status = source.file.stat()
    except OSError as error:
        raise DataError(
            f"{source.file} cannot be read: {error.strerror}. {WHERE_PATHS_START}"
        ) from None
    settings = {name: getattr(source, name) for name in ForecastFile.model_fields}
    version = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _parse(ForecastFile.model_construct(**settings), version)


@lru_cache(maxsize=8)
def _parse(source: ForecastFile, version: tuple[int, ...]) -> FileForecasts:
    tables = list(read_tables(source.file, source, notes=[]))
    parts = [ForecastRows.of(table, source.forecaster) for table in tables]
    frames = [part.read(part.table.origin.symbol if len(parts) > 1 else UNNAMED) for part in parts]
    needs_zone = not source.timezone and any(part.has_bare_clocks for part in parts)
    return FileForecasts(dict(_by_symbol_and_step(frames, [p.table for p in parts])), needs_zone)


def _by_symbol_and_step(
    frames: list[pd.DataFrame], tables: list[Table]
) -> Iterator[tuple[tuple[str, int], pd.DataFrame]]:
    rows = pd.concat(frames, keys=range(len(frames))).drop_duplicates()
    if (twice := rows.duplicated(["symbol", "step", "time"])).any():
        part, row = rows.index[np.argmax(twice)]
        raise DataError(
            f"{tables[part].origin.place(tables[part].lines[row])} gives a second forecast for the "
            "same symbol, time and step. Remove one, or tell them apart with a column named "
            "symbol, step or forecaster."
        )
    for (symbol, step), group in rows.groupby(["symbol", "step"]):
        yield (symbol, step), group.drop(columns=["symbol", "step"]).set_index("time")


@dataclass(frozen=True)
class ForecastRows:
    table: Table
    at: dict[str, int]
    """The position of each of `NAMED`, `time`, `clock` and `symbol` that is there."""
    stamps: Stamps

    @classmethod
    def of(cls, table: Table, forecaster: str | None) -> Self:
        """That forecaster's rows, without blank lines, repeated headers and footers."""
        at = _find_columns(table)
        stamps = read_stamps(table, at["time"], at.get("clock"))
        kept = ~np.isnat(stamps.wall)
        check_undated(table, ~kept, kept, at["time"], [at[name] for name in VALUES if name in at])
        kept &= _rows_of(forecaster, table, at, kept)
        return cls(table.where(kept), at, stamps.where(kept))

    @property
    def has_bare_clocks(self) -> bool:
        return self.stamps.offsets is None and not zones.comes_daily(self.stamps.wall)

    def read(self, default_symbol: str) -> pd.DataFrame:
        """`symbol step time` and the values that are given. An empty value is NaN."""
        readers = {
            "p_up": self._probabilities,
            "score": self._scores,
            "volatility": self._volatilities,
        }
        values = {
            name: readers[name]() if name in readers else self._prices(name)
            for name in (*VALUES, "close")
            if name in self.at
        }
        values = {name: given for name, given in values.items() if not np.isnan(given).all()}
        if not values.keys() & set(VALUES):
            raise DataError(
                f"{self.table.origin.name} has no value under predicted, p_up, score or volatility."
            )
        symbols = self._symbols() if "symbol" in self.at else default_symbol
        steps = self._steps() if "step" in self.at else 1
        times = zones.on_one_clock(self.stamps, self.table.origin, self.table.lines).times
        return pd.DataFrame({"symbol": symbols, "step": steps, "time": times, **values})

    @cached_property
    def _numbers(self) -> Numbers:
        return Numbers(self.table)

    def _symbols(self) -> pd.Series:
        symbols = pd.Series(self.table.labels(self.at["symbol"]), dtype="str")
        self._refuse("symbol", (symbols == "").to_numpy(), "is empty. Fill it in.")
        return symbols

    def _steps(self) -> Floats:
        steps = self._numbers.read(self.at["step"])
        counted = (steps >= 1) & (steps < np.inf) & (steps == np.floor(steps))
        self._refuse("step", ~counted, "is not a step. Count them from 1.")
        return steps

    def _prices(self, name: str) -> Floats:
        prices = self._numbers.read(self.at[name])
        wrong = (prices <= 0) | np.isinf(prices) | self._are_percentages(name)
        self._refuse(name, wrong, "is not a price. Give prices, not returns.")
        return prices

    def _probabilities(self) -> Floats:
        p_up = self._numbers.read(self.at["p_up"])
        p_up = np.where(self._are_percentages("p_up"), p_up / 100, p_up)
        self._refuse("p_up", (p_up < 0) | (p_up > 1), "is not a probability. Give it from 0 to 1.")
        return p_up

    def _scores(self) -> Floats:
        scores = self._numbers.read(self.at["score"])
        self._refuse("score", np.isinf(scores), "is not a score. Leave it empty for no view.")
        return scores

    def _volatilities(self) -> Floats:
        values = self._numbers.read(self.at["volatility"])
        wrong = (values <= 0) | np.isinf(values)
        self._refuse("volatility", wrong, "is not a volatility. Leave it empty for no view.")
        return np.where(self._are_percentages("volatility"), values / 100, values)

    def _are_percentages(self, name: str) -> Mask:
        cells = self.table.columns[self.at[name]]
        if not is_text(cells):
            return np.zeros(len(cells), bool)
        return as_mask(pc.match_substring(cells, "%"))

    def _refuse(self, name: str, wrong: Mask, problem: str) -> None:
        if wrong.any():
            raise self.table.error(int(wrong.argmax()), self.at[name], problem)


def _find_columns(table: Table) -> dict[str, int]:
    found: dict[str, int] = {}
    others: columns.Names = {}
    for position, title in enumerate(table.header.names):
        if (name := plain_name(title)) in found:
            raise DataError(f'{table.origin.name} has two columns "{name}". Remove one.')
        if name in NAMED:
            found[name] = position
        elif name != TARGET_TIME:
            others[position] = title
    if not found.keys() & set(VALUES):
        raise _missing(table, "predicted, p_up, score or volatility")
    found |= _time_columns(table, others)
    rest = {position: title for position, title in others.items() if position not in found.values()}
    symbol = columns.symbol_column(table, rest, found["time"])
    return found if symbol is None else {**found, "symbol": symbol}


def _time_columns(table: Table, names: columns.Names) -> dict[str, int]:
    """Only a plain name counts, as one like `target_date` may well mean the other bar."""
    plain = {at: n for at, n in names.items() if role_of(n) == "time" or columns.is_unnamed(n)}
    dated = [at for at in plain if columns.time_column(table, {at: plain[at]}) is not None]
    dated = [at for at in dated if not columns.is_unnamed(plain[at])] or dated
    dated = [at for at in dated if plain_name(plain[at]) == "time"] or dated
    if not dated:
        raise _missing(table, "time")
    if len(dated) > 1:
        raise DataError(
            f"{table.origin.name}: both {table.title(dated[0])} and {table.title(dated[1])} could "
            "be the bar a forecast was made at. Name that column, and no other, time."
        )
    del plain[dated[0]]
    clock = columns.clock_column(table, plain, dated[0])
    return {"time": dated[0]} if clock is None else {"time": dated[0], "clock": clock}


def _missing(table: Table, wanted: str) -> DataError:
    titles = ", ".join(table.title(at) for at in range(min(len(table.columns), 15)))
    return DataError(f"{table.origin.name} has no column {wanted}, only {titles}. {FORMAT}")


def _rows_of(forecaster: str | None, table: Table, at: dict[str, int], dated: Mask) -> Mask:
    labels = pd.Series(
        table.labels(at["forecaster"]) if "forecaster" in at else "", range(len(dated))
    )
    known = [label for label in labels[dated].unique() if label]
    if forecaster is None and len(known) > 1:
        raise DataError(
            f"{table.origin.name} holds several forecasters. Set forecaster to one of: "
            f"{', '.join(known)}."
        )
    if forecaster is not None and forecaster not in known:
        hint = suggest(forecaster, known)
        raise DataError(f'forecaster: {table.origin.name} has no rows of "{forecaster}". {hint}')
    return dated if forecaster is None else (labels == forecaster).to_numpy()


class Precomputed(Forecaster, ForecastFile):
    """Forecasts read from a file. foretest cannot tell whether they saw the future."""

    learns: ClassVar[bool] = False

    _checks_closes: bool = True

    @property
    def serves_new_symbols(self) -> bool:
        return read_forecasts(self).has_only_scores

    def check_symbols(self, symbols: Sequence[str]) -> None:
        forecasts = read_forecasts(self)
        if len(symbols) > 1 and UNNAMED in forecasts.symbols:
            raise ConfigError(
                f"{self.file.name} names no symbol, but the study has {len(symbols)}. Add a column "
                "symbol."
            )
        if forecasts.has_only_scores and {UNNAMED, *symbols}.isdisjoint(forecasts.symbols):
            raise ConfigError(
                f"{self.file.name} has none of the data's symbols. It has {forecasts.symbols[0]}, "
                f"and the data has {symbols[0]}. Spell them alike."
            )
        steps = {step for _, step in forecasts.series}
        if not forecasts.has_steps and steps.isdisjoint({1, self.horizon}):
            noun = "scores" if forecasts.has_only_scores else "volatilities"
            raise ConfigError(
                f"the {noun} in {self.file.name} are for step {max(steps):g}. Set horizon to that."
            )

    def fit(self, past: pd.DataFrame) -> FitLog:
        caveat = (
            f"These forecasts were read from {self.file.name}. foretest cannot vouch for them: if "
            "they were made with any later data, every figure for them is too good."
        )
        return FitLog(notes=(caveat,))

    def predict(self, bars: pd.DataFrame, origins: Rows) -> Forecast:
        forecasts = read_forecasts(self)
        if forecasts.has_only_scores:
            names = {"score", "volatility"}.intersection(next(iter(forecasts.series.values())))
            return Forecast(**{n: self._sparse(n, bars["close"])[origins] for n in names})
        close = bars["close"].iloc[origins]
        last = self.horizon if any(step == self.horizon for _, step in forecasts.series) else 1
        wanted = range(1, self.horizon + 1) if forecasts.has_steps else [last]
        steps = [self._rows(step, close.index) for step in wanted]
        if "close" in steps[0]:
            self._check_closes(steps[0]["close"], close, steps[0].notna().any(axis=1).to_numpy())
        elif "predicted" in steps[0]:
            advice = " If they are prices, add a column close."
            check_units(steps[0]["predicted"].to_numpy(), close.to_numpy(), advice)
        prices, p_up = _side_by_side(steps, "predicted"), _side_by_side(steps, "p_up")
        return Forecast(prices, p_up, volatility=_side_by_side(steps[-1:], "volatility"))

    def for_made_up_bars(self) -> Self:
        unchecked = self.model_copy()
        unchecked._checks_closes = False
        return unchecked

    def outside_inputs(self) -> bytes:
        with self.file.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    def _sparse(self, column: str, close: pd.Series) -> Floats:
        """Scores may be weekly, or have holes. One made between bars counts at the next."""
        series, scores = read_forecasts(self).series, np.full(len(close) + 1, np.nan)
        keys = ((name, step) for name in (self.symbol, UNNAMED) for step in (self.horizon, 1))
        if (key := next((key for key in keys if key in series), None)) is None:
            return scores
        rows = series[key].sort_index().loc[close.index[0] :]
        if "close" in rows:
            given = rows["close"].reindex(close.index)
            self._check_closes(given, close, given.notna().to_numpy())
        made = rows.index
        if is_intraday(close.index) and not is_intraday(made):  # a date stands for its close
            made = made + pd.Timedelta(days=1)
        scores[close.index.searchsorted(made)] = rows[column]
        return scores

    def _rows(self, step: int, times: pd.Index) -> pd.DataFrame:
        forecasts = read_forecasts(self)
        series = forecasts.series.get((self.symbol, step), forecasts.series.get((UNNAMED, step)))
        if series is None and not {self.symbol, UNNAMED} & set(forecasts.symbols):
            raise DataError(
                f'{self.file.name} has no rows for the symbol "{self.symbol}", only for '
                f"{', '.join(forecasts.symbols[:5])}. Add them, or name it as the data does."
            )
        if series is None:
            raise self._no_forecast(format_bar(times, 0), step)
        if (missing := series.index.get_indexer(times) < 0).any():
            raise self._no_forecast(format_bar(times, missing.argmax()), step)
        return series.reindex(times)

    def _no_forecast(self, time: str, step: int) -> DataError:
        return DataError(
            f"{self.file.name} has no forecast of {self.symbol} made at {time} for "
            f"step {step}. Add it, with an empty cell for no view, or fit walk_forward, data.end "
            "and horizon to the file. A time is the bar a forecast was made at, not its target."
        )

    def _check_closes(self, in_file: pd.Series, in_data: pd.Series, has_view: Flags) -> None:
        """A file stamped a bar off, or adjusted in another way, would score as a false edge."""
        differs = ~np.isclose(in_file, in_data, rtol=CLOSE_TOLERANCE, atol=0) & has_view
        if self._checks_closes and differs.any():
            row = differs.argmax()
            raise DataError(
                f"{self.file.name} gives {self.symbol} a close of {in_file.iloc[row]:g} at "
                f"{format_bar(in_data.index, row)}, but the data has {in_data.iloc[row]:g}. Check "
                "data.adjust, and that time and close are those of the bar a forecast was made at."
            )

    @model_validator(mode="after")
    def _is_readable(self, info: ValidationInfo) -> Self:
        try:
            forecasts = read_forecasts(self)
        except DataError as error:
            raise ValueError(str(error)) from None
        # The bars are then in UTC, and local times would meet them hours early or late.
        if forecasts.needs_zone and (zone := (info.context or {}).get("timezone")):
            raise ValueError(
                f"the times in {self.file.name} have no UTC offset. Set timezone to {zone} or to "
                "UTC, whichever they are in. A run's own forecasts are in UTC."
            )
        return self


def _side_by_side(steps: list[pd.DataFrame], name: str) -> Floats | None:
    return np.column_stack([rows[name] for rows in steps]) if name in steps[0] else None
