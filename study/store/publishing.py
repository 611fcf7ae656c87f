"""The last stage: tearsheets, the report, and a run folder that appears whole or not at all.

A folder that exists is never moved or deleted, since the user may keep files of their own in it.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from importlib.metadata import version
from itertools import chain, count, islice
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from foretest.core.errors import InputError, RunError, suggest
from foretest.core.forward import Forward
from foretest.core.labels import Pair
from foretest.core.market.panel import Bars
from foretest.core.run import Run
from foretest.core.storage import cache_folder, replacing
from foretest.evaluation.stationarity import MAX_BARS, dickey_fuller
from foretest.reports.page.report import write_report
from foretest.reports.page.scope import MOST_SYMBOLS
from foretest.reports.result import Result
from foretest.reports.tearsheet.page import (
    PLOTLY_FILE,
    TearsheetInput,
    render_tearsheet,
    tearsheet_input,
    tearsheet_name,
    top_backtests,
)
from foretest.study.jobs.cache import fingerprint
from foretest.study.jobs.job import Job, Needs
from foretest.study.jobs.memory import minding_memory
from foretest.study.jobs.scheduler import Scheduler, start_scheduler
from foretest.study.store.run_folder import load_run, write_run
from foretest.study.trials.entries import keep_copy, runs_of, write_entries

RUNS = Path("runs")
_SCRATCH_PREFIX = ".foretest-partial-"
_SUMMARY, _REPORT = "summary.json", "report.html"


@dataclass(frozen=True)
class Destination:
    path: Path
    overwrite: bool
    numbered: bool
    """A default name takes a number if another run got it first."""

    @classmethod
    def choose(cls, out: str | PathLike[str] | None, name: str, overwrite: bool) -> "Destination":
        """Refuses a bad place now, and not after the training."""
        if out is None:
            chosen = cls(RUNS.absolute() / f"{name}-{datetime.now():%Y%m%d-%H%M%S}", False, True)
        else:
            chosen = cls(Path(out).expanduser().resolve(), overwrite, False)
        try:
            chosen._check_is_usable()
        except OSError as error:
            raise InputError(
                f"Cannot write {chosen.path}: {error.strerror}. Give --out another folder."
            ) from None
        return chosen

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Runs that overwrite one folder take turns, or it would end with files of each."""
        with ExitStack() as stack:
            if self.overwrite:
                from filelock import FileLock

                with suppress(OSError, NotImplementedError):  # no run fails for want of a cache
                    lock = cache_folder() / "locks" / fingerprint(self.path)
                    stack.enter_context(FileLock(lock))
            yield

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder beside the destination. What `publish` has not moved is removed."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            _remove_abandoned(self.path.parent)
            prefix = f"{_SCRATCH_PREFIX}{os.getpid()}-"
            with tempfile.TemporaryDirectory(prefix=prefix, dir=self.path.parent) as holder:
                (folder := Path(holder, "run")).mkdir()
                yield folder
        except OSError as error:
            raise RunError(
                f"Could not write {self.path}: {error.strerror or error}. Finished jobs are "
                "cached, so mend that and give the same command again."
            ) from None

    def publish(self, folder: Path) -> Path:
        if self.numbered:
            numbered = (Path(f"{self.path}-{number}") for number in count(2))
            return next(path for path in chain([self.path], numbered) if _moved(folder, path))
        self._check_is_free()
        if _is_run_folder(self.path):
            _replace_run(self.path, folder)
            return self.path
        with suppress(FileNotFoundError):
            self.path.rmdir()
        return folder.rename(self.path)

    def _check_is_free(self) -> None:
        path = self.path
        if path.is_file() or Path.cwd().is_relative_to(path):
            what = "is a file" if path.is_file() else "holds the current folder"
            raise InputError(f"{path} {what}. Give --out a new folder.")
        if not (path.is_dir() and any(path.iterdir())):
            return
        if not _is_run_folder(path):
            raise InputError(f"{path} is not empty, and not a run folder. Give --out a new folder.")
        if not self.overwrite:
            raise InputError(f"{path} holds an earlier run. Choose another, or add --overwrite.")

    def _check_is_usable(self) -> None:
        if not self.numbered:
            self._check_is_free()
        nearest = next(parent for parent in self.path.parents if os.path.lexists(parent))
        tempfile.TemporaryFile(dir=nearest).close()


def _is_run_folder(path: Path) -> bool:
    """By what its manifest says: the user's own folder may well have files of these names."""
    return {"format_version", "foretest"} <= _read_json(path / "manifest.json").keys()


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _replace_run(path: Path, new: Path) -> None:
    """Swap the run's own files by renaming, and touch no other.

    No folder opens without its summary, so that goes first and comes last: a kill in between
    leaves no mix of two runs to be read, and the same command mends it.
    """
    for tearsheet in _tearsheets(path):
        tearsheet.unlink(missing_ok=True)
    for name in Forward.table_names().values() if "forward" in _read_json(path / _SUMMARY) else ():
        (path / f"{name}.parquet").unlink(missing_ok=True)
    for name in (_REPORT, _SUMMARY):
        (path / name).unlink(missing_ok=True)
    files = [each.relative_to(new) for each in new.rglob("*") if each.is_file()]
    for file in sorted(files, key=lambda each: (each.name == _SUMMARY, each.name == _REPORT)):
        (path / file).parent.mkdir(exist_ok=True)
        (new / file).replace(path / file)


def _tearsheets(path: Path) -> list[Path]:
    """Those that the run in this folder may have written."""
    backtests = _read_json(path / _SUMMARY).get("backtests", [])
    names = [tearsheet_name(row["forecaster"], row["strategy"]) for row in backtests]
    return [path / "tearsheets" / name for name in (*names, PLOTLY_FILE)]


def _moved(folder: Path, path: Path) -> bool:
    try:
        return not path.exists() and bool(folder.rename(path))
    except OSError:
        if path.exists():  # another run took the name just now
            return False
        raise


def _remove_abandoned(parent: Path) -> None:
    """A run that was killed while writing could not clean up after itself."""
    for folder in parent.glob(f"{_SCRATCH_PREFIX}*"):
        owner = folder.name.removeprefix(_SCRATCH_PREFIX).partition("-")[0]
        if owner.isdigit() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(folder / "run", ignore_errors=True)
            with suppress(OSError):  # 0.1.0 also moved the folder it replaced here
                folder.rmdir()


@dataclass(frozen=True)
class TearsheetJob(Job[str]):
    pair: Pair
    sheet: TearsheetInput

    @property
    def subject(self) -> str:
        return f"the tearsheet of {self.pair.label}"

    @property
    def needs(self) -> Needs:
        return Needs(seconds=0.2)

    def run(self) -> str:
        return render_tearsheet(self.sheet)

    def inputs(self) -> Any:
        return self, version("quantstats")  # it is not imported under its own name


@dataclass(frozen=True)
class UnitRootJob(Job[pd.DataFrame]):
    """A job, so that a repeated study is spared statsmodels' slow import."""

    bars: Bars

    @property
    def subject(self) -> str:
        return "the Dickey-Fuller test"

    @property
    def needs(self) -> Needs:
        return Needs(seconds=0.02 * len(self.bars))

    def run(self) -> pd.DataFrame:
        return dickey_fuller(self.bars)


def publish(
    result: Result, destination: Destination, tearsheets: int, scheduler: Scheduler
) -> Result:
    # Rendered before the folder is opened, so that it is half-written for as short as can be.
    sheets = _render(result, top_backtests(result, tearsheets), scheduler)
    unit_roots = _unit_roots(result, scheduler)
    result = replace(result, failures=scheduler.failure_notes())
    with destination.alone(), destination.scratch() as folder:
        write_run(result, folder)
        replaced = runs_of(destination.path, scheduler.cache) if destination.overwrite else []
        entry = write_entries(result, folder, replaced)
        _write_pages(result, sheets, folder, unit_roots)
        keep_copy(entry, path := destination.publish(folder))
    return replace(result, path=path)


@minding_memory()
def rebuild_report(
    folder: str | PathLike[str], tearsheets: Sequence[str], csv: Path | None
) -> Result:
    """Write a run's report again, with tearsheets for these labels too, or for "all"."""
    result = load_run(folder)
    assert result.path
    with start_scheduler(jobs=None, cache=True, cluster=None, progress=True) as scheduler:
        best = top_backtests(result, result.config.get("tearsheets", 0))
        pairs = dict.fromkeys([*best, *_named_backtests(result, tearsheets)])
        sheets = _render(result, list(pairs), scheduler)
        unit_roots = _unit_roots(result, scheduler)
    try:
        _write_pages(result, sheets, result.path, unit_roots)
        if csv:
            result.to_csv(csv)
    except OSError as error:
        raise RunError(f"Could not write {error.filename}: {error.strerror}.") from None
    for failure in scheduler.failures.values():
        raise RunError(f"{failure.subject} failed: {failure.message}")
    return result


def _named_backtests(run: Run, labels: Sequence[str]) -> list[Pair]:
    pairs = list(run.ledgers)
    names = {pair: {"all", *pair, "/".join(pair)} for pair in pairs}
    known = sorted(set().union(*names.values()))
    for label in labels:
        if label not in known:
            raise InputError(f'--tearsheet: the run has no "{label}". {suggest(label, known)}')
    return [pair for pair in pairs if not names[pair].isdisjoint(labels)]


def _render(run: Run, pairs: Sequence[Pair], scheduler: Scheduler) -> dict[Pair, str]:
    jobs = [TearsheetJob(pair, tearsheet_input(run, *pair)) for pair in pairs]
    pages = zip(pairs, scheduler.run("Tearsheets", jobs), strict=True)
    return {pair: page for pair, page in pages if page}


def _unit_roots(run: Run, scheduler: Scheduler) -> pd.DataFrame | None:
    shown = islice(run.market.bars.items(), MOST_SYMBOLS)
    job = UnitRootJob({symbol: bars[["close"]].iloc[-MAX_BARS:] for symbol, bars in shown})
    return scheduler.run("Stationarity", [job])[0]


def _write_pages(
    run: Run, sheets: dict[Pair, str], folder: Path, unit_roots: pd.DataFrame | None
) -> None:
    (folder / "tearsheets").mkdir(exist_ok=True)
    for pair, page in sheets.items():
        with replacing(folder / "tearsheets" / tearsheet_name(*pair)) as scratch:
            scratch.write_text(page, encoding="utf-8")
    write_report(run, folder, unit_roots)
