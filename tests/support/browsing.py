"""Using a report in a real browser."""

import shutil
from contextlib import contextmanager

import pandas as pd

CHROMIUM = shutil.which("chromium")
LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 800}


@contextmanager
def opened(browser, folder, address="", **options):
    """The folder's report. Any error, dialog or request beyond the folder fails the test."""
    # A zone far from UTC would show any date that the browser shifted.
    page = browser.new_page(**{"viewport": LAPTOP, "timezone_id": "Pacific/Honolulu", **options})
    page.set_default_timeout(60_000)
    faults = []
    page.on("console", lambda line: line.type in ("error", "warning") and faults.append(line.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    inside = folder.as_uri(), "data:", "blob:"
    page.on("request", lambda sent: sent.url.startswith(inside) or faults.append(sent.url))
    page.goto((folder / "report.html").as_uri() + address)
    settle(page)
    yield page
    page.close()
    assert faults == []


def settle(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    page.wait_for_selector("body[aria-busy=false]")


def visit(page, address=""):
    """Such as "#trading?symbol=A&open=trading". It spares a test the loading of its own page."""
    page.evaluate("(address) => { location.hash = address; }", address)
    settle(page)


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


def listed(page, panel):
    """The text of each row on show, by the names of the columns."""
    rows = page.locator(f"[data-panel={panel}] tbody tr.cells").evaluate_all(
        """(rows) => rows.map(({ cells }) => Object.fromEntries(
            [...cells].map((cell) => [cell.dataset.name, cell.firstChild.textContent])
        ))"""
    )
    return pd.DataFrame(rows)


def sort(page, panel, column):
    """Click the heading, and tell whether it now ascends."""
    return page.evaluate(
        """(heading) => {
            document.querySelector(`${heading} button`).click();
            return document.querySelector(heading).ariaSort === "ascending";
        }""",
        f"[data-panel={panel}] th[data-term={column}]",
    )


def downloaded(page, panel):
    with page.expect_download() as download:
        page.click(f"[data-panel={panel}] .download")
    return pd.read_csv(download.value.path())
