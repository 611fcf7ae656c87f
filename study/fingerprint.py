"""Hashes that change whenever anything behind a result does."""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foretest.core.plugins import Plugin, source_digest
from foretest.core.settings import Settings
from foretest.core.user_code import UserCode

_STAGES = ("core", "evaluation", "forecasters", "reports", "sim", "strategies", "study")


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


_PLAIN = ("builtins", "datetime", "pathlib", "numpy", "pandas")


def _parts(value: Any) -> list[Any] | None:
    if isinstance(value, Plugin):
        if value.digest is None:
            raise OpaqueError
        return [value.name, value.digest]
    if isinstance(value, UserCode):
        return [value.digest]
    if isinstance(value, pd.DataFrame):
        # Bars are hashed for every job, and taking out each column costs more than hashing it.
        is_uniform = set(value.dtypes) == {np.dtype(float)}
        columns = value.to_numpy() if is_uniform else [column for _, column in value.items()]
        return [value.index, list(value), columns]
    if isinstance(value, pd.Series | pd.Index):
        is_text = pd.api.types.is_string_dtype(value.dtype)
        return list(map(np.asarray, pd.factorize(value))) if is_text else [value.to_numpy()]
    if isinstance(value, Settings):
        return list(vars(value).items())
    if isinstance(value, Mapping):
        return list(value.items())
    if is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in fields(value)]
    return None


def own_source() -> str:
    return source_digest(*(f"foretest.{stage}" for stage in _STAGES))


@cache
def environment() -> str:
    """Of foretest's source, and the version of Python and of every installed library."""
    libraries = {found.name for entry in sys.path for found in Path(entry).glob("*.dist-info")}
    return fingerprint(own_source(), sys.version, sorted(libraries))
