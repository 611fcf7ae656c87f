"""What each bar cannot be used for, judged from that bar and earlier ones only.

A verdict that rests on a bar's own shape picks bars by their outcome: a bar whose open equals its
close is one on which every dip came back. To ignore such a range would spare stops their losses.
So those verdicts only cast doubt, which the simulator settles against the position.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Flags, Floats, Rows, as_slice, frame_of
from foretest.core.errors import DataError
from foretest.core.market.facts import Fact, Flaw
from foretest.core.market.panel import BAR_COLUMNS
from foretest.marketdata.cleaning import BLANKS, ROUNDING

Bits = NDArray[np.int16]
Numbers = NDArray[Any]

RECENT_BARS, MANY_BARS = 20, 256
FEWEST_CHANCES = 5
EXCUSED = 3
"""So few odd bars are never too many."""
BATCH = 50_000
"""Bars that are judged together: few enough for the processor's cache."""

SMALLEST_LIMIT, USUAL_LIMIT = 0.019, 0.045
"""Daily price limits of 2% exist, and most are 5% or more. Less a little, for rounding to ticks."""
THIN, BUSY = 0.5, 1.5
"""Of the usual volume."""
FINE_RANGE = 200
"""In ticks. So wide a bar closes at its very open about once in 400."""
STRAY, LONG_WICK = 2.5, 1.5
"""Times the largest of the usual range, the bar's gap and body, and the body before."""
LONG_WICK_CHANCE = 0.002
"""How often a real market makes one, with no surge of volume."""
SMALLEST_WICK, SURELY_STRAY = 0.0005, 2.0
"""As a share of the price, and as a multiple of it."""
TINY_BODY = 0.1
"""Of the range. A random walk's body is about half of it."""

BLANK_RANGE = Flaw.BLANK_HIGH | Flaw.BLANK_LOW


class Prices(NamedTuple):
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats


class Shapes(NamedTuple):
    """Of the bars that have a range, as shares of their closes."""

    span: Numbers
    body: Numbers
    upper_wick: Numbers
    lower_wick: Numbers

    @classmethod
    def of(cls, bars: Prices) -> "Shapes":
        close = bars.close.astype(np.float32)
        above, below, rise = (
            (a - b).astype(np.float32) / close
            for a, b in ((bars.high, bars.close), (bars.close, bars.low), (bars.close, bars.open))
        )
        upper, lower = above + np.minimum(rise, 0), below - np.maximum(rise, 0)
        return cls(above + below, np.abs(rise), upper, lower)


def with_flaws(symbol: str, bars: pd.DataFrame) -> pd.DataFrame:
    """The bars with `Fact.FLAWS`, and without any range that came after their close.

    Flaws that the bars bring are believed.
    """
    kept = {name: values.to_numpy() for name, values in bars.items() if name != BLANKS}
    prices = Prices(*(kept[name] for name in BAR_COLUMNS))
    blanks = bars[BLANKS].fillna(0) if BLANKS in bars else np.zeros(len(bars), np.int16)
    flaws = _judged(prices, bars.index, np.array(blanks, np.int16)) if len(bars) else blanks
    late = _has(flaws, Flaw.LATE_RANGE)
    if Fact.FLAWS in bars:
        stated = kept[Fact.FLAWS]
        flaws, late = _stated(symbol, stated, flaws), late & np.isnan(stated)
    changed = {Fact.FLAWS.value: flaws.astype(np.float64)}
    if late.any():
        changed["high"] = np.where(late, np.maximum(prices.open, prices.close), prices.high)
        changed["low"] = np.where(late, np.minimum(prices.open, prices.close), prices.low)
    return frame_of(kept | changed, bars.index)


def _stated(symbol: str, stated: Floats, judged: Numbers) -> Bits:
    flaws = np.where(np.isnan(stated), judged, stated)
    if (wrong := (flaws < 0) | (flaws > sum(Flaw)) | (flaws != np.floor(flaws))).any():
        raise DataError(
            f"The column {Fact.FLAWS} of {symbol} holds {flaws[wrong][0]:g}, which no saved run "
            "writes there. Remove the column, or rename it."
        )
    return flaws.astype(np.int16)


def _judged(bars: Prices, times: pd.DatetimeIndex, flaws: Bits) -> Bits:
    """`flaws` begins as the cells that the file left blank."""
    ranged = bars.high > bars.low
    _mark(flaws, Flaw.NO_OPEN, _lacks_opens(bars, ranged))
    _mark(flaws, Flaw.NO_RANGE, _lacks_ranges(bars, flaws))
    padded = _padded(bars, ranged)
    _mark(flaws, Flaw.NO_TRADE | Flaw.NO_OPEN, padded)
    if (moved := ranged & ~padded).any():
        rows = np.flatnonzero(moved)
        for start in range(0, len(rows), BATCH):
            seen = min(start, 4 * MANY_BARS)
            batch = rows[start - seen : start + BATCH]
            at = as_slice(batch)
            doubted = _with_doubts(Prices(*(each[at] for each in bars)), flaws[at].copy())
            flaws[batch[seen:]] = doubted[seen:]
        flaws |= _locks(bars, times, moved)
    return flaws


def _with_doubts(bars: Prices, flaws: Bits) -> Bits:
    """Of the bars that have a range."""
    shapes = Shapes.of(bars)
    _mark(flaws, Flaw.LATE_RANGE | Flaw.NO_RANGE, _late(bars, shapes))
    has_open = ~_has(flaws, Flaw.NO_OPEN)
    _mark(flaws, Flaw.DOUBTFUL_OPEN, has_open & _doubtful_opens(bars, shapes))
    has_path = has_open & ~_has(flaws, Flaw.NO_RANGE)
    _mark(flaws, BLANK_RANGE, has_path & _filled_in(shapes))
    stray_high, stray_low = _strays(bars, shapes)
    _mark(flaws, Flaw.STRAY_HIGH, stray_high)
    _mark(flaws, Flaw.STRAY_LOW, stray_low)
    return flaws


# Prices that the data does not have.


def _lacks_opens(bars: Prices, ranged: Flags) -> Flags:
    return _never_shows(bars.open != bars.close, chances=ranged) | ~_ever(ranged)


def _lacks_ranges(bars: Prices, blanks: Bits) -> Flags:
    has_wick = (bars.high > bars.open) & (bars.high > bars.close)
    has_wick |= (bars.low < bars.open) & (bars.low < bars.close)
    has_body = bars.open != bars.close
    never_given = ~_ever((blanks & int(BLANK_RANGE)) != int(BLANK_RANGE))
    return _never_shows(has_wick, chances=has_body) | (never_given & _ever(has_body))


def _never_shows(sign: Flags, chances: Flags) -> Flags:
    if not (unseen := _counts(sign) == 0).any():
        return np.asarray(unseen)
    return np.asarray(unseen & (_counts(chances) >= FEWEST_CHANCES))


# Bars on which nobody could trade.


def _padded(bars: Prices, ranged: Flags) -> Flags:
    """The last close or the last bar's prices, with no volume where there has been some. Or the
    last row over again."""
    volume, unchanged = bars.volume, _repeats(bars.close)
    copied = ranged & unchanged
    if copied.any():
        copied &= _repeats(bars.open) & _repeats(bars.high) & _repeats(bars.low)
    no_volume = (volume == 0) | (np.isnan(volume) & _ever(ranged))
    idle = (copied | ~ranged) & no_volume
    same_volume = _repeats(volume)
    copied &= same_volume & (volume > 0)
    if copied.any():
        # Made-up volumes are constant, and small ones repeat by chance.
        before = _latest(~copied)
        copied &= (_counts(same_volume & ~copied)[before] == 0) & (before >= FEWEST_CHANCES)
    has_traded = _ever(volume > 0) & _ever(ranged | (bars.close != bars.close[0]))
    return np.asarray((idle & unchanged & has_traded) | copied)


def _locks(bars: Prices, times: pd.DatetimeIndex, moved: Flags) -> Bits:
    """One price, far from the last day's close, at which little traded.

    A thin market has such bars too, so a small limit is believed only where flat bars are rare.
    """
    locks = np.zeros(len(moved), np.int16)
    rows = np.flatnonzero((bars.high == bars.low) & (bars.volume > 0) & _ever(moved))
    if not len(rows):
        return locks
    stamps = times.to_numpy()
    last_day = stamps.searchsorted(stamps[rows].astype("M8[D]").astype(stamps.dtype)) - 1
    change = np.where(last_day < 0, 0, bars.close[rows] / bars.close[last_day] - 1)
    if not (far := np.abs(change) >= SMALLEST_LIMIT).any():
        return locks
    rows, last_day, change = rows[far], last_day[far], change[far]
    free = np.flatnonzero(moved)
    last = free.searchsorted(rows) - 1
    window = 3 * RECENT_BARS
    flat_share = 1 - _counts(moved, window)[free[last]] / np.minimum(free[last] + 1, window)
    is_limit = (np.abs(change) >= USUAL_LIMIT) & (flat_share <= 0.5)
    is_limit |= (last >= RECENT_BARS) & (flat_share <= 0.05)
    is_thin = bars.volume[rows] <= THIN * _usual(bars.volume[free], last + 1)
    price = bars.close[rows]
    presses_on = np.where(change > 0, price >= bars.high[rows - 1], price <= bars.low[rows - 1])
    locked = is_limit & is_thin & (presses_on | (last_day == rows - 1))
    locks[rows[locked]] = np.where(change[locked] > 0, Flaw.LOCKED_UP, Flaw.LOCKED_DOWN)
    return locks


# Prices that may be false. These look only at bars that have a range.


def _doubtful_opens(bars: Prices, shapes: Shapes) -> Flags:
    """Opens equal to their close, unless the tick is coarse enough to account for them."""
    dojis = bars.open == bars.close
    if not dojis.any():
        return np.asarray(dojis)
    moves = np.abs(bars.close[1:] / bars.close[:-1] - 1).astype(np.float32)
    tick, moves = (np.where(each > ROUNDING, each, np.inf) for each in (shapes.body, moves))
    np.minimum(tick[1:], moves, out=tick[1:])
    ticks = shapes.span / _least(tick, MANY_BARS)
    chance = 0.5 / np.maximum(ticks, 1)
    return np.asarray(dojis & ((ticks >= FINE_RANGE) | _too_many(dojis, chance)))


def _filled_in(shapes: Shapes) -> Flags:
    """Bars with no wick, if those with one wick are too few to account for them.

    Then somebody has already put the open and the close in for a blank high and low.
    """
    no_upper, no_lower = shapes.upper_wick == 0, shapes.lower_wick == 0
    if not (bare := no_upper & no_lower).any():
        return np.asarray(bare)
    one, both = (_counts(each, MANY_BARS) for each in (no_upper ^ no_lower, ~(no_upper | no_lower)))
    odds = (one + np.float32(1)) / (2 * both + np.float32(1))  # that a given wick is absent
    return np.asarray(bare & _too_many(bare, (odds / (1 + odds)) ** 2))


def _too_many(events: Flags, chance: Numbers) -> Flags:
    """Whether recent bars, or many bars, have far more of them than their chances add up to."""
    too_many = np.zeros(len(events), bool)
    for window in (RECENT_BARS, MANY_BARS) if np.count_nonzero(events) > EXCUSED else ():
        expected = _sums(chance, window)
        too_many |= _counts(events, window) > 1.5 * expected + 3 * np.sqrt(expected) + EXCUSED
    return too_many


def _strays(bars: Prices, shapes: Shapes) -> tuple[Flags, Flags]:
    """Wicks far longer than the market's ranges, with no surge of volume to bear them out.

    Those that are merely long count too, where there are more of them than a market makes.
    """
    logs = np.log(shapes.span)
    usual = np.full(len(logs), np.inf, np.float32)
    counts = np.minimum(np.arange(1, len(logs), dtype=np.float32), RECENT_BARS)
    usual[FEWEST_CHANCES:] = np.exp(_sums(logs)[:-1] / counts)[FEWEST_CHANCES - 1 :]
    scale = np.maximum(np.maximum(usual, shapes.body), SMALLEST_WICK)
    wick = np.maximum(shapes.upper_wick, shapes.lower_wick)
    rows = np.flatnonzero(wick > LONG_WICK * scale)
    surge = bars.volume[rows] / _usual(bars.volume, rows)
    gap = np.abs(bars.open[rows] / bars.close[rows - 1] - 1)
    unrest = np.maximum(gap, shapes.body[rows - 1])
    scale[rows] = np.maximum(scale[rows], unrest) * np.where(surge >= BUSY, surge, 1)
    chance = np.full(len(wick), LONG_WICK_CHANCE, np.float32)
    are_many = _too_many(wick > LONG_WICK * scale, chance)
    longest = np.where(are_many, LONG_WICK * scale, STRAY * scale)
    return (
        shapes.upper_wick > np.minimum(longest, SURELY_STRAY - 1),
        shapes.lower_wick > np.minimum(longest, 1 - 1 / SURELY_STRAY),
    )


def _late(bars: Prices, shapes: Shapes) -> Flags:
    """Whether the range is that of the time after the close.

    A sound bar's range holds the last close, and leans back towards it. A late one holds the next
    close, and leans towards that. A close that bounces between bid and ask does both alike.
    """
    high, low, close = bars.high, bars.low, bars.close
    holds_next = _from_second((close[1:] <= high[:-1]) & (close[1:] >= low[:-1]))
    holds_last = _from_second((close[:-1] <= high[1:]) & (close[:-1] >= low[1:]))
    votes = holds_next.astype(np.int16) - holds_last
    lead, long_lead = _sums(votes), _sums(votes, 5 * RECENT_BARS)
    # A few bars tell, where the close is little more than the open.
    half = RECENT_BARS // 2
    begins = (lead >= 3) & (_sums(shapes.body, half) < TINY_BODY * _sums(shapes.span, half))
    if not (begins | (long_lead >= 15)).any():
        return np.asarray(begins)
    lean = np.sign(high + low - 2 * close)
    moves = np.r_[0, close[1:] / close[:-1] - 1]
    foretold, retold = np.r_[0, lean[:-1]] * moves, -lean * moves

    def looks_ahead(window: int, share: float) -> Flags:
        ahead, back, whole = (_sums(each, window) for each in (foretold, retold, np.abs(moves)))
        return np.asarray(ahead - np.maximum(back, 0) > share * whole)

    begins &= looks_ahead(RECENT_BARS, 0.65)
    begins |= (long_lead >= 15) & looks_ahead(5 * RECENT_BARS, 0.5)
    ends = (_sums(votes, 2 * RECENT_BARS) <= -4) & ~looks_ahead(2 * RECENT_BARS, -0.2)
    return np.asarray(_latest(begins) > _latest(ends & ~begins))


# Long bars.


def of_long_bars(short: pd.DataFrame, long: pd.DataFrame, starts: Rows, few: bool) -> pd.DataFrame:
    """The resampled bars with the flaws that they inherit. Each opens when it could first trade.

    If a long bar is made of `few` short ones, a price that one of them lacks is missed.
    """
    flaws = short[Fact.FLAWS].to_numpy().astype(np.int16)
    stops = np.r_[starts[1:], len(flaws)]
    first = _first_without(Flaw.NO_TRADE, flaws, starts, stops)
    first = _first_without(Flaw.NO_TRADE | Flaw.LOCKED_UP | Flaw.LOCKED_DOWN, flaws, first, stops)
    prices = {name: long[name].to_numpy() for name in ("open", "high", "low")}
    is_flat = prices["high"] == prices["low"]
    if (first > starts).any():
        edges = np.c_[first, stops].ravel()[:-1]
        later = {
            "open": short["open"].to_numpy()[first],
            "high": np.maximum.reduceat(short["high"].to_numpy(), edges)[::2],
            "low": np.minimum.reduceat(short["low"].to_numpy(), edges)[::2],
        }
        prices = {name: np.where(is_flat, prices[name], later[name]) for name in prices}
    inherited = flaws[first] & int(Flaw.NO_TRADE | Flaw.LOCKED_UP | Flaw.LOCKED_DOWN)
    only_closes = (prices["high"] == prices["low"]) | (first == stops - 1)
    _mark(inherited, Flaw.NO_OPEN, only_closes & _has(flaws[first], Flaw.NO_OPEN))
    if few:
        _mark(inherited, Flaw.DOUBTFUL_OPEN, _has(flaws[first], Flaw.NO_OPEN | Flaw.DOUBTFUL_OPEN))
        traded = np.where(_has(flaws, Flaw.NO_TRADE), 0, flaws)
        inherited |= np.bitwise_or.reduceat(traded, starts) & int(BLANK_RANGE | Flaw.NO_RANGE)
    inherited |= np.bitwise_or.reduceat(flaws, starts) & int(Flaw.LATE_RANGE)
    for name, flaw in (("high", Flaw.STRAY_HIGH), ("low", Flaw.STRAY_LOW)):
        rows = np.flatnonzero(_has(flaws, flaw))
        within = starts.searchsorted(rows, side="right") - 1
        inherited[within[short[name].to_numpy()[rows] == prices[name][within]]] |= int(flaw)
    return long.assign(**prices, **{Fact.FLAWS.value: inherited.astype(np.float64)})


def _first_without(flaw: Flaw, flaws: Bits, starts: Rows, stops: Rows) -> Rows:
    """In each stretch of rows. Its start, if all have the flaw."""
    if not _has(flaws[starts], flaw).any():
        return starts
    sound = np.r_[np.flatnonzero(~_has(flaws, flaw)), len(flaws)]
    first = sound[sound.searchsorted(starts)]
    return np.where(first < stops, first, starts)


# Each of these looks back from every bar, and never ahead.


def _has(flaws: Numbers, flaw: Flaw) -> Flags:
    return np.asarray((flaws & int(flaw)) != 0)


def _mark(flaws: Bits, flaw: Flaw, rows: Flags) -> None:
    flaws |= rows * np.int16(flaw)


def _repeats(values: Floats) -> Flags:
    return _from_second(values[1:] == values[:-1])


def _from_second(flags: Flags) -> Flags:
    """For every bar, from what compares each with the one before it."""
    return np.concatenate(([False], flags))


def _ever(flags: Flags) -> Flags:
    since = np.zeros(len(flags), bool)
    since[flags.argmax() :] = flags.any()
    return since


def _latest(flags: Flags) -> Rows:
    """The last row at which it held, or -1."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))


def _counts(flags: Flags, window: int = RECENT_BARS) -> Numbers:
    return _sums(flags.astype(np.int16), window)


def _sums(values: Numbers, window: int = RECENT_BARS) -> Numbers:
    """By doubling: several times faster than a running total, and its errors do not build up."""
    if window == 1:
        return values
    half = _sums(values, window // 2)
    sums = half.copy()
    sums[window // 2 :] += half[: -(window // 2)]
    if window % 2:
        sums[window - 1 :] += values[: 1 - window]
    return sums


def _least(values: Numbers, window: int) -> Numbers:
    """Over a window whose length is a power of two."""
    for step in (2**power for power in range(window.bit_length() - 1)):
        values = np.concatenate((values[:step], np.minimum(values[step:], values[:-step])))
    return values


def _usual(volumes: Floats, rows: Rows) -> Floats:
    """The median of the recent volumes before each row. NaN if that is unknown or zero."""
    earlier = np.maximum(rows[:, None] - np.arange(1, RECENT_BARS + 1), 0)
    median = np.sort(np.nan_to_num(volumes[earlier]), axis=1)[:, RECENT_BARS // 2]
    return np.where(median > 0, median, np.nan)
