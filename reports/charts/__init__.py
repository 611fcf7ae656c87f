"""Each chart of a run, as a plain Plotly figure dict. The page and notebooks share them."""
