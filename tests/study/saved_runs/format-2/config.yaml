benchmark: null
horizon: 1
walk_forward: {train: 100, test: 40, window: expanding, validation: 0.2}
broker: {cash: 100000.0, commission_bps: 1.0, commission_per_share: 0.0, min_commission: 0.0,
  slippage_bps: 2.0, stop_overshoot_bps: null, borrow_rate: 0.0, margin_rate: 0.05,
  cash_rate: 0.02, lot_size: null, max_volume_share: null, max_leverage: 1.0, ruin_level: 0.0}
interval: 0.9
tearsheets: 0
seed: 0
data:
  files: [bars.parquet]
  adjust: false
  accept_jumps: true
  keep_times: true
  columns: {volume: volume}
forecasters:
  naive:
    model: naive
    horizon: 1
    validation: 0.2
    pooled: false
    other_symbols: []
    closes_no_later: []
    threads: 1
  knn:
    model: knn
    horizon: 1
    validation: 0.2
    pooled: false
    other_symbols: []
    closes_no_later: []
    threads: 1
    inputs: [indicators, close]
    extra_columns: []
    window: 1
    indicator_set: level_free
    indicator_period: 5
    calibrate: true
    max_rows: 20000
    neighbours: 5
  drift:
    model: drift
    horizon: 1
    validation: 0.2
    pooled: false
    other_symbols: []
    closes_no_later: []
    threads: 1
strategies:
  long_flat: {rule: threshold, step: null, schedule: null, min_hold: 0, target_volatility: null,
    max_weight: null, band: 0.0, stop_loss: 0.01, take_profit: null, trailing_stop: null,
    reenter_after: null, threshold_bps: 0.0, probability: null, short: false}
  buy_and_hold: {rule: buy_and_hold, step: null, schedule: null, min_hold: 0, target_volatility: null,
    max_weight: null, band: 0.0, stop_loss: null, take_profit: null, trailing_stop: null,
    reenter_after: null}
