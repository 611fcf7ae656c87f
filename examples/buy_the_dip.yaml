# A rule of your own. `oversold` is its setting; every rule has `min_hold` and `stop_loss`.
data:
  sample: nasdaq
forecasters:
  drift: {model: drift}
strategies:
  dip: {rule: "buy_the_dip.py:BuyTheDip", oversold: 25, min_hold: 5, stop_loss: 0.05}
