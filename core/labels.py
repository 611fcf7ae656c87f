"""The names by which a study's forecasters, backtests and verdicts are known."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from typing import Any, NamedTuple

NAIVE = "naive"
BUY_AND_HOLD = "buy_and_hold"
BENCHMARK = "benchmark"
NO_FORECASTER = "none"
"""In the `forecaster` column, for a strategy that reads no forecast, such as `BUY_AND_HOLD`."""
POOLED = "*"
"""In the `symbol` column, for what concerns them all."""
UNKNOWN_DAY = date.max
"""When a model was published, if nobody says: it may then have seen any bar."""


@dataclass(frozen=True)
class Variant:
    """One forecaster or strategy of the study, after grids are expanded."""

    label: str
    family: str
    """The label in the config, which all variants of a grid share."""
    kind: str
    """Its model or rule."""
    grid: Mapping[str, Any] = field(default_factory=dict)
    """Its point on the family's grid."""
    published: str | None = None
    """The latest day on which a model behind it was published, in ISO form."""

    @property
    def seen_until(self) -> date | None:
        return date.fromisoformat(self.published) if self.published else None


class Pair(NamedTuple):
    """Which backtest: the label of a forecaster, and that of the strategy that trades it."""

    forecaster: str
    strategy: str

    @property
    def label(self) -> str:
        if self.forecaster == NO_FORECASTER:
            return self.strategy
        return f"{self.forecaster} under {self.strategy}"


HOLDING = Pair(NO_FORECASTER, BUY_AND_HOLD)
"""The yardstick of every backtest."""


class VerdictKey(NamedTuple):
    """Which verdict: a backtest's, or a forecaster's overall or on one symbol and step."""

    forecaster: str
    strategy: str = ""
    symbol: str = ""
    step: int = 0
    side: str = ""
    """What the names of its columns begin with."""

    @property
    def pair(self) -> Pair:
        return Pair(self.forecaster, self.strategy)


class Verdict(StrEnum):
    """A forecaster gets one of the first three, and a backtest one of the next two or `WORSE`."""

    BETTER = "better"
    NO_DIFFERENT = "no_different"
    WORSE = "worse"
    NO_EVIDENCE = "no_evidence"
    EDGE = "edge"
    UNPROVEN = "unproven"
    """In the place of a `BETTER` or an `EDGE` that does not survive the trials of earlier runs."""


FINDINGS = (Verdict.EDGE, Verdict.BETTER, Verdict.UNPROVEN)
"""What passed its own run's tests."""
