import numpy as np
import pytest
from records import equity_rows, make_record
from synthetic import ar1_returns, bars_from_returns, random_walk

from foretest.evaluation.backtests.curves import equity_curves
from foretest.evaluation.backtests.edge import MULTIPLES, Yardstick, edge_verdicts
from foretest.evaluation.significance import mean_test

NOISE, SIGNAL = ar1_returns(2000, 0.0), ar1_returns(2000, 0.2)
RISING, TRENDING = bars_from_returns(NOISE + 0.002), bars_from_returns(SIGNAL)


def account(bars, weights, name="mine", **options):
    return equity_rows(bars, "f", name, 0, weights, **options)


def accounts_of(bars, *rows):
    *accounts, hold = equity_curves(make_record({"A": bars}, 0, equity=rows))
    return [*accounts, hold], hold


def excess_of(curve, hold):
    [rows] = Yardstick(hold).excess_returns(curve.returns[None], curve)
    return dict(zip(MULTIPLES, rows, strict=True))


def verdict(bars, *rows):
    """Of the first."""
    return edge_verdicts(*accounts_of(bars, *rows), seed=0).iloc[0]


def test_each_bar_is_measured_against_the_mean_exposure_before_it():
    bars, weights = RISING.iloc[:50], np.random.default_rng(0).uniform(-1, 1, 50)
    (mine, hold), _ = accounts_of(bars, account(bars, weights))
    market, own = hold.returns, weights[:-1] * hold.returns
    known = np.r_[weights[0], weights]  # at the closes before each bar; the first stands in twice
    excess = excess_of(mine, hold)
    so_far = [known[: bar + 1].mean() for bar in range(49)]
    assert excess["mean exposure so far"] == pytest.approx(own - so_far * market)
    assert excess["mean exposure"] == pytest.approx(own - so_far[-1] * market)
    assert excess["beta"] == pytest.approx(own - np.polyfit(market, own, 1)[0] * market)


@pytest.mark.parametrize(
    ("weights", "cost_bps", "expected"),
    [
        (SIGNAL > 0, 3, "edge"),
        (SIGNAL > 0, 20, "no_evidence"),
        (SIGNAL > 0, 50, "worse"),
        (SIGNAL < 0, 0, "worse"),
    ],
)
def test_real_timing_is_an_edge_until_costs_eat_it(weights, cost_bps, expected):
    assert verdict(TRENDING, account(TRENDING, weights, cost_bps=cost_bps))["verdict"] == expected


@pytest.mark.parametrize("weight", [1.0, 0.5, 2.0, -1.0])
def test_a_constant_exposure_is_buy_and_hold(weight):
    found = verdict(RISING, account(RISING, weight, cost_bps=3))
    assert found["verdict"] == "no_evidence"
    assert "hardly ever differ" in found["reason"]


def test_hindsight_does_not_flatter_a_slow_contrarian():
    ours, hindsight = [], []
    for seed in range(100):
        bars = random_walk(1000, seed=seed)
        accounts, hold = accounts_of(bars, account(bars, bars["close"] < 100))
        ours.append(edge_verdicts(accounts, hold, seed)["verdict"][0] == "edge")
        excess = excess_of(accounts[0], hold)
        hindsight.append(mean_test(excess["mean exposure"]).p_above)
    assert sum(ours) <= 9 < sum(p_value <= 0.05 for p_value in hindsight)


def test_buying_late_into_a_rising_market_is_no_edge():
    late = account(RISING, np.arange(2000) > 1000)
    (mine, hold), _ = accounts_of(RISING, late)
    lagging = excess_of(mine, hold)["mean exposure so far"]
    assert lagging.mean() / lagging.std() * np.sqrt(2000) > 4
    assert verdict(RISING, late)["verdict"] == "no_evidence"


def test_holding_a_rising_market_only_between_closes_is_no_edge():
    rows = account(RISING, np.arange(2000) % 2).assign(exposure=0.0, gross_exposure=0.0)
    assert rows["equity"].iloc[-1] > 3 * rows["equity"].iloc[0]
    assert verdict(RISING, rows)["verdict"] == "no_evidence"


def test_losing_less_than_a_falling_market_is_no_edge():
    falling = bars_from_returns(SIGNAL - 0.003)
    found = verdict(falling, account(falling, SIGNAL > 0))
    assert found["p_value"] < 0.001
    assert found["verdict"] == "no_evidence"
    assert "lost money" in found["reason"]


@pytest.mark.parametrize("cash_rate", [0.08, -0.08])
def test_interest_on_idle_cash_sways_no_verdict(cash_rate):
    weights = 0.1 * (np.arange(2000) % 2)
    with_interest = verdict(RISING, account(RISING, weights, cash_rate=cash_rate))
    assert with_interest["verdict"] == "no_evidence"
    assert with_interest["p_value"] == pytest.approx(
        verdict(RISING, account(RISING, weights))["p_value"]
    )


def test_a_few_perfect_trades_are_too_short_a_sample():
    weights = np.zeros(2000)
    weights[np.argsort(NOISE[1:])[-10:]] = 1
    found = verdict(RISING, account(RISING, weights))
    assert found["verdict"] == "no_evidence"
    assert "too short" in found["reason"]


SHORT = TRENDING.iloc[:300]
MODEST = account(SHORT, SIGNAL[:300] > 0)


def test_a_modest_edge_does_not_survive_many_unrelated_trials():
    coins = np.random.default_rng(0).random((60, 300)) < 0.5
    found = verdict(SHORT, MODEST, *(account(SHORT, w, f"s{k}") for k, w in enumerate(coins)))
    assert verdict(SHORT, MODEST)["verdict"] == "edge"
    assert found["verdict"] == "no_evidence"
    assert "allowing for 61 trials" in found["reason"]


def test_it_survives_copies_of_itself():
    copies = [MODEST.assign(strategy=f"s{k}") for k in range(60)]
    assert verdict(SHORT, MODEST, *copies)["verdict"] == "edge"


def test_ruined_and_idle_trials_count():
    others = [account(SHORT, weight, f"s{k}") for k, weight in enumerate([0.0, 200.0] * 30)]
    table = edge_verdicts(*accounts_of(SHORT, MODEST, *others), seed=0)
    assert table["p_value"][0] == pytest.approx(min(61 * verdict(SHORT, MODEST)["p_value"], 1))
    assert table["reason"][1:3].tolist() == ["It never traded.", "It lost all of its capital."]
    assert table["verdict"][:3].tolist() == ["no_evidence", "no_evidence", "worse"]
