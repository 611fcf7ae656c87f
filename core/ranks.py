"""Ranks across symbols. Each table has a row a time and a column a symbol, and NaN is left out."""

import numpy as np

from foretest.core.arrays import Floats, by_rows


def centred_ranks(table: Floats) -> Floats:
    """Evenly spread between -0.5 and 0.5 in each row. Ties share their mean rank."""
    return by_rows(lambda rows: (_ranks(rows) - 0.5) / _counts(rows) - 0.5, table)


def rank_shares(table: Floats) -> Floats:
    """Each rank over the number that are ranked, so 1 for the highest."""
    return by_rows(lambda rows: _ranks(rows) / _counts(rows), table)


def _ranks(table: Floats) -> Floats:
    """From 1. pandas takes several times as long, and so does numpy's sort if it meets a NaN."""
    is_missing, width = np.isnan(table), table.shape[1]
    values = np.minimum(table, np.finfo(table.dtype).max, order="C")
    values[is_missing] = np.inf
    order = (values.argsort(axis=1) + width * np.arange(len(table))[:, None]).ravel()
    ascending = values.take(order).reshape(table.shape)
    is_new = np.ones(table.shape, bool)
    is_new[:, 1:] = ascending[:, 1:] != ascending[:, :-1]
    firsts = np.flatnonzero(is_new)
    ties = np.diff(firsts, append=table.size)
    places = np.empty(table.size)
    places[order] = (firsts + (ties + 1) / 2).repeat(ties)
    ranks: Floats = places.reshape(table.shape) - width * np.arange(len(table))[:, None]
    ranks[is_missing] = np.nan
    return ranks


def _counts(table: Floats) -> Floats:
    return np.asarray(np.maximum((~np.isnan(table)).sum(axis=1, keepdims=True), 1))


def rank_ic(scores: Floats, returns: Floats) -> Floats:
    """Spearman's correlation in each row, over the symbols that have both. NaN with no order."""
    is_missing = np.isnan(scores + returns)
    x, y = (centred_ranks(np.where(is_missing, np.nan, each)) for each in (scores, returns))
    return correlation_of_ranks(x, y)


def correlation_of_ranks(first: Floats, second: Floats) -> Floats:
    """In each row of two tables of centred ranks."""
    x, y = np.where(np.isnan(first), 0, first), np.where(np.isnan(second), 0, second)
    xy, xx, yy = (np.einsum("ij,ij->i", *pair) for pair in ((x, y), (x, x), (y, y)))
    return np.asarray(xy / np.sqrt(np.where(xx * yy > 0, xx * yy, np.nan)))
