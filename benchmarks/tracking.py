"""Does a forward test keep its 5% when it is looked at after every bar, and how soon does it tell?

python benchmarks/tracking.py         # the test alone: false verdicts, then power
python benchmarks/tracking.py tosses  # coin tosses, through forecasts and trading
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from verdicts import for_seeds, header, row, share

from foretest.evaluation.forward.sequence import Gains
from foretest.evaluation.forward.verdicts import allowance

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from daily_looks import (
    NO_GAIN,
    YEAR,
    clustered,
    ever_passes,
    first_verdict,
    fools_a_t_test,
    toss_study,
)

YEARS = 5
STRETCHES, TRIALS = 5, 4
SWING = {"rule": "threshold", "short": True}
TOSSES = {
    "Returns, long or short": {"rule": SWING},
    "Returns, 30% drift, long or flat": {"drift": 0.3},
    "The same, a toss a quarter": {"drift": 0.3, "hold": 63},
    "Returns at horizon 5, with a take-profit": {
        "horizon": 5,
        "hold": 5,
        "rule": SWING | {"take_profit": 0.005, "reenter_after": 0},
    },
    "Direction at horizon 5, 30% drift": {"says": "p_up", "horizon": 5, "hold": 21, "drift": 0.3},
    "Scores of 6 symbols at horizon 21": {"says": "score", "horizon": 21, "hold": 21, "symbols": 6},
    "Volatility at horizon 5": {
        "says": "volatility",
        "horizon": 5,
        "rule": {"rule": "buy_and_hold"},
    },
}


def false_verdicts(paths: int) -> None:
    header("Gains with a mean of zero", "A t test", "One trial at 5%", "A journal of 20 trials")
    for name, draw in NO_GAIN.items():
        rng = np.random.default_rng(0)
        alone = [draw(rng, YEARS * YEAR) for _ in range(paths)]
        journals = [
            any(
                first_verdict(draw(rng, YEAR), allowance(stretch, TRIALS)) < np.inf
                for stretch in range(1, STRETCHES + 1)
                for _ in range(TRIALS)
            )
            for _ in range(paths)
        ]
        passed = [first_verdict(each) < np.inf for each in alone]
        row(name, *(f"{np.mean(x):.1%}" for x in ([*map(fools_a_t_test, alone)], passed, journals)))


def power(paths: int) -> None:
    """In the first stretch, with one forecaster and one backtest."""
    spans = (1, 2, 5, 10)
    header("True Sharpe ratio of the gain", *(f"Found within {years} y" for years in spans))
    for sharpe in (1, 2, 3, 5):
        rng, found = np.random.default_rng(0), []
        for _ in range(paths):
            noise = clustered(rng, max(spans) * YEAR)
            gains = Gains(noise / noise.std() + sharpe / np.sqrt(YEAR))
            found.append(first_verdict(gains, allowance(1, 2)))
        row(str(sharpe), *(f"{np.mean(np.array(found) <= years * YEAR):.0%}" for years in spans))


def tosses(studies: int, jobs: int) -> None:
    header("Coin tosses over three years", "Ever `better` or `edge`")
    for name, case in TOSSES.items():

        def passes(seed: int, case: dict[str, object] = case) -> bool:
            return ever_passes(toss_study(seed, 3 * YEAR, **case))

        row(name, share(for_seeds(passes, studies, jobs)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=["tosses"])
    parser.add_argument("--count", type=int, help="a case; default 1000 paths, or 100 studies")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; -1 is one a core")
    args = parser.parse_args()
    if args.part:
        tosses(args.count or 100, args.jobs)
    else:
        false_verdicts(args.count or 1000)
        power(args.count or 1000)


if __name__ == "__main__":
    main()
