"""The scores and verdicts of a study. docs/metrics.md defines every column."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Scores:
    """Ratios are fractions, and what is undefined is NaN. Every table fits in JSON."""

    forecasts: pd.DataFrame
    """A row a `symbol forecaster step`: `n mae mse rmse mape r2 rmse_vs_naive rmse_over_range
    rank_correlation brier brier_vs_base calls hit_ratio hit_low hit_high hit_majority hit_repeat
    direction_p coverage move_bps gap_bps gap_share p_value verdict reason`."""
    all_steps: pd.DataFrame
    """A row a `symbol forecaster`, over all its steps: `n mae mse rmse mape r2 rmse_vs_naive
    rmse_over_range hit_ratio naive_rmse in_confidence_set`. The last is None for classifiers."""
    forecasters: pd.DataFrame
    """A row a `forecaster`, over all symbols and steps: `n rmse mape rmse_vs_naive brier_vs_base
    calls hit_ratio hit_low hit_high hit_majority hit_repeat coverage move_bps gap_bps gap_share
    p_value verdict reason`."""
    folds: pd.DataFrame
    """A row a `symbol forecaster step fold`: `n mae mse rmse mape r2 rmse_vs_naive
    rank_correlation brier brier_vs_base hit_ratio`."""
    pairs: pd.DataFrame
    """McNemar's test of direction: `symbol step first second only_first only_second statistic
    p_value`."""
    backtests: pd.DataFrame
    """A row a `forecaster strategy`: `total_return cagr volatility sharpe sharpe_low sharpe_high
    sortino max_drawdown calmar alpha beta exposure net_exposure turnover costs financing trades
    win_rate profit_factor break_even_bps deflated_sharpe p_value verdict reason`. `max_drawdown`
    is 0 or negative."""
    trials: int
    """How many backtests the verdicts are corrected for."""
    overfitting_probability: float | None
    """None unless the study has a grid, two distinct trials and enough bars."""
    headline: str
    """The study's verdict, in a sentence or two."""
