"""Finding a pretrained model's files: in a folder, in the hub's cache, or on the hub."""

import hashlib
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from foretest.core.errors import WHERE_PATHS_START, ConfigError, RunError

TENSORS = "*.safetensors"
FILES = ("config.json", TENSORS)
"""Other formats of weights are pickles, which run code as they load."""
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class Weights(NamedTuple):
    folder: Path
    revision: str
    """The hub's commit, or a hash of the folder's files."""


def name_or_folder(checkpoint: str, start: Path) -> str:
    """A folder that exists comes first, and is spelt in full."""
    if checkpoint and (folder := start / Path(checkpoint).expanduser()).is_dir():
        return str(folder.resolve())
    if not HUB_NAME.fullmatch(checkpoint):
        raise ValueError(
            f'"{checkpoint}" is neither a folder nor a name like amazon/chronos-bolt-tiny. '
            + WHERE_PATHS_START
        )
    return checkpoint


def find_weights(checkpoint: str) -> Weights:
    """A model that is in the hub's cache is used as it is, so it needs no network."""
    if (folder := Path(checkpoint)).is_absolute():
        hashes = "".join(map(_hash_of, _files_in(folder)))
        return Weights(folder, hashlib.sha256(hashes.encode()).hexdigest())
    from huggingface_hub import snapshot_download

    with suppress(OSError, ConfigError):
        return _of_snapshot(
            snapshot_download(checkpoint, allow_patterns=[*FILES], local_files_only=True)
        )
    return _download(checkpoint)


def tensor_hashes(checkpoint: str) -> list[str]:
    """The SHA-256 of each file of weights, if it is a folder."""
    folder = Path(checkpoint)
    return list(map(_hash_of, folder.glob(TENSORS))) if folder.is_absolute() else []


def _download(name: str) -> Weights:
    from huggingface_hub import errors, snapshot_download

    try:
        return _of_snapshot(snapshot_download(name, allow_patterns=[*FILES]))
    except errors.RepositoryNotFoundError:
        raise ConfigError(
            f'checkpoint "{name}" is not a folder, and the model hub has no open model of that '
            "name. Check its spelling."
        ) from None
    except ConfigError:
        raise
    except Exception as error:  # the hub's client passes on those of its transports
        raise RunError(
            f"{name} could not be downloaded from the model hub ({type(error).__name__}). Check "
            "the network and HF_HUB_OFFLINE, or set checkpoint to a folder that holds the model."
        ) from None


def _of_snapshot(path: str) -> Weights:
    _files_in(folder := Path(path))
    return Weights(folder, folder.name)


def _files_in(folder: Path) -> list[Path]:
    found = {pattern: sorted(folder.glob(pattern)) for pattern in FILES}
    if missing := [pattern for pattern, files in found.items() if not files]:
        raise ConfigError(
            f"{folder} has no {missing[0]}. Set checkpoint to a saved model, such as "
            "amazon/chronos-bolt-tiny."
        )
    return [file for files in found.values() for file in files]


def _hash_of(file: Path) -> str:
    """Every fold asks, so a file is read again only when it has changed."""
    status = file.stat()
    return _hash_of_version(file, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=64)
def _hash_of_version(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
