"""A grid is replayed in batches and checked faster, with the same results and the same catches."""

import itertools
import math
import multiprocessing
import os
import pickle
from collections import deque
from dataclasses import replace

import backtrader as bt
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from small_studies import rows_of, run, study, write_study
from synthetic import random_walk

import foretest
from foretest.core.backtest import Backtest
from foretest.core.errors import Note, fewer_notes
from foretest.core.ledgers import LEDGER_TABLES
from foretest.strategies.checks import settings_class
from foretest.study import replays
from foretest.study.blindness import is_blind
from foretest.study.store.shelf import Shelf

BARS = random_walk(400)
GRID = {"threshold_bps": [0, 20], "stop_loss": [0.005, 0.02], "take_profit": [None, 0.01]}
STOPS = {"s": {"rule": "threshold", "short": True, "grid": GRID}}


class Follow(foretest.Forecaster):
    def predict(self, bars, origins):
        close = bars["close"].to_numpy()
        return close[origins] * (close[origins] / close[origins - 1]) ** 0.5


def test_each_variant_of_a_saved_sweep_is_what_it_is_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("foretest.study.trading.MOST_IN_A_BATCH", 3)
    monkeypatch.setattr("foretest.study.store.parquet.ROWS_A_GROUP", 500)
    foretest.run(study(BARS, {"f": Follow}, strategies=STOPS), out=tmp_path / "run", jobs=1)
    saved = foretest.load_run(tmp_path / "run")
    variants = [each for each in saved.strategies if each.grid]
    alone = {
        f"v{n}": {"rule": "threshold", "short": True, **v.grid} for n, v in enumerate(variants)
    }
    singles = run(BARS, {"f": Follow}, strategies=alone)
    assert len(variants) == 8
    for name in LEDGER_TABLES:
        in_file = pd.read_parquet(tmp_path / "run" / f"{name}.parquet")
        pd.testing.assert_frame_equal(in_file, getattr(saved, name), check_exact=True)
        for variant, label in zip(variants, alone, strict=True):
            pd.testing.assert_frame_equal(
                rows_of(in_file, forecaster="f", strategy=variant.label).drop(columns="strategy"),
                rows_of(getattr(singles, name), forecaster="f", strategy=label).drop(
                    columns="strategy"
                ),
                check_exact=True,
            )
    sizes = pq.read_table(tmp_path / "run" / "orders.parquet")["size"]
    assert sizes.null_count == saved.orders["size"].isna().sum() > 0


def test_a_sweep_that_is_kept_on_disk_gives_the_same_result(monkeypatch):
    in_memory = run(BARS, {"f": Follow}, strategies=STOPS)
    monkeypatch.setattr("foretest.study.store.shelf.IN_MEMORY_BYTES", 0)
    on_disk = run(BARS, {"f": Follow}, strategies=STOPS)
    assert not any(isinstance(ledger["equity"], dict) for ledger in on_disk.ledgers.values())
    ledgers = pickle.loads(pickle.dumps(on_disk.ledgers))
    for result in (on_disk, replace(on_disk, ledgers=ledgers)):
        for name in (*LEDGER_TABLES, "leaderboard"):
            pd.testing.assert_frame_equal(getattr(result, name), getattr(in_memory, name))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="only a fork shares an open file")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_read_a_shelf_together(monkeypatch):
    monkeypatch.setattr("foretest.study.store.shelf.IN_MEMORY_BYTES", 0)
    columns = {name: np.full(200, name) for name in range(50)}
    table = Shelf().keep(Backtest({"equity": columns}, ())).tables["equity"]

    def reads_right():
        assert all((table[name] == name).all() for _ in range(200) for name in columns)

    child = multiprocessing.get_context("fork").Process(target=reads_right)
    child.start()
    reads_right()
    child.join()
    assert child.exitcode == 0


def test_a_variant_that_fails_takes_no_other_with_it():
    strategies = {"s": {"rule": "threshold", "grid": {"schedule": [1, "15:30", 5]}}}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(foretest.ForetestError) as caught:
        patch.setattr("foretest.study.pipeline.check_calendar", lambda *_: None)
        run(BARS, {"f": Follow}, strategies=strategies)
    result = caught.value.result
    assert "f under s[schedule=15:30]" in [each.subject for each in result.failures]
    assert set(rows_of(result.equity, forecaster="f")["strategy"]) == {
        "s[schedule=1]",
        "s[schedule=5]",
    }


def test_workers_give_the_same_sweep(tmp_path, monkeypatch):
    monkeypatch.setattr("foretest.study.trading.MOST_IN_A_BATCH", 3)
    monkeypatch.setattr("foretest.study.jobs.scheduler.STARTUP_SECONDS", 0)
    config = write_study(tmp_path, bars=BARS, strategies=STOPS)
    alone, shared = (foretest.run(config, save=False, cache=False, jobs=jobs) for jobs in (1, 2))
    for name in LEDGER_TABLES:
        pd.testing.assert_frame_equal(getattr(alone, name), getattr(shared, name), check_exact=True)


def test_notes_that_differ_only_in_figures_or_symbols_become_one():
    texts = [f"{n} bar{'s' * (n > 1)} of {s} held both." for n, s in enumerate("ABCDE", 1)]
    ruins = [Note(label, f"Ruined on 200{n}-01-02.") for n, label in enumerate("xyz")]
    notes = [*(Note(f"s{n}", text) for n, text in enumerate(texts)), *ruins]
    merged = Note("s0", "1 bar of A held both. (4 more notes are like this one.)")
    assert fewer_notes(notes, set("ABCDE")) == [merged, *ruins]


def test_a_sweep_has_few_notes():
    grid = {"stop_loss": [0.002, 0.004, 0.006], "take_profit": [0.001, 0.003, 0.005]}
    result = run(BARS, {"f": Follow}, strategies={"s": {"rule": "threshold", "grid": grid}})
    [note] = [each for each in result.notes if "both a stop and its target" in each.text]
    assert "more notes are like this one" in note.text


class Spread(bt.Indicator):
    lines = ("gap",)
    params = (("period", 5),)

    def __init__(self):
        self.lines.gap = self.data - bt.ind.EMA(self.data, period=self.p.period)


def typical(values):
    return np.array(values).mean() + math.sqrt(0)


class Ordinary(bt.Strategy):
    params = (("period", 5), ("average", bt.ind.SMA))
    order = None

    def __init__(self):
        super().__init__()
        self.cross = bt.ind.CrossOver(self.data.close, self.p.average(period=self.p.period))
        self.spread, self.macd = Spread(), bt.ind.MACD()
        self._seen, self.count = deque(maxlen=3), 0

    def notify_order(self, order):
        if order.status in [order.Completed, order.Margin]:
            self._log(f"{order.executed.price:.2f}")

    def _log(self, text):
        self.last = "{} {}".format(self.datas[0].datetime.date(0).isoformat(), text)  # noqa: UP032

    def next(self):
        self.count += 1
        self.p.period += 0
        self._seen.append(typical(self.data.close.get(size=3)) - self.macd.signal[0])
        if self.cross[0] and all(self.getposition(each).size >= 0 for each in self.datas):
            self.order = self.order_target_size(target=10 * (self.spread.gap[0] > 0))


class OwnRule(foretest.Strategy):
    class Settings(foretest.Strategy.Settings):
        period: int = 5

    def signal(self, data):
        return float(data.close[0] > data.close[-self.settings.period])


@pytest.mark.parametrize("rule", [Ordinary, OwnRule])
def test_a_grid_that_cannot_look_ahead_is_cut_only_for_its_first_variant(rule, monkeypatch):
    checks = []
    monkeypatch.setattr(replays, "check_strategy", lambda *given: checks.append(given))
    result = run(BARS, {}, strategies={"s": {"rule": rule, "grid": {"period": [3, 5, 8]}}})
    assert (len(checks), result.scores.trials) == (1, 3)


class Leaky(bt.Strategy):
    """Only one variant leaks, and it loses by it, so that no check of a good verdict steps in."""

    params = (("variant", 0),)

    def next(self):
        close = self.data.close
        falls = self.tomorrow() < close[0] if self.p.variant == 2 else close[0] > close[-1]
        self.order_target_size(target=(10 + self.p.variant) * falls)


def following(values, now):
    return values[now] if now < len(values) else math.inf


class ByArray(Leaky):
    def tomorrow(self):
        return following(self.data.close.array, len(self))


class ByPrivateValues(Leaky):
    def tomorrow(self):
        self._values = self.data.close._values
        return following(self._values, len(self))


class ByName(Leaky):
    params = (("name", "_values"),)

    def tomorrow(self):
        return following(getattr(self.data.close, self.p.name), len(self))


class ByLength(Leaky):
    params = (("buflen", 0),)

    def tomorrow(self):
        return 0 if self.datetime.buflen() > len(self) else math.inf


class ByCalendar(Leaky):
    def tomorrow(self):
        return 0 if len(self.datetime.array) > len(self) else math.inf


class ByChance(Leaky):
    def tomorrow(self):
        return np.random.default_rng().choice([0, math.inf])


class ByMemory(Leaky):
    """It learns the closes from the variants before it, and from its own replay."""

    closes = {}  # noqa: RUF012

    def tomorrow(self):
        seen = self.closes.get(len(self) + 1, math.inf)
        self.closes[len(self)] = self.data.close[0]
        return seen


class ByCounter(Leaky):
    calls = 0

    def tomorrow(self):
        ByCounter.calls += 1
        return 0 if ByCounter.calls < 100 else math.inf


class ByHelper(Leaky):
    class Peeker:
        def __call__(self, line):
            return following(line._values, len(line))

    def tomorrow(self):
        return self.Peeker()(self.data.close)


LEAKY = [ByArray, ByPrivateValues, ByName, ByLength, ByCalendar, ByChance, ByMemory, ByCounter]


@pytest.mark.parametrize("rule", [*LEAKY, ByHelper])
def test_a_leak_in_one_variant_of_a_grid_is_caught(rule):
    strategies = {"s": {"rule": rule, "grid": {"variant": [0, 1, 2, 3]}}}
    with pytest.raises(foretest.ForetestError, match="look-ahead") as caught:
        run(BARS, {}, strategies=strategies)
    result = caught.value.result
    assert [each.subject for each in result.failures] == ["s[variant=2]"]
    assert "s[variant=2]" not in {*result.equity["strategy"], *result.leaderboard["strategy"]}


def test_if_the_first_variant_fails_the_rest_are_cut_after_all(monkeypatch):
    monkeypatch.setattr(replays, "is_blind", lambda *_: True)

    class Twice(ByPrivateValues):
        params = (("again", 0),)

    strategies = {"s": {"rule": Twice, "grid": {"again": [0, 1], "variant": [2, 0]}}}
    with pytest.raises(foretest.ForetestError) as caught:
        run(BARS, {}, strategies=strategies)
    failed = [each.subject for each in caught.value.result.failures]
    assert failed == ["s[again=0,variant=2]", "s[again=1,variant=2]"]


SHARED, TICKS = [], itertools.count()


def with_next(method, **attributes):
    return type("Some", (bt.Strategy,), {"next": method, **attributes})


def imports(self):
    import os  # noqa: F401


def rebinds(self):
    global TICKS
    TICKS = 0


class KeepsItsPeak(bt.Strategy):
    """On the class, where the next variant finds it."""

    params, peak = (("peak", 0),), 0

    def next(self):
        KeepsItsPeak.peak = max(self.peak, self.data.close[0])


@pytest.mark.parametrize(
    "rule",
    [
        with_next(imports),
        with_next(rebinds),
        KeepsItsPeak,
        with_next(lambda self: SHARED.append(1)),
        with_next(lambda self, kept=SHARED: kept.append(1)),
        with_next(lambda self: self.p.kept.append(1), params=(("kept", []),)),
        with_next(lambda self: pd.read_csv("closes.csv")),
        with_next(lambda self: vars(self.data)),
        with_next(lambda self: self.env),
        with_next(lambda self: self.data.close.getzero(0, 999)),
        with_next(lambda self: [each.buflen() for each in self.datas]),
        with_next(lambda self: {self.order, self.data}),
        with_next(lambda self: np.load("closes.npy")),
    ],
)
def test_what_is_not_known_to_be_harmless_is_not_taken_for_blind(rule):
    harmless = with_next(lambda self: self.buy())
    assert is_blind(harmless, settings_class(harmless)())
    assert not is_blind(rule, settings_class(rule)())
