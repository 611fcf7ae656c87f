"""An ordinary backtrader strategy. Run it with `foretest run examples/sma_cross.yaml`."""

import backtrader as bt


class SmaCross(bt.Strategy):
    """Long while the fast average is above the slow one."""

    params = (("fast", 20), ("slow", 100), ("use_forecast", False))

    def __init__(self):
        self.uptrend = bt.ind.SMA(period=self.p.fast) > bt.ind.SMA(period=self.p.slow)

    def next(self):
        if self.position and not self.uptrend[0]:
            self.close()
        elif not self.position and self.uptrend[0] and self.forecast_agrees():
            self.order_target_percent(target=1.0)

    def forecast_agrees(self):
        return not self.p.use_forecast or self.data.forecast[0] > self.data.close[0]
