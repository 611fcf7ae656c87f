"""The page, in a real browser."""

import shutil
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from small_studies import rows_of

from foretest.reports.formats import DEFINITIONS
from foretest.reports.page.panels import PANELS, RANKINGS
from foretest.reports.page.report import write_report

CHROMIUM = shutil.which("chromium")
DESKTOP = {"width": 1440, "height": 900}

pytestmark = pytest.mark.skipif(
    not CHROMIUM, reason="there is no chromium on PATH (on Debian: apt-get install chromium)"
)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@contextmanager
def opened(browser, run):
    """Gives the page, and a list of every error, dialog and request for anything but a file."""
    # A zone far from UTC would show any date that the browser shifted.
    page = browser.new_page(viewport=DESKTOP, timezone_id="Pacific/Honolulu")
    page.set_default_timeout(120_000)
    faults = []
    page.on("console", lambda line: line.type in ("error", "warning") and faults.append(line.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    inside = run.path.as_uri(), "data:"
    page.on("request", lambda sent: sent.url.startswith(inside) or faults.append(sent.url))
    page.goto((run.path / "report.html").as_uri())
    settle(page)
    yield page, faults
    page.close()


@pytest.fixture(scope="module")
def report(browser, result):
    with opened(browser, result) as page_and_faults:
        yield page_and_faults


@pytest.fixture
def page(report):
    page, faults = report
    yield page
    assert faults == []


def settle(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    page.wait_for_selector("body[aria-busy=false]")


def choose(page, **options):
    for name, option in options.items():
        page.locator(f"select[name={name}]").first.select_option(option)
    settle(page)


def plotted(page, panel, name):
    return page.evaluate(
        """([panel, name]) => {
            const { data } = document.querySelector(`#panel-${panel} .chart`);
            const { x, y } = data.find((trace) => trace.name === name);
            return [Array.from(x), Array.from(y)];
        }""",
        [panel, name],
    )


def leaderboard_column(page, name):
    at = page.locator(f"#leaderboard th[data-term={name}]").evaluate("(th) => th.cellIndex")
    return page.locator(f"#leaderboard tbody td:nth-child({at + 1})").all_inner_texts()


def test_the_first_screen_has_the_verdict_the_leaderboard_and_equity(page, result):
    assert page.locator(".headline .words").inner_text() == result.scores.headline
    chart = page.locator("#panel-equity").bounding_box()
    assert chart["y"] + chart["height"] <= DESKTOP["height"]
    times, equity = plotted(page, "equity", "buy_and_hold")
    held = rows_of(result.equity, strategy="buy_and_hold")
    assert list(pd.to_datetime(times)) == list(held["time"])
    np.testing.assert_allclose(equity, held["equity"], rtol=1e-6)


def test_a_heading_sorts_both_ways_with_undefined_figures_last(page, result):
    expected = sorted(round(100 * each, 1) for each in result.leaderboard["hit_ratio"].dropna())
    for order in (expected[::-1], expected):
        page.click("#leaderboard th[data-term=hit_ratio] button")
        shown = leaderboard_column(page, "hit_ratio")
        assert [float(each.rstrip("%")) for each in shown[:-2]] == order
        assert shown[-2:] == ["\N{EN DASH}"] * 2


def test_a_heading_defines_its_metric_on_hover(page):
    for name in ("sharpe", "rmse_vs_naive"):
        heading = page.locator(f"#leaderboard th[data-term={name}]")
        assert heading.get_attribute("title") == DEFINITIONS[name]


def test_the_selectors_switch_the_forecasts_that_are_drawn(page, result):
    choose(page, symbol="BBB", forecaster="echo[share=0.4]", step="2")
    rows = rows_of(result.forecasts, symbol="BBB", forecaster="echo[share=0.4]", step=2)
    times, predicted = plotted(page, "prices", "Predicted")
    np.testing.assert_allclose(predicted, rows["predicted"][:-2], rtol=1e-6)
    assert list(pd.to_datetime(times)) == list(rows["time"][2:])
    for_prices = set(page.locator("[data-panel]:visible").evaluate_all("all => all.map(p => p.id)"))

    choose(page, forecaster="knn")
    rows = rows_of(result.forecasts, symbol="BBB", forecaster="knn", step=2)
    _, p_up = plotted(page, "probability", "Forecast")
    np.testing.assert_allclose(p_up, rows["p_up"][:-2], rtol=1e-6)
    for_sides = set(page.locator("[data-panel]:visible").evaluate_all("all => all.map(p => p.id)"))

    assert "panel-prices" not in for_sides
    assert "panel-calibration" not in for_prices
    of_other_studies = {"publication", "volatility", "volatility_calibration"}
    expected = {panel.name for panel in PANELS if panel not in RANKINGS} - of_other_studies
    assert for_prices | for_sides == {f"panel-{name}" for name in expected}


def test_a_name_in_the_leaderboard_opens_its_ranking(browser, ranked, tmp_path):
    write_report(ranked, tmp_path)
    with opened(browser, replace(ranked, path=tmp_path)) as (page, faults):
        page.locator("#leaderboard").get_by_text("slow").click()
        settle(page)
        _, drawn = plotted(page, "rank_ic", "Each date")
    dates = rows_of(ranked.ranks_by_date, forecaster="slow")
    np.testing.assert_allclose(drawn, dates["rank_ic"], atol=1e-6)
    assert faults == []


def test_a_name_in_the_leaderboard_opens_its_backtest(page, result):
    page.locator("#leaderboard").get_by_text("buy_and_hold").click()
    settle(page)
    (held,) = rows_of(result.scores.backtests, strategy="buy_and_hold")["total_return"]
    assert page.locator("select[name=backtest]").input_value() == "buy_and_hold"
    assert f"{held:+.1%}" in page.locator("#panel-backtest_summary").inner_text()


def test_the_leaderboard_downloads_as_csv(page, result):
    with page.expect_download() as download:
        page.click("#leaderboard .download")
    np.testing.assert_allclose(
        pd.read_csv(download.value.path())["sharpe"], result.leaderboard["sharpe"]
    )


def test_nothing_overflows_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    settle(page)
    for element in ("html", "#leaderboard .scroll"):
        assert page.locator(element).evaluate("(each) => each.scrollWidth <= each.clientWidth")
    assert page.locator("#leaderboard th[data-term=sharpe]").is_visible()
    page.set_viewport_size(DESKTOP)


def test_odd_names_stay_text_on_the_page_in_its_charts_and_its_tearsheet(
    browser, odd_result, odd_names
):
    backtest = f"{odd_names['forecaster']} under {odd_names['strategy']}"
    with opened(browser, odd_result) as (page, faults):
        assert odd_names["forecaster"] in leaderboard_column(page, "forecaster")
        assert backtest in page.locator("#panel-equity .legendtext").all_text_contents()
        ticks = page.locator("#panel-symbol_correlation .xtick").all_text_contents()
        assert ticks == odd_names["symbols"]
        assert odd_names["symbols"][0] in page.locator("#panel-trades").inner_text()
        assert "<img src=x" in page.locator(".failures").inner_text()
        assert page.locator("img").count() == 0

        page.locator("#leaderboard").get_by_text("open", exact=True).click()
        page.wait_for_url("**/tearsheets/*")
        settle(page)
        assert page.locator("h1").inner_text() == backtest
        assert backtest in page.locator("#panel-drawdown .legendtext").all_text_contents()
        assert page.locator("#no-charts").is_hidden()
        assert page.locator("img").count() == 0
        assert faults == []
