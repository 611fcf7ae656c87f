"""Time wide studies from start to exit, on one core, beside their peers.

python benchmarks/wide.py factors DATA     # three factors and LightGBM, beside a bare script
python benchmarks/wide.py alpha158 DATA --qlib PYTHON    # Qlib's workflow, beside Qlib
python benchmarks/wide.py values DATA --qlib PYTHON      # the 158 formulas' values, beside Qlib's
python benchmarks/wide.py scale            # 300 and 3,000 simulated symbols

DATA is a folder with the sp500.parquet of docs/ranking.md. PYTHON is an interpreter with pyqlib.
"""

import argparse
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml
from wide_sides import FIGURES, TREES

HERE = Path(__file__).resolve().parent
ALPHA158 = runpy.run_path(str(HERE.parent / "tests/support/alpha158.py"))["ALPHA158"]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
LIGHTGBM = {"model": "sklearn", "estimator": "lightgbm:LGBMRegressor", "params": TREES}
WEEKLY_DECILES = {
    "deciles": {"rule": "quantile", "share": 0.1, "short": True, "schedule": "weekly"}
}


class Cost(NamedTuple):
    seconds: float
    """Of CPU time."""
    gigabytes: float
    fits: float = 0.0
    """The seconds inside LightGBM's training."""
    rank_ic: float = np.nan

    @property
    def outside_fits(self) -> float:
        return self.seconds - self.fits

    def __str__(self) -> str:
        fits = (
            f" ({self.fits:.1f} s of fits, {self.outside_fits:.1f} s beside)" if self.fits else ""
        )
        return f"{self.seconds:.1f} s{fits}, {self.gigabytes:.2f} GB, rank IC {self.rank_ic:.4f}"


def measure(side: str, *arguments: object, python: str = sys.executable) -> Cost:
    command = [python, str(HERE / "wide_sides.py"), side, *map(str, arguments)]
    with open("output.txt", "w+", encoding="utf-8") as output:  # noqa: PTH123
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=os.environ | ONE_THREAD
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            raise SystemExit(f"{side} failed:\n{output.read()[-3000:]}")
    figures = json.loads(FIGURES.read_bytes())
    seconds, gigabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
    return Cost(seconds, gigabytes, figures["fits"], figures.get("rank_ic", np.nan))


def measure_study(config: dict) -> Cost:
    """The whole command with nothing cached: checks, verdicts, the run folder and the report."""
    shutil.rmtree("cache", ignore_errors=True)
    Path("study.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    cost = measure("foretest", "study.yaml", "--jobs=1", "--out=run", "--overwrite")
    scores = json.loads(Path("run/summary.json").read_bytes())["forecasters"]
    return cost._replace(rank_ic=next(row["rank_ic"] for row in scores if row["rank_ic"]))


def stocks(file: Path) -> dict:
    """The peers adjust for no split, so neither does foretest."""
    return {"files": str(file), "accept_jumps": True}


def factors_study(file: Path) -> dict:
    features = {
        "momentum": "rank(lag(close, 21) / lag(close, 252))",
        "reversal": "rank(-close / lag(close, 5))",
        "calm": "rank(-std(returns, 63))",
    }
    model = {**LIGHTGBM, "target": "rank", "features": list(features), "horizon": 5}
    return {
        "data": stocks(file),
        "features": features,
        "walk_forward": {"train": 504, "test": 126},
        "forecasters": {"trees": model},
        "strategies": WEEKLY_DECILES,
    }


def alpha158_study(file: Path) -> dict:
    return {
        "data": stocks(file),
        "features": ALPHA158,
        "walk_forward": {"train": 504, "test": 252},
        "forecasters": {"trees": {**LIGHTGBM, "target": "rank", "features": list(ALPHA158)}},
        "strategies": {"top": {"rule": "top_k", "k": 50}},
    }


def scale_study(file: Path) -> dict:
    from foretest.features.ready import READY

    ridge = {"model": "sklearn", "estimator": "sklearn.linear_model:Ridge", "target": "rank"}
    return {
        "data": {"files": str(file)},
        "walk_forward": {"train": 1000, "test": "yearly"},
        "forecasters": {"ridge": {**ridge, "features": list(READY)[:20], "horizon": 5}},
        "strategies": WEEKLY_DECILES,
    }


def write_random_walks(file: Path, symbols: int, bars: int = 5000) -> None:
    """A symbol at a time, as a child process is charged with its parent's memory at the start."""
    import pyarrow as pa
    from pyarrow import parquet

    rng, dates, writer = np.random.default_rng(0), pd.bdate_range("2000-01-03", periods=bars), None
    market = rng.normal(0.0001, 0.005, 2 * bars)
    for number in range(symbols):
        path = 50 * np.exp(np.cumsum(market + rng.normal(0, 0.01, 2 * bars)))
        opens, closes = path[::2], path[1::2]
        up, down = np.exp(np.abs(rng.normal(0, 0.005, (2, bars))))
        columns = {
            "symbol": [f"S{number:04}"] * bars,
            "date": dates,
            "open": opens,
            "high": np.maximum(opens, closes) * up,
            "low": np.minimum(opens, closes) / down,
            "close": closes,
            "volume": rng.lognormal(13, 0.5, bars).round(),
        }
        table = pa.table(columns)
        writer = writer or parquet.ParquetWriter(file, table.schema, use_dictionary=["symbol"])
        writer.write_table(table)
    writer.close()


def factors(file: Path, _: str | None) -> Iterator[str]:
    study = factors_study(file)
    yield f"The bare script: {(bare := measure('bare_lightgbm', file, *_folds(study)))}"
    yield f"foretest: {(own := measure_study(study))}"
    yield f"foretest takes {own.seconds / bare.seconds:.2f} times the script's time."


def alpha158(file: Path, qlib: str | None) -> Iterator[str]:
    study = alpha158_study(file)
    yield f"foretest: {(own := measure_study(study))}"
    if qlib:
        measure("write_qlib_folder", file)
        yield f"Qlib: {(peer := measure('qlib_workflow', *_folds(study), python=qlib))}"
        ratio = peer.outside_fits / own.outside_fits
        yield f"Outside the fits, foretest is {ratio:.2f} times as fast."


def values(file: Path, qlib: str | None) -> Iterator[str]:
    """Qlib computes in single precision, and gives values before a window is full."""
    from foretest.features.compute import FeatureSet
    from foretest.marketdata.load import load_market
    from foretest.marketdata.settings import DataSettings

    if not qlib:
        raise SystemExit("values needs --qlib.")
    symbols = pd.read_parquet(file, columns=["symbol"])["symbol"].unique()[::25].tolist()
    measure("write_qlib_folder", file)
    measure("qlib_values", *symbols, python=qlib)
    theirs = pd.read_parquet("qlib_values.parquet")
    panel = load_market(DataSettings(**stocks(file), symbols=symbols)).panel
    panel = FeatureSet.of(ALPHA158, HERE).added_to(panel, list(ALPHA158))
    own = panel.long_table().set_index(["time", "symbol"])[list(ALPHA158)]
    agrees = np.isclose(own, theirs.reindex(own.index)[list(ALPHA158)], rtol=1e-3, atol=1e-4)
    shares = (agrees.sum(axis=0) / own.count()).sort_values()
    yield f"On {len(symbols)} symbols, {shares.mean():.3%} of the values agree with Qlib's."
    yield f"{(shares >= 0.999).sum()} of {len(shares)} formulas agree on 99.9% or more. The rest:"
    yield shares[shares < 0.999].map("{:.2%}".format).to_string()


def scale(sizes: list[int]) -> Iterator[str]:
    seconds = []
    for symbols in sizes:
        write_random_walks(file := Path("walks.parquet"), symbols)
        yield f"{symbols:,} symbols: {(cost := measure_study(scale_study(file)))}"
        seconds.append(cost.seconds)
    yield f"The largest takes {seconds[-1] / seconds[0]:.1f} times the time of the smallest."


def _folds(study: dict) -> tuple[int, int]:
    return study["walk_forward"]["train"], study["walk_forward"]["test"]


def main() -> None:
    on_stocks = {each.__name__: each for each in (factors, alpha158, values)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("row", choices=[*on_stocks, "scale"])
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--qlib", type=lambda path: str(Path(path).absolute()))
    parser.add_argument("--symbols", type=int, nargs="+", default=[300, 3000])
    options = parser.parse_args()
    if options.row == "scale":
        lines = scale(options.symbols)
    elif options.data:
        lines = on_stocks[options.row](options.data.resolve() / "sp500.parquet", options.qlib)
    else:
        parser.error(f"{options.row} needs the folder of sp500.parquet.")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["FORETEST_CACHE_DIR"] = str(Path("cache").absolute())
        measure("compile_engine")
        for line in lines:
            print(line, flush=True)


if __name__ == "__main__":
    main()
