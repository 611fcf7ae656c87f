"""A signal in the terminal. Prices are as quoted, and only the orders are never abridged."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich.console import Console

from foretest.core import notation as write
from foretest.core.kinds import KINDS, RETURN
from foretest.core.labels import NAIVE, Pair
from foretest.core.market.calendar import format_time
from foretest.core.notation import Column, counted
from foretest.reports.terminal import (
    print_columns,
    print_heading,
    print_market_notes,
    printable,
    text_column,
    total_width,
)

if TYPE_CHECKING:
    from foretest.study.signal import Signal

MAX_ROWS = 20
ENDS = 5
"""Of a long list of forecasts, so many of the highest and of the lowest are shown."""
MAX_PLANS = 4
KEYS = list(Pair._fields)
PRICES = [RETURN.column, "lower", "upper"]
STYLES: Mapping[str, Callable[[Any], str]] = {
    **dict.fromkeys(("quantity", "held"), write.exact),
    **dict.fromkeys(("close", "price", "stop", "limit", "limit_price", *PRICES), write.order_price),
    **dict.fromkeys(("weight", "next_weight", "target", "gross", "net"), write.percent),
    "trail_percent": write.percent,
    "from_fill": write.signed_percent,
    "value": write.whole,
    "volatility": write.small_percent,
}


def print_signal(signal: "Signal", console: Console) -> None:
    print_market_notes(signal.notes, signal.bars["symbol"], console)
    _print_bars(signal.bars, console)
    _print_forecasts(signal, console)
    _print_positions(_followed(signal.positions, signal), console)
    if signal.account:
        _print_plans(signal, console)
        return
    for title, orders in {
        "Pending orders, simulated": signal.pending_orders,
        "Dormant orders (live only once their parent has filled)": signal.dormant_orders,
    }.items():
        if len(shown := _followed(orders, signal)):
            _print(shown.assign(reduce_only=_if_true(shown["reduce_only"])), title, console)
    print_heading("For a real account's orders, add --holdings and --equity.", console, "dim")


def _followed(table: pd.DataFrame, signal: "Signal") -> pd.DataFrame:
    return table.merge(signal.plans[KEYS], on=KEYS)


def _if_true(flags: pd.Series) -> pd.Series:
    return flags.astype(object).where(flags, None)


def _print(table: pd.DataFrame, title: str, console: Console, most: int | None = MAX_ROWS) -> None:
    """Without its empty columns. A backtest that all rows share is named once."""
    shown, columns = table[:most].dropna(axis=1, how="all"), []
    if set(KEYS) <= set(table) and len(pairs := table[KEYS].drop_duplicates()) == 1:
        shown, title = shown.drop(columns=KEYS), f"{title}: {Pair(*pairs.iloc[0]).label}"
    for name, values in shown.items():
        column = text_column(values, console)
        if style := STYLES.get(str(name)):
            texts = map(Column("", style).write, values.tolist())
            column = replace(column, texts=[printable(text, console) for text in texts])
        columns.append(column)
    if total_width(columns) > console.width:
        columns = [replace(each, title=each.title.replace(" ", "\n", 1)) for each in columns]
    print_heading(title, console)
    print_columns(columns, console)
    if len(shown) < len(table):
        console.print(f"And {len(table) - len(shown):,} more, which --json has.", style="dim")


def _print_bars(bars: pd.DataFrame, console: Console) -> None:
    table = bars.assign(close=bars["quoted_close"])
    table = table[["symbol", "time", "close", "currency", "age_hours", "max_age_hours", "stale"]]
    if len(table) <= MAX_ROWS:
        _print(table, "Last bars", console)
        return
    latest, stale = table["time"].max(), table[table["stale"]].sort_values("time", kind="stable")
    title = (
        f"Last bars: {(table['time'] == latest).sum():,} of {len(table):,} symbols have one on "
        f"{format_time(latest)}. {f'{len(stale):,} are' if len(stale) else 'None is'} stale."
    )
    if len(stale):
        _print(stale, title, console, ENDS)
    else:
        print_heading(title, console)


def _print_forecasts(signal: "Signal", console: Console) -> None:
    bars, table = signal.bars.set_index("symbol"), signal.forecasts
    if (table["forecaster"] != NAIVE).any() and NAIVE not in set(signal.plans["forecaster"]):
        table = table[table["forecaster"] != NAIVE]
    factors = table["symbol"].map((bars["quoted_close"] / bars["close"]).fillna(1.0))
    table = table.assign(**{name: table[name] * factors for name in ("close", *PRICES)})
    # Only a score that has stood since an earlier bar needs its time.
    table = table.assign(
        time=table["time"].mask(table["time"] == table["symbol"].map(bars["time"]))
    )
    title = "Forecasts"
    if table["lower"].notna().any():
        title += f", with {signal.interval:.0%} intervals"
    if len(bars) > MAX_ROWS:
        table = pd.concat([table[:0], *(_ends(own) for _, own in table.groupby("forecaster"))])
        title += f": the {ENDS} highest and lowest of each"
    if len(table):
        _print(table.drop(columns="close"), title, console, 10 * MAX_ROWS)


def _ends(forecasts: pd.DataFrame) -> pd.DataFrame:
    last = forecasts[forecasts["step"] == forecasts["step"].max()]
    kind = next((each for each in KINDS if last[each.column].notna().any()), RETURN)
    said = last[kind.column] / (last["close"] if kind is RETURN else 1)
    ranked = last.loc[said.dropna().sort_values(ascending=False).index]
    return pd.concat([ranked[:ENDS], ranked[ENDS:][-ENDS:]])


def _print_positions(positions: pd.DataFrame, console: Console) -> None:
    title = "Simulated positions"
    if len(positions) > MAX_ROWS:
        weights = positions["next_weight"]
        if len(held := positions[(positions["size"] != 0) | (weights != 0)]) not in range(
            1, MAX_ROWS + 1
        ):
            sides = {
                "long": weights > 0,
                "short": weights < 0,
                "gross": abs(weights),
                "net": weights,
            }
            sums = positions[KEYS].assign(**sides).groupby(KEYS, sort=False).sum().reset_index()
            _print(sums, "Simulated positions, once their orders have filled", console)
            return
        positions = held
    if len(positions):
        _print(positions[[*KEYS, "symbol", "size", "weight", "next_weight"]], title, console)


def _print_plans(signal: "Signal", console: Console) -> None:
    plans = signal.plans
    if signal.stale or signal.failures:
        problem = "The data is stale" if signal.stale else "A part of the study failed"
        print_heading(f"{problem}. Mend that before you place any order.", console, "bold red")
    if len(plans) > 1:
        print_heading(
            f"The study has {len(plans):,} backtests, and an account can follow only one. Each "
            "list of orders spends the whole equity, so never place more than one. Choose with "
            f"--follow, such as --follow '{'/'.join(plans[KEYS].iloc[0])}'.",
            console,
            "bold yellow",
        )
    if len(plans) > MAX_PLANS:
        _print(plans.drop(columns="equity"), "Backtests", console)
        return
    for plan in plans.itertuples():
        pair = Pair(plan.forecaster, plan.strategy)
        orders = signal.orders.merge(pd.DataFrame([pair]), on=KEYS)
        whose = f"{'If you follow' if len(plans) > 1 else 'To follow'} {pair.label}"
        heading = f"{whose} with {write.ratio(plan.equity)} {signal.currency}"
        _print_orders(orders, heading, plan.up_to_date, console)


def _print_orders(orders: pd.DataFrame, heading: str, up_to_date: bool, console: Console) -> None:
    if orders.empty:
        print_heading(f"{heading}: nothing needs doing.", console)
        return
    is_resting = orders["kind"] != "market"
    is_linked = orders[["parent", "oco"]].notna().any(axis=None)
    table = pd.DataFrame(
        {
            "id": orders["id"] if is_linked else None,
            "side": orders["size"].gt(0).map({True: "buy", False: "sell"}),
            "quantity": orders["size"].abs(),
            "symbol": orders["symbol"],
            "kind": orders["kind"].map(write.words),
            "stop": orders["stop_price"],
            "limit": orders["limit_price"],
            **orders[["from_fill", "valid_until", "parent", "oco"]],
            "held": orders["held"].mask(is_resting),
            "value": orders["value"].abs().mask(is_resting),
            "reason": orders["reason"].map(write.words),
        }
    )
    if up_to_date:
        title = f"{heading}: nothing needs doing, if these orders rest at these prices."
    else:
        title = f"{heading}: place {counted(len(orders), 'order')}, from the top."
    _print(table, title, console, most=None)
    if orders["oco"].notna().any():
        warning = "Link the orders of one Oco so that one cancels the others, or all may fill."
        console.print(warning, style="dim")
    console.print("Cancel any other open order in the study's symbols.", style="dim")
