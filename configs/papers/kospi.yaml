# K.-j. Kim, "Financial time series forecasting using support vector machines",
# Neurocomputing 55 (2003), 307-319. docs/papers.md compares the results.
#
# Yahoo's KOSPI does not reach back to 1989, so bring daily open, high, low and close for
# 1989 to 1998, Saturdays included (2,928 days), and name the file:
#   foretest run configs/papers/kospi.yaml --set data.files=/full/path/to/kospi.csv
data:
  files: kospi.csv
  start: 1989-01-01
  end: 1998-12-31
walk_forward: {holdout: 581}
forecasters:
  # The paper's settings: its twelve inputs, every training row, and each model's own decision.
  kim_svm:
    <<: &kim {inputs: indicators, indicator_set: paper, calibrate: false, max_rows: null}
    model: svm
    grid: {c: [1, 10, 33, 55, 78, 100], d2: [1, 25, 50, 75, 100]}
  kim_polynomial:
    <<: *kim
    model: svm
    kernel: polynomial
    d2: 1
    grid: {degree: [1, 2, 3]}
  kim_mlp:
    <<: *kim
    model: mlp
    learning_rate: 0.1
    momentum: 0.1
    epochs: 100
    batch_size: 16
    grid: {units: [6, 12, 24]}
  kim_knn:
    <<: *kim
    model: knn
    grid: {neighbours: [1, 2, 3, 4, 5]}
  # The same models at foretest's defaults.
  svm: {model: svm}
  mlp: {model: mlp}
  knn: {model: knn}
strategies:
  long_flat: {rule: threshold}
