# Your own forecaster, with its penalty picked inside each fold.
data:
  sample: nasdaq
forecasters:
  ridge:
    model: ridge.py:LaggedRidge
    search: {alpha: [0.01, 0.1, 1]}
