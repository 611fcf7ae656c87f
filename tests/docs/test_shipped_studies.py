"""Every config and example that ships, shortened."""

import shutil
from pathlib import Path

import jsonschema
import pandas as pd
import pytest
import yaml
from markets import market
from synthetic import random_walk

import foretest
from foretest.cli.reference import config_schema
from foretest.study.config.resolve import resolve_study

ROOT = Path(__file__).parents[2]
PAPERS = sorted((ROOT / "configs/papers").glob("*.yaml"))
RANKING = ROOT / "configs/ranking.yaml"
GOLD_FUTURE = ROOT / "examples/gold_future.yaml"
ON_THE_SAMPLE = sorted(
    {*ROOT.glob("configs/*.yaml"), *ROOT.glob("examples/*.yaml")} - {RANKING, GOLD_FUTURE}
)
WRAPPED = {"auto_ets": "statsforecast", "boosted_trees": "lightgbm"}


class DatesAsText(yaml.SafeLoader):
    """As an editor reads them."""


DatesAsText.add_constructor("tag:yaml.org,2002:timestamp", yaml.SafeLoader.construct_scalar)


def named(paths):
    return [pytest.param(path, id=path.stem) for path in paths]


def assert_all_traded(path, overrides):
    study = resolve_study(path, overrides)
    result = foretest.run(study, save=False, jobs=1)
    assert [each.label for each in study.forecasters] == list(result.scores.forecasters.forecaster)
    assert {each.label for each in study.strategies} == set(result.scores.backtests.strategy)


@pytest.mark.parametrize("path", named(ON_THE_SAMPLE))
def test_a_study_of_the_sample_runs(path):
    if library := WRAPPED.get(path.stem):
        pytest.importorskip(library)
    assert_all_traded(path, ["data.start=2014-06-01"])


def test_the_gold_future_trades_whole_contracts(tmp_path):
    random_walk(1100).to_csv(file := tmp_path / "gold.csv")
    data = f"data={{files: {{GC=F: '{file}'}}}}"
    fills = foretest.run(GOLD_FUTURE, overrides=[data], save=False, jobs=1).fills
    assert set(fills["strategy"]) == {"steady", "buy_and_hold"} and not (fills["size"] % 1).any()
    assert fills["fee"].tolist() == (2.5 * fills["size"].abs()).tolist()


@pytest.mark.parametrize("path", named(PAPERS))
def test_a_papers_study_runs(path, tmp_path):
    random_walk(400).to_csv(tmp_path / "A.csv")
    one_epoch = [
        f"forecasters.{each.variant.family}.epochs=1"
        for each in resolve_study(path).forecasters
        if hasattr(each.settings, "epochs")
    ]
    data = f"data={{files: '{tmp_path / 'A.csv'}'}}"
    assert_all_traded(path, [data, "walk_forward={holdout: 40}", *one_epoch])


def test_the_ranking_study_runs_on_a_long_table(tmp_path):
    table = pd.concat(market(symbols=12, bars=500), names=["symbol"]).reset_index()
    table.assign(time=table["time"] - pd.Timedelta(weeks=80)).to_parquet(tmp_path / "sp500.parquet")
    symbols = table[["symbol"]].drop_duplicates()
    symbols.assign(start="2000-01-03", end="").to_csv(tmp_path / "members.csv", index=False)
    symbols.assign(sector=["a", "b"] * 6).to_csv(tmp_path / "sectors.csv", index=False)
    assert_all_traded(shutil.copy(RANKING, tmp_path), ["data.splits={}"])


@pytest.fixture(scope="module")
def editor():
    schema = config_schema()
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.mark.parametrize("path", named([*PAPERS, RANKING, *ON_THE_SAMPLE]))
def test_the_schema_accepts_it(editor, path):
    config = yaml.load(path.read_bytes(), DatesAsText)
    assert [error.json_path for error in editor.iter_errors(config)] == []


@pytest.mark.parametrize(
    "mistake",
    [
        {"forecasters": {"net": {"model": "lstm", "windw": 5}}},
        {"forecasters": {"net": {"model": "lsmt"}}},
        {"strategies": {"rule": {"rule": "threshold", "short": 3}}},
        {"broker": {"cash": -1}},
    ],
)
def test_the_schema_refuses_a_mistake(editor, mistake):
    valid = {"data": {"sample": "nasdaq"}, "forecasters": {"net": "lstm"}}
    assert editor.is_valid(valid) and not editor.is_valid(valid | mistake)
