# Twenty years of the NASDAQ Composite, refitted every 250 bars. A CNN-LSTM and an SVM forecast
# tomorrow's move, and HAR forecasts next week's volatility.
data:
  sample: nasdaq
walk_forward: {train: 1000, test: 250}
forecasters:
  cnn_lstm: {model: cnn_lstm}
  svm: {model: svm}
  har: {model: har, horizon: 5}
strategies:
  long_flat: {rule: threshold}
broker: {cash: 100000, commission_bps: 1, slippage_bps: 2}
