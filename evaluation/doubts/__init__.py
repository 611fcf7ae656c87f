"""What the data leaves open, and a good verdict must not rest on."""
