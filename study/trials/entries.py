"""trials.json: what a run tried, in a file small enough to read for hundreds of runs.

It also keeps the entries of the runs that `--overwrite` replaced in that folder. A copy of each
entry lies beside the runs, so that one which is deleted still counts.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import AwareDatetime, BaseModel

from foretest.core.errors import InputError
from foretest.core.labels import FINDINGS, HOLDING, NAIVE, Pair, Verdict
from foretest.core.market.facts import Fact
from foretest.core.market.panel import BAR_COLUMNS
from foretest.core.run import Run
from foretest.core.scores import sides_of
from foretest.core.storage import replacing
from foretest.evaluation.backtests.curves import equity_curves
from foretest.reports.leaderboard import contenders, ranked_forecasters
from foretest.study.jobs.cache import Cache
from foretest.study.store.run_folder import load_run
from foretest.study.trials.bars import BarsSketch
from foretest.study.trials.results import Finding, Trials, equity_totals, forecast_totals, marks_of

TRIALS_FILE, COPIES = "trials.json", ".foretest-trials"


class Best(BaseModel):
    """The best backtest, or else the best forecaster."""

    label: str | None = None
    total_return: float | None = None
    sharpe: float | None = None
    verdict: str | None = None


class Maker(StrEnum):
    RUN = "run"
    COMPARE = "comparison"
    """Its trials are other runs'."""
    TRACK = "forward test"
    """Its trials are its journal's stretches, which its own verdicts allow for."""


class Entry(BaseModel):
    created: AwareDatetime
    maker: Maker
    study: str
    """A hash of all but its prices: its settings, code, symbols, start and other data."""
    prices: str
    """A hash of its bars."""
    bars: BarsSketch
    forecasters: Trials
    backtests: Trials
    best: Best


class _File(BaseModel):
    entries: list[Entry]
    """Oldest first."""


class State(StrEnum):
    SAVED = "saved"
    REPLACED = "replaced"
    DELETED = "deleted"
    INCOMPLETE = "incomplete"
    UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Found:
    folder: Path
    state: State
    entry: Entry | None


def entry_of(run: Run) -> Entry:
    times = pd.DatetimeIndex(run.ledgers[HOLDING]["equity"]["time"])
    marks = marks_of(len(times) - 1)
    scores = run.scores
    forecasts = forecast_totals(run.forecasts, times[marks])
    verdicts = pd.concat([_verdicts(scores.forecasters), _verdicts(scores.forecasts)])
    tested = set(verdicts.dropna(subset="p_value")["forecaster"])
    equities = {
        curve.pair.label: equity_totals(curve.equity, marks)
        for curve in equity_curves(run)
        if curve.is_trial
    }
    return Entry(
        created=run.manifest["created"],
        maker=Maker.TRACK if run.forward else Maker.COMPARE if "runs" in run.config else Maker.RUN,
        study=_study_hash(run, times[0]),
        prices=run.manifest.get("hashes", {}).get("bars", ""),
        bars=BarsSketch.of(run.market.panel, times),
        forecasters=Trials(
            marks=marks,
            totals={label: each for label, each in forecasts.items() if label in tested},
            finding=_strongest(scores.forecasters) or _strongest(scores.forecasts),
            recorded=_recorded(run, backtests=False),
        ),
        backtests=Trials(
            marks=marks,
            totals=equities,
            finding=_strongest(scores.backtests),
            recorded=_recorded(run, backtests=True),
        ),
        best=_best(run),
    )


def _study_hash(run: Run, start: pd.Timestamp) -> str:
    def without(table: Mapping[str, Any], *keys: str) -> dict[str, Any]:
        return {key: each for key, each in table.items() if key not in keys}

    panel = run.market.panel
    parts = [
        without(run.config, "data", "tearsheets"),
        without(run.manifest.get("data", {}), "files", "end", "splits", "dividends"),
        without(run.manifest.get("hashes", {}), "bars", "foretest"),
        panel.symbols,
        start,
        # An edited input or universe is another trial, however alike its results.
        [np.nansum(panel.column(name)) for name in panel.columns[len(BAR_COLUMNS) :]],
        Fact.MEMBER in panel.facts and np.sum(panel.column(Fact.MEMBER) == 0),
    ]
    return _digest(json.dumps(parts, default=str).encode())


def _recorded(run: Run, backtests: bool) -> list[str]:
    if not run.forward:
        return []
    results = run.forward.results
    is_yardstick = results["forecaster"].eq(NAIVE) | results["strategy"].eq(HOLDING.strategy)
    rows = results.loc[~is_yardstick | results["p_value"].notna(), ["stretch", *Pair._fields]]
    own = rows[(rows["strategy"].fillna("") != "") == backtests]
    first_seal = run.forward.entries["seal"].iloc[0]
    return ["/".join(map(str, (first_seal, *row))) for row in own.itertuples(index=False)]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _verdicts(scores: pd.DataFrame) -> pd.DataFrame:
    """With a row of its own for each volatility that is given beside another kind."""
    return pd.concat(
        scores.assign(p_value=scores[f"{side}p_value"], verdict=scores[f"{side}verdict"])
        for side in sides_of(scores)
    )


def _strongest(scores: pd.DataFrame) -> Finding | None:
    verdicts = _verdicts(scores)
    if (found := verdicts[verdicts["verdict"].isin(FINDINGS).to_numpy()]).empty:
        return None
    row = found.fillna({"p_value": 1.0}).sort_values("p_value", kind="stable").iloc[0]
    label = Pair(*row[list(Pair._fields)]).label if "strategy" in row else row["forecaster"]
    return Finding(label=label, p_value=row["p_value"])


def _best(run: Run) -> Best:
    """A forecaster that is `better` goes before a backtest that has no edge."""
    scores, backtests = run.scores, contenders(run)
    if (better := _strongest(scores.forecasters)) and not _strongest(scores.backtests):
        return Best(label=better.label, verdict=Verdict.BETTER)
    if backtests:
        row = scores.backtests.set_index(list(Pair._fields)).loc[backtests[0]]
        return Best(label=backtests[0].label, **row[["total_return", "sharpe", "verdict"]])
    if (label := ranked_forecasters(run)[0]) == NAIVE:
        return Best()
    return Best(label=label, verdict=scores.forecasters.set_index("forecaster")["verdict"][label])


def write_entries(run: Run, folder: Path, replaced: list[Found]) -> Entry:
    """A repeat to the letter takes the place of its first time, so the file does not grow."""
    own = entry_of(run)
    earlier = [each.entry for each in replaced if each.entry]
    kept = [each for each in earlier if _results(each) != _results(own)]
    (folder / TRIALS_FILE).write_text(_File(entries=[*kept, own]).model_dump_json(), "utf-8")
    return own


def keep_copy(entry: Entry, folder: Path) -> None:
    """`folder` is its run's. That run is saved by now, and must not fail for want of a copy."""
    if entry.maker is not Maker.COMPARE:
        copy = folder.parent / COPIES / folder.name / f"{_results(entry)}.json"
        with suppress(OSError), replacing(copy) as scratch:
            scratch.write_text(entry.model_dump_json(), "utf-8")


def _results(entry: Entry) -> str:
    return _digest(entry.model_dump_json(include={"bars", "forecasters", "backtests"}).encode())


def runs_in(parent: Path, cache: Cache) -> list[Found]:
    """Those in its subfolders, and those that once were."""
    found = list(_present(parent, cache))
    known = {_results(each.entry) for each in found if each.entry}
    for copy in sorted((parent / COPIES).glob("*/*.json")):
        if copy.stem not in known:
            known.add(copy.stem)
            with suppress(ValueError):
                entry = Entry.model_validate_json(_read(copy))
                found.append(Found(parent / copy.parent.name, State.DELETED, entry))
    return found


def _present(parent: Path, cache: Cache) -> Iterator[Found]:
    """One that is still being written is hidden."""
    seen = set()
    for folder in sorted(parent.glob("[!.]*/"), key=lambda each: (each.is_symlink(), each.name)):
        if (real := folder.resolve()) not in seen:
            seen.add(real)
            yield from runs_of(folder, cache)


def runs_of(folder: Path, cache: Cache) -> list[Found]:
    """The run in that folder, after those that it replaced. None if it is no run folder."""
    entries, manifest = [], {}
    with suppress(ValueError):
        entries = _File.model_validate_json(_read(folder / TRIALS_FILE)).entries
    with suppress(ValueError, TypeError, RecursionError):
        manifest = dict(json.loads(_read(folder / "manifest.json")))
    replaced = [Found(folder, State.REPLACED, entry) for entry in entries]
    is_run_folder = {"format_version", "foretest"} <= manifest.keys()
    if not (entries or is_run_folder):
        return []
    if not (is_run_folder and (folder / "summary.json").is_file()):
        return [*replaced[:-1], Found(folder, State.INCOMPLETE, entries[-1] if entries else None)]
    if entries and entries[-1].created.isoformat() == manifest.get("created"):
        return [*replaced[:-1], Found(folder, State.SAVED, entries[-1])]
    entry = _worked_out(folder, cache)
    return [*replaced, Found(folder, State.SAVED if entry else State.UNREADABLE, entry)]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError:
        return b""


def _worked_out(folder: Path, cache: Cache) -> Entry | None:
    """An earlier release wrote no such file. Opening its run is slow, so that is done once."""
    contents = (_read(folder / name) for name in ("manifest.json", "summary.json"))
    key = cache.key(TRIALS_FILE, *map(_digest, contents))
    if not (written := cache.get(key)):
        try:
            written = entry_of(load_run(folder)).model_dump_json()
        except (InputError, LookupError, ValueError):
            return None
        cache.put(key, written)
    return Entry.model_validate_json(written)
