"""Several runs side by side: scored on the bars they share, with all their trials counted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from os import PathLike

import numpy as np
import pandas as pd

from foretest.core.calendar import format_time
from foretest.core.errors import DataError, InputError
from foretest.core.market import Market, Note
from foretest.core.run import BUY_AND_HOLD, NAIVE, NO_FORECASTER, Record, Run, Variant
from foretest.evaluation.score import score
from foretest.reports.result import Result
from foretest.study.destination import Destination
from foretest.study.engine import start_engine
from foretest.study.provenance import stamp
from foretest.study.publishing import publish
from foretest.study.run_folder import load_run

_PRICES = ["open", "high", "low", "close"]
_LABELLED = ("forecasts", "equity", "fills", "trades", "orders", "losses", "picks", "seeds")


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
    with start_engine(jobs=1, cache=False, cluster=None, progress=False) as engine:
        return publish(result, destination, 0, engine)


def _named(runs: list[Run]) -> dict[str, Run]:
    if len(runs) < 2:
        raise InputError("compare needs at least two runs.")
    paths = [run.path.resolve() for run in runs if run.path]
    if twice := [path for path in paths if paths.count(path) > 1]:
        raise InputError(f"{twice[0]} is named twice. Name each run once.")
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
                f"{refusal}: {symbol} differs at {format_time(time)}. Run both on one bars.parquet."
            )


def _first_mismatch(first: pd.DataFrame, second: pd.DataFrame) -> pd.Timestamp | None:
    """Where both have bars. One may start earlier or end later."""
    overlap = slice(max(first.index[0], second.index[0]), min(first.index[-1], second.index[-1]))
    first, second = first.loc[overlap, _PRICES].align(second.loc[overlap, _PRICES])
    return min(first.index[~np.isclose(first, second, rtol=1e-9, atol=0).all(axis=1)], default=None)


def _merge(runs: dict[str, Run]) -> Result:
    start = max(run.equity["time"].min() for run in runs.values())
    end = min(run.equity["time"].max() for run in runs.values())
    if start >= end:
        raise DataError("The runs were tested on no common bars. Give them overlapping test spans.")
    # Its buy-and-hold was bought on the first common bar, so it is the one to keep.
    latest = max(runs.values(), key=lambda run: run.equity["time"].min())
    market = _until(latest.market, end)
    farthest = max(runs.values(), key=lambda run: run.forecasts["step"].max())
    parts = [_relabelled(run, name, run is farthest, run is latest) for name, run in runs.items()]
    tables = {
        name: pd.concat([getattr(part, name) for part in parts], ignore_index=True)
        for name in _LABELLED
    }
    trades = tables["trades"]
    record = Record(
        market,
        tuple(
            sorted(
                (each for part in parts for each in part.forecasters),
                key=lambda each: each.label != NAIVE,
            )
        ),
        tuple(dict((each.label, each) for part in parts for each in part.strategies).values()),
        _common_forecasts(tables["forecasts"], market, end),
        _between(tables["equity"], start, end),
        _between(tables["fills"], start, end),
        trades[
            (trades["entry_time"] >= start)
            & ~(trades["exit_time"] > end)
            & (trades["entry_time"] <= end)
        ],
        _between(tables["orders"], start, end),
    )
    span = f"Scored on the bars that all runs tested, {format_time(start)} to {format_time(end)}."
    return Result(
        **vars(record),
        scores=score(record, latest.config.get("seed", 0)),
        folds=latest.folds[latest.folds["test_start"] <= end],
        losses=tables["losses"],
        picks=tables["picks"],
        seeds=tables["seeds"],
        notes=(
            Note("compare", span),
            *_cost_notes(runs),
            *dict.fromkeys(note for run in runs.values() for note in run.notes),
        ),
        failures=(),
        config={
            "runs": {name: run.config for name, run in runs.items()},
            "broker": latest.config["broker"],
            "interval": latest.config["interval"],
        },
        manifest=stamp(" vs ".join(runs)) | {"hashes": {}},
        path=None,
    )


def _cost_notes(runs: Mapping[str, Run]) -> list[Note]:
    first, *others = (run.config for run in runs.values())
    return [
        Note("compare", f"The runs differ in `{key}`, and each keeps its own.")
        for key in ("broker", "interval")
        if any(other[key] != first[key] for other in others)
    ]


def _until(market: Market, end: pd.Timestamp) -> Market:
    return replace(
        market,
        bars={
            symbol: bars.loc[:end] for symbol, bars in market.bars.items() if bars.index[0] <= end
        },
        benchmark={symbol: bars.loc[:end] for symbol, bars in market.benchmark.items()},
    )


def _between(table: pd.DataFrame, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    return table[table["time"].between(start, end)].reset_index(drop=True)


def _relabelled(run: Run, name: str, keeps_naive: bool, keeps_hold: bool) -> Run:
    """Prefix what is the run's own. All runs share one naive and one buy-and-hold."""

    def variants(own: tuple[Variant, ...], shared: str, keep: bool) -> tuple[Variant, ...]:
        return tuple(
            each
            if each.label == shared
            else replace(each, label=f"{name}/{each.label}", family=f"{name}/{each.family}")
            for each in own
            if each.label != shared or keep
        )

    def table(rows: pd.DataFrame) -> pd.DataFrame:
        if "strategy" not in rows:
            rows = rows if keeps_naive else rows[rows["forecaster"] != NAIVE]
        else:
            rows = rows if keeps_hold else rows[rows["strategy"] != BUY_AND_HOLD]
            rows = rows.assign(strategy=_prefixed(rows["strategy"], name, ("", BUY_AND_HOLD)))
        return rows.assign(forecaster=_prefixed(rows["forecaster"], name, (NAIVE, NO_FORECASTER)))

    return replace(
        run,
        forecasters=variants(run.forecasters, NAIVE, keeps_naive),
        strategies=variants(run.strategies, BUY_AND_HOLD, keeps_hold),
        **{key: table(getattr(run, key)) for key in _LABELLED},
    )


def _prefixed(labels: pd.Series, name: str, shared: tuple[str, ...]) -> pd.Series:
    return labels.where(labels.isin(shared), f"{name}/" + labels.astype("str"))


def _common_forecasts(table: pd.DataFrame, market: Market, end: pd.Timestamp) -> pd.DataFrame:
    """The origins that every forecaster has, with no target beyond the common bars."""
    firsts = table.groupby(["symbol", "forecaster"])["time"].min().unstack().dropna().max(axis=1)
    table = table[
        (table["time"] >= firsts.reindex(table["symbol"]).to_numpy()) & (table["time"] <= end)
    ]
    bars_left = table.groupby(["forecaster", "symbol", "step"]).cumcount(ascending=False)
    table = table.assign(actual=table["actual"].where(table["step"] <= bars_left))
    return table.sort_values(
        "forecaster", key=lambda labels: labels != NAIVE, kind="stable", ignore_index=True
    )
