"""Files, Yahoo and samples in; checked bars out."""
