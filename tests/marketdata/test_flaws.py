"""What the loader makes of bars that cannot be taken on trust."""

import numpy as np
import pandas as pd
import pytest
from exports import load, only, said
from synthetic import martingale, with_faults

from foretest.core.errors import DataError
from foretest.core.market.facts import Fact, Flaw
from foretest.marketdata import flaws
from foretest.marketdata.flaw_notes import notes_on_flaws
from foretest.marketdata.load import load_market
from foretest.marketdata.settings import DataSettings

PRICES = ["open", "high", "low", "close"]
BARS = martingale(400).assign(volume=np.random.default_rng(0).integers(9e5, 11e5, 400) * 1.0)
BLANK = Flaw.BLANK_HIGH | Flaw.BLANK_LOW


def flaws_of(market):
    return market.panel.fact(market.panel.symbols[0], Fact.FLAWS).astype(int)


def rows_with(flaw, market):
    return np.flatnonzero(flaws_of(market) & int(flaw)).tolist()


def changed(rows, bars=BARS, **values):
    bars = bars.copy()
    for name, value in values.items():
        bars.loc[bars.index[rows], name] = value
    return bars


def flat(rows, price, volume, bars=BARS):
    return changed(rows, bars, **dict.fromkeys(PRICES, price), volume=volume)


def late(bars):
    """As Yahoo's daily FX: the close is taken a moment after the open."""
    close = bars["open"] * (1 + np.random.default_rng(1).normal(0, 1e-4, len(bars)))
    bars = bars.assign(close=close)
    return bars.assign(high=bars[PRICES].max(axis=1), low=bars[PRICES].min(axis=1))


def with_every_fault(seed):
    rng = np.random.default_rng(seed)
    bars = with_faults(BARS, seed=seed, blank=0.1, open_is_close=0.1, stray_range=0.02)
    bars = pd.concat([bars[:300], late(BARS)[300:]])
    for row in rng.integers(30, 290, 6):
        last = bars["close"].iloc[row - 1]
        bars = flat([row, row + 1], last * rng.choice([1, 1.1, 0.9]), rng.choice([0, 99]), bars)
    bars = changed(slice(rng.choice([0, 30])), bars, open=0)
    return bars.mask((rng.random(bars.shape) < 0.03) & (bars.columns != "close"))


@pytest.mark.parametrize("tick", [1e-9, 0.05, 0.5])
def test_sound_bars_have_no_flaw_on_a_fine_tick_or_a_coarse_one(tick):
    market = load(BARS.assign(**(BARS[PRICES] / tick).round() * tick))
    assert not flaws_of(market).any()


@pytest.mark.parametrize("pad", [{"volume": 0}, {"volume": np.nan}, {"volume": 0, "open": 0}])
def test_rows_that_pad_a_halt_did_not_trade(pad):
    market = load(changed([50, 51], flat([50, 51], BARS["close"].iloc[49], 0), **pad))
    assert rows_with(Flaw.NO_TRADE, market) == [50, 51]
    assert said(market).count("No trade and no move in 2 bars") == 1


@pytest.mark.parametrize("volume", [BARS["volume"].iloc[49], 0, np.nan])
def test_nor_did_copies_of_the_row_before(volume):
    bars = BARS.copy()
    bars.iloc[50:53] = [*bars[PRICES].iloc[49], volume]
    assert rows_with(Flaw.NO_TRADE, load(bars)) == [50, 51, 52]


def test_a_lack_of_volume_alone_is_no_halt():
    still = flat([50], BARS["close"].iloc[49], 0)
    moved = flat([50], BARS["close"].iloc[49] * 1.06, 0)
    for bars in (still.assign(volume=0), still[PRICES], still[["close"]], moved):
        assert not rows_with(Flaw.NO_TRADE | Flaw.LOCKED_UP, load(bars))


@pytest.mark.parametrize(
    ("move", "volume", "flaw"),
    [(1.1, 100, Flaw.LOCKED_UP), (0.98, 100, Flaw.LOCKED_DOWN), (1.1, 1e6, 0), (1.005, 100, 0)],
)
def test_a_flat_thin_bar_far_from_the_last_close_is_locked(move, volume, flaw):
    bars = flat([50, 51], BARS["close"].iloc[49] * np.array([move, move**2]), volume)[:52]
    assert flaws_of(load(bars))[49:].tolist() == [0, flaw, flaw]


def test_a_lock_lasts_through_the_minutes_of_its_day():
    minutes = BARS[:60].set_axis(pd.date_range("2024-03-04 23:20", periods=60, freq="min"))
    bars = flat(slice(50, 60), minutes["close"].iloc[39] * 1.25, 100, minutes)
    assert rows_with(Flaw.LOCKED_UP, load(bars)) == list(range(50, 60))


@pytest.mark.parametrize("blank", [0, np.nan])
def test_blank_prices_keep_their_row_and_survive_joining_and_adjusting(blank):
    bars = changed([10], changed([390], low=blank), open=blank)
    bars["adj_close"] = bars["close"] * 0.9
    market = load({"X": [bars[:200], bars[199:380], bars[379:]]})
    assert len(only(market)) == len(BARS)
    assert rows_with(Flaw.NO_OPEN, market) == [10]
    assert flaws_of(market)[390] == Flaw.BLANK_LOW


def test_faults_that_no_cell_admits_are_found_and_each_kind_is_noted_once():
    bars = with_faults(BARS, blank=0.2, open_is_close=0.1, stray_range=0.02)
    market, tail = load(bars), slice(100, None)
    found = flaws_of(market)[tail]
    repeats = (bars["open"] == bars["close"]) & (bars["high"] > bars["low"])
    assert ((found & Flaw.DOUBTFUL_OPEN) > 0).tolist() == repeats[tail].tolist()
    bare = (bars["high"] - bars["low"] == (bars["open"] - bars["close"]).abs())[tail]
    assert ((found & BLANK) > 0)[bare & (bars["high"] > bars["low"])[tail]].all()
    strays = (bars["high"] > 1.05 * BARS["high"])[tail]
    doubted = (found & Flaw.STRAY_HIGH) > 0
    assert doubted[strays].all()
    assert doubted[~strays].mean() < 0.01  # among so many strays, a long wick is doubted too
    for words in ("may only repeat the close", "is blank", "stray print"):
        assert said(market).count(words) == 1


@pytest.mark.parametrize(("volume", "rows"), [(1e6, [50]), (4e6, [])])
def test_a_flash_crash_is_believed_if_its_volume_bears_it_out(volume, rows):
    bars = changed([50], low=BARS["low"].iloc[50] * 0.9, volume=volume)
    assert rows_with(Flaw.STRAY_LOW, load(bars)) == rows


@pytest.mark.parametrize("sample", ["nasdaq", "sp500"])
def test_the_samples_are_accused_of_nothing(sample):
    market = load_market(DataSettings(sample=sample))
    assert np.count_nonzero(flaws_of(market)) < 10
    assert not notes_on_flaws(sample, market.panel.bars_with_facts()[sample.upper()])


def test_a_range_that_comes_after_the_close_is_shown_to_nobody():
    market = load(pd.concat([BARS[:200], late(BARS)[200:]]))
    rows = rows_with(Flaw.LATE_RANGE, market)
    assert 200 < rows[0] < 240
    assert rows == list(range(rows[0], 400))
    shown = only(market).iloc[rows]
    assert shown["high"].equals(shown[["open", "close"]].max(axis=1))
    assert shown["low"].equals(shown[["open", "close"]].min(axis=1))
    assert said(market).count("come after the close") == 1


def test_a_true_range_is_not_late_because_the_open_is_a_copy_or_the_close_bounces():
    bounce = np.random.default_rng(0).choice([99.0, 101.0], (2, len(BARS)))
    bouncing = BARS.assign(open=bounce[0], high=101, low=99, close=bounce[1])
    for bars in (BARS.assign(open=BARS["close"]), bouncing):
        assert not rows_with(Flaw.LATE_RANGE, load(bars))


def test_a_week_opens_after_its_halt():
    market = load(flat([50, 51, 55, 56, 57, 58, 59], 1, 0).pipe(padded), resample="1w")
    week = only(market).iloc[10]
    assert week[PRICES[:3]].tolist() == [
        BARS["open"].iloc[52],
        BARS["high"][52:55].max(),
        BARS["low"][52:55].min(),
    ]
    assert rows_with(Flaw.NO_TRADE, market) == [11]


def padded(bars):
    idle = bars["volume"] == 0
    return bars.assign(**bars[PRICES].mask(idle, bars["close"].mask(idle).ffill(), axis=0))


def test_a_week_inherits_the_doubts_of_its_days():
    bars = changed([50], changed([62], high=np.nan), open=np.nan)
    bars = changed([72], bars, high=BARS["high"].iloc[72] * 1.2)
    found = flaws_of(load(bars, resample="1w"))
    assert {week: found[week] for week in np.flatnonzero(found)} == {
        10: Flaw.DOUBTFUL_OPEN | BLANK,
        12: Flaw.BLANK_HIGH,
        14: Flaw.STRAY_HIGH,
    }


@pytest.mark.parametrize("seed", range(6))
def test_appending_bars_changes_no_earlier_flaw(seed, monkeypatch):
    monkeypatch.setattr(flaws, "BATCH", 150)
    bars = with_every_fault(seed)
    whole = load(bars).panel.bars_with_facts()["data"]
    assert len(Flaw(int(np.bitwise_or.reduce(whole[Fact.FLAWS].astype(int))))) >= 8
    for cut in [1, 2, 25, *np.random.default_rng(seed).integers(3, len(bars), 10)]:
        early = load(bars[:cut], bars_per_year=252).panel.bars_with_facts()["data"]
        pd.testing.assert_frame_equal(
            early[[*PRICES, Fact.FLAWS]], whole[[*PRICES, Fact.FLAWS]][:cut]
        )


def on_the_brink(count):
    """Bars with so many faults, of such middling size, that little would change a verdict."""
    rng = np.random.default_rng(0)
    bars = martingale(count, trades=20).assign(volume=rng.lognormal(13, 1, count).round())
    bars = with_faults(bars, blank=0.1, open_is_close=0.15)
    bars["high"] *= np.where(rng.random(count) < 0.15, rng.uniform(1, 1.08, count), 1)
    bars = flat(slice(4), bars["close"].iloc[:4], 1e6, bars)
    return bars.round(1)


@pytest.mark.parametrize(
    "bars", [on_the_brink(250), late(BARS)[:40], pd.concat([BARS[:30], late(BARS)[30:90]])]
)
def test_no_flaw_depends_on_the_next_bar(bars):
    def judged(rows):
        return flaws.with_flaws("A", rows)[Fact.FLAWS].to_numpy()

    whole = judged(bars)
    for cut in range(1, len(bars)):
        last = bars["close"].iloc[cut - 1]
        for move, wick, volume in (
            (0.3, 1, 1e9),
            (-0.3, 1.01, 1),
            (1e-5, 1.01, 1e6),
            (0, 1.1, 1e6),
        ):
            close = last * (1 + move)
            other = bars.to_numpy()[: cut + 1].copy()
            other[cut] = last, max(last, close) * wick, min(last, close) / wick, close, volume
            found = judged(pd.DataFrame(other, bars.index[: cut + 1], bars.columns))
            np.testing.assert_array_equal(found[:cut], whole[:cut])


@pytest.mark.parametrize("options", [{}, {"resample": "1w"}])
def test_the_flaws_of_saved_bars_are_believed(tmp_path, options):
    files = {"A": with_every_fault(0), "B": BARS}
    saved = load(files, **options).panel.bars_with_facts()
    path = tmp_path / "bars.parquet"
    pd.concat(saved, names=["symbol"]).reset_index().to_parquet(path, index=False)
    again = load(**DataSettings(files=files, **options).for_saved_bars(str(path)))
    for symbol, bars in again.panel.bars_with_facts().items():
        pd.testing.assert_frame_equal(bars, saved[symbol], check_exact=True)


def test_flaws_that_no_run_wrote_are_refused():
    with pytest.raises(DataError, match=r"bar_flaws of data holds 0\.5"):
        load(BARS.assign(bar_flaws=0.5))
