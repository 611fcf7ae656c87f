# Exponential smoothing from statsforecast, in a class of your own.
data:
  sample: nasdaq
forecasters:
  ets: {model: auto_ets.py:Ets}
