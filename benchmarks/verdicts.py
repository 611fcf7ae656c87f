"""How often are the verdicts wrong, and do prediction intervals cover what they say?

    python benchmarks/verdicts.py                       # false verdicts, then power
    python benchmarks/verdicts.py noise horizon-5       # false verdicts in harder cases
    python benchmarks/verdicts.py tosses prices/*.csv   # coin tosses with stops and limits
    python benchmarks/verdicts.py coverage prices/*.csv
    python benchmarks/verdicts.py volatility            # where it is constant, and where it is not

Every study goes through the whole pipeline: fits, replay in backtrader, and scoring.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, delayed

from foretest.marketdata.load import load_market
from foretest.marketdata.settings import DataSettings

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from coin_tosses import FREE, MARTINGALES, ORDERS, toss
from known_studies import RULES, Noise, Risk, finds_planted_signal, scores_of
from synthetic import mirrored

CASES = {
    "standard": Noise(),
    "horizon-5": Noise(horizon=5),
    "three-symbols": Noise(symbols=3, bars=500),
    "classifiers": Noise(classifier=True, horizon=5, rules=RULES[:2]),
    "short": Noise(bars=60),
    "fat-tails": Noise(tails=2.5),
    "rare-trades": Noise(rules=({"rule": "threshold", "threshold_bps": 0.15, "short": True},)),
    "lone-contrarian": Noise(windows=(5000,), signs=(1,), drift=0, rules=RULES[2:]),
}
RISKS = {
    "Normal, horizon 1": Risk(horizon=1),
    "Normal, horizon 5": Risk(),
    "Normal, horizon 21": Risk(horizon=21),
    "Fat tails, horizon 1": Risk(horizon=1, tails=3),
    "Fat tails, horizon 21": Risk(horizon=21, tails=3),
    "Fat tails, 20 symbols, horizon 5": Risk(symbols=20, tails=3),
}
PLANTED_SEEDS = 50
WALKS, TOSSES = 200, 100
COVERED_STEPS = (1, 5)

Markets = dict[str, Callable[[int], pd.DataFrame]]
"""By name, what gives the bars for a seed."""


def false_verdicts(cases: Sequence[str], walks: int, jobs: int) -> None:
    header("Case", "Studies with any `edge`", "Studies with any `better`")
    for name in cases:
        checks = CASES[name].has_edge, CASES[name].has_better
        row(name, *(share(for_seeds(check, walks, jobs)) for check in checks))


def coin_tosses(markets: Markets, count: int, jobs: int, broker: dict[str, float]) -> None:
    """In how many studies a coin has an `edge`, and its median Sharpe ratio."""

    def scores(market: str, order: str, seed: int) -> pd.Series:
        return toss(markets[market](seed), ORDERS[order], seed, broker)

    def cell(market: str, order: str) -> str:
        table = pd.DataFrame(for_seeds(partial(scores, market, order), count, jobs))
        return f"{sum(table['verdict'] == 'edge')} ({table['sharpe'].median():.1f})"

    header(f"`edge` in {count} studies (median Sharpe)", *ORDERS)
    for market in markets:
        row(market, *(cell(market, order) for order in ORDERS))


def real_markets(files: Sequence[str]) -> Markets:
    """A real market may have momentum for a stop to find. Mirrored at random, it has none."""
    markets: Markets = {}
    for source in (DataSettings(sample="nasdaq"), *(DataSettings(files=file) for file in files)):
        for symbol, bars in load_market(source).bars.items():
            markets[symbol] = lambda _, bars=bars: bars
            markets[f"{symbol}, mirrored"] = lambda seed, bars=bars: mirrored(bars, seed=seed)
    return markets


def power(jobs: int) -> None:
    better, edge = zip(*for_seeds(finds_planted_signal, PLANTED_SEEDS, jobs), strict=True)
    both = [all(pair) for pair in zip(better, edge, strict=True)]
    header("Case", "`arima` is `better`", "It has an `edge`", "Both")
    row("AR(1) returns at 0.2", share(better), share(edge), share(both))


def volatility(walks: int, jobs: int) -> None:
    header("Constant volatility", "Studies with any `better`")
    for name, case in RISKS.items():
        row(name, share(for_seeds(case.has_better, walks, jobs)))
    header("GARCH series, horizon 5", "`garch` is `better`")
    for bars in (1000, 4000):
        found = for_seeds(Risk(bars=bars).finds_clusters, PLANTED_SEEDS, jobs)
        row(f"{bars:,} test bars", share(found))


def coverage(files: Sequence[str]) -> None:
    """Of 90% intervals, on the default walk-forward."""
    columns = [(model, step) for model in ("naive", "arima") for step in COVERED_STEPS]
    header("Symbol", *(f"`{model}`, step {step}" for model, step in columns))
    for data in [{"files": file} for file in files] or [{"sample": "nasdaq"}]:
        forecasters = {"arima": {"model": "arima"}}
        table = scores_of(data=data, horizon=max(COVERED_STEPS), forecasters=forecasters).forecasts
        for symbol, rows in table.groupby("symbol", sort=False):
            covered = rows.set_index(["forecaster", "step"])["coverage"]
            row(symbol, *(f"{covered[column]:.1%}" for column in columns))


def for_seeds(check: Callable[[int], Any], count: int, jobs: int) -> list[Any]:
    return Parallel(n_jobs=jobs)(delayed(check)(seed) for seed in range(count))


def share(found: Sequence[bool]) -> str:
    return f"{sum(found)} of {len(found)} ({sum(found) / len(found):.1%})"


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--walks", type=int, help=f"studies a case; default {WALKS}, or {TOSSES} of coin tosses"
    )
    parser.add_argument("--jobs", type=int, default=-1, help="processes; -1 is one a core")
    parts = parser.add_subparsers(dest="part")
    parts.add_parser("noise").add_argument("cases", nargs="+", choices=CASES)
    parts.add_parser("coverage").add_argument("files", nargs="*", help="default: NASDAQ")
    parts.add_parser("volatility")
    tosses = parts.add_parser("tosses")
    tosses.add_argument("files", nargs="*", help="beside the martingales and NASDAQ")
    tosses.add_argument("--free", action="store_true", help="without commission or slippage")
    args = parser.parse_args()
    if args.part == "coverage":
        coverage(args.files)
    elif args.part == "volatility":
        volatility(args.walks or WALKS, args.jobs)
    elif args.part == "noise":
        false_verdicts(args.cases, args.walks or WALKS, args.jobs)
    elif args.part == "tosses":
        markets = MARTINGALES | real_markets(args.files)
        coin_tosses(markets, args.walks or TOSSES, args.jobs, FREE if args.free else {})
    else:
        false_verdicts(["standard"], args.walks or WALKS, args.jobs)
        power(args.jobs)


if __name__ == "__main__":
    main()
