# LightGBM in a class of your own. The report shows how much it leans on each feature.
data:
  sample: nasdaq
features:
  last_day: returns
  last_month: log(close / lag(close, 21))
  swing: std(returns, 21)
forecasters:
  trees: {model: boosted_trees.py:BoostedTrees}
