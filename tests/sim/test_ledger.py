"""Equity against a ledger that shares no code with the simulator."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from replays import run
from synthetic import random_walk

from foretest.core import backtest
from foretest.sim.engine.orders import Reason
from foretest.sim.results.reasons import REASON_TEXT
from foretest.strategies.rules import BuyAndHold, Threshold


def ledger(bars, signals, fee, slip):
    cash, shares, held, equity = 100_000.0, 0.0, 0, [100_000.0]
    for signal, open_, close in zip(signals, bars["open"][1:], bars["close"][1:], strict=False):
        if signal != held:
            side = np.sign(signal - held)
            paid = open_ * (1 + side * slip) * (1 + side * fee)
            # Solves: position x open = signal x equity after the trade.
            size = (signal * (cash + shares * open_) - shares * open_) / (
                open_ + signal * (paid - open_)
            )
            cash, shares, held = cash - size * paid, shares + size, signal
        equity.append(cash + shares * close)
    return equity


@given(
    seed=st.integers(0, 10_000),
    gap=st.floats(0, 0.03),
    fee=st.floats(0, 50),
    slip=st.floats(0, 50),
    short=st.booleans(),
)
def test_threshold_equity_equals_the_ledger(seed, gap, fee, slip, short):
    bars = random_walk(120, seed=seed, gap=gap)
    signals = np.random.default_rng(seed).integers(-1, 2, len(bars))
    broker = {"commission_bps": fee, "slippage_bps": slip}

    result = run(Threshold, bars, signals * 0.01, short=short, broker=broker)

    expected = ledger(bars, signals if short else signals.clip(0), fee / 1e4, slip / 1e4)
    np.testing.assert_allclose(result.equity["equity"], expected, rtol=1e-9)
    assert set(result.orders["status"]) <= {"filled", "pending"}


def test_buy_and_hold_equals_the_ledger_and_never_borrows():
    bars = random_walk(50, gap=0.05)
    result = run(BuyAndHold, bars, broker={})
    np.testing.assert_allclose(result.equity["equity"], ledger(bars, [1] * 50, 1e-4, 2e-4), 1e-9)
    assert result.equity["cash"].tolist() == [100_000] + [0] * 49
    assert result.trades["pnl"].sum() == pytest.approx(result.equity["equity"].iloc[-1] - 100_000)


def test_tables_keep_their_types_when_nothing_trades():
    bars = random_walk(30)
    idle, busy = run(Threshold, bars, 0.0), run(Threshold, bars, [0.01, -0.01] * 15)
    for table in ("fills", "trades", "orders"):
        assert getattr(idle, table).empty
    for table in ("equity", "fills", "trades", "orders"):
        assert getattr(idle, table).dtypes.equals(getattr(busy, table).dtypes)


@pytest.mark.parametrize("view", [0.01, -0.01], ids=["trading", "idle"])
def test_each_table_has_its_declared_columns_and_types(view):
    result = run(Threshold, random_walk(10), view, stop_loss=0.5)
    for table, columns in [
        (result.equity, backtest.EquityColumns),
        (result.fills, backtest.FillColumns),
        (result.trades, backtest.TradeColumns),
        (result.orders, backtest.OrderColumns),
        (result.pending, backtest.PendingColumns),
    ]:
        assert list(table.dtypes.items()) == list(columns.dtypes().items())


def test_every_reason_has_its_words():
    assert REASON_TEXT.keys() == set(Reason) - {Reason.NONE}
