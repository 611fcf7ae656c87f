"""Do the models, at their defaults, leave noise alone and learn what is planted?

    python benchmarks/forecast_quality.py --models lstm svm --files prices/*.csv

Every figure is out of sample, on the default walk-forward. It is one step ahead, but for
`--checks volatility`, which is five.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

import foretest
from foretest.core.kinds import VOLATILITY
from foretest.evaluation.forecasts.outcomes import split_outcomes
from foretest.marketdata.load import load_market
from foretest.marketdata.settings import DataSettings

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import planted

BARS = 4000
TRAIN = 1000
VOLATILITY_HORIZON = 5
RULES = {"ar1": planted.ar1, "nonlinear": planted.agreement, "weekday": planted.weekday}

Models = dict[str, dict[str, str]]
"""Each one's entry in a config."""


def study(data: object, models: Models, jobs: int | None) -> foretest.Result:
    return foretest.run({"data": data, "forecasters": models}, save=False, jobs=jobs)


def harm(models: Models, files: Sequence[str], jobs: int | None) -> pd.DataFrame:
    sources = [{"sample": "nasdaq"}, *({"files": file} for file in files)]
    scores = pd.concat(study(data, models, jobs).scores.forecasts for data in sources)
    table = scores.pivot(index="symbol", columns="forecaster", values="rmse_vs_naive")[[*models]]
    summary = table.agg(["median", "max"]).rename({"max": "worst"})
    return pd.concat([table, summary]).dropna(axis=1, how="all")


def volatility(
    models: Models, files: Sequence[str], pooled: bool, jobs: int | None
) -> pd.DataFrame:
    """Pooled, all series are in one study, and each is scored from where it is when alone."""
    sources = [DataSettings(sample="nasdaq"), *(DataSettings(files=file) for file in files)]
    bars = {
        s: own for each in sources for s, own in load_market(each).panel.bars_with_facts().items()
    }
    shared = {"horizon": VOLATILITY_HORIZON, "pooled": pooled}
    entries = {
        name: entry | shared | ({} if name == "garch" else {"target": "volatility"})
        for name, entry in models.items()
    }
    ratios = {}
    for data in [bars] if pooled else [{symbol: own} for symbol, own in bars.items()]:
        result = study(data, entries, jobs)
        for block in split_outcomes(result.forecasts, result.market):
            if block.forecaster in models:
                own, rival = (each[block.origins >= TRAIN] for each in block.losses(VOLATILITY))
                ratios[block.symbol, block.forecaster] = own.sum() / rival.sum()
    table = pd.Series(ratios).unstack()[[*models]]
    return pd.concat([table, table.agg(["median", "max"]).rename({"max": "worst"})])


def learning(rule: Callable, models: Models, seeds: int, jobs: int | None) -> pd.DataFrame:
    series = {f"seed{seed}": planted.plant(rule, BARS, seed=seed) for seed in range(seeds)}
    result = study({symbol: one.bars for symbol, one in series.items()}, models, jobs)
    hit_ratios = result.scores.forecasts.set_index(["forecaster", "symbol"]).hit_ratio
    scored = result.forecasts.dropna(subset="actual")
    rows = []
    for (model, symbol), forecasts in scored.groupby(["forecaster", "symbol"], observed=True):
        one = series[symbol]
        origins = one.bars.index.get_indexer(forecasts.time)
        share = one.rmse_share(origins, forecasts.predicted.to_numpy())
        gap = 100 * (hit_ratios[model, symbol] - one.true_hit_ratio(origins))
        rows.append({"model": model, "share of RMSE gain": share, "hit ratio gap, points": gap})
    table = pd.DataFrame(rows).groupby("model").agg(["median", "min"]).loc[[*models]]
    return table.rename(columns={"min": "worst"}).pipe(_with_flat_header)


def _with_flat_header(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis([f"{name} ({which})" for name, which in table.columns], axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", default=["cnn_lstm"])
    parser.add_argument("--files", nargs="*", default=[], help="prices to try besides NASDAQ")
    checks = ["harm", *RULES]
    parser.add_argument("--checks", nargs="+", choices=[*checks, "volatility"], default=checks)
    parser.add_argument("--pooled", action="store_true", help="for volatility")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--device", help="for networks")
    args = parser.parse_args()
    device = {"device": args.device} if args.device else {}
    models = {model: {"model": model, **device} for model in args.models}
    for check in args.checks:
        if check == "harm":
            title, table = "RMSE over naive's", harm(models, args.files, args.jobs)
        elif check == "volatility":
            title = "QLIKE over that of the recent volatility"
            table = volatility(models, args.files, args.pooled, args.jobs)
        else:
            title = f"Against the true model, on {args.seeds} series of {BARS:,} bars: {check}"
            table = learning(RULES[check], models, args.seeds, args.jobs)
        cells = table.astype(object).where(table.notna(), None)
        print(title, cells.to_markdown(floatfmt=".3f", missingval="-"), sep="\n\n", end="\n\n")


if __name__ == "__main__":
    main()
