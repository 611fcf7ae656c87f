import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import as_strided
from synthetic import random_walk

from foretest.core.market.facts import Fact
from foretest.core.market.panel import Panel


@pytest.fixture
def bars():
    late = random_walk(60, seed=1).iloc[20:].assign(mood=1.5)
    return {"A": random_walk(50), "late": late, "holes": random_walk(50, seed=2).iloc[::3]}


def test_each_symbol_comes_back_as_it_went_in(bars):
    for panel in (Panel.of(bars), pickle.loads(pickle.dumps(Panel.of(bars)))):
        for symbol, frame in bars.items():
            pd.testing.assert_frame_equal(panel.bars[symbol], frame, check_freq=False)


def test_a_column_is_time_by_symbol(bars):
    expected = pd.concat(
        {symbol: each["close"] for symbol, each in bars.items()}, axis=1, sort=True
    )
    pd.testing.assert_frame_equal(Panel.of(bars)["close"], expected, check_freq=False)


def test_facts_are_kept_apart_from_the_bars(bars):
    panel = Panel.of(bars | {"A": bars["A"].assign(bar_factor=20.0)})
    assert panel.bars["A"].equals(bars["A"])
    for each in (panel, Panel.of(panel.bars_with_facts())):
        assert set(each.fact("A", Fact.FACTOR)) == {20} and set(each.fact("late", Fact.FACTOR)) == {
            1
        }
        assert np.isnan(each.fact("A", Fact.OPENS)).all()


def test_a_part_copies_nothing(bars):
    panel = Panel.of(bars)
    part = panel.until(bars["A"].index[24]).part({"late": slice(2, None)})
    assert part.bars["late"].equals(bars["late"].iloc[2:5])
    assert np.shares_memory(part.bars["late"]["close"].to_numpy(), panel.values("late", "close"))


def test_the_digest_follows_those_bars_and_no_others():
    bars, rows = random_walk(100), {"A": slice(10, 50)}

    def digest(frame, **others):
        return Panel.of({**others, "A": frame}).part(rows).digest

    assert digest(bars) == digest(bars.iloc[:50], B=random_walk(30, seed=1))
    changed = [bars.set_axis(bars.index + pd.Timedelta(days=7)), bars.iloc[1:]]
    for column in range(5):
        for row, other in [(10, 11), (49, 50), (20, 30)]:
            changed.append(swapped := bars.copy())
            swapped.iloc[[row, other], column] = bars.iloc[[other, row], column].to_numpy()
    assert len({digest(bars), *map(digest, changed)}) == 1 + len(changed)


def test_outside_code_can_neither_spoil_the_bars_nor_stride_into_later_ones(bars):
    panel = Panel.of(bars)
    close = panel.head({"A": 30}).private_copy().values("A", "close")
    assert np.isnan(as_strided(close, shape=(50,))[30:]).all()
    close[:] = 0
    for each in (panel, panel.private_copy()):
        assert each.bars["A"].equals(bars["A"])


def test_a_column_has_the_symbols_end_to_end(bars):
    whole = Panel.of(bars)
    for panel in (whole, whole.head({"A": 30, "holes": 5})):
        expected = pd.concat(panel.bars, names=["symbol"]).reset_index()
        np.testing.assert_array_equal(panel.column("close"), expected["close"])
        pd.testing.assert_frame_equal(panel.long_table()[list(expected)], expected)


def test_the_calendar_holds_every_time_once(bars):
    panel = Panel.of(bars | {"weekend": random_walk(9, start="2000-01-08", freq="7D")})
    assert list(panel.calendar) == sorted({t for each in panel.bars.values() for t in each.index})
    for symbol, frame in panel.bars.items():
        assert panel.calendar[panel.calendar_rows(symbol)].equals(frame.index)


def test_columns_in_a_file_come_back_after_they_are_put_away(bars, monkeypatch):
    panel = Panel.of(bars)
    in_memory = panel.with_columns(["twice"], [2 * panel.column("close")])
    monkeypatch.setattr("foretest.core.market.block.MOST_IN_MEMORY", 0)
    in_file = panel.with_columns(["twice"], [2 * panel.column("close")])
    assert not in_file.block.values.flags.owndata
    private = in_file.head({"A": 30}).private_copy()
    for each in (in_file, private):
        each.block.put_away()
    assert in_file["twice"].equals(2 * panel["close"]) and in_file.digest == in_memory.digest
    assert np.isnan(as_strided(private.values("A", "twice"), shape=(50,))[30:]).all()
