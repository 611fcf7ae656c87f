"""Permutation importance for users' models, which can only be shown bars and asked to predict.

Models that read windows measure their own far more cheaply, in `forecasters/supervised/`.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from foretest.core.arrays import Floats
from foretest.core.errors import DataError
from foretest.core.kinds import leading
from foretest.core.market.panel import BAR_COLUMNS, Panel
from foretest.forecasters.base import FitLog, Forecaster, importance_of
from foretest.forecasters.supervised.base import Supervised
from foretest.study.forecasting.call import asking_directly, fit, forecast_after
from foretest.study.search import inner_train_sizes, losses_of

MOST_INPUTS = 30
"""Each costs a call of `predict`."""
MOST_BARS = 250
MOST_SYMBOLS = 20
"""Of a pooled model that is asked about one at a time."""


def with_importance(log: FitLog, prototype: Forecaster, past: Panel, seed: int) -> FitLog:
    """Its inputs are the columns that it is shown beyond a bar's own. It is fitted once more,
    without the validation bars, since on bars that it has learned a model leans on noise too."""
    if prototype.trusted or isinstance(prototype, Supervised):
        return log
    inputs = [name for name in past.columns if name not in BAR_COLUMNS]
    if not (
        prototype.measure_importance and prototype.validation and 1 < len(inputs) <= MOST_INPUTS
    ):
        return log
    bars = min(prototype.validation_bars(len(past.calendar)), MOST_BARS + prototype.horizon)
    sizes = inner_train_sizes(past, bars, keeps_empty=prototype.sees_panel)
    with suppress(Exception):  # it need not be able to do with fewer bars
        model, _ = fit(prototype, past.head(sizes), seed)
        losses = [_loss(model, past, sizes, name) for name in (None, *inputs)]
        return replace(log, importance=importance_of(inputs, losses))
    return log


def _loss(model: Forecaster, past: Panel, sizes: dict[str, int], shuffled: str | None) -> float:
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
    if not len(losses := np.concatenate(losses_of(forecasts, past, labelled, model.horizon))):
        raise DataError("none of its forecasts can be scored.")
    # One less the rank IC is in proportion to the squared error of the ranks.
    return float(losses.mean()) + leading(next(iter(forecasts.values()))).is_relative


def _shuffle(columns: list[Floats], seed: int) -> None:
    """Across symbols too, or an input that only tells them apart would seem to do nothing."""
    mixed = np.random.default_rng(seed).permutation(np.concatenate(columns))
    parts = np.split(mixed, np.cumsum([len(column) for column in columns])[:-1])
    for column, part in zip(columns, parts, strict=True):
        column[:] = part
