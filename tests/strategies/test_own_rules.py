"""Rules that users write on `foretest.Strategy`."""

from datetime import date

import backtrader as bt
import pytest
from pydantic import ValidationError
from replays import fills, ohlc, rows, run

import foretest
from foretest.core.errors import ConfigError, RunError
from foretest.strategies.checks import settings_class
from foretest.strategies.rules import TopK


class AboveAverage(foretest.Strategy):
    class Settings(foretest.Strategy.Settings):
        period: int = 10

    def __init__(self):
        self.average = {data: bt.ind.SMA(data, period=self.settings.period) for data in self.datas}

    def signal(self, data):
        return data.close[0] > self.average[data][0]


def rule(**methods):
    return type("Mine", (foretest.Strategy,), methods)


def test_a_rule_has_its_own_settings_and_indicators_and_the_shared_settings():
    result = run(AboveAverage, ohlc(50, 80, 100, 70, 70), period=2, max_weight=0.5)
    assert fills(result) == [(8, 500, 100), (10, -500, 70)]


def test_each_symbol_joins_when_its_own_indicators_are_ready():
    bars = {"A": ohlc(1, 2, 3, 4, 5), "B": ohlc(1, 2, 3, start="2020-01-08")}
    assert rows(run(AboveAverage, bars, period=2).orders, "symbol", "time", "target") == [
        ("A", 7, 1),
        ("A", 9, 0.5),
        ("B", 9, 0.5),
    ]


def test_weights_judge_symbols_together():
    mine = rule(weights=lambda self, datas: {datas[0]: 0.75, datas[2]: -0.25})
    result = run(mine, dict.fromkeys("ABC", ohlc(100, 100)))
    assert [position.size for position in result.positions] == [750, 0, -250]


def test_a_next_of_its_own_waits_for_indicators_as_in_backtrader():
    class Direct(AboveAverage):
        def next(self):
            self.buy()

    result = run(Direct, ohlc(1, 2, 3, 4), period=3)
    assert fills(result) == [(9, 1, 4)]
    assert result.notes[0].startswith("next() first ran on 2020-01-08")


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"signal": lambda self, data: None}, r"Mine\.signal returned None"),
        ({"signal": lambda self, data: float("inf")}, "a weight of inf in A"),
        ({"weights": lambda self, datas: None}, "must return a dict whose keys are its feeds"),
        ({"weights": lambda self, datas: {"A": 1}}, "must return a dict whose keys are its feeds"),
    ],
)
def test_an_unusable_answer_is_an_error(methods, message):
    with pytest.raises(RunError, match=message):
        run(rule(**methods), ohlc(100, 100))


SHARED = {"volatility_from": None}


def test_backtrader_params_become_settings():
    class Plain(bt.Strategy):
        params = (("period", 10), ("short", False))

    assert dict(settings_class(Plain)(period=5)) == {"period": 5, "short": False} | SHARED
    with pytest.raises(ValidationError, match="perod"):
        settings_class(Plain)(perod=5)


def test_params_that_hold_classes_and_dates_survive_being_saved():
    class Plain(bt.Strategy):
        params = (("average", bt.ind.EMA), ("since", date(2020, 1, 6)), ("key", lambda x: x))

    settings = settings_class(Plain)
    saved = settings().model_dump(mode="json")
    assert dict(settings(**saved)) == {"average": bt.ind.EMA, "since": date(2020, 1, 6)} | SHARED
    assert settings(average="backtrader.indicators.SMA").average is bt.ind.SMA


@pytest.mark.parametrize(
    ("strategy", "message"),
    [(dict, "dict is not a strategy"), (rule(Settings=dict), "lacks the settings")],
)
def test_a_class_of_the_wrong_kind_is_refused(strategy, message):
    with pytest.raises(ConfigError, match=message):
        settings_class(strategy)


def test_a_built_in_rules_weights_are_refused_before_the_first_bar():
    class Eager(TopK):
        def start(self):
            self.weights(self.datas)

    with pytest.raises(RunError, match="before the first bar"):
        run(Eager, ohlc(100, 100), 0.01)
