"""Sizing a portfolio to a volatility target, from each symbol's risk and past correlations."""

from __future__ import annotations

from math import inf, sqrt

from foretest.sim.engine.orders import Holding
from foretest.sim.native.records import Array, List, Record

HALF_LIFE = 60
"""Of correlations, in bars. They change more slowly than volatilities, and take more data."""
WINDOW = 4 * HALF_LIFE
FEWEST_MOVES = 20
"""With fewer, a symbol is taken to move with the rest of the portfolio."""
CALMEST = 0.25
"""No symbol is sized as if calmer than this share of the median, or a pinned one would take all."""
MOST_CONVICTION = 2.0
"""The most that one decision may aim at, as a multiple of the target."""
CONVICTION_DECAY = 0.5 ** (1 / HALF_LIFE)


class Risk(Record):
    """A symbol's, by row. A row knows nothing of later ones."""

    volatility: Array[float]
    """Yearly, in the account's currency. It is infinite until the price has moved."""
    shocks: Array[float]
    """Each return over its trailing volatility, and 0 where the symbol has no bar."""


class Wish(Record):
    """What a rule wants of one symbol at this decision."""

    holding: Holding
    risk: Risk | None = None
    weight: float = 0.0
    volatility: float = inf


Risks = List[Risk]
Wishes = List[Wish]


class Sizer(Record):
    fading: Array[float]
    """By age, what a shock counts for."""
    portfolio: Array[float]
    """Room for the portfolio's own shocks, by age."""
    squares: float = 0.0
    decisions: float = 0.0
    """Fading sums, from which `_conviction` knows the usual size."""

    def size(self, wishes: Wishes, row: int, target: float, members: int) -> None:
        """Change their weights: each over its own volatility, and together at the target."""
        target *= self._conviction(wishes, members)
        for wish in wishes:
            wish.volatility = wish.risk.volatility[row] if wish.risk else inf
        calmest = CALMEST * _median_volatility(wishes)
        for wish in wishes:
            wish.weight /= max(wish.volatility, calmest)
        together = max(self.combined_risk(wishes, row), 1e-12)  # a perfect hedge has no risk
        for wish in wishes:
            wish.weight = wish.weight * target / together
        _keep_within_leverage(wishes)

    def combined_risk(self, wishes: Wishes, row: int) -> float:
        """The root of `risks @ correlations @ risks`, in time that grows only as the symbols do."""
        if len(wishes) == 1:
            return abs(_own_risk(wishes[0]))
        ages, of_the_young = min(WINDOW, row + 1), 0.0
        for age in range(ages):
            self.portfolio[age] = 0.0
        for wish in wishes:
            if not (wish.risk and self._add_shocks(wish.risk, _own_risk(wish), row, ages)):
                of_the_young += abs(_own_risk(wish))
        squares = 0.0
        for age in range(ages):
            squares += self.portfolio[age] ** 2
        return sqrt(squares) + of_the_young

    def _add_shocks(self, risk: Risk, size: float, row: int, ages: int) -> bool:
        """To the portfolio's, unless they are too few."""
        shocks, fading, portfolio = risk.shocks, self.fading, self.portfolio
        moves, squares = 0, 0.0
        for age in range(ages):
            moves += shocks[row - age] != 0
            squares += (shocks[row - age] * fading[age]) ** 2
        if moves < FEWEST_MOVES:
            return False
        scale = size / sqrt(squares)
        for age in range(ages):
            portfolio[age] += shocks[row - age] * fading[age] * scale
        return True

    def _conviction(self, wishes: Wishes, members: int) -> float:
        """A rule that varies its size goes on doing so, around the target. This is its largest
        position, up to a full one, against that of the recent decisions."""
        size = 0.0
        for wish in wishes:
            size = max(size, min(abs(wish.weight) * members, 1.0))
        self.squares = CONVICTION_DECAY * self.squares + size**2
        self.decisions = CONVICTION_DECAY * self.decisions + 1
        return min(size / sqrt(self.squares / self.decisions), MOST_CONVICTION) if size else 0.0


def _own_risk(wish: Wish) -> float:
    return wish.weight * wish.volatility if wish.volatility < inf else 0.0


def _keep_within_leverage(wishes: Wishes) -> None:
    """All are cut alike, so that the portfolio keeps its shape."""
    margin = 0.0
    for wish in wishes:
        margin += abs(wish.weight) * _margin_share(wish.holding)
    for wish in wishes:
        wish.weight /= max(margin, 1.0)


def _margin_share(holding: Holding) -> float:
    """The equity that a position takes up, for each unit of its value."""
    terms, close, rate = holding.terms, holding.history.close, holding.rate
    return terms.margin(close, rate) / terms.value(close, rate) if close else terms.margin_share


def _median_volatility(wishes: Wishes) -> float:
    """Of those that are known."""
    known, low, high = 0, inf, 0.0
    for wish in wishes:
        if wish.volatility < inf:
            known, low, high = known + 1, min(low, wish.volatility), max(high, wish.volatility)
    if not known:
        return inf
    lower = _nth_volatility(wishes, (known - 1) // 2, low, high)
    return (lower + _nth_volatility(wishes, known // 2, lower, high)) / 2


def _nth_volatility(wishes: Wishes, calmer: int, low: float, high: float) -> float:
    """By bisection, the one that has so many before it. It lies from `low` to `high`."""
    while low < high:
        middle = low + (high - low) / 2
        count, below, above = 0, low, high
        for wish in wishes:
            if wish.volatility <= middle and wish.volatility < high:
                count, below = count + 1, max(below, wish.volatility)
            else:
                above = min(above, wish.volatility)
        low, high = (low, below) if count > calmer else (above, high)
    return low
