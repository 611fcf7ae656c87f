"""The engine's machine code: compiled once, kept on disk, and loaded when it is first called."""

import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from enum import IntEnum
from functools import cache, cached_property, partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from pkgutil import iter_modules
from types import MethodType, ModuleType, NoneType
from typing import Any, cast, get_args, get_origin, get_type_hints

import numpy as np

from foretest.core.storage import cache_folder, replacing
from foretest.sim.native import records
from foretest.sim.native.records import (
    IS_INTERPRETED,
    WORD,
    Array,
    Function,
    List,
    Record,
    c_type,
    dtype_of,
    without_none,
    words_at,
)

ENGINE = "foretest.sim.engine"
COMPILING = "Compiling the trading engine. This takes several seconds, once for each installation."
PYTHON_CALLS = ("PyMem_RawMalloc", "PyErr_NoMemory", "PyErr_BadArgument")
"""Its only others are a few of the C library's, which LLVM finds in the running process."""
BESIDE_SOURCE = Path(__file__).parent / "__pycache__"
CHECKSUM_BYTES = hashlib.sha256().digest_size

Say = Callable[[str], None]

_loading = threading.Lock()
_loaded: list[Any] = []


class Entry:
    """A function that Python calls as machine code. All that it calls is compiled with it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.symbol = f"{function.__module__}.{function.__qualname__}"

    def __get__(self, record: Record | None, cls: type) -> Any:
        return self if record is None else MethodType(self._native, record)

    def __call__(self, *args: Any) -> Any:
        return self._native(*args)

    @cached_property
    def _native(self) -> Callable[..., Any]:
        kinds = {name: without_none(each) for name, each in get_type_hints(self.function).items()}
        result = kinds.pop("return")
        code = self.function.__code__
        arguments = [kinds.get(name, Record) for name in code.co_varnames[: code.co_argcount]]
        prototype = ctypes.PYFUNCTYPE(
            None if result is NoneType else c_type(result), *map(_as_argument, arguments)
        )
        call: Callable[..., Any] = prototype(load().get_function_address(self.symbol))
        if any(get_origin(each) is Array for each in arguments):
            call = partial(_call_with_arrays, call, arguments)
        if not issubclass(result, Record):
            return call
        return lambda first, *others: result.view(call(first, *others), first._owner)


def _call_with_arrays(call: Callable[..., Any], kinds: list[Any], *given: Any) -> Any:
    """ctypes could ask for their addresses itself, but would turn a Ctrl-C then into an error."""
    return call(*map(_passed, kinds, given))


def _passed(kind: Any, value: Any) -> Any:
    if get_origin(kind) is not Array:
        return value
    assert value.dtype == get_args(kind)[0] and value.flags.c_contiguous
    return value.ctypes.data


def _as_argument(kind: Any) -> Any:
    if get_origin(kind) is Array:
        return ctypes.c_void_p
    if issubclass(kind, Record):
        return ctypes.POINTER(kind)
    return c_type(int if issubclass(kind, IntEnum) else kind)


def entry(function: Function) -> Function:
    """Python must give it every argument, by position. Any other function of the engine runs as
    Python when Python calls it."""
    return function if IS_INTERPRETED else cast("Function", Entry(function))


def as_array(rows: List[Any]) -> np.ndarray:
    """A copy of their numbers, with a row a record and a field a column."""
    table = np.empty(len(rows), dtype_of(rows.item))
    _copy(rows, table.ctypes.data, table.itemsize // WORD)
    return table


@entry
def _copy(rows: List, destination: int, width: int) -> None:  # type: ignore[type-arg]
    for row in range(len(rows)):
        source, copy = words_at(rows.items[row]), words_at(destination + row * width * WORD)
        for word in range(width):
            copy[word] = source[word]


def _to_stderr(line: str) -> None:
    with suppress(OSError):
        print(line, file=sys.stderr, flush=True)


def load(say: Say = _to_stderr) -> Any:
    """Only the one process that compiles says so. Any other waits for it."""
    with _loading:
        if not (_loaded or IS_INTERPRETED):
            _loaded.append(_linked(_read() or _compile(say)))
    return _loaded[0] if _loaded else None


def _linked(code: bytes) -> Any:
    from llvmlite import binding as llvm

    for name in PYTHON_CALLS:
        llvm.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    linker.add_object_file(llvm.ObjectFileRef.from_data(code))
    linker.finalize_object()
    return linker


def target_machine() -> Any:
    """Any processor of this family, so that machines can share the code, and round alike."""
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)


def _folders() -> Iterator[Path]:
    """Beside the source; or, for a read-only installation, in the user's cache."""
    yield BESIDE_SOURCE
    yield cache_folder() / "engine"


def _read() -> bytes | None:
    for folder in _folders():
        with suppress(OSError):
            content = (folder / _file_name()).read_bytes()
            checksum, code = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(code).digest():
                return code
    return None


def _compile(say: Say) -> bytes:
    with ExitStack() as stack:
        folder = _locked_folder(stack)
        if code := _read():  # another process was compiling it
            return code
        say(COMPILING)
        from foretest.sim.native.compiler import machine_code

        code = machine_code(_modules())
        if folder:
            with suppress(OSError), replacing(folder / _file_name()) as scratch:
                for outdated in folder.glob("engine-*.bin") if folder == BESIDE_SOURCE else ():
                    outdated.unlink()
                scratch.write_bytes(hashlib.sha256(code).digest() + code)
        return code


def _locked_folder(stack: ExitStack) -> Path | None:
    """The first that can be written to. With none, each process compiles for itself."""
    from filelock import FileLock

    for folder in _folders():
        with suppress(OSError, NotImplementedError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                stack.enter_context(FileLock(folder / "engine.lock"))
                return folder
    return None


def _modules() -> list[ModuleType]:
    names = sorted(each.name for each in iter_modules(import_module(ENGINE).__path__))
    return [records, sys.modules[__name__], *(import_module(f"{ENGINE}.{name}") for name in names)]


@cache
def _file_name() -> str:
    """It changes with the source, with any number that this imports, and with the compiler."""
    from llvmlite.binding import get_process_triple

    digest = hashlib.sha256(Path(__file__).with_name("compiler.py").read_bytes())
    for module in _modules():
        numbers = [each for each in vars(module).values() if type(each) in (int, float)]
        digest.update(Path(str(module.__file__)).read_bytes() + repr(numbers).encode())
    digest.update(f"{version('numba')} {version('llvmlite')} {get_process_triple()}".encode())
    return f"engine-{digest.hexdigest()[:20]}.bin"
