"""Forecast errors and hit ratios. They are summed by fold once, then added up to any level."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Floats, Rows
from foretest.core.kinds import DIRECTION, KINDS, RETURN, Kind
from foretest.core.scores import FORECASTS
from foretest.evaluation.backtests.metrics import BPS
from foretest.evaluation.forecasts.outcomes import Outcomes, direction

KEYS = FORECASTS.keys


def fold_totals(outcomes: Sequence[Outcomes]) -> pd.DataFrame:
    """A row a `symbol forecaster step fold`, with the sums that `accuracy` needs."""
    # Prices are summed as distances from one of their own, which keeps their variance precise.
    anchors = {block.symbol: block.close[0] for block in outcomes if len(block)}
    parts = [_block_totals(block, anchors.get(block.symbol, 0.0)) for block in outcomes]
    lengths = [len(part["fold"]) for part in parts]
    keys = {key: np.repeat([getattr(block, key) for block in outcomes], lengths) for key in KEYS}
    keys["block"] = np.repeat(np.arange(len(outcomes)), lengths)
    sums = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return pd.DataFrame(keys | sums)


@np.errstate(all="ignore")
def accuracy(totals: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Every descriptive score, for each group of `fold_totals`. The groups are the index."""
    groups = totals.groupby(by, sort=False)
    table, group = groups.sum(numeric_only=True, skipna=False), groups.ngroup().to_numpy()
    sums = dict(zip(table.columns.tolist(), table.to_numpy(float).T, strict=True))
    n, calls, called_move = sums["n"], sums["calls"], sums["called_move"]
    price_range = _price_range(totals, group)
    variation = np.where(price_range > 0, sums["level_squared"] - sums["level"] ** 2 / n, np.nan)
    rmse = np.sqrt(sums["squared"] / n)
    scores = {
        "n": n,
        "mae": sums["absolute"] / n,
        "mse": sums["squared"] / n,
        "rmse": rmse,
        "mape": sums["relative"] / n,
        "r2": 1 - sums["squared"] / variation,
        "naive_rmse": np.sqrt(sums["naive_squared"] / n),
        "rmse_over_range": rmse / price_range,
        "brier": sums[f"{DIRECTION.field}_loss"] / sums[f"{DIRECTION.field}_views"],
        "calls": calls,
        "hit_ratio": sums["hits"] / calls,
        "hit_majority": _majority_hits(totals, group) / calls,
        "hit_repeat": sums["repeat_hits"] / sums["repeat_calls"],
        "coverage": sums["covered"] / sums["intervals"],
        "move_bps": BPS * called_move / calls,
        "gap_bps": BPS * sums["called_gap"] / calls,
        "gap_share": np.where(called_move > 0, sums["called_gap"] / called_move, np.nan),
    }
    for kind in _kinds_by_symbol():
        ratio = sums[f"{kind.field}_loss"] / sums[f"{kind.field}_rival_loss"]
        scores[kind.relative_score] = kind.relative_loss(ratio)
    finite = {name: np.where(np.isinf(each), np.nan, each) for name, each in scores.items()}
    return pd.DataFrame(finite | {"n": n.astype(int), "calls": calls.astype(int)}, table.index)


def rank_correlation(block: Outcomes, *, by_fold: bool = False) -> Floats:
    """Spearman's correlation of forecast and realised returns: one value, or one a fold."""
    starts = _fold_starts(block) if by_fold else np.zeros(1, dtype=np.intp)
    forecast = block.values
    if not (len(block) and block.kind.is_traded and np.ptp(forecast) > 0):
        return np.full(len(starts), np.nan)
    pieces = zip(np.split(forecast, starts[1:]), np.split(block.move, starts[1:]), strict=True)
    return np.array([_spearman(*piece) for piece in pieces])


def _spearman(first: Floats, second: Floats) -> float:
    x, y = (pd.Series(each).rank().to_numpy() - (len(each) + 1) / 2 for each in (first, second))
    scale = np.sqrt((x @ x) * (y @ y))
    return float(x @ y / scale) if scale else np.nan


def _kinds_by_symbol() -> list[Kind]:
    return [kind for kind in KINDS if not kind.is_relative]


def _price_range(totals: pd.DataFrame, group: Rows) -> Floats:
    high, low = np.full((2, group.max() + 1), np.nan)
    np.fmax.at(high, group, totals["high"].to_numpy())
    np.fmin.at(low, group, totals["low"].to_numpy())
    return np.asarray(high - low)


def _majority_hits(totals: pd.DataFrame, group: Rows) -> Floats:
    """The hits of always calling the direction that proved commoner for each symbol and step."""
    parts, part = np.unique(group * len(totals) + totals["block"].to_numpy(), return_inverse=True)
    ups, downs = (np.bincount(part, totals[name].to_numpy()) for name in ("ups", "downs"))
    return np.asarray(np.bincount(parts // len(totals), np.maximum(ups, downs)), float)


def _fold_starts(block: Outcomes) -> Rows:
    return np.concatenate([[0], np.flatnonzero(np.diff(block.fold)) + 1])


def _block_totals(block: Outcomes, anchor: float) -> dict[str, NDArray[np.generic]]:
    terms = _terms(block, anchor)
    if not len(block):
        nothing = {"fold": np.array([-1]), "high": np.array([np.nan]), "low": np.array([np.nan])}
        return nothing | {name: np.zeros(1) for name in terms}
    starts = _fold_starts(block)
    return {
        "fold": block.fold[starts],
        "high": np.maximum.reduceat(block.actual, starts),
        "low": np.minimum.reduceat(block.actual, starts),
        **{name: np.add.reduceat(term, starts, dtype=float) for name, term in terms.items()},
    }


def _terms(block: Outcomes, anchor: float) -> dict[str, NDArray[np.generic]]:
    error, level = np.abs(block.columns[RETURN] - block.actual), block.actual - anchor
    called = block.called
    repeat = direction(block.last_move) * called
    return {
        "n": np.ones(len(block)),
        "absolute": error,
        "squared": error**2,
        "relative": error / block.actual,
        "level": level,
        "level_squared": level**2,
        "naive_squared": (block.actual - block.close) ** 2,
        **{
            name: term
            for kind in _kinds_by_symbol()
            for name, term in _loss_terms(block, kind).items()
        },
        "calls": called,
        "hits": block.hit,
        "ups": called & (block.move > 0),
        "downs": called & (block.move < 0),
        "repeat_calls": repeat != 0,
        "repeat_hits": repeat * block.move > 0,
        "intervals": ~np.isnan(block.lower),
        "covered": (block.lower <= block.actual) & (block.actual <= block.upper),
        "called_move": block.call * block.move,
        "called_gap": block.call * block.gap,
    }


def _loss_terms(block: Outcomes, kind: Kind) -> dict[str, NDArray[np.generic]]:
    own, rival = block.losses(kind)
    has_view = ~np.isnan(own)
    return {
        f"{kind.field}_views": has_view,
        f"{kind.field}_loss": np.where(has_view, own, 0),
        f"{kind.field}_rival_loss": np.where(has_view, rival, 0),
    }
