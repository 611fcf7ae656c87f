"""What the bars show of their markets' hours, where nobody gave them."""

import numpy as np

from foretest.core.arrays import Floats, Rows
from foretest.core.market.calendar import is_intraday
from foretest.core.market.facts import Fact
from foretest.core.market.panel import Panel
from foretest.features.layout import Layout

FALSE_ALARMS = 0.01
"""Of studies whose symbols all keep the same hours."""
MOST_LEADERS = 12
PORTFOLIOS = 6
"""The first principal components: the market, and the chief ways in which symbols part."""
CLOSING_TIMES = 6
CLIP = 4
"""In mean absolute moves."""
CLEAR_T_VALUE = 6
"""Luck gives this at none of the lags of thousands of symbols."""
MARGIN = 3
"""By so much must one t-value stand out from others."""
MOST_ROWS, MOST_SYMBOLS = 20_000, 50
DAY_OF_MINUTES = 1440


def may_overlap(panel: Panel) -> bool:
    """Whether daily or longer bars keep different holidays, or some follow the others."""
    if len(panel.symbols) < 2 or is_intraday(panel.calendar):
        return False
    if not np.isnan(panel.column(Fact.CLOSES)).any():
        return False
    return bool(Layout(panel).strays.any()) or _one_follows(panel) or _a_gap_closes(panel)


def _one_follows(panel: Panel) -> bool:
    from scipy.special import ndtri

    t_values = _following(panel)
    pairs = min(t_values.size, len(t_values) * (len(t_values) + 1) // 2)
    return bool(np.abs(t_values).max() > -ndtri(FALSE_ALARMS / 2 / pairs))


def _a_gap_closes(panel: Panel) -> bool:
    """An overlap of an hour or two shows best in the gap between the markets, which opens in those
    hours and closes on the next bar. Under bounce or true reversal, other portfolios revert too."""
    moves = _moves(_some_of(panel))
    portfolios = moves @ np.linalg.eigh(moves.T @ moves).eigenvectors[:, ::-1][:, :PORTFOLIOS]
    trends = _t_values(portfolios[1:] * portfolios[:-1])
    place = 1 + trends[1:].argmin()
    market, gap = portfolios[:, 0], portfolios[:, place]
    reverts_alone = trends[place] < min(np.median(np.delete(trends, place)), 0) - MARGIN
    is_one_sided = abs(_t_values(gap[1:] * market[:-1] - gap[:-1] * market[1:])) > 1
    return bool(reverts_alone and is_one_sided)


def _t_values(products: Floats) -> Floats:
    return np.asarray(products.sum(axis=0) / np.sqrt(np.maximum((products**2).sum(axis=0), 1)))


def closing_order(panel: Panel) -> Rows:
    """For each symbol a place from 0, lowest for those that follow the others most. The places are
    equally wide, and not equally full, so that two markets do not meet in one."""
    leading = -_following(panel).sum(axis=1)
    edges = np.linspace(leading.min(), leading.max(), CLOSING_TIMES + 1)
    return np.asarray(np.digitize(leading, edges[1:-1]))


def _following(panel: Panel) -> Floats:
    """A row a symbol: t-values for its following the market, and some single symbols, by a bar.

    A market that closes early shares a part of its next move with those that closed after it. It
    must follow them more than they follow it, so a trend in one market, or a bounce, is no sign.
    """
    moves = _moves(panel)
    leaders = np.c_[moves.mean(axis=1), moves[:, :: -(-moves.shape[1] // MOST_LEADERS)]]
    own, own_before, led, led_before = moves[1:], moves[:-1], leaders[1:], leaders[:-1]
    follows, leads = own.T @ led_before, own_before.T @ led
    squares = (own**2).T @ led_before**2 + (own_before**2).T @ led**2
    squares -= 2 * (own * own_before).T @ (led * led_before)
    side = np.sign(moves.T @ leaders + follows + leads)  # some move against each other
    return np.asarray(side * (follows - leads) / np.sqrt(np.maximum(squares, 1)))


def keep_other_clocks(panel: Panel) -> bool:
    """Whether an intraday symbol moves with another's at some lag, more than at none. So it does if
    the files are in different local times, or one is stamped at its bars' ends. One that seldom
    trades moves almost as much with the last few bars as with this one, which is no sign."""
    if len(panel.symbols) < 2 or not is_intraday(panel.calendar):
        return False
    panel = _some_of(panel)
    moves = _moves(panel.since(panel.calendar[-MOST_ROWS:][0]))
    lags = min(DAY_OF_MINUTES, len(moves) // 4)

    def sums(values: Floats) -> Floats:
        """Of products with the busiest symbol's, a row a lag: 0 first, and the negative last."""
        spectra = np.fft.rfft(values, 2 * len(values), axis=0)
        cross = np.fft.irfft(spectra * spectra[:, [busiest]].conj(), axis=0)
        return np.asarray(cross[np.r_[: lags + 1, -lags:0]])

    busiest = np.count_nonzero(moves, axis=0).argmax()
    t_values = np.abs(sums(moves)) / np.sqrt(np.maximum(sums(moves**2), 1))
    return bool((t_values[1:] > np.maximum(t_values[0] + MARGIN, CLEAR_T_VALUE)).any())


def _some_of(panel: Panel) -> Panel:
    sample = panel.symbols[:: -(-len(panel.symbols) // MOST_SYMBOLS)]
    return panel.part(dict.fromkeys(sample, slice(None)))


def _moves(panel: Panel) -> Floats:
    """A column a symbol, each in its own usual size, and 0 where it has none."""
    moves = np.diff(np.log(panel.table("close")), axis=0)
    known = np.count_nonzero(~np.isnan(moves), axis=0)
    moves = np.nan_to_num(moves, copy=False)
    usual = np.abs(moves).sum(axis=0) / np.maximum(known, 1)
    return np.asarray(np.clip(moves / np.where(usual, usual, np.inf), -CLIP, CLIP))
