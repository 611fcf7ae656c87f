"""A built-in rule leaves one ledger, whether Cerebro drives it or it runs in a batch."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import wild

from foretest.core.kinds import RETURN, SymbolForecasts
from foretest.sim import replay as replaying
from foretest.sim.replay import Variant, replay, replay_all, runs_in_batches
from foretest.strategies import batch
from foretest.strategies.rules import Quantile, Threshold, TopK


@cache
def subclass(rule):
    return type(rule.__name__, (rule,), {})


def assert_same(one, other):
    for name in one.tables:
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name), check_exact=True)
    assert (one.positions, one.notes) == (other.positions, other.notes)


@pytest.mark.parametrize("rule", wild.RULES)
def test_a_batch_gives_what_cerebro_does(rule, monkeypatch):
    assert runs_in_batches(rule) and not runs_in_batches(subclass(rule))
    monkeypatch.setattr(batch, "MOST_CELLS", 70)  # so that it works in several stretches
    fills = 0
    for seed in range(5):
        market = wild.market(seed)
        times = market["panel"].calendar
        variants = [Variant(*wild.variant(rule, 2 * seed + each, times)) for each in range(2)]
        batched = list(replay_all(rule, variants, **market))  # no table is read until all have run
        for one, other in zip(batched, replay_all(subclass(rule), variants, **market), strict=True):
            assert_same(one, other)
            fills += len(one.fills)
    assert fills > 50


@pytest.mark.parametrize("rule", wild.RULES)
def test_a_variant_in_a_batch_owes_nothing_to_those_before_it_or_to_later_bars(rule):
    fills = 0
    for seed in range(3):
        market = wild.market(seed)
        panel = market["panel"]
        market["volatility"] = wild.volatility(panel, seed)
        sized = rule.Settings(target_volatility=0.2, trailing_stop=0.03)
        variants = [Variant(*wild.variant(rule, seed, panel.calendar)), Variant(sized)]
        *_, last = replay_all(rule, [Variant(sized), *variants], **market)
        assert_same(last, replay(subclass(rule), sized, **market))
        cut = replay(rule, sized, **market | {"panel": panel.until(panel.calendar[60])})
        pd.testing.assert_frame_equal(cut.equity, last.equity[: len(cut.equity)], check_exact=True)
        fills += len(cut.fills)
    assert fills > 10


@pytest.mark.parametrize("is_forecast", [False, True])
@pytest.mark.parametrize(
    ("rule", "settings"),
    [(Threshold, {}), (TopK, {"k": 2}), (Quantile, {"share": 0.5, "neutral": True})],
)
def test_the_last_decision_is_the_same_without_the_next_bar(rule, settings, is_forecast):
    """Cerebro reads the same tables as a batch, so their agreeing would show no leak in those."""
    settings, last_orders = rule.Settings(target_volatility=0.05, **settings), 0
    for seed in (0, 5, 9):
        market = wild.market(seed)
        panel = market["panel"]
        market["volatility"] = wild.volatility(panel, seed) if is_forecast else None
        whole = replay(rule, settings, **market).orders[["time", "symbol", "target"]]
        for time in panel.calendar[[wild.BARS // 2 - 1, 70]]:  # the groups change after the first
            cut = replay(rule, settings, **market | {"panel": panel.until(time)}).orders
            pd.testing.assert_frame_equal(cut[whole.columns], whole[whole["time"] <= time])
            last_orders += (cut["time"] == time).sum()
    assert last_orders > 3


def test_a_batch_builds_no_feed(monkeypatch):
    monkeypatch.delattr(replaying, "Feed")
    assert len(replay(Quantile, Quantile.Settings(share=0.5), **wild.market(0)).fills)


def test_a_backtest_of_a_batch_can_be_sent_to_another_process():
    [backtest] = replay_all(Threshold, [Variant(Threshold.Settings())], **wild.market(0))
    assert_same(pickle.loads(pickle.dumps(backtest)), backtest)


def test_only_variants_that_place_no_order_share_a_backtest():
    market = wild.market(0)
    sizes = {symbol: market["panel"].size(symbol) for symbol in market["starts"]}
    variants = [Variant(Threshold.Settings(threshold_bps=each)) for each in (200, 0, 300)]

    def under(view):
        views = {name: {RETURN: np.full((size, 1), view)} for name, size in sizes.items()}
        forecasts = {name: SymbolForecasts(0, 1, each) for name, each in views.items()}
        return list(replay_all(Threshold, variants, **market | {"forecasts": forecasts}))

    idle, busy, idle_too = under(0.01)
    assert idle is idle_too and idle.orders.empty and len(busy.fills)
    assert len(set(map(id, under(0.0)))) == 1
