"""A good verdict must hold however the data is read, wherever nobody can know which way is true."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import pandas as pd

from foretest.core.arrays import Flags, Floats
from foretest.core.kinds import KINDS
from foretest.core.run import Record
from foretest.evaluation.backtests.curves import EquityCurve


class Doubt(ABC):
    """One such other reading. It may use hindsight, as it can only take a verdict away.

    Each method gives None where nothing is in doubt.
    """

    def __init__(self, record: Record) -> None:
        self.record = record

    @property
    @abstractmethod
    def rests_on(self) -> str:
        """It completes "Its gain rests on"."""

    @property
    @abstractmethod
    def advice(self) -> str:
        """What was found under this reading, and how to settle the matter."""

    @property
    def reason(self) -> str:
        return f"Its gain rests on {self.rests_on}: {self.advice}"

    def returns(self, curve: EquityCurve) -> Floats | None:
        """The part of each bar's return that rests on it."""
        return None

    def reread(self, label: str) -> Record | None:
        """The record under this reading. Only that forecaster's rows of it are read."""
        return None

    def forecasts_of(self, label: str) -> pd.DataFrame:
        return self.record.forecasts[self.record.forecasts["forecaster"] == label]

    def without(self, label: str, is_doubtful: Flags) -> Record | None:
        """With no view in those rows of `forecasts_of`."""
        if not is_doubtful.any():
            return None
        own = self.forecasts_of(label)
        views = {kind.column: np.where(is_doubtful, np.nan, own[kind.column]) for kind in KINDS}
        return replace(self.record, forecasts=own.assign(**views))
