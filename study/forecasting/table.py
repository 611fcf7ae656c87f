"""The forecasts with their intervals, and as the long table of `Record.forecasts`."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, chain, pairwise, product, starmap
from math import inf, log, sqrt
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy.ndimage import rank_filter

from foretest.core.arrays import Floats, Rows
from foretest.core.kinds import KINDS, RETURN, Forecasts, Kind, SymbolForecasts, Views, leading
from foretest.core.market.facts import Fact
from foretest.core.market.panel import Market, Panel
from foretest.core.run import FORECAST_COLUMNS
from foretest.core.volatility import trailing_volatility
from foretest.study.folds import Fold, first_origins

WINDOW = 1000
"""How many of the latest errors an interval is drawn from."""
MIN_ERRORS = 20
FEEDBACK = 0.1
"""By about what share a miss one step ahead widens the next interval."""
LEAST_STRETCH = 0.25

_DTYPES = {"time": "datetime64[us]", "step": np.int64, "fold": np.int64}
_TEXT, _CHUNK = pa.large_string(), 2**20
_BLANK = pd.Series(np.broadcast_to(np.nan, 2**40), copy=False)
"""It takes no memory. While it lives, pandas copies any part of it that somebody writes to."""


class _Origins:
    """What all forecasters of a symbol share."""

    def __init__(self, panel: Panel, symbol: str, folds: list[Fold]) -> None:
        spans = [(fold.number, fold.spans[symbol]) for fold in folds if symbol in fold.spans]
        self._numbers, self._starts, self._splits, stops = np.array(
            [(number, span.start, span.split, span.stop) for number, span in spans]
        ).T
        self._lengths = stops - self._splits
        self.history = panel.values(symbol, "close")
        self.rows = slice(self._splits[0], None)
        self.times = panel.stamps(symbol)[self.rows]
        self._lift = panel.fact(symbol, Fact.LIFT)

    def with_returns_only(self, forecasts: SymbolForecasts) -> SymbolForecasts:
        """No return starts at a price of zero or less, so there is no view there."""
        if not (is_lifted := self._lift[self.rows, None] > 0).any():
            return forecasts
        views = {kind: np.where(is_lifted, np.nan, each) for kind, each in forecasts.views.items()}
        return replace(forecasts, views=views)

    def columns(
        self, forecasts: SymbolForecasts, step: int, kinds: Iterable[Kind]
    ) -> dict[str, Any]:
        """Each is an array, or one value for all rows."""
        close = self.history[self.rows]
        said = {
            kind.column: kind.to_column(values[:, step - 1 if kind.has_steps else 0], close)
            for kind, values in forecasts.views.items()
            if kind.has_steps or step == forecasts.horizon
        }
        bounds: list[Any] = [each[:, step - 1] for each in forecasts.interval or ()]
        base_rates = _up_share(self.history, self._starts, self._splits, step)
        known, lift = np.where(self._lift > 0, np.nan, self.history), self._lift[self.rows]
        actual = np.append(known[self.rows], [np.nan] * step)[step:]
        return {
            "time": self.times,
            "step": step,
            "fold": self._numbers.repeat(self._lengths),
            "close": close - lift,
            **{kind.column: said.get(kind.column, np.nan) for kind in kinds},
            **dict(zip(("lower", "upper"), bounds or [np.nan, np.nan], strict=True)),
            "actual": np.where(lift > 0, np.nan, actual),
            "base_rate": base_rates.repeat(self._lengths),
        }


@dataclass(frozen=True, eq=False)
class ForecastTables(Mapping[str, pd.DataFrame]):
    """Each forecaster's table, by label. It is a view of the one that holds them all."""

    whole: pd.DataFrame
    rows: Mapping[str, slice]

    def __getitem__(self, label: str) -> pd.DataFrame:
        return self.whole.iloc[self.rows[label]].reset_index(drop=True)

    def __contains__(self, label: object) -> bool:
        return label in self.rows

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, labels: Collection[str]) -> "ForecastTables":
        kept = {label: self[label] for label in self if label in labels}
        if len(kept) == len(self):
            return self
        whole = pd.concat([self.whole.iloc[:0], *kept.values()], ignore_index=True)
        return ForecastTables(whole, _end_to_end({s: len(each) for s, each in kept.items()}))


class Tabulator:
    def __init__(self, market: Market, folds: list[Fold], level: float) -> None:
        self._level, tested = level, first_origins(folds)
        symbols = filter(tested.__contains__, market.panel.symbols)
        self._origins = {symbol: _Origins(market.panel, symbol, folds) for symbol in symbols}

    def with_intervals(self, forecasts: Forecasts) -> Forecasts:
        def interval(symbol: str, views: Views) -> tuple[Floats, Floats] | None:
            if RETURN not in views:
                return None
            own = self._origins[symbol]
            rows = np.arange(len(own.history))[own.rows]
            return conformal_interval(own.history, rows, views[RETURN], self._level)

        forecasts = {s: self._origins[s].with_returns_only(own) for s, own in forecasts.items()}
        return {s: replace(own, interval=interval(s, own.views)) for s, own in forecasts.items()}

    def tables(self, by_label: Mapping[str, Forecasts]) -> ForecastTables:
        """The table is a wide study's largest thing, so each column is filled where it stays."""
        steps = {label: _steps(each) for label, each in by_label.items()}
        counts = np.array([len(each.times) for each in self._origins.values()])
        sizes = {label: len(own) * int(counts.sum()) for label, own in steps.items()}
        kinds = {kind for each in by_label.values() for kind in next(iter(each.values())).views}
        blank, size = {kind.column for kind in KINDS if kind not in kinds}, sum(sizes.values())
        columns = {
            name: _BLANK.iloc[:size] if name in blank else np.empty(size, _DTYPES.get(name, float))
            for name in FORECAST_COLUMNS[2:]
        }
        start = 0
        for label, (symbol, origins) in product(by_label, self._origins.items()):
            for step in steps[label]:
                rows = slice(start, start := start + len(origins.times))
                for name, values in origins.columns(by_label[label][symbol], step, kinds).items():
                    columns[name][rows] = values
        symbols = cache(lambda each: pa.array(self._origins, _TEXT).take(_each(counts * each)))
        names = {
            "symbol": _texts(symbols(len(own)) for own in steps.values()),
            "forecaster": _texts(chain.from_iterable(starmap(_repeated, sizes.items()))),
        }
        return ForecastTables(pd.DataFrame(names | columns, copy=False), _end_to_end(sizes))


def _steps(forecasts: Forecasts) -> range:
    one = next(iter(forecasts.values()))
    return range(1 if leading(one.views).has_steps else one.horizon, one.horizon + 1)


def _end_to_end(sizes: Mapping[str, int]) -> dict[str, slice]:
    edges = pairwise(accumulate(sizes.values(), initial=0))
    return dict(zip(sizes, starmap(slice, edges), strict=True))


def _each(counts: Rows) -> NDArray[np.int32]:
    return np.arange(len(counts), dtype=np.int32).repeat(counts)


def _repeated(text: str, count: int) -> list[pa.Array]:
    chunk = pa.repeat(pa.scalar(text, _TEXT), min(count, _CHUNK))
    return [chunk[: count - start] for start in range(0, count, _CHUNK)]


def _texts(chunks: Iterable[pa.Array]) -> pd.Series:
    """A chunk that comes many times takes memory once."""
    return pd.Series(pa.chunked_array(list(chunks), _TEXT), dtype="str", copy=False)


def _up_share(close: Floats, starts: Rows, splits: Rows, step: int) -> Floats:
    """For each training window, the share of its moves over `step` bars that were up."""
    ups_before = np.append(0, close[step:] > close[:-step]).cumsum()
    ends = np.maximum(splits - step, starts)
    ups = ups_before.take(ends, mode="clip") - ups_before.take(starts, mode="clip")
    share: Floats = ups / np.where(ends > starts, ends - starts, np.nan)
    return share


def conformal_interval(
    close: Floats, origins: Rows, log_returns: Floats, level: float
) -> tuple[Floats, Floats]:
    """The prices that should hold a share `level` of outcomes; NaN until enough errors are known.

    `close` is one symbol's whole history and `origins` are consecutive rows of it. The forecasts
    and both bounds have a row an origin and a column a step. Errors are in units of their origin's
    volatility, and count from the close of their target bar.
    """
    volatility = trailing_volatility(close)[origins]
    reach = np.full(log_returns.shape, np.nan)
    with np.errstate(all="ignore"):  # a wild forecast has no bounds
        for step in range(1, min(log_returns.shape[1] + 1, len(origins))):
            moves = np.log(close[origins[step:]] / close[origins[:-step]])
            scores = np.abs(moves - log_returns[:-step, step - 1]) / volatility[:-step]
            has_view = ~np.isnan(scores)
            known = np.r_[np.zeros(step, np.intp), has_view.cumsum()]
            quantiles = np.r_[np.nan, _running_quantile(scores[has_view], level)][known]
            stretches = _stretches(scores / quantiles[:-step], step, level)
            reach[:, step - 1] = quantiles * stretches * volatility
        lower, upper = (close[origins, None] * np.exp(log_returns + s * reach) for s in (-1, 1))
    defined = np.isfinite(upper) & (upper > 0)
    return np.where(defined, lower, np.nan), np.where(defined, upper, np.nan)


def _running_quantile(scores: Floats, level: float) -> Floats:
    """At each score, the `ceil((n + 1) * level)`-th smallest of the latest n; NaN if too few."""
    window = max(WINDOW, round(10 / (1 - level)))
    ranks = np.ceil(np.arange(1, window + 2) * level - 1e-9)
    # A rank filter has one rank and one width. So the slots that no score fills yet hold
    # infinities, in such an order that a low one leaves whenever the wanted rank rises.
    padding = np.where(np.diff(ranks) > 0, -np.inf, np.inf)
    quantiles: Floats = rank_filter(
        np.r_[padding, scores], int(ranks[-1]) - 1, size=window, origin=(window - 1) // 2
    )[window:]
    quantiles[: MIN_ERRORS - 1] = np.nan
    return np.where(np.isinf(quantiles), np.nan, quantiles)


def _stretches(ratios: Floats, step: int, level: float) -> Floats:
    """A factor on each origin's quantile, from each error's ratio to its own quantile.

    Misses raise it and hits lower it, so that they balance at `level`, as in Gibbs and Candes's
    (2021) adaptive conformal inference. Past errors alone are too small for a model of price
    levels, whose errors grow as prices leave the range that it learned.
    """
    rate = FEEDBACK / sqrt(step)  # overlapping forecasts miss together
    up, down, least = rate * level, rate * (1 - level), log(LEAST_STRETCH)
    logs, latest = [0.0] * step, 0.0
    for needed in np.log(ratios).tolist():
        if needed <= logs[-step]:
            if latest > least:
                latest -= down
        elif needed < inf:  # otherwise no stretch could have helped, or there was no interval
            latest += up
        logs.append(latest)
    return np.exp(logs)
