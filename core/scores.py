"""The scores and verdicts of a study, each declared once. docs/metrics.md defines them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Flag, StrEnum, auto
from typing import Any, NamedTuple

import pandas as pd

from foretest.core import notation as write
from foretest.core.kinds import KINDS
from foretest.core.labels import FINDINGS, Verdict, VerdictKey


@dataclass(frozen=True)
class Scores:
    """Ratios are fractions, and what is undefined is NaN. Every table fits in JSON."""

    forecasts: pd.DataFrame
    all_steps: pd.DataFrame
    forecasters: pd.DataFrame
    folds: pd.DataFrame
    pairs: pd.DataFrame
    ranks: pd.DataFrame
    backtests: pd.DataFrame
    trials: int
    overfitting_probability: float | None
    """None unless the study has a grid, two distinct trials and enough bars."""
    headline: str
    """The study's verdict, in a sentence or two."""
    publication: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=PUBLICATION_COLUMNS)
    )
    """For what may have seen some test bars, its scores on those and on the later ones.
    `strategy` is empty for scores of forecasts."""
    survives_other_runs: bool | None = None
    """Whether its strongest `edge` and `better` survive the trials of the earlier runs beside it.
    None if it has neither, or those runs add no trial."""
    surviving_p: dict[str, float] = field(default_factory=dict)
    """For each of those two verdicts, the largest p-value that survives them."""

    def reasons(self, *, of_findings: bool) -> dict[VerdictKey, str]:
        """Of the verdicts that passed their own run's tests, or of all the others."""
        reasons = {}
        for table in (self.forecasters, self.forecasts, self.backtests):
            for side in sides_of(table):
                rows = table[table[f"{side}verdict"].isin(FINDINGS) == of_findings]
                for row in rows.filter([*VerdictKey._fields, f"{side}reason"]).to_dict("records"):
                    reason = row.pop(f"{side}reason")
                    reasons[VerdictKey(**row, side=side)] = "" if pd.isna(reason) else reason
        return reasons

    def with_unproven(self) -> "Scores":
        """With that verdict for each finding whose p-value is above `surviving_p`."""

        def marked(table: pd.DataFrame) -> pd.DataFrame:
            for side in sides_of(table):
                verdict, p_value = table[f"{side}verdict"], table[f"{side}p_value"].fillna(1.0)
                fails = p_value > verdict.map(self.surviving_p).astype(float)
                table = table.assign(
                    **{f"{side}verdict": verdict.mask(fails, Verdict.UNPROVEN.value)}
                )
            return table

        return replace(
            self,
            forecasts=marked(self.forecasts),
            forecasters=marked(self.forecasters),
            backtests=marked(self.backtests),
        )


class Era(StrEnum):
    """The bars up to the day on which a model was published, and those after it."""

    BEFORE = "before"
    AFTER = "after"


PUBLICATION_COLUMNS: list[str] = [
    *("forecaster", "strategy", "published", "era", "n"),
    *(kind.relative_score for kind in KINDS),
    *("hit_ratio", "total_return", "return_vs_hold", "sharpe"),
]


class Table(Flag):
    """A table of `Scores`. Its columns are its keys, then its scores in the order of `SCORES`."""

    FORECASTS = auto()
    ALL_STEPS = auto()
    FORECASTERS = auto()
    FOLDS = auto()
    PAIRS = auto()
    RANKS = auto()
    BACKTESTS = auto()

    @property
    def keys(self) -> list[str]:
        """The columns that tell its rows apart."""
        return list(_KEYS[self])

    @property
    def scores(self) -> list[str]:
        return [name for name, score in SCORES.items() if self in score.tables]

    @property
    def columns(self) -> list[str]:
        return [*self.keys, *self.scores]


FORECASTS, ALL_STEPS, FORECASTERS, FOLDS, PAIRS, RANKS, BACKTESTS = Table
EVERY_LEVEL = FORECASTS | ALL_STEPS | FORECASTERS | FOLDS
_KEYS = {
    FORECASTS: ("symbol", "forecaster", "step"),
    ALL_STEPS: ("symbol", "forecaster"),
    FORECASTERS: ("forecaster",),
    FOLDS: ("symbol", "forecaster", "step", "fold"),
    PAIRS: ("symbol", "step", "first", "second"),
    RANKS: ("forecaster", "start", "step"),
    BACKTESTS: ("forecaster", "strategy"),
}
QUANTILES = {
    f"q{number}_bps": name
    for number, name in enumerate(["bottom", "second", "middle", "fourth", "top"], 1)
}
"""The column of each fifth of a ranking, and its name."""

BESIDE = "volatility_"
SIDE_VERDICT = [BESIDE + name for name in ("p_value", "verdict", "reason")]


def is_volatility(table: pd.DataFrame) -> pd.Series:
    """Which rows of a table of forecast scores are judged by their volatility."""
    is_so = pd.notna(table["qlike_vs_naive"].to_numpy())
    for other in ("rmse_vs_naive", "brier_vs_base", "rank_ic"):
        if other in table:
            is_so &= pd.isna(table[other].to_numpy())
    return pd.Series(is_so, table.index)


def sides_of(table: pd.DataFrame) -> list[str]:
    """What the names of its `p_value`, `verdict` and `reason` begin with, for each set it has."""
    return [side for side in ("", BESIDE) if f"{side}verdict" in table]


def is_finding(table: pd.DataFrame) -> pd.Series:
    """Which rows have a verdict, of either kind, that passed their own run's tests."""
    return table[[f"{side}verdict" for side in sides_of(table)]].isin(FINDINGS).any(axis=1)


class Metric(NamedTuple):
    tables: Table
    """Those that hold it. A score of the whole study, or only of `publication`, is in none."""
    title: str
    style: Callable[[Any], str]
    meaning: str


SCORES = {
    "n": Metric(
        EVERY_LEVEL, "Forecasts", write.whole,
        "How many forecasts were scored: those that had a view, and whose target bar has closed.",
    ),
    "mae": Metric(
        FORECASTS | ALL_STEPS | FOLDS, "MAE", write.price_error,
        "The mean absolute error of the predicted price, in the data's units.",
    ),
    "mse": Metric(
        FORECASTS | ALL_STEPS | FOLDS, "MSE", write.price_error,
        "The mean squared error of the predicted price.",
    ),
    "rmse": Metric(
        EVERY_LEVEL, "RMSE", write.price_error,
        "The root mean squared error of the predicted price, in the data's units.",
    ),
    "mape": Metric(
        EVERY_LEVEL, "MAPE", write.fine_percent,
        "The mean absolute error as a share of the actual price.",
    ),
    "r2": Metric(
        FORECASTS | ALL_STEPS | FOLDS, "R2", write.near_one,
        "The share of the variance of price levels explained; even 'no change' scores near 1.",
    ),
    "rmse_vs_naive": Metric(
        EVERY_LEVEL, "RMSE vs naive", write.near_one,
        "RMSE on log returns divided by that of 'no change'; below 1 is better.",
    ),
    "rmse_over_range": Metric(
        FORECASTS | ALL_STEPS, "RMSE over range", write.fine_percent,
        "RMSE divided by the range of the actual prices that were scored.",
    ),
    "rank_correlation": Metric(
        FORECASTS | FOLDS, "Rank corr.", write.fine_ratio,
        "Spearman's correlation between the forecasts and the returns that came.",
    ),
    "brier": Metric(
        FORECASTS | FOLDS, "Brier", write.fine_ratio,
        "The mean squared error of the probability of a rise; a constant 50% scores 0.25.",
    ),
    "brier_vs_base": Metric(
        FORECASTS | FORECASTERS | FOLDS, "Brier vs base", write.near_one,
        "The Brier score divided by that of the training window's share of up moves; below 1 is "
        "better.",
    ),
    "qlike_vs_naive": Metric(
        FORECASTS | FORECASTERS | FOLDS, "QLIKE vs naive", write.near_one,
        "The QLIKE loss of the forecast volatility divided by that of the recent volatility; below "
        "1 is better.",
    ),
    "dates": Metric(
        FORECASTERS | RANKS, "Dates", write.whole,
        "On how many dates its order of the symbols was scored.",
    ),
    "rank_ic": Metric(
        FORECASTERS | RANKS, "Rank IC", write.fine_ratio,
        "Spearman's correlation across symbols between the forecasts and the returns that came, "
        "averaged over dates; above 0 is better.",
    ),
    "rank_ic_open": Metric(
        FORECASTERS, "IC from open", write.fine_ratio,
        "The rank IC against returns from the next open, where an order can first trade.",
    ),
    "ic_ratio": Metric(
        FORECASTERS | RANKS, "IC ratio", write.ratio,
        "The mean rank IC over its standard deviation across dates, not annualised.",
    ),
    "ic_ratio_open": Metric(
        FORECASTERS, "IC ratio from open", write.ratio,
        "The IC ratio against returns from the next open.",
    ),
    "group_ic": Metric(
        FORECASTERS, "IC in groups", write.fine_ratio,
        "The rank IC when each symbol is ranked only within its group, such as its sector.",
    ),
    "group_ic_open": Metric(
        FORECASTERS, "IC in groups from open", write.fine_ratio,
        "The IC in groups against returns from the next open.",
    ),
    **{
        column: Metric(
            RANKS, f"{name.capitalize()} fifth, bps", write.basis_points,
            f"The mean return of the ranking's {name} fifth, less that of all ranked symbols.",
        )
        for column, name in QUANTILES.items()
    },
    "spread_bps": Metric(
        FORECASTERS, "Spread, bps", write.basis_points,
        "The mean return over the horizon of the top fifth of the ranking, less that of the bottom "
        "fifth, before costs.",
    ),
    "spread_open_bps": Metric(
        FORECASTERS, "Spread from open, bps", write.basis_points,
        "The top fifth's return less the bottom fifth's, from the next open, in basis points.",
    ),
    "alpha_bps": Metric(
        FORECASTERS, "Long-short alpha, bps", write.basis_points,
        "The mean return over the horizon, from the next open, of one unit long and one short "
        "weighted by rank, less what its beta explains, before costs.",
    ),
    "rank_turnover": Metric(
        FORECASTERS, "Rank turnover", write.percent,
        "The share of the top and bottom fifths that is new after one horizon; a random order has "
        "80%.",
    ),
    "calls": Metric(
        FORECASTS | FORECASTERS, "Calls", write.whole,
        "How many forecasts named a direction for a price that then moved.",
    ),
    "hit_ratio": Metric(
        EVERY_LEVEL, "Hit ratio", write.percent,
        "The share of calls with the right direction, leaving out flat forecasts and flat bars; "
        "for a score, the share on the right side of the median. Not the trades' win rate.",
    ),
    "hit_low": Metric(
        FORECASTS | FORECASTERS, "Hit low", write.percent,
        "The lower end of the hit ratio's 95% interval.",
    ),
    "hit_high": Metric(
        FORECASTS | FORECASTERS, "Hit high", write.percent,
        "The upper end of the hit ratio's 95% interval.",
    ),
    "hit_majority": Metric(
        FORECASTS | FORECASTERS, "Commoner direction", write.percent,
        "The hit ratio of always calling the direction that proved commoner.",
    ),
    "hit_repeat": Metric(
        FORECASTS | FORECASTERS, "Repeat last move", write.percent,
        "The hit ratio of calling the direction of the last bar's move again.",
    ),
    "direction_p": Metric(
        FORECASTS, "Direction p", write.p_value,
        "Pesaran and Timmermann's p-value that the calls do no better than chance, not corrected "
        "for the number of comparisons.",
    ),
    "coverage": Metric(
        FORECASTS | FORECASTERS, "Coverage", write.percent,
        "The share of actual prices that fell inside their prediction interval.",
    ),
    "move_bps": Metric(
        FORECASTS | FORECASTERS, "Called move, bps", write.basis_points,
        "The mean move in the called direction, from the origin's close, in basis points.",
    ),
    "gap_bps": Metric(
        FORECASTS | FORECASTERS, "Lost in the gap, bps", write.basis_points,
        "The part of the mean called move that came before the next open, in basis points.",
    ),
    "gap_share": Metric(
        FORECASTS | FORECASTERS, "Lost in the gap", write.percent,
        "The share of the called move that was gone before an order could fill.",
    ),
    "naive_rmse": Metric(
        ALL_STEPS, "Naive RMSE", write.price_error,
        "The RMSE of forecasting no change, over the same bars and steps.",
    ),
    "in_confidence_set": Metric(
        ALL_STEPS, "In confidence set", write.yes_or_no,
        "Whether it may be the symbol's best price forecaster, at 95% confidence.",
    ),
    "only_first": Metric(
        PAIRS, "Only first right", write.whole,
        "Calls that the first forecaster got right and the second wrong.",
    ),
    "only_second": Metric(
        PAIRS, "Only second right", write.whole,
        "Calls that the second forecaster got right and the first wrong.",
    ),
    "statistic": Metric(
        PAIRS, "Statistic", write.plain,
        "The test's statistic; the further from zero, the stronger the evidence.",
    ),
    "total_return": Metric(
        BACKTESTS, "Net return", write.signed_percent,
        "The gain or loss over the whole run, after all costs.",
    ),
    "cagr": Metric(
        BACKTESTS, "CAGR", write.signed_percent,
        "The yearly rate that compounds to the total return.",
    ),
    "volatility": Metric(
        BACKTESTS, "Volatility", write.percent,
        "The standard deviation of the returns of each bar, annualised.",
    ),
    "sharpe": Metric(
        BACKTESTS, "Sharpe", write.ratio,
        "The mean return in excess of cash, over its standard deviation, annualised.",
    ),
    "sharpe_low": Metric(
        BACKTESTS, "Sharpe low", write.ratio,
        "The lower end of the Sharpe ratio's 95% block-bootstrap interval.",
    ),
    "sharpe_high": Metric(
        BACKTESTS, "Sharpe high", write.ratio,
        "The upper end of the Sharpe ratio's 95% block-bootstrap interval.",
    ),
    "sortino": Metric(
        BACKTESTS, "Sortino", write.ratio,
        "Like the Sharpe ratio, but only bars that trail cash count as risk.",
    ),
    "max_drawdown": Metric(
        BACKTESTS, "Max drawdown", write.percent,
        "The deepest fall of equity from a peak, the initial cash included.",
    ),
    "calmar": Metric(
        BACKTESTS, "Calmar", write.ratio,
        "CAGR in excess of cash, divided by the depth of the maximum drawdown.",
    ),
    "alpha": Metric(
        BACKTESTS, "Alpha", write.signed_percent,
        "The yearly return in excess of cash that is not explained by beta to the benchmark, or "
        "else to buy-and-hold.",
    ),
    "beta": Metric(
        BACKTESTS, "Beta", write.ratio,
        "How far it moves for each move of the benchmark, or else of buy-and-hold.",
    ),
    "exposure": Metric(
        BACKTESTS, "Exposure", write.percent,
        "The mean value of long and short positions together, as a share of equity.",
    ),
    "net_exposure": Metric(
        BACKTESTS, "Net exposure", write.percent,
        "The mean value of long less short positions, as a share of equity.",
    ),
    "turnover": Metric(
        BACKTESTS, "Turnover", write.ratio,
        "The value bought and sold in a year, as a multiple of equity.",
    ),
    "costs": Metric(
        BACKTESTS, "Costs", write.whole,
        "The commission and slippage paid, in money.",
    ),
    "financing": Metric(
        BACKTESTS, "Financing", write.whole,
        "Interest and borrowing fees paid, less interest earned, in money.",
    ),
    "trades": Metric(
        BACKTESTS, "Trades", write.whole,
        "How many round trips it made, open ones included.",
    ),
    "win_rate": Metric(
        BACKTESTS, "Win rate", write.percent,
        "The share of round trips that made money after costs.",
    ),
    "profit_factor": Metric(
        BACKTESTS, "Profit factor", write.ratio,
        "The gains of winning round trips divided by the losses of losing ones.",
    ),
    "best_trade": Metric(
        BACKTESTS, "Best trade", write.whole,
        "The highest P&L of one round trip, after costs, in money.",
    ),
    "worst_trade": Metric(
        BACKTESTS, "Worst trade", write.whole,
        "The lowest P&L of one round trip, after costs, in money.",
    ),
    "break_even_bps": Metric(
        BACKTESTS, "Break-even bps", write.basis_points,
        "The commission plus slippage per fill at which it would do only as well as cash; 0 if it "
        "trails cash even with free trading.",
    ),
    "deflated_sharpe": Metric(
        BACKTESTS, "Deflated Sharpe", write.percent,
        "The confidence that its true Sharpe ratio is above what the luckiest of this many "
        "worthless trials would show.",
    ),
    "p_value": Metric(
        FORECASTS | FORECASTERS | PAIRS | BACKTESTS, "p-value", write.p_value,
        "The chance of evidence this strong from luck alone; beside a verdict, it is corrected for "
        "everything else that was tried.",
    ),
    "verdict": Metric(
        FORECASTS | FORECASTERS | BACKTESTS, "Verdict", write.words,
        "What the tests conclude, with at most a 5% chance of any false win in the table.",
    ),
    "reason": Metric(
        FORECASTS | FORECASTERS | BACKTESTS, "Reason", write.plain,
        "Why it has that verdict.",
    ),
    "volatility_p_value": Metric(
        FORECASTERS, "Volatility p-value", write.p_value,
        "The p-value behind the volatility's verdict, corrected as that of any other is.",
    ),
    "volatility_verdict": Metric(
        FORECASTERS, "Volatility verdict", write.words,
        "The verdict on a volatility that is given beside prices, probabilities or scores.",
    ),
    "volatility_reason": Metric(
        FORECASTERS, "Volatility reason", write.plain,
        "Why its volatility has that verdict.",
    ),
    "return_vs_hold": Metric(
        Table(0), "vs buy & hold", write.percentage_points,
        "The net return less that of buy-and-hold, in percentage points.",
    ),
    "trials": Metric(
        Table(0), "Trials", write.plain,
        "How many backtests were tried, and so are allowed for in each verdict.",
    ),
    "overfitting_probability": Metric(
        Table(0), "Overfitting probability", write.plain,
        "How often the best trial on one half of the bars is in the worse half of the trials on "
        "the other; 50% is no better than picking at random.",
    ),
}  # fmt: skip
