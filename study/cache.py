"""Finished jobs, kept on disk under a hash of all they depended on.

Entries are pickles, so the cache is for one user. Run folders never hold any.
"""

import hashlib
import pickle
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foretest.core.errors import RunError
from foretest.core.storage import cache_folder, replacing
from foretest.study.fingerprint import OpaqueError, environment, fingerprint

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def jobs_folder() -> Path:
    return cache_folder() / "jobs"


@dataclass
class Cache:
    folder: Path | None = field(default_factory=jobs_folder)
    """None keeps nothing."""
    writable: bool = True
    problem: str = ""
    """Why an entry could not be written. The run goes on without it."""

    def key(self, *inputs: Any) -> str | None:
        """None for what cannot or need not be kept."""
        try:
            return fingerprint(environment(), *inputs) if self.folder else None
        except OpaqueError:
            return None

    def get(self, key: str | None) -> Any:
        """None if the entry is missing or damaged."""
        if key is None:
            return None
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return pickle.loads(payload) if checksum == _checksum(key, payload) else None

    def put(self, key: str | None, value: Any) -> None:
        if key is None or not self.writable:
            return
        payload = pickle.dumps(value)
        try:
            with replacing(self._path(key)) as scratch:
                scratch.write_bytes(_checksum(key, payload) + payload)
        except OSError as error:
            self.problem = f"Could not write to {self.folder}: {error.strerror}."

    def _path(self, key: str) -> Path:
        assert self.folder
        return self.folder / key[:2] / key[2:]


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def usage(folder: Path) -> tuple[int, int]:
    """The number of files in a part of the cache, and their bytes."""
    sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
    return len(sizes), sum(sizes)


def clear(folder: Path) -> None:
    try:
        if folder.exists():
            shutil.rmtree(folder)
    except OSError as error:
        raise RunError(f"Could not clear {folder}: {error.strerror}.") from None
