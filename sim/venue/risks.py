"""What a volatility target is sized by: each symbol's volatility and its past shocks."""

from functools import cached_property

import numpy as np

from foretest.core.arrays import Floats
from foretest.core.kinds import VOLATILITY, Forecasts
from foretest.core.market.calendar import YEAR
from foretest.core.market.facts import Fact, Flaw
from foretest.core.volatility import FLOOR, trailing_volatility
from foretest.sim.engine.risk import HALF_LIFE, WINDOW, Risk, Risks, Sizer
from foretest.sim.native.records import Memory
from foretest.sim.venue.outlook import by_bar
from foretest.sim.venue.venue import DAY, Venue

FADING = 0.5 ** (np.arange(WINDOW) / HALF_LIFE / 2)


def new_sizer(memory: Memory) -> Sizer:
    return Sizer(memory, FADING, np.empty(WINDOW))


class Volatilities:
    """It holds later rows, so keep it from strategies."""

    def __init__(self, venue: Venue, forecasts: Forecasts | None) -> None:
        """`forecasts` are those that the setting `volatility_from` names."""
        self._venue, self._forecasts = venue, forecasts

    def forecast(self, symbol: int) -> Floats | None:
        """By bar."""
        if self._forecasts is None:
            return None
        own, bars = self._forecasts.get(self._venue.symbols[symbol]), len(self._venue.rows[symbol])
        if not own or VOLATILITY not in own.views:
            return np.full(bars, np.nan)
        return by_bar(own, own.views[VOLATILITY], np.full(bars, own.horizon))

    @cached_property
    def risks(self) -> Risks:
        venue = self._venue
        shocks = np.zeros((len(venue.symbols), venue.size))

        def volatility_noting_shocks(symbol: int) -> Floats:
            volatility, shocks[symbol, venue.rows[symbol]] = self._own_risk(symbol)
            return volatility

        risks = Risks(venue.memory)
        for own in zip(venue.by_row(volatility_noting_shocks, np.inf), shocks, strict=True):
            risks.append(Risk(venue.memory, *own))
        return risks

    def _own_risk(self, symbol: int) -> tuple[Floats, Floats]:
        """Its yearly volatility and its shock, by bar."""
        venue = self._venue
        terms, rows, close = venue.terms[symbol], venue.rows[symbol], venue.prices(symbol, "close")
        close = worth = np.where(close > 0, close, np.nan)  # a future's may have no return
        if terms.rates and not terms.is_future:  # only a future's gains are in its currency
            at_close = terms.rates.at_close
            worth = close * np.array([at_close[row] for row in rows.tolist()])
        days, flaws = venue.days[rows], venue.fact(symbol, Fact.FLAWS)
        traded = flaws.astype(np.int64) & Flaw.NO_TRADE == 0
        traded[:1] = True
        last_traded = traded.cumsum() - 1  # a halt would pass for calm
        per_bar = _trailing(worth[traded])[last_traded]
        shocks = np.nan_to_num(np.diff(np.log(worth), prepend=np.nan) / per_bar)
        volatility = per_bar * _root_of_bars_a_year(days[traded])[last_traded]
        if (forecast := self.forecast(symbol)) is not None:
            yearly = _root_of_bars_a_year(days)
            # What a forecaster, which reads every bar in the symbol's own currency, cannot know.
            correction = np.nan_to_num(volatility / (_trailing(close) * yearly), nan=1.0)
            volatility = np.where(forecast > 0, forecast * yearly * correction, volatility)
        return np.fmin(volatility, np.inf), shocks


def _root_of_bars_a_year(days: Floats) -> Floats:
    """By the bars seen so far. It is infinite on the first."""
    bars_a_day = np.r_[np.inf, np.arange(1, len(days)) / (days[1:] - days[0])]
    return np.asarray(np.sqrt(bars_a_day * (YEAR / DAY)))


def _trailing(close: Floats) -> Floats:
    """NaN until the price has moved."""
    volatility = trailing_volatility(close)
    return np.where(volatility > FLOOR, volatility, np.nan)
