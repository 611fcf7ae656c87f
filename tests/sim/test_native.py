"""The engine as machine code: what it computes, how it is kept, and what cannot crash it."""

import copy
import gc
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
import wild
from replays import ohlc, run, script

from foretest.core.errors import RunError
from foretest.sim.engine import sizing
from foretest.sim.native import compiler, library
from foretest.sim.native.records import Memory

SEEDS = (1, 4, 5, 8, 14, 19)
INTERPRET = f"""
import pickle, sys, wild
pickle.dump([wild.backtest(seed) for seed in {SEEDS}], sys.stdout.buffer)
assert "llvmlite" not in sys.modules
"""


def test_it_computes_what_its_source_does_in_python_where_every_index_is_checked():
    paths = os.pathsep.join([str(Path(wild.__file__).parent), *sys.path])
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": paths}
    output = subprocess.check_output([sys.executable, "-P", "-c", INTERPRET], env=environment)
    for seed, interpreted in zip(SEEDS, pickle.loads(output), strict=True):
        compiled = wild.backtest(seed)
        assert len(compiled.fills)
        for name in compiled.tables:
            tables = getattr(compiled, name), getattr(interpreted, name)
            pd.testing.assert_frame_equal(*tables, rtol=1e-12)


@pytest.fixture
def start(tmp_path, monkeypatch):
    """As a new process would, in an installation that is read-only. Compiling takes too long."""
    (tmp_path / "file").touch()
    monkeypatch.setattr(library, "BESIDE_SOURCE", tmp_path / "file" / "__pycache__")
    monkeypatch.setattr(compiler, "machine_code", lambda modules: b"code")
    return lambda say: library._read() or library._compile(say)


def test_of_workers_that_start_together_one_compiles_and_says_so(start, private_cache):
    said = []
    with ThreadPoolExecutor(4) as workers:
        assert set(workers.map(start, [said.append] * 4)) == {b"code"}
    assert said == [library.COMPILING]
    [kept] = private_cache.glob("engine/*.bin")
    kept.write_bytes(kept.read_bytes()[:-1])
    assert start(said.append) == start(said.append) == b"code" and len(said) == 2


def test_with_nowhere_to_keep_it_each_process_compiles(start, tmp_path, monkeypatch):
    monkeypatch.setenv("FORETEST_CACHE_DIR", str(tmp_path / "file"))
    said = []
    assert start(said.append) == start(said.append) == b"code" and len(said) == 2


def test_it_is_compiled_anew_when_its_source_or_a_number_in_it_changes(monkeypatch, tmp_path):
    name = library._file_name.__wrapped__
    names = {name(), name()}
    monkeypatch.setattr(sizing, "ROUNDING", 1e-11)
    names.add(name())
    (edited := tmp_path / "sizing.py").write_bytes(Path(sizing.__file__).read_bytes() + b"#")
    monkeypatch.setattr(sizing, "__file__", str(edited))
    assert len(names | {name()}) == 3


def resting(strategy, **terms):
    return strategy.buy(size=1, exectype=bt.Order.Limit, price=50, **terms)


def test_an_order_outlives_its_replay_and_no_other_takes_it():
    kept = []
    run(script(lambda self: kept.append(resting(self))), ohlc(100, 100))
    gc.collect()
    [order] = kept
    result = run(script(lambda self: (resting(self), self.cancel(order))), ohlc(100, 100))
    assert list(result.orders["status"]) == ["pending"]
    assert order.alive() and copy.deepcopy(order._booked).limit == 50
    for link in ("oco", "parent"):
        with pytest.raises(RunError, match="no order of this replay"):
            run(script(lambda self, link=link: resting(self, **{link: order})), ohlc(100, 100))
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(order._booked)


def test_a_deep_copy_keeps_the_numbers_of_its_bar_and_trades_in_the_same_account():
    kept = {}

    def keep(self):
        kept.update(copy.deepcopy({"position": self.position, "order": resting(self)}))
        self.buy(size=2)

    strategy = script(lambda self: self.buy(size=1), keep, lambda self: self.cancel(kept["order"]))
    strategy.notify_trade = lambda self, trade: kept.update(trade=copy.deepcopy(trade))
    result = run(strategy, ohlc(100, 100, 100, 100))
    assert (kept["position"].size, kept["trade"].size, result.positions[0].size) == (1, 1, 3)
    assert list(result.orders["status"]) == ["filled", "cancelled", "filled"]


def test_cancelling_a_whole_bracket_at_once_is_refused():
    def place(self):
        self.cancel(self.buy_bracket(size=1, price=50, stopprice=40, limitprice=60))

    with pytest.raises(RunError, match="cancelled a list"):
        run(script(place), ohlc(100, 100))


def test_a_huge_group_of_rivals_ends_together():
    def place(self):
        first = resting(self)
        self.cancel([resting(self, oco=first) for _ in range(1500)][-1])

    assert set(run(script(place), ohlc(100, 100)).orders["status"]) == {"cancelled"}


def test_an_endless_chain_of_parents_is_refused():
    def place(self):
        order = resting(self)
        while True:
            order = resting(self, parent=order)

    with pytest.raises(RunError, match="chain of over 500 parents"):
        run(script(place), ohlc(100, 100))


def test_ctrl_c_while_an_array_is_handed_over_stays_ctrl_c():
    class Interrupted(np.ndarray):
        @property
        def flags(self):
            raise KeyboardInterrupt

    def hand_over(self):
        self.broker._account.read_weights(np.zeros(1).view(Interrupted))

    with pytest.raises(KeyboardInterrupt):
        run(script(hand_over), ohlc(100, 100))


def test_no_record_and_no_memory_are_errors():
    with pytest.raises(TypeError):
        run(script(lambda self: self.broker._book.place(None)), ohlc(100, 100))
    with pytest.raises(MemoryError):
        Memory.new().take(2**60)
