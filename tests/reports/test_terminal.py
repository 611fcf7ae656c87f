import io
from dataclasses import replace

import pandas as pd
import pytest
from rich.cells import cell_len
from rich.console import Console
from small_studies import rows_of, run

from foretest.core.errors import Note
from foretest.core.market.panel import Panel
from foretest.reports.leaderboard import shown_leaderboard
from foretest.reports.terminal import print_run, print_table


def printed(show, *arguments, width=80, terminal=False, encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding=encoding, write_through=True)
    show(*arguments, Console(file=file, width=width, force_terminal=terminal, color_system=None))
    return file.buffer.getvalue().decode(encoding).splitlines()


def words_of(lines, label):
    return [line.split() for line in lines if line.startswith(f"{label} ")]


@pytest.fixture(scope="module")
def grid():
    caps = [percent / 100 for percent in range(4, 100, 4)]
    rules = {"long_flat": {"rule": "threshold", "grid": {"max_weight": caps}}}
    return run(forecasters={"a_long_name_for_drift": {"model": "drift"}}, strategies=rules)


@pytest.mark.parametrize("width", [80, 120])
def test_one_row_holds_a_forecasters_error_hit_ratio_and_returns(width):
    result = run(strategies={"swing": {"rule": "threshold", "short": True}})
    lines = printed(print_run, result, width=width, terminal=True)
    scores = rows_of(result.leaderboard, forecaster="drift").iloc[0]
    (row,) = words_of(lines, "drift")
    assert {
        f"{scores['rmse']:#.4g}",
        f"{scores['rmse_vs_naive']:.3f}",
        f"{scores['hit_ratio']:.1%}",
        f"{scores['total_return']:+.1%}",
        f"{100 * scores['return_vs_hold']:+.1f}",
        f"{scores['sharpe']:.2f}",
    } <= set(row)
    assert words_of(lines, "buy_and_hold")
    assert max(map(cell_len, lines)) <= width


def test_the_notes_of_many_symbols_do_not_bury_those_on_the_study(result):
    names = [f"S{n}" for n in range(12)]
    bars = next(iter(result.market.bars.values()))
    market = replace(result.market, panel=Panel.of(dict.fromkeys(names, bars)))
    notes = (*(Note(name, f"About {name}.") for name in names), Note("universe", "Survivors."))
    lines = printed(print_run, replace(result, market=market, notes=notes), width=200)
    assert [line.split()[1:3] for line in lines if line.startswith("Note:")] == [
        ["data:", "12"],
        ["universe:", "Survivors."],
    ]


def test_a_classifier_shows_a_dash_for_price_error(result):
    assert words_of(printed(print_run, result, width=120), "knn")[0][1:3] == ["-", "-"]


@pytest.mark.parametrize("width", [60, 80, 120])
def test_long_labels_cost_no_figure_and_never_overflow(grid, width):
    lines = printed(print_run, grid, width=width, terminal=True)
    assert max(map(cell_len, lines)) <= width
    best = grid.leaderboard.query("forecaster != 'none'").iloc[0]
    figures = {f"{best['rmse_vs_naive']:.3f}", f"{best['hit_ratio']:.1%}", f"{best['sharpe']:.2f}"}
    assert figures <= set(" ".join(lines).split())


def test_a_long_table_is_cut_but_keeps_its_yardsticks(grid):
    lines = printed(print_run, grid, width=160)
    assert len(words_of(lines, "a_long_name_for_drift")) == 18
    assert len(words_of(lines, "naive")) == 1
    assert any("buy_and_hold" in line for line in lines)
    assert "The best 20 of 26 rows. The report has more." in lines


def test_in_a_pipe_rows_and_sentences_stay_on_one_line(grid):
    lines = printed(print_run, grid, width=50)
    assert grid.scores.headline in lines
    rows = [row for row in words_of(lines, "a_long_name_for_drift") if row[1].startswith("long")]
    assert len(rows) == 18
    assert all(row[1].endswith("]") and row[2].endswith("%") for row in rows)
    assert lines == [line.rstrip() for line in lines]


def test_odd_names_and_failures_stay_text(odd_result, odd_names):
    text = "\n".join(printed(print_run, odd_result, width=200, terminal=True))
    for name in (*odd_names["symbols"], odd_names["forecaster"], odd_names["strategy"]):
        assert name in text
    assert "[bold]no[/bold]" in text


def test_control_codes_are_spelt_out(result):
    noted = replace(result, notes=(Note("a\x1b[2Jb.csv", "Read."),))
    assert r"Note: a\x1b[2Jb.csv: Read." in printed(print_run, noted, terminal=True)


def test_a_console_without_unicode_gets_a_table_too(odd_result):
    assert any(r"\u03b1" in line for line in printed(print_run, odd_result, encoding="cp1252"))


def test_any_table_is_written_in_its_columns_usual_formats():
    frame = pd.DataFrame(
        {"symbol": ["000660", "B"], "total_return": [0.1234, None], "n": [1200, 3]}
    )
    lines = printed(print_table, frame)
    assert [line.split() for line in lines[-2:]] == [["000660", "+12.3%", "1,200"], ["B", "-", "3"]]


def test_raw_errors_of_different_horizons_are_not_set_side_by_side():
    def shown_errors(horizon):
        forecasters = {"near": "drift", "far": {"model": "drift", "horizon": horizon}}
        board, _ = shown_leaderboard(run(forecasters=forecasters), most_rows=10)
        return board[["rmse", "rmse_vs_naive"]].count().tolist()

    assert (shown_errors(1), shown_errors(5)) == ([3, 3], [0, 3])


@pytest.mark.parametrize(
    ("ratios", "written"),
    [([0.9996, 1.0], ["0.9996", "1.0000"]), ([0.9871, 1.0], ["0.987", "1.000"])],
)
def test_a_ratio_never_reads_as_one_unless_it_is(ratios, written):
    lines = printed(print_table, pd.DataFrame({"rmse_vs_naive": ratios}))
    assert [line.strip() for line in lines[-2:]] == written
