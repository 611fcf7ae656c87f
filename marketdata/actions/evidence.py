"""What prices say of a split or a dividend, and the doubts that only the user can settle.

A step is what an action divides all earlier prices by: 2 for a split of 2 for 1, about 1.01 for a
dividend of 1%, and 1 on a bar without an action.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from enum import StrEnum

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats
from foretest.core.errors import DataError
from foretest.core.market.calendar import format_time
from foretest.marketdata.settings import DataSettings

CLEAR = 3.0
"""A log likelihood ratio that overrules what is usual for the vendor: odds of 20 to 1."""
LEAST_NOISE = 0.003
"""A price that seldom moves does not measure a fall more finely than this."""


def after(steps: Floats) -> Floats:
    """For each bar, the product of the steps of all later bars."""
    products: Floats = np.r_[np.cumprod(steps[:0:-1])[::-1], 1.0]
    return products


def before(values: Floats) -> Floats:
    """Each bar's predecessor. The first stands in for its own."""
    shifted: Floats = np.concatenate((values[:1], values[:-1]))
    return shifted


def noise_of(falls: Floats) -> float:
    """A standard deviation that the actions themselves do not inflate."""
    return max(float(np.quantile(np.abs(falls), 0.68, method="lower")), LEAST_NOISE)


def support(falls: Floats, noise: Floats | float, step: Floats, rival: Floats | float) -> Floats:
    """The log likelihood ratio of a step against a rival, given the log falls of the price.

    The noise is Student's t with four degrees of freedom, so one wild day settles little.
    """

    def misfit(guess: Floats | float) -> Floats:
        losses: Floats = 2.5 * np.log1p(((falls - np.log(guess)) / noise) ** 2 / 4)
        return losses

    return misfit(rival) - misfit(step)


class Setting(StrEnum):
    SPLITS = "splits"
    DIVIDENDS = "dividends"


@dataclass(frozen=True)
class DoubtfulAction:
    setting: Setting
    symbol: str
    day: pd.Timestamp
    proposal: str
    """The likeliest value of the setting, in YAML."""
    remarks: tuple[str, ...]


_ADVICE = {
    Setting.SPLITS: (
        "A jump in price may be an unadjusted split. A ratio is new shares for one old, and 1 "
        "says that the move is real. data.accept_jumps: true says so of them all."
    ),
    Setting.DIVIDENDS: (
        "A dividend does not fit the prices. An amount is cash a share, in the prices' unit. "
        "data.adjust: false leaves all dividends out."
    ),
}


def refusal(doubts: list[DoubtfulAction], settings: DataSettings) -> DataError:
    """All of them at once. The block repeats the user's own entries, so it can replace them."""
    kinds = [setting for setting in Setting if any(doubt.setting is setting for doubt in doubts)]
    lines = [
        "Check these dates against the company's record, and paste the block into the config.",
        *(_ADVICE[setting] for setting in kinds),
        "",
        "data:",
    ]
    for setting in kinds:
        own = [doubt for doubt in doubts if doubt.setting is setting]
        lines += [f"  {setting}:", *_entries(own, getattr(settings, setting))]
    return DataError("\n".join(lines))


def _entries(
    doubts: list[DoubtfulAction], given: Mapping[str, Mapping[date, float]]
) -> Iterator[str]:
    lines = {
        symbol: [
            f"{day}: {np.format_float_positional(value, trim='-')}" for day, value in days.items()
        ]
        for symbol, days in given.items()
        if days
    }
    for doubt in doubts:
        entry = [*(f"# {remark}" for remark in doubt.remarks)]
        entry.append(f"{format_time(doubt.day)}: {doubt.proposal}")
        lines.setdefault(doubt.symbol, []).extend(entry)
    for symbol, own in lines.items():
        yield f"    {quoted(symbol)}:"
        yield from (f"      {line}" for line in own)


def quoted(symbol: str) -> str:
    """Bare, YAML would take ON for true and 0700 for a number."""
    return json.dumps(symbol, ensure_ascii=False)
