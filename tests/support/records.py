"""Records built from given forecasts and positions, to score without training or replaying."""

from dataclasses import replace

import numpy as np
import pandas as pd

from foretest.core.backtest import FillColumns
from foretest.core.labels import BUY_AND_HOLD, NAIVE, NO_FORECASTER, Variant
from foretest.core.ledgers import ledgers_of
from foretest.core.market.panel import Market, Panel
from foretest.core.run import FORECAST_COLUMNS, Record
from foretest.evaluation.forecasts.outcomes import split_outcomes
from foretest.evaluation.score import score

CASH = 100_000.0


def forecast_rows(symbol, bars, label, first, *, moves=None, p_up=None, step=1, base_rate=0.5):
    """Forecasts from bar `first` on. `moves` (log returns) and `p_up` have a value for each bar."""
    close = bars["close"]
    table = pd.DataFrame(
        {
            "symbol": symbol,
            "forecaster": label,
            "time": bars.index,
            "step": step,
            "fold": (np.arange(len(bars)) - first) // 250,
            "close": close.to_numpy(),
            "predicted": np.nan if moves is None else close.to_numpy() * np.exp(moves),
            "p_up": np.nan if p_up is None else p_up,
            "score": np.nan,
            "volatility": np.nan,
            "lower": np.nan,
            "upper": np.nan,
            "actual": close.shift(-step).to_numpy(),
            "base_rate": base_rate,
        }
    )
    return table.iloc[first:]


def score_rows(close, label, scores, first=0, *, step=1):
    """From row `first` on, of two tables that are time by symbol. A NaN close is no bar."""
    symbols, rows = np.nonzero(close.notna().to_numpy().T)
    closes = close.to_numpy()[rows, symbols]
    ahead = np.r_[closes[step:], np.full(step, np.nan)]
    table = pd.DataFrame(
        {
            "symbol": close.columns[symbols],
            "forecaster": label,
            "time": close.index[rows],
            "step": step,
            "fold": (rows - first) // 250,
            "close": closes,
            "score": np.asarray(scores, dtype=float)[rows, symbols],
            "actual": np.where(np.roll(symbols, -step) == symbols, ahead, np.nan),
            "base_rate": 0.5,
        }
    )
    return table.reindex(columns=FORECAST_COLUMNS)[rows >= first]


def outcomes_of(bars, **forecast):
    """One forecaster's outcomes at one step, from the first bar on."""
    rows = forecast_rows("A", bars, "mine", 0, **forecast)
    (outcomes,) = split_outcomes(rows, Market(Panel.of({"A": bars}), 252.0))
    return outcomes


def equity_rows(bars, forecaster, strategy, first, weights, *, cost_bps=0.0, cash_rate=0.0):
    """An account that holds `weights[t]` of its equity from the close of bar t to the next."""
    held = np.broadcast_to(weights, len(bars))[first:-1].astype(float)
    moves = bars["close"].pct_change().to_numpy()[first + 1 :]
    turnover = np.abs(np.diff(held, prepend=0))
    years = bars.index.diff().days.to_numpy()[first + 1 :] / 365
    earned = cash_rate * years * (1 - held.clip(0, 1))
    equity = CASH * np.cumprod(np.r_[1, 1 + held * moves + earned - turnover * cost_bps / 1e4])
    traded = np.r_[0, turnover * equity[:-1]]
    return pd.DataFrame(
        {
            "forecaster": forecaster,
            "strategy": strategy,
            "time": bars.index[first:],
            "equity": equity,
            "cash": equity * (1 - np.r_[0, held]),
            "exposure": np.r_[0, held],
            "gross_exposure": np.abs(np.r_[0, held]),
            "traded": traded,
            "costs": traded * cost_bps / 1e4,
            "financing": np.r_[0, -earned * equity[:-1]],
            "interest": np.r_[0, earned * equity[:-1]],
            "cash_rate": cash_rate,
            "intrabar_gain": 0.0,
            "currency_gain": 0.0,
        }
    )


def make_record(bars, first, forecasts=(), equity=(), *, trades=(), benchmark=None, cash_rate=0.0):
    """Adds `naive` and buy-and-hold (of the first symbol). `bars` maps symbols to frames."""
    with_steps = [rows for rows in forecasts if rows["score"].isna().all()]
    horizon = max((int(rows["step"].max()) for rows in with_steps), default=1)
    naive = [
        forecast_rows(symbol, frame, NAIVE, first, moves=0.0, step=step)
        for symbol, frame in bars.items()
        for step in range(1, horizon + 1)
    ]
    held = next(iter(bars.values()))
    hold = equity_rows(held, NO_FORECASTER, BUY_AND_HOLD, first, 1.0, cash_rate=cash_rate)
    table = pd.concat([*naive, *forecasts], ignore_index=True)
    labels = table["forecaster"].unique()
    return Record(
        market=Market(Panel.of(bars), 252.0, {} if benchmark is None else {"INDEX": benchmark}),
        forecasters=tuple(Variant(label, label.split("[")[0], "model") for label in labels),
        strategies=(Variant("rule", "rule", "threshold"),),
        forecasts=table,
        ledgers=ledgers_of(
            equity=pd.concat([*equity, hold], ignore_index=True).assign(
                long_futures=0.0, margin=0.0
            ),
            fills=FillColumns.of_rows([]).assign(forecaster="", strategy=""),
            trades=pd.DataFrame(trades, columns=["forecaster", "strategy", "pnl"]).astype(
                {"pnl": float}
            ),
        ),
    )


def with_scores(result, market, keep=("naive", "drift"), **scores):
    """A study of `drift` with these scores added. If it is not kept, the first takes its trades."""
    first = market.close.index.get_loc(result.forecasts["time"].min())
    rows = [score_rows(market.close, name, each, first, step=5) for name, each in scores.items()]
    kept = result.forecasts[result.forecasts["forecaster"].isin(keep)]
    variants = [each for each in result.forecasters if each.label in keep]
    heir = {"forecaster": {"drift": "drift" if "drift" in keep else next(iter(scores))}}
    traded = ("equity", "fills", "trades", "orders")
    result = replace(
        result,
        forecasts=pd.concat([kept, *rows], ignore_index=True),
        forecasters=(*variants, *(Variant(name, name, "factor") for name in scores)),
        ledgers=ledgers_of(**{name: getattr(result, name).replace(heir) for name in traded}),
    )
    return replace(result, scores=score(result, seed=0))
