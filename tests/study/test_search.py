"""Grids, searches, seeds and ensembles."""

from collections import deque

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from small_studies import rows_of, run
from synthetic import ar1_returns, bars_from_returns

import foretest

# Returns persist for 400 bars, and then revert.
REGIMES = bars_from_returns(np.r_[ar1_returns(400, 0.6), ar1_returns(400, -0.6, seed=1)])
FOLDS = {"train": 200, "test": 200}


class Follow(foretest.Forecaster):
    slope: float = 0.0
    noise: float = 0.0

    def fit(self, past):
        self.error = self.noise * np.random.default_rng(self.seed).standard_normal()

    def predict(self, bars, origins):
        move = np.log(bars["close"]).diff().to_numpy()[origins]
        return bars["close"].to_numpy()[origins] * np.exp((self.slope + self.error) * move)


def predicted(result, label):
    return rows_of(result.forecasts, forecaster=label)["predicted"].to_numpy()


def test_a_search_picks_what_suited_each_folds_past_and_not_its_future():
    entry = {"model": Follow, "search": {"slope": [-0.6, 0.0, 0.6]}}
    result = run(REGIMES, {"searched": entry, "up": Follow(slope=0.6)}, walk_forward=FOLDS)
    # Fold 1 trades the reverting bars, but has seen only the persistent ones.
    assert result.picks[["fold", "value"]].to_numpy().tolist() == [
        [0, "0.6"],
        [1, "0.6"],
        [2, "-0.6"],
    ]
    np.testing.assert_array_equal(
        predicted(result, "searched")[:400], predicted(result, "up")[:400]
    )


def test_tpe_is_seeded_and_finds_the_true_coefficient():
    entry = {
        "model": Follow,
        "validation": 0.5,
        "search": {"slope": {"low": -1.0, "high": 1.0}, "trials": 25},
    }
    first, second = (
        run(REGIMES.iloc[:400], {"f": entry}, walk_forward={"holdout": 20}) for _ in range(2)
    )
    pd.testing.assert_frame_equal(first.picks, second.picks)
    assert float(first.picks["value"].item()) == pytest.approx(0.6, abs=0.15)


def test_a_strategys_search_uses_only_earlier_folds():
    strategies = {"tuned": {"rule": "threshold", "search": {"threshold_bps": [0, 5000]}}}
    bars = bars_from_returns(np.r_[ar1_returns(300, 0.6), ar1_returns(500, -0.8, seed=1)])
    result = run(
        bars, {"up": Follow(slope=0.6)}, walk_forward=FOLDS | {"test": 100}, strategies=strategies
    )
    picks = rows_of(result.picks, forecaster="up").set_index("fold")["value"]
    assert 0 not in picks.index
    assert (picks[1], picks[5]) == ("0", "5000")
    stands_aside = bars.index[200 + 100 * picks[picks == "5000"].index[0] + 1]
    assert rows_of(result.fills, forecaster="up")["time"].max() <= stands_aside


class Sided(bt.Strategy):
    params = (("side", 1),)

    def __init__(self):
        if self.p.side == 0:
            raise bt.errors.StrategySkipError
        self.weight = 0.5 * self.p.side

    def next(self):
        self.order_target_percent(target=self.weight)

    def stop(self):
        print("finished")


def searched_sides(bars, sides=(1, -1)):
    strategies = {"tuned": {"rule": Sided, "search": {"side": list(sides)}}}
    return run(bars, {}, walk_forward={"train": 10, "test": 50}, strategies=strategies)


@pytest.mark.parametrize(
    ("crash", "picks"), [(-1, ["-1", "-1"]), (0, ["1", "-1"]), (9, ["1", "-1"])]
)
def test_a_strategys_search_sees_every_bar_before_the_fold_and_none_of_it(crash, picks):
    returns = np.tile([0.002, 0.0], 80)
    returns[60 + crash] = -0.3  # fold 1 begins at bar 60
    assert searched_sides(bars_from_returns(returns)).picks["value"].tolist() == picks


def test_a_plain_strategy_trades_the_best_of_the_earlier_folds_on_one_account(capsys):
    bars = bars_from_returns(ar1_returns(610, 0) + np.repeat([0.003, -0.003], [160, 450]))
    result = searched_sides(bars)
    assert capsys.readouterr().out == "finished\n"
    fixed = run(
        bars,
        {},
        walk_forward={"train": 10, "test": 50},
        strategies={"fixed": {"rule": Sided, "grid": {"side": [1, -1]}}},
    )
    returns = fixed.equity.pivot(index="time", columns="strategy", values="equity").pct_change()
    sharpe = (returns.expanding().mean() / returns.expanding().std()).shift().iloc[50::50]
    sides = np.where(sharpe["fixed[side=1]"] > sharpe["fixed[side=-1]"], 1, -1)
    assert result.picks["value"].astype(int).tolist() == sides.tolist() and len(set(sides)) == 2
    orders = rows_of(result.orders, strategy="tuned")
    assert orders["target"].tolist() == (0.5 * np.repeat([1, *sides], 50)).tolist()


def test_a_candidate_that_the_strategy_skips_is_never_picked():
    choppy = bars_from_returns(np.tile([0.0001, -0.0001], 60))  # both sides lose their costs
    assert "0" not in set(searched_sides(choppy, [0, 1, -1]).picks["value"])


def test_a_setting_that_no_later_pick_could_reach_is_refused():
    class Once(bt.Strategy):
        params = (("size", 1),)

        def nextstart(self):
            self.size = self.p.size

        def next(self):
            self.buy(size=self.size)

    with pytest.raises(foretest.ForetestError, match=r"search\.size: Once reads size only in next"):
        run(None, {}, strategies={"it": {"rule": Once, "search": {"size": [1, 2]}}})


def test_every_variant_of_a_grid_counts_as_a_trial():
    forecasters = {"f": {"model": Follow, "grid": {"slope": [-0.5, 0.2, 0.5]}}}
    strategies = {"s": {"rule": "threshold", "grid": {"threshold_bps": [0, 10]}}}
    assert run(REGIMES, forecasters, strategies=strategies).scores.trials == 6


def test_seeds_are_one_trial_with_their_spread_reported():
    def seeded(*seeds):
        entry = {"model": Follow, "noise": 0.3, "seeds": seeds}
        return run(REGIMES, {"f": entry}, walk_forward=FOLDS, strategies={"s": "proportional"})

    both, singles = seeded(1, 2), [seeded(1), seeded(2)]
    assert both.scores.trials == 1
    np.testing.assert_allclose(
        predicted(both, "f"), np.mean([predicted(each, "f") for each in singles], axis=0)
    )
    returns = [
        rows_of(each.scores.backtests, forecaster="f")["total_return"].item() for each in singles
    ]
    spread = rows_of(both.seeds, metric="total_return").iloc[0]
    assert (spread["seeds"], spread["mean"]) == (2, pytest.approx(np.mean(returns)))
    assert spread["std"] == pytest.approx(np.std(returns, ddof=1))
    assert spread["std"] > 0


def test_an_ensemble_is_the_weighted_mean_of_its_members():
    forecasters = {
        "mix": {"model": "ensemble", "members": ["f", "naive"], "weights": [3, 1]},
        "f": {"model": Follow, "grid": {"slope": [0.2, 0.8]}},
    }
    result = run(REGIMES, forecasters)
    low, high, naive = (
        predicted(result, label) for label in ("f[slope=0.2]", "f[slope=0.8]", "naive")
    )
    np.testing.assert_allclose(predicted(result, "mix"), (1.5 * low + 1.5 * high + naive) / 4)


def test_an_ensemble_of_prices_and_probabilities_is_refused():
    forecasters = {"knn": "knn", "mix": {"model": "ensemble", "members": ["knn", "naive"]}}
    with pytest.raises(foretest.ForetestError, match=r"mix: .*one ensemble of each kind"):
        run(None, forecasters)


def test_interest_on_cash_does_not_make_a_search_pick_idleness():
    """Never trading earns the rate with no risk, and so would have a boundless Sharpe ratio."""
    strategies = {"tuned": {"rule": "threshold", "search": {"threshold_bps": [5000, 0]}}}
    bars, follow = bars_from_returns(ar1_returns(600, 0.6)), {"up": Follow(slope=0.6)}
    result = run(bars, follow, strategies=strategies, broker={"cash_rate": 0.03})
    assert set(rows_of(result.picks, forecaster="up")["value"]) == {"0"}


class BuildsOnce(bt.Strategy):
    params = (("period", 20),)

    def __init__(self):
        self.closes = None

    def next(self):
        if self.closes is None:
            self.closes = deque(maxlen=self.p.period)
        self.closes.append(self.data.close[0])
        self.order_target_size(target=int(self.closes[-1] > np.mean(self.closes)))


class CountsPastIt(bt.Strategy):
    params = (("period", 20),)

    def __init__(self):
        self.bars = 0

    def next(self):
        self.bars += 1
        if self.bars == self.p.period:
            self.bars = 0
            self.order_target_size(target=int(not self.position))


def searched_period(rule):
    strategies = {"tuned": {"rule": rule, "search": {"period": [7]}}}
    bars = bars_from_returns(ar1_returns(400, 0))
    return run(bars, {}, walk_forward={"train": 10, "test": 50}, strategies=strategies)


def test_picks_that_the_strategy_ignores_are_not_reported_as_traded():
    with pytest.raises(foretest.ForetestError, match="picks had no effect"):
        searched_period(BuildsOnce)


def test_a_strategy_that_a_new_pick_stalls_is_pointed_out():
    notes = searched_period(CountsPastIt).notes
    assert any("placed no order after" in note.text for note in notes)
