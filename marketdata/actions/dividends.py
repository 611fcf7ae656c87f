"""Whether prices already hold the stated dividends, and whether Yahoo's are to be believed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats, Rows
from foretest.core.errors import Note
from foretest.marketdata.actions.columns import Style
from foretest.marketdata.actions.evidence import (
    CLEAR,
    DoubtfulAction,
    Setting,
    after,
    before,
    noise_of,
    support,
)
from foretest.marketdata.cleaning import counted
from foretest.tables.table import Mask

LARGE_YIELD, TINY_YIELD = 0.06, 0.001
"""Beyond these, Yahoo's dividend may be in the wrong unit, as pence for pounds."""
MISCOUNT = 0.002
"""Of the price. An adjusted close that is off by less is left as it is."""


@dataclass(frozen=True)
class Payouts:
    """A symbol's bars, and on some of their `rows`, what was paid."""

    symbol: str
    style: Style
    days: pd.DatetimeIndex
    opening: Floats
    close: Floats
    previous: Floats
    """The last close, in this bar's shares."""
    later_splits: Floats
    """The product of those that the close is adjusted for."""
    rows: Rows
    cash: Floats
    gains: Floats
    declared: Floats
    """By the user, or NaN."""

    def step(self, amounts: Floats) -> Floats:
        """Yahoo reinvests at the last close less the amount. CRSP and others do at the next."""
        if self.style is Style.QUOTED:
            return 1 + amounts / self.close[self.rows]
        steps: Floats = 1 / np.maximum(1 - self.yields(amounts), 1e-6)
        return steps

    def yields(self, amounts: Floats) -> Floats:
        return amounts / self.previous[self.rows]

    @cached_property
    def falls(self) -> Floats:
        """From close to close, on every bar."""
        falls: Floats = np.log(self.previous / self.close)
        return falls

    def support(self, step: Floats, rival: Floats | float) -> Floats:
        return support(*self._evidence, step, rival)

    @cached_property
    def _evidence(self) -> tuple[Floats, Floats]:
        """The fall on each ex-date, and its noise. That is less overnight, if the open is real."""
        gaps = np.log(self.previous / self.opening)
        real = (gaps != 0) & (self.opening != self.close)
        falls, noise = self.falls[self.rows], np.full(len(self.rows), noise_of(self.falls))
        if real.mean() < 0.5:
            return falls, noise
        overnight = real[self.rows]
        return (
            np.where(overnight, gaps[self.rows], falls),
            np.where(overnight, noise_of(gaps[real]), noise),
        )

    def spread(self, steps: Floats) -> Floats:
        """From the rows with a payout to all."""
        every = np.ones(len(self.close))
        every[self.rows] = steps
        return every

    def unadjusted(self) -> tuple[Self, Floats]:
        """The prices before they were adjusted for these payouts, and the steps that did it."""
        steps, later = np.ones(len(self.rows)), 1.0
        for at in reversed(range(len(self.rows))):
            steps[at] += (self.cash[at] + self.gains[at]) / (self.previous[self.rows[at]] * later)
            later *= steps[at]
        every = self.spread(steps)
        scale = after(every)
        opening, close, previous = self.opening, self.close, self.previous * every
        return replace(
            self, opening=opening * scale, close=close * scale, previous=previous * scale
        ), steps

    def named(self, marked: Mask) -> str:
        return counted(marked, self.days.to_numpy()[self.rows], "dividend")


def dividend_steps(
    paid: Payouts, adjusted: Floats | None, notes: list[Note], doubts: list[DoubtfulAction]
) -> tuple[Floats, Floats]:
    """The steps that are still to be taken, and those that the close itself has taken.

    `adjusted` holds the steps of the file's adjusted close, less its splits.
    """
    ones = np.ones(len(paid.rows))
    taken, inside = (ones if adjusted is None else adjusted[paid.rows]), ones
    listed = np.log(paid.step(paid.cash + paid.gains))
    if adjusted is not None and (np.log(taken) > listed / 200).any():
        trusted = True
    elif trusted := _already_adjusted(paid, adjusted is not None, notes):
        paid, inside = paid.unadjusted()
        taken, adjusted = inside, None
    amounts = _amounts(paid, taken, notes)
    wanted = paid.step(amounts)
    if trusted:
        wrong = _miscounted(paid, wanted, taken, adjusted, notes) | (
            amounts != paid.cash + paid.gains
        )
        wanted = np.where(wrong | ~np.isnan(paid.declared), wanted, taken)
    if paid.style is not Style.QUOTED:
        doubts += _doubts(paid, amounts, np.isclose(wanted, paid.step(amounts), rtol=MISCOUNT))
    return paid.spread(wanted / taken), paid.spread(inside)


def _already_adjusted(paid: Payouts, has_adjusted_close: bool, notes: list[Note]) -> bool:
    """Quoted prices fall on the ex-date, and are in whole cents."""
    amounts = paid.cash + paid.gains
    if not amounts.any():
        return False
    usual = has_adjusted_close or paid.style is Style.YAHOO_ADJUSTED
    if not usual and paid.style is Style.YAHOO:
        return False
    quoted = paid.support(paid.step(amounts), 1.0).sum()
    clear = abs(quoted) > 1.5 * CLEAR
    adjusted = bool(quoted < 0) if clear else usual or (quoted < 1 and _leaves_whole_cents(paid))
    if adjusted and not usual:
        text = "The prices seem to be adjusted for the file's dividends, so none was added again."
        notes.append(Note(paid.symbol, text))
    elif not adjusted and usual:
        text = "The prices fall by the file's dividends, so those were added to them."
        notes.append(Note(paid.symbol, text))
    elif not (adjusted or clear):
        text = "The file's dividends were added. If its prices hold them, set data.adjust: false."
        notes.append(Note(paid.symbol, text))
    return adjusted


def _leaves_whole_cents(paid: Payouts) -> bool:
    """Whether the closes are in cents since the last payout, and were not just before it."""
    last = paid.rows[-1]
    cents = paid.close[max(last - 10, 0) : last + 10] * 100
    whole = np.isclose(cents, cents.round(), rtol=2e-7, atol=0)
    return bool(len(whole) >= 15 and whole[10:].all() and whole[:10].mean() < 0.3)


def _amounts(paid: Payouts, taken: Floats, notes: list[Note]) -> Floats:
    """A fund's dividend at Yahoo often includes the capital gains that are listed beside it."""
    total = paid.cash + paid.gains
    free = np.isnan(paid.declared)
    may_include = (paid.gains > 0) & (paid.cash >= paid.gains * 0.999) & free
    once, twice = paid.step(paid.cash), paid.step(total)
    if may_include.any() and paid.support(once, twice)[may_include].sum() > 1:
        total = np.where(may_include, paid.cash, total)
        if (wrong := may_include & ~np.isclose(taken, once, rtol=1e-4)).any():
            text = (
                f"Capital gains are part of {paid.named(wrong)} and listed again beside it. The "
                "price fell by the dividend alone, so they were counted once."
            )
            notes.append(Note(paid.symbol, text))
    return np.where(free, total, paid.declared)


def _miscounted(
    paid: Payouts, wanted: Floats, taken: Floats, adjusted: Floats | None, notes: list[Note]
) -> Mask:
    """Where Yahoo's adjusted close disagrees with its dividend, and the price sides with that."""
    if adjusted is None or paid.style is Style.QUOTED:
        return np.zeros(len(paid.rows), bool)
    # With its neighbours, in case the step is a day off.
    around = (adjusted * before(adjusted) * np.r_[adjusted[1:], 1])[paid.rows]
    off = np.minimum(np.abs(np.log(taken / wanted)), np.abs(np.log(around / wanted)))
    wrong: Mask = (off > np.maximum(MISCOUNT, np.log(wanted) / 4)) & (paid.gains == 0)
    wrong &= np.isnan(paid.declared)
    if wrong.any() and (wrong := wrong & (paid.support(wanted, taken) > -1)).any():
        text = f"The adjusted close misses or miscounts {paid.named(wrong)}. That was corrected."
        notes.append(Note(paid.symbol, text))
    return wrong


def _doubts(paid: Payouts, amounts: Floats, in_use: Mask) -> Iterator[DoubtfulAction]:
    free = np.isnan(paid.declared) & in_use
    large = _too_large(paid, amounts) & free
    small = _too_small(paid, amounts, free)
    repeats = _repeats(paid, amounts) & free
    for at in np.flatnonzero(large | small | repeats):
        row, amount = paid.rows[at], amounts[at]
        splits, share = paid.later_splits[row], amount / paid.previous[row]
        if large[at] and share < min(LARGE_YIELD * splits, 0.3):
            likely, reason = amount / splits, f"Likely not adjusted for later splits of {splits:g}."
        elif large[at]:
            likely, reason = amount / 100, "Likely 100 times too large."
        elif small[at]:
            likely, reason = amount * 100, "Likely 100 times too small."
        else:
            likely, reason = 0.0, "Likely a copy of the same dividend a few days away."
        fact = (
            f"The dividend of {amount:g} is {share:.2%} of the price, which "
            f"moved {np.expm1(-paid.falls[row]):+.1%}."
        )
        proposal = np.format_float_positional(likely, 6, fractional=False, trim="-")
        yield DoubtfulAction(
            Setting.DIVIDENDS, paid.symbol, paid.days[row], proposal, (fact, reason)
        )


def _too_large(paid: Payouts, amounts: Floats) -> Mask:
    """No fall of a third as much comes within two bars of it."""
    yields = paid.yields(amounts)
    if yields.max() <= LARGE_YIELD:
        return np.zeros(len(yields), bool)
    near = np.clip(paid.rows[:, None] + np.arange(-2, 3), 0, len(paid.close) - 1)
    fell = -np.expm1(-paid.falls[near].max(axis=1))
    least = max(LARGE_YIELD, 4 * noise_of(paid.falls))
    large: Mask = (yields >= 1) | ((yields > least) & (fell < yields / 3))
    return large


def _too_small(paid: Payouts, amounts: Floats, free: Mask) -> Mask:
    """One small dividend proves nothing, so they are weighed together."""
    tiny: Mask = free & (amounts > 0) & (paid.yields(amounts) < TINY_YIELD)
    if not tiny.any():
        return tiny
    evidence = paid.support(paid.step(amounts * 100), paid.step(amounts))[tiny].sum()
    # A hundredth of the others, or of what anybody would pay, stands only if the prices back it.
    usual = np.median(amounts[tiny])
    odd = np.isclose(amounts[~tiny], 100 * usual, rtol=0.5).any() or usual < 0.0005
    small: Mask = tiny & (evidence > (-CLEAR / 2 if odd else 1.5 * CLEAR))
    return small


def _repeats(paid: Payouts, amounts: Floats) -> Mask:
    """Of two equal dividends within two weeks, where months are usual, the one without a fall."""
    repeats = np.zeros(len(amounts), bool)
    waits = np.diff(paid.days.to_numpy()[paid.rows]) / np.timedelta64(1, "D")
    if len(waits) < 2 or waits.min() > 14 or np.quantile(waits, 0.75) < 60:
        return repeats
    fell = paid.support(paid.step(amounts), 1.0)
    pairs = (waits <= 14) & np.isclose(amounts[1:], amounts[:-1], rtol=0.02)
    for at in np.flatnonzero(pairs & (paid.yields(amounts)[1:] > 0.01)):
        weaker = at + int(fell[at + 1] < fell[at])
        repeats[weaker] = fell[weaker] < 0 and np.isnan(paid.declared[at : at + 2]).all()
    return repeats
