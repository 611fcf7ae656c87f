# Vuong, Phu, Duy, Bao and Trinh, "An enhancement of stock price forecasting based on hybrid
# BiLSTM-Transformer model", Int. J. Electrical and Computer Engineering 16(3), 2026.
# doi:10.11591/ijece.v16i3.pp1298-1306
data:
  yahoo: [AAPL, AMZN, NVDA, TSLA, NFLX, TCEHY, MSFT, INTC, GOOG, BIDU]
  start: 2012-01-03
  end: 2020-12-24
  adjust: false

walk_forward: {holdout: 0.2, validation: 0.2}

forecasters:
  # The paper gives the sizes of its hybrid only. Its baselines take the same sizes and training.
  paper_lstm:
    <<: &recipe
      window: 10
      target: price
      epochs: 100
      steps_per_epoch: null
      batch_size: 20
      learning_rate: 0.0001
      early_stopping: false
      averaging: 0
      weight_decay: 0
    model: lstm
    units: 55
  paper_cnn_lstm: {<<: *recipe, model: cnn_lstm, filters: 55, units: 55}
  paper_crnn_attention: {<<: *recipe, model: crnn_attention, filters: 55, units: 55}
  paper_transformer: {<<: *recipe, model: transformer, width: 60, heads: 60, dropout: 0.1}
  paper_hybrid:
    <<: *recipe
    model: transformer_bilstm
    heads: 60
    units: 55
    dense_units: 256
    dense_dropout: 0.3
    # The paper does not give these.
    width: 60
    dropout: 0.1
  paper_arima: {model: arima, order: [5, 1, 0], target: price}

  # The same models at foretest's defaults.
  lstm: {model: lstm}
  cnn_lstm: {model: cnn_lstm}
  crnn_attention: {model: crnn_attention}
  transformer: {model: transformer}
  hybrid: {model: transformer_bilstm}
  arima: {model: arima}

strategies:
  long_flat: {rule: threshold}
