import numpy as np
import pandas as pd
import pytest
from exports import DAYS, MINUTES, assert_bars, load, only, pasted, said
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import random_walk

from foretest.core.errors import DataError
from foretest.core.market.facts import Fact
from foretest.marketdata.settings import DataSettings

PRICES = ["open", "high", "low", "close"]


def changed(row, bars=DAYS, **values):
    bars = bars.copy()
    bars.loc[bars.index[row], list(values)] = list(values.values())
    return bars


def split(ratio, row=3):
    """As they were quoted before a split that DAYS is adjusted for."""
    bars = DAYS.copy()
    bars.iloc[:row] *= [*[ratio] * 4, 1 / ratio]
    return bars


def test_sound_bars_need_no_note():
    assert load(random_walk(600)).notes == ()


def test_rows_without_a_price_are_dropped_and_counted():
    market = load(changed(1, changed(4, changed(5, close=0), close=0), close=np.nan))
    assert_bars(only(market), DAYS.iloc[[0, 2, 3]])
    assert "Dropped 1 row (2024-03-08) with no price" in said(market)
    assert "Dropped 2 rows (the first on 2024-03-13) with a zero price" in said(market)


def test_a_column_of_zeros_is_a_missing_column():
    assert only(load(DAYS.assign(open=0)))["open"].equals(DAYS["close"])


def test_the_range_is_widened_and_counted():
    market = load(changed(1, changed(2, low=1200), high=1220))
    assert_bars(only(market), changed(1, changed(2, low=1195.5), high=1228.25))
    assert "Widened the high or low of 2 bars" in said(market)


def test_a_range_that_seldom_holds_the_close_is_refused():
    with pytest.raises(DataError, match="mixed up"):
        load(random_walk(30).rename(columns={"high": "low", "low": "high"}))


def test_equal_duplicates_merge_and_others_are_refused(read):
    market = read(pd.concat([DAYS, DAYS[1:2]]).to_csv())
    assert_bars(only(market))
    assert "Merged 1 duplicate row (2024-03-08)" in said(market)
    with pytest.raises(DataError, match=r"line 8: .*2024-03-08, with close 1229 here.* line 3"):
        read(pd.concat([DAYS, changed(1, close=1229)[1:2]]).to_csv())


def test_a_negative_price_is_refused_unless_it_is_out_of_the_span(read):
    content = changed(4, low=-37.63).to_csv()
    with pytest.raises(DataError, match=r"line 6: the low .* 2024-03-13 is -37\.63"):
        read(content)
    assert_bars(only(read(content, start="2024-03-08", end="2024-03-12")), DAYS[1:4])


def test_a_negative_volume_is_unknown():
    assert only(load(DAYS.assign(volume=-1)))["volume"].isna().all()


def test_an_empty_span_says_what_there_is():
    with pytest.raises(DataError, match="runs from 2024-03-07 to 2024-03-14"):
        load(DAYS, start="2025-01-01")


def test_dates_of_the_span_are_the_exchanges():
    evening = MINUTES.set_axis(MINUTES.index + pd.Timedelta(hours=10)).tz_localize(
        "America/New_York"
    )
    assert len(only(load(evening, end="2024-03-14"))) == 2
    assert len(only(load(evening, end="2024-03-15 00:01-04:00"))) == 4


def test_a_dividend_counts_once():
    factor = np.array([0.98] * 3 + [1] * 3)
    table = DAYS.assign(vwap=DAYS["close"], **{"Adj Close": DAYS["close"] * factor})
    expected = DAYS.assign(**DAYS[PRICES].mul(factor, axis=0), vwap=DAYS["close"] * factor)
    pd.testing.assert_frame_equal(only(load(table)), expected)
    assert_bars(only(load(table, adjust=False)))


def test_a_missing_adjustment_is_never_taken_from_later():
    table = DAYS.assign(adj_close=DAYS["close"] * [np.nan, 0.9, np.nan, 1, 1, 1])
    assert_bars(only(load(table)), (DAYS[["close"]].mul([0, 0.9, 0.9, 1, 1, 1], axis=0))[1:])


def test_an_empty_adjusted_close_is_noted():
    market = load(DAYS.assign(adj_close=np.nan))
    assert_bars(only(market))
    assert "without dividends" in said(market)


def test_files_exported_at_different_times_are_put_on_one_basis():
    early = DAYS.assign(adj_close=DAYS["close"])[:4]
    late = DAYS.assign(adj_close=DAYS["close"] * 0.9)[3:]
    assert_bars(only(load({"X": [early, late]})), DAYS[PRICES] * 0.9)
    assert_bars(only(load({"X": [late, early]})), DAYS[PRICES])
    assert "shares no bar" in said(load({"X": [early[:3], late]}))


@pytest.mark.parametrize("ratio", [2, 7, 1 / 10])
def test_a_split_is_refused_with_the_setting_that_adjusts_it(ratio):
    with pytest.raises(DataError, match="2024-03-12") as refusal:
        load({"X": split(ratio)})
    assert_bars(only(load({"X": split(ratio)}, **pasted(refusal))))


@pytest.mark.parametrize("setting", [{"accept_jumps": True}, {"splits": {"X": {"2024-03-12": 1}}}])
def test_a_jump_can_be_accepted(setting):
    market = load({"X": split(2)}, **setting)
    assert_bars(only(market), split(2))
    assert "jumps -50% on 2024-03-12" in said(market)


def test_resampling_hides_no_split():
    with pytest.raises(DataError, match="unadjusted split"):
        load(split(2), resample="1w")


def test_a_split_is_not_adjusted_for_twice():
    with pytest.raises(DataError, match="already adjusted"):
        load({"X": DAYS}, splits={"X": {"2024-03-12": "3:2"}})


def test_other_jumps_are_only_reported():
    assert "jumps -30% on 2024-03-12" in said(load(split(1.42)))
    crash = changed(3, split(2), open=2400, high=2400)
    assert "jumps -50% on 2024-03-12" in said(load(crash))
    assert "stray print" in said(load(changed(3, low=1.5)))
    assert "large jumps" in said(load(changed(3, MINUTES, low=1.5, close=1.5)))


@pytest.mark.parametrize(
    ("freq", "gone", "hole"),
    [
        ("B", slice(100, 105), "2000-05-19 and 2000-05-29"),
        ("D", slice(100, 101), "2000-04-11 and 2000-04-13"),
        ("h", slice(100, 110), "2000-01-07 03:00:00 and 2000-01-07 14:00:00"),
        ("bh", slice(80, 120), "2000-01-14 16:00:00 and 2000-01-24 09:00:00"),
    ],
)
def test_holes_are_reported_but_nights_and_weekends_are_not(freq, gone, hole):
    bars = random_walk(400, freq=freq)
    assert said(load(bars)) == ""
    assert said(load(bars.drop(bars.index[gone]))) == f"data: No bars between {hole}."


def test_opens_that_repeat_the_last_close_are_reported():
    bars = random_walk(1000)
    stale = random_walk(1000, gap=0)
    assert "The open repeats the last close" in said(load(pd.concat([stale[:200], bars[200:]])))


def test_padded_weekends_are_reported():
    padded = random_walk(100).asfreq("D")
    padded = padded.fillna(dict.fromkeys(PRICES, padded["close"].ffill()) | {"volume": 0})
    assert "No trade and no move in 38 bars" in said(load(padded))


def test_symbols_of_unlike_bar_lengths_are_refused():
    files = {"A": random_walk(100), "B": random_walk(20, freq="W-MON")}
    with pytest.raises(DataError, match="every 1 day, but those of B every 7 days"):
        load(files)
    assert len(load(files, resample="1w").calendar) == 20


@pytest.mark.parametrize("resample", [None, "1h", "4h"])
def test_bars_that_begin_inside_each_other_are_known_to(resample):
    stock = random_walk(80, freq="bh").shift(30, "min")
    panel = load({"A": random_walk(300, freq="h"), "B": stock}, resample=resample).panel
    rows = panel.calendar_rows("B")
    overlaps = panel.moments("B", Fact.OPENS) < panel.last_closes[rows - 1]
    # The stock's day opens at 09:30, well after the four hours before 08:00.
    assert (overlaps == (panel.times("B").hour != 8)).all()
    in_step = load({"A": stock[5:], "B": stock})
    assert Fact.OPENS not in in_step.panel.facts


def test_finer_bars_can_be_resampled_into_step():
    halves = random_walk(200, start="2000-01-03 09:30", freq="30min")
    market = load({"A": random_walk(300, freq="h"), "B": halves}, resample="1h")
    assert len(market.calendar) == 300


@settings(max_examples=15)
@given(seed=st.integers(0, 1000), cut=st.integers(30, 119))
def test_appending_rows_changes_no_earlier_bar(seed, cut):
    rng = np.random.default_rng(seed)
    table = random_walk(120, seed=seed).assign(survey=rng.normal(size=120))
    table["adj_close"] = table["close"] * np.linspace(0.9, 1, 120)
    table = table.mask(rng.random(table.shape) < 0.1).mask(rng.random(table.shape) < 0.02, 0)
    early, whole = only(load(table[:cut])), only(load(table))
    pd.testing.assert_frame_equal(early, whole[: len(early)], check_exact=True)


@pytest.mark.parametrize("options", [{}, {"resample": "12h"}, {"resample": "1d"}])
def test_saved_bars_reload_exactly(tmp_path, options):
    hours = random_walk(200, freq="bh").tz_localize("America/Sao_Paulo")
    files = {
        "005930": hours.assign(volume_usd=1.5, last=2.5, Price=3.5),
        "NA": hours[["close"]].assign(survey=[np.nan, 1] * 100)[50:],
    }
    market = load(files, **options)
    path = tmp_path / "bars.parquet"
    pd.concat(market.bars, names=["symbol"]).reset_index().to_parquet(path, index=False)
    again = load(**DataSettings(files=files, **options).for_saved_bars(str(path)))
    assert again.bars_per_year == market.bars_per_year
    for symbol, bars in market.bars.items():
        pd.testing.assert_frame_equal(again.bars[symbol], bars, check_exact=True)


def fallen(ratio, volume=1):
    bars = random_walk(60).assign(volume=1e6 + np.arange(60))
    bars.iloc[:40, :4] *= ratio
    return changed(40, bars, volume=volume * 1e6)


def test_a_split_of_three_for_two_is_refused_with_the_setting_that_adjusts_it():
    with pytest.raises(DataError, match="unadjusted split") as refusal:
        load({"X": fallen(1.5)})
    closes = only(load({"X": fallen(1.5)}, **pasted(refusal)))["close"]
    np.testing.assert_allclose(closes, random_walk(60)["close"], rtol=1e-5)


@pytest.mark.parametrize(
    "bars",
    [
        fallen(1.5, volume=8),
        fallen(4 / 3),
        fallen(1.5)[["close"]],
        fallen(1.5).set_axis(pd.date_range("2024-01-01", periods=60, freq="4h")),
        fallen(1.5).mul(1 + 0.15 * (np.arange(60) > 30), axis=0),
    ],
    ids=["on news", "smaller", "no volume", "within a day", "in wild times"],
)
def test_a_fall_that_may_well_be_real_is_not_refused(bars):
    assert "The close jumps" in said(load(bars))


def test_an_intraday_bar_at_midnight_is_named_with_its_time():
    hours = random_walk(30, start="2024-03-11 20:00", freq="h")
    assert "1 row (2024-03-12 00:00:00)" in said(load(changed(4, hours, close=0)))
