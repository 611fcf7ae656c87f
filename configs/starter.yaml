# yaml-language-server: $schema=foretest.schema.json
# `foretest check` shows the data and folds, `foretest run` runs the study,
# and `foretest list` shows every model and rule with its settings.

data:
  sample: nasdaq                # or files: [prices/AAPL.csv], or yahoo: [AAPL, GC=F]
  start: 2008-01-01             # start and end are optional and inclusive

horizon: 1                      # bars ahead

walk_forward:                   # or {holdout: 0.2} to fit once
  train: 1000                   # bars before the first forecast
  test: 250                     # bars between refits
  window: expanding             # or rolling

forecasters:                    # your label: {model, its settings}; naive is always added
  arima: {model: arima}
  lstm: {model: lstm, window: 20}
  # mine: {model: "my_models.py:Ridge"}

strategies:                     # each forecaster trades under each; buy_and_hold is always added
  long_flat: {rule: threshold, threshold_bps: 0}

broker: {cash: 100000, commission_bps: 1, slippage_bps: 2}
