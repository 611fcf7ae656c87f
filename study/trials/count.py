"""What the runs of one folder come to: how many trials, and which findings survive them."""

from collections.abc import Hashable, Iterator, Sequence, Set
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from foretest.core.errors import InputError
from foretest.core.labels import Verdict
from foretest.core.notation import counted
from foretest.core.scores import Scores, sides_of
from foretest.evaluation.significance import SIZE, after_trials, format_evidence, share_of_chance
from foretest.reports.result import Result
from foretest.study.jobs.cache import Cache
from foretest.study.trials.bars import BarsSketch
from foretest.study.trials.entries import Entry, Found, Maker, State, entry_of, runs_in
from foretest.study.trials.results import Register, Trials

COUNTED_APART = (Verdict.EDGE, Verdict.BETTER)
"""The trials of backtests and of forecasters, as they are within a run."""
MOST_SYMBOLS = 3
MAYBE_LUCK = (
    "What does not survive may be the luck of trying one run after another. It is not disproved, "
    "but needs other bars or a forward test."
)


class Recount(NamedTuple):
    """A finding, once the trials of other runs on its bars are counted."""

    verdict: Verdict
    label: str
    runs: int
    """The others."""
    trials: int
    """The distinct ones, its own run's included."""
    own: int
    p_value: float
    """Within its own run."""

    @property
    def corrected(self) -> float:
        return after_trials(self.p_value, max(self.own, 1), self.trials - self.own)

    @property
    def surviving_p(self) -> float:
        return SIZE * share_of_chance(max(self.own, 1), self.trials - self.own)

    @property
    def survives(self) -> bool:
        return self.corrected <= SIZE

    @property
    def outcome(self) -> str:
        return "survives" if self.survives else "does not survive"


class Tally:
    """It does no work until a finding is asked about."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        """Oldest first."""
        self._entries = entries
        self._numbers = cache(self._number_trials)
        self._sharing = cache(self._on_the_bars_of)

    def recounts(self, place: int) -> Iterator[Recount]:
        """For each finding of that entry to which the others add trials."""
        entry = self._entries[place]
        for verdict in COUNTED_APART if entry.maker is not Maker.TRACK else ():
            if finding := _trials(entry, verdict).finding:
                numbers, runs = self._numbers(verdict), self._sharing(entry.bars)
                own, trials = len(numbers[place]), len(set().union(*(numbers[at] for at in runs)))
                if trials > own:
                    others = len(set(runs) - {place})
                    yield Recount(verdict, finding.label, others, trials, own, finding.p_value)

    def _number_trials(self, verdict: Verdict) -> list[Set[Hashable]]:
        register = Register()
        return [
            set(_trials(each, verdict).recorded)
            if each.maker is Maker.TRACK
            else register.numbers(_trials(each, verdict), each.study, each.prices)
            for each in self._entries
        ]

    def _on_the_bars_of(self, bars: BarsSketch) -> list[int]:
        sharing = filter(bars.shares_bars_with, self._by_bars)
        return [place for sketch in sharing for place in self._by_bars[sketch]]

    @cached_property
    def _by_bars(self) -> dict[BarsSketch, list[int]]:
        places: dict[BarsSketch, list[int]] = {}
        for place, entry in enumerate(self._entries):
            if entry.maker is not Maker.COMPARE:
                places.setdefault(entry.bars, []).append(place)
        return places


def _trials(entry: Entry, verdict: Verdict) -> Trials:
    return entry.backtests if verdict is Verdict.EDGE else entry.forecasters


def with_earlier_trials(result: Result, folder: Path, cache: Cache) -> Result:
    """With a headline that sets each finding against the runs that are in this folder already."""
    scores = result.scores
    if not scores.reasons(of_findings=True):
        return result
    if not (earlier := [each.entry for each in runs_in(folder, cache) if each.entry]):
        return result
    earlier.sort(key=lambda entry: entry.created)
    recounts = list(Tally([*earlier, entry_of(result)]).recounts(len(earlier)))
    return replace(result, scores=_recounted(scores, recounts)) if recounts else result


def _recounted(scores: Scores, recounts: list[Recount]) -> Scores:
    """What does not survive is said first, so that nobody stops reading at the good news."""
    said, survives = " ".join(_sentences(recounts)), all(each.survives for each in recounts)
    headline = f"{scores.headline} {said}"
    if not survives:
        headline = f"{said} {MAYBE_LUCK} Counting this run alone: {scores.headline}"
    for each in recounts:
        for name in ["backtests"] if each.verdict is Verdict.EDGE else ["forecasters", "forecasts"]:
            changed: dict[str, Any] = {name: _with_reasons(getattr(scores, name), each)}
            scores = replace(scores, **changed)
    limits = {each.verdict.value: each.surviving_p for each in recounts}
    scores = replace(scores, headline=headline, survives_other_runs=survives, surviving_p=limits)
    return scores.with_unproven()


def _with_reasons(table: pd.DataFrame, recount: Recount) -> pd.DataFrame:
    """A weaker finding may fail where the strongest survives."""

    def reason(p_value: float, verdict: str, own: str) -> str:
        if verdict != recount.verdict:
            return own
        outcome = recount._replace(p_value=p_value).outcome
        return f"{own} With the earlier runs, it {outcome} {recount.trials:,} trials."

    for side in sides_of(table):
        found = (table[side + name] for name in ("p_value", "verdict", "reason"))
        table = table.assign(**{f"{side}reason": list(map(reason, *found))})
    return table


def _sentences(recounts: list[Recount]) -> Iterator[str]:
    for each in recounts:
        opening = f"With {counted(each.runs, 'earlier run')} on these bars, that makes"
        tried, found = (
            ("", "edge") if each.verdict is Verdict.EDGE else (" of forecasters", "skill")
        )
        yield (
            f"{opening if each is recounts[0] else 'It also makes'} {each.trials:,} distinct "
            f"trials{tried}, and the {found} of {each.label} {each.outcome} them "
            f"({format_evidence(each.corrected, 1, 'trials')})."
        )


def list_runs(folder: Path) -> pd.DataFrame:
    """A row a run, oldest first. Here a finding faces the later runs too."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that holds your run folders.")
    found = runs_in(folder, Cache())
    known = sorted(((each.entry, each) for each in found if each.entry), key=lambda x: x[0].created)
    tally = Tally([entry for entry, _ in known])
    rows = [
        _row(entry, each, list(tally.recounts(place))) for place, (entry, each) in enumerate(known)
    ]
    rows += [{"run": each.folder.name, "remark": each.state} for each in found if not each.entry]
    figures = {"trials": "Int64", "total_return": float, "sharpe": float}
    columns = ["run", "created", "data", "from", "to", "trials", "best", "total_return", "sharpe"]
    return pd.DataFrame(rows, columns=[*columns, "verdict", "remark"]).astype(figures)


def _row(entry: Entry, found: Found, recounts: list[Recount]) -> dict[str, object]:
    symbols = entry.bars.symbols
    remarks = [f"{each.verdict} {each.outcome} {each.trials:,} trials" for each in recounts]
    best = entry.best.model_dump(exclude={"label"})
    if any(each.verdict == best["verdict"] and not each.survives for each in recounts):
        best["verdict"] = Verdict.UNPROVEN.value
    remarks += [] if entry.maker is Maker.RUN else [entry.maker]
    remarks += [] if found.state is State.SAVED else [found.state]
    return {
        "run": found.folder.name,
        "created": f"{entry.created.astimezone():%Y-%m-%d %H:%M}",
        "data": ", ".join(symbols) if len(symbols) <= MOST_SYMBOLS else f"{len(symbols):,} symbols",
        "from": f"{entry.bars.start:%Y-%m-%d}",
        "to": f"{entry.bars.end:%Y-%m-%d}",
        "trials": len(entry.backtests.totals),
        "best": entry.best.label,
        **best,
        "remark": "; ".join(remarks) or None,
    }
