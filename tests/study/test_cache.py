import pandas as pd
import pytest
from small_studies import LOGGING_MODEL, logged_fits, write_study
from synthetic import random_walk

import foretest

BARS = random_walk(460)
MINE = {"mine": {"model": "mine.py:Logged"}}


@pytest.fixture
def fits_of(tmp_path):
    """Runs a study, and gives the training sizes of the fits that it had to make."""

    def run(bars=BARS, code=LOGGING_MODEL, forecasters=MINE, cache=True, **more):
        before = len(logged_fits(tmp_path))
        config = write_study(tmp_path, forecasters, bars, code, **more)
        run.result = foretest.run(config, save=False, jobs=1, cache=cache)
        return [size for size, _ in logged_fits(tmp_path)[before:]]

    assert run() == [200, 300, 400]
    return run


def test_changing_only_a_cost_or_a_strategy_trains_nothing(fits_of):
    cheap = fits_of.result
    assert fits_of(broker={"commission_bps": 30}) == []
    assert fits_of.result.equity["equity"].sum() < cheap.equity["equity"].sum()
    assert fits_of(strategies={"both": {"rule": "threshold", "short": True}}) == []
    pd.testing.assert_frame_equal(fits_of.result.forecasts, cheap.forecasts, check_exact=True)


def test_new_bars_reuse_the_last_fit_and_give_what_a_fresh_run_gives(fits_of):
    longer = pd.concat([BARS, random_walk(470).iloc[460:]])
    assert fits_of(longer) == []
    reused = fits_of.result
    assert fits_of(longer, cache=False) == [200, 300, 400]
    pd.testing.assert_frame_equal(reused.forecasts, fits_of.result.forecasts, check_exact=True)


def test_editing_an_old_bar_refits_the_folds_that_saw_it(fits_of):
    edited = BARS.copy()
    edited.iloc[350, :4] *= 1.001
    assert fits_of(edited) == [300, 400]


@pytest.mark.parametrize(
    "change",
    [
        {"code": LOGGING_MODEL.replace("1e-4", "2e-4")},
        {"forecasters": {"mine": {"model": "mine.py:Logged", "scale": 2}}},
        {"seed": 1},
    ],
    ids=["code", "setting", "seed"],
)
def test_what_shapes_a_fit_is_never_served_stale(fits_of, change):
    before = fits_of.result
    assert fits_of(**change) == [200, 300, 400]
    assert not fits_of.result.forecasts.equals(before.forecasts)


def test_editing_a_module_that_the_plugin_imports_is_noticed(tmp_path):
    code = """
        import foretest

        class Scaled(foretest.Forecaster):
            def predict(self, bars, origins):
                from cached_parts.factor import FACTOR
                return bars["close"].to_numpy()[origins] * FACTOR
    """
    config = write_study(tmp_path, {"mine": "mine.py:Scaled"}, code=code)
    (tmp_path / "cached_parts").mkdir()
    for factor in (1.01, 1.02):
        (tmp_path / "cached_parts" / "factor.py").write_text(f"FACTOR = {factor}")
        last = foretest.run(config, save=False, jobs=1).forecasts.iloc[-1]
        assert last["predicted"] == last["close"] * factor


def test_a_damaged_entry_is_computed_again(fits_of, private_cache):
    before = fits_of.result
    entries = [path for path in private_cache.rglob("*") if path.is_file()]
    for number, path in enumerate(entries):
        content = path.read_bytes()
        path.write_bytes(
            content[:-9] + bytes([content[-9] ^ 1]) + content[-8:] if number % 2 else b""
        )
    assert fits_of() == [200, 300, 400]
    pd.testing.assert_frame_equal(fits_of.result.equity, before.equity, check_exact=True)
    assert fits_of() == []


def test_a_cache_that_cannot_be_written_costs_no_result(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FORETEST_CACHE_DIR", str(tmp_path / "file"))
    result = foretest.run(write_study(tmp_path), save=False, jobs=1)
    assert "Could not write" in {note.subject: note.text for note in result.notes}["cache"]


def test_an_object_from_python_is_never_cached(tmp_path):
    factor = 1.01

    class Closure(foretest.Forecaster):
        def predict(self, bars, origins):
            return bars["close"].to_numpy()[origins] * factor

    config = {"data": BARS, "walk_forward": {"train": 400}, "forecasters": {"mine": Closure()}}
    for factor in (1.01, 1.02):
        last = foretest.run(config, save=False).forecasts.iloc[-1]
        assert last["predicted"] == last["close"] * factor
