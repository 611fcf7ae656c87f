"""The page, in a real browser."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from browsing import LAPTOP, PHONE, choose, downloaded, listed, opened, plotted, settle, sort, visit
from crowds import random_trades, with_backtests, with_universe
from small_studies import rows_of, run
from synthetic import random_walk
from universes import universe

import foretest
from foretest.core.backtest import frame_of
from foretest.core.errors import Note
from foretest.core.labels import HOLDING, Pair
from foretest.core.notation import MISSING
from foretest.reports.formats import DEFINITIONS, column
from foretest.reports.page.report import write_report

TRACEBACK = "Traceback (most recent call last):\n" + 30 * '  File "a.py", line 1, in fit\n    f()\n'
NO_UNIT_ROOTS = pd.DataFrame(columns=["symbol"])


def report_of(result, tmp_path_factory):
    write_report(result, folder := tmp_path_factory.mktemp("report"), NO_UNIT_ROOTS)
    return folder


@pytest.fixture(scope="module")
def report(browser, result):
    with opened(browser, result.path) as page:
        yield page


@pytest.fixture
def page(report):
    visit(report)
    return report


@pytest.fixture(scope="module")
def crowd():
    """Hourly bars with a benchmark, 1,000 variants of a grid, ruin, a sure loser, and failures."""
    hours = pd.date_range("2024-01-01", periods=400, freq="h", tz="UTC", name="time")
    bars = {name: random_walk(400, seed=at).set_axis(hours) for at, name in enumerate("ABI")}
    small = run(bars, benchmark="I")
    held = small.ledgers[HOLDING]["equity"]
    times, rng = pd.DatetimeIndex(held["time"]), np.random.default_rng(0)

    def earning(extra):
        growth = np.cumprod(np.r_[1, 1 + extra + rng.normal(0, 0.001, len(times) - 1)])
        return {"equity": {"equity": held["equity"] * growth}}

    routine = {"symbol": "A", "time": times[-1], "kind": "stop", "size": 1.0, "price": 9.0}
    orders = pd.DataFrame([routine | {"target": np.nan, "status": "cancelled"}] * 40_000)
    orders["reason"] = "its position was closed"
    orders.loc[[3, 4], ["status", "reason"]] = [["refused", "no cash"], ["cut", "no volume"]]
    ledgers = {Pair("drift", f"grid[k={k}]"): earning(0) for k in range(1000)}
    ledgers[Pair("drift", "leaky")] = earning(-0.003) | {"orders": orders}
    ledgers[Pair("drift", "leaky")]["trades"] = random_trades(40_000, ["A", "B"], times)
    ledgers[Pair("drift", "ruined")] = {
        "equity": {"equity": np.linspace(1e5, -2e5, len(times)).clip(-500)},
        "trades": random_trades(1761, ["A", "B"], times, seed=1),
    }
    failures = [Note(f"model {n}", f"A: \n{TRACEBACK}ValueError: cause {n}") for n in range(5)]
    return replace(with_backtests(small, ledgers), failures=tuple(failures))


@pytest.fixture(scope="module")
def crowd_report(browser, crowd, tmp_path_factory):
    with opened(browser, report_of(crowd, tmp_path_factory), has_touch=True) as page:
        yield page


@pytest.fixture
def crowded(crowd_report):
    crowd_report.set_viewport_size(LAPTOP)
    visit(crowd_report, "#?sort.leaderboard=-sharpe")  # a change of order closes any open grid
    visit(crowd_report)
    crowd_report.evaluate("scrollTo(0, 0)")
    return crowd_report


def stats_of(page, panel):
    terms = page.locator(f"#panel-{panel} dt").all_inner_texts()
    return dict(zip(terms, page.locator(f"#panel-{panel} dd").all_inner_texts(), strict=True))


def written(name, values):
    """As the page must show them, by Python's own styles. Times are hourly."""
    if values.dtype.kind == "M":
        return list(values.dt.strftime("%Y-%m-%d %H:%M").fillna(MISSING))
    return [column(name).write(value) for value in values.tolist()]


def trades_of(result, strategy):
    return frame_of(result.ledgers[Pair("drift", strategy)]["trades"])


def is_in_view(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] <= LAPTOP["width"] and box["y"] + box["height"] <= 800


def test_the_first_screen_has_both_verdicts_and_buy_and_hold(page, result):
    assert page.locator(".headline .words").inner_text() == result.scores.headline
    assert all(map(is_in_view, page.locator("#leaderboard .verdict").all()))
    assert is_in_view(page.locator("#leaderboard").get_by_text("buy_and_hold"))
    assert is_in_view(page.locator("#panel-equity h3"))
    times, equity = plotted(page, "equity", "buy_and_hold")
    held = rows_of(result.equity, strategy="buy_and_hold")
    assert list(pd.to_datetime(times)) == list(held["time"])
    np.testing.assert_allclose(equity, held["equity"], rtol=1e-6)


def test_a_forecaster_opens_on_the_scores_of_its_row(page, result):
    visit(page, "#?symbol=BBB&step=2")
    page.locator("#leaderboard").get_by_text("knn").click()
    row = rows_of(result.leaderboard, forecaster="knn").iloc[0]
    assert stats_of(page, "forecast_summary")["Brier vs base"] == f"{row['brier_vs_base']:.4f}"
    assert row["forecast_reason"] in page.locator("#panel-forecast_summary").inner_text()

    choose(page, symbol="BBB")
    steps = rows_of(result.scores.forecasts, forecaster="knn", symbol="BBB")["brier_vs_base"]
    assert list(listed(page, "forecast_summary")["brier_vs_base"]) == [f"{x:.4f}" for x in steps]
    choose(page, step="2")
    assert stats_of(page, "forecast_summary")["Brier vs base"] == f"{steps[1]:.4f}"


def test_the_selectors_switch_the_charts_which_say_what_they_show(page, result):
    page.click("#forecasts .more > summary")
    choose(page, forecaster="echo[share=0.4]")
    assert page.locator("#panel-prices .showing :visible").all_inner_texts() == ["AAA", "step 1"]
    choose(page, symbol="BBB", step="2")
    rows = rows_of(result.forecasts, symbol="BBB", forecaster="echo[share=0.4]", step=2)
    times, predicted = plotted(page, "prices", "Predicted")
    np.testing.assert_allclose(predicted, rows["predicted"][:-2], rtol=1e-6)
    assert list(pd.to_datetime(times)) == list(rows["time"][2:])

    choose(page, forecaster="knn")
    assert page.locator("#panel-prices").is_hidden()
    assert page.locator("#panel-calibration").is_visible()


def test_back_and_reload_keep_the_selection(page, result):
    page.locator("#leaderboard").get_by_text("buy_and_hold").click()
    page.locator("#trading select[name=symbol]").select_option("BBB")
    sort(page, "trades", "pnl")
    page.reload()
    settle(page)
    (held,) = rows_of(result.scores.backtests, strategy="buy_and_hold")["total_return"]
    assert stats_of(page, "backtest_summary")["Net return"] == f"{held:+.1%}"
    assert list(listed(page, "trades")["symbol"]) == ["BBB"]
    assert page.inner_text("#panel-backtest_summary .of-symbol") == "all symbols"
    assert page.locator("#panel-trades th[aria-sort]").get_attribute("data-term") == "pnl"
    page.go_back()
    assert sorted(listed(page, "trades")["symbol"]) == ["AAA", "BBB"]
    page.go_back()
    assert page.locator("select[name=backtest]").input_value() != "buy_and_hold"


def test_an_address_that_names_nothing_of_this_run_shows_the_defaults(page):
    before = listed(page, "leaderboard")
    visit(page, "#nowhere?symbol=ZZZ&backtest=%&sort.leaderboard=-x&tearsheet=toString&open=a")
    assert listed(page, "leaderboard").equals(before)
    assert page.locator("#tearsheet").is_hidden()


def test_a_keyboard_gets_definitions_and_reasons(page, result):
    page.focus("#leaderboard th[data-term=sharpe] button")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Tab")
    assert page.inner_text("#explanation") == DEFINITIONS["sharpe"]
    page.focus("#leaderboard [data-name=verdict] button")
    assert page.inner_text("#explanation") in set(result.leaderboard["reason"])
    page.keyboard.press("Escape")
    assert page.locator("#explanation").is_hidden()


def test_a_keyboard_follows_a_link_into_its_section(page):
    page.locator("#leaderboard").get_by_text("buy_and_hold").press("Enter")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.name") == "backtest"


def test_a_grid_folds_into_its_best_row_which_opens(crowded, crowd):
    board = crowd.leaderboard
    grid = list(board.loc[board["strategy"].str.startswith("grid", na=False), "strategy"])
    shown = set(listed(crowded, "leaderboard")["strategy"]) - {MISSING}
    assert shown == {grid[0], "leaky", "ruined", "buy_and_hold", "benchmark"}
    assert is_in_view(crowded.locator("#leaderboard .verdict.worse").last)
    crowded.click("#leaderboard .fold")
    variants = [name for name in listed(crowded, "leaderboard")["strategy"] if "grid" in name]
    assert variants == grid[:50]


def test_the_leaderboard_sorts_as_its_csv_does_and_not_by_rounded_text(crowded):
    whole = downloaded(crowded, "leaderboard").dropna(subset="strategy")
    assert len(whole) == 1004
    assert whole["total_return"].round(3).duplicated().sum() > 500
    for name in ("total_return", "total_return", "max_drawdown"):
        expected = whole.sort_values(name, ascending=sort(crowded, "leaderboard", name))["strategy"]
        in_grid = expected.str.startswith("grid")
        heads = list(expected[~in_grid | (in_grid.cumsum() == 1)])
        assert list(listed(crowded, "leaderboard")["strategy"]) == [*heads, MISSING]
        crowded.click("#leaderboard .fold")
        variants = [name for name in listed(crowded, "leaderboard")["strategy"] if "grid" in name]
        assert variants == list(expected[in_grid][:50])


@pytest.mark.parametrize("symbol", ["", "B"])
def test_a_shortened_table_has_the_true_top_of_every_order(crowded, crowd, symbol):
    visit(crowded, f"#?backtest=drift under leaky&symbol={symbol}")
    trades = trades_of(crowd, "leaky").rename(columns={"size": "units_entered"})
    trades = rows_of(trades, symbol=symbol) if symbol else trades
    assert f"{len(trades):,} rows" in crowded.inner_text("#panel-trades .footnote")
    assert not crowded.locator("#panel-trades .download").count()
    for name in np.repeat(["pnl", "exit_time"] if symbol else trades.columns, 2).tolist():
        expected = trades[name].sort_values(ascending=sort(crowded, "trades", name))
        crowded.evaluate("document.querySelector('#panel-trades [data-key=more]').click()")
        shown = list(listed(crowded, "trades")[name])
        assert len(shown) == 50
        assert shown == written(name, expected[:50])


def test_the_scores_give_the_best_and_the_worst_trade(crowded, crowd):
    visit(crowded, "#?backtest=drift under leaky&open=trading")
    pnl, shown = trades_of(crowd, "leaky")["pnl"], stats_of(crowded, "all_backtest_scores")
    assert (shown["Best trade"], shown["Worst trade"]) == (f"{pnl.max():,.0f}", f"{pnl.min():,.0f}")
    assert list(listed(crowded, "unfilled_orders")["status"][:3]) == ["cut", "refused", "cancelled"]


def test_a_table_that_fits_downloads_whole_and_exact(crowded, crowd):
    visit(crowded, "#?backtest=drift under ruined&sort.trades=pnl")
    assert stats_of(crowded, "backtest_summary")["Net return"] == "-100.5%"
    trades, file = trades_of(crowd, "ruined").sort_values("pnl"), downloaded(crowded, "trades")
    assert list(file["symbol"]) == list(trades["symbol"])
    figures = ["pnl", "entry_price", "peak_size", "bars"]
    np.testing.assert_allclose(file[figures], trades[figures], rtol=1e-12)
    assert list(file["exit_time"].fillna(MISSING)) == written("exit_time", trades["exit_time"])
    assert file["entry_time"].str.endswith(" 00:00").any()
    assert crowded.inner_text("#panel-trades th[data-term=entry_time]") == "Entry time, UTC"
    assert "to 2024-01-17 15:00 UTC" in crowded.inner_text(".headline")


def test_each_failure_leads_with_its_cause(crowded):
    causes = crowded.locator(".failures .cause")
    assert causes.all_text_contents() == [f"ValueError: cause {n}" for n in range(5)]
    assert is_in_view(causes.nth(2))


def test_a_phone_gets_whole_labels_reasons_and_definitions(crowded, crowd):
    crowded.set_viewport_size(PHONE)
    settle(crowded)
    for element in ("html", "#leaderboard .scroll", "#leaderboard :is(th, td.label)"):
        fit = "(all) => all.every((each) => each.scrollWidth <= each.clientWidth)"
        assert crowded.locator(element).evaluate_all(fit)
    crowded.locator("#leaderboard tr", has_text="leaky").locator("[data-name=verdict] *").tap()
    (reason,) = rows_of(crowd.leaderboard, strategy="leaky")["reason"]
    assert crowded.inner_text("#explanation") == reason
    crowded.tap("#leaderboard th[data-term=total_return] button")
    assert crowded.inner_text("#explanation") == DEFINITIONS["total_return"]
    crowded.tap("#panel-backtest_summary [data-term=cagr] button")
    assert crowded.inner_text("#explanation") == DEFINITIONS["cagr"]


def test_a_ranking_of_500_symbols_opens_on_its_order(browser, tmp_path_factory):
    market = universe(500, 260, planted=0.004)
    small = run({"A": next(iter(market.bars().values())).iloc[:, :5]})
    trades = random_trades(40_000, market.close.columns, market.close.index)
    result = with_universe(small, market, trades)
    folder = report_of(result, tmp_path_factory)
    assert (folder / "report.html").stat().st_size < 12e6
    with opened(browser, folder) as page:
        assert is_in_view(page.locator("#panel-rank_ic h3"))
        assert page.locator(".verdict").count() < 10
        _, drawn = plotted(page, "rank_ic", "Each date")
        np.testing.assert_allclose(drawn, result.ranks_by_date["rank_ic"], atol=1e-6)

        symbol = market.close.columns[99]
        visit(page, f"#?symbol={symbol}&sort.trades=pnl")
        worst = rows_of(trades, symbol=symbol)["pnl"].min()
        assert listed(page, "trades")["pnl"][0] == f"{worst:,.2f}"


def test_a_comparison_folds_each_run_by_itself(browser, result, tmp_path_factory):
    runs = [replace(result, path=None, manifest=result.manifest | {"name": n}) for n in "ab"]
    with opened(browser, report_of(foretest.compare(runs, save=False), tmp_path_factory)) as page:
        families = listed(page, "leaderboard")["forecaster"].str.partition("[")[0]
        own = families[families.str.contains("/")]
        assert sorted(own) == ["a/echo", "a/knn", "b/echo", "b/knn"]
        page.locator("#leaderboard tr", has_text="b/knn").get_by_text("b/swing").click()
        assert page.locator("select[name=backtest]").input_value() == "b/knn under b/swing"
        assert "foretest compare" in page.locator("#config").text_content()


def test_a_report_mailed_alone_has_its_tearsheet_and_odd_names_stay_text(
    browser, odd_result, odd_names, tmp_path
):
    backtest = f"{odd_names['forecaster']} under {odd_names['strategy']}"
    shutil.copy(odd_result.path / "report.html", tmp_path)
    with opened(browser, tmp_path, "#?open=method") as page:
        assert odd_names["forecaster"] in list(listed(page, "leaderboard")["forecaster"])
        assert backtest in page.locator("#panel-equity .legendtext").all_text_contents()
        ticks = page.locator("#panel-symbol_correlation .xtick").all_text_contents()
        assert ticks == odd_names["symbols"]
        assert "<img src=x" in page.locator(".failures").inner_text()
        assert page.locator("img").count() == 0
        choose(page, symbol=odd_names["symbols"][0])
        assert set(listed(page, "trades")["symbol"]) == {odd_names["symbols"][0]}
        assert set(downloaded(page, "trades")["symbol"]) == {f"'{odd_names['symbols'][0]}"}

        visit(page)
        page.set_viewport_size(PHONE)
        page.click("#leaderboard [data-name=tearsheet] a")
        sheet = page.frame_locator("#tearsheet iframe")
        sheet.locator("body[aria-busy=false]").wait_for()
        assert sheet.locator("h1").inner_text() == backtest
        assert backtest in sheet.locator("#panel-drawdown .legendtext").all_text_contents()
        assert sheet.locator("img").count() == 0
        sheet.get_by_text("Back to the report").click()
        assert page.locator("#tearsheet").is_hidden()
