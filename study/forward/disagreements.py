"""Where today's bars, and a fresh backtest on them, no longer say what a journal recorded."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from foretest.core.forward import DisagreementColumns
from foretest.core.kinds import KINDS
from foretest.core.labels import HOLDING, Pair
from foretest.core.run import Record
from foretest.study.forward.follower import EXECUTION, TARGET
from foretest.study.forward.journal import stacked
from foretest.study.forward.stretch import FORECAST_KEYS, Stretch

ROUNDING = 1e-6
"""Forecasts and weights that differ by less are the same."""
PRICE_ROUNDING = 5e-4
"""Of a bar's return. A vendor that re-adjusts its prices also rounds them anew."""
_ORDER_KEYS = [*Pair._fields, "symbol", "time"]


def disagreements(stretch: Stretch, fresh: Record | None) -> pd.DataFrame:
    parts = [_in_bars(stretch)]
    if fresh:
        parts += [*_in_forecasts(stretch, fresh), *_in_orders(stretch, fresh)]
    table = pd.concat(parts).reindex(columns=DisagreementColumns.names())
    table = table.astype(DisagreementColumns.dtypes())
    return table.sort_values("time", kind="stable", ignore_index=True)


def _in_bars(stretch: Stretch) -> pd.DataFrame:
    """By their returns, which a new adjustment leaves alone. Each bar counts as first written."""
    bars = stretch.history.recorded
    returns = bars.groupby([bars.index, "symbol"])["close"].pct_change()
    table = bars[["symbol", "time"]].assign(recorded=returns.to_numpy()).dropna()
    table = table.drop_duplicates(["symbol", "time"])
    closes = {symbol: each["close"].pct_change() for symbol, each in stretch.market.bars.items()}
    table = table[table["symbol"].isin(closes)]
    table = table.join(pd.concat(closes).rename("fresh"), on=["symbol", "time"])
    return _differing(table, "bar_return", PRICE_ROUNDING)


def _in_forecasts(stretch: Stretch, fresh: Record) -> Iterator[pd.DataFrame]:
    """Prices are shown on the basis of the day that recorded them."""
    recorded = stretch.recorded
    since = fresh.forecasts[fresh.forecasts["time"] >= recorded["time"].min()]
    then = recorded[recorded["forecaster"].isin([each.label for each in fresh.forecasters])]
    now, close = then[FORECAST_KEYS].merge(since, "left"), then["close"].to_numpy()
    for kind in (kind for kind in KINDS if kind.column in then):
        with np.errstate(invalid="ignore", divide="ignore"):
            old = kind.from_column(then[kind.column].to_numpy(), close)
            new = kind.from_column(now[kind.column].to_numpy(), now["close"].to_numpy())
            table = then[FORECAST_KEYS].assign(
                what=kind.column, recorded=then[kind.column], fresh=kind.to_column(new, close)
            )
        yield table[~np.isclose(old, new, ROUNDING, ROUNDING, equal_nan=True)]


def _in_orders(stretch: Stretch, fresh: Record) -> Iterator[pd.DataFrame]:
    """Among those placed on the entries' bars. Of an order for a size only the side counts, since
    the size follows the equity and the splits."""
    times = stretch.entry_table.set_index("entry")["time"]
    recorded = stacked(stretch.entries, "orders")
    recorded = recorded[recorded["time"].to_numpy() == times[recorded.index].to_numpy()]
    recorded = recorded[recorded.index.isin(times.drop_duplicates(keep="last").index)]
    accounts = stacked(stretch.entries, "accounts")
    accounts = accounts.assign(time=times[accounts.index])[[*Pair._fields, "time"]]
    is_compared = [
        pair in fresh.ledgers and pair != HOLDING for pair in map(tuple, accounts.values[:, :2])
    ]
    accounts = accounts[is_compared].drop_duplicates()
    then, now = (_requests(orders.merge(accounts)) for orders in (recorded, fresh.orders))
    # An order that was refused or cancelled at once never waited, and so was never recorded.
    now = now[now.index.isin(then.index) | now["has_lived"]]
    for what in (TARGET, "side"):
        table = pd.concat({"recorded": then[what], "fresh": now[what]}, axis=1).reset_index()
        yield _differing(table, what, ROUNDING)


def _requests(orders: pd.DataFrame) -> pd.DataFrame:
    orders = orders[orders["kind"].isin([TARGET, *EXECUTION])]
    status = orders.get("status", pd.Series("pending", orders.index))
    groups = orders.assign(has_lived=status.isin(["pending", "filled", "cut"])).groupby(_ORDER_KEYS)
    return pd.DataFrame(
        {
            TARGET: groups[TARGET].last(),
            "side": np.sign(groups["size"].first()),
            "has_lived": groups["has_lived"].any(),
        }
    )


def _differing(table: pd.DataFrame, what: str, rounding: float) -> pd.DataFrame:
    old, new = (table[name].to_numpy(float) for name in ("recorded", "fresh"))
    return table[~np.isclose(old, new, 0, rounding, equal_nan=True)].assign(what=what)
