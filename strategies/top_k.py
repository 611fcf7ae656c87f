"""The best forecasts across symbols."""

from array import array
from collections.abc import Mapping, Sequence
from math import isnan

import numpy as np
from pydantic import Field

from foretest.sim.feed import Feed
from foretest.sim.tape import packed
from foretest.strategies.base import Strategy
from foretest.strategies.settings import RuleSettings

PATIENCE = 3
"""A symbol leaves the ranking once silent for this many times its longest gap so far."""


class TopK(Strategy):
    """Equal weights in the k symbols with the highest forecasts, and short the k lowest if asked."""

    needs_forecasts = True

    class Settings(RuleSettings):
        k: int = Field(default=3, ge=1)
        """How many symbols to hold, on each side."""
        short: bool = False
        """Put half the equity into shorting the lowest forecasts."""

    def __init__(self) -> None:
        self._gone_after = {data: _gone_after(data) for data in self.datas}

    def weights(self, datas: Sequence[Feed]) -> Mapping[Feed, float]:
        ranked = self._best_first(datas)
        if not self.settings.short:
            places = min(self.settings.k, len(datas))
            return dict.fromkeys(ranked[:places], 1 / places)
        places = min(self.settings.k, len(ranked) // 2)
        if not places:
            return {}
        weight = 0.5 / min(self.settings.k, len(datas) // 2)
        return dict.fromkeys(ranked[:places], weight) | dict.fromkeys(ranked[-places:], -weight)

    def _best_first(self, datas: Sequence[Feed]) -> list[Feed]:
        """A forecast of no change is no view, so `naive` holds nothing. Ties go by name."""
        now, views = self.datetime[0], []
        for data in datas:
            view = data.expected_return[0]
            if isnan(view):
                view = data.p_up[0] - 0.5
            if abs(view) > 0 and now <= self._gone_after[data][data.tape.bar]:
                views.append((-view, data.symbol, data))
        return [data for _, _, data in sorted(views)]


def _gone_after(data: Feed) -> "array[float]":
    """For each bar, the day after which its forecast is that of a symbol no longer trading."""
    days = np.asarray(data.tape.days)
    return packed(days + PATIENCE * np.maximum.accumulate(np.diff(days, prepend=days[:1])))
