"""A strategy's settings, and what can be refused before it runs."""

import warnings
from datetime import date, datetime, time, timedelta
from dis import get_instructions
from functools import cache
from inspect import getmembers, isfunction, isroutine
from itertools import pairwise
from types import FunctionType
from typing import Annotated, Any

import backtrader as bt
import pandas as pd
from pydantic import BeforeValidator, Field, ImportString, create_model

from foretest.core.errors import ConfigError
from foretest.core.market.panel import Panel
from foretest.core.settings import Settings, infer_types
from foretest.sim.bt.strategy import own_params, setting_name
from foretest.sim.settings import FeedSettings
from foretest.strategies.base import Strategy
from foretest.strategies.rules import Quantile
from foretest.strategies.settings import RuleSettings, decision_bars
from foretest.strategies.weighers import require_groups

TELLING_TYPES = (float, str, date, datetime, time, timedelta)
Switch = Annotated[bool | int | float | None, BeforeValidator(infer_types)]
"""A param that is off by default may be an amount when it is on."""


@cache
def settings_class(strategy: type[bt.Strategy]) -> type[Settings]:
    """A rule's `Settings`, with a further field for each of its backtrader `params`."""
    base = _declared_settings(strategy)
    fields: dict[str, Any] = {
        name: _field(default)
        for name, default in own_params(strategy).items()
        if not isroutine(default)  # a function could not be saved with the run's config
    }
    if not fields:
        return base
    with warnings.catch_warnings():  # pydantic's old methods, such as `copy`, may be hidden
        warnings.filterwarnings("ignore", "Field name .* shadows")
        return create_model(f"{strategy.__name__}Settings", __base__=base, **fields)


def _declared_settings(strategy: type[bt.Strategy]) -> type[Settings]:
    if not (isinstance(strategy, type) and issubclass(strategy, bt.Strategy)):
        raise ConfigError(
            f"{getattr(strategy, '__name__', strategy)} is not a strategy. "
            "Subclass foretest.Strategy or backtrader.Strategy."
        )
    if not issubclass(strategy, Strategy):
        return FeedSettings
    declared = strategy.Settings
    if not issubclass(declared, RuleSettings):
        raise ConfigError(
            f"{strategy.__name__}.Settings lacks the settings that all rules share. "
            "Declare it as `class Settings(foretest.Strategy.Settings)`."
        )
    return declared  # type: ignore[no-any-return]


def _field(default: Any) -> tuple[Any, Any]:
    """A whole-number default says little: `stop=2` may well be set to 2.5."""
    if isinstance(default, type):
        return ImportString, Field(default=default)
    if isinstance(default, bool):
        return Switch, Field(default=default)
    kind = type(default) | None if type(default) in TELLING_TYPES else Any
    return kind, Field(default=default)


def needs_forecasts(strategy: type[bt.Strategy]) -> bool:
    """True if it says so. Any other strategy is refused only when it reads a forecast."""
    return issubclass(strategy, Strategy) and strategy.needs_forecasts


def check_searchable(strategy: type[bt.Strategy], name: str) -> None:
    """Refuse to search a setting that only the first bar reads."""
    if name == "volatility_from":
        raise ConfigError("this cannot vary by fold. Put it in a grid.")
    param = next((each for each in strategy.params._getkeys() if setting_name(each) == name), name)
    methods = getmembers(strategy, isfunction)
    if [method for method, function in methods if _reads(function, param)] == ["nextstart"]:
        raise ConfigError(
            f"{strategy.__name__} reads {name} only in nextstart(), which runs once, so no later "
            "pick could act. Read it in __init__ or next(), or use a grid."
        )


def _reads(function: FunctionType, setting: str) -> bool:
    names = (instruction.argval for instruction in get_instructions(function))
    return any(
        owner in ("p", "params", "settings") and name == setting for owner, name in pairwise(names)
    )


def check_groups(settings: Settings, panel: Panel) -> None:
    """Refuse to be neutral across groups that the data does not have."""
    if isinstance(settings, Quantile.Settings) and settings.neutral:
        require_groups(panel)


def check_calendar(settings: Settings, calendar: pd.DatetimeIndex) -> None:
    """Refuse a schedule that these bars cannot keep."""
    if isinstance(settings, RuleSettings):
        decision_bars(settings.schedule, calendar[:1000])
