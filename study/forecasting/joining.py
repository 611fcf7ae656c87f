"""From each fold's answers to one series a symbol, with the means of seeds and of ensembles."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats
from foretest.core.errors import ConfigError, DataError, ForetestError, RunError
from foretest.core.kinds import (
    KINDS,
    SCORE,
    VOLATILITY,
    Forecasts,
    Kind,
    SymbolForecasts,
    check_volatility_units,
    leading,
    score_lifetime,
)
from foretest.core.labels import NAIVE
from foretest.core.market.facts import Fact
from foretest.core.market.panel import Panel
from foretest.core.ranks import centred_ranks
from foretest.core.volatility import rival_volatility
from foretest.features.layout import Layout
from foretest.forecasters.ensemble import Ensemble, mean_views
from foretest.study.config.study import Study
from foretest.study.folds import Fold, first_origins
from foretest.study.forecasting.call import across_symbols
from foretest.study.forecasting.job import FoldOutput, ForecastJob
from foretest.study.jobs.job import Failure
from foretest.study.jobs.scheduler import Scheduler

FinishedFit = tuple[ForecastJob, FoldOutput]


@dataclass(frozen=True)
class Joined:
    """Of the forecasters that did not fail."""

    by_label: Mapping[str, Forecasts]
    by_seed: Mapping[tuple[str, int], Forecasts]
    fits: Sequence[FinishedFit]


def join_fits(
    study: Study,
    panel: Panel,
    folds: list[Fold],
    finished: Sequence[FinishedFit],
    scheduler: Scheduler,
) -> Joined:
    fits = [(job, output) for job, output in finished if job.subject not in scheduler.failures]
    by_repeat: dict[tuple[str, int | None], list[FinishedFit]] = defaultdict(list)
    for job, output in fits:
        by_repeat[job.subject, job.repeat].append((job, output))
    firsts, by_label = first_origins(folds), {}
    by_seed: dict[tuple[str, int], Forecasts] = {}
    for each in study.forecasters:
        if each.label not in scheduler.failures:
            with _failing(each.label, scheduler):
                seeds, horizon = each.seeds or (None,), each.settings.horizon
                own = [_end_to_end(by_repeat[each.label, s], panel, firsts, horizon) for s in seeds]
                by_label[each.label] = _mean(own, horizon) if each.seeds else own[0]
                by_seed |= {(each.label, s): one for s, one in zip(each.seeds, own, strict=False)}
    for ensemble in study.ensembles:
        with _failing(ensemble.label, scheduler):
            by_label[ensemble.label] = _combine(ensemble.settings, by_label, panel)
    return Joined(_naive_within_the_others(by_label), by_seed, fits)


@contextmanager
def _failing(label: str, scheduler: Scheduler) -> Iterator[None]:
    try:
        yield
    except ForetestError as error:
        scheduler.fail(Failure.of(label, error))


def _end_to_end(
    fits: list[FinishedFit], panel: Panel, firsts: Mapping[str, int], horizon: int
) -> Forecasts:
    """With no view where it was not asked, and where the symbol is outside the universe."""
    parts = [(s, job.spans[s], views) for job, out in fits for s, views in out.forecasts.items()]
    if not (kinds := [kind for kind in KINDS if all(kind in views for *_, views in parts)]):
        raise RunError("predict gave another kind of forecast in some folds. Give one in all.")
    widths = {kind: horizon if kind.has_steps else 1 for kind in kinds}
    whole = {
        symbol: {k: np.full((panel.size(symbol) - first, n), np.nan) for k, n in widths.items()}
        for symbol, first in firsts.items()
    }
    for symbol, span, views in parts:
        is_member = panel.fact(symbol, Fact.MEMBER)[span.split : span.stop, None] > 0
        rows = slice(span.split - firsts[symbol], span.stop - firsts[symbol])
        for kind in kinds:
            np.copyto(whole[symbol][kind][rows], views[kind], where=is_member)
    if VOLATILITY in kinds:
        _vet_volatility([(whole[s][VOLATILITY][:, 0], panel.values(s, "close")) for s in whole])
    if kinds == [VOLATILITY] and not any(np.ptp(panel.values(s, "close")) for s in whole):
        raise DataError("the prices never move, so there is no volatility to forecast.")
    if all(np.isnan(views[leading(kinds)]).all() for views in whole.values()):
        raise RunError("every forecast is NaN, which means no view. There is nothing to score.")
    if leading(kinds).is_relative and len(firsts) < 2:
        raise DataError("a score ranks symbols against each other, but there is only one.")
    return {symbol: SymbolForecasts(firsts[symbol], horizon, whole[symbol]) for symbol in firsts}


def _vet_volatility(by_symbol: list[tuple[Floats, Floats]]) -> None:
    """Blank those of a symbol too young to have a rival, and refuse other units."""
    for forecasts, close in by_symbol:
        forecasts[np.isnan(rival_volatility(close)[-len(forecasts) :])] = np.nan
    check_volatility_units(by_symbol)


def _naive_within_the_others(by_label: dict[str, Forecasts]) -> dict[str, Forecasts]:
    """A score has no steps to be compared at, and naive's would be most of the table."""
    others = [next(iter(each.values())) for label, each in by_label.items() if label != NAIVE]
    if not others or NAIVE not in by_label:
        return by_label
    steps = max((each.horizon for each in others if leading(each.views).has_steps), default=1)
    return by_label | {NAIVE: _mean([by_label[NAIVE]], steps)}


def _mean(
    members: Sequence[Forecasts], horizon: int, weights: Sequence[float] | None = None
) -> Forecasts:
    return {
        symbol: SymbolForecasts(
            own.first,
            horizon,
            mean_views([each[symbol].views for each in members], horizon, weights),
        )
        for symbol, own in members[0].items()
    }


def _combine(ensemble: Ensemble, by_label: Mapping[str, Forecasts], panel: Panel) -> Forecasts:
    if failed := [name for name in ensemble.members if name not in by_label]:
        raise ConfigError(f'its member "{failed[0]}" failed.')
    members = [by_label[name] for name in ensemble.members]
    kinds = set(map(_kind_of, members))
    if any(kind.is_relative for kind in kinds) and all(kind.is_traded for kind in kinds):
        members = _as_ranks(members, ensemble.horizon, panel)
    return _mean(members, ensemble.horizon, ensemble.weights)


def _kind_of(forecasts: Forecasts) -> Kind:
    return leading(next(iter(forecasts.values())).views)


def _as_ranks(members: list[Forecasts], horizon: int, panel: Panel) -> list[Forecasts]:
    """Scores have no scale in common. A weekly member's stand while a daily one's are renewed."""
    layout = Layout(panel)
    tables = [_ranked(_leans(each, horizon, panel), list(each), layout) for each in members]
    is_silent = np.isnan(np.hstack(tables)).all(axis=1, keepdims=True)
    is_asked = panel.members[list(members[0])].to_numpy() & ~is_silent

    def as_scores(forecasts: Forecasts, ranks: Floats) -> Forecasts:
        if _kind_of(forecasts).is_relative:
            lasts = score_lifetime(next(iter(forecasts.values())).horizon)
            ranks = np.where(is_asked, _standing(ranks, lasts), np.nan)
        return {
            symbol: replace(own, views={SCORE: row[panel.calendar_rows(symbol)[own.first :], None]})
            for (symbol, own), row in zip(forecasts.items(), ranks.T, strict=True)
        }

    return list(map(as_scores, members, tables))


def _leans(forecasts: Forecasts, horizon: int, panel: Panel) -> Floats:
    kind = _kind_of(forecasts)
    last_steps = {symbol: own.views[kind][:, :horizon][:, -1] for symbol, own in forecasts.items()}
    return kind.lean(across_symbols(panel, last_steps))


def _ranked(leans: Floats, symbols: list[str], layout: Layout) -> Floats:
    """Each among the values that were known at its own close, as a formula's `rank` is."""
    rows = pd.Index(layout.panel.symbols).get_indexer(symbols)
    table = np.full(layout.has_bar.shape, np.nan)
    table[rows] = leans.T
    ranks = layout.across(
        lambda seen: centred_ranks(seen.T).T, table[layout.has_bar], by_group=False, is_past=False
    )
    return np.asarray(layout.table(ranks)[rows].T)


def _standing(table: Floats, lasts: int) -> Floats:
    """A row with no value takes the last that had any, if that is under `lasts` rows before."""
    rows = np.arange(len(table))
    latest = np.maximum.accumulate(np.where(np.isnan(table).all(axis=1), 0, rows))
    return np.where((rows - latest < lasts)[:, None], table[latest], np.nan)
