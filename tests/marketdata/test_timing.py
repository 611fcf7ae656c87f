"""No symbol's bar may show another's future."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from exports import load, said
from synthetic import random_walk

import foretest
from foretest.core.errors import ConfigError, DataError
from foretest.core.market.facts import Fact

HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)


def twins(ticks_a_bar, first, second, lead=0):
    """One martingale, cut into two symbols' bars. B's are `lead` ticks later than A's."""
    steps = np.random.default_rng(0).normal(-5e-7, 1e-3, ticks_a_bar * len(first) + lead)
    path = 100 * np.exp(steps.cumsum())

    def bars(times, start):
        ticks = path[start:][: ticks_a_bar * len(times)].reshape(-1, ticks_a_bar)
        prices = {
            "open": ticks[:, 0],
            "high": ticks.max(1),
            "low": ticks.min(1),
            "close": ticks[:, -1],
        }
        return pd.DataFrame(prices, times)

    return {"A": bars(first, 0), "B": bars(second, lead)}


class Arbitrage(foretest.Strategy):
    """Both are one asset. Whichever has the older close must catch up with the other."""

    def weights(self, datas):
        if len(datas) < 2:
            return {}
        a, b = datas
        side = np.sign(b.close[0] - a.close[0])
        return {a: 0.4 * side, b: -0.4 * side}


def run(bars, data=None, **more):
    study = {
        "data": {"files": bars, **(data or {})},
        "strategies": {"s": {"rule": Arbitrage}},
        "broker": {"commission_bps": 0, "slippage_bps": 0},
    }
    return foretest.run(study | more, save=False, jobs=1)


def outcome(result):
    [row] = result.scores.backtests.query("strategy == 's'").itertuples()
    return row


MONDAYS = pd.date_range("2000-01-03", periods=60, freq="7D")
FIRSTS = pd.date_range("2000-01-01", periods=60, freq="MS")


@pytest.mark.parametrize("keep_times", [False, True])
@pytest.mark.parametrize(
    "stamps",
    [(MONDAYS, MONDAYS + 4 * DAY), (FIRSTS, FIRSTS + pd.offsets.MonthEnd())],
    ids=["weeks", "months"],
)
def test_bars_of_one_week_or_month_are_one_bar(stamps, keep_times):
    result = run(twins(20, *stamps), {"keep_times": keep_times})
    assert result.market.calendar.equals(stamps[1])
    assert outcome(result).total_return == 0


@pytest.mark.parametrize(("starts", "stamped"), [(6, 0), (0, 6), (2, 0), (3, 6), (4, 6)])
def test_a_stamp_that_may_begin_a_week_or_end_it_gives_nothing_away(starts, stamped):
    """B's weeks start so many days after Monday, and are stamped so many days after that."""
    bars = twins(7, MONDAYS, MONDAYS + (starts + stamped) * DAY, lead=starts)
    result = run(bars)
    assert any(note.subject == "B" and "wait longer" in note.text for note in result.notes)
    true_opens = {"A": MONDAYS, "B": MONDAYS + starts * DAY}

    def opened(symbol, time):
        """The last bar that the run shows by then."""
        return true_opens[symbol][result.market.bars[symbol].index.searchsorted(time, "right") - 1]

    fills = result.fills.query("strategy == 's'")[2:]
    assert len(fills) > 20
    for fill in fills.itertuples():
        last_close = max(opened(symbol, fill.signal_time) for symbol in "AB") + 7 * DAY
        assert opened(fill.symbol, fill.time) >= last_close


def test_weeks_that_all_symbols_stamp_alike_stay_as_they_are():
    market = load(twins(20, MONDAYS - DAY, MONDAYS - DAY))
    assert market.calendar.equals(MONDAYS - DAY)
    assert not said(market)


def test_hours_of_two_phases_trade_only_at_opens_after_every_close_seen():
    hours = pd.date_range("2024-01-01", periods=600, freq="h")
    result = run(twins(20, hours, hours + HOUR / 2, lead=10))
    fills = result.fills.query("strategy == 's'")
    assert len(fills) > 300
    assert (fills["time"] >= fills["signal_time"] + HOUR).all()
    assert outcome(result).verdict != "edge"


DATES = pd.date_range("2005-01-03", periods=200)
SESSIONS = {"A": {"session": "00:00-24:00 UTC"}, "B": {"session": "00:00-24:00 America/Caracas"}}


def test_a_daily_order_waits_for_the_first_open_after_every_close():
    bars = twins(24, DATES, DATES, lead=4)
    assert outcome(run(bars)).reason.startswith("Its gain rests on bars that may overlap in time")
    result = run(bars, instruments=SESSIONS)
    fills = result.fills.query("strategy == 's'")
    waits = (fills["time"] - fills["signal_time"]).groupby(fills["symbol"]).agg(set)
    assert dict(waits) == {"A": {2 * DAY}, "B": {DAY}}
    own = fills[fills["symbol"] == "A"]
    np.testing.assert_allclose(own["price"], bars["A"]["open"][own["time"]])
    assert outcome(result).verdict != "edge"


def test_long_bars_keep_the_sessions_of_their_days():
    result = run(twins(24, DATES, DATES, lead=4), {"resample": "1w"}, instruments=SESSIONS)
    fills = result.fills.query("strategy == 's'")
    waits = (fills["time"] - fills["signal_time"]).groupby(fills["symbol"]).agg(set)
    assert dict(waits) == {"A": {14 * DAY}, "B": {7 * DAY}}


def rotation(plan):
    class Rotates(foretest.Strategy):
        def weights(self, datas):
            return {data: 1.0 for data in datas if data._name == plan[len(self) - 1]}

    days = DATES[: len(plan)]
    bars = twins(24, days, days, lead=4)
    result = run(bars, instruments=SESSIONS, strategies={"s": {"rule": Rotates}})
    fills = result.fills.query("strategy == 's'")
    trades = zip(days.searchsorted(fills["time"]), fills["symbol"], fills["size"] > 0, strict=True)
    return list(trades), outcome(result).total_return, bars


def test_a_target_that_is_replaced_too_late_still_fills():
    trades, total, bars = rotation("-A-----")
    assert trades == [(3, "A", True), (4, "A", False)]
    assert total == pytest.approx(bars["A"]["open"].iloc[4] / bars["A"]["open"].iloc[3] - 1)


def test_a_purchase_waits_for_the_sale_that_waits():
    assert rotation("-AAABBBB")[0] == [(3, "A", True), (6, "A", False), (6, "B", True)]


def test_a_cancellation_comes_too_late_for_a_bar_that_is_running():
    class Regrets(bt.Strategy):
        def next(self):
            if len(self) == 10:
                self.order = self.buy(self.data0, size=1)
            if len(self) == 11:  # A's next bar opened four hours before B's close
                self.cancel(self.order)

    bars = twins(24, DATES[:20], DATES[:20], lead=4)
    result = run(bars, instruments=SESSIONS, strategies={"s": {"rule": Regrets}})
    assert result.fills.query("strategy == 's'")["time"].tolist() == [DATES[11]]


@pytest.mark.parametrize(
    ("session", "wait"),
    [("09:00-15:30 Asia/Tokyo", 1), ("18:00-17:00 America/New_York", 1), ("15:00-14:00 UTC", 2)],
)
def test_a_market_that_opens_after_the_last_close_does_not_wait(session, wait):
    instruments = {"*": {"session": "09:30-16:00 America/New_York"}, "A": {"session": session}}
    fills = run(twins(24, DATES[:20], DATES[:20], lead=4), instruments=instruments).fills
    fills = fills.query("strategy == 's' and symbol == 'A'")
    assert set(fills["time"] - fills["signal_time"]) == {wait * DAY}


def test_a_later_close_cannot_be_declared_no_later():
    model = {"model": "sklearn", "other_symbols": ["B"], "closes_no_later": ["B"]}
    with pytest.raises(ConfigError, match="B closes after A"):
        run(twins(24, DATES, DATES), instruments=SESSIONS, forecasters={"m": model},
            walk_forward={"train": 150})  # fmt: skip


@pytest.mark.parametrize(
    ("instruments", "message"),
    [
        ({"C": {}}, 'no symbol "C"'),
        ({"A": {"session": "9 to 5"}}, "Write it like"),
        ({"A": {"session": "09:00-17:00 Tokyo"}}, "time zone"),
    ],
)
def test_a_bad_instrument_is_refused(instruments, message):
    with pytest.raises(ConfigError, match=message):
        run(twins(2, DATES, DATES), instruments=instruments)


@pytest.mark.parametrize("keep_times", [False, True])
@pytest.mark.parametrize(
    ("short", "long", "advice"),
    [
        ("h", "D", "1d"),
        ("5min", "h", "1h"),
        ("B", "W-FRI", "1w"),
        ("h", "4h", "4h"),
        ("10min", "15min", "1h"),
        ("2h", "3h", "4h"),
    ],
)
def test_bars_of_two_lengths_are_refused_with_advice_that_works(short, long, advice, keep_times):
    fine = random_walk(1500, freq=short)
    bars = {"A": fine, "B": fine.resample(long).last().dropna()}
    with pytest.raises(DataError, match=rf"data\.resample: {advice}"):
        load(bars, keep_times=keep_times)
    assert len(load(bars, resample=advice).bars) == 2


@pytest.mark.parametrize("resample", [None, "1d", "1w"])
def test_bars_of_a_few_days_are_refused_beside_days(resample):
    days = random_walk(200, freq="D")
    with pytest.raises(DataError, match=r"(?i)\bB\b.*leave (it|one) out"):
        load({"A": days, "B": days[::2]}, resample=resample)


@pytest.mark.parametrize("resample", [None, "1h", "4h"])
def test_a_file_that_starts_with_longer_bars_is_refused(resample):
    hours = random_walk(4000, freq="h")
    coarse_at_first = pd.concat([hours.iloc[:2400:24], hours.iloc[2400:]])
    with pytest.raises(DataError, match=r"of B (come )?every 1 day.*data\.resample: 1d"):
        load({"A": hours, "B": coarse_at_first}, resample=resample)


@pytest.mark.parametrize("share", [0.05, 0.5])
def test_a_symbol_that_seldom_trades_needs_no_setting(share):
    minutes = random_walk(3000, freq="min")
    market = load({"A": minutes, "B": minutes.sample(frac=share, random_state=0).sort_index()})
    assert Fact.OPENS not in market.panel.facts


def test_a_saved_run_repeats_its_waits_and_passes_the_audit(tmp_path):
    hours = pd.date_range("2024-01-01", periods=300, freq="h")
    study = {
        "data": {"files": twins(20, hours, hours + HOUR / 2, lead=10)},
        "walk_forward": {"train": 200, "test": 200},
        "forecasters": {"m": {"model": "sklearn", "other_symbols": ["A", "B"]}},
        "tearsheets": 0,
    }
    first = foretest.run(study, out=tmp_path / "run", jobs=1)
    again = foretest.run(tmp_path / "run/config.yaml", save=False, jobs=1)
    pd.testing.assert_frame_equal(first.fills, again.fills)
    assert foretest.audit(study, cuts=3, jobs=1).passed


class CopiesB(foretest.PanelForecaster):
    def predict(self, panel, origins):
        return foretest.Forecast(panel["close"][["B", "B"]].to_numpy()[origins])


def two_markets(forecasters):
    return {
        "data": {"files": twins(24, DATES[:60], DATES[:60], lead=4)},
        "instruments": SESSIONS,
        "walk_forward": {"train": 30},
        "forecasters": forecasters,
    }


def test_a_model_of_the_panel_may_not_use_a_later_close_of_the_same_date():
    study = two_markets({"copy": {"model": CopiesB}})
    with pytest.raises(foretest.ForetestError, match="may close later, such as B's"):
        foretest.run(study, save=False, jobs=1)


def test_the_audit_cuts_between_the_closes_of_one_date(monkeypatch):
    monkeypatch.setattr(CopiesB, "outside_code", lambda self: ())  # as if it were built in
    forecasters = {
        "copy": {"model": CopiesB},
        "up": {"model": "factor", "formula": "returns"},
        "wild": {"model": "factor", "formula": "abs(returns)"},
        "both": {"model": "ensemble", "members": ["up", "wild"]},
    }
    [finding] = foretest.audit(two_markets(forecasters), cuts=4, jobs=1).findings
    assert finding.subject == "copy"
    assert "early close" in finding.text


def test_bars_that_are_only_a_little_longer_are_refused():
    hours, longer = (random_walk(200, freq=freq) for freq in ("60min", "65min"))
    with pytest.raises(DataError, match="other's future"):
        load({"A": hours, "B": longer})
