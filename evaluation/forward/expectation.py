"""One figure for each forecaster and backtest, and where its past leads one to expect it."""

from dataclasses import dataclass, fields
from math import nan, sqrt

import numpy as np

from foretest.core.arrays import Floats
from foretest.core.kinds import KINDS, LOWEST_RATIO
from foretest.core.labels import NAIVE, Pair
from foretest.core.run import Record
from foretest.evaluation.backtests.metrics import bar_returns
from foretest.evaluation.forecasts.outcomes import Outcomes, group, pool, split_outcomes
from foretest.evaluation.forecasts.ranks import CrossSection
from foretest.evaluation.significance import long_run_test

TOTAL_RETURN = "total_return"
BAND = 0.9
_REACH = 1.6448536269514722
"""In standard errors, for that share of a normal distribution."""


@dataclass(frozen=True)
class Expectation:
    """A bar's mean and long-run deviation, and from how many bars they are."""

    mean: float = nan
    deviation: float = nan
    bars: float = nan

    @classmethod
    def names(cls) -> list[str]:
        return [each.name for each in fields(cls)]

    def band(self, metric: str, bars: Floats) -> tuple[Floats, Floats, Floats]:
        """The figure to expect after so many bars, and the ends of its band. That allows for the
        luck in the backtest, as for the luck to come."""
        with np.errstate(divide="ignore", invalid="ignore"):
            reach = _REACH * self.deviation * np.sqrt(1 / bars + 1 / np.float64(self.bars))
            low, high = (_figure(metric, self.mean + side * reach, bars) for side in (-1, 1))
        return _figure(metric, np.full(bars.shape, self.mean), bars), low, high


@dataclass(frozen=True, eq=False)
class Measure:
    """A figure that comes from the ratio of two sums over time."""

    metric: str
    values: Floats
    weights: Floats
    overlap: int = 1

    @property
    def figure(self) -> float:
        return float(_figure(self.metric, np.array(self._mean), np.array(len(self.values))))

    def expectation(self) -> Expectation:
        if np.isnan(self._mean):
            return Expectation()
        count = len(self.values)
        residuals = (self.values - self._mean * self.weights) / self.weights.mean()
        deviation = long_run_test(residuals, self.overlap).error * sqrt(count)
        return Expectation(self._mean, deviation, count)

    @property
    def _mean(self) -> float:
        return float(self.values.sum() / (self.weights.sum() or nan))


def measures(record: Record) -> dict[Pair, Measure]:
    """For each forecaster, with no strategy, and then for each backtest."""
    found = {}
    outcomes = split_outcomes(record.forecasts, record.market)
    for label, blocks in group(outcomes, lambda block: block.forecaster).items():
        found[Pair(label, "")] = _relative_loss(blocks)
    for ranking in CrossSection(record.market).rankings(record.forecasts):
        if ranking.kind.is_relative:
            ic, overlap = ranking.from_close.ic, ranking.from_close.overlap
            metric = ranking.kind.relative_score
            found[Pair(ranking.forecaster, "")] = Measure(metric, ic, np.ones(len(ic)), overlap)
    found.pop(Pair(NAIVE, ""), None)
    for pair, ledger in record.ledgers.items():
        growth = np.log(np.maximum(1 + bar_returns(ledger["equity"]["equity"]), LOWEST_RATIO))
        found[pair] = Measure(TOTAL_RETURN, growth, np.ones(len(growth)))
    return found


def _relative_loss(blocks: list[Outcomes]) -> Measure:
    kind = blocks[0].kind
    losses = {block: block.losses(kind) for block in blocks}
    own, overlap = pool(blocks, lambda block: losses[block][0])
    rival, _ = pool(blocks, lambda block: losses[block][1])
    return Measure(kind.relative_score, own, rival, overlap)


def _figure(metric: str, mean: Floats, bars: Floats) -> Floats:
    if metric == TOTAL_RETURN:
        return np.where(bars > 0, np.expm1(mean * bars), 0.0)
    kind = next(kind for kind in KINDS if kind.relative_score == metric)
    return mean if kind.is_relative else kind.relative_loss(np.maximum(mean, 0.0))
