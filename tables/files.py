"""From paths and globs to tables. A file's kind is told from its first bytes, not from its name."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from foretest.core.errors import WHERE_PATHS_START, DataError, Note, did_you_mean
from foretest.tables import limits
from foretest.tables.csv import read_text, stream_text
from foretest.tables.excel import read_workbook
from foretest.tables.frames import ARROW_KINDS, read_arrow, read_parquet
from foretest.tables.options import TableOptions
from foretest.tables.table import NoTableError, Origin, Table, composed

_PACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
}
_ZIP, _PARQUET, _OLD_EXCEL = b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"
_LARGE = 4 * limits.MEGABYTE
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_SUFFIXES = re.compile(
    r"(?i)(\.(csv|tsv|tab|txt|dat|prn|xls[xm]?|parquet|pq|feather|ftr|arrows?|ipc|gz|bz2|xz|zip))+$"
)


def matching_files(pattern: Path) -> list[Path]:
    """In the order of their names. A name that exists is never taken for a glob."""
    try:
        if pattern.is_dir():
            raise DataError(f"{pattern} is a folder. Name its files, as in {pattern / '*.csv'}.")
        if pattern.exists():
            return [pattern]
        folder = next(parent for parent in pattern.absolute().parents if parent.is_dir())
        rest = pattern.absolute().relative_to(folder)
        found = (
            path for path in folder.glob(str(rest)) if path.is_file() and _is_visible(path.name)
        )
        paths = sorted(islice(found, limits.FILES.most + 1))
        nearby = [] if paths else [path.name for path in islice(folder.iterdir(), 1000)]
    except (OSError, ValueError) as error:
        raise DataError(f"{pattern} cannot be searched: {error}.") from None
    limits.FILES.check(str(pattern), len(paths))
    if not paths:
        hint = did_you_mean(rest.parts[0], nearby) or WHERE_PATHS_START
        raise DataError(f"No file matches {pattern}. {hint}")
    return paths


def read_tables(path: Path, options: TableOptions, notes: list[Note]) -> Iterator[Table]:
    origin = Origin(str(path), _symbol(path.name), options)
    try:
        if not path.is_file():
            raise DataError(f"{path} is not a regular file. Save its bars to one.")
        limits.FILE_SIZE.check(str(path), path.stat().st_size / limits.MEGABYTE)
        with path.open("rb") as file:
            content = file.read(_LARGE)
        if len(content) == _LARGE:
            if table := stream_text(path, content, origin):
                return iter([table])
            content = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror or error}.") from None
    return _tables(content, origin, notes, nesting=0)


def _tables(content: bytes, origin: Origin, notes: list[Note], nesting: int) -> Iterator[Table]:
    limits.NESTING.check(origin.name, nesting)
    if unpack := _PACKERS.get(content[:3]):
        content = _unpacked(unpack(io.BytesIO(content)), len(content), origin)
        return _tables(content, origin, notes, nesting + 1)
    if content.startswith(_ZIP):
        return _archive(content, origin, notes, nesting)
    if content.startswith(_PARQUET):
        return iter([read_parquet(content, origin)])
    if content.startswith(ARROW_KINDS):
        return iter([read_arrow(content, origin)])
    if content.startswith(_OLD_EXCEL):
        raise DataError(
            f"{origin.name} is an Excel 97-2003 workbook, or one with a password. "
            "Save it as plain xlsx or as CSV."
        )
    return iter([read_text(content, origin)])


def _archive(content: bytes, origin: Origin, notes: list[Note], nesting: int) -> Iterator[Table]:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        size = sum(member.file_size for member in archive.infolist())
        _check_unpacked(size, len(content), origin)
        if "xl/workbook.xml" in archive.namelist():
            limits.WORKBOOK_SIZE.check(origin.name, size / limits.MEGABYTE)
            yield from read_workbook(content, origin)
            return
        limits.FILES.check(origin.name, len(archive.namelist()))
        names = sorted(name for name in archive.namelist() if _is_visible(name))
        left_out = []
        for name in names:
            symbol = _symbol(PurePosixPath(name).name)
            member = replace(origin, name=f"{origin.name}/{name}", symbol=symbol)
            try:
                yield from _tables(archive.read(name), member, notes, nesting + 1)
            except NoTableError as error:
                left_out.append(Note(symbol, f"Left out: {error}"))
    except _DAMAGE as error:
        raise _damaged(origin, error) from None
    if len(left_out) == len(names):
        reason = left_out[0].text if names else "Pack it again."
        raise DataError(f"{origin.name} holds no file of bars. {reason}")
    notes += left_out


def _unpacked(stream: io.BufferedIOBase, packed_size: int, origin: Origin) -> bytes:
    content = io.BytesIO()
    try:
        while block := stream.read(4 * limits.MEGABYTE):
            content.write(block)
            _check_unpacked(content.tell(), packed_size, origin)
    except _DAMAGE as error:
        raise _damaged(origin, error) from None
    return content.getvalue()


def _check_unpacked(size: int, packed_size: int, origin: Origin) -> None:
    limits.FILE_SIZE.check(origin.name, size / limits.MEGABYTE)
    if size > 20 * limits.MEGABYTE:
        limits.PACKING.check(origin.name, size / packed_size)


def _damaged(origin: Origin, error: Exception) -> DataError:
    return DataError(f"{origin.name} cannot be unpacked: {error}. Download or pack it again.")


def _is_visible(name: str) -> bool:
    """Not a folder, nor what macOS and Excel leave beside a file."""
    return not re.search(r"(^|/)(\.[^./]|~\$|__MACOSX/)|/$", name)


def _symbol(file_name: str) -> str:
    return composed(_SUFFIXES.sub("", file_name) or file_name)
