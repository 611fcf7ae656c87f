"""Picking settings with Optuna, and scoring a forecaster's candidates on its own past."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from foretest.core.errors import DataError
from foretest.core.forecast import Floats, Forecast, Positions, targets
from foretest.core.market import Bars, union_calendar
from foretest.forecasters.base import Forecaster
from foretest.study.entries import Choices, Range, Search
from foretest.study.fitting import check_values, fit, origins_after, predict
from foretest.study.plan import revised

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


def pick_for_forecaster(prototype: Forecaster, search: Search, pasts: Bars, seed: int) -> Picks:
    """Fit each candidate on the earlier part of the past, and keep the best on the latest."""
    sizes = _inner_train_sizes(prototype, pasts)
    earlier = {symbol: pasts[symbol].iloc[:size] for symbol, size in sizes.items()}
    labelled = {symbol: past.iloc[: -prototype.horizon] for symbol, past in pasts.items()}
    held_out = origins_after(labelled, sizes)
    if not held_out:
        raise DataError("too few bars are held out to score a search. Raise validation or train.")

    def loss(picks: Picks) -> float:
        model, _ = fit(revised(prototype, picks), earlier, seed)
        errors = []
        for symbol, origins in held_out.items():
            forecast = predict(model, symbol, labelled[symbol], origins)
            check_values(forecast, pasts[symbol].index[origins])
            errors.append(_errors(forecast, pasts[symbol]["close"].to_numpy(), origins))
        return float(np.mean(np.concatenate(errors) ** 2))

    return minimize(search, loss, seed)


def _inner_train_sizes(forecaster: Forecaster, pasts: Bars) -> dict[str, int]:
    """One cut in time for all symbols, so that none is scored on days that another trained on."""
    calendar = union_calendar(pasts)
    held_out = forecaster.validation_bars(len(calendar)) or int(HELD_OUT * len(calendar))
    cut = calendar[-min(max(held_out, 1), len(calendar))]
    sizes = {symbol: int(past.index.searchsorted(cut)) for symbol, past in pasts.items()}
    return {symbol: size for symbol, size in sizes.items() if size}


def _errors(forecast: Forecast, close: Floats, origins: Positions) -> Floats:
    """In log returns for prices; for probabilities alone, those of the Brier score."""
    errors: Floats
    if forecast.prices is not None:
        errors = np.log(forecast.prices / targets(close, origins, forecast.prices.shape[1]))
    else:
        assert forecast.p_up is not None
        went_up = targets(close, origins, forecast.p_up.shape[1]) > close[origins, None]
        errors = forecast.p_up - went_up
    return errors
