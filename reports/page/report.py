"""The report: one page that holds all its data and scripts, and stays small for any run."""

import io
from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from foretest.core.errors import merged_notes
from foretest.core.labels import NAIVE, Pair
from foretest.core.run import Run
from foretest.core.storage import replacing
from foretest.reports.export import write_csv
from foretest.reports.formats import DEFINITIONS, column, describe_span, describe_trials
from foretest.reports.forward import page_tables
from foretest.reports.leaderboard import leaderboard, ranked_backtests
from foretest.reports.page import panels
from foretest.reports.page.pack import Pack
from foretest.reports.page.rendering import plotly_script, render
from foretest.reports.page.scope import Scope, choose_scope
from foretest.reports.page.tables import MOST_ROWS, leaderboard_table
from foretest.reports.tearsheet.page import PLOTLY_FILE, tearsheet_name
from foretest.reports.view import ALL, RunIndex

MOST_BYTES = 19_000_000
SHRINKS = (1, 2, 4, 8)
"""The first scope fits all but odd runs, such as one with thousands of folds on long labels."""


def write_report(run: Run, folder: Path, unit_roots: pd.DataFrame | None = None) -> None:
    """Write `report.html`. Tearsheets already in the folder get a link, and their shared script."""
    index, tearsheets = RunIndex(run, unit_roots), _tearsheet_links(run, folder)
    for shrink in SHRINKS:
        page = _page(choose_scope(index, shrink), tearsheets).encode(errors="backslashreplace")
        if len(page) <= MOST_BYTES:
            break
    with replacing(folder / "report.html") as scratch:
        scratch.write_bytes(page)
    if tearsheets:
        with replacing(folder / "tearsheets" / PLOTLY_FILE) as scratch:
            scratch.write_text(plotly_script(), encoding="utf-8")


def _tearsheet_links(run: Run, folder: Path) -> dict[Pair, str]:
    links = {key: f"tearsheets/{tearsheet_name(*key)}" for key in ranked_backtests(run)}
    return {key: link for key, link in links.items() if (folder / link).is_file()}


def _page(scope: Scope, tearsheets: Mapping[Pair, str]) -> str:
    run, pack = scope.index.run, Pack()
    has_forecasts = bool(set(scope.forecaster) - {NAIVE})
    shown = [each for each in panels.PANELS if has_forecasts or each not in panels.FORECASTS]
    drawn = _draw_panels(shown, scope, pack)
    detailed = (scope.forecaster if has_forecasts else (), scope.ranking, scope.backtest)
    pack.add_page(drawn)
    return render(
        "report.html",
        run=run,
        span=describe_span(run),
        trials=describe_trials(run),
        leaderboard=leaderboard_table(run, MOST_ROWS, *detailed, tearsheets),
        leaderboard_csv=_leaderboard_csv(run),
        forward=page_tables(run.forward, MOST_ROWS) if run.forward else (),
        has_forecasts=has_forecasts,
        sections=panels,
        drawn=drawn,
        options={
            "symbol": _named(scope, "symbol"),
            "forecaster": scope.forecaster,
            "step": _named(scope, "step"),
            "ranking": scope.ranking,
            "backtest": [key.label for key in scope.backtest],
        },
        omissions=list(scope.omissions()),
        notes=merged_notes(run.notes),
        glossary=[(column(name).title, meaning) for name, meaning in DEFINITIONS.items()],
        config=yaml.safe_dump(dict(run.config), sort_keys=False, allow_unicode=True),
        pack=pack.as_script(),
        plotly=plotly_script(),
    )


def _named(scope: Scope, selector: str) -> list[str]:
    return ["all" if each == ALL[selector] else str(each) for each in scope.options(selector)]


def _leaderboard_csv(run: Run) -> str:
    """In base64, for a download link."""
    file = io.BytesIO()
    write_csv(leaderboard(run), file)
    return b64encode(file.getvalue()).decode()


def _draw_panels(shown: Sequence[panels.Panel], scope: Scope, pack: Pack) -> dict[str, Any]:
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
                    first = [int(name not in panel.pools and scope.offers_all(name)) for name in by]
                    entry = drawn.setdefault(panel.name, {"by": by, "first": first, "contents": {}})
                    entry["contents"][",".join(map(str, choice))] = pack.add_content(content)
    return drawn
