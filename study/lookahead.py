"""The look-ahead check of every run: ask again without the later bars, and expect the same."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from foretest.core.arrays import Flags, Floats, Rows
from foretest.core.backtest import Backtest
from foretest.core.errors import LookAheadError
from foretest.core.kinds import Kind, Views, leading
from foretest.core.market.calendar import format_bar, format_time
from foretest.core.market.panel import Bars, Panel, union_calendar
from foretest.features.layout import Layout
from foretest.study.forecasting.call import Ask

RANDOM_CUTS = 4
EARLY_BARS = 250
"""Replays that end within so many bars are cheap."""
TOLERANCE = 1e-6
"""A network's single-precision sums differ by less when its batch size changes."""

ORDER_REQUEST = ["time", "symbol", "kind", "size", "target", "price"]
"""The columns of an order that are settled when it is placed."""


def check_forecaster(
    ask: Ask, bars: Panel, origins: Rows, full: Views, seed: int, suspects: Sequence[int]
) -> None:
    """At `suspects`, which count from the first origin, if there are any. Otherwise at a few."""
    times = bars.calendar

    def changed_by(shown: Panel, asked: Rows, rows: slice) -> Flags:
        again = ask(shown, asked)
        return np.asarray(
            np.any([_changed(kind, full, again, rows) for kind in {*full, *again}], axis=0)
        )

    def is_cleared_alone(row: int) -> bool:
        """One origin is quicker to ask for than all up to it, but not every model can answer."""
        alone = slice(row, row + 1)
        with suppress(Exception):
            shown = bars.until(times[origins[row]])
            return not changed_by(shown, origins[alone], alone).any()
        return False

    uncleared = (row + 1 for row in suspects if not is_cleared_alone(row))
    for kept in uncleared if suspects else _forecast_cuts(bars, origins, full, seed):
        last, rows = origins[kept - 1], slice(0, kept)
        changed = changed_by(bars.until(times[last]), origins[rows], rows)
        # Fewer origins can shift rounding and random draws, which is no leak. Other prices cannot.
        futures = _other_futures(bars, times[last])
        if changed.any() and any(changed_by(each, origins, rows).any() for each in futures):
            raise LookAheadError(
                f"look-ahead: the forecast at {format_bar(times, origins[changed.argmax()])} "
                f"changes when the bars after {format_bar(times, last)} are "
                "removed. Each forecast may use only the rows up to its own origin; look for a "
                "negative shift, a centred window, a backward fill or a statistic over all rows."
            )
    if len(bars.symbols) > 1:
        _check_early_closes(ask, bars, origins[list(suspects or (0, len(origins) // 2, -1))])


def _check_early_closes(ask: Ask, bars: Panel, origins: Rows) -> None:
    """One row of a panel may hold the closes of different hours."""
    for known, closing, later in Layout(bars).early_closes(origins.tolist()):
        time = known.calendar[-1]
        last = np.array([len(known.calendar) - 1])
        early, late = ask(known, last), ask(bars.until(time), last)
        for kind in early.keys() & late.keys():
            if not np.allclose(early[kind][:, closing], late[kind][:, closing], 0, TOLERANCE, True):
                raise LookAheadError(
                    f"look-ahead: a forecast at {format_time(time)} changes when that day's bars "
                    f"are removed from the markets that may close later, such as {later}'s. Shift "
                    "other markets by a row, or compare symbols in a feature, with rank or zscore."
                )


def _forecast_cuts(bars: Panel, origins: Rows, full: Views, seed: int) -> list[int]:
    """Numbers of origins to keep. A leak shows best at bold forecasts, great moves, and holes in
    the data or in the forecasts."""
    rng, kind = np.random.default_rng(seed), leading(full)
    tested, lean = bars.since(bars.calendar[origins[0]]), _boldness(kind, full[kind])
    close = tested.table("close")
    missing = [np.isnan(each) for each in (lean, *map(tested.table, bars.columns))]
    holes = np.flatnonzero(np.any([each[:, ~each.all(axis=0)].any(axis=1) for each in missing], 0))
    rows = [
        0,
        *rng.integers(len(origins), size=RANDOM_CUTS),
        *_extremes(_farthest(lean), 1),
        *_extremes(_farthest(np.diff(np.log(close), axis=0)), 1),
        *holes[:1],
        *rng.permutation(holes)[:2],
    ]
    return sorted({row + 1 for row in rows} - {len(origins)})


def _boldness(kind: Kind, values: Floats) -> Floats:
    return kind.lean(values) if kind.is_traded else values


def _farthest(table: Floats) -> Floats:
    """Each row's value that is farthest from zero."""
    values = np.nan_to_num(table)
    return np.asarray(values[np.arange(len(values)), np.abs(values).argmax(axis=1)])


def _extremes(values: Floats, count: int) -> list[int]:
    """Where the lowest and the highest few are."""
    order = np.argsort(values, kind="stable")
    return [*order[:count], *order[-count:]]


def _other_futures(panel: Panel, last: pd.Timestamp) -> Iterator[Panel]:
    """The same times, but after that one every value stays put, or jumps up, or jumps down. Every
    other symbol jumps the opposite way, so that their order changes too. Where they stay put, no
    symbol is listed, halted or delisted either, as a model might keep only the survivors."""
    later = panel.calendar[panel.calendar > last]

    def altered(bars: pd.DataFrame, factor: float) -> pd.DataFrame:
        past = bars.loc[:last]
        times = bars.index[len(past) :] if factor != 1 else later if len(past) else later[:0]
        latest = past.ffill().iloc[-1].fillna(1).to_numpy() if len(past) else 1.0
        row = latest * np.where(bars.columns.isin(panel.columns), factor, 1)
        return pd.concat([past, pd.DataFrame(np.tile(row, (len(times), 1)), times, bars.columns)])

    frames = list(enumerate(panel.bars_with_facts().items()))
    for factor in (1, 1.25, 0.8):
        yield Panel.of({s: altered(bars, factor ** (-1) ** n) for n, (s, bars) in frames})


def _changed(kind: Kind, full: Views, cut: Views, rows: slice) -> Flags:
    """For each of those rows of `full`. They are the first of `cut`."""
    kept = rows.stop - rows.start
    if kind not in full or kind not in cut:
        return np.ones(kept, bool)
    # Rules trade the side of a forecast however slight it is, so a leak cannot hide by being small.
    tolerance = min(TOLERANCE, np.nan_to_num(np.abs(_boldness(kind, full[kind]))).mean() / 100)
    same = np.isclose(full[kind][rows], cut[kind][:kept], rtol=0, atol=tolerance, equal_nan=True)
    return ~np.asarray(same.all(axis=1))


def check_strategy(
    replay_until: Callable[[pd.Timestamp], Backtest],
    full: Backtest,
    bars: Bars,
    seed: int,
    suspects: Sequence[pd.Timestamp],
) -> None:
    """At `suspects` if there are any, and otherwise at a few bars."""
    for cut in suspects or _replay_cuts(full, bars, seed):
        orders = replay_until(cut).orders
        if (time := first_difference(full.orders, orders, ORDER_REQUEST, cut)) is not None:
            calendar = union_calendar(bars)
            at, after = format_time(time, calendar), format_time(cut, calendar)
            raise LookAheadError(
                f"look-ahead: the orders at {at} change when the bars after "
                f"{after} are removed. A strategy may read only the current bar and "
                "earlier ones (not `array` or `buflen`), and must act the same each time it is run."
            )


def _replay_cuts(full: Backtest, bars: Bars, seed: int) -> list[pd.Timestamp]:
    """Bars with orders show a leak best, unless it holds orders back."""
    rng = np.random.default_rng(seed)
    tested, acted = full.equity["time"].to_numpy(), np.unique(full.orders["time"])
    cuts = [acted[:RANDOM_CUTS], rng.permutation(acted)[:2], rng.choice(tested, size=1)]
    if full.read_raw_arrays:
        # Each cut tries one bar of every symbol.
        cuts.append(tested[: max(EARLY_BARS // len(bars), 20)])
        close = next(iter(bars.values()))["close"].reindex(tested).dropna()
        moves = close.pct_change().to_numpy()[1:]
        cuts.append(close.index.to_numpy()[_extremes(moves, RANDOM_CUTS)])
    return list(pd.DatetimeIndex(np.unique(np.concatenate(cuts))))


def first_difference(
    first: pd.DataFrame, second: pd.DataFrame, columns: list[str], until: pd.Timestamp
) -> pd.Timestamp | None:
    """The earliest `time`, up to `until`, at which two tables' rows disagree. Within a bar,
    symbols may come in any order, as they do out of a set."""
    one, other = (_rows_until(table, columns, until) for table in (first, second))
    shared = min(len(one["time"]), len(other["time"]))
    agree = [_agree(one[name][:shared], other[name][:shared]) for name in columns]
    differing = np.flatnonzero(~np.all(agree, axis=0))
    row = differing[0] if len(differing) else shared
    times = [each["time"][row] for each in (one, other) if row < len(each["time"])]
    return pd.Timestamp(min(times)) if times else None


def _rows_until(
    table: pd.DataFrame, columns: list[str], until: pd.Timestamp
) -> dict[str, np.ndarray]:
    """By time, and then by symbol."""
    values = {name: table[name].to_numpy() for name in columns}
    rows = np.flatnonzero(values["time"] <= until.to_datetime64())
    symbols = [values["symbol"][rows].astype(str)] if "symbol" in values else []
    rows = rows[np.lexsort([*symbols, values["time"][rows]])]
    return {name: each[rows] for name, each in values.items()}


def _agree(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.dtype.kind == "f":
        return np.asarray(np.isclose(first, second, rtol=TOLERANCE, atol=0, equal_nan=True))
    return np.asarray(first == second)
