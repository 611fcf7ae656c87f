"""A pretrained model passes what it may have seen on to all that is built on its forecasts."""

from dataclasses import replace
from datetime import date
from typing import TypeVar

from foretest.study.config.study import Resolved, Study

AnyResolved = TypeVar("AnyResolved", bound=Resolved)


def with_publication_days(study: Study) -> Study:
    """Each variant gets the latest day of any model behind it."""
    days: dict[str, list[date | None]] = {}  # by label, and by a grid's label too

    def behind(*names: str | None) -> list[date | None]:
        return [day for name in names if name for day in days.get(name, ())]

    def noted(each: AnyResolved, own: list[date | None]) -> AnyResolved:
        for name in {each.label, each.variant.family}:
            days.setdefault(name, []).extend(own)
        return _dated(each, own)

    forecasters = [noted(each, [each.settings.seen_until]) for each in study.forecasters]
    ensembles = [
        noted(each, [each.settings.published, *behind(*each.settings.members)])
        for each in study.ensembles
    ]
    strategies = [_dated(each, behind(*_sizers(each))) for each in study.strategies]
    return replace(
        study, forecasters=(*forecasters,), ensembles=(*ensembles,), strategies=(*strategies,)
    )


def _sizers(strategy: Resolved) -> list[str | None]:
    """The forecasters that `volatility_from` names, under any pick of its search."""
    choices = strategy.search.choices if strategy.search else {}
    own = getattr(strategy.settings, "volatility_from", None)
    return [own, *choices.get("volatility_from", ())]


def _dated(each: AnyResolved, days: list[date | None]) -> AnyResolved:
    latest = max(filter(None, days), default=None)
    return replace(each, variant=replace(each.variant, published=str(latest))) if latest else each
