"""Before outside code is called `better` or given an `edge`, the look-ahead check is repeated
densely, at the bars that made its gain.

To pass for skill among n bars, a leak must decide about twice the root of n of them, or fewer if
they are great gains, or great moves that it dodges. The cuts are spread to hit each of those.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import ceil, sqrt
from typing import Any

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats, Rows
from foretest.core.errors import LookAheadError
from foretest.core.kinds import VOLATILITY, leading_column
from foretest.core.labels import HOLDING, POOLED, Pair, Verdict
from foretest.core.market.panel import Panel
from foretest.core.scores import Scores, is_finding
from foretest.core.volatility import rival_volatility
from foretest.evaluation.backtests.metrics import bar_returns
from foretest.evaluation.publication import Seen
from foretest.features.outside import FeatureError
from foretest.study.config.study import Study
from foretest.study.forecasting.job import ForecastJob
from foretest.study.jobs.job import Failure, Job
from foretest.study.jobs.scheduler import Scheduler
from foretest.study.pipeline import Stages
from foretest.study.replays import ReplayJob
from foretest.study.trading import replay_jobs

CUTS_A_ROOT = 2
"""Of each kind, times the root of the number of bars."""
MOST_REPLAYED_BARS = 20_000_000
FEWEST_REPLAYS = 50
"""Each cut of a strategy is a replay, so a long one gets fewer cuts, but no fewer than this."""

EVERY_SYMBOL = None


class Claims:
    """Remembers what has been checked, as a failure leaves fewer trials and so may bring more."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._forecasts: set[tuple[str, str | None]] = set()
        self._backtests: set[Pair] = set()

    def hold(self, stages: Stages, scores: Scores) -> bool:
        """If not, the scheduler has the failures."""
        edges = set(map(Pair._make, _rows(scores.backtests, Verdict.EDGE, "strategy")))
        forecasts = set(_forecast_claims(stages.study, scores, edges)) - self._forecasts
        backtests = edges - self._backtests
        if not self._features_hold(stages, forecasts):
            return False
        self._forecasts |= forecasts
        self._backtests |= backtests
        jobs: list[Job[Any]] = [*_refits(stages, forecasts), *_replays(stages, backtests)]
        return None not in self._scheduler.run("Checks", jobs)

    def _features_hold(self, stages: Stages, claims: set[tuple[str, str | None]]) -> bool:
        """A failure here leaves the claims' other checks for the next round."""
        features, labels = stages.study.features, {label for label, _ in claims}
        panel = stages.market.panel
        for each in stages.study.forecasters:
            if each.label in labels and features.outside_code.intersection(each.features):
                cuts = _gainful_origins(_judged(stages, each.label), ["time"], panel)["time"]
                try:
                    features.check(panel, list(cuts), each.features)
                except (LookAheadError, FeatureError) as error:
                    self._scheduler.fail(Failure.of(each.label, error))
                    return False
        return True


def _rows(table: pd.DataFrame, verdict: str, column: str) -> set[tuple[str, str]]:
    rows = table[table["verdict"] == verdict]
    return set(zip(rows["forecaster"], rows[column], strict=True))


def _forecast_claims(
    study: Study, scores: Scores, edges: set[Pair]
) -> Iterator[tuple[str, str | None]]:
    """Each forecaster that a good verdict rests on, and the symbol if it is on one alone."""
    table = scores.forecasters
    is_better = is_finding(table)
    sizers = {each.label: each.volatility_from for each in study.strategies}
    behind_edges = (each for pair in edges for each in (pair.forecaster, sizers.get(pair.strategy)))
    labels = [*table.loc[is_better, "forecaster"], *filter(None, behind_edges)]
    overall = {(label, EVERY_SYMBOL) for label in labels}
    for label, symbol in overall | _rows(scores.forecasts, Verdict.BETTER, "symbol"):
        for member in fitted_behind(label, study):
            yield member, symbol


def fitted_behind(label: str, study: Study) -> list[str]:
    for ensemble in study.ensembles:
        if ensemble.label == label:
            members = ensemble.settings.members
            return [each for member in members for each in fitted_behind(member, study)]
    return [label]


def _refits(stages: Stages, claims: set[tuple[str, str | None]]) -> Iterator[ForecastJob]:
    outside = {e.label: e.settings for e in stages.study.forecasters if e.settings.outside_code()}
    suspects: dict[str, list[pd.DataFrame]] = {}
    for label, symbol in claims:
        if label in outside:
            table = _judged(stages, label)
            rows = table if symbol is EVERY_SYMBOL else table[table["symbol"] == symbol]
            suspects.setdefault(label, []).append(
                _gainful_origins(rows, ["time"], stages.market.panel).assign(symbol=POOLED)
                if outside[label].sees_panel
                else _gainful_origins(rows, ["symbol", "time"], stages.market.panel)
            )
    times = {
        label: {symbol: rows["time"] for symbol, rows in pd.concat(parts).groupby("symbol")}
        for label, parts in suspects.items()
    }
    for job, _ in stages.joined.fits:
        if own := _origins_among(job, times.get(job.subject, {})):
            yield replace(job, suspects=own, may_grow=False)


def _judged(stages: Stages, label: str) -> pd.DataFrame:
    """Its forecasts that count. The gain of the others would draw every cut to them."""
    table, seen = stages.tables[label], Seen(stages.record)
    day = seen.forecasters.get(label)
    return table[~seen.covers(table["time"], day)] if day else table


def _gainful_origins(forecasts: pd.DataFrame, keys: list[str], panel: Panel) -> pd.DataFrame:
    chosen = []
    for stakes in (*_stakes_of_a_side(forecasts), *_stakes_of_volatility(forecasts, panel)):
        if "symbol" not in keys:
            stakes["move"] = stakes["move"].abs()
        origins = forecasts[keys].join(stakes, how="inner").groupby(keys, as_index=False).sum()
        gains, moves = origins["gain"].to_numpy(), origins["move"].to_numpy()
        chosen.append(origins[keys].iloc[_suspects(gains, moves, _cuts_among(len(origins)))])
    return pd.concat(chosen).drop_duplicates() if chosen else forecasts[keys]


def _stakes_of_a_side(forecasts: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The `gain` of each forecast that leans one way, and the `move` that it is about."""
    kind, values = leading_column(forecasts)
    if not kind.is_traded:
        return
    move = np.log(forecasts["actual"] / forecasts["close"])
    lean = pd.Series(kind.lean(values), forecasts.index)
    if kind.is_relative:
        lean = lean.groupby(forecasts["time"]).rank(pct=True) - 0.5
        move = (move - move.groupby(forecasts["time"]).transform("mean")).mask(lean.isna())
    yield pd.DataFrame({"gain": lean * move, "move": move})


def _stakes_of_volatility(forecasts: pd.DataFrame, panel: Panel) -> Iterator[pd.DataFrame]:
    """It gains in two ways: by the loss that it saves, and by the size that it gives a position
    just before a move. A leak of the second kind may well add to its loss."""
    if forecasts[VOLATILITY.column].isna().all():
        return
    horizon, parts = forecasts["step"].max(), []
    for symbol, rows in forecasts[forecasts["step"] == horizon].groupby("symbol", observed=True):
        close, own = panel.values(symbol, "close"), rows[VOLATILITY.column].to_numpy()
        origins = panel.stamps(symbol).searchsorted(rows["time"].to_numpy())
        rival, move = (
            rival_volatility(close)[origins],
            np.diff(np.log(close), append=np.nan)[origins],
        )
        saved = VOLATILITY.gain(own, rival, close, origins, horizon)
        sized = np.abs((rival / own - 1) * move)
        parts.append(pd.DataFrame({"saved": saved, "sized": sized, "move": move}, rows.index))
    stakes = pd.concat(parts)
    for name in ("saved", "sized"):
        yield stakes[["move"]].assign(gain=stakes[name])


def _origins_among(job: ForecastJob, times: Mapping[str, pd.Series]) -> dict[str, list[int]]:
    if POOLED in times:
        tested = {POOLED: job.panel.calendar[len(job.past.calendar) :]}
    else:
        sizes = job.train_sizes
        tested = {s: job.panel.times(s)[size:] for s, size in sizes.items() if s in times}
    rows = {symbol: np.flatnonzero(own.isin(times[symbol])) for symbol, own in tested.items()}
    return {symbol: each.tolist() for symbol, each in rows.items() if len(each)}


def _replays(stages: Stages, claims: set[Pair]) -> Iterator[ReplayJob]:
    outside = {each.label for each in stages.study.strategies if each.plugin.is_outside_code}
    if not (pairs := {pair for pair in claims if pair.strategy in outside}):
        return
    market = stages.market
    most = max(MOST_REPLAYED_BARS // market.panel.size(), FEWEST_REPLAYS)
    for job in replay_jobs(stages.study, market, stages.folds, stages.forecasts):
        if job.pair in pairs:
            suspects = _gainful_decisions(stages, job.pair, most)
            picks = stages.backtests[job.pair].picks
            yield replace(job, suspects=suspects, picks=picks, is_quiet=True)


def _gainful_decisions(stages: Stages, pair: Pair, most: int) -> tuple[pd.Timestamp, ...]:
    """The closes before the suspect bars, and the orders that began the best stretches."""
    backtest = stages.backtests[pair].backtest
    own, hold = backtest.equity, stages.backtests[HOLDING].backtest.equity
    returns, market = (bar_returns(each["equity"].to_numpy()) for each in (own, hold))
    gains = returns - own["exposure"].mean() * market
    times = pd.DatetimeIndex(own["time"].iloc[:-1])
    seen = Seen(stages.record)
    gains[seen.covers(times, seen.backtests.get(pair))] = 0
    acted = np.flatnonzero(times.isin(backtest.orders["time"]))
    count = min(_cuts_among(len(gains)), most // 4)
    best_orders = acted[_greatest(np.add.reduceat(gains, acted), count)]
    return tuple(times[np.union1d(_suspects(gains, market, count), best_orders)])


def _suspects(gains: Floats, moves: Floats, count: int) -> Rows:
    """The greatest gains; the greatest moves, since a loss that was dodged shows as no gain; and
    any bars at all."""
    anywhere = np.random.default_rng(0).permutation(len(gains))[:count]
    return np.unique([_greatest(gains, count), _greatest(np.abs(moves), count), anywhere])


def _cuts_among(bars: int) -> int:
    return ceil(CUTS_A_ROOT * sqrt(bars))


def _greatest(values: Floats, count: int) -> Rows:
    return np.argsort(values, kind="stable")[-count:]
