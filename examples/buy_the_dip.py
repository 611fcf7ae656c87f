"""A rule of your own. Run it with `foretest run examples/buy_the_dip.yaml`."""

import backtrader as bt
from pydantic import Field

import foretest


class BuyTheDip(foretest.Strategy):
    """Long while a symbol is oversold and its forecast is up."""

    needs_forecasts = True
    reads = ()  # it opens no file, so its results may be cached

    class Settings(foretest.Strategy.Settings):
        period: int = Field(default=5, ge=2)
        """The length of the RSI, in bars."""
        oversold: float = Field(default=30, gt=0, lt=100)
        """The RSI below which a symbol is oversold."""

    def __init__(self):
        period = self.settings.period
        self.rsi = {data: bt.ind.RSI_Safe(data, period=period) for data in self.datas}

    def signal(self, data):
        is_oversold = self.rsi[data][0] < self.settings.oversold
        return 1 if is_oversold and data.expected_return[0] > 0 else 0
