"""Several runs side by side: scored on the bars they share, with all their trials counted."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from os import PathLike

import numpy as np
import pandas as pd

from foretest.core.errors import DataError, InputError, Note
from foretest.core.labels import (
    BUY_AND_HOLD,
    HOLDING,
    NAIVE,
    NO_FORECASTER,
    Pair,
    Variant,
    VerdictKey,
)
from foretest.core.ledgers import ledgers_of
from foretest.core.market.calendar import format_time
from foretest.core.market.facts import Fact
from foretest.core.market.panel import PRICE_COLUMNS, Market
from foretest.core.run import Record, Run, Withheld
from foretest.evaluation.backtests.curves import benchmark_notes
from foretest.evaluation.doubts.base import cause_in
from foretest.evaluation.publication import judge
from foretest.reports.formats import given_config
from foretest.reports.result import Result
from foretest.study.jobs.memory import minding_memory
from foretest.study.jobs.scheduler import start_scheduler
from foretest.study.store.publishing import Destination, publish
from foretest.study.store.run_folder import load_run, stamp
from foretest.study.trials.count import with_earlier_trials

_LABELLED = ("forecasts", "losses", "picks", "seeds", "importance")
_SHOULD_AGREE = ("broker", "interval")
_NOT_FOUND = (
    "the bars that are compared",
    "its own run did not find it. To test it on these bars alone, run it on them.",
)


@minding_memory()
def compare(
    runs: Sequence[str | PathLike[str] | Run],
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    save: bool = True,
) -> Result:
    """Join runs, or their folders, into one result whose labels read `run/label`."""
    named = _named([each if isinstance(each, Run) else load_run(each) for each in runs])
    destination = Destination.choose(out, "compare", overwrite) if save else None
    for first, second in combinations(named, 2):
        _require_same_data(named, first, second)
    result = _merge(named)
    if destination is None:
        return result
    with start_scheduler(jobs=1, cache=False, cluster=None, progress=False) as scheduler:
        result = with_earlier_trials(result, destination.path.parent, scheduler.cache)
        return publish(result, destination, 0, scheduler)


def _named(runs: list[Run]) -> dict[str, Run]:
    if len(runs) < 2:
        raise InputError("compare needs at least two runs.")
    if tracked := [run.path or run.manifest["name"] for run in runs if run.forward]:
        raise InputError(
            f"{tracked[0]} is a forward test, and compare's verdicts would not allow for its daily "
            "looks. Leave it out: its own report sets it beside its backtest."
        )
    places = [run.path.resolve() if run.path else run for run in runs]
    if twice := [run for run, place in zip(runs, places, strict=True) if places.count(place) > 1]:
        name = twice[0].path or twice[0].manifest["name"]
        raise InputError(f"{name} is named twice. Name each run once.")
    names = [run.path.name if run.path else run.manifest["name"] for run in runs]
    if len(set(names)) < len(names):
        names = [f"{name}-{number}" for number, name in enumerate(names, 1)]
    return dict(zip(names, runs, strict=True))


def _require_same_data(runs: Mapping[str, Run], first: str, second: str) -> None:
    ours, theirs = runs[first].market.bars, runs[second].market.bars
    refusal = f"{first} and {second} are runs on different data"
    if only_one := ours.keys() ^ theirs.keys():
        raise DataError(f"{refusal}: only one has {min(only_one)}. Run both on the same symbols.")
    for symbol in ours:
        if (time := _first_mismatch(ours[symbol], theirs[symbol])) is not None:
            raise DataError(
                f"{refusal}: {symbol} differs at {format_time(time, ours[symbol].index)}. "
                "Run both on one bars.parquet."
            )
    differs = (_membership(runs[first]) - _membership(runs[second])).abs().stack() > 0
    if differs.any():
        time, symbol = differs.idxmax()
        raise DataError(
            f"{refusal}: only one has {symbol} in its universe at "
            f"{format_time(time, ours[symbol].index)}. Run both with the same data.universe."
        )


def _membership(run: Run) -> pd.DataFrame:
    """Time by symbol, and NaN where there is no bar."""
    panel = run.market.panel
    return pd.DataFrame(panel.table(Fact.MEMBER), panel.calendar, panel.symbols)


def _first_mismatch(first: pd.DataFrame, second: pd.DataFrame) -> pd.Timestamp | None:
    """Where both have bars. One may start earlier or end later."""
    overlap = slice(max(first.index[0], second.index[0]), min(first.index[-1], second.index[-1]))
    first, second = first.loc[overlap, PRICE_COLUMNS].align(second.loc[overlap, PRICE_COLUMNS])
    return min(first.index[~np.isclose(first, second, rtol=1e-9, atol=0).all(axis=1)], default=None)


def _merge(runs: Mapping[str, Run]) -> Result:
    start, end = _common_span(runs)
    # Its buy-and-hold has drifted least from equal weights, so it is the one to keep.
    latest = max(runs.values(), key=lambda run: run.ledgers[HOLDING]["equity"]["time"][0])
    joined = _joined(runs, latest)
    record = replace(_within(joined, start, end), withheld=_without_a_finding(runs))
    first, last = (format_time(each, latest.market.calendar) for each in (start, end))
    span = (
        f"Scored on the bars that all runs tested, {first} to {last}. "
        f"Buy-and-hold is that of {next(name for name in runs if runs[name] is latest)}. "
        "Returns count every position; the trade statistics only trades within those bars."
    )
    return replace(
        joined,
        **record.parts(),
        scores=judge(record, latest.config.get("seed", 0)),
        folds=latest.folds[latest.folds["test_start"] <= end],
        notes=(Note("compare", span), *_caveats(runs), *benchmark_notes(record), *joined.notes),
    )


def _without_a_finding(runs: Mapping[str, Run]) -> tuple[Withheld, ...]:
    """Only a run can check a good verdict, by fitting and trading again. So here one can be lost
    but not won. That also stops a short run from serving to pick another's luckiest years."""
    causes = defaultdict[tuple[str, str], set[VerdictKey]](set)
    for name, run in runs.items():
        for key, reason in run.scores.reasons(of_findings=False).items():
            renamed = key._replace(**_renamed(key.pair, name)._asdict())
            causes[cause_in(reason) or _NOT_FOUND].add(renamed)
    return tuple(Withheld(*cause, keys) for cause, keys in causes.items())


def _common_span(runs: Mapping[str, Run]) -> tuple[pd.Timestamp, pd.Timestamp]:
    """Within it all runs trade the same symbols, so that one buy-and-hold serves for all."""
    origins = {name: run.forecasts.groupby("symbol")["time"] for name, run in runs.items()}
    firsts = pd.DataFrame({name: times.min() for name, times in origins.items()})
    lasts = pd.DataFrame({name: times.max() for name, times in origins.items()})
    for (symbol, name), missing in firsts.isna().stack().items():
        if missing:
            raise DataError(f"{name} never traded {symbol}. Run all on the same walk_forward.")
    start = max([firsts.min().max(), *firsts[firsts.nunique(axis=1) > 1].max(axis=1)])
    end = min([lasts.max().min(), *lasts[lasts.nunique(axis=1) > 1].min(axis=1)])
    if start >= end:
        raise DataError("The runs were tested on no common bars. Give them overlapping test spans.")
    return start, end


def _joined(runs: Mapping[str, Run], latest: Run) -> Result:
    """The latest run, holding every run's tables."""
    farthest = max(runs.values(), key=lambda run: run.scores.forecasts["step"].max())
    parts = [_relabelled(run, name, run is farthest, run is latest) for name, run in runs.items()]
    forecasters = [each for part in parts for each in part.forecasters]
    given = {name: given_config(run) for name, run in runs.items()}
    return replace(
        Result(**latest.parts()),
        forecasters=tuple(sorted(forecasters, key=lambda each: each.label != NAIVE)),
        strategies=tuple(each for part in parts for each in part.strategies),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        failures=(),
        ledgers={pair: ledger for part in parts for pair, ledger in part.ledgers.items()},
        config={
            "runs": {name: run.config for name, run in runs.items()},
            **{key: latest.config[key] for key in _SHOULD_AGREE},
        },
        manifest=stamp(" vs ".join(runs)) | {"given": {"runs": given}, "hashes": {}},
        path=None,
        **{
            name: pd.concat([getattr(part, name) for part in parts], ignore_index=True)
            for name in _LABELLED
        },
    )


def _relabelled(run: Run, name: str, keeps_naive: bool, keeps_hold: bool) -> Run:
    """Prefix what is the run's own. All runs share one naive and one buy-and-hold."""

    def table(rows: pd.DataFrame) -> pd.DataFrame:
        if "strategy" not in rows:
            rows = rows if keeps_naive else rows[rows["forecaster"] != NAIVE]
        else:
            rows = rows if keeps_hold else rows[rows["strategy"] != BUY_AND_HOLD]
            rows = rows.assign(strategy=_prefixed(rows["strategy"], name, ("", BUY_AND_HOLD)))
        return rows.assign(forecaster=_prefixed(rows["forecaster"], name, (NAIVE, NO_FORECASTER)))

    of_its_own_span = benchmark_notes(run)
    return replace(
        run,
        notes=tuple(note for note in run.notes if note not in of_its_own_span),
        forecasters=tuple(_variants(run.forecasters, name, NAIVE, keeps_naive)),
        strategies=tuple(_variants(run.strategies, name, BUY_AND_HOLD, keeps_hold)),
        ledgers={
            _renamed(pair, name): ledger
            for pair, ledger in run.ledgers.items()
            if keeps_hold or pair != HOLDING
        },
        **{key: table(getattr(run, key)) for key in _LABELLED},
    )


def _renamed(pair: Pair, name: str) -> Pair:
    shared = (NAIVE, NO_FORECASTER), ("", BUY_AND_HOLD)
    return Pair(*(a if a in b else f"{name}/{a}" for a, b in zip(pair, shared, strict=True)))


def _variants(own: tuple[Variant, ...], name: str, shared: str, keep: bool) -> Iterator[Variant]:
    for each in own:
        if each.label != shared:
            yield replace(each, label=f"{name}/{each.label}", family=f"{name}/{each.family}")
        elif keep:
            yield each


def _prefixed(labels: pd.Series, name: str, shared: tuple[str, ...]) -> pd.Series:
    return labels.where(labels.isin(shared), f"{name}/" + labels.astype("str"))


def _within(run: Run, start: pd.Timestamp, end: pd.Timestamp) -> Record:
    def between(table: pd.DataFrame, column: str = "time") -> pd.DataFrame:
        return table[table[column].between(start, end)].reset_index(drop=True)

    return Record(
        _until(run.market, end),
        run.forecasters,
        run.strategies,
        _common_forecasts(run.forecasts, end),
        ledgers_of(
            # One rate for all, or the same trades would rank higher in the run that assumed less.
            equity=between(run.equity).assign(cash_rate=run.equity["cash_rate"].max()),
            fills=between(run.fills),
            trades=between(run.trades[_known_by(run, end)], "entry_time"),
            orders=between(run.orders),
        ),
    )


def _known_by(run: Run, end: pd.Timestamp) -> pd.Series:
    """Which trades had their result by then. An open one is marked to its own run's last bar."""
    last_bars = run.equity.groupby(["forecaster", "strategy"])["time"].max().rename("last")
    trades = run.trades.join(last_bars, on=["forecaster", "strategy"])
    return trades["exit_time"].fillna(trades["last"]) <= end


def _until(market: Market, end: pd.Timestamp) -> Market:
    panel = market.panel.until(end)
    listed = {symbol: slice(None) for symbol in panel.symbols if panel.size(symbol)}
    return replace(market, panel=panel.part(listed))


def _common_forecasts(table: pd.DataFrame, end: pd.Timestamp) -> pd.DataFrame:
    """The origins that every forecaster has, with no target beyond the common bars."""
    firsts = table.groupby(["symbol", "forecaster"])["time"].min().unstack().dropna().max(axis=1)
    table = table[table["time"].between(firsts.reindex(table["symbol"]).to_numpy(), end)]
    bars_left = table.groupby(["forecaster", "symbol", "step"]).cumcount(ascending=False)
    table = table.assign(actual=table["actual"].where(table["step"] <= bars_left))
    return table.sort_values(
        "forecaster", key=lambda labels: labels != NAIVE, kind="stable", ignore_index=True
    )


def _stated(setting: object) -> object:
    """Less what an older run leaves out, as it was saved before there were such settings."""
    if not isinstance(setting, dict):
        return setting
    stated = {key: _stated(value) for key, value in setting.items()}
    return {key: value for key, value in stated.items() if value is not None} or None


def _caveats(runs: Mapping[str, Run]) -> Iterator[Note]:
    for name, run in runs.items():
        for failure in run.failures:
            yield Note(f"{name}/{failure.subject}", "It failed in its own run, and is left out.")
    first, *others = (run.config for run in runs.values())
    for key in (*_SHOULD_AGREE, "instruments"):
        if any(_stated(other.get(key)) != _stated(first.get(key)) for other in others):
            yield Note("compare", f"The runs differ in `{key}`, and each keeps its own.")
    rates = {run.ledgers[HOLDING]["equity"]["cash_rate"].max() for run in runs.values()}
    if len(rates) > 1:
        text = f"Every backtest is measured against the highest cash_rate, {max(rates):.2%}."
        yield Note("compare", text)
