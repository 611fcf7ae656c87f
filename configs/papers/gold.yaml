# Nguyen, Nguyen and Nguyen-Dinh, "Hybrid deep learning model for enhanced short-term gold price
# forecasting", IAES Int. J. Artificial Intelligence 15(4), 2026. doi:10.11591/ijai.v15.i4.pp3228-3239
data:
  yahoo: [GC=F]
  start: 2000-08-30
  end: 2025-04-08
  adjust: false

# 70/15/15 of the 6,173 bars.
walk_forward: {holdout: 0.15, validation: 926}

forecasters:
  # The paper's recipe, for each of its three pairs of window and horizon.
  paper_cnn_lstm_3: &paper
    model: cnn_lstm
    window: 10
    horizon: 3
    inputs: ohlcv
    target: price
    epochs: 100
    steps_per_epoch: null
    early_stopping: false
    averaging: 0
    weight_decay: 0
    # The paper does not give these.
    filters: 32
    units: 64
    batch_size: 64
    learning_rate: 0.001
  paper_cnn_lstm_5: {<<: *paper, window: 15, horizon: 5}
  paper_cnn_lstm_7: {<<: *paper, window: 20, horizon: 7}
  paper_cnn_rnn_3: {<<: *paper, model: cnn_rnn}
  paper_cnn_rnn_5: {<<: *paper, model: cnn_rnn, window: 15, horizon: 5}
  paper_cnn_rnn_7: {<<: *paper, model: cnn_rnn, window: 20, horizon: 7}
  paper_cnn_bilstm_3: {<<: *paper, model: cnn_bilstm}
  paper_cnn_bilstm_5: {<<: *paper, model: cnn_bilstm, window: 15, horizon: 5}
  paper_cnn_bilstm_7: {<<: *paper, model: cnn_bilstm, window: 20, horizon: 7}

  # The same networks at foretest's defaults.
  cnn_lstm: {model: cnn_lstm, grid: {horizon: [3, 5, 7]}}
  cnn_rnn: {model: cnn_rnn, grid: {horizon: [3, 5, 7]}}
  cnn_bilstm: {model: cnn_bilstm, grid: {horizon: [3, 5, 7]}}

strategies:
  long_flat: {rule: threshold}
