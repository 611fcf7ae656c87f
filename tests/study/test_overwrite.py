"""`--overwrite` replaces a run, and nothing else in its folder."""

import errno
import os
import shutil
import signal
from pathlib import Path
from threading import Thread

import pytest
from processes import python
from small_studies import write_study

import foretest
from foretest.core.errors import InputError, RunError
from foretest.study.store.publishing import Destination

MINE = {"notes.md": "a", ".hidden": "b", "plots/best.png": "c", "tearsheets/mine.html": "d"}


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    foretest.run(write_study(folder, tearsheets=2), out=folder / "out", jobs=1)
    return folder


@pytest.fixture
def out(earlier, tmp_path):
    """An earlier run with tearsheets, and the user's files among its own."""
    folder = shutil.copytree(earlier, tmp_path, dirs_exist_ok=True) / "out"
    for name, text in MINE.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


def overwrite(out):
    overrides = ["seed=5", "tearsheets=0"]
    return foretest.run(out.parent / "study.yaml", out=out, overwrite=True, overrides=overrides)


def mine(out):
    return {name: (out / name).read_text() for name in MINE}


def test_the_users_files_stay_and_the_old_runs_go(out):
    assert len(list(out.glob("tearsheets/*"))) > 1
    (out / "link").symlink_to(out.parent / "A.csv")
    overwrite(out)
    assert mine(out) == MINE and (out / "link").is_symlink()
    assert [each.name for each in out.glob("tearsheets/*")] == ["mine.html"]
    assert foretest.load_run(out).config["seed"] == 5


def test_a_disk_that_fails_halfway_loses_none_and_leaves_no_mix_of_runs(out, monkeypatch):
    replace = os.replace

    def failing(source, target):
        if Path(target) == out / "fills.parquet":
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", failing)
        with pytest.raises(RunError, match="No space left"):
            overwrite(out)
    assert mine(out) == MINE and not (out / "report.html").exists()
    with pytest.raises(InputError, match=r"no summary\.json"):
        foretest.load_run(out)


KILLED_AT_THE_THIRD_RENAME = """
import itertools, os, signal, sys
import foretest

renames = itertools.count(1)

def hook(event, arguments):
    if event == "os.rename" and os.path.dirname(arguments[1]) == sys.argv[2] and next(renames) == 3:
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(hook)
foretest.run(sys.argv[1], out=sys.argv[2], overwrite=True, jobs=1)
"""


def test_after_a_kill_the_same_command_mends_the_folder(out):
    killed = python(KILLED_AT_THE_THIRD_RENAME, out.parent / "study.yaml", out)
    assert killed.returncode == -signal.SIGKILL
    assert foretest.load_run(overwrite(out).path).config["seed"] == 5
    assert mine(out) == MINE and not list(out.parent.glob(".foretest-partial-*"))


def test_a_folder_that_only_looks_like_a_run_is_refused(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    for name in ("manifest.json", "forecasts.parquet"):
        (out / name).write_text('{"model": "mine"}')
    write_study(tmp_path)
    with pytest.raises(InputError, match="not a run folder"):
        overwrite(out)


def test_two_runs_that_overwrite_one_folder_take_turns(tmp_path):
    place, order = Destination(tmp_path / "out", overwrite=True, numbered=False), []

    def second():
        with place.alone():
            order.append("second")

    with place.alone():
        (other := Thread(target=second)).start()
        other.join(0.2)
        order.append("first")
    other.join()
    assert order == ["first", "second"]
