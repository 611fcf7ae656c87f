"""The commands as a user meets them: arguments in; text, files and an exit status out."""

import json
import subprocess
import sys
from dataclasses import dataclass

import pytest
from small_studies import start_command, write_study
from synthetic import random_walk

import foretest
from foretest.cli.main import main
from foretest.forecasters.registry import MODELS
from foretest.strategies.registry import RULES

FAULTY = """
    import foretest

    class Broken(foretest.Forecaster):
        def predict(self, bars, origins):
            return 1 / 0

    class Peeks(foretest.Forecaster):
        def predict(self, bars, origins):
            return bars["close"].shift(-1).ffill().to_numpy()[origins]

    class Talks(foretest.Forecaster):
        def predict(self, bars, origins):
            print("chatter")
            return bars["close"].to_numpy()[origins] * 1.01
"""


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "160")

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["foretest", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        return Outcome(exit_.value.code, *capsys.readouterr())

    return call


def test_the_demo_prints_its_table_and_report_and_no_library_noise(tmp_path):
    shortened = ["--set", "data.start=2014-06-01", "--set", "tearsheets=1"]
    process = start_command("demo", *shortened, cwd=tmp_path)
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    [folder] = (tmp_path / "runs").glob("[!.]*")
    assert f"Report: {folder / 'report.html'}" in out
    assert all(label in out for label in ("cnn_lstm", "svm", "har", "buy_and_hold"))
    assert "naive" in out
    assert {line.partition(":")[0] for line in err.splitlines()} <= {
        "Fits",
        "Replays",
        "Tearsheets",
        "Stationarity",
    }
    assert "\x1b" not in out + err
    assert any((folder / "tearsheets").iterdir())


@pytest.mark.parametrize(
    ("arguments", "unloaded"),
    [(["--help"], "pandas"), (["run", "study.yaml"], "torch sklearn scipy arch backtrader")],
)
def test_help_and_config_errors_wait_for_no_heavy_library(tmp_path, arguments, unloaded):
    write_study(tmp_path, {"net": {"model": "cnn-lstm"}})
    traced = [sys.executable, "-X", "importtime", "-m", "foretest", *arguments]
    log = subprocess.run(traced, cwd=tmp_path, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported and imported.isdisjoint(unloaded.split())


def test_init_writes_a_study_that_runs_and_never_overwrites_one(cli, tmp_path):
    assert cli("init").status == 0
    shortened = ["--set", "data.start=2014-06-01", "--set", "tearsheets=0"]
    assert cli("run", "study.yaml", "--jobs", 1, *shortened).status == 0
    (tmp_path / "study.yaml").write_text("mine")
    assert cli("init").status == 2
    assert (tmp_path / "study.yaml").read_text() == "mine"


def test_check_shows_data_folds_and_stationarity_and_trains_nothing(cli, tmp_path):
    write_study(tmp_path, {"broken": "mine.py:Broken"}, code=FAULTY)
    shown = cli("check", "study.yaml")
    assert shown.status == 0
    first_forecast = str(random_walk(500).index[200].date())
    assert all(text in shown.out for text in ("500", first_forecast, "Dickey-Fuller", "3 fits"))
    assert not (tmp_path / "runs").exists()


def test_a_failing_forecaster_exits_1_with_its_own_traceback_and_keeps_the_rest(cli, tmp_path):
    write_study(tmp_path, {"broken": "mine.py:Broken", "drift": "drift"}, code=FAULTY)
    failed = cli("run", "study.yaml", "--out", "out", "--jobs", 1)
    assert failed.status == 1 and "Failed: broken" in failed.err
    assert "mine.py" in failed.out and "ZeroDivisionError" in failed.out
    assert set(foretest.load_run("out").forecasts["forecaster"]) == {"naive", "drift"}


def test_audit_exits_1_on_a_leak_and_0_without(cli, tmp_path):
    write_study(tmp_path, {"peeks": "mine.py:Peeks"}, code=FAULTY)
    leaky = cli("audit", "study.yaml", "--cuts", 1, "--jobs", 1)
    assert leaky.status == 1 and "Failed: peeks" in leaky.out
    assert cli("audit", "study.yaml", "--cuts", 1, "--set", "forecasters.peeks=drift").status == 0


def test_signal_prints_only_json_and_exits_1_when_stale(cli, tmp_path):
    write_study(tmp_path, {"talks": "mine.py:Talks"}, code=FAULTY)
    stale = cli("signal", "study.yaml", "--json", "--jobs", 1)
    assert stale.status == 1 and "--max-age" in stale.err and "chatter" in stale.err
    assert json.loads(stale.out)["stale"] is True
    allowed = cli("signal", "study.yaml", "--json", "--max-age", "99999d", "--jobs", 1)
    assert allowed.status == 0
    targets = {row["forecaster"]: row["target"] for row in json.loads(allowed.out)["positions"]}
    assert (targets["talks"], targets["naive"]) == (1, 0)
    assert "talks" in cli("signal", "study.yaml", "--max-age", "99999d", "--jobs", 1).out


def test_report_and_compare_need_only_run_folders(cli, tmp_path):
    write_study(tmp_path)
    cli("run", "study.yaml", "--out", "cheap")
    cli("run", "study.yaml", "--out", "dear", "--set", "broker.commission_bps=50")
    for name in ("A.csv", "study.yaml", "cheap/report.html"):
        (tmp_path / name).unlink()
    assert cli("report", "cheap", "--csv", "tables").status == 0
    assert (tmp_path / "cheap/report.html").exists() and any((tmp_path / "tables").iterdir())
    both = cli("compare", "cheap", "dear")
    assert both.status == 0 and "cheap/drift" in both.out and "dear/drift" in both.out


def test_list_names_every_model_and_rule_with_its_defaults(cli):
    listed = cli("list").out
    assert {*MODELS, *RULES} <= set(listed.split()) and "threshold_bps=0" in listed
    assert "threshold_bps" in cli("list", "threshold").out


def test_cache_shows_and_clears_the_jobs(cli, tmp_path, private_cache):
    write_study(tmp_path)
    cli("run", "study.yaml")
    shown = cli("cache").out
    assert str(private_cache) in shown and "jobs: 0 files" not in shown
    assert "jobs: 0 files" in cli("cache", "--clear").out


MISTAKES = {
    "a missing config": (["run", "nope.yaml"], "nope.yaml"),
    "a folder for a config": (["run", "folder"], "folder"),
    "an empty config": (["run", "empty"], "is empty"),
    "prices for a config": (["run", "A.csv"], "A.csv"),
    "an empty price file": (["run", "study.yaml", "--set", "data.files=empty"], "empty"),
    "a missing price file": (["run", "study.yaml", "--set", "data.files=B.csv"], "B.csv"),
    "thirty bars": (["run", "study.yaml", "--set", "data.end=2000-02-11"], "30 bars"),
    "a misspelt key": (["run", "study.yaml", "--set", "broker.csh=1"], 'Did you mean "cash"'),
    "a file for the output": (["run", "study.yaml", "--out", "empty"], "is a file"),
    "output inside a file": (["run", "study.yaml", "--out", "empty/run"], "Cannot write"),
    "too long an output": (["run", "study.yaml", "--out", "x" * 300], "Cannot write"),
    "a percentage": (
        ["check", "study.yaml", "--set", "strategies.s={rule: threshold, stop_loss: 5}"],
        "0.05 is 5%",
    ),
    "a bare cost": (["check", "study.yaml", "--set", "broker.commission=1"], '"commission_bps"?'),
    "a time on daily bars": (
        ["check", "study.yaml", "--set", "strategies.s={rule: threshold, schedule: '15:30'}"],
        "strategies.s: schedule is 15:30",
    ),
    "no run in a folder": (["report", "folder"], "not a run folder"),
    "a newer format": (["report", "newer"], "Upgrade foretest"),
    "one run to compare": (["compare", "folder"], "folder"),
    "an unknown model": (["list", "lsmt"], 'Did you mean "lstm"'),
    "a bad age": (["signal", "study.yaml", "--max-age", "soon"], "not a duration"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_gets_one_message_and_exit_2(cli, tmp_path, mistake):
    write_study(tmp_path)
    (tmp_path / "empty").touch()
    for folder in ("folder", "newer"):
        (tmp_path / folder).mkdir()
    (tmp_path / "newer/summary.json").write_text('{"format_version": 99}')
    arguments, message = MISTAKES[mistake]
    refused = cli(*arguments)
    assert (refused.status, refused.out, len(refused.err.splitlines())) == (2, "", 1)
    assert message in refused.err
    assert not (tmp_path / "runs").exists()
