"""What the study itself found against some contenders, and scoring alone could not."""

import numpy as np

from foretest.core.arrays import Floats
from foretest.core.run import Record, Withheld
from foretest.evaluation.backtests.curves import EquityCurve
from foretest.evaluation.doubts.base import Doubt


class WholeGain(Doubt):
    def __init__(self, record: Record, withheld: Withheld) -> None:
        super().__init__(record)
        self._withheld = withheld

    @property
    def rests_on(self) -> str:
        return self._withheld.rests_on

    @property
    def advice(self) -> str:
        return self._withheld.advice

    def returns(self, curve: EquityCurve) -> Floats | None:
        return curve.trading_returns if curve.pair in self._withheld.backtests else None

    def reread(self, label: str) -> Record | None:
        if label not in self._withheld.forecasters:
            return None
        return self.without(label, np.ones(len(self.forecasts_of(label)), bool))
