"""Past bars in; forecasts out."""
