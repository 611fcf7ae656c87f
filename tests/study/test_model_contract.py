"""What every registered model must do, checked through whole studies."""

import numpy as np
import pandas as pd
import pytest
from hub import weights_or_skip
from small_studies import rows_of, study
from synthetic import ar1_returns, bars_from_returns

import foretest
from foretest.core.market.panel import PRICE_COLUMNS
from foretest.forecasters.registry import MODELS
from foretest.study.config.study import MODEL_CATALOG

BARS = bars_from_returns(ar1_returns(340, 0.4), gap=0.002)
OTHER_FUTURE = bars_from_returns(ar1_returns(340, -0.4, volatility=0.03, seed=9), seed=9)
FOLDS = {"train": 260, "test": 40}
NETWORKS = [name for name, home in MODELS.items() if ".networks." in home]


@pytest.fixture(params=MODELS)
def forecast(request, tmp_path):
    """Runs the model on some bars, and gives the result."""
    return lambda bars, **more: run_model(request.param, bars, tmp_path, **more)


def run_model(name, bars, folder, horizon=1, folds=FOLDS, cache=True, **settings):
    entries = {"it": {"model": name, **quick_settings(name, bars, folder), **settings}}
    if name == "ensemble":
        entries = {"drift": "drift", **entries}
    config = study(bars, entries, horizon=horizon, walk_forward=folds)
    if name == "factor":  # a score needs another symbol to be ranked against
        turned = bars.assign(**dict.fromkeys(PRICE_COLUMNS, 10000.0 / bars["close"]))
        config["data"]["files"] = {"A": bars, "B": turned}
        config["strategies"] = {"top": {"rule": "top_k", "k": 1}}
    config["data"]["accept_jumps"] = True
    return foretest.run(config, save=False, jobs=1, cache=cache)


def quick_settings(name, bars, folder):
    if name in NETWORKS:
        # Left to itself, a barely trained network rightly falls back to "no change".
        return {"epochs": 1, "steps_per_epoch": 3, "early_stopping": False, "shrink": False}
    if name == "chronos":
        weights_or_skip()
        return {"context": 16}
    if name == "precomputed":
        times = BARS.index.union(bars.index)
        steps = [
            pd.DataFrame({"time": times, "step": step, "predicted": 100.0 + step})
            for step in (1, 2, 3)
        ]
        pd.concat(steps).to_csv(folder / "made.csv", index=False)
        return {"file": folder / "made.csv"}
    return {
        "sklearn": {
            "estimator": "sklearn.ensemble:ExtraTreesRegressor",
            "params": {"n_estimators": 3},
        },
        "ensemble": {"members": ["drift", "naive"]},
        "factor": {"formula": "rank(mean(returns, 2))"},
    }.get(name, {})


def up_to(result, name, cut):
    table = getattr(result, name).drop(columns="actual", errors="ignore")
    return table[table["time"] <= cut].reset_index(drop=True)


def test_replacing_the_future_changes_no_earlier_forecast_or_fill(forecast):
    original = forecast(BARS, horizon=3)
    rows = rows_of(original.forecasts, forecaster="it")
    has_steps = rows[["score", "volatility"]].isna().all(axis=None)
    assert rows["step"].unique().tolist() == ([1, 2, 3] if has_steps else [3])
    # The first origin, one inside a fold, and both sides of a fold's edge.
    for row in (260, 281, 299, 300):
        cut, end = BARS.index[row], 300 if row < 299 else None
        altered = forecast(
            pd.concat([BARS.iloc[: row + 1], OTHER_FUTURE.iloc[row + 1 : end]]), horizon=3
        )
        for name in ("forecasts", "fills", "equity"):
            expected = up_to(original, name, cut)
            pd.testing.assert_frame_equal(up_to(altered, name, cut), expected, rtol=1e-9, atol=0)


def test_the_same_seed_gives_the_same_numbers(forecast):
    first, second = (forecast(BARS.iloc[:300], cache=False) for _ in range(2))
    pd.testing.assert_frame_equal(first.forecasts, second.forecasts, check_exact=True)
    pd.testing.assert_frame_equal(first.equity, second.equity, check_exact=True)


AWKWARD = {
    "flat prices": {"bars": BARS.iloc[:300].assign(open=50.0, high=50.0, low=50.0, close=50.0)},
    "too few bars": {"bars": BARS.iloc[:8], "folds": {"train": 3}},
    "one class only": {"bars": bars_from_returns(np.linspace(0.001, 0.002, 300))},
    "missing volume": {"bars": BARS.iloc[:300].drop(columns="volume")},
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_bars_give_a_defined_result_or_a_clear_message(forecast, case):
    try:
        rows = rows_of(forecast(**AWKWARD[case]).forecasts, forecaster="it")
    except foretest.ForetestError as error:
        cause = {"too few bars": "train", "flat prices": "no volatility to forecast"}[case]
        assert error.exit_status == 2
        assert cause in str(error) and "Traceback" not in str(error)
        return
    is_positive = rows[["predicted", "volatility"]].gt(0).any(axis=1)
    assert (is_positive | rows["p_up"].between(0, 1) | rows["score"].notna()).all()
    assert np.isfinite(rows["predicted"].dropna()).all()


@pytest.mark.parametrize("name", NETWORKS)
def test_a_diverged_loss_names_the_setting_to_lower(name, tmp_path):
    with pytest.raises(foretest.ForetestError, match=r"(?s)diverged.*learning_rate"):
        run_model(name, BARS.iloc[:300], tmp_path, learning_rate=1e9)


@pytest.mark.parametrize("name", ["lstm", "knn", "sklearn"])
def test_a_pooled_fit_learns_from_other_symbols_pasts_but_not_their_futures(name, tmp_path):
    def forecasts_of_a(other):
        bars = {"A": BARS.iloc[:300], "B": other.iloc[:300]}
        rows = rows_of(
            run_model(name, bars, tmp_path, pooled=True).forecasts, forecaster="it", symbol="A"
        )
        return rows["predicted"].fillna(rows["p_up"])

    new_future = pd.concat([OTHER_FUTURE.iloc[:260], BARS.iloc[260:]])
    new_past = pd.concat([BARS.iloc[:260], OTHER_FUTURE.iloc[260:]])
    assert forecasts_of_a(new_future).equals(forecasts_of_a(OTHER_FUTURE))
    assert not forecasts_of_a(new_past).equals(forecasts_of_a(OTHER_FUTURE))


def test_only_models_that_run_outside_code_are_left_to_the_leak_check(tmp_path):
    classes = {name: MODEL_CATALOG.find(name, tmp_path).cls for name in MODELS}
    assert [name for name, cls in classes.items() if not getattr(cls, "trusted", True)] == [
        "sklearn"
    ]


def test_neither_a_label_nor_a_grid_decides_a_seed():
    net = {"model": "lstm", "epochs": 1, "steps_per_epoch": 3, "shrink": False}
    entries = {"a": net, "b": net, "c": net | {"grid": {"patience": [9]}}}
    result = foretest.run(study(BARS, entries, walk_forward=FOLDS), save=False, jobs=1)
    predicted = result.forecasts.pivot(index="time", columns="forecaster", values="predicted")
    assert (predicted.drop(columns="naive").nunique(axis=1) == 1).all()
    assert not predicted["a"].equals(predicted["naive"])
