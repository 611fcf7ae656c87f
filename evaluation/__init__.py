"""Pure functions that score forecasts and backtests, and give the verdicts."""
