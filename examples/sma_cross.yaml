# A backtrader strategy, as it is and with its entries confirmed by a forecast.
# Its `params` are set like any rule's settings.
data:
  sample: nasdaq
forecasters:
  drift: {model: drift}
strategies:
  cross: {rule: "sma_cross.py:SmaCross", fast: 50, slow: 200}
  confirmed: {rule: "sma_cross.py:SmaCross", fast: 50, slow: 200, use_forecast: true}
