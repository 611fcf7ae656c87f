"""The tables of a tearsheet: quantstats' statistics, steered round its assumptions.

Importing this imports quantstats, which takes a while.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foretest.core.market.calendar import is_intraday
from foretest.core.notation import Column, counted, fine_percent, ratio, whole
from foretest.evaluation.backtests.metrics import bar_returns
from foretest.reports.formats import time_unit
from foretest.reports.periods import MONTH, YEAR, Period, stubs
from foretest.reports.tearsheet.library import stats

WORST_DRAWDOWNS = 10
FEWEST_DAYS = 5

Figures = dict[str, str]
"""Each figure's name, and the figure written out."""

_percent, _ratio = Column("", fine_percent).write, Column("", ratio).write


@dataclass(frozen=True, eq=False)
class Track:
    """One equity curve, as the simple returns that quantstats reads."""

    equity: pd.Series
    equity_over_cash: pd.Series
    bars_per_year: float

    @cached_property
    def over_cash(self) -> "Track":
        """The track of its returns in excess of cash, for every figure that stands for skill."""
        return replace(self, equity=self.equity_over_cash)

    @cached_property
    def returns(self) -> pd.Series:
        """Of each bar, and 0 after ruin, as in the report's own scores."""
        return pd.Series(bar_returns(self.equity.to_numpy()), self.equity.index[1:])

    @cached_property
    def changes(self) -> pd.Series:
        """These compound to the equity itself, which moves on until a ruined account is closed."""
        return self.equity.pct_change().iloc[1:].replace([np.inf, -np.inf, nan], 0.0)

    @cached_property
    def drawdowns(self) -> pd.Series:
        # The cap keeps a curve that never falls, and once doubles, from being read as prices.
        falls = self.changes.min() < 0
        return stats.to_drawdown_series(self.changes if falls else self.changes.clip(upper=0))

    @cached_property
    def days(self) -> pd.Series:
        """The returns of days, or of bars if those are longer. No loss goes beyond -100%."""
        returns = self.returns.clip(lower=-1)
        return compounded(returns, "D") if is_intraday(returns.index) else returns

    @cached_property
    def months(self) -> pd.Series:
        """The whole ones."""
        return compounded(self.days, MONTH.unit).drop(self.stubs(MONTH).index)

    @cached_property
    def years(self) -> pd.Series:
        """The whole ones."""
        return compounded(self.days, YEAR.unit).drop(self.stubs(YEAR).index)

    def stubs(self, period: Period) -> pd.Series:
        """The returns of the months or years that it covers only in part."""
        starts = stubs(self.returns.index.to_numpy(), period, self.bars_per_year)
        return compounded(self.days, period.unit).loc[starts.astype("datetime64[s]")]

    def written(self, rows: list[int]) -> list[str]:
        """The times of those rows of `equity`. Hourly bars keep their midnight."""
        times = self.equity.index.to_numpy()
        return [str(each).replace("T", " ") for each in times[rows].astype(f"M8[{self._unit}]")]

    @cached_property
    def _unit(self) -> str:
        return time_unit(self.equity.index.to_numpy())

    @property
    def days_per_year(self) -> float:
        return self.bars_per_year * len(self.days) / len(self.returns)

    @property
    def day(self) -> str:
        """What to call one of `days`."""
        return "Day" if self.days_per_year > 100 else "Bar"

    @property
    def passes_for_prices(self) -> bool:
        """quantstats takes returns for prices if none is a loss and one is a doubling."""
        return any(each.min() >= 0 and each.max() >= 1 for each in (self.returns, self.days))


def compounded(returns: pd.Series, period: str) -> pd.Series:
    """Over each day, month or year that has a bar."""
    starts = returns.index.to_numpy().astype(f"datetime64[{period}]").astype("datetime64[s]")
    return (1 + returns).groupby(starts).prod() - 1


def key_figures(track: Track) -> Figures:
    """On every bar, so that they are the report's own scores, calculated a second time."""
    returns, excess, year = track.returns, track.over_cash.returns, track.bars_per_year
    # No ratio depends on scale, and returns below 1 are never taken for prices.
    scaled = excess / (1 + excess.abs().max())
    return {
        "Cumulative Return": _percent(stats.comp(track.changes)),
        "CAGR": _percent(_cagr(track)),
        "Sharpe": _ratio(stats.sharpe(scaled, periods=year)),
        "Sortino": _ratio(stats.sortino(scaled, periods=year)),
        "Volatility (ann.)": _percent(stats.volatility(returns, year, prepare_returns=False)),
        "Max Drawdown": _percent(track.drawdowns.min()),
    }


def risk_figures(track: Track) -> Figures:
    days, excess, year = track.days, track.over_cash.days, track.days_per_year
    return {
        "Prob. Sharpe Ratio": _percent(stats.probabilistic_sharpe_ratio(excess, periods=year)),
        "Smart Sharpe": _ratio(stats.smart_sharpe(excess, periods=year)),
        "Smart Sortino": _ratio(stats.smart_sortino(excess, periods=year)),
        "Omega": _ratio(stats.omega(excess, periods=year)),
        "Ulcer Index": _ratio(stats.ulcer_index(days)),
        "Skew": _ratio(stats.skew(days)),
        "Kurtosis": _ratio(stats.kurtosis(days)),
        "Tail Ratio": _ratio(stats.tail_ratio(excess)),
        "Value-at-Risk (95%, normal)": _percent(stats.value_at_risk(days)),
        "Expected Shortfall (95%)": _percent(
            stats.conditional_value_at_risk(days, method="historical")
        ),
    }


def period_figures(track: Track) -> Figures:
    excess = track.over_cash
    periods = {
        track.day: (track.days, excess.days),
        "Month": (track.months, excess.months),
        "Year": (track.years, excess.years),
    }
    figures: Figures = {}
    for name, (returns, over_cash) in periods.items():
        figures |= {
            f"Best {name}": _percent(returns.max()),
            f"Worst {name}": _percent(returns.min()),
            f"Win {name}s": _percent(_as_given(stats.win_rate, over_cash)),
        }
    return figures | {
        "Avg. Up Month": _percent(_as_given(stats.avg_win, excess.months)),
        "Avg. Down Month": _percent(_as_given(stats.avg_loss, excess.months)),
        "Max Consecutive Wins": whole(stats.consecutive_wins(excess.days)),
        "Max Consecutive Losses": whole(stats.consecutive_losses(excess.days)),
        "Payoff Ratio": _ratio(stats.payoff_ratio(excess.days)),
        "Gain/Pain Ratio": _ratio(stats.gain_to_pain_ratio(excess.days)),
    }


def relative_figures(track: Track, benchmark: Track) -> Figures:
    # Without dates, which are the same for both, quantstats is spared a slow comparison of them.
    own, other = (each.over_cash.days.reset_index(drop=True) for each in (track, benchmark))
    greeks = stats.greeks(own, other, track.days_per_year)
    information = stats.information_ratio(own, other) * np.sqrt(track.days_per_year)
    return {
        "Beta": _ratio(greeks["beta"]),
        "Alpha": _percent(greeks["alpha"]),
        "Correlation": _ratio(own.corr(other)),
        "Information Ratio (ann.)": _ratio(information),
    }


def yearly_returns(track: Track, benchmark: Track) -> Iterator[tuple[str, str, str]]:
    own, other = (compounded(each.days, YEAR.unit) for each in (track, benchmark))
    partial, years = track.stubs(YEAR).index, track.returns.index.year
    for start in own.index:
        part = f" (part: {counted(int((years == start.year).sum()), 'bar')})" * (start in partial)
        yield f"{start.year}{part}", _percent(other[start]), _percent(own[start])


def worst_drawdowns(track: Track) -> Iterator[tuple[str, ...]]:
    """When each began, was deepest and was made good; how deep it was, and its days."""
    depths, times = track.drawdowns.to_numpy(), track.equity.index
    edges = np.flatnonzero(np.diff(depths < 0, prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    for spell in np.argsort(np.minimum.reduceat(depths, starts))[:WORST_DRAWDOWNS]:
        start, end = starts[spell], ends[spell]
        lowest = start + depths[start:end].argmin()
        # `times` begins one bar before `depths`, so this start is the peak.
        last = min(end + 1, len(depths))
        peak, trough, recovery = track.written([start, lowest + 1, last])
        yield (
            peak,
            trough,
            recovery if end < len(depths) else "not yet",
            _percent(depths[lowest]),
            whole((times[last] - times[start]).days),
        )


def _cagr(track: Track) -> float:
    if track.equity.iloc[-1] <= 0:
        return -1.0
    return (
        nan if track.passes_for_prices else stats.cagr(track.changes, periods=track.bars_per_year)
    )


def _as_given(statistic: Callable[..., Any], returns: pd.Series) -> float:
    """Months and years can have no loss and a doubling, and must not be taken for prices."""
    return float(statistic(returns, prepare_returns=False)) if len(returns) else nan


class Section(NamedTuple):
    title: str
    caption: str
    rows: list[tuple[str, str, str]]
    """A name, then the benchmark's figure and the strategy's."""


def contents(
    equity: pd.DataFrame, over_cash: pd.DataFrame, bars_per_year: float, traded: bool
) -> dict[str, Any]:
    """What `templates/tearsheet.html` shows."""
    strategy, benchmark = (
        Track(equity[name], over_cash[name], bars_per_year) for name in ("Strategy", "Benchmark")
    )
    key = _section(
        "Key figures",
        f"After costs, on every bar, at {bars_per_year:,.1f} bars per year. "
        "Here and below, ratios, alpha and wins count returns in excess of cash.",
        key_figures(benchmark),
        key_figures(strategy),
    )
    is_full = not (obstacle := _obstacle(strategy, benchmark, traded))
    return {
        "sections": [key, *(_details(strategy, benchmark) if is_full else [])],
        "remarks": [obstacle] if obstacle else _remarks(strategy),
        "span": " to ".join(strategy.written([0, -1])),
        "years": list(yearly_returns(strategy, benchmark)),
        "drawdowns": list(worst_drawdowns(strategy)),
    }


def _details(strategy: Track, benchmark: Track) -> list[Section]:
    def both(measure: Callable[[Track], Figures]) -> tuple[Figures, Figures]:
        return measure(benchmark), measure(strategy)

    return [
        _section(
            "Risk",
            f"From the return of each {strategy.day.lower()}. Not corrected for other trials.",
            *both(risk_figures),
        ),
        _section(
            "Wins and losses",
            f"These count periods, not trades. {_left_out(strategy)}".strip(),
            *both(period_figures),
        ),
        _section("Against the benchmark", "", {}, relative_figures(strategy, benchmark)),
    ]


def _left_out(strategy: Track) -> str:
    """A stub is no month or year, but its loss must not vanish with it."""
    parts = [
        f"{start:{style}} ({_percent(value)})"
        for period, style in ((MONTH, "%b %Y"), (YEAR, "%Y"))
        for start, value in strategy.stubs(period).items()
    ]
    listed = "Only whole months and years count. Left out, with the strategy's return: "
    return f"{listed}{', '.join(parts)}." if parts else ""


def _section(title: str, caption: str, benchmark: Figures, strategy: Figures) -> Section:
    rows = [(name, benchmark.get(name, ""), figure) for name, figure in strategy.items()]
    return Section(title, caption, rows)


def _obstacle(strategy: Track, benchmark: Track, traded: bool) -> str:
    """Why quantstats can give no more than the key figures, if so."""
    if not traded:
        return "This backtest never traded, so it has no further figures."
    if len(strategy.days) < FEWEST_DAYS:
        return f"Further figures need at least {FEWEST_DAYS} days."
    tracks = strategy, benchmark, strategy.over_cash, benchmark.over_cash
    if any(track.passes_for_prices for track in tracks):
        return "Further figures need a losing day."
    return ""


def _remarks(strategy: Track) -> list[str]:
    remarks = []
    if is_intraday(strategy.equity.index):
        remarks.append("The further figures compound the bars into days.")
    if strategy.equity.min() <= 0:
        remarks.append("The account was ruined. The further figures stop at -100%.")
    return remarks
