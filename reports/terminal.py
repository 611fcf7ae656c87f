"""A run, its notes and other tables, in the terminal. No number is cut, and no text is markup."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from foretest.core.errors import Note, fewer_notes, merged_notes
from foretest.core.labels import NO_FORECASTER, Verdict
from foretest.core.notation import MISSING, Column, fine_ratio, near_one
from foretest.core.run import Run
from foretest.core.scores import is_volatility
from foretest.reports.formats import (
    PUBLICATION_TITLE,
    before_and_after,
    column,
    describe_span,
    describe_trials,
    is_numeric,
    seed_spreads,
)
from foretest.reports.forward import listings
from foretest.reports.leaderboard import FORECAST_COLUMNS, TRADING_COLUMNS, shown_leaderboard

MAX_ROWS = 20
MAX_SYMBOL_NOTES = 10
NARROWEST_TEXT = 14
"""A column of text folds down to this width. After that the table overflows instead."""
VERDICT_STYLES: dict[str, str] = {
    Verdict.EDGE: "bold green",
    Verdict.BETTER: "bold green",
    Verdict.UNPROVEN: "yellow",
    Verdict.WORSE: "red",
}

VOLATILITY_COLUMNS = ["forecaster", "qlike_vs_naive", "forecast_verdict"]
SHORT_TITLES = {
    "rmse_vs_naive": "vs\nnaive",
    "brier_vs_base": "Brier\nvs base",
    "qlike_vs_naive": "QLIKE\nvs naive",
    "rank_ic": "Rank\nIC",
    "rank_ic_open": "IC from\nopen",
    "hit_ratio": "Hit\nratio",
    "hit_majority": "Commoner\ndirection",
    "forecast_verdict": "Forecast\nverdict",
    "total_return": "Net\nreturn",
    "return_vs_hold": "vs buy\n& hold",
    "max_drawdown": "Max\ndrawdown",
    "verdict": "Trading\nverdict",
}
IF_THERE_IS_ROOM = {
    **dict.fromkeys(("rank_ic_open", "return_vs_hold"), 1),
    **dict.fromkeys(("max_drawdown", "brier_vs_base", "qlike_vs_naive"), 2),
    **dict.fromkeys(("hit_majority", "trades", "costs"), 2),
}
"""In order of need, each with the narrowest gap between columns that it is worth."""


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
        styles: Mapping[Any, str] = VERDICT_STYLES if self.verdicts else {}
        return [Text(text, style=styles.get(text, "")) for text in self.texts]


def print_run(run: Run, console: Console) -> None:
    print_market_notes(run.notes, run.market.panel.symbols, console)
    _print_remarks("Failed", "bold red", fewer_notes(run.failures), console)
    board, count = shown_leaderboard(run, MAX_ROWS)
    console.print()
    is_risk = is_volatility(board)
    _print_leaderboard(board[~is_risk], console)
    beside = run.scores.forecasters.dropna(subset="volatility_verdict")[:MAX_ROWS]
    beside = beside.assign(forecast_verdict=beside["volatility_verdict"])
    if len(risks := pd.concat([board[is_risk], beside])):
        print_table(risks[VOLATILITY_COLUMNS], console, "Forecasts of volatility")
    if len(board) < count:
        _print_sentence(f"The best {len(board)} of {count:,} rows. The report has more.", console)
    if len(run.scores.publication):
        _print_before_and_after(before_and_after(run), console)
    if len(run.seeds):
        print_table(seed_spreads(run.seeds), console, "Over single seeds")
    for title, table in listings(run.forward, MAX_ROWS // 2) if run.forward else ():
        print_table(table.drop(columns="reason", errors="ignore"), console, title)
    console.print()
    for sentence in filter(None, [describe_span(run), describe_trials(run)]):
        _print_sentence(sentence, console, "dim")
    _print_sentence(run.scores.headline, console, "bold")


def _print_before_and_after(table: pd.DataFrame, console: Console) -> None:
    """Forecasts and trades have no score in common, so each gets a table."""
    is_traded = table.reindex(columns=["strategy"])["strategy"].notna()
    for rows, title in ((table[~is_traded], PUBLICATION_TITLE), (table[is_traded], "")):
        if len(rows):
            print_table(rows.dropna(axis=1, how="all").head(MAX_ROWS), console, title)
        if len(rows) > MAX_ROWS:
            _print_sentence(
                f"The first {MAX_ROWS} of {len(rows):,} rows. The report has more.", console
            )


def _fewer_on_symbols(notes: Sequence[Note], symbols: set[str]) -> Sequence[Note]:
    """A whole market has hundreds, which would bury the notes on the study."""
    on_symbols = [note for note in notes if note.subject in symbols]
    subjects = {note.subject for note in on_symbols}
    if min(len(subjects), len(merged_notes(on_symbols))) <= MAX_SYMBOL_NOTES:
        return notes
    count = f"{len(subjects):,} symbols have notes of their own, in the report and from `check`."
    return [Note("data", count), *(note for note in notes if note.subject not in symbols)]


def print_notes(notes: Iterable[Note], console: Console) -> None:
    _print_remarks("Note", "yellow", merged_notes(notes), console)


def print_market_notes(notes: Sequence[Note], symbols: Iterable[str], console: Console) -> None:
    print_notes(_fewer_on_symbols(notes, set(symbols)), console)


def print_heading(sentence: str, console: Console, style: str = "bold") -> None:
    console.print()
    _print_sentence(sentence, console, style)


def print_table(frame: pd.DataFrame, console: Console, title: str = "") -> None:
    """Every row of a frame, without its index. Known columns get their usual title and format."""
    console.print()
    if title:
        _print_sentence(title, console, "bold")
    print_columns([text_column(frame[name], console) for name in frame], console)


def _print_sentence(sentence: str, console: Console, style: str = "") -> None:
    """In a pipe it stays on one line, where a search finds it."""
    text = Text(printable(sentence, console), style=style)
    console.print(text, soft_wrap=not console.is_terminal)


def _print_remarks(kind: str, style: str, notes: Iterable[Note], console: Console) -> None:
    for note in notes:
        lines = (f"{note.subject}: {note.text}" if note.subject else note.text).split("\n")
        body = "\n  ".join(printable(line, console) for line in lines)
        console.print(Text.assemble((f"{kind}: ", style), body), soft_wrap=True)


def _print_leaderboard(board: pd.DataFrame, console: Console) -> None:
    """One table if the main figures fit beside their labels; else one for each kind of score."""
    labels, caption = _labels(board, console)
    together = _with_scores(labels, board, [*FORECAST_COLUMNS, *TRADING_COLUMNS], console)
    if total_width(together) <= console.width:
        print_columns(together, console)
    else:
        forecasts = board[board["forecaster"] != NO_FORECASTER].drop_duplicates("forecaster")
        if len(forecasts):
            names = [text_column(forecasts["forecaster"], console)]
            print_columns(_with_scores(names, forecasts, FORECAST_COLUMNS, console), console)
            console.print()
        backtests = board.dropna(subset="strategy")
        labels, caption = _labels(backtests, console)
        print_columns(_with_scores(labels, backtests, TRADING_COLUMNS, console), console)
    if caption:
        _print_sentence(caption, console, "dim")


def _labels(board: pd.DataFrame, console: Console) -> tuple[list[TextColumn], str]:
    """A strategy that all forecasters share is named once, in a caption."""
    forecasters = board["forecaster"].mask(board["forecaster"] == NO_FORECASTER)
    strategies = board.loc[forecasters.notna(), "strategy"].unique()
    if not len(strategies):
        return [text_column(board["strategy"], console)], ""
    if len(strategies) == 1 and pd.notna(strategies[0]):
        names = text_column(forecasters.fillna(board["strategy"]), console)
        return [names], f"Each forecaster is traded by the strategy {strategies[0]}."
    return [text_column(forecasters, console), text_column(board["strategy"], console)], ""


def _with_scores(
    labels: list[TextColumn], board: pd.DataFrame, names: list[str], console: Console
) -> list[TextColumn]:
    """The labels, the main scores among these, and as many others as there is room for."""
    scores = {
        name: text_column(board[name], console, SHORT_TITLES.get(name, ""))
        for name in names
        if board[name].count()
    }
    shown = scores.keys() - IF_THERE_IS_ROOM.keys()
    for name in filter(scores.__contains__, IF_THERE_IS_ROOM):
        columns = [*labels, *(scores[each] for each in (*shown, name))]
        if total_width(columns, IF_THERE_IS_ROOM[name]) <= console.width:
            shown.add(name)
    return [*labels, *(scores[name] for name in scores if name in shown)]


def text_column(values: pd.Series, console: Console, title: str = "") -> TextColumn:
    name = str(values.name)
    numeric, verdicts, known = is_numeric(values), name.endswith("verdict"), column(name)
    # A line is short of room, so a ratio gets its fourth decimal only where it would read as 1.
    if known.style is near_one and not ((values.astype(float).round(3) == 1) & (values != 1)).any():
        known = replace(known, style=fine_ratio)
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
    """Rich folds the widest text to fit. In a pipe nothing folds, so that a row is one line."""
    gap = next((gap for gap in (3, 2) if total_width(columns, gap) <= console.width), 1)
    padding = (0, 0, 0, gap - 1)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=padding)
    for each in columns:
        side: JustifyMethod = "right" if each.numeric else "left"
        table.add_column(Text(each.title), justify=side, overflow="fold", no_wrap=each.numeric)
    for row in zip(*(each.styled() for each in columns), strict=True):
        table.add_row(*row)
    folded = sum(each.least_width + 1 for each in columns) - 1
    needed = folded if console.is_terminal else total_width(columns)
    options = console.options.update_width(max(console.width, needed))
    for segments in console.render_lines(table, options, pad=False):
        line = Text.assemble(*((each.text, each.style or "") for each in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)
