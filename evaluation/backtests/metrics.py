"""Return and risk from equity at each close: as they are, over cash, and at other costs.

The first value is what the account began with.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import nan, sqrt

import numpy as np

from foretest.core.arrays import Floats
from foretest.core.backtest import Table
from foretest.core.market.calendar import INTEREST_DAYS_A_YEAR

ROUNDING = 1e-14
"""Returns that vary by less than this do not vary."""
INTEREST_YEAR = np.timedelta64(INTEREST_DAYS_A_YEAR, "D")
BPS = 10_000
MOST_STEPS = 100
CLOSE_ENOUGH = 1e-12
"""As a share of the value traded."""


def per_equity(amounts: Floats, equity: Floats) -> Floats:
    """An amount for each bar after the first, as a share of the equity before it; 0 after ruin."""
    if equity.min(initial=1) > 0:
        return amounts / equity[:-1]
    solvent = np.minimum.accumulate(equity[:-1]) > 0
    shares: Floats = np.divide(amounts, equity[:-1], out=np.zeros(len(amounts)), where=solvent)
    return shares


def bar_returns(equity: Floats) -> Floats:
    """The simple return of each bar after the first."""
    return per_equity(equity[1:] - equity[:-1], equity)


def total_return(equity: Floats) -> float:
    return float(equity[-1] / equity[0] - 1) if equity[0] > 0 else -1.0


def has_gained(returns: Floats) -> bool:
    return bool(np.prod(np.maximum(1 + returns, 0)) > 1)


def cagr(equity: Floats, bars_per_year: float) -> float:
    if len(equity) < 2:
        return nan
    with np.errstate(over="ignore"):
        growth = np.power(max(1 + total_return(equity), 0.0), bars_per_year / (len(equity) - 1))
    return float(growth - 1) if np.isfinite(growth) else nan


def drawdowns(equity: Floats) -> Floats:
    """How far equity stands below its peak so far, as 0 or a negative fraction."""
    if equity[0] <= 0:
        return np.full(len(equity), -1.0)
    return equity / np.maximum.accumulate(equity) - 1


def volatility(returns: Floats, bars_per_year: float) -> float:
    if len(returns) < 2:
        return nan
    deviations = returns - returns.mean()
    return sqrt(deviations @ deviations / (len(returns) - 1) * bars_per_year)


def sharpe_ratio(returns: Floats, bars_per_year: float) -> float:
    """Annualised, of returns in excess of cash. NaN if they do not vary."""
    spread = volatility(returns, 1)
    return float(returns.mean()) / spread * sqrt(bars_per_year) if spread > ROUNDING else nan


def sortino_ratio(returns: Floats, bars_per_year: float) -> float:
    """Like the Sharpe ratio, but only losses count as risk. NaN if there were none."""
    losses = np.minimum(returns, 0)
    if not losses.min(initial=0) < -ROUNDING:
        return nan
    downside = sqrt(losses @ losses / len(losses))
    return float(returns.mean()) / downside * sqrt(bars_per_year)


def alpha_beta(returns: Floats, reference: Floats, bars_per_year: float) -> tuple[float, float]:
    """The yearly intercept and the slope of the least-squares line through the two."""
    if not volatility(reference, 1) > ROUNDING:
        return nan, nan
    centred = reference - reference.mean()
    beta = float(centred @ returns / (centred @ centred))
    return float(returns.mean() - beta * reference.mean()) * bars_per_year, beta


def cash_returns(equity: Table) -> Floats:
    """For each bar after the first, what the account would have returned in cash.

    That is the interest on its idle part, plus `cash_rate` on the part that long positions tied
    up. In one run both rates are the same. Keeping them apart lets a comparison hold all its
    backtests to one `cash_rate`, whatever their idle cash earned.
    """
    value, interest, rate = (_floats(equity, name) for name in ("equity", "interest", "cash_rate"))
    if not rate.any():
        return per_equity(interest[1:], value)
    net, gross, futures = (
        _floats(equity, name) for name in ("exposure", "gross_exposure", "long_futures")
    )
    years = np.diff(np.asarray(equity["time"])) / INTEREST_YEAR
    invested = value * np.minimum((gross + net) / 2 - futures, 1)
    return per_equity(interest[1:] + invested[:-1] * rate[1:] * years, value)


def returns_over_cash(equity: Table) -> Floats:
    """For each bar after the first, its return less that of cash. An idle bar's is exactly 0."""
    excess = bar_returns(_floats(equity, "equity")) - cash_returns(equity)
    excess[np.abs(excess) < ROUNDING] = 0.0
    return excess


def equity_over_cash(equity: Table) -> Floats:
    """At each close, what one unit has grown to at `returns_over_cash`."""
    return growth_of(returns_over_cash(equity))


def growth_of(returns: Floats) -> Floats:
    return np.concatenate([[1.0], np.cumprod(1 + returns)])


def _floats(table: Table, name: str) -> Floats:
    return np.asarray(table[name], dtype=float)


@dataclass(frozen=True)
class _CostFree:
    """A backtest's growth before trading costs: on each bar that traded, and over the rest."""

    growth: Floats
    turnover: Floats
    idle_growth: float

    @staticmethod
    def of(equity: Table) -> "_CostFree":
        value, traded, costs = (_floats(equity, name) for name in ("equity", "traded", "costs"))
        turnover = per_equity(traded[1:], value)
        growth = 1 + bar_returns(value) + per_equity(costs[1:], value)
        trading, idle = np.flatnonzero(turnover > 0), np.maximum(growth, 0)
        idle[trading] = 1.0
        return _CostFree(growth[trading], turnover[trading], float(idle.prod() * (value[0] > 0)))

    def total_return(self, bps: float) -> float:
        net = np.maximum(self.growth - bps / BPS * self.turnover, 0)
        return self.idle_growth * float(net.prod()) - 1

    def bps_for(self, total_return: float) -> float:
        """The cost that brings it down to that, by Newton's method on its log growth."""
        wanted = np.log((1 + total_return) / self.idle_growth)
        cost, ruinous = 0.0, float((self.growth / self.turnover).min())
        for _ in range(MOST_STEPS):
            net = self.growth - cost * self.turnover
            step = (np.log(net).sum() - wanted) / (self.turnover / net).sum()
            cost += (step := min(step, (ruinous - cost) / 2))
            if abs(step) < CLOSE_ENOUGH:
                break
        return BPS * float(cost)


def total_return_at_costs(equity: Table, levels_bps: Iterable[float]) -> Floats:
    """The total return of one backtest's positions at each cost per unit of value traded.

    A level stands for commission and slippage together. Financing stays as it was.
    """
    cost_free = _CostFree.of(equity)
    return np.array([cost_free.total_return(level) for level in levels_bps])


def break_even_return(equity: Table) -> float:
    """The total return of cash, which a backtest has to beat to have gained anything."""
    return float(np.prod(1 + cash_returns(equity)) - 1)


def break_even_bps(equity: Table) -> float:
    """The cost level at which it does as well as cash: 0 if it trails even with free trading."""
    cost_free, hurdle = _CostFree.of(equity), break_even_return(equity)
    if not len(cost_free.turnover):
        return np.nan
    return cost_free.bps_for(hurdle) if cost_free.total_return(0) > hurdle else 0.0
