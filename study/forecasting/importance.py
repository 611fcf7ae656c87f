"""Permutation importance for users' models, which can only be shown bars and asked to predict.

Models that read windows measure their own far more cheaply, in `forecasters/supervised/`.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from foretest.core.arrays import Floats
from foretest.core.kinds import leading
from foretest.core.market.panel import BAR_COLUMNS, Panel
from foretest.forecasters.base import FitLog, Forecaster, Importance
from foretest.forecasters.supervised.base import Supervised
from foretest.study.forecasting.call import asking_directly, forecast_after
from foretest.study.search import inner_train_sizes, losses_of

MOST_INPUTS = 30
"""Each costs a call of `predict`."""
MOST_BARS = 250
MOST_SYMBOLS = 20
"""Of a pooled model that is asked about one at a time."""


def with_importance(log: FitLog, model: Forecaster, past: Panel) -> FitLog:
    """Its inputs are the columns that it is shown beyond a bar's own."""
    if model.trusted or isinstance(model, Supervised):
        return log
    inputs = [name for name in past.columns if name not in BAR_COLUMNS]
    if model.measure_importance and model.validation and 1 < len(inputs) <= MOST_INPUTS:
        with suppress(Exception):  # a model need not be able to forecast its own training bars
            losses = [_loss(model, past, name) for name in (None, *inputs)]
            return replace(log, importance=Importance.of(inputs, losses, held_out=False))
    return log


def _loss(model: Forecaster, past: Panel, shuffled: str | None) -> float:
    held_out = min(model.validation_bars(len(past.calendar)), MOST_BARS + model.horizon)
    sizes = inner_train_sizes(past, held_out, keeps_empty=model.sees_panel)
    if not model.sees_panel:
        tested = [symbol for symbol, size in sizes.items() if size < past.size(symbol)]
        sizes = {symbol: sizes[symbol] for symbol in tested[:: -(-len(tested) // MOST_SYMBOLS)]}
    labelled = past.head(dict.fromkeys(sizes, -model.horizon))
    shown = labelled.private_copy()
    if shuffled:
        _shuffle(
            [shown.values(symbol, shuffled)[size:] for symbol, size in sizes.items()], model.seed
        )
    forecasts = forecast_after(model, asking_directly(model), shown, sizes, check=None)
    loss = float(np.mean(np.concatenate(losses_of(forecasts, past, labelled, model.horizon))))
    # One less the rank IC is in proportion to the squared error of the ranks.
    return loss + leading(next(iter(forecasts.values()))).is_relative


def _shuffle(columns: list[Floats], seed: int) -> None:
    """Across symbols too, or an input that only tells them apart would seem to do nothing."""
    mixed = np.random.default_rng(seed).permutation(np.concatenate(columns))
    parts = np.split(mixed, np.cumsum([len(column) for column in columns])[:-1])
    for column, part in zip(columns, parts, strict=True):
        column[:] = part
