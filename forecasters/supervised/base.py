"""The base of every model that learns from windows of inputs: bars in, labelled samples out."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain, compress
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator, model_validator

from foretest.core.arrays import Flags, Floats, Rows, as_slice, values_after
from foretest.core.errors import DataError, ForetestError, suggest
from foretest.core.kinds import SCORE, VOLATILITY, Forecast
from foretest.core.labels import POOLED
from foretest.core.market.facts import Fact
from foretest.core.market.panel import BAR_COLUMNS, Bars, Panel, union_calendar
from foretest.core.ranks import centred_ranks
from foretest.core.settings import OneOrMore
from foretest.features.ready import READY
from foretest.forecasters.base import FitLog, Forecaster, NothingToReadError, copied, importance_of
from foretest.forecasters.supervised import ranges
from foretest.forecasters.supervised.importance import Losses, shuffled_losses
from foretest.forecasters.supervised.indicators import kim_indicators, warm_up
from foretest.forecasters.supervised.samples import Samples, Scaler, Split, Windows, pool
from foretest.forecasters.targets import VARIANCE_OUTPUTS, Encoding, Prices, Returns, Variances

MIN_SAMPLES = 10

Inputs = Annotated[tuple[Literal["close", "ohlcv", "indicators", "ranges"], ...], OneOrMore]
Window = Annotated[int, Field(ge=1, le=1000)]
Derived = list[tuple[str, Floats | pd.Series]]
"""By name, all of a symbol's inputs but its features, which are columns of its bars already."""


class Supervised(Forecaster):
    """Write `learn`, and a `predict` that starts from `windows`. Pooling comes with it."""

    inputs: Inputs = ("close",)
    """What the model reads: any of close, ohlcv, indicators (Kim's twelve) and ranges."""
    features: Annotated[tuple[str, ...], OneOrMore] = ()
    """Features to read in the place of the default `inputs`: names, formulas, or `ready` for all
    the ready factors."""
    extra_columns: Annotated[tuple[str, ...], OneOrMore] = ()
    """Further columns of the data to read. A gap takes the last value before it."""
    window: Window = 20
    """How many bars of inputs each forecast reads."""
    indicator_set: Literal["level_free", "paper"] = "level_free"
    """Indicators free of the price level, or Kim's exact set with inputs scaled to [-1, 1]."""
    indicator_period: int = Field(5, ge=2, le=250)
    """The look-back of the indicators whose names do not fix one."""

    window_of_features: ClassVar[int | None] = None
    """The default `window` where features are named, if that differs."""

    _input_names: tuple[str, ...]
    _encodings: dict[str, Encoding]
    _scalers: dict[str, Scaler]
    """By symbol, or one under `POOLED`."""
    _past: Panel | None = None
    """While its samples are made."""
    _flaws: Mapping[str, Floats] = {}
    """Of the bars that it is being shown, if it reads their ranges."""

    @abstractmethod
    def learn(self, split: Split) -> FitLog:
        """Fit the model. Pass `split.notes` on in the log."""

    def fit(self, past: pd.DataFrame) -> FitLog:
        return self.fit_pooled({self.symbol: past})

    def fit_pooled(self, pasts: Bars) -> FitLog:
        """Symbols share one scale where they can, or their differences would be scaled away."""
        self._encodings = {symbol: self._encoding_for(past) for symbol, past in pasts.items()}
        derived = {symbol: self._derived(symbol, past) for symbol, past in pasts.items()}
        self._input_names = (*(name for name, _ in next(iter(derived.values()))), *self.features)
        notes = self._fit_scalers(pasts, derived)
        parts = (self._samples(s, pasts[s], derived.pop(s)) for s in self._in_turn(pasts))
        samples = pool(parts, sum(map(len, pasts.values())), len(self._input_names))
        samples, past, self._past = self._labelled(samples), self._past, None
        if past and self.pooled:
            past.block.free_memory()
        split = self._split(samples, union_calendar(pasts), notes)
        return replace(self.learn(split), importance=self._importance(split))

    @property
    def input_names(self) -> tuple[str, ...]:
        """Of a fitted model, in order. A flat window has them all for each bar, oldest first."""
        return self._input_names

    def _importance(self, split: Split) -> Mapping[str, float]:
        if not (self.measure_importance and len(split.validation) and len(self._input_names) > 1):
            return {}
        # Whatever outside code remembers of these questions must reach no forecast.
        asked = copied(self) if self.outside_code() else self
        with suppress(ForetestError):  # a fit to fewer rows may fail where the real one did not
            if losses_on := asked._held_out_losses(split.train):
                budget = self._importance_budget(split.train)
                losses = shuffled_losses(split.validation, losses_on, budget, self.seed)
                return importance_of(self._input_names, losses)
        return {}

    def _held_out_losses(self, train: Samples) -> Losses | None:
        """Those of a fit to no other samples than these, at the last step. On samples that it has
        learned, a model leans on noise too."""
        return None

    def _importance_budget(self, train: Samples) -> int:
        """How many forecasts take a small share of the time of a fit."""
        return min(len(train) // 10, 100_000)

    def windows(self, bars: pd.DataFrame, origins: Rows) -> Windows:
        """The inputs of each origin, scaled as in training."""
        first = max(origins.min(initial=len(bars)) - self.window + 1, 0)
        inputs = self._inputs(bars, self._derived(self.symbol, bars), first)
        return Windows(self._scaler_of(self.symbol)(inputs), origins - first, self.window)

    @property
    def serves_new_symbols(self) -> bool:
        return self.pooled and self.indicator_set != "paper"

    def features_read(self, defined: Sequence[str]) -> Sequence[str]:
        return self.features

    def _fit_to(self, past: Panel) -> Any:
        """A pooled fit learns only from members. A symbol's own fit needs its earlier bars too."""
        has_universe = self.pooled and Fact.MEMBER in past.facts
        if has_universe and not any((past.fact(s, Fact.MEMBER) > 0).any() for s in past.symbols):
            raise DataError(
                "a pooled model learns only from members of the universe, and its training "
                "bars have none. Raise walk_forward.train, or start the universe earlier."
            )
        self._past = past
        with self._knowing_flaws(past):
            return super()._fit_to(past)

    @contextmanager
    def _knowing_flaws(self, bars: Panel) -> Iterator[None]:
        if "ranges" in self.inputs:
            self._flaws = {symbol: bars.fact(symbol, Fact.FLAWS) for symbol in bars.symbols}
        try:
            yield
        finally:
            self._flaws = {}

    def _predict_from(self, bars: Panel, origins: Rows) -> Forecast:
        with self._knowing_flaws(bars):
            forecast = super()._predict_from(bars, origins)
        return self._where_readable(forecast, bars.bars[self.symbol], origins)

    def _where_readable(self, forecast: Forecast, bars: pd.DataFrame, origins: Rows) -> Forecast:
        """It has no view before it has anything to read."""
        if (has_view := self._can_read(bars, origins)).all():
            return forecast
        given = {name: values for name, values in vars(forecast).items() if values is not None}
        return Forecast(**{name: np.where(has_view, v.T, np.nan).T for name, v in given.items()})

    def _can_read(self, bars: pd.DataFrame, origins: Rows) -> Flags:
        is_warm = origins >= self._warm_up + self.window - 1
        if not self._reads_only_features:
            return is_warm
        first = origins.min(initial=len(bars))
        values, rows = self._feature_values(bars, first), origins - first
        is_blank = np.isnan(values[0, rows])  # one feature clears most rows
        is_blank[is_blank] = np.isnan(values[:, rows[is_blank]]).all(axis=0)
        return np.asarray(is_warm & ~is_blank)

    def _in_turn(self, symbols: Iterable[str]) -> Iterable[str]:
        return self._past.in_turn(symbols) if self._past else symbols

    def _fit_scalers(self, pasts: Bars, derived: Mapping[str, Derived]) -> list[str]:
        """Returns a note on each input that had nothing to say."""

        def fitted(symbols: Iterable[str]) -> Scaler:
            return self._scaler_for(
                self._inputs(pasts[s], derived[s], self._warm_up) for s in symbols
            )

        if self.serves_new_symbols:
            self._scalers = {POOLED: fitted(self._in_turn(pasts))}
        else:
            self._scalers = {symbol: fitted([symbol]) for symbol in self._in_turn(pasts)}
        idle = (compress(self._input_names, each.gain == 0) for each in self._scalers.values())
        return list(map(_unused, chain.from_iterable(idle)))

    @property
    def _reads_only_features(self) -> bool:
        return not (self.inputs or self.extra_columns or self.other_symbols)

    def _scaler_of(self, symbol: str) -> Scaler:
        return self._scalers[POOLED if self.serves_new_symbols else symbol]

    def _encoding_of(self, symbol: str) -> Encoding:
        return self._encodings.get(symbol, Returns())

    def _labels(self, symbol: str, close: Floats, origins: Rows) -> Floats:
        return self._encodings[symbol].encode(close, origins, self.horizon)

    def _labelled(self, samples: Samples) -> Samples:
        """With labels that only all symbols together can give."""
        return samples

    @property
    def _warm_up(self) -> int:
        least = ranges.WARM_UP if "ranges" in self.inputs else 1
        return max(least, warm_up(self.indicator_period) if "indicators" in self.inputs else 1)

    def _encoding_for(self, past: pd.DataFrame) -> Encoding:
        return Returns()

    def _scaler_for(self, inputs: Iterable[Floats]) -> Scaler:
        if self.indicator_set == "paper":
            return Scaler.min_max(inputs, -1.0, 1.0)
        return Scaler.standard(inputs)

    def _derived(self, symbol: str, bars: pd.DataFrame) -> Derived:
        encoding = self._encoding_of(symbol)
        columns: Derived = []
        if "close" in self.inputs or "ohlcv" in self.inputs:
            columns.append(("close", encoding.price_input(bars["close"])))
        if "ohlcv" in self.inputs:
            columns += encoding.bar_inputs(bars).items()
        if "indicators" in self.inputs:
            level_free = self.indicator_set == "level_free"
            columns += kim_indicators(bars, self.indicator_period, level_free=level_free).items()
        if "ranges" in self.inputs:
            flaws = self._flaws.get(symbol, np.zeros(len(bars)))[-len(bars) :]
            columns += ranges.range_inputs(bars, flaws).items()
        columns += [(name, _column(bars, name, "extra_columns")) for name in self.extra_columns]
        columns += [
            (name, encoding.price_input(_column(bars, name, "other_symbols")))
            for name in self.other_symbols
        ]
        return columns

    def _inputs(self, bars: pd.DataFrame, derived: Derived, first: int = 0) -> Floats:
        """A row an input, and a column for each bar from the `first`."""
        rows = [np.asarray(values, float)[first:] for _, values in derived]
        if self.features:
            rows.append(self._feature_values(bars, first))
        return np.vstack(rows) if derived else rows[0]

    def _feature_values(self, bars: pd.DataFrame, first: int) -> Floats:
        """By position, as pandas takes longer to look up names than a ridge takes to forecast."""
        places = _places(tuple(bars.columns.to_numpy()), self.features)
        return np.asarray(bars.to_numpy(float).T[places, first:])

    def _samples(self, symbol: str, past: pd.DataFrame, derived: Derived) -> Samples:
        close, times = past["close"].to_numpy(), past.index.to_numpy()
        origins = np.arange(len(past) - self.horizon)
        if self.pooled and self._past:
            origins = origins[self._past.fact(symbol, Fact.MEMBER)[-len(past) :][origins] > 0]
        origins = origins[self._can_read(past, origins)]
        labels = self._labels(symbol, close, origins)
        return Samples(
            features=self._scaler_of(symbol)(self._inputs(past, derived)),
            ends=origins,
            length=self.window,
            targets=labels.astype(np.float32),
            up=values_after(close, origins, labels.shape[1]) > close[origins, None],
            times=times[origins],
            label_times=times[origins + self.horizon],
        )

    def _split(self, samples: Samples, calendar: pd.DatetimeIndex, notes: list[str]) -> Split:
        """Pooled symbols are cut at one time, as they move together and would leak otherwise."""
        held_out = min(self.validation_bars(len(calendar)), len(calendar))
        train, validation = samples, samples[:0]
        if held_out:
            train, validation = samples.split_at(calendar.to_numpy()[-held_out])
        if len(train) < MIN_SAMPLES and self._reads_only_features:
            raise NothingToReadError(
                f"{len(calendar)} training bars, of which {held_out} are for validation, leave "
                f"{len(train)} samples in which a feature has a value, but the model needs "
                f"{MIN_SAMPLES}. Raise walk_forward.train, or give the features shorter windows."
            )
        if len(train) < MIN_SAMPLES:
            raise DataError(
                f"{len(calendar)} training bars leave {len(train)} samples after a window of "
                f"{self.window}, a horizon of {self.horizon} and {held_out} validation bars, but "
                f"the model needs {MIN_SAMPLES}. Raise walk_forward.train, or lower window or "
                "validation."
            )
        if self.validation and not len(validation):
            raise DataError(
                f"validation holds out {held_out} bars, too few for one forecast with a horizon of "
                f"{self.horizon}. Raise validation or walk_forward.train, or set validation to 0."
            )
        return Split(train, validation, samples, tuple(dict.fromkeys(notes)))

    @model_validator(mode="before")
    @classmethod
    def _features_replace_the_defaults(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and given.get("features")):
            return given
        window = {"window": cls.window_of_features} if cls.window_of_features else {}
        return {"inputs": (), **window, **given}

    @field_validator("features")
    @classmethod
    def _spell_out_ready(cls, features: tuple[str, ...]) -> tuple[str, ...]:
        names = (name for each in features for name in (READY if each == "ready" else [each]))
        return tuple(dict.fromkeys(names))

    @model_validator(mode="after")
    def _reads_something(self) -> Self:
        if self._reads_only_features and not self.features:
            raise ValueError("inputs is empty, so the model would read nothing. Add close.")
        return self


class Regressor(Supervised):
    """A supervised model that predicts `targets`, which `forecast` turns into a forecast."""

    target: Literal["returns", "price", "rank", "volatility"] = "returns"
    """Predict log returns over trailing volatility; min-max scaled prices; as a score, the rank of
    the return up to the horizon among all symbols, which makes it `pooled`; or the volatility up to
    the horizon, which has defaults of its own, such as `inputs: ranges`."""

    defaults_for_volatility: ClassVar[Mapping[str, Any]] = {"inputs": ("ranges",), "window": 1}

    @property
    def is_traded(self) -> bool:
        return self.target != "volatility"

    def forecast(self, bars: pd.DataFrame, origins: Rows, outputs: Floats) -> Forecast:
        """From outputs of shape (origins, horizon)."""
        if self.target == "rank":
            return Forecast(score=outputs[:, 0])
        close, encoding = bars["close"].to_numpy(), self._encoding_of(self.symbol)
        if self.target == "volatility":
            return Forecast(volatility=Variances().decode(close, origins, outputs))
        return Forecast(log_returns=encoding.decode(close, origins, outputs.astype(np.float64)))

    def _losses_of(self, outputs: Floats, samples: Samples) -> Floats:
        """From the outputs for the last step."""
        targets = samples.targets[:, -1].astype(np.float64)
        if self.target == "volatility":
            return VOLATILITY.loss(np.sqrt(np.clip(outputs, *VARIANCE_OUTPUTS)), np.sqrt(targets))
        return np.asarray((outputs - targets) ** 2)

    def _encoding_for(self, past: pd.DataFrame) -> Encoding:
        return Prices.spanning(past["close"].to_numpy()) if self.target == "price" else Returns()

    def _scaler_for(self, inputs: Iterable[Floats]) -> Scaler:
        if self.target == "price":
            return Scaler.min_max(inputs, 0.0, 1.0)
        return super()._scaler_for(inputs)

    @property
    def serves_new_symbols(self) -> bool:
        return super().serves_new_symbols and self.target != "price"

    def _labels(self, symbol: str, close: Floats, origins: Rows) -> Floats:
        if self.target == "rank":
            return SCORE.label(close, origins, self.horizon)[:, None]
        if self.target == "volatility":
            return Variances().encode(close, origins, self.horizon)
        return super()._labels(symbol, close, origins)

    def _labelled(self, samples: Samples) -> Samples:
        """Ranks with a mean of 0 and a deviation of about 1."""
        if self.target != "rank":
            return samples
        counts = np.bincount(pd.factorize(samples.times.view(np.int64))[0])
        if len(samples) and counts.max() < 2:
            raise DataError("target is rank, but there are never two symbols to rank. Add some.")
        is_sample = np.arange(counts.max(initial=0)) < counts[:, None]
        by_time = np.full(is_sample.shape, np.nan)
        by_time[is_sample] = samples.targets[:, 0]
        ranks = centred_ranks(by_time)[is_sample] * np.sqrt(12)
        has_rivals = as_slice(np.flatnonzero((counts > 1).repeat(counts)))
        return replace(samples, targets=ranks[:, None].astype(np.float32))[has_rivals]

    @model_validator(mode="before")
    @classmethod
    def _ranks_are_pooled(cls, given: Any) -> Any:
        is_rank = isinstance(given, dict) and given.get("target") == "rank"
        return {"pooled": True, **given} if is_rank else given

    @model_validator(mode="before")
    @classmethod
    def _volatility_has_its_own_defaults(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and given.get("target") == "volatility"):
            return given
        inputs = {"inputs": ()} if given.get("features") else {}
        return {**cls.defaults_for_volatility, **inputs, **given}

    @model_validator(mode="after")
    def _can_rank(self) -> Self:
        if self.target == "rank" and not self.pooled:
            raise ValueError("target rank compares symbols, so it is pooled. Remove pooled: false.")
        return self


def _column(bars: pd.DataFrame, name: str, setting: str) -> pd.Series:
    if name not in bars:
        extras = [column for column in bars if column not in BAR_COLUMNS]
        raise DataError(f'{setting}: the data has no column "{name}". {suggest(name, extras)}')
    return bars[name].replace([np.inf, -np.inf], np.nan).ffill()


@lru_cache(maxsize=16)
def _places(columns: tuple[str, ...], wanted: tuple[str, ...]) -> slice | list[int]:
    """A slice where it can be, which copies nothing."""
    places = list(map(columns.index, wanted))
    span = slice(places[0], places[0] + len(wanted))
    return span if columns[span] == wanted else places


def _unused(name: str) -> str:
    return f'The input "{name}" was missing or constant in a training window, and ignored there.'
