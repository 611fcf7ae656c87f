"""What wide.py times: the peers' scripts, and foretest's command. Each is a process of its own.

It runs in the peers' environment too, so each side imports only what it needs.
"""

import json
import runpy
import sys
import time
from pathlib import Path

FIGURES = Path("figures.json")
TREES = {"n_estimators": 100, "num_leaves": 31, "learning_rate": 0.1}
FEWEST_ROWS = 200_000
"""Of a fold's fit. The small ones by which foretest measures importance count against it."""

figures = {"fits": 0.0}


def time_lightgbm() -> None:
    """Every side trains through `lightgbm.train`, so that is what counts as a fit."""
    import lightgbm

    train = lightgbm.train

    def timed(params, train_set, **options):
        start = time.process_time()
        booster = train(params, train_set, **options)
        if train_set.num_data() >= FEWEST_ROWS:
            figures["fits"] += time.process_time() - start
        return booster

    lightgbm.train = lightgbm.sklearn.train = timed


def compile_engine() -> None:
    """That happens once an install, and is not timed."""
    from foretest.sim.replay import prepare_engine

    prepare_engine(print)


def foretest(*arguments: str) -> None:
    if "lightgbm" in Path(arguments[0]).read_text(encoding="utf-8"):
        time_lightgbm()
    sys.argv = ["foretest", "run", *arguments]
    try:
        runpy.run_module("foretest", run_name="__main__")
    except SystemExit as ending:
        if ending.code:
            raise


def bare_lightgbm(file: str, train: str, test: str) -> None:
    """Three ranked factors, a pooled fit a fold, the rank IC, and weekly deciles without costs."""
    import numpy as np
    import pandas as pd
    from lightgbm import LGBMRegressor

    time_lightgbm()
    close = pd.read_parquet(file).pivot(index="date", columns="symbol", values="close")
    factors = [
        close.shift(21) / close.shift(252),
        -close / close.shift(5),
        -np.log(close).diff().rolling(63).std(),
    ]
    inputs = np.stack([each.rank(axis=1, pct=True) for each in factors], axis=-1)
    returns = close.shift(-5) / close - 1
    labels, is_known = returns.rank(axis=1, pct=True).to_numpy(), ~np.isnan(inputs).all(axis=-1)
    scores = np.full(close.shape, np.nan)
    for split in range(int(train), len(close), int(test)):
        past, fold = slice(split - 5), slice(split, split + int(test))
        rows = is_known[past] & ~np.isnan(labels[past])
        model = LGBMRegressor(**TREES, n_jobs=1, verbose=-1)
        model.fit(inputs[past][rows], labels[past][rows])
        scores[fold][is_known[fold]] = model.predict(inputs[fold][is_known[fold]])
    ranks = pd.DataFrame(scores, close.index, close.columns).rank(axis=1, pct=True)
    figures["rank_ic"] = ranks.corrwith(returns.rank(axis=1), axis=1).mean()
    long, short = (returns[side].iloc[::5].mean(axis=1) for side in (ranks > 0.9, ranks <= 0.1))
    figures["return"] = (1 + (long - short) / 2).prod() - 1


def write_qlib_folder(file: str) -> None:
    """Qlib's own format. This is not timed, though foretest's reading and checking is."""
    import numpy as np
    import pandas as pd

    bars = pd.read_parquet(file).astype({"date": "datetime64[ns]"})
    calendar, spans = pd.DatetimeIndex(np.unique(bars["date"])), []
    for symbol, own in bars.set_index("date").groupby("symbol"):
        first, last = own.index[0], own.index[-1]
        own = own.drop(columns="symbol").reindex(calendar[calendar.slice_indexer(first, last)])
        own["vwap"] = (own["high"] + own["low"] + own["close"]) / 3
        own = own.assign(factor=1.0, change=own["close"].pct_change())
        (folder := Path("qlib/features", symbol.lower())).mkdir(parents=True)
        for name, values in own.items():
            np.r_[calendar.get_loc(first), values].astype("<f4").tofile(folder / f"{name}.day.bin")
        spans.append(f"{symbol}\t{first:%F}\t{last:%F}")
    for name, lines in (("calendars/day", calendar.strftime("%F")), ("instruments/all", spans)):
        (path := Path(f"qlib/{name}.txt")).parent.mkdir()
        path.write_text("\n".join(lines), encoding="utf-8")


def _alpha158(symbols: str | list[str], **options):
    import qlib
    from qlib.contrib.data.handler import Alpha158

    qlib.init(provider_uri="qlib", region="us", kernels=1)
    return Alpha158(symbols, **options)


def qlib_values(*symbols: str) -> None:
    _alpha158(list(symbols)).fetch(col_set="feature").to_parquet("qlib_values.parquet")


def qlib_workflow(train: str, test: str) -> None:
    """Its handler, model, IC and top-k backtest, without its experiment records."""
    from unittest import mock

    import pandas as pd
    from qlib.contrib.eva.alpha import calc_ic
    from qlib.contrib.evaluate import backtest_daily, risk_analysis
    from qlib.contrib.model import gbdt
    from qlib.contrib.strategy import TopkDropoutStrategy
    from qlib.data import D
    from qlib.data.dataset import DatasetH

    time_lightgbm()
    handler, parts = _alpha158("all"), []
    days = D.calendar()
    for split in range(int(train), len(days), int(test)):
        last = days[min(split + int(test), len(days)) - 1]
        dataset = DatasetH(
            handler, {"train": (days[0], days[split - 3]), "test": (days[split], last)}
        )
        model = gbdt.LGBModel(
            num_boost_round=TREES["n_estimators"],
            num_leaves=TREES["num_leaves"],
            learning_rate=TREES["learning_rate"],
            num_threads=1,
        )
        with mock.patch.object(gbdt, "R", mock.Mock()):
            model.fit(dataset, verbose_eval=0)
        parts.append(model.predict(dataset))
    scores = pd.concat(parts)
    labels = handler.fetch(col_set="label").iloc[:, 0].reindex(scores.index)
    figures["rank_ic"] = float(calc_ic(scores, labels)[1].mean())
    report, _ = backtest_daily(
        days[int(train) + 1],
        days[-2],
        TopkDropoutStrategy(signal=scores, topk=50, n_drop=5),
        benchmark="AAPL",
        exchange_kwargs={"deal_price": "close", "limit_threshold": None, "min_cost": 0},
    )
    print(risk_analysis(report["return"] - report["cost"]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
    FIGURES.write_text(json.dumps(figures), encoding="utf-8")
