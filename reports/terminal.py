"""A run, its notes and other tables, in the terminal."""

from collections.abc import Iterable, Mapping

import pandas as pd
from rich.console import Console
from rich.text import Text

from foretest.core.market import Note
from foretest.core.run import NO_FORECASTER, Run
from foretest.reports.facts import describe_span, describe_trials, merged_notes
from foretest.reports.formats import MISSING, seed_spreads
from foretest.reports.leaderboard import (
    FORECAST_COLUMNS,
    TRADING_COLUMNS,
    backtest_label,
    keys_of,
    shown_leaderboard,
)
from foretest.reports.text_table import (
    INDENT,
    TextColumn,
    print_columns,
    print_under_labels,
    printable,
    text_column,
    total_width,
)

MAX_ROWS = 20
MAX_NOTES = 12

SHORT_TITLES = {
    "rmse_vs_naive": "vs\nnaive",
    "brier_vs_base": "Brier\nvs base",
    "hit_ratio": "Hit\nratio",
    "hit_majority": "Commoner\ndirection",
    "forecast_verdict": "Forecast\nverdict",
    "total_return": "Net\nreturn",
    "return_vs_hold": "vs buy\n& hold",
    "max_drawdown": "Max\ndrawdown",
    "verdict": "Trading\nverdict",
}
ALWAYS = {
    "rmse",
    "mape",
    "rmse_vs_naive",
    "hit_ratio",
    "forecast_verdict",
    "total_return",
    "verdict",
}
IF_THERE_IS_ROOM = ("sharpe", "return_vs_hold", "brier_vs_base", "hit_majority", "max_drawdown")


def print_run(run: Run, console: Console) -> None:
    print_notes(run.notes, console)
    _print_remarks("Failed", "bold red", run.failures, console)
    board, count = shown_leaderboard(run, MAX_ROWS)
    console.print()
    _print_leaderboard(board, console)
    if len(board) < count:
        console.print(Text(f"The best {len(board)} of {count:,} rows. The report has more."))
    if len(run.seeds):
        print_table(seed_spreads(run.seeds), console, "Over single seeds")
    console.print()
    for fact in filter(None, [describe_span(run), describe_trials(run)]):
        console.print(Text(printable(fact, console), style="dim"))
    console.print(Text(printable(run.scores.headline, console), style="bold"))


def print_notes(notes: Iterable[Note], console: Console) -> None:
    merged = merged_notes(notes)
    _print_remarks("Note", "yellow", merged[:MAX_NOTES], console)
    if len(merged) > MAX_NOTES:
        console.print(Text(f"Notes not shown: {len(merged) - MAX_NOTES:,}. A report lists them."))


def print_table(frame: pd.DataFrame, console: Console, title: str = "") -> None:
    """Every row of a frame, without its index. Known columns get their usual title and format."""
    console.print()
    if title:
        console.print(Text(printable(title, console), style="bold"))
    print_columns([text_column(frame[name], console) for name in frame], console)


def _print_remarks(kind: str, style: str, notes: Iterable[Note], console: Console) -> None:
    for note in notes:
        lines = (f"{note.subject}: {note.text}" if note.subject else note.text).split("\n")
        body = "\n  ".join(printable(line, console) for line in lines)
        console.print(Text.assemble((f"{kind}: ", style), body), soft_wrap=True)


def _print_leaderboard(board: pd.DataFrame, console: Console) -> None:
    """Labels that are too long to stand beside their figures stand above them."""
    scores = {
        name: text_column(board[name], console, SHORT_TITLES.get(name, ""))
        for name in (*FORECAST_COLUMNS, *TRADING_COLUMNS)
        if board[name].count()
    }
    forecasters = board["forecaster"].mask(board["forecaster"] == NO_FORECASTER)
    labels = [text_column(forecasters, console), text_column(board["strategy"], console)]
    beside = [*labels, *_that_fit(scores, console.width - total_width(labels) - 1)]
    if total_width(beside) <= console.width:
        print_columns(beside, console)
    else:
        names = [
            printable(backtest_label(*key), console)
            for key in keys_of(board.fillna({"strategy": MISSING}))
        ]
        print_under_labels(names, _that_fit(scores, console.width - INDENT), console)


def _that_fit(scores: Mapping[str, TextColumn], room: int) -> list[TextColumn]:
    shown = ALWAYS & scores.keys()
    for name in IF_THERE_IS_ROOM:
        if name in scores and total_width([scores[each] for each in (*shown, name)]) <= room:
            shown.add(name)
    return [scores[name] for name in scores if name in shown]
