"""How often are the verdicts wrong, and do prediction intervals cover what they say?

    python benchmarks/verdicts.py                       # false verdicts, then power
    python benchmarks/verdicts.py noise horizon-5       # false verdicts in harder cases
    python benchmarks/verdicts.py coverage prices/*.csv

Every study goes through the whole pipeline: fits, replay in backtrader, and scoring.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from known_studies import RULES, Noise, finds_planted_signal, scores_of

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
PLANTED_SEEDS = 50
COVERED_STEPS = (1, 5)


def false_verdicts(cases: Sequence[str], walks: int, jobs: int) -> None:
    header("Case", "Studies with any `edge`", "Studies with any `better`")
    for name in cases:
        checks = CASES[name].has_edge, CASES[name].has_better
        row(name, *(share(for_seeds(check, walks, jobs)) for check in checks))


def power(jobs: int) -> None:
    better, edge = zip(*for_seeds(finds_planted_signal, PLANTED_SEEDS, jobs), strict=True)
    both = [all(pair) for pair in zip(better, edge, strict=True)]
    header("Case", "`arima` is `better`", "It has an `edge`", "Both")
    row("AR(1) returns at 0.2", share(better), share(edge), share(both))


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
    parser.add_argument("--walks", type=int, default=200, help="random walks in each case")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; -1 is one a core")
    parts = parser.add_subparsers(dest="part")
    parts.add_parser("noise").add_argument("cases", nargs="+", choices=CASES)
    parts.add_parser("coverage").add_argument("files", nargs="*", help="default: NASDAQ")
    args = parser.parse_args()
    if args.part == "coverage":
        coverage(args.files)
    elif args.part == "noise":
        false_verdicts(args.cases, args.walks, args.jobs)
    else:
        false_verdicts(["standard"], args.walks, args.jobs)
        power(args.jobs)


if __name__ == "__main__":
    main()
