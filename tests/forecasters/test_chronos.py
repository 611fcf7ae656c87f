"""Chronos, with the real weights of its smallest checkpoint."""

import json
import shutil
import sys
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hub import TINY, weights_or_skip
from small_studies import command, rows_of, study, write_study
from synthetic import ar1_returns, bars_from_returns, random_walk

import foretest
from foretest.core import progress
from foretest.forecasters import chronos
from foretest.forecasters.chronos import Chronos
from foretest.study.config.resolve import resolve_study
from foretest.study.forward.hashes import code_hashes

BARS = random_walk(140)
SHORT = {"model": "chronos", "context": 64}


def run(entry, bars=BARS, **options):
    config = study(bars, {"it": SHORT | entry}, walk_forward={"train": 100, "test": 20})
    return foretest.run(config, save=False, jobs=1, **options)


@pytest.fixture
def folder(tmp_path):
    return str(shutil.copytree(weights_or_skip().folder, tmp_path / "weights"))


@pytest.fixture(scope="module")
def small_chronos_2(tmp_path_factory):
    """Its real architecture, with few and random weights."""
    library = pytest.importorskip("chronos.chronos2")
    settings = {"context_length": 64, "input_patch_size": 8, "input_patch_stride": 8}
    settings |= {
        "use_reg_token": True,
        "output_patch_size": 8,
        "quantiles": [n / 10 for n in range(1, 10)],
    }
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = library.config.Chronos2CoreConfig(
        **sizes, chronos_config=settings, chronos_pipeline_class="Chronos2Pipeline"
    )
    library.Chronos2Model(config).save_pretrained(path := tmp_path_factory.mktemp("two"))
    return str(path)


def test_it_gives_what_the_library_says_of_each_origins_returns_alone():
    weights = weights_or_skip()
    import torch
    from chronos import BaseChronosPipeline

    pipeline = BaseChronosPipeline.from_pretrained(weights.folder)
    forecasts = rows_of(run({"horizon": 3}).forecasts, forecaster="it")
    for origin in (100, 119, 133):
        close = BARS["close"].iloc[: origin + 1]
        returns = torch.tensor(np.log(close).diff().to_numpy()[-64:])
        steps = pipeline.predict(returns, 3)[0].mean(dim=0).numpy()
        given = rows_of(forecasts, time=close.index[-1])["predicted"]
        np.testing.assert_allclose(np.log(given / close.iloc[-1]), steps.cumsum(), atol=1e-7)


def test_it_earns_better_on_a_real_pattern_but_only_after_it_was_published():
    weights_or_skip()
    returns = ar1_returns(200, 0.0, volatility=0.003) + np.resize([0.01, -0.01], 200)
    for start, verdict in {"2025-01-01": "better", "2020-01-01": "no_different"}.items():
        scores = run({}, bars_from_returns(returns, start=start)).scores.forecasters
        assert scores["rmse_vs_naive"][1] < 0.6 and scores["verdict"][1] == verdict


@pytest.mark.parametrize("family", ["bolt", "2"])
def test_no_forecast_depends_on_the_rest_of_its_batch(family, request):
    checkpoint = request.getfixturevalue("small_chronos_2" if family == "2" else "folder")
    model, origins = Chronos(checkpoint=checkpoint, context=64, horizon=2), np.arange(40, 80)
    whole = model.predict(BARS, origins).log_returns
    assert np.unique(whole).size == whole.size
    for kept in (1, 7, 33):
        cut = model.predict(BARS.iloc[: 40 + kept], origins[:kept]).log_returns
        np.testing.assert_array_equal(cut, whole[:kept])


def test_weights_load_once_and_a_change_to_them_is_not_hidden_by_the_cache(folder):
    from safetensors.torch import load_file, save_file

    loads = chronos._pipeline.cache_info().misses
    before = run({"checkpoint": folder})
    assert before.folds["fold"].nunique() == 2
    assert chronos._pipeline.cache_info().misses == loads + 1
    halved = {name: each / 2 for name, each in load_file(f"{folder}/model.safetensors").items()}
    save_file(halved, f"{folder}/new.bin")
    shutil.move(f"{folder}/new.bin", f"{folder}/model.safetensors")
    assert not run({"checkpoint": folder}).forecasts.equals(before.forecasts)


def test_the_hubs_revision_is_in_the_cache_key():
    commit = weights_or_skip().folder.name
    assert Chronos().outside_inputs().decode() == commit


def test_weights_of_unknown_age_get_no_free_pass(tmp_path):
    def day(**entry):
        [_, it] = resolve_study(study(BARS, {"it": {"model": "chronos", **entry}})).forecasters
        return it.variant.seen_until

    assert day() == date(2024, 11, 26) and day(checkpoint="amazon/chronos-2") == date(2025, 10, 20)
    assert day(checkpoint="someone/tuned") == day(checkpoint=str(tmp_path)) == date.max
    assert day(checkpoint=str(tmp_path), published="2025-03-01") == date(2025, 3, 1)
    with pytest.raises(foretest.ForetestError, match="came out on 2024-11-26"):
        day(published="2010-01-01")
    with pytest.raises(foretest.ForetestError, match="cannot vary by fold"):
        day(search={"checkpoint": [TINY, "amazon/chronos-2"]})


def test_a_copy_of_known_weights_has_their_day(folder):
    assert Chronos(checkpoint=folder).seen_until == date(2024, 11, 26)
    with pytest.raises(ValueError, match="came out on 2024-11-26"):
        Chronos(checkpoint=folder, published=date(2010, 1, 1))


def test_workers_the_audit_and_the_signal_agree_with_a_plain_run(monkeypatch):
    """With one fold, as each worker that gets one takes long to import the library."""
    weights_or_skip()
    monkeypatch.setattr("foretest.study.jobs.scheduler.STARTUP_SECONDS", 0)
    config = study(BARS, {"it": SHORT, "har": "har"}, walk_forward={"train": 100, "test": 40})
    here = foretest.run(config, save=False, cache=False, jobs=1).forecasts
    asked_here = chronos._pipeline.cache_info()
    pd.testing.assert_frame_equal(foretest.run(config, save=False, jobs=2).forecasts, here)
    assert chronos._pipeline.cache_info() == asked_here
    assert foretest.audit(config, cuts=1, jobs=1).passed
    latest = rows_of(foretest.signal(config, jobs=1).forecasts, forecaster="it")
    assert latest["predicted"].item() == rows_of(here, forecaster="it")["predicted"].iloc[-1]


def test_a_long_job_tells_how_far_it_is(monkeypatch, capsys):
    weights_or_skip()
    monkeypatch.setattr(progress, "SECONDS_A_LINE", -1)
    run({}, cache=False)
    assert capsys.readouterr().err == ""
    run({}, progress=True)
    assert "it: A, fold 1: 0 of 1 batches" in capsys.readouterr().err


def one_line(entry):
    with pytest.raises(foretest.ForetestError) as caught:
        run(entry)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "chronos", None)
    assert "pip install 'foretest[chronos]'" in one_line({})


def test_a_folder_that_holds_no_such_model_is_refused(tmp_path):
    pytest.importorskip("chronos")
    assert "neither a folder nor a name" in one_line({"checkpoint": str(tmp_path / "none")})
    assert "has no config.json" in one_line({"checkpoint": str(tmp_path)})
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "t5"}))
    (tmp_path / "model.safetensors").write_text("")
    assert "could not be loaded as a Chronos model" in one_line({"checkpoint": str(tmp_path)})


def test_without_the_hub_it_works_from_the_cache_or_says_what_to_do(tmp_path, monkeypatch):
    weights_or_skip()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    path = write_study(tmp_path, {"it": SHORT})
    assert command("check", path, cwd=tmp_path).returncode == 0
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    [line] = command("run", path, cwd=tmp_path).stderr.splitlines()
    assert "could not be downloaded" in line and "set checkpoint to a folder" in line


def test_a_name_that_the_hub_does_not_know_is_refused(tmp_path, monkeypatch):
    class NotFound(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

    pytest.importorskip("chronos")
    with HTTPServer(("127.0.0.1", 0), NotFound) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        path = write_study(tmp_path, {"it": SHORT | {"checkpoint": "nobody/nothing"}})
        done = command("run", path, cwd=tmp_path)
        server.shutdown()
    assert done.returncode == 2 and "no open model of that name" in done.stderr


def test_other_weights_under_the_same_name_begin_a_new_stretch_of_a_journal(folder):
    def hashes():
        entry = {"model": "chronos", "checkpoint": folder}
        return code_hashes(resolve_study({"data": {"A": BARS}, "forecasters": {"c": entry}}))

    before = hashes()
    with Path(folder, "config.json").open("a") as file:
        file.write("\n")
    assert hashes().keys() == before.keys() and hashes() != before
