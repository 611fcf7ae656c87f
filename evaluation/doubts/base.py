"""A good verdict must hold however the data is read, wherever nobody can know which way is true."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from foretest.core.arrays import Flags, Floats, as_slice
from foretest.core.backtest import frame_of
from foretest.core.kinds import KINDS
from foretest.core.labels import VerdictKey
from foretest.core.run import Record
from foretest.evaluation.backtests.curves import EquityCurve

RESTS_ON = "Its gain rests on"


class Doubt(ABC):
    """One such other reading. It may use hindsight, as it can only take a verdict away.

    Each method gives None where nothing is in doubt.
    """

    def __init__(self, record: Record) -> None:
        self.record = record

    @property
    @abstractmethod
    def rests_on(self) -> str:
        """It completes `RESTS_ON`."""

    @property
    @abstractmethod
    def advice(self) -> str:
        """What was found under this reading, and how to settle the matter."""

    @cached_property
    def reason(self) -> str:
        return f"{RESTS_ON} {self.rests_on}: {self.advice}"

    def bears_on(self, verdict: VerdictKey) -> bool:
        """One reading of a forecaster serves all its verdicts, unless this spares some."""
        return True

    def returns(self, curve: EquityCurve) -> Floats | None:
        """The part of each bar's return that rests on it."""
        return None

    def reread(self, label: str) -> Record | None:
        """The record under this reading. Only that forecaster's rows of it are read."""
        return None

    def forecasts_of(self, label: str) -> pd.DataFrame:
        return rows_of(label, self.record)

    def fills_by_symbol(
        self, curve: EquityCurve, symbols: Collection[str]
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        fills = frame_of(self.record.ledgers[curve.pair]["fills"])
        yield from fills[fills["symbol"].isin(symbols)].groupby("symbol")

    def without(self, label: str, is_doubtful: Flags) -> Record | None:
        """With no view in those rows of `forecasts_of`."""
        if not is_doubtful.any():
            return None
        own = self.forecasts_of(label)
        given = [kind.column for kind in KINDS if own[kind.column].count()]
        views = {column: own[column].mask(is_doubtful) for column in given}
        return replace(self.record, forecasts=own.assign(**views))


def cause_in(reason: str) -> tuple[str, str] | None:
    """The `rests_on` and the `advice` of a saved verdict, if a doubt gave its reason."""
    parts = re.search(f"{RESTS_ON} (.+?): (.+)", reason, re.DOTALL)
    return (parts[1], parts[2]) if parts else None


def rows_of(label: str, record: Record) -> pd.DataFrame:
    """That forecaster's forecasts. They lie together, so nothing is copied."""
    table = record.forecasts
    return table.iloc[as_slice(np.flatnonzero(table["forecaster"] == label))]
