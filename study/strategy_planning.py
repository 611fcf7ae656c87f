"""From a config's `strategies` to planned ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import backtrader as bt

from foretest.core.reads import Reads
from foretest.core.run import BUY_AND_HOLD
from foretest.core.settings import Settings
from foretest.strategies.plan import check_fit, check_searchable, needs_forecasts, settings_class
from foretest.study.catalogs import RULE_CATALOG
from foretest.study.config import Config
from foretest.study.drafts import Draft, drafts
from foretest.study.entries import Entry
from foretest.study.plan import (
    Planned,
    fields_of,
)
from foretest.study.source import Source


def plan_strategies(source: Source, config: Config, horizon: int) -> list[Planned]:
    given = source.data.get("strategies") or {"long_flat": {"rule": "threshold"}}
    entries = {**given, BUY_AND_HOLD: given.get(BUY_AND_HOLD, BUY_AND_HOLD)}
    source = replace(source, data={"strategies": _upgraded(entries)})
    return [
        _plan_strategy(draft, config, horizon)
        for draft in drafts(source, "strategies", RULE_CATALOG)
    ]


def _upgraded(entries: Mapping[str, Any]) -> Mapping[str, Any]:
    """A config saved by 0.1.0 has `schedule: 1` for no schedule, even on its yardstick."""

    def is_every_bar(entry: Any) -> bool:
        return isinstance(entry, Mapping) and entry.get("schedule") == "1"

    if not is_every_bar(entries[BUY_AND_HOLD]):
        return entries
    return {
        label: {**entry, "schedule": None} if is_every_bar(entry) else entry
        for label, entry in entries.items()
    }


def _plan_strategy(draft: Draft, config: Config, horizon: int) -> Planned:
    cls, search, error = draft.plugin.cls, draft.entry.search, draft.source.error
    if not issubclass(cls, bt.Strategy):
        raise error((*draft.key, "rule"), f"{cls.__name__} must subclass backtrader.Strategy.")
    if needs_forecasts(cls) and not config.forecasters:
        raise error(draft.key, "this rule trades forecasts. Add a model under `forecasters`.")
    if search and (config.walk_forward is None or config.walk_forward.holdout is not None):
        raise error(
            (*draft.key, "search"),
            "a strategy's search learns from earlier folds, and this study has one. "
            "Set walk_forward.train and walk_forward.test, or use a grid.",
        )
    settings = draft.validate(settings_class(cls), {})
    _check_strategy_label(draft, settings)
    with draft.source.at(*draft.key):
        check_fit(cls, settings, horizon)
    for name in search.space if search else ():
        with draft.source.at(*draft.key, "search", name):
            check_searchable(cls, name)
    with draft.source.at(*draft.key):
        reads = Reads.of([cls] if draft.plugin.is_outside_code else [])
    return Planned(draft.variant, draft.plugin, settings, draft.entry, reads=reads)


def _check_strategy_label(draft: Draft, settings: Settings) -> None:
    label = draft.variant.family
    is_plain_hold = (
        draft.plugin.name == BUY_AND_HOLD
        and draft.entry == Entry()
        and fields_of(settings) == fields_of(type(settings)())
    )
    if label == "benchmark" or (label == BUY_AND_HOLD and not is_plain_hold):
        raise draft.source.error(draft.key, f'the label "{label}" is reserved. Choose another.')
