"""All in or all out, by the sign of the forecast."""

from pydantic import Field

from foretest.sim.costs import BASIS_POINT
from foretest.sim.feed import Feed
from foretest.strategies.base import Strategy
from foretest.strategies.settings import RuleSettings


class Threshold(Strategy):
    """Long when the forecast is up by more than a threshold; otherwise flat, or short."""

    needs_forecasts = True

    class Settings(RuleSettings):
        threshold_bps: float = Field(default=0, ge=0)
        """The forecast move that must be exceeded, in basis points."""
        probability: float | None = Field(default=None, ge=0.5, lt=1)
        """The probability of a rise that must be exceeded. Default: 0.5, if there is no price."""
        short: bool = False
        """Go short when the forecast is down by as much."""

    def signal(self, data: Feed) -> float:
        settings = self.settings
        view, hurdle = data.expected_return[0], settings.threshold_bps * BASIS_POINT
        if view != view or (settings.probability and data.p_up[0] >= 0):
            p_up, needed = data.p_up[0], settings.probability or 0.5
            if p_up > needed:
                return 1.0
            return -1.0 if settings.short and 1 - p_up > needed else 0.0
        if view > hurdle:
            return 1.0
        return -1.0 if settings.short and view < -hurdle else 0.0
