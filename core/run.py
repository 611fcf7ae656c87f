"""A finished study: all that its run folder holds."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from foretest.core.arrays import Columns
from foretest.core.backtest import frame_of
from foretest.core.errors import Note
from foretest.core.forward import Forward
from foretest.core.kinds import KINDS
from foretest.core.labels import Variant, VerdictKey
from foretest.core.ledgers import Ledgers, stack
from foretest.core.market.panel import Market
from foretest.core.scores import Scores

FORECAST_COLUMNS = [
    *("symbol", "forecaster", "time", "step", "fold", "close"),
    *(kind.column for kind in KINDS),
    *("lower", "upper", "actual", "base_rate"),
]
"""`time` and `close` are the origin bar's. `actual` is NaN until the target bar exists.
`base_rate` is the training window's share of up moves over that many steps."""


class FoldColumns(Columns):
    """The ends are inclusive."""

    fold: int
    symbol: str
    train_start: pd.Timestamp
    train_end: pd.Timestamp
    test_start: pd.Timestamp
    test_end: pd.Timestamp
    train_bars: int
    test_bars: int


class LossColumns(Columns):
    forecaster: str
    symbol: str
    fold: int
    epoch: int
    train: float
    validation: float


class ImportanceColumns(Columns):
    forecaster: str
    symbol: str
    fold: int
    input: str
    importance: float  # the share by which the validation loss grows when the input is shuffled


class PickColumns(Columns):
    """What searches chose. `strategy` is empty for a forecaster's own search."""

    forecaster: str
    strategy: str
    symbol: str
    fold: int
    setting: str
    value: str


class SeedColumns(Columns):
    """A score over a forecaster's single seeds. `strategy` is empty for scores of forecasts."""

    forecaster: str
    strategy: str
    metric: str
    seeds: int
    mean: float
    std: float
    min: float
    max: float


class Withheld(NamedTuple):
    """Verdicts that may not be good. The reason reads "Its gain rests on X: advice"."""

    rests_on: str
    advice: str
    verdicts: Set[VerdictKey]


@dataclass(frozen=True, repr=False, eq=False)
class Record:
    """What happened, before anything is scored."""

    market: Market
    forecasters: tuple[Variant, ...]
    strategies: tuple[Variant, ...]
    forecasts: pd.DataFrame
    """Its rows come in blocks by forecaster, then symbol, then step, each in order of time."""
    ledgers: Ledgers
    """The tables of each backtest. The four below stack them, after `forecaster strategy`."""
    withheld: tuple[Withheld, ...] = field(default=(), kw_only=True)
    """It is not saved, as the scores hold what came of it."""

    @cached_property
    def equity(self) -> pd.DataFrame:
        return frame_of(stack(self.ledgers, "equity"))

    @cached_property
    def fills(self) -> pd.DataFrame:
        return frame_of(stack(self.ledgers, "fills"))

    @cached_property
    def trades(self) -> pd.DataFrame:
        return frame_of(stack(self.ledgers, "trades"))

    @cached_property
    def orders(self) -> pd.DataFrame:
        return frame_of(stack(self.ledgers, "orders"))

    def parts(self) -> dict[str, Any]:
        """What it was made from."""
        return {each.name: getattr(self, each.name) for each in fields(self)}


@dataclass(frozen=True, repr=False, eq=False)
class Run(Record):
    scores: Scores
    folds: pd.DataFrame
    losses: pd.DataFrame
    importance: pd.DataFrame
    picks: pd.DataFrame
    seeds: pd.DataFrame
    notes: tuple[Note, ...]
    """All of them, the market's included."""
    failures: tuple[Note, ...]
    """The forecasters and backtests that failed, and so are missing from the tables."""
    config: Mapping[str, Any]
    """Every setting, resolved, as plain data."""
    manifest: Mapping[str, Any]
    """`name`, `created`, `foretest`, `python`, `libraries`, `hashes`, and the config as `given`."""
    path: Path | None
    """The run folder."""
    forward: Forward | None = None
    """Only a forward test has it. Then no verdict is from a test of a fixed sample."""
