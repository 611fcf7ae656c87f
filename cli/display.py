"""What each command prints."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from rich.console import Console
from rich.padding import Padding

from foretest.cli.reference import Described, describe_all
from foretest.cli.signal import print_signal
from foretest.core.market.calendar import format_time
from foretest.core.run import Run
from foretest.reports.terminal import print_notes, print_run, print_table
from foretest.study.config.study import MODEL_CATALOG, RULE_CATALOG

if TYPE_CHECKING:
    from foretest.study.audit import Audit
    from foretest.study.check import Checkup
    from foretest.study.signal import Signal

MAX_FOLDS_SHOWN = 40


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def show_run(run: Run) -> None:
    assert run.path
    console = _console()
    print_run(run, console)
    console.print(f"\nReport: {run.path / 'report.html'}", soft_wrap=True)


def show_runs(runs: pd.DataFrame, folder: Path) -> None:
    console = _console()
    if runs.empty:
        console.print(f"{folder} holds no run folder.", soft_wrap=True)
    else:
        print_table(runs.dropna(axis=1, how="all"), console, f"Runs in {folder}")


def show_checkup(checkup: "Checkup") -> None:
    console, folds = _console(), checkup.folds
    print_table(checkup.symbols, console, f"Data ({checkup.bars_per_year:,.1f} bars a year)")
    print_notes(checkup.notes, console)
    title = "Folds"
    if len(folds) > MAX_FOLDS_SHOWN:
        title = f"Folds (the first and last of {len(folds):,})"
        folds = pd.concat([folds.head(MAX_FOLDS_SHOWN // 4), folds.tail(MAX_FOLDS_SHOWN // 4)])
    print_table(folds, console, title)
    print_table(checkup.stationarity, console, "Dickey-Fuller test (p below 0.05: stationary)")
    console.print(f"The config is valid. A run makes {checkup.fits:,} fits.")


def show_audit(audit: "Audit") -> None:
    console = _console()
    console.print(f"Replaced the bars after {', '.join(map(format_time, audit.cuts))}.")
    for finding in audit.findings:
        console.print(f"Failed: {finding.subject}: {finding.text}", soft_wrap=True)
    if audit.passed:
        console.print(f"Passed: no look-ahead in {len(audit.subjects)} forecasters and backtests.")
    else:
        console.print(f"The audit failed. {len(audit.subjects)} others passed.")


def show_signal(signal: "Signal") -> None:
    print_signal(signal, _console())


def show_settings(described: Described) -> None:
    console = _console()
    console.print(f"{described.name}: {described.summary}")
    for setting in described.settings:
        console.print(f"\n  {setting.name}: {setting.default}", style="bold")
        console.print(Padding.indent(setting.meaning, 6))


def show_catalogs() -> None:
    console = _console()
    for title, catalog in {"Models": MODEL_CATALOG, "Rules": RULE_CATALOG}.items():
        console.print(f"{title}\n", style="bold underline")
        for described in describe_all(catalog):
            defaults = "  ".join(f"{each.name}={each.default}" for each in described.settings)
            console.print(described.name, style="bold")
            console.print(Padding.indent(described.summary, 4))
            console.print(Padding.indent(f"{defaults}\n", 4), style="dim")
    console.print("`foretest list NAME` explains each setting.")
