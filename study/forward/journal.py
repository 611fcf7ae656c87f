"""The files of a journal. This format is released: add to it, but never change what it has.

An entry is one gzipped JSON file, which appears whole under the next number or not at all, and is
never written again. Each holds the hash of the one before it, and `SEALS` lists them all.
"""

import gzip
import hashlib
import json
import os
import re
import uuid
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, NaiveDatetime, ValidationInfo, field_validator
from pydantic_core import from_json, to_json

from foretest.core.errors import InputError, RunError
from foretest.core.labels import Variant

FORMAT_VERSION = 1
HEADER, SEALS, ENTRIES = "journal.json", "SHA256SUMS", "entries"
STOPS = ("stop_loss", "take_profit", "trailing_stop")
"""The columns of `accounts` that hold a rule's."""

Table = dict[str, Any]
"""An array for each column."""

_TABLES = ("last_bars", "bars", "forecasts", "accounts", "positions", "orders", "expected")
_TEXT_COLUMNS = {"symbol", "forecaster", "strategy", "kind", "metric"}
_TIME_COLUMNS = {"time", "valid_until"}
"""Every other column holds numbers, and so does each of the user's own among the bars. But a later
release may add one of text."""
_ENTRY_NAME = re.compile(r"(\d{6,})\.json\.gz")
_SEAL_LINE = re.compile(rf"([0-9a-f]{{64}})  {ENTRIES}/(\d{{6,}})\.json\.gz$", re.MULTILINE)


class Setup(BaseModel):
    """All that it takes to score and trade a stretch, with neither its data nor its code."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    config: dict[str, Any]
    """Resolved, so that it runs from any folder."""
    config_hashes: dict[str, str]
    code_hashes: dict[str, str]
    """Both by part. A change in either begins a stretch."""
    foretest: str
    foretest_hash: str
    forecasters: tuple[Variant, ...]
    strategies: tuple[Variant, ...]
    broker: dict[str, Any]
    instruments: dict[str, dict[str, Any]]
    sessions: dict[str, str]
    is_stamped_at_close: bool
    bars_per_year: float
    benchmark: str | None
    groups: tuple[str, ...]
    inputs: tuple[str, ...]
    delisting_return: float | None
    futures: tuple[str, ...]
    is_utc: bool = False
    perpetuals: tuple[str, ...] = ()
    benchmark_currencies: tuple[str, ...] = ()

    def changes_since(self, before: "Setup") -> list[str]:
        old, new = (each.config_hashes | each.code_hashes for each in (before, self))
        return [part for part in new | old if old.get(part) != new.get(part)]


class Entry(BaseModel):
    """docs/forward-test.md describes each table."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    number: int
    previous: str
    """The seal of the entry before."""
    stretch: int
    time: NaiveDatetime
    """Of the latest bar."""
    written: NaiveDatetime
    """In UTC."""
    setup: Setup
    last_bars: Table
    bars: Table
    forecasts: Table
    accounts: Table
    positions: Table
    orders: Table
    expected: Table

    @field_validator(*_TABLES)
    @classmethod
    def _as_arrays(cls, table: Table, info: ValidationInfo) -> Table:
        def dtype(name: str) -> Any:
            if info.field_name == "bars" and name not in ("symbol", "time"):
                return float
            return object if name in _TEXT_COLUMNS else "M8[us]" if name in _TIME_COLUMNS else float

        def as_array(name: str) -> NDArray[Any]:
            try:
                return np.asarray(table[name], dtype(name))
            except ValueError:
                return np.asarray(table[name], object)

        return {name: as_array(name) for name in table}

    def renamed(self, names: Mapping[str, str]) -> "Entry":
        def latest(symbol: str) -> str:
            return latest(names[symbol]) if symbol in names else symbol

        tables = {name: getattr(self, name) for name in _TABLES if names}
        changes = {
            name: table | {"symbol": np.array(list(map(latest, table["symbol"])), object)}
            for name, table in tables.items()
            if "symbol" in table
        }
        return self.model_copy(update=changes)


def stacked(entries: Sequence[Entry], name: str) -> pd.DataFrame:
    """One table of all these entries, indexed by their numbers. A column may have come later."""
    tables: list[Table] = [getattr(entry, name) for entry in entries]
    sizes = [len(next(iter(table.values()), ())) for table in tables]

    def column(name: str) -> NDArray[Any]:
        parts = zip(tables, sizes, strict=True)
        return np.concatenate([table.get(name, np.full(size, np.nan)) for table, size in parts])

    names = dict.fromkeys(name for table in tables for name in table)
    numbers = pd.Index([entry.number for entry in entries]).repeat(sizes)
    return pd.DataFrame({name: column(name) for name in names}, numbers)


@dataclass(frozen=True)
class Sealed:
    entry: Entry
    seal: str
    """The SHA-256 of its file. It vouches for all earlier entries too."""


@dataclass(frozen=True)
class Journal:
    folder: Path

    @classmethod
    def open(cls, folder: str | PathLike[str], *, create: bool = False) -> "Journal":
        journal = cls(Path(folder).expanduser().absolute())
        if create:
            with journal._writing():
                journal._create()
        try:
            header = json.loads((journal.folder / HEADER).read_bytes())
            journal._require_known(header["format_version"])
        except (OSError, ValueError, KeyError, TypeError):
            advice = (
                "Give --journal a new folder."
                if create
                else "`foretest signal CONFIG --journal DIR` begins one."
            )
            raise InputError(
                f"{folder} is not a journal: no {HEADER} can be read. {advice}"
            ) from None
        return journal

    def read(self) -> list[Sealed]:
        """Every entry, once it is sure that none was edited or removed."""
        seals, count = self._seals_and_count()
        entries: list[Sealed] = []
        for number in range(1, count + 1):
            entries.append(self._read(number, seals))
            if number > 1 and entries[-1].entry.previous != entries[-2].seal:
                raise self._damaged(number - 1, "has changed since it was written")
        return entries

    def last(self) -> Sealed | None:
        seals, count = self._seals_and_count()
        return self._read(count, seals) if count else None

    def append(self, entry: Entry) -> Sealed | None:
        """None if another writer has taken its number."""
        content = gzip.compress(_as_json(entry), compresslevel=6, mtime=0)
        sealed, name = Sealed(entry, hashlib.sha256(content).hexdigest()), _name(entry.number)
        with self._writing():
            if not _write_new(self.folder / name, content):
                return None
            # A kill just here leaves out a line. The next entry vouches for this one all the same.
            with (self.folder / SEALS).open("ab", buffering=0) as seals:
                seals.write(f"{sealed.seal}  {name}\n".encode())
        return sealed

    def _create(self) -> None:
        """The header comes first, so that a second writer finds either a journal or nothing."""
        if self.folder.is_file():
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        if not any(self.folder.glob("[!.]*")):
            _write_new(self.folder / HEADER, b'{"format_version": %d}\n' % FORMAT_VERSION)

    def _seals_and_count(self) -> tuple[dict[int, str], int]:
        """The seals are read first, since a writer adds an entry before its seal."""
        path = self.folder / SEALS
        text = path.read_text("ascii", "replace") if path.exists() else ""
        seals = {int(number): seal for seal, number in _SEAL_LINE.findall(text)}
        names = (_ENTRY_NAME.fullmatch(each.name) for each in (self.folder / ENTRIES).glob("*"))
        return seals, max([0, *seals, *(int(name[1]) for name in names if name)])

    def _read(self, number: int, seals: Mapping[int, str]) -> Sealed:
        try:
            content = (self.folder / _name(number)).read_bytes()
        except OSError as error:
            raise self._damaged(number, f"cannot be read ({error.strerror})") from None
        seal = hashlib.sha256(content).hexdigest()
        if seals.get(number, seal) != seal:
            raise self._damaged(number, "has changed since it was written")
        try:
            fields = from_json(gzip.decompress(content))
            self._require_known(fields["format_version"])
            entry = Entry.model_validate(fields)
        except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError):
            raise self._damaged(number, "is not an entry") from None
        if entry.number != number:
            raise self._damaged(number, f"was written as entry {entry.number}")
        return Sealed(entry, seal)

    def _require_known(self, found: int) -> None:
        if found > FORMAT_VERSION:
            raise InputError(
                f"{self.folder} is in format {found}, and this foretest reads up to "
                f"{FORMAT_VERSION}. Upgrade foretest."
            )

    def _damaged(self, number: int, how: str) -> InputError:
        return InputError(
            f"{self.folder / _name(number)} {how}, so the journal cannot be trusted. Restore it "
            "from a copy, or begin a new journal."
        )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"Could not write to the journal {self.folder}: {error.strerror}. It needs a "
                "folder that you may write to, on a disk with room and with hard links."
            ) from None


def _name(number: int) -> str:
    return f"{ENTRIES}/{number:06}.json.gz"


def _as_json(entry: Entry) -> bytes:
    tables = {
        name: {column: values.tolist() for column, values in getattr(entry, name).items()}
        for name in _TABLES
    }
    head = entry.model_dump(mode="json", exclude=set(_TABLES))
    return to_json({"format_version": FORMAT_VERSION, **head, **tables}, inf_nan_mode="null")


def _write_new(path: Path, content: bytes) -> bool:
    """False if it exists. Unlike a rename, a link never replaces a file, so no lock is needed,
    and none can be left behind."""
    path.parent.mkdir(exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with scratch.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.link(scratch, path)
    except FileExistsError:
        return False
    finally:
        scratch.unlink(missing_ok=True)
    return True
