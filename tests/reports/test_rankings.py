"""Scores in the leaderboard, on the page, in CSV files and in comparisons."""

import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from records import with_scores
from rich.console import Console
from small_studies import rows_of

import foretest
from foretest.core.labels import Variant
from foretest.core.run import LossColumns
from foretest.core.scores import QUANTILES
from foretest.evaluation.score import score
from foretest.reports.page.report import write_report
from foretest.reports.terminal import print_run
from foretest.study.store.run_folder import write_run

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def page_of(result, folder):
    write_report(result, folder)
    page = (folder / "report.html").read_text("utf-8").partition("<script")[0]
    return page, re.findall(r'data-panel="(\w+)"', page)


def test_a_study_of_scores_shows_nothing_of_prices(ranked, tmp_path):
    page, panels = page_of(ranked, tmp_path)
    assert panels[1:5] == ["ranking_summary", "rank_ic", "quantile_returns", "ic_decay"]
    assert "#rankings?ranking=slow" in (tmp_path / "report.html").read_text("utf-8")
    assert "#forecasts" not in page

    print_run(ranked, Console(file=(printed := io.StringIO()), width=120))
    assert (
        f"{rows_of(ranked.leaderboard, forecaster='mine')['rank_ic'][0]:.3f}" in printed.getvalue()
    )
    assert not re.search("naive|MAPE", printed.getvalue())


def test_in_a_mix_a_score_is_offered_only_as_a_ranking(plain, market, tmp_path):
    page, panels = page_of(with_scores(plain, market, mine=market.factor), tmp_path)
    offered = {
        name: re.findall('value="(.*?)"', options)
        for name, options in re.findall(r'<select name="(\w+)"(.*?)</select>', page, re.DOTALL)
    }
    assert (offered["ranking"], offered["forecaster"]) == (["mine", "drift"], ["drift", "naive"])
    assert {"rank_ic", "prices"} < set(panels)


def test_the_charts_show_the_scores(ranked):
    own = rows_of(ranked.scores.ranks, forecaster="mine", start="open")
    assert_allclose(ranked.figure("ic_decay").data[1].y, own["rank_ic"])
    bars = ranked.figure("quantile_returns", forecaster="mine").data[1]
    assert_allclose(bars.y, rows_of(own, step=5).loc[0, list(QUANTILES)].astype(float))
    for name in ("rank_ic", "rank_turnover"):
        each_date = ranked.figure(name, forecaster="slow").data[0].y
        mean = rows_of(ranked.scores.forecasters, forecaster="slow")[name][0]
        assert np.nanmean(each_date) == pytest.approx(mean)
    with pytest.raises(foretest.ForetestError, match="nothing to draw"):
        ranked.figure("prices", forecaster="mine")


def test_scores_are_saved_exported_and_compared(ranked, plain, tmp_path):
    write_run(ranked, tmp_path)
    loaded = foretest.load_run(tmp_path)
    pd.testing.assert_frame_equal(loaded.scores.ranks, ranked.scores.ranks)
    loaded.to_csv(tmp_path)
    means = pd.read_csv(tmp_path / "ranks_by_date.csv").groupby("forecaster")["rank_ic"].mean()
    alone = ranked.scores.forecasters.set_index("forecaster")["rank_ic"]
    assert_allclose(means, alone[means.index])

    one_step = replace(ranked, forecasts=ranked.forecasts.query("step != 2"))
    one_step = replace(one_step, scores=score(one_step, seed=0))
    both = foretest.compare([one_step, plain], save=False).scores
    (mine,) = both.forecasters[both.forecasters["forecaster"].str.endswith("/mine")].itertuples()
    assert mine.rank_ic == pytest.approx(alone["mine"])
    assert set(rows_of(both.forecasts, forecaster="naive")["step"]) == {1, 2}


def test_a_score_of_too_few_symbols_says_so_and_draws_nothing(plain, market, tmp_path):
    few = market.factor.mask(np.broadcast_to(np.arange(8) > 2, market.factor.shape))
    page, panels = page_of(with_scores(plain, market, keep=["naive"], mine=few), tmp_path)
    assert "No ranking could be tested" in page
    assert panels[1:4] == ["ranking_summary", "all_ranking_scores", "backtest_summary"]


def test_a_grid_of_scores_and_their_training_are_drawn_with_the_rankings(plain, market, tmp_path):
    result = with_scores(plain, market, up=market.factor, down=-market.factor)
    points = [Variant(label, "net", "lstm", {"sign": label}) for label in ("up", "down")]
    losses = LossColumns.of_rows([("up", "*", 0, epoch, 1 / epoch, 1.0) for epoch in (1, 2)])
    result = replace(result, forecasters=(*plain.forecasters, *points), losses=losses)
    assert_allclose(result.figure("ic_grid").data[0].z[0], result.scores.forecasters["rank_ic"][2:])
    assert_allclose(result.figure("score_losses").data[0].y[:2], [1, 0.5])
    assert not {"error_grid", "hit_grid"} & set(page_of(result, tmp_path)[1])
