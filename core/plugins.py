"""Finding the class that a config names: built in, installed, or in the user's own file."""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from foretest.core.errors import ConfigError, suggest
from foretest.core.process import refusing_to_exit
from foretest.core.tracebacks import user_traceback
from foretest.core.user_code import UserCode


@dataclass(frozen=True)
class Plugin:
    name: str
    """How a config in any folder names it."""
    cls: type
    digest: str | None = ""
    """Of its source, or empty for foretest's own classes. None for a class handed over in Python,
    whose closures and globals no hash can cover: that one is neither cached nor sent to workers."""
    user_code: UserCode | None = None

    @property
    def is_outside_code(self) -> bool:
        return self.digest != ""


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
        installed = find_class(known[name], folder)
        return Plugin(name, installed.cls, installed.digest, installed.user_code)

    def _from_class(self, cls: type) -> Plugin:
        reference = f"{cls.__module__}:{cls.__qualname__}"
        for name, built_in in self.built_in.items():
            if built_in == reference:
                return Plugin(name, cls)
        return Plugin(reference, cls, digest=None)


def find_class(reference: str, folder: Path) -> Plugin:
    """Load `file.py:Class` or `module:Class`. A module in `folder` counts as the user's file."""
    home, _, class_name = reference.rpartition(":")
    if home.endswith(".py"):
        path = (folder / Path(home).expanduser()).resolve()
        return _from_file(path, _import_root(path), class_name)
    local = folder.joinpath(*home.split("."))
    for path in (Path(f"{local}.py"), local / "__init__.py"):
        if path.is_file() and not home.startswith("foretest."):
            return _from_file(path.resolve(), folder.resolve(), class_name)
    with _importing(home):
        module = import_module(home)
    return Plugin(reference, _class_in(module, class_name, home), package_digest(home))


def _import_root(path: Path) -> Path:
    """The nearest folder around a file that is not a package."""
    return next(folder for folder in path.parents if not (folder / "__init__.py").exists())


def _from_file(path: Path, root: Path, class_name: str) -> Plugin:
    if not path.is_file():
        raise ConfigError(f"there is no file {path}. Paths are relative to the config.")
    with _importing(path.name):
        code = UserCode.read(path, root)
        module, digest = code.load(), code.digest_as_loaded()
    return Plugin(f"{path}:{class_name}", _class_in(module, class_name, path.name), digest, code)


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


def package_digest(module: str) -> str:
    """Of all source in the module's top-level package, as it was when first asked for."""
    top = module.partition(".")[0]
    return "" if top == "foretest" else source_digest(top)


@cache
def source_digest(*modules: str) -> str:
    digest = hashlib.sha256()
    for module in map(import_module, modules):
        files = [
            file for root in getattr(module, "__path__", ()) for file in Path(root).rglob("*.py")
        ]
        for file in sorted(files) or [Path(getattr(module, "__file__", None) or sys.executable)]:
            digest.update(file.read_bytes())
    return digest.hexdigest()
