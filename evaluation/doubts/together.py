"""A gain that rests on two flaws would outlast the doubt about each by means of the other."""

from collections.abc import Sequence

import numpy as np

from foretest.core.arrays import Floats
from foretest.core.run import Record
from foretest.evaluation.backtests.curves import EquityCurve
from foretest.evaluation.doubts.base import Doubt


class Together(Doubt):
    rests_on = "several flaws in the data together"
    advice = "it outlasts the doubt about each, but not all at once. Test it on cleaner data."

    def __init__(self, record: Record, doubts: Sequence[Doubt]) -> None:
        super().__init__(record)
        self._doubts = doubts

    def returns(self, curve: EquityCurve) -> Floats | None:
        parts = [part for doubt in self._doubts if (part := doubt.returns(curve)) is not None]
        return np.asarray(sum(parts, curve.intrabar_returns)) if parts else None

    def reread(self, label: str) -> Record | None:
        """Each reads what those before it have left."""
        record, readings = self.record, 0
        for doubt in self._doubts:
            if again := (type(doubt)(record) if readings else doubt).reread(label):
                record, readings = again, readings + 1
        return record if readings > 1 else None
