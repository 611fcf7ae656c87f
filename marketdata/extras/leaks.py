"""Calls out extra columns that foretell returns better than honest data does.

Each column's level and its change are correlated with the return of each single later bar. A
forward return over 21 bars shows in its change, which holds the 21st bar's return. Single bars
keep the test sound: their returns hardly overlap, however slowly a column moves, and a true factor
that adds up to much over a month is still weak on any one day.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from foretest.core.errors import Note
from foretest.core.market.panel import BAR_COLUMNS, Panel

PLAUSIBLE = 0.16
"""The correlation with one bar's return that the very best honest signal might have."""
STANDARD_ERRORS = 5
"""By so many must a column exceed that."""
FARTHEST_LEAD = 260
CLIP = 3
"""In mean absolute deviations. One crash must not make a correlation, nor hide one."""
FEWEST_BARS, FEWEST_SYMBOLS = 30, 10
MOST_BARS, MOST_CELLS = 10_000, 1_000_000
"""Of larger data, the latest bars of evenly spaced symbols are tested."""

_BARS, _SYMBOLS = 1, 0


class _Finding(NamedTuple):
    margin: float
    """Above what is plausible, after allowing for chance. Positive for a leak."""
    correlation: float
    lead: int
    where: str


def leak_notes(panel: Panel) -> Iterator[Note]:
    if not (extras := panel.columns[len(BAR_COLUMNS) :]):
        return
    panel = _affordable(panel)
    if len(panel.calendar) < FEWEST_BARS:
        return
    grid = _Grid(panel)
    returns = grid.laid_out(grid.changes(np.log(panel.column("close"))))
    axes = (_BARS, _SYMBOLS) if len(panel.symbols) >= FEWEST_SYMBOLS else (_BARS,)
    tests = [_Test.of(returns, axis, panel.symbols) for axis in axes]
    for name in extras:
        level = panel.column(name)
        forms = {"level": grid.laid_out(level), "change": grid.laid_out(grid.changes(level))}
        found = ((test.best(table), form) for form, table in forms.items() for test in tests)
        best, form = max(found)
        if best.margin > 0:
            bar = "the next bar" if best.lead == 1 else f"the bar {best.lead} later"
            yield Note(
                name,
                f"It seems to hold the future: {best.where}, its {form} has a correlation of "
                f"{best.correlation:.2f} with the return of {bar}. Honest data seldom reaches "
                f"{PLAUSIBLE}. Remove it, or read it under data.inputs with a long enough lag. "
                "No good verdict may rest on it.",
            )


def _affordable(panel: Panel) -> Panel:
    panel = panel.part(dict.fromkeys(panel.symbols, slice(-MOST_BARS, None)))
    step = -(-len(panel.calendar) * len(panel.symbols) // MOST_CELLS)
    return panel.part(dict.fromkeys(panel.symbols[::step], slice(None)))


class _Grid:
    """Lays the symbols' bars, which come end to end, out as a row a symbol."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.shape = len(panel.symbols), len(panel.calendar)
        rows = [panel.calendar_rows(symbol) for symbol in panel.symbols]
        self.cells = np.concatenate([each + at * self.shape[1] for at, each in enumerate(rows)])
        self.firsts = np.cumsum([0, *map(len, rows[:-1])])

    def changes(self, values: np.ndarray) -> np.ndarray:
        changes = np.diff(values, prepend=np.nan)
        changes[self.firsts] = np.nan
        return changes

    def laid_out(self, values: np.ndarray) -> np.ndarray:
        table = np.full(self.shape, np.nan)
        table.ravel()[self.cells] = values
        return table


@dataclass(frozen=True)
class _Test:
    """Through each symbol's time, or across the symbols of each bar."""

    axis: int
    symbols: list[str]
    squares: np.ndarray
    spectrum: np.ndarray
    size: int
    leads: int
    own: np.ndarray
    """What returns say of later returns, as under bid-ask bounce. A column may say as much."""

    @classmethod
    def of(cls, returns: np.ndarray, axis: int, symbols: list[str]) -> Self:
        from scipy import fft

        scores, known = _scores(returns, axis)
        leads = min(FARTHEST_LEAD, returns.shape[1] // 4)
        size = fft.next_fast_len(returns.shape[1] + leads, real=True)
        parts = axis, symbols, scores**2, fft.rfft(scores, size), size, leads
        return cls(*parts, np.abs(cls(*parts, np.zeros(0))._correlations(scores, known)))

    def best(self, table: np.ndarray) -> _Finding:
        scores, known = _scores(table, self.axis)
        correlations = self._correlations(scores, known)
        counts = known.sum(_BARS, keepdims=True)
        if self.axis == _SYMBOLS:  # symbols move together, so they count for less than bars do
            counts = np.sqrt(known.sum(_SYMBOLS)).sum().reshape(1, 1)
        chance = STANDARD_ERRORS / np.sqrt(np.maximum(counts, 1))
        bounds = np.where(counts < FEWEST_BARS, np.inf, np.tanh(PLAUSIBLE + chance))
        margins = np.abs(correlations) - self.own - bounds
        row, lead = np.unravel_index(margins.argmax(), margins.shape)
        where = "across the symbols"
        if self.axis == _BARS:
            others = np.count_nonzero(margins.max(_BARS) > 0) - 1
            where = f"for {self.symbols[row]}" + (f" (and {others:,} more)" if others > 0 else "")
        margin, correlation = float(margins.max()), float(correlations[row, lead])
        return _Finding(margin, correlation, int(lead) + 1, where)

    def _correlations(self, scores: np.ndarray, known: np.ndarray) -> np.ndarray:
        """A column for each lead from 1, and a row a symbol, or one for them all."""
        from scipy import fft

        cross = fft.rfft(scores, self.size).conj() * self.spectrum
        norms = np.einsum("ij,ij->i", scores, scores), (self.squares * known).sum(_BARS)
        if self.axis == _SYMBOLS:
            cross = cross.sum(_SYMBOLS, keepdims=True)
            norms = norms[0].sum(keepdims=True), norms[1].sum(keepdims=True)
        sums = fft.irfft(cross, self.size)[:, 1 : self.leads + 1]
        scale = np.sqrt(norms[0] * norms[1])[:, None]
        ratios: np.ndarray = np.clip(sums / np.where(scale > 0, scale, np.inf), -1, 1)
        return ratios


def _scores(table: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Centred, scaled and clipped along an axis, with 0 for what is unknown; and what is known."""
    known = ~np.isnan(table)
    counts = np.maximum(known.sum(axis, keepdims=True), 1)
    scores = np.where(known, table, 0)
    mean = scores.sum(axis, keepdims=True) / counts
    scores -= mean
    scores *= known
    spread = np.abs(scores).sum(axis, keepdims=True) / counts
    scores /= np.where(spread > 1e-9 * np.abs(mean), spread, np.inf)  # not a constant's rounding
    clipped = np.clip(scores.astype(np.float32), -CLIP, CLIP)
    clipped -= clipped.sum(axis, keepdims=True) / counts.astype(np.float32)
    clipped *= known
    return clipped, known
