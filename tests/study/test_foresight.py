"""Data that shows the future earns no good verdict, and real skill beside it keeps its own."""

import numpy as np
import pandas as pd
import pytest
from foresights import (
    around_the_clock,
    at_any_prices,
    largest_each_year,
    split_adjusted,
    survivors,
    with_a_target,
)
from markets import market
from small_studies import rows_of, run
from synthetic import ar1_returns, bars_from_returns

import foretest
from foretest.core.market.panel import Panel
from foretest.study.foresight import second_run
from foretest.study.foresight.hours import closing_order, keep_other_clocks, may_overlap
from foretest.study.foresight.kinds import (
    AdjustedLevels,
    EarlyMembers,
    ForetellingColumns,
    OtherClocks,
    OverlappingBars,
    SurvivorsTables,
)

SIDES = {"sides": {"rule": "quantile", "share": 0.3, "short": True}}
HOURS = {"E*": {"session": "00:00-24:00 Etc/GMT-8"}, "W*": {"session": "00:00-24:00 UTC"}}
PLANTED = market(24, 300, planted=0.12)


def factors(**formulas):
    return {label: {"model": "factor", "formula": each} for label, each in formulas.items()}


def scored(data, forecasters, strategies=SIDES, train=20, **more):
    folds = {"train": train, "test": 2000}
    return run(
        None, forecasters, data=data, strategies=strategies, walk_forward=folds, **more
    ).scores


def rows(scores, label):
    return [rows_of(t, forecaster=label).iloc[0] for t in (scores.forecasters, scores.backtests)]


def assert_withheld(scores, label, rests_on):
    forecaster, backtest = rows(scores, label)
    assert (forecaster.verdict, backtest.verdict) == ("no_different", "no_evidence")
    assert forecaster.reason == backtest.reason
    assert backtest.reason.startswith(f"Its gain rests on {rests_on}: ")


def assert_kept(scores, label):
    assert [row.verdict for row in rows(scores, label)] == ["better", "edge"]


def only_survivors_have(column, bars):
    kept = survivors(bars)
    return {s: each if s in kept else each.drop(columns=column) for s, each in bars.items()}


@pytest.fixture
def second_runs(monkeypatch):
    """The record of each."""
    records, judge = [], second_run.judge

    def spy(record, seed):
        records.append(record)
        return judge(record, seed)

    monkeypatch.setattr(second_run, "judge", spy)
    return records


def test_an_honest_study_is_run_once(second_runs):
    assert_kept(scored({"files": PLANTED}, factors(value="value")), "value")
    assert not second_runs


def test_a_column_that_holds_the_future(second_runs):
    forecasters = factors(leak="rank(target)", value="value", idle="noise")
    scores = scored({"files": with_a_target(PLANTED)}, forecasters)
    assert_withheld(scores, "leak", ForetellingColumns.rests_on)
    assert_kept(scores, "value")
    [record] = second_runs
    assert len(record.ledgers) == len(scores.backtests), "the losers still count as trials"
    assert {each.label for each in record.forecasters} == {"naive", *forecasters}


def test_real_skill_on_one_symbol_does_not_cover_for_foresight_on_another():
    class Both(foretest.Forecaster):
        trusted = True

        def predict(self, bars, origins):
            moves = (bars["close"].pct_change() / 2 + bars["target"]).fillna(0).to_numpy()
            return foretest.Forecast(log_returns=moves[origins, None])

    returns = {"REAL": ar1_returns(600, 0.6), "LEAK": ar1_returns(600, 0.0, seed=1)}
    bars = with_a_target({name: bars_from_returns(own) for name, own in returns.items()})
    bars["REAL"]["target"] = 0.0
    scores = scored({"files": bars}, {"both": Both}, {"long": "threshold"}, train=200)
    steps = rows_of(scores.forecasts, forecaster="both").set_index("symbol")
    assert dict(steps["verdict"]) == {"REAL": "better", "LEAK": "no_different"}
    assert ForetellingColumns.rests_on in steps.loc["LEAK", "reason"]


def test_a_table_of_survivors():
    forecasters = factors(listed="fill(0 * noise + 1, 0)", value="value + fill(noise, 0) / 9")
    scores = scored({"files": only_survivors_have("noise", PLANTED)}, forecasters)
    assert_withheld(scores, "listed", SurvivorsTables.rests_on)
    assert_kept(scores, "value")


def test_groups_of_survivors_reach_only_those_that_read_them(second_runs):
    groups = pd.DataFrame({"symbol": survivors(PLANTED), "group": "all"})
    data = {"files": PLANTED, "groups": groups}
    assert_kept(scored(data, factors(value="value")), "value")
    assert not second_runs
    scores = scored(data, factors(grouped="fill(0 * group_rank(value) + 1, 0)"))
    assert_withheld(scores, "grouped", SurvivorsTables.rests_on)
    assert "those without a group went on to do worse" in rows(scores, "grouped")[0].reason


@pytest.mark.parametrize("splits", [{}, {"S000": {"2015-06-01": 2}}], ids=["none", "one"])
def test_the_level_of_prices_whose_splits_are_not_stated(splits):
    bars = split_adjusted(PLANTED)
    if splits:
        bars["S000"].loc[:"2015-05-29", ["open", "high", "low", "close"]] *= 2
    scores = scored({"files": bars, "splits": splits}, factors(cheap="-close", value="value"))
    assert_withheld(scores, "cheap", AdjustedLevels.rests_on)
    assert_kept(scores, "value")


def test_the_level_of_prices_whose_splits_are():
    bars, splits = at_any_prices(24, 300), {}
    for symbol in survivors(bars, 0.4):
        bars[symbol].iloc[-2:, :4] /= 20
        splits[symbol] = {f"{bars[symbol].index[-2]:%F}": 20}
    scores = scored({"files": bars, "splits": splits}, factors(cheap="-close"))
    assert_withheld(scores, "cheap", AdjustedLevels.rests_on)


def test_a_universe_that_is_known_early():
    data = largest_each_year(market(60, 750, planted=0.05, seed=1), early=True)
    scores = scored(data, factors(small="-cap", value="value"), train=260)
    assert_withheld(scores, "small", EarlyMembers.rests_on)
    assert_kept(scores, "value")


def test_markets_that_overlap_without_their_hours_and_with_them():
    data, reversal = {"files": around_the_clock(4, 5, 600, freq="D")}, factors(back="-returns")
    assert_withheld(scored(data, reversal), "back", OverlappingBars.rests_on)
    forecaster, backtest = rows(scored(data, reversal, instruments=HOURS), "back")
    assert forecaster.verdict == "no_different"
    assert "rests on" not in forecaster.reason + backtest.reason
    assert backtest.verdict != "edge"
    assert forecaster.rank_ic > 0.1
    assert abs(forecaster.rank_ic_open) < 0.04, "the market's next move was partly seen"


def test_a_price_forecast_from_a_market_that_closes_later():
    model = {"model": "sklearn", "features": ["demean(returns)"], "window": 1, "pooled": False}
    data = {"files": around_the_clock(1, 2, 600, early=12)}
    scores = scored(data, {"fit": model}, {"long": "threshold"}, train=200)
    assert "better" not in {*scores.forecasts["verdict"], *scores.forecasters["verdict"]}
    assert scores.forecasts["reason"].str.contains(OverlappingBars.rests_on).any()


def test_a_second_run_that_fails_withholds_the_verdict_and_says_so():
    class Fussy(foretest.PanelForecaster):
        def predict(self, panel, origins):
            if panel["target"].iloc[100].equals(first):
                return panel["target"].iloc[origins]
            raise RuntimeError("not my data")

    bars = with_a_target(PLANTED)
    first = Panel.of(bars)["target"].iloc[100]
    scores = scored({"files": bars}, {"fussy": Fussy}, train=150)
    assert_withheld(scores, "fussy", second_run.UNCHECKED)
    assert "not my data" in rows(scores, "fussy")[0].reason


def minutes(late=0, trading=1.0, seed=0):
    """The eastern symbols' stamps are `late`, and one of them trades on a share of the bars."""
    bars = around_the_clock(2, 3, 2000, seed, early=24 * late, freq="min")
    trades = np.random.default_rng(seed).random(2000) < trading
    return bars | {"E0": bars["E0"].loc[trades].reindex(bars["E0"].index).ffill().bfill()}


def test_files_on_other_clocks():
    data, reversal = {"files": minutes(late=1)}, factors(back="-returns")
    forecaster, _ = rows(scored(data, reversal, train=1500), "back")
    assert forecaster.reason.startswith(f"Its gain rests on {OtherClocks.rests_on}")


def test_thin_trading_is_no_other_clock():
    assert keep_other_clocks(Panel.of(minutes(late=60)))
    assert not any(keep_other_clocks(Panel.of(minutes(0, 0.1, seed))) for seed in range(10))


def test_which_bars_may_overlap():
    halt = PLANTED | {"S000": PLANTED["S000"].drop(PLANTED["S000"].index[200:205])}
    holidays = {s: b.drop(b.index[5 * (s == "S000") :: 40]) for s, b in PLANTED.items()}
    known = {s: each.assign(bar_closes=0.0) for s, each in holidays.items()}
    cases = halt, holidays, known, around_the_clock(), around_the_clock(early=0)
    assert [may_overlap(Panel.of(each)) for each in cases] == [False, True, False, True, False]
    assert sum(may_overlap(Panel.of(market(4, 300, seed=seed))) for seed in range(50)) <= 1


def test_an_overlap_of_two_hours_mostly_shows_and_true_reversal_does_not():
    def reverting(seed):
        return {f"S{n}": bars_from_returns(ar1_returns(700, -0.2, seed=seed + n)) for n in range(5)}

    assert sum(may_overlap(Panel.of(around_the_clock(seed=n, early=2))) for n in range(20)) >= 16
    assert sum(may_overlap(Panel.of(reverting(5 * n))) for n in range(20)) <= 1


def test_two_markets_never_share_a_closing_time():
    places = closing_order(Panel.of(around_the_clock(east=7, west=13)))
    assert places[:7].max() < places[7:].min()
