"""No good verdict may rest on a vendor's mistake, and a real signal must outlast a few of them."""

import numpy as np
import pandas as pd
import pytest
from records import forecast_rows, make_record, score_rows
from synthetic import ar1_returns, bars_from_returns, martingale

import foretest
from foretest.core.labels import Pair
from foretest.core.market.facts import Fact, Flaw
from foretest.core.market.panel import Panel
from foretest.evaluation.backtests.curves import equity_curves
from foretest.evaluation.doubts import wrong_prices
from foretest.evaluation.doubts.prices import (
    BadPrices,
    Bounce,
    LateRanges,
    RollGaps,
    StaleCloses,
    StaleOpens,
)
from foretest.evaluation.score import score

PRICES = ["open", "high", "low", "close"]
COUNT, START = 500, 50
TICKS = np.arange(60, COUNT - 10, 20)


def walk(seed=0):
    return martingale(COUNT, seed=seed, trades=200)


def scaled(bars, rows, factor, columns=PRICES):
    bars = bars.copy()
    bars.loc[bars.index[rows], columns] *= factor
    return bars.assign(high=bars[PRICES].max(axis=1), low=bars[PRICES].min(axis=1))


def stale(bars, rows=slice(1, None)):
    return scaled(bars, rows, (bars["close"].shift() / bars["open"]).iloc[rows], "open")


def bouncing(seed=0):
    sides = np.random.default_rng(seed).choice([-1, 1], (COUNT, 2))
    return scaled(walk(seed), slice(None), 1 + 0.012 * sides, ["open", "close"])


def last_moves(bars):
    return np.log(bars["close"]).diff().fillna(0).to_numpy()


def on(rows, value):
    return np.where(np.isin(np.arange(COUNT), rows), value, 0.0)


def run(bars, moves, symbol="A", **config):
    """Long or short by those forecasts."""

    class Given(foretest.Forecaster):
        trusted = True

        def predict(self, bars, origins):
            return foretest.Forecast(log_returns=moves[origins, None])

    study = {
        "data": {"files": {symbol: bars}, "accept_jumps": True},
        "forecasters": {"given": Given},
        "strategies": {"rule": {"rule": "threshold", "short": True, "threshold_bps": 1}},
        "walk_forward": {"train": START, "test": COUNT},
    }
    return foretest.run(study | config, save=False, cache=False, jobs=1)


def row_of(table):
    return table.set_index("forecaster").loc["given"]


def found(find, bars, symbol="A"):
    suspects = find(Panel.of({symbol: bars}), symbol)
    return [np.flatnonzero(each).tolist() for each in suspects] if suspects else [[], []]


@pytest.mark.parametrize("factor", [0.5, 0.9, 1.1])
@pytest.mark.parametrize("columns", [["close"], PRICES])
@pytest.mark.parametrize("length", [1, 5])
def test_a_price_that_comes_back_is_in_doubt_until_it_has(factor, columns, length):
    bars = scaled(walk(), slice(100, 100 + length), factor, columns)
    assert found(wrong_prices.bad_prices, bars) == [[*range(100, 101 + length)]] * 2


def test_a_stray_open_is_in_doubt_but_not_the_move_of_its_bar():
    assert found(wrong_prices.bad_prices, scaled(walk(), [100], 0.7, "open")) == [[], [100]]


@pytest.mark.parametrize("factor", [2 / 3, 0.8, 1.5])
def test_a_lasting_jump_is_in_doubt_unless_volume_bears_it_out(factor):
    bars = scaled(walk(), slice(100, None), factor)
    assert found(wrong_prices.bad_prices, bars) == [[100], []]
    assert found(wrong_prices.bad_prices, scaled(bars, [100], 5, "volume")) == [[], []]


def test_sound_bars_raise_no_doubt():
    never_closed = bars_from_returns(ar1_returns(COUNT, 0.2))
    coarse = walk().div(20).round(2)
    for bars in (walk(), never_closed, coarse, walk().assign(open=walk()["close"])):
        for doubt in (BadPrices, StaleOpens, Bounce, RollGaps):
            assert found(doubt.find, bars) == [[], []]


@pytest.mark.parametrize("rows", [slice(1, None), slice(1, 200), slice(1, None, 3)])
def test_opens_that_repeat_the_last_close_are_stale_in_a_market_with_gaps(rows):
    assert found(wrong_prices.stale_opens, stale(walk(), rows)) == [[], [*range(COUNT)[rows]]]


def test_a_price_often_stands_still_between_minutes():
    minutes = walk().set_axis(pd.date_range("2024-01-02 09:30", periods=COUNT, freq="min"))
    assert found(wrong_prices.stale_opens, stale(minutes, slice(1, None, 2))) == [[], []]
    assert len(found(wrong_prices.stale_opens, stale(minutes))[1]) == COUNT - 1


def test_the_moves_before_a_late_range_was_noticed_are_in_doubt():
    bars = walk().assign(**{Fact.FLAWS.value: on(range(300, COUNT), int(Flaw.LATE_RANGE))})
    assert found(wrong_prices.late_ranges, bars)[0] == [*range(252, 301)]


def verdicts(bars, *forecasts):
    table = score(make_record(bars, START, forecasts), seed=0).forecasters
    return table[table["forecaster"] != "naive"]


def test_forecasts_that_a_bad_close_comes_back_are_not_better():
    bars = scaled(walk(), TICKS, 0.7, "close")
    table = verdicts(
        {"A": bars},
        forecast_rows("A", bars, "price", START, moves=on(TICKS, 0.35)),
        forecast_rows("A", bars, "side", START, p_up=0.5 + on(TICKS, 0.45)),
    )
    assert set(table["verdict"]) == {"no_different"}
    assert table["reason"].str.contains(BadPrices.rests_on).all()


def test_a_ranking_gains_nothing_from_bounce_at_stale_opens():
    bars = {name: stale(bouncing(seed)) for seed, name in enumerate("ABCDE")}
    close = pd.DataFrame({name: own["close"] for name, own in bars.items()})
    [reason] = verdicts(bars, score_rows(close, "order", -close.pct_change(), START))["reason"]
    assert StaleOpens.rests_on in reason


def test_ranges_that_gave_the_next_close_away_make_no_forecast_better():
    noticed = np.arange(110, COUNT, 60)
    bars = walk().assign(**{Fact.FLAWS.value: on(noticed, int(Flaw.LATE_RANGE))})
    moves = on(noticed[:, None] - np.arange(1, 48), 0.5 * np.roll(last_moves(bars), -1))
    [reason] = verdicts({"A": bars}, forecast_rows("A", bars, "seer", START, moves=moves))["reason"]
    assert LateRanges.rests_on in reason


def test_buying_bad_prices_is_no_edge():
    bars = scaled(walk(), np.r_[TICKS, TICKS + 1, TICKS + 2], 0.8)
    row = row_of(run(bars, on(np.r_[TICKS, TICKS + 1, TICKS + 2], 0.01)).scores.backtests)
    assert row["verdict"] == "no_evidence"
    assert BadPrices.rests_on in row["reason"]


def test_stepping_aside_for_splits_is_no_edge():
    """It holds none of the doubtful jumps, but buy-and-hold does."""
    bars = walk()
    bars[PRICES] = bars[PRICES].mul(np.cumprod(1 - on(TICKS, 0.2)) * 1.002 ** np.arange(COUNT), 0)
    row = row_of(run(bars, 0.01 - on(TICKS - 2, 0.01) - on(TICKS - 1, 0.01)).scores.backtests)
    assert BadPrices.rests_on in row["reason"]


def test_bounce_at_stale_opens_is_no_edge():
    bars = stale(bouncing())
    row = row_of(run(bars, -0.3 * last_moves(bars)).scores.backtests)
    assert row["verdict"] == "no_evidence"
    assert StaleOpens.rests_on in row["reason"]


@pytest.mark.parametrize("columns", [["close"], [*PRICES, "volume"]])
def test_knowing_where_a_stale_close_should_be_is_neither_better_nor_an_edge(columns):
    bars, true = walk(), walk()["close"]
    is_idle = np.arange(COUNT) % 3 > 0
    last_trade = true.mask(is_idle).ffill()
    bars.loc[is_idle, PRICES] = last_trade[is_idle].to_numpy()[:, None]
    free = {"commission_bps": 0, "slippage_bps": 0}
    scores = run(bars[columns], np.log(true / last_trade).to_numpy() / 2, broker=free).scores
    for table in (scores.forecasters, scores.backtests):
        assert StaleCloses.rests_on in row_of(table)["reason"]


def test_a_ranking_gains_nothing_from_stale_closes():
    true = pd.DataFrame({name: walk(seed)["close"] for seed, name in enumerate("ABCDE")})
    close = true.mask((np.arange(COUNT)[:, None] + np.arange(5)) % 4 > 0).ffill().bfill()
    bars = {name: walk().assign(**dict.fromkeys(PRICES, own)) for name, own in close.items()}
    [reason] = verdicts(bars, score_rows(close, "order", true / close, START))["reason"]
    assert StaleCloses.rests_on in reason


def test_forecasts_of_the_bounce_between_bid_and_ask_are_not_better():
    bars = bouncing()
    table = verdicts(
        {"A": bars},
        forecast_rows("A", bars, "price", START, moves=-0.3 * last_moves(bars)),
        forecast_rows("A", bars, "side", START, p_up=0.5 - 6 * last_moves(bars)),
    )
    assert table["reason"].str.contains(Bounce.rests_on).all()


def test_a_real_signal_outlasts_the_bounce():
    bars, hint = bouncing(), np.roll(last_moves(walk()), -1)
    moves = 0.5 * hint - 0.3 * last_moves(bars)
    [verdict] = verdicts({"A": bars}, forecast_rows("A", bars, "A", START, moves=moves))["verdict"]
    assert verdict == "better"


def test_the_gaps_of_a_spliced_future_are_taken_out_at_their_value():
    bars = walk()
    bars[PRICES] = bars[PRICES].mul(np.cumprod(1 + on(TICKS, 0.04)), axis=0)
    contract = {"CL=F": {"multiplier": 10, "margin": 100}}
    result = run(bars, on(np.r_[TICKS - 2, TICKS - 1], 0.02), "CL=F", instruments=contract)
    for table in (result.scores.forecasters, result.scores.backtests):
        assert RollGaps.rests_on in row_of(table)["reason"]
    [curve] = (each for each in equity_curves(result) if each.pair == Pair("given", "rule"))
    fills = result.fills[result.fills["forecaster"] == "given"].set_index("time")["size"]
    overnight = fills.reindex(bars.index, fill_value=0).cumsum().shift()
    gains = 10 * overnight * (bars["open"] - bars["close"].shift())
    expected = gains[curve.bars["time"][1:]] / curve.equity[:-1]
    np.testing.assert_allclose(RollGaps(result).returns(curve), expected, atol=1e-12)


def test_a_real_signal_outlasts_bad_prices():
    bars = bars_from_returns(ar1_returns(COUNT, 0.4))
    scores = run(scaled(bars, [200], 0.9, "close"), 0.4 * last_moves(bars)).scores
    assert row_of(scores.forecasters)["verdict"] == "better"
    assert row_of(scores.backtests)["verdict"] == "edge"


def test_a_volatility_is_not_better_for_knowing_that_a_bad_close_comes_back():
    bars = scaled(walk(), TICKS, 0.9, "close")
    risk = 0.013 + on(np.r_[TICKS - 1, TICKS], 0.09)
    rows = forecast_rows("A", bars, "risk", START).assign(volatility=risk[START:])
    assert BadPrices.rests_on in verdicts({"A": bars}, rows)["reason"].item()


def test_a_volatility_beside_prices_keeps_the_gaps_of_a_future():
    risk = np.random.default_rng(1).choice([0.005, 0.015], COUNT)
    close = bars_from_returns(risk * np.random.default_rng(2).standard_normal(COUNT))["close"]
    bars = pd.DataFrame(dict.fromkeys(PRICES, close)).assign(volume=1.0)  # each move is a gap
    rows = forecast_rows("CL=F", bars, "both", START, moves=0.0)
    table = verdicts({"CL=F": bars}, rows.assign(volatility=np.roll(risk, -1)[START:]))
    assert table["volatility_verdict"].item() == "better"
