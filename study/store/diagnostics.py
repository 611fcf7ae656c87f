"""What the fits, seeds and replays had to say, as the run's tables and notes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import pandas as pd

from foretest.core.backtest import Table, are_equal, length
from foretest.core.errors import Note, fewer_notes, merged_notes
from foretest.core.kinds import RETURN, leading, score_lifetime
from foretest.core.labels import NAIVE, POOLED, Variant
from foretest.core.run import ImportanceColumns, LossColumns, PickColumns, SeedColumns
from foretest.evaluation.score import describe
from foretest.strategies.checks import needs_forecasts
from foretest.study.config.study import as_text
from foretest.study.folds import joining_notes
from foretest.study.forecasting.joining import FinishedFit
from foretest.study.jobs.scheduler import Scheduler
from foretest.study.pipeline import Stages, tabulate
from foretest.study.trading import trade_all, traded_labels


def loss_table(stages: Stages) -> pd.DataFrame:
    rows = [
        (job.subject, job.symbol, job.fold, epoch, *losses)
        for job, output in _first_seed(stages)
        for epoch, losses in enumerate(
            zip_longest(output.log.train_loss, output.log.validation_loss), 1
        )
    ]
    return LossColumns.of_rows(rows)


def importance_table(stages: Stages) -> pd.DataFrame:
    rows = [
        (job.subject, job.symbol, job.fold, name, share)
        for job, output in _first_seed(stages)
        for name, share in output.log.importance.items()
    ]
    return ImportanceColumns.of_rows(rows)


def pick_table(stages: Stages) -> pd.DataFrame:
    searches = [
        (job.subject, "", job.symbol, job.fold, output.picks) for job, output in _first_seed(stages)
    ] + [
        (*pair, POOLED, fold, picks)
        for pair, output in stages.backtests.items()
        for fold, picks in output.picks.items()
    ]
    rows = [
        (*place, name, as_text(value))
        for *place, picks in searches
        for name, value in picks.items()
    ]
    return PickColumns.of_rows(rows)


def _first_seed(stages: Stages) -> Iterator[FinishedFit]:
    for job, output in stages.joined.fits:
        if job.repeat in (None, *job.forecaster.seeds[:1]):
            yield job, output


def all_notes(stages: Stages) -> tuple[Note, ...]:
    notes = [
        *stages.market.notes,
        *joining_notes(stages.market, stages.folds),
        *_fit_notes(stages),
        *_no_views(stages),
        *_lapsing_scores(stages),
        *stages.twin_notes,
        *_replay_notes(stages),
        *fewer_notes(_deaf_strategies(stages)),
        *_unfed_strategies(stages),
    ]
    return tuple(dict.fromkeys(notes))


def _lapsing_scores(stages: Stages) -> Iterator[Note]:
    """Weekly scores at the default horizon would be traded on one bar in five."""
    for label, table in stages.tables.items():
        one = next(iter(stages.forecasts[label].values()))
        if not (kind := leading(one.views)).is_relative:
            continue
        scored = table["time"][table[kind.column].notna()].unique()
        gaps = np.diff(np.flatnonzero(stages.market.calendar.isin(scored)))
        if len(gaps) and (gap := int(np.median(gaps))) > score_lifetime(one.horizon):
            yield Note(
                label,
                f"Its scores come every {gap} bars, but its horizon is {one.horizon}, so rules "
                f"have no view for part of the time. To hold each, set its horizon to {gap}.",
            )


def _no_views(stages: Stages) -> Iterator[Note]:
    """Counted where naive has one, which is wherever the symbol is in the universe."""
    naive = stages.forecasts.get(NAIVE, {})
    is_asked = {symbol: ~np.isnan(each.views[RETURN][:, 0]) for symbol, each in naive.items()}
    for label in stages.tables:
        own = stages.forecasts[label]
        given = [own[s].views[leading(own[s].views)][asked] for s, asked in is_asked.items()]
        if count := sum(int(np.isnan(values).sum()) for values in given):
            asked = sum(values.size for values in given)
            yield Note(
                label,
                f"It had no view in {count:,} of {asked:,} forecasts ({count / asked:.1%}). They "
                "are neither scored nor traded, and its rivals are scored without them too.",
            )


def _fit_notes(stages: Stages) -> list[Note]:
    fits = stages.joined.fits
    said = (Note(job.forecaster.variant.family, text) for job, o in fits for text in o.log.notes)
    return fewer_notes(dict.fromkeys(said))


def _replay_notes(stages: Stages) -> list[Note]:
    """A sentence that many backtests share is said once."""
    backtests = stages.backtests.items()
    notes = (Note(pair.label, text) for pair, output in backtests for text in output.backtest.notes)
    return merged_notes(fewer_notes(notes, set(stages.market.panel.symbols)), most_subjects=1)


def _deaf_strategies(stages: Stages) -> Iterator[Note]:
    """Their rows would otherwise pass for the forecasters' doing."""
    fills: dict[str, list[Table]] = {}
    for (_, strategy), output in stages.backtests.items():
        fills.setdefault(strategy, []).append(output.backtest.tables["fills"])
    traded = len(stages.tables.keys() & traded_labels(stages.study, stages.forecasts))
    for strategy, (first, *others) in fills.items():
        is_under_all = others and len(others) + 1 == traded
        if length(first) and is_under_all and all(are_equal(first, each) for each in others):
            yield Note(strategy, "It trades alike under every forecaster: none earned its result.")


def _unfed_strategies(stages: Stages) -> Iterator[Note]:
    study = stages.study
    for each in () if traded_labels(study, stages.forecasts) else study.strategies:
        if each.variant.family in study.config.strategies and needs_forecasts(each.plugin.cls):
            yield Note(
                each.variant.family,
                "It was not run, as it trades forecasts, and one of volatility takes no side. Add "
                "a forecaster of prices, directions or scores.",
            )


def seed_spread(stages: Stages, scheduler: Scheduler) -> pd.DataFrame:
    """Score and trade each single seed as if it were a forecaster, and summarise over seeds."""
    by_seed = stages.joined.by_seed
    if not by_seed:
        return SeedColumns.of_rows([])
    owners = {f"{label} (seed {seed})": label for label, seed in by_seed}
    singles = dict(zip(owners, by_seed.values(), strict=True))
    study, market, folds = stages.study, stages.market, stages.folds
    forecasts, tables = tabulate(study, market, folds, {NAIVE: stages.forecasts[NAIVE], **singles})
    record = replace(
        stages,
        tables=tables,
        backtests=trade_all(
            study, market, folds, {**stages.forecasts, **forecasts}, scheduler, list(singles)
        ),
    ).record
    variants = tuple(Variant(label, owner, owner) for label, owner in owners.items())
    forecasters, backtests = describe(replace(record, forecasters=record.forecasters + variants))
    pairs = zip(backtests["forecaster"].map(owners), backtests["strategy"], strict=True)
    shown = backtests[[pair in stages.backtests for pair in pairs]]
    return _summarise([forecasters.assign(strategy=""), shown], owners)


def _summarise(scores: list[pd.DataFrame], owners: dict[str, str]) -> pd.DataFrame:
    long = pd.concat(table.melt(["forecaster", "strategy"], var_name="metric") for table in scores)
    long["forecaster"] = long["forecaster"].map(owners)
    values = long.dropna().groupby(["forecaster", "strategy", "metric"], sort=False)["value"]
    return SeedColumns.of_rows(
        values.agg(["count", "mean", "std", "min", "max"]).reset_index().values
    )
