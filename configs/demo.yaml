# A CNN-LSTM and an SVM on twenty years of the NASDAQ Composite, refitted every 250 bars.
data:
  sample: nasdaq
walk_forward: {train: 1000, test: 250}
forecasters:
  cnn_lstm: {model: cnn_lstm}
  svm: {model: svm}
strategies:
  long_flat: {rule: threshold}
broker: {cash: 100000, commission_bps: 1, slippage_bps: 2}
