"""Columns of text laid out for a terminal. No number is ever cut, and no text is ever markup."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from foretest.reports.formats import MISSING, Column, column, is_numeric

NARROWEST_TEXT = 14
"""A column of text folds down to this width. After that the table overflows instead."""
VERDICT_STYLES = {"edge": "bold green", "better": "bold green", "worse": "red"}


@dataclass(frozen=True)
class TextColumn:
    title: str
    texts: Sequence[str]
    numeric: bool = False
    verdicts: bool = False

    @property
    def width(self) -> int:
        return max(map(cell_len, (*self.title.split("\n"), *self.texts)))

    @property
    def least_width(self) -> int:
        return self.width if self.numeric else min(self.width, NARROWEST_TEXT)

    def styled(self) -> list[Text]:
        styles = VERDICT_STYLES if self.verdicts else {}
        return [Text(text, style=styles.get(text, "")) for text in self.texts]


def text_column(values: pd.Series, console: Console, title: str = "") -> TextColumn:
    name = str(values.name)
    numeric, verdicts, known = is_numeric(values), name.endswith("verdict"), column(name)
    write = known.write if numeric or verdicts else Column(name).write
    texts = [printable(write(value), console) for value in values.tolist()]
    return TextColumn(title or printable(known.title, console), texts, numeric, verdicts)


def printable(text: str, console: Console) -> str:
    """With control codes, and whatever the stream cannot encode, spelt out as escapes."""
    visible = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    encoded = visible.replace(MISSING, "-").encode(console.encoding, "backslashreplace")
    return encoded.decode(console.encoding)


def total_width(columns: Sequence[TextColumn], gap: int = 1) -> int:
    return sum(each.width + gap for each in columns) - gap


def print_columns(columns: Sequence[TextColumn], console: Console) -> None:
    """In a pipe no cell folds, so that a row is always one line."""
    needed = 0 if console.is_terminal else total_width(columns)
    table = _table(columns, max(console.width, needed))
    options = console.options.update_width(table.width or console.width)
    for segments in console.render_lines(table, options, pad=False):
        line = Text.assemble(*((each.text, each.style or "") for each in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def _table(columns: Sequence[TextColumn], room: int) -> Table:
    gap = next((gap for gap in (3, 2) if total_width(columns, gap) <= room), 1)
    widths = _fit(columns, room - gap * (len(columns) - 1))
    padding = (0, 0, 0, gap - 1)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=padding)
    table.width = sum(widths) + gap * (len(columns) - 1)
    for each, width in zip(columns, widths, strict=True):
        table.add_column(
            Text(each.title),
            justify="right" if each.numeric else "left",
            overflow="fold",
            width=width,
        )
    for row in zip(*(each.styled() for each in columns), strict=True):
        table.add_row(*row)
    return table


def _fit(columns: Sequence[TextColumn], room: int) -> list[int]:
    """Column widths that fill no more than the room, if narrowing the widest text can do it."""
    limits = [(each.least_width, each.width) for each in columns]
    for cap in range(room, 0, -1):
        widths = [max(least, min(full, cap)) for least, full in limits]
        if sum(widths) <= room:
            return widths
    return [least for least, _ in limits]
