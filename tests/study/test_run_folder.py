import json
import shutil
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest
from coin_tosses import ORDERS, toss_study
from small_studies import LOGGING_MODEL, study, write_study
from synthetic import martingale, random_walk

import foretest
from foretest.core.errors import InputError, RunError
from foretest.core.ledgers import LEDGER_TABLES
from foretest.study.store.publishing import rebuild_report
from foretest.study.trials.entries import COPIES

COLUMNS = {
    "forecasts": "symbol forecaster time step fold close predicted p_up lower upper actual",
    "equity": "forecaster strategy time equity exposure",
    "fills": "forecaster strategy symbol time size price fee",
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    bars = {
        "000660": random_walk(500).assign(mood=1.5),
        "NA": random_walk(480, seed=1),
        "SPY": random_walk(500, seed=2),
    }
    forecasters = {
        "knn": {"model": "knn", "seeds": [1, 2], "grid": {"window": [1, 2]}},
        "drift": {"model": "drift", "horizon": 2},
        "mix": {"model": "ensemble", "members": "knn"},
    }
    strategies = {"s": {"rule": "threshold", "grid": {"short": [True, False]}}}
    config = study(
        bars, forecasters, strategies=strategies, benchmark="SPY", walk_forward={"holdout": 0.2}
    )
    return foretest.run(config, out=tmp_path_factory.mktemp("runs") / "run", jobs=1, cache=False)


def assert_same_fields(first, second):
    for field in fields(first):
        ours, theirs = getattr(first, field.name), getattr(second, field.name)
        if isinstance(ours, pd.DataFrame):
            pd.testing.assert_frame_equal(ours, theirs, check_exact=True, obj=field.name)
        elif field.name == "ledgers":
            for name in LEDGER_TABLES:
                pd.testing.assert_frame_equal(
                    getattr(first, name), getattr(second, name), check_exact=True, obj=name
                )
        elif field.name not in ("market", "scores", "manifest", "path"):
            assert ours == theirs, field.name


def test_the_files_hold_the_documented_columns(saved):
    for name, columns in COLUMNS.items():
        assert set(columns.split()) <= set(pd.read_parquet(saved.path / f"{name}.parquet"))
    summary = json.loads((saved.path / "summary.json").read_text(), parse_constant=pytest.fail)
    assert summary["format_version"] == 2
    classifier = next(row for row in summary["forecasts"] if row["forecaster"] == "mix")
    assert classifier["rmse"] is None and 0 < classifier["hit_ratio"] < 1
    assert {row["verdict"] for row in summary["backtests"]} <= {"edge", "no_evidence", "worse"}


def test_a_saved_run_opens_whole(saved):
    opened = foretest.load_run(saved.path)
    assert_same_fields(saved, opened)
    assert_same_fields(saved.scores, opened.scores)
    assert list(opened.market.bars) == ["000660", "NA"] and list(opened.market.benchmark) == ["SPY"]
    for symbol, bars in saved.market.bars.items():
        pd.testing.assert_frame_equal(opened.market.bars[symbol], bars, check_freq=False)


def test_the_saved_config_repeats_the_run(saved):
    again = foretest.run(saved.path / "config.yaml", save=False, jobs=1, cache=False)
    assert_same_fields(saved.scores, again.scores)
    assert again.config == saved.config
    assert again.manifest["hashes"] == saved.manifest["hashes"]


def test_an_earlier_run_is_replaced_only_when_asked(tmp_path):
    config, out = write_study(tmp_path), tmp_path / "out"
    foretest.run(config, out=out)
    with pytest.raises(InputError, match="holds an earlier run"):
        foretest.run(config, out=out, overrides=["seed=5"])
    assert foretest.load_run(out).config["seed"] == 0
    foretest.run(config, out=out, overrides=["seed=5"], overwrite=True)
    assert foretest.load_run(out).config["seed"] == 5
    assert {path.name for path in tmp_path.iterdir()} == {"A.csv", "out", "study.yaml", COPIES}


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (".", "not a run folder"),
        ("A.csv", "is a file"),
        ("A.csv/run", "Cannot write .*Not a directory"),
    ],
)
def test_other_files_are_never_replaced(tmp_path, out, message):
    with pytest.raises(InputError, match=message):
        foretest.run(write_study(tmp_path), out=tmp_path / out, overwrite=True)


def test_default_folders_never_collide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = {foretest.run(write_study(tmp_path)).path for _ in range(3)}
    assert paths == set((tmp_path / "runs").glob("[!.]*")) and len(paths) == 3


def test_a_full_disk_leaves_the_earlier_run_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    config, out = write_study(tmp_path), tmp_path / "runs" / "out"
    foretest.run(config, out=out)
    monkeypatch.setattr("foretest.study.store.publishing.write_report", full_disk)
    with pytest.raises(RunError, match="No space left"):
        foretest.run(config, out=out, overrides=["seed=5"], overwrite=True)
    assert set(out.parent.iterdir()) == {out, out.with_name(COPIES)}
    assert foretest.load_run(out).config["seed"] == 0


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("summary.json", '{"format_version": 99}', "format 99.*Upgrade"),
        ("summary.json", "{", "damaged"),
        ("equity.parquet", "not parquet", "damaged"),
        ("config.yaml", "!!python/object/apply:print [1]", "damaged"),
    ],
)
def test_a_newer_or_damaged_folder_is_explained(tmp_path, file, content, message):
    folder = foretest.run(write_study(tmp_path), out=tmp_path / "out").path
    (folder / file).write_text(content)
    with pytest.raises(InputError, match=message):
        foretest.load_run(folder)


def test_the_saved_config_repeats_grids_of_nested_settings_and_of_files(tmp_path):
    forecasters = {
        "tree": {
            "model": "sklearn",
            "estimator": "sklearn.tree:DecisionTreeRegressor",
            "params": {"min_samples_leaf": 40},
            "grid": {"params.max_depth": [2, 4]},
        },
        "either": {"grid": {"model": ["drift", "mine.py:Logged"]}},
    }
    config = write_study(tmp_path, forecasters, code=LOGGING_MODEL)
    first = foretest.run(config, out=tmp_path / "first", jobs=1)
    again = foretest.run(first.path / "config.yaml", save=False, jobs=1, cache=False)
    pd.testing.assert_frame_equal(again.forecasts, first.forecasts)


@pytest.mark.parametrize("kept", sorted(Path(__file__).parent.glob("saved_runs/*")))
def test_a_folder_of_each_released_format_still_opens_and_makes_a_report(kept, tmp_path):
    opened = rebuild_report(shutil.copytree(kept, tmp_path / "run"), ["drift"], csv=None)
    last_equity = opened.equity.groupby(["forecaster", "strategy"])["equity"].last()
    returns = opened.scores.backtests.set_index(["forecaster", "strategy"])["total_return"]
    assert (last_equity / 100_000 - 1).to_dict() == pytest.approx(returns.to_dict())
    assert len(opened.forecasts) == 3 * 60 and (opened.path / "report.html").exists()


def as_format_1(folder):
    """Take from a folder what format 2 added, and give it the scores that flattered."""
    equity = pd.read_parquet(folder / "equity.parquet")
    equity.drop(columns=["cash_rate", "intrabar_gain"]).to_parquet(folder / "equity.parquet")
    summary = json.loads((folder / "summary.json").read_text())
    flattered = [row | {"sharpe": 24.0, "verdict": "edge"} for row in summary["backtests"]]
    summary |= {"format_version": 1, "backtests": flattered}
    (folder / "summary.json").write_text(json.dumps(summary))
    return folder


@pytest.mark.parametrize("order", ["stop", "limit entry"])
def test_format_1_is_scored_as_if_it_had_been_run_today(order, tmp_path):
    broker = {"cash_rate": 0.05, "stop_overshoot_bps": 0}
    config = toss_study(martingale(1000, trades=5), ORDERS[order], 0, broker)
    today = foretest.run(config, out=tmp_path / "run", jobs=1, cache=False)
    opened = foretest.load_run(as_format_1(today.path))
    pd.testing.assert_frame_equal(opened.equity, today.equity)
    pd.testing.assert_frame_equal(opened.scores.backtests, today.scores.backtests)
    assert ("flatters" in opened.notes[-1].text) == (order == "stop")


def test_format_1_keeps_the_sharpe_ratios_of_seeds_but_not_as_those_in_excess_of_cash(tmp_path):
    config = {
        "data": {"files": {"A": random_walk(200)}},
        "walk_forward": {"holdout": 50},
        "forecasters": {"mlp": {"model": "mlp", "epochs": 2, "seeds": [0, 1]}},
        "broker": {"cash_rate": 0.05},
        "tearsheets": 0,
    }
    saved = foretest.run(config, out=tmp_path / "run", jobs=1, cache=False)
    opened = foretest.load_run(as_format_1(saved.path))
    assert list(opened.seeds["mean"]) == list(saved.seeds["mean"])
    assert set(opened.seeds["metric"]) ^ set(saved.seeds["metric"]) == {
        "sharpe",
        "sharpe_with_interest",
    }


def test_the_released_format_1_keeps_its_tables_and_can_be_compared():
    kept = Path(__file__).parent / "saved_runs" / "format-1"
    old, saved = foretest.load_run(kept), json.loads((kept / "summary.json").read_text())
    for name in ("forecasts", "equity", "fills", "trades", "orders", "folds"):
        table = pd.read_parquet(kept / f"{name}.parquet")
        pd.testing.assert_frame_equal(getattr(old, name)[table.columns], table)
    sharpes = pd.DataFrame(saved["backtests"])["sharpe"]
    pd.testing.assert_series_equal(old.scores.backtests["sharpe"], sharpes)

    new = foretest.run(kept / "config.yaml", save=False, jobs=1, cache=False)
    both = foretest.compare([old, new], save=False).scores.backtests.set_index("forecaster")
    assert both.loc["format-1/knn", "sharpe"] == pytest.approx(both.loc["config/knn", "sharpe"])
