"""From the last bar of a backtest to a real account."""
