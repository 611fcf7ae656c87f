"""A finished study: all that its run folder holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from foretest.core.market import Market, Note
from foretest.core.scores import Scores

NAIVE = "naive"
BUY_AND_HOLD = "buy_and_hold"
NO_FORECASTER = "none"
"""In the `forecaster` column, for a strategy that reads no forecast, such as `BUY_AND_HOLD`."""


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


@dataclass(frozen=True, repr=False, eq=False)
class Record:
    """What happened, before anything is scored."""

    market: Market
    forecasters: tuple[Variant, ...]
    strategies: tuple[Variant, ...]
    forecasts: pd.DataFrame
    """`symbol forecaster time step fold close predicted p_up lower upper actual base_rate`.

    `time` and `close` are the origin bar's. `actual` is NaN until the target bar exists.
    `base_rate` is the training window's share of up moves over that many steps. Rows come in
    blocks by forecaster, then symbol, then step, each block in time order.
    """
    equity: pd.DataFrame
    """This and the next three are the tables of each `Backtest`, after `forecaster strategy`."""
    fills: pd.DataFrame
    trades: pd.DataFrame
    orders: pd.DataFrame


@dataclass(frozen=True, repr=False, eq=False)
class Run(Record):
    scores: Scores
    folds: pd.DataFrame
    """`fold symbol train_start train_end test_start test_end train_bars test_bars`, inclusive."""
    losses: pd.DataFrame
    """`forecaster symbol fold epoch train validation`. A pooled fit's symbol is `*`."""
    picks: pd.DataFrame
    """What searches chose: `forecaster strategy symbol fold setting value`, with `value` as text.
    `strategy` is empty for a forecaster's own search, and `symbol` is `*` for all."""
    seeds: pd.DataFrame
    """For forecasters with `seeds`, over the single seeds: `forecaster strategy metric seeds mean
    std min max`. `strategy` is empty for forecast metrics."""
    notes: tuple[Note, ...]
    """All of them, the market's included."""
    failures: tuple[Note, ...]
    """The forecasters and backtests that failed, and so are missing from the tables."""
    config: Mapping[str, Any]
    """Every setting, resolved, as plain data."""
    manifest: Mapping[str, Any]
    """`name`, `created`, `foretest`, `python`, `libraries` and `hashes`."""
    path: Path | None
    """The run folder."""
