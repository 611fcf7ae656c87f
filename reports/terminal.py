"""A run and other tables in the terminal. No number is ever cut, and no text is ever markup."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from foretest.core.market import Note
from foretest.core.run import NO_FORECASTER, Run
from foretest.reports.facts import describe_span, describe_trials, merged_notes
from foretest.reports.formats import MISSING, Column, column, is_numeric, seed_spreads
from foretest.reports.leaderboard import shown_leaderboard

MAX_ROWS = 20
MAX_NOTES = 20
NARROWEST_TEXT = 14
"""A column of text folds down to this width. After that the table overflows instead."""

VERDICT_STYLES = {"edge": "bold green", "better": "bold green", "worse": "red"}
SHORT_TITLES = {
    "rmse_vs_naive": "vs\nnaive",
    "brier_vs_base": "Brier\nvs base",
    "hit_ratio": "Hit\nratio",
    "forecast_verdict": "Forecast\nverdict",
    "total_return": "Net\nreturn",
    "return_vs_hold": "Less buy\n& hold",
    "max_drawdown": "Max\ndrawdown",
    "verdict": "Trading\nverdict",
}
IF_THERE_IS_ROOM = ("sharpe", "brier_vs_base", "return_vs_hold", "max_drawdown")


@dataclass(frozen=True)
class _Cells:
    """One column, written out."""

    title: str
    texts: Sequence[str]
    numeric: bool = False
    verdicts: bool = False

    @property
    def width(self) -> int:
        lines = (line for text in (self.title, *self.texts) for line in text.split("\n"))
        return max(map(cell_len, lines))

    @property
    def least_width(self) -> int:
        return self.width if self.numeric else min(self.width, NARROWEST_TEXT)


def print_run(run: Run, console: Console) -> None:
    print_notes(run.notes, console)
    _print_remarks("Failed", "bold red", run.failures, console)
    _print_leaderboard(run, console)
    _print_seed_spreads(run.seeds, console)
    console.print()
    for fact in filter(None, [describe_span(run), describe_trials(run)]):
        console.print(Text(_printable(fact, console), style="dim"))
    console.print(Text(_printable(run.scores.headline, console), style="bold"))


def print_notes(notes: Iterable[Note], console: Console) -> None:
    merged = merged_notes(notes)
    _print_remarks("Note", "yellow", merged[:MAX_NOTES], console)
    if len(merged) > MAX_NOTES:
        console.print(Text(f"Notes not shown: {len(merged) - MAX_NOTES:,}. A report lists them."))


def print_table(frame: pd.DataFrame, console: Console, title: str = "") -> None:
    """Every row of a frame, without its index. Known columns get their usual title and format."""
    _print_columns([_cells(frame[name], console) for name in frame], console, title)


def _print_remarks(kind: str, style: str, notes: Iterable[Note], console: Console) -> None:
    for note in notes:
        lines = (f"{note.subject}: {note.text}" if note.subject else note.text).split("\n")
        body = "\n  ".join(_printable(line, console) for line in lines)
        console.print(Text.assemble((f"{kind}: ", style), body), soft_wrap=True)


def _print_leaderboard(run: Run, console: Console) -> None:
    board, count = shown_leaderboard(run, MAX_ROWS)
    _print_columns(_leaderboard_columns(board, console), console)
    if len(board) < count:
        console.print(Text(f"The best {len(board)} of {count:,} rows. The report has more."))


def _leaderboard_columns(board: pd.DataFrame, console: Console) -> list[_Cells]:
    """As many columns as fit. Long labels share one column, the strategy under the forecaster."""
    order = ["rmse", "mape", "rmse_vs_naive", "brier_vs_base", "hit_ratio", "forecast_verdict"]
    order += ["total_return", "return_vs_hold", "sharpe", "max_drawdown", "verdict"]
    scores = {
        name: _cells(board[name], console, SHORT_TITLES.get(name, ""))
        for name in order
        if name in board and board[name].notna().any()
    }
    shown = {name: cells for name, cells in scores.items() if name not in IF_THERE_IS_ROOM}
    forecasters = board["forecaster"].mask(board["forecaster"] == NO_FORECASTER)
    labels = [_cells(forecasters, console), _cells(board["strategy"], console)]
    if _width([*labels, *shown.values()]) > console.width:
        labels = [_stacked(*labels)]
    for name in filter(scores.__contains__, IF_THERE_IS_ROOM):
        if _width([*labels, *shown.values(), scores[name]]) <= console.width:
            shown[name] = scores[name]
    return [*labels, *(shown[name] for name in order if name in shown)]


def _stacked(upper: _Cells, lower: _Cells) -> _Cells:
    pairs = zip(upper.texts, lower.texts, strict=True)
    texts = ["\n  ".join(text for text in pair if text != "-") for pair in pairs]
    return _Cells(f"{upper.title}\n  {lower.title}", texts)


def _print_seed_spreads(seeds: pd.DataFrame, console: Console) -> None:
    if not seeds.empty:
        print_table(seed_spreads(seeds), console, "Over single seeds")


def _cells(values: pd.Series, console: Console, title: str = "") -> _Cells:
    name = str(values.name)
    numeric = is_numeric(values)
    verdicts = name.endswith("verdict")
    known = column(name)
    write = known.write if numeric or verdicts else Column(name).write
    texts = [_printable(write(value), console) for value in values.tolist()]
    return _Cells(title or _printable(known.title, console), texts, numeric, verdicts)


def _width(columns: Sequence[_Cells], gap: int = 1) -> int:
    return sum(cells.width + gap for cells in columns) - gap


def _print_columns(columns: Sequence[_Cells], console: Console, title: str = "") -> None:
    console.print()
    if title:
        console.print(Text(_printable(title, console), style="bold"))
    if columns:
        console.print(_table(columns, console.width), crop=False)


def _table(columns: Sequence[_Cells], room: int) -> Table:
    roomy = _width(columns, gap=3) <= room
    gap = 3 if roomy else 1
    widths = _fit(columns, room - gap * (len(columns) - 1))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, int(roomy)))
    table.width = sum(widths) + gap * (len(columns) - 1)
    for cells, width in zip(columns, widths, strict=True):
        table.add_column(
            Text(cells.title),
            justify="right" if cells.numeric else "left",
            overflow="fold",
            width=width,
        )
    for row in zip(*map(_styled, columns), strict=True):
        table.add_row(*row)
    return table


def _fit(columns: Sequence[_Cells], room: int) -> list[int]:
    """Column widths that fill no more than the room, if narrowing the widest text can do it."""
    limits = [(cells.least_width, cells.width) for cells in columns]
    for cap in range(room, 0, -1):
        widths = [max(least, min(full, cap)) for least, full in limits]
        if sum(widths) <= room:
            return widths
    return [least for least, _ in limits]


def _styled(cells: _Cells) -> list[Text]:
    styles = VERDICT_STYLES if cells.verdicts else {}
    return [Text(text, style=styles.get(text, "")) for text in cells.texts]


def _printable(text: str, console: Console) -> str:
    """With control codes, and whatever the stream cannot encode, spelt out as escapes."""
    visible = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    encoded = visible.replace(MISSING, "-").encode(console.encoding, "backslashreplace")
    return encoded.decode(console.encoding)
