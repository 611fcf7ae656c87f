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
class PagePanel:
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
    PagePanel(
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
    PagePanel(
        volatility.volatility, FORECAST, "Forecast volatility and what came",
        "Each stands at the last bar that it is about. The recent volatility is the baseline.",
        leads=True,
    ),
    PagePanel(
        forecasts.cumulative_error, FORECAST, "Loss saved so far",
        "It rises while the forecaster is the better one.",
        leads=True, pools=BOTH,
    ),
    PagePanel(
        skill.error_by_fold, FORECAST, "Error by fold",
        "Against each fold's baseline. Below 1 is better. A short fold is pale.",
        leads=True, pools=BOTH,
    ),
    PagePanel(
        forecasts.returns, FORECAST, "Predicted against realised returns",
        "The test that prices hide. With skill, the best fit has a slope near 1.",
        leads=True, pools=SYMBOL,
    ),
    PagePanel(
        forecasts.calibration, FORECAST, "Calibration",
        "Whether a stated probability comes true that often.",
        leads=True, pools=BOTH,
    ),
    PagePanel(
        forecasts.prices, FORECAST, "Actual and predicted prices",
        "Any forecast that stays near the last close looks good here. Judge it by its returns.",
    ),
    PagePanel(
        forecasts.latest_prices, FORECAST, "The latest forecasts",
        "Up close, a forecast with no skill is the price, late.",
    ),
    PagePanel(
        forecasts.probability, FORECAST, "Forecast probability",
        "The base rate is the share of up moves in each fold's training window.",
        wide=True,
    ),
    PagePanel(
        volatility.volatility_calibration, FORECAST, "Calibration of volatility",
        "By tenths, from calm forecasts to wild ones. Above the line, they were too low.",
    ),
    PagePanel(importance.importance, ("forecaster",), *_IMPORTANCE),
    PagePanel(
        skill.hits_by_fold, FORECAST, "Hit ratio by fold",
        "A bar that passes its dash beat the better of always up and always down.",
        pools=BOTH,
    ),
    PagePanel(
        forecasts.confusion, FORECAST, "Confusion matrix",
        "Forecasts counted by their direction, and by what came.",
        pools=BOTH,
    ),
    PagePanel(skill.error_by_step, SERIES, "Error by step", "Below 1 is better.", pools=SYMBOL),
    PagePanel(
        skill.hits_by_step, SERIES, "Hit ratio by step", "A bar has to pass its dash.", pools=SYMBOL
    ),
    PagePanel(
        skill.error_by_symbol, ("forecaster", "step"), "Error by symbol",
        "Against each symbol's baseline, best first.",
        pools=("step",),
    ),
    PagePanel(skill.losses, SERIES, *_LOSSES),
    PagePanel(
        grids.error_grid, ("forecaster",), "Error across the grid",
        "Over all symbols and steps. Below 1 is better. The chosen variant is framed.",
    ),
    PagePanel(
        grids.hit_grid, ("forecaster",), "Hit ratio across the grid",
        "In percentage points over always calling the commoner direction.",
    ),
    PagePanel(
        skill.skill_and_sharpe, ONCE, "Forecast skill against Sharpe ratio",
        "One dot for each backtest of the study. If skill pays, they rise to the right.",
    ),
)  # fmt: skip

RANKINGS = (
    PagePanel(
        ranks.rank_ic, RANKING, "Rank IC over time",
        "One date is mostly noise. With skill, the running mean stays above zero.",
        leads=True,
    ),
    PagePanel(
        ranks.quantile_returns, RANKING, "Returns by quantile",
        "Against the mean of all ranked symbols, before costs. With skill, they climb.",
        leads=True,
    ),
    PagePanel(
        ranks.ic_decay, RANKING, "Decay of the rank IC",
        "The same order, against longer returns. Only what is left at the open can be traded.",
        leads=True,
    ),
    PagePanel(
        ranks.rank_turnover, RANKING, "Turnover of ranks",
        "The share of the top and bottom fifths that is new after one horizon.",
    ),
    PagePanel(
        groups.group_tilt, RANKING, "Exposure of the ranking by group",
        "Long the top fifth and short the bottom. A net far from zero is a bet on the group.",
    ),
    PagePanel(importance.score_importance, RANKING, *_IMPORTANCE),
    PagePanel(
        grids.ic_grid, RANKING, "Rank IC across the grid",
        "Trust a plateau over a lone peak. The chosen variant is framed.",
    ),
    PagePanel(ranks.score_losses, RANKING, *_LOSSES),
)  # fmt: skip

TRADING = (
    PagePanel(
        trading.backtest_equity, BACKTEST, "Equity", "At each close, after costs.", leads=True,
    ),
    PagePanel(
        trading.drawdown, BACKTEST, "Drawdown", "From the highest equity so far.", leads=True,
    ),
    PagePanel(
        trading.cost_curve, BACKTEST, "Return against the cost level",
        "The same positions, if each fill had cost more or less.",
        leads=True,
    ),
    PagePanel(
        trading.fills, ("backtest", "symbol"), "Trades on the price chart",
        "Fills, at prices that include slippage. Most are at a bar's open, and so off the line.",
        wide=True,
    ),
    PagePanel(trading.exposure, BACKTEST, "Exposure", "Long less short positions, at each close."),
    PagePanel(
        trading.margin_use, BACKTEST, "Margin use",
        "What the positions take up at each close. Within a bar it may have been more.",
    ),
    PagePanel(trading.rolling_sharpe, BACKTEST, "Rolling Sharpe ratio", "Annualised, over cash."),
    PagePanel(trading.monthly_returns, BACKTEST, "Monthly returns", "In percent, after costs."),
    PagePanel(
        trading.pnl_by_symbol, BACKTEST, "P&L by symbol",
        "Open trades are marked to the last close.",
    ),
    PagePanel(
        groups.group_exposure, BACKTEST, "Exposure by group", "Of its positions at the close.",
    ),
    PagePanel(
        grids.sharpe_grid, BACKTEST, "Sharpe ratio across the grid",
        "Green is above buy-and-hold's. Trust a plateau over a lone peak. The chosen backtest is "
        "framed, and a blank has no ratio of its own.",
    ),
)  # fmt: skip

METHOD = (
    PagePanel(
        data.folds, SYMBOL, "Folds", "Each fit sees only the bars before its test span.", leads=True
    ),
    PagePanel(
        data.input_correlation, SYMBOL, "Correlation of the inputs",
        "The columns of this symbol's bars, as levels.",
    ),
    PagePanel(
        data.symbol_correlation, ONCE, "Correlation between symbols",
        "Of log returns. Symbols that move together are not separate evidence.",
    ),
)  # fmt: skip

FORWARD = (
    PagePanel(
        expected_band, BACKTEST, "Live, against the backtest",
        "On any one day, the result should lie in the band nine times in ten.",
        leads=True,
        wide=True,
    ),
)  # fmt: skip

_TRADING = {panel.draw: panel for panel in TRADING}
TEARSHEET = (
    *(_TRADING[trading.backtest_equity], _TRADING[trading.drawdown]),
    PagePanel(trading.rolling_volatility, BACKTEST, "Rolling volatility", "Annualised."),
    PagePanel(trading.rolling_beta, BACKTEST, "Rolling beta", "To the benchmark, both over cash."),
    *(_TRADING[trading.rolling_sharpe], _TRADING[trading.monthly_returns]),
)

PANELS = (*OVERVIEW, *FORWARD, *RANKINGS, *FORECASTS, *TRADING, *METHOD)
