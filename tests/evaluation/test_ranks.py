"""Rank IC, quantiles and turnover against pandas, and what a score's `better` must survive."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from records import forecast_rows, make_record, score_rows
from small_studies import rows_of
from universes import WARM_UP, universe, weekly

from foretest.core.market.facts import Flaw
from foretest.core.scores import QUANTILES
from foretest.evaluation.forecasts.ranks import ranks_by_date
from foretest.evaluation.forecasts.skill import compare_ranks, skill_verdicts
from foretest.evaluation.score import describe, score
from foretest.evaluation.significance import mean_test

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
MARKET = universe(20, 260, planted=0.002)


def record_of(market, step=1, *, others=(), facts=None, **scores):
    rows = [score_rows(market.close, name, table, step=step) for name, table in scores.items()]
    return make_record(market.bars(**facts or {}), 0, [*rows, *others])


def row_of(scores, label):
    return scores.forecasters.set_index("forecaster").loc[label]


def spearman(scores, returns):
    both = scores.notna() & returns.notna()
    return scores[both].rank(axis=1).corrwith(returns[both].rank(axis=1), axis=1).dropna()


def ahead(market, start, step):
    prices = market.close if start == "close" else market.open.shift(-1)
    return prices.shift(-step) / prices - 1


def judged(market, scores, step=1, first=0):
    (ranking,) = market.rankings({"mine": scores}, step, first)
    return ranking, skill_verdicts([compare_ranks(ranking)]).iloc[0]


@pytest.fixture(scope="module")
def scores():
    return score(record_of(MARKET, 3, mine=MARKET.factor), seed=0)


@pytest.mark.parametrize("start", ["close", "open"])
@pytest.mark.parametrize("step", [1, 3, 63])
def test_ic_and_quantiles_at_each_step_are_those_of_pandas(scores, start, step):
    returns = ahead(MARKET, start, step).dropna()
    ic = spearman(MARKET.factor, returns)
    fifths = MARKET.factor.apply(pd.qcut, axis=1, q=5, labels=False)
    excess = returns.sub(returns.mean(axis=1), axis=0)
    by_fifth = [1e4 * excess[fifths == fifth].mean(axis=1).mean() for fifth in range(5)]

    found = rows_of(scores.ranks, start=start, step=step).iloc[0]
    assert found["dates"] == len(ic)
    assert (found.rank_ic, found.ic_ratio) == pytest.approx((ic.mean(), ic.mean() / ic.std()))
    assert list(found[list(QUANTILES)]) == pytest.approx(by_fifth)
    if step == 3:
        own, suffix = row_of(scores, "mine"), "_open" if start == "open" else ""
        assert own[f"rank_ic{suffix}"] == pytest.approx(ic.mean())
        assert own[f"ic_ratio{suffix}"] == pytest.approx(ic.mean() / ic.std())
        assert own[f"spread{suffix}_bps"] == pytest.approx(by_fifth[-1] - by_fifth[0])


def test_hits_turnover_and_alpha_are_those_of_pandas(scores):
    found, returns = row_of(scores, "mine"), ahead(MARKET, "close", 3).dropna()
    factor = MARKET.factor.loc[returns.index]
    above = [table.gt(table.median(axis=1), axis=0) for table in (factor, returns)]
    assert found["n"] == found["calls"] == returns.size
    assert found.hit_low < found.hit_ratio < found.hit_high
    assert found.hit_ratio == pytest.approx((above[0] == above[1]).to_numpy().mean())

    ranks = factor.rank(axis=1)
    new = [(held & ~held.shift(3, fill_value=False))[3:] for held in (ranks <= 4, ranks > 16)]
    assert found.rank_turnover == pytest.approx(sum(new).sum(axis=1).mean() / 8)

    later = ahead(MARKET, "open", 3).dropna()
    earned = ((ranks - 10.5) / 50 * later).dropna().sum(axis=1)
    assert found.alpha_bps == pytest.approx(1e4 * np.polyfit(later.mean(axis=1), earned, 1)[1])


def test_ic_in_groups_leaves_out_a_bet_on_groups():
    market = universe(24, 80)
    returns = ahead(market, "close", 1).dropna()
    by_sector = returns.T.groupby(market.sectors).transform("mean").T.reindex(market.close.index)
    dates = ranks_by_date(record_of(market, mine=by_sector + 1e-9 * market.factor))
    within = [spearman(market.factor.iloc[:, n::8], returns.iloc[:, n::8]) for n in range(8)]
    assert_allclose(dates["group_ic"], sum(within) / 8, atol=1e-12)
    assert dates["rank_ic"].mean() > 0.4 > 0.1 > abs(dates["group_ic"].mean())


def test_holes_ties_and_strangers_to_the_universe():
    rng = np.random.default_rng(0)
    given = weekly(MARKET.factor.round()).mask(rng.random(MARKET.close.shape) < 0.2)
    members = rng.random(MARKET.close.shape) < 0.8
    dates = ranks_by_date(record_of(MARKET, 5, facts={"member": members}, mine=given))
    expected = spearman(given.where(members), ahead(MARKET, "close", 5))
    assert list(dates["time"]) == list(expected.index)
    assert_allclose(dates["rank_ic"], expected, atol=1e-12)


def test_a_symbol_that_dies_counts_to_its_last_close():
    """The favourite crashes on its last bar. Dropping it would hide the score's worst calls."""
    close = MARKET.close.copy()
    close.iloc[100, 0] *= 0.1
    close.iloc[101:, 0] = np.nan
    market = replace(MARKET, close=close).without(close.isna())
    given = market.factor.assign(S000=9.0).where(close.notna())
    ranking, _ = judged(market, given, step=10)
    counted = spearman(given, close.ffill().shift(-10) / close)
    assert_allclose(ranking.from_close.ic, counted, atol=1e-12)
    assert counted.mean() < spearman(given, close.shift(-10) / close).mean()


@pytest.mark.parametrize(("paid", "futures"), [(0.7, set()), (0, set()), (0.7, {"S000"})])
def test_a_symbol_that_dies_earns_the_delisting_return_unless_it_is_a_future(paid, futures):
    close = MARKET.close.copy()
    close.iloc[101:, 0] = np.nan
    market = MARKET.without(close.isna())
    given = market.factor.assign(S000=9.0).where(close.notna())
    record = record_of(market, 10, mine=given)
    dying = replace(record.market, delisting_return=paid - 1, futures=futures)
    record, paid = replace(record, market=dying), 1 if futures else paid
    counted = spearman(given, close.fillna(paid * close.iloc[100, 0]).shift(-10) / close)
    assert_allclose(ranks_by_date(record)["rank_ic"], counted, atol=1e-12)


def test_a_return_from_the_open_starts_where_an_order_could_trade():
    flaws = np.zeros(MARKET.close.shape)
    flaws[50::7, :5], flaws[51::7, :2] = Flaw.LOCKED_UP, Flaw.NO_TRADE
    (ranking,) = MARKET.rankings({"mine": MARKET.factor}, flaws=flaws)
    moves = np.log(MARKET.open.shift(-1) / MARKET.open)
    over_market = moves.sub(moves.mean(axis=1), axis=0).mask(flaws > 0).bfill().shift(-1)
    expected = spearman(MARKET.factor, over_market)
    assert_allclose(ranking.from_open.ic[:240], expected[:240], atol=1e-12)


def test_a_holiday_on_the_last_date_is_no_death():
    missing = np.zeros(MARKET.close.shape, bool)
    missing[[50, -1], 0] = True
    dates = ranks_by_date(record_of(MARKET.without(missing), mine=MARKET.factor))
    assert list(dates["symbols"][-2:]) == [20, 19]


def test_longer_bars_in_a_rising_market_make_no_ic():
    """Half the symbols have a bar a week, in which they gain five times as much."""
    full = universe(40, 800, drift=0.004)
    is_weekly = np.isin(full.betas.argsort().argsort() % 4, [0, 3])  # of the same mean beta
    market = full.without(is_weekly & (full.close.index.day_of_week != 4)[:, None])
    given = (0 * market.close + is_weekly).where(market.close.notna())
    own_bars = market.close.apply(lambda close: close.dropna().pct_change().shift(-1))
    assert spearman(weekly(given), own_bars).mean() > 0.15
    ranking, found = judged(market, given)
    assert abs(ranking.from_close.ic.mean()) < 0.04
    assert found.verdict == "no_different"


def test_an_open_that_came_before_the_last_close_is_not_traded():
    """The first five open again at 20:00, an hour before the others close, except on Fridays."""
    is_early = np.arange(20) < 5
    hours = {"opens": np.where(is_early, -4, 14), "closes": np.where(is_early, 3, 21)}
    facts = {name: 3600.0 * each for name, each in hours.items()}
    (ranking,) = MARKET.rankings({"mine": MARKET.factor}, **facts)
    later = np.log1p(ahead(MARKET, "open", 1))
    is_missed = is_early & (later.index.day_of_week != 4)[:, None]
    # The market's move is not taken out of the others' returns, as some of it came before.
    earned = later.mask(is_missed, later.shift(-1))
    assert_allclose(ranking.from_open.ic, spearman(MARKET.factor, earned), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [
        ("reversal", {"bounce": 0.01}, "from the close, but"),
        ("high beta", {"drift": 0.004}, "but in mean returns"),
    ],
)
def test_ranks_that_can_be_foreseen_but_earn_nothing_are_not_better(name, settings, reason):
    market = universe(40, 700, **settings)
    ranking, found = judged(market, market.idle_scores()[name], first=WARM_UP)
    assert mean_test(ranking.from_close.ic).p_above < 0.001
    assert found.verdict == "no_different"
    assert reason in found.reason


def test_a_low_median_is_no_low_mean():
    """Every price is a martingale, and the wild ones mostly fall a little and seldom leap."""
    rng, is_wild = np.random.default_rng(0), np.arange(20) < 10
    leaps = np.where(rng.random(MARKET.close.shape) < 0.1, 0.09, -0.01)
    close = 0 * MARKET.close + np.cumprod(1 + leaps * np.where(is_wild, 1, 0.1), axis=0)
    close *= np.cumprod(1 + rng.normal(0, 0.002, close.shape), axis=0)
    market = replace(MARKET, open=close.shift().bfill(), close=close)
    ranking, found = judged(market, 0 * close + ~is_wild)
    assert ranking.from_open.ic.mean() > 0.3
    assert found.verdict == "no_different"


@pytest.mark.parametrize(("is_weekly", "overlap"), [(False, 21), (True, 5)])
def test_overlap_counts_the_dates_that_share_a_bar(is_weekly, overlap):
    _, found = judged(MARKET, weekly(MARKET.factor) if is_weekly else MARKET.factor, step=21)
    assert f"a test needs {30 * overlap} scored dates" in found.reason


def test_a_slow_score_of_nothing_is_seldom_better_or_worse():
    """Neighbouring dates share nine bars in ten, and nearly the same order."""
    markets = (universe(10, 400, seed=seed) for seed in range(40))
    verdicts = [judged(market, market.factor, step=10)[1].verdict for market in markets]
    assert verdicts.count("no_different") >= 36


def test_scores_are_judged_in_one_family_and_get_no_rows_by_symbol():
    given = {"mine": MARKET.factor, "upside down": -MARKET.factor, "flat": 0 * MARKET.factor}
    priced = [
        forecast_rows(symbol, bars, label, 0, **{units: offset + 0.002 * MARKET.factor[symbol]})
        for label, units, offset in (("prices", "moves", 0), ("odds", "p_up", 0.5))
        for symbol, bars in MARKET.bars().items()
    ]
    record = record_of(MARKET, others=priced, **given)
    found = score(record, seed=0)
    table = found.forecasters.set_index("forecaster")
    assert list(table.loc[list(given), "verdict"]) == ["better", "worse", "no_different"]
    assert "allowing for 4 comparisons" in table.loc["mine", "reason"]
    assert "never put 5 or more symbols in an order" in table.loc["flat", "reason"]
    assert_allclose(table.loc[["prices", "odds"], "rank_ic"], table.loc["mine", "rank_ic"])
    assert table.loc["prices", "reason"].startswith("Its error is lower")
    assert np.isnan(table.loc["naive", "rank_ic"])
    for by_symbol in (found.forecasts, found.all_steps, found.folds):
        assert set(by_symbol["forecaster"]) == {"naive", "prices", "odds"}
    assert found.headline.startswith("mine ranked the symbols better than luck explains, with a")
    quick = describe(record)[0].set_index("forecaster")[["rank_ic", "hit_ratio"]]
    pd.testing.assert_frame_equal(quick, table[list(quick)], check_like=True)


@pytest.mark.parametrize(
    ("symbols", "headline"),
    [(4, "No ranking could be tested"), (10, "No score shows skill at ranking the symbols. Noth")],
)
def test_the_headline_of_a_score_without_skill(symbols, headline):
    market = universe(symbols, 100)
    assert score(record_of(market, mine=market.factor), seed=0).headline.startswith(headline)
