"""What keeps a study of many symbols quick and small must not change its results."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from small_studies import run
from synthetic import random_walk

from foretest.core.errors import ConfigError, RunError
from foretest.core.market.panel import Panel
from foretest.forecasters.sklearn.estimator import Estimator
from foretest.forecasters.supervised.samples import Scaler
from foretest.study.forecasting import call
from foretest.study.jobs.pools import Processes

RAGGED = {f"S{n}": random_walk(330, seed=n).iloc[40 * n : 330 - 7 * n] for n in range(7)}
TREES = {
    "estimator": "sklearn.ensemble:GradientBoostingRegressor",
    "params": {"n_estimators": 5},
    "pooled": True,
    "features": ["reversal_1w", "volatility_1m"],
    "window": 3,
}


class Guarded(Estimator):
    """As outside code, it is asked about one symbol at a time, on a private copy."""


@pytest.mark.parametrize("more", [{"target": "rank"}, {"inputs": "ranges", "horizon": 2}])
def test_symbols_asked_in_batches_get_the_forecasts_that_each_gets_alone(more, monkeypatch):
    monkeypatch.setattr("foretest.forecasters.sklearn.estimator.SYMBOLS_A_CALL", 3)
    for module in ("block", "panel"):
        monkeypatch.setattr(f"foretest.core.market.{module}.MOST_IN_MEMORY", 0)
    models = {"batched": Estimator(**TREES, **more), "alone": Guarded(**TREES, **more)}
    batched, alone = (
        rows.drop(columns="forecaster").reset_index(drop=True)
        for label, rows in run(RAGGED, models).forecasts.groupby("forecaster", sort=False)
        if label in models
    )
    pd.testing.assert_frame_equal(batched, alone, check_exact=True)
    has_view = batched[["score", "predicted"]].notna().any(axis=1)
    assert 0.8 < has_view.mean() < 1  # the youngest have none at first


def test_a_temporary_folder_that_has_gone_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    advice, block = r"Could not write the bars to .*gone.*TMPDIR", Panel.of(RAGGED).block
    with pytest.raises(RunError, match=advice):
        Processes(2)._share(block)
    monkeypatch.setattr("foretest.core.market.block.MOST_IN_MEMORY", 0)
    with pytest.raises(RunError, match=advice):
        Panel.of(RAGGED)


def test_a_scaler_learns_from_parts_what_it_would_from_the_whole():
    rng = np.random.default_rng(0)
    whole = rng.normal([[1e6], [0], [0], [0]], 2, (4, 300)) + np.arange(300)
    whole[1, :120], whole[2], whole[3] = np.nan, np.nan, 0.1
    parts, table = np.split(whole, [100, 100, 101], axis=1), pd.DataFrame(whole[:2].T)
    standard, ranged = Scaler.standard(parts), Scaler.min_max(parts, 0, 1)
    np.testing.assert_allclose(standard.centre[:2], table.mean(), rtol=1e-14)
    np.testing.assert_allclose(standard.gain, [*1 / table.std(), 0, 0], rtol=1e-10)
    np.testing.assert_allclose(ranged.gain, [*1 / (table.max() - table.min()), 0, 0])


def test_a_pooled_ridge_takes_little_more_than_its_table():
    names, rng = [f"x{n}" for n in range(40)], np.random.default_rng(0)
    panel = Panel.of({f"S{n}": random_walk(2500, seed=n) for n in range(80)})
    panel = panel.with_columns(names, rng.normal(size=(len(names), panel.size())))
    ridge = Estimator(estimator="sklearn.linear_model:Ridge", target="rank", features=names)
    tracemalloc.start()
    fitted, _ = call.fit(ridge, panel, seed=0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * 8 * len(names) * panel.size()
    assert fitted.estimators[0].copy_X


@pytest.mark.parametrize("neutral", [{"neutral": True}, {"search": {"neutral": [False, True]}}])
def test_neutral_without_groups_is_refused_before_any_fit(monkeypatch, neutral):
    monkeypatch.setattr(Estimator, "learn", lambda *_: pytest.fail("it was fitted"))
    with pytest.raises(ConfigError, match=r"strategies\.even.*data\.groups"):
        run(
            RAGGED,
            {"ridge": Estimator()},
            strategies={"even": {"rule": "quantile", **neutral}},
        )


def test_a_column_that_no_forecaster_fills_can_be_written_to():
    forecasts = run().forecasts
    forecasts.loc[3, "score"] = 1.0
    assert forecasts[["score", "p_up"]].count().tolist() == [1, 0]
    assert run().forecasts["score"].isna().all()
