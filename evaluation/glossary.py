"""What each score means, in one plain sentence. docs/metrics.md gives the methods."""

DEFINITIONS = {
    "n": "How many forecasts were scored: those whose target bar has closed.",
    "mae": "The mean absolute error of the predicted price, in the data's units.",
    "mse": "The mean squared error of the predicted price.",
    "rmse": "The root mean squared error of the predicted price, in the data's units.",
    "mape": "The mean absolute error as a share of the actual price.",
    "r2": "The share of the variance of price levels explained; even 'no change' scores near 1.",
    "naive_rmse": "The RMSE of forecasting no change, over the same bars and steps.",
    "rmse_vs_naive": "RMSE on log returns divided by that of 'no change'; below 1 is better.",
    "rmse_over_range": "RMSE divided by the range of the actual prices that were scored.",
    "rank_correlation": "Spearman's correlation between the forecasts and the returns that came.",
    "brier": "The mean squared error of the probability of a rise; a constant 50% scores 0.25.",
    "brier_vs_base": (
        "The Brier score divided by that of the training window's share of up moves; "
        "below 1 is better."
    ),
    "calls": "How many forecasts named a direction for a price that then moved.",
    "hit_ratio": (
        "The share of calls with the right direction, leaving out flat forecasts and flat bars; "
        "not the trades' win rate."
    ),
    "hit_low": "The lower end of the hit ratio's 95% interval.",
    "hit_high": "The upper end of the hit ratio's 95% interval.",
    "hit_majority": "The hit ratio of always calling the direction that proved commoner.",
    "hit_repeat": "The hit ratio of calling the direction of the last bar's move again.",
    "direction_p": (
        "Pesaran and Timmermann's p-value that the calls do no better than chance, "
        "not corrected for the number of comparisons."
    ),
    "coverage": "The share of actual prices that fell inside their prediction interval.",
    "move_bps": "The mean move in the called direction, from the origin's close, in basis points.",
    "gap_bps": "The part of the mean called move that came before the next open, in basis points.",
    "gap_share": "The share of the called move that was gone before an order could fill.",
    "in_confidence_set": "Whether it may be the symbol's best price forecaster, at 95% confidence.",
    "only_first": "Calls that the first forecaster got right and the second wrong.",
    "only_second": "Calls that the second forecaster got right and the first wrong.",
    "statistic": "The test's statistic; the further from zero, the stronger the evidence.",
    "total_return": "The gain or loss over the whole run, after all costs.",
    "cagr": "The yearly rate that compounds to the total return.",
    "volatility": "The standard deviation of the returns of each bar, annualised.",
    "sharpe": "The mean return in excess of cash, over its standard deviation, annualised.",
    "sharpe_low": "The lower end of the Sharpe ratio's 95% block-bootstrap interval.",
    "sharpe_high": "The upper end of the Sharpe ratio's 95% block-bootstrap interval.",
    "sortino": "Like the Sharpe ratio, but only bars that trail cash count as risk.",
    "max_drawdown": "The deepest fall of equity from a peak, the initial cash included.",
    "calmar": "CAGR in excess of cash, divided by the depth of the maximum drawdown.",
    "alpha": (
        "The yearly return in excess of cash that is not explained by beta to the benchmark, "
        "or else to buy-and-hold."
    ),
    "beta": "How far it moves for each move of the benchmark, or else of buy-and-hold.",
    "exposure": "The mean value of long and short positions together, as a share of equity.",
    "net_exposure": "The mean value of long less short positions, as a share of equity.",
    "turnover": "The value bought and sold in a year, as a multiple of equity.",
    "costs": "The commission and slippage paid, in money.",
    "financing": "Interest and borrowing fees paid, less interest earned, in money.",
    "trades": "How many round trips it made, open ones included.",
    "win_rate": "The share of round trips that made money after costs.",
    "profit_factor": "The gains of winning round trips divided by the losses of losing ones.",
    "break_even_bps": (
        "The commission plus slippage per fill at which it would do only as well as cash; "
        "0 if it trails cash even with free trading."
    ),
    "deflated_sharpe": (
        "The confidence that its true Sharpe ratio is above what the luckiest of this many "
        "worthless trials would show."
    ),
    "p_value": (
        "The chance of evidence this strong from luck alone; "
        "beside a verdict, it is corrected for everything else that was tried."
    ),
    "verdict": "What the tests conclude, with at most a 5% chance of any false win in the table.",
    "reason": "Why it has that verdict.",
    "trials": "How many backtests were tried, and so are allowed for in each verdict.",
    "overfitting_probability": (
        "How often the best trial on one half of the bars is in the worse half of the trials on "
        "the other; 50% is no better than picking at random."
    ),
}
