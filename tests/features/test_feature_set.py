"""Names, features that read each other, and Python functions."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import random_walk

from foretest.core.errors import LookAheadError
from foretest.core.market.facts import Fact
from foretest.core.market.panel import Panel
from foretest.features import layout
from foretest.features.compute import FeatureSet
from foretest.features.functions import FUNCTIONS
from foretest.features.outside import FeatureError
from foretest.features.ready import READY


@pytest.fixture
def panel():
    bars = {name: random_walk(300, seed=seed) for seed, name in enumerate("ABC")}
    return Panel.of(bars | {"C": bars["C"][100:].drop(bars["C"].index[150])})


def added(panel, wanted=("f",), folder=Path(), **definitions):
    return FeatureSet.of(definitions, folder).added_to(panel, wanted)


def test_features_read_each_other_in_any_order_and_only_the_wanted_are_added(panel):
    found = added(panel, ["f", "close", "f", "g"], f="g + h", h="2 * g", g="close", no=lambda _: 1)
    assert found.columns == (*panel.columns, "f", "g")
    np.testing.assert_allclose(found["f"], 3 * panel["close"])


def test_a_shared_part_is_computed_once(panel, monkeypatch):
    calls, original = [], layout.Layout.over_windows
    monkeypatch.setattr(
        layout.Layout, "over_windows", lambda *given: calls.append(given[3]) or original(*given)
    )
    added(panel, "fg", f="std(2 * close, 5) + std(h, 6)", g="1 / std(h, 2 + 3)", h="2.0 * close")
    assert calls == [5, 6]


def test_a_ready_name_gives_way_to_a_definition_or_a_column(panel):
    ready = added(panel, f="-reversal_1w")["f"]["A"]
    np.testing.assert_allclose(ready, np.log(panel["close"]["A"]).diff(5))
    with_column = panel.with_columns(["reversal_1w"], [panel.column("open")])
    for found in (
        added(panel, f="reversal_1w", reversal_1w="open"),
        added(with_column, f="reversal_1w"),
    ):
        np.testing.assert_array_equal(found["f"], panel["open"])


@pytest.mark.parametrize(
    ("definitions", "blamed", "said"),
    [
        ({"f": "g", "g": "1 + clsoe"}, "g", 'Did you mean "close"?\n    1 + clsoe\n        ^'),
        ({"f": "mean + 1"}, "f", "mean(x, bars)"),
        ({"f": "close", "g": "lag(close, -1)"}, "g", "future"),
        ({"f": "g", "g": "h", "h": "f"}, "f", "f reads g reads h reads f"),
        ({"f": "lag(f, 1)"}, "f", "f reads f"),
        ({"f": "close", "returns": "close"}, "returns", "Rename"),
        ({"f": "close", "extra": "close"}, "extra", "has a column"),
        ({"f_1": "close"}, "f", 'Did you mean "f_1"'),
        ({"f": "g", "g": "group_rank(close)"}, "g", "data.groups"),
        ({"f": 3}, "f", "give a formula"),
        ({"f": "mine.py"}, "f", "mine.py:f"),
        ({"f": "nowhere.py:f"}, "f", "no file"),
        ({"f": "json:lods"}, "f", 'Did you mean "loads"'),
        ({"f": lambda p: None}, "f", "returned None"),
        ({"f": lambda p: p["close"]["A"]}, "f", "a Series"),
        ({"f": lambda p: p["close"].dropna()}, "f", "199 rows by 3 columns instead of 300 by 3"),
        ({"f": lambda p: p["close"][::-1]}, "f", "other times"),
        ({"f": lambda p: p["close"].add_prefix("x")}, "f", "not the symbols"),
        ({"f": lambda p: p["close"].astype(str)}, "f", "type str"),
    ],
)
def test_an_error_names_the_feature_to_blame(panel, definitions, blamed, said):
    with pytest.raises(FeatureError) as error:
        added(panel.with_columns(["extra"], [panel.column("open")]), **definitions)
    assert pickle.loads(pickle.dumps(error.value)).feature == blamed
    assert said in str(error.value)


@pytest.mark.parametrize("reference", ["my_factors.py:wide", "my_factors:wide"])
def test_a_function_in_a_file_is_a_feature_like_any_other(panel, tmp_path, reference):
    (tmp_path / "my_factors.py").write_text(
        "def wide(panel):\n    return (panel['high'] / panel['low']).iloc[:, ::-1]"
    )
    features = FeatureSet.of({"h": "open", "f": "lag(g, 0)", "g": reference}, tmp_path)
    assert features.outside_code == {"f", "g"}
    found = features.added_to(panel, ["f"])
    np.testing.assert_array_equal(found["f"], panel["high"] / panel["low"])


def test_a_failure_shows_the_users_own_line(panel, tmp_path):
    (tmp_path / "broken.py").write_text("def f(panel):\n    return 1 / 0")
    with pytest.raises(FeatureError, match=r'(?s)broken.py", line 2.*ZeroDivision') as error:
        added(panel, folder=tmp_path, f="broken.py:f")
    assert "outside.py" not in str(error.value)


def test_a_function_cannot_spoil_the_bars(panel):
    def scribble(shown):
        shown.values("A", "close")[:] = 0
        return shown.members

    before = panel["close"].copy()
    found = added(panel, f=scribble)
    pd.testing.assert_frame_equal(found["close"], before)
    assert (found.values("C", "f") == 1).all()


@pytest.mark.parametrize(
    "leak",
    [
        lambda close: close.shift(-1),
        lambda close: 1e-12 * close.pct_change().shift(-1).fillna(0),
        lambda close: close / close.mean(),
        lambda close: close.rolling(5, center=True, min_periods=1).mean(),
        lambda close: close.rolling(20).mean().bfill(),
        lambda close: close.div(close.interpolate().mean(axis=1), axis=0),
        lambda close: close.pct_change().shift(-1).abs() > 0.025,
    ],
)
def test_a_leak_is_found_as_the_feature_is_added(panel, leak):
    with pytest.raises(LookAheadError, match='feature "g"'):
        added(panel, f="rank(g)", g=lambda shown: leak(shown["close"]))


def test_an_honest_function_passes_every_cut(panel):
    def honest(shown):
        return shown["close"].pct_change().rolling(9).std().rank(axis=1) / shown["close"].cummax()

    features = FeatureSet.of({"f": honest}, Path())
    features.check(panel, [pd.Timestamp("1900"), *panel.calendar[::5]])
    np.testing.assert_array_equal(features.added_to(panel, ["f"])["f"], honest(panel))


def test_dense_cuts_find_a_leak_on_one_bar_and_name_it(panel):
    day = panel.calendar[123]

    def rare(shown):
        close = shown["close"]
        return close.assign(B=close["B"].mask(close.index == day, close["B"].shift(-1)))

    features = FeatureSet.of({"f": rare, "g": "close"}, Path())
    features.check(panel, panel.calendar[120:126], ["g"])
    with pytest.raises(LookAheadError, match=f'"f" of B at {day.date()}'):
        features.check(panel, panel.calendar[120:126])


def test_a_function_may_not_read_a_market_that_closes_later(panel):
    hours = {"A": 21, "B": 6, "C": 21}
    panel = Panel.of(
        {
            name: bars.assign(**{Fact.CLOSES: hours[name] * 3600})
            for name, bars in panel.bars.items()
        }
    )

    def relative_to(symbol, rows):
        return lambda shown: shown["close"].div(shown["close"][symbol].shift(rows), axis=0)

    added(panel, "fg", f=relative_to("B", 0), g=relative_to("A", 1))
    with pytest.raises(LookAheadError, match=r'"f" of B .* may close later'):
        added(panel, f=relative_to("A", 0))


def test_the_manual_has_every_function_and_ready_factor():
    page = (Path(__file__).parents[2] / "docs/features.md").read_text(encoding="utf-8")
    calls = [f"`{name}({', '.join(each.arguments)})`" for name, each in FUNCTIONS.items()]
    rows = [f"| `{name}` | `{formula}` |" for name, formula in READY.items()]
    assert [each for each in calls + rows if each not in page] == []
