import pytest
from small_studies import rows_of, run, study
from synthetic import random_walk

import foretest
from foretest.core.errors import DataError

BARS = random_walk(500)


def test_runs_are_scored_on_their_common_bars_with_all_trials_counted(tmp_path):
    early = study(BARS.iloc[:450], {"knn": "knn", "drift": "drift"})
    late = study(BARS, horizon=2, walk_forward={"train": 300})
    runs = [
        foretest.run(early, out=tmp_path / "early", jobs=1),
        foretest.run(late, out=tmp_path / "late"),
    ]
    foretest.compare([each.path for each in runs], out=tmp_path / "both")
    both = foretest.load_run(tmp_path / "both")

    assert both.scores.trials == 3
    counts = both.scores.forecasts.set_index(["forecaster", "step"])["n"].to_dict()
    assert counts == {
        ("naive", 1): 149,
        ("naive", 2): 148,
        ("early/knn", 1): 149,
        ("early/drift", 1): 149,
        ("late/drift", 1): 149,
        ("late/drift", 2): 148,
    }
    equity = rows_of(runs[0].equity, forecaster="knn").set_index("time")["equity"]
    expected = equity[BARS.index[449]] / equity[BARS.index[300]] - 1
    assert rows_of(both.scores.backtests, forecaster="early/knn")[
        "total_return"
    ].item() == pytest.approx(expected)
    assert len(rows_of(both.scores.backtests, strategy="buy_and_hold")) == 1


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (random_walk(500, seed=1), "A differs at 2000-01-03"),
        (BARS.drop(BARS.index[250]), f"A differs at {BARS.index[250].date()}"),
        ({"B": BARS}, "only one has A"),
        (BARS.iloc[350:], "no common bars"),
    ],
    ids=["prices", "a missing bar", "symbols", "span"],
)
def test_runs_on_different_data_are_refused(other, message):
    with pytest.raises(DataError, match=message):
        foretest.compare(
            [run(BARS.iloc[:400]), run(other, walk_forward={"train": 100})], save=False
        )


RAGGED = {"A": BARS, "LATE": random_walk(500, seed=1).iloc[150:]}


def test_runs_are_compared_only_where_they_trade_the_same_symbols():
    early = run(RAGGED, walk_forward={"train": 100, "test": 100})
    late = run(RAGGED | {"A": BARS.iloc[:470]}, walk_forward={"train": 200, "test": 100})
    times = foretest.compare([early, late], save=False).equity["time"]
    assert (times.min(), times.max()) == (BARS.index[400], BARS.index[469])
    with pytest.raises(DataError, match="never traded LATE"):
        foretest.compare([early, run(RAGGED, walk_forward={"train": 400})], save=False)


def test_no_profit_from_after_the_common_bars_is_counted():
    def holding(bars):
        return run(bars, {}, strategies={"hold": "buy_and_hold"})

    both = foretest.compare([holding(BARS.iloc[:300]), holding(BARS)], save=False)
    gain = rows_of(both.equity, strategy="study-1/hold")["equity"].iloc[-1] - 100_000
    assert both.trades["pnl"].tolist() == pytest.approx([gain] * len(both.trades))
    assert len(both.trades)
