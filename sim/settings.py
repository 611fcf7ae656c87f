"""The settings that a replay reads. It imports nothing heavy, so that a bad config fails fast."""

from pydantic import Field, field_validator

from foretest.core.errors import ConfigError
from foretest.core.market.instruments import MINOR_UNITS, Currency
from foretest.core.settings import Settings


class BrokerSettings(Settings):
    """The account, its costs and its limits. Rates are yearly fractions: 0.05 is 5%."""

    cash: float = Field(default=100_000, gt=0, le=1e18)
    """The initial cash, in the account's currency."""
    currency: Currency | None = None
    """That of the account. Default: the one that Yahoo names for every ticker, or else USD."""
    commission_bps: float = Field(default=1, ge=0, le=1000)
    """Commission on each fill, in basis points of its value."""
    maker_bps: float | None = Field(default=None, ge=-100, le=1000)
    """Replaces `commission_bps` for a limit order that rests until it is met. Below 0, a rebate."""
    commission_per_share: float = Field(default=0, ge=0)
    """Commission on each quoted unit traded, in money. It adds to `commission_bps`."""
    min_commission: float = Field(default=0, ge=0)
    """The least commission on a fill, in money."""
    slippage_bps: float = Field(default=2, ge=0, le=1000)
    """How far each fill's price moves against you, in basis points. Never beyond a limit."""
    stop_overshoot_bps: float | None = Field(default=None, ge=0, le=1000)
    """How far the market jumps past a stop inside a bar. Default: estimated from earlier bars."""
    borrow_rate: float = Field(default=0, ge=0, le=10)
    """The yearly fee on the market value of short positions."""
    margin_rate: float = Field(default=0.05, ge=0, le=1)
    """The yearly interest paid on borrowed cash. It is never less than `cash_rate`."""
    cash_rate: float = Field(default=0, ge=-0.1, le=1)
    """The yearly interest earned on idle cash. The proceeds of short sales earn none."""
    lot_size: float | None = Field(default=None, gt=0)
    """Trade only multiples of this many quoted units; 1 is whole shares. Default: any fraction."""
    max_volume_share: float | None = Field(default=None, gt=0, le=1)
    """The most a bar may fill, as a share of the previous bar's volume. The rest waits."""
    max_leverage: float = Field(default=1, gt=0, le=100)
    """The most that orders may raise long plus short value to, as a multiple of equity."""
    maintenance: float = Field(default=0.5, ge=0, lt=1)
    """Close everything once equity falls below this share of the positions' margin. 0 is never."""
    ruin_level: float = Field(default=0, ge=0, lt=1)
    """Close everything and stop once equity closes at or below this share of the initial cash."""

    @field_validator("currency")
    @classmethod
    def _is_a_major_unit(cls, currency: str | None) -> str | None:
        if currency in MINOR_UNITS:
            raise ValueError(f"an account is kept in {MINOR_UNITS[currency][0]}. Write that.")
        return currency


class FeedSettings(Settings):
    """Those of every strategy, a plain backtrader one too."""

    volatility_from: str | None = None
    """The forecaster whose volatility `target_volatility` sizes by, and the line `volatility`
    shows. Default: size by the trailing volatility."""


class StepSettings(FeedSettings):
    """Those of a strategy that chooses which step of each forecast its feeds show."""

    step: int | None = Field(default=None, ge=1)
    """Which step of the forecast to trade. Default: the last."""


def traded_step(settings: Settings, horizon: int) -> int:
    step = settings.step if isinstance(settings, StepSettings) else None
    if step and step > horizon:
        raise ConfigError(
            f"step is {step}, but the horizon is {horizon}. Lower step, or raise the horizon."
        )
    return step or horizon
