"""The titles, formats and sentences that the page and the terminal share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core import notation as write
from foretest.core.labels import HOLDING, NO_FORECASTER
from foretest.core.notation import Column, counted, fixed, percent, words
from foretest.core.run import Run
from foretest.core.scores import SCORES

PUBLICATION_TITLE = "Before and after publication"

COLUMNS = {name: Column(each.title, each.style, each.meaning) for name, each in SCORES.items()} | {
    "forecast_verdict": Column(
        "Forecast verdict",
        write.words,
        "Whether the forecasts beat their baseline, over all symbols and steps, by more than luck "
        "explains. A score's baseline is no order, and a volatility's is the recent one.",
    ),
    "era": Column(
        "Era", write.words, "The bars up to the day of a model's publication, or those after it."
    ),
    "bars": Column("Bars", write.whole),
    "unit_root_p": Column(
        "Unit root p",
        write.p_value,
        "The chance of a statistic this low if the series has a unit root.",
    ),
    "observations": Column("Observations", write.whole),
    "orders": Column("Orders", write.whole),
    "size": Column("Size", write.quantity),
    "peak_size": Column(
        "Largest size", write.quantity, "The most units that the round trip held at one time."
    ),
    "units_entered": Column(
        "Units entered",
        write.quantity,
        "The sum of all the round trip's entries. One that was resized never held so many at once.",
    ),
    "entry_price": Column("Entry price", write.amount, "The mean over the round trip's entries."),
    "exit_price": Column(
        "Exit price",
        write.amount,
        "The mean over its exits, or the last close if it is open.",
    ),
    "price": Column("Price", write.amount),
    "pnl": Column("P&L", write.ratio, "The gain or loss of the round trip after costs, in money."),
    "fees": Column("Fees", write.ratio),
    "net_return": Column(
        "Return", write.fine_percent, "The round trip's P&L as a share of what it put in."
    ),
    "is_open": Column(
        "Open",
        write.yes_or_no,
        "Whether it was still open at the end, and so is marked to the last close.",
    ),
    "target": Column("Target", write.fine_percent, "The share of equity that the order asked for."),
    "tearsheet": Column(
        "Tearsheet",
        write.plain,
        "A page of quantstats' figures. For more: foretest report RUN --tearsheet LABEL.",
    ),
}
"""The scores, and the other columns that need more than their name and a plain figure."""
DEFINITIONS = {name: each.meaning for name, each in COLUMNS.items() if each.meaning}


def column(name: str) -> Column:
    return COLUMNS.get(name) or Column(words(name[:1].upper() + name[1:]))


def is_numeric(values: pd.Series) -> bool:
    return bool(pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values))


def seed_spreads(seeds: pd.DataFrame) -> pd.DataFrame:
    """`Run.seeds`, with each row's figures written in the style of its metric."""
    metrics = [column(name) for name in seeds["metric"]]
    written = {
        name: [metric.write(value) for metric, value in zip(metrics, seeds[name], strict=True)]
        for name in ("mean", "std", "min", "max")
    }
    return seeds.assign(metric=[metric.title for metric in metrics], **written)


def before_and_after(run: Run) -> pd.DataFrame:
    """`Scores.publication`, without the columns that say nothing."""
    table = run.scores.publication.replace(
        {"strategy": {"": None}, "forecaster": {NO_FORECASTER: None}}
    )
    return table.dropna(axis=1, how="all")


def given_config(run: Run) -> Mapping[str, Any]:
    """As the user wrote it. An older run has only its settings, with the `data` that it read."""
    if "given" in run.manifest:
        return dict(run.manifest["given"])
    return {**run.config, "data": run.manifest["data"]} if "data" in run.manifest else run.config


def time_zone(run: Run) -> str:
    """That of the run's times. Empty for dates, and where the data names none."""
    return "UTC" if run.market.is_utc else ""


def describe_clock(run: Run) -> str:
    """What follows a time of day."""
    return time_zone(run) or "on the data's clock"


def time_unit(times: NDArray[np.datetime64]) -> str:
    """NumPy's name for the longest of day, minute, second and millisecond that shows them all."""
    known = times[~np.isnat(times)]
    return next((unit for unit in "Dms" if (known.astype(f"M8[{unit}]") == known).all()), "ms")


def describe_span(run: Run) -> str:
    times, bars = np.asarray(run.ledgers[HOLDING]["equity"]["time"]), run.market.bars
    symbols = ", ".join(bars) if len(bars) <= 3 else counted(len(bars), "symbol")
    unit = time_unit(times)
    span = " to ".join(str(end).replace("T", " ") for end in times[[0, -1]].astype(f"M8[{unit}]"))
    zone = "" if unit == "D" else f" {describe_clock(run)}"
    year = fixed(run.market.bars_per_year, 0)
    return f"{symbols}, tested from {span}{zone}, at {year} bars per year."


def describe_trials(run: Run) -> str:
    """Empty unless there is a grid."""
    chance = run.scores.overfitting_probability
    return "" if chance is None else f"Probability of backtest overfitting: {percent(chance)}."
