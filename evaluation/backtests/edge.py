"""The verdict on a backtest: did it make money, and more than its exposure alone explains?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats
from foretest.core.labels import HOLDING, Verdict
from foretest.evaluation.backtests.curves import BENCHMARK_HOLDING, EquityCurve
from foretest.evaluation.backtests.metrics import ROUNDING, has_gained, volatility
from foretest.evaluation.doubts.base import Doubt
from foretest.evaluation.significance import (
    MIN_OBSERVATIONS,
    SIZE,
    MeanTest,
    condense,
    fails_by_doubt,
    family_wise,
    format_evidence,
    holm,
    is_long_enough,
    mean_tests,
)

RIVAL = "buy-and-hold scaled to its"
MULTIPLES = ("mean exposure so far", "mean exposure", "beta")
RESTS_INSIDE_BARS = (
    "Its gain rests on prices inside bars: it shows no edge once the trades that they set off "
    "are counted at their bar's close. Test it on finer bars."
)
UNTESTED = {
    HOLDING: "This is the yardstick that the others are measured against.",
    BENCHMARK_HOLDING: "This is the benchmark for alpha and beta; it is not tested.",
}
NEGLIGIBLE = 1e-9
"""Returns closer than this differ only by rounding."""
FIRST_BARS = 200


@dataclass(frozen=True)
class _Contest:
    """A backtest against each multiple of buy-and-hold. A verdict must hold against them all."""

    p_above: float
    p_below: float
    unbeaten: list[str]
    """The multiples that did as well or better."""
    excess: Floats
    """Condensed, over the multiple that is hardest to beat."""


class _Finding(NamedTuple):
    reason: str
    verdict: Verdict = Verdict.NO_EVIDENCE
    rests_on: str = ""
    """The doubt that took its edge away."""


class _Retest(NamedTuple):
    """A backtest without the part of its returns that is in doubt."""

    contest: _Contest
    beats_cash: bool
    finding: _Finding
    """If it fails."""


class _Entry(NamedTuple):
    as_filled: _Contest
    retests: list[_Retest]

    @property
    def harder(self) -> _Contest:
        contests = [self.as_filled, *(each.contest for each in self.retests)]
        return max(contests, key=lambda contest: contest.p_above)


class _PValues(NamedTuple):
    """Of one entry, corrected for all the trials."""

    above: float
    above_as_filled: float
    below: float


class Yardstick:
    """Buy-and-hold, as every backtest is set against it."""

    def __init__(self, hold: EquityCurve, in_doubt: Floats | float = 0.0) -> None:
        self._hold, self._others = hold, dict[Doubt, Yardstick]()
        self.active_bars = hold.active_bars
        self._returns = hold.trading_returns + hold.interest_on_futures(hold.cash_rate) - in_doubt
        # Whole lots or a volume cap leave it partly in cash, so exposure is relative to its.
        exposure = _summed_exposure(hold)
        self._exposure = np.where(exposure > 0, exposure, np.inf)
        self._beta_weights = np.zeros(len(self._returns))
        if volatility(self._returns, 1) > ROUNDING:
            centred = self._returns - self._returns.mean()
            self._beta_weights = centred / (centred @ centred)

    def without(self, doubt: Doubt) -> "Yardstick":
        """It holds a wrong price too, and a rule that stepped aside would seem to beat it."""
        if doubt not in self._others:
            part = doubt.returns(self._hold)
            other = Yardstick(self._hold, part) if part is not None and part.any() else self
            self._others[doubt] = other
        return self._others[doubt]

    def excess_returns(self, own: Floats, curve: EquityCurve) -> Floats:
        """For each row of the curve's `own` returns, it less each of the `MULTIPLES` of these.

        Each multiple alone can be fooled. The whole run's mean exposure is hindsight, which
        flatters contrarian rules. The mean so far lags, which flatters a rule that buys late into a
        rising market. Both miss what is held only between closes, and a taste for wild symbols.
        """
        own = own + curve.interest_on_futures(curve.cash_rate)
        so_far = _summed_exposure(curve) / self._exposure
        excess = np.empty((len(own), len(MULTIPLES), len(so_far)))
        excess[:, 0] = own - so_far * self._returns
        excess[:, 1] = own - so_far[-1] * self._returns
        excess[:, 2] = own - (own @ self._beta_weights)[:, None] * self._returns
        return excess


def edge_verdicts(
    curves: Sequence[EquityCurve], hold: EquityCurve, seed: int, doubts: Sequence[Doubt] = ()
) -> pd.DataFrame:
    """A `p_value` and a `_Finding` for each curve, corrected for all the trials among them."""
    yardstick = Yardstick(hold)
    entries = {curve: _enter(curve, yardstick, doubts) for curve in curves}
    tested = {curve: one for curve, one in entries.items() if isinstance(one, _Entry)}
    rows = {curve: (np.nan, *one) for curve, one in entries.items() if curve not in tested}
    trials = sum(curve.is_trial for curve in curves)
    corrected = _corrected(list(tested.values()), trials, seed)
    for (curve, entry), p_values in zip(tested.items(), corrected, strict=True):
        rows[curve] = (p_values.above, *_judge(curve, entry, p_values, trials))
    table = pd.DataFrame(map(rows.get, curves), columns=["p_value", *_Finding._fields])
    return table.assign(verdict=table["verdict"].map(str))


def _corrected(entries: Sequence[_Entry], trials: int, seed: int) -> list[_PValues]:
    # They count too: to leave out the ruined would be to correct for the survivors alone.
    untested = trials - len(entries)

    def above(contests: Sequence[_Contest]) -> Floats:
        alone = np.array([contest.p_above for contest in contests])
        return family_wise(alone, [contest.excess for contest in contests], untested, seed)

    both = as_filled = above([entry.as_filled for entry in entries])
    if any(entry.harder is not entry.as_filled for entry in entries):
        both = above([entry.harder for entry in entries])
    below = holm(np.array([entry.as_filled.p_below for entry in entries]), untested)
    return list(map(_PValues, both, as_filled, below))


def _enter(curve: EquityCurve, hold: Yardstick, doubts: Sequence[Doubt]) -> _Entry | _Finding:
    """The curve's tests or, where there is nothing to test, its verdict and reason."""
    if curve.pair in UNTESTED:
        return _Finding(UNTESTED[curve.pair])
    if curve.is_ruined:
        return _Finding("It lost all of its capital.", Verdict.WORSE)
    if not curve.active_bars:
        return _Finding("It never traded.")
    if not is_long_enough(curve.active_bars):
        return _Finding(
            f"The sample is too short: a test needs {MIN_OBSERVATIONS} bars in the market, "
            f"and it has {curve.active_bars}."
        )
    if not is_long_enough(hold.active_bars):
        return _Finding("Buy-and-hold could not buy, so there is no yardstick. Raise the cash.")
    if (as_filled := _contest_of(curve.trading_returns, curve, hold)) is None:
        return _Finding("Its returns hardly ever differ from a multiple of buy-and-hold's.")
    doubts = doubts if as_filled.p_above <= SIZE else ()
    retests = [
        _Retest(
            _contest_of(curve.trading_returns - part, curve, its) or replace(as_filled, p_above=1),
            has_gained(curve.returns_over_cash - part),
            finding,
        )
        for part, its, finding in _in_doubt(curve, hold, doubts)
        if part.any() or its is not hold
    ]
    return _Entry(as_filled, retests)


def _in_doubt(
    curve: EquityCurve, hold: Yardstick, doubts: Sequence[Doubt]
) -> Iterator[tuple[Floats, Yardstick, _Finding]]:
    """A bar's open, high and low may be stray, and hide the path between them. So an edge must
    always hold with the trades that they set off, such as stops and limits, filled at the close."""
    yield curve.intrabar_returns, hold, _Finding(RESTS_INSIDE_BARS, rests_on="prices inside bars")
    for doubt in doubts:
        if (part := doubt.returns(curve)) is not None:
            yield part, hold.without(doubt), _Finding(doubt.reason, rests_on=doubt.rests_on)


def _contest_of(returns: Floats, curve: EquityCurve, hold: Yardstick) -> _Contest | None:
    """None for returns that are too like a multiple of buy-and-hold's to test."""
    [excess] = hold.excess_returns(returns[None], curve)
    if not all(map(_varies, excess)):
        return None
    return _contest(excess, dict(zip(MULTIPLES, mean_tests(excess), strict=True)))


def _contest(excess: Floats, tests: Mapping[str, MeanTest]) -> _Contest:
    hardest = max(tests, key=lambda multiple: tests[multiple].p_above)
    return _Contest(
        p_above=tests[hardest].p_above,
        p_below=max(test.p_below for test in tests.values()),
        unbeaten=[multiple for multiple, test in tests.items() if test.mean <= 0],
        excess=condense(excess[MULTIPLES.index(hardest)]),
    )


def _varies(excess: Floats) -> bool:
    """Most series show it within their first bars."""
    return any(
        is_long_enough(int(np.count_nonzero(np.abs(part) > NEGLIGIBLE)))
        and part.max() - part.min() > NEGLIGIBLE
        for part in (excess[:FIRST_BARS], excess)
    )


def _judge(curve: EquityCurve, entry: _Entry, p_values: _PValues, trials: int) -> _Finding:
    rival = f"{RIVAL} exposure"
    if p_values.below <= SIZE:
        evidence = format_evidence(p_values.below, trials, "trials")
        return _Finding(
            f"After costs it trailed {rival} by more than luck explains ({evidence}).",
            Verdict.WORSE,
        )
    if unbeaten := entry.as_filled.unbeaten:
        return _Finding(f"After costs it did no better than {RIVAL} {unbeaten[0]}.")
    if not has_gained(curve.trading_returns):
        return _Finding(f"It beat {rival}, but its trades lost money after costs.")
    if not has_gained(curve.returns_over_cash):
        return _Finding(f"It beat {rival}, but did no better than cash.")
    evidence = format_evidence(p_values.above, trials, "trials")
    if p_values.above <= SIZE and all(each.beats_cash for each in entry.retests):
        return _Finding(
            f"After costs it made money and beat {rival} by more than luck explains ({evidence}).",
            Verdict.EDGE,
        )
    if p_values.above_as_filled <= SIZE:
        for one in entry.retests:
            if one.contest.p_above > SIZE or not one.beats_cash:
                return one.finding
        if fails_by_doubt(p_values.above, entry.as_filled.p_above, entry.harder.p_above):
            return max(entry.retests, key=lambda one: one.contest.p_above).finding
    return _Finding(f"It made money and beat {rival}, which could be luck ({evidence}).")


def _summed_exposure(curve: EquityCurve) -> Floats:
    """Over the closes before each bar. The second stands in for the first, which has no fill."""
    exposure = curve.column("exposure")
    return np.cumsum(np.concatenate([exposure[1:2], exposure[1:-1]]))
