"""Each kind's label starts at its origin's close, and its rivals know nothing later."""

import numpy as np
import pandas as pd
import pytest
from synthetic import random_walk

from foretest.core.kinds import DIRECTION, RETURN, SCORE, VOLATILITY

CLOSE = random_walk(120)["close"].to_numpy()
ORIGINS = np.arange(30, 110)
SQUARES = pd.Series(np.log(CLOSE)).diff() ** 2


@pytest.mark.parametrize("step", [1, 5])
def test_a_label_is_made_of_the_bars_after_its_origin(step):
    moves = np.log(pd.Series(CLOSE)).diff(step).shift(-step)
    risks = np.sqrt(SQUARES.rolling(step).mean().shift(-step))
    expected = {RETURN: moves, DIRECTION: moves > 0, SCORE: moves, VOLATILITY: risks}
    for kind, labels in expected.items():
        np.testing.assert_allclose(kind.label(CLOSE, ORIGINS, step), labels[ORIGINS], atol=1e-11)


def test_the_recent_volatility_ends_with_its_origins_own_move():
    [rival] = VOLATILITY.rivals(CLOSE, ORIGINS, 1, np.nan).values()
    for origin, found in zip(ORIGINS, rival, strict=True):
        weights = 0.94 ** np.arange(origin)[::-1]
        assert found**2 == pytest.approx(np.average(SQUARES[1 : origin + 1], weights=weights))
