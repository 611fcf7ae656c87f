"""Finds where a trend bends, by the adaptive lasso (H. Zou, JASA 101, 2006)."""

import warnings

import numpy as np

from foretest.core.forecast import Floats

BINS = 200
CANDIDATES = np.linspace(0, 0.9, 31)[1:]
"""None lies in the last tenth, where a bend could not be told from noise."""
PENALTY = 0.01
"""As a share of the smallest penalty that leaves no changepoint."""


def find_changepoints(age: Floats, level: Floats) -> Floats:
    """The ages at which the slope of `level` changes. `age` runs upwards."""
    from sklearn.linear_model import Ridge, lars_path

    start, span = age[0], age[-1] - age[0]
    position, level = _binned((age - start) / span), _binned(level)
    bends = _detrended(position, hinges(position, CANDIDATES))
    level = _detrended(position, level)
    weighted = bends * np.abs(Ridge(alpha=1e-2).fit(bends, level).coef_)
    weighted, level = (values / (np.abs(values).max() or 1.0) for values in (weighted, level))
    penalty = PENALTY * np.abs(weighted.T @ level).max() / len(level)
    with warnings.catch_warnings(action="ignore"):
        *_, sizes = lars_path(weighted, level, alpha_min=penalty, method="lasso", return_path=False)
    changepoints: Floats = start + span * CANDIDATES[sizes != 0]
    return changepoints


def hinges(age: Floats, changepoints: Floats) -> Floats:
    """A column a changepoint: zero before it, and the age since then after it."""
    return np.maximum(age[:, None] - changepoints, 0.0)


def _binned(values: Floats) -> Floats:
    edges = np.unique(np.linspace(0, len(values), BINS + 1).astype(int))
    means: Floats = np.add.reduceat(values, edges[:-1]) / np.diff(edges)
    return means


def _detrended(position: Floats, values: Floats) -> Floats:
    line = np.vander(position, 2)
    residuals: Floats = values - line @ np.linalg.lstsq(line, values)[0]
    return residuals
