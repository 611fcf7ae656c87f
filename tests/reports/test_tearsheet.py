import re
import subprocess
import sys
from math import isnan

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from small_studies import rows_of, run
from synthetic import ar1_returns, bars_from_returns, random_walk

from foretest.reports.tearsheet.page import (
    TearsheetInput,
    render_tearsheet,
    tearsheet_input,
    tearsheet_name,
    top_backtests,
)

SWING = {"rule": "threshold", "short": True}


class SellOnce(bt.Strategy):
    def next(self):
        if not self.position and self.data.datetime.date().year == 2000:
            self.sell(size=0.9 * self.broker.getvalue() / self.data.close[0])


NEVER_CALLED = {"maintenance": 0}


def squeeze(then):
    """The price jumps by 140% in one bar, and opens the next at this multiple of that."""
    bars = bars_from_returns(ar1_returns(400, 0, volatility=0.002) + (np.arange(400) == 300) * 0.88)
    bars.iloc[301:, :4] *= then
    return bars


def sessions(days):
    """Hourly bars, seven a weekday."""
    bars = random_walk(days * 24, freq="h").between_time("09:00", "15:00")
    return bars[bars.index.day_of_week < 5]


STUDIES = {
    "stocks": lambda: run(strategies={"it": SWING}),
    "crypto": lambda: run(random_walk(700, freq="D"), strategies={"it": SWING}),
    "weekly": lambda: run(random_walk(400, freq="W-FRI"), strategies={"it": SWING}),
    "intraday": lambda: run(sessions(150), strategies={"it": SWING}),
    "a few hours": lambda: run(random_walk(400, freq="min"), strategies={"it": SWING}),
    "two bars": lambda: run(strategies={"it": SWING}, walk_forward={"holdout": 2}),
    "never traded": lambda: run(strategies={"it": SWING | {"threshold_bps": 5000}}),
    "never traded, on interest": lambda: run(
        strategies={"it": SWING | {"threshold_bps": 5000}}, broker={"cash_rate": 0.05}
    ),
    "long or on interest": lambda: run(strategies={"it": "threshold"}, broker={"cash_rate": 0.2}),
    "ruined": lambda: run(squeeze(1.1), strategies={"it": {"rule": SellOnce}}, broker=NEVER_CALLED),
    "ruined, but closed above zero": lambda: run(
        squeeze(0.8), strategies={"it": {"rule": SellOnce}}, broker=NEVER_CALLED
    ),
}


def table_rows(page):
    rows = re.findall(r"<tr>(<td>.*?)</tr>", page, re.DOTALL)
    cells = (re.findall(r"<td[^>]*>(.*?)</td>", row) for row in rows)
    return {name: rest for name, *rest in cells}


def assert_shows(text, value):
    """To the last digit that is shown."""
    if isnan(value):
        assert text == "\N{EN DASH}"
    else:
        scale = 100 if text.endswith("%") else 1
        shown = float(text.rstrip("%").replace(",", ""))
        assert shown == pytest.approx(scale * value, abs=0.00501)


def sheet_of(equity, times, bars_per_year=252):
    curves = pd.DataFrame({"Benchmark": np.linspace(100, 90, len(equity)), "Strategy": equity})
    curves = curves.set_index(times)
    return render_tearsheet(TearsheetInput("it", curves, curves, "hold", bars_per_year, True, {}))


@pytest.mark.parametrize("name", STUDIES)
def test_its_key_figures_are_the_reports_own(name):
    result = STUDIES[name]()
    scores = rows_of(result.scores.backtests, strategy="it").iloc[-1]
    held = rows_of(result.scores.backtests, strategy="buy_and_hold").iloc[0]
    assert (scores["trades"] == 0) == name.startswith("never traded")
    assert (scores["max_drawdown"] < -1) == name.startswith("ruined")

    shown = table_rows(render_tearsheet(tearsheet_input(result, scores["forecaster"], "it")))

    for title, metric in {
        "Cumulative Return": "total_return",
        "Sharpe": "sharpe",
        "Max Drawdown": "max_drawdown",
        "Sortino": "sortino",
        "Volatility (ann.)": "volatility",
    }.items():
        assert_shows(shown[title][0], held[metric])
        assert_shows(shown[title][1], scores[metric])
    if result.market.bars_per_year < 10_000:
        assert_shows(shown["CAGR"][1], scores["cagr"])


@pytest.mark.parametrize("cash_rate", [0, 0.2])
def test_it_is_measured_against_the_benchmark_if_there_is_one(cash_rate):
    bars = {"A": random_walk(400), "INDEX": random_walk(400, seed=5)}
    result = run(bars, strategies={"it": SWING}, benchmark="INDEX", broker={"cash_rate": cash_rate})
    shown = table_rows(render_tearsheet(tearsheet_input(result, "drift", "it")))
    close = bars["INDEX"]["close"].loc[result.equity["time"].min() :]
    scores = rows_of(result.scores.backtests, forecaster="drift").iloc[0]
    assert_shows(shown["Cumulative Return"][0], close.iloc[-1] / close.iloc[0] - 1)
    assert_shows(shown["Beta"][1], scores["beta"])
    assert_shows(shown["Alpha"][1], scores["alpha"])


def test_interest_raises_no_ratio_and_wins_no_day():
    result = run(strategies={"it": "threshold"}, broker={"cash_rate": 0.2})
    figures = table_rows(render_tearsheet(tearsheet_input(result, "drift", "it")))
    equity = rows_of(result.equity, forecaster="drift").set_index("time")["equity"]
    excess = (equity.pct_change() - 0.2 * equity.index.diff().days / 365).round(12)
    gains, losses = excess[excess > 0], excess[excess < 0]
    assert (excess == 0).sum() > 30
    assert_shows(figures["Win Days"][1], len(gains) / (len(gains) + len(losses)))
    assert_shows(figures["Omega"][1], gains.sum() / -losses.sum())
    assert_shows(figures["Payoff Ratio"][1], gains.mean() / -losses.mean())


def test_a_curve_that_doubles_and_never_falls_is_not_read_as_prices():
    equity = np.array([100, 100, 250, 260, 260, 270, 275.0])
    shown = table_rows(sheet_of(equity, pd.bdate_range("2020-01-01", periods=7)))
    returns = np.diff(equity) / equity[:-1]
    assert shown["Cumulative Return"][1] == "175.00%"
    assert shown["Max Drawdown"][1] == "0.00%"
    assert_shows(shown["Sharpe"][1], returns.mean() / returns.std(ddof=1) * 252**0.5)


def test_years_and_drawdowns_stand_under_their_own_dates():
    days = ["2019-11-29", "2019-12-31", "2020-01-31", "2020-02-28", "2020-03-31", "2020-04-30"]
    shown = table_rows(sheet_of([100, 110, 99, 88, 121, 114.95], pd.to_datetime(days)))
    assert shown["2019 (part: 1 bar)"] == ["-2.00%", "10.00%"]
    assert shown["2020 (part: 4 bars)"] == ["-8.16%", "4.50%"]
    assert shown["2019-12-31"] == ["2020-02-28", "2020-03-31", "-20.00%", "91"]
    assert shown["2020-03-31"] == ["2020-04-30", "not yet", "-5.00%", "30"]


@pytest.mark.parametrize(("freq", "year"), [("B", 261), ("D", 365), ("W-FRI", 52)])
def test_a_stub_is_no_best_or_worst_month_or_year_but_is_told(freq, year):
    times = pd.date_range("2017-12-15", "2020-01-10", freq=freq)
    returns = pd.Series(np.random.default_rng(0).normal(0.001, 0.002, len(times)), times)
    returns["2017"], returns["2020"] = -0.2, 0.3
    equity = (1 + returns).cumprod()
    page = sheet_of(equity.to_numpy(), times, year)
    for name, period in (("Month", "ME"), ("Year", "YE")):
        whole = (1 + returns["2018":"2019"]).resample(period).prod() - 1
        assert_shows(table_rows(page)[f"Worst {name}"][1], whole.min())
        assert_shows(table_rows(page)[f"Best {name}"][1], whole.max())
    assert f"Dec 2017 ({equity['2017'].iloc[-1] / equity.iloc[0] - 1:.2%})" in page


def test_hourly_times_keep_their_midnight_and_name_their_zone():
    bars = random_walk(400, freq="h").tz_localize("UTC")
    page = render_tearsheet(tearsheet_input(run(bars, strategies={"it": SWING}), "drift", "it"))
    assert re.search(r"\d\d:00 UTC\. Benchmark", page)
    shown = table_rows(sheet_of([100, 90, 101], pd.date_range("2020-01-01", periods=3, freq="h")))
    assert shown["2020-01-01 00:00"][:2] == ["2020-01-01 01:00", "2020-01-01 02:00"]


def test_its_charts_set_the_backtest_beside_the_benchmark():
    bars = {"A": random_walk(400), "INDEX": random_walk(400, seed=5)}
    result = run(bars, strategies={"it": SWING}, benchmark="INDEX")
    charts = tearsheet_input(result, "drift", "it").charts
    own = rows_of(result.equity, forecaster="drift")["equity"].pct_change()
    close = bars["INDEX"]["close"].iloc[-len(own) :].reset_index(drop=True)
    market, window = close.pct_change(), len(own) // 4

    fall, _ = charts["drawdown"]["data"]
    assert fall["name"] == "INDEX"
    np.testing.assert_allclose(fall["y"], close / close.cummax() - 1, atol=1e-12)
    slope = np.polyfit(market.tail(window), own.tail(window), 1)[0]
    assert charts["rolling_beta"]["data"][-1]["y"][-1] == pytest.approx(slope)
    volatility = own.tail(window).std() * result.market.bars_per_year**0.5
    assert charts["rolling_volatility"]["data"][-1]["y"][-1] == pytest.approx(volatility)


def test_the_best_backtests_that_traded_get_one_and_the_report_links_it(result):
    traded = result.leaderboard.query("trades > 0 and strategy != 'buy_and_hold'")
    best = traded.iloc[0]["forecaster"], "swing"
    assert top_backtests(result, 1) == [best]
    assert len(top_backtests(result, 99)) == len(traded)
    (sheet,) = result.path.glob("tearsheets/*.html")
    assert sheet.stat().st_size < 200_000
    assert sheet.name == tearsheet_name(*best)
    assert f"tearsheet={sheet.stem}" in (result.path / "report.html").read_text("utf-8")


def test_file_names_are_plain_and_distinct_on_any_file_system():
    labels = ["net", "NET", "n/et", "n\\et", "../../net", "CON", "a" * 500, "a" * 501, "\u91d1", ""]
    names = [tearsheet_name(label, "x:y?") for label in labels]
    assert all(re.fullmatch(r"\w[\w-]{1,80}\.html", name, re.ASCII) for name in names)
    assert len({name.lower() for name in names}) == len(labels)


def test_it_prints_nothing_and_leaves_the_users_matplotlib_style_alone():
    script = """
import matplotlib, pandas as pd
from foretest.reports.tearsheet.page import TearsheetInput, render_tearsheet
style = lambda: {key: matplotlib.rcParams[key] for key in ("axes.grid", "font.size", "text.color")}
before = style()
flat = pd.DataFrame(1.0, pd.date_range("2020", periods=60), ["Benchmark", "Strategy"])
assert "Omega" in render_tearsheet(TearsheetInput("it", flat, flat, "hold", 365, True, {}))
assert style() == before
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
