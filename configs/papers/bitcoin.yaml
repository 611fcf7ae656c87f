# N. Tripathy et al., "A comparative analysis of exponential smoothing method and deep learning
# models for bitcoin price prediction", IAES Int. J. Artificial Intelligence 14(2), 2025,
# 1401-1409. docs/papers.md compares the results.
#
# Yahoo's Bitcoin does not reach back to 2012, so bring Bitstamp's prices for January 2012 to
# March 2021: daily bars, or Kaggle's one-minute "Bitcoin Historical Data", which `resample` turns
# into days. Name the file:
#   foretest run configs/papers/bitcoin.yaml --set data.files=/full/path/to/bitstamp.csv
data:
  files: bitstamp.csv
  start: 2012-01-01
  end: 2021-03-31
  resample: 1d
walk_forward: {holdout: 0.2}
forecasters:
  # The paper's recipe: models of the price itself. It gives no settings, so Prophet's priors and
  # Silverkite's holidays are those libraries' own defaults.
  paper_prophet:
    model: prophet
    target: price
    seasonality_prior_scale: 10
    yearly_prior_scale: 10
    holidays_prior_scale: 10
  paper_silverkite:
    model: silverkite
    target: price
    holidays: [US, GB, IN, FR, CN]
  paper_lstm: &plain_network
    model: lstm
    target: price
    units: 50
    epochs: 100
    steps_per_epoch: null
    batch_size: 32
    learning_rate: 0.001
    weight_decay: 0
    averaging: 0
    early_stopping: false
    validation: 0
  paper_bilstm:
    <<: *plain_network
    model: bilstm
  # The same models at foretest's defaults.
  prophet: {model: prophet}
  silverkite: {model: silverkite}
  lstm: {model: lstm}
  bilstm: {model: bilstm}
strategies:
  long_flat: {rule: threshold}
