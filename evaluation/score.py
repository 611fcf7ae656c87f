"""From what happened in a study to its tables of scores, and its verdict in a few sentences."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from foretest.core.kinds import VOLATILITY
from foretest.core.labels import NAIVE, Pair, Verdict, VerdictKey
from foretest.core.notation import fine_ratio, percent
from foretest.core.run import Record
from foretest.core.scores import (
    ALL_STEPS,
    BACKTESTS,
    BESIDE,
    FOLDS,
    FORECASTERS,
    FORECASTS,
    RANKS,
    Scores,
    is_volatility,
)
from foretest.evaluation.backtests.curves import EquityCurve, equity_curves
from foretest.evaluation.backtests.sharpe import overfitting_probability
from foretest.evaluation.backtests.table import backtest_table, performance_table
from foretest.evaluation.doubts.base import Doubt, cause_in
from foretest.evaluation.doubts.registry import doubts_about
from foretest.evaluation.forecasts.accuracy import accuracy, fold_totals, rank_correlation
from foretest.evaluation.forecasts.direction import (
    hit_interval,
    pair_table,
    pesaran_timmermann,
    share_interval,
)
from foretest.evaluation.forecasts.outcomes import (
    Outcomes,
    group,
    side_volatilities,
    split_outcomes,
)
from foretest.evaluation.forecasts.ranks import CrossSection, RankOutcomes
from foretest.evaluation.forecasts.retests import tested_losses, tested_ranks, with_only
from foretest.evaluation.forecasts.skill import Comparison, confidence_sets, skill_verdicts

MAX_NAMES = 3


def score(record: Record, seed: int) -> Scores:
    """Every score, test and verdict, as if no model had seen a test bar: `publication.judge` allows
    for those that have. `seed` fixes the bootstraps."""
    doubts = doubts_about(record)
    rankings = rank_scores(record, doubts)  # first: its large tables are gone before the rest come
    outcomes = split_outcomes(record.forecasts, record.market)
    totals = fold_totals(outcomes)
    overall, by_block = loss_comparisons(outcomes, doubts)
    steps = step_table(outcomes, totals, by_block)
    forecasters = forecaster_table(record, outcomes, totals, rankings, overall)
    hit_ratios = forecasters.set_index("forecaster")["hit_ratio"]
    curves = equity_curves(record)
    backtests = backtest_table(record, curves, seed)
    trials = [curve for curve in curves if curve.is_trial]
    return Scores(
        forecasts=steps,
        all_steps=all_steps_table(outcomes, totals, seed),
        forecasters=forecasters,
        folds=by_fold_table(outcomes, totals),
        pairs=pair_table(outcomes, hit_ratios, record.forecasters),
        ranks=pd.DataFrame(rankings.by_step, columns=RANKS.columns),
        backtests=backtests[BACKTESTS.columns],
        trials=len(trials),
        overfitting_probability=overfitting_of(record, trials),
        headline=headline(forecasters, steps, backtests, len(trials)),
    )


def overfitting_of(record: Record, curves: Sequence[EquityCurve]) -> float | None:
    has_grid = any(variant.grid for variant in (*record.forecasters, *record.strategies))
    trials = [curve for curve in curves if has_grid and curve.is_trial and curve.active_bars]
    return overfitting_probability([trial.returns_over_cash for trial in trials])


def describe(record: Record) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The main scores without any test: `forecaster rmse rmse_vs_naive qlike_vs_naive hit_ratio
    rank_ic`, and `forecaster strategy total_return sharpe max_drawdown`."""
    totals = fold_totals(split_outcomes(record.forecasts, record.market))
    main = ["rmse", "rmse_vs_naive", "qlike_vs_naive", "hit_ratio"]
    forecasters = accuracy(totals, ["forecaster"])[main].assign(rank_ic=np.nan)
    for ranking in CrossSection(record.market).rankings(record.forecasts):
        forecasters.loc[ranking.forecaster, "rank_ic"] = pd.Series(ranking.from_close.ic).mean()
        if ranking.kind.is_relative:
            forecasters.loc[ranking.forecaster, "hit_ratio"] = _hits(ranking.from_close)[
                "hit_ratio"
            ]
    backtests = performance_table(equity_curves(record), record.market.bars_per_year)
    return forecasters.reset_index(), backtests


def loss_comparisons(
    outcomes: Sequence[Outcomes], doubts: Sequence[Doubt]
) -> tuple[dict[str, Comparison], list[Comparison]]:
    """Of each forecaster overall, and of each block alone."""
    overall: dict[str, Comparison] = {}
    by_block: list[Comparison] = []
    for label, blocks in group(outcomes, lambda block: block.forecaster).items():
        alone = {VerdictKey(label, symbol=each.symbol, step=each.step): [each] for each in blocks}
        overall[label], *own = tested_losses({VerdictKey(label): blocks, **alone}, doubts)
        by_block += own
    return overall, by_block


def step_table(
    outcomes: Sequence[Outcomes], totals: pd.DataFrame, comparisons: Sequence[Comparison]
) -> pd.DataFrame:
    table = _with_intervals(accuracy(totals, FORECASTS.keys), [[block] for block in outcomes])
    table = table.reset_index().join(skill_verdicts(comparisons))
    table["rank_correlation"] = np.concatenate([rank_correlation(block) for block in outcomes])
    table["direction_p"] = [pesaran_timmermann(block) for block in outcomes]
    return table[FORECASTS.columns]


class RankScores(NamedTuple):
    """Any forecaster may have a rank IC, but it decides only a score's verdict."""

    by_label: dict[str, dict[str, float]]
    comparisons: dict[str, Comparison]
    by_step: list[dict[str, object]]


def rank_scores(record: Record, doubts: Sequence[Doubt]) -> RankScores:
    scores = RankScores({}, {}, [])
    for ranking in CrossSection(record.market).rankings(record.forecasts):
        scores.by_label[label := ranking.forecaster] = ranking.scores()
        if ranking.kind.is_relative:
            scores.by_label[label] |= _hits(ranking.from_close)
            scores.comparisons[label] = tested_ranks(ranking, doubts)
        scores.by_step.extend(ranking.by_step())
    return scores


def forecaster_table(
    record: Record,
    outcomes: Sequence[Outcomes],
    totals: pd.DataFrame,
    rankings: RankScores,
    losses: Mapping[str, Comparison],
) -> pd.DataFrame:
    """All the verdicts are one family."""
    families = group(outcomes, lambda block: block.forecaster)
    errors = _with_intervals(accuracy(totals, FORECASTERS.keys), list(families.values()))
    rows, ranked = errors.to_dict("index"), rankings.by_label
    comparisons = {**losses, **rankings.comparisons}
    labels = record.forecasts["forecaster"].unique()
    risks = side_volatilities(record.forecasts, record.market)
    doubts = doubts_about(with_only(VOLATILITY, record)) if risks else []
    beside = [
        tested_losses({VerdictKey(label, side=BESIDE): blocks}, doubts)[0]
        for label, blocks in risks.items()
    ]
    verdicts = skill_verdicts([*(comparisons[label] for label in labels), *beside])
    for label, found in zip(risks, verdicts[len(labels) :].itertuples(), strict=True):
        own, rival = np.hstack([block.losses(VOLATILITY) for block in risks[label]]).sum(axis=1)
        rows.setdefault(label, {}).update(
            qlike_vs_naive=own / rival,
            volatility_p_value=found.p_value,
            volatility_verdict=found.verdict,
            volatility_reason=found.reason,
        )
    table = pd.DataFrame(
        [{"forecaster": label, **rows.get(label, {}), **ranked.get(label, {})} for label in labels]
    )
    return table.join(verdicts).reindex(columns=FORECASTERS.columns)


def all_steps_table(outcomes: Sequence[Outcomes], totals: pd.DataFrame, seed: int) -> pd.DataFrame:
    table, members = accuracy(totals, ALL_STEPS.keys), confidence_sets(outcomes, seed)
    table["in_confidence_set"] = np.array([members.get(key) for key in table.index], dtype=object)
    return table[ALL_STEPS.scores].reset_index()


def by_fold_table(outcomes: Sequence[Outcomes], totals: pd.DataFrame) -> pd.DataFrame:
    table = accuracy(totals, FOLDS.keys)
    correlations = [rank_correlation(block, by_fold=True) for block in outcomes]
    table["rank_correlation"] = np.concatenate(correlations)
    return table.loc[table["n"] > 0, FOLDS.scores].reset_index()


def _with_intervals(scores: pd.DataFrame, families: Sequence[Sequence[Outcomes]]) -> pd.DataFrame:
    scores[["hit_low", "hit_high"]] = list(map(hit_interval, families))
    return scores


def _hits(outcomes: RankOutcomes) -> dict[str, float]:
    """A score calls a side of the median, where the others call a direction."""
    hits, calls = (outcomes.sides > 0).sum(axis=1), (outcomes.sides != 0).sum(axis=1)
    low, high = share_interval(hits, calls, outcomes.overlap)
    return {
        "n": np.count_nonzero(~np.isnan(outcomes.ranks)),
        "calls": calls.sum(),
        "hit_ratio": hits.sum() / (calls.sum() or np.nan),
        "hit_low": low,
        "hit_high": high,
    }


def headline(
    forecasters: pd.DataFrame, steps: pd.DataFrame, backtests: pd.DataFrame, trials: int
) -> str:
    rivals = forecasters[forecasters["forecaster"] != NAIVE]
    is_score = ~rivals["forecaster"].isin(steps["forecaster"])
    findings = [_on_ranks(rivals[is_score])] if is_score.any() else []
    is_risk, wins_beside = is_volatility(rivals), rivals["volatility_verdict"] == Verdict.BETTER
    if len(risks := rivals[is_risk | wins_beside]):
        verdicts = risks["verdict"].mask(wins_beside, Verdict.BETTER)
        findings.append(_on_volatility(risks.assign(verdict=verdicts), steps))
    if len(rest := rivals[~is_score & ~is_risk]) or not findings:
        noun = "other forecaster" if findings else "forecaster"
        findings.append(_on_forecasts(rest, steps[~is_volatility(steps)], noun))
    is_tested = rivals[["p_value", "volatility_p_value"]].notna().any(axis=1)
    has_tests = is_tested | rivals["forecaster"].isin(steps.dropna(subset="p_value")["forecaster"])
    # Where none of a kind has any test, its own sentence says so.
    is_passed_over = ~is_tested & has_tests.groupby([is_score, is_risk]).transform("any")
    if names := list(rivals.loc[is_passed_over, "forecaster"]):
        findings.append(
            f"{listed(names)} could not be tested overall: the sample is too short, or there is "
            "no difference to test."
        )
    return " ".join([*findings, *_on_doubts(rivals), _on_trading(backtests, trials)])


def _on_doubts(rivals: pd.DataFrame) -> list[str]:
    """Or a table that shows far less error than naive's would seem to be put down to luck."""
    causes = rivals["reason"].map(cause_in).dropna().map(lambda cause: cause[0])
    return [
        f"The gain of {listed(list(labels))} rests on {doubt}."
        for doubt, labels in rivals["forecaster"].groupby(causes)
    ]


def _on_ranks(scores: pd.DataFrame) -> str:
    ranked = scores.sort_values("rank_ic", ascending=False)
    if len(better := ranked[ranked["verdict"] == Verdict.BETTER]):
        best = ("up to " if len(better) > 1 else "") + fine_ratio(better["rank_ic"].max())
        names = listed(list(better["forecaster"]))
        return f"{names} ranked the symbols better than luck explains, with a rank IC of {best}."
    if scores["p_value"].isna().all():
        return "No ranking could be tested: the sample is too short, or has too few symbols."
    return "No score shows skill at ranking the symbols."


def _on_volatility(scores: pd.DataFrame, steps: pd.DataFrame) -> str:
    ranked = scores.sort_values("qlike_vs_naive")
    if len(better := ranked[ranked["verdict"] == Verdict.BETTER]):
        saved = ("up to " if len(better) > 1 else "") + percent(1 - better["qlike_vs_naive"].min())
        names = listed(list(better["forecaster"]))
        return f"{names} forecast volatility better than luck explains, with {saved} less loss."
    won = steps.loc[is_volatility(steps) & (steps["verdict"] == Verdict.BETTER), "forecaster"]
    if partly := list(won.unique()):
        return f"{listed(partly)} forecast some symbols' volatility with skill, but not overall."
    if scores["p_value"].isna().all():
        return (
            "No forecast of volatility could be tested: the sample is too short, or none differs "
            "from the recent volatility."
        )
    return "No forecast of volatility beat its rivals by more than luck explains."


def _on_forecasts(rivals: pd.DataFrame, steps: pd.DataFrame, noun: str) -> str:
    if rivals.empty:
        return "There is no forecaster to compare with the naive one."
    if better := list(rivals.loc[rivals["verdict"] == Verdict.BETTER, "forecaster"]):
        return f"{listed(better)} beat the naive forecast by more than luck explains."
    if partly := list(steps.loc[steps["verdict"] == Verdict.BETTER, "forecaster"].unique()):
        return (
            f"{listed(partly)} beat the naive forecast on some symbols or steps, but not overall."
        )
    if rivals["p_value"].isna().all() and steps["p_value"].isna().all():
        return f"No {noun} could be tested: the sample is too short, or none differs from naive."
    return f"No {noun} beat the naive forecast by more than luck explains."


def _on_trading(backtests: pd.DataFrame, trials: int) -> str:
    if not trials:
        return "Nothing was traded but buy-and-hold."
    allowing = f", allowing for {trials:,} trials" if trials > 1 else ""
    if names := _best_first(backtests[backtests["verdict"] == Verdict.EDGE]):
        verb = "shows" if len(names) == 1 else "show"
        return f"{listed(names)} {verb} an edge over buy-and-hold after costs{allowing}."
    if backtests["p_value"].isna().all() and (backtests["verdict"] != Verdict.WORSE).all():
        return "No backtest shows an edge: none strayed from cash or buy-and-hold enough to test."
    finding = f"No backtest shows an edge over buy-and-hold after costs{allowing}"
    doubted = [
        f"the gain of {listed(_best_first(rows))} rests on {doubt}"
        for doubt, rows in backtests[backtests["rests_on"] != ""].groupby("rests_on")
    ]
    return f"{finding}: {', and '.join(doubted)}." if doubted else f"{finding}."


def _best_first(backtests: pd.DataFrame) -> list[str]:
    ranked = backtests.sort_values("sharpe", ascending=False)
    return [pair.label for pair in map(Pair, ranked["forecaster"], ranked["strategy"])]


def listed(names: list[str]) -> str:
    if len(names) > MAX_NAMES:
        names = [*names[: MAX_NAMES - 1], f"{len(names) - MAX_NAMES + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
