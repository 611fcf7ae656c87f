"""The page as a file: what it holds, and how large it gets."""

import json
import re
from base64 import b64decode
from dataclasses import replace
from html import escape, unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from small_studies import rows_of, run, study, write_study
from synthetic import random_walk

import foretest
from foretest.core.ledgers import ledgers_of
from foretest.reports.page import report, scope
from foretest.reports.page.pack import Pack
from foretest.reports.page.report import write_report


def page_of(result, folder):
    write_report(result, folder)
    return (folder / "report.html").read_text(encoding="utf-8")


def markup(page):
    return page[: page.index('<script type="application/json"')]


def packed(page):
    return json.loads(re.search(r'id="pack">(.*?)</script>', page, re.DOTALL)[1])


def test_the_run_folder_alone_rebuilds_the_same_page(result):
    page = (result.path / "report.html").read_text(encoding="utf-8")
    is_the_same = page_of(foretest.load_run(result.path), result.path) == page
    assert is_the_same


def test_it_states_its_method_and_its_blind_spots(result):
    page = markup((result.path / "report.html").read_text(encoding="utf-8"))
    for text in ("Survivorship", "Trials outside this study", "max_volume_share: 0.002"):
        assert text in page
    assert result.notes
    assert all(note.text in page.replace("&#39;", "'") for note in result.notes)
    assert not re.search(r'(src|href)="(https?:)?//', page)


def test_it_shows_the_config_as_given_and_how_to_repeat_the_run(tmp_path):
    config = write_study(tmp_path)
    result = foretest.run(config, overrides=["broker.cash=5e3"], out=tmp_path / "run", jobs=1)
    page = unescape(markup((result.path / "report.html").read_text(encoding="utf-8")))
    shown = yaml.safe_load(re.search("<pre>(.*?)</pre>", page, re.DOTALL)[1])
    assert shown == yaml.safe_load(config.read_text()) | {"broker": {"cash": 5000}}
    assert "foretest run RUN/config.yaml" in page


def test_an_hourly_run_and_its_repeat_name_their_zone_and_their_notes_keep_midnight(tmp_path):
    hours = pd.date_range("2024-01-01", periods=420, freq="h", tz="America/New_York", name="time")
    bars = random_walk(420).set_axis(hours)
    config = study(bars.drop(hours[44:60]))
    first = foretest.run(config, out=tmp_path / "first", jobs=1)
    again = foretest.run(first.path / "config.yaml", out=tmp_path / "again", jobs=1)
    pd.testing.assert_frame_equal(again.equity, first.equity)
    for each in (first, again):
        page = markup((each.path / "report.html").read_text(encoding="utf-8"))
        assert "to 2024-01-18 16:00 UTC" in page
        assert "No bars between 2024-01-03 00:00:00 and 2024-01-03 17:00:00" in page


def test_an_older_run_shows_the_data_that_it_read_and_gains_its_extreme_trades(tmp_path):
    old = foretest.load_run(Path(__file__).parents[1] / "study/saved_runs/format-2")
    assert "bars.parquet" not in markup(page_of(old, tmp_path))
    scores = old.scores.backtests.set_index(["forecaster", "strategy"])
    extremes = old.trades.groupby(["forecaster", "strategy"])["pnl"].agg(["max", "min"])
    np.testing.assert_allclose(scores.loc[extremes.index, ["best_trade", "worst_trade"]], extremes)


def test_a_resized_trade_has_the_largest_size_that_it_held():
    class Resizing(foretest.Strategy):
        def next(self):
            if size := {2: 10, 4: -6, 6: 8, 8: -12}.get(len(self) - 200):
                self.buy(size=size) if size > 0 else self.sell(size=-size)

    result = run(strategies={"resizing": {"rule": Resizing}})
    (trade,) = rows_of(result.trades, forecaster="drift").itertuples()
    assert (trade.size, trade.peak_size) == (18, 12)


def test_a_study_of_volatility_opens_on_its_forecasts(tmp_path):
    result = run(forecasters={"har": {"model": "har", "horizon": 5}})
    page = markup(page_of(result, tmp_path))
    first = ["leaderboard", "forecast_summary", "volatility", "cumulative_error"]
    assert re.findall(r'data-panel="(\w+)"', page)[:4] == first
    assert 'name="step"' not in page


def test_a_pretrained_models_scores_say_that_they_include_what_it_may_have_seen(tmp_path):
    result = run(
        forecasters={"seen": {"model": "drift", "published": "2000-12-29"}, "new": "drift"}
    )
    *values, index = packed(page_of(result, tmp_path))
    for panel, selector in (("forecast_summary", "forecaster"), ("backtest_summary", "backtest")):
        texts = [values[each["$"]] for each in index["panels"][panel]["contents"].values()]
        warns = ["figures include bars that it may have seen" in text for text in texts]
        assert warns == [name.startswith("seen") for name in index["options"][selector]]


def test_a_volatility_beside_prices_has_its_own_verdict(tmp_path):
    class Both(foretest.Forecaster):
        def predict(self, bars, origins):
            moves = np.full((len(origins), 1), 1e-4)
            return foretest.Forecast(log_returns=moves, volatility=np.full(len(origins), 0.02))

    page = markup(page_of(run(forecasters={"both": {"model": Both}}), tmp_path))
    assert 'data-term="volatility_verdict"' in page
    assert re.search(r'class="verdict worse" title="[^"]*QLIKE', page)


def test_odd_names_cannot_end_the_embedded_json(odd_result, odd_names):
    page = (odd_result.path / "report.html").read_text(encoding="utf-8")
    assert escape(odd_names["forecaster"]) in json.dumps(packed(page))
    assert odd_names["forecaster"] not in page


def test_a_pack_holds_any_text_and_holds_it_once():
    pack = Pack()
    assert pack.add("</ScRiPt><!--<script>") == pack.add("</ScRiPt><!--<script>")
    assert json.loads(pack.as_script()) == ["</ScRiPt><!--<script>"]
    assert not re.search("</|<!", pack.as_script())


@pytest.mark.parametrize(
    "times",
    [
        [],
        ["1929-10-29", "1929-10-28", "2020-03-16"],
        ["2000-01-03 09:30", "2020-01-03 09:31"],
        ["2000-01-03 09:30:00.001", "2020-01-03 09:30:00.002"],
    ],
)
def test_times_are_packed_exactly(times):
    pack, times = Pack(), np.array(times, "datetime64[us]")
    pack.add(times)
    stored = json.loads(pack.as_script())[0]
    counts = np.frombuffer(b64decode(stored["ticks"]), f"<u{stored['size']}").astype(np.int64)
    assert list(pd.to_datetime(stored["start"] + stored["tick"] * counts, unit="ms")) == list(times)


def test_a_study_without_forecasters_shows_no_forecasts_and_no_folds(tmp_path):
    result = run(forecasters={}, walk_forward=None, strategies={"again": {"rule": "buy_and_hold"}})
    page = markup(page_of(result, tmp_path))
    assert 'id="trading"' in page
    assert 'id="forecasts"' not in page
    assert 'data-term="rmse"' not in page
    assert 'id="panel-folds"' not in page


def test_symbols_that_start_late_end_early_or_never_move_are_drawn(tmp_path):
    flat = random_walk(500).assign(open=5.0, high=5.0, low=5.0, close=5.0, volume=np.nan)
    bars = {"A": random_walk(500), "late": random_walk(500)[150:], "gone": random_walk(260)}
    page = page_of(run(bars | {"flat": flat}), tmp_path)
    assert len(packed(page)[-1]["panels"]["forecast_summary"]["contents"]) == 10


def test_fifty_symbols_fit_and_none_is_left_out(tmp_path):
    result = run({f"S{number}": random_walk(420, seed=number) for number in range(50)})
    page = page_of(result, tmp_path)
    assert len(page.encode()) < 20e6
    assert all(f">{symbol}</option>" in markup(page) for symbol in result.market.bars)


def stretched(result, bars):
    """With each backtest's equity over that many minutes."""
    curves = [
        rows.iloc[np.arange(bars) % len(rows)].assign(
            time=pd.date_range(rows["time"].iloc[0], periods=bars, freq="min")
        )
        for _, rows in result.equity.groupby("forecaster")
    ]
    others = {name: getattr(result, name) for name in ("fills", "trades", "orders")}
    return replace(result, ledgers=ledgers_of(equity=pd.concat(curves), **others))


def test_ten_times_the_bars_make_no_larger_a_page(tmp_path, monkeypatch):
    """With a low limit of points, so that every line of both pages is well past it."""
    monkeypatch.setattr(scope, "MOST_POINTS", 2_000)
    result = run()
    short, long = (page_of(stretched(result, bars), tmp_path) for bars in (70_000, 700_000))
    assert len(long) < 1.01 * len(short)


def test_a_line_of_any_length_keeps_to_the_limit_of_points(tmp_path):
    long = page_of(stretched(run(), 700_000), tmp_path)
    arrays = [each["floats"] for each in packed(long) if type(each) is dict and "floats" in each]
    assert 10_000 < max(len(b64decode(each)) // 4 for each in arrays) <= scope.MOST_POINTS
    assert len(long) < 10e6
    assert "Lines of up to 700,000 bars are thinned" in long


def test_a_page_over_its_limit_gives_up_detail_and_says_so(tmp_path, monkeypatch):
    result = run({f"S{number}": random_walk(320, seed=number) for number in range(14)})
    full = page_of(result, tmp_path)
    monkeypatch.setattr(report, "MOST_BYTES", len(full) - 1)
    monkeypatch.setattr(report, "SHRINKS", (1, 8))
    smaller = page_of(result, tmp_path)
    assert len(smaller) < len(full)
    assert "The selectors offer the first 12 of 14 symbols." in smaller
