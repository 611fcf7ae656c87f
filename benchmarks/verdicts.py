"""How often are the verdicts wrong, and do prediction intervals cover what they say?

    python benchmarks/verdicts.py false-edge false-better power coverage --files prices/*.csv

Every study goes through the whole pipeline: fits, replay in backtrader, and scoring.
"""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

import foretest
from foretest.core.scores import Scores

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from known_studies import claims, noise_study, planted_study

DRIFT = 0.0005
"""A bar, on 1% volatility: a buy-and-hold Sharpe ratio of about 0.9."""


def report(what: str, studies: Iterable[Scores], *wanted: str) -> None:
    found = pd.DataFrame(map(claims, studies))[list(wanted)].all(axis=1)
    print(f"{what}: {found.sum()} of {len(found)} ({found.mean():.1%})", flush=True)


def coverage(files: list[str], horizon: int) -> pd.DataFrame:
    """Of 90% intervals, on the default walk-forward."""
    tables = []
    for data in [{"sample": "nasdaq"}, *({"files": file} for file in files)]:
        config = {"data": data, "horizon": horizon, "forecasters": {"drift": {"model": "drift"}}}
        tables.append(foretest.run(config, save=False, cache=False, jobs=1).scores.forecasts)
    table = pd.concat(tables).query("step in (1, @horizon)")
    return table.pivot(index="symbol", columns=["forecaster", "step"], values="coverage")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    checks = ["false-edge", "false-better", "power", "coverage"]
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--walks", type=int, default=200, help="random walks in each check")
    parser.add_argument("--seeds", type=int, default=50, help="series with a planted signal")
    parser.add_argument("--horizon", type=int, default=1)
    parser.add_argument("--symbols", type=int, default=1, help="walks that move together")
    parser.add_argument("--files", nargs="*", default=[], help="prices to try besides NASDAQ")
    args = parser.parse_args()
    shape = {"horizon": args.horizon, "symbols": args.symbols}
    if "false-edge" in args.checks:
        studies = (noise_study(seed, drift=DRIFT, **shape) for seed in range(args.walks))
        report("Walks with drift that show any edge", studies, "edge")
    if "false-better" in args.checks:
        studies = (noise_study(seed, trade=False, **shape) for seed in range(args.walks))
        report("Walks without drift that show any better", studies, "better")
    if "power" in args.checks:
        studies = map(planted_study, range(args.seeds))
        report("AR(1) series where arima is better and has an edge", studies, "better", "edge")
    if "coverage" in args.checks:
        print(coverage(args.files, args.horizon).round(3).to_string())


if __name__ == "__main__":
    main()
