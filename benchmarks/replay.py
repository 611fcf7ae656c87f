"""Replay speed beside stock backtrader, PyBroker and backtesting.py, all making the same trades.

    python -m venv .venv-peers && .venv-peers/bin/pip install -r benchmarks/peers.txt
    python benchmarks/replay.py

Each engine buys 10 shares at the next open when a random signal turns on, and sells them when it
turns off, which it does on 20% of bars. The `threshold` rule trades on the same bars, but by
weight: as it is, and as a subclass, which goes through Cerebro. The wide cases time three rules,
weekly or as they are, with a third of the symbols listed late and a tenth ending early. They
start from the panel.

A time is the least CPU time of several runs, from frames in memory to result tables.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd

CASES = ((1, 20_000), (20, 2_500))
LARGE_CASES = ((100, 5_000), (1, 1_000_000))
"""Timed once, and without the peers, which would take minutes."""
SHARES = 10
CASH = 1e7
COMMISSION = 1e-4
WIDE_CASES = ((500, 5_000), (3_000, 5_000))
WIDE_RULES = (
    ("Quantile", {"short": True, "schedule": "weekly"}),
    ("TopK", {"k": 50}),
    ("BuyAndHold", {}),
)
GROUPS = ("peers", "large", "wide")
PYTHON = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"


def market(symbols, length):
    rng = np.random.default_rng(0)
    is_daily = length <= 20_000
    times = pd.date_range("1960-01-01", periods=length, freq="D" if is_daily else "min")
    times = pd.DatetimeIndex(times.values, name="time")
    volatility = 0.005 if is_daily else 0.0005
    bars = {}
    for number in range(symbols):
        close = 100 * np.exp(np.cumsum(rng.normal(0, volatility, length)))
        open_ = np.r_[100, close[:-1]] * np.exp(rng.normal(0, volatility / 5, length))
        flips = rng.random(length) < 0.2
        flips[:2] = flips[-2:] = False  # the peers differ in how they start and end
        columns = {
            "open": open_,
            "high": np.maximum(open_, close) * 1.002,
            "low": np.minimum(open_, close) * 0.998,
            "close": close,
            "volume": 1e6,
            "view": np.where(np.cumsum(flips) % 2, 0.01, -0.01),
        }
        bars[f"S{number}"] = pd.DataFrame(columns, index=times)
    return bars


def wide_market(symbols, length):
    """Its views change slowly, as most factors do."""
    rng, bars = np.random.default_rng(1), market(symbols, length)
    for symbol, frame in bars.items():
        frame["view"] = pd.Series(rng.normal(0, 0.01, length)).ewm(halflife=20).mean().to_numpy()
        start = rng.integers(length // 2) if rng.random() < 1 / 3 else 0
        stop = rng.integers(length // 2, length) if rng.random() < 0.1 else length
        bars[symbol] = frame.iloc[start : stop + 1]
    return bars


class FollowTheView(bt.Strategy):
    """The same class runs in stock backtrader and in foretest."""

    def next(self):
        for data in self.datas:
            is_long = self.getposition(data).size > 0
            if data.view[0] > 0:
                if not is_long:
                    self.buy(data, size=SHARES)
            elif is_long:
                self.close(data)


def foretest_replay(bars, rule=None, is_subclassed=False, is_wide=False, **settings):
    from foretest.core.kinds import RETURN, SymbolForecasts
    from foretest.core.market.panel import Panel
    from foretest.sim.replay import prepare_engine, replay
    from foretest.sim.settings import BrokerSettings
    from foretest.strategies import rules
    from foretest.strategies.checks import settings_class

    prepare_engine(print)
    strategy = getattr(rules, rule) if rule else FollowTheView
    if is_subclassed:
        strategy = type("Subclass", (strategy,), {})
    forecasts = {
        symbol: SymbolForecasts(0, 1, {RETURN: np.log1p(frame[["view"]].to_numpy())})
        for symbol, frame in bars.items()
    }

    panel = Panel.of(bars) if is_wide else None

    def run():
        result = replay(
            strategy,
            settings_class(strategy)(**settings),
            panel=panel or Panel.of(bars),
            starts={symbol: frame.index[0] for symbol, frame in bars.items()},
            forecasts=forecasts,
            broker=BrokerSettings(cash=CASH, commission_bps=COMMISSION * 1e4, slippage_bps=0),
        )
        return len(result.fills), None if rule else result.equity["equity"].iloc[-1]

    return run


def stock_backtrader(bars):
    class ViewFeed(bt.feeds.PandasData):
        lines = ("view",)
        params = (("view", -1),)

    def run():
        cerebro = bt.Cerebro(stdstats=False)
        for frame in bars.values():
            cerebro.adddata(ViewFeed(dataname=frame))
        cerebro.broker.setcash(CASH)
        cerebro.broker.setcommission(COMMISSION)
        cerebro.addstrategy(FollowTheView)
        cerebro.run()
        return len(cerebro.broker.orders), cerebro.broker.getvalue()

    return run


def pybroker(bars):
    import pybroker as pb

    pb.disable_logging()
    pb.disable_progress_bar()
    pb.register_columns("view")
    frame = pd.concat(bars, names=["symbol", "date"]).reset_index()
    config = pb.StrategyConfig(
        CASH, pb.FeeMode.ORDER_PERCENT, COMMISSION * 100, round_fill_price=False
    )

    def decide(ctx):
        position = ctx.long_pos()
        if ctx.view[-1] > 0:
            if not position:
                ctx.buy_shares, ctx.buy_fill_price = SHARES, pb.PriceType.OPEN
        elif position:
            ctx.sell_shares, ctx.sell_fill_price = SHARES, pb.PriceType.OPEN

    def run():
        strategy = pb.Strategy(frame, frame["date"].min(), frame["date"].max(), config)
        strategy.add_execution(decide, list(bars))
        result = strategy.backtest()
        return len(result.orders), result.portfolio["market_value"].iloc[-1]

    return run


def backtesting_py(bars):
    from backtesting import Backtest, Strategy

    class Follow(Strategy):
        def init(self):
            pass

        def next(self):
            if self.data.View[-1] > 0:
                if not self.position:
                    self.buy(size=SHARES)
            elif self.position:
                self.position.close()

    (frame,) = (each.rename(columns=str.title) for each in bars.values())

    def run():
        stats = Backtest(frame, Follow, cash=CASH, commission=COMMISSION).run()
        return 2 * stats["# Trades"] + len(stats["_strategy"].trades), stats["Equity Final [$]"]

    return run


OURS = {
    "foretest, threshold rule": partial(foretest_replay, rule="Threshold"),
    "foretest, its subclass": partial(foretest_replay, rule="Threshold", is_subclassed=True),
    "foretest, plain strategy": foretest_replay,
}
PEERS = {
    "stock backtrader": stock_backtrader,
    "PyBroker": pybroker,
    "backtesting.py": backtesting_py,
}


def measure(engines, bars, repeats):
    """For each engine: seconds, fills and final value."""
    results = {}
    for name, prepare in engines.items():
        if prepare is backtesting_py and len(bars) > 1:
            continue  # it trades one symbol at a time
        if prepare is pybroker and not find_spec("pybroker"):
            continue
        run, seconds = prepare(bars), []
        for _ in range(repeats):
            start = time.process_time()
            fills, value = run()
            seconds.append(time.process_time() - start)
        results[name] = (min(seconds), int(fills), value and float(value))
    return results


def measure_peers(environment, symbols, length, repeats):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "peers.json")
        command = [environment / PYTHON, __file__, "--repeats", str(repeats), "--peers"]
        quiet = os.environ | {"TQDM_DISABLE": "1"}  # backtesting.py's progress bar
        subprocess.run([*command, str(symbols), str(length), out], check=True, env=quiet)
        return json.loads(out.read_bytes())


def check_same_trades(results):
    _, fills, value = results["stock backtrader"]
    for name, (_, own_fills, own_value) in results.items():
        if own_fills != fills or (own_value and abs(own_value - value) > 0.02):
            sys.exit(f"{name} made other trades: {own_fills} fills, worth {own_value}, not {value}")


def print_rows(symbols, length, results):
    for name, (seconds, fills, _) in results.items():
        ratios = [
            f"{results[peer][0] / seconds:.1f}x" if peer in results and name in OURS else ""
            for peer in PEERS
        ]
        speed = f"{symbols * length / seconds:,.0f}"
        print_row(f"{symbols} x {length:,}", f"{fills:,}", name, speed, *ratios)


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cases", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument(
        "--environment",
        type=Path,
        default=Path(__file__).parents[1] / ".venv-peers",
        help="of the peers",
    )
    parser.add_argument("--peers", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peers:
        symbols, length, out = arguments.peers
        results = measure(PEERS, market(int(symbols), int(length)), arguments.repeats)
        Path(out).write_text(json.dumps(results), encoding="utf-8")
        return
    print_row(
        "Symbols x bars", "Fills", "Engine", "Bars a second", *(f"vs {peer}" for peer in PEERS)
    )
    print_row(*["---"] * (4 + len(PEERS)))
    for symbols, length in CASES if "peers" in arguments.cases else ():
        results = measure(OURS, market(symbols, length), arguments.repeats)
        results |= measure_peers(arguments.environment, symbols, length, arguments.repeats)
        check_same_trades(results)
        print_rows(symbols, length, results)
    for symbols, length in LARGE_CASES if "large" in arguments.cases else ():
        print_rows(symbols, length, measure(OURS, market(symbols, length), 1))
    wide = {
        f"foretest, {name}": partial(foretest_replay, rule=name, is_wide=True, **own)
        for name, own in WIDE_RULES
    }
    for symbols, length in WIDE_CASES if "wide" in arguments.cases else ():
        print_rows(symbols, length, measure(wide, wide_market(symbols, length), 1))


if __name__ == "__main__":
    main()
