"""The journal only ever grows, whatever happens to its writers, and notices when it has not."""

import gzip
import hashlib
import json
import multiprocessing
import os
import shutil
import signal
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from journals import EVENING, in_files, keep, signal_at, track
from sklearn.linear_model import Ridge
from small_studies import LOGGING_MODEL, command, rows_of, study, write_study
from synthetic import random_walk

import foretest
from foretest.core.errors import InputError
from foretest.evaluation.forward.verdicts import allowance
from foretest.study.config.resolve import resolve_study
from foretest.study.forward.hashes import code_hashes, config_hashes
from foretest.study.forward.journal import Journal

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

SAVED = Path(__file__).with_name("saved_journals")
BARS = random_walk(30)
DAYS = BARS.index[20:]
CONFIG = study(BARS, walk_forward={"train": 15, "test": 10})
FORK = multiprocessing.get_context("fork")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def entries(folder):
    return [each.entry for each in Journal.open(folder).read()]


@pytest.fixture
def saved(tmp_path):
    return Path(shutil.copytree(SAVED / "format-1", tmp_path / "journal"))


def test_only_a_new_bar_adds_an_entry_and_nothing_is_rewritten(tmp_path):
    [first] = keep(tmp_path, CONFIG, DAYS[:1])
    before = contents(tmp_path)
    keep(tmp_path, CONFIG, DAYS[[2]])
    after = contents(tmp_path)
    again, missed = keep(tmp_path, CONFIG, DAYS[[2, 1]])
    assert contents(tmp_path) == after
    assert all(after[path].startswith(content) for path, content in before.items())
    assert [entry.time for entry in entries(tmp_path)] == list(DAYS[[0, 2]])
    assert all("Nothing was added" in each.notes[-1].text for each in (again, missed))

    content = before[tmp_path / "entries/000001.json.gz"]
    assert hashlib.sha256(content).hexdigest()[:16] in first.notes[-1].text
    written = json.loads(gzip.decompress(content), parse_constant=pytest.fail)
    assert written["forecasts"]["predicted"] == list(first.forecasts["predicted"])
    assert written["forecasts"]["quoted_close"] == [BARS["close"][DAYS[0]]] * 2
    assert written["written"] == (DAYS[0] + EVENING).isoformat()


def test_a_changed_config_or_model_begins_a_stretch_and_upkeep_does_not(tmp_path):
    path = write_study(tmp_path, {"mine": "mine.py:Logged"}, random_walk(205), LOGGING_MODEL)

    def stretch_after(day, *overrides):
        time = random_walk(205).index[day]
        overrides = [f"data.end={time.date()}", *overrides]
        signal_at(time + EVENING, path, tmp_path / "journal", overrides=overrides)
        return entries(tmp_path / "journal")[-1].stretch

    assert stretch_after(200) == 1
    assert stretch_after(201, "broker.cash=100000", "data.splits={A: {2000-02-01: 1}}") == 1
    assert stretch_after(201, "broker.commission_bps=3") == 2
    (tmp_path / "mine.py").write_text((tmp_path / "mine.py").read_text().replace("1e-4", "2e-4"))
    assert stretch_after(202, "broker.commission_bps=3") == 3
    result = track(tmp_path / "journal", stretch=1)
    assert list(result.forward.stretches["changed"]) == ["", "broker", "the code of mine"]
    assert result.scores.trials == 6
    assert set(result.forward.forecasts["stretch"]) == {1, 2, 3}
    assert any("code that has changed" in note.text for note in result.notes)


def in_processes(*works):
    processes = [FORK.Process(target=work) for work in works]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


@pytest.mark.parametrize(("seed", "stretches"), [(0, [1]), (1, [1, 2])])
def test_two_writers_that_meet_lose_nothing_and_double_nothing(tmp_path, seed, stretches):
    meeting, append = FORK.Barrier(2), Journal.append

    def append_together(journal, entry):
        if entry.number == 1:
            meeting.wait(120)
        return append(journal, entry)

    with patch.object(Journal, "append", append_together):
        codes = in_processes(
            lambda: keep(tmp_path, CONFIG, DAYS[:1]),
            lambda: keep(tmp_path, CONFIG | {"seed": seed}, DAYS[:1]),
        )
    assert codes == [0, 0]
    assert [entry.stretch for entry in entries(tmp_path)] == stretches


@pytest.mark.parametrize(
    ("step", "kept"), [("os.fsync", 0), ("os.link", 0), ("pathlib.Path.unlink", 1)]
)
def test_a_kill_leaves_a_whole_entry_or_none(saved, step, kept):
    journal = Journal.open(saved)

    def append():
        last = journal.last()
        links = {"number": last.entry.number + 1, "previous": last.seal}
        journal.append(last.entry.model_copy(update=links))

    def killed():
        with patch(step, lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)):
            append()

    count = len(journal.read())
    assert in_processes(killed) == [-signal.SIGKILL]
    assert len(journal.read()) == count + kept
    append()
    assert len(journal.read()) == count + kept + 1


def edit(path):
    entry = json.loads(gzip.decompress(path.read_bytes()))
    path.write_bytes(gzip.compress(json.dumps(entry | {"written": "2000-01-01T00:00"}).encode()))


@pytest.mark.parametrize("place", [0, 1, -1])
@pytest.mark.parametrize("harm", [edit, Path.unlink])
def test_an_edited_or_removed_entry_is_noticed(saved, harm, place):
    harm(path := sorted(saved.glob("entries/*"))[place])
    with pytest.raises(InputError, match=f"{path.name}.*cannot be trusted"):
        track(saved)


def test_the_entries_vouch_for_each_other_without_the_list_of_seals(saved):
    (saved / "SHA256SUMS").unlink()
    edit(saved / "entries/000002.json.gz")
    with pytest.raises(InputError, match=r"000002\.json\.gz has changed"):
        track(saved)


def test_what_is_no_journal_is_refused_before_any_work(saved, tmp_path):
    with pytest.raises(InputError, match="Give --journal a new folder"):
        foretest.signal(CONFIG, journal=tmp_path)
    with pytest.raises(InputError, match="not a journal"):
        track(tmp_path / "nowhere")
    with pytest.raises(InputError, match="no stretch 3"):
        track(saved, stretch=3)
    (saved / "journal.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="Upgrade foretest"):
        track(saved)


def test_a_journal_of_the_first_format_opens_without_its_data(saved):
    result = track(saved, stretch=1)
    stretches = result.forward.stretches
    assert stretches[["entries", "late", "missed"]].to_numpy().tolist() == [[7, 1, 1], [2, 0, 0]]
    live = result.forward.results["live"]
    np.testing.assert_allclose(live, json.loads((SAVED / "format-1.json").read_text()), rtol=1e-9)
    assert len(rows_of(result.fills, strategy="stopped"))


def test_the_commands_need_only_the_folder_and_old_bars_earn_no_verdict(tmp_path):
    config = CONFIG | {"data": in_files(tmp_path, {"A": BARS})}
    keep(tmp_path / "journal", config, DAYS[:2], after=lambda time: time.now() - time)
    (elsewhere := tmp_path / "b").mkdir()
    tracked = command("track", "../journal", "--out", "run", "--jobs", 1, cwd=elsewhere)
    assert tracked.returncode == 0, tracked.stderr
    assert "All are late, so there is no verdict." in tracked.stdout
    assert "Live, beside the backtest" in tracked.stdout
    assert (tmp_path / "b/run/report.html").is_file()


@pytest.mark.parametrize("then_a_default", [{}, {"delisting_return": 0}])
def test_a_journal_of_the_first_format_goes_on_in_its_stretch(saved, then_a_default):
    """A later foretest must hash the same config as the first did."""
    bars = {symbol: random_walk(73, seed=seed) for seed, symbol in enumerate("AB")}
    stopped = {"rule": "threshold", "short": True, "trailing_stop": 0.02, "reenter_after": 0}
    config = {
        "data": {"files": bars, **then_a_default},
        "instruments": {"*": {"session": "09:30-16:00 America/New_York"}},
        "walk_forward": {"train": 20, "test": 5, "window": "rolling"},
        "forecasters": {"drift": {"model": "drift", "horizon": 2}},
        "strategies": {"stopped": stopped},
        "broker": {"commission_bps": 2},
    }
    keep(saved, config, bars["A"].index[-1:])
    assert list(track(saved).forward.stretches["entries"]) == [7, 3]


def test_a_payout_that_is_stated_midway_leaves_delistings_in_doubt(tmp_path):
    bars = random_walk(103)
    for day, stated in [(100, {}), (101, {"delisting_return": 0})]:
        config = {
            "data": {"files": {"A": bars}, **stated},
            "walk_forward": {"train": 100},
            "forecasters": {"drift": "drift"},
        }
        keep(tmp_path, config, bars.index[day : day + 1])
    result = track(tmp_path)
    assert list(result.forward.stretches["entries"]) == [2]
    assert result.market.delisting_return is None


def test_an_estimator_from_python_is_known_by_its_settings(tmp_path):
    bars = random_walk(103)
    groups = {"files": pd.DataFrame({"symbol": ["A"], "group": ["all"]})}
    for day, alpha in [(100, 1), (101, 1), (102, 2)]:
        config = {
            "data": {"files": {"A": bars}, "groups": groups},
            "walk_forward": {"train": 100},
            "forecasters": {"ridge": {"model": "sklearn", "estimator": Ridge(alpha)}},
        }
        keep(tmp_path, config, bars.index[[day]])
    assert [entry.stretch for entry in entries(tmp_path)] == [1, 1, 2]


def test_a_moved_folder_and_an_upgraded_library_begin_no_stretch(tmp_path):
    (first := tmp_path / "first").mkdir()
    ridge = {"model": "sklearn", "estimator": "sklearn.linear_model:Ridge"}
    write_study(first, {"mine": "mine.py:Logged", "ridge": ridge}, random_walk(205), LOGGING_MODEL)

    def hashes(folder):
        resolved = resolve_study(folder / "study.yaml")
        return config_hashes(resolved), code_hashes(resolved)

    before = hashes(first)
    with patch("foretest.plugins.catalog.source_digest", lambda package: "upgraded"):
        assert hashes(first.rename(tmp_path / "second")) == before
    # Journals hold this, so it may never be made in another way.
    own = hashlib.sha256((tmp_path / "second/mine.py").read_bytes()).hexdigest()
    assert before[1] == {"the code of mine": hashlib.sha256(f'["{own}"]'.encode()).hexdigest()}


def test_a_stretch_that_was_all_late_takes_nothing_from_the_next(tmp_path):
    """As when the first entry shows that the session is missing."""
    keep(tmp_path, CONFIG, DAYS[:1], after=timedelta(hours=22))
    known = CONFIG | {"instruments": {"*": {"session": "09:30-16:00 America/New_York"}}}
    [early] = keep(tmp_path, known, DAYS[1:2], after=timedelta(hours=18))
    assert "Its bar has not closed yet" in early.notes[-1].text
    keep(tmp_path, known, DAYS[3:4], after=timedelta(hours=22))
    with patch("foretest.evaluation.forward.verdicts.allowance", wraps=allowance) as allowed:
        result = track(tmp_path)
    assert list(result.forward.stretches["late"]) == [1, 0]
    assert allowed.call_args.args == (1, 2)
    assert "no entry for 1 bar" in result.scores.headline


def test_a_later_release_may_add_a_column_of_text(saved):
    journal = Journal.open(saved)
    last = journal.last()
    accounts = last.entry.accounts
    accounts = accounts | {"desk": np.full(len(accounts["equity"]), "north")}
    links = {"number": last.entry.number + 1, "previous": last.seal, "accounts": accounts}
    journal.append(last.entry.model_copy(update=links))
    assert set(journal.last().entry.accounts["desk"]) == {"north"}
