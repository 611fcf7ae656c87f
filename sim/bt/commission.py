"""A symbol's terms, as backtrader's sizers and trades ask for them."""

import backtrader as bt

from foretest.sim.bt.orders import shallow_copy
from foretest.sim.engine.orders import Holding
from foretest.sim.engine.sizing import whole_lots


class CommissionScheme(bt.CommInfoBase):
    """It knows nothing of quoted shares, or a strategy could ask it about splits to come. Only a
    fill is rounded and charged in those."""

    params = (("stocklike", True), ("percabs", True), ("commtype", bt.CommInfoBase.COMM_PERC))

    _fill_rate: float | None = None
    _currency_gain = 0.0
    """What each unit had gained from the exchange rate by that fill."""

    def __init__(self, holding: Holding, is_adjusted: bool) -> None:
        self._holding, self._terms = holding, (terms := holding.terms)
        self._is_foreign = terms.rates is not None
        self._lot = 0.0 if is_adjusted and not terms.is_future else terms.lot
        self.p.commission, self.p.mult = terms.taker_share, terms.multiplier
        self.p.margin = terms.fixed_margin * holding.rate or None
        self.p.stocklike = not terms.is_future
        super().__init__()

    def _at_fill(self, rate: float, unit_gain: float, move: float) -> "CommissionScheme":
        """For the news of a foreign fill. backtrader works out a trade's profit from its prices,
        which leaves out what the exchange rate did."""
        scheme: CommissionScheme = shallow_copy(self)
        scheme._fill_rate = rate
        scheme._currency_gain = unit_gain - move * (self._terms.multiplier * rate)
        return scheme

    @property
    def _rate(self) -> float:
        return self._fill_rate or self._holding.rate

    def _value(self, price: float) -> float:
        return self._terms.value(price, self._rate)

    def getsize(self, price: float, cash: float) -> float:
        """By a future's notional, as a weight is."""
        value = self._value(price)  # NaN before its first exchange rate
        return whole_lots(cash / value, self._lot) if value > 0 else 0.0

    def get_margin(self, price: float) -> float | None:
        return self._terms.margin(price, self._rate) if self._terms.is_future else None

    def getoperationcost(self, size: float, price: float) -> float:
        return abs(self.getvaluesize(size, price))

    def getvaluesize(self, size: float, price: float) -> float:
        if self._terms.is_future:
            return abs(size) * self._terms.margin(price, self._rate)
        return size * self._value(price)

    def profitandloss(self, size: float, price: float, newprice: float) -> float:
        point = self._terms.multiplier * self._rate
        return size * (newprice - price) * point + size * self._currency_gain

    def _getcommission(self, size: float, price: float, pseudoexec: bool) -> float:
        return self._terms.fee(size, price, self._rate, 1.0, False) if size else 0.0
