"""The built-in rules as strategies, which may be subclassed. Their logic is in `weighers`."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from foretest.core.arrays import Rows
from foretest.core.errors import RunError
from foretest.core.kinds import DECIMALS
from foretest.sim.bt.feed import Feed
from foretest.sim.venue.risks import Volatilities
from foretest.sim.venue.venue import Venue
from foretest.strategies import weighers
from foretest.strategies.base import Strategy
from foretest.strategies.batch import Batch
from foretest.strategies.settings import RuleSettings


class _BuiltIn(Strategy):
    """A class that names a `_Weigher` itself is run without Cerebro, as a batch."""

    _Weigher: ClassVar[Any]
    _own_weigher: Any = None

    @classmethod
    def _batch(cls, venue: Venue, volatilities: Volatilities) -> Batch:
        return Batch(cls._Weigher, venue, volatilities)

    @property
    def _weigher(self) -> Any:
        if self._own_weigher is None:
            self._own_weigher = self._Weigher(self.broker._desk, self.broker._outlook)
        return self._own_weigher

    def _now(self, datas: Sequence[Feed]) -> tuple[Rows, Rows]:
        """The row and the members, as a weigher takes them."""
        if self.broker._clock.row < 0:
            raise RunError(
                f"{type(self).__name__} asked for its weights before the first bar. Call "
                "weights() from next(), or from a weights() of your own."
            )
        return np.array([self.broker._clock.row]), np.array([d._history.number for d in datas])


class _Together(_BuiltIn):
    def weights(self, datas: Sequence[Feed]) -> Mapping[Feed, float]:
        if not datas:
            return {}
        now = self._now(datas)
        if self.needs_forecasts:
            datas[0].lean[0]  # without a forecaster, it says so
        [weights] = self._weigher.weights(self.settings, *now).tolist()
        return {data: weight for data, weight in zip(datas, weights, strict=True) if weight}


class _EachAlone(_BuiltIn):
    needs_forecasts = True
    _standings: Mapping[Feed, float] = {}

    def weights(self, datas: Sequence[Feed]) -> Mapping[Feed, float]:
        """`signal` judges each symbol alone, so it needs a relative forecast's place."""
        if datas and self.broker._outlook.is_relative:
            [standings] = self._weigher.standings(*self._now(datas)).tolist()
            self._standings = dict(zip(datas, standings, strict=True))
        return super().weights(datas)

    def signal(self, data: Feed) -> float:
        weigher, settings = self._weigher, self.settings
        kind = weigher.kind_read(settings, data.leans, data.leading_kind)
        lean = self._standings.get(data, 0.0) if kind is None else data.leans[kind][0]
        return float(weigher.signals(settings, kind, lean))


class Threshold(_EachAlone):
    """Long when the forecast is up by more than a threshold; otherwise flat, or short."""

    _Weigher = weighers.Threshold

    class Settings(RuleSettings):
        threshold_bps: float = Field(default=0, ge=0)
        """The forecast move that must be exceeded, in basis points."""
        probability: float | None = Field(default=None, ge=0.5, lt=1)
        """The probability of a rise that must be exceeded, or the share of the other symbols that
        a score must beat. Default: 0.5, if there is no price."""
        short: bool = False
        """Go short when the forecast is down by as much."""


class Proportional(_EachAlone):
    """The size follows the forecast, up to the symbol's whole share of equity."""

    _Weigher = weighers.Proportional

    class Settings(RuleSettings):
        full_size_bps: float = Field(default=50, gt=0)
        """The forecast move that earns a full position, in basis points."""
        full_size_probability: float = Field(default=0.6, gt=0.5, le=1)
        """The probability of a rise that earns a full position, if there is no price."""
        short: bool = False
        """Go short, in proportion, when the forecast is down."""


class TopK(_Together):
    """Equal weights in the k highest forecasts, and short the k lowest if asked."""

    _Weigher, needs_forecasts = weighers.TopK, True

    class Settings(RuleSettings):
        k: int = Field(default=3, ge=1)
        """How many symbols to hold, on each side."""
        short: bool = False
        """Put half the equity into shorting the lowest forecasts."""


class Quantile(_Together):
    """Equal weights in the share of symbols with the highest forecasts, and short the lowest."""

    _Weigher, needs_forecasts = weighers.Quantile, True

    class Settings(RuleSettings):
        share: float = Field(default=0.1, gt=0, le=0.5)
        """The share of the ranked symbols to hold, on each side. 0.1 is a decile."""
        short: bool = False
        """Put half the equity into shorting the lowest forecasts."""
        buffer: float = Field(default=0, ge=0, lt=0.5)
        """Keep a holding until it is out of its bucket by this further share of the symbols."""
        neutral: bool = False
        """Rank within each of `data.groups`, and weight each group by its number of symbols."""

        @model_validator(mode="after")
        def _sides_stay_apart(self) -> Self:
            if round(self.share + self.buffer, DECIMALS) > 0.5:
                raise ValueError(
                    f"share and buffer add up to {self.share + self.buffer:g}, so a holding would "
                    "be kept beyond the median. Lower them to a sum of 0.5 or less."
                )
            return self


class BuyAndHold(_Together):
    """Buy equal weights, and never rebalance unless given a schedule.

    Symbols come and go as in an index. One that joins gets an equal share, which the others give
    up in proportion to their value, and so they share what a leaver frees. Keeping cash for a
    joiner would take foresight.
    """

    _Weigher = weighers.BuyAndHold
