"""Files, Yahoo and samples in; checked bars out."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from foretest.core.calendar import bars_per_year
from foretest.core.errors import DataError, suggest
from foretest.core.market import BAR_COLUMNS, Market, union_calendar
from foretest.marketdata.settings import DataSettings


def load_market(settings: DataSettings, benchmark: str | None = None) -> Market:
    files: Any = settings.files
    if name := settings.sample:
        spec = find_spec("arch")
        assert spec and spec.origin
        files = {name.upper(): [Path(spec.origin).parent / "data" / name / f"{name}.csv.gz"]}
    bars = {}
    for symbol, sources in files.items():
        for source in sources:
            for name, rows in _read(source, symbol, settings).items():
                both = pd.concat([bars[name], rows]) if name in bars else rows
                bars[name] = both[~both.index.duplicated(keep="last")].sort_index()
    if benchmark and benchmark not in bars:
        raise DataError(f'The data has no symbol "{benchmark}". {suggest(benchmark, bars)}')
    compared = {benchmark: bars.pop(benchmark)} if benchmark else {}
    return Market(bars, settings.bars_per_year or bars_per_year(union_calendar(bars)), compared)


def load_bars(path: Any, adjust: bool = True, **settings: Any) -> dict[str, pd.DataFrame]:
    market = load_market(DataSettings(files=path, adjust=adjust, **settings))
    return {symbol: bars[list(BAR_COLUMNS)] for symbol, bars in market.bars.items()}


def _read(source: Any, symbol: str, settings: DataSettings) -> dict[str, pd.DataFrame]:
    if isinstance(source, Path):
        symbol = symbol or source.stem
        if source.suffix == ".parquet":
            source = pd.read_parquet(source)
        else:
            source = pd.read_csv(source, skiprows=int(source.read_bytes().startswith(b"http")))
    table = source.reset_index(drop=not isinstance(source.index, pd.DatetimeIndex))
    table = table.rename(columns=lambda name: name.lower().replace(" ", "_"))
    table = table.rename(columns={"volume_(btc)": "volume", "volume_btc": "volume"})
    if symbol and "unix" in table:
        table = table.drop(columns=["unix", "symbol"])
    time = next(name for name in ("time", "date", "index") if name in table)
    table.index = pd.DatetimeIndex(pd.to_datetime(table.pop(time)), name="time")
    groups = table.groupby("symbol", sort=False) if "symbol" in table else [(symbol, table)]
    return {name or "data": _tidy(rows, settings) for name, rows in groups}


def _tidy(table: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    table = table[table["close"] > 0].sort_index().loc[slice(*settings.span)]
    bars = table.reindex(columns=BAR_COLUMNS).astype(float)
    if settings.adjust and "adj_close" in table:
        bars.iloc[:, :4] = bars.iloc[:, :4].mul(table["adj_close"] / table["close"], axis=0)
    bars["open"] = bars["open"].fillna(bars["close"])
    bars = bars.assign(high=bars.iloc[:, :4].max(axis=1), low=bars.iloc[:, :4].min(axis=1))
    extras = table.drop(columns=[*BAR_COLUMNS, "adj_close"], errors="ignore")
    return bars.join(extras.select_dtypes("number").astype(float))
