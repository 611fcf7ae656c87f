"""Picking settings with Optuna, and scoring a forecaster's candidates on its own past."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from foretest.core.arrays import Floats
from foretest.core.errors import ConfigError, DataError
from foretest.core.kinds import VOLATILITY, Views, leading
from foretest.core.market.panel import Panel
from foretest.core.volatility import rival_volatility
from foretest.forecasters.base import Forecaster
from foretest.study.config.study import Choices, Range, Search, revised
from foretest.study.forecasting.call import Ask, across_symbols, consult, fit, forecast_after

if TYPE_CHECKING:
    from optuna import Trial

Picks = Mapping[str, Any]

HELD_OUT = 0.2
"""The share of a fold's past that scores the candidates when `validation` is 0."""


def minimize(search: Search, loss: Callable[[Picks], float], seed: int) -> Picks:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler: optuna.samplers.BaseSampler
    if search.is_exhaustive:
        grid = {name: range(len(values)) for name, values in search.choices.items()}
        sampler, trials = optuna.samplers.GridSampler(grid, seed=seed), None
    else:
        random_trials = max(3, search.trials // 4)
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=random_trials)
        trials = search.trials
    study = optuna.create_study(sampler=sampler)
    study.optimize(lambda trial: loss(_suggest(trial, search)), n_trials=trials)
    # Of equals, the one listed first: the order in which they were tried must not decide.
    best = min(study.trials, key=lambda trial: (trial.value, *trial.params.values()))
    return _suggest(optuna.trial.FixedTrial(best.params), search)  # type: ignore[arg-type]


def _suggest(trial: "Trial", search: Search) -> Picks:
    return {name: _suggest_one(trial, name, values) for name, values in search.space.items()}


def _suggest_one(trial: "Trial", name: str, values: Choices | Range) -> Any:
    if not isinstance(values, Range):
        # By position, as Optuna's choices cannot be lists or mappings.
        return values[trial.suggest_categorical(name, range(len(values)))]
    if isinstance(values.low, int) and isinstance(values.high, int):
        return trial.suggest_int(name, values.low, values.high, log=values.log)
    return trial.suggest_float(name, values.low, values.high, log=values.log)


def pick_for_forecaster(prototype: Forecaster, search: Search, past: Panel, seed: int) -> Picks:
    """Fit each candidate on the earlier part of the past, and keep the best on the latest."""
    bars = len(past.calendar)
    held_out = prototype.validation_bars(bars) or int(HELD_OUT * bars)
    sizes = inner_train_sizes(past, held_out, keeps_empty=prototype.sees_panel)
    labelled = past.head(dict.fromkeys(past.symbols, -prototype.horizon))
    if all(size >= labelled.size(symbol) for symbol, size in sizes.items()):
        raise DataError("too few bars are held out to score a search. Raise validation or train.")

    def mean_loss(model: Forecaster, ask: Ask) -> float:
        forecasts = forecast_after(model, ask, labelled, sizes, check=None)
        return float(np.mean(np.concatenate(losses_of(forecasts, past, labelled, model.horizon))))

    def loss(picks: Picks) -> float:
        candidate = revised(prototype, {**picks, "measure_importance": False})
        model, _ = fit(candidate, past.head(sizes), seed)
        return consult(model, partial(mean_loss, model))

    return minimize(search, loss, seed)


def inner_train_sizes(past: Panel, held_out: int, *, keeps_empty: bool) -> dict[str, int]:
    """One cut in time for all symbols, so that none is scored on days that another trained on."""
    calendar = past.calendar
    cut = calendar[-min(max(held_out, 1), len(calendar))]
    sizes = {symbol: int(past.times(symbol).searchsorted(cut)) for symbol in past.symbols}
    return {symbol: size for symbol, size in sizes.items() if size or keeps_empty}


def losses_of(
    forecasts: Mapping[str, Views], past: Panel, labelled: Panel, horizon: int
) -> list[Floats]:
    """No view counts as the rival's, or a candidate would win by skipping wild bars."""
    kind = leading(kind for views in forecasts.values() for kind in views)

    def label(symbol: str, step: int) -> Floats:
        origins = np.arange(labelled.size(symbol))[-len(forecasts[symbol][kind]) :]
        return kind.label(past.values(symbol, "close"), origins, step)

    def qlike(symbol: str) -> Floats:
        own, close = forecasts[symbol][kind][:, 0], labelled.values(symbol, "close")
        rival = rival_volatility(close)[-len(own) :]
        losses = kind.loss(np.where(np.isnan(own), rival, own), label(symbol, horizon))
        origins = np.arange(len(close))[-len(own) :]
        return np.where(kind.can_score(close, origins, horizon), losses, 0)[~np.isnan(rival)]

    if kind is VOLATILITY:
        return list(map(qlike, forecasts))
    if not kind.is_relative:
        return [
            kind.loss(np.nan_to_num(values, nan=kind.neutral), label(symbol, step))
            for symbol, views in forecasts.items()
            for step, values in enumerate(views[kind].T, 1)
        ]
    if len(forecasts) < 2:
        raise ConfigError("a search for scores compares symbols. Set pooled: true, or use a grid.")
    scores = across_symbols(labelled, {s: views[kind][:, 0] for s, views in forecasts.items()})
    labels = across_symbols(labelled, {symbol: label(symbol, horizon) for symbol in forecasts})
    is_member = labelled.members[list(forecasts)].to_numpy()
    return [kind.loss(np.where(is_member, scores, np.nan), labels)[~np.isnan(labels).all(axis=1)]]
