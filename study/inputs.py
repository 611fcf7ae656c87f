"""The bars that a forecaster is shown: its symbol's own, with other symbols' closes joined."""

import numpy as np
import pandas as pd

from foretest.core.calendar import is_intraday
from foretest.core.errors import ConfigError, suggest
from foretest.core.market import Bars, Market
from foretest.forecasters.base import Forecaster


def bars_for(forecaster: Forecaster, market: Market) -> Bars:
    if not forecaster.other_symbols:
        return market.bars
    others = {name: _close_of(name, market) for name in forecaster.other_symbols}
    # Intraday bars share one clock. A daily bar's date does not say when its exchange closed.
    on_time = others if is_intraday(market.calendar) else forecaster.closes_no_later
    return {
        symbol: bars.assign(
            **{
                name: _last_known(close, bars.index, same_bar=name in on_time or name == symbol)
                for name, close in others.items()
            }
        )
        for symbol, bars in market.bars.items()
    }


def _close_of(name: str, market: Market) -> pd.Series:
    series = {**market.bars, **market.benchmark}
    if name not in series:
        raise ConfigError(f'the data has no symbol "{name}". {suggest(name, series)}')
    if any(name in bars for bars in market.bars.values()):
        raise ConfigError(f'"{name}" is both a symbol and a column of the data. Rename one.')
    return series[name]["close"]


def _last_known(close: pd.Series, times: pd.DatetimeIndex, same_bar: bool) -> pd.Series:
    rows = close.index.searchsorted(times, side="right" if same_bar else "left") - 1
    return pd.Series(np.append(close, np.nan)[rows], times)  # row -1 is before its first bar
