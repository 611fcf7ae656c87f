"""Variants of a grid that came out the same, since a setting did not act. The first stands for all.

It takes the whole test to tell, so this comes after the stages that must not see the future.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from textwrap import shorten
from typing import TypeVar

import pandas as pd

from foretest.core.backtest import Backtest, Text, length
from foretest.core.errors import Note
from foretest.core.labels import NAIVE, NO_FORECASTER, Pair
from foretest.study.config.study import Resolved
from foretest.study.jobs.cache import fingerprint
from foretest.study.pipeline import Stages

Name = TypeVar("Name")

LONGEST_LIST = 2000
"""In characters: a sweep can have a thousand twins."""
GLANCED_ORDERS = 50


def without_twins(stages: Stages) -> Stages:
    return _without_twin_strategies(_without_twin_forecasters(stages))


def _without_twin_forecasters(stages: Stages) -> Stages:
    study, forecasts = stages.study, stages.joined
    families = _grid_families([*study.forecasters, *study.ensembles])
    groups = _twins(
        {
            label: (families[label], fingerprint(table.drop(columns="forecaster")))
            for label, table in stages.tables.items()
            if label in families
        }
    )
    dropped = {label for _, *others in groups for label in others}
    return replace(
        stages,
        joined=replace(
            forecasts,
            by_seed={key: each for key, each in forecasts.by_seed.items() if key[0] not in dropped},
            fits=[(job, output) for job, output in forecasts.fits if job.subject not in dropped],
        ),
        tables=stages.tables.only(stages.tables.keys() - dropped),
        backtests={
            pair: each for pair, each in stages.backtests.items() if pair.forecaster not in dropped
        },
        twin_notes=tuple(
            _note(family, "made the same forecasts", listed)
            for family, listed in _listings(groups, families)
        ),
    )


def _without_twin_strategies(stages: Stages) -> Stages:
    families = _grid_families(stages.study.strategies)
    backtests = {pair: output.backtest for pair, output in stages.backtests.items()}
    # Few are alike at a glance, and only those are worth hashing whole.
    alike = _twins(
        {
            pair: (pair.forecaster, families[pair.strategy], _outline(backtest))
            for pair, backtest in backtests.items()
            if pair.strategy in families
        }
    )
    dealings = cache(_dealings)  # idle variants share one backtest
    groups = [
        group
        for pairs in alike
        for group in _twins({pair: dealings(backtests[pair]) for pair in pairs})
    ]
    dropped = {pair for _, *others in groups for pair in others}
    return replace(
        stages,
        backtests={pair: each for pair, each in stages.backtests.items() if pair not in dropped},
        twin_notes=(*stages.twin_notes, *_strategy_notes(stages, groups, families)),
    )


def _grid_families(resolved: Sequence[Resolved]) -> dict[str, str]:
    return {each.label: each.variant.family for each in resolved if each.variant.grid}


def _outline(backtest: Backtest) -> Hashable:
    tables = backtest.tables
    prices = tables["orders"]["price"][:GLANCED_ORDERS]
    return tables["equity"]["equity"][-1:].tobytes(), length(tables["orders"]), prices.tobytes()


def _dealings(backtest: Backtest) -> str:
    """Orders count too: two stops that were never reached differ in tomorrow's signal."""
    return fingerprint(
        [
            _in_order_of_use(each) if isinstance(each, Text) else each
            for name in ("equity", "fills", "orders", "pending")
            for each in backtest.tables[name].values()
        ]
    )


def _in_order_of_use(column: Text) -> Text:
    """The same text, however it was coded."""
    codes, used = pd.factorize(column.codes)
    return Text(codes, [column.labels[code] if code >= 0 else "" for code in used])


def _twins(outcomes: Mapping[Name, Hashable]) -> list[list[Name]]:
    groups = defaultdict(list)
    for name, outcome in outcomes.items():
        groups[outcome].append(name)
    return [group for group in groups.values() if len(group) > 1]


def _strategy_notes(
    stages: Stages, groups: list[list[Pair]], families: Mapping[str, str]
) -> Iterator[Note]:
    """Forecasters with the same twins share a note. That `naive` never trades is no news."""
    by_forecaster = defaultdict(list)
    for group in groups:
        forecaster = group[0].forecaster
        if forecaster != NAIVE or length(stages.backtests[group[0]].backtest.tables["orders"]):
            by_forecaster[forecaster].append([strategy for _, strategy in group])
    forecasters = defaultdict(list)
    for forecaster, own_groups in by_forecaster.items():
        for listing in _listings(own_groups, families):
            forecasters[listing].append(forecaster)
    for (family, listed), labels in forecasters.items():
        under = "" if labels == [NO_FORECASTER] else f" under {', '.join(labels)}"
        yield _note(family, f"traded the same{under}", listed)


def _listings(groups: list[list[str]], families: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each grid's label, with its twins as `a = b; c = d`."""
    equations = defaultdict(list)
    for group in groups:
        equations[families[group[0]]].append(" = ".join(group))
    return [(family, "; ".join(each)) for family, each in equations.items()]


def _note(family: str, likeness: str, listed: str) -> Note:
    listed = shorten(listed, LONGEST_LIST, placeholder=" and more")
    return Note(family, f"These {likeness}, so only the first is shown and counted: {listed}.")
