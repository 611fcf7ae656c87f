"""A test of a mean gain that may be repeated after every bar: a confidence sequence, by betting.

A gambler stakes a share of their wealth on each gain. If no gain is to be expected, the chance
that their wealth ever grows n-fold is at most 1/n (Ville's inequality). The means that such bets
cannot refute make the confidence sequence.

A stake that wins y multiplies wealth by the lesser of 1 + y and exp(y - y**2 / 2). The first is a
fair bet however skewed the gains, while no loss exceeds the wealth. The second is one however fat
their tails, while they are symmetric. So either is enough.
"""

from dataclasses import dataclass
from functools import cached_property
from math import exp, log, nan

import numpy as np

from foretest.core.arrays import Floats

STAKES = 0.32 / 2.0 ** np.arange(6)
"""The wealth is split among them. Each is best for gains whose mean is that share of their size."""
WARM_UP = 20
"""So many gains only show how large gains are."""
FEWEST_LOSSES, LONGEST_WARM_UP = 5, 120
"""Steady small gains may be the price of a rare large loss. So bets wait for some losses too."""
MOST_AT_RISK = 0.8
"""The share of wealth that the worst loss so far would take, if it came again."""
NEGLIGIBLE = 1e-9
HALVINGS = 30


@dataclass(frozen=True, eq=False)
class Gains:
    values: Floats
    """In order of time."""
    overlap: int = 1
    """Each shares bars with the `overlap - 1` that follow. Then there are as many gamblers, who
    take turns, so that each knows how the last bet ended before making the next."""

    def __neg__(self) -> "Gains":
        return Gains(-self.values, self.overlap)

    @property
    def bets(self) -> int:
        return int(np.count_nonzero(self._stakes[0] * self._gains))

    @property
    def mean(self) -> float:
        return float(self._gains.mean()) if len(self.values) else nan

    def log_wealth(self, mean: float = 0.0) -> Floats:
        """After each gain, of betting that they are above that mean."""
        count, turns = len(self.values), self.overlap
        won = np.zeros((len(STAKES), -(-count // turns) * turns))
        won[:, :count] = np.clip(self._stakes * (self._gains - mean), -1, 1)
        with np.errstate(divide="ignore"):
            growth = np.minimum(np.log1p(won), won - won**2 / 2)
        own = growth.reshape(len(STAKES), -1, turns).cumsum(axis=1).reshape(len(STAKES), -1)
        latest = np.logaddexp.reduce(np.c_[np.zeros((len(STAKES), turns)), own[:, :count]])
        windows = np.lib.stride_tricks.sliding_window_view(latest, turns)[1:]
        return np.asarray(np.logaddexp.reduce(windows, axis=1) - log(turns * len(STAKES)))

    @cached_property
    def p_value(self) -> float:
        """That the mean is no more than zero. It is the present wealth that counts, and not the
        highest so far, so that an edge which has faded loses its verdict."""
        return exp(-max(self.log_wealth()[-1], 0.0)) if self.bets else 1.0

    def lower_bound(self, size: float) -> float:
        """The highest mean that is refuted at that level. NaN while none is."""

        def is_refuted(mean: float) -> bool:
            return bool(self.log_wealth(mean)[-1] >= -log(size))

        if not self.bets:
            return nan
        high = float(self._gains.max())
        low = float(self._gains.min()) - 1 / self._stakes.max()
        if not is_refuted(low):
            return nan
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if is_refuted(middle) else (low, middle)
        return float(low)

    @cached_property
    def _gains(self) -> Floats:
        """Bets are to scale, so they would make a fortune of a rounding error."""
        gains: Floats = np.where(np.abs(self.values) > NEGLIGIBLE, self.values, 0.0)
        return gains

    @cached_property
    def _stakes(self) -> Floats:
        """A row for each of `STAKES`: the share of wealth that a gain of 1 would win."""

        def known(so_far: Floats) -> Floats:
            return np.append(np.zeros(self.overlap), so_far)[: len(so_far)]

        gains = self._gains
        counts, losses, squares = (known(np.cumsum(x)) for x in (gains != 0, gains < 0, gains**2))
        is_ready = counts >= np.where(losses >= FEWEST_LOSSES, WARM_UP, LONGEST_WARM_UP)
        per_unit = np.sqrt(np.divide(counts, squares, out=np.zeros(len(gains)), where=is_ready))
        worst = np.maximum(known(np.maximum.accumulate(-gains)), NEGLIGIBLE)
        return np.asarray(np.minimum(np.outer(STAKES, per_unit), MOST_AT_RISK / worst))
