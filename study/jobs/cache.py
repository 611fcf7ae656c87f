"""Finished jobs, kept on disk under a hash of all they depended on.

Entries are pickles, so the cache is for one user. Run folders never hold any.
"""

import hashlib
import io
import json
import os
import pickle
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from math import inf
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foretest.core.errors import InputError, RunError
from foretest.core.kinds import Kind
from foretest.core.settings import Settings
from foretest.core.storage import cache_folder, replacing
from foretest.plugins.catalog import Origin, Plugin, source_digest
from foretest.plugins.user_code import UserCode
from foretest.study.jobs.libraries import Libraries

_CHECKSUM_BYTES = hashlib.sha256().digest_size

_PLAIN = ("builtins", "datetime", "pathlib", "numpy", "pandas")

LIMIT_VARIABLE, DEFAULT_GIGABYTES = "FORETEST_CACHE_GB", 5
SMALL_BYTES = 2_000_000
BYTES_A_SECOND = 25_000_000
"""A larger entry that is made faster than this is not kept. It would save little time, or none,
and would push out many fits."""
TRIMMED_TO = 0.9
"""Of the limit, so that the next entries fit without another look at all the files."""


def size_limit() -> int:
    """In bytes."""
    given = os.environ.get(LIMIT_VARIABLE) or DEFAULT_GIGABYTES
    with suppress(ValueError, OverflowError):
        if float(given) >= 0:
            return int(float(given) * 1e9)
    raise InputError(f'{LIMIT_VARIABLE} is "{given}". Give a number of gigabytes, such as 20.')


@dataclass
class Cache:
    """An entry is a checksum, a line with the versions of its libraries, and a pickle."""

    folder: Path | None = field(default_factory=lambda: cache_folder() / "jobs")
    """None keeps nothing."""
    writable: bool = True
    limit: int = field(default_factory=size_limit)
    problem: str = ""
    """Why an entry could not be written. The run goes on without it."""
    _libraries: Libraries = field(default_factory=Libraries)
    _modules: frozenset[str] = frozenset()
    _versions: dict[str, str] = field(default_factory=dict)
    """Of all libraries that this run's jobs have used, as one job's output is another's input."""
    _room: int | None = None
    """The bytes that may still be written, once that has been looked up."""

    def key(self, *inputs: Any) -> str | None:
        """None for what cannot or need not be kept."""
        try:
            return fingerprint(sys.version, *inputs) if self.folder else None
        except OpaqueError:
            return None

    def get(self, key: str | None) -> Any:
        """None if the entry is missing or damaged, or a library that it used has changed."""
        if key is None:
            return None
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _checksum(key, body):
            return None
        line, _, pickled = body.partition(b"\n")
        if not self._libraries.still_are(versions := json.loads(line)):
            return None
        self._versions |= versions
        with suppress(OSError):
            os.utime(self._path(key))  # to mark it as used lately
        return pickle.loads(pickled)

    def count_as_used(self, modules: frozenset[str]) -> None:
        """Entries written from now on last only as long as these modules' libraries."""
        if self.folder and self.writable and not modules <= self._modules:
            self._modules |= modules
            self._versions |= self._libraries.behind(self._modules)

    def put(self, key: str | None, value: Any, seconds: float = inf) -> None:
        """`seconds` is how long it took to make."""
        if key is None or not self.writable:
            return
        if _is_larger(value, min(self.limit / 2, max(SMALL_BYTES, seconds * BYTES_A_SECOND))):
            return
        body = json.dumps(self._versions).encode() + b"\n" + pickle.dumps(value)
        try:
            self._make_room(_CHECKSUM_BYTES + len(body))
            with replacing(self._path(key)) as scratch:
                scratch.write_bytes(_checksum(key, body) + body)
        except OSError as error:
            self.problem = f"Could not write to {self.folder}: {error.strerror}."

    def _make_room(self, size: int) -> None:
        """Drop the entries that were used least lately."""
        assert self.folder
        if self._room is None or self._room < size:
            files = sorted(_files(self.folder), reverse=True)
            self._room = self.limit - sum(each.size for each in files)
            wanted = size + self.limit * (1 - TRIMMED_TO) if self._room < size else 0
            while files and self._room < wanted:
                (oldest := files.pop()).path.unlink(missing_ok=True)
                self._room += oldest.size
        self._room -= size

    def _path(self, key: str) -> Path:
        assert self.folder
        return self.folder / key[:2] / key[2:]


def _is_larger(value: Any, allowed: float) -> bool:
    """By the bytes of its arrays, which are not copied for this, and of all else once pickled."""
    in_arrays = 0

    class Measurer(pickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            nonlocal in_arrays
            if not isinstance(part, np.ndarray):
                return NotImplemented
            if (in_arrays := in_arrays + part.nbytes) > allowed:
                raise OverflowError
            return tuple, ()

    try:
        Measurer(rest := io.BytesIO()).dump(value)
    except OverflowError:
        return True
    return in_arrays + rest.tell() > allowed


class _File(NamedTuple):
    last_used: float
    size: int
    path: Path


def _files(folder: Path) -> Iterator[_File]:
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with suppress(FileNotFoundError):  # another run has just dropped it
                status = path.stat()
                yield _File(status.st_mtime, status.st_size, path)


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def usage(folder: Path) -> tuple[int, int]:
    """The number of files in a part of the cache, and their bytes."""
    sizes = [each.size for each in _files(folder)]
    return len(sizes), sum(sizes)


def clear(folder: Path) -> None:
    try:
        if folder.exists():
            shutil.rmtree(folder)
    except OSError as error:
        raise RunError(f"Could not clear {folder}: {error.strerror}.") from None


class OpaqueError(Exception):
    """The value is a live Python object, whose behaviour no hash can cover."""


def fingerprint(*values: Any) -> str:
    digest = hashlib.sha256()
    for chunk in _chunks(values):
        digest.update(len(chunk).to_bytes(8, "big"))
        digest.update(chunk)
    return digest.hexdigest()


def _chunks(value: Any) -> Iterator[bytes]:
    yield type(value).__name__.encode()
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield f"{value.dtype}{value.shape}".encode()
        yield value.tobytes()
    elif isinstance(value, list | tuple | np.ndarray):
        yield str(len(value)).encode()
        for item in value:
            yield from _chunks(item)
    elif (parts := _parts(value)) is not None:
        yield from _chunks(parts)
    elif type(value).__module__.partition(".")[0] in _PLAIN and not callable(value):
        yield repr(value).encode()
    else:
        raise OpaqueError


def _parts(value: Any) -> list[Any] | None:
    if isinstance(value, Plugin):
        if value.origin is Origin.LIVE:
            raise OpaqueError
        return [value.name, value.digest]
    if isinstance(value, Kind):
        return [value.field]
    if isinstance(value, UserCode):
        return [value.digest]
    if isinstance(value, pd.DataFrame):
        return [value.index, [(name, pd.Index(each)) for name, each in value.items()]]
    if isinstance(value, pd.Series):
        return [value.to_frame()]
    if isinstance(value, pd.Index):
        is_text = pd.api.types.is_string_dtype(value.dtype)
        return list(map(np.asarray, pd.factorize(value))) if is_text else [value.to_numpy()]
    if isinstance(value, Settings):
        return list(vars(value).items())
    if isinstance(value, Mapping):
        return list(value.items())
    if is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in fields(value)]
    return None


@cache
def own_source(without: tuple[str, ...] = ()) -> str:
    """A hash of foretest's folders, but for those."""
    found = iter_modules(sys.modules["foretest"].__path__)
    folders = sorted(each.name for each in found if each.ispkg and each.name not in without)
    return fingerprint([source_digest(f"foretest.{name}") for name in folders])
