"""What a forward test adds to a run. docs/forward-test.md explains each table."""

from dataclasses import dataclass, fields
from enum import StrEnum

import pandas as pd

from foretest.core.arrays import Columns


class Timing(StrEnum):
    """When something was written, beside its bar. Only what was on time earns a verdict."""

    ON_TIME = "on_time"
    LATE = "late"
    EARLY = "early"
    """Before its bar had opened, so the clock or the bars' stamps are wrong."""


class StretchColumns(Columns):
    """Entries in a row that one config and one code wrote."""

    stretch: int
    first_bar: pd.Timestamp
    last_bar: pd.Timestamp
    entries: int
    late: int  # or early
    missed: int  # bars between the first and the last that have no entry
    trials: int
    changed: str  # since the stretch before


class EntryColumns(Columns):
    entry: int
    stretch: int
    time: pd.Timestamp  # of its last bar
    written: pd.Timestamp  # in UTC, like the next
    deadline: pd.Timestamp
    timing: str
    seal: str


class ResultColumns(Columns):
    """A row a stretch and backtest, or forecaster: then `strategy` is empty."""

    stretch: int
    forecaster: str
    strategy: str
    metric: str
    bars: int
    live: float
    on_time: float  # the same, without what was late
    backtest: float  # what it leads one to expect over as many bars
    band_low: float
    band_high: float
    gain: float  # a bar, over the rival that is hardest to beat
    gain_low: float  # the ends of its confidence sequence
    gain_high: float
    p_value: float
    verdict: str
    reason: str


class BandColumns(Columns):
    """Each backtest's return so far, beside what was to be expected."""

    forecaster: str
    strategy: str
    time: pd.Timestamp
    live: float
    backtest: float
    band_low: float
    band_high: float


class DisagreementColumns(Columns):
    """Where today's data, or a fresh backtest on it, differs from what was recorded."""

    time: pd.Timestamp
    what: str  # `bar_return`, `target`, `side`, or a kind's column of the forecasts table
    forecaster: str
    strategy: str
    symbol: str
    step: int | None
    recorded: float
    fresh: float


@dataclass(frozen=True, repr=False, eq=False)
class Forward:
    stretch: int
    """The one that the run's own tables, `band` and `disagreements` are about."""
    stretches: pd.DataFrame
    entries: pd.DataFrame
    forecasts: pd.DataFrame
    """Those of every stretch as they were recorded, after `stretch entry timing`."""
    results: pd.DataFrame
    band: pd.DataFrame
    disagreements: pd.DataFrame

    @classmethod
    def table_names(cls) -> dict[str, str]:
        """Each table's field, and its name among a run's files."""
        return {each.name: f"forward_{each.name}" for each in fields(cls)[1:]}

    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: getattr(self, field) for field, name in self.table_names().items()}
