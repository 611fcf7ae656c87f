"""What a holder pays or earns that no price shows: a failed company's last loss, and interest."""

import re
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats
from foretest.core.backtest import frame_of
from foretest.core.kinds import leading_column
from foretest.core.market.calendar import YEAR
from foretest.core.market.silences import last_trades
from foretest.core.run import Record
from foretest.evaluation.backtests.curves import EquityCurve
from foretest.evaluation.backtests.metrics import ROUNDING, per_equity
from foretest.evaluation.doubts.base import Doubt

USUAL_CASH_RATE = 0.05
_CURRENCY = (
    "(?:AED|ARS|AUD|BRL|CAD|CHF|CLP|CNH|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES"
    "|KRW|KZT|MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR)"
)
_CURRENCY_PAIR = re.compile(rf"{_CURRENCY}(?:[/_.-]?{_CURRENCY}(?:=X)?|=X)", re.IGNORECASE)


class Delistings(Doubt):
    """Unless the user says what holders got, a symbol that ended may have been worth nothing."""

    rests_on = "the last closes of symbols that ended"

    @property
    def advice(self) -> str:
        if self.record.market.delisting_return is None:
            return "it shows none if they were then worthless. Set data.delisting_return."
        return "it sold them on later bars that only repeat that close. Remove those bars."

    def returns(self, curve: EquityCurve) -> Floats | None:
        """Whoever held at the last trade takes the loss, even if a padded bar let them sell."""
        market, stated = self.record.market, self.record.market.delisting_return
        if stated == 0 or not self._ended:
            return None
        fills, times, amounts = _fills(self.record, curve), [], []
        for symbol, own in fills[fills["symbol"].isin(self._ended)].groupby("symbol"):
            row = self._ended[symbol]
            is_before = own["time"] <= market.calendar[row]
            is_paid_out = (own["reason"] == "delisting") & ~is_before & (stated is not None)
            spared = own["size"][is_before | is_paid_out].sum()
            value = market.panel.values(symbol, "close")[-1] * own["point_value"].iloc[-1]
            times.append(market.calendar[row + 1])
            amounts.append(spared * value * (1.0 if stated is None else -stated))
        part = _by_bar(curve, pd.DatetimeIndex(times), np.array(amounts))
        return np.where(np.abs(part) > ROUNDING, part, 0.0)

    def reread(self, label: str) -> Record | None:
        """Only a ranking counts the payouts."""
        market = self.record.market
        if market.delisting_return is not None or not self._ended:
            return None
        is_ranking = leading_column(self.forecasts_of(label))[0].is_relative
        worthless = replace(market, delisting_return=-1.0)
        return replace(self.record, market=worthless) if is_ranking else None

    @cached_property
    def _ended(self) -> dict[str, int]:
        market = self.record.market
        ended = last_trades(market.panel)
        return {symbol: row for symbol, row in ended.items() if symbol not in market.futures}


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
        fills, part = _fills(self.record, curve), np.zeros(len(curve.equity) - 1)
        for symbol, own in fills[fills["symbol"].isin(self._drifts)].groupby("symbol"):
            drift = self._drifts[symbol]
            stakes = np.r_[0.0, own["size"].cumsum() * own["point_value"]]
            held = stakes[own["time"].searchsorted(drift.index, side="right")]
            part += _by_bar(curve, drift.index, held * drift.to_numpy())
        return part

    @cached_property
    def _drifts(self) -> dict[str, pd.Series]:
        """For each bar, in points: the mean return of the year around it."""
        market, drifts = self.record.market, {}
        for symbol in filter(_CURRENCY_PAIR.fullmatch, market.panel.symbols):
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
        if not is_mixed or curve.column("cash_rate").any():
            return None
        return curve.interest_on(curve.equity - curve.column("cash"), USUAL_CASH_RATE)


def _fills(record: Record, curve: EquityCurve) -> pd.DataFrame:
    return frame_of(record.ledgers[curve.pair]["fills"])


def _by_bar(curve: EquityCurve, times: pd.Index, amounts: Floats) -> Floats:
    """Money as returns. The curve may cover only some of the times."""
    sums = pd.Series(amounts, times).groupby(level=0).sum()
    return per_equity(sums.reindex(curve.bars["time"][1:], fill_value=0.0).to_numpy(), curve.equity)
