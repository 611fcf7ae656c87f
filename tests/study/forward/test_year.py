"""A year of daily calls, against a calculation from nothing but what each of them printed."""

import json
import multiprocessing
import os
import signal
from datetime import timedelta
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from journals import EVENING, signal_at, track
from small_studies import rows_of
from synthetic import ar1_returns, bars_from_returns

import foretest
from foretest.core.errors import InputError
from foretest.evaluation.forward.verdicts import FIXED_SAMPLE
from foretest.study.forward.journal import Journal

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

HISTORY, COMMISSION = 30, 5e-4
TRENDS = 0.012 * np.repeat([1, 0, -1, 1], [70, 40, 40, 132])
TRUE = bars_from_returns(TRENDS + ar1_returns(len(TRENDS), 0.0), gap=0.003)
"""What a holder earned. The vendor's file has the quoted prices."""
DIVIDEND, SPLIT, MISQUOTED, CORRECTED, KILLED = 65, 205, 179, 185, 120
MISSED = {50, 51, 52, 64, 65, 204, *range(210, 225)}
PRICES = ["open", "high", "low", "close"]


@cache
def quoted(is_corrected):
    bars = TRUE.assign(dividend=0.0, split=1.0)
    bars.loc[bars.index[DIVIDEND:], PRICES] *= 0.97
    bars.loc[bars.index[DIVIDEND], "dividend"] = 0.03 * TRUE["close"].iloc[DIVIDEND]
    bars.loc[bars.index[SPLIT:], PRICES] /= 4
    bars.loc[bars.index[SPLIT], "split"] = 4.0
    if not is_corrected:
        bars.loc[bars.index[MISQUOTED], ["high", "close"]] *= 1.05
    return bars


def vendors_file(day):
    """As it stands that evening."""
    return quoted(day >= CORRECTED).iloc[: day + 1]


def killed_while_writing(*arguments):
    with patch("os.link", lambda *_: os.kill(os.getpid(), signal.SIGKILL)):
        signal_at(*arguments)


@pytest.fixture(scope="module")
def year(tmp_path_factory):
    """The folder, and what was printed on each day."""
    folder = tmp_path_factory.mktemp("year")
    config = {
        "data": {"files": {"A": str(folder / "A.parquet")}},
        "instruments": {"A": {"session": "09:30-16:00 America/New_York"}},
        "walk_forward": {"train": 10, "test": 10, "window": "rolling"},
        "forecasters": {"drift": "drift"},
        "broker": {"commission_bps": 1e4 * COMMISSION, "slippage_bps": 0},
    }
    printed = {}
    with patch.dict(os.environ, FORETEST_CACHE_DIR=str(folder / "cache")):
        for day in sorted(set(range(HISTORY, len(TRUE))) - MISSED):
            vendors_file(day).to_parquet(folder / "A.parquet")
            call = TRUE.index[day] + EVENING, config, folder / "journal"
            if day == KILLED:
                process = multiprocessing.get_context("fork").Process(
                    target=killed_while_writing, args=call
                )
                process.start()
                process.join()
                assert process.exitcode == -signal.SIGKILL
            else:
                printed[day] = json.loads(signal_at(*call, cache=False).to_json())
    return folder, printed


def of_drift(rows):
    return [row for row in rows if row["forecaster"] == "drift"]


def expected_equity(printed):
    """All in or all out at the next open, as last printed."""
    cash, shares, equity = 100_000.0, 0.0, [100_000.0]
    for day in range(HISTORY + 1, len(TRUE)):
        if said := printed.get(day - 1):
            wishes = [order["target"] for order in of_drift(said["pending_orders"])]
            [position] = of_drift(said["positions"])
            is_long, price = (wishes or [position["size"]])[0] > 0, TRUE["open"].iloc[day]
            if is_long and not shares:
                cash, shares = 0.0, cash / (price * (1 + COMMISSION))
            elif shares and not is_long:
                cash, shares = shares * price * (1 - COMMISSION), 0.0
        equity.append(cash + shares * TRUE["close"].iloc[day])
    return equity


def expected_error(printed):
    moves = np.log(TRUE["close"]).diff().shift(-1).to_numpy()
    said = {day: of_drift(each["forecasts"])[0] for day, each in printed.items()}
    del said[len(TRUE) - 1]
    errors = [moves[day] - np.log(row["predicted"] / row["close"]) for day, row in said.items()]
    return np.sqrt(np.sum(np.square(errors)) / np.sum(moves[list(said)] ** 2)), len(said)


def test_the_forward_result_is_what_was_printed_on_each_day(year, tmp_path, monkeypatch):
    folder, printed = year
    monkeypatch.chdir(tmp_path)
    result = foretest.load_run(track(folder / "journal", out="run").path)

    equity = rows_of(result.equity, forecaster="drift")
    assert list(equity["time"]) == list(TRUE.index[HISTORY:])
    np.testing.assert_allclose(equity["equity"], expected_equity(printed), rtol=1e-9)
    fills = rows_of(result.fills, forecaster="drift")
    assert len(fills) >= 4
    held = rows_of(equity[equity["exposure"] > 0.5])["time"]
    assert {TRUE.index[DIVIDEND], TRUE.index[SPLIT]} <= set(held)

    scores = rows_of(result.scores.forecasters, forecaster="drift")
    assert (scores["rmse_vs_naive"].item(), scores["n"].item()) == pytest.approx(
        expected_error(printed), rel=1e-9
    )
    assert result.forecasts["fold"].nunique() > 20

    [stretch] = result.forward.stretches.itertuples()
    assert (stretch.entries, stretch.missed, stretch.late) == (len(printed), len(MISSED) + 1, 0)
    live = result.forward.results.set_index("strategy")["live"]
    assert live["long_flat"] == pytest.approx(expected_equity(printed)[-1] / 100_000 - 1)
    assert live[""] == pytest.approx(expected_error(printed)[0])

    assert list(result.forward.results["verdict"]) == ["better", "edge", "no_evidence"]
    assert scores["verdict"].item() == "better"
    assert "edge after costs in drift under long_flat" in result.scores.headline

    # The misquoted close trained one fit. The dividend and the split changed nothing.
    differing = result.forward.disagreements
    assert list(rows_of(differing, what="bar_return")["time"]) == list(TRUE.index[MISQUOTED:][:2])
    assert differing["time"].between(TRUE.index[MISQUOTED], TRUE.index[CORRECTED]).all()
    assert "Live, beside the backtest" in (result.path / "report.html").read_text()

    # Without the data, only the correction is lost, as it came six bars after the misquote.
    (folder / "A.parquet").rename(folder / "gone")
    alone = track(folder / "journal")
    (folder / "gone").rename(folder / "A.parquet")
    own = rows_of(alone.equity, forecaster="drift").set_index("time")["equity"]
    pd.testing.assert_series_equal(
        own.drop(TRUE.index[MISQUOTED]),
        equity.set_index("time")["equity"].drop(TRUE.index[MISQUOTED]),
        rtol=1e-9,
    )
    assert any("own bars" in note.text for note in alone.notes)

    assert_no_verdict_if_late(folder, result)
    assert_no_verdict_from_edited_data(folder)


def assert_no_verdict_if_late(folder, on_time):
    """The same entries, each written after its next bar had opened. A part of the one test, as
    each of pytest's workers would live through the year again."""
    journal, seal = Journal.open(folder / "late", create=True), ""
    for each in Journal.open(folder / "journal").read():
        changes = {"written": each.entry.written + timedelta(days=3), "previous": seal}
        seal = journal.append(each.entry.model_copy(update=changes)).seal
    late = track(journal.folder, out=folder / "late-run")
    pd.testing.assert_frame_equal(late.equity, on_time.equity)
    assert "no verdict" in late.scores.headline
    summary = json.loads((late.path / "summary.json").read_text())
    rows = [row for table in summary["column_types"] for row in summary[table]]
    rows += summary["forward"]["results"]
    assert {row.get(name) for row in rows for name in FIXED_SAMPLE} == {None}
    assert {row.get("verdict") for row in rows}.isdisjoint({"better", "edge", "worse"})
    assert "more than luck explains (p" not in (late.path / "report.html").read_text()
    with pytest.raises(InputError, match="is a forward test"):
        foretest.compare([late.path, on_time], save=False)


def assert_no_verdict_from_edited_data(folder):
    """The same forecasts and orders, of a market that went nowhere until its file was replaced."""
    journal, seal = Journal.open(folder / "edited", create=True), ""
    noise = bars_from_returns(ar1_returns(len(TRUE), 0.0), gap=0.003)
    for each in Journal.open(folder / "journal").read():
        bars = each.entry.bars
        prices = {name: noise[name][bars["time"]].to_numpy() for name in PRICES}
        changes = {"bars": bars | prices, "previous": seal}
        seal = journal.append(each.entry.model_copy(update=changes)).seal
    results = track(journal.folder).forward.results
    assert list(results["verdict"]) == ["no_different", "no_evidence", "no_evidence"]
    assert results["reason"][:2].str.contains("not on the bars as recorded").all()
