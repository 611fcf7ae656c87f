"""A study that is ready to run: its entries' grids, searches and seeds, and their classes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, field_validator, model_validator

from foretest.core.errors import ConfigError
from foretest.core.labels import Variant
from foretest.core.settings import Settings
from foretest.features.compute import FeatureSet
from foretest.features.outside import FeatureError
from foretest.forecasters.base import Forecaster
from foretest.forecasters.ensemble import Ensemble
from foretest.forecasters.registry import MODELS
from foretest.plugins.catalog import Catalog, Plugin
from foretest.plugins.reads import Reads
from foretest.sim.settings import FeedSettings
from foretest.strategies.registry import RULES
from foretest.study.config.model import Config
from foretest.study.config.source import Source, assigned

MAX_VARIANTS = 1000
"""Of one entry."""

Choices = Annotated[tuple[Any, ...], Field(min_length=1)]

AnySettings = TypeVar("AnySettings", bound=Settings)
MODEL_CATALOG = Catalog("model", MODELS, "foretest.forecasters")
RULE_CATALOG = Catalog("rule", RULES, "foretest.strategies")


class Range(Settings):
    """The values between two ends. Two whole ends give whole numbers."""

    low: int | float
    """The least value."""
    high: int | float
    """The greatest value."""
    log: bool = False
    """Sample evenly in the logarithm."""

    @field_validator("low", "high", mode="wrap")
    @classmethod
    def _keep_decimal_point(cls, value: Any, validate: Any) -> Any:
        number = validate(value)
        return float(number) if "." in str(value) else number

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low ({self.low}) must be below high ({self.high}).")
        if self.log and self.low <= 0:
            raise ValueError(f"a log range must start above 0, not at {self.low}.")
        return self


class Search(Settings):
    """Settings picked anew in each fold, from that fold's past."""

    space: Mapping[str, Choices | Range] = Field(min_length=1)
    """For each setting, a list or a range. These may also stand directly under `search`."""
    sampler: Literal["auto", "grid", "tpe"] = "auto"
    """`grid` tries every combination. `auto` is `grid` for lists alone, and `tpe` otherwise."""
    trials: int = Field(20, ge=1, le=MAX_VARIANTS)
    """How many combinations `tpe` tries in each fold."""

    @model_validator(mode="before")
    @classmethod
    def _gather_space(cls, search: Any) -> Any:
        if not isinstance(search, Mapping) or "space" in search:
            return search
        own = {key: value for key, value in search.items() if key in cls.model_fields}
        return {**own, "space": {key: search[key] for key in search if key not in own}}

    @model_validator(mode="after")
    def _grid_is_finite(self) -> Self:
        if self.sampler == "grid" and len(self.choices) < len(self.space):
            raise ValueError("sampler grid needs a list for each setting. Or use sampler: tpe.")
        if self.is_exhaustive:
            _check_size(self.choices)
        return self

    @property
    def choices(self) -> dict[str, Choices]:
        return {name: values for name, values in self.space.items() if isinstance(values, tuple)}

    @property
    def is_exhaustive(self) -> bool:
        return self.sampler != "tpe" and len(self.choices) == len(self.space)

    @property
    def candidates(self) -> int:
        """How many it tries in a fold."""
        return _size(self.choices) if self.is_exhaustive else self.trials

    def extremes(self) -> Iterator[tuple[str, Any]]:
        """The values to check before any training: each choice, and each range's ends."""
        for name, values in self.space.items():
            for value in values if isinstance(values, tuple) else (values.low, values.high):
                yield name, value


class Entry(Settings):
    grid: Mapping[str, Choices] = {}
    """For each setting, a list. Every combination becomes a variant, and counts as a trial."""
    search: Search | None = None
    """Settings to pick inside each fold, on that fold's past only."""

    @field_validator("grid")
    @classmethod
    def _is_bounded(cls, grid: Mapping[str, Choices]) -> Mapping[str, Choices]:
        _check_size(grid)
        return grid

    @model_validator(mode="after")
    def _varies_each_setting_once(self) -> Self:
        if self.search and (both := self.grid.keys() & self.search.space.keys()):
            raise ValueError(f'"{min(both)}" is in both grid and search. Remove one.')
        return self

    @property
    def variants(self) -> int:
        return _size(self.grid)

    @property
    def candidates(self) -> int:
        """How many settings are tried in a fold, over all variants."""
        return self.variants * (self.search.candidates if self.search else 1)

    def points(self) -> list[dict[str, Any]]:
        """Each combination on the grid; without a grid, one empty one."""
        return [dict(zip(self.grid, row, strict=True)) for row in product(*self.grid.values())]


class ForecasterEntry(Entry):
    seeds: tuple[Annotated[int, Field(ge=0)], ...] = ()
    """Fit once for each seed. Their mean forecast is the one trial, and their spread is shown."""

    @field_validator("seeds")
    @classmethod
    def _are_distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice. Remove one.")
        return seeds


def _size(grid: Mapping[str, Choices]) -> int:
    return prod(map(len, grid.values()))


def _check_size(grid: Mapping[str, Choices]) -> None:
    if (size := _size(grid)) > MAX_VARIANTS:
        raise ValueError(
            f"{size:,} combinations are over the limit of {MAX_VARIANTS:,}. Use fewer."
        )


def variant_label(family: str, point: Mapping[str, Any]) -> str:
    settings = ",".join(f"{name}={as_text(value)}" for name, value in point.items())
    return f"{family}[{settings}]" if point else family


def as_text(value: Any) -> str:
    """A setting's value, much as it is written in YAML."""
    if isinstance(value, list | tuple):
        return "+".join(map(as_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "null" if value is None else str(getattr(value, "__name__", value))


@dataclass(frozen=True)
class Resolved:
    variant: Variant
    plugin: Plugin
    settings: Settings
    entry: Entry
    reads: Reads = field(default=Reads(), kw_only=True)

    @property
    def label(self) -> str:
        return self.variant.label

    @property
    def search(self) -> Search | None:
        return self.entry.search

    @property
    def extremes(self) -> list[Settings]:
        """Its settings as they stand, and with each choice of its search."""
        picks = self.search.extremes() if self.search else ()
        return [self.settings, *(revised(self.settings, {name: value}) for name, value in picks)]

    @property
    def volatility_from(self) -> str:
        """The forecaster that a strategy sizes by, if any."""
        return (isinstance(self.settings, FeedSettings) and self.settings.volatility_from) or ""


@dataclass(frozen=True)
class ResolvedForecaster(Resolved):
    settings: Forecaster
    entry: ForecasterEntry
    features: tuple[str, ...] = ()
    """All that it may read, under any pick of its search."""

    @property
    def seeds(self) -> tuple[int, ...]:
        return self.entry.seeds


@dataclass(frozen=True)
class ResolvedEnsemble(Resolved):
    settings: Ensemble


@dataclass(frozen=True)
class Study:
    source: Source
    config: Config
    forecasters: tuple[ResolvedForecaster, ...]
    """Naive comes first."""
    ensembles: tuple[ResolvedEnsemble, ...]
    """Each comes after its members."""
    strategies: tuple[Resolved, ...]
    features: FeatureSet

    @property
    def takes_new_symbols(self) -> bool:
        return any(each.settings.serves_new_symbols for each in self.forecasters[1:])

    def blaming(self, error: FeatureError) -> ConfigError:
        return blamed(error, self.source, self.forecasters)


def blamed(
    error: FeatureError, source: Source, forecasters: Sequence[ResolvedForecaster]
) -> ConfigError:
    """At the feature's own line, or else at that of the first forecaster that names it."""
    if error.feature not in source.data.get("features", {}):
        for each in forecasters:
            if error.feature in each.features:
                return source.error(("forecasters", each.variant.family), str(error))
    return source.error(("features", error.feature), error.problem)


def fields_of(settings: Settings) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in type(settings).model_fields}


def with_values(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in changes.items():
        values = assigned(values, name, value)
    return dict(values)


def revised(settings: AnySettings, changes: Mapping[str, Any]) -> AnySettings:
    """A checked copy with some settings changed. What else the object holds is kept."""
    checked = settings.model_validate(with_values(fields_of(settings), changes))
    return settings.model_copy(update=fields_of(checked))
