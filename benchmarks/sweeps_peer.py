"""vectorbt's side of sweeps.py, which runs it in vectorbt's own environment.

It trades the forecasts in the current folder as `threshold` does: in at the next open once the
forecast clears the threshold, out at the next open once it does not, and after a stop not in again
until the signal has ended.
"""

import json
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import vectorbt as vbt


def sweep(bars, grid):
    thresholds, stops, targets = np.array(list(product(*grid.values()))).T
    lean = np.log(bars["predicted"] / bars["close"]).shift().to_numpy()
    wanted = pd.DataFrame(lean[:, None] > np.log1p(thresholds / 1e4), bars.index)
    portfolio = vbt.Portfolio.from_signals(
        bars["close"],
        entries=wanted & ~wanted.shift(fill_value=False),
        exits=~wanted,
        price=bars["open"],
        **bars[["open", "high", "low"]],
        sl_stop=stops[None],
        tp_stop=targets[None],
        stop_entry_price="fillprice",
        init_cash=100_000,
        fees=1e-4,
        slippage=2e-4,
        freq="1D",
    )
    return pd.DataFrame(
        {
            "total_return": portfolio.total_return(),
            "sharpe": portfolio.sharpe_ratio(year_freq="252D"),
            "max_drawdown": portfolio.max_drawdown(),
            "trades": portfolio.trades.count(),
        }
    )


def main():
    """With a number of repeats, it also prints the least CPU time of that many more sweeps."""
    bars = pd.read_csv("tested.csv", index_col="time", parse_dates=True)
    grid = json.loads(Path("grid.json").read_bytes())
    sweep(bars, grid).to_csv("vectorbt.csv", index=False)
    seconds = []
    for _ in range(int(sys.argv[1])):
        start = time.process_time()
        sweep(bars, grid)
        seconds.append(time.process_time() - start)
    print(min(seconds, default=0))


if __name__ == "__main__":
    main()
