"""The files of a run folder. All are Parquet, JSON or YAML, so reading one runs no code."""

import json
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields, replace
from datetime import UTC, date, datetime
from functools import cache
from importlib.metadata import version
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from pydantic_core import to_jsonable_python

from foretest.core.arrays import Floats
from foretest.core.backtest import EquityColumns
from foretest.core.errors import InputError, Note
from foretest.core.forward import Forward
from foretest.core.labels import Pair, Variant
from foretest.core.ledgers import LEDGER_TABLES, Ledgers, ledgers_of
from foretest.core.market.panel import BAR_COLUMNS, Market, Panel
from foretest.core.run import FORECAST_COLUMNS, ImportanceColumns, Run
from foretest.core.scores import Scores, Table
from foretest.core.settings import Settings, Unquoted, infer_types
from foretest.evaluation.backtests.curves import benchmark_notes
from foretest.evaluation.publication import judge
from foretest.marketdata.extras.market import saved_extras
from foretest.reports.result import Result
from foretest.study.config.study import Resolved, Study
from foretest.study.jobs.cache import fingerprint, own_source
from foretest.study.jobs.memory import minding_memory
from foretest.study.store.parquet import read_stacked, write_stacked

FORMAT_VERSION = 2

_version = cache(version)
_TABLES = ("forecasts", "folds", "losses", "picks", "seeds")

BARS_FILE = "bars.parquet"
IMPORTANCE_FILE = "importance.parquet"
_LIBRARIES = (
    *("arch", "backtrader", "numpy", "optuna", "pandas", "prophet", "pydantic", "quantstats"),
    *("scikit-learn", "scipy", "statsmodels", "torch", "yfinance"),
)


def write_run(run: Run, folder: Path) -> None:
    run.market.panel.block.free_memory()
    for name in _TABLES:
        getattr(run, name).to_parquet(folder / f"{name}.parquet", index=False)
    run.importance.to_parquet(folder / IMPORTANCE_FILE, index=False)
    for name in LEDGER_TABLES:
        write_stacked(run.ledgers, name, folder / f"{name}.parquet")
    for name, table in run.forward.tables().items() if run.forward else ():
        table.to_parquet(folder / f"{name}.parquet", index=False)
    _long_bars(run.market).to_parquet(folder / BARS_FILE, index=False)
    run.market.panel.block.free_memory()
    _write_json(folder / "summary.json", _summary(run))
    _write_json(folder / "manifest.json", {"format_version": FORMAT_VERSION, **run.manifest})
    config = yaml.safe_dump(
        run.config, sort_keys=False, allow_unicode=True, default_flow_style=None
    )
    (folder / "config.yaml").write_text(config, encoding="utf-8")


@minding_memory()
def load_run(folder: str | PathLike[str]) -> Result:
    """Open a run folder."""
    path = Path(folder).expanduser().absolute()
    try:
        if not (path / "summary.json").is_file():
            raise InputError(f"{folder} is not a run folder: it has no summary.json.")
        return _read_run(path)
    except (OSError, ValueError, KeyError, TypeError, RecursionError, yaml.YAMLError) as error:
        raise InputError(
            f"{folder} is damaged or incomplete ({type(error).__name__}: {error}). "
            "Copy it afresh, or run the study again."
        ) from None


def _read_run(folder: Path) -> Result:
    summary = json.loads((folder / "summary.json").read_bytes())
    if (found := summary["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{folder} is in format {found}, and this foretest reads up to {FORMAT_VERSION}. "
            "Upgrade foretest."
        )
    study = summary["study"]
    run = Result(
        market=_market(pd.read_parquet(folder / BARS_FILE), study),
        forecasters=tuple(Variant(**variant) for variant in study["forecasters"]),
        strategies=tuple(Variant(**variant) for variant in study["strategies"]),
        scores=_scores(summary),
        notes=_notes(summary["notes"]),
        failures=_notes(summary["failures"]),
        config=dict(yaml.safe_load((folder / "config.yaml").read_bytes())),
        manifest=dict(json.loads((folder / "manifest.json").read_bytes())),
        path=folder,
        ledgers=_ledgers(folder),
        forward=_forward(folder, summary["forward"]) if "forward" in summary else None,
        **{name: pd.read_parquet(folder / f"{name}.parquet") for name in _TABLES},
        importance=_importance(folder / IMPORTANCE_FILE),
    )
    run = replace(run, forecasts=run.forecasts.reindex(columns=FORECAST_COLUMNS))  # kinds since
    run.config["broker"].setdefault("maintenance", 0.0)  # an older one had no margin calls
    return _from_format_1(run) if found == 1 else _with_extreme_trades(run)


def _with_extreme_trades(run: Result) -> Result:
    """A run that was saved before there were these two scores has the trades that give them."""
    scores = run.scores.backtests
    if scores["best_trade"].notna().any():
        return run
    pnl = [
        pd.Series(run.ledgers[pair]["trades"]["pnl"] if pair in run.ledgers else (), dtype=float)
        for pair in map(Pair, scores["forecaster"], scores["strategy"])
    ]
    scores = scores.assign(
        best_trade=[each.max() for each in pnl], worst_trade=[each.min() for each in pnl]
    )
    return replace(run, scores=replace(run.scores, backtests=scores))


def _ledgers(folder: Path) -> Ledgers:
    frames = {name: read_stacked(folder / f"{name}.parquet") for name in LEDGER_TABLES}
    # An older run lacks the columns that have come since.
    columns = [*Pair._fields, *EquityColumns.names()]
    frames["equity"] = frames["equity"].reindex(columns=columns, fill_value=0.0)
    if "peak_size" not in frames["trades"]:
        frames["trades"]["peak_size"] = np.nan
    if "point_value" not in frames["fills"]:
        frames["fills"]["point_value"] = 1.0
    return ledgers_of(**frames)


def _forward(folder: Path, summary: dict[str, Any]) -> Forward:
    files = Forward.table_names().items()
    tables = {field: pd.read_parquet(folder / f"{name}.parquet") for field, name in files}
    return Forward(summary["stretch"], **tables)


def _forward_summary(forward: Forward) -> dict[str, Any]:
    return {
        "stretch": forward.stretch,
        "stretches": forward.stretches.to_dict("records"),
        "results": forward.results.to_dict("records"),
        "disagreements": len(forward.disagreements),
    }


def _importance(file: Path) -> pd.DataFrame:
    """An earlier run has none."""
    return pd.read_parquet(file) if file.exists() else ImportanceColumns.of_rows([])


def _summary(run: Run) -> dict[str, Any]:
    scores = {field.name: getattr(run.scores, field.name) for field in fields(Scores)}
    tables = {name: table for name, table in scores.items() if isinstance(table, pd.DataFrame)}
    return {
        "format_version": FORMAT_VERSION,
        **{name: value for name, value in scores.items() if name not in tables},
        **{name: table.to_dict("records") for name, table in tables.items()},
        "seeds": run.seeds.to_dict("records"),
        **({"forward": _forward_summary(run.forward)} if run.forward else {}),
        "notes": list(map(asdict, run.notes)),
        "failures": list(map(asdict, run.failures)),
        "study": {
            "forecasters": list(map(asdict, run.forecasters)),
            "strategies": list(map(asdict, run.strategies)),
            "bars_per_year": run.market.bars_per_year,
            "benchmark": list(run.market.benchmark),
            "groups": run.market.groups,
            "inputs": run.market.inputs,
            "delisting_return": run.market.delisting_return,
            "is_utc": run.market.is_utc,
            "futures": sorted(run.market.futures),
            "perpetuals": sorted(run.market.perpetuals),
            "benchmark_currencies": run.market.benchmark_currencies,
            "data_notes": list(map(asdict, run.market.notes)),
        },
        # JSON cannot say what an empty or all-null column holds.
        "column_types": {
            name: table.dtypes.astype(str).to_dict() for name, table in tables.items()
        },
    }


def _scores(summary: dict[str, Any]) -> Scores:
    tables = {
        name: pd.DataFrame(summary[name], columns=list(types)).astype(types)
        for name, types in summary["column_types"].items()
    }
    for table in Table:  # a run that was saved earlier lacks the scores that have come since
        name = str(table.name).lower()
        tables[name] = tables.get(name, pd.DataFrame()).reindex(columns=table.columns)
    saved = summary | tables
    known = {field.name: saved[field.name] for field in fields(Scores) if field.name in saved}
    return Scores(**known).with_unproven()  # an older run saved its own verdicts


def _notes(rows: list[dict[str, str]]) -> tuple[Note, ...]:
    return tuple(Note(**row) for row in rows)


def _long_bars(market: Market) -> pd.DataFrame:
    compared = [bars.reset_index().assign(symbol=name) for name, bars in market.benchmark.items()]
    return pd.concat([market.panel.long_table(), *compared], ignore_index=True)


def _market(table: pd.DataFrame, study: dict[str, Any]) -> Market:
    bars = {}
    groups, inputs = (tuple(study.get(key, ())) for key in ("groups", "inputs"))
    for symbol, rows in table.set_index("time").groupby("symbol", sort=False):
        extras = rows.drop(columns=["symbol", *BAR_COLUMNS, *inputs]).dropna(axis=1, how="all")
        bars[symbol] = rows[
            [*BAR_COLUMNS, *extras, *(() if symbol in study["benchmark"] else inputs)]
        ]
    benchmark = {symbol: bars.pop(symbol) for symbol in study["benchmark"]}
    notes, year = _notes(study["data_notes"]), study["bars_per_year"]
    delisting_return = study.get("delisting_return")
    market = Market(Panel.of(bars), year, benchmark, notes, groups, inputs, delisting_return)
    return replace(
        market,
        is_utc=study.get("is_utc", False),
        futures=frozenset(study.get("futures", ())),
        perpetuals=frozenset(study.get("perpetuals", ())),
        benchmark_currencies=tuple(study.get("benchmark_currencies", ())),
    )


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(to_json(content), encoding="utf-8")


def _from_format_1(run: Result) -> Result:
    """Its scores counted interest and prices inside bars as skill, so it is scored afresh."""
    configs = [run.config, *_compared_configs(run.config)]
    cash_rate = max(config["broker"]["cash_rate"] for config in configs)
    equity = run.equity.assign(cash_rate=float(cash_rate), intrabar_gain=_intrabar_gains(run))
    ledgers = ledgers_of(equity=equity, fills=run.fills, trades=run.trades, orders=run.orders)
    run = replace(run, ledgers=ledgers)
    # The single seeds' equity was not kept, so their ratios can only be named for what they are.
    renamed = {"sharpe": "sharpe_with_interest"} if cash_rate else {}
    return replace(
        run,
        scores=judge(run, run.config.get("seed", 0)),
        seeds=run.seeds.replace({"metric": renamed}),
        notes=(*run.notes, *benchmark_notes(run), _format_1_note(run)),
        config={**run.config, "broker": {**run.config["broker"], "stop_overshoot_bps": 0.0}},
    )


def _compared_configs(config: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    for each in config.get("runs", {}).values():
        yield each
        yield from _compared_configs(each)


def _intrabar_gains(run: Run) -> Floats:
    """For each row of the equity table. A market order that a stop or a limit woke shows only by
    its price, which is not the open."""
    bars = _long_bars(run.market)[["symbol", "time", "open", "close"]]
    fills = run.fills.merge(bars, on=["symbol", "time"])
    market = fills["price"] - fills["slippage"] / fills["size"]
    at_any_price = fills["reason"].isin(["signal", "market", "ruin"])
    at_open = np.isclose(market, fills["open"], rtol=1e-12, atol=0)
    fills["gain"] = (fills["size"] * (fills["close"] - market)).mask(at_any_price & at_open, 0.0)
    keys = ["forecaster", "strategy", "time"]
    by_bar = run.equity[keys].join(fills.groupby(keys)["gain"].sum(), on=keys)
    gains: Floats = by_bar["gain"].fillna(0.0).to_numpy()
    return gains


def _format_1_note(run: Run) -> Note:
    text = "An earlier foretest saved this run, which is scored here by today's rules."
    if run.fills["reason"].str.contains("stop").any():
        text += " Its stops filled at their own prices, which flatters returns, so run it again."
    assert run.path
    return Note(run.path.name, text)


def to_json(content: Any) -> str:
    """JSON that any reader accepts: what is undefined is null, and times are ISO 8601."""
    plain = to_jsonable_python(content, inf_nan_mode="null", fallback=str)
    return json.dumps(plain, indent=1, allow_nan=False) + "\n"


def resolved_config(study: Study, market: Market) -> dict[str, Any]:
    """A config that repeats the study from the bars saved beside it."""
    config = study.config
    forecasters = [*study.forecasters, *study.ensembles] if config.forecasters else []
    zone = {"timezone": "UTC"} if market.is_utc else {}
    return _plain(config, exclude={"data", "forecasters", "strategies"}) | {
        "data": config.data.for_saved_bars(BARS_FILE) | zone | saved_extras(market),
        "forecasters": _entries(forecasters, "model"),
        "strategies": _entries(study.strategies, "rule"),
    }


def _entries(resolved: Sequence[Resolved], class_key: str) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for family, members in groupby(resolved, key=lambda each: each.variant.family):
        variants = {
            each.label: {class_key: each.plugin.name, **_plain(each.settings), **_own_keys(each)}
            for each in members
        }
        entries |= _as_one_entry(family, variants)
    return entries


def _own_keys(resolved: Resolved) -> dict[str, Any]:
    return {key: value for key, value in _plain(resolved.entry).items() if value}


def _as_one_entry(family: str, variants: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The settings that all variants share, with the grid that tells them apart."""
    shared = _shared(list(variants.values()))
    grid = shared.get("grid", {})
    # A path on a grid would be lost from the run's folder, and in full would change the labels.
    if any(_is_path(each.get(name)) for each in variants.values() for name in grid):
        return {label: each | {"grid": {}} for label, each in variants.items()}
    return {family: shared}


def _shared(values: list[dict[str, Any]]) -> dict[str, Any]:
    shared = {}
    for key, value in values[0].items():
        found = [each[key] for each in values if key in each]
        if found == [value] * len(values):
            shared[key] = value
        elif len(found) == len(values) and all(isinstance(each, dict) for each in found):
            shared[key] = _shared(found)
    return shared


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and Path(value).is_absolute()


def _plain(settings: Settings, exclude: set[str] | None = None) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude=exclude, fallback=repr, warnings=False)


def manifest(study: Study, market: Market) -> dict[str, Any]:
    resolved = (*study.forecasters, *study.strategies)
    return {
        **stamp(study.source.name),
        "given": _as_given(study.source.data),
        "data": _plain(study.config.data),
        "hashes": {
            "bars": fingerprint(market.panel.digest, market.benchmark),
            "foretest": own_source(),
            **{each.plugin.name: each.plugin.digest for each in resolved if each.plugin.digest},
        },
    }


def _as_given(value: Any) -> Any:
    """As plain data. A Python object, such as a DataFrame or a class, leaves only its name."""
    if isinstance(value, Mapping):
        return {str(key): _as_given(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_as_given, value))
    if isinstance(value, str | date | PathLike):
        return infer_types(value) if isinstance(value, Unquoted) else str(value)
    if value is None or isinstance(value, int | float | np.number | np.bool_):
        return np.array(value).item()
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def stamp(name: str) -> dict[str, Any]:
    return {
        "name": name,
        "created": datetime.now(UTC).isoformat(),
        "foretest": _version("foretest"),
        "python": platform.python_version(),
        "libraries": {library: _version(library) for library in _LIBRARIES},
    }
