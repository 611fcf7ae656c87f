"""Whatever is changed, a run on a warm cache gives what a run without one does."""

from dataclasses import fields, replace
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from synthetic import random_walk

from foretest.study.config.resolve import resolve_study
from foretest.study.folds import Span
from foretest.study.forecasting.job import ForecastJob
from foretest.study.forecasting.stage import forecast_jobs
from foretest.study.jobs.cache import Cache, fingerprint
from foretest.study.jobs.progress import Progress
from foretest.study.jobs.scheduler import Scheduler, Workers
from foretest.study.pipeline import load_data, run_stages
from foretest.study.replays import ReplayJob
from foretest.study.trading import replay_jobs

CODE = """
import backtrader as bt
import foretest
import numpy as np

class Lean(foretest.Forecaster):
    says: str = "log_returns"
    reads = []

    def fit(self, past):
        self.mean = past["move"].mean()

    def predict(self, bars, origins):
        lean = 0.1 * np.nan_to_num(bars["move"].to_numpy()[origins] - self.mean)
        return foretest.Forecast(**{self.says: lean + 0.5 * (self.says == "p_up")})

class Longer(bt.Strategy):
    reads = []

    def next(self):
        self.order_target_size(target=len(self.datas[-1]))

def move(panel):
    return panel["close"].pct_change()
"""
DAYS = random_walk(130).index


def bars(seed, count=130, **more):
    return random_walk(count, seed=seed).assign(board="main", fund=1e-4, dearer=1e-3, **more)


def table(**columns):
    return {"files": pd.DataFrame(columns)}


def members(end):
    return table(symbol=[*"ABCD"], start=DAYS[0], end=[end, None, None, None])


def series(level, scale=1.0):
    return table(time=DAYS, value=level + scale * np.sin(np.arange(len(DAYS))))


BASE = {
    "data": {
        "files": {
            "A": bars(0),
            "B": pd.concat([bars(1), bars(5).assign(board="other")]),
            "C": bars(2),
            "D": bars(3, 112),
        },
        "where": {"board": "main"},
        "inputs": {"x": series(5) | {"lag": "1d"}, "EURUSD": series(1.1, 0.1)},
        "universe": members(DAYS[120]),
        "groups": table(symbol=[*"ABCD"], group=[*"xxyy"]),
    },
    "instruments": {"C": {"margin_share": 0.5, "funding": "fund"}},
    "broker": {"currency": "USD", "commission_per_share": 0.01},
    "features": {"move": "returns"},
    "walk_forward": {"train": 100, "test": 100},
}
RIDGE = {"model": "sklearn", "pooled": True, "features": ["move", "x"], "measure_importance": False}
SIDES = {"rule": "quantile", "share": 0.5, "short": True, "neutral": True}
RISK = {"model": "har", "measure_importance": False}
ONE_SYMBOL = {"data.files": {"A": bars(0)}, "instruments": {}}
NEW_YORK, GOLD = "09:30-16:00 America/New_York", "15:00-14:00 America/New_York"

GRID = {"rule": "threshold", "target_volatility": 0.05, "grid": {"stop_loss": [0.005, 0.01]}}
OTHER_ROWS = BASE["data"]["files"]["B"].assign(board=np.repeat(["other", "main"], len(DAYS)))

STUDIES = {
    "built in": {"forecasters": {"it": RIDGE}, "strategies": {"rule": SIDES}},
    "own model": {"forecasters": {"it": {"model": "mine.py:Lean"}}} | ONE_SYMBOL,
    "own strategy": {"data.timeframes": ["1w"], "strategies.own": "mine.py:Longer"} | ONE_SYMBOL,
    "batch": {
        "forecasters": {"it": {"model": "drift"}, "risk": RISK},
        "strategies.rule": GRID | {"volatility_from": "risk", "short": True},
    }
    | ONE_SYMBOL,
}
CHANGES = {
    "built in": {
        "a formula": {"features.move": "lag(returns, 1)"},
        "a function": {"features.move": "mine.py:move"},
        "an input": {"data.inputs.x.files": series(5)["files"].iloc[:80]},
        "its lag": {"data.inputs.x.lag": "3d"},
        "the universe in training": {"data.universe": members(DAYS[60])},
        "the universe in the test": {"data.universe": members(DAYS[110])},
        "groups": {"data.groups": table(symbol=[*"ABCD"], group=[*"xyxy"])},
        "where": {"data.files.B": OTHER_ROWS},
        "a split": {"data.splits": {"A": {DAYS[50].date(): 1.1}}},
        "a dividend": {"data.dividends": {"A": {DAYS[110].date(): 1.0}}},
        "fewer bars, with the kept fit": {"data.end": DAYS[115].date()},
        "the target": {"forecasters.it.target": "rank"},
        "delisting_return": {"data.delisting_return": -0.3},
        "a cost": {"instruments.A.slippage_bps": 50},
        "a currency": {"instruments.A.currency": "EUR"},
        "funding": {"instruments.C.funding": "dearer"},
        "sessions": {"instruments.A.session": NEW_YORK, "instruments.B.session": GOLD},
    },
    "own model": {
        "the kind": {"forecasters.it.says": "p_up"},
        "a feature that it does not name": {"features.move": "-returns"},
        "a longer first fold": {"walk_forward.train": 90},
    },
    "own strategy": {"timeframes": {"data.timeframes": ["1mo"]}},
    "batch": {
        "a later variant": {"strategies.rule.grid.stop_loss": [0.005, 0.02]},
        "the volatility": {"forecasters.risk.horizon": 3},
    },
}


def changed(config, changes):
    def put(block, key, value):
        first, _, rest = key.partition(".")
        return block | {first: put(block.get(first, {}), rest, value) if rest else value}

    return reduce(lambda block, change: put(block, *change), changes.items(), config)


def results(loaded, cache):
    with Workers(1) as workers:
        scheduler = Scheduler(workers, Cache(cache), Progress(shown=False))
        record = run_stages(*loaded, scheduler).record
    assert not scheduler.failures
    return fingerprint(record.forecasts, [each["equity"] for each in record.ledgers.values()])


@pytest.mark.parametrize("study", STUDIES)
def test_one_change_is_never_served_stale(tmp_path, monkeypatch, private_cache, study):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(CODE)
    config = changed(BASE, STUDIES[study])
    before = results(load_data(resolve_study(config)), private_cache)
    assert any(private_cache.iterdir())
    for name, change in CHANGES[study].items():
        loaded = load_data(resolve_study(changed(config, change)))
        assert results(loaded, private_cache) == results(loaded, None) != before, name


COVERED_ELSEWHERE = {
    ForecastJob: {
        "repeat": "seed",
        "fold": "seed",
        "kept_fit": "fit_inputs",
        "may_grow": "no result",
        "progress": "no result",
    },
    ReplayJob: {"forecaster": "digest", "forecasts": "digest", "volatility": "digest"},
}


def test_every_field_of_a_job_changes_its_key():
    """A new field fails here, until it is in `inputs` or is said to be covered elsewhere."""
    study, market, folds = load_data(resolve_study(changed(BASE, STUDIES["built in"])))
    fit = forecast_jobs(study, market, folds, pytest.fail)[-1]
    replay = replay_jobs(study, market, folds, {})[0]
    others = {
        "panel": market.panel.since(DAYS[1]),
        "spans": {symbol: Span(0, 50, 60) for symbol in fit.spans},
        "instruments": {},
    }
    for job, recipe in ((fit, "forecaster"), (replay, "strategy")):
        names = {each.name for each in fields(job)} - {recipe, *COVERED_ELSEWHERE[type(job)]}
        changes = {name: {name: others.get(name, "other")} for name in names}
        own = getattr(job, recipe)
        searching = own.entry.model_copy(update={"search": "other"})
        for part, value in {"plugin": "other", "settings": "other", "entry": searching}.items():
            changes[part] = {recipe: replace(own, **{part: value})}
        for name, change in changes.items():
            other = replace(job, **change)
            assert fingerprint(other.inputs()) != fingerprint(job.inputs()), name
            if job is fit and name not in ("suspects", "is_young"):
                assert fingerprint(other.fit_inputs()) != fingerprint(fit.fit_inputs()), name


def test_a_series_is_known_by_its_index_too():
    levels = pd.Series([1.0, 2.0], DAYS[:2])
    assert fingerprint(levels) == fingerprint(levels.copy()) != fingerprint(levels.shift(1, "D"))
