"""Scales prices so that splits and dividends count once, and keeps the factor that undoes it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats, frame_of
from foretest.core.errors import DataError, Note
from foretest.core.market.facts import Fact
from foretest.marketdata.actions import columns
from foretest.marketdata.actions.columns import Style, is_cash
from foretest.marketdata.actions.dividends import Payouts, dividend_steps
from foretest.marketdata.actions.evidence import DoubtfulAction, after, before, refusal
from foretest.marketdata.actions.splits import (
    holds,
    note_on_jumps,
    sort_splits,
    splits_within,
    suspects,
    volume_shift,
)
from foretest.marketdata.cleaning import OFFSET, counted
from foretest.marketdata.settings import DataSettings
from foretest.tables.table import Mask
from foretest.tables.vocabulary import PRICES, is_price

_USED_UP = frozenset({"adj_close", "adj_volume", *columns.STATED})
_READ = _USED_UP | {Fact.FACTOR}


def adjust(
    bars: Mapping[str, pd.DataFrame],
    settings: DataSettings,
    notes: list[Note],
    futures: Collection[str] = (),
) -> dict[str, pd.DataFrame]:
    """All symbols at once, so that one refusal lists every doubt. A future has no splits."""
    doubts: list[DoubtfulAction] = []
    adjusted = {
        symbol: _adjusted(symbol, each, settings, [] if _is_lifted(each) else notes, doubts)
        for symbol, each in bars.items()
    }
    if doubts := [each for each in doubts if each.symbol not in futures]:
        raise refusal(doubts, settings)
    return adjusted


def _is_lifted(bars: pd.DataFrame) -> bool:
    """Then its jumps are not the market's, and get no note."""
    return Fact.LIFT in bars and bool((bars[Fact.LIFT] > 0).any())


@dataclass(frozen=True)
class _Series:
    symbol: str
    days: pd.DatetimeIndex
    """By the exchange's clock."""
    columns: dict[str, Floats]

    @classmethod
    def of(cls, symbol: str, bars: pd.DataFrame) -> "_Series":
        names = bars.columns.tolist()
        if OFFSET not in names:  # all are numbers, and one array is quicker to get than each column
            return cls(symbol, bars.index, dict(zip(names, bars.to_numpy().T, strict=True)))
        days = bars.index + bars[OFFSET].to_numpy()
        return cls(symbol, days, {name: each.to_numpy() for name, each in bars.items()})

    def get(self, name: str, default: float) -> Floats:
        """Where files were joined, a column may be there for some bars only."""
        if name not in self.columns:
            return np.full(len(self.days), default)
        return np.where(np.isnan(self.columns[name]), default, self.columns[name])

    @property
    def style(self) -> Style:
        return Style(int(self.get(columns.STYLE, Style.QUOTED).max()))

    def row_of(self, day: date) -> int:
        return int(np.argmax(np.r_[self.days >= pd.Timestamp(day), True]))


@dataclass(frozen=True)
class _Splits:
    """Each as one step a bar."""

    hidden: Floats
    """Those that the file's close is adjusted for."""
    covered: Floats
    """Those that only its adjusted close is."""
    applied: Floats
    """Those that are adjusted for only now, with one more step for any after the last bar."""
    left: Floats
    """Those that the file states and that stay in the prices. NaN where it states nothing."""
    declared: Mask
    """Where the user's word stands in place of the file's."""


def _adjusted(
    symbol: str,
    bars: pd.DataFrame,
    settings: DataSettings,
    notes: list[Note],
    doubts: list[DoubtfulAction],
) -> pd.DataFrame:
    series, given = _Series.of(symbol, bars), None
    if settings.adjust and "adj_close" in series.columns:
        given = _adjusted_close_over_close(series, notes)
        if np.isnan(given[0]):
            bars, given = bars[given > 0], given[given > 0]
            series = _Series.of(symbol, bars)
    stated, settled = np.full(len(bars), np.nan), np.zeros(len(bars), bool)
    is_declared = any(
        settings.entries(each, symbol) for each in (settings.splits, settings.dividends)
    )
    if is_declared or not _READ.isdisjoint(series.columns):
        splits = _splits(series, given, settings, notes)
        paid = _payouts(series, splits, settings) if settings.adjust else None
        scaled = _scaled(series, given, splits, paid, notes, doubts)
        bars = frame_of(scaled, bars.index)
        stated, settled = splits.left, splits.declared
    if not settings.accept_jumps:
        doubts += suspects(symbol, bars, series.days, stated, settled, notes)
    notes += note_on_jumps(symbol, bars, (stated == 1) | settled | settings.accept_jumps)
    return bars


def _adjusted_close_over_close(series: _Series, notes: list[Note]) -> Floats:
    """NaN before the first that is known."""
    scale: Floats = series.columns["adj_close"] / series.columns["close"]
    if (unknown := ~(scale > 0)).any():
        rows = counted(unknown, series.days.to_numpy(), "bar")
        text = f"No adjusted close for {rows}. The last adjustment stands in, if there is one."
        notes.append(Note(series.symbol, text))
        scale = pd.Series(scale).mask(unknown).ffill().to_numpy()
    return scale


def _splits(
    series: _Series, given: Floats | None, settings: DataSettings, notes: list[Note]
) -> _Splits:
    hidden, covered, bare = _stated_splits(series, given)
    own = _declared_splits(series, settings.entries(settings.splits, series.symbol), covered)
    declared = ~np.isnan(own[:-1])
    bare = np.where(declared, 1.0, bare)
    _note_bare_splits(series, bare, settings, notes)
    applied = np.nan_to_num(own, nan=1.0)
    if settings.adjust:
        applied[:-1] *= bare
    silent = np.isnan(series.get(columns.SPLIT, np.nan))
    left = np.where(silent, np.nan, 1.0 if settings.adjust else bare)
    return _Splits(hidden, covered, applied, left, declared)


def _stated_splits(series: _Series, given: Floats | None) -> tuple[Floats, Floats, Floats]:
    """The hidden ones, the covered ones, and the bare ones, which nothing is adjusted for."""
    close, ones = series.columns["close"], np.ones(len(series.days))
    steps = ones if given is None else given / before(given)
    if columns.SPLIT not in series.columns:
        return ones, ones if given is None else splits_within(close, steps), ones
    ratios = series.get(columns.SPLIT, 1.0)
    visible, hidden = sort_splits(close, ratios, steps, series.style is not Style.QUOTED)
    covered = holds(steps, visible)
    return hidden, np.where(covered, visible, 1.0), np.where(covered, 1.0, visible)


def _declared_splits(series: _Series, splits: Mapping[date, float], covered: Floats) -> Floats:
    """A step a bar or NaN, and one more for those after the last bar."""
    steps = np.full(len(series.days) + 1, np.nan)
    close = series.columns["close"] / after(covered) if splits else np.empty(0)
    for day, ratio in splits.items():
        row = series.row_of(day)
        if 0 < row < len(close):
            move = close[row] / close[row - 1]
            if abs(np.log(move * ratio)) > abs(np.log(move)) + 0.15:
                raise DataError(
                    f"data.splits.{series.symbol}: a split of {ratio:g} for 1 on {day} does not "
                    f"fit a close that went from {close[row - 1]:g} to {close[row]:g}. Check the "
                    "date and the ratio, or remove it if the prices are already adjusted."
                )
        steps[row] = np.nan_to_num(steps[row], nan=1.0) * ratio
    return steps


def _note_bare_splits(
    series: _Series, bare: Floats, settings: DataSettings, notes: list[Note]
) -> None:
    if (bare == 1).all():
        return
    splits = counted(bare != 1, series.days.to_numpy(), "split")
    if not settings.adjust:
        text = f"The file states {splits}, which data.adjust: false books as a gain or a loss."
        notes.append(Note(series.symbol, text))
    elif "adj_close" in series.columns or series.style is not Style.QUOTED:
        notes.append(Note(series.symbol, f"Adjusted for {splits} that the prices still showed."))


def _payouts(series: _Series, splits: _Splits, settings: DataSettings) -> Payouts | None:
    dividends = settings.entries(settings.dividends, series.symbol)
    if not (dividends or columns.CASH in series.columns):
        return None
    cash, gains = series.get(columns.CASH, 0.0), series.get(columns.GAINS, 0.0)
    declared = np.full(len(cash) + 1, np.nan)
    for day, amount in dividends.items():
        declared[series.row_of(day)] = amount
    rows = np.flatnonzero(((cash + gains > 0) | (declared[:-1] >= 0))[1:]) + 1
    if not len(rows):
        return None
    close = series.columns["close"]
    return Payouts(
        series.symbol,
        series.style,
        series.days,
        series.columns["open"],
        close,
        previous=before(close) / (splits.covered * splits.applied[:-1]),
        later_splits=_later_hidden(series, splits),
        rows=rows,
        cash=cash[rows],
        gains=gains[rows],
        declared=declared[rows],
    )


def _later_hidden(series: _Series, splits: _Splits) -> Floats:
    return after(splits.hidden) * float(series.get(columns.LATER_HIDDEN, 1.0)[-1])


def _scaled(
    series: _Series,
    given: Floats | None,
    splits: _Splits,
    paid: Payouts | None,
    notes: list[Note],
    doubts: list[DoubtfulAction],
) -> dict[str, Floats]:
    shares = after(splits.applied)[:-1]
    scale = (1.0 if given is None else given) / shares
    quoted = _later_hidden(series, splits)
    if paid:
        steps = None if given is None else given / before(given) / splits.covered
        pending, inside = dividend_steps(paid, steps, notes, doubts)
        scale, quoted = scale / after(pending), quoted * after(inside)
    # Other prices move too. Left alone, their ratio to the close would foretell dividends.
    scaled = {
        name: values * scale if name in PRICES or is_price(name) or is_cash(name) else values
        for name, values in series.columns.items()
        if name not in _USED_UP
    }
    if given is not None:
        scaled["volume"] = _volume_as_adjusted(series, given, splits.covered, notes)
    scaled["volume"] = scaled["volume"] * shares
    factor = quoted / scale
    for known in (
        series.get(columns.QUOTED_CLOSE, np.nan) / scaled["close"],
        series.get(Fact.FACTOR, np.nan) * shares,
    ):
        factor = np.where(known > 0, known, factor)
    if Fact.FACTOR in scaled or (factor != 1).any():
        scaled[Fact.FACTOR.value] = factor
    return scaled


def _volume_as_adjusted(
    series: _Series, given: Floats, covered: Floats, notes: list[Note]
) -> Floats:
    """In the shares of the adjusted close. Its dividends leave volume alone."""
    volume = series.columns["volume"]
    later = series.get(columns.LATER_VISIBLE, 1.0)[-1]
    # What is left on the last bar came after the file's end. Dividends are never round or negative.
    left = 1 / (given[-1] * later)
    if left < 0.7 or (left > 1.9 and abs(left / round(left) - 1) < 1e-4):
        later *= left if left < 1 else round(left)
    if "adj_volume" not in series.columns and _volume_hides_splits(series, covered):
        notes.append(Note(series.symbol, "The volume seems to be adjusted for splits already."))
        return volume
    own = series.get("adj_volume", np.nan)
    return np.where(np.isnan(own), volume * after(covered) * later, own)


def _volume_hides_splits(series: _Series, covered: Floats) -> bool:
    """Some vendors that list no splits, as EODHD, give adjusted volume beside quoted prices."""
    if columns.SPLIT in series.columns:
        return False
    rows = np.flatnonzero(np.abs(np.log(covered)) > 0.6)
    shifts = np.log([volume_shift(series.columns["volume"], int(row), 60) for row in rows])
    sizes = np.log(covered[rows])[np.isfinite(shifts)]
    return bool(shifts[np.isfinite(shifts)] @ sizes < sizes @ sizes / 4)
