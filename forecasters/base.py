"""The one interface of every forecaster, built in or the user's."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field
from datetime import date
from inspect import Parameter, signature
from os import PathLike
from typing import Annotated, Any, ClassVar, Self, TypeVar

import pandas as pd
from pydantic import Field, field_validator, model_validator

from foretest.core.arrays import Floats, Rows
from foretest.core.errors import ConfigError, DataError
from foretest.core.kinds import Forecast
from foretest.core.market.panel import Bars, Panel
from foretest.core.settings import Day, Horizon, OneOrMore, Settings, Validation

AnyForecaster = TypeVar("AnyForecaster", bound="Forecaster")


@dataclass(frozen=True)
class FitLog:
    """What a fit has to tell the report."""

    train_loss: tuple[float, ...] = ()
    validation_loss: tuple[float, ...] = ()
    """One value an epoch, like `train_loss`; empty when nothing was held out."""
    picks: Mapping[str, str] = field(default_factory=dict)
    """What the fit chose for itself, by setting. The report shows these by fold."""
    notes: tuple[str, ...] = ()
    """Sentences for the user. The same sentence from several folds is shown once."""
    importance: Mapping[str, float] = field(default_factory=dict)
    """By input, the share by which the loss on the validation bars grows when it is shuffled."""


class NothingToReadError(DataError):
    """A model's features have too few values in its training bars."""


class Forecaster(Settings):
    """Declare settings as fields, and write `predict`; write `fit` too if there is any learning.

    Each fold fits a fresh copy. Settings are frozen, and any other attribute may hold what was
    learned. Bars come as a frame of `open high low close volume` and the data's extra columns.
    """

    horizon: Horizon = 1
    """Bars ahead. Steps 1 to `horizon` are all forecast. Default: the study's."""
    validation: Validation = 0.2
    """The latest training bars held out, as a fraction or a count. Default: the study's."""
    pooled: bool = False
    """Fit one model across all symbols."""
    other_symbols: Annotated[tuple[str, ...], OneOrMore] = ()
    """Symbols whose last known close joins the bars, as a column named after the symbol."""
    closes_no_later: Annotated[tuple[str, ...], OneOrMore] = ()
    """The `other_symbols` whose daily bar closes no later than ours. The rest come a bar late."""
    threads: int = Field(1, ge=1, le=1024)
    """Cores that each fit may use: for networks, `sklearn` and your own models."""
    published: Day | None = None
    """The day on which a pretrained model came out. Only later bars count towards a verdict."""
    measure_importance: bool = True
    """If the model has several inputs, measure in each fold how much it leans on each."""

    trusted: ClassVar[bool] = False
    """True only for built-in models that run no outside code. Every run checks the rest for
    look-ahead."""

    learns: ClassVar[bool] = True
    """False for a built-in model with nothing to fit, which is asked once for all folds."""
    sees_panel: ClassVar[bool] = False
    """Whether `fit` and `predict` take a panel of all symbols."""
    same_in_every_fold: ClassVar[tuple[str, ...]] = ()
    """Settings of its own that a search may not vary."""

    reads: ClassVar[Sequence[str | PathLike[str]]]
    """The files that the class opens for itself, if any. Only a class that says so is cached."""

    _seed: int = 0
    _symbol: str = ""

    def fit(self, past: pd.DataFrame) -> FitLog | None:
        """Learn from bars that all lie before the first forecast."""
        return None

    def fit_pooled(self, pasts: Bars) -> FitLog | None:
        """Learn from several symbols at once. Write this to allow `pooled: true`."""
        raise NotImplementedError

    @abstractmethod
    def predict(self, bars: pd.DataFrame, origins: Rows) -> Forecast | Floats:
        """Forecast from each origin, a row number in `bars`, using no row after it.

        `bars` starts where `past` did. A bare array of shape (origins, horizon) means prices.
        NaN means "no view".
        """

    @property
    def seed(self) -> int:
        """The seed for anything random in this fit. It fits in 31 bits."""
        return self._seed

    @property
    def symbol(self) -> str:
        """The symbol being fitted or predicted; empty during a pooled fit."""
        return self._symbol

    @property
    def seen_until(self) -> date | None:
        """The last day whose bars it may have learned from outside the study."""
        return self.published

    def validation_bars(self, available: int) -> int:
        """How many of that many training bars `validation` holds out."""
        return int(self.validation if self.validation >= 1 else self.validation * available)

    @property
    def serves_new_symbols(self) -> bool:
        """Whether it can forecast a symbol of which its fit saw few bars, or none."""
        return False

    @property
    def is_traded(self) -> bool:
        """False if its settings already show that it will give only volatility."""
        return True

    def features_read(self, defined: Sequence[str]) -> Sequence[str]:
        """Names or formulas, to be columns of its bars. Outside code gets all that are defined."""
        return () if self.trusted else defined

    @classmethod
    def can_use_threads(cls) -> bool:
        return not cls.trusted

    def uses_gpu(self) -> bool:
        """Such fits all run in one process, several at a time."""
        return False

    def check_symbols(self, symbols: Sequence[str]) -> None:
        """Raise a `ConfigError`, before any training, if these symbols cannot be forecast."""

    def for_made_up_bars(self) -> Self:
        """Itself, less any check that the bars are the real ones. The audit's are not."""
        return self

    def outside_code(self) -> tuple[type, ...]:
        """The classes behind it that might read a file, or the future."""
        return () if self.trusted else (type(self),)

    def outside_inputs(self) -> bytes:
        """Whatever else shapes the forecasts, such as a database. It joins the cache key."""
        return b""

    @classmethod
    def check_interface(cls) -> None:
        """Refuse a subclass that could not be called, or whose settings would go unchecked."""
        shown = "panel" if cls.sees_panel else "bars"
        for method, arguments in (("fit", ["past"]), ("predict", [shown, "origins"])):
            if method in cls.__abstractmethods__ or not _takes(getattr(cls, method), arguments):
                raise ConfigError(
                    f"{cls.__name__} needs a `{method}(self, {', '.join(arguments)})`."
                )
        if cls.__abstractmethods__:
            raise ConfigError(f"{cls.__name__} needs a `{min(cls.__abstractmethods__)}` method.")
        if "reads" in cls.model_fields:
            raise ConfigError(f"{cls.__name__}.reads is no setting. Write it without a type.")
        _, *parameters = signature(cls.__init__).parameters.values()
        kinds = {each.kind for each in parameters} - {Parameter.VAR_POSITIONAL}
        if kinds != {Parameter.VAR_KEYWORD}:
            raise ConfigError(
                f"{cls.__name__} has an `__init__` of its own. Declare each setting as a field, "
                "such as `lags: int = 5`, and set up the rest in `fit`."
            )

    def _fit_to(self, past: Panel) -> Any:
        if self.pooled:
            return self.fit_pooled({s: bars for s, bars in past.bars.items() if len(bars)})
        [(self._symbol, bars)] = past.bars.items()
        return self.fit(bars)

    def _predict_from(self, bars: Panel, origins: Rows) -> Forecast:
        [(self._symbol, frame)] = bars.bars.items()
        answer = self.predict(frame, origins)
        return answer if isinstance(answer, Forecast) else Forecast(prices=answer)

    def _predict_each(self, panel: Panel, origins: Mapping[str, Rows]) -> Iterator[Forecast]:
        """For those symbols in turn. Only a model that runs no outside code is asked so."""
        for symbol in panel.in_turn(origins):
            yield self._predict_from(panel.part({symbol: slice(None)}), origins[symbol])

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.trusted = cls.__module__.startswith("foretest.") and vars(cls).get("trusted", True)
        cls.learns = cls.learns or not cls.trusted

    def __setattr__(self, name: str, value: Any) -> None:
        if name in type(self).model_fields or name.startswith("_"):
            super().__setattr__(name, value)
        else:
            object.__setattr__(self, name, value)

    @field_validator("pooled")
    @classmethod
    def _can_pool(cls, pooled: bool) -> bool:
        if cls.sees_panel and not pooled:
            raise ValueError("this model sees all symbols at once. Remove the setting.")
        if pooled and cls.fit_pooled is Forecaster.fit_pooled and not cls.sees_panel:
            raise ValueError("this model is fitted on one symbol at a time. Remove the setting.")
        return pooled

    @model_validator(mode="after")
    def _threads_count_cores(self) -> Self:
        if not isinstance(self.threads, int) or self.threads < 1:  # a subclass may redeclare it
            raise ValueError("threads is the number of cores for each fit, so it is 1 or more.")
        if self.threads > 1 and not self.can_use_threads():
            raise ValueError("this model is fitted on one core. Remove threads.")
        return self

    @model_validator(mode="after")
    def _declares_only_its_inputs(self) -> Self:
        if unknown := set(self.closes_no_later) - set(self.other_symbols):
            raise ValueError(f'closes_no_later names "{min(unknown)}". Add it to other_symbols.')
        return self


def copied(model: AnyForecaster) -> AnyForecaster:
    try:
        return deepcopy(model)
    except Exception:  # it holds an open session, say, or a tensor with a gradient
        return copy(model)


def _takes(method: Callable[..., Any], arguments: list[str]) -> bool:
    try:
        signature(method).bind("self", *arguments)
    except TypeError:
        return False
    return True


def importance_of(inputs: Sequence[str], losses: Sequence[float]) -> dict[str, float]:
    """From the loss with nothing shuffled, and then that with each input shuffled."""
    intact, *shuffled = map(float, losses)
    shares = [loss / intact - 1 for loss in shuffled] if intact > 0 else []
    return dict(zip(inputs, shares, strict=False))


def cap_notes(rows: int, max_rows: int | None) -> tuple[str, ...]:
    if max_rows is None or rows <= max_rows:
        return ()
    return (f"Training was capped at {max_rows:,} recent rows. Raise max_rows to use more.",)
