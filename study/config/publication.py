"""A pretrained model passes what it may have seen on to all that is built on its forecasts."""

from dataclasses import replace
from datetime import date
from typing import TypeVar

from foretest.study.config.study import Resolved, Study

AnyResolved = TypeVar("AnyResolved", bound=Resolved)


def with_publication_days(study: Study) -> Study:
    """Each variant gets the latest day of any model behind it."""
    days = {each.label: each.settings.seen_until for each in study.forecasters}
    for each in study.ensembles:
        behind = [each.settings.published, *map(days.get, each.settings.members)]
        days[each.label] = max(filter(None, behind), default=None)
    return replace(
        study,
        forecasters=tuple(_dated(each, days[each.label]) for each in study.forecasters),
        ensembles=tuple(_dated(each, days[each.label]) for each in study.ensembles),
        strategies=tuple(_dated(each, days.get(each.volatility_from)) for each in study.strategies),
    )


def _dated(each: AnyResolved, day: date | None) -> AnyResolved:
    return replace(each, variant=replace(each.variant, published=str(day))) if day else each
