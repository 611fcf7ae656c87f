"""Which data files a user's code opens, so that the cache notices when one is edited."""

import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from foretest.core.tracebacks import is_installed

Reads = Mapping[str, str]
"""Each file's absolute path, and a hash of its content."""

_listeners: list[set[str]] = []


@contextmanager
def recording_reads(wanted: bool = True) -> Iterator[Reads]:
    """The mapping is filled when the block ends."""
    reads: dict[str, str] = {}
    if wanted:
        _listen()
    opened: set[str] = set()
    _listeners.append(opened)
    try:
        yield reads
    finally:
        _listeners.pop()
    if wanted:
        hashes = {name: _hash(name) for name in sorted(opened) if _is_data(Path(name))}
        reads |= {name: digest for name, digest in hashes.items() if digest}


def are_unchanged(reads: Reads) -> bool:
    return all(_hash(name) == digest for name, digest in reads.items())


@cache  # an audit hook cannot be removed, so it is added once, and only for users' code
def _listen() -> None:
    sys.addaudithook(_note_open)


def _note_open(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _listeners:
        path, _, flags = arguments
        if not (isinstance(path, int) or flags & os.O_WRONLY):
            _listeners[-1].add(str(Path(os.fsdecode(path)).absolute()))


def _is_data(path: Path) -> bool:
    return path.suffix not in (".py", ".pyc") and not is_installed(path)


def _hash(name: str) -> str:
    """Empty for what is gone, and for the system's pseudo-files, which claim to be empty."""
    try:
        status = Path(name).stat()
        return _hash_of_version(name, status.st_size, status.st_mtime_ns) if status.st_size else ""
    except OSError:
        return ""


@lru_cache(maxsize=1000)
def _hash_of_version(name: str, size: int, modified: int) -> str:
    with Path(name).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
