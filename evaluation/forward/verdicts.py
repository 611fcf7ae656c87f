"""The verdicts of a forward test. They ask what a run's ask, but hold over all daily looks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats
from foretest.core.forward import Forward
from foretest.core.kinds import RETURN
from foretest.core.labels import HOLDING, NAIVE, Pair, Verdict
from foretest.core.market.panel import Panel
from foretest.core.notation import counted
from foretest.core.ranks import centred_ranks
from foretest.core.run import Record
from foretest.core.scores import SIDE_VERDICT, Scores
from foretest.evaluation.backtests.curves import BENCHMARK_HOLDING, EquityCurve, equity_curves
from foretest.evaluation.backtests.edge import RIVAL, UNTESTED, Yardstick
from foretest.evaluation.backtests.metrics import has_gained
from foretest.evaluation.doubts.base import Doubt, rows_of
from foretest.evaluation.forecasts.outcomes import Outcomes, group, pool, split_outcomes
from foretest.evaluation.forecasts.ranks import CrossSection, Ranking
from foretest.evaluation.forward.gaps import (
    gain_after_the_open,
    has_real_open,
    strict_gain_after_the_open,
)
from foretest.evaluation.forward.sequence import Gains
from foretest.evaluation.significance import SIZE, format_evidence

FIXED_SAMPLE = [
    *("p_value", "direction_p", "statistic", "in_confidence_set", "deflated_sharpe"),
    *("hit_low", "hit_high", "sharpe_low", "sharpe_high"),
    *SIDE_VERDICT,
]
"""The scores that hold for one look only."""
MOST_NAMES = 3
NOTHING_ON_TIME = "Nothing of it was written on time, so it earns no verdict."
TOO_SHORT = "Too little of it has been scored yet."
ONLY_OVERALL = "A forward test judges a forecaster over all symbols and steps together."


class Finding(NamedTuple):
    gain: float = nan
    gain_low: float = nan
    gain_high: float = nan
    p_value: float = nan
    verdict: Verdict = Verdict.NO_EVIDENCE
    reason: str = ""

    @property
    def is_good(self) -> bool:
        return self.verdict in (Verdict.BETTER, Verdict.EDGE)

    def undone_by(self, retest: "Finding", reason: str) -> "Finding":
        verdict = Verdict.NO_EVIDENCE if self.verdict == Verdict.EDGE else Verdict.NO_DIFFERENT
        p_value = float(np.fmin(retest.p_value, 1.0))  # the retest may have had nothing to bet on
        return self._replace(p_value=p_value, verdict=verdict, reason=reason)


@dataclass(frozen=True)
class Claim:
    """What a good verdict would say, and the gains that must all bear it out."""

    beats: Sequence[Gains]
    trails: Sequence[Gains]
    """Those that must all be losses for it to be `worse`."""
    rival: str
    is_worthwhile: bool = True
    strict: Sequence[Gains] = ()
    loophole: str = ""
    """The gains that leave out its kind's loophole, and the reason to give if they fall short."""
    leads: Sequence[Gains] = ()
    """Those that need only be above zero on average."""


def allowance(stretch: int, trials: int) -> int:
    """By how much a p-value is raised. The stretches get 1/2, 1/6, 1/12 and so on of the 5%, which
    sums to no more however many follow, and each shares its part among its trials."""
    return stretch * (stretch + 1) * max(trials, 1)


def untested(pair: Pair, reason: str) -> Finding:
    verdict = Verdict.NO_EVIDENCE if pair.strategy else Verdict.NO_DIFFERENT
    return Finding(verdict=verdict, reason=UNTESTED.get(pair, reason))


def claims(on_time: Record) -> dict[Pair, Claim]:
    """For each forecaster, with no strategy, and each backtest that has traded."""
    found = _on_forecasts(on_time, on_time.market.panel)
    curves = {curve.pair: curve for curve in equity_curves(on_time)} if on_time.ledgers else {}
    trials = [curve for curve in curves.values() if curve.is_trial and curve.active_bars]
    if trials and (hold := Yardstick(curves[HOLDING])).active_bars:
        found |= {each.pair: _on_trading(each, hold, each.intrabar_returns) for each in trials}
    return found


def retests(pair: Pair, doubts: Sequence[Doubt], allowed: int) -> Iterator[tuple[Finding, str]]:
    """As in a run, a good verdict must also hold under each doubtful reading of the data. Each
    finding comes with the reason to give if it fails."""
    for doubt in doubts:
        if pair.strategy:
            curves = {curve.pair: curve for curve in equity_curves(doubt.record)}
            if (part := doubt.returns(curves[pair])) is not None:
                claim = _on_trading(curves[pair], Yardstick(curves[HOLDING]).without(doubt), part)
                yield judge(pair, claim, allowed), doubt.reason
        elif record := doubt.reread(pair.forecaster):
            own = rows_of(pair.forecaster, record)
            found = _on_forecasts(replace(record, forecasts=own), doubt.record.market.panel)
            yield judge(pair, found.get(pair), allowed), doubt.reason


def _on_forecasts(record: Record, as_given: Panel) -> dict[Pair, Claim]:
    """`as_given` shows which opens are real, as a doubtful reading may have changed them."""
    found, is_real = {}, cache(partial(has_real_open, as_given))
    outcomes = [
        replace(block, opens=np.where(is_real(block.symbol), block.opens, block.history))
        for block in split_outcomes(record.forecasts, record.market)
        if len(block) and block.forecaster != NAIVE
    ]
    for label, blocks in group(outcomes, lambda block: block.forecaster).items():
        found[Pair(label, "")] = _on_losses(blocks)
    for ranking in CrossSection(record.market).rankings(record.forecasts):
        if ranking.kind.is_relative and len(ranking.rows):
            found[Pair(ranking.forecaster, "")] = _on_ranks(ranking)
    return found


def _on_losses(blocks: Sequence[Outcomes]) -> Claim:
    kind, horizon = blocks[0].kind, max(block.step for block in blocks)

    def gains(measure: Callable[[Outcomes], Floats]) -> Gains:
        values, overlap = pool(blocks, measure)
        if kind.has_steps and horizon > 1:  # the latest still lack their longer steps
            values = values[:-horizon]
        # A return's gain is booked a bar at a time, so that no two share one.
        return Gains(values, 1 if kind is RETURN else overlap)

    def over(*rivals: str) -> list[Gains]:
        measures = Outcomes.gain_over, gain_after_the_open
        return [gains(partial(measure, rival=rival)) for measure in measures for rival in rivals]

    rivals = [each for each in blocks[0].rivals if each != kind.copycat]
    beats = over(*rivals)
    strict = [Outcomes.strict_gain, strict_gain_after_the_open] if kind.loophole else []
    return Claim(
        beats,
        beats[:1],
        rivals[0],
        strict=list(map(gains, strict)),
        loophole=kind.loophole,
        leads=over(kind.copycat) if kind.copycat else (),
    )


def _on_ranks(ranking: Ranking) -> Claim:
    """Each bar's returns are set against the mean of the orders that are open during it. So no two
    gains share a bar, and a month's horizon does not leave twelve bets a year."""
    count = len(ranking.market.members)
    ranks, views = np.zeros((2, count + ranking.horizon, ranking.ranks.shape[1]))
    for age in range(ranking.horizon):
        ranks[ranking.rows + age] += np.nan_to_num(ranking.ranks)
        views[ranking.rows + age] += ~np.isnan(ranking.ranks)
    standing = np.where((views[:count] > 0) & ranking.market.members, ranks[:count], nan)
    rows = np.flatnonzero(~np.isnan(standing).all(axis=1))
    by_bar = replace(ranking, horizon=1, rows=rows, ranks=centred_ranks(standing[rows]))
    series = [by_bar.from_close.ic, by_bar.from_open.ic, by_bar.from_open.alpha]
    beats = [Gains(each, by_bar.from_close.overlap) for each in series]
    return Claim(beats, beats, "no order")


def _on_trading(curve: EquityCurve, hold: Yardstick, in_doubt: Floats) -> Claim:
    """It must hold both with that part of its returns and without."""
    returns = np.array([curve.trading_returns, curve.trading_returns - in_doubt])
    whole, sure = (list(map(Gains, each)) for each in hold.excess_returns(returns, curve))
    made = (curve.trading_returns, curve.returns_over_cash, curve.returns_over_cash - in_doubt)
    return Claim([*whole, *sure], whole, f"{RIVAL} exposure", all(map(has_gained, made)))


def judge(pair: Pair, claim: Claim | None, allowed: int) -> Finding:
    if not (claim and all(each.bets or (-each).bets for each in claim.beats)):
        return untested(pair, TOO_SHORT)
    hardest = min(claim.beats, key=lambda each: each.log_wealth()[-1])
    above = min(allowed * hardest.p_value, 1.0)
    below = allowed * max((-each).p_value for each in claim.trails)
    bounds = hardest.lower_bound(SIZE / allowed), -(-hardest).lower_bound(SIZE / allowed)
    finding = Finding(hardest.mean, *bounds, above, untested(pair, "").verdict)
    if below <= SIZE and all(each.mean < 0 for each in claim.trails):
        reason = f"It has trailed {claim.rival} by more than luck explains ({_evidence(below)})."
        return finding._replace(verdict=Verdict.WORSE, reason=reason)
    if not all(each.mean > 0 for each in (*claim.beats, *claim.leads)):
        return finding._replace(reason=f"So far it has not clearly done better than {claim.rival}.")
    if not claim.is_worthwhile:
        return finding._replace(reason=f"It has beaten {claim.rival}, but not cash.")
    if above > SIZE:
        reason = f"It has beaten {claim.rival}, which could be luck ({_evidence(above)})."
        return finding._replace(reason=reason)
    if claim.strict:
        retest = judge(pair, Claim(claim.strict, claim.strict, claim.rival), allowed)
        if not retest.is_good:
            return finding.undone_by(retest, claim.loophole)
    reason = f"It has beaten {claim.rival} by more than luck explains ({_evidence(above)})."
    verdict = Verdict.EDGE if pair.strategy else Verdict.BETTER
    return finding._replace(verdict=verdict, reason=reason)


def _evidence(p_value: float) -> str:
    return f"{format_evidence(p_value, 1, 'trials')}, over all looks and trials"


def with_verdicts(scores: Scores, results: pd.DataFrame, trials: int, headline: str) -> Scores:
    """With the findings of one stretch's `results` in the place of every fixed-sample test."""
    tables = {
        name: table.assign(**dict.fromkeys(table.columns.intersection(FIXED_SAMPLE), nan))
        for name, table in vars(scores).items()
        if isinstance(table, pd.DataFrame)
    }
    findings = {
        Pair(row.forecaster, row.strategy): (row.p_value, row.verdict, row.reason)
        for row in results.itertuples()
    }
    fixed = {
        Pair(NAIVE, ""): "This is the no-change forecast that the others are measured against.",
        BENCHMARK_HOLDING: UNTESTED[BENCHMARK_HOLDING],
    }
    for name in ("forecasters", "backtests"):
        table = tables[name]
        pairs = map(Pair, table["forecaster"], table.get("strategy", [""] * len(table)))
        rows = [
            findings.get(pair) or (nan, str(untested(pair, "").verdict), fixed.get(pair, TOO_SHORT))
            for pair in pairs
        ]
        table[["p_value", "verdict", "reason"]] = pd.DataFrame(rows, table.index)
    tables["forecasts"] = tables["forecasts"].assign(verdict="", reason=ONLY_OVERALL)
    return replace(scores, **tables, trials=trials, overfitting_probability=None, headline=headline)


def headline(forward: Forward, obstacle: str) -> str:
    """`obstacle` says why there can be no verdict, if anything but lateness does."""
    return " ".join(filter(None, _sentences(forward, obstacle)))


def _sentences(forward: Forward, obstacle: str) -> Iterator[str]:
    stretches, shown = forward.stretches, forward.stretch
    own = stretches.set_index("stretch").loc[shown]
    which = f" in stretch {shown} of {len(stretches)}" if len(stretches) > 1 else ""
    entries = "1 entry" if own["entries"] == 1 else f"{own['entries']:,} entries"
    if (are_all_late := own["late"] == own["entries"]) or obstacle:
        yield f"A forward test of {entries}{which}."
        yield "All are late, so there is no verdict." if are_all_late else ""
        yield obstacle
        return
    results = forward.results[forward.results["stretch"] == shown]
    late = f", of which {own['late']:,} came too late for a verdict" if own["late"] else ""
    yield f"A forward test of {entries}{which}{late}."
    if own["missed"]:
        yield f"It has no entry for {counted(own['missed'], 'bar')} between them."
    labels = {verdict: _labels(rows) for verdict, rows in results.groupby("verdict")}
    if better := labels.get(Verdict.BETTER):
        yield f"The forecasts of {better} have done better than luck explains."
    elif (results["strategy"] == "").any():
        yield "No forecaster has yet done better than luck explains."
    edges = labels.get(Verdict.EDGE)
    yield f"There is an edge after costs in {edges}." if edges else "No backtest shows an edge yet."
    trials = counted(stretches["trials"].sum(), "trial")
    yield f"This allows for a look after every bar, and for {trials}."


def _labels(results: pd.DataFrame) -> str:
    pairs = map(Pair, results["forecaster"], results["strategy"])
    labels = [pair.label if pair.strategy else pair.forecaster for pair in pairs]
    more = f" and {len(labels) - MOST_NAMES:,} more" if len(labels) > MOST_NAMES else ""
    return ", ".join(labels[:MOST_NAMES]) + more
