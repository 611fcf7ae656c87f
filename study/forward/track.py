"""A forward test: from a journal to a run folder."""

import json
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from os import PathLike

import pandas as pd

from foretest.core.errors import ForetestError, InputError, Note, merged_notes
from foretest.core.forward import Forward, StretchColumns, Timing
from foretest.core.labels import NAIVE
from foretest.core.market.panel import Market
from foretest.core.notation import counted
from foretest.core.run import (
    FoldColumns,
    ImportanceColumns,
    LossColumns,
    PickColumns,
    Record,
    SeedColumns,
)
from foretest.evaluation.backtests.curves import benchmark_notes
from foretest.evaluation.forward import verdicts
from foretest.evaluation.score import score
from foretest.marketdata.load import load_market
from foretest.reports.result import Result
from foretest.study.config.model import Config
from foretest.study.config.resolve import resolve_study
from foretest.study.config.source import read_source
from foretest.study.forward.disagreements import disagreements
from foretest.study.forward.hashes import code_hashes
from foretest.study.forward.journal import Journal, Sealed
from foretest.study.forward.stretch import Stretch
from foretest.study.jobs.scheduler import Scheduler, start_scheduler
from foretest.study.pipeline import load_data, run_stages
from foretest.study.store.publishing import Destination, publish
from foretest.study.store.run_folder import stamp

SUBJECT = "journal"


def track(
    journal: str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    save: bool = True,
    stretch: int | None = None,
    jobs: int | None = None,
    cache: bool = True,
    progress: bool = False,
) -> Result:
    """Score and trade what `signal` wrote in that folder, and save it as a run.

    The run's tables are those of one stretch, by default the latest. Its `forward` has them all.
    """
    book = Journal.open(journal)
    if not (sealed := book.read()):
        raise InputError(f"{journal} has no entry yet. Run: foretest signal CONFIG --journal DIR")
    name = f"{sealed[-1].entry.setup.name}-forward"
    destination = Destination.choose(out, name, overwrite) if save else None
    notes: list[Note] = []
    stretches = _stretches(sealed, notes)
    if not 1 <= (stretch := stretch or len(stretches)) <= len(stretches):
        raise InputError(f"{journal} has no stretch {stretch}. Its last is {len(stretches)}.")
    shown = stretches[stretch - 1]
    with start_scheduler(jobs, cache, None, progress) as scheduler:
        fresh = _fresh_backtest(shown, scheduler, notes)
    places = accumulate(int(each.can_earn_a_verdict) for each in stretches)
    forward = Forward(
        stretch,
        _stretch_table(stretches),
        pd.concat([each.entry_table for each in stretches], ignore_index=True),
        pd.concat([each.recorded for each in stretches], ignore_index=True),
        pd.concat(map(Stretch.results, stretches, places), ignore_index=True),
        shown.band(),
        disagreements(shown, fresh),
    )
    manifest = stamp(name) | {"journal": str(book.folder), "hashes": {"journal": sealed[-1].seal}}
    result = _result(shown, forward, [*notes, *_notes(shown)], manifest)
    if destination is None:
        return result
    with start_scheduler(jobs=1, cache=cache, cluster=None, progress=False) as scheduler:
        return publish(result, destination, 0, scheduler)


def _stretches(sealed: Sequence[Sealed], notes: list[Note]) -> list[Stretch]:
    written = pd.Series({each.entry.number: each.entry.written for each in sealed}).cummax()
    markets: dict[str, Market | None] = {}
    stretches = []
    for _, group in groupby(sealed, key=lambda each: each.entry.stretch):
        own = list(group)
        config = own[-1].entry.setup.config
        source = json.dumps({key: config[key] for key in ("data", "benchmark", "instruments")})
        if source not in markets:
            markets[source] = _todays_data(source, notes)
        stretches.append(Stretch(own, written.astype("datetime64[us]"), markets[source]))
    return stretches


def _todays_data(blocks: str, notes: list[Note]) -> Market | None:
    try:
        source = read_source(json.loads(blocks))
        config = source.validate(Config, source.data)
        return load_market(config.data, config.benchmark, config.instruments)
    except ForetestError as error:
        text = f"Only the journal's own bars are used, as its data cannot be read now: {error}"
        notes.append(Note(SUBJECT, text))
        return None


def _fresh_backtest(stretch: Stretch, scheduler: Scheduler, notes: list[Note]) -> Record | None:
    """Nothing is scored from it, so the test goes on without it."""
    if stretch.today is None:
        return None
    try:
        study = resolve_study(stretch.setup.config)
        if code_hashes(study) != stretch.setup.code_hashes:
            notes.append(Note(SUBJECT, "The fresh backtest runs code that has changed since."))
        stages = run_stages(*load_data(study), scheduler)
    except ForetestError as error:
        notes.append(Note(SUBJECT, f"There is no fresh backtest to compare it with: {error}"))
        return None
    for failure in scheduler.failure_notes():
        notes.append(Note(failure.subject, f"It fails in a fresh backtest: {failure.text}"))
    return stages.record if stages.backtests else None


def _stretch_table(stretches: Sequence[Stretch]) -> pd.DataFrame:
    rows = []
    for stretch, before in zip(stretches, [None, *stretches], strict=False):
        entries, calendar = stretch.entry_table, stretch.market.calendar
        first, last = entries["time"].min(), entries["time"].max()
        late = (entries["timing"] != Timing.ON_TIME).sum()
        missed = len(calendar[(calendar >= first) & (calendar <= last)].difference(entries["time"]))
        changed = ", ".join(stretch.setup.changes_since(before.setup)) if before else ""
        counts = len(entries), late, missed, len(stretch.trials)
        rows.append((stretch.number, first, last, *counts, changed))
    return StretchColumns.of_rows(rows)


def _result(
    stretch: Stretch, forward: Forward, notes: Sequence[Note], manifest: dict[str, object]
) -> Result:
    record, config = stretch.record, stretch.setup.config
    scores = verdicts.with_verdicts(
        score(record, config["seed"]),
        forward.results[forward.results["stretch"] == stretch.number],
        int(forward.stretches["trials"].sum()),
        verdicts.headline(forward, stretch.deadlines.unknown_hours),
    )
    return Result(
        **record.parts(),
        scores=scores,
        folds=FoldColumns.of_rows([]),
        losses=LossColumns.of_rows([]),
        picks=PickColumns.of_rows([]),
        importance=ImportanceColumns.of_rows([]),
        seeds=SeedColumns.of_rows([]),
        notes=(*dict.fromkeys(notes), *benchmark_notes(record)),
        failures=(),
        config=config | {"tearsheets": 0},
        manifest=manifest,
        path=None,
        forward=forward,
    )


def _notes(stretch: Stretch) -> Iterator[Note]:
    entries, forecasts = stretch.entry_table, stretch.recorded
    if early := (entries["timing"] == Timing.EARLY).sum():
        yield Note(
            SUBJECT,
            f"Entries that were written before their bar had opened count as late: {early:,}. "
            "Check the clock, and the bars' stamps.",
        )
    is_alone = forecasts["entry"].isin(entries["entry"][entries["timing"] == Timing.ON_TIME])
    is_alone &= (forecasts["timing"] != Timing.ON_TIME) & (forecasts["forecaster"] != NAIVE)
    text = (
        "Some of its forecasts earn no verdict, as they were due before the entry was: its market "
        "opens sooner than the others, or its bars have no real opens."
    )
    yield from merged_notes(Note(s, text) for s in forecasts["symbol"][is_alone].unique())
    if stretch.today and (left := (stretch.today.calendar > stretch.market.calendar[-1]).sum()):
        yield Note(SUBJECT, f"The data goes on for {counted(left, 'bar')} after this test ends.")
    if len(versions := dict.fromkeys(each.setup.foretest for each in stretch.entries)) > 1:
        yield Note(SUBJECT, f"It was written by foretest {' and then '.join(versions)}.")
    said = (Note(p.label, text) for p, each in stretch.backtests.items() for text in each.notes)
    yield from merged_notes(said, most_subjects=1)
