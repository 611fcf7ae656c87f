"""The report: one self-contained page."""

from html import escape
from pathlib import Path

from foretest.core.run import Run
from foretest.core.storage import replacing
from foretest.reports.leaderboard import leaderboard


def write_report(run: Run, folder: Path) -> None:
    page = f"<!doctype html><meta charset=utf-8><p>{escape(run.scores.headline)}</p>"
    with replacing(folder / "report.html") as scratch:
        scratch.write_text(page + leaderboard(run).to_html(), encoding="utf-8")
