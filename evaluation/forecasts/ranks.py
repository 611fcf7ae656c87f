"""How well a forecaster orders the symbols on each date: rank IC, quantiles and turnover.

Every table here has a row a date and a column a symbol, and NaN where a symbol is not ranked.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil, nan

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Columns, Flags, Floats, Rows, as_slice, batches, by_rows, stretches
from foretest.core.kinds import KINDS, Kind, leading_column
from foretest.core.labels import NAIVE
from foretest.core.market.facts import Fact
from foretest.core.market.panel import Market
from foretest.core.ranks import centred_ranks, correlation_of_ranks
from foretest.core.run import Record
from foretest.core.scores import QUANTILES
from foretest.evaluation.backtests.metrics import BPS, ROUNDING, alpha_beta, sharpe_ratio
from foretest.evaluation.forecasts.forward import ForwardReturns, Start, row_means
from foretest.evaluation.forecasts.outcomes import direction

MIN_SYMBOLS = len(QUANTILES)
"""A date with fewer is not scored."""
DECAY_STEPS = (1, 2, 5, 10, 21, 63)


class DateColumns(Columns):
    """A forecaster's scores on one date, at its horizon."""

    forecaster: str
    time: pd.Timestamp
    symbols: int
    rank_ic: float
    rank_ic_open: float
    group_ic: float
    group_ic_open: float
    spread_bps: float
    spread_open_bps: float
    rank_turnover: float


class CrossSection:
    """What the rankings of all forecasters are set against."""

    def __init__(self, market: Market) -> None:
        self.panel, self._market = market.panel, market

    @cached_property
    def returns(self) -> ForwardReturns:
        returns = ForwardReturns(self._market)
        self.panel.block.free_memory()
        return returns

    @cached_property
    def members(self) -> Flags:
        return self.panel.table(Fact.MEMBER) > 0

    @cached_property
    def groups(self) -> Floats | None:
        return self.panel.table(Fact.GROUP) if Fact.GROUP in self.panel.facts else None

    def rankings(self, forecasts: pd.DataFrame) -> Iterator["Ranking"]:
        """One at a time, as each is large: that of every score, and of each other forecaster that
        ever puts enough symbols in an order."""
        relative = forecasts[[kind.column for kind in KINDS if kind.is_relative]]
        if len(self.panel.symbols) < MIN_SYMBOLS and not relative.count().any():
            return
        for (label,), rows in stretches(forecasts, "forecaster"):
            if label != NAIVE:
                ranking = self.ranking(label, forecasts.iloc[rows])
                if ranking.kind.is_relative or len(ranking.rows):
                    yield ranking

    def ranking(self, label: str, forecasts: pd.DataFrame) -> "Ranking":
        kind, values = leading_column(forecasts)
        horizon = int(forecasts["step"].max())
        times, calendar = forecasts["time"].to_numpy(), self.panel.calendar.to_numpy()
        columns = {symbol: column for column, symbol in enumerate(self.panel.symbols)}
        leans = np.full(self.members.shape, nan)
        for (symbol, step), own in stretches(forecasts, "symbol", "step"):
            if step == horizon:
                leans[calendar.searchsorted(times[own]), columns[symbol]] = kind.lean(values[own])
        leans[~self.members] = nan
        dates = np.flatnonzero(_has_order(leans))
        return Ranking(label, kind, horizon, dates, centred_ranks(leans[dates]), self)


@dataclass(frozen=True, eq=False)
class Ranking:
    """One forecaster's order of the universe's members, by their lean at its last step."""

    forecaster: str
    kind: Kind
    horizon: int
    rows: Rows
    """Of the calendar: the dates on which it had an order."""
    ranks: Floats
    market: CrossSection

    @cached_property
    def from_close(self) -> "RankOutcomes":
        return self.outcomes(Start.CLOSE, self.horizon)

    @cached_property
    def from_open(self) -> "RankOutcomes":
        return self.outcomes(Start.OPEN, self.horizon)

    def outcomes(self, start: Start, step: int) -> "RankOutcomes":
        ranks, returns = np.empty((2, *self.ranks.shape))
        spans, scored = np.empty(len(self.rows)), np.empty(len(self.rows), bool)
        for dates in batches(*self.ranks.shape):
            came, spanned = self.market.returns.after(self.rows[dates], start, step)
            ranks[dates] = _among(self.ranks[dates], ~np.isnan(came))
            returns[dates] = np.where(np.isnan(ranks[dates]), nan, came)
            spans[dates] = row_means(spanned)
            scored[dates] = _has_order(ranks[dates]) & _has_order(returns[dates])
        kept, groups = as_slice(np.flatnonzero(scored)), self.market.groups
        rows = self.rows[kept]
        groups = None if groups is None else groups[as_slice(rows)]
        return RankOutcomes(rows, ranks[kept], returns[kept], spans[kept], groups)

    def scores(self) -> dict[str, float]:
        """Its part of the forecasters table."""
        dates, close = self.by_date(), self.from_close
        means = dates.drop(columns=["forecaster", "time", "symbols"]).mean()
        return dict(means) | {
            "dates": len(dates),
            "ic_ratio": sharpe_ratio(close.ic, 1),
            "ic_ratio_open": sharpe_ratio(self.from_open.ic, 1),
            "alpha_bps": BPS * _mean(self.from_open.alpha),
        }

    def by_date(self) -> pd.DataFrame:
        close, later = self.from_close, self.from_open

        def from_open(values: Floats) -> Floats:
            return np.asarray(pd.Series(values, later.rows).reindex(close.rows))

        return DateColumns.of(
            forecaster=pd.Index([self.forecaster]).repeat(len(close.rows)),
            time=self.market.panel.calendar[close.rows],
            symbols=np.count_nonzero(~np.isnan(close.ranks), axis=1),
            rank_ic=close.ic,
            rank_ic_open=from_open(later.ic),
            group_ic=close.group_ic,
            group_ic_open=from_open(later.group_ic),
            spread_bps=BPS * close.spread,
            spread_open_bps=BPS * from_open(later.spread),
            rank_turnover=close.turnover,
        )

    def by_step(self) -> Iterator[dict[str, object]]:
        """Its rows of the ranks table: the same order, against returns over each number of bars."""
        for start, own in {Start.CLOSE: self.from_close, Start.OPEN: self.from_open}.items():
            for step in sorted({*DECAY_STEPS, self.horizon}):
                scores = (own if step == self.horizon else self.outcomes(start, step)).means()
                if scores["dates"]:
                    yield {
                        "forecaster": self.forecaster,
                        "start": str(start),
                        "step": step,
                        **scores,
                    }


@dataclass(frozen=True, eq=False)
class RankOutcomes:
    """A ranking beside the log returns that came. Each score has a value a date."""

    rows: Rows
    ranks: Floats
    returns: Floats
    spans: Floats
    """How many rows of the calendar each date's returns took."""
    groups: Floats | None

    def means(self) -> dict[str, float]:
        return {
            "dates": len(self.rows),
            "rank_ic": _mean(self.ic),
            "ic_ratio": sharpe_ratio(self.ic, 1),
            **dict(zip(QUANTILES, BPS * row_means(self.by_quantile.T), strict=True)),
        }

    @cached_property
    def overlap(self) -> int:
        """How many dates share a bar: 21 if monthly returns are ranked daily, and 5 if weekly."""
        sharing = self.rows.searchsorted(self.rows + np.rint(self.spans)) - np.arange(
            len(self.rows)
        )
        return ceil(np.median(sharing)) if len(sharing) else 1

    @cached_property
    def ic(self) -> Floats:
        return by_rows(_ic, self.ranks, self.returns)

    @cached_property
    def group_ic(self) -> Floats:
        """With scores and returns both ranked within each group, so that picking groups is not
        rewarded. A group weighs as much as it has symbols."""
        if self.groups is None:
            return np.full(len(self.rows), nan)
        return by_rows(_ic_within_groups, self.ranks, self.returns, self.groups)

    @cached_property
    def by_quantile(self) -> Floats:
        """A column a quantile: its mean simple return, less that of all the ranked symbols."""
        return by_rows(_quantile_returns, self.ranks, self.returns)

    @property
    def spread(self) -> Floats:
        return self.by_quantile[:, -1] - self.by_quantile[:, 0]

    @cached_property
    def alpha(self) -> Floats:
        """The simple return of one unit long and one short, weighted by rank, less its beta times
        the ranked symbols' mean return."""
        earned = by_rows(_long_short_return, self.ranks, self.returns)
        market = by_rows(lambda returns: row_means(np.expm1(returns)), self.returns)
        _, beta = alpha_beta(earned, market, 1)
        return np.asarray(earned - np.nan_to_num(beta) * market)

    @property
    def turnover(self) -> Floats:
        """The share of the top and bottom quantiles that was not in them a horizon earlier."""
        shares = by_rows(_newcomers, self.ranks[self.overlap :], self.ranks[: -self.overlap])
        return np.concatenate([np.full(len(self.rows) - len(shares), nan), shares])

    @cached_property
    def sides(self) -> NDArray[np.int8]:
        """1 where score and return lay on the same side of their medians, -1 where they did not,
        and 0 where either was the median, or missing."""
        score, outcome = (by_rows(_side_of_median, each) for each in (self.ranks, self.returns))
        return np.asarray(score * outcome)


def _among(ranks: Floats, is_kept: Flags) -> Floats:
    """Ranked afresh on the dates that lose a symbol."""
    kept = np.where(is_kept, ranks, nan)
    thinned = (~is_kept & ~np.isnan(ranks)).any(axis=1)
    kept[thinned] = centred_ranks(kept[thinned])
    return kept


def _ic(ranks: Floats, returns: Floats) -> Floats:
    return correlation_of_ranks(ranks, centred_ranks(returns))


def _ic_within_groups(ranks: Floats, returns: Floats, groups: Floats) -> Floats:
    within = np.full((2, *ranks.shape), nan)
    for number in pd.unique(groups[~np.isnan(groups)]):
        columns = np.flatnonzero((groups == number).any(axis=0))
        inside = groups[:, columns] == number
        for table, values in zip(within, (ranks, returns), strict=True):
            own = centred_ranks(np.where(inside, values[:, columns], nan))
            table[:, columns] = np.where(inside, own, table[:, columns])
    return correlation_of_ranks(*within)


def quantiles(ranks: Floats) -> Floats:
    """From 0 for the lowest scores. Tied scores share one, so another may be empty."""
    return np.floor((ranks + 0.5) * len(QUANTILES) + ROUNDING)


def _quantile_returns(ranks: Floats, returns: Floats) -> Floats:
    is_ranked, count = ~np.isnan(ranks), len(QUANTILES)
    cells = (quantiles(ranks) + count * np.arange(len(ranks))[:, None])[is_ranked].astype(np.intp)
    sums, counts = (
        np.bincount(cells, weights, len(ranks) * count).reshape(-1, count)
        for weights in (np.expm1(returns[is_ranked]), None)
    )
    overall = sums.sum(axis=1, keepdims=True) / counts.sum(axis=1, keepdims=True)
    return np.asarray(sums / np.where(counts, counts, nan) - overall)


def _long_short_return(ranks: Floats, returns: Floats) -> Floats:
    earned = np.nansum(ranks * np.expm1(returns), axis=1)
    return np.asarray(2 * earned / np.nansum(np.abs(ranks), axis=1))


def _newcomers(ranks: Floats, earlier_ranks: Floats) -> Floats:
    now, before = quantiles(ranks), quantiles(earlier_ranks)
    is_held = (now == 0) | (now == len(QUANTILES) - 1)
    return row_means(np.where(is_held, now != before, nan))


def _side_of_median(table: Floats) -> NDArray[np.int8]:
    counts = np.count_nonzero(~np.isnan(table), axis=1, keepdims=True)
    middle = np.take_along_axis(np.sort(table), np.c_[counts - 1, counts] // 2, axis=1)
    return direction(table - middle.mean(axis=1, keepdims=True))


def ranks_by_date(record: Record) -> pd.DataFrame:
    rankings = CrossSection(record.market).rankings(record.forecasts)
    tables = [ranking.by_date() for ranking in rankings]
    return pd.concat(tables, ignore_index=True) if tables else DateColumns.of_rows([])


def _has_order(table: Floats) -> Flags:
    enough = np.count_nonzero(~np.isnan(table), axis=1) >= MIN_SYMBOLS
    return np.asarray(enough & (np.fmax.reduce(table, axis=1) > np.fmin.reduce(table, axis=1)))


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else nan
