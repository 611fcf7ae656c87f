"""A user's Python files, read once and then imported from memory.

What runs is therefore exactly what was hashed for the cache, even if the file is edited
meanwhile, and it runs on workers that cannot see the user's disk. Each study imports them afresh,
so that nothing they remember, such as a data file's content, outlasts it.
"""

import hashlib
import io
import pickle
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_loader
from itertools import takewhile
from modulefinder import ModuleFinder
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple
from uuid import uuid4

_SOURCE, _PACKAGE = 1, 5  # modulefinder's codes for a source file and a package's folder
_OWN_FOLDER = Path(__file__).parents[1]
_STANDARD_LIBRARY = Path(traceback.__file__).parent


@dataclass(frozen=True)
class SourceFile(SourceLoader):
    path: str
    content: bytes
    study: str = field(default_factory=lambda: _FINDER.study)

    def get_filename(self, fullname: str) -> str:
        return self.path

    def get_data(self, path: str) -> bytes:
        return self.content if path == self.path else Path(path).read_bytes()


@dataclass(frozen=True)
class UserCode:
    """One file, and the modules in its folder that it imports, directly or not."""

    folder: str
    main: SourceFile
    package: str
    """The package that holds the file, which relative imports start from; often empty."""
    imported: Mapping[str, SourceFile]

    @classmethod
    def read(cls, path: Path, folder: Path) -> "UserCode":
        package = ".".join(path.parent.relative_to(folder).parts)
        imported = {
            name: SourceFile(file, Path(file).read_bytes())
            for name, file in _imports_of(path, package, [str(folder)]).files.items()
            if not _is_library(name)
        }
        return cls(str(folder), SourceFile(str(path), path.read_bytes()), package, imported)

    @cached_property
    def digest(self) -> str:
        files = [self.main, *self.imported.values()]
        return hashlib.sha256(repr([(f.path, f.content) for f in files]).encode()).hexdigest()

    def load(self) -> ModuleType:
        """Import the file, under a name of its own so that `signal.py` hides no library."""
        name = f"{self.package}.user_code_{self.digest[:16]}".removeprefix(".")
        if self.folder not in sys.path:
            sys.path.append(self.folder)  # for imports that reading the source cannot reveal
        _FINDER.serve(self.imported)
        _FINDER.serve({name: self.main})
        return import_module(name)

    def digest_as_loaded(self) -> str:
        """Also of the modules that it finds through `sys.path`, and of which of its imports are
        installed, as it may do without one that is not."""
        return hashlib.sha256(repr((self.digest, *self._from_elsewhere())).encode()).hexdigest()

    def contents(self) -> list[bytes]:
        """Of the file and of all the user's modules that it imports, wherever they lie."""
        own = [each.content for each in (self.main, *self.imported.values())]
        return own + self._from_elsewhere()[0]

    def _from_elsewhere(self) -> tuple[list[bytes], list[str]]:
        folders = [self.folder, *(entry for entry in sys.path if not is_installed(Path(entry)))]
        files, others = _imports_of(Path(self.main.path), self.package, folders)
        elsewhere = [_as_first_seen(files[name]) for name in files if name not in self.imported]
        return elsewhere, list(filter(_is_library, others))


def import_afresh() -> None:
    """Called as a study begins. Files read from now on differ from all read before."""
    _FINDER.study = uuid4().hex


@cache  # Python imports a module once, so a later edit does not change what runs
def _as_first_seen(file: str) -> bytes:
    return Path(file).read_bytes()


class _Imports(NamedTuple):
    files: dict[str, str]
    """The source file of each module that was found."""
    others: list[str]


def _imports_of(path: Path, package: str, folders: list[str]) -> _Imports:
    """What it imports from those folders, directly or not, and the names of the rest."""
    finder = _LocalImports(path=folders, excludes=["foretest"])
    if package:
        finder.import_hook(package)
    with path.open("rb") as file:
        name = f"{package}.__main__".removeprefix(".")
        finder.load_module(name, file, str(path), ("", "rb", _SOURCE))  # type: ignore[arg-type]
    files = {name: getattr(module, "__file__", None) for name, module in finder.modules.items()}
    found = {
        name: file
        for name, file in sorted(files.items())
        if file and file.endswith(".py") and not name.endswith("__main__")
    }
    return _Imports(found, sorted(finder.badmodules))


class _LocalImports(ModuleFinder):
    def find_module(self, name: str, path: str | None, parent: object = None) -> tuple:  # type: ignore[type-arg]
        # ModuleFinder fails on a folder without __init__.py, which Python treats as a package.
        spec = PathFinder.find_spec(name, path or self.path)
        if spec and spec.loader is None and spec.submodule_search_locations:
            return None, next(iter(spec.submodule_search_locations)), ("", "", _PACKAGE)
        return super().find_module(name, path, parent)  # type: ignore[arg-type]

    def load_package(self, fqname: str, pathname: str) -> object:  # type: ignore[override]
        if Path(pathname, "__init__.py").exists():
            return super().load_package(fqname, pathname)
        module = self.add_module(fqname)
        module.__path__ = [pathname]  # type: ignore[attr-defined]
        return module


def _is_library(module: str) -> bool:
    """Whether an installed library has this name. It then wins over a file in the folder."""
    top = module.partition(".")[0]
    spec = PathFinder.find_spec(top, [entry for entry in sys.path if is_installed(Path(entry))])
    return top in sys.stdlib_module_names or (spec is not None and spec.has_location)


class _MemoryFinder(MetaPathFinder):
    def __init__(self) -> None:
        self.files: dict[str, SourceFile] = {}
        self.study: str = ""

    def serve(self, files: Mapping[str, SourceFile]) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        if any(self.files.get(name) != file for name, file in files.items()):
            # One edited module outdates all that imported from it.
            for name in files:
                sys.modules.pop(name, None)
        self.files.update(files)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return spec_from_loader(fullname, self.files[fullname]) if fullname in self.files else None


_FINDER: _MemoryFinder = _MemoryFinder()


def user_traceback(error: BaseException) -> str:
    """The traceback from where the user's own code begins; all of it if the fault is ours."""
    report = traceback.TracebackException.from_exception(error)
    files = [Path(frame.filename) for frame in report.stack]
    if not (files and all(map(_is_plumbing, files)) and files[-1].is_relative_to(_OWN_FOLDER)):
        del report.stack[: len(list(takewhile(_is_plumbing, files)))]
    return "".join(report.format()).rstrip()


def user_line(error: BaseException) -> str:
    """The line of the user's code that led to one of our errors; empty if none did."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not _is_plumbing(Path(frame.filename))]
    return "".join(traceback.format_list(theirs[-1:])).rstrip()


def is_installed(path: Path) -> bool:
    """Whether it belongs to Python, a library or foretest, and so is not the user's to edit."""
    is_library = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_library or path.is_relative_to(_STANDARD_LIBRARY) or path.is_relative_to(_OWN_FOLDER)


def _is_plumbing(file: Path) -> bool:
    is_standard = file.is_relative_to(_STANDARD_LIBRARY) and "site-packages" not in file.parts
    is_import = file.name.startswith("<frozen")
    return (
        is_standard or is_import or file.is_relative_to(_OWN_FOLDER) or "backtrader" in file.parts
    )


def snapshot(value: Any, by_identity: tuple[type, ...] = ()) -> bytes | None:
    """All that it holds, or None if that cannot be told. Of code, and of any object of the types
    in `by_identity`, it holds only which one it is. `==` will not do, as arrays overload it."""
    kept = (type, FunctionType, ModuleType, *by_identity)

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            return id(part) if isinstance(part, kept) else None

    try:
        Pickler(stream := io.BytesIO()).dump(value)
    except Exception:
        return None
    return stream.getvalue()
