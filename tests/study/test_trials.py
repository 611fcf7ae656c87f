"""Trials across runs: which runs share bars, which trials are distinct, and what survives."""

import html
import io
import json
import re
import shutil
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from lucky_runs import series_of_runs
from rich.console import Console
from small_studies import command
from synthetic import ar1_returns, bars_from_returns, random_walk

import foretest
from foretest.core.market.panel import Panel
from foretest.evaluation.significance import SIZE, after_trials
from foretest.reports.page.report import write_report
from foretest.reports.terminal import print_run
from foretest.study.run import IncompleteRunError
from foretest.study.store import publishing
from foretest.study.trials.bars import BarsSketch
from foretest.study.trials.count import list_runs

PRICES = ["open", "high", "low", "close"]
LONG = bars_from_returns(ar1_returns(800, 0.4))
BARS = LONG[:700]
SAVED_RUNS = Path(__file__).parent / "saved_runs"


class Echo(foretest.Forecaster):
    """Expects a share of the last move, blurred by noise."""

    trusted: ClassVar[bool] = True
    share: float = 0.4
    noise: float = 0.0
    draw: int = 0

    def predict(self, bars, origins):
        close = bars["close"].to_numpy()
        blur = np.random.default_rng(self.draw).normal(0, 0.01, len(bars))[origins]
        move = np.log(close[origins] / close[origins - 1])
        return close[origins] * np.exp(self.share * move + self.noise * blur)


def config(bars=BARS, label="echo", **settings):
    return {
        "data": {"files": bars if isinstance(bars, dict) else {"A": bars}},
        "walk_forward": {"train": 100, "test": 1000},
        "forecasters": {label: {"model": Echo, **settings}},
        "strategies": {"swing": {"rule": "threshold", "short": True}},
        "tearsheets": 0,
    }


def run(out, *arguments, overwrite=False, **settings):
    return foretest.run(config(*arguments, **settings), out=out, overwrite=overwrite, jobs=1)


def toss(out, bars=BARS, draw=1, **options):
    return run(out, bars, share=0.0, noise=0.1, draw=draw, **options)


def counts(result):
    """Of earlier runs and of distinct backtests, if the headline gives them."""
    pattern = r"With (\d+) earlier runs? on these bars, that makes (\d+) distinct trials,"
    found = re.search(pattern, result.scores.headline)
    return found and tuple(map(int, found.groups()))


@pytest.fixture(scope="module", autouse=True)
def without_reports():
    """They would take most of each run's time. One test draws its own."""
    with pytest.MonkeyPatch.context() as patch:
        for step in ("_write_pages", "_unit_roots"):
            patch.setattr(publishing, step, lambda *_: None)
        yield


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """A folder with two coin tosses, and the first of them again under another label."""
    folder = tmp_path_factory.mktemp("runs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FORETEST_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        toss(folder / "one")
        toss(folder / "two", draw=2)
        toss(folder / "again", label="renamed")
    return folder


@pytest.fixture
def runs(earlier, tmp_path):
    return shutil.copytree(earlier, tmp_path / "runs")


def test_a_real_edge_survives_and_every_headline_says_so(runs):
    result = run(runs / "real")
    sentence = (
        "With 3 earlier runs on these bars, that makes 3 distinct trials, and the edge of echo "
        "under swing survives them (p < 0.001)."
    )
    assert sentence in result.scores.headline
    assert "It also makes 3 distinct trials of forecasters, and the skill of echo" in str(result)
    assert sentence in json.loads((result.path / "summary.json").read_text())["headline"]
    write_report(foretest.load_run(result.path), result.path, None)
    assert html.escape(sentence) in (result.path / "report.html").read_text()
    assert 'class="verdict edge"' in (result.path / "report.html").read_text()
    listed = command("runs", cwd=runs.parent).stdout.splitlines()
    assert re.search("^real .* A +2000-05-22 +2002-09-06 .*edge survives 3 trials", listed[-1])


def test_an_edge_that_is_only_just_one_does_not_survive(runs):
    result = run(runs / "lucky", noise=0.65, draw=5)
    p_value = result.scores.backtests.set_index("forecaster").loc["echo", "p_value"]
    assert SIZE / 10 < p_value < SIZE
    first_sentence, rest = result.scores.headline.split("). ", 1)
    assert "edge of echo under swing does not survive them" in first_sentence
    assert "Counting this run alone" in rest
    saved = foretest.load_run(result.path).scores
    assert saved.survives_other_runs is False
    assert "does not survive 3 trials" in saved.backtests.set_index("forecaster")["reason"]["echo"]
    assert list_runs(runs).set_index("run").loc["lucky", "verdict"] == "unproven"

    reopened, console = foretest.load_run(result.path), Console(file=io.StringIO(), width=200)
    assert reopened.leaderboard.set_index("forecaster").at["echo", "verdict"] == "unproven"
    assert saved.surviving_p["edge"] == pytest.approx(SIZE * (1 / 3**0.5 - 1 / 4**0.5))
    write_report(reopened, result.path)
    for page in ((result.path / "report.html").read_text(), reopened._repr_html_()):
        assert set(re.findall(r'"verdict (edge|unproven)', page)) == {"unproven"}
    print_run(reopened, console)
    assert re.search("^echo .* unproven$", console.file.getvalue(), re.MULTILINE)

    # Nor does a comparison with a few of the runs make the others go away.
    toss(runs / "three", draw=3)
    real = run(runs / "real")
    assert counts(foretest.compare([real, runs / "one"], out=runs / "compared")) == (6, 5)


def test_an_edited_input_is_another_trial_however_alike_the_results(tmp_path):
    class Nudged(Echo):
        def predict(self, bars, origins):
            return super().predict(bars, origins) * np.exp(bars["mood"].to_numpy()[origins])

    for draw in (1, 2):
        mood = np.random.default_rng(draw).normal(0, 1e-4, len(BARS))
        result = run(tmp_path / str(draw), BARS.assign(mood=mood), model=Nudged)
    assert counts(result) == (1, 2)


def test_a_repeat_is_no_new_trial_on_longer_renamed_or_readjusted_data(tmp_path):
    readjusted = BARS.assign(**(0.987 * BARS[PRICES]).round(2))
    first = run(tmp_path / "first")
    assert run(tmp_path / "same").scores.headline == first.scores.headline
    assert not counts(run(tmp_path / "longer", {"B": LONG[:701]}, "renamed"))
    assert not counts(run(tmp_path / "readjusted", readjusted))
    assert counts(run(tmp_path / "another", readjusted, noise=0.1)) == (4, 2)


def test_other_prices_under_the_same_name_are_not_counted_but_a_part_of_them_is(runs):
    other = bars_from_returns(ar1_returns(len(LONG), 0.4, seed=1))
    assert not counts(run(runs / "other", other))
    assert counts(run(runs / "both", {"X": other, "Y": LONG[200:]}, noise=0.1)) == (4, 4)


def test_overwritten_runs_are_remembered_and_so_is_a_folder_cut_down_to_its_trials(tmp_path):
    for draw in (1, 2, 2):
        toss(tmp_path / "out", draw=draw, overwrite=True)
    assert counts(run(tmp_path / "out", overwrite=True)) == (2, 3)
    assert list_runs(tmp_path)["remark"].tolist()[:2] == ["replaced", "replaced"]
    for file in (tmp_path / "out").glob("*.*"):
        if file.name != "trials.json":
            file.unlink()
    assert counts(run(tmp_path / "next", noise=0.1)) == (3, 4)


class Broken(Echo):
    def predict(self, bars, origins):
        raise RuntimeError("no forecast")


def test_what_failed_is_no_trial_and_nor_is_a_comparison(runs):
    study = config()
    study["forecasters"]["broken"] = Broken
    foretest.compare([runs / "one", runs / "two"], out=runs / "compared")
    with pytest.raises(IncompleteRunError) as error:
        foretest.run(study, out=runs / "partly", jobs=1)
    assert counts(error.value.result) == (3, 3)
    assert list_runs(runs).set_index("run").loc["compared", "remark"] == "comparison"


def test_released_half_written_and_foreign_folders_do_not_trip_it(runs):
    shutil.copytree(SAVED_RUNS, runs, dirs_exist_ok=True)
    (runs / "one" / "trials.json").unlink()  # as an earlier release wrote it
    (runs / "two" / "summary.json").unlink()
    (runs / "again" / "trials.json").write_text("{")
    (runs / "again" / "equity.parquet").write_text("cut")
    (runs / "photos").mkdir()
    (runs / "photos" / "manifest.json").write_text("[1, 2]")
    (runs / "notes.txt").touch()
    (runs / "latest").symlink_to("one")
    assert counts(run(runs / "real")) == (2, 3)
    listed = list_runs(runs).set_index("run")
    assert set(listed.index) == {"one", "two", "again", "real", "format-1", "format-2"}
    assert listed.loc[["two", "again"], "remark"].tolist() == ["incomplete", "unreadable"]
    rescored = foretest.load_run(runs / "format-1").scores.backtests["sharpe"]
    assert listed.loc["format-1", "sharpe"] in set(rescored)


def sketch(**bars):
    panel = Panel.of(bars)
    return BarsSketch.of(panel, panel.calendar)


WALK = random_walk(5000)
PAYING = WALK.mul(0.995 ** (np.arange(5000) // 63), axis=0)
MANY = {f"S{seed}": random_walk(5000, seed=seed) for seed in range(1, 100)}


@pytest.mark.parametrize(
    ("bars", "is_shared"),
    [
        ({"B": WALK[:-1]}, True),
        ({"B": WALK[4000:4300]}, True),
        ({"A": WALK[4000:4030]}, True),
        ({"B": PAYING}, True),
        ({"B": WALK.resample("W-MON", label="left", closed="left").last()}, True),
        (MANY | {"Z": WALK[2500:]}, True),
        (MANY, False),
        ({"A": MANY["S1"]}, False),
        ({"A": random_walk(9000)[4990:]}, False),
    ],
    ids=[
        *("a day less", "a year of it", "a month of it", "with dividends", "in weeks"),
        *("among many", "many others", "another under its name", "its holdout"),
    ],
)
def test_prices_tell_whether_bars_are_the_same(bars, is_shared):
    ours, theirs = sketch(A=WALK), sketch(**bars)
    assert ours.shares_bars_with(theirs) == theirs.shares_bars_with(ours) == is_shared


def test_hours_and_their_days_are_the_same_bars():
    hours = random_walk(6000, freq="h")
    assert sketch(A=hours).shares_bars_with(sketch(B=hours.resample(pd.Timedelta(days=1)).last()))


@pytest.mark.parametrize("own", [1, 20])
def test_luck_survives_in_at_most_one_series_of_runs_in_twenty_however_long(own):
    """Each run's own p-value is uniform. Holm's correction for the count so far would not do."""
    p_values = np.random.default_rng(0).random((4000, 100))
    needed = np.array([SIZE / after_trials(1e-9, own, own * run) * 1e-9 for run in range(100)])
    assert 0.03 < (p_values <= needed).any(axis=1).mean() <= SIZE + 0.005
    assert (p_values * np.arange(1, 101) <= SIZE).any(axis=1).mean() > 0.2


def test_thirty_coin_tosses_seldom_survive_and_a_real_edge_after_them_does():
    noise = [series_of_runs(seed) for seed in range(40)]
    assert np.mean([each.has_edge for each in noise]) > 0.4
    assert np.mean([each.survives for each in noise]) <= SIZE
    assert all(series_of_runs(seed, last_hit_ratio=0.62).survives for seed in range(3))


def test_a_journals_stretches_count_once_however_often_it_is_tracked(tmp_path):
    study = config() | {"data": {"files": str(tmp_path / "A.csv")}}
    for day, model in enumerate(["drift", "drift", Echo, Echo, Echo], 660):
        BARS[:day].to_csv(tmp_path / "A.csv")
        foretest.signal(study | {"forecasters": {"f": model}}, journal=tmp_path / "log", jobs=1)
        if day > 662:
            foretest.track(tmp_path / "log", out=tmp_path / f"day{day}", jobs=1)
    assert counts(run(tmp_path / "real")) == (2, 3)
    assert list_runs(tmp_path)["remark"].tolist()[:2] == ["forward test"] * 2
