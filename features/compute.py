"""A study's features: what each reads, and their values as further columns of the panel."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import pandas as pd

from foretest.core.errors import ConfigError, did_you_mean, suggest
from foretest.core.market.facts import FACTS, Fact
from foretest.core.market.panel import BAR_COLUMNS, Panel
from foretest.features.formula import Formula, parse
from foretest.features.functions import FUNCTIONS
from foretest.features.layout import Layout
from foretest.features.outside import FeatureError, PythonFeature
from foretest.features.plan import Plan
from foretest.features.ready import READY
from foretest.plugins.catalog import find_function

__all__ = ["FeatureError", "FeatureSet", "names_a_function"]

Definition = Formula | PythonFeature

_RETURNS = "returns"
_RESERVED = {*BAR_COLUMNS, *FACTS, _RETURNS, "nan"}
_REFERENCE = re.compile(r"(.+\.py|[\w.]+):\w+")


@dataclass(frozen=True)
class FeatureSet:
    definitions: Mapping[str, Definition]
    """The user's own."""

    @classmethod
    def of(cls, definitions: Mapping[str, str | Callable[..., Any]], folder: Path) -> "FeatureSet":
        """From formulas, functions, and names of functions. Files are sought in `folder`."""
        features = cls({name: _read(name, each, folder) for name, each in definitions.items()})
        _in_order(features.definitions, features.definitions)
        return features

    @property
    def outside_code(self) -> frozenset[str]:
        """The features that are Python functions, or depend on one."""
        found: set[str] = set()
        for name in _in_order(self.definitions, self.definitions):
            definition = self.definitions.get(name)
            if isinstance(definition, PythonFeature) or found.intersection(_reads(definition)):
                found.add(name)
        return frozenset(found)

    def added_to(self, panel: Panel, wanted: Sequence[str]) -> Panel:
        """With a column for each of `wanted` that is not one already."""
        known = self._known(panel)
        names = [name for name in dict.fromkeys(wanted) if name not in panel.columns]
        if not names:
            return panel
        plan = Plan(Layout(panel))
        for name in names:
            if name not in known:
                hint = suggest(name, [*known, *panel.columns])
                raise FeatureError(name, f"no feature or column has this name. {hint}")
            for part in _in_order(known, [name], plan):
                _add(plan, part, known.get(part))
        return panel.with_columns(names, plan.series(names))

    def check(
        self, panel: Panel, cuts: Sequence[pd.Timestamp], wanted: Iterable[str] | None = None
    ) -> None:
        """Raise `LookAheadError` if a function's values up to a cut depend on the bars after it.

        The panel is the one that `added_to` was given. With `wanted`, only the functions that
        those features need are checked.
        """
        layout = Layout(panel)
        for name in _in_order(self.definitions, self.definitions if wanted is None else wanted):
            if isinstance(definition := self.definitions.get(name), PythonFeature):
                definition.check(layout, cuts)

    def sources(self, panel: Panel, wanted: Iterable[str]) -> set[str]:
        """The columns that those features may read, and `Fact.GROUP` if they compare in groups."""
        known, plan = self._known(panel), Plan(Layout(panel))
        parts = _in_order(known, wanted)
        if any(isinstance(known.get(part), PythonFeature) for part in parts):
            return {*panel.columns, Fact.GROUP}
        for part in parts:
            _add(plan, part, known.get(part))
        return {*parts, *[Fact.GROUP] * plan.needs_groups()}.difference(known)

    def _known(self, panel: Panel) -> dict[str, Definition]:
        """Every name but those of the columns, once it is sure that each formula can be read."""
        ready = {name: each for name, each in _ready().items() if name not in panel.columns}
        known = {**self.definitions, _RETURNS: parse("log(close / lag(close, 1))")}
        known |= {name: each for name, each in ready.items() if name not in known}
        for name, definition in self.definitions.items():
            if name in panel.columns:
                raise FeatureError(name, "the data has a column of this name. Rename the feature.")
            if isinstance(definition, Formula):
                _check_names(name, definition, [*panel.columns, *known])
        return known


def names_a_function(text: str) -> bool:
    return bool(_REFERENCE.fullmatch(text.strip()))


def _read(name: str, definition: object, folder: Path) -> Definition:
    if name in _RESERVED:
        raise FeatureError(name, "this name has a meaning already. Rename the feature.")
    if callable(definition):
        return PythonFeature(name, definition)
    if not isinstance(definition, str):
        raise FeatureError(name, f'give a formula or "file.py:function", not {definition!r}.')
    if (text := definition.strip()).endswith(".py"):
        raise FeatureError(name, f'name the function in the file too, as in "{text}:{name}".')
    try:
        if names_a_function(text):
            return PythonFeature(name, *find_function(text, folder))
        return parse(text)
    except ConfigError as error:
        raise FeatureError(name, str(error)) from None


@cache
def _ready() -> dict[str, Formula]:
    texts = {**READY, "quoted_close": f"close * {Fact.FACTOR}"}
    return {name: parse(text) for name, text in texts.items()}


def _reads(definition: Definition | None) -> list[str]:
    return sorted(definition.names) if isinstance(definition, Formula) else []


def _in_order(
    definitions: Mapping[str, Definition], wanted: Iterable[str], done: Collection[str] | Plan = ()
) -> list[str]:
    """All the names that `wanted` needs, each after those that it reads."""
    reads: dict[str, list[str]] = {}
    waiting = list(wanted)
    for name in waiting:
        if name not in reads and name not in done:
            reads[name] = [each for each in _reads(definitions.get(name)) if each not in done]
            waiting += reads[name]
    try:
        return list(TopologicalSorter(reads).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        problem = f"it depends on itself: {' reads '.join(cycle)}. Rename or rewrite one of them."
        raise FeatureError(cycle[0], problem) from None


def _check_names(feature: str, formula: Formula, known: list[str]) -> None:
    for name in sorted(formula.names.difference(known)):
        if name in FUNCTIONS:
            hint = f"To call the function, write {name}({', '.join(FUNCTIONS[name].arguments)})."
        else:
            hint = did_you_mean(name, known) or suggest(name, (n for n in known if n not in READY))
        problem = f'no column or feature is named "{name}". {hint}'
        raise FeatureError(feature, formula.pointing_at(name, problem))


def _add(plan: Plan, name: str, definition: Definition | None) -> None:
    layout = plan.layout
    if name == Fact.FACTOR:
        plan.add_series(name, partial(layout.panel.column, Fact.FACTOR))
    elif definition is None:
        plan.add_series(name, partial(layout.panel.column, name))
    elif isinstance(definition, PythonFeature):
        plan.add_series(name, partial(definition.series, layout))
    else:
        plan.add_formula(name, definition.term)
        if Fact.GROUP not in layout.panel.facts and plan.needs_groups():
            raise FeatureError(
                name, "it compares symbols within groups, but the data has none. Set data.groups."
            )
