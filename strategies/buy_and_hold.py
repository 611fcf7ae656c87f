"""The yardstick."""

from collections.abc import Mapping, Sequence

from foretest.sim.feed import Feed
from foretest.strategies.base import Strategy


class BuyAndHold(Strategy):
    """Buy equal weights, and never rebalance unless given a schedule.

    A symbol that joins later is added as an index adds one: it gets an equal share, which the
    others give up in proportion to their value. Keeping cash for it would take foresight.
    """

    def __init__(self) -> None:
        self._bought: dict[Feed, float] = {}

    def weights(self, datas: Sequence[Feed]) -> Mapping[Feed, float]:
        if self.settings.schedule:
            self._bought = dict.fromkeys(datas, 1 / len(datas))
        elif len(datas) > len(self._bought):
            kept = len(self._bought) / len(datas)
            self._bought = {
                data: kept * self._weight(data) if data in self._bought else 1 / len(datas)
                for data in datas
            }
        return self._bought

    def _weight(self, data: Feed) -> float:
        holding = self.getposition(data)
        if holding.pending or holding.missed or self.settings.target_volatility:
            return self._bought[data]
        return float(self.broker.account.weight(holding))
