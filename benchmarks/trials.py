"""How often a finding survives thirty runs of one trial each: `python benchmarks/trials.py`."""

import sys
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

from lucky_runs import series_of_runs

SERIES = {None: 1000, 0.55: 100, 0.58: 100, 0.6: 100}
"""By the last run's hit ratio. None is a coin toss like the others."""

if __name__ == "__main__":
    for hit_ratio, count in SERIES.items():
        series = pd.DataFrame(series_of_runs(seed, 30, hit_ratio) for seed in range(count))
        print(f"Hit ratio {hit_ratio or 0.5}, {count} series:", series.mean().to_dict(), flush=True)
