"""Finding the class or function that a config names: built in, installed, or the user's own."""

import hashlib
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from inspect import isfunction
from pathlib import Path
from types import ModuleType
from typing import Any

from foretest.core.errors import WHERE_PATHS_START, ConfigError, suggest
from foretest.core.process import refusing_to_exit
from foretest.plugins.user_code import UserCode, user_traceback


class Origin(Enum):
    BUILT_IN = auto()
    SOURCE = auto()
    """A user's file, or an installed package."""
    LIVE = auto()
    """Handed over in Python. No hash can cover its closures and globals, so it is neither cached
    nor sent to workers."""


@dataclass(frozen=True)
class Plugin:
    name: str
    """How a config in any folder names it."""
    cls: type
    origin: Origin = Origin.BUILT_IN
    digest: str = ""
    """Of its source."""
    user_code: UserCode | None = None

    @property
    def is_outside_code(self) -> bool:
        return self.origin is not Origin.BUILT_IN


@dataclass(frozen=True)
class Catalog:
    """The classes of one kind."""

    noun: str
    built_in: Mapping[str, str]
    entry_point_group: str

    def references(self) -> dict[str, str]:
        installed = {
            entry.name: entry.value for entry in entry_points(group=self.entry_point_group)
        }
        return {**installed, **self.built_in}

    def find(self, name: str | type, folder: Path) -> Plugin:
        """Look up a short name, `file.py:Class` or `module:Class`. Files are sought in `folder`."""
        if isinstance(name, type):
            return self._from_class(name)
        if name in self.built_in:
            return Plugin(name, find_class(self.built_in[name], folder).cls)
        if ":" in name:
            return find_class(name, folder)
        if name.endswith(".py"):
            raise ConfigError(f'name the class in the file too, as in "{name}:MyClass".')
        if name not in (known := self.references()):
            raise ConfigError(f'unknown {self.noun} "{name}". {suggest(name, known)}')
        return replace(find_class(known[name], folder), name=name)

    def _from_class(self, cls: type) -> Plugin:
        reference = f"{cls.__module__}:{cls.__qualname__}"
        for name, built_in in self.built_in.items():
            if built_in == reference:
                return Plugin(name, cls)
        return Plugin(reference, cls, Origin.LIVE)


def find_class(reference: str, folder: Path) -> Plugin:
    """Load `file.py:Class` or `module:Class`. A module in `folder` counts as the user's file."""
    home, _, name = reference.rpartition(":")
    module, code = _load(home, folder)
    if code:
        path = Path(code.main.path)
        with _importing(path.name):
            digest = code.digest_as_loaded()
        cls = _class_in(module, name, path.name)
        return Plugin(f"{path}:{name}", cls, Origin.SOURCE, digest, code)
    cls, package = _class_in(module, name, home), home.partition(".")[0]
    if package == "foretest":
        return Plugin(reference, cls)
    return Plugin(reference, cls, Origin.SOURCE, source_digest(package))


def find_function(reference: str, folder: Path) -> tuple[Callable[..., Any], UserCode | None]:
    """Load `file.py:function` or `module:function`, with its source if that is the user's."""
    home, _, name = reference.rpartition(":")
    module, code = _load(home, folder)
    if callable(found := getattr(module, name, None)):
        return found, code
    functions = [key for key, value in vars(module).items() if isfunction(value)]
    hint = suggest(name, functions) if functions else "It defines no function."
    raise ConfigError(f'{home} has no function "{name}". {hint}')


def _load(home: str, folder: Path) -> tuple[ModuleType, UserCode | None]:
    if home.endswith(".py"):
        path = (folder / Path(home).expanduser()).resolve()
        return _from_file(path, _import_root(path))
    local = folder.joinpath(*home.split("."))
    for path in (Path(f"{local}.py"), local / "__init__.py"):
        if path.is_file() and not home.startswith("foretest."):
            return _from_file(path.resolve(), folder.resolve())
    with _importing(home):
        return import_module(home), None


def _import_root(path: Path) -> Path:
    """The nearest folder around a file that is not a package."""
    return next(folder for folder in path.parents if not (folder / "__init__.py").exists())


def _from_file(path: Path, root: Path) -> tuple[ModuleType, UserCode]:
    if not path.is_file():
        raise ConfigError(f"there is no file {path}. {WHERE_PATHS_START}")
    with _importing(path.name):
        code = UserCode.read(path, root)
        return code.load(), code


@contextmanager
def _importing(name: str) -> Iterator[None]:
    try:
        with refusing_to_exit():
            yield
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{name} could not be imported.\n{user_traceback(error)}") from None


def _class_in(module: ModuleType, name: str, home: str) -> type:
    if isinstance(found := getattr(module, name, None), type):
        return found
    classes = [key for key, value in vars(module).items() if isinstance(value, type)]
    hint = suggest(name, classes) if classes else "It defines no class."
    raise ConfigError(f'{home} has no class "{name}". {hint}')


@cache
def source_digest(package: str) -> str:
    """Of all its source, as it was when first asked for."""
    module, digest = import_module(package), hashlib.sha256()
    files = [file for root in getattr(module, "__path__", ()) for file in Path(root).rglob("*.py")]
    for file in sorted(files) or [Path(getattr(module, "__file__", None) or sys.executable)]:
        digest.update(file.read_bytes())
    return digest.hexdigest()
