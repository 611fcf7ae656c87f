"""A shortened table, against a sort of the whole."""

import numpy as np
import pandas as pd
import pytest
from crowds import random_trades

from foretest.reports.page.listings import table
from foretest.reports.page.scope import MOST_SYMBOLS
from foretest.reports.view import FEWEST_GRANTED

TIMES = pd.date_range("2020-01-01", periods=300)


@pytest.mark.parametrize("room", [1, 20, 300, 2999])
def test_it_holds_the_top_of_every_order_as_deep_as_it_says(room):
    trades = random_trades(3000, ["A", "B", "C"], TIMES)
    trades.loc[::2, "fees"], trades.loc[5:, "net_return"] = np.nan, np.inf
    whole = table(trades)
    short = whole.shortened(room, symbols=["A", "C"])
    every, held = (pd.DataFrame({c.name: c.keys for c in each.columns}) for each in (whole, short))
    assert len(held) <= 2 * room
    assert short.reach.depth >= room // (2 * len(trades.columns) + 1)

    parts = [(every, held, short.reach)] + [
        (every[every["symbol"] == code], held[held["symbol"] == code], short.reach_by_symbol[name])
        for code, name in ((0, "A"), (2, "C"))
    ]
    for all_rows, kept, (count, depth) in parts:
        assert count == len(all_rows)
        np.testing.assert_array_equal(kept[:depth], all_rows[:depth])
        for name in every:
            for sign in (1, -1):
                tops = (np.sort(sign * rows[name])[:depth] for rows in (kept, all_rows))
                np.testing.assert_array_equal(*tops)


def test_labels_sort_by_their_numbers_and_empty_columns_go():
    rows = {"label": ["w=10", "", "w=0.5", "W=9"], "none": [None] * 4, "blank": [""] * 4}
    (labels,) = table(rows).columns
    np.testing.assert_array_equal(labels.keys, [2, np.nan, 0, 1])


def test_each_of_a_hundred_symbols_keeps_its_best_and_worst_trade():
    symbols = [f"S{number}" for number in range(MOST_SYMBOLS)]
    trades = random_trades(10_000, symbols, TIMES)
    short = table(trades).shortened(FEWEST_GRANTED, symbols=symbols)
    held = {each.name: each.values for each in short.columns}
    kept = pd.Series(held["pnl"]).groupby(np.asarray(held["symbol"].decoded()))
    for extreme in ("min", "max"):
        assert dict(kept.agg(extreme)) == dict(trades.groupby("symbol")["pnl"].agg(extreme))
