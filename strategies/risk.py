"""Sizing a portfolio to a volatility target, from each symbol's risk and past correlations."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from foretest.core.arrays import Floats, Rows
from foretest.core.market.calendar import YEAR
from foretest.core.volatility import FLOOR, trailing_volatility
from foretest.sim.engine.account import Holding
from foretest.sim.engine.bars import DAY
from foretest.sim.engine.terms import CLOSE

HALF_LIFE = 60
"""Of correlations, in bars. They change more slowly than volatilities, and take more data."""
WINDOW = 4 * HALF_LIFE
FEWEST_MOVES = 20
"""With fewer, a symbol is taken to move with the rest of the portfolio."""
CALMEST = 0.25
"""No symbol is sized as if calmer than this share of the median, or a pinned one would take all."""
MOST_CONVICTION = 2.0
"""The most that one decision may aim at, as a multiple of the target."""
CONVICTION_DECAY = 0.5 ** (1 / HALF_LIFE)


class Risks(NamedTuple):
    """Two tables, with a row of the calendar by a symbol. A row knows nothing of later ones."""

    volatility: Floats
    """Yearly, in the account's currency. It is infinite until a symbol's price has moved."""
    shocks: Floats
    """Each return over its trailing volatility, and 0 where the symbol has no bar."""

    @classmethod
    def of(cls, holdings: Sequence[Holding], forecasts: Sequence[Floats | None], rows: int) -> Self:
        risks = cls(np.full((rows, len(holdings)), np.inf), np.zeros((rows, len(holdings))))
        for column, (holding, forecast) in enumerate(zip(holdings, forecasts, strict=True)):
            if len(own_rows := holding.history.rows):
                volatility, risks.shocks[own_rows, column] = _own_risk(holding, forecast)
                spans = np.diff(own_rows, append=rows)
                risks.volatility[own_rows[0] :, column] = volatility.repeat(spans)
        return risks

    def sized(self, row: int, columns: Rows, weights: Floats, target: float) -> Floats:
        """Those symbols' weights, each over its own volatility, and together at the target."""
        volatility = self.volatility[row, columns]
        if not (is_known := np.isfinite(volatility)).any():
            return np.zeros(len(weights))
        weights = weights / np.maximum(volatility, CALMEST * np.median(volatility[is_known]))
        shocks = self.shocks[max(row + 1 - WINDOW, 0) : row + 1, columns]
        together = combined_risk(weights * np.where(is_known, volatility, 0.0), shocks)
        return weights * target / max(together, 1e-12)  # a perfect hedge has no risk


def combined_risk(risks: Floats, shocks: Floats) -> float:
    """The root of `risks @ correlations @ risks`, in time that grows only as the symbols do."""
    if len(risks) == 1:
        return float(abs(risks[0]))
    is_young = np.count_nonzero(shocks, axis=0) < FEWEST_MOVES
    age = np.arange(len(shocks))[::-1, None]
    faded = shocks[:, ~is_young] * 0.5 ** (age / HALF_LIFE / 2)
    portfolio = faded @ (risks[~is_young] / np.linalg.norm(faded, axis=0))
    return float(np.linalg.norm(portfolio) + np.abs(risks[is_young]).sum())


def within_leverage(weights: Floats, margin_shares: Floats) -> Floats:
    """All are cut alike, so that the portfolio keeps its shape."""
    return weights / max(float(np.abs(weights) @ margin_shares), 1.0)


class Conviction:
    """A rule that varies its size goes on doing so, around the target."""

    def __init__(self) -> None:
        self._squares = self._count = 0.0

    def of(self, weights: Floats, members: int) -> float:
        """The largest position, up to a full one, against that of the recent decisions."""
        size = min(float(np.abs(weights).max()) * members, 1.0)
        self._squares = CONVICTION_DECAY * self._squares + size**2
        self._count = CONVICTION_DECAY * self._count + 1
        return min(size / float(np.sqrt(self._squares / self._count)), MOST_CONVICTION)


def _own_risk(holding: Holding, forecast: Floats | None) -> tuple[Floats, Floats]:
    """A symbol's yearly volatility and its shock, by bar."""
    history, terms = holding.history, holding.terms
    days, close = np.asarray(history.days), np.asarray(history.close)
    close = worth = np.where(close > 0, close, np.nan)  # a future's may have no return
    if terms.rates and not terms.is_future:  # only a future's gains are in its currency
        worth = close * np.asarray(terms.rates[CLOSE])[history.rows]
    volatility = _trailing(worth)
    shocks = np.nan_to_num(np.diff(np.log(worth), prepend=np.nan) / volatility)
    if forecast is not None:
        currency_effect = np.nan_to_num(volatility / _trailing(close), nan=1.0)
        volatility = np.where(forecast > 0, forecast * currency_effect, volatility)
    bars_a_day = np.r_[np.inf, np.arange(1, len(days)) / (days[1:] - days[0])]
    return np.fmin(volatility * np.sqrt(bars_a_day * (YEAR / DAY)), np.inf), shocks


def _trailing(close: Floats) -> Floats:
    """NaN until the price has moved."""
    volatility = trailing_volatility(close)
    return np.where(volatility > FLOOR, volatility, np.nan)
