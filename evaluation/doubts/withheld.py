"""What the study itself found against some verdicts, and scoring alone could not."""

import numpy as np

from foretest.core.arrays import Floats
from foretest.core.labels import VerdictKey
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

    def bears_on(self, verdict: VerdictKey) -> bool:
        return verdict in self._withheld.verdicts

    def returns(self, curve: EquityCurve) -> Floats | None:
        return curve.trading_returns if self.bears_on(VerdictKey(*curve.pair)) else None

    def reread(self, label: str) -> Record | None:
        return self.without(label, np.ones(len(self.forecasts_of(label)), bool))
