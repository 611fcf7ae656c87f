import pandas as pd
import pytest
from small_studies import LOGGING_MODEL, command, logged_fits, write_study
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


SCALED = """
    import sys
    from pathlib import Path

    import foretest

    HERE = Path(__file__).parent
    sys.path.insert(0, str(HERE / "elsewhere"))
    {on_import}

    class Scaled(foretest.Forecaster):
        def fit(self, past):
            self.scale = {in_fit}

        def predict(self, bars, origins):
            return bars["close"].to_numpy()[origins] * self.scale
"""
READ = 'float((HERE / "scale.txt").read_text())'


def scale_of(result):
    last = result.forecasts.iloc[-1]
    return round(last["predicted"] / last["close"], 6)


def test_editing_a_file_that_a_fit_reads_is_noticed(tmp_path):
    code = SCALED.format(on_import="", in_fit=READ)
    for bars, scale in ((BARS, 1.01), (BARS, 0.9), (random_walk(460).iloc[:-1], 1.005)):
        (tmp_path / "scale.txt").write_text(str(scale))
        config = write_study(tmp_path, {"it": "mine.py:Scaled"}, bars, code)
        assert scale_of(foretest.run(config, save=False, jobs=1)) == scale


@pytest.mark.parametrize(
    ("on_import", "file", "content"),
    [
        (f"SCALE = {READ}", "scale.txt", "{}"),
        ("from far import SCALE", "elsewhere/far.py", "SCALE = {}"),
    ],
    ids=["data", "a module on sys.path"],
)
def test_editing_what_a_plugin_takes_on_import_is_noticed(tmp_path, on_import, file, content):
    code = SCALED.format(on_import=on_import, in_fit="SCALE")
    write_study(tmp_path, {"it": "mine.py:Scaled"}, BARS, code)
    (tmp_path / "elsewhere").mkdir()
    for scale in (1.01, 0.9):
        (tmp_path / file).write_text(content.format(scale))
        command("run", "study.yaml", "--jobs", 1, "--out", scale, cwd=tmp_path)
        assert scale_of(foretest.load_run(tmp_path / str(scale))) == scale


def test_editing_a_file_that_a_strategy_reads_is_noticed(tmp_path):
    code = f"""
        from pathlib import Path

        import backtrader as bt

        HERE = Path(__file__).parent

        class Told(bt.Strategy):
            def nextstart(self):
                self.buy(size={READ})
    """
    config = write_study(tmp_path, {}, BARS, code, strategies={"told": "mine.py:Told"})
    for size in (7, 30):
        (tmp_path / "scale.txt").write_text(str(size))
        assert foretest.run(config, save=False, jobs=1).fills["size"][0] == size
