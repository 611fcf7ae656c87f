"""The report: one page that holds all its data and scripts, and stays small for any run."""

import io
import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import pandas as pd
import yaml

from foretest.core.errors import Note, merged_notes
from foretest.core.labels import HOLDING, Pair
from foretest.core.run import Run
from foretest.core.storage import replacing
from foretest.reports.export import write_csv
from foretest.reports.formats import (
    DEFINITIONS,
    column,
    describe_span,
    describe_trials,
    given_config,
    time_unit,
    time_zone,
)
from foretest.reports.leaderboard import leaderboard, ranked_backtests
from foretest.reports.page.board import linked_leaderboard, plain_leaderboard
from foretest.reports.page.pack import Pack
from foretest.reports.page.panels import PagePanel
from foretest.reports.page.rendering import plotly_script, render
from foretest.reports.page.scope import SELECTORS, Scope, choose_scope
from foretest.reports.page.sections import layout_of
from foretest.reports.tearsheet.page import PLOTLY_FILE, tearsheet_name
from foretest.reports.view import ALL, RunIndex

MOST_BYTES = 19_000_000
SHRINKS = (1, 2, 4, 8)
"""The first scope fits all but odd runs, such as one with thousands of folds on long labels."""
TEARSHEET_BYTES = 1_500_000
"""The page holds its own copy of the best tearsheets, up to this size in all."""
PLAIN_ROWS = 20
MOST_SUBJECTS = 12
_FRAME = re.compile(r'^  File ".*(?:\n .*)*', re.MULTILINE)


def write_report(run: Run, folder: Path, unit_roots: pd.DataFrame | None = None) -> None:
    """Write `report.html`. Tearsheets already in the folder get a link, and their shared script."""
    index, tearsheets = RunIndex(run, unit_roots), _tearsheet_files(run, folder)
    for shrink in SHRINKS:
        page = _page(choose_scope(index, shrink), tearsheets).encode(errors="backslashreplace")
        if len(page) <= MOST_BYTES:
            break
    with replacing(folder / "report.html") as scratch:
        scratch.write_bytes(page)
    if tearsheets:
        with replacing(folder / "tearsheets" / PLOTLY_FILE) as scratch:
            scratch.write_text(plotly_script(), encoding="utf-8")


def _tearsheet_files(run: Run, folder: Path) -> dict[Pair, Path]:
    files = {key: folder / "tearsheets" / tearsheet_name(*key) for key in ranked_backtests(run)}
    return {key: file for key, file in files.items() if file.is_file()}


def _page(scope: Scope, tearsheets: Mapping[Pair, Path]) -> str:
    run, pack = scope.index.run, Pack()
    layout = layout_of(run)
    drawn = _draw_panels(layout.panels, scope, pack)
    sheets, links = _held_tearsheets(tearsheets)
    board = {"by": (), "contents": {"": pack.add_content(linked_leaderboard(scope, links))}}
    options = {name: list(map(_name_of, scope.options(name))) for name in SELECTORS}
    pack.add_page(
        drawn | {"leaderboard": board},
        options=options,
        firstOptions={name: int(scope.offers_all(name)) for name in SELECTORS},
        onlySteps=[scope.index.only_steps.get(label) for label in scope.forecaster],
        tearsheets={name: pack.add(text) for name, text in sheets.items()},
        timeUnit=time_unit(run.ledgers[HOLDING]["equity"]["time"]),
        timeZone=time_zone(run),
    )
    return render(
        "report.html",
        run=run,
        span=describe_span(run),
        trials=describe_trials(run),
        failures=_failures(run.failures),
        leaderboard=plain_leaderboard(run, PLAIN_ROWS),
        leaderboard_csv=_leaderboard_csv(run),
        layout=layout,
        sections=[part for part in layout.sections if any(p.name in drawn for p in part.panels)],
        drawn=drawn,
        options=options,
        offers_all=scope.offers_all,
        omissions=list(scope.omissions()),
        notes=merged_notes(run.notes),
        glossary=[(column(name).title, meaning) for name, meaning in DEFINITIONS.items()],
        config=yaml.safe_dump(dict(given_config(run)), sort_keys=False, allow_unicode=True),
        pack=pack.as_script(),
        plotly=plotly_script(),
    )


def _name_of(option: object) -> str:
    return option.label if isinstance(option, Pair) else str(option)


def _held_tearsheets(files: Mapping[Pair, Path]) -> tuple[dict[str, str], dict[Pair, str]]:
    """The text of those that the page holds, by name, and the link to each of them all."""
    sheets, links, room = {}, {}, TEARSHEET_BYTES
    for key, file in files.items():
        if (room := room - file.stat().st_size) >= 0:
            sheets[file.stem] = file.read_text(encoding="utf-8")
            links[key] = f"#?{urlencode({'tearsheet': file.stem})}"
        else:
            links[key] = f"tearsheets/{file.name}"
    return sheets, links


class _Failure(NamedTuple):
    subjects: str
    cause: str
    text: str
    """In full, of the first subject."""


def _failures(notes: Sequence[Note]) -> list[_Failure]:
    """Those with the same cause are one."""
    causes = [Note(note.subject, _cause(note.text)) for note in notes]
    texts = {cause.text: note.text for cause, note in zip(causes[::-1], notes[::-1], strict=True)}
    merged = merged_notes(causes, MOST_SUBJECTS)
    return [_Failure(each.subject, each.text, texts[each.text]) for each in merged]


def _cause(text: str) -> str:
    """What follows a traceback's last frame. Our own errors speak first, and name a line after."""
    parts = [part.strip() for part in _FRAME.split(text)]
    return parts[-1] or parts[0]


def _leaderboard_csv(run: Run) -> str:
    """In base64, for a download link."""
    file = io.BytesIO()
    write_csv(leaderboard(run), file)
    return b64encode(file.getvalue()).decode()


def _draw_panels(shown: Sequence[PagePanel], scope: Scope, pack: Pack) -> dict[str, Any]:
    """For each panel with anything to show, its selectors and its content for each choice."""
    drawn: dict[str, Any] = {}
    following = defaultdict(list)
    for panel in shown:
        following[panel.by].append(panel)
    # Panels that follow the same selectors share each view, and so the rows it has looked up.
    for by, group in following.items():
        for choice, view in scope.views(by):
            pooled = {name for name in by if name in ALL and getattr(view, name) == ALL[name]}
            for panel in group:
                if pooled <= set(panel.pools) and (content := panel.draw(view)) is not None:
                    entry = {"by": by, "pools": panel.pools, "contents": {}}
                    contents = drawn.setdefault(panel.name, entry)["contents"]
                    contents[",".join(map(str, choice))] = pack.add_content(content)
    return drawn
