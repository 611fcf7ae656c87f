"""What a forward test adds to the terminal and to the report."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from foretest.core.forward import Forward, Timing
from foretest.core.labels import HOLDING, NO_FORECASTER
from foretest.core.notation import MISSING
from foretest.evaluation.forward.expectation import BAND
from foretest.reports.formats import column

FIGURES = ("live", "on_time", "backtest", "band_low", "band_high")


class Listing(NamedTuple):
    title: str
    table: pd.DataFrame


def listings(forward: Forward, most_rows: int) -> Iterator[Listing]:
    """Each table that has anything to say. One that grows by the day is cut to its latest rows."""
    yield Listing("Stretches", stretches(forward))
    title = f"Live, beside the backtest's result and its {BAND:.0%} band"
    table = results(forward)
    if len(table) > (room := 4 * most_rows):
        title += f" ({room} of {len(table):,} rows, the strongest evidence first)"
        table = table.loc[forward.results["p_value"].sort_values(kind="stable").index[:room]]
    yield Listing(title, table.dropna(axis=1, how="all"))
    for title, table in {
        "Late entries, with times in UTC": late_entries(forward),
        "Where today's bars or a fresh backtest disagree with the journal": disagreements(forward),
    }.items():
        if len(table) > most_rows:
            title += f" (the last {most_rows} of {len(table):,})"
        if len(table):
            yield Listing(title, table.tail(most_rows).dropna(axis=1, how="all"))


def stretches(forward: Forward) -> pd.DataFrame:
    table = forward.stretches
    return table if len(table) > 1 else table.drop(columns="changed")


def results(forward: Forward) -> pd.DataFrame:
    """Each row's figures are written in the style of its metric."""
    table = forward.results
    metrics = [column(name) for name in table["metric"]]
    written = {
        name: [metric.write(value) for metric, value in zip(metrics, table[name], strict=True)]
        for name in FIGURES
    }
    shown = pd.DataFrame(
        {
            "stretch": table["stretch"],
            "forecaster": table["forecaster"].mask(table["forecaster"] == NO_FORECASTER),
            "strategy": table["strategy"].mask(table["strategy"] == ""),
            "score": [metric.title for metric in metrics],
            **written,
            "verdict": table["verdict"].mask(table["strategy"] == HOLDING.strategy),
            "reason": table["reason"],
        }
    )
    says_nothing = {
        "stretch": len(forward.stretches) == 1,
        "on_time": written["on_time"] == written["live"] or set(written["on_time"]) == {MISSING},
    }
    return shown.drop(columns=[name for name, is_idle in says_nothing.items() if is_idle])


def late_entries(forward: Forward) -> pd.DataFrame:
    table = forward.entries[forward.entries["timing"] != Timing.ON_TIME].drop(columns="seal")
    return table.assign(written=table["written"].dt.floor("s"))


def disagreements(forward: Forward) -> pd.DataFrame:
    """With digits enough to show the difference."""
    table = forward.disagreements
    figures = {name: table[name].map("{:.7g}".format, "ignore") for name in ("recorded", "fresh")}
    return table.assign(**figures)
