"""A forecaster that knows the future up to a day, and is a coin after it, must earn nothing."""

import numpy as np
import pandas as pd
import pytest
from markets import market
from rich.console import Console
from scipy.stats import spearmanr
from small_studies import rows_of, study
from synthetic import random_walk

import foretest
from foretest.reports.terminal import print_run

BARS = random_walk(700)
DAY = BARS.index[450].date()
GOOD = ["better", "edge"]


def knowing(folder, column="predicted", bars=None, until=DAY, seed=0):
    """An entry whose file knows the next bar at those origins, and guesses at the others."""
    rng, parts = np.random.default_rng(seed), []
    for symbol, own in (bars or {"A": BARS}).items():
        coming = np.log(own["close"]).diff().shift(-1).fillna(0.01)
        knows = own.index.date <= until
        move = coming.where(knows, rng.normal(0, 1e-4, len(own)))
        values = {
            "predicted": own["close"] * np.exp(move),
            "p_up": 0.5 + 30 * move.clip(-0.01, 0.01),
            "score": move,
            "volatility": (coming.abs() + 1e-4).where(knows, 0.03),
        }
        parts.append(pd.DataFrame({"symbol": symbol, column: values[column]}))
    pd.concat(parts).to_csv(file := folder / f"{column}-{until}-{seed}.csv")
    return {"model": "precomputed", "file": file}


def run(forecasters, bars=BARS, out=None, **more):
    return foretest.run(study(bars, forecasters, **more), save=bool(out), out=out, jobs=1)


def winners(result):
    scores = result.scores
    tables = pd.concat([scores.forecasts, scores.forecasters, scores.backtests])
    return set(tables.loc[tables["verdict"].isin(GOOD), "forecaster"])


@pytest.mark.parametrize("column", ["predicted", "p_up"])
def test_the_same_file_wins_without_its_date_and_earns_nothing_with_it(tmp_path, column):
    entry = knowing(tmp_path, column)
    result = run({"free": entry, "dated": entry | {"published": DAY}, "drift": "drift"})
    assert winners(result) == {"free"}
    assert rows_of(result.scores.backtests, forecaster="free")["verdict"][0] == "edge"
    assert rows_of(result.scores.forecasts, forecaster="dated")["direction_p"][0] > 0.05
    assert rows_of(result.scores.backtests, forecaster="dated")["deflated_sharpe"][0] < 0.2
    assert result.scores.trials == 3
    assert "allowing for 3 trials" in rows_of(result.scores.backtests, forecaster="free").reason[0]


def test_skill_after_the_day_is_still_rewarded(tmp_path):
    result = run({"it": knowing(tmp_path, until=BARS.index[-1].date()) | {"published": DAY}})
    [row] = rows_of(result.leaderboard, forecaster="it").itertuples()
    assert [row.forecast_verdict, row.verdict] == GOOD and f"after {DAY}" in row.reason


def test_before_and_after_are_scored_apart_and_shown(tmp_path):
    result = run({"it": knowing(tmp_path) | {"published": DAY}}, out=tmp_path / "run")
    eras = result.scores.publication.set_index(["strategy", "era"])
    rows = rows_of(result.forecasts, forecaster="it").dropna(subset="actual")
    later = rows[rows["time"].dt.date > DAY]
    error, naive = (np.log(later["actual"] / later[name]) ** 2 for name in ("predicted", "close"))
    assert eras.loc["", "n"].tolist() == [len(rows) - len(later), len(later)]
    expected = [0, np.sqrt(error.sum() / naive.sum())]
    np.testing.assert_allclose(eras.loc["", "rmse_vs_naive"], expected, atol=1e-6)
    equity = rows_of(result.equity, forecaster="it").set_index("time")["equity"]
    expected = [equity.iloc[250] / equity.iloc[0] - 1, equity.iloc[-1] / equity.iloc[251] - 1]
    np.testing.assert_allclose(eras.loc["long_flat", "total_return"], expected)

    console = Console(record=True, width=120)
    print_run(reopened := foretest.load_run(result.path), console)
    pd.testing.assert_frame_equal(reopened.scores.publication, result.scores.publication)
    assert "Before and after publication" in console.export_text()
    assert "Before and after publication" in (result.path / "report.html").read_text()
    assert result.scores.headline.startswith("No forecaster beat the naive forecast")
    assert "Only later bars count" in result.scores.headline


def test_it_neither_tops_the_table_nor_pushes_others_out(tmp_path):
    result = run({"it": knowing(tmp_path) | {"published": BARS.index[-1]}, "drift": "drift"})
    assert not winners(result) and result.scores.pairs["first"].ne("it").all()
    order = result.leaderboard["forecaster"].tolist()
    assert order.index("drift") < order.index("it")
    assert rows_of(result.scores.all_steps, forecaster="naive")["in_confidence_set"][0]
    assert "none to test" in rows_of(result.scores.backtests, forecaster="it")["reason"][0]


def test_whatever_is_built_on_it_inherits_the_day(tmp_path):
    entry = knowing(tmp_path) | {"published": DAY}
    files = [knowing(tmp_path, seed=seed)["file"] for seed in (1, 2)]
    forecasters = {
        "seeded": entry | {"seeds": [0, 1]},
        "many": entry | {"grid": {"file": files}},
        "picked": entry | {"search": {"file": files}},
        "early": {"model": "drift", "published": BARS.index[250]},
        "blend": {"model": "ensemble", "members": ["early", "many"]},
        "nested": {"model": "ensemble", "members": ["blend", "naive"]},
    }
    strategies = {
        "grid": {"rule": "threshold", "grid": {"short": [False, True]}},
        "search": {"rule": "threshold", "search": {"short": [False, True]}},
    }
    result = run(forecasters, strategies=strategies)
    assert rows_of(result.scores.backtests, forecaster="nested")["sharpe"].min() > 2
    assert not winners(result)


def test_a_ranking_is_judged_and_quoted_on_the_later_dates(tmp_path):
    bars = market(symbols=10, bars=400)
    times = bars["S000"].index
    day, top = times[300].date(), {"top": {"rule": "top_k", "k": 2}}
    entry = knowing(tmp_path, "score", bars, day)
    result = run({"free": entry, "dated": entry | {"published": day}}, bars, strategies=top)
    assert winners(result) == {"free"}
    rows = rows_of(result.forecasts, forecaster="dated").dropna(subset="actual")
    later = rows[rows["time"] > times[300]].groupby("time")
    ic = np.mean([spearmanr(each.score, each.actual / each.close)[0] for _, each in later])
    np.testing.assert_allclose(rows_of(result.scores.publication, strategy="").rank_ic, [1, ic])


def test_the_day_is_not_over_at_midnight_in_utc(tmp_path):
    """It knows a Tuesday in Chicago, whose last six hours are Wednesday's in UTC."""
    times = pd.date_range("2024-03-05 14:00", periods=700, freq="min", tz="America/Chicago")
    bars = BARS.set_axis(times)
    entry = knowing(tmp_path, bars={"A": bars}, until=(day := times[0].date()))
    assert winners(run({"free": entry, "dated": entry | {"published": day}}, bars)) == {"free"}


def test_a_comparison_keeps_each_runs_days(tmp_path):
    entry = knowing(tmp_path)
    run({"it": entry | {"published": DAY}}, out=tmp_path / "dated")
    run({"it": entry}, out=tmp_path / "free")
    assert winners(foretest.compare([tmp_path / "dated", tmp_path / "free"], save=False)) == {
        "free/it"
    }
    assert not winners(foretest.run(tmp_path / "dated/config.yaml", save=False, jobs=1))


def test_a_volatility_forecast_passes_its_day_to_the_rules_that_it_sizes(tmp_path):
    """It foresees falls, and calls them wild."""
    falls = BARS["close"].diff().shift(-1).lt(0) & (BARS.index.date <= DAY)
    falls.map({True: 1.0, False: 0.01}).rename("volatility").to_csv(tmp_path / "wild.csv")
    wild = {"model": "precomputed", "file": tmp_path / "wild.csv"}
    BARS[["close"]].mul(1.01).set_axis(["predicted"], axis=1).to_csv(tmp_path / "up.csv")
    forecasters = {
        "up": {"model": "precomputed", "file": tmp_path / "up.csv"},
        "wild": wild,
        "dated": wild | {"published": DAY},
        "exact": (exact := knowing(tmp_path, "volatility")),
        "too": exact | {"published": DAY},
    }
    rule = {"rule": "threshold", "target_volatility": 0.1}
    sized = {
        "free": rule | {"volatility_from": "wild"},
        "fair": rule | {"volatility_from": "dated"},
    }
    result = run(forecasters, strategies=sized)
    assert rows_of(result.scores.backtests, forecaster="up")["verdict"].tolist()[0] == "edge"
    assert rows_of(result.scores.backtests, strategy="fair")["verdict"].ne("edge").all()
    assert "too" not in winners(result)
    assert rows_of(result.scores.publication, forecaster="too")["qlike_vs_naive"][0] < 0.1


def test_a_leak_after_the_day_cannot_hide_behind_the_gain_before_it():
    class Remembers(foretest.Forecaster):
        def predict(self, bars, origins):
            coming = np.log(BARS["close"]).diff().shift(-1).fillna(0).to_numpy()[origins]
            asked.append(origins)
            return foretest.Forecast(log_returns=coming * np.where(origins <= 450, 1, 0.5))

    asked = []
    result = run({"it": {"model": Remembers, "published": DAY}})
    checked_alone = [origins[0] for origins in asked if len(origins) == 1 and origins[0] % 100]
    assert winners(result) == {"it"} and len(checked_alone) > 50
    assert np.mean(np.array(checked_alone) > 450) > 0.9


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("column", ["predicted", "p_up", "score", "volatility"])
@pytest.mark.parametrize("bars_left", [0, 2])
def test_a_day_at_the_very_end_leaves_nothing_to_win_on(tmp_path, column, bars_left):
    bars = market(symbols=5, bars=260)
    day = bars["S000"].index[-1 - bars_left].date()
    entry = knowing(tmp_path, column, bars, day) | {"published": day}
    top = {"top": {"rule": "top_k", "k": 1}}
    result = run({"it": entry, "drift": "drift"}, bars, strategies=top, benchmark="S001")
    assert "it" not in winners(result) and "before" in set(result.scores.publication["era"])
    assert rows_of(result.scores.forecasters, forecaster="it")["reason"].str.contains(str(day))[0]
