from datetime import date

import pytest

from foretest.core.errors import ConfigError
from foretest.study.config.resolve import resolve_study

VALID = """\
data:
  sample: nasdaq
forecasters:
  net:
    model: cnn_lstm
"""


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan_text(text, *overrides):
        (tmp_path / "study.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return resolve_study("study.yaml", overrides)

    return plan_text


@pytest.mark.parametrize(
    ("added", "start", "fix"),
    [
        ("    windw: 5", "6: forecasters.net.windw: unknown key", 'Did you mean "window"?'),
        ("    window: big", '6: forecasters.net.window: found "big"', "a whole number"),
        ("    window: true", '6: forecasters.net.window: found "true"', "a whole number"),
        ("    window: 0", "6: forecasters.net.window:", "at least 1"),
        ("    window:", "6: forecasters.net.window: found no value", "a whole number"),
        ("    learning_rate: .nan", "6: forecasters.net.learning_rate:", "a number"),
        ("    learning_rate: inf", "6: forecasters.net.learning_rate:", "a finite number"),
        ("    model: svm", "6: forecasters.net.model: duplicate key", "first given on line 5"),
        ("    grid:\n      window: [5, -1]", "7: forecasters.net.window:", "at least 1"),
        ("    grid: {window: 5}", "6: forecasters.net.grid.window:", "a list"),
        ("    grid: {window: [5, 5]}", '4: forecasters.net: "net[window=5]"', "Remove one"),
        ("    search:\n      windw: [5]", "7: forecasters.net.windw:", '"window"'),
        ("    search: {window: {low: 9, high: 2}}", "6: forecasters.net.search", "below high"),
        ("    search: {horizon: [1, 2]}", "6: forecasters.net.search.horizon:", "in a grid"),
        ("    seeds: [1, 1]", "6: forecasters.net.seeds:", "twice"),
        ("  b: {model: cnn-lstm}", "6: forecasters.b.model: unknown model", '"cnn_lstm"?'),
        ("  b: {modle: svm}", "6: forecasters.b.modle: unknown key", '"model"?'),
        ("  b: {}", "6: forecasters.b:", "add `model:`"),
        ("  b: {model: absent.py:X}", "6: forecasters.b.model: there is no file", "relative"),
        ("  b: {model: arima, pooled: true}", "6: forecasters.b.pooled:", "Remove"),
        ("  b: {model: ensemble, members: [nte]}", "6: forecasters.b.members:", '"net"?'),
        ("  naive: {model: drift}", "6: forecasters.naive:", "reserved"),
        ("horizn: 2", "6: horizn: unknown key", '"horizon"?'),
        ("broker: {cash: '100,000'}", '6: broker.cash: found "100,000"', "a number"),
        ("broker: {comission_bps: 1}", "6: broker.comission_bps:", '"commission_bps"?'),
        ("broker: {cash:5}", "6: broker.cash:5: unknown key", "a space after the colon"),
        ("walk_forward: {window: roling}", "6: walk_forward.window:", 'Did you mean "rolling"?'),
        ("walk_forward: {train: 0}", "6: walk_forward.train:", "above 0"),
        ("walk_forward: {train: 0.8}", "6: walk_forward.train:", "use holdout"),
        ("walk_forward: {train: 2024-02-30}", "6: walk_forward.train:", "such as 2020-01-31"),
        ("walk_forward: {holdout: 1.5}", "6: walk_forward.holdout:", "whole number"),
        ("walk_forward: {holdout: 0.2, test: 5}", "6: walk_forward:", "Remove one"),
        ("strategies: {s: {rule: threshold, step: 2}}", "6: strategies.s:", "horizon"),
        ("strategies: {buy_and_hold: {rule: top_k}}", "6: strategies.buy_and_hold:", "reserved"),
        ("\tseed: 1", "6: invalid YAML", "spaces, not tabs"),
        ("seed: " + "[" * 5000, "6: nested over 20 deep", "limit"),
        ("seed: &loop [*loop]", "6: aliases nest", "limit"),
    ],
)
def test_a_mistake_is_named_with_its_line_key_and_fix(plan, added, start, fix):
    with pytest.raises(ConfigError) as caught:
        plan(f"{VALID}{added}\n")
    assert str(caught.value).startswith(f"study.yaml:{start}")
    assert fix in str(caught.value)
    assert caught.value.exit_status == 2


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "is empty"),
        ("- a\n- b", "not a mapping"),
        ("data: {sample: nasdaq}", "forecasters: name at least one"),
        ("forecasters: {a: svm}", "data: this key is required"),
        ("date: {sample: nasdaq}\nforecasters: {a: svm}", 'Did you mean "data"?'),
        ("# caf\xe9".encode("cp1252") + b"\n" + VALID.encode(), "Save it as UTF-8"),
        ("#" * 300_000, "the limit for a config"),
    ],
    ids=range(7),
)
def test_an_unusable_file_is_explained(plan, text, problem):
    with pytest.raises(ConfigError, match=problem.replace("?", r"\?")):
        plan(text)


def test_aliases_that_explode_are_refused(plan):
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(ConfigError, match="aliases expand"):
        plan("\n".join(["l0: &l0 x", *levels]))


def test_values_mean_what_was_typed(plan):
    study = plan(
        "data: {yahoo: [ON, NO, NULL, TRUE, 000660, 0700, 7203, 1E3], start: 2024-1-2}\n"
        "forecasters:\n"
        "  007: {model: lstm, learning_rate: 1e-4}\n"
        "  ridge:\n"
        "    model: sklearn\n"
        "    estimator: sklearn.linear_model:Ridge\n"
        "    params: {alpha: 1e-4, max_iter: 50, fit_intercept: false, solver: svd}\n"
    )
    _, lstm, ridge = study.forecasters
    assert study.config.data.yahoo == ("ON", "NO", "NULL", "TRUE", "000660", "0700", "7203", "1E3")
    assert study.config.data.start == date(2024, 1, 2)
    assert (lstm.label, lstm.settings.learning_rate) == ("007", 0.0001)
    assert repr(dict(ridge.settings.params)) == repr(
        {"alpha": 0.0001, "max_iter": 50, "fit_intercept": False, "solver": "svd"}
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(plan, encoding):
    assert plan(VALID.replace("\n", "\r\n").encode(encoding)).forecasters == plan(VALID).forecasters


def test_own_keys_win_over_merged_ones(plan):
    study = plan(f"{VALID}  a: &a {{model: lstm, window: 7, units: 9}}\n  b: {{window: 3, <<: *a}}")
    merged = study.forecasters[-1].settings
    assert (merged.window, merged.units) == (3, 9)


def test_forecasters_inherit_horizon_and_validation_unless_they_set_their_own(plan):
    study = plan(
        f"{VALID}  far: {{model: drift, horizon: 7}}\n", "horizon=3", "walk_forward.validation=50"
    )
    assert [each.settings.horizon for each in study.forecasters] == [7, 3, 7]
    assert study.forecasters[1].settings.validation == 50


def test_a_bad_override_is_blamed_on_the_command_line(plan):
    with pytest.raises(ConfigError, match=r"^--set: forecasters\.net\.window: found"):
        plan(VALID, "forecasters.net.window=x")
    with pytest.raises(ConfigError, match="write key=value"):
        plan(VALID, "horizon")


def test_a_grid_expands_to_every_combination(plan):
    study = plan(f"{VALID}    grid: {{window: [5, 10], target: [returns, price]}}\n")
    assert [(each.label, each.settings.window) for each in study.forecasters[1:]] == [
        ("net[window=5,target=returns]", 5),
        ("net[window=5,target=price]", 5),
        ("net[window=10,target=returns]", 10),
        ("net[window=10,target=price]", 10),
    ]


def test_an_override_replaces_the_keys_it_cannot_stand_beside():
    config = {
        "data": {"yahoo": ["GC=F"], "start": "2010-01-01"},
        "walk_forward": {"holdout": 0.2, "validation": 0},
        "forecasters": {"drift": "drift"},
    }
    planned = resolve_study(config, ["data.sample=nasdaq", "walk_forward.train=500"]).config
    assert not planned.data.yahoo and planned.data.start.year == 2010
    assert (planned.walk_forward.holdout, planned.walk_forward.validation) == (None, 0)


def sweep(name, count):
    return {name: list(range(1, count + 1))}


def sized(forecasters, *strategies):
    return {
        "data": {"sample": "nasdaq"},
        "forecasters": {f"f{n}": {"model": "knn", **each} for n, each in enumerate(forecasters)},
        "strategies": {f"s{n}": {"rule": "threshold", **each} for n, each in enumerate(strategies)},
    }


THRESHOLDS, WINDOWS = sweep("threshold_bps", 1000), sweep("window", 1000)


@pytest.mark.parametrize(
    ("config", "count"),
    [
        (sized([{"grid": WINDOWS}], {"grid": THRESHOLDS}), "1,001,000 backtests"),
        (sized([{}] * 10, {"grid": THRESHOLDS}), "11,000 backtests"),
        (sized([{}], *[{"grid": THRESHOLDS}] * 6), "12,000 backtests"),
        (sized([sweep("seeds", 9)], {"grid": THRESHOLDS}), "11,000 backtests"),
        (sized([{}], {"grid": THRESHOLDS, "search": sweep("min_hold", 6)}), "12,000 backtests"),
        (sized([{"grid": WINDOWS, **sweep("seeds", 11)}]), "11,000 fits a fold"),
        (sized([{"grid": WINDOWS, "search": {"k": {"low": 1, "high": 9}}}]), "20,000 fits a fold"),
    ],
)
def test_a_study_too_large_is_refused_before_any_variant_is_looked_at(config, count):
    config["forecasters"]["f0"]["model"] = "no such model"
    with pytest.raises(ConfigError, match=f"{count}, over the limit of 10,000"):
        resolve_study(config)


def test_a_thousand_variants_of_a_rule_over_nine_forecasters_are_allowed():
    assert len(resolve_study(sized([{}] * 9, {"grid": THRESHOLDS})).strategies) == 1001


def test_a_path_on_the_command_line_starts_at_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs" / "study.yaml").write_text(
        "data: {files: a.csv, groups: groups.csv}\nforecasters: {drift: drift}"
    )
    (tmp_path / "mine.py").write_text("import backtrader\nclass Idle(backtrader.Strategy): pass")
    monkeypatch.chdir(tmp_path)
    overrides = ["data.files={A: ['b.csv', c.csv]}", "strategies.idle.rule=mine.py:Idle"]
    study = resolve_study("configs/study.yaml", [*overrides, "data.universe=members.csv"])
    data = study.config.data
    assert data.files == {"A": (tmp_path / "b.csv", tmp_path / "c.csv")}
    assert data.universe.files == tmp_path / "members.csv"
    assert data.groups.files == tmp_path / "configs" / "groups.csv"
    assert study.strategies[0].plugin.name == f"{tmp_path / 'mine.py'}:Idle"
