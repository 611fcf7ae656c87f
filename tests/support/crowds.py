"""Large runs, made from a small one without training or replaying."""

from dataclasses import replace

import numpy as np
import pandas as pd
from records import score_rows

from foretest.core.backtest import table_of
from foretest.core.labels import HOLDING, NAIVE, Pair, Variant
from foretest.core.market.panel import Market, Panel
from foretest.evaluation.score import score


def random_trades(count, symbols, times, seed=0):
    """No two of its columns rise together."""
    rng = np.random.default_rng(seed)
    size, price = rng.lognormal(3, 2, (2, count))
    entry, is_open = rng.integers(len(times) - 20, size=count), rng.random(count) < 0.01
    bars = rng.integers(20, size=count)
    return pd.DataFrame(
        {
            "symbol": rng.choice(symbols, count),
            "side": rng.choice(["long", "short"], count),
            "entry_time": times[entry],
            "exit_time": times[entry + bars].where(~is_open),
            "size": size,
            "entry_price": price,
            "exit_price": price * rng.lognormal(0, 0.1, count),
            "bars": bars,
            "fees": rng.exponential(2, count),
            "pnl": 300 * rng.standard_t(3, count),
            "net_return": rng.normal(0, 0.02, count),
            "is_open": is_open,
            "peak_size": size * rng.uniform(0.5, 1, count),
        }
    )


def with_backtests(result, ledgers):
    """`ledgers` gives the columns and tables in which each differs from buy-and-hold's."""
    held = result.ledgers[HOLDING]
    made = {
        pair: {
            **held,
            "equity": {**held["equity"], **own.get("equity", {})},
            **{name: table_of(own[name]) for name in own.keys() - {"equity"}},
        }
        for pair, own in ledgers.items()
    }
    labels = dict.fromkeys(pair.strategy for pair in made)
    strategies = tuple(Variant(label, label.partition("[")[0], "threshold") for label in labels)
    result = replace(result, ledgers=made | {HOLDING: held}, strategies=strategies)
    return replace(result, scores=score(result, seed=0))


def with_universe(result, market, trades):
    """A ranking of that market, on the dates of a one-symbol run, and one backtest."""
    bars = market.bars()
    first = market.close.index.get_loc(result.forecasts["time"].min())
    scores = score_rows(market.close, "mine", market.factor, first)
    forecasts = [scores.assign(forecaster=NAIVE, predicted=scores["close"], score=np.nan), scores]
    result = replace(
        result,
        market=Market(Panel.of(bars), 252.0),
        forecasters=(Variant(NAIVE, NAIVE, NAIVE), Variant("mine", "mine", "factor")),
        forecasts=pd.concat(forecasts, ignore_index=True),
    )
    return with_backtests(result, {Pair("mine", "deciles"): {"trades": trades}})
