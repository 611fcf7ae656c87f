import numpy as np
import pytest
import statsmodels.api as sm
from records import forecast_rows, make_record, outcomes_of
from scipy import stats
from synthetic import ar1_returns, bars_from_returns, random_walk

from foretest.evaluation.forecasts.skill import compare_losses, skill_verdicts
from foretest.evaluation.score import score

RETURNS = ar1_returns(3000, 0.2)
BARS = bars_from_returns(RETURNS)


def verdict(bars=BARS, **forecast):
    return skill_verdicts([compare_losses([outcomes_of(bars, **forecast)])]).iloc[0]


def newey_west_t(gains, lags):
    fit = sm.OLS(gains, np.ones(len(gains))).fit(cov_type="HAC", cov_kwds={"maxlags": lags})
    return fit.tvalues[0]


def as_t(p_value):
    return stats.norm.isf(p_value / 2)


@pytest.mark.parametrize("step", [1, 5])
def test_it_is_close_to_the_textbook_diebold_mariano_test(step):
    forecast = 0.25 * RETURNS[:-step]
    move = np.log(BARS["close"]).diff(step).to_numpy()[step:]
    expected = newey_west_t(move**2 - (move - forecast) ** 2, lags=4 * step)
    found = verdict(moves=0.25 * RETURNS, step=step)
    assert as_t(found["p_value"]) == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize(
    ("moves", "expected"),
    [(0.2 * RETURNS, "better"), (-0.2 * RETURNS, "worse"), (1e-3 * RETURNS[::-1], "no_different")],
)
def test_verdicts_on_prices(moves, expected):
    assert verdict(moves=moves)["verdict"] == expected


def test_the_right_direction_with_far_too_large_a_size_is_worse():
    assert verdict(moves=RETURNS)["verdict"] == "worse"


@pytest.mark.parametrize("step", [2, 5, 20])
def test_booking_by_bar_changes_sides_exactly_where_the_squared_error_does(step):
    forecast = RETURNS[:-step]
    move = np.log(BARS["close"]).diff(step).to_numpy()[step:]
    even = 2 * (forecast @ move) / (forecast @ forecast)
    assert "lower" in verdict(moves=0.999 * even * RETURNS, step=step)["reason"]
    assert "higher" in verdict(moves=1.001 * even * RETURNS, step=step)["reason"]


def test_a_classifier_is_tested_on_brier_loss_against_the_base_rate():
    p_up, rose = stats.norm.cdf(0.2 * RETURNS / 0.01), RETURNS[1:] > 0
    expected = newey_west_t((rose - 0.5) ** 2 - (rose - p_up[:-1]) ** 2, lags=4)
    found = verdict(p_up=p_up)
    assert found["verdict"] == "better"
    assert as_t(found["p_value"]) == pytest.approx(expected, rel=0.2)
    assert verdict(p_up=1 - p_up)["verdict"] == "worse"


def test_knowing_only_that_markets_rise_is_no_skill():
    rising = bars_from_returns(ar1_returns(3000, 0) + 0.003)
    assert verdict(rising, p_up=0.62, base_rate=0.62)["verdict"] == "no_different"
    assert verdict(rising, p_up=0.62, base_rate=0.5)["verdict"] == "no_different"


def test_a_coin_gets_no_credit_for_an_unlucky_training_window():
    found = verdict(random_walk(3000), p_up=0.5, base_rate=0.65)
    assert found["verdict"] == "no_different"
    assert "coin" in found["reason"]


def test_more_comparisons_demand_more_evidence():
    short = BARS.iloc[:400]
    good = outcomes_of(short, moves=0.1 * RETURNS[:400])
    noise = np.random.default_rng(0).normal(0, 1e-5, (99, 400))
    blocks = [good, *(outcomes_of(short, moves=each) for each in noise)]
    comparisons = [compare_losses([block]) for block in blocks]
    alone, among = (skill_verdicts(some).iloc[0] for some in (comparisons[:1], comparisons))
    assert among["p_value"] == pytest.approx(min(100 * alone["p_value"], 1))
    assert (alone["verdict"], among["verdict"]) == ("better", "no_different")
    assert "100 comparisons" in among["reason"]


def test_copies_of_a_symbol_add_no_evidence():
    def pooled(symbols):
        rows = [forecast_rows(name, BARS, "mine", 2500, moves=0.1 * RETURNS) for name in symbols]
        table = score(make_record(dict.fromkeys(symbols, BARS), 2500, rows), 0).forecasters
        return table.iloc[1][["p_value", "hit_low", "hit_high"]].tolist()

    assert pooled("ABCD") == pytest.approx(pooled("A"), rel=0.02)


@pytest.mark.parametrize(("bars", "step", "needed"), [(30, 1, 30), (154, 5, 150), (3, 5, 150)])
def test_a_short_sample_says_so_even_for_a_perfect_forecast(bars, step, needed):
    short = BARS.iloc[:bars]
    perfect = np.log(short["close"].shift(-step) / short["close"]).fillna(0).to_numpy()
    found = verdict(short, moves=perfect, step=step)
    assert found["verdict"] == "no_different"
    assert f"too short: a test needs {needed} scored bars" in found["reason"]


def test_a_copy_of_naive_is_not_tested():
    found = verdict(moves=0.0)
    assert found["verdict"] == "no_different"
    assert np.isnan(found["p_value"])


def test_an_exact_forecast_of_steady_growth_is_better():
    assert verdict(bars_from_returns(np.full(100, 0.001)), moves=0.001)["verdict"] == "better"
