"""The charts of each section, in order. `Result.figure` draws the same charts by name."""

from collections.abc import Callable
from dataclasses import dataclass

from foretest.reports import charts
from foretest.reports.charts import (
    data,
    forecasts,
    grids,
    groups,
    importance,
    ranks,
    skill,
    trading,
    volatility,
)
from foretest.reports.charts.forward import expected_band
from foretest.reports.charts.parts import Figure
from foretest.reports.page.listings import Summary, Table
from foretest.reports.view import View

ONCE = ()
SYMBOL = ("symbol",)
SERIES = ("symbol", "forecaster")
FORECAST = ("symbol", "forecaster", "step")
RANKING = ("ranking",)
BACKTEST = ("backtest",)
BOTH = ("symbol", "step")


@dataclass(frozen=True)
class Panel:
    draw: Callable[[View], Figure | Table | Summary | None]
    """It gives None where there is nothing to show."""
    by: tuple[str, ...]
    """The selectors that it follows."""
    title: str
    caption: str = ""
    wide: bool = False
    leads: bool = False
    """Whether it is one of the few that decide its section. The rest are a click away."""
    pools: tuple[str, ...] = ()
    """The selectors whose option "all" it can draw. For the others it shows the first option."""

    @property
    def name(self) -> str:
        return self.draw.__name__

    @property
    def is_chart(self) -> bool:
        return self.draw.__module__.startswith(charts.__name__)


OVERVIEW = (
    Panel(
        trading.equity, ONCE, "Equity against buy-and-hold",
        "The best backtests after costs, with one for each grid.",
        wide=True,
    ),
)  # fmt: skip

_LOSSES = (
    "Training and validation loss",
    "By fold. Validation loss that climbs while training loss falls is overfitting.",
)
_IMPORTANCE = (
    "Importance of the inputs",
    "How much the loss on the validation bars grows when an input is shuffled. Inputs that say "
    "the same share their importance.",
)

FORECASTS = (
    Panel(
        volatility.volatility, FORECAST, "Forecast volatility and what came",
        "Each stands at the last bar that it is about. The recent volatility is the baseline.",
        leads=True,
    ),
    Panel(
        forecasts.cumulative_error, FORECAST, "Loss saved so far",
        "It rises while the forecaster is the better one.",
        leads=True, pools=BOTH,
    ),
    Panel(
        skill.error_by_fold, FORECAST, "Error by fold",
        "Against each fold's baseline. Below 1 is better. A short fold is pale.",
        leads=True, pools=BOTH,
    ),
    Panel(
        forecasts.returns, FORECAST, "Predicted against realised returns",
        "The test that prices hide. With skill, the best fit has a slope near 1.",
        leads=True, pools=SYMBOL,
    ),
    Panel(
        forecasts.calibration, FORECAST, "Calibration",
        "Whether a stated probability comes true that often.",
        leads=True, pools=BOTH,
    ),
    Panel(
        forecasts.prices, FORECAST, "Actual and predicted prices",
        "Any forecast that stays near the last close looks good here. Judge it by its returns.",
    ),
    Panel(
        forecasts.latest_prices, FORECAST, "The latest forecasts",
        "Up close, a forecast with no skill is the price, late.",
    ),
    Panel(
        forecasts.probability, FORECAST, "Forecast probability",
        "The base rate is the share of up moves in each fold's training window.",
        wide=True,
    ),
    Panel(
        volatility.volatility_calibration, FORECAST, "Calibration of volatility",
        "By tenths, from calm forecasts to wild ones. Above the line, they were too low.",
    ),
    Panel(importance.importance, ("forecaster",), *_IMPORTANCE),
    Panel(
        skill.hits_by_fold, FORECAST, "Hit ratio by fold",
        "A bar that passes its dash beat the better of always up and always down.",
        pools=BOTH,
    ),
    Panel(
        forecasts.confusion, FORECAST, "Confusion matrix",
        "Forecasts counted by their direction, and by what came.",
        pools=BOTH,
    ),
    Panel(skill.error_by_step, SERIES, "Error by step", "Below 1 is better.", pools=SYMBOL),
    Panel(
        skill.hits_by_step, SERIES, "Hit ratio by step", "A bar has to pass its dash.", pools=SYMBOL
    ),
    Panel(
        skill.error_by_symbol, ("forecaster", "step"), "Error by symbol",
        "Against each symbol's baseline, best first.",
        pools=("step",),
    ),
    Panel(skill.losses, SERIES, *_LOSSES),
    Panel(
        grids.error_grid, ("forecaster",), "Error across the grid",
        "Over all symbols and steps. Below 1 is better. The chosen variant is framed.",
    ),
    Panel(
        grids.hit_grid, ("forecaster",), "Hit ratio across the grid",
        "In percentage points over always calling the commoner direction.",
    ),
    Panel(
        skill.skill_and_sharpe, ONCE, "Forecast skill against Sharpe ratio",
        "One dot for each backtest of the study. If skill pays, they rise to the right.",
    ),
)  # fmt: skip

RANKINGS = (
    Panel(
        ranks.rank_ic, RANKING, "Rank IC over time",
        "One date is mostly noise. With skill, the running mean stays above zero.",
        leads=True,
    ),
    Panel(
        ranks.quantile_returns, RANKING, "Returns by quantile",
        "Against the mean of all ranked symbols, before costs. With skill, they climb.",
        leads=True,
    ),
    Panel(
        ranks.ic_decay, RANKING, "Decay of the rank IC",
        "The same order, against longer returns. Only what is left at the open can be traded.",
        leads=True,
    ),
    Panel(
        ranks.rank_turnover, RANKING, "Turnover of ranks",
        "The share of the top and bottom fifths that is new after one horizon.",
    ),
    Panel(
        groups.group_tilt, RANKING, "Exposure of the ranking by group",
        "Long the top fifth and short the bottom. A net far from zero is a bet on the group.",
    ),
    Panel(importance.score_importance, RANKING, *_IMPORTANCE),
    Panel(
        grids.ic_grid, RANKING, "Rank IC across the grid",
        "Trust a plateau over a lone peak. The chosen variant is framed.",
    ),
    Panel(ranks.score_losses, RANKING, *_LOSSES),
)  # fmt: skip

TRADING = (
    Panel(trading.backtest_equity, BACKTEST, "Equity", "At each close, after costs.", leads=True),
    Panel(trading.drawdown, BACKTEST, "Drawdown", "From the highest equity so far.", leads=True),
    Panel(
        trading.cost_curve, BACKTEST, "Return against the cost level",
        "The same positions, if each fill had cost more or less.",
        leads=True,
    ),
    Panel(
        trading.fills, ("backtest", "symbol"), "Trades on the price chart",
        "Fills, at prices that include slippage. Most are at a bar's open, and so off the line.",
        wide=True,
    ),
    Panel(trading.exposure, BACKTEST, "Exposure", "Long less short positions, at each close."),
    Panel(
        trading.margin_use, BACKTEST, "Margin use",
        "What the positions take up at each close. Within a bar it may have been more.",
    ),
    Panel(trading.rolling_sharpe, BACKTEST, "Rolling Sharpe ratio", "Annualised, over cash."),
    Panel(trading.monthly_returns, BACKTEST, "Monthly returns", "In percent, after costs."),
    Panel(
        trading.pnl_by_symbol, BACKTEST, "P&L by symbol",
        "Open trades are marked to the last close.",
    ),
    Panel(groups.group_exposure, BACKTEST, "Exposure by group", "Of its positions at the close."),
    Panel(
        grids.sharpe_grid, BACKTEST, "Sharpe ratio across the grid",
        "Green is above buy-and-hold's. Trust a plateau over a lone peak. The chosen backtest is "
        "framed, and a blank has no ratio of its own.",
    ),
)  # fmt: skip

METHOD = (
    Panel(
        data.folds, SYMBOL, "Folds", "Each fit sees only the bars before its test span.", leads=True
    ),
    Panel(
        data.input_correlation, SYMBOL, "Correlation of the inputs",
        "The columns of this symbol's bars, as levels.",
    ),
    Panel(
        data.symbol_correlation, ONCE, "Correlation between symbols",
        "Of log returns. Symbols that move together are not separate evidence.",
    ),
)  # fmt: skip

FORWARD = (
    Panel(
        expected_band, BACKTEST, "Live, against the backtest",
        "On any one day, the result should lie in the band nine times in ten.",
        leads=True,
        wide=True,
    ),
)  # fmt: skip

_TRADING = {panel.draw: panel for panel in TRADING}
TEARSHEET = (
    *(_TRADING[trading.backtest_equity], _TRADING[trading.drawdown]),
    Panel(trading.rolling_volatility, BACKTEST, "Rolling volatility", "Annualised."),
    Panel(trading.rolling_beta, BACKTEST, "Rolling beta", "To the benchmark, both over cash."),
    *(_TRADING[trading.rolling_sharpe], _TRADING[trading.monthly_returns]),
)

PANELS = (*OVERVIEW, *FORWARD, *RANKINGS, *FORECASTS, *TRADING, *METHOD)
