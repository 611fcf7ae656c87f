"""The one way a forecaster is fitted and asked, with its answer checked."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from functools import partial
from typing import TypeVar

import numpy as np

from foretest.core.arrays import Flags, Floats, Rows
from foretest.core.errors import RunError
from foretest.core.kinds import KINDS, RETURN, Forecast, Kind, Views, check_units
from foretest.core.labels import POOLED
from foretest.core.market.calendar import format_bar
from foretest.core.market.panel import Panel
from foretest.forecasters.base import FitLog, Forecaster, copied
from foretest.plugins.user_code import snapshot
from foretest.study.jobs.job import seeded

Answer = TypeVar("Answer")
Ask = Callable[[Panel, Rows], Views]
"""The forecasts from those rows of a panel's calendar. Their values are yet to be checked.

The panel is of one symbol, unless the model sees them all. Each symbol's steps then lie side by
side in the columns."""

Check = Callable[[str, Panel, Rows, Views], None]
"""Is shown each question, after its symbol or `POOLED`, with the answer."""


def fit(prototype: Forecaster, past: Panel, seed: int) -> tuple[Forecaster, FitLog]:
    def fit_a_copy() -> tuple[Forecaster, FitLog]:
        model = copied(prototype)
        model._seed = seed
        log = model._fit_to(_shown_to(model, past))
        if model.pooled:
            past.block.free_memory()
        return model, log if isinstance(log, FitLog) else FitLog()

    return fit_a_copy() if prototype.trusted else seeded(seed, fit_a_copy)


def consult(model: Forecaster, questions: Callable[[Ask], Answer]) -> Answer:
    """Put some questions to a fitted model, so that what it remembers of one reaches no other.

    That takes a deep copy for each. But a pooled model holds something for every symbol, and is
    asked about every symbol, so it first gets the chance to show that it remembers nothing.
    """
    if model.pooled and model.outside_code():
        fitted = copy(asked := copied(model))

        def with_attributes_put_back() -> Forecaster:
            asked.__setstate__(copy(fitted).__getstate__())
            return asked

        if before := snapshot(fitted):
            with suppress(Exception):  # its memory may be to blame
                answer = questions(partial(_predict, model, with_attributes_put_back))
                if snapshot(fitted) == before:
                    return answer
    return questions(partial(_predict, model, lambda: copied(model)))


def asking_directly(model: Forecaster) -> Ask:
    """For bars that are a private copy already. All the questions go to one copy of the model."""
    asked = copied(model)

    def ask(bars: Panel, origins: Rows) -> Views:
        forecast = seeded(model.seed, lambda: asked._predict_from(bars, origins.copy()))
        return _views(forecast, bars, origins, model.horizon)

    return ask


def _predict(
    model: Forecaster, copier: Callable[[], Forecaster], bars: Panel, origins: Rows
) -> Views:
    def ask(asked: Forecaster) -> Forecast:
        return asked._predict_from(_shown_to(model, bars), origins.copy())

    forecast = ask(model) if model.trusted else seeded(model.seed, lambda: ask(copier()))
    return _views(forecast, bars, origins, model.horizon)


def _shown_to(model: Forecaster, bars: Panel) -> Panel:
    return bars.private_copy() if model.outside_code() else bars


def _views(forecast: Forecast, bars: Panel, origins: Rows, horizon: int) -> Views:
    def shaped(values: Floats, kind: Kind) -> Floats:
        return _shaped(values, len(origins), len(bars.symbols), horizon if kind.has_steps else 1)

    given = {kind: getattr(forecast, kind.field) for kind in KINDS}
    views = {kind: shaped(values, kind) for kind, values in given.items() if values is not None}
    if forecast.prices is not None:
        if RETURN in views:
            raise RunError("predict returned both prices and log_returns. Return one of them.")
        views[RETURN] = _log_returns(shaped(forecast.prices, RETURN), bars, origins)
    if not views:
        raise RunError("predict returned nothing. Return prices, or a foretest.Forecast.")
    return views


def _shaped(values: Floats, origins: int, symbols: int, steps: int) -> Floats:
    array = np.array(values, dtype=np.float64)
    if array.squeeze().shape == tuple(size for size in (origins, symbols, steps) if size != 1):
        return array.reshape(origins, -1)
    if symbols == 1:
        need = f"at horizon {steps} need {origins, steps}: a row an origin, and a column a step"
    else:
        shape = (origins, symbols, steps) if steps > 1 else (origins, symbols)
        need = f"and {symbols} symbols need {shape}: a row an origin, and a column a symbol"
    raise RunError(f"predict returned shape {array.shape}, but {origins} origins {need}.")


def closes_at(bars: Panel, origins: Rows) -> Floats:
    """A row an origin and a column a symbol."""
    if len(bars.symbols) == 1:  # whose whole history need not be laid out
        return bars.values(bars.symbols[0], "close")[origins, None]
    return bars.table("close")[origins]


def _log_returns(prices: Floats, bars: Panel, origins: Rows) -> Floats:
    """The close after a trip through float32 or a logarithm is "no change", and no signal."""
    close = closes_at(bars, origins).repeat(prices.shape[1] // len(bars.symbols), axis=1)
    wanted = "a price above 0, in the data's units (not a return)"
    _require(np.isfinite(prices) & (prices > 0), prices, bars, origins, wanted)
    is_close = (prices == close.astype(np.float32)) | (np.abs(prices / close - 1) < 1e-13)
    return np.where(is_close, 0.0, np.log(prices / close))


def check_values(views: Views, bars: Panel, origins: Rows, model: Forecaster) -> None:
    for kind, values in views.items():
        _require(kind.is_allowed(values), values, bars, origins, kind.allowed)
    if RETURN in views and not model.trusted:
        close = closes_at(bars, origins)[:, 0]
        check_units(close * np.exp(views[RETURN][:, 0]), close)


def _require(is_allowed: Flags, values: Floats, bars: Panel, origins: Rows, wanted: str) -> None:
    if (is_wrong := ~is_allowed & ~np.isnan(values)).any():
        row, step = np.argwhere(is_wrong)[0]
        raise RunError(
            f"the forecast at {format_bar(bars.calendar, origins[row])} is {values[row, step]:g}, "
            f"but each must be {wanted}, or NaN for no view."
        )


def forecast_after(
    model: Forecaster, ask: Ask, panel: Panel, train_sizes: Mapping[str, int], check: Check | None
) -> dict[str, Views]:
    """For each symbol that has any, the forecasts from its bars after those for training."""
    origins = {s: np.arange(size, panel.size(s)) for s, size in train_sizes.items()}
    origins = {symbol: rows for symbol, rows in origins.items() if len(rows)}

    if not (model.sees_panel or model.outside_code()):
        asked = partial(_all_at_once, model, panel, origins)
        return asked() if model.trusted else seeded(model.seed, asked)

    def answer(subject: str, bars: Panel, rows: Rows) -> Views:
        views = ask(bars, rows)
        if check:
            check(subject, bars, rows, views)
        check_values(views, bars, rows, model)
        return views

    if not model.sees_panel:
        return {s: answer(s, panel.part({s: slice(None)}), rows) for s, rows in origins.items()}
    rows = {symbol: panel.calendar_rows(symbol)[own] for symbol, own in origins.items()}
    first, symbols = min(own[0] for own in rows.values()), panel.symbols
    views = answer(POOLED, panel, np.arange(first, len(panel.calendar)))
    cubes = {kind: each.reshape(len(each), len(symbols), -1) for kind, each in views.items()}
    return {
        symbol: {kind: cube[rows[symbol] - first, column] for kind, cube in cubes.items()}
        for column, symbol in enumerate(symbols)
        if symbol in rows
    }


def _all_at_once(model: Forecaster, panel: Panel, origins: Mapping[str, Rows]) -> dict[str, Views]:
    """With no outside code to guard against, one question may cover every symbol."""
    answers = {}
    forecasts = model._predict_each(panel, origins)
    for (symbol, rows), forecast in zip(origins.items(), forecasts, strict=True):
        bars = panel.part({symbol: slice(None)})
        answers[symbol] = _views(forecast, bars, rows, model.horizon)
        check_values(answers[symbol], bars, rows, model)
    return answers


def across_symbols(panel: Panel, latest: Mapping[str, Floats]) -> Floats:
    """Time by symbol, from values that stand at each symbol's last bars."""
    table = np.full((len(panel.calendar), len(latest)), np.nan)
    for column, (symbol, values) in enumerate(latest.items()):
        table[panel.calendar_rows(symbol)[-len(values) :], column] = values
    return table
