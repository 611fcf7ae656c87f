"""What an entry outlasts, and what is kept at all."""

import importlib
import os
import shutil
import sys

import numpy as np
import pytest
from small_studies import LOGGING_MODEL, logged_fits, write_study

import foretest
from foretest.study.jobs import cache, libraries, scheduler
from foretest.study.jobs.cache import Cache, usage

USES = LOGGING_MODEL.replace(
    "            pass",
    """            import importlib

            importlib.import_module("fit" + "ting")
            try:
                import accelerator
            except ImportError:
                pass
""",
)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Leaves what pip would, in a folder on the path."""
    (site := tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(site)

    def install(name, version, module=None, requires="", restarts=True):
        if restarts:
            monkeypatch.setattr(libraries, "_FIRST_SEEN", {})
        for old in site.glob(f"{name}-*"):
            shutil.rmtree(old)
        (folder := site / f"{name}-{version}.dist-info").mkdir()
        (site / f"{module or name}.py").touch()
        (folder / "RECORD").write_text(f"{module or name}.py,,\n")
        (folder / "METADATA").write_text(f"Name: {name}\n{requires}")
        importlib.invalidate_caches()

    yield install
    for name in ("fitting", "accelerator"):
        sys.modules.pop(name, None)


@pytest.fixture
def fits(tmp_path):
    config = write_study(tmp_path, {"mine": "mine.py:Logged"}, code=USES)

    def count(jobs=1):
        before = len(logged_fits(tmp_path))
        foretest.run(config, save=False, jobs=jobs)
        return len(logged_fits(tmp_path)) - before

    return count


REQUIRES = 'Requires-Dist: Native.Solver>=1\nRequires-Dist: plots; extra == "plots"\n'


def test_a_fit_outlasts_every_install_but_those_that_it_uses(install, fits):
    install("fit_library", "1.0", "fitting", REQUIRES)
    install("native_solver", "1.0")
    assert fits() == 3
    install("unrelated", "1.0")
    install("plots", "1.0")
    assert fits() == 0
    install("fit_library", "1.1", "fitting", REQUIRES)
    assert fits() == 3
    install("native_solver", "2.0")
    assert fits() == 3
    install("accelerator", "1.0")
    assert (fits(), fits()) == (3, 0)


def test_what_is_fitted_between_an_upgrade_and_a_restart_is_not_taken_for_the_new(install, fits):
    install("fit_library", "1.0", "fitting")
    assert (fits(), fits()) == (3, 0)
    install("fit_library", "1.1", "fitting", restarts=False)
    assert fits() == 3  # by 1.0, which Python has loaded
    install("unrelated", "1.0")
    assert (fits(), fits()) == (3, 0)


def test_a_library_that_only_a_worker_loaded_counts_too(install, fits):
    install("fit_library", "1.0", "fitting")
    assert fits(jobs=2) == 3 and "fitting" not in sys.modules
    install("fit_library", "1.1", "fitting")
    assert fits() == 3


def test_a_fit_outlasts_an_edit_to_the_reports_but_not_to_the_models(install, fits, monkeypatch):
    install("fit_library", "1.0", "fitting")
    edited = set()
    monkeypatch.setattr(cache, "source_digest", lambda package: str(package in edited))
    monkeypatch.setattr(scheduler, "own_source", cache.own_source.__wrapped__)
    assert fits() == 3
    edited |= {"foretest.reports", "foretest.sim"}
    assert fits() == 0
    edited |= {"foretest.forecasters"}
    assert fits() == 3


def test_a_full_cache_drops_what_was_used_least_lately(tmp_path):
    kept = Cache(tmp_path, limit=36_000)
    keys = [kept.key(number) for number in range(4)]
    for age, key in enumerate(keys[:3]):
        kept.put(key, bytes(10_000))
        os.utime(tmp_path / key[:2] / key[2:], (age, age))
    assert kept.get(keys[0])
    kept.put(keys[3], bytes(10_000))
    assert [kept.get(key) is not None for key in keys] == [True, False, True, True]
    assert usage(tmp_path)[1] <= 36_000


@pytest.mark.parametrize(("seconds", "is_kept"), [(0.01, False), (5, True)])
def test_a_large_output_is_kept_only_if_it_was_slow_to_make(tmp_path, seconds, is_kept):
    kept = Cache(tmp_path)
    kept.put(key := kept.key("large"), {"values": np.zeros(1_000_000)}, seconds)
    assert (kept.get(key) is not None) == is_kept


@pytest.mark.parametrize("given", ["5GB", "-1", "nan"])
def test_a_limit_that_is_no_size_is_refused(tmp_path, monkeypatch, given):
    monkeypatch.setenv("FORETEST_CACHE_GB", given)
    with pytest.raises(foretest.ForetestError, match=r"FORETEST_CACHE_GB is .*such as 20"):
        foretest.run(write_study(tmp_path), save=False, jobs=1)
