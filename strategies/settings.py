"""The settings that every rule shares."""

from pydantic import Field

from foretest.core.settings import Settings
from foretest.strategies.schedule import Schedule


class RuleSettings(Settings):
    """Weights, distances and volatility are fractions: 0.05 is 5%."""

    step: int | None = Field(default=None, ge=1)
    """Which step of the forecast to trade. Default: the last."""
    schedule: Schedule | None = None
    """When to decide and rebalance: every so many bars, daily, weekly, monthly, or at a time such
    as 15:30. Default: decide on every bar, and trade only when a weight changes."""
    min_hold: int = Field(default=0, ge=0)
    """The fewest bars for which a side is held. Stops may end it sooner."""
    target_volatility: float | None = Field(default=None, gt=0, le=5)
    """Scale each weight by this over its symbol's recent yearly volatility."""
    max_weight: float | None = Field(default=None, gt=0, le=100)
    """The largest share of equity to hold in one symbol, long or short. More is trimmed."""
    band: float = Field(default=0, ge=0, lt=1)
    """Skip a trade that would change the weight by less than this. An exit is never skipped."""
    stop_loss: float | None = Field(default=None, gt=0, lt=1)
    """Close a position that is this far against its entry price."""
    take_profit: float | None = Field(default=None, gt=0)
    """Close a position that is this far in profit."""
    trailing_stop: float | None = Field(default=None, gt=0, lt=1)
    """Close a position that gives back this much from its best close."""
    reenter_after: int | None = Field(default=None, ge=0)
    """Bars after a stop until the same side may be taken again. Default: once the signal ends."""
