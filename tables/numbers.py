"""Columns of numbers: decimal marks, grouping, currency signs, K/M/B and words for "missing"."""

import re
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foretest.core.arrays import Floats
from foretest.core.errors import DataError
from foretest.tables.patterns import MISSING, NUMBER, SCALES, proves_decimal_point
from foretest.tables.table import Cells, Mask, Table, as_mask, is_text


class OpenMarkError(DataError):
    """Nothing in the table tells a decimal mark from a thousands mark."""


class Numbers:
    """Reads a table's columns. A column that leaves its decimal mark open takes the others'."""

    def __init__(self, table: Table) -> None:
        self.table = table
        decimal = table.origin.options.decimal
        self.marks = [decimal] if decimal else list(NUMBER)

    def read(self, column: int) -> Floats:
        cells = self.table.columns[column]
        if not is_text(cells):
            return self._typed(column)
        if "point" in self.marks and (values := self._plain(column)) is not None:
            return values
        cells = _tidied(cells)
        if not (fitting := [mark for mark in self.marks if _fits(cells, mark)]):
            misfits = {mark: _misfits(cells, mark) for mark in self.marks}
            mark = min(self.marks, key=lambda mark: misfits[mark].sum())
            problem = f"is not a number with a decimal {mark}. Correct it, or leave the cell empty."
            raise self.table.error(int(misfits[mark].argmax()), column, problem)
        return _converted(cells, fitting[0] if len(fitting) == 1 else self._settled(cells, column))

    def _typed(self, column: int) -> Floats:
        try:
            return as_floats(self.table.columns[column])
        except pa.ArrowException:
            raise self.table.error(0, column, "is not a number. Choose another column.") from None

    def _plain(self, column: int) -> Floats | None:
        """The usual case, and by far the quickest: numbers as programs write them."""
        cells = self.table.columns[column]
        try:
            cells[:8].cast(pa.float64())  # a cast that fails is slow, so fail on a few
            if any(map(proves_decimal_point, self.table.sample(column))):
                return as_floats(cells)
            return None if pc.any(pc.match_substring(cells, ".")).as_py() else as_floats(cells)
        except pa.ArrowInvalid:
            return None

    def _settled(self, cells: Cells, column: int) -> str:
        """The mark of a column that reads either way, as 1,234 or 1.234 does."""
        commas, points = (as_mask(pc.match_substring(cells, mark)) for mark in ",.")
        if not (commas.any() or points.any()):
            return "point"
        if self._mark_of_others:
            return self._mark_of_others
        if not commas.any() and not self._may_group_with_points:
            return "point"
        error = self.table.error(
            int((commas | points).argmax()),
            column,
            "could have a decimal mark or a thousands mark, and no other number tells which. "
            f"Set {self.table.origin.key('decimal')} to point or comma.",
        )
        raise OpenMarkError(*error.args)

    @cached_property
    def _mark_of_others(self) -> str | None:
        converted = (pa.types.is_floating(cells.type) for cells in self.table.columns)
        if self.table.origin.separator and any(converted):
            return "point"
        for cells in map(_tidied, filter(is_text, self.table.columns)):
            fitting = [mark for mark in NUMBER if _fits(cells, mark)]
            if len(fitting) == 1:
                return fitting[0]
        return None

    @cached_property
    def _may_group_with_points(self) -> bool:
        """Semicolons come with decimal commas, unless a long number shows that none is grouped."""
        samples = (self.table.sample(column) for column in range(len(self.table.columns)))
        ungrouped = any(re.fullmatch(r"[1-9]\d{3,}", text) for texts in samples for text in texts)
        return self.table.origin.separator == ";" and not ungrouped


def as_floats(cells: Cells) -> Floats:
    values: Floats = cells.cast(pa.float64(), safe=False).to_numpy()
    return values


def _tidied(cells: Cells) -> Cells:
    """With ordinary digits, spaces and minus signs, and null for every way to say "missing"."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\N{MINUS SIGN}", "-")
    cells = pc.ascii_trim(cells, ' \t"*')
    return pc.if_else(pc.match_substring_regex(cells, MISSING), None, cells)


def _fits(cells: Cells, mark: str) -> bool:
    return not (_misfits(cells[:100], mark).any() or _misfits(cells, mark).any())


def _misfits(cells: Cells, mark: str) -> Mask:
    return as_mask(pc.invert(pc.match_substring_regex(cells, NUMBER[mark])))


def _converted(cells: Cells, mark: str) -> Floats:
    digits = pc.replace_substring(pc.ascii_trim(cells, "$%"), "," if mark == "point" else ".", "")
    if mark == "comma":
        digits = pc.replace_substring(digits, ",", ".")
    if not _matches(digits, r"[^-\d.]").any():
        return as_floats(digits)
    values = as_floats(pc.replace_substring_regex(digits, r"^\D*[^\d.]|\D+$|[^-+\d.eE]", ""))
    values = np.where(_matches(cells, r"^\D*[-(]"), -values, values)
    if _matches(cells, r"[^\d%)]$").any():
        for suffix, scale in SCALES.items():
            scaled = _matches(cells, rf"\d ?{suffix}([^A-Za-z]|$)")
            values[scaled] = np.round(values[scaled] * scale, 4)
    return values


def _matches(cells: Cells, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(cells, pattern))
