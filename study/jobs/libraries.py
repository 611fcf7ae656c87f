"""Which installed libraries a job may have used, and whether they are still the same.

Nothing can tell beforehand what code will import, so the modules that were loaded by the job's end
are taken, with all that their libraries require. That errs towards too many.
"""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path

Versions = Mapping[str, str]
"""By library. One that is not installed has an empty one."""

_REQUIREMENT = re.compile(r"^Requires-Dist: *([\w.-]+)(?!.*\bextra *==)", re.MULTILINE)
_TOP_MODULE = re.compile(r"^\w+(?=[./])", re.MULTILINE)

_FIRST_SEEN: dict[str, str] = {}
"""Each library's version when this process first saw it, and so may have imported it."""
_UNCERTAIN = "changed while Python ran"
"""As a version, it matches none."""


def loaded_modules() -> frozenset[str]:
    """The outermost names, but for the standard library's."""
    return _loaded(len(sys.modules))


@lru_cache(maxsize=1)
def _loaded(count: int) -> frozenset[str]:
    return frozenset(name.partition(".")[0] for name in [*sys.modules]) - sys.stdlib_module_names


class Libraries:
    """Read from the folders that pip leaves. `importlib.metadata` would take ten times as long."""

    def __init__(self) -> None:
        self._folders: dict[str, list[Path]] = defaultdict(list)
        for entry in dict.fromkeys(sys.path):
            with suppress(OSError):
                names = tuple(os.listdir(entry or "."))  # noqa: PTH208 (paths are slow to make)
                for name, folder in _installed(entry, names):
                    self._folders[name].append(folder)
        for name in self._folders:
            _FIRST_SEEN.setdefault(name, self._version(name))

    def behind(self, modules: frozenset[str]) -> Versions:
        waiting = [name for name, own in self._modules.items() if own is None or own & modules]
        found = {"foretest": self._version("foretest")}  # but not all that it requires
        while waiting:
            if (name := waiting.pop()) not in found:
                found[name] = self._version_in_use(name)
                folders = self._folders.get(name, ())
                waiting += [required for each in folders for required in _requirements(each)]
        return found

    def still_are(self, versions: Versions) -> bool:
        return all(self._version(name) == version for name, version in versions.items())

    def _version_in_use(self, name: str) -> str:
        """After an upgrade in a notebook, the old version goes on running until a restart."""
        version = self._version(name)
        return version if _FIRST_SEEN.get(name, version) == version else _UNCERTAIN

    def _version(self, name: str) -> str:
        return " ".join(folder.name for folder in self._folders.get(name, ()))

    @cached_property
    def _modules(self) -> dict[str, frozenset[str] | None]:
        return {name: _modules_of(folders[0]) for name, folders in self._folders.items()}


@lru_cache
def _installed(entry: str, names: tuple[str, ...]) -> list[tuple[str, Path]]:
    folders = sorted(Path(entry, name) for name in names if name.endswith(".dist-info"))
    return [(_normal(folder.name.partition("-")[0]), folder) for folder in folders]


@cache
def _modules_of(folder: Path) -> frozenset[str] | None:
    """None if there is no telling, as for an editable install. It then counts as used."""
    record = _text(folder / "RECORD")
    if not record or ((folder / "direct_url.json").exists() and ".pth," in record):
        return None
    return frozenset(_TOP_MODULE.findall(record)) - {"__pycache__"}


@cache
def _requirements(folder: Path) -> list[str]:
    headers = _text(folder / "METADATA").partition("\n\n")[0]
    return [_normal(name) for name in _REQUIREMENT.findall(headers)]


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(encoding="utf-8", errors="replace")
    return ""


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
