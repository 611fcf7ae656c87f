"""Tomorrow's signal: where the backtest's own forecasts and replays stand at the last bar."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import asdict, dataclass
from datetime import timedelta
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from foretest.core.arrays import stretches
from foretest.core.backtest import pending_frame
from foretest.core.errors import InputError, Note, RunError
from foretest.core.kinds import KINDS, RETURN, SCORE, score_lifetime
from foretest.core.ledgers import stack
from foretest.core.market.calendar import YEAR, format_time
from foretest.core.market.panel import Market
from foretest.study.config.resolve import resolve_study
from foretest.study.config.source import ConfigLike
from foretest.study.config.study import Study
from foretest.study.forward.journal import Journal
from foretest.study.forward.recording import record
from foretest.study.jobs.memory import minding_memory
from foretest.study.jobs.scheduler import start_scheduler
from foretest.study.live.account import Account, HoldingsLike, check_account, read_account
from foretest.study.live.following import follow_backtests, to_follow
from foretest.study.live.orders import AT_ANY_PRICE, TARGET
from foretest.study.live.quotes import Quote, account_currency, quotes_of, tidy
from foretest.study.pipeline import Stages, load_data, run_stages
from foretest.study.store.diagnostics import all_notes
from foretest.study.store.run_folder import to_json

FORMAT_VERSION = 1
MOST_STALE = 5
"""So many are named."""

_BAR = [
    *("symbol", "time", "close", "age_hours", "max_age_hours", "stale"),
    *("quoted_close", "currency"),
]
_FORECAST = [
    *("symbol", "forecaster", "time", "step", "close", RETURN.column, "lower", "upper"),
    *(kind.column for kind in KINDS if kind is not RETURN),
]
_POSITION = ["forecaster", "strategy", "symbol", "target", "weight", "size", "next_weight"]
_HOUR = timedelta(hours=1)


@dataclass(frozen=True)
class Signal:
    """docs/signal.md describes each column."""

    bars: pd.DataFrame
    forecasts: pd.DataFrame
    positions: pd.DataFrame
    pending_orders: pd.DataFrame
    dormant_orders: pd.DataFrame
    interval: float
    notes: tuple[Note, ...]
    failures: tuple[Note, ...]
    plans: pd.DataFrame
    orders: pd.DataFrame
    account: Account | None
    currency: str

    @property
    def stale(self) -> bool:
        return bool(self.bars["stale"].any())

    def require_usable(self) -> None:
        """Raise if a bar is stale or a part failed, as a job that trades on this should."""
        stale = self.bars[self.bars["stale"]].sort_values("time", kind="stable")
        problems = [f"{failure.subject}: {failure.text}" for failure in self.failures] + [
            f"{bar.symbol} is stale: its last bar, {format_time(bar.time)}, is "
            f"{bar.age_hours / 24:,.1f} days old, and the limit is {bar.max_age_hours / 24:,.1f}. "
            "Update the data, or allow it with --max-age."
            for bar in stale[:MOST_STALE].itertuples()
        ]
        if len(stale) > MOST_STALE:
            problems.append(f"In all, {len(stale):,} symbols are stale.")
        if problems:
            raise RunError("\n".join(problems))

    def to_json(self) -> str:
        tables = {name: each for name, each in vars(self).items() if isinstance(each, pd.DataFrame)}
        return to_json(
            {
                "format_version": FORMAT_VERSION,
                "time": self.bars["time"].max(),
                "stale": self.stale,
                "interval": self.interval,
                "currency": self.currency,
                "account": self.account and asdict(self.account),
                **{name: _records(table) for name, table in tables.items()},
                "notes": list(map(asdict, self.notes)),
                "failures": list(map(asdict, self.failures)),
            }
        )


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """With None for every kind of missing value, a time's too."""
    rows = table.to_numpy(object, na_value=None).tolist()
    return [dict(zip(table.columns, row, strict=True)) for row in rows]


@minding_memory()
def signal(
    config: ConfigLike | Study,
    *,
    holdings: HoldingsLike | None = None,
    equity: float | None = None,
    aliases: Mapping[str, str] | None = None,
    follow: str | None = None,
    max_age: str | timedelta | None = None,
    journal: str | PathLike[str] | None = None,
    overrides: Sequence[str] = (),
    jobs: int | None = None,
    cache: bool = True,
    cluster: str | None = None,
    progress: bool = False,
) -> Signal:
    """The forecasts, positions and orders at the last bar. Check `stale` and `failures`.

    With `holdings` and `equity`, the orders are those of that account. With `journal`, the signal
    is also written down in that folder, for `track` to test.
    """
    check_account(holdings, equity, aliases)
    allowed_age = None if max_age is None else parse_age(max_age)
    as_given = resolve_study(config, overrides)
    book = None if journal is None else Journal.open(journal, create=True)
    study, market, folds = load_data(as_given)
    account, notes = None, list[Note]()
    if holdings is not None and equity is not None:
        account, notes = read_account(holdings, equity, market.panel.symbols, aliases or {})
    with start_scheduler(jobs, cache, cluster, progress) as scheduler:
        stages = run_stages(study, market, folds, scheduler)
    notes += [record(book, as_given, stages)] if book else []
    quotes = quotes_of(market.panel, study.config, is_real=account is not None)
    waiting = _waiting_orders(stages)
    positions = _positions(stages, waiting[0], quotes)
    pairs = to_follow(stages, follow, bool(scheduler.failures))
    followed = follow_backtests(stages, quotes, account, pairs)
    gone = market.outsiders - set(positions["symbol"][positions["size"] != 0])
    if gone == set(market.panel.symbols):  # then nothing else would show that the data is old
        gone = frozenset()
    return Signal(
        _last_bars(market, allowed_age, gone, quotes),
        _last_forecasts(stages, gone),
        positions,
        *waiting,
        study.config.interval,
        (*all_notes(stages), *scheduler.skipped.values(), *notes, *followed.notes),
        scheduler.failure_notes(),
        followed.plans,
        followed.orders,
        account,
        account_currency(study.config),
    )


def _last_bars(
    market: Market, allowed_age: timedelta | None, gone: Set[str], quotes: Mapping[str, Quote]
) -> pd.DataFrame:
    """A symbol that has left the universe, and that nobody holds, needs no new bar."""
    now = pd.Timestamp.now("UTC").tz_localize(None)
    rows = []
    for symbol, quote in quotes.items():
        times = market.panel.times(symbol)
        age = (now - times[-1]).floor("us").to_pytimedelta()
        limit = usual_age(times) if allowed_age is None else allowed_age
        hours = round(age / _HOUR, 2), round(limit / _HOUR, 2)
        is_stale = age > limit and symbol not in gone
        closes = quote.adjusted_close, tidy(quote.close)
        rows.append((symbol, times[-1], closes[0], *hours, is_stale, closes[1], quote.currency))
    return pd.DataFrame(rows, columns=_BAR)


def _last_forecasts(stages: Stages, gone: Set[str]) -> pd.DataFrame:
    last_rows = [_standing(table, stages.market.calendar) for table in stages.tables.values()]
    table = pd.concat(last_rows)[_FORECAST]
    return table[~table["symbol"].isin(gone)].reset_index(drop=True)


def _standing(table: pd.DataFrame, calendar: pd.DatetimeIndex) -> pd.DataFrame:
    """Each symbol's last forecasts. Between weekly scores, the ones that the rules still trade."""
    last = table.iloc[[rows.stop - 1 for _, rows in stretches(table, "symbol", "step")]]
    scored = table["time"].to_numpy()[~np.isnan(table[SCORE.column].to_numpy())]
    if not len(scored) or last[[kind.column for kind in KINDS]].notna().any(axis=None):
        return last
    ages = calendar.searchsorted(last["time"]) - calendar.searchsorted(latest := scored.max())
    symbols = last["symbol"][(ages > 0) & (ages < score_lifetime(last["step"].max()))]
    kept = table[table["time"] == latest]
    kept = kept[kept["symbol"].isin(symbols)]
    return pd.concat([kept, last[~last["symbol"].isin(kept["symbol"])]]).sort_index()


def _positions(stages: Stages, orders: pd.DataFrame, quotes: Mapping[str, Quote]) -> pd.DataFrame:
    """`next_weight` is what the backtest holds once its orders at any price have filled."""
    coming = defaultdict(list)
    for order in orders[orders["kind"].isin([TARGET, *AT_ANY_PRICE])].itertuples():
        coming[order.forecaster, order.strategy, order.symbol].append(order)
    rows = []
    for pair, output in stages.backtests.items():
        equity = float(output.backtest.tables["equity"]["equity"][-1])
        for each in output.backtest.positions:
            weight = each.weight
            for order in coming[*pair, each.symbol]:
                unit = quotes[each.symbol].value / equity if equity > 0 else 0.0
                weight = order.target if order.kind == TARGET else weight + order.size * unit
            rows.append(
                (*pair, each.symbol, each.target, each.weight, each.size, round(weight, 12))
            )
    return pd.DataFrame(rows, columns=_POSITION).astype({"target": float})


def _waiting_orders(stages: Stages) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Those that can trade on the next bar, and those that sleep until their parent fills."""
    orders = pending_frame(stack(stages.ledgers, "pending"))
    is_live = orders["parent"].isna()
    live, dormant = orders[is_live].drop(columns="parent"), orders[~is_live]
    return live.reset_index(drop=True), dormant.reset_index(drop=True)


def parse_age(age: str | timedelta) -> timedelta:
    """Text such as 90m, 36h or 5d. A bare number counts days."""
    if isinstance(age, timedelta):
        return age
    if not (spelled := re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?(s|min|m|h|d|w|)", str(age).strip())):
        raise InputError(f'--max-age "{age}" is not a duration. Write it like 90m, 36h or 5d.')
    unit = pd.Timedelta(1, {"": "D", "d": "D", "w": "W"}.get(spelled[2], spelled[2]))
    length: timedelta = float(spelled[1]) * unit.to_pytimedelta()
    return length


def usual_age(times: pd.DatetimeIndex) -> timedelta:
    """How old the last bar gets in the ordinary way: over a long weekend, plus its own length."""
    gaps = np.sort(np.diff(times.to_numpy()[times.searchsorted(times[-1] - YEAR) :]))
    if not len(gaps):
        return timedelta(days=1)
    # Not the very longest, which may be holes in the data.
    closure = gaps[-3] if len(gaps) > 100 else gaps[-1]
    usual: timedelta = pd.Timedelta(closure + gaps[len(gaps) // 2]).to_pytimedelta()
    return usual
