"""Several runs side by side: scored on the bars they share, with all their trials counted."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from os import PathLike

import numpy as np
import pandas as pd

from foretest.core.calendar import format_time
from foretest.core.errors import DataError, InputError
from foretest.core.run import Run
from foretest.reports.result import Result
from foretest.study.destination import Destination
from foretest.study.engine import start_engine
from foretest.study.merging import merge
from foretest.study.publishing import publish
from foretest.study.run_folder import load_run

_PRICES = ["open", "high", "low", "close"]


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
    result = merge(named)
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
