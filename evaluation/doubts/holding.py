"""What a holder pays or earns that no price shows: a last payout, exchange rates and interest."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats
from foretest.core.kinds import leading_kind
from foretest.core.market.calendar import YEAR
from foretest.core.market.rates import is_currency_pair
from foretest.core.market.silences import Silence, endings
from foretest.core.run import Record
from foretest.evaluation.backtests.curves import EquityCurve
from foretest.evaluation.backtests.metrics import ROUNDING, per_equity
from foretest.evaluation.doubts.base import Doubt

NEAR_THE_HIGH = 0.8
"""A symbol that ends below this share of its year's highest close may have failed."""
LEAST_PREMIUM = 0.1
"""A bid for a company lifts its price by at least so much in one bar."""
USUAL_CASH_RATE = 0.05


class _Ending(NamedTuple):
    last_trade: pd.Timestamp
    paid_out: pd.Timestamp
    close: float
    has_failed: bool
    """Under this reading."""


class Delistings(Doubt):
    """One `delisting_return` cannot be true of failures and takeovers alike. Without one, all but
    the plain takeovers are worthless here. With one, only those that had fallen earn it."""

    rests_on = "what symbols paid when they ended"

    @property
    def advice(self) -> str:
        if self.record.market.delisting_return is None:
            return (
                "it shows none if all but plain takeovers were worthless. Set "
                "data.delisting_return."
            )
        return (
            "it shows none if only symbols that had fallen earn data.delisting_return, from their "
            "last trade. End each symbol's bars at what its holders got, and set it to 0."
        )

    def returns(self, curve: EquityCurve) -> Floats | None:
        """Whoever held at the last trade takes the loss, even if a padded bar let them sell."""
        if not self._endings:
            return None
        stated = self.record.market.delisting_return or 0.0
        times, amounts = [], []
        for symbol, own in self.fills_by_symbol(curve, self._endings):
            ending = self._endings[symbol]
            is_later = own["time"] > ending.last_trade
            paid = -own["size"][is_later & (own["reason"] == "delisting")].sum() * stated
            due = own["size"][~is_later].sum() * self._failure_return * ending.has_failed
            times.append(ending.paid_out)
            amounts.append((paid - due) * ending.close * own["point_value"].iloc[-1])
        part = _by_bar(curve, pd.DatetimeIndex(times), np.array(amounts))
        return np.where(np.abs(part) > ROUNDING, part, 0.0)

    def reread(self, label: str) -> Record | None:
        """Only a ranking counts the payouts."""
        if not (self._endings and leading_kind(self.forecasts_of(label)).is_relative):
            return None
        sold = frozenset(symbol for symbol, each in self._endings.items() if not each.has_failed)
        other = replace(self.record.market, delisting_return=self._failure_return, taken_over=sold)
        return replace(self.record, market=other)

    @property
    def _failure_return(self) -> float:
        return self.record.market.delisting_return or -1.0

    @cached_property
    def _endings(self) -> dict[str, _Ending]:
        """There are none to doubt if the user says that the last closes are what holders got."""
        market = self.record.market
        if market.delisting_return == 0:
            return {}
        ended = endings(market.panel).items()
        return {name: self._ending(name, own) for name, own in ended if name not in market.futures}

    def _ending(self, symbol: str, silence: Silence) -> _Ending:
        market = self.record.market
        last_trade, paid_out = market.calendar[[silence.last_trade, silence.start]]
        in_last_year = market.panel.times(symbol) >= last_trade - YEAR
        close = market.panel.values(symbol, "close")[in_last_year]
        has_fallen = close[-1] < NEAR_THE_HIGH * close.max()
        had_a_bid = (close[1:] >= (1 + LEAST_PREMIUM) * close[:-1]).any()
        has_failed = has_fallen or (market.delisting_return is None and not had_a_bid)
        return _Ending(last_trade, paid_out, close[-1], has_failed)


class ExchangeRates(Doubt):
    """A rate may be older than the prices that it converts, and they give away its next move."""

    rests_on = "moves of exchange rates"
    advice = (
        "it shows none in each share's own currency. A rate that is older than the prices can be "
        "foretold from them, but not traded."
    )

    def returns(self, curve: EquityCurve) -> Floats | None:
        gains = curve.column("currency_gain")[1:]
        return per_equity(gains, curve.equity) if gains.any() else None


class Carry(Doubt):
    """A currency that pays more interest tends to fall by as much, and its shorts must pay it."""

    rests_on = "the slow drift of currency pairs"
    advice = (
        "it shows none if that drift was the gap between their interest rates. Give each pair's "
        "gap as its `funding`."
    )

    def returns(self, curve: EquityCurve) -> Floats | None:
        if not self._drifts:
            return None
        part = np.zeros(len(curve.equity) - 1)
        for symbol, own in self.fills_by_symbol(curve, self._drifts):
            drift = self._drifts[symbol]
            stakes = np.r_[0.0, own["size"].cumsum() * own["point_value"]]
            held = stakes[own["time"].searchsorted(drift.index, side="right")]
            part += _by_bar(curve, drift.index, held * drift.to_numpy())
        return part

    @cached_property
    def _drifts(self) -> dict[str, pd.Series]:
        """For each bar, in points: the mean return of the year around it."""
        market, drifts = self.record.market, {}
        for symbol in filter(is_currency_pair, market.panel.symbols):
            if symbol not in market.perpetuals:
                close = pd.Series(market.panel.values(symbol, "close"), market.panel.times(symbol))
                mean = close.pct_change().rolling(YEAR, center=True).mean()
                drifts[symbol] = (mean * close.shift()).dropna()
        return drifts


class Interest(Doubt):
    """A share's price pays for the money that it ties up, and a future's does not. So to buy one
    and short the other earns the interest on cash, at no risk."""

    rests_on = "cash earning no interest"
    advice = f"it shows none if cash earned {USUAL_CASH_RATE:.0%} a year. Set broker.cash_rate."

    def returns(self, curve: EquityCurve) -> Floats | None:
        market = self.record.market
        is_mixed = 0 < len(market.futures) < len(market.panel.symbols)
        if not is_mixed or curve.cash_rate:
            return None
        return -curve.interest_on_futures(USUAL_CASH_RATE)


def _by_bar(curve: EquityCurve, times: pd.Index, amounts: Floats) -> Floats:
    """Money as returns. The curve may cover only some of the times."""
    sums = pd.Series(amounts, times).groupby(level=0).sum()
    return per_equity(sums.reindex(curve.bars["time"][1:], fill_value=0.0).to_numpy(), curve.equity)
