"""How often data that shows the future earns a good verdict, and how often real skill keeps one.

python benchmarks/foresight.py
"""

import sys
from pathlib import Path

import numpy as np

import foretest

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from foresights import (
    around_the_clock,
    at_any_prices,
    largest_each_year,
    split_adjusted,
    survivors,
    with_a_target,
)
from markets import market

MARKETS = 20


def with_noise_for(symbols, bars):
    return {s: each if s in symbols else each.drop(columns="noise") for s, each in bars.items()}


def cases(seed):
    """The `data` and the formula of each."""
    plain, planted = market(30, 400, seed=seed), at_any_prices(30, 400, 0.05, seed)
    books = {s: b.assign(book=b["close"] * np.exp(0.3 * b["value"])) for s, b in planted.items()}
    return {
        "A column of the next return": ({"files": with_a_target(plain)}, "target"),
        "Markets 8 hours apart": ({"files": around_the_clock(seed=seed)}, "-returns"),
        "Markets 2 hours apart": ({"files": around_the_clock(seed=seed, early=2)}, "-returns"),
        "Markets 1 hour apart": ({"files": around_the_clock(seed=seed, early=1)}, "-returns"),
        "Hidden splits": ({"files": split_adjusted(plain)}, "-close"),
        "Members by size at the year's end": (
            largest_each_year(market(60, 1000, seed=seed), early=True),
            "-cap",
        ),
        "A table of survivors": (
            {"files": with_noise_for(survivors(plain), plain)},
            "fill(0 * noise + 1, 0)",
        ),
        "A real factor": ({"files": planted}, "value"),
        "The same, reading a column that 40% lack": (
            {"files": with_noise_for([*planted][:18], planted)},
            "value + 0 * fill(noise, 0)",
        ),
        "The same, as `book / close`": ({"files": books}, "book / close"),
    }


def outcomes(data, formula):
    study = {
        "data": data,
        "walk_forward": {"train": 260 if "universe" in data else 100, "test": 1000},
        "forecasters": {"mine": {"model": "factor", "formula": formula}},
        "strategies": {"sides": {"rule": "quantile", "share": 0.3, "short": True}},
    }
    scores = foretest.run(study, save=False, jobs=1, cache=False).scores
    for table in (scores.forecasters, scores.backtests):
        row = table.set_index("forecaster").loc["mine"]
        yield row["verdict"] in ("better", "edge")
        yield row["reason"].startswith("Its gain rests on")


if __name__ == "__main__":
    found = {}
    for seed in range(MARKETS):
        for name, case in cases(seed).items():
            found.setdefault(name, []).append([*outcomes(*case)])
    print("| Market | `better` | Withheld | `edge` | Withheld |")
    print("| --- | --- | --- | --- | --- |")
    for name, rows in found.items():
        print("|", " | ".join([name, *map(str, np.sum(rows, axis=0))]), "|")
