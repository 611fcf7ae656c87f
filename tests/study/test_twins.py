"""Variants of a grid that come out the same are shown and counted once."""

import pandas as pd
import pytest
from small_studies import rows_of, run, study
from synthetic import random_walk

import foretest

THRESHOLDS = {"s": {"rule": "threshold", "grid": {"threshold_bps": [0, 10, 20]}}}


class Follow(foretest.Forecaster):
    slope: float = 0.5
    unused: int = 0

    def predict(self, bars, origins):
        close = bars["close"].to_numpy()
        return close[origins] * (close[origins] / close[origins - 1]) ** self.slope


class Classify(Follow):
    def predict(self, bars, origins):
        close = bars["close"].to_numpy()
        return foretest.Forecast(p_up=0.4 + 0.2 * (close[origins] > close[origins - 1])[:, None])


def pairs(table):
    return list(table.groupby(["forecaster", "strategy"], sort=False).groups)


def twin_notes(result):
    return [(note.subject, note.text) for note in result.notes if "only the first" in note.text]


def test_a_setting_that_cannot_act_changes_no_score():
    gridded = run(None, {"c": Classify}, strategies=THRESHOLDS)
    single = run(None, {"c": Classify}, strategies={"s": "threshold"})
    assert gridded.scores.trials == 1
    pd.testing.assert_frame_equal(
        *(each.scores.backtests.drop(columns="strategy") for each in (gridded, single))
    )
    assert twin_notes(gridded) == [
        (
            "s",
            "These traded the same under c, so only the first is shown and counted: "
            "s[threshold_bps=0] = s[threshold_bps=10] = s[threshold_bps=20].",
        )
    ]


def test_it_still_counts_for_a_forecaster_on_which_it_acts():
    config = study(None, {"c": Classify, "f": Follow}, strategies=THRESHOLDS)
    result, signal = foretest.run(config, save=False, jobs=1), foretest.signal(config, jobs=1)
    assert result.scores.trials == 1 + 3
    assert pairs(result.equity) == pairs(result.scores.backtests)
    # A job that follows one variant must find it every day, twin or not.
    assert len(set(pairs(signal.positions))) == 3 * 3 + 1


def test_forecasters_that_are_twins_count_once_but_all_feed_an_ensemble():
    grid = {"slope": [-0.5, 0.5], "unused": [1, 2]}
    mix = {"model": "ensemble", "members": ["f[slope=0.5,unused=2]", "naive"]}
    result = run(None, {"f": {"model": Follow, "grid": grid, "seeds": [1, 2]}, "mix": mix})
    kept = ["f[slope=-0.5,unused=1]", "f[slope=0.5,unused=1]"]
    assert [each.label for each in result.forecasters] == ["naive", *kept, "mix"]
    assert (result.scores.trials, result.seeds["forecaster"].unique().tolist()) == (3, kept)
    [(subject, text)] = twin_notes(result)
    assert subject == "f" and f"; {kept[1]} = f[slope=0.5,unused=2]." in text


def test_the_spread_over_seeds_is_given_for_the_backtests_that_are_shown():
    result = run(None, {"c": {"model": Classify, "seeds": [1, 2]}}, strategies=THRESHOLDS)
    assert set(result.seeds["strategy"]) == {"", "s[threshold_bps=0]"}


def test_stops_that_were_never_reached_are_no_twins():
    strategies = {"s": {"rule": "buy_and_hold", "grid": {"stop_loss": [0.8, 0.9]}}}
    signal = foretest.signal(study(None, {}, strategies=strategies), jobs=1)
    entry = random_walk(500)["open"].iloc[201] * 1.0002
    assert signal.pending_orders["price"].tolist() == pytest.approx([0.2 * entry, 0.1 * entry])


def test_the_report_and_the_audit_work_with_twins(tmp_path):
    forecasters = {"c": {"model": Classify, "grid": {"unused": [1, 2]}}, "f": Follow}
    grid = {"threshold_bps": [0, 10], "short": [False, True]}
    config = study(None, forecasters, strategies={"s": {"rule": "threshold", "grid": grid}})
    result = foretest.run(config, out=tmp_path / "run", jobs=1)
    assert len(rows_of(result.leaderboard, forecaster="c[unused=1]")) == 2
    assert "c[unused=1] = c[unused=2]" in (result.path / "report.html").read_text("utf-8")
    audit = foretest.audit(config, cuts=2, jobs=1)
    assert audit.passed and "c[unused=2] under s[threshold_bps=10,short=true]" in audit.subjects
