"""Trading rules: forecasts in; orders out."""
