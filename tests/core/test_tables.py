import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

from foretest.core.arrays import BATCH_CELLS, stretches
from foretest.core.ranks import centred_ranks, rank_shares


@pytest.mark.parametrize("shape", [(0, 4), (5, 1), (3 * BATCH_CELLS // 70, 70)])
@pytest.mark.parametrize("order", "CF")
def test_ranks_are_scipys_with_ties_holes_and_infinities(shape, order):
    values = [-np.inf, -1.5, 0.0, np.inf, np.nan, *np.linspace(1, 2, 20)]
    table = np.random.default_rng(0).choice(values, shape).copy(order)
    table[:1] = np.nan
    ranks = np.reshape([rankdata(row, nan_policy="omit") for row in table], shape)
    counts = np.maximum((~np.isnan(table)).sum(axis=1, keepdims=True), 1)
    np.testing.assert_array_equal(rank_shares(table), ranks / counts)
    np.testing.assert_array_equal(centred_ranks(table), (ranks - 0.5) / counts - 0.5)


def test_a_stretch_ends_where_any_key_changes():
    table = pd.DataFrame({"symbol": list("AAABA"), "step": [1, 1, 2, 2, 2]})
    assert list(stretches(table, "symbol", "step")) == [
        (("A", 1), slice(0, 2)),
        (("A", 2), slice(2, 3)),
        (("B", 2), slice(3, 4)),
        (("A", 2), slice(4, 5)),
    ]
    assert not list(stretches(table.iloc[:0], "symbol"))
