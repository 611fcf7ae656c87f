"""Tomorrow's signal: where the backtest's own forecasts and replays stand at the last bar."""

import re
from collections.abc import Sequence, Set
from dataclasses import asdict, dataclass
from datetime import timedelta
from os import PathLike
from typing import Any

import pandas as pd

from foretest.core.backtest import pending_frame
from foretest.core.errors import InputError, Note, RunError
from foretest.core.kinds import KINDS, RETURN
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
from foretest.study.pipeline import Stages, load_data, run_stages
from foretest.study.store.diagnostics import all_notes
from foretest.study.store.run_folder import to_json

FORMAT_VERSION = 1

_FORECAST = [
    *("symbol", "forecaster", "time", "step", "close", RETURN.column, "lower", "upper"),
    *(kind.column for kind in KINDS if kind is not RETURN),
]
_POSITION = ["forecaster", "strategy", "symbol", "target", "weight", "size"]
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

    @property
    def stale(self) -> bool:
        return bool(self.bars["stale"].any())

    def require_usable(self) -> None:
        """Raise if a bar is stale or a part failed, as a job that trades on this should."""
        problems = [f"{failure.subject}: {failure.text}" for failure in self.failures] + [
            f"{bar.symbol} is stale: its last bar, {format_time(bar.time)}, is "
            f"{bar.age_hours / 24:,.1f} days old, and the limit is {bar.max_age_hours / 24:,.1f}. "
            "Update the data, or allow it with --max-age."
            for bar in self.bars[self.bars["stale"]].itertuples()
        ]
        if problems:
            raise RunError("\n".join(problems))

    def to_json(self) -> str:
        tables = ("bars", "forecasts", "positions", "pending_orders", "dormant_orders")
        return to_json(
            {
                "format_version": FORMAT_VERSION,
                "time": self.bars["time"].max(),
                "stale": self.stale,
                "interval": self.interval,
                **{name: _records(getattr(self, name)) for name in tables},
                "notes": list(map(asdict, self.notes)),
                "failures": list(map(asdict, self.failures)),
            }
        )


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """With None for every kind of missing value, a time's too."""
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))


@minding_memory()
def signal(
    config: ConfigLike | Study,
    *,
    max_age: str | timedelta | None = None,
    journal: str | PathLike[str] | None = None,
    overrides: Sequence[str] = (),
    jobs: int | None = None,
    cache: bool = True,
    cluster: str | None = None,
    progress: bool = False,
) -> Signal:
    """The forecasts and target positions at the last bar. Check `stale` and `failures`.

    With `journal`, they are also written down in that folder, for `track` to test.
    """
    allowed_age = None if max_age is None else parse_age(max_age)
    as_given = resolve_study(config, overrides)
    book = None if journal is None else Journal.open(journal, create=True)
    study, market, folds = load_data(as_given)
    with start_scheduler(jobs, cache, cluster, progress) as scheduler:
        stages = run_stages(study, market, folds, scheduler)
    receipts = [record(book, as_given, stages)] if book else []
    positions = _positions(stages)
    gone = market.outsiders - set(positions["symbol"][positions["size"] != 0])
    if gone == set(market.bars):  # then nothing else would show that the data is old
        gone = frozenset()
    return Signal(
        _last_bars(market, allowed_age, gone),
        _last_forecasts(stages, gone),
        positions,
        *_waiting_orders(stages),
        study.config.interval,
        (*all_notes(stages), *scheduler.skipped.values(), *receipts),
        scheduler.failure_notes(),
    )


def _last_bars(market: Market, allowed_age: timedelta | None, gone: Set[str]) -> pd.DataFrame:
    """A symbol that has left the universe, and that nobody holds, needs no new bar."""
    now = pd.Timestamp.now("UTC").tz_localize(None)
    rows = []
    for symbol in market.panel.symbols:
        bars = market.panel.real_bars(symbol)
        age = (now - bars.index[-1]).floor("us").to_pytimedelta()
        limit = usual_age(bars.index) if allowed_age is None else allowed_age
        hours = round(age / _HOUR, 2), round(limit / _HOUR, 2)
        is_stale = age > limit and symbol not in gone
        rows.append((symbol, bars.index[-1], bars["close"].iloc[-1], *hours, is_stale))
    return pd.DataFrame(
        rows, columns=["symbol", "time", "close", "age_hours", "max_age_hours", "stale"]
    )


def _last_forecasts(stages: Stages, gone: Set[str]) -> pd.DataFrame:
    last_rows = [table.groupby(["symbol", "step"]).tail(1) for table in stages.tables.values()]
    table = pd.concat(last_rows)[_FORECAST]
    return table[~table["symbol"].isin(gone)].reset_index(drop=True)


def _positions(stages: Stages) -> pd.DataFrame:
    rows = [
        (*pair, stance.symbol, stance.target, stance.weight, stance.size)
        for pair, output in stages.backtests.items()
        for stance in output.backtest.positions
    ]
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
    gaps = times[times >= times[-1] - YEAR].diff().dropna().sort_values()
    if gaps.empty:
        return timedelta(days=1)
    # Not the very longest, which may be holes in the data.
    closure = gaps[-3] if len(gaps) > 100 else gaps[-1]
    usual: timedelta = (closure + gaps[len(gaps) // 2]).to_pytimedelta()
    return usual
