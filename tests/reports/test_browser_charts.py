"""The charts, in a real browser: tooltips, zoom and labels."""

import re

import numpy as np
import pandas as pd
import pytest
from browsing import PHONE, opened, plotted, settle, visit
from numpy.testing import assert_allclose
from small_studies import rows_of, study
from synthetic import ar1_returns, bars_from_returns

import foretest

LONG = "a_forecaster_whose_name_is_too_long_for_any_phone"
RISING = bars_from_returns(ar1_returns(2500, 0, volatility=0.004) + 0.001)
BARS = RISING.set_axis(pd.date_range("2022-01-01", periods=2500, freq="h", tz="UTC", name="time"))


class Gappy(foretest.Forecaster):
    """It changes sides every bar, and has no view at 05:00."""

    share: float = 0.0

    def predict(self, bars, origins):
        said = np.where(bars.index.hour[origins] == 5, np.nan, self.share / 100 * (-1) ** origins)
        return foretest.Forecast(log_returns=said[:, None])


@pytest.fixture(scope="module")
def hourly(tmp_path_factory):
    config = study(
        BARS,
        {LONG: {"model": Gappy, "grid": {"share": [0.1, 0.2]}}},
        walk_forward={"train": 200, "test": 1200},
        strategies={"it": {"rule": "threshold", "short": True}},
    )
    return foretest.run(config, out=tmp_path_factory.mktemp("hourly") / "run", jobs=1, cache=False)


@pytest.fixture(scope="module")
def page(browser, hourly):
    with opened(browser, hourly.path) as page:
        # Only the charts that are tested need be drawn.
        page.evaluate(
            "(ids) => { panels.splice(0, Infinity, ...panels.filter((p) => ids.includes(p.id))); }",
            [f"panel-{name}" for name in ("equity", "prices", "fills", "error_grid")],
        )
        visit(page, "#?open=forecasts trading")
        yield page


def on_chart(page, panel, script, *arguments):
    found = page.locator(f"#panel-{panel} .chart").evaluate(script, *arguments)
    settle(page)
    return found


def zoom(page, panel, first, last):
    span = {"xaxis.range": [first, last]}
    on_chart(page, panel, "async (chart, span) => { await Plotly.relayout(chart, span); }", span)


def point_at(page, panel, share):
    """Move the mouse so far across the plot."""
    area = page.locator(f"#panel-{panel} .nsewdrag")
    area.evaluate("(area) => area.scrollIntoView({ block: 'center' })")
    box = area.bounding_box()
    page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2)


def tooltip(page, panel, share):
    page.mouse.move(0, 0)
    page.wait_for_selector(f"#panel-{panel} .hoverlayer text", state="detached")
    point_at(page, panel, share)
    page.wait_for_selector(f"#panel-{panel} .hoverlayer text")
    return " ".join(page.locator(f"#panel-{panel} .hoverlayer text").all_text_contents())


def figure_of(name, text):
    return float(re.search(rf"{name}: ([\d,.]+)", text)[1].replace(",", ""))


def test_a_tooltip_is_about_one_bar_and_gives_its_time_and_zone(page, hourly):
    chosen = page.locator("select[name=forecaster]").first.input_value()
    rows = rows_of(hourly.forecasts, forecaster=chosen)
    rows = rows.set_index(rows["time"] + pd.Timedelta(hours=1))
    for share in (0.3, 0.8):
        text = tooltip(page, "prices", share)
        (time,) = re.findall(r"(\d{4}-\d\d-\d\d \d\d:\d\d) UTC", text)
        assert figure_of("Actual", text) == pytest.approx(rows.at[time, "actual"], rel=1e-5)
        if not time.endswith("06:00"):
            predicted = rows.at[time, "predicted"]
            assert figure_of("Predicted", text) == pytest.approx(predicted, rel=1e-5)

    zoom(page, "prices", "2022-02-01 18:00", "2022-02-02 18:00")
    assert "2022-02-02 00:00 UTC" in tooltip(page, "prices", 0.25)
    no_view = tooltip(page, "prices", 0.5)
    assert "2022-02-02 06:00 UTC" in no_view
    assert "Predicted: \N{EN DASH}" in no_view


def test_zooming_brings_back_every_fill_and_bar_and_fits_the_prices(page, hourly):
    chosen = page.locator("select[name=backtest]").first.input_value().removesuffix(" under it")
    fills = rows_of(hourly.fills, forecaster=chosen).set_index("time")
    assert len(plotted(page, "fills", "Buys")[0]) < (fills["size"] > 0).sum()
    assert f"of {len(fills):,} markers are drawn" in page.inner_text("#panel-fills .key")

    zoom(page, "fills", "2022-02-01", "2022-02-28 23:00")
    month, close = fills.loc["2022-02"], hourly.market.bars["A"]["close"].loc["2022-02"]
    for name, side in (("Buys", month[month["size"] > 0]), ("Sells", month[month["size"] < 0])):
        times, prices = plotted(page, "fills", name)
        assert list(pd.to_datetime(times)) == list(side.index)
        assert_allclose(prices, side["price"], rtol=1e-6)
    assert page.locator("#panel-fills .scatterlayer .point").count() == len(month) > 600
    assert set(close.index) <= set(pd.to_datetime(plotted(page, "fills", "Close")[0]))
    low, high = on_chart(page, "fills", "(chart) => chart.layout.yaxis.range")
    assert low < close.min() < close.max() < high < low + 1.3 * np.ptp(close)
    assert "markers" not in page.inner_text("#panel-fills .key")


def test_a_drag_and_the_buttons_zoom_and_a_name_hides_its_line(page):
    def drawn():
        settle(page)
        return len(plotted(page, "equity", "buy_and_hold")[0])

    whole = drawn()
    point_at(page, "equity", 0.25)
    page.mouse.down()
    point_at(page, "equity", 0.75)
    page.mouse.up()
    assert drawn() == pytest.approx(whole / 2, rel=0.02)
    page.locator("#panel-equity").get_by_label("Zoom in").click()
    assert drawn() == pytest.approx(whole / 6, rel=0.03)
    page.locator("#panel-equity").get_by_label("Show all dates").click()
    assert drawn() == whole

    page.locator("#panel-equity .key").get_by_text("buy_and_hold").click()
    assert "buy_and_hold" not in tooltip(page, "equity", 0.5)


def test_a_phone_wraps_long_names_and_cuts_none(page):
    page.set_viewport_size(PHONE)
    settle(page)
    is_cut = """(chart) => {
        const room = chart.parentElement.getBoundingClientRect();
        const texts = [...chart.parentElement.querySelectorAll("text, .legendtext")];
        const boxes = texts.map((text) => text.getBoundingClientRect()).filter((box) => box.width);
        return boxes.some(({ left, right }) => left < room.left || right > room.right);
    }"""
    for panel in ("equity", "error_grid"):
        assert not on_chart(page, panel, is_cut)
    title = page.locator("#panel-error_grid .xtitle").text_content()
    assert title.replace(" ", "") == f"{LONG}:share"


def test_tapping_a_zoomed_chart_twice_keeps_the_zoom(browser, hourly):
    with opened(browser, hourly.path, viewport=PHONE, has_touch=True, is_mobile=True) as phone:
        whole = plotted(phone, "equity", "buy_and_hold")[0]
        phone.locator("#panel-equity").get_by_label("Zoom in").tap()
        settle(phone)
        zoomed = plotted(phone, "equity", "buy_and_hold")[0]
        area = phone.locator("#panel-equity .nsewdrag")
        area.scroll_into_view_if_needed()
        box = area.bounding_box()
        for _ in range(2):
            phone.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        phone.wait_for_timeout(500)
        assert len(plotted(phone, "equity", "buy_and_hold")[0]) == len(zoomed) < len(whole) / 2
