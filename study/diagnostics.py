"""What the fits and replays had to say, as the run's tables and notes."""

from collections.abc import Iterator
from itertools import zip_longest

import pandas as pd

from foretest.core.market import Note
from foretest.study.entries import as_text
from foretest.study.folds import joining_notes
from foretest.study.forecast_job import POOLED
from foretest.study.forecasting import Finished
from foretest.study.replay_job import pair_name
from foretest.study.simulation import Simulation

_LOSSES = {
    "forecaster": "str",
    "symbol": "str",
    "fold": int,
    "epoch": int,
    "train": float,
    "validation": float,
}
_PICKS = {
    "forecaster": "str",
    "strategy": "str",
    "symbol": "str",
    "fold": int,
    "setting": "str",
    "value": "str",
}


def loss_table(simulation: Simulation) -> pd.DataFrame:
    rows = [
        (job.subject, job.symbol, job.fold, epoch, *losses)
        for job, output in _first_seed(simulation)
        for epoch, losses in enumerate(
            zip_longest(output.log.train_loss, output.log.validation_loss), 1
        )
    ]
    return pd.DataFrame(rows, columns=list(_LOSSES)).astype(_LOSSES)


def pick_table(simulation: Simulation) -> pd.DataFrame:
    searches = [
        (job.subject, "", job.symbol, job.fold, output.picks)
        for job, output in _first_seed(simulation)
    ] + [
        (*pair, POOLED, fold, picks)
        for pair, output in simulation.backtests.items()
        for fold, picks in output.picks.items()
    ]
    rows = [
        (*place, name, as_text(value))
        for *place, picks in searches
        for name, value in picks.items()
    ]
    return pd.DataFrame(rows, columns=list(_PICKS)).astype(_PICKS)


def _first_seed(simulation: Simulation) -> Iterator[Finished]:
    for job, output in simulation.forecasts.fits:
        if job.repeat in (None, *job.forecaster.seeds[:1]):
            yield job, output


def all_notes(simulation: Simulation) -> tuple[Note, ...]:
    fits = simulation.forecasts.fits
    notes = [
        *simulation.market.notes,
        *joining_notes(simulation.market, simulation.folds),
        *(Note(job.forecaster.variant.family, text) for job, out in fits for text in out.log.notes),
        *simulation.twin_notes,
        *_replay_notes(simulation),
        *_deaf_strategies(simulation),
    ]
    return tuple(dict.fromkeys(notes))


def _replay_notes(simulation: Simulation) -> Iterator[Note]:
    """A sentence that many backtests share is said once."""
    speakers: dict[str, list[str]] = {}
    for pair, output in simulation.backtests.items():
        for text in output.backtest.notes:
            speakers.setdefault(text, []).append(pair_name(*pair))
    for text, (first, *others) in speakers.items():
        yield Note(f"{first}, and {len(others)} more" if others else first, text)


def _deaf_strategies(simulation: Simulation) -> Iterator[Note]:
    """Their rows would otherwise pass for the forecasters' doing."""
    fills: dict[str, list[pd.DataFrame]] = {}
    for (_, strategy), output in simulation.backtests.items():
        fills.setdefault(strategy, []).append(output.backtest.fills)
    for strategy, (first, *others) in fills.items():
        is_under_all = others and len(others) + 1 == len(simulation.tables)
        if len(first) and is_under_all and all(map(first.equals, others)):
            yield Note(strategy, "It trades alike under every forecaster: none earned its result.")
