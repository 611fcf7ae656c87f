import numpy as np
import pytest
from browsing import CHROMIUM
from playwright.sync_api import sync_playwright
from records import with_scores
from small_studies import run, study
from synthetic import ar1_returns, bars_from_returns, random_walk
from universes import universe, weekly

import foretest
from foretest.forecasters.base import FitLog


class Echo(foretest.Forecaster):
    """Expects a share of the last move again, and tells of a training that never was."""

    share: float = 0.3

    def fit(self, past):
        return FitLog(train_loss=(3.0, 2.0, 1.0), validation_loss=(3.0, 2.5, 2.75))

    def predict(self, bars, origins):
        close = bars["close"].to_numpy()
        ahead = close[origins] * (close[origins] / close[origins - 1]) ** self.share
        return np.repeat(ahead[:, None], self.horizon, axis=1)


class Broken(foretest.Forecaster):
    def fit(self, past):
        raise ValueError("[bold]no[/bold] <img src=x onerror=alert(1)>")

    def predict(self, bars, origins): ...


def saved(config, folder):
    return foretest.run(config, out=folder / "run", jobs=1, cache=False)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("there is no chromium on PATH (on Debian: apt-get install chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


@pytest.fixture(scope="session")
def result(tmp_path_factory):
    """A study with something for every panel of the page."""
    bars = {
        "AAA": bars_from_returns(ar1_returns(520, 0.3, seed=1), gap=0.001),
        "BBB": random_walk(520, seed=2),
    }
    config = study(
        bars,
        {
            "echo": {"model": Echo, "grid": {"share": [0.1, 0.4]}},
            "knn": {"model": "knn", "seeds": [1, 2]},
        },
        horizon=2,
        strategies={
            "swing": {"rule": "threshold", "short": True, "search": {"threshold_bps": [0, 5]}}
        },
        broker={"max_volume_share": 0.002},
        tearsheets=1,
    )
    return saved(config, tmp_path_factory.mktemp("result"))


@pytest.fixture(scope="session")
def odd_names():
    """Names that HTML, JSON, Plotly, TeX, rich, a path or a spreadsheet would read as its own."""
    return {
        "symbols": ["=1+1 <b>&amp;", "000660"],
        "forecaster": "</script><!--<img src=x onerror=alert(1)>",
        "strategy": '@[red]../"$x$" %{y} \N{GREEK SMALL LETTER ALPHA}',
    }


@pytest.fixture(scope="session")
def odd_result(tmp_path_factory, odd_names):
    config = study(
        {name: random_walk(320, seed=seed) for seed, name in enumerate(odd_names["symbols"])},
        {odd_names["forecaster"]: {"model": Echo}, "broken": {"model": Broken}},
        strategies={odd_names["strategy"]: {"rule": "threshold"}},
        tearsheets=1,
    )
    with pytest.raises(foretest.ForetestError) as incomplete:
        saved(config, tmp_path_factory.mktemp("odd"))
    return incomplete.value.result


@pytest.fixture(scope="session")
def market():
    return universe(8, 400, planted=0.004)


@pytest.fixture(scope="session")
def plain(market):
    """A study of `drift` on that market."""
    return run({name: bars.iloc[:, :5] for name, bars in market.bars().items()}, horizon=2)


@pytest.fixture(scope="session")
def ranked(plain, market):
    """A study of scores alone."""
    scores = {"mine": market.factor, "slow": weekly(-market.factor)}
    return with_scores(plain, market, keep=["naive"], **scores)
